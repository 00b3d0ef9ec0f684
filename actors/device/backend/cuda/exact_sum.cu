// Exact sums of doubles. A thread keeps its sum in three doubles, and adds whatever does not fit there to a fixed-point
// number that all threads share. That number has the limbs of the host's `ExactSum`, and then a word of flags.

#define LIMBS 69

struct Expansion {
    double parts[3];
};

static __device__ void add_to_limb(unsigned long long* limb, long long digit)
{
    const long long old = atomicAdd(limb, (unsigned long long)digit), sum = (unsigned long long)old + digit;
    // A limb that has wrapped has lost 2^64, which is one unit of the second limb above.
    if (((old ^ sum) & (digit ^ sum)) < 0) atomicAdd(limb + 2, digit < 0 ? ~0ULL : 1ULL);
}

static __device__ __noinline__ void spill(double term, unsigned long long* limbs)
{
    const unsigned long long bits = __double_as_longlong(fabs(term));
    if (bits >> 52 == 2047) {
        atomicOr(limbs + LIMBS, term > 0 ? 1ULL : term < 0 ? 2ULL : 3ULL);
        return;
    }
    const unsigned long long scale = bits >> 52 ? (bits >> 52) - 1 : 0, digits = bits - (scale << 52);
    const unsigned long long above = digits >> (32 - scale % 32);
    const long long sign = term < 0 ? -1 : 1;
    add_to_limb(limbs + scale / 32, sign * (long long)(unsigned)(digits << scale % 32));
    add_to_limb(limbs + scale / 32 + 1, sign * (long long)(unsigned)above);
    add_to_limb(limbs + scale / 32 + 2, sign * (long long)(above >> 32));
}

// Huge terms go straight to the limbs, so that the doubles cannot overflow.
static __device__ void add_exactly(Expansion& sum, double term, unsigned long long* limbs)
{
    if (fabs(term) < 1e270) {
#pragma unroll
        for (int part = 0; part < 3; part++) {
            const double old = sum.parts[part], next = old + term, taken = next - old;
            term = (old - (next - taken)) + (term - taken);
            sum.parts[part] = next;
        }
    }
    if (term != 0) spill(term, limbs);
}

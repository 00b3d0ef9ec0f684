// Folds `count` expansions into the first `left`. If that is one, its thread also finishes the sum: it leaves the limbs
// carried, the sum of the infinities and NaNs after them, and the rounded result after that. The caller prepends
// exact_sum.cu and a definition of `T`.

static __device__ void carry(long long* limbs)
{
    long long carried = 0;
    for (int index = 0; index < LIMBS - 1; index++) {
        const long long low = (limbs[index] & 0xffffffff) + carried;
        carried = (limbs[index] >> 32) + (low >> 32);
        limbs[index] = low & 0xffffffff;
    }
    limbs[LIMBS - 1] += carried;
}

// Rounds to the nearest double, or to an odd one on the way to a float.
static __device__ T rounded(const long long* sum)
{
    const bool is_negative = sum[LIMBS - 1] < 0;
    long long limbs[LIMBS];
    for (int index = 0; index < LIMBS; index++) limbs[index] = is_negative ? -sum[index] : sum[index];
    carry(limbs);
    int top = LIMBS - 1, bottom = 0;
    while (top >= 0 && limbs[top] == 0) top--;
    if (top < 0) return 0;
    while (limbs[bottom] == 0) bottom++;
    const auto bit = [&](int index) { return (unsigned long long)(limbs[index / 32] >> index % 32) & 1; };
    for (top = 32 * top + 31; !bit(top);) top--;
    for (bottom = 32 * bottom; !bit(bottom);) bottom++;
    const int scale = top > 52 ? top - 52 : 0;
    unsigned long long digits = 0;
    for (int index = 0; index <= 52; index++) digits |= bit(scale + index) << index;
    const bool is_half = scale > 0 && bit(scale - 1), has_more = bottom + 1 < scale;
    digits = sizeof(T) == 4 ? digits | (is_half || has_more) : digits + (is_half && (has_more || digits % 2));
    const unsigned long long bits = ((unsigned long long)scale << 52) + digits, infinity = 2047ULL << 52;
    const double magnitude = __longlong_as_double(bits < infinity ? bits : infinity);
    return (T)(is_negative ? -magnitude : magnitude);
}

extern "C" __global__ void fold(Expansion* values, long long count, long long left, unsigned long long* limbs)
{
    const long long own = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (own >= left) return;
    Expansion sum = {};
    for (long long at = own; at < count; at += left)
        for (int part = 0; part < 3; part++) add_exactly(sum, values[at].parts[part], limbs);
    values[own] = sum;
    if (left > 1) return;

    for (int part = 0; part < 3; part++) spill(sum.parts[part], limbs);
    __threadfence();
    long long total[LIMBS];
    for (int index = 0; index < LIMBS; index++) total[index] = ((volatile unsigned long long*)limbs)[index];
    carry(total);
    for (int index = 0; index < LIMBS; index++) limbs[index] = total[index];
    const unsigned long long flags = ((volatile unsigned long long*)limbs)[LIMBS];
    const unsigned long long unbounded[] = {0, 0x7ffULL << 52, 0xfffULL << 52, 0xfffULL << 51};
    limbs[LIMBS] = unbounded[flags];
    *(T*)(limbs + LIMBS + 1) = flags ? (T)__longlong_as_double(unbounded[flags]) : rounded(total);
}

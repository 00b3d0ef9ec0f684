// Sorts keys by radix. No thread waits for another: each takes a chunk of CHUNK items by itself. The caller
// prepends definitions of CHUNK and DIGITS.

#define THREAD ((long long)blockIdx.x * blockDim.x + threadIdx.x)

// Counts each chunk's keys by digit. The counts are ordered by digit and then by chunk, as the sorted keys are.
extern "C" __global__ void count_digits(const unsigned long long* keys, unsigned* counts, long long count, long long chunks,
                                        long long shift, long long mask)
{
    if (THREAD >= chunks) return;
    unsigned own[DIGITS] = {};
    for (long long at = THREAD * CHUNK; at < count && at < (THREAD + 1) * CHUNK; at++) own[keys[at] >> shift & mask]++;
    for (int digit = 0; digit < DIGITS; digit++) counts[digit * chunks + THREAD] = own[digit];
}

// One level of an exclusive prefix sum. On the way up each chunk's sum goes to the level above. On the way down each
// chunk starts from the prefix that the level above then holds, or from zero if it is the only one.
extern "C" __global__ void scan(unsigned* values, unsigned* above, long long count, long long is_down)
{
    if (THREAD * CHUNK >= count) return;
    unsigned sum = is_down && count > CHUNK ? above[THREAD] : 0;
    for (long long at = THREAD * CHUNK; at < count && at < (THREAD + 1) * CHUNK; at++) {
        const unsigned value = values[at];
        if (is_down) values[at] = sum;
        sum += value;
    }
    if (!is_down) above[THREAD] = sum;
}

// In the first round, which has no shift, each key's row is its place.
extern "C" __global__ void move_keys(const unsigned long long* keys, const unsigned* rows, unsigned long long* new_keys,
                                     unsigned* new_rows, const unsigned* starts, long long count, long long chunks,
                                     long long shift, long long mask)
{
    if (THREAD >= chunks) return;
    unsigned own[DIGITS];
    for (int digit = 0; digit < DIGITS; digit++) own[digit] = starts[digit * chunks + THREAD];
    for (long long at = THREAD * CHUNK; at < count && at < (THREAD + 1) * CHUNK; at++) {
        const unsigned place = own[keys[at] >> shift & mask]++;
        new_keys[place] = keys[at];
        new_rows[place] = shift ? rows[at] : (unsigned)at;
    }
}

// Folds `count` values into the first `left`. The caller prepends definitions of `T`, and of `COMBINED` in terms of a
// and b.

extern "C" __global__ void fold(T* values, long long count, long long left, T a)
{
    const long long own = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (own >= left) return;
#pragma unroll 8
    for (long long at = own; at < count; at += left) {
        const T b = values[at];
        a = (T)COMBINED;
    }
    values[own] = a;
}

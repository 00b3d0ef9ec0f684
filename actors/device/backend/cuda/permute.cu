// Copies the listed rows of an array, and then its rows from `first` to `end`. The caller prepends a definition of
// `Word`. A row has `words` words.

extern "C" __global__ void permute(const Word* from, const unsigned* order, Word* to, long long words, long long listed,
                                   long long first, long long end)
{
    const long long count = (listed + end - first) * words;
    for (long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x; at < count; at += (long long)gridDim.x * blockDim.x) {
        const long long place = at / words, row = place < listed ? order[place] : first + place - listed;
        if (row < end) to[at] = from[row * words + at - place * words];
    }
}

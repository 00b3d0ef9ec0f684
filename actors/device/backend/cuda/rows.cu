// Moves rows between an array and packed memory. The caller prepends definitions of `Word`, and of `MERGED` in terms
// of the old value a and the new value b. A value has `words` words, and `first` and `stride` count words.

extern "C" __global__ void move_rows(Word* from, Word* to, const unsigned* __restrict__ table, long long unpacks, long long is_listed,
                                     long long start, long long count, long long words, long long first, long long stride)
{
    for (long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x; at < count * words; at += (long long)gridDim.x * blockDim.x) {
        const long long place = at / words, word = at - place * words, row = is_listed ? table[place] : start + place;
        Word& value = (unpacks ? to : from)[row * words + word];
        if (!unpacks) {
            to[first + place * stride + word] = value;
        } else if (!is_listed || place == 0 || table[place - 1] != row) {
            // The table has the sorted rows, and then their packed positions. One thread merges all values of a row, in
            // order.
            Word a = value;
            long long next = place;
            do {
                const Word b = from[first + (is_listed ? table[count + next] : next) * stride + word];
                a = (Word)MERGED;
            } while (is_listed && ++next < count && table[next] == row);
            value = a;
        }
    }
}

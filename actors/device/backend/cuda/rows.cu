// Moves rows between an array and a cargo. `Word`, and `MERGED` in terms of the old a and the new b, are defined before
// this. A value is `words` of them, and `first` and `stride` count in them.

extern "C" __global__ void move_rows(Word* values, Word* cargo, const unsigned* __restrict__ table, long long unpacks, long long is_listed,
                                     long long start, long long count, long long words, long long first, long long stride)
{
    for (long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x; at < count * words; at += (long long)gridDim.x * blockDim.x) {
        const long long place = at / words, word = at - place * words, row = is_listed ? table[place] : start + place;
        Word& value = values[row * words + word];
        if (!unpacks) {
            cargo[first + place * stride + word] = value;
        } else if (!is_listed || place == 0 || table[place - 1] != row) {
            // The table is sorted, and its second half has the places. One thread takes all that go to a row, in order.
            Word a = value;
            long long next = place;
            do {
                const Word b = cargo[first + (is_listed ? table[count + next] : next) * stride + word];
                a = (Word)MERGED;
            } while (is_listed && ++next < count && table[next] == row);
            value = a;
        }
    }
}

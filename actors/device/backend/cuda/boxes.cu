// Copies or adds many strided boxes in one launch. The caller prepends definitions of `Word`, and of `MERGED` in terms
// of the old value a and the new value b. An element has `words` words, and the table's offsets and strides count
// words.

struct Box {
    long long from, from_strides[3], to, to_strides[3], shape[3];
};

extern "C" __global__ void copy_boxes(const Word* from, Word* to, const Box* __restrict__ boxes, long long count, long long words)
{
    for (long long index = blockIdx.y; index < count; index += gridDim.y) {
        const Box box = boxes[index];
        const long long row = box.shape[2] * words, total = box.shape[0] * box.shape[1] * row;
        for (long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x; at < total; at += (long long)gridDim.x * blockDim.x) {
            const long long rows = at / row, along = at - rows * row;
            const long long x = rows / box.shape[1], y = rows - x * box.shape[1], z = along / words, word = along - z * words;
            const Word b = from[box.from + x * box.from_strides[0] + y * box.from_strides[1] + z * box.from_strides[2] + word];
            Word& a = to[box.to + x * box.to_strides[0] + y * box.to_strides[1] + z * box.to_strides[2] + word];
            a = (Word)MERGED;
        }
    }
}

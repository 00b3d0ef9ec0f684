// The search for neighbours. The tree has a box for each node, level by level from the leaves up. The caller prepends a
// definition of FAN_OUT.

#define THREAD ((long long)blockIdx.x * blockDim.x + threadIdx.x)

struct Sphere {
    double at[3], radius;
};

struct Box {
    double low[3], high[3], radius;
};

static __device__ Box box_of(const Sphere& sphere)
{
    return {{sphere.at[0], sphere.at[1], sphere.at[2]}, {sphere.at[0], sphere.at[1], sphere.at[2]}, sphere.radius};
}

static __device__ void extend(Box& box, const Box& other)
{
    for (int axis = 0; axis < 3; axis++) {
        if (other.low[axis] < box.low[axis]) box.low[axis] = other.low[axis];
        if (other.high[axis] > box.high[axis]) box.high[axis] = other.high[axis];
    }
    if (other.radius > box.radius) box.radius = other.radius;
}

static __device__ bool are_near(const Box& one, const Box& other, double margin)
{
    double squared = 0;
    for (int axis = 0; axis < 3; axis++) {
        const double above = other.low[axis] - one.high[axis], below = one.low[axis] - other.high[axis];
        const double gap = above > 0 ? above : below > 0 ? below : 0;
        squared += gap * gap;
    }
    const double reach = one.radius + other.radius + margin;
    return squared < reach * reach;
}

// Bounds the nodes of one level, which start at `first`. Their children lie before them, or for leaves are the spheres.
extern "C" __global__ void bound_nodes(const Sphere* spheres, Box* tree, long long first, long long children)
{
    if (THREAD * FAN_OUT >= children) return;
    const auto child = [&](long long at) { return first ? tree[first - children + at] : box_of(spheres[at]); };
    Box box = child(THREAD * FAN_OUT);
    for (long long at = THREAD * FAN_OUT + 1; at < children && at < (THREAD + 1) * FAN_OUT; at++) extend(box, child(at));
    tree[first + THREAD] = box;
}

// Calls `each` with the row of every sphere that is near one of the group's. A node's number tells those of its parent
// and its children, so the walk needs no stack.
template <class Each>
static __device__ void for_each_near(const Sphere* group, int members, const Sphere* spheres, long long count,
                                     const Box* tree, double margin, Each each)
{
    long long firsts[16], sizes[16];
    int top = 0;
    firsts[0] = 0, sizes[0] = (count + FAN_OUT - 1) / FAN_OUT;
    for (; sizes[top] > 1; top++) {
        firsts[top + 1] = firsts[top] + sizes[top];
        sizes[top + 1] = (sizes[top] + FAN_OUT - 1) / FAN_OUT;
    }
    Box own = box_of(group[0]);
    for (int member = 1; member < members; member++) extend(own, box_of(group[member]));
    long long node = 0;
    for (int level = top; count > 0;) {
        const bool is_near = are_near(own, tree[firsts[level] + node], margin);
        if (is_near && level > 0) {
            level--, node *= FAN_OUT;
            continue;
        }
        for (long long row = node * FAN_OUT; is_near && row < count && row < (node + 1) * FAN_OUT; row++) {
            bool is_listed = false;
            for (int member = 0; member < members; member++) is_listed |= are_near(box_of(group[member]), box_of(spheres[row]), margin);
            if (is_listed) each(row);
        }
        while (level < top && ((node + 1) % FAN_OUT == 0 || node + 1 == sizes[level])) level++, node /= FAN_OUT;
        if (level == top) return;
        node++;
    }
}

// Sorts rows by id and then by centre, with heapsort.
static __device__ void sort_rows(unsigned* rows, long long count, const Sphere* spheres, const unsigned long long* ids)
{
    const auto is_before = [&](unsigned one, unsigned other) {
        if (ids[one] != ids[other]) return ids[one] < ids[other];
        for (int axis = 0; axis < 3; axis++)
            if (spheres[one].at[axis] != spheres[other].at[axis]) return spheres[one].at[axis] < spheres[other].at[axis];
        return spheres[one].radius < spheres[other].radius;
    };
    const auto sift = [&](unsigned row, long long parent, long long end) {
        for (long long child; (child = 2 * parent + 1) < end; parent = child) {
            if (child + 1 < end && is_before(rows[child], rows[child + 1])) child++;
            if (!is_before(row, rows[child])) break;
            rows[parent] = rows[child];
        }
        rows[parent] = row;
    };
    for (long long parent = count / 2 - 1; parent >= 0; parent--) sift(rows[parent], parent, count);
    for (long long end = count - 1; end > 0; end--) {
        const unsigned last = rows[end];
        rows[end] = rows[0];
        sift(last, 0, end);
    }
}

// Each thread takes a group. It counts the entries, claims room for them, and then searches again to write them.
extern "C" __global__ void list_neighbours(const Sphere* own, const Sphere* spheres, const unsigned long long* ids, const Box* tree,
                                           unsigned long long* spans, unsigned* entries, unsigned long long* total,
                                           long long own_count, long long count, long long group_rows, long long first_group,
                                           long long end_group, double margin, unsigned long long capacity)
{
    const long long group = first_group + THREAD, first = group * group_rows;
    if (group >= end_group || first >= own_count) return;
    const int members = (int)(own_count - first < group_rows ? own_count - first : group_rows);
    unsigned long long found = 0, written = 0;
    for_each_near(own + first, members, spheres, count, tree, margin, [&](long long) { found++; });
    const unsigned long long start = atomicAdd(total, found);
    spans[2 * group] = start, spans[2 * group + 1] = start + found;
    if (start > capacity || found > capacity - start) return;
    for_each_near(own + first, members, spheres, count, tree, margin, [&](long long row) { entries[start + written++] = (unsigned)row; });
    sort_rows(entries + start, (long long)found, spheres, ids);
}

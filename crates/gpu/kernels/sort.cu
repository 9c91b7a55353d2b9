// A stable merge sort of keys, each with a number. In a merge every key finds its own place, by a search of the other run.

// Two halves of each array take turns as the source of a pass.
struct Sorting {
    u64* keys;
    u32* numbers;
    u64 half;
};

// The first place from `low` to `high` whose key is not below `key`, or is above it.
DEVICE u32 bound(const u64* keys, u32 low, u32 high, u64 key, bool above) {
    while (low < high) {
        const u32 middle = (low + high) / 2;
        if (above ? keys[middle] <= key : keys[middle] < key) low = middle + 1; else high = middle;
    }
    return low;
}

// Moves one of `count` keys, which lie in sorted runs at `from`, to its place in runs twice as long at `to`.
DEVICE void merge_key(const Sorting& sorting, u64 from, u64 to, u32 count, u32 run, u32 index) {
    const u64* keys = sorting.keys + from;
    const u32 start = index & ~(2 * run - 1), middle = min(start + run, count), end = min(middle + run, count);
    const bool is_right = index >= middle;
    const u32 place = index - middle + bound(keys, is_right ? start : middle, is_right ? middle : end, keys[index], is_right);
    sorting.keys[to + place] = keys[index];
    sorting.numbers[to + place] = sorting.numbers[from + index];
}

// One pass over fewer than 2^30 keys.
KERNEL merge_runs(Sorting sorting, u64 from, u32 count, u32 run) {
    for (u64 index = grid_thread(); index < count; index += grid_threads())
        merge_key(sorting, from, sorting.half - from, count, run, (u32)index);
}

// A whole block sorts the keys that it has just written from `first` on. It returns where they then begin.
DEVICE u64 sort_in_block(const Sorting& sorting, u64 first, u32 count) {
    u64 from = first;
    __syncthreads();
    for (u32 run = 1; run < count; run *= 2) {
        const u64 to = from == first ? first + sorting.half : first;
        for (u32 index = threadIdx.x; index < count; index += blockDim.x) merge_key(sorting, from, to, count, run, index);
        from = to;
        __syncthreads();
    }
    return from;
}

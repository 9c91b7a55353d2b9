// Prediction with the learner's flat trees.

struct __align__(16) FlatNode {
    i64 key;
    u32 slot, left;
};

#define SET 0x80000000u

// `Keying::key`.
DEVICE i64 key_of(double value, u32 keying) {
    if (value != value) return keying == 0 ? -0x7fffffffffffffffll - 1 : 0x7fffffffffffffffll;
    const i64 bits = __double_as_longlong(value + 0.0);
    return keying == 2 ? (i64)value : bits ^ (bits >> 63 & 0x7fffffffffffffffll);
}

// A block takes 32 rows, and each 32 of its threads walk one tree. The first 32 then add the leaves in the trees' order,
// as the CPU does. `slots` holds each slot's column of `features` and its keying. There is a row of blocks for each output.
// Dynamic shared memory: a double for each thread.
KERNEL predict(u32 rows, u32 rounds, const u32* __restrict__ roots, const FlatNode* __restrict__ nodes,
               const double* __restrict__ values, const u32* __restrict__ sets, const uint2* __restrict__ slots,
               const double* __restrict__ features, double* __restrict__ scores) {
    DYNAMIC_SHARED(double, leaves);
    const u32 row = min(32 * blockIdx.x + threadIdx.x % 32, rows - 1), together = blockDim.x / 32;
    const bool adds = threadIdx.x < 32 && 32 * blockIdx.x + threadIdx.x < rows;
    double score = adds ? scores[(u64)blockIdx.y * rows + row] : 0.0;
    for (u32 first = 0; first < rounds; first += together) {
        const u32 round = first + threadIdx.x / 32;
        if (round < rounds) {
            u32 at = roots[round * gridDim.y + blockIdx.y];
            for (FlatNode flat_node = nodes[at]; flat_node.left != at; flat_node = nodes[at]) {
                const uint2 slot = slots[flat_node.slot & ~SET];
                const i64 key = key_of(features[(u64)slot.x * rows + row], slot.y);
                const bool right = flat_node.slot & SET ? !has_bit(sets + (u32)flat_node.key, max(min(key, flat_node.key >> 32), 0ll)) : key > flat_node.key;
                at = flat_node.left + right;
            }
            leaves[threadIdx.x] = values[at];
        }
        __syncthreads();
        if (adds)
            for (u32 tree = 0; tree < min(together, rounds - first); tree++) score += leaves[32 * tree + threadIdx.x];
        __syncthreads();
    }
    if (adds) scores[(u64)blockIdx.y * rows + row] = score;
}

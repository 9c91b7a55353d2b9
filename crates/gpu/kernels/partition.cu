// Moving rows down a tree. Each row keeps the last node that it was seen in, and walks on from there when next needed.

#define NONE 0xffffffffu

// The learner's `Step`, but for `column`: where the feature's bins begin, in units of 64 bytes, doubled, plus 1 if wide.
struct __align__(16) Step {
    u32 left, column;
    u16 first, span;
    u32 set;
};

struct Paths {
    const u8* bins;
    const Step* steps;
    const u32* sets;
    u32* nodes;
    const u32* sampled;  // null if all rows are
    u64 rows;
    u64 fresh;  // every row is in the root, whatever `nodes` holds
};

DEVICE u32 bin_of(const u8* bins, u32 column, u64 row) {
    const u8* start = bins + (u64)(column >> 1) * 64;
    return column & 1 ? ((const u16*)start)[row] : start[row];
}

DEVICE u32 child(const Paths& paths, const Step& step, u32 bin) {
    const bool left = step.set == NONE ? (u16)(bin - step.first) <= step.span : has_bit(paths.sets + step.set, bin);
    return step.left + !left;
}

// The rows that a thread carries at once, so that their loads overlap. A block's tile is this many times its threads.
#define CARRIED 8

DEVICE u64 carried_row(u32 index) { return ((u64)blockIdx.x * CARRIED + index) * blockDim.x + threadIdx.x; }

// Sets each of this thread's rows to the unsplit node that it reaches, or to NONE past the last row.
DEVICE void descend(const Paths& paths, u32 (&nodes)[CARRIED]) {
#pragma unroll
    for (u32 i = 0; i < CARRIED; i++) nodes[i] = carried_row(i) >= paths.rows ? NONE : paths.fresh ? 0 : paths.nodes[carried_row(i)];
    for (bool moving = true; moving;) {
        u32 bins[CARRIED];
#pragma unroll
        for (u32 i = 0; i < CARRIED; i++) {
            const bool divided = nodes[i] != NONE && paths.steps[nodes[i]].left;
            bins[i] = divided ? bin_of(paths.bins, paths.steps[nodes[i]].column, carried_row(i)) : NONE;
        }
        moving = false;
#pragma unroll
        for (u32 i = 0; i < CARRIED; i++) {
            if (bins[i] == NONE) continue;
            const Step step = paths.steps[nodes[i]];
            nodes[i] = child(paths, step, bins[i]);
            moving |= paths.steps[nodes[i]].left != 0;
        }
    }
}

// Partitions every row, and appends the sampled rows of each node that has a slot to that slot's list. A block reserves room
// once for each slot. Dynamic shared memory: a word for each slot.
KERNEL collect(Paths paths, const u32* __restrict__ slot_of, u32 slots, const u32* __restrict__ starts, u32* counts,
               u32* __restrict__ lists) {
    DYNAMIC_SHARED(u32, places);
    for (u32 slot = threadIdx.x; slot < slots; slot += blockDim.x) places[slot] = 0;
    __syncthreads();
    u32 nodes[CARRIED], ranks[CARRIED];
    descend(paths, nodes);
#pragma unroll
    for (u32 i = 0; i < CARRIED; i++) {
        if (nodes[i] == NONE) continue;
        paths.nodes[carried_row(i)] = nodes[i];
        nodes[i] = has_bit(paths.sampled, carried_row(i)) ? slot_of[nodes[i]] : NONE;
        if (nodes[i] != NONE) ranks[i] = atomicAdd(&places[nodes[i]], 1u);
    }
    __syncthreads();
    for (u32 slot = threadIdx.x; slot < slots; slot += blockDim.x)
        if (places[slot]) places[slot] = starts[slot] + atomicAdd(&counts[slot], places[slot]);
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < CARRIED; i++)
        if (nodes[i] != NONE) lists[places[nodes[i]] + ranks[i]] = (u32)carried_row(i);
}

KERNEL add_scores(Paths paths, const double* __restrict__ values, u32 only_unsampled, double* __restrict__ scores) {
    u32 nodes[CARRIED];
    descend(paths, nodes);
#pragma unroll
    for (u32 i = 0; i < CARRIED; i++)
        if (nodes[i] != NONE && !(only_unsampled && has_bit(paths.sampled, carried_row(i))))
            scores[carried_row(i)] += values[nodes[i]];
}

// The same for every row under a loss of one output, whose next derivatives are found and measured in the same pass.
KERNEL add_and_derive(Paths paths, const double* __restrict__ values, u32 kind, double parameter, double* scores,
                      const double* __restrict__ targets, const double* __restrict__ weights, const u32* __restrict__ trains,
                      float* __restrict__ gradients, float* __restrict__ hessians, Magnitudes* magnitudes) {
    u32 nodes[CARRIED];
    descend(paths, nodes);
#pragma unroll
    for (u32 i = 0; i < CARRIED; i++)
        if (nodes[i] != NONE) scores[carried_row(i)] += values[nodes[i]];
    Sizes sizes = {0, 0, 0, 0};
#pragma unroll 1
    for (u32 i = 0; i < CARRIED && carried_row(i) < paths.rows; i++) {
        const u64 row = carried_row(i);
        const double2 found = derivatives(kind, parameter, scores[row], targets[row]);
        const double weight = weights ? weights[row] : 1.0;
        const bool counts = has_bit(trains, row);
        const float gradient = counts ? (float)(found.x * weight) : 0.0f;
        const float hessian = counts && hessians ? (float)(found.y * weight) : 0.0f;
        gradients[row] = gradient;
        if (hessians) hessians[row] = hessian;
        note_sizes(sizes, gradient, hessian);
    }
    add_sizes(sizes, magnitudes);
}

// Residuals crowd into few counts, so a block first sums those that win a place in a small table of its own.
#define TABLE 1024

KERNEL count_residuals(Paths paths, const u32* __restrict__ leaf_of, const u32* __restrict__ prefixes, u32 shift,
                       double weight_scale, const double* __restrict__ scores, const double* __restrict__ targets,
                       const double* __restrict__ weights, u64* counts) {
    __shared__ u32 owners[TABLE], lows[TABLE], highs[TABLE];
    for (u32 place = threadIdx.x; place < TABLE; place += blockDim.x) owners[place] = NONE, lows[place] = highs[place] = 0;
    __syncthreads();
    u32 nodes[CARRIED];
    descend(paths, nodes);
#pragma unroll
    for (u32 i = 0; i < CARRIED; i++) {
        const u64 row = carried_row(i);
        if (nodes[i] == NONE || !has_bit(paths.sampled, row)) continue;
        const u32 leaf = leaf_of[nodes[i]], bits = __float_as_uint((float)(targets[row] - scores[row]));
        const u32 key = bits >> 31 ? ~bits : bits | 1u << 31;
        if ((u64)(key ^ prefixes[leaf]) >> (shift + 8)) continue;
        const u64 weight = max((i64)((weights ? weights[row] : 1.0) * weight_scale), 1ll);
        const u32 index = 256 * leaf + (key >> shift & 255), place = (index * 0x9e3779b1u >> 16) % TABLE;
        const u32 owner = atomicCAS(&owners[place], NONE, index);
        if (owner == NONE || owner == index) add_in_halves(&lows[place], &highs[place], weight);
        else atomicAdd(&counts[index], weight);
    }
    __syncthreads();
    for (u32 place = threadIdx.x; place < TABLE; place += blockDim.x)
        if (owners[place] != NONE) atomicAdd(&counts[owners[place]], (u64)highs[place] << 32 | lows[place]);
}

// Copies listed rows out field after field, as the learner gathers them, with a row of blocks for each slot.
KERNEL gather(const u8* __restrict__ bins, const u32* __restrict__ columns, u32 features, const float* __restrict__ gradients,
              const float* __restrict__ hessians, const u32* __restrict__ starts, const u32* __restrict__ counts,
              const u32* __restrict__ lists, u16* __restrict__ records) {
    const u64 width = 4 + features, start = starts[blockIdx.y], count = counts[blockIdx.y];
    for (u64 index = grid_thread(); index < count * width; index += grid_threads()) {
        const u32 row = lists[start + index % count], field = index / count;
        const float half_of = field < 2 ? gradients[row] : field < 4 && hessians ? hessians[row] : 1.0f;
        records[start * width + index] =
            field < 4 ? (u16)(__float_as_uint(half_of) >> field % 2 * 16) : (u16)bin_of(bins, columns[field - 4], row);
    }
}

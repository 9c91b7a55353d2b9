// Small nodes, each grown to its leaves by one block, depth-first and from its rows, as the learner's `Subtrees` does.

// The most rows in a small node.
#define SMALL_ROWS 1024

// A node that waits, its number in the subtree, and its stretch of the block's rows.
struct Pending {
    Node node;
    u32 number, begin, end, unused;
};

// As `Search::children`.
DEVICE Node child_of(const Search& search, const Node& parent, const Split& split, bool is_left) {
    const Feature& feature = search.features[split.feature];
    Node child = parent;
    child.sums = is_left ? split.left : parent.sums - split.left;
    child.stream = branch(parent.stream, is_left ? ~0ull : ~0ull - 1);
    child.depth++;
    if (search.has_interactions) child.path_sets &= feature.sets, child.path_source = feature.source;
    if (feature.sign) {
        const double middle = (best_step(search, parent, real_sums(search, split.left)) +
                               best_step(search, parent, real_sums(search, parent.sums - split.left))) / 2.0;
        if (is_left == (feature.sign > 0)) child.greatest = middle;
        else child.least = middle;
    }
    return child;
}

// `histograms` has room for one for each block. The `n`th split of a subtree makes its nodes `2n + 1` and `2n + 2`.
KERNEL __launch_bounds__(SEARCH_THREADS, 1) subtrees(Search search, u32 count, const Node* __restrict__ roots,
                                                     const u32* __restrict__ starts, const u32* __restrict__ lists,
                                                     const u8* __restrict__ bins, const float* __restrict__ gradients,
                                                     const float* __restrict__ hessians, Sums* histograms) {
    // The smaller child goes first, so the stack holds one node for each halving of the rows.
    __shared__ Pending stack[16];
    __shared__ u32 rows[SMALL_ROWS], height, splits, lefts, rights;
    __shared__ i64 row_gradients[SMALL_ROWS], row_hessians[SMALL_ROWS];
    __shared__ u16 places[SMALL_ROWS], moved[SMALL_ROWS];
    Sums* const histogram = histograms + (u64)blockIdx.x * search.bins;
    for (u32 owner = blockIdx.x; owner < count; owner += gridDim.x) {
        const u32 size = (u32)roots[owner].sums.rows;
        __syncthreads();
        for (u32 place = threadIdx.x; place < size; place += blockDim.x) {
            const u32 row = lists[starts[owner] + place];
            rows[place] = row, places[place] = place;
            row_gradients[place] = __double2ll_rn(gradients[row] * search.gradient_scale);
            row_hessians[place] = hessians ? max(__double2ll_rn(hessians[row] * search.hessian_scale), 1ll) : 1;
        }
        if (threadIdx.x == 0) stack[0] = {roots[owner], 0, 0, size, 0}, height = 1, splits = 0;
        __syncthreads();
        while (height > 0) {
            const Pending& top = stack[height - 1];
            const u32 begin = top.begin, end = top.end;
            if (threadIdx.x == 0) lefts = rights = 0;
            const Split* const split = search_node(search, top.node, owner, top.number, [&](u32 index) {
                const Feature& feature = search.features[index];
                Sums* const cells = histogram + feature.first_bin;
                for (u32 bin = 0; bin < feature.bins; bin++) cells[bin] = {0, 0, 0};
                for (u32 at = begin; at < end; at++) {
                    Sums& cell = cells[bin_of(bins, feature.column, rows[places[at]])];
                    cell = cell + Sums{row_gradients[places[at]], row_hessians[places[at]], 1};
                }
                return cells;
            });
            for (u32 at = begin + threadIdx.x; split && at < end; at += blockDim.x) {
                const u32 bin = bin_of(bins, search.features[split->feature].column, rows[places[at]]);
                const bool goes_left = split->words ? has_bit((const u32*)(split + 1), bin) : bin >= split->first && bin <= split->last;
                moved[goes_left ? begin + atomicAdd(&lefts, 1u) : end - 1 - atomicAdd(&rights, 1u)] = places[at];
            }
            __syncthreads();
            for (u32 at = begin + threadIdx.x; split && at < end; at += blockDim.x) places[at] = moved[at];
            if (threadIdx.x == 0) {
                const Node parent = stack[--height].node;
                for (u32 turn = 0; split && turn < 2; turn++) {
                    const bool is_left = (lefts >= rights) == (turn == 0);
                    const Node child = child_of(search, parent, *split, is_left);
                    const u32 middle = begin + lefts;
                    if (may_split(search, child))
                        stack[height++] = {child, 2 * splits + 2 - is_left, is_left ? begin : middle, is_left ? middle : end, 0};
                }
                splits += split != nullptr;
            }
            __syncthreads();
        }
    }
}

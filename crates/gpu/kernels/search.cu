// The split search of the learner's `Search`, operation for operation, so that it finds the CPU's splits with the CPU's bits.
//
// A block searches a node, and each of its threads takes whole features. Only the chosen split leaves the card.

#define SEARCH_THREADS 128
#define INFINITE __longlong_as_double(0x7ff0000000000000ll)
#define LEAST_NORMAL 2.2250738585072014e-308

struct Sums {
    i64 gradient, hessian, rows;
};

DEVICE Sums operator+(const Sums& a, const Sums& b) { return {a.gradient + b.gradient, a.hessian + b.hessian, a.rows + b.rows}; }
DEVICE Sums operator-(const Sums& a, const Sums& b) { return {a.gradient - b.gradient, a.hessian - b.hessian, a.rows - b.rows}; }

struct RealSums {
    double gradient, hessian, rows;
};

struct Feature {
    u32 first_bin, bins;
    u32 first_key;   // where a category sorts its levels in the block's `keys`; NONE for a number
    u32 column;      // as in `Step`
    i32 sign;        // of its monotone constraint, or 0
    u32 source;      // with `sets`, its `Interaction`
    u64 sets;
    i64 level_rows;  // the fewest with which a level has a mean of its own
};

struct Search {
    const Feature* features;
    const u32* drawn;  // the tree's features; null if it has all
    u32* orders;       // for each block, room for every feature
    u64* keys;         // for each block, room for every category's bins
    u32* found;        // a `Found`, and then each `Split` followed by its set
    double gradient_scale, hessian_scale, l1, l2, min_hessian, min_gain, column_sample;
    double least_relative_gain, level_smoothing, telling;
    i64 min_rows, telling_rows;
    u32 count, drawn_count, key_count, bins, depth, thresholds, has_interactions, unused;
};

// The learner's `NodeStats`.
struct Node {
    Sums sums;
    double least, greatest;
    u64 stream, path_sets;
    u32 path_source, depth;
};

struct Found {
    u64 words;  // those that splits have taken so far
    Sums root;
};

struct Split {
    u32 owner, node;  // which of the launch's nodes, and which node of that one's subtree
    u32 feature, words, first, last;
    double gain;
    Sums left;
};

// A thread's best split so far. That of a category is the levels whose keys lie in `first..last`.
struct Best {
    double gain;
    Sums left;
    u32 turn, feature, first, last;
};

DEVICE double lesser(double a, double b) { return a < b ? a : b; }
DEVICE double greater(double a, double b) { return a > b ? a : b; }
DEVICE u64 branch(u64 stream, u64 index) { return random_bits(random_bits(stream, index), ~0ull); }
DEVICE u32 below(u64 stream, u64 index, u32 bound) { return (u32)__umul64hi(random_bits(stream, index), (u64)bound); }

DEVICE bool may_split(const Search& search, const Node& node) {
    return node.depth < search.depth && node.sums.rows >= 2 * search.min_rows;
}

DEVICE RealSums real_sums(const Search& search, const Sums& sums) {
    return {(double)sums.gradient / search.gradient_scale, (double)sums.hessian / search.hessian_scale, (double)sums.rows};
}

DEVICE double best_step(const Search& search, const Node& node, const RealSums& sums) {
    const double pull = copysign(greater(fabs(sums.gradient) - search.l1, 0.0), -sums.gradient);
    return lesser(greater(pull / greater(sums.hessian + search.l2, LEAST_NORMAL), node.least), node.greatest);
}

DEVICE double step_score(const Search& search, const RealSums& sums, double step) {
    return -(2.0 * (sums.gradient * step + search.l1 * fabs(step)) + (sums.hessian + search.l2) * step * step);
}

// The score of a node whose left child is `prefix` and `extra`, or minus infinity if that split is not allowed.
DEVICE double split_score(const Search& search, const Node& node, const RealSums& all, i32 sign, const Sums& prefix,
                          const RealSums& extra) {
    const RealSums left = {(double)prefix.gradient * (1.0 / search.gradient_scale) + extra.gradient,
                           (double)prefix.hessian * (1.0 / search.hessian_scale) + extra.hessian, (double)prefix.rows + extra.rows};
    const RealSums right = {all.gradient - left.gradient, all.hessian - left.hessian, all.rows - left.rows};
    if (!(lesser(left.rows, right.rows) >= (double)search.min_rows && lesser(left.hessian, right.hessian) > search.min_hessian))
        return -INFINITE;
    if (sign == 0 && search.l1 == 0.0 && node.least == -INFINITE && node.greatest == INFINITE) {
        const double a = left.hessian + search.l2, b = right.hessian + search.l2;
        return (left.gradient * left.gradient * b + right.gradient * right.gradient * a) / (a * b);
    }
    const double low = best_step(search, node, left), high = best_step(search, node, right);
    return sign * (high - low) < 0.0 ? -INFINITE : step_score(search, left, low) + step_score(search, right, high);
}

// The earlier turn wins, then the greater gain, then the lower feature.
DEVICE bool beats(u32 turn, double gain, u32 feature, u32 other_turn, double other_gain, u32 other_feature) {
    return turn != other_turn ? turn < other_turn : gain != other_gain ? gain > other_gain : feature < other_feature;
}

// Keeps `found`, whose gain is still its score, if it gains enough and beats `best`.
DEVICE void offer(const Search& search, const Node& node, const RealSums& all, Best found, Best& best) {
    const double unsplit = step_score(search, all, best_step(search, node, all));
    found.gain -= unsplit;
    const bool gains = found.gain > search.min_gain && found.gain > search.least_relative_gain * fabs(unsplit);
    if (gains && beats(found.turn, found.gain, found.feature, best.turn, best.gain, best.feature)) best = found;
}

DEVICE void improve_by_range(const Search& search, const Node& node, u32 turn, u32 index, const Sums* cells, Best& best) {
    const u32 bins = search.features[index].bins;
    const i32 sign = search.features[index].sign;
    const RealSums all = real_sums(search, node.sums);
    const Sums missing = cells[0];
    u32 occupied = 0, stride = 1, phase = 0;
    for (u32 bin = 1; search.thresholds && bin < bins; bin++) occupied += cells[bin].rows != 0;
    if (occupied > search.thresholds + 1) {
        stride = (occupied - 2) / search.thresholds + 1;
        phase = below(branch(node.stream, ~0ull - 2), index, stride);
    }
    for (u32 side = 0; side < 1u + (missing.rows > 0); side++) {
        const RealSums extra = side ? real_sums(search, missing) : RealSums{0.0, 0.0, 0.0};
        Best found = {-INFINITE, {0, 0, 0}, turn, index, 0, 0};
        Sums prefix = {0, 0, 0};
        for (u32 bin = 1, place = 0, until_drawn = phase; bin < bins; bin++) {
            const Sums cell = cells[bin];
            if (cell.rows == 0) continue;
            prefix = prefix + cell;
            const bool is_drawn = until_drawn == 0 || place + 1 == occupied;
            place++, until_drawn = (until_drawn ? until_drawn : stride) - 1;
            const double score = is_drawn ? split_score(search, node, all, sign, prefix, extra) : -INFINITE;
            if (score > found.gain) found.gain = score, found.left = prefix, found.last = bin;
        }
        // Bins that are empty here are shared out between the sides, and unseen missing values follow the majority.
        u32 next = found.last + 1;
        while (next < bins && cells[next].rows == 0) next++;
        found.last = next < bins ? found.last + (next - 1 - found.last) / 2 : bins - 1;
        found.first = !(missing.rows > 0 ? side : 2 * found.left.rows >= node.sums.rows);
        if (side) found.left = found.left + missing;
        offer(search, node, all, found, best);
    }
}

// Heapsort, which needs no stack and no more room.
DEVICE void sort_keys(u64* keys, u32 count) {
    for (u32 start = count / 2, end = count; end > 1;) {
        u64 moved;
        if (start > 0) moved = keys[--start];
        else moved = keys[--end], keys[end] = keys[0];
        u32 hole = start;
        for (u32 child = 2 * hole + 1; child < end; child = 2 * hole + 1) {
            if (child + 1 < end && keys[child + 1] > keys[child]) child++;
            if (keys[child] <= moved) break;
            keys[hole] = keys[child], hole = child;
        }
        keys[hole] = moved;
    }
}

// It leaves the levels' keys sorted by their means. A key's low 16 bits are its bin.
DEVICE void improve_by_set(const Search& search, const Node& node, u32 turn, u32 index, const Sums* cells, u64* keys, Best& best) {
    const u32 bins = search.features[index].bins;
    const i64 fewest = search.features[index].level_rows;
    const RealSums all = real_sums(search, node.sums);
    const double mean = all.gradient / all.hessian, prior = search.level_smoothing * all.hessian / all.rows;
    const auto evidence = [&](const Sums& sums) {
        const RealSums level = real_sums(search, sums);
        const double excess = level.gradient - mean * level.hessian;
        return excess * excess / (level.hessian + prior);
    };
    bool has_rare = false;
    for (u32 bin = 0; bin < bins; bin++) has_rare |= cells[bin].rows >= search.telling_rows && cells[bin].rows < fewest;
    u32 count = 0;
    for (u32 bin = 0; has_rare && bin < bins; bin++)
        if (cells[bin].rows > 0) keys[count++] = __double_as_longlong(evidence(cells[bin]));
    sort_keys(keys, count);
    const double telling = count ? search.telling * __longlong_as_double(keys[(count - 1) / 2]) : INFINITE;

    Sums pooled = cells[0];
    count = 0;
    for (u32 bin = bins; bin-- > 0;) {
        const Sums sums = bin ? cells[bin] : pooled;
        if (sums.rows == 0) continue;
        if (bin > 0 && sums.rows < fewest && !(sums.rows >= search.telling_rows && evidence(sums) > telling)) {
            pooled = pooled + sums;
            continue;
        }
        const RealSums level = real_sums(search, sums);
        const u64 bits = __double_as_longlong((level.gradient - mean * level.hessian) / (level.hessian + prior));
        keys[count++] = ((bits >> 63 ? ~bits : bits | 1ull << 63) & ~0xffffull) | bin;
    }
    sort_keys(keys, count);

    Best found = {-INFINITE, {0, 0, 0}, turn, index, 0, 0};
    Sums prefix = {0, 0, 0};
    u32 pooled_place = NONE;
    for (u32 place = 0; place < count; place++) {
        const u32 bin = (u16)keys[place];
        if (bin == 0) pooled_place = place;
        prefix = prefix + (bin ? cells[bin] : pooled);
        const double score = split_score(search, node, all, search.features[index].sign, prefix, {0.0, 0.0, 0.0});
        if (score > found.gain) found.gain = score, found.left = prefix, found.last = place + 1;
    }
    // The set is the side that unknown levels do not take.
    if (pooled.rows > 0 ? pooled_place < found.last : 2 * found.left.rows >= node.sums.rows)
        found.first = found.last, found.last = count, found.left = node.sums - found.left;
    offer(search, node, all, found, best);
}

// As `Search::features`, for one thread. Returns how many features there are, and how many of them are drawn.
DEVICE uint2 order_features(const Search& search, const Node& node, u32* order) {
    const bool is_root = node.path_sets == ~0ull && node.path_source == NONE;
    u32 count = 0;
    for (u32 at = 0; at < search.drawn_count; at++) {
        const u32 index = search.drawn ? search.drawn[at] : at;
        const Feature& feature = search.features[index];
        if (!search.has_interactions || is_root || (node.path_sets & feature.sets) || node.path_source == feature.source)
            order[count++] = index;
    }
    const u32 drawn = min(max((u32)(count * search.column_sample + 0.5), 1u), count);
    for (u32 place = 0; drawn < count && place + 1 < count; place++) {
        const u32 other = place + below(node.stream, place, count - place), moved = order[other];
        order[other] = order[place], order[place] = moved;
    }
    return make_uint2(count, drawn);
}

// Appends a thread's best split to what has been found.
DEVICE const Split* record(const Search& search, const Best& best, u32 owner, u32 node, const u64* keys) {
    const Feature& feature = search.features[best.feature];
    const u32 words = feature.first_key == NONE ? 0 : (feature.bins + 255) / 256 * 8;
    const u64 place = atomicAdd(&((Found*)search.found)->words, (u64)(sizeof(Split) / 4 + words));
    Split* const split = (Split*)(search.found + sizeof(Found) / 4 + place);
    *split = {owner, node, best.feature, words, best.first, best.last, best.gain, best.left};
    u32* const set = (u32*)(split + 1);
    for (u32 word = 0; word < words; word++) set[word] = 0;
    for (u32 at = best.first; words && at < best.last; at++) {
        const u32 bin = (u16)keys[feature.first_key + at];
        set[bin / 32] |= 1u << bin % 32;
    }
    return split;
}

// The whole block searches a node, records its best split, and gets that or null. `cells_of` gives a feature's bins.
template <class CellsOf>
DEVICE const Split* search_node(const Search& search, const Node& node, u32 owner, u32 number, CellsOf cells_of) {
    __shared__ double gains[SEARCH_THREADS];
    __shared__ u32 turns[SEARCH_THREADS], features[SEARCH_THREADS], listed, drawn;
    __shared__ const Split* recorded;
    u32* const order = search.orders + (u64)blockIdx.x * search.count;
    u64* const keys = search.keys + (u64)blockIdx.x * search.key_count;
    const bool tries_all = !search.drawn && !search.has_interactions && search.column_sample >= 1.0;
    __syncthreads();
    if (threadIdx.x == 0) {
        const uint2 counts = tries_all ? make_uint2(search.count, search.count) : order_features(search, node, order);
        listed = counts.x, drawn = counts.y, recorded = nullptr;
    }
    __syncthreads();
    Best best = {0.0, {0, 0, 0}, NONE, NONE, 0, 0};
    // The features that were not drawn get their turns only if the drawn ones have no split.
    for (u32 begin = 0, end = drawn; begin < end && !recorded; begin = end, end = listed) {
        for (u32 place = begin + threadIdx.x; place < end; place += blockDim.x) {
            const u32 index = tries_all ? place : order[place], turn = place < drawn ? 0 : place;
            const u32 first_key = search.features[index].first_key;
            if (first_key == NONE) improve_by_range(search, node, turn, index, cells_of(index), best);
            else improve_by_set(search, node, turn, index, cells_of(index), keys + first_key, best);
        }
        gains[threadIdx.x] = best.gain, turns[threadIdx.x] = best.turn, features[threadIdx.x] = best.feature;
        __syncthreads();
        bool wins = best.feature != NONE;
        for (u32 other = 0; wins && other < blockDim.x; other++)
            wins = !beats(turns[other], gains[other], features[other], best.turn, best.gain, best.feature);
        if (wins) recorded = record(search, best, owner, number, keys);
        __syncthreads();
    }
    return recorded;
}

// A row of blocks for each pair of histograms in the pool. It takes the second from the first, or clears the first if that is alone.
KERNEL subtract_histograms(u64 words, const uint2* __restrict__ pairs, u64* pool) {
    const uint2 pair = pairs[blockIdx.y];
    for (u64 word = grid_thread(); word < words; word += grid_threads())
        pool[pair.x * words + word] = pair.y == NONE ? 0 : pool[pair.x * words + word] - pool[pair.y * words + word];
}

// Searches nodes whose histograms are in the pool, at `homes`. A root's sums are not known until then.
KERNEL __launch_bounds__(SEARCH_THREADS) best_splits(Search search, u32 count, const Node* __restrict__ nodes,
                                                     const u32* __restrict__ homes, const Sums* __restrict__ pool) {
    for (u32 owner = blockIdx.x; owner < count; owner += gridDim.x) {
        const Sums* const histogram = pool + (u64)homes[owner] * search.bins;
        Node node = nodes[owner];
        if (node.depth == 0) {
            node.sums = {0, 0, 0};
            for (u32 bin = 0; bin < search.features[0].bins; bin++) node.sums = node.sums + histogram[bin];
            if (threadIdx.x == 0) ((Found*)search.found)->root = node.sums;
        }
        if (may_split(search, node))
            search_node(search, node, owner, 0, [&](u32 index) { return histogram + search.features[index].first_bin; });
    }
}

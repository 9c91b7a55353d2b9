// The metrics that put the evaluated rows in order: the area under the curve with the average precision, and the NDCG.

KERNEL list_probabilities(Evaluated set, u64 column, Sorting sorting) {
    for (u64 index = grid_thread(); index < set.count; index += grid_threads()) {
        sorting.keys[index] = __double_as_longlong(fabs(set.predictions[column * set.count + index]));
        sorting.numbers[index] = (u32)index;
    }
}

// Integer weights of rows in a class and outside it.
struct Weights {
    u64 positive, negative;
};

// The weights before each place are those before its stretch, and those before it in that.
struct Running {
    Weights* before_stretch;
    Weights* in_stretch;
    u64 stretch;
};

DEVICE Weights weights_before(const Running& running, u64 place) {
    const Weights outer = running.before_stretch[place / running.stretch], inner = running.in_stretch[place];
    return {outer.positive + inner.positive, outer.negative + inner.negative};
}

// A thread for each stretch of the sorted rows and the place after the last. It leaves each stretch's own total.
KERNEL sum_stretches(Evaluated set, double actual, double unit, const u32* __restrict__ order, Running running) {
    for (u64 stretch = grid_thread(); stretch * running.stretch <= set.count; stretch += grid_threads()) {
        Weights sums = {0, 0};
        for (u64 place = stretch * running.stretch; place < (stretch + 1) * running.stretch && place <= set.count; place++) {
            running.in_stretch[place] = sums;
            if (place == set.count) break;
            const u64 whole = (u64)(weight_of(set, order[place]) / unit * (double)(1ull << 61));
            if (set.targets[set.rows[order[place]]] == actual) sums.positive += whole; else sums.negative += whole;
        }
        running.before_stretch[stretch] = sums;
    }
}

// One thread turns those totals into the sums of the earlier ones.
KERNEL run_through_stretches(u64 stretches, Running running) {
    Weights sums = {0, 0};
    for (u64 stretch = 0; stretch < stretches; stretch++) {
        const Weights own = running.before_stretch[stretch];
        running.before_stretch[stretch] = sums;
        sums.positive += own.positive, sums.negative += own.negative;
    }
}

// Two sums. The first is of the precisions. The other's first words are the area's four digits of 32 bits, and all the weights.
KERNEL trace_curve(u32 count, const u64* __restrict__ keys, Running running, u64* sums) {
    __shared__ u32 own[2 * 2 * SUM_WORDS];
    clear_sums(own, 2);
    const Weights all = weights_before(running, count);
    Digits precisions = {0, 0, 0, 0};
    u64 area[4] = {0, 0, 0, 0};
    for (u64 place = grid_thread(); place < count; place += grid_threads()) {
        if (place > 0 && keys[place - 1] == keys[place]) continue;
        const bool is_alone = place + 1 == count || keys[place + 1] != keys[place];
        const u64 end = is_alone ? place + 1 : bound(keys, (u32)place, count, keys[place], true);
        const Weights below = weights_before(running, place), through = weights_before(running, end);
        const u64 tied = through.positive - below.positive, beaten = below.negative + through.negative;
        if (tied == 0) continue;
        const u64 low = tied * beaten, high = __umul64hi(tied, beaten), above = all.positive - below.positive;
        area[0] += (u32)low, area[1] += low >> 32, area[2] += (u32)high, area[3] += high >> 32;
        add_exactly((double)tied * (double)above / (double)(above + all.negative - below.negative), precisions, own);
    }
    pass_on(precisions, own);
#pragma unroll
    for (u32 digit = 0; digit < 4; digit++) add_to_word(own, SUM_WORDS + digit, area[digit]);
    if (grid_thread() == 0) add_to_word(own, SUM_WORDS + 4, all.positive), add_to_word(own, SUM_WORDS + 5, all.negative);
    publish_sums(own, 2, sums);
}

// The learner's `Judged`.
struct Judged {
    const Span* spans;
    const u32* members;
    const double* gains;
    const double* discounts;
    u64 queries, places;
};

// A block to a query. It adds to two sums: of the queries' weights, and of their weighted NDCGs.
KERNEL ndcg(Evaluated set, Judged judged, Sorting sorting, u64* sums) {
    __shared__ u32 own[2 * 2 * SUM_WORDS];
    clear_sums(own, 2);
    for (u64 query = blockIdx.x; query < judged.queries; query += gridDim.x) {
        const Span span = judged.spans[query];
        for (u32 member = span.first + threadIdx.x; member < span.first + span.rows; member += blockDim.x) {
            const u64 bits = __double_as_longlong(set.predictions[judged.members[member]]);
            sorting.keys[member] = bits >> 63 ? bits : ~bits ^ 1ull << 63;
            sorting.numbers[member] = member;
        }
        const u32* order = sorting.numbers + sort_in_block(sorting, span.first, span.rows);
        if (threadIdx.x > 0) continue;
        const auto score_at = [&](u32 place) { return set.predictions[judged.members[order[place]]]; };
        double found = 0.0, weight = 0.0;
        for (u32 first = 0, place = 0; first < span.rows; first = place) {
            double gains = 0.0, discounts = 0.0;
            for (; place == first || (place < span.rows && score_at(place) == score_at(first)); place++) {
                gains += judged.gains[order[place]];
                if (place < judged.places) discounts += judged.discounts[place];
                weight += weight_of(set, judged.members[order[place]]);
            }
            found += gains / (place - first) * discounts;
        }
        weight /= span.rows;
        add_at_once(weight, own);
        add_at_once(weight * (span.ideal > 0.0 ? found / span.ideal : 1.0), own + 2 * SUM_WORDS);
    }
    publish_sums(own, 2, sums);
}

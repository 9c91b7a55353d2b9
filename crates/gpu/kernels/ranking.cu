// LambdaMART's derivatives, a block to a query. Sums are in the order of the learner's `Lambdas`: a row near the top meets the
// later rows in eight lanes, which are then added up in pairs.

#define TOP 30
#define PAIR_LANES 8
#define QUERY_THREADS 128

// The learner's `Span`.
struct Span {
    u64 key;
    double ideal;
    u32 first, rows;
};

struct Lists {
    const Span* spans;
    const u32* members;
    const float* gains;
    const float* discounts;
    u64 queries, rows;  // members from `rows` on are borrowed
};

// A row of a query that is sorted by score.
struct __align__(16) Place {
    float score, exponential, gain, discount;
};

struct Pull {
    float push, curvature, size;
};

DEVICE Pull pull_between(const Place earlier, const Place later, bool are_all_equal) {
    const float lead = earlier.gain - later.gain, fall = earlier.discount - later.discount;
    const float change = fabsf(lead) * (fall > 0.0f ? fall : 0.0f);
    const float distance = are_all_equal ? 1.0f : 0.01f + fabsf(earlier.score - later.score);
    const float inverse = 1.0f / ((earlier.exponential + later.exponential) * distance);
    const float ours = earlier.exponential * inverse, theirs = later.exponential * inverse;
    const float size = change * (lead > 0.0f ? theirs : ours);
    return {lead < 0.0f ? -size : size, change * (ours * theirs) * distance, size};
}

DEVICE float sum_of_lanes(const float* lanes) {
    return ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) + ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]));
}

KERNEL __launch_bounds__(QUERY_THREADS)
lambdas(Lists lists, Sorting sorting, u64 stream, u64 least_taken, const double* __restrict__ scores,
        const double* __restrict__ borrowed, Place* all_places, float2* __restrict__ derivatives) {
    __shared__ double lows[QUERY_THREADS], highs[QUERY_THREADS];
    __shared__ float gradients[TOP * PAIR_LANES], hessians[TOP * PAIR_LANES], sizes[TOP * PAIR_LANES];
    for (u64 query = blockIdx.x; query < lists.queries; query += gridDim.x) {
        const Span span = lists.spans[query];
        float2* out = derivatives + span.first;
        if (random_bits(stream, span.key) < least_taken) {
            for (u32 row = threadIdx.x; row < span.rows; row += blockDim.x) out[row] = make_float2(0.0f, 0.0f);
            continue;
        }
        const auto score_of = [&](u32 row) {
            const u64 member = lists.members[span.first + row];
            return member < lists.rows ? scores[member] : borrowed[member - lists.rows];
        };
        double least = score_of(0), most = least;
        for (u32 row = threadIdx.x; row < span.rows; row += blockDim.x) least = fmin(least, score_of(row)), most = fmax(most, score_of(row));
        lows[threadIdx.x] = least, highs[threadIdx.x] = most;
        __syncthreads();
        for (u32 other = 0; other < min(blockDim.x, span.rows); other++) least = fmin(least, lows[other]), most = fmax(most, highs[other]);

        for (u32 row = threadIdx.x; row < span.rows; row += blockDim.x) {
            sorting.keys[span.first + row] = __float_as_uint((float)(most - score_of(row)));
            sorting.numbers[span.first + row] = row;
        }
        const u64 sorted = sort_in_block(sorting, span.first, span.rows);
        Place* places = all_places + span.first;
        for (u32 place = threadIdx.x; place < span.rows; place += blockDim.x) {
            const u32 row = sorting.numbers[sorted + place];
            const float exponential = (float)same_exp(fmin(fmax(score_of(row) - (least + most) / 2.0, -30.0), 30.0));
            const float score = -__uint_as_float((u32)sorting.keys[sorted + place]);
            places[place] = {score, exponential, lists.gains[span.first + row], lists.discounts[place]};
        }
        __syncthreads();

        const u32 top = min((u32)TOP, span.rows - 1);
        for (u32 task = threadIdx.x; task < top * PAIR_LANES; task += blockDim.x) {
            const u32 place = task / PAIR_LANES;
            float gradient = 0.0f, hessian = 0.0f, size = 0.0f;
            for (u32 later = place / PAIR_LANES * PAIR_LANES + task % PAIR_LANES; later < span.rows; later += PAIR_LANES) {
                const Pull pull = pull_between(places[place], places[later], least == most);
                gradient -= pull.push, hessian += pull.curvature, size += pull.size;
            }
            gradients[task] = gradient, hessians[task] = hessian, sizes[task] = size;
        }
        __syncthreads();

        double total = 0.0;
        for (u32 place = 0; place < top; place++) total += 2.0 * (double)sum_of_lanes(sizes + place * PAIR_LANES);
        total /= span.ideal;
        const float factor = (float)((total > 1e-9 ? same_ln(1.0 + total) / total : 1.0) / 0.6931471805599453 / span.ideal);
        for (u32 place = threadIdx.x; place < span.rows; place += blockDim.x) {
            float gradient = 0.0f, hessian = 0.0f;
            for (u32 earlier = 0; earlier < min(place, top); earlier++) {
                const Pull pull = pull_between(places[earlier], places[place], least == most);
                gradient += pull.push, hessian += pull.curvature;
            }
            if (place < top) {
                gradient += sum_of_lanes(gradients + place * PAIR_LANES);
                hessian += sum_of_lanes(hessians + place * PAIR_LANES);
            }
            out[sorting.numbers[sorted + place]] = make_float2(gradient * factor, hessian * factor);
        }
    }
}

// Samples, gradients and their magnitudes. The arithmetic is that of `Loss::derivatives`, operation for operation.

enum Kind { SQUARED, ABSOLUTE, HUBER, QUANTILE, POISSON, GAMMA, TWEEDIE, LOGISTIC, SOFTMAX, MEAN, BOOTSTRAPPED_MEAN,
            QUANTILES, TARGETS, RANKED };

struct Objective {
    u32 kind, outputs;
    double parameter;  // the loss's own, or the centre of a mean
    u64 stream, runs;
    const double* levels;      // of several quantiles
    const u32* slots;          // of ranking: where each row's derivatives are
    const float2* ranked;
    u64 poisson[8];
};

// As `RowNumbers::at`. A run is its first row here, and that row's number among all ranks'.
DEVICE u64 row_number(u64 count, const u64* __restrict__ runs, u64 row) {
    u64 low = 0;
    for (u64 high = count; high - low > 1;) {
        const u64 middle = (low + high) / 2;
        if (runs[2 * middle] <= row) low = middle; else high = middle;
    }
    return runs[2 * low + 1] + (row - runs[2 * low]);
}

DEVICE double at_least(double hessian) { return hessian > 1e-16 ? hessian : 1e-16; }

DEVICE double2 derivatives(u32 kind, double parameter, double score, double target) {
    switch (kind) {
    case SQUARED:
        return make_double2(score - target, 1.0);
    case ABSOLUTE:
        return make_double2((score < target ? -1.0 : 0.0) + (score > target ? 1.0 : 0.0), 1.0);
    case QUANTILE:
        return make_double2((score < target ? -parameter : 0.0) + (score > target ? 1.0 - parameter : 0.0), 1.0);
    case HUBER: {
        const double distance = fabs(score - target), curvature = distance > parameter ? parameter / distance : 1.0;
        return make_double2((score - target) * curvature, curvature);
    }
    case POISSON: {
        const double mean = same_exp(score);
        return make_double2(mean - target, at_least(mean));
    }
    case GAMMA: {
        const double ratio = target * same_exp(-score);
        return make_double2(1.0 - ratio, at_least(ratio));
    }
    case TWEEDIE: {
        const double pull = target * same_exp((1.0 - parameter) * score), push = same_exp((2.0 - parameter) * score);
        return make_double2(push - pull, at_least((2.0 - parameter) * push + (parameter - 1.0) * pull));
    }
    default: {
        const double probability = 1.0 / (1.0 + same_exp(-score));
        return make_double2(probability - target, at_least(probability * (1.0 - probability)));
    }
    }
}

// Scores, several targets, gradients and hessians lie output after output. Weights, hessians and `trains` may be null.
KERNEL derive(Objective objective, u64 rows, const u64* __restrict__ runs,
              const double* __restrict__ scores, const double* __restrict__ targets,
              const double* __restrict__ weights, const u32* __restrict__ trains, float* __restrict__ gradients,
              float* __restrict__ hessians) {
    const u32 kind = objective.kind, outputs = objective.outputs;
    for (u64 row = grid_thread(); row < rows; row += grid_threads()) {
        const double label = targets[row], weight = weights ? weights[row] : 1.0;
        const bool counts = has_bit(trains, row);
        double largest = 0.0, sum = 0.0, draws = 1.0;
        if (kind == SOFTMAX) {
            largest = scores[row];
            for (u32 k = 1; k < outputs; k++) largest = scores[k * rows + row] > largest ? scores[k * rows + row] : largest;
            for (u32 k = 0; k < outputs; k++) sum += same_exp(scores[k * rows + row] - largest);
        } else if (kind == BOOTSTRAPPED_MEAN) {
            const u64 bits = random_bits(objective.stream, row_number(objective.runs, runs, row));
            u32 count = 0;
#pragma unroll
            for (u32 k = 0; k < 8; k++) count += bits >= objective.poisson[k];
            draws = count;
        }
        for (u32 k = 0; k < outputs; k++) {
            const double target = outputs == 1 ? label : (double)(label == k);
            double2 found;
            if (kind == SOFTMAX) {
                const double probability = same_exp(scores[k * rows + row] - largest) / sum;
                found = make_double2(probability - target, at_least(outputs / (outputs - 1.0) * (probability * (1.0 - probability))));
            } else if (kind == QUANTILES) {
                found = derivatives(QUANTILE, objective.levels[k], scores[k * rows + row], label);
            } else if (kind == TARGETS) {
                found = derivatives(SQUARED, 0.0, scores[k * rows + row], targets[k * rows + row]);
            } else if (kind == RANKED) {
                const float2 pair = objective.ranked[objective.slots[row]];
                found = make_double2(pair.x, pair.y);
            } else if (kind >= MEAN) {
                found = make_double2((objective.parameter - target) * draws, draws);
            } else {
                found = derivatives(kind, objective.parameter, scores[row], target);
            }
            gradients[k * rows + row] = counts ? (float)(found.x * weight) : 0.0f;
            if (hessians) hessians[k * rows + row] = counts ? (float)(found.y * weight) : 0.0f;
        }
    }
}

struct Magnitudes {
    u32 largest_gradient, largest_hessian;
    u64 exponents, nonzero;
};

// A thread's share of them.
struct Sizes {
    u32 gradient, hessian, exponents, nonzero;
};

DEVICE void note_sizes(Sizes& sizes, float gradient, float hessian) {
    const u32 bits = __float_as_uint(gradient) & 0x7fffffff;
    sizes.gradient = max(sizes.gradient, bits);
    sizes.hessian = max(sizes.hessian, __float_as_uint(hessian) & 0x7fffffff);
    sizes.exponents += bits >> 23;
    sizes.nonzero += bits >> 23 != 0;
}

// Every thread of the block must take part, and together they must have noted fewer than 2^24 rows.
DEVICE void add_sizes(const Sizes& sizes, Magnitudes* output) {
    __shared__ u32 block[4];
    if (threadIdx.x < 4) block[threadIdx.x] = 0;
    __syncthreads();
    atomicMax(&block[0], sizes.gradient);
    atomicMax(&block[1], sizes.hessian);
    atomicAdd(&block[2], sizes.exponents);
    atomicAdd(&block[3], sizes.nonzero);
    __syncthreads();
    if (threadIdx.x == 0) {
        atomicMax(&output->largest_gradient, block[0]);
        atomicMax(&output->largest_hessian, block[1]);
        atomicAdd(&output->exponents, (u64)block[2]);
        atomicAdd(&output->nonzero, (u64)block[3]);
    }
}

// A row of blocks for each output.
KERNEL measure(u64 rows, const float* __restrict__ gradients, const float* __restrict__ hessians, Magnitudes* magnitudes) {
    Sizes sizes = {0, 0, 0, 0};
#pragma unroll 4
    for (u64 row = grid_thread(); row < rows; row += grid_threads())
        note_sizes(sizes, gradients[blockIdx.y * rows + row], hessians ? hessians[blockIdx.y * rows + row] : 0.0f);
    add_sizes(sizes, magnitudes + blockIdx.y);
}

KERNEL sample(u64 words, u64 stream, u64 least, u64 count, const u64* __restrict__ runs,
              const u32* __restrict__ trains, u32* __restrict__ sampled) {
    for (u64 word = grid_thread(); word < words; word += grid_threads()) {
        u32 bits = 0;
        for (u32 bit = 0; bit < 32; bit++)
            bits |= (u32)(random_bits(stream, row_number(count, runs, 32 * word + bit)) >= least) << bit;
        sampled[word] = trains ? bits & trains[word] : bits;
    }
}

// Copies each output's scores, or any values of 8 bytes, for some rows.
KERNEL pick_scores(u64 count, u64 rows, const u32* __restrict__ picked, const u64* __restrict__ scores, u64* __restrict__ out) {
    for (u64 index = grid_thread(); index < count; index += grid_threads())
        out[blockIdx.y * count + index] = scores[blockIdx.y * rows + picked[index]];
}

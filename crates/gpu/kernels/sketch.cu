// Trees that grow on a sketch of the gradients. The arithmetic is that of the learner's `Sketcher`, operation for operation.

// Gradients and hessians lie output after output.
KERNEL project(u64 rows, u32 outputs, const float* __restrict__ direction, const float* __restrict__ gradients,
               const float* __restrict__ hessians, float* __restrict__ sketched, float* __restrict__ sketched_hessians) {
    for (u64 row = grid_thread(); row < rows; row += grid_threads()) {
        float gradient = 0.0f, hessian = 0.0f;
        for (u32 k = 0; k < outputs; k++) {
            gradient += direction[k] * gradients[k * rows + row];
            hessian += direction[k] * direction[k] * hessians[k * rows + row];
        }
        sketched[row] = gradient;
        sketched_hessians[row] = hessian;
    }
}

KERNEL gradient_mass(u64 rows, double scale, const float* __restrict__ gradients, u64* mass) {
    u64 sum = 0;
    for (u64 row = grid_thread(); row < rows; row += grid_threads()) sum += __double2ll_rn(fabsf(gradients[row]) * scale);
    for (int mask = LANES / 2; mask; mask /= 2) sum += shuffle_xor(sum, mask);
    if (threadIdx.x % LANES == 0) atomicAdd(mass, sum);
}

struct GradientSampling {
    u32 keys[2];
    float least, slope;
};

// As `GradientSampling::weight`.
DEVICE float sampling_weight(const GradientSampling& sampling, u64 number, float gradient) {
    u32 bits = (u32)number ^ sampling.keys[0];
    bits = (bits ^ bits >> 16) * 0x7feb352du ^ sampling.keys[1] ^ (u32)(number >> 32);
    bits = (bits ^ bits >> 15) * 0x846ca68bu;
    bits = (bits ^ bits >> 16) * 0x7feb352du;
    float chance = sampling.least + sampling.slope * fabsf(gradient);
    chance = chance < 1.0f ? chance : 1.0f;
    return (float)(bits >> 8) < chance * 16777216.0f ? 1.0f / chance : 0.0f;
}

// The source may be the sketch itself. Rows that are left out get zeros, so that measuring all rows measures the sample.
KERNEL sample_by_gradient(GradientSampling sampling, u64 rows, u64 run_count, const u64* __restrict__ runs,
                          const u32* __restrict__ trains, const float* gradients, const float* hessians, float* sketched,
                          float* sketched_hessians, u32* __restrict__ sampled) {
    for (u64 row = grid_thread(); row < (rows + LANES - 1) / LANES * LANES; row += grid_threads()) {
        float weight = 0.0f;
        if (row < rows) {
            const float gradient = gradients[row], hessian = hessians[row];
            if (has_bit(trains, row)) weight = sampling_weight(sampling, row_number(run_count, runs, row), gradient);
            sketched[row] = gradient * weight;
            sketched_hessians[row] = hessian * weight;
        }
        const u32 taken = ballot(weight > 0.0f);
        if (row % LANES == 0) sampled[row / LANES] = taken;
    }
}

KERNEL find_leaves(Paths paths, const u32* __restrict__ leaf_of, u32* __restrict__ leaves) {
    u32 nodes[CARRIED];
    descend(paths, nodes);
#pragma unroll
    for (u32 i = 0; i < CARRIED; i++)
        if (nodes[i] != NONE) leaves[carried_row(i)] = leaf_of[nodes[i]];
}

// The output whose scores or derivatives a row of blocks works on, and what makes those integers.
struct Output {
    u64 first_row;
    double gradient_scale, hessian_scale;
};

// A row of blocks for each output. The first `cached` leaves are summed in dynamic shared memory, which has four words for each.
KERNEL leaf_sums(u64 rows, u32 count, u32 cached, const Output* __restrict__ outputs, const u32* __restrict__ leaves,
                 const u32* __restrict__ sampled, const float* __restrict__ gradients, const float* __restrict__ hessians,
                 u64* sums) {
    DYNAMIC_SHARED(u32, lows);
    u32* const highs = lows + 2 * cached;
    for (u32 cell = threadIdx.x; cell < 4 * cached; cell += blockDim.x) lows[cell] = 0;
    __syncthreads();
    const Output output = outputs[blockIdx.y];
    sums += 2ull * count * blockIdx.y;
    for (u64 row = grid_thread(); row < rows; row += grid_threads()) {
        if (!has_bit(sampled, row)) continue;
        const u64 words[2] = {(u64)__double2ll_rn(gradients[output.first_row + row] * output.gradient_scale),
                              (u64)max(__double2ll_rn(hessians[output.first_row + row] * output.hessian_scale), 1ll)};
#pragma unroll
        for (u32 lane = 0; lane < 2; lane++) {
            const u32 cell = 2 * leaves[row] + lane;
            if (cell < 2 * cached) add_in_halves(&lows[cell], &highs[cell], words[lane]);
            else atomicAdd(&sums[cell], words[lane]);
        }
    }
    __syncthreads();
    for (u32 cell = threadIdx.x; cell < 2 * cached; cell += blockDim.x)
        if (lows[cell] | highs[cell]) atomicAdd(&sums[cell], (u64)highs[cell] << 32 | lows[cell]);
}

// A row of blocks for each output, whose `count` values lie together.
KERNEL add_leaves(u64 rows, u32 count, const u64* __restrict__ first_rows, const double* __restrict__ values,
                  const u32* __restrict__ leaves, u32 only_unsampled, const u32* __restrict__ sampled, double* __restrict__ scores) {
    for (u64 row = grid_thread(); row < rows; row += grid_threads())
        if (!(only_unsampled && has_bit(sampled, row)))
            scores[first_rows[blockIdx.y] + row] += values[(u64)count * blockIdx.y + leaves[row]];
}

// The fused pass of gradient descent: each row is read once, scored, and added to the gradient from registers.
//
// A team of `team` threads shares a row, each holding `depth` of its numbers. The rows that a block's teams take at
// once are a slab, stored so that the block's threads read consecutive addresses whatever the number of columns:
// number j of a slab's row r lies at (j / team) * blockDim.x + r * team + j % team. The padding is zero.

// As `Rows` in src/linear/descent.rs.
struct Rows {
    const double *values, *targets, *weights, *offsets;
    // In the host's tiles.
    const u32* codes;
    u64 start, end;
    u32 numbers, categories, indicators, team, depth, logistic;
};

#define TILE 16
// The loss, its curvature and the intercept's derivative come before the other sums.
#define TOTALS 3
#define MAX_THREADS 512

// Moves the host's tiles, from `first_tile` on, into slabs of `threads` threads.
KERNEL arrange(const double* tiles, u64 first_tile, u64 count, Rows rows, u32 threads, double* values) {
    const u32 teams = threads / rows.team;
    for (u64 at = grid_thread(); at < count; at += grid_threads()) {
        const u64 row = (first_tile + at / TILE / rows.numbers) * TILE + at % TILE;
        const u32 number = at / TILE % rows.numbers;
        const u64 line = row / teams * rows.depth + number / rows.team;
        if (row < rows.end) values[line * threads + row % teams * rows.team + number % rows.team] = tiles[at];
    }
}

// What a team knows of its row besides the numbers. A row outside the range has no weight.
struct Row {
    u64 index;
    double target, weight, score;
};

DEVICE u32 indicator(const Rows& rows, u64 row, u32 category) {
    return rows.codes[(row / TILE * rows.categories + category) * TILE + row % TILE];
}

// The score starts as this thread's share of the offset and of the categories' terms.
DEVICE Row begin_row(const Rows& rows, u64 index, u32 lane, const double* coefficients) {
    Row row = {index, 0.0, 0.0, 0.0};
    if (index >= rows.start && index < rows.end) {
        row.target = rows.targets[index];
        row.weight = rows.weights ? rows.weights[index] : 1.0;
        if (rows.offsets && lane == 0) row.score = rows.offsets[index];
        for (u32 category = lane; category < rows.categories; category += rows.team) {
            row.score += coefficients[1 + rows.numbers + indicator(rows, index, category)];
        }
    }
    return row;
}

// Gives every thread its team's sum. `held` must not be the array of the previous call, which spares a barrier.
DEVICE double team_sum(double value, u32 team, double* held) {
    for (u32 mask = 1; mask < team && mask < LANES; mask *= 2) value += shuffle_xor(value, mask);
    if (team > LANES) {
        if (threadIdx.x % LANES == 0) held[threadIdx.x / LANES] = value;
        __syncthreads();
        const u32 first = (threadIdx.x & ~(team - 1)) / LANES;
        value = 0.0;
        for (u32 warp = 0; warp < team / LANES; warp++) value += held[first + warp];
    }
    return value;
}

// Adds a scored row to the totals and to its levels' sums, and returns its weighted residual.
DEVICE double end_row(const Rows& rows, const Row& row, double score, u32 lane, double* totals, double* sums) {
    double slope = score - row.target, loss = 0.5 * slope * slope, curvature = 1.0;
    if (rows.logistic) {
        const double odds = exp(-fabs(score)), likelier = 1.0 / (1.0 + odds);
        loss = (score > 0.0 ? score : 0.0) - row.target * score + log(1.0 + odds);
        curvature = odds * likelier * likelier;
        slope = (score > 0.0 ? likelier : odds * likelier) - row.target;
    }
    const double residual = row.weight * slope;
    totals[0] = fma(row.weight, loss, totals[0]);
    totals[1] = fma(row.weight, curvature, totals[1]);
    totals[2] += residual;
    for (u32 category = lane; category < rows.categories && row.weight != 0.0; category += rows.team) {
        atomicAdd(sums + TOTALS + rows.numbers + indicator(rows, row.index, category), residual);
    }
    return residual;
}

// Sums over the block's teams. The first team's threads get the results for their places in a team.
DEVICE double across_teams(double value, u32 team, double* held) {
    for (u32 mask = team; mask < LANES; mask *= 2) value += shuffle_xor(value, mask);
    __syncthreads();
    held[threadIdx.x] = value;
    __syncthreads();
    const u32 stride = team > LANES ? team : LANES;
    for (u32 at = threadIdx.x + stride; threadIdx.x < team && at < blockDim.x; at += stride) value += held[at];
    return value;
}

// Clears the part of this block's sums from `first` on, and returns them.
DEVICE double* block_sums(const Rows& rows, double* partials, u32 first) {
    const u32 count = TOTALS + rows.numbers + rows.indicators;
    double* sums = partials + (u64)blockIdx.x * count;
    for (u32 at = first + threadIdx.x; at < count; at += blockDim.x) sums[at] = 0.0;
    __syncthreads();
    return sums;
}

DEVICE void store_totals(const double* totals, u32 team, double* held, double* sums) {
#pragma unroll
    for (int at = 0; at < TOTALS; at++) {
        const double total = across_teams(totals[at], team, held);
        if (threadIdx.x == 0) sums[at] = total;
    }
}

// For a depth of at most DEPTH. Shallow rows are taken SLABS at a time, to keep enough loads in flight.
template <int DEPTH, int SLABS> DEVICE void pass(const Rows& rows, const double* coefficients, double* partials) {
    __shared__ double held[MAX_THREADS], scores[2][SLABS][MAX_THREADS / LANES];
    const u32 lane = threadIdx.x % rows.team, team = threadIdx.x / rows.team, teams = blockDim.x / rows.team;
    double* sums = block_sums(rows, partials, TOTALS + rows.numbers);
    // Past this many, slopes are read from the cache each time, since they would not fit in the registers.
    constexpr int HELD = DEPTH < 8 ? DEPTH : 8;
    const auto slope = [&](int k) { return k * rows.team + lane < rows.numbers ? coefficients[1 + k * rows.team + lane] : 0.0; };
    double slopes[HELD], gradient[DEPTH] = {}, totals[TOTALS] = {};
#pragma unroll
    for (int k = 0; k < HELD; k++) slopes[k] = slope(k);
    const double intercept = coefficients[0];
    const u64 end = (rows.end + teams - 1) / teams;
    u32 turn = 0;
    for (u64 slab = rows.start / teams + blockIdx.x * SLABS; slab < end; slab += gridDim.x * SLABS, turn ^= 1) {
        double values[SLABS][DEPTH];
        Row row[SLABS];
#pragma unroll
        for (int s = 0; s < SLABS; s++) {
            const double* from = rows.values + (slab + s) * rows.depth * blockDim.x + threadIdx.x;
#pragma unroll
            for (int k = 0; k < DEPTH; k++) values[s][k] = k < rows.depth && slab + s < end ? from[k * blockDim.x] : 0.0;
        }
#pragma unroll
        for (int s = 0; s < SLABS; s++) row[s] = begin_row(rows, (slab + s) * teams + team, lane, coefficients);
#pragma unroll
        for (int s = 0; s < SLABS; s++) {
            double score = row[s].score;
#pragma unroll
            for (int k = 0; k < DEPTH; k++) score = fma(k < HELD ? slopes[k % HELD] : slope(k), values[s][k], score);
            score = intercept + team_sum(score, rows.team, scores[turn][s]);
            const double residual = end_row(rows, row[s], score, lane, totals, sums);
#pragma unroll
            for (int k = 0; k < DEPTH; k++) gradient[k] = fma(residual, values[s][k], gradient[k]);
        }
    }
    store_totals(totals, rows.team, held, sums);
#pragma unroll
    for (int k = 0; k < DEPTH; k++) {
        if (k >= rows.depth) break;
        const double total = across_teams(gradient[k], rows.team, held);
        if (team == 0 && k * rows.team + lane < rows.numbers) sums[TOTALS + k * rows.team + lane] = total;
    }
}

#define PASS(DEPTH, SLABS) \
    KERNEL __launch_bounds__(MAX_THREADS) pass_##DEPTH(Rows rows, const double* coefficients, double* partials) { \
        pass<DEPTH, SLABS>(rows, coefficients, partials); \
    }
PASS(2, 4) PASS(4, 4) PASS(8, 2) PASS(16, 1)

// For rows too long for a block's registers. The block is one team, and reads each row again from the cache.
KERNEL __launch_bounds__(MAX_THREADS) pass_long(Rows rows, const double* coefficients, double* partials) {
    __shared__ double held[MAX_THREADS], scores[2][MAX_THREADS / LANES];
    double* sums = block_sums(rows, partials, TOTALS);
    double totals[TOTALS] = {};
    u32 turn = 0;
    for (u64 index = rows.start + blockIdx.x; index < rows.end; index += gridDim.x, turn ^= 1) {
        const double* values = rows.values + index * rows.depth * blockDim.x;
        const Row row = begin_row(rows, index, threadIdx.x, coefficients);
        double score = row.score;
        for (u32 j = threadIdx.x; j < rows.numbers; j += blockDim.x) score = fma(coefficients[1 + j], values[j], score);
        score = coefficients[0] + team_sum(score, rows.team, scores[turn]);
        const double residual = end_row(rows, row, score, threadIdx.x, totals, sums);
        for (u32 j = threadIdx.x; j < rows.numbers; j += blockDim.x) sums[TOTALS + j] += residual * values[j];
    }
    store_totals(totals, rows.team, held, sums);
}

// Adds up the sums that the blocks left, in a fixed order.
// `partials` holds `lines` lines of `count` sums. A block of 256 threads takes four of those columns.
KERNEL add_partials(const double* partials, u32 lines, u32 count, double* totals) {
    __shared__ double held[256];
    const u32 column = blockIdx.x * 4 + threadIdx.x % 4;
    double sum = 0.0;
#pragma unroll 4
    for (u32 line = threadIdx.x / 4; line < lines && column < count; line += 64) {
        sum += partials[(u64)line * count + column];
    }
    held[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x < 4 && column < count) {
        for (u32 at = threadIdx.x + 4; at < 256; at += 4) sum += held[at];
        totals[column] = sum;
    }
}

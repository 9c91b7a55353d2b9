// The Gram matrix of rows that are stored as panels of four columns.

// Panels along each side of a block's square, and rows staged at a time. A block has SIDE * SIDE threads.
#define SIDE 16

// Each thread multiplies one pair of panels. blockIdx.x picks a square on or below the diagonal, and blockIdx.y a
// slice of the rows, whose sums go to a matrix of their own.
KERNEL __launch_bounds__(SIDE * SIDE) gram(const double* values, u32 panels, u32 rows, double* partials) {
    // By side, column of the panel, row and panel. The padding spreads the stores over the banks.
    __shared__ double staged[2][4][SIDE][SIDE + 1];
    u32 square[2] = {0, blockIdx.x};
    while (square[1] > square[0]) square[1] -= ++square[0];
    const u32 major = threadIdx.x / SIDE, minor = threadIdx.x % SIDE;
    double sums[4][4] = {};
    for (u32 first = blockIdx.y * SIDE; first < rows; first += gridDim.y * SIDE) {
#pragma unroll
        for (int side = 0; side < 2; side++) {
            const u32 panel = square[side] * SIDE + major, row = first + minor;
            const double* from = values + ((u64)panel * rows + row) * 4;
#pragma unroll
            for (int i = 0; i < 4; i++) staged[side][i][minor][major] = panel < panels && row < rows ? from[i] : 0.0;
        }
        __syncthreads();
        const bool needed = square[0] * SIDE + major < panels && square[1] * SIDE + minor < panels;
        for (int row = 0; row < SIDE && needed; row++) {
#pragma unroll
            for (int at = 0; at < 16; at++) {
                double& sum = sums[at / 4][at % 4];
                sum = fma(staged[0][at / 4][row][major], staged[1][at % 4][row][minor], sum);
            }
        }
        __syncthreads();
    }
    // Only the pairs on or below the diagonal are stored, one after another.
    const u64 left = square[0] * SIDE + major, right = square[1] * SIDE + minor;
    if (left < panels && right <= left) {
        double* to = partials + (blockIdx.y * ((u64)panels * (panels + 1) / 2) + left * (left + 1) / 2 + right) * 16;
#pragma unroll
        for (int at = 0; at < 16; at++) to[at] = sums[at / 4][at % 4];
    }
}

// Adds the slices' matrices, in order, into the first.
KERNEL add_slices(double* partials, u32 slices, u64 count) {
    for (u64 at = grid_thread(); at < count; at += grid_threads()) {
        double sum = partials[at];
        for (u32 slice = 1; slice < slices; slice++) sum += partials[slice * count + at];
        partials[at] = sum;
    }
}

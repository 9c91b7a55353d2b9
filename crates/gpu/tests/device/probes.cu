// Small kernels that use each part of the prelude and the driver. The macros plant the bugs that the emulator must catch.

#ifndef BARRIER
#define BARRIER __syncthreads()
#endif
#ifndef ADD
#define ADD(address, value) atomicAdd(address, value)
#endif

KERNEL reverse(u32* values) {
    __shared__ u32 held[256];
    held[threadIdx.x] = values[grid_thread()];
    BARRIER;
    values[grid_thread()] = held[255 - threadIdx.x];
}

// Counts values in the last `bins` words of dynamic shared memory.
KERNEL histogram(const u32* values, u64 count, u32 skip, u32 bins, u64* totals) {
    DYNAMIC_SHARED(u32, words);
    u32* counts = words + skip;
    for (u32 bin = threadIdx.x; bin < bins; bin += blockDim.x) counts[bin] = 0;
    __syncthreads();
    for (u64 at = grid_thread(); at < count; at += grid_threads()) ADD(counts + values[at] % bins, 1u);
    __syncthreads();
    for (u32 bin = threadIdx.x; bin < bins; bin += blockDim.x) atomicAdd(totals + bin, (u64)counts[bin]);
}

struct Line {
    double slope, intercept;
};

KERNEL __launch_bounds__(64) apply(Line line, const double2* from, const double* extra, double2* to) {
    u64 at = blockIdx.y * grid_threads() + grid_thread();
    double2 pair = from[at];
    double shift = extra ? *extra : line.intercept;
    to[at] = make_double2(line.slope * pair.x + shift, fma(line.slope, pair.y, shift));
}

KERNEL warps(u64* out, u64* extremes) {
    u64 value = threadIdx.x, sum = value;
    for (int mask = 1; mask < LANES; mask *= 2) sum += shuffle_xor(sum, mask);
    u64* mine = out + 5 * threadIdx.x;
    mine[0] = sum;
    mine[1] = shuffle(value, 3);
    mine[2] = shuffle_up(value, 2);
    mine[3] = (u64)shuffle_down((double)value, 2);
    mine[4] = ballot(threadIdx.x % 3 == 0);
    atomicMax(extremes, (u64)__double_as_longlong((double)value));
    atomicOr(extremes + 1, 1ull << value);
}

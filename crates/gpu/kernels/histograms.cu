// Integer histograms for a batch of nodes in one launch, summed in shared memory over the learner's feature bundles.

// One feature's part in a panel's record, which is 16 bytes: a byte or two for each feature bundle.
struct BundleMember {
    u32 column;  // as in `Step`
    u32 first, stride;
    u32 shift;  // of its column within the record, in bits
};

// `bases` holds each wide column's first cell, so that its codes need no offset later.
KERNEL interleave(u64 rows, const u8* __restrict__ bins, const BundleMember* __restrict__ members, u32 count, u64 low_bases,
                  u64 high_bases, ulonglong2* __restrict__ records) {
    for (u64 row = grid_thread(); row < rows; row += grid_threads()) {
        ulonglong2 record = make_ulonglong2(low_bases, high_bases);
        for (u32 index = 0; index < count; index++) {
            const BundleMember member = members[index];
            const u64 part = (u64)((bin_of(bins, member.column, row) - member.first) * member.stride) << member.shift % 64;
            if (member.shift < 64) record.x += part;
            else record.y += part;
        }
        records[row] = record;
    }
}

// As many of one panel's cells as fit in shared memory.
struct Window {
    u32 panel, columns, wide;
    u32 first_cell, cells;
    u32 first_share, shares;
};

// The cells that add up to one bin of one feature: `runs` runs of `run` cells, `pitch` apart.
struct Share {
    u32 bin, cell;
    u16 run, runs;
    u32 pitch;
};

// At most 65,535 of one slot's rows, of which fewer may turn out to be there.
struct Task {
    u32 slot, first, count;
};

struct Scale {
    double gradient, hessian;
    u32 lanes;  // 1, 2 or 3: the learner's packings in order
    u32 bins;
};

// A column of bytes has one cell to spare, so that the commonest codes of different columns lie in different banks.
#define BYTE_CELLS 257

// A block for each task, and a row of blocks for each window and lane. Without lists, the one slot is every sampled row.
// A slot's histogram is the one that `homes` names first in each pair, or else the slot's own. Dynamic shared memory: two words
// for each cell.
KERNEL histograms(Scale scale, u64 rows, const ulonglong2* __restrict__ records, const Window* __restrict__ windows,
                  const Share* __restrict__ shares, const Task* __restrict__ tasks, const u32* __restrict__ starts,
                  const u32* __restrict__ counts, const u32* __restrict__ lists, const u32* __restrict__ sampled,
                  const float* __restrict__ gradients, const float* __restrict__ hessians,
                  const uint2* __restrict__ homes, u64* sums) {
    const Task task = tasks[blockIdx.x];
    const u32 end = lists ? min(task.first + task.count, counts[task.slot]) : task.first + task.count;
    if (task.first >= end) return;
    const Window window = windows[blockIdx.y / scale.lanes];
    const u32 lane = blockIdx.y % scale.lanes;
    DYNAMIC_SHARED(u32, lows);
    u32* const highs = lows + window.cells;
    for (u32 cell = threadIdx.x; cell < 2 * window.cells; cell += blockDim.x) lows[cell] = 0;
    __syncthreads();

    const u32* const list = lists ? lists + starts[task.slot] : lists;
    const u32 bits = window.wide ? 16 : 8, mask = (1u << bits) - 1, pitch = window.wide ? 0 : BYTE_CELLS;
    // Neighbouring threads start at different columns. Most rows share a column's commonest code, and adds to one cell
    // take turns.
    const u32 first_column = threadIdx.x % window.columns;
    for (u32 index = task.first + threadIdx.x; index < end; index += blockDim.x) {
        const u32 row = list ? list[index] : index;
        if (!list && !has_bit(sampled, row)) continue;
        const ulonglong2 record = records[window.panel * rows + row];
        u64 word = 1;
        if (lane == 0) {
            word = __double2ll_rn(gradients[row] * scale.gradient);
            if (scale.lanes < 3) word = word << 16 | 1;
        } else if (lane == 1 && hessians) {
            word = max(__double2ll_rn(hessians[row] * scale.hessian), 1ll);
        }
        u32 column = first_column;
        for (u32 done = 0; done < window.columns; done++) {
            const u32 shift = column * bits;
            const u32 cell = ((u32)((shift < 64 ? record.x : record.y) >> shift % 64) & mask) + column * pitch - window.first_cell;
            if (cell < window.cells) add_in_halves(&lows[cell], &highs[cell], word);
            column = column + 1 == window.columns ? 0 : column + 1;
        }
    }
    __syncthreads();

    for (u32 index = threadIdx.x; index < window.shares; index += blockDim.x) {
        const Share share = shares[window.first_share + index];
        u64 sum = 0;
        for (u32 run = 0, start = share.cell; run < share.runs; run++, start += share.pitch)
            for (u32 cell = start; cell < start + share.run; cell++) sum += (u64)highs[cell] << 32 | lows[cell];
        if (sum == 0) continue;
        u64* const bin = sums + 3 * ((u64)(homes ? homes[task.slot].x : task.slot) * scale.bins + share.bin);
        if (lane == 0 && scale.lanes < 3) {
            atomicAdd(&bin[0], (u64)((i64)sum >> 16));
            atomicAdd(&bin[2], sum & 0xffff);
            if (scale.lanes == 1) atomicAdd(&bin[1], sum & 0xffff);
        } else {
            atomicAdd(&bin[lane], sum);
        }
    }
}

// The runtime's `ExactSum`, so that the host gets the CPU's value of any sum from a few hundred bytes.

// The digits of a sum, its additions since a carry, and its terms that were not finite.
#define SUM_WORDS 70

// Three neighbouring digits of a sum. A thread's terms are mostly of one size, so it seldom has to pass them on.
struct Digits {
    u32 first;
    i64 low, middle, high;
};

// A sum is given as the halves of its words, which may lie in shared memory.
DEVICE void add_to_word(u32* sum, u32 word, i64 value) {
    if (value) add_in_halves(&sum[2 * word], &sum[2 * word + 1], value);
}

DEVICE void pass_on(Digits& digits, u32* sum) {
    add_to_word(sum, digits.first, digits.low);
    add_to_word(sum, digits.first + 1, digits.middle);
    add_to_word(sum, digits.first + 2, digits.high);
    digits.low = digits.middle = digits.high = 0;
}

// A sum takes fewer than 2^30 values.
DEVICE void add_exactly(double value, Digits& digits, u32* sum) {
    const u64 bits = __double_as_longlong(value);
    const u32 exponent = bits >> 52 & 0x7ff, position = max(exponent, 1u) - 1, shift = position % 32;
    if (value == 0.0) return;
    if (exponent == 0x7ff) return add_to_word(sum, SUM_WORDS - 1, 1);
    if (position / 32 != digits.first) pass_on(digits, sum), digits.first = position / 32;
    const u64 mantissa = (bits & ((1ull << 52) - 1)) | (u64)(exponent != 0) << 52;
    const i64 sign = value < 0.0 ? -1 : 1;
    digits.low += sign * (i64)(u32)(mantissa << shift);
    digits.middle += sign * (i64)(u32)(mantissa >> (32 - shift));
    digits.high += sign * (i64)(mantissa >> 32 >> (32 - shift));
}

DEVICE void add_at_once(double value, u32* sum) {
    Digits digits = {0, 0, 0, 0};
    add_exactly(value, digits, sum);
    pass_on(digits, sum);
}

// Every thread of a block takes part in clearing the block's own sums, and in adding them to the grid's.
DEVICE void clear_sums(u32* own, u32 count) {
    for (u32 half = threadIdx.x; half < 2 * SUM_WORDS * count; half += blockDim.x) own[half] = 0;
    __syncthreads();
}

DEVICE void publish_sums(const u32* own, u32 count, u64* sums) {
    __syncthreads();
    for (u32 word = threadIdx.x; word < SUM_WORDS * count; word += blockDim.x)
        if (own[2 * word] | own[2 * word + 1]) atomicAdd(&sums[word], (u64)own[2 * word + 1] << 32 | own[2 * word]);
}

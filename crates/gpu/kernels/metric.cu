// The watched metric of the evaluation set. Each row's term is that of the learner's `Metric`, and the sums are the runtime's
// `ExactSum`, so the host gets the CPU's value from a thousand bytes.

enum Term { SQUARED_ERROR, ABSOLUTE_ERROR, HUBER_ERROR, PINBALL, DEVIANCE, LOG_LOSS };
enum Link { IDENTITY, EXPONENTIAL, SIGMOID, NORMALISED };

// The digits of a sum, its additions since a carry, and its terms that were not finite.
#define SUM_WORDS 70

struct Measured {
    u32 term, link, outputs, unused;
    double parameter;
};

DEVICE double deviance(double power, double mean, double target) {
    if (target < 0.0 || (power == 2.0 && target == 0.0)) return __longlong_as_double(-1ll);
    if (power == 1.0) return 2.0 * (target * (same_ln(target) - same_ln(mean)) - target + mean);
    if (power == 2.0) return 2.0 * (same_ln(mean) - same_ln(target) + target / mean - 1.0);
    const double one = 1.0 - power, two = 2.0 - power;
    const double saturated = target > 0.0 ? same_exp(two * same_ln(target)) / (one * two) : 0.0;
    return 2.0 * (saturated - target * same_exp(one * same_ln(mean)) / one + same_exp(two * same_ln(mean)) / two);
}

// `scores` is the row's first, and its others lie `rows` apart.
DEVICE double term_of(const Measured& metric, const double* scores, u64 rows, double target) {
    double prediction = scores[0];
    if (metric.link == EXPONENTIAL) {
        prediction = same_exp(prediction);
    } else if (metric.link == SIGMOID) {
        prediction = 1.0 / (1.0 + same_exp(target == 0.0 ? prediction : -prediction));
    } else if (metric.link == NORMALISED) {
        double largest = scores[0], sum = 0.0;
        for (u32 k = 1; k < metric.outputs; k++) largest = scores[k * rows] > largest ? scores[k * rows] : largest;
        for (u32 k = 0; k < metric.outputs; k++) sum += same_exp(scores[k * rows] - largest);
        prediction = same_exp(scores[(u32)target * rows] - largest) / sum;
    }
    const double error = prediction - target, parameter = metric.parameter;
    switch (metric.term) {
    case SQUARED_ERROR:
        return error * error;
    case ABSOLUTE_ERROR:
        return fabs(error);
    case HUBER_ERROR:
        return fabs(error) <= parameter ? error * error / 2.0 : parameter * (fabs(error) - parameter / 2.0);
    case PINBALL:
        return fmax(-parameter * error, (1.0 - parameter) * error);
    case DEVIANCE:
        return deviance(parameter, prediction, target);
    default:
        return -same_ln(fmax(prediction, 1e-15));
    }
}

// Three neighbouring digits of a sum. A thread's terms are mostly of one size, so it seldom has to pass them on.
struct Digits {
    u32 first;
    i64 low, middle, high;
};

DEVICE void pass_on(Digits& digits, u32* lows, u32* highs) {
    add_in_halves(&lows[digits.first], &highs[digits.first], digits.low);
    add_in_halves(&lows[digits.first + 1], &highs[digits.first + 1], digits.middle);
    add_in_halves(&lows[digits.first + 2], &highs[digits.first + 2], digits.high);
    digits.low = digits.middle = digits.high = 0;
}

DEVICE void add_exactly(double value, Digits& digits, u32* lows, u32* highs) {
    const u64 bits = __double_as_longlong(value);
    const u32 exponent = bits >> 52 & 0x7ff, position = max(exponent, 1u) - 1, shift = position % 32;
    if (value == 0.0) return;
    if (exponent == 0x7ff) return add_in_halves(&lows[SUM_WORDS - 1], &highs[SUM_WORDS - 1], 1);
    if (position / 32 != digits.first) pass_on(digits, lows, highs), digits.first = position / 32;
    const u64 mantissa = (bits & ((1ull << 52) - 1)) | (u64)(exponent != 0) << 52;
    const i64 sign = value < 0.0 ? -1 : 1;
    digits.low += sign * (i64)(u32)(mantissa << shift);
    digits.middle += sign * (i64)(u32)(mantissa >> (32 - shift));
    digits.high += sign * (i64)(mantissa >> 32 >> (32 - shift));
}

// Adds to two sums: of the evaluated rows' weights, and of their weighted terms. The rows are fewer than 2^30.
KERNEL tally(Measured metric, u64 count, u64 rows, const u32* __restrict__ evaluated, const double* __restrict__ scores,
             const double* __restrict__ targets, const double* __restrict__ weights, u64* sums) {
    __shared__ u32 lows[2 * SUM_WORDS], highs[2 * SUM_WORDS];
    for (u32 word = threadIdx.x; word < 2 * SUM_WORDS; word += blockDim.x) lows[word] = highs[word] = 0;
    __syncthreads();
    Digits of_weights = {0, 0, 0, 0}, of_terms = {0, 0, 0, 0};
    for (u64 index = grid_thread(); index < count; index += grid_threads()) {
        const u64 row = evaluated[index];
        const double weight = weights ? weights[row] : 1.0;
        if (weight == 0.0) continue;
        add_exactly(weight, of_weights, lows, highs);
        add_exactly(term_of(metric, scores + row, rows, targets[row]) * weight, of_terms, lows + SUM_WORDS, highs + SUM_WORDS);
    }
    pass_on(of_weights, lows, highs);
    pass_on(of_terms, lows + SUM_WORDS, highs + SUM_WORDS);
    __syncthreads();
    for (u32 word = threadIdx.x; word < 2 * SUM_WORDS; word += blockDim.x)
        if (lows[word] | highs[word]) atomicAdd(&sums[word], (u64)highs[word] << 32 | lows[word]);
}

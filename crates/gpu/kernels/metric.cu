// Predictions for the evaluation set, and the metrics that are sums over its rows, as the learner's `Link` and `Metric` make them.

enum Term { SQUARED_ERROR, ABSOLUTE_ERROR, HUBER_ERROR, PINBALL, DEVIANCE, LOG_LOSS, PINBALLS, ACCURACY, RELATIVE_ERROR, LOG_ERROR };
enum Link { IDENTITY, EXPONENTIAL, SIGMOID, NORMALISED, SHARES, SORTED };

// The evaluated rows, which are fewer than 2^30. Their predictions lie column after column.
struct Evaluated {
    const u32* rows;
    double* predictions;
    const double* targets;  // these two are of all rows
    const double* weights;
    u32 count, columns;
};

DEVICE double weight_of(const Evaluated& set, u64 index) { return set.weights ? set.weights[set.rows[index]] : 1.0; }

// A forest's scores are sums of `trees` trees about its `centre`. Other scores have no trees.
KERNEL apply_link(Evaluated set, u32 link, u32 outputs, double trees, double centre, u64 rows, const double* __restrict__ scores) {
    const u64 count = set.count;
    for (u64 index = grid_thread(); index < count; index += grid_threads()) {
        double* out = set.predictions + index;
        double largest = 0.0, sum = 0.0;
        for (u32 k = 0; k < outputs; k++) {
            double score = scores[k * rows + set.rows[index]];
            if (trees > 0.0) score = centre + score / trees;
            largest = k == 0 || score > largest ? score : largest;
            u32 place = k;
            for (; link == SORTED && place > 0 && out[(place - 1) * count] > score; place--) out[place * count] = out[(place - 1) * count];
            out[place * count] = score;
        }
        if (link == EXPONENTIAL) {
            out[0] = same_exp(largest);
        } else if (link == SIGMOID) {
            out[0] = 1.0 / (1.0 + same_exp(largest)), out[count] = 1.0 / (1.0 + same_exp(-largest));
        } else if (link == SHARES && outputs == 1) {
            out[count] = fmin(fmax(largest, 0.0), 1.0), out[0] = 1.0 - out[count];
        } else if (link == NORMALISED || link == SHARES) {
            for (u32 k = 0; k < outputs; k++) {
                out[k * count] = link == SHARES ? fmax(out[k * count], 2.2250738585072014e-308) : same_exp(out[k * count] - largest);
                sum += out[k * count];
            }
            for (u32 k = 0; k < outputs; k++) out[k * count] /= sum;
        }
    }
}

struct Measured {
    u32 term, unused;
    double parameter, centre;
    const double* levels;
};

#define UNDEFINED __longlong_as_double(-1ll)

DEVICE double deviance(double power, double mean, double target) {
    if (target < 0.0 || (power == 2.0 && target == 0.0)) return UNDEFINED;
    if (power == 1.0) return 2.0 * (target * (same_ln(target) - same_ln(mean)) - target + mean);
    if (power == 2.0) return 2.0 * (same_ln(mean) - same_ln(target) + target / mean - 1.0);
    const double one = 1.0 - power, two = 2.0 - power;
    const double saturated = target > 0.0 ? same_exp(two * same_ln(target)) / (one * two) : 0.0;
    return 2.0 * (saturated - target * same_exp(one * same_ln(mean)) / one + same_exp(two * same_ln(mean)) / two);
}

DEVICE double pinball(double level, double error) { return fmax(-level * error, (1.0 - level) * error); }

DEVICE u32 likeliest(const Evaluated& set, u64 index) {
    u64 best = 0;
    for (u64 k = 1; k < set.columns; k++)
        if (set.predictions[k * set.count + index] > set.predictions[best * set.count + index]) best = k;
    return (u32)best;
}

DEVICE double term_of(const Measured& metric, const Evaluated& set, u64 index, double target) {
    const double prediction = set.predictions[index], error = prediction - target, parameter = metric.parameter;
    switch (metric.term) {
    case SQUARED_ERROR:
        return error * error;
    case ABSOLUTE_ERROR:
        return fabs(error);
    case HUBER_ERROR:
        return fabs(error) <= parameter ? error * error / 2.0 : parameter * (fabs(error) - parameter / 2.0);
    case PINBALL:
        return pinball(parameter, error);
    case DEVIANCE:
        return deviance(parameter, prediction, target);
    case LOG_LOSS:
        return -same_ln(fmax(set.predictions[(u64)target * set.count + index], 1e-15));
    case PINBALLS: {
        double sum = 0.0;
        for (u64 k = 0; k < set.columns; k++) sum += pinball(metric.levels[k], set.predictions[k * set.count + index] - target);
        return sum / set.columns;
    }
    case ACCURACY:
        return likeliest(set, index) == (u32)target;
    case RELATIVE_ERROR:
        return target != 0.0 ? fabs(error / target) : UNDEFINED;
    default: {
        const double logarithm = same_ln((1.0 + fmax(prediction, 0.0)) / (1.0 + target));
        return target >= 0.0 ? logarithm * logarithm : UNDEFINED;
    }
    }
}

// A row of blocks for each weighted sum: of ones, of the terms, of the targets' distances from the centre, and of their squares.
KERNEL tally(Measured metric, Evaluated set, u64* sums) {
    __shared__ u32 own[2 * SUM_WORDS];
    clear_sums(own, 1);
    Digits digits = {0, 0, 0, 0};
    for (u64 index = grid_thread(); index < set.count; index += grid_threads()) {
        const double weight = weight_of(set, index), target = set.targets[set.rows[index]], distance = target - metric.centre;
        if (weight == 0.0) continue;
        const u32 which = blockIdx.y;
        const double term = which == 0 ? 1.0 : which == 1 ? term_of(metric, set, index, target) : which == 2 ? distance : distance * distance;
        add_exactly(term * weight, digits, own);
    }
    pass_on(digits, own);
    publish_sums(own, 1, sums + blockIdx.y * SUM_WORDS);
}

// The classes whose sums a block keeps to itself until its end.
#define NEAR_CLASSES 16

// Two sums for each class: the weight of the rows rightly given it, and that of the rows wrongly given or denied it.
KERNEL confusion(Evaluated set, u64* sums) {
    __shared__ u32 own[2 * NEAR_CLASSES * 2 * SUM_WORDS];
    const u32 near = 2 * min(set.columns, (u32)NEAR_CLASSES);
    clear_sums(own, near);
    const auto add = [&](u32 sum, double weight) { add_at_once(weight, (sum < near ? own : (u32*)sums) + 2 * SUM_WORDS * sum); };
    for (u64 index = grid_thread(); index < set.count; index += grid_threads()) {
        const u32 given = likeliest(set, index), actual = (u32)set.targets[set.rows[index]];
        add(2 * given + (given != actual), weight_of(set, index));
        if (given != actual) add(2 * actual + 1, weight_of(set, index));
    }
    publish_sums(own, near, sums);
}

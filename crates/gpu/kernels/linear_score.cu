// Scoring rows with a linear model, with the CPU's operations in the CPU's order.

// As `Packed` in src/linear/score.rs.
struct Term {
    // A number's slope and mean, or a category's coefficient for missing values.
    double slope, missing;
    // A category's coefficients in the table of levels.
    u64 first_level;
    u32 levels, is_category;
};

KERNEL linear_score(const double* columns, u64 rows, const Term* terms, u32 count, const double* levels,
                    double intercept, double* scores) {
    for (u64 row = grid_thread(); row < rows; row += grid_threads()) {
        double score = intercept;
        for (u32 feature = 0; feature < count; feature++) {
            const Term term = terms[feature];
            const double value = columns[feature * rows + row];
            if (term.is_category) {
                score += value >= 0.0 && value < term.levels ? levels[term.first_level + (u32)value] : term.missing;
            } else {
                score += term.slope == 0.0 ? 0.0 : term.slope * (value != value ? term.missing : value);
            }
        }
        scores[row] = score;
    }
}

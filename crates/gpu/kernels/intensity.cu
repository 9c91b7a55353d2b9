// A plain loop with a chosen number of operations for each byte, for measuring a card's roofline.

KERNEL intensity(u64 count, u32 steps, double* __restrict__ values) {
    for (u64 at = grid_thread(); at < count; at += grid_threads()) {
        double value = values[at];
        for (u32 step = 0; step < steps; step++) value = value * 0.5 + 1.0;
        values[at] = value;
    }
}

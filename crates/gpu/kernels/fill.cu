// Repeats the first `period` units of a buffer over the rest of it.

template <class Unit> DEVICE void repeat(Unit* units, u64 count, u32 period) {
    for (u64 at = period + grid_thread(); at < count; at += grid_threads()) units[at] = units[at % period];
}

KERNEL repeat_bytes(u8* bytes, u64 count, u32 period) { repeat(bytes, count, period); }

KERNEL repeat_words(u32* words, u64 count, u32 period) { repeat(words, count, period); }

// The common case of an 8-byte value needs no upload and no division.
KERNEL fill_pairs(u64* pairs, u64 count, u64 value) {
    for (u64 at = grid_thread(); at < count; at += grid_threads()) pairs[at] = value;
}

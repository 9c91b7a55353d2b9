// The runtime crate's exp, ln and hashed random numbers, operation for operation, so that they give the same bits.

#define ROUNDER 6755399441055744.0

DEVICE double same_exp(double x) {
    x = x < -708.0 ? -708.0 : x > 708.0 ? 708.0 : x;
    const double rounded = x * 1.4426950408889634 + ROUNDER;
    const double k = rounded - ROUNDER;
    const double r = x - k * 0.693145751953125 - k * 1.4286068203094173e-6;
    const double s = r * r;
    const double even =
        ((((s * (1.0 / 479001600.0) + 1.0 / 3628800.0) * s + 1.0 / 40320.0) * s + 1.0 / 720.0) * s + 1.0 / 24.0) * s + 0.5;
    const double odd =
        ((((s * (1.0 / 6227020800.0) + 1.0 / 39916800.0) * s + 1.0 / 362880.0) * s + 1.0 / 5040.0) * s + 1.0 / 120.0) * s +
        1.0 / 6.0;
    return (1.0 + (r + s * (even + r * odd))) * __longlong_as_double(((u64)__double_as_longlong(rounded) + 1023) << 52);
}

DEVICE double same_ln(double x) {
    x = x < 2.2250738585072014e-308 ? 2.2250738585072014e-308 : x;
    const u64 low = 0x3fe6a09e667f3bcdull, shifted = (u64)__double_as_longlong(x) + (0x3ff0000000000000ull - low);
    const double k = __longlong_as_double(__double_as_longlong(ROUNDER) + (shifted >> 52)) - (ROUNDER + 1023.0);
    const double m = __longlong_as_double((shifted & ((1ull << 52) - 1)) + low);
    const double t = (m - 1.0) / (m + 1.0), s = t * t;
    double series = 0.0;
#pragma unroll
    for (int odd = 21; odd >= 3; odd -= 2) series = (series + 2.0 / odd) * s;
    return k * 0.693145751953125 + (2.0 * t + (t * series + k * 1.4286068203094173e-6));
}

DEVICE u64 random_bits(u64 stream, u64 index) {
    u64 x = stream + (index + 1) * 0x9e3779b97f4a7c15ull;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
    return x ^ (x >> 31);
}

// A null bitmap has every bit set.
DEVICE bool has_bit(const u32* bitmap, u64 index) { return !bitmap || (bitmap[index / 32] >> (index % 32) & 1); }

// A 64-bit add in shared memory, where cards have only 32-bit ones that do not retry. Each carry is added by the thread
// whose add caused it, so the sum is exact in any order.
DEVICE void add_in_halves(u32* low, u32* high, u64 value) {
    const u32 before = atomicAdd(low, (u32)value);
    const u32 upper = (u32)(value >> 32) + (before + (u32)value < before);
    if (upper) atomicAdd(high, upper);
}

//! `exp` and `ln` with the same bits on every platform and device.
//!
//! They use only additions, multiplications and one division, never fused, in a fixed order and with no branch, so
//! loops over them vectorise and the GPU kernels repeat them exactly. Saved models predict through them: changing a
//! bit here changes their predictions.

/// Adding this to an `f64` below 2^51 in size leaves the nearest integer (ties to even) in the low bits.
pub const ROUNDER: f64 = 6_755_399_441_055_744.0;

/// ln 2, split so that its product with any exponent is exact in the high part.
const LN2_HIGH: f64 = 0.693_145_751_953_125;
const LN2_LOW: f64 = 1.428_606_820_309_417_3e-6;

/// 2 to the power `n`, for `n` in `-1022..=1023`.
#[inline(always)]
pub fn exp2i(n: i32) -> f64 {
    f64::from_bits(((n + 1023) as u64) << 52)
}

/// e to the power `x`, within 3e-16 relative. `x` is clamped to ±708, so the result is finite and positive.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let x = x.clamp(-708.0, 708.0);
    let rounded = x * std::f64::consts::LOG2_E + ROUNDER;
    let k = rounded - ROUNDER;
    let r = x - k * LN2_HIGH - k * LN2_LOW;
    // Taylor's series to r^13, as even and odd halves that run side by side.
    let s = r * r;
    let even = ((((s * (1.0 / 479_001_600.0) + 1.0 / 3_628_800.0) * s + 1.0 / 40_320.0) * s + 1.0 / 720.0) * s
        + 1.0 / 24.0)
        * s
        + 0.5;
    let odd = ((((s * (1.0 / 6_227_020_800.0) + 1.0 / 39_916_800.0) * s + 1.0 / 362_880.0) * s + 1.0 / 5_040.0) * s
        + 1.0 / 120.0)
        * s
        + 1.0 / 6.0;
    (1.0 + (r + s * (even + r * odd))) * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52)
}

/// The natural logarithm of a positive, finite `x`, within 5e-16 relative. Anything smaller counts as the least
/// normal number.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    let x = if x < f64::MIN_POSITIVE { f64::MIN_POSITIVE } else { x };
    // x = m 2^k with m in [sqrt(1/2), sqrt(2)), and ln m = 2 atanh((m - 1) / (m + 1)).
    let low = std::f64::consts::FRAC_1_SQRT_2.to_bits();
    let shifted = x.to_bits().wrapping_add(1f64.to_bits() - low);
    let k = f64::from_bits(ROUNDER.to_bits() + (shifted >> 52)) - (ROUNDER + 1023.0);
    let m = f64::from_bits((shifted & ((1 << 52) - 1)) + low);
    let t = (m - 1.0) / (m + 1.0);
    let s = t * t;
    let mut series = 0.0;
    for odd in [21.0, 19.0, 17.0, 15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0] {
        series = (series + 2.0 / odd) * s;
    }
    k * LN2_HIGH + (2.0 * t + (t * series + k * LN2_LOW))
}

/// 1 / (1 + e^-x).
#[inline(always)]
pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + exp(-x))
}

/// ln(1 + e^x), without overflow.
#[inline(always)]
pub fn softplus(x: f64) -> f64 {
    (if x > 0.0 { x } else { 0.0 }) + ln(1.0 + exp(-x.abs()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Stream;

    #[test]
    fn exp_and_ln_match_the_platforms() {
        let stream = Stream::new(0, 0, "test");
        for i in 0..200_000 {
            let x = (stream.uniform(i) - 0.5) * [1e-3, 2.0, 40.0, 1400.0][i as usize % 4];
            let y = x.exp();
            assert!((exp(x) - y).abs() <= 3e-16 * y, "exp({x})");
            assert!((ln(y) - y.ln()).abs() <= 5e-16 * y.ln().abs(), "ln({y})");
        }
        assert_eq!((exp(0.0), ln(1.0), sigmoid(0.0)), (1.0, 0.0, 0.5));
        assert!(exp(1e9).is_finite() && exp(-1e9) > 0.0 && exp(f64::NAN).is_nan());
    }
}

//! A sum of floats that does not depend on their order.

use bytemuck::{Pod, Zeroable};

/// 32-bit digits spanning every finite `f64` (2,098 bits), with room for the carries of 2^64 of them.
const DIGITS: usize = 68;

/// The exact sum of any `f64`s, held as one long fixed-point number.
///
/// Each digit sits in an `i64`, so 2^30 additions fit between carries, and ranks can add their digits as integers.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ExactSum {
    digits: [i64; DIGITS],
    additions_since_carry: i64,
    non_finite: i64,
}

impl Default for ExactSum {
    fn default() -> Self {
        Self::zeroed()
    }
}

impl ExactSum {
    /// Adds one value.
    #[inline]
    pub fn add(&mut self, value: f64) {
        let bits = value.to_bits();
        let exponent = (bits >> 52) as usize & 0x7ff;
        if exponent == 0x7ff {
            self.non_finite += 1;
            return;
        }
        let mantissa = (bits & ((1 << 52) - 1) | u64::from(exponent != 0) << 52) as i64;
        let position = exponent.max(1) - 1;
        let shifted = i128::from(if value < 0.0 { -mantissa } else { mantissa }) << (position % 32);
        let digits = &mut self.digits[position / 32..][..3];
        digits[0] += i64::from(shifted as u32);
        digits[1] += i64::from((shifted >> 32) as u32);
        digits[2] += (shifted >> 64) as i64;
        self.additions_since_carry += 1;
        if self.additions_since_carry >= 1 << 30 {
            self.carry();
        }
    }

    /// Adds many values, several times sooner than one by one. It leaves `values` spoiled.
    ///
    /// Adding a large power of two and taking it away again rounds each value to a coarse grid, on which floats add up without
    /// error. What the rounding leaves over is exact too, and goes through the same on a finer grid (Rump, Ogita and Oishi).
    pub fn add_all(&mut self, values: &mut [f64]) {
        const LANES: usize = 16;
        /// A run's sum is at most 2^8 times its largest value.
        const RUN: usize = 256;
        const MOST_GRIDS: usize = 4;
        let (groups, rest) = values.as_chunks_mut::<LANES>();
        rest.iter().for_each(|&value| self.add(value));
        for run in groups.chunks_mut(RUN / LANES) {
            crate::vectorised(
                #[inline(always)]
                || {
                    for _ in 0..MOST_GRIDS {
                        let exponent = |value: &f64| (value.to_bits() >> 52) as u32 & 0x7ff;
                        let highest = run.as_flattened().iter().map(exponent).fold(0, u32::max);
                        // Values near either end of the range go one by one.
                        if !(64..0x7e0).contains(&highest) {
                            break;
                        }
                        let (large, mut sums) = (f64::from_bits(u64::from(highest + 10) << 52), [0.0; LANES]);
                        let mut left = [0; LANES];
                        for group in run.iter_mut() {
                            for lane in 0..LANES {
                                let rounded = (large + group[lane]) - large;
                                group[lane] -= rounded;
                                sums[lane] += rounded;
                                left[lane] |= group[lane].to_bits() << 1;
                            }
                        }
                        self.add(sums.iter().sum());
                        if left == [0; LANES] {
                            return;
                        }
                    }
                    run.as_flattened().iter().filter(|&&value| value != 0.0).for_each(|&value| self.add(value));
                },
            );
        }
    }

    /// Adds everything that `other` holds.
    pub fn merge(&mut self, other: &Self) {
        self.digits.iter_mut().zip(other.digits).for_each(|(digit, theirs)| *digit += theirs);
        self.non_finite += other.non_finite;
        self.carry();
    }

    /// The sum, to within a unit in the last place; NaN if any term was not finite.
    pub fn value(&self) -> f64 {
        if self.non_finite > 0 {
            return f64::NAN;
        }
        let mut sum = *self;
        sum.carry();
        let sign = if sum.digits[DIGITS - 1] < 0 { -1 } else { 1 };
        sum.digits.iter_mut().for_each(|digit| *digit *= sign);
        sum.carry();
        let top = sum.digits.iter().rposition(|&digit| digit != 0).unwrap_or(0).max(2);
        let leading = sum.digits[top - 2..=top].iter().rev().fold(0u128, |high, &digit| high << 32 | digit as u128);
        // The power of two may lie outside the range of an `f64` while the product does not, so it goes in two halves.
        let power = 32 * (top as i32 - 2) - 1074;
        sign as f64 * leading as f64 * crate::math::exp2i(power / 2) * crate::math::exp2i(power - power / 2)
    }

    /// Brings every digit but the highest into `0..2^32`.
    pub(crate) fn carry(&mut self) {
        for index in 0..DIGITS - 1 {
            self.digits[index + 1] += self.digits[index] >> 32;
            self.digits[index] &= 0xffff_ffff;
        }
        self.additions_since_carry = 0;
    }
}

impl FromIterator<f64> for ExactSum {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut sum = Self::default();
        values.into_iter().for_each(|value| sum.add(value));
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Stream;

    fn sum(values: &[f64]) -> f64 {
        values.iter().copied().collect::<ExactSum>().value()
    }

    #[test]
    fn nothing_is_lost_to_cancellation() {
        assert_eq!(sum(&[1e300, 1.5, -1e300]), 1.5);
        assert_eq!(sum(&[-0.25, -5e-324, 0.25]), -5e-324);
        assert_eq!(sum(&[f64::MAX, f64::MAX, -f64::MAX]), f64::MAX);
        assert_eq!(sum(&[]), 0.0);
        assert!(sum(&[1.0, f64::INFINITY]).is_nan());
    }

    #[test]
    fn adding_all_at_once_is_adding_each() {
        for (seed, spread) in (0..200).zip([0.0, 3.0, 40.0, 700.0].into_iter().cycle()) {
            let stream = Stream::new(seed, 0, "test");
            let draw = |at: u64| stream.bell(at) * crate::math::exp(spread * (2.0 * stream.uniform(at + 999) - 1.0));
            let mut values: Vec<f64> = (0..3 * seed).map(draw).collect();
            values.iter_mut().step_by(97).for_each(|value| *value = [0.0, 5e-324, f64::MAX][seed as usize % 3]);
            let mut difference = ExactSum::from_iter(values.iter().map(|value| -value));
            difference.add_all(&mut values);
            assert_eq!(difference.value(), 0.0, "seed {seed}");
        }
        let mut sum = ExactSum::default();
        sum.add_all(&mut [[1.0, f64::NAN]; 32].concat());
        assert!(sum.value().is_nan());
    }

    #[test]
    fn it_matches_integer_arithmetic_however_it_is_divided() {
        let stream = Stream::new(1, 0, "test");
        let integers: Vec<i64> = (0..5000).map(|i| stream.bits(i) as i64 >> (20 + i % 40)).collect();
        let values: Vec<f64> = integers.iter().map(|&i| i as f64 / 1024.0).collect();
        let mut merged = ExactSum::default();
        values.rchunks(77).for_each(|chunk| merged.merge(&chunk.iter().copied().collect()));
        assert_eq!(merged.value(), integers.iter().sum::<i64>() as f64 / 1024.0);
        assert_eq!(merged.value(), sum(&values));
    }
}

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

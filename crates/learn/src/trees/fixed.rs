//! Gradients as integers, whose sums are exact in any order on any device.
//!
//! A device stores gradients and hessians as `f32`. For each tree they are multiplied by a power of two and rounded
//! to the nearest integer, of at most `2^bits`. With `bits <= 62 - ceil(log2 rows)` over all ranks, no sum can pass
//! `2^62`, however many rows there are.

use std::ops::{Add, AddAssign, Sub, SubAssign};

use bytemuck::{Pod, Zeroable};
use paceline_message::{message, option};
use paceline_runtime::math::{ROUNDER, exp2i};

use crate::{Error, Result};

/// A packed word counts its rows in this many low bits.
pub const COUNT_BITS: u32 = 16;

/// A packed sum is unpacked before it holds more rows than this. Its gradient is then below `2^31 * 2^16`, which fits
/// above the count.
pub const PACKED_ROWS: usize = (1 << COUNT_BITS) - 1;

const NARROW_BITS: i32 = 31;
/// What rounding by [`ROUNDER`] can hold.
const WIDE_BITS: i32 = 50;
/// Gradients widen when the typical one would keep fewer bits than this.
const LEAST_TYPICAL_BITS: i64 = 10;

/// The sums over some rows: a bin's, or a node's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct GradientSums {
    /// The sum of their gradients, scaled.
    pub gradient: i64,
    /// The sum of their hessians, scaled.
    pub hessian: i64,
    /// How many they are.
    pub rows: i64,
}

impl Add for GradientSums {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self {
            gradient: self.gradient + other.gradient,
            hessian: self.hessian + other.hessian,
            rows: self.rows + other.rows,
        }
    }
}

impl Sub for GradientSums {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self {
            gradient: self.gradient - other.gradient,
            hessian: self.hessian - other.hessian,
            rows: self.rows - other.rows,
        }
    }
}

impl AddAssign for GradientSums {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for GradientSums {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl std::iter::Sum for GradientSums {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

/// Whether hessians differ between rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hessians {
    /// All are 1, so a count stands for their sum and none is stored.
    Unit,
    /// Each row has its own.
    Varying,
}

/// How large one output's gradients are, in terms that merge in any order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Magnitudes {
    /// The bits of the largest gradient, without its sign.
    pub largest_gradient: u32,
    /// The bits of the largest hessian.
    pub largest_hessian: u32,
    /// The sum of the gradients' exponent fields. Their mean is a typical size that outliers hardly move.
    pub exponents: u64,
    /// The gradients whose exponent field is not 0.
    pub nonzero: u64,
}

impl Magnitudes {
    /// Those of fewer than 2^24 rows.
    #[inline(always)]
    pub fn of(gradients: &[f32], hessians: &[f32]) -> Self {
        let (mut largest_gradient, mut largest_hessian, mut exponents, mut nonzero) = (0u32, 0u32, 0u32, 0u32);
        for gradient in gradients {
            let bits = gradient.abs().to_bits();
            largest_gradient = largest_gradient.max(bits);
            exponents = exponents.wrapping_add(bits >> 23);
            nonzero = nonzero.wrapping_add(u32::from(bits >> 23 != 0));
        }
        for hessian in hessians {
            largest_hessian = largest_hessian.max(hessian.abs().to_bits());
        }
        Self { largest_gradient, largest_hessian, exponents: exponents.into(), nonzero: nonzero.into() }
    }

    /// Those of both sets of rows.
    pub fn merge(self, other: Self) -> Self {
        Self {
            largest_gradient: self.largest_gradient.max(other.largest_gradient),
            largest_hessian: self.largest_hessian.max(other.largest_hessian),
            exponents: self.exponents + other.exponents,
            nonzero: self.nonzero + other.nonzero,
        }
    }
}

/// How a row's integers lie in the 64-bit lanes that a histogram kernel adds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    /// One lane: the gradient above a count, which is the hessian too.
    Single,
    /// That lane, and one for the hessian.
    Paired,
    /// A lane each for gradient, hessian and count, where a few gradients dwarf the rest.
    Wide,
}

/// The conversion to integers for one tree.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Scale {
    /// What gradients are multiplied by.
    pub gradient: f64,
    /// What hessians are multiplied by.
    pub hessian: f64,
    /// The narrowest packing that holds the results.
    pub packing: Packing,
}

impl Scale {
    /// The finest scale at which `rows` rows of these magnitudes cannot overflow.
    pub fn new(magnitudes: Magnitudes, hessians: Hessians, rows: u64) -> Result<Self> {
        if magnitudes.largest_gradient.max(magnitudes.largest_hessian) >= f32::INFINITY.to_bits() {
            return Err(Error::Diverged(message!(
                "the gradients are no longer finite: lower ",
                option("learning-rate"),
                ", or rescale a target or weight above 1e30"
            )));
        }
        let room = WIDE_BITS.min(62 - rows.next_power_of_two().ilog2() as i32);
        let largest = i64::from(magnitudes.largest_gradient >> 23);
        let typical = magnitudes.exponents.checked_div(magnitudes.nonzero).map_or(largest, |mean| mean as i64);
        let (bits, packing) = match hessians {
            _ if largest - typical > i64::from(NARROW_BITS) - LEAST_TYPICAL_BITS => (room, Packing::Wide),
            Hessians::Unit => (room.min(NARROW_BITS), Packing::Single),
            Hessians::Varying => (room.min(NARROW_BITS), Packing::Paired),
        };
        // An `f32` with exponent field e is below 2^(e - 126).
        let filling = |bits: i32, largest: u32| exp2i(bits + 126 - (largest >> 23) as i32);
        let hessian = if hessians == Hessians::Unit { 1.0 } else { filling(room, magnitudes.largest_hessian) };
        Ok(Self { gradient: filling(bits, magnitudes.largest_gradient), hessian, packing })
    }

    /// One row's integers. Its hessian never rounds to zero.
    #[inline(always)]
    pub fn quantise(&self, gradient: f32, hessian: f32) -> GradientSums {
        let round = |x: f64| (x + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i64;
        let hessian = f64::from(hessian) * self.hessian;
        GradientSums {
            gradient: round(f64::from(gradient) * self.gradient),
            hessian: round(if hessian > 1.0 { hessian } else { 1.0 }),
            rows: 1,
        }
    }

    /// [`Scale::quantise`] for pairs of a gradient and a hessian. Both go through the same operations, as vectors need.
    #[inline(always)]
    pub fn quantise_pairs(&self, pairs: &[[f32; 2]], words: &mut [[i64; 2]]) {
        let [factor, least] = std::hint::black_box([
            [self.gradient, self.hessian, self.gradient, self.hessian],
            [f64::MIN, 1.0, f64::MIN, 1.0],
        ]);
        let round = |float: f32, lane: usize| {
            let scaled = f64::from(float) * factor[lane];
            let scaled = if scaled > least[lane] { scaled } else { least[lane] };
            (scaled + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i64
        };
        let (groups, rest) = pairs.as_flattened().as_chunks::<4>();
        for (floats, lanes) in groups.iter().zip(words.as_flattened_mut().as_chunks_mut::<4>().0) {
            *lanes = [round(floats[0], 0), round(floats[1], 1), round(floats[2], 2), round(floats[3], 3)];
        }
        if let [gradient, hessian] = *rest {
            words[pairs.len() - 1] = [round(gradient, 0), round(hessian, 1)];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_number_of_rows_overflows() {
        let largest = [f32::from_bits(2f32.to_bits() - 1)];
        for rows in [1, 1 << 31, (1 << 31) + 1, 1 << 33, 1 << 45] {
            for others in [[1.0; 99], [1e-12; 99]] {
                let magnitudes = Magnitudes::of(&largest, &largest).merge(Magnitudes::of(&others, &[]));
                let scale = Scale::new(magnitudes, Hessians::Varying, rows).unwrap();
                let one = scale.quantise(-largest[0], largest[0]);
                assert!(one.gradient.checked_mul(rows as i64).and(one.hessian.checked_mul(rows as i64)).is_some());
                let packed = one.gradient.checked_mul((PACKED_ROWS as i64) << COUNT_BITS);
                assert!(scale.packing == Packing::Wide || packed.is_some());
            }
        }
    }

    #[test]
    fn a_sentinel_widens_the_gradients_and_ordinary_ones_survive() {
        let gradients = [[0.37; 999].as_slice(), &[1e9]].concat();
        let scale = Scale::new(Magnitudes::of(&gradients, &[]), Hessians::Unit, 1000).unwrap();
        assert_eq!(scale.packing, Packing::Wide);
        assert!((scale.quantise(0.37, 1.0).gradient as f64 / scale.gradient - 0.37).abs() < 1e-5);
    }

    #[test]
    fn a_tiny_hessian_stays_positive_and_a_nan_is_an_error() {
        let scale = Scale::new(Magnitudes::of(&[1.0], &[1e6]), Hessians::Varying, 10).unwrap();
        assert_eq!(scale.quantise(0.0, 1e-30).hessian, 1);
        assert!(Scale::new(Magnitudes::of(&[f32::NAN], &[]), Hessians::Unit, 10).is_err());
    }
}

//! Histograms as words of integer lanes, which add and subtract lane by lane however they are packed.

use std::ops::Range;

use paceline_runtime::widely_vectorised;

use super::fixed::{COUNT_BITS, GradientSums, PACKED_ROWS, Packing};

/// Some bins' gradient sums.
#[derive(Debug, Clone, Copy)]
pub struct Histogram<'a> {
    /// How each bin's sums lie in its lanes.
    pub packing: Packing,
    /// The lanes, bin after bin.
    pub lanes: &'a [i64],
}

/// Evaluates `$body` with the constant `$lanes` set to the lanes of `$packing`.
macro_rules! with_lanes {
    ($packing:expr, $lanes:ident => $body:expr) => {
        match $packing {
            Packing::Single => {
                const $lanes: usize = 1;
                $body
            }
            Packing::Paired => {
                const $lanes: usize = 2;
                $body
            }
            Packing::Wide => {
                const $lanes: usize = 4;
                $body
            }
        }
    };
}
pub(crate) use with_lanes;

impl Packing {
    /// The lanes of a word. Three are padded to four, which is one vector.
    pub fn lanes(self) -> usize {
        with_lanes!(self, L => L)
    }

    /// The narrowest packing that holds the sums of this many rows, each of which fits this one.
    pub fn for_rows(self, rows: usize) -> Self {
        if rows <= PACKED_ROWS { self } else { Self::Wide }
    }
}

/// The word of `L` lanes for sums that fit it.
#[inline(always)]
pub fn packed<const L: usize>(sums: GradientSums) -> [i64; L] {
    let counted = sums.gradient << COUNT_BITS | sums.rows;
    let lanes = if L <= 2 { [counted, sums.hessian, 0, 0] } else { [sums.gradient, sums.hessian, sums.rows, 0] };
    std::array::from_fn(|lane| lanes[lane])
}

/// The sums in a word.
#[inline(always)]
pub fn unpacked<const L: usize>(word: [i64; L]) -> GradientSums {
    let (gradient, rows) = (word[0] >> COUNT_BITS, word[0] & PACKED_ROWS as i64);
    match *word.as_slice() {
        [_, hessian] => GradientSums { gradient, hessian, rows },
        [gradient, hessian, rows, _] => GradientSums { gradient, hessian, rows },
        _ => GradientSums { gradient, hessian: rows, rows },
    }
}

/// Adds one word to another.
#[inline(always)]
pub fn add_word<const L: usize>(cell: &mut [i64; L], word: &[i64; L]) {
    *cell = std::array::from_fn(|lane| cell[lane].wrapping_add(word[lane]));
}

/// The sum of some words.
#[inline(always)]
pub fn sum_words<const L: usize>(words: &[[i64; L]]) -> [i64; L] {
    let (mut sum, mut parts) = ([0; L], [0; 8]);
    let (groups, rest) = words.as_flattened().as_chunks::<8>();
    if !groups.is_empty() {
        groups.iter().for_each(|group| add_word(&mut parts, group));
        parts.as_chunks().0.iter().for_each(|word| add_word(&mut sum, word));
    }
    rest.as_chunks().0.iter().for_each(|word| add_word(&mut sum, word));
    sum
}

/// Adds the lanes of one histogram to those of another of the same packing.
pub fn add_lanes(into: &mut [i64], lanes: &[i64]) {
    widely_vectorised(
        #[inline(always)]
        || into.iter_mut().zip(lanes).for_each(|(sum, lane)| *sum = sum.wrapping_add(*lane)),
    );
}

/// The opposite of [`add_lanes`].
pub fn subtract_lanes(from: &mut [i64], lanes: &[i64]) {
    widely_vectorised(
        #[inline(always)]
        || from.iter_mut().zip(lanes).for_each(|(sum, lane)| *sum = sum.wrapping_sub(*lane)),
    );
}

impl<'a> Histogram<'a> {
    /// Some of its bins.
    pub fn bins(self, bins: Range<usize>) -> Self {
        let lanes = self.packing.lanes();
        Self { lanes: &self.lanes[lanes * bins.start..lanes * bins.end], ..self }
    }

    /// The sums over all its bins.
    pub fn total(self) -> GradientSums {
        with_lanes!(self.packing, L => unpacked(sum_words::<L>(self.lanes.as_chunks().0)))
    }

    /// The same sums in a packing that holds them, written to `room` if it is another.
    pub fn repacked(self, packing: Packing, room: &'a mut Vec<i64>) -> Self {
        if packing == self.packing {
            return self;
        }
        room.resize(self.lanes.len() / self.packing.lanes() * packing.lanes(), 0);
        with_lanes!(self.packing, FROM => with_lanes!(packing, TO => {
            let words = room.as_chunks_mut::<TO>().0.iter_mut().zip(self.lanes.as_chunks::<FROM>().0);
            words.for_each(|(to, from)| *to = packed(unpacked(*from)));
        }));
        Self { packing, lanes: room }
    }
}

//! The histogram kernel: one integer add for each row and column, into cells that stay in the nearest cache.

use paceline_runtime::math::ROUNDER;
use paceline_runtime::{prefetch, vectorised};

use crate::trees::fixed::{COUNT_BITS, Scale};
use crate::trees::layout::Codes;
use crate::trees::words::{add_word, packed};

/// The cells of a column of bytes. They are a little more than 256, so that the commonest codes of different columns do
/// not share cache sets.
pub const STRIDE: usize = 264;

/// How many rows ahead scattered rows are fetched.
pub const AHEAD: usize = 96;

/// The rows that go through the panels together.
#[derive(Clone, Copy)]
pub enum Run<'a> {
    /// Consecutive ones, from this.
    From(usize),
    /// These, and then [`AHEAD`] more that are only fetched.
    Listed(&'a [u32]),
}

/// A run's derivatives as integers of `L` lanes.
///
/// The first panel makes them as it goes, so that its adds hide the wait for scattered rows' floats.
pub struct Words<'a, const L: usize> {
    /// Every row's gradient, and then its hessian if those vary. None once the words are made.
    pub floats: Option<&'a [f32]>,
    pub scale: Scale,
    /// One for each row of the run.
    pub words: &'a mut [[i64; L]],
    /// Whether another panel will need them.
    pub is_kept: bool,
}

/// [`packed`] gradient sums straight from a gradient, or from a gradient and a hessian.
///
/// Both lanes go through the same operations, each of which is then one vector instruction. A gradient is rounded to a
/// multiple of the count's range, which stands for shifting it.
#[derive(Clone, Copy)]
struct Packer {
    scale: Scale,
    factor: [f64; 2],
    least: [f64; 2],
    rounder: [f64; 2],
    counted: [f64; 2],
}

impl Packer {
    fn new(scale: Scale) -> Self {
        let shift = f64::from(1 << COUNT_BITS);
        // Hidden from the optimiser, which would fold each lane's constants apart and lose the vector instructions.
        std::hint::black_box(Self {
            scale,
            factor: [scale.gradient * shift, scale.hessian],
            least: [f64::MIN, 1.0],
            rounder: [ROUNDER * shift, ROUNDER],
            counted: [ROUNDER + 1.0, ROUNDER],
        })
    }

    #[inline(always)]
    fn word<const L: usize>(&self, floats: &[f32; L]) -> [i64; L] {
        if L != 2 {
            return packed(self.scale.quantise(floats[0], 1.0));
        }
        let mut word = [0; L];
        for lane in 0..L {
            let scaled = f64::from(floats[lane]) * self.factor[lane];
            let scaled = if scaled > self.least[lane] { scaled } else { self.least[lane] };
            let whole = (scaled + self.rounder[lane]) - self.rounder[lane];
            word[lane] = (whole + self.counted[lane]).to_bits().wrapping_sub(ROUNDER.to_bits()) as i64;
        }
        word
    }
}

impl<const L: usize> Words<'_, L> {
    /// Makes the words in a pass of their own, from `width` floats a row, unless they are made. Words of four lanes always need it.
    pub fn make(&mut self, run: Run<'_>, width: usize) {
        let Some(floats) = self.floats else { return };
        if L <= 2 {
            self.is_kept = true;
            return self.each_row(run, floats.as_chunks::<L>().0, |_, _| {});
        }
        self.floats = None;
        for (index, word) in self.words.iter_mut().enumerate() {
            let at = width
                * match run {
                    Run::From(first) => first + index,
                    Run::Listed(rows) => rows[index] as usize,
                };
            *word = packed(self.scale.quantise(floats[at], if width == 2 { floats[at + 1] } else { 1.0 }));
        }
    }

    /// Adds the run's rows to the cells of one panel, whose columns' cells begin at `starts`.
    pub fn add(&mut self, run: Run<'_>, codes: &Codes, starts: &[usize], cells: &mut [[i64; L]]) {
        macro_rules! by_width {
            ($add:ident $arguments:tt, $($width:literal)*) => {
                match starts.len() {
                    $($width => self.$add::<$width> $arguments,)*
                    width => unreachable!("a panel of {width} columns"),
                }
            };
        }
        match codes {
            Codes::Narrow(codes) => {
                let cells = cells[starts[0]..].as_chunks_mut::<STRIDE>().0;
                by_width!(add_narrow(run, codes, cells), 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16)
            }
            Codes::Wide(codes) => by_width!(add_wide(run, codes, starts, cells), 1 2 3 4 5 6 7 8),
        }
    }

    /// With the width a constant, the loop over columns unrolls and no index needs a check.
    fn add_narrow<const W: usize>(&mut self, run: Run<'_>, codes: &[u8], cells: &mut [[[i64; L]; STRIDE]]) {
        let cells = cells.first_chunk_mut::<W>().expect("each column has cells");
        self.each_row(
            run,
            codes.as_chunks::<W>().0,
            #[inline(always)]
            move |codes, word| {
                for column in 0..W {
                    add_word(&mut cells[column][usize::from(codes[column])], &word);
                }
            },
        );
    }

    fn add_wide<const W: usize>(&mut self, run: Run<'_>, codes: &[u16], starts: &[usize], cells: &mut [[i64; L]]) {
        let starts: [usize; W] = std::array::from_fn(|column| starts[column]);
        self.each_row(
            run,
            codes.as_chunks::<W>().0,
            #[inline(always)]
            move |codes, word| {
                for column in 0..W {
                    add_word(&mut cells[starts[column] + usize::from(codes[column])], &word);
                }
            },
        );
    }

    #[inline(always)]
    fn each_row<R>(&mut self, run: Run<'_>, codes: &[R], mut add: impl FnMut(&R, [i64; L])) {
        let (floats, words, is_kept) = (self.floats.take(), &mut *self.words, self.is_kept);
        let packer = Packer::new(self.scale);
        vectorised(
            #[inline(always)]
            move || {
                let Some(floats) = floats.filter(|_| L <= 2).map(|floats| floats.as_chunks::<L>().0) else {
                    return visit(
                        run,
                        words,
                        codes,
                        codes,
                        #[inline(always)]
                        |word, codes, _| add(codes, *word),
                    );
                };
                visit(
                    run,
                    words,
                    codes,
                    floats,
                    #[inline(always)]
                    |kept, codes, floats| {
                        let word = packer.word(floats);
                        if is_kept {
                            *kept = word;
                        }
                        add(codes, word);
                    },
                );
            },
        );
    }
}

/// Calls `each` with every row's word, and its entries in two arrays.
#[inline(always)]
fn visit<W, A, B>(run: Run<'_>, words: &mut [W], first: &[A], second: &[B], mut each: impl FnMut(&mut W, &A, &B)) {
    let second = &second[..first.len()];
    match run {
        Run::From(start) => {
            for ((word, first), second) in words.iter_mut().zip(&first[start..]).zip(&second[start..]) {
                each(word, first, second);
            }
        }
        Run::Listed(rows) => {
            let fetch = |row: u32| {
                let start = first.as_ptr().wrapping_add(row as usize);
                prefetch(start);
                prefetch(start.wrapping_add(1).wrapping_byte_sub(1));
                prefetch(second.as_ptr().wrapping_add(row as usize));
            };
            rows[..AHEAD].iter().for_each(|&row| fetch(row));
            for ((word, &row), &later) in words.iter_mut().zip(rows).zip(&rows[AHEAD..]) {
                fetch(later);
                each(word, &first[row as usize], &second[row as usize]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use paceline_runtime::random::Stream;

    use super::*;
    use crate::trees::fixed::{Hessians, Magnitudes};

    #[test]
    fn words_made_lane_by_lane_are_the_packed_totals() {
        let stream = Stream::new(0, 0, "test");
        let draw = |index: u64| ((stream.uniform(index) - 0.5) * 0.1f64.powi(index as i32 % 30)) as f32;
        let (gradients, hessians): (Vec<f32>, Vec<f32>) = (0..999).map(|i| (draw(i), draw(i + 999).abs())).unzip();
        let scale = Scale::new(Magnitudes::of(&[0.5], &[0.5]), Hessians::Varying, 999).unwrap();
        for (gradient, hessian) in gradients.into_iter().zip(hessians) {
            assert_eq!(Packer::new(scale).word(&[gradient, hessian]), packed::<2>(scale.quantise(gradient, hessian)));
            assert_eq!(Packer::new(scale).word(&[gradient]), packed::<1>(scale.quantise(gradient, 1.0)));
        }
    }
}

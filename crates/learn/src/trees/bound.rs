//! A quick upper bound on what a number's best split can gain.
//!
//! Few features can beat a node's best, so the split search looks only at those whose bound says that they might. The
//! bound never chooses: it is rounded upwards everywhere, and how tight it is changes only the time.
//!
//! Let a node have the gradient `G` and `S = H + 2 l2`, and a left child the gradient `g` and the share
//! `x = (h + l2) / S`. The children's scores then add up to `(G² + (g - G x)² / (x (1 - x))) / S`, and an L1 penalty or a
//! constraint can only lower them. The second term is called the spread here. It is well conditioned, so it can be found
//! in 32-bit floats, eight bins at a time.

use paceline_runtime::math::exp2i;

use super::split::Search;
use super::tree::NodeStats;
use super::words::{add_word, unpacked};

/// The bound for one node. Gradients and hessians are in their integer units.
pub struct Bound {
    gradient: f64,
    /// A child's share is `hessian * share_step + least_share`.
    share_step: f64,
    least_share: f64,
    /// The fewest and most rows in a left child.
    rows: (i64, i64),
    /// A gain is at most `spread * gain_step + least_gain`.
    gain_step: f64,
    least_gain: f64,
    #[cfg(target_arch = "x86_64")]
    narrow: avx2::Narrow,
}

impl Bound {
    pub fn new(search: &Search, stats: &NodeStats) -> Self {
        let (scale, l2, fewest) = (search.scale, search.params.l2, search.params.min_leaf_rows as i64);
        let (gradient, all) = (stats.sums.gradient as f64, stats.sums.hessian as f64 / scale.hessian + 2.0 * l2);
        let gain_step = (1.0 + 1e-9) / (scale.gradient * scale.gradient * all);
        let (share_step, least_share) = (1.0 / (scale.hessian * all), l2 / all);
        Self {
            gradient,
            share_step,
            least_share,
            rows: (fewest, stats.sums.rows - fewest),
            gain_step,
            least_gain: gradient * gradient * gain_step - search.unsplit_score(stats),
            #[cfg(target_arch = "x86_64")]
            narrow: avx2::Narrow::new(stats.sums, share_step, least_share),
        }
    }

    /// At least the gain of every split of the number that has these bins; minus infinity if it has none.
    #[inline(always)]
    pub fn gain<const L: usize>(&self, bins: &[[i64; L]]) -> f64 {
        // Bin 0 holds the missing values, which go right if the scan starts without them.
        let mut spread = self.spread(bins, bins[0].map(i64::wrapping_neg));
        if unpacked(bins[0]).rows > 0 {
            spread = spread.max(self.spread(bins, [0; L]));
        }
        if spread > 0.0 { spread * self.gain_step + self.least_gain } else { f64::NEG_INFINITY }
    }

    /// At least the greatest spread of `start` and a prefix of the bins, or 0 if no prefix leaves enough rows on both sides.
    #[inline(always)]
    fn spread<const L: usize>(&self, bins: &[[i64; L]], start: [i64; L]) -> f64 {
        #[cfg(target_arch = "x86_64")]
        if L <= 2 && bins.len().is_multiple_of(super::shards::BIN_GROUP) && paceline_runtime::has_avx2() {
            // SAFETY: the processor has just been found to have the feature.
            return unsafe { self.narrow.spread(bins, start, self.rows) };
        }
        self.spread_plainly(bins, start)
    }

    #[inline(always)]
    fn spread_plainly<const L: usize>(&self, bins: &[[i64; L]], mut running: [i64; L]) -> f64 {
        let (mut greatest, rounding) = (0.0, exp2i(-45));
        for word in bins {
            add_word(&mut running, word);
            let left = unpacked(running);
            if (self.rows.0..=self.rows.1).contains(&left.rows) {
                let share = left.hessian as f64 * self.share_step + self.least_share;
                let excess =
                    (left.gradient as f64 - self.gradient * share).abs() + (self.gradient.abs() + 1.0) * rounding;
                let balance = share * (1.0 - share) - rounding;
                let spread = if balance > 0.0 { excess * excess / balance } else { f64::INFINITY };
                greatest = if spread > greatest { spread } else { greatest };
            }
        }
        greatest
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;
    use paceline_runtime::math::exp2i;

    use crate::trees::fixed::{COUNT_BITS, GradientSums, PACKED_ROWS};
    use crate::trees::words::add_word;

    /// More than all the rounding of a share, which is at most 1, in a few operations on 32-bit floats.
    const ROUNDING: f32 = 1.0 / (1 << 21) as f32;

    /// The same quantities for packed words, whose prefix sums are exact and are then cut to their top 32 bits.
    pub struct Narrow {
        gradient_shift: u32,
        hessian_shift: u32,
        gradient: f32,
        share_step: f32,
        least_share: f32,
    }

    impl Narrow {
        pub fn new(node: GradientSums, share_step: f64, least_share: f64) -> Self {
            let bits = |sum: i64| i64::BITS - sum.leading_zeros();
            // A row's gradient is at most 2^31.
            let (gradient_shift, hessian_shift) = (bits(node.rows), bits(node.hessian).saturating_sub(31));
            Self {
                gradient_shift,
                hessian_shift,
                gradient: (node.gradient as f64 * exp2i(-(gradient_shift as i32))) as f32,
                share_step: (share_step * exp2i(hessian_shift as i32)) as f32,
                least_share: least_share as f32,
            }
        }

        /// The bins come in whole groups of eight.
        #[target_feature(enable = "avx2")]
        pub fn spread<const L: usize>(&self, bins: &[[i64; L]], mut start: [i64; L], rows: (i64, i64)) -> f64 {
            let lanes = bins.as_flattened();
            // Four lanes' prefix sums are those of the four before, plus the words in between. That needs no shuffle.
            let advance = |mut sums: __m256i, lanes: &[i64], at: usize| {
                let window =
                    |back: usize| cast::<[i64; 4], __m256i>(*lanes[at - back..].first_chunk().expect("four lanes"));
                let mut between = window(0);
                for back in 1..4 / L {
                    between = _mm256_add_epi64(between, window(back * L));
                }
                sums = _mm256_add_epi64(sums, between);
                sums
            };
            let evens = |a: __m256i, b: __m256i| cast::<_, __m256i>(_mm256_shuffle_ps::<0x88>(cast(a), cast(b)));
            let odds = |a: __m256i, b: __m256i| cast::<_, __m256i>(_mm256_shuffle_ps::<0xdd>(cast(a), cast(b)));
            let shifts = [COUNT_BITS + self.gradient_shift, self.hessian_shift].map(i64::from);
            let shifts: __m256i = cast(std::array::from_fn::<_, 4, _>(|lane| shifts[lane % L]));
            let top = |sums: __m256i| _mm256_srlv_epi64(sums, shifts);
            let (too_few, too_many) = (_mm256_set1_epi32(rows.0 as i32 - 1), _mm256_set1_epi32(rows.1 as i32 + 1));
            let [gradient, share_step, least_share, slack, one, rounding, tiny, sign] = [
                self.gradient,
                self.share_step,
                self.least_share,
                2.0 + 2.0 * ROUNDING * self.gradient.abs(),
                1.0,
                ROUNDING,
                f32::MIN_POSITIVE,
                -0.0,
            ]
            .map(|constant| cast::<_, __m256>([constant; 8]));

            let mut first = [0; 4];
            for (prefix, word) in first.as_chunks_mut::<L>().0.iter_mut().zip(bins) {
                add_word(&mut start, word);
                *prefix = start;
            }
            let (mut sums, mut greatest, mut rest) = (cast::<_, __m256i>(first), _mm256_setzero_ps(), lanes);
            loop {
                let group = &rest[..8 * L];
                let (a, b) = (sums, advance(sums, group, 4));
                let (mut counts, mut gradients) = (evens(a, b), evens(top(a), top(b)));
                let mut hessians = None;
                sums = b;
                if L == 2 {
                    let c = advance(b, group, 8);
                    sums = advance(c, group, 12);
                    let later = evens(top(c), top(sums));
                    (counts, hessians) = (evens(counts, evens(c, sums)), Some(odds(gradients, later)));
                    gradients = evens(gradients, later);
                }
                let counts = _mm256_and_si256(counts, _mm256_set1_epi32(PACKED_ROWS as i32));
                let allowed =
                    _mm256_and_si256(_mm256_cmpgt_epi32(counts, too_few), _mm256_cmpgt_epi32(too_many, counts));
                let hessians = _mm256_cvtepi32_ps(hessians.unwrap_or(counts));
                let share = _mm256_add_ps(_mm256_mul_ps(hessians, share_step), least_share);
                let excess = _mm256_sub_ps(_mm256_cvtepi32_ps(gradients), _mm256_mul_ps(gradient, share));
                let excess = _mm256_add_ps(_mm256_andnot_ps(sign, excess), slack);
                let balance = _mm256_sub_ps(_mm256_mul_ps(share, _mm256_sub_ps(one, share)), rounding);
                let spread = _mm256_div_ps(_mm256_mul_ps(excess, excess), _mm256_max_ps(balance, tiny));
                greatest = _mm256_max_ps(greatest, _mm256_and_ps(spread, cast(allowed)));
                if rest.len() < 16 * L {
                    break;
                }
                (sums, rest) = (advance(sums, rest, 8 * L), &rest[8 * L..]);
            }
            // Floats that are not negative have the order of their bits.
            let greatest = f32::from_bits(cast::<_, [u32; 8]>(greatest).into_iter().fold(0, u32::max));
            f64::from(greatest) * (1.0 + 1e-5) * exp2i(2 * self.gradient_shift as i32)
        }
    }
}

#[cfg(test)]
mod tests {
    use paceline_runtime::random::Stream;

    use super::*;
    use crate::binning::Bins;
    use crate::trees::fixed::{GradientSums, Hessians, Magnitudes, Packing, Scale};
    use crate::trees::split::Scan;
    use crate::trees::words::{packed, with_lanes};
    use crate::trees::{Direction, TreeParams};

    #[test]
    fn no_split_gains_more_than_the_bound_and_ordinary_ones_come_close() {
        let mut close = 0;
        for seed in 0..3000 {
            let stream = Stream::new(seed, 0, "test");
            let pick = |index: u64, choices: &[f64]| choices[stream.below(index, choices.len() as u64) as usize];
            let rows = if seed % 100 == 0 { 65_535 } else { pick(0, &[2.0, 9.0, 70.0, 500.0]) as u64 };
            let (mean, tails) = (pick(1, &[0.0, 0.0, 1.0, -1e4]), pick(2, &[0.0, 0.0, 3.0, 25.0]));
            let size = |purpose: u64, row: u64| (-tails * stream.branch(purpose).uniform(row)).exp();
            let gradients: Vec<f32> =
                (0..rows).map(|row| (mean + stream.branch(0).bell(row) * size(1, row)) as f32).collect();
            let hessians: Vec<f32> =
                (0..rows).map(|row| if seed % 2 == 0 { 1.0 } else { size(2, row) as f32 }).collect();
            let kind = if seed % 2 == 0 { Hessians::Unit } else { Hessians::Varying };
            let scale = Scale::new(Magnitudes::of(&gradients, &hessians), kind, rows).unwrap();
            let (count, first) = (pick(3, &[3.0, 8.0, 16.0, 256.0]) as u64, stream.below(4, 2));
            let mut sums = vec![GradientSums::default(); count as usize];
            for (row, (&gradient, &hessian)) in (0..).zip(gradients.iter().zip(&hessians)) {
                sums[(first + stream.branch(3).below(row, count - first)) as usize] +=
                    scale.quantise(gradient, hessian);
            }
            let params = TreeParams {
                l2: pick(5, &[0.0, 1.0, 1e9]),
                l1: pick(6, &[0.0, 0.0, 0.0, 0.5]),
                min_leaf_rows: pick(7, &[1.0, 4.0]) as u64,
                monotone: vec![(seed % 7 == 0).then_some(Direction::Rising)],
                ..TreeParams::default()
            };
            let bins = [Bins::Number((2..count).map(|cut| cut as f64).collect())];
            let search = Search { params: &params, bins: &bins, scale, drawn: None };
            let bounds = (f64::NEG_INFINITY, f64::INFINITY);
            let stats = NodeStats {
                sums: sums.iter().copied().sum(),
                bounds,
                stream,
                depth: 0,
                path: crate::trees::Interaction::ROOT,
            };
            let mut best = None;
            search.improve(&mut best, (&stats, 0), sums[0], (1..).zip(sums[1..].iter().copied()), &mut Scan::default());
            let (Some(best), bound) = (best, Bound::new(&search, &stats)) else { continue };
            with_lanes!(scale.packing, L => {
                let words: Vec<[i64; L]> = sums.iter().map(|sums| packed(*sums)).collect();
                assert!(bound.gain(&words) >= best.gain, "seed {seed}");
                assert!(bound.spread(&words, [0; L]) >= bound.spread_plainly(&words, [0; L]), "seed {seed}");
                close += usize::from(bound.gain(&words) < 1.01 * best.gain);
            });
        }
        assert!(close > 600, "{close}");
    }
}

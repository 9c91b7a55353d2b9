//! Where a feature's bins begin and end.

use paceline_runtime::widely_vectorised;

/// How one feature's values map to bins.
#[derive(Debug, Clone, PartialEq)]
pub enum Bins {
    /// A value's bin is one more than the number of these cuts below it. They are finite and ascending.
    Number(Vec<f64>),
    /// A category's bin is one more than its code, which is below this.
    Category(usize),
}

impl Bins {
    /// At most `most` bins for a feature of which `sample`, with this many `zeros` more, holds present values.
    ///
    /// Each distinct value gets a bin if they fit. Otherwise bins hold like numbers of rows, except that a value which
    /// fills a bin alone counts for only one, and that a feature with a long tail has narrower bins towards both
    /// ends, where its values lie furthest apart.
    pub(crate) fn of_sample(mut sample: Vec<f64>, zeros: usize, most: usize) -> Self {
        // Integers that sort as the numbers do sort several times faster. The mapping is its own inverse.
        let keys: &mut [i64] = bytemuck::cast_slice_mut(&mut sample);
        let flip = |keys: &mut [i64]| keys.iter_mut().for_each(|key| *key ^= (*key >> 63) & i64::MAX);
        flip(keys);
        keys.sort_unstable();
        flip(keys);
        let mut distinct: Vec<(f64, f64)> =
            sample.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as f64)).collect();
        let place = distinct.partition_point(|&(value, _)| value < 0.0);
        match distinct.get_mut(place) {
            Some((0.0, count)) => *count += zeros as f64,
            _ if zeros > 0 => distinct.insert(place, (0.0, zeros as f64)),
            _ => {}
        }
        let bins = most - 1;
        let cap = heavy_count(&distinct, bins);
        let mut mass_left: f64 = distinct.iter().map(|(_, count)| count.min(cap)).sum();
        let narrowing = narrowing(&sample, zeros);
        let share_before = |bin: usize| {
            let u = bin as f64 / bins as f64;
            (1.0 - narrowing) * u + narrowing * u * u * (3.0 - 2.0 * u)
        };
        let (mut cuts, mut mass, mut due) = (Vec::new(), 0.0, mass_left * share_before(1));
        for (index, pair) in distinct.windows(2).enumerate() {
            let bin = cuts.len();
            mass += pair[0].1.min(cap);
            let rest_fit = distinct.len() - index <= bins - bin;
            let by_heavy = pair[0].1 >= cap || pair[1].1 >= cap;
            // A cut that may as well lie a little further on does, if that lets a format of 32 bits follow it.
            let may_wait = pair[0].0 as f32 == pair[1].0 as f32 && mass < 1.25 * due;
            if bin + 1 < bins && (rest_fit || by_heavy || (mass + pair[1].1 / 2.0 > due && !may_wait)) {
                cuts.push(between(pair[0].0, pair[1].0));
                (mass_left, mass) = (mass_left - mass, 0.0);
                due = mass_left * (share_before(bin + 2) - share_before(bin + 1)) / (1.0 - share_before(bin + 1));
            }
        }
        cuts.dedup();
        Self::Number(cuts)
    }

    /// The number of bins, the one for missing values included.
    pub fn count(&self) -> usize {
        match self {
            Self::Number(cuts) => cuts.len() + 2,
            Self::Category(levels) => levels + 1,
        }
    }

    /// One value's bin.
    pub(crate) fn of(&self, value: f64) -> u16 {
        match self {
            Self::Number(cuts) => bin_of(cuts, value) as u16,
            Self::Category(levels) if value < *levels as f64 => value as u16 + 1,
            Self::Category(_) => 0,
        }
    }

    /// Writes each value's bin, through `narrow` to the column's type.
    pub(crate) fn assign<B>(&self, values: &[f64], bins: &mut [B], narrow: impl Fn(u64) -> B) {
        let cuts = match self {
            Self::Number(cuts) => cuts,
            Self::Category(levels) => {
                let bin = |code: f64| if code < *levels as f64 { code as u64 + 1 } else { 0 };
                return bins.iter_mut().zip(values).for_each(|(out, &code)| *out = narrow(bin(code)));
            }
        };
        // A flag, as a one-hot column is, needs no search.
        if let [cut] = cuts[..] {
            let bin = |value: f64| u64::from(!value.is_nan()) + u64::from(cut < value);
            return widely_vectorised(
                #[inline(always)]
                || bins.iter_mut().zip(values).for_each(|(out, &value)| *out = narrow(bin(value))),
            );
        }
        #[cfg(target_arch = "x86_64")]
        if (33..256).contains(&cuts.len()) && values.len() >= 64 && paceline_runtime::has_avx2() {
            // SAFETY: the processor has just been found to have the features.
            return unsafe { assign_in_two_steps(cuts, values, bins, narrow) };
        }
        let (groups, rest) = values.as_chunks::<16>();
        let (out_groups, out_rest) = bins.as_chunks_mut::<16>();
        widely_vectorised(
            #[inline(always)]
            || {
                for (values, out) in groups.iter().zip(out_groups) {
                    let below = cuts_below(cuts, values);
                    for lane in 0..16 {
                        out[lane] = narrow(if values[lane].is_nan() { 0 } else { below[lane] + 1 });
                    }
                }
            },
        );
        out_rest.iter_mut().zip(rest).for_each(|(out, &value)| *out = narrow(bin_of(cuts, value)));
    }
}

fn bin_of(cuts: &[f64], value: f64) -> u64 {
    if value.is_nan() { 0 } else { cuts.partition_point(|&cut| cut < value) as u64 + 1 }
}

/// A search of up to 255 cuts in groups of 16: one comparison with every group's last cut, and one with all of a group.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,popcnt")]
fn assign_in_two_steps<B>(cuts: &[f64], values: &[f64], bins: &mut [B], narrow: impl Fn(u64) -> B) {
    use std::arch::x86_64::*;

    let mut groups = [[f64::INFINITY; 16]; 16];
    groups.as_flattened_mut()[..cuts.len()].copy_from_slice(cuts);
    let [lasts, groups @ ..]: [[__m256d; 4]; 17] = std::array::from_fn(|at| {
        bytemuck::cast(at.checked_sub(1).map_or(groups.map(|group| group[15]), |at| groups[at]))
    });
    let below = |cuts: &[__m256d; 4], value: __m256d| {
        let is_below = |at: usize| _mm256_castpd_si256(_mm256_cmp_pd::<_CMP_LT_OQ>(cuts[at], value));
        let halves = [0, 2].map(|at| _mm256_blend_epi32::<0xaa>(is_below(at), is_below(at + 1)));
        // Each comparison is left with two bytes.
        _mm256_movemask_epi8(_mm256_packs_epi32(halves[0], halves[1])).count_ones() as usize / 2
    };
    for (out, &value) in bins.iter_mut().zip(values) {
        let spread = _mm256_set1_pd(value);
        let group = below(&lasts, spread) % 16;
        *out = narrow((16 * group + below(&groups[group], spread) + usize::from(!value.is_nan())) as u64);
    }
}

/// Few cuts are compared with all the values at once. Many are searched, 16 searches in step to hide their latency.
#[inline(always)]
fn cuts_below(cuts: &[f64], values: &[f64; 16]) -> [u64; 16] {
    let mut below = [0u64; 16];
    if cuts.len() <= 32 {
        for &cut in cuts {
            (0..16).for_each(|lane| below[lane] += u64::from(cut < values[lane]));
        }
        return below;
    }
    let mut span = cuts.len();
    while span > 1 {
        let half = span / 2;
        for lane in 0..16 {
            // SAFETY: `below + span <= cuts.len()` holds at the start and after each halving, and `half < span`.
            let cut = unsafe { *cuts.get_unchecked(below[lane] as usize + half - 1) };
            below[lane] = std::hint::select_unpredictable(cut < values[lane], below[lane] + half as u64, below[lane]);
        }
        span -= half;
    }
    (0..16).for_each(|lane| below[lane] += u64::from(cuts[below[lane] as usize] < values[lane]));
    below
}

/// How much the bins at the ends narrow: not at all for tails as short as a normal distribution's, where bins of a few
/// rows only let trees fit noise, and fully from the length of an exponential one's.
fn narrowing(sorted: &[f64], zeros: usize) -> f64 {
    let negatives = sorted.partition_point(|&value| value < 0.0);
    let at = |share: f64| match (share * (sorted.len() + zeros) as f64) as usize {
        place if place < negatives => sorted[place],
        place if place < negatives + zeros => 0.0,
        // A zero's sign would show in the quotient below.
        place => sorted.get(place - zeros).map_or(0.0, |value| value + 0.0),
    };
    // In interquartile ranges from the median, those tails are 2.3 and 5.7 long.
    let tail = (at(0.999) - at(0.5)).max(at(0.5) - at(0.001)) / (at(0.75) - at(0.25));
    if tail < 5.5 { 0.3 * (tail - 3.0).max(0.0) } else { 0.75 }
}

/// The count from which a value fills a bin alone: the mean of the bins that the lighter values share.
fn heavy_count(distinct: &[(f64, f64)], bins: usize) -> f64 {
    let mut counts: Vec<f64> = distinct.iter().map(|&(_, count)| count).collect();
    let (mut rest, mut bins_left) = (counts.iter().sum::<f64>(), bins as f64);
    counts.retain(|&count| count > 1.0);
    counts.sort_unstable_by(|a, b| b.total_cmp(a));
    for count in counts {
        if count * bins_left <= rest || bins_left <= 1.0 {
            break;
        }
        (rest, bins_left) = (rest - count, bins_left - 1.0);
    }
    rest / bins_left
}

/// A finite cut that is at least `low` and below `high`: about halfway, unless they are neighbours or infinite.
///
/// Where it can, it is the last number that rounds to some `f32`. Formats that round their input to 32 bits then send
/// every value the way that we do.
fn between(low: f64, high: f64) -> f64 {
    let middle = low / 2.0 + high / 2.0;
    let last_rounding_to = |float: f32| {
        let tie = (f64::from(float) + f64::from(float.next_up())) / 2.0;
        if tie as f32 == float { tie } else { tie.next_down() }
    };
    let candidates = [last_rounding_to(middle as f32), last_rounding_to((middle as f32).next_down()), middle];
    let separates = |cut: &f64| cut.is_finite() && (low..high).contains(cut);
    candidates.into_iter().find(separates).unwrap_or(low).max(f64::MIN) + 0.0
}

#[cfg(test)]
mod tests {
    use paceline_runtime::random::Stream;

    use super::*;

    fn bins_of(bins: &Bins, values: &[f64]) -> Vec<u64> {
        let mut out = vec![0; values.len()];
        bins.assign(values, &mut out, |bin| bin);
        out
    }

    #[test]
    fn few_values_get_a_bin_each_however_close_or_large() {
        let values = [f64::NEG_INFINITY, -0.0, 1.0, 1.0 + f64::EPSILON, 20_180_130.0, 20_180_131.0, f64::INFINITY];
        let bins = Bins::of_sample(values.to_vec(), 50, 8);
        assert_eq!(bins_of(&bins, &values), [1, 2, 3, 4, 5, 6, 7]);
        assert_eq!(bins_of(&bins, &[f64::NAN, 0.0]), [0, 2]);
    }

    #[test]
    fn rounding_to_32_bits_moves_no_value_across_a_cut() {
        for (low, high) in [(2.3, 2.4), (1.0, 2.0), (-1.0, 1.0), (-7.1, -7.0), (1.0, f64::from(1f32.next_up()))] {
            let cut = between(low, high);
            assert!(low <= cut && cut < high && (cut as f32) < cut.next_up() as f32, "{low} and {high}");
        }
    }

    #[test]
    fn cuts_among_many_close_values_fall_between_floats_of_32_bits() {
        let seconds = (0..100_000).map(|at| 1.7e9 + 3e6 * Stream::new(0, 0, "test").uniform(at));
        let Bins::Number(cuts) = Bins::of_sample(seconds.collect(), 0, 256) else { unreachable!() };
        assert!(cuts.len() == 254 && cuts.iter().all(|&cut| (cut as f32) < cut.next_up() as f32));
    }

    #[test]
    fn a_heavy_value_takes_one_bin_and_leaves_the_rest_to_the_others() {
        let sample: Vec<f64> = (0..10_000).map(|i| if i % 10 == 0 { f64::from(i) } else { 4321.0 }).collect();
        let bins = Bins::of_sample(sample, 0, 64);
        assert_eq!(bins.count(), 64);
        let around = bins_of(&bins, &[4320.0, 4321.0, 4330.0]);
        assert_eq!([around[0] + 1, around[2] - 1], [around[1]; 2]);
    }

    #[test]
    fn the_vector_search_equals_the_plain_one() {
        let (stream, odd) = (Stream::new(3, 0, "test"), [f64::NAN, f64::INFINITY, f64::NEG_INFINITY]);
        let values: Vec<f64> =
            (0..999).map(|i| if i % 13 == 0 { odd[i as usize % 3] } else { stream.below(i, 700) as f64 }).collect();
        for count in (0..70).chain([254, 255, 256, 349]) {
            let cuts: Vec<f64> = (0..count).map(|i| f64::from(2 * i)).collect();
            let plain: Vec<u64> = values.iter().map(|&value| bin_of(&cuts, value)).collect();
            assert_eq!(bins_of(&Bins::Number(cuts), &values), plain);
        }
    }
}

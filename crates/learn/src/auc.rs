//! The exact area under the ROC curve, and the average precision, of rows that lie on several ranks.
//!
//! The ranks sort together: each takes one range of the probabilities, so that none ever holds all the rows. Weights
//! become integers, and so the area does not depend on where those ranges end.

use bytemuck::{Pod, Zeroable};
use paceline_runtime::{ExactSum, Worker};

use crate::Result;

/// How many probabilities each rank offers as ends of ranges.
const SAMPLES: usize = 64;

/// The rows that have one probability, and the weights of those in the class and outside it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Tie {
    probability: f64,
    positive: u64,
    negative: u64,
}

/// The mean area and the mean average precision of the classes that occur.
/// `ranked` has, for each class, every row's probability and its weight, negated
/// if the row is of another class. `total` is the weight of all ranks' rows.
pub(crate) fn means(mut ranked: Vec<Vec<[f64; 2]>>, total: f64, worker: &Worker) -> Result<[f64; 2]> {
    let classes = worker.all_gather(&[ranked.len() as u64])?.concat().into_iter().max().unwrap_or(0);
    ranked.resize(classes as usize, Vec::new());
    let power = weight_unit(total);
    let whole = |weight: f64| (weight.max(0.0) / power * (1u64 << 61) as f64) as u64;
    let mut found = Vec::new();
    for mut rows in ranked {
        sort(&mut rows, rayon::current_num_threads(), |row| row[0]);
        let tie =
            |&[probability, weight]: &[f64; 2]| Tie { probability, positive: whole(weight), negative: whole(-weight) };
        let dealt =
            (worker.ranks() > 1).then(|| local_range(merged(rows.iter().map(tie)).collect(), worker)).transpose()?;
        let ties = || {
            let undealt = if dealt.is_some() { &[][..] } else { &rows };
            merged(undealt.iter().map(tie).chain(dealt.iter().flatten().copied()))
        };
        let (area, positive, negative) = stretch(ties());
        let by_rank = worker.all_gather(&[(area >> 64) as u64, area as u64, positive, negative])?;
        let ranges = by_rank.iter().map(|sent| (u128::from(sent[0]) << 64 | u128::from(sent[1]), sent[2], sent[3]));
        let (area, positive, negative) = ranges.clone().fold((0, 0, 0), followed_by);

        // The weights at or above each probability give the precision there.
        let (_, mut positive_above, mut negative_above) = ranges.skip(worker.rank()).fold((0, 0, 0), followed_by);
        let mut precisions = [ExactSum::default()];
        for tie in ties() {
            if tie.positive > 0 {
                precisions[0]
                    .add(tie.positive as f64 * positive_above as f64 / (positive_above + negative_above) as f64);
            }
            (positive_above, negative_above) = (positive_above - tie.positive, negative_above - tie.negative);
        }
        worker.all_reduce_exact(&mut precisions)?;
        found.push(Curve { area, positive, negative, precisions: precisions[0].value() });
    }
    Ok(of_classes(&found))
}

/// A weight over this, times 2^61, is its integer. Their `total` is then less than 2^62, so that twice a product of two sums fits
/// in 128 bits.
pub fn weight_unit(total: f64) -> f64 {
    f64::from_bits(total.max(f64::MIN_POSITIVE).to_bits() & (0x7ff << 52))
}

/// The sums of one class against the rest, in integer weights.
pub struct Curve {
    /// Twice the weight of the pairs that are in order, and that of the pairs that tie.
    pub area: u128,
    /// The weight of the class's rows.
    pub positive: u64,
    /// That of the others.
    pub negative: u64,
    /// The precision at each of the class's rows, times its weight.
    pub precisions: f64,
}

/// The mean area and the mean average precision of those classes that have rows on both sides.
pub fn of_classes(curves: &[Curve]) -> [f64; 2] {
    let of_class = |curve: &Curve| {
        let [positive, negative] = [curve.positive as f64, curve.negative as f64];
        (positive.min(negative) > 0.0)
            .then(|| [curve.area as f64 / (2.0 * positive * negative), curve.precisions / positive])
    };
    let found: Vec<[f64; 2]> = curves.iter().filter_map(of_class).collect();
    [0, 1].map(|which| found.iter().map(|pair| pair[which]).sum::<f64>() / found.len() as f64)
}

/// Twice the area of some rows, and their positive and negative weights.
type Stretch = (u128, u64, u64);

fn followed_by(lower: Stretch, higher: Stretch) -> Stretch {
    (lower.0 + higher.0 + 2 * u128::from(higher.1) * u128::from(lower.2), lower.1 + higher.1, lower.2 + higher.2)
}

fn stretch(ties: impl Iterator<Item = Tie>) -> Stretch {
    let each = ties.map(|tie| (u128::from(tie.positive) * u128::from(tie.negative), tie.positive, tie.negative));
    each.fold((0, 0, 0), followed_by)
}

/// Sorts by probability, in place. The standard sort of each thread's share is twice as fast as `rayon`'s.
fn sort<T: Send>(items: &mut [T], threads: usize, probability: impl Fn(&T) -> f64 + Send + Sync + Copy) {
    // Numbers that are not negative sort as their bits do.
    let key = |item: &T| probability(item).abs().to_bits();
    if threads < 2 || items.len() < 1 << 15 {
        return items.sort_unstable_by_key(key);
    }
    let (lower, _, higher) = items.select_nth_unstable_by_key(items.len() / threads * (threads / 2), key);
    rayon::join(|| sort(lower, threads / 2, probability), || sort(higher, threads.div_ceil(2), probability));
}

/// One tie for each probability among these sorted ones.
fn merged(ties: impl IntoIterator<Item = Tie>) -> impl Iterator<Item = Tie> {
    let mut ties = ties.into_iter().peekable();
    std::iter::from_fn(move || {
        let mut tie = ties.next()?;
        while let Some(next) = ties.next_if(|next| next.probability == tie.probability) {
            (tie.positive, tie.negative) = (tie.positive + next.positive, tie.negative + next.negative);
        }
        Some(tie)
    })
}

/// Deals this rank's sorted ties to the ranks whose ranges hold them, and returns those of its own range, sorted.
fn local_range(ties: Vec<Tie>, worker: &Worker) -> Result<Vec<Tie>> {
    let offered: Vec<f64> =
        ties.iter().step_by(ties.len().div_ceil(SAMPLES).max(1)).map(|tie| tie.probability).collect();
    let mut samples = worker.all_gather(&offered)?.concat();
    samples.sort_unstable_by(f64::total_cmp);
    let start = |rank: usize| match samples.get(rank * samples.len() / worker.ranks()) {
        Some(least) => ties.partition_point(|tie| tie.probability.total_cmp(least).is_lt()),
        None => ties.len(),
    };
    let dealt = (0..worker.ranks()).map(|rank| ties[start(rank)..start(rank + 1)].to_vec()).collect();
    let mut local = worker.all_to_all(dealt)?.concat();
    sort(&mut local, rayon::current_num_threads(), |tie| tie.probability);
    Ok(local)
}

#[cfg(test)]
mod tests {
    use paceline_runtime::random::Stream;
    use paceline_runtime::{Cancel, run_ranks, with_threads};

    use super::*;

    #[test]
    fn any_ranks_give_the_same_bits_and_the_weighted_share_of_ordered_pairs() {
        let stream = Stream::new(1, 0, "auc");
        let row = |row: u64| {
            let (probability, weight) = (stream.below(row, 300) as f64 / 300.0, 0.1 + (row % 7) as f64 / 3.0);
            [probability, if (stream.below(row + 5000, 100) as f64) < 100.0 * probability { weight } else { -weight }]
        };
        let rows: Vec<[f64; 2]> = (0..900).map(row).collect();
        let (mut ordered, mut pairs) = (0.0, 0.0);
        for [high, positive] in rows.iter().filter(|row| row[1] > 0.0) {
            for [low, negative] in rows.iter().filter(|row| row[1] < 0.0) {
                pairs -= positive * negative;
                ordered -= positive * negative * if high == low { 0.5 } else { f64::from(high > low) };
            }
        }
        let total = rows.iter().map(|row| row[1].abs()).sum();
        let areas = [&[0, 900][..], &[0, 10, 900], &[0, 0, 300, 301, 700, 900]].map(|cuts| {
            let found = run_ranks(cuts.len() - 1, |ranks| {
                let local = rows[cuts[ranks.rank()]..cuts[ranks.rank() + 1]].to_vec();
                let local = Vec::from_iter((!local.is_empty()).then_some(local));
                with_threads(1, || means(local, total, &Worker::new(ranks, Cancel::default())).map(|[auc, _]| auc))?
            });
            found.unwrap()[0]
        });
        assert!((areas[0] - ordered / pairs).abs() < 1e-10 && areas == [areas[0]; 3], "{areas:?}");
    }
}

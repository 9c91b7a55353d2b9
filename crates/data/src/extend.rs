//! Giving a dataset its constructed columns, and the sample on which they are chosen.

use paceline_job::{Error, Result};
use paceline_learn::binning::{Binned, MOST_BINS};
use paceline_learn::rows::{Batch, RowSource};
use paceline_runtime::random::Stream;
use paceline_runtime::{Cost, Worker};
use rayon::prelude::*;

use crate::constructed::{Constructed, Key, cell};
use crate::local::Places;
use crate::statistics::{BLOCKS, Blocked, CellStatistics, Measures};
use crate::{Dataset, Draw, Role, Sameness, Split, pick};

/// Trees also split among a large category's own levels if those explain a fifth of the target or more. Among levels that differ
/// less, they would mostly fit noise.
const MOST_NOISE: f64 = 4.0;

/// What the training rows have in place of the statistics that a model looks up.
pub(crate) struct Ordered {
    pub places: Places,
    /// A column's position, and its value for each of this rank's rows.
    pub columns: Vec<(usize, Vec<f32>)>,
    /// The same where each row validates, if there are folds that do not go forward in time.
    pub out_of_fold: Vec<(usize, Vec<f32>)>,
}

/// This rank's part of a large sample.
pub struct Drawn(Vec<(Vec<u64>, Batch)>);

/// All ranks' parts of it.
pub struct Gathered {
    /// The rows, in the order of their numbers.
    pub rows: Batch,
    /// Each one's block.
    pub blocks: Vec<u8>,
    /// For each of several folds, the places of those that train in it.
    pub folds: Vec<Vec<usize>>,
}

/// The block of each of a rank's training rows.
pub struct Blocks {
    places: Places,
    of_rows: Vec<u8>,
    /// The places of the rows that validate in each fold, unless their blocks follow those that train.
    folds: Vec<Vec<u32>>,
}

impl Dataset {
    /// Reads about `wanted` of all ranks' training rows.
    pub fn draw(&self, wanted: usize, worker: &Worker) -> Result<Drawn> {
        let draw = Draw::new(wanted, self.training.found.rows);
        let pieces = self.each_batch(worker, |batch| {
            let rows: Vec<usize> = (0..batch.rows()).filter(|&row| draw.takes(batch.first_row + row as u64)).collect();
            (rows.iter().map(|&row| batch.first_row + row as u64).collect(), pick(batch, &rows))
        });
        pieces.map(Drawn)
    }

    /// Deals the rows to blocks: by their time, or else by their group or their values. Those that validate in a holdout come
    /// last, and folds that go forward in time are blocks themselves.
    pub fn blocks(&self, split: Option<&Split>, seed: u64, worker: &Worker) -> Result<Blocks> {
        let (places, stream) = (Places::of(&self.training), Stream::new(seed, 0, "blocks"));
        let hashed = |key: u64| stream.below(key, u64::from(BLOCKS)) as u8;
        let mut of_rows: Vec<u8> = match (&self.order.times, &self.order.groups) {
            (Some(times), _) => {
                let starts = (1..usize::from(BLOCKS))
                    .filter_map(|block| times.sample.get(block * times.sample.len() / usize::from(BLOCKS)));
                let starts: Vec<f64> = starts.copied().collect();
                times.values.iter().map(|time| starts.partition_point(|start| start <= time) as u8).collect()
            }
            (_, Some(groups)) => groups.keys.iter().copied().map(hashed).collect(),
            _ => match self.repeats(worker)? {
                repeats if repeats.sameness == Sameness::Natural => places.numbers().map(hashed).collect(),
                repeats => repeats.keys.iter().copied().map(hashed).collect(),
            },
        };
        for (block, number) in of_rows.iter_mut().zip(places.numbers()) {
            match split {
                Some(split) if split.folds() == 1 && split.role(0, number) != Role::Trains => *block = BLOCKS,
                Some(split) if split.folds() > 1 && split.goes_forward() => {
                    *block = (split.period(number) * usize::from(BLOCKS) / (split.folds() + 1)) as u8;
                }
                _ => {}
            }
        }
        let mut folds = Vec::new();
        if let Some(split) = split.filter(|split| split.folds() > 1 && !split.goes_forward()) {
            folds.resize(split.folds(), Vec::new());
            (0..).zip(places.numbers()).for_each(|(place, number)| folds[split.fold_of(number)].push(place));
        }
        Ok(Blocks { places, of_rows, folds })
    }

    /// Adds columns: some arithmetic, and the statistics of each set of keys. The model learns from a holdout's rows only if
    /// `learns_all`.
    pub fn extend(
        &mut self,
        (arithmetic, keyed): (Vec<Constructed>, Vec<Vec<Key>>),
        (blocks, learns_all): (Blocks, bool),
        worker: &Worker,
    ) -> Result<()> {
        let measures =
            Measures::of(&self.sample(worker)?.targets, self.encoding.labels.as_ref().map(|labels| labels.count()));
        let unit = if self.encoding.recipe.weight().is_some() { self.targets(worker)?.typical_weight } else { 1.0 };
        let (mut first, mut lookups, mut columns, mut validating) =
            (self.encoding.columns() + arithmetic.len(), Vec::new(), Vec::new(), Vec::new());
        if !keyed.is_empty() {
            let mut keys: Vec<&Key> = Vec::new();
            keyed.iter().flatten().for_each(|key| keys.extend((!keys.contains(&key)).then_some(key)));
            let pieces = self.each_batch(worker, |batch| {
                let codes =
                    keys.iter().map(|key| batch.features[key.feature].iter().map(|&value| key.code(value)).collect());
                (codes.collect::<Vec<Vec<u32>>>(), batch.targets.clone(), batch.weights.clone())
            })?;
            let rows = pieces.iter().flat_map(|(_, targets, weights)| {
                targets
                    .iter()
                    .enumerate()
                    .map(move |(row, &target)| (target, weights.as_ref().map_or(1.0, |weights| weights[row] / unit)))
            });
            let rows = Blocked::new(
                blocks.of_rows.iter().zip(rows).map(|(&block, (target, weight))| (block, target, weight)),
                &measures,
                learns_all,
            )
            .in_folds(blocks.folds);
            let of_keys = |set: &Vec<Key>, worker: &Worker| {
                let at: Vec<usize> = set.iter().filter_map(|key| keys.iter().position(|known| *known == key)).collect();
                let in_piece = |(codes, targets, _): &(Vec<Vec<u32>>, Vec<f64>, _)| {
                    (0..targets.len()).map(|row| cell(at.iter().map(|&key| codes[key][row]))).collect::<Vec<u64>>()
                };
                rows.statistics(set.clone(), &pieces.iter().flat_map(in_piece).collect::<Vec<u64>>(), worker)
            };
            let cost = Cost::of(blocks.of_rows.len() as u64, keyed.len(), 16 * keyed.len());
            // Ranks must exchange in one order.
            let found: Vec<_> = worker.superstep("statistics", cost, || match worker.ranks() {
                1 => keyed.par_iter().map(|set| of_keys(set, &Worker::alone())).collect::<Result<_>>(),
                _ => keyed.iter().map(|set| of_keys(set, worker)).collect(),
            })?;
            for CellStatistics { lookup, ordered, out_of_fold, noise } in found {
                if let [Key { feature, .. }] = lookup.keys()
                    && (noise > MOST_NOISE
                        || self.encoding.levels(*feature).is_some_and(|levels| levels.len() >= MOST_BINS))
                {
                    self.unsplit.push(*feature);
                }
                columns.extend((first..).zip(ordered));
                validating.extend((first..).zip(out_of_fold));
                first += lookup.columns().len();
                lookups.push(Constructed::Lookup(lookup));
            }
        }
        self.encoding.constructed.extend(arithmetic.into_iter().chain(lookups));
        self.ordered = Some(Ordered { places: blocks.places, columns, out_of_fold: validating });
        Ok(())
    }

    /// The rows as one fold sees them, if that differs: those that validate have the statistics of all that train.
    pub fn binned_for_fold(&self, binned: &Binned, split: &Split, fold: usize) -> Option<Binned> {
        let ordered = self.ordered.as_ref().filter(|ordered| !ordered.out_of_fold.is_empty())?;
        let numbered = (0..binned.training).map(|row| (row, binned.numbers.at(row)));
        let validating = numbered.filter(|&(_, number)| split.role(fold, number) == Role::Validates);
        let places: Vec<_> = validating.map(|(row, number)| (row, ordered.places.of_number(number))).collect();
        let mut own = binned.clone();
        for (column, values) in &ordered.out_of_fold {
            own.replace(*column, places.iter().map(|&(row, place)| (row, values[place].into())));
        }
        Some(own)
    }

    /// Something of each batch of this rank's training rows, in their order, with the user's own weights.
    fn each_batch<T: Send>(&self, worker: &Worker, take: impl Fn(&Batch) -> T + Sync) -> Result<Vec<T>> {
        let mut rows = self.rows(&self.training, worker)?;
        rows.class_weights = None;
        worker.superstep("statistics", Cost::of(rows.rows(), 1, 8 * rows.kinds().len()), || {
            let by_part = (0..rows.parts().len()).into_par_iter().map(|part| {
                let mut taken = Vec::new();
                rows.read(part, &mut |batch| {
                    taken.push(take(batch));
                    Ok(())
                })?;
                Ok::<_, Error>(taken)
            });
            Ok(by_part.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
        })
    }
}

impl Drawn {
    /// Every rank's rows, with the first `features` columns. Those of a holdout are left out, so that nothing is chosen by the
    /// rows that measure the model.
    pub fn gather(self, features: usize, blocks: &Blocks, split: Option<&Split>, worker: &Worker) -> Result<Gathered> {
        let block = |number: u64| blocks.of_rows[blocks.places.of_number(number)];
        let numbers = || self.0.iter().flat_map(|(numbers, _)| numbers).copied();
        let numbered = numbers().map(|number| [number, u64::from(block(number))]);
        let all = worker.all_gather(&numbered.collect::<Vec<_>>())?.concat();
        let mut order: Vec<usize> = (0..all.len()).filter(|&row| all[row][1] < u64::from(BLOCKS)).collect();
        order.sort_unstable_by_key(|&row| all[row][0]);
        let gathered = |column: &dyn Fn(&Batch) -> Option<&Vec<f64>>| -> Result<Option<Vec<f64>>> {
            let local: Vec<f64> = self.0.iter().filter_map(|(_, batch)| column(batch)).flatten().copied().collect();
            let values = worker.all_gather(&local)?.concat();
            Ok((values.len() == all.len()).then(|| order.iter().map(|&row| values[row]).collect()))
        };
        let features = (0..features).map(|at| Ok(gathered(&|batch| Some(&batch.features[at]))?.unwrap_or_default()));
        let rows = Batch {
            features: features.collect::<Result<_>>()?,
            targets: gathered(&|batch| Some(&batch.targets))?.unwrap_or_default(),
            weights: gathered(&|batch| batch.weights.as_ref())?,
            offsets: gathered(&|batch| batch.offsets.as_ref())?,
            ..Batch::default()
        };
        let mut folds = Vec::new();
        if let Some(split) = split.filter(|split| split.folds() > 1) {
            for fold in 0..split.folds() {
                let local: Vec<u8> =
                    numbers().map(|number| (split.role(fold, number) == Role::Trains).into()).collect();
                let trains = worker.all_gather(&local)?.concat();
                folds.push((0..order.len()).filter(|&place| trains[order[place]] == 1).collect());
            }
        }
        Ok(Gathered { rows, blocks: order.iter().map(|&row| all[row][1] as u8).collect(), folds })
    }
}

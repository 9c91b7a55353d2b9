//! Short runs of boosting on a sample in memory.

use std::ops::Range;

use paceline_data::{BLOCKS, Blocked, Constructed, Key, Measures, cell, pick};
use paceline_job::Result;
use paceline_job::devices::Device;
use paceline_learn::binning::{BinParams, Binned, Bins, Starts, choose_bins};
use paceline_learn::ensemble::Ensemble;
use paceline_learn::metric::Tally;
use paceline_learn::rows::{Batch, FeatureKind, RowSource};
use paceline_learn::trees::boost::{self, Booster};
use paceline_learn::trees::device::Roles;
use paceline_learn::trees::rounds::{self, State, Stopping};
use paceline_model::starting_scores;
use paceline_runtime::Worker;

use super::Depth;
use crate::{Problem, Training, boosting};

/// The most rows that a pilot learns from and is judged on.
const ROWS: usize = 16_000;

/// The blocks from this one on judge it, or else the last that has rows.
const FIRST_JUDGING_BLOCK: u8 = BLOCKS / 4 * 3;

const RATE: f64 = 0.3;
const ROUNDS: usize = 40;
const PATIENCE: usize = 6;
const BINS: usize = 64;

/// The judging rows are measured in this many sets, whose differences show what is chance.
const SETS: usize = 24;

/// A sample, ready for runs with one or another set of constructed columns.
pub struct Pilot<'a> {
    pub problem: &'a Problem<'a>,
    /// The features, and then the statistics of the large categories.
    pub sample: Batch,
    pub blocks: Vec<u8>,
    /// The feature that each of the sample's columns stands for.
    sources: Vec<usize>,
    /// The categories that their statistics replace.
    large: &'a [usize],
    /// The rows that a run takes, and whether each judges it.
    rows: Batch,
    judges: Vec<bool>,
    settings: boost::Settings<'static>,
}

/// What one run found.
pub struct Flown {
    pub ensemble: Ensemble,
    /// The gain of each feature, and of each constructed column.
    pub gains: (Vec<f64>, Vec<f64>),
    /// The loss on each set of judging rows.
    losses: Vec<f64>,
    pub depth: Depth,
}

struct InMemory<'a>(&'a Batch, Vec<FeatureKind>);

impl RowSource for InMemory<'_> {
    fn kinds(&self) -> &[FeatureKind] {
        &self.1
    }

    fn is_weighted(&self) -> bool {
        self.0.weights.is_some()
    }

    fn parts(&self) -> Vec<Range<u64>> {
        std::iter::once(0..self.0.rows() as u64).collect()
    }

    fn read(&self, _: usize, sink: &mut dyn FnMut(&Batch) -> paceline_learn::Result<()>) -> paceline_learn::Result<()> {
        sink(self.0)
    }
}

impl<'a> Pilot<'a> {
    /// There is none if either side would have too few rows, as with a few large groups.
    pub fn new(
        training: &Training,
        problem: &'a Problem<'a>,
        (mut sample, blocks): (Batch, Vec<u8>),
        large: &'a [usize],
    ) -> Result<Option<Self>> {
        let step = blocks.len().div_ceil(ROWS).max(1);
        let taken: Vec<usize> = (0..blocks.len())
            .filter(|&row| paceline_runtime::random::mix(row as u64).is_multiple_of(step as u64))
            .collect();
        let first_judging = blocks.iter().copied().max().unwrap_or(0).min(FIRST_JUDGING_BLOCK);
        let judges: Vec<bool> = taken.iter().map(|&row| blocks[row] >= first_judging).collect();
        let judging = judges.iter().filter(|&&judges| judges).count();
        if judging.min(judges.len() - judging) < 2 * SETS {
            return Ok(None);
        }
        let mut sources: Vec<usize> = (0..sample.features.len()).collect();
        let measures =
            Measures::of(&sample.targets, problem.dataset.encoding.labels.as_ref().map(|labels| labels.count()));
        let rows = Blocked::new(
            blocks.iter().zip(&sample.targets).map(|(&block, &target)| (block, target, 1.0)),
            &measures,
            true,
        );
        for &feature in large {
            let key = Key { feature, cuts: None };
            let cells: Vec<u64> = sample.features[feature].iter().map(|&value| cell([key.code(value)])).collect();
            let ordered = rows.statistics(vec![key], &cells, &Worker::alone())?.ordered;
            sources.extend(ordered.iter().map(|_| feature));
            sample.features.extend(ordered.into_iter().map(|column| column.into_iter().map(f64::from).collect()));
        }
        let settings = boosting::for_pilot(training, problem, (judges.len() - judging) as u64, RATE);
        Ok(Some(Self { problem, rows: pick(&sample, &taken), sample, blocks, sources, large, judges, settings }))
    }

    /// The number of the user's features.
    pub fn features(&self) -> usize {
        self.problem.dataset.features()
    }

    /// Whether anything may be constructed from a feature. A constraint on it could not be kept through that, and an ordered
    /// category's positions are no amounts.
    pub fn may_combine(&self, feature: usize) -> bool {
        self.problem.monotone.get(feature).is_none_or(Option::is_none)
            && self.problem.dataset.encoding.recipe.features()[feature].ordered_levels().is_none()
    }

    /// Boosts with these columns too.
    pub fn fly(&self, constructed: &[Constructed]) -> Result<Flown> {
        self.fly_for(constructed, ROUNDS)
    }

    /// The same for at most so many rounds.
    pub fn fly_for(&self, constructed: &[Constructed], rounds: usize) -> Result<Flown> {
        let (mut rows, worker, loss) = (self.rows.clone(), &Worker::alone(), self.problem.loss);
        constructed.iter().for_each(|column| column.append_to(&mut rows.features));
        let mut kinds = self.problem.dataset.encoding.kinds();
        kinds.resize(rows.features.len(), FeatureKind::Number);
        self.large.iter().for_each(|&feature| kinds[feature] = FeatureKind::Number);
        let source = InMemory(&rows, kinds);
        let mut bins = choose_bins(&source, BinParams { sample_rows: Some(2048), ..BinParams::new(BINS) }, worker)?;
        self.large.iter().for_each(|&feature| bins[feature] = Bins::Number(Vec::new()));
        let offsets = |batch: &Batch, _| Ok(starting_scores(&vec![0.0; loss.outputs()], batch));
        let starts = rows.offsets.is_some().then_some(Starts { outputs: loss.outputs(), of: &offsets });
        let binned = Binned::read(&source, None, bins, starts, worker)?;

        let (roles, mut state) = (Roles::new(&binned, |row| self.judges[row as usize]), State::default());
        let mut settings = self.settings.clone();
        settings
            .params
            .monotone
            .resize(if settings.params.monotone.is_empty() { 0 } else { rows.features.len() }, None);
        // A pilot only measures the depth of the signal, and its columns are not those that the constraints list.
        settings.params.interactions.clear();
        let stopping = Stopping::new(rounds, Some(PATIENCE), loss.metric());
        let mut booster = Booster::new(Device::Cpu.trees(), (&binned, &roles), &settings, &mut state, worker)?;
        rounds::run(&mut booster, (&binned, self.problem.centre()), stopping, &mut state, &mut |_| Ok(()), worker)?;
        let kept = stopping.kept(&state.curve);
        state.ensemble.truncate(kept);

        let (all, mut gains) = (state.ensemble.gains(rows.features.len()), vec![0.0; self.features()]);
        self.sources.iter().zip(&all).for_each(|(&feature, gain)| gains[feature] += gain);
        let depth =
            Depth { steps: RATE * kept as f64, is_open: kept + PATIENCE / 2 >= rounds, rows: roles.training_rows() };
        let losses = self.losses(&state.ensemble, &rows)?;
        Ok(Flown { gains: (gains, all[self.sources.len()..].to_vec()), losses, depth, ensemble: state.ensemble })
    }

    /// What a run's model predicts for rows that have its columns.
    pub fn predictions(&self, ensemble: &Ensemble, rows: &Batch) -> Result<Vec<Vec<f64>>> {
        let mut scores = starting_scores(&ensemble.base, rows);
        Device::Cpu.predictor(ensemble)?.add_scores(&rows.features, &mut scores)?;
        Ok(self.problem.loss.link().apply(scores))
    }

    fn losses(&self, ensemble: &Ensemble, rows: &Batch) -> Result<Vec<f64>> {
        let judged = pick(rows, &Vec::from_iter((0..rows.rows()).filter(|&row| self.judges[row])));
        let predictions = self.predictions(ensemble, &judged)?;
        let of_set = |set: usize| {
            let part =
                |column: &Vec<f64>| column[set * judged.rows() / SETS..(set + 1) * judged.rows() / SETS].to_vec();
            let mut tally = Tally::new(&[self.problem.loss.metric()], self.problem.centre());
            tally.add(
                &Vec::from_iter(predictions.iter().map(part)),
                &part(&judged.targets),
                judged.weights.as_ref().map(part).as_deref(),
            );
            Ok(tally.finish(&Worker::alone())?[0].1)
        };
        (0..SETS).map(of_set).collect()
    }
}

impl Flown {
    /// By how many standard errors its loss is below the other's.
    pub fn advantage_over(&self, other: &Self) -> f64 {
        let gains: Vec<f64> = other.losses.iter().zip(&self.losses).map(|(theirs, ours)| theirs - ours).collect();
        let (count, mean) = (gains.len() as f64, gains.iter().sum::<f64>() / gains.len() as f64);
        mean / (gains.iter().map(|gain| (gain - mean).powi(2)).sum::<f64>() / (count - 1.0) / count).sqrt()
    }

    /// The strongest features that pass a test, from the strongest down.
    pub fn strongest(&self, most: usize, is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut features: Vec<usize> = (0..self.gains.0.len()).filter(|&feature| is_wanted(feature)).collect();
        features.sort_by(|&a, &b| self.gains.0[b].total_cmp(&self.gains.0[a]));
        features.truncate(most);
        features
    }
}

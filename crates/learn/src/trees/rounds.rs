//! What boosting and forests share: rounds of trees, a metric after each, and knowing when to stop.

use paceline_runtime::{Cost, Progress, Worker};
use rayon::prelude::*;

use super::measurer::{Measurer, Reading, Wanted};
use super::spin::with_spinning_threads;
use crate::Result;
use crate::binning::Binned;
use crate::ensemble::{Ensemble, Tree};
use crate::loss::Link;
use crate::metric::{Metric, Tally, Truth};

/// A model in the making. With the rows and the settings, it is all that is needed to go on to the same end.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct State {
    /// Every round so far, after those of the model that is being continued. It has no base before the first.
    pub ensemble: Ensemble,
    /// The metric on the evaluation rows after each new round.
    pub curve: Vec<f64>,
}

/// When to stop.
#[derive(Debug, Clone, Copy)]
pub struct Stopping {
    /// The most new rounds.
    pub rounds: usize,
    /// Stop after this many rounds without a better metric, and keep the best round.
    pub patience: Option<usize>,
    /// What is measured after each round.
    pub metric: Metric,
    /// A round that gains less than this share of the metric is kept if it is the best, but does not renew the patience.
    pub least_progress: f64,
}

impl Stopping {
    /// With a least progress of 0.01%.
    pub fn new(rounds: usize, patience: Option<usize>, metric: Metric) -> Self {
        Self { rounds, patience, metric, least_progress: 1e-4 }
    }

    /// Whether a run with this curve is over.
    pub fn is_reached(&self, curve: &[f64]) -> bool {
        self.end(curve) <= curve.len()
    }

    /// How many of the curve's rounds the model keeps.
    pub fn kept(&self, curve: &[f64]) -> usize {
        let run = curve.len().min(self.end(curve));
        let best =
            (0..run).reduce(|best, round| if self.metric.improves(curve[round], curve[best]) { round } else { best });
        best.filter(|_| self.patience.is_some()).map_or(run, |best| best + 1)
    }

    /// The number of rounds after which the run ends, unless the metric improves again.
    fn end(&self, curve: &[f64]) -> usize {
        let Some(patience) = self.patience else { return self.rounds };
        let mut renewed = 0;
        for (round, &value) in curve.iter().enumerate() {
            let mark = curve[renewed];
            if round > renewed.saturating_add(patience) {
                break;
            } else if self.metric.is_negligible(value, curve[0]) {
                return self.rounds.min(round + 1);
            } else if self.metric.improves(value, mark) && (value - mark).abs() > self.least_progress * mark.abs() {
                renewed = round;
            }
        }
        self.rounds.min((renewed + 1).saturating_add(patience))
    }

    fn report(&self, stage: &str, curve: &[f64], worker: &Worker) {
        let metric = curve.last().map(|&value| (self.metric.name(), value));
        worker.report(Progress { stage, done: curve.len() as u64, total: self.end(curve) as u64, metric });
    }
}

/// Predictions for some of a rank's rows.
#[derive(Debug, Clone)]
pub struct Predicted {
    /// The rows, or all in order.
    pub rows: Option<Vec<u32>>,
    /// Each output's scores for them.
    pub scores: Vec<Vec<f64>>,
    /// What makes those predictions.
    pub link: Link,
}

impl Predicted {
    /// The values of a stretch of its rows, from those of all the rank's.
    fn pick<T: Copy>(&self, all: &[T], stretch: std::ops::Range<usize>) -> Vec<T> {
        match &self.rows {
            Some(rows) => rows[stretch].iter().map(|&row| all[row as usize]).collect(),
            None => all[stretch].to_vec(),
        }
    }
}

/// Measures the sets of predictions as one, over all ranks. `centre` is as for [`Tally::new`].
pub fn measure(
    sets: &[Predicted],
    binned: &Binned,
    metrics: &[Metric],
    centre: f64,
    worker: &Worker,
) -> Result<Vec<(Metric, f64)>> {
    let rows: usize = sets.iter().map(|set| set.scores[0].len()).sum();
    let size = rows.div_ceil(rayon::current_num_threads()).clamp(4096, 16_384);
    let empty = || Tally::new(metrics, centre).with_other_targets(binned.other_targets.len());
    let chunks = sets.iter().flat_map(|set| (0..set.scores[0].len()).step_by(size).map(move |start| (set, start)));
    let tally = |&(set, start): &(&Predicted, usize)| {
        let chunk = start..set.scores[0].len().min(start + size);
        let pick = |all: &Vec<f64>| set.pick(all, chunk.clone());
        let predictions = set.link.apply(set.scores.iter().map(|column| column[chunk.clone()].to_vec()).collect());
        let (mut tally, weights) = (empty(), binned.weights.as_ref().map(pick));
        let queries = if binned.queries.is_empty() { Vec::new() } else { set.pick(&binned.queries, chunk.clone()) };
        let truth = Truth {
            targets: &pick(&binned.targets),
            other_targets: &Vec::from_iter(binned.other_targets.iter().map(pick)),
            weights: weights.as_deref(),
            queries: &queries,
        };
        tally.add_against(&predictions, truth);
        tally
    };
    // A wave at a time, so that the rows kept for AUC are not held twice while halves merge.
    let chunks: Vec<_> = chunks.collect();
    let waves = chunks.chunks(4 * rayon::current_num_threads());
    waves.map(|wave| wave.par_iter().map(tally).reduce(empty, Tally::merge)).fold(empty(), Tally::merge).finish(worker)
}

/// A tree learner, loaded on its device.
pub trait Learner: Send {
    /// What it is called in progress reports.
    fn stage(&self) -> &'static str;

    /// Grows this round's trees, one for each output.
    fn round(&mut self, round: u64, worker: &Worker) -> Result<Vec<Tree>>;

    /// The evaluation rows' predictions from the trees that have not seen them, or from all for boosting.
    fn evaluation(&mut self) -> Result<Predicted>;

    /// Its device's own metrics, if those can take the place of fetching these predictions.
    fn measurer(&mut self) -> Option<(&mut dyn Measurer, Reading)>;

    /// The predictions for the rows that train.
    fn trained(&mut self) -> Result<Predicted>;
}

/// Adds rounds to `state` until `stopping` says so, calling `after_round` after each. After an error, `state` holds
/// whole rounds.
pub fn run(
    learner: &mut dyn Learner,
    (binned, centre): (&Binned, f64),
    stopping: Stopping,
    state: &mut State,
    after_round: &mut dyn FnMut(&State) -> Result<()>,
    worker: &Worker,
) -> Result<()> {
    run_judged(learner, Judge { binned, centre, custom: None }, stopping, state, after_round, worker)
}

/// Gives a metric of some sets of predictions, taken as one over all ranks.
pub type CustomMetric<'a> = &'a dyn Fn(&[Predicted]) -> Result<f64>;

/// How a round is measured.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    /// The rows.
    pub binned: &'a Binned,
    /// As for [`Tally::new`].
    pub centre: f64,
    /// Stands in for the stopping metric.
    pub custom: Option<CustomMetric<'a>>,
}

impl Judge<'_> {
    /// The metric of the learners' evaluation rows as one, if their devices can make it.
    fn on_devices(self, learners: &mut [&mut dyn Learner], metric: Metric, worker: &Worker) -> Result<Option<f64>> {
        let wanted = Wanted { metric, centre: self.centre, is_whole: learners.len() == 1 && worker.ranks() == 1 };
        let tally = |learner: &mut &mut dyn Learner| match learner.measurer().filter(|_| self.custom.is_none()) {
            Some((measurer, reading)) => measurer.tally(reading, wanted),
            None => Ok(None),
        };
        let tallies: Option<Vec<Tally>> = learners.iter_mut().map(tally).collect::<Result<_>>()?;
        let merged = tallies.and_then(|tallies| tallies.into_iter().reduce(Tally::merge));
        merged.map(|tally| Ok(tally.finish(worker)?[0].1)).transpose()
    }

    fn on_host(self, sets: &[Predicted], metric: Metric, worker: &Worker) -> Result<f64> {
        match self.custom {
            Some(custom) => custom(sets),
            None => Ok(measure(sets, self.binned, &[metric], self.centre, worker)?[0].1),
        }
    }
}

/// As [`run`], with any way to measure a round.
pub fn run_judged(
    learner: &mut dyn Learner,
    judge: Judge<'_>,
    stopping: Stopping,
    state: &mut State,
    after_round: &mut dyn FnMut(&State) -> Result<()>,
    worker: &Worker,
) -> Result<()> {
    stopping.report(learner.stage(), &state.curve, worker);
    while !stopping.is_reached(&state.curve) {
        let round = state.ensemble.rounds() as u64;
        worker.begin_round(round);
        let trees = with_spinning_threads(judge.binned.rows(), || learner.round(round, worker))?;
        let measured = worker.superstep("metric", Cost::default(), || {
            if let Some(value) = judge.on_devices(&mut [&mut *learner], stopping.metric, worker)? {
                return Ok(value);
            }
            let evaluation = learner.evaluation()?;
            worker.charge(crate::cost::metric(evaluation.scores[0].len() as u64, trees.len()));
            judge.on_host(&[evaluation], stopping.metric, worker)
        })?;
        state.ensemble.trees.extend(trees);
        state.curve.push(measured);
        stopping.report(learner.stage(), &state.curve, worker);
        after_round(state)?;
    }
    Ok(())
}

/// Advances a learner for each fold, round by round, until `stopping` says so of their pooled metric. Gives that metric's
/// curve, and each fold's predictions at the round that is kept.
pub fn cross_validate(
    learners: &mut [Box<dyn Learner + '_>],
    judge: Judge<'_>,
    stopping: Stopping,
    worker: &Worker,
) -> Result<(Vec<f64>, Vec<Predicted>)> {
    let mut learners: Vec<&mut dyn Learner> = learners.iter_mut().map(|learner| &mut **learner as _).collect();
    let (mut curve, mut best, binned, rows) = (Vec::new(), None, judge.binned, judge.binned.rows() as u64);
    while !stopping.is_reached(&curve) {
        let round = curve.len() as u64;
        worker.begin_round(round);
        // A small table's trees cannot keep threads busy, but its folds can. Ranks must exchange in one order.
        if worker.ranks() == 1 && learners.len() > 1 {
            let cost = Cost::of(rows * (learners.len() as u64 - 1), binned.bins.len(), binned.bins.len());
            worker.superstep("folds", cost, || {
                learners.par_iter_mut().try_for_each(|learner| learner.round(round, &Worker::alone()).map(drop))
            })?;
        } else {
            learners.iter_mut().try_for_each(|learner| learner.round(round, worker).map(drop))?;
        }
        let (value, fetched) = worker.superstep("metric", Cost::of(rows, 1, 16), || {
            if let Some(value) = judge.on_devices(&mut learners, stopping.metric, worker)? {
                return Ok((value, None));
            }
            let sets: Vec<Predicted> =
                learners.iter_mut().map(|learner| learner.evaluation()).collect::<Result<_>>()?;
            judge.on_host(&sets, stopping.metric, worker).map(|value| (value, Some(sets)))
        })?;
        curve.push(value);
        if stopping.kept(&curve) == curve.len() {
            best = fetched;
            for (measurer, reading) in learners.iter_mut().filter_map(|learner| learner.measurer()) {
                measurer.hold(reading)?;
            }
        }
        stopping.report("cross-validating", &curve, worker);
    }
    let held = learners.iter_mut().filter_map(|learner| learner.measurer());
    let best = best.map_or_else(|| held.map(|(measurer, reading)| measurer.held(reading.link)).collect(), Ok)?;
    Ok((curve, best))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patience_ends_the_run_and_keeps_the_best_round() {
        let stopping = Stopping::new(100, Some(2), Metric::Rmse);
        let curve = [5.0, 4.0, 4.5, 3.0, 3.0, 3.5, 1.0];
        assert_eq!((1..=7).find(|&rounds| stopping.is_reached(&curve[..rounds])), Some(6));
        assert_eq!(stopping.kept(&curve), 4, "a longer checkpoint gives the model of a run that stopped in time");
        assert_eq!(Stopping { metric: Metric::Auc, ..stopping }.kept(&curve), 1);
        assert_eq!(Stopping { patience: None, rounds: 5, ..stopping }.kept(&curve), 5);
    }
}

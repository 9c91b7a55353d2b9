//! Forecasting a training.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use paceline_forecast::{Extrapolation, Plan};

use super::{Forecast, Inquiry, Needs, Question, Rehearsed, affordable};
use crate::context::Rehearsal;
use crate::options::{Learner, Options};
use crate::train::shape::Shape;
use crate::{Body, Context, ErrorKind, Hooks, Result, Round, Trace, Training, train_with};

/// The most text that is opened, and the rows that show the table's shape.
const TEXT_BYTES: u64 = 12 << 20;
const GLANCED_ROWS: f64 = 8192.0;

/// The rounds that the long rehearsal aims for, and the fewest of the large one. The first and the last are not timed.
const LONG_ROUNDS: f64 = 80.0;
const LARGE_ROUNDS: f64 = 5.0;

/// The phases whose operations a round's time follows.
const DRIVING: [&str; 4] = ["histograms", "subtrees", "folds", "gradient"];

/// A training with its text cut short, and nothing to write.
struct Script {
    training: Training,
    /// The input rows that it has, and how many the real run has for each.
    rows: f64,
    growth: f64,
    /// What opening the real run's text takes beyond this one's.
    opening_seconds: f64,
}

/// What one rehearsal showed.
struct Performance {
    trace: Trace,
    rounds: f64,
    /// Whether it ended by itself.
    has_ended: bool,
    leaves: f64,
    /// The seconds of writing each leaf of the model.
    saving: f64,
}

/// Forecasts a training.
pub fn of_training(training: &Training, question: &Question, context: &Context<'_>) -> Result<Forecast> {
    let mut inquiry = Inquiry::new(question, context)?;
    let (script, mut shape) = match Script::prepare(training, TEXT_BYTES, question, &inquiry) {
        // The first lines may end within a quoted cell, or hold one class only. A real fault shows again.
        Err(error) if error.kind() == ErrorKind::Data => Script::prepare(training, u64::MAX, question, &inquiry)?,
        prepared => prepared?,
    };
    let mut doubt = if shape.knows_rounds { 0.0 } else { 0.7 };
    let mut rehearsed =
        inquiry.staged.as_ref().map(|plan| script.rehearse(&mut shape, &mut doubt, plan, &inquiry)).transpose()?;
    if !shape.knows_rounds {
        let (noun, flag) =
            if shape.learner == Learner::Descent { ("epochs", "--epochs") } else { ("rounds", "--trees") };
        inquiry.warnings.push(format!(
            "the run finds its own number of {noun}, so {:.0} is an estimate; {flag} sets a bound",
            shape.rounds
        ));
    }
    let fits = 1.0 + f64::from(training.options.tune.unwrap_or(0));
    if fits > 1.0 {
        inquiry.warnings.push("each trial of --tune is taken to cost what the options as given do".into());
        rehearsed.iter_mut().for_each(|own| own.rounds *= fits);
        doubt = doubt.hypot(0.5);
    }
    let (searched, rows) = (shape.resized(shape.rows, shape.rounds * fits), (script.rows * script.growth).round());
    question.rows.into_iter().for_each(|_| inquiry.note_rows(script.growth));
    let (work, peak_bytes) = (&|ranks| searched.work(ranks), &|plan: &Plan| shape.peak_bytes(plan));
    let needs = Needs { work, peak_bytes, division: &|ranks| ranks as f64, rehearsed, doubt };
    inquiry.answer(&needs, rows as u64, (shape.learner != Learner::ElasticNet).then_some(shape.rounds))
}

impl Script {
    fn prepare(
        training: &Training,
        text_bytes: u64,
        question: &Question,
        inquiry: &Inquiry<'_>,
    ) -> Result<(Self, Shape)> {
        let (data, cut) = training.data.abridged(text_bytes)?;
        let valid = training.valid.as_ref().map(|own| own.abridged(own_share(own, cut, text_bytes)));
        let valid = valid.transpose()?.map(|(source, _)| source);
        let options = Options { checkpoint: None, resume: false, ..training.options.clone() };
        let options = Options { tune: None, tune_space: None, tune_journal: None, ..options };
        let stage = Context { cancel: inquiry.context.cancel.clone(), ..Context::default() };
        let started = Instant::now();
        let rows = stage.run(|rank| Ok(rank.open(&data)?.rows()))?.max(1) as f64;
        let growth = question.rows.map_or(cut, |wanted| wanted as f64 / rows);
        let opening_seconds = started.elapsed().as_secs_f64() * (growth - 1.0).max(0.0) * f64::from(cut > 1.0);
        let script = Self {
            training: Training { data, valid, target: training.target.clone(), options },
            rows,
            growth,
            opening_seconds,
        };
        let glance = |share| {
            Shape::glance(&script.training, &Context { rehearsal: Some(script.part(share, 0.0)), ..stage.clone() })
        };
        let shape = with_enough_rows(GLANCED_ROWS / rows, glance)?;
        Ok((script, shape))
    }

    fn part(&self, share: f64, rounds: f64) -> Rehearsal {
        Rehearsal { share, magnification: self.growth / share, rounds: rounds as usize }
    }

    fn rehearse(&self, shape: &mut Shape, doubt: &mut f64, plan: &Plan, inquiry: &Inquiry<'_>) -> Result<Rehearsed> {
        let (stage, at_hand) = (inquiry.stage(plan), shape.rows / self.growth);
        let priced =
            |shape: &Shape, rows: f64, rounds: f64| inquiry.priced(&shape.resized(rows, rounds).work(plan.ranks), plan);
        let (sizes, most_rounds) =
            ((2048.0, at_hand.min(shape.rows)), if shape.knows_rounds { shape.rounds } else { f64::INFINITY });

        // A forest's rounds are all alike. Where the run finds its own number, the rehearsal should get as far.
        let budget = 0.25 * inquiry.time_left(priced(shape, shape.rows, shape.rounds));
        let aim = if shape.knows_rounds { LONG_ROUNDS.min(most_rounds) } else { shape.rounds };
        // A small table is taken whole. Of another, the large rehearsal must have several times as much.
        let fits = priced(shape, sizes.1, aim) <= 3.0 * budget;
        let most = affordable(sizes, budget, |rows| priced(shape, 5.0 * rows, LARGE_ROUNDS.min(most_rounds)) / 3.0);
        let rows = affordable((sizes.0, most.min(sizes.1 / 5.0)), budget, |rows| priced(shape, rows, aim));
        let (rows, budget) = if fits { (sizes.1, 3.0 * budget) } else { (rows, budget) };
        let rounds = affordable((LARGE_ROUNDS, 10_000.0), 3.0 * budget, |rounds| priced(shape, rows, rounds));
        let rounds = if shape.learner == Learner::Forest && !fits { LARGE_ROUNDS } else { rounds }.min(most_rounds);
        let long = with_enough_rows(rows / at_hand, |share| self.perform(self.part(share, rounds), budget, &stage))?;
        let few = long.trace.rows as f64;

        // Trees stop when their time is up, so only a linear model's cost has to be known beforehand.
        let totals = long.trace.totals();
        let seconds_of = |phases: &[&str]| {
            totals.iter().filter(|step| phases.contains(&&*step.phase)).map(|step| step.seconds).sum::<f64>()
        };
        let correction = (seconds_of(&["gradient", "gram"]) / priced(shape, few, long.rounds)).max(1.0);
        let budget = 0.9 * inquiry.time_left(priced(shape, shape.rows, shape.rounds));
        let rounds = LARGE_ROUNDS.min(long.rounds.max(1.0));
        let rows =
            affordable(sizes, budget - seconds_of(&["cuts", "bin"]), |rows| correction * priced(shape, rows, rounds));
        let rounds = if shape.learner == Learner::Descent { rounds } else { long.rounds.min(4.0 * LARGE_ROUNDS) };
        let large =
            (rows > 2.0 * few).then(|| self.perform(self.part(rows / at_hand, rounds), budget, &stage)).transpose()?;
        let large = large.as_ref().unwrap_or(&long);
        let many = large.trace.rows as f64;

        let is_whole = few >= 0.99 * shape.rows;
        if !shape.knows_rounds && long.has_ended {
            // More rows bear more trees before they fit noise. They do not change how descent converges.
            let power = if shape.learner == Learner::Descent { 0.0 } else { 0.3 };
            shape.rounds = (long.rounds * (shape.rows / few).powf(power)).min(self.training.most_rounds());
            *doubt = if is_whole { 0.0 } else { 0.1 + power };
        } else if !shape.knows_rounds {
            shape.rounds = shape.rounds.max(1.5 * long.rounds).min(self.training.most_rounds());
            *doubt = if long.rounds >= shape.rounds { 0.1 } else { *doubt };
        }
        shape.knows_rounds |= is_whole && long.has_ended;
        if matches!(shape.learner, Learner::Forest) && many > few {
            let power = ((large.leaves / long.leaves).ln() / (many / few).ln()).clamp(0.0, 1.0);
            let fading = if shape.has_unbounded_trees() { 1.0 } else { 0.8 };
            shape.leaves = large.leaves * (shape.rows / many).powf(fading * power);
        } else if is_whole {
            shape.leaves = long.leaves;
        }
        *doubt = doubt.hypot(0.06).hypot(0.025 * (shape.rows / many).ln());

        let evaluating = |rounds| {
            inquiry.priced(Vec::from_iter(shape.resized(shape.rows, rounds).evaluation(plan.ranks)).as_slice(), plan)
        };
        let saving = large.saving * shape.leaves * shape.rounds * shape.outputs();
        Ok(Rehearsed {
            plan: plan.clone(),
            found: Extrapolation::new(&long.trace, &large.trace, &DRIVING),
            rows: shape.rows,
            rounds: shape.rounds,
            depth: if shape.has_unbounded_trees() { shape.rows.ln() / many.max(2.0).ln() } else { 1.0 },
            extra: self.opening_seconds + saving + (evaluating(shape.rounds) - evaluating(large.rounds)).max(0.0),
        })
    }

    /// Trees stop once `seconds` have passed.
    fn perform(&self, rehearsal: Rehearsal, seconds: f64, stage: &Context<'_>) -> Result<Performance> {
        let (mut training, started) = (self.training.clone(), Instant::now());
        let is_late = || Duration::try_from_secs_f64(seconds).is_ok_and(|allowed| started.elapsed() > allowed);
        let after_round = |round: Round| {
            Ok(if round.number >= LARGE_ROUNDS as usize && is_late() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        };
        let mut hooks = Hooks::default();
        match training.options.learner {
            Some(Learner::Descent) => {
                training.options.epochs = Some(training.most_rounds().min(rehearsal.rounds as f64) as u32)
            }
            Some(Learner::ElasticNet) => {}
            _ => hooks.after_round = Some(&after_round),
        }
        let trained = train_with(&training, hooks, &Context { rehearsal: Some(rehearsal), ..stage.clone() })?;
        let rounds = trained.summary.curve.map_or(0, |curve| curve.values.len());
        let has_ended = trained.summary.converged.unwrap_or(rounds < rehearsal.rounds && !is_late());
        let (trees, nodes) = match &trained.model.body {
            Body::Trees(ensemble) => (ensemble.trees.len(), ensemble.trees.iter().map(|tree| tree.nodes.len()).sum()),
            Body::Linear(_) => (1, 1),
        };
        let (leaves, saving) = ((nodes + trees) as f64 / 2.0, Instant::now());
        let saving = if nodes > 1 && !trained.model.to_bytes().is_empty() {
            saving.elapsed().as_secs_f64() / leaves
        } else {
            0.0
        };
        Ok(Performance {
            trace: trained.run.trace,
            rounds: rounds as f64,
            has_ended,
            leaves: leaves / trees.max(1) as f64,
            saving,
        })
    }
}

/// The bytes of validation text to keep, so that it is cut as much as the training text was.
fn own_share(valid: &paceline_table::Source, cut: f64, bytes: u64) -> u64 {
    let whole = valid.abridged(bytes).map_or(1.0, |(_, own)| own);
    if cut > 1.0 && whole > 1.0 { (bytes as f64 * whole / cut).clamp(1e6, 4.0 * bytes as f64) as u64 } else { bytes }
}

impl Training {
    fn most_rounds(&self) -> f64 {
        let usual = match self.options.learner {
            Some(Learner::Descent) => self.options.batch_rows.map_or(10_000, |_| 200),
            _ => 5000,
        };
        self.options.trees.or(self.options.epochs).unwrap_or(usual).into()
    }
}

/// A sample may lack every row that a filter keeps, or a class. It grows until the job takes it, or it is the whole.
fn with_enough_rows<T>(mut share: f64, attempt: impl Fn(f64) -> Result<T>) -> Result<T> {
    loop {
        match attempt(share.min(1.0)) {
            Err(error) if share < 1.0 && matches!(error.kind(), ErrorKind::Data | ErrorKind::Usage) => share *= 8.0,
            outcome => return outcome,
        }
    }
}

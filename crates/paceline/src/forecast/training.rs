//! Forecasting a training.

use paceline_forecast::{Extrapolation, Plan, Step};
use paceline_job::memory::PROGRAM_BYTES;
use paceline_job::{Context, message, option};
use paceline_report::Forecast;
use paceline_train::{Size, Training};

use super::Options;
use super::inquiry::{Inquiry, Needs, Probed, affordable};
use super::probe::{FEWEST_ROUNDS, Sampled, with_enough_rows};
use crate::{ErrorKind, Learner, Result};

/// The most text that is opened.
const TEXT_BYTES: u64 = 12 << 20;

/// The rounds that the long probe aims for.
const LONG_ROUNDS: f64 = 80.0;

/// The phases whose operations a round's time follows.
const DRIVING: [&str; 4] = ["histograms", "subtrees", "folds", "gradient"];

pub fn forecast(training: &Training, options: &Options, context: &Context<'_>) -> Result<Forecast> {
    let mut inquiry = Inquiry::new(options, context)?;
    let (training, _) = &training.without_validation_files()?;
    let open = |text_bytes| {
        let alone = Context { cancel: context.cancel.clone(), ..Context::default() };
        let sampled = Sampled::open(training, text_bytes, options.rows, &alone)?;
        Ok((sampled.size(&alone)?, sampled))
    };
    // The first lines may end within a quoted cell, or hold one class only. A real fault shows again.
    let (mut size, sampled) = open(TEXT_BYTES)
        .or_else(|error: crate::Error| if error.kind() == ErrorKind::Data { open(u64::MAX) } else { Err(error) })?;
    let mut doubt = if size.knows_rounds { 0.0 } else { 0.7 };
    let mut probed =
        inquiry.probe_plan.as_ref().map(|plan| probe(&sampled, &mut size, &mut doubt, plan, &inquiry)).transpose()?;
    if !size.knows_rounds {
        let (noun, flag) = if size.learner == Learner::Descent { ("epochs", "epochs") } else { ("rounds", "trees") };
        let rounds = size.rounds;
        inquiry.warnings.push(message!(
            "the run finds its own number of {noun}, so {rounds:.0} is an estimate; ",
            option(flag),
            " sets a bound"
        ));
    }
    let fits = 1.0 + f64::from(training.options.tune.unwrap_or(0));
    if fits > 1.0 {
        inquiry.warnings.push(message!(
            "each trial of ",
            option("tune"),
            " is taken to cost what the options as given do"
        ));
        probed.iter_mut().for_each(|probed| probed.rounds *= fits);
        doubt = doubt.hypot(0.5);
    }
    let (searched, rows) = (size.resized(size.rows, size.rounds * fits), (sampled.rows * sampled.growth).round());
    options.rows.into_iter().for_each(|_| inquiry.note_rows(sampled.growth));
    let needs = Needs {
        work: &|ranks| work(&searched, ranks),
        peak_bytes: &|plan: &Plan| (PROGRAM_BYTES + size.peak_bytes(plan.ranks, plan.threads)) as u64,
        division: &|ranks| ranks as f64,
        probed,
        doubt,
    };
    inquiry.answer(&needs, rows as u64, (size.learner != Learner::ElasticNet).then_some(size.rounds))
}

/// One rank's work, from the pass that counts the rows.
fn work(size: &Size, ranks: usize) -> Vec<Step> {
    let counted = size.all_rows() / ranks as f64 * (size.categories + 1) as f64;
    [vec![Step::stated("count", 1.0, [counted, 8.0 * counted], 1e4)], size.work(ranks)].concat()
}

/// Whether trees grow until the rows run out, so that more rows make them deeper.
fn has_unbounded_trees(size: &Size) -> bool {
    size.learner == Learner::Forest
        && size.params.leaves.is_none()
        && f64::from(size.params.depth) > 1.5 * size.rows.log2()
}

/// Probes twice: for many rounds on few rows, and for few rounds on many. It corrects `size` and `doubt` by what it finds.
fn probe(sampled: &Sampled, size: &mut Size, doubt: &mut f64, plan: &Plan, inquiry: &Inquiry<'_>) -> Result<Probed> {
    let (context, at_hand) = (inquiry.probe_context(plan), size.rows / sampled.growth);
    let priced =
        |size: &Size, rows: f64, rounds: f64| inquiry.priced(&work(&size.resized(rows, rounds), plan.ranks), plan);
    let (bounds, most_rounds) =
        ((2048.0, at_hand.min(size.rows)), if size.knows_rounds { size.rounds } else { f64::INFINITY });

    // A forest's rounds are all alike. Where the run finds its own number, the probe should get as far.
    let budget = 0.25 * inquiry.time_left(priced(size, size.rows, size.rounds));
    let aim = if size.knows_rounds { LONG_ROUNDS.min(most_rounds) } else { size.rounds };
    // A small table is taken whole. Of another, the large probe must have several times as much.
    let fits = priced(size, bounds.1, aim) <= 3.0 * budget;
    let most = affordable(bounds, budget, |rows| priced(size, 5.0 * rows, FEWEST_ROUNDS.min(most_rounds)) / 3.0);
    let rows = affordable((bounds.0, most.min(bounds.1 / 5.0)), budget, |rows| priced(size, rows, aim));
    let (rows, budget) = if fits { (bounds.1, 3.0 * budget) } else { (rows, budget) };
    let rounds = affordable((FEWEST_ROUNDS, 10_000.0), 3.0 * budget, |rounds| priced(size, rows, rounds));
    let rounds = if size.learner == Learner::Forest && !fits { FEWEST_ROUNDS } else { rounds }.min(most_rounds);
    let long = with_enough_rows(rows / at_hand, |share| sampled.probe(share, rounds, budget, &context))?;
    let few = long.trace.rows as f64;

    // Trees stop when their time is up, so only a linear model's cost has to be known beforehand.
    let totals = long.trace.totals();
    let seconds_of = |phases: &[&str]| {
        totals.iter().filter(|step| phases.contains(&&*step.phase)).map(|step| step.seconds).sum::<f64>()
    };
    let correction = (seconds_of(&["gradient", "gram"]) / priced(size, few, long.rounds)).max(1.0);
    let budget = 0.9 * inquiry.time_left(priced(size, size.rows, size.rounds));
    let rounds = FEWEST_ROUNDS.min(long.rounds.max(1.0));
    let rows =
        affordable(bounds, budget - seconds_of(&["cuts", "bin"]), |rows| correction * priced(size, rows, rounds));
    let rounds = if size.learner == Learner::Descent { rounds } else { long.rounds.min(4.0 * FEWEST_ROUNDS) };
    let large = (rows > 2.0 * few).then(|| sampled.probe(rows / at_hand, rounds, budget, &context)).transpose()?;
    let large = large.as_ref().unwrap_or(&long);
    let many = large.trace.rows as f64;

    let is_whole = few >= 0.99 * size.rows;
    if !size.knows_rounds && long.has_ended {
        // More rows bear more trees before they fit noise. They do not change how descent converges.
        let power = if size.learner == Learner::Descent { 0.0 } else { 0.3 };
        size.rounds = (long.rounds * (size.rows / few).powf(power)).min(sampled.most_rounds());
        *doubt = if is_whole { 0.0 } else { 0.1 + power };
    } else if !size.knows_rounds {
        size.rounds = size.rounds.max(1.5 * long.rounds).min(sampled.most_rounds());
        *doubt = if long.rounds >= size.rounds { 0.1 } else { *doubt };
    }
    size.knows_rounds |= is_whole && long.has_ended;
    if matches!(size.learner, Learner::Forest) && many > few {
        let power = ((large.leaves / long.leaves).ln() / (many / few).ln()).clamp(0.0, 1.0);
        let fading = if has_unbounded_trees(size) { 1.0 } else { 0.8 };
        size.leaves = large.leaves * (size.rows / many).powf(fading * power);
    } else if is_whole {
        size.leaves = long.leaves;
    }
    *doubt = doubt.hypot(0.06).hypot(0.025 * (size.rows / many).ln());

    let evaluating = |rounds| {
        inquiry.priced(Vec::from_iter(size.resized(size.rows, rounds).evaluation(plan.ranks)).as_slice(), plan)
    };
    let saving = large.saving * size.leaves * size.rounds * size.loss.outputs() as f64;
    Ok(Probed {
        plan: plan.clone(),
        found: Extrapolation::new(&long.trace, &large.trace, &DRIVING),
        rows: size.rows,
        rounds: size.rounds,
        depth: if has_unbounded_trees(size) { size.rows.ln() / many.max(2.0).ln() } else { 1.0 },
        extra: sampled.opening_seconds + saving + (evaluating(size.rounds) - evaluating(large.rounds)).max(0.0),
    })
}

//! Forecasting a training.

use paceline_forecast::{Extrapolation, Plan, Step};
use paceline_job::memory::{PROGRAM_BYTES, bytes_held};
use paceline_job::{Context, message, option};
use paceline_report::Forecast;
use paceline_train::{Size, Training};

use super::Options;
use super::footprint::correction;
use super::inquiry::{Inquiry, Needs, Probed, affordable};
use super::probe::{FEWEST_ROUNDS, Probe, Sampled, with_enough_rows};
use crate::{ErrorKind, Learner, Result};

/// The most text that is opened.
const TEXT_BYTES: u64 = 12 << 20;

/// The rounds that the long probe aims for.
const LONG_ROUNDS: f64 = 80.0;

/// From about this many rows on, the rounds that boosting bears before it fits noise grow as this power of the rows. It is
/// low because a large table stops once its gains are small. On fewer rows, trees that are shaped for a large table overfit at
/// once, and their rounds say little.
const TELLING_ROWS: f64 = 40_000.0;
const ROUNDS_POWER: f64 = 0.1;
/// The most values that are read for that of a wide table.
const TELLING_CELLS: f64 = 2e6;

/// The most trees that measure a forest before it is grown on all rows, and the share of the rows that they learn from.
const MEASURING_FOREST: (f64, f64) = (50.0, 0.8);

/// The phases whose time follows their operations from round to round.
const DRIVING: [&str; 4] = ["histograms", "subtrees", "folds", "gradient"];

pub fn forecast(training: &Training, options: &Options, context: &Context<'_>) -> Result<Forecast> {
    let (mut inquiry, held_before) = (Inquiry::new(options, context)?, bytes_held());
    let (training, _) = &training.without_validation_files()?;
    let open = |text_bytes| {
        let alone = Context { cancel: context.cancel.clone(), ..Context::default() };
        let sampled = Sampled::open(training, text_bytes, options.rows, &alone)?;
        Ok((sampled.size(&alone)?, sampled))
    };
    // The first lines may end within a quoted cell, or hold one class only. A real fault shows again.
    let (mut size, sampled) = open(TEXT_BYTES)
        .or_else(|error: crate::Error| if error.kind() == ErrorKind::Data { open(u64::MAX) } else { Err(error) })?;
    let (mut doubt, mut probed, mut memory) = (if size.knows_rounds { 0.0 } else { 0.7 }, None, 1.0);
    if let Some(plan) = &inquiry.probe_plan {
        let long = long_probe(&sampled, &size, plan, &inquiry)?;
        let large = large_probe(&sampled, &long, plan, &inquiry)?;
        let large = large.as_ref().unwrap_or(&long);
        (size, doubt) = corrected(&sampled, &long, large);
        probed = Some(extrapolated(&sampled, &size, [&long, large], plan, &inquiry));
        if let Some((held, before)) = large.bytes_held.zip(held_before) {
            let estimate =
                |rows| plan.ranks as f64 * size.resized(rows, large.rounds).peak_bytes(plan.ranks, plan.threads);
            memory = correction(held.saturating_sub(before) as f64, large.trace.rows as f64, estimate);
        }
    }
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
        probed.iter_mut().for_each(|probed| probed.fits *= fits);
        doubt = doubt.hypot(0.5);
    }
    let (searched, rows) = (size.resized(size.rows, size.rounds * fits), (sampled.rows * sampled.growth).round());
    options.rows.into_iter().for_each(|_| inquiry.note_rows(sampled.growth));
    // Trees number a rank's rows in 32 bits.
    let has_trees = matches!(size.learner, Learner::Boost | Learner::Forest);
    let needs = Needs {
        work: &|ranks| work(&searched, ranks),
        peak_bytes: &|plan: &Plan| (PROGRAM_BYTES + memory * size.peak_bytes(plan.ranks, plan.threads)) as u64,
        division: &|ranks| ranks as f64,
        probed,
        fewest_ranks: if has_trees { (size.all_rows() / f64::from(u32::MAX)).ceil() as usize } else { 1 },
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

/// Many rounds on few rows. Only the profile can say how many those may be.
fn long_probe(sampled: &Sampled, size: &Size, plan: &Plan, inquiry: &Inquiry<'_>) -> Result<Probe> {
    let (context, at_hand) = (inquiry.probe_context(plan), size.rows / sampled.growth);
    let priced =
        |size: &Size, rows: f64, rounds: f64| inquiry.priced(&work(&size.resized(rows, rounds), plan.ranks), plan);
    let (bounds, most_rounds) =
        ((2048.0, at_hand.min(size.rows)), if size.knows_rounds { size.rounds } else { f64::INFINITY });

    // A forest's rounds are all alike. Where the run finds its own number, the probe should get as far.
    let budget = if size.knows_rounds { 0.18 } else { 0.25 } * inquiry.time_left(priced(size, size.rows, size.rounds));
    let aim = if size.knows_rounds { LONG_ROUNDS.min(most_rounds) } else { size.rounds };
    // A small table is taken whole. Of another, the large probe must have several times as much.
    let fits = priced(size, bounds.1, aim) <= 3.0 * budget;
    let most = affordable(bounds, budget, |rows| priced(size, 5.0 * rows, FEWEST_ROUNDS.min(most_rounds)) / 3.0);
    let rows = affordable((bounds.0, most.min(bounds.1 / 5.0)), budget, |rows| priced(size, rows, aim));
    let (rows, budget) = if fits { (bounds.1, 3.0 * budget) } else { (rows, budget) };
    let rounds = affordable((FEWEST_ROUNDS, 10_000.0), 3.0 * budget, |rounds| priced(size, rows, rounds));
    let rounds = if size.learner == Learner::Forest && !fits { FEWEST_ROUNDS } else { rounds }.min(most_rounds);
    if !fits && !size.knows_rounds && size.learner == Learner::Boost {
        // The number of rounds is by far the greatest doubt, so finding it may take all the time that there is.
        let rows = rows.max(TELLING_ROWS.min(TELLING_CELLS / size.features as f64)).min(bounds.1);
        return with_enough_rows(rows / at_hand, |share| sampled.probe(share, 10_000.0, 4.0 * budget, &context));
    }
    with_enough_rows(rows / at_hand, |share| sampled.probe(share, rounds, budget, &context))
}

/// Few rounds on as many rows as there is time for, which is all of them if it can be.
///
/// Every error of this probe is multiplied by the rows that it lacks, so its size comes from the job's own pace and not from
/// the profile's. A small probe overstates that pace, since it cannot tell what is fixed, so a middling one may come first.
fn large_probe(sampled: &Sampled, long: &Probe, plan: &Plan, inquiry: &Inquiry<'_>) -> Result<Option<Probe>> {
    let (context, size, ranks) = (inquiry.probe_context(plan), &long.size, plan.ranks as f64);
    let (at_hand, fewest) = (size.rows / sampled.growth, FEWEST_ROUNDS.min(long.rounds.max(1.0)));
    let (mut large, most) = (None::<Probe>, at_hand.min(size.rows));
    for share in [0.2, 0.8] {
        let known = large.as_ref().unwrap_or(long);
        let (found, tried) = (Extrapolation::new(&long.trace, &known.trace, &DRIVING), known.trace.rows as f64);
        let seconds = |rows: f64, rounds: f64| {
            found.once(rows / ranks) + fits(size, &found, rounds) * found.rounds(rows / ranks, rounds)
        };
        let left = inquiry.time_left(seconds(size.rows, size.rounds));
        let share = if seconds(most, fewest) <= 0.8 * left { 0.8 } else { share };
        let rows = affordable((tried, most), share * left, |rows| seconds(rows, fewest));
        // One size alone cannot tell a round's fixed cost from its rows', so a second is run even if the time is up.
        let rows = if large.is_none() { rows.max((4.0 * tried).min(most)) } else { rows };
        if rows > 1.5 * tried {
            // With all the rows, the time that is over goes on more rounds.
            let bounds = (fewest, if rows < most { fewest } else { long.rounds.max(fewest) });
            let rounds = affordable(bounds, share * left, |rounds| seconds(rows, rounds)).round();
            large = Some(sampled.probe(rows / at_hand, rounds, left, &context)?);
        }
    }
    Ok(large)
}

/// How many times the work of the timed rounds a run of this many does.
fn fits(size: &Size, found: &Extrapolation, rounds: f64) -> f64 {
    match size.refit_share() {
        Some(share) if size.learner != Learner::ElasticNet => 1.0 + share,
        None if size.learner == Learner::Forest && found.has_refit => {
            (MEASURING_FOREST.0 / rounds).min(1.0) + 1.0 / MEASURING_FOREST.1
        }
        _ => 1.0,
    }
}

/// The run's size as the probes show it, and the doubt about its amount of work.
fn corrected(sampled: &Sampled, long: &Probe, large: &Probe) -> (Size, f64) {
    let (mut size, [few, many]) = (large.size.clone(), [long, large].map(|probe| probe.trace.rows as f64));
    let mut doubt: f64 = if size.knows_rounds { 0.0 } else { 0.7 };
    let is_whole = few >= 0.99 * size.rows;
    // More rows bear more trees before they fit noise. They do not change how descent converges.
    let power = if size.learner == Learner::Descent { 0.0 } else { ROUNDS_POWER };
    let growth = (size.rows / few.max(TELLING_ROWS.min(size.rows / 2.0))).powf(power);
    if !size.knows_rounds && long.has_ended {
        size.rounds = ((long.rounds - long.waited) * growth + long.waited).min(sampled.most_rounds());
        doubt = if is_whole { 0.0 } else { 0.1 + 3.0 * power };
    } else if !size.knows_rounds {
        // A run that has not ended is taken to be half done, unless it has hardly begun.
        let least = if size.learner == Learner::Boost { 0.4 * size.rounds } else { size.rounds };
        size.rounds = least.max(2.0 * long.rounds * growth).min(sampled.most_rounds());
        doubt = if long.rounds >= size.rounds { 0.1 } else { doubt };
    }
    size.knows_rounds |= is_whole && long.has_ended;
    if matches!(size.learner, Learner::Forest) && many > few {
        let power = ((large.leaves / long.leaves).ln() / (many / few).ln()).clamp(0.0, 1.0);
        let fading = if has_unbounded_trees(&size) { 1.0 } else { 0.8 };
        size.leaves = large.leaves * (size.rows / many).powf(fading * power);
    } else if is_whole {
        size.leaves = long.leaves;
    }
    let doubt = doubt.hypot(0.06).hypot(0.025 * (size.rows / many).ln());
    (size, doubt)
}

fn extrapolated(
    sampled: &Sampled,
    size: &Size,
    [long, large]: [&Probe; 2],
    plan: &Plan,
    inquiry: &Inquiry<'_>,
) -> Probed {
    let (found, many) = (Extrapolation::new(&long.trace, &large.trace, &DRIVING), large.trace.rows as f64);
    let evaluating = |rounds| {
        inquiry.priced(Vec::from_iter(size.resized(size.rows, rounds).evaluation(plan.ranks)).as_slice(), plan)
    };
    let saving = large.saving * size.leaves * size.rounds * size.loss.outputs() as f64;
    Probed {
        plan: plan.clone(),
        fits: fits(size, &found, size.rounds),
        found,
        rows: size.rows,
        rounds: size.rounds,
        depth: if has_unbounded_trees(size) { size.rows.ln() / many.max(2.0).ln() } else { 1.0 },
        extra: sampled.opening_seconds + saving + (evaluating(size.rounds) - evaluating(large.rounds)).max(0.0),
    }
}

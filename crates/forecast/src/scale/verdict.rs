//! A series in plain words.

use paceline_message::{Message, message, option};

use super::law::{Law, Term, serial_loss};
use super::rivals::Rivals;
use super::{Model, Point, Series};

/// Above this efficiency, nothing is said to limit a program.
const EFFICIENT: f64 = 0.9;
/// A cause is named only if the timings give it this chance.
const LIKELY: f64 = 0.75;
/// A peak is stated without a caveat if it likely lies within this factor of the law's.
const NEAR_PEAK: f64 = 1.5;
/// How far beyond the most workers measured a hidden overhead is worth a mention.
const HORIZON: f64 = 4.0;

/// Three significant digits.
pub(super) fn short(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size if (1e-3..1e9).contains(&size) => {
            format!("{value:.*}", (2.0 - (size * 1.0005).log10().floor()).max(0.0) as usize)
        }
        _ => format!("{value:.2e}"),
    }
}

fn percent(share: f64) -> String {
    if share < 0.1 { short(100.0 * share) + "%" } else { format!("{:.0}%", 100.0 * share) }
}

/// What limits the program, as a word and as a sentence.
pub(super) fn of(
    points: &[Point],
    model: &Model,
    (law, rivals): (&Law, Option<&Rivals>),
    cores: Option<u64>,
) -> (&'static str, String) {
    let last = &points[points.len() - 1];
    let (most, efficiency) = (last.workers, percent(last.efficiency));
    let (exchanging, waiting) = (last.communication.unwrap_or(0.0), last.waiting.unwrap_or(0.0));
    let explains_loss = |share: f64| share >= (1.0 - last.efficiency) / 2.0;
    // A program that waits rather than computes passes the number of CPUs, and a serial one stays well short of it.
    let ceiling = |cores: u64| (cores as f64 / points[0].workers as f64).max(1.0);
    let full = cores.filter(|&cores| most > cores && (0.7..1.1).contains(&(last.speedup / ceiling(cores))));

    if model.superlinear {
        let peak = points.iter().map(|point| point.efficiency).fold(0.0, f64::max);
        let (peak, at) = (percent(peak), model.fitted_from);
        let cause = "usually because each worker's share comes to fit in cache or memory";
        ("superlinear", format!("The speed-up is superlinear, with an efficiency of {peak} on {at} workers, {cause}."))
    } else if last.efficiency >= EFFICIENT {
        ("none", format!("Nothing limits it yet: the efficiency is {efficiency} on {most} workers."))
    } else if let Some(cores) = full {
        (
            "cores",
            format!("The machine limits it: {most} workers shared {cores} CPUs, for an efficiency of {efficiency}."),
        )
    } else if waiting > exchanging && explains_loss(waiting + exchanging) {
        let share = percent(waiting);
        (
            "imbalance",
            format!("Uneven work limits it: {most} workers spend {share} of their time waiting for the slowest."),
        )
    } else if explains_loss(waiting + exchanging) {
        let share = percent(exchanging);
        ("communication", format!("Communication limits it: {most} workers spend {share} of their time exchanging."))
    } else if model.weak {
        let growth = short(last.seconds / points[0].seconds);
        let text =
            format!("with the same work each, {most} workers take {growth} times as long as {}", points[0].workers);
        ("overhead", format!("Overhead that grows with the workers limits it: {text}."))
    } else {
        by_law(points, model, law, rivals)
    }
}

/// Serial work or overhead, as the law has it, unless its rivals disagree.
fn by_law(points: &[Point], model: &Model, law: &Law, rivals: Option<&Rivals>) -> (&'static str, String) {
    let last = &points[points.len() - 1];
    let (most, efficiency, counts) =
        (last.workers, percent(last.efficiency), [points[0].workers as f64, last.workers as f64]);
    if law.terms == [Term::Divided] {
        return (
            "unclear",
            format!("The efficiency is {efficiency} on {most} workers, but the timings are too uneven to say why."),
        );
    }
    let is_serial = serial_loss(law.terms, &law.fit.coefficients, law.origin, counts) > 0.5;
    let chance = rivals.map_or(f64::from(is_serial), |rivals| rivals.is_serial(counts));
    let bound = match (model.most_speedup.map(short), model.fastest_workers.filter(|_| law.terms.len() > 1)) {
        (Some(peak), Some(at)) => format!("the speed-up peaks at {peak}, near {at} workers, and more would be slower"),
        (Some(bound), None) => format!("no number of workers gives a speed-up above {bound}"),
        (None, _) => "more workers still help, but less and less".into(),
    };
    let is_loose = |at: &u64| {
        rivals.is_some_and(|rivals| rivals.turns_between([*at as f64 / NEAR_PEAK, *at as f64 * NEAR_PEAK]) < LIKELY)
    };
    let caveat = match model.fastest_workers.filter(|_| law.terms.len() > 1).filter(is_loose) {
        Some(_) => {
            " Other laws fit the runs too, with other shares and another peak, so go by the predictions' intervals."
        }
        None => "",
    };
    if points.len() == 2 || if is_serial { chance } else { 1.0 - chance } < LIKELY {
        let next = if points.len() == 2 { "more counts of workers" } else { "more workers or more repeats" };
        let doubt = format!(
            "The runs cannot tell serial work from overhead: either explains the efficiency of {efficiency} on {most} workers"
        );
        return ("unclear", format!("{doubt}. By the law that fits best, {bound}. Measure with {next}."));
    } else if !is_serial {
        let share = percent(law.share(counts[1], Term::is_overhead));
        let text = format!("it takes {share} of the time on {most} workers, and {bound}");
        return ("overhead", format!("Overhead such as communication or contention limits it: {text}.{caveat}"));
    }
    let share = percent(law.share(counts[0], |term| term == Term::Constant));
    let text = match (model.fastest_workers.filter(|_| law.terms.len() > 1), rivals) {
        (Some(_), _) => format!("and overhead grows with the workers, so {bound}.{caveat}"),
        (None, Some(rivals)) if rivals.has_grown(HORIZON * counts[1]) > 1.0 - LIKELY => {
            format!("so {bound}. The runs cannot rule out an overhead that would make it peak well below that.")
        }
        _ => format!("so {bound}."),
    };
    ("serial", format!("Serial work limits it: {share} of the time does not divide, {text}"))
}

/// What weakens the series' conclusions.
pub(super) fn warnings(series: &Series, noise: Option<f64>, cores: Option<u64>) -> Vec<Message> {
    let (points, model, mut warnings) = (&series.points, &series.model, Vec::new());
    let (fewest, most) = (points[0].workers, points[points.len() - 1].workers);
    if fewest > 1 {
        warnings.push(format!(
            "there is no one-worker baseline, so speed-ups and fractions are relative to the smallest count, {fewest} workers"
        ).into());
    }
    if points.len() == 2 {
        warnings.push("too few points to check the fit: 2 counts of workers were measured, and 4 are better".into());
    }
    if let Some(cores) = cores.filter(|&cores| most > cores) {
        warnings.push(format!(
            "{most} workers are more than the {cores} cores of this machine; unless they ran elsewhere, they took turns"
        ).into());
    }
    if model.superlinear {
        let from = model.fitted_from;
        warnings.push(format!(
            "the speed-up is superlinear, which Amdahl's law cannot describe; predictions use only the timings from {from} workers on, and may be too hopeful"
        ).into());
    }
    if !model.weak && points.len() > 2 && points.windows(2).all(|pair| pair[1].seconds > pair[0].seconds) {
        warnings
            .push(message!("the time rises with the workers; if the work grew with them too, add ", option("weak")));
    }
    if let Some(noise) = noise.filter(|noise| *noise > 0.1) {
        warnings.push(
            format!("the timings are noisy, to about {}; repeat them more, or on a quieter machine", percent(noise))
                .into(),
        );
    } else if model.error > 0.1 {
        warnings
            .push(format!("no law fits well: the best misses the timings by about {}", percent(model.error)).into());
    }
    for far in series.predictions.iter().filter(|prediction| prediction.far) {
        warnings.push(format!(
            "{} workers is a far extrapolation from {fewest} to {most}; limits that have not shown yet are not in it",
            far.workers
        ).into());
    }
    warnings
}

//! A series in plain words.

use paceline_message::{Message, message, option};

use super::law::{Law, Term};
use super::{Model, Point, Series};

/// Above this efficiency, nothing is said to limit a program.
const EFFICIENT: f64 = 0.9;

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
pub(super) fn of(points: &[Point], model: &Model, law: &Law, cores: Option<u64>) -> (&'static str, String) {
    let last = &points[points.len() - 1];
    let (most, efficiency) = (last.workers, percent(last.efficiency));
    let (exchanging, waiting) = (last.communication.unwrap_or(0.0), last.waiting.unwrap_or(0.0));
    let serial = if model.weak { 0.0 } else { law.share(most as f64, |term| term == Term::Constant) };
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
    } else if law.share(most as f64, Term::is_overhead) > serial {
        let share = percent(law.share(most as f64, Term::is_overhead));
        let turn = model.fastest_workers.map_or_else(String::new, |at| format!(", and more than {at} would be slower"));
        let text = format!("it takes {share} of the time on {most} workers{turn}");
        ("overhead", format!("Overhead such as communication or contention limits it: {text}."))
    } else if let Some(bound) = model.amdahl.most_speedup.filter(|_| model.amdahl.low > 0.0 || serial > 0.0) {
        let (share, bound) = (percent(model.amdahl.serial_fraction), short(bound));
        let text =
            format!("{share} of the time does not divide, so no number of workers gives a speed-up above {bound}");
        ("serial", format!("Serial work limits it: {text}."))
    } else {
        (
            "unclear",
            format!("The efficiency is {efficiency} on {most} workers, but the timings are too uneven to say why."),
        )
    }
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

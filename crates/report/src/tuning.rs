//! What a search found: as a page, as tables for the terminal, and as JSON.

use paceline_job::Error;
use paceline_tune::{Found, Parameters, Tuned, spelled};

use super::page::{Bar, Page, Section};
use super::plot::{Axis, Plot, Point, Scale, Series};
use super::{Answer, Grid, Report, counted, figure, percent};

/// A page lists at most this many trials.
const MOST_LISTED: usize = 2000;

/// A terminal shows this many of the best.
const MOST_PRINTED: usize = 8;

/// Such as `threads=4 codec=lz4`.
fn setting(parameters: &Parameters) -> String {
    let words: Vec<String> = parameters.iter().map(|(name, value)| format!("{name}={}", spelled(value))).collect();
    if words.is_empty() { "the defaults".into() } else { words.join(" ") }
}

/// What must be said before any figure, since the best of many trials always looks like a gain.
fn caution(found: &Found) -> Option<&'static str> {
    let is_baseline = found.best()?.trial == found.baseline_trial?;
    (!found.beats_baseline()?).then_some(match is_baseline || found.is_exact {
        true => "Nothing beat the baseline.",
        false => "Nothing beat the baseline by more than the noise. Keep it, or measure with more repeats.",
    })
}

/// The summary, each line under its name.
pub fn facts(found: &Found) -> Vec<(&'static str, String)> {
    let (objective, mut facts) = (&found.goal.objective, Vec::new());
    let mut trials = format!("{} by {}", counted(found.trials.len() as u64, "trial"), found.strategy);
    trials.extend((found.resumed > 0).then(|| format!(", {} from the journal", found.resumed)));
    let lost = found.trials.iter().filter(|trial| trial.outcome.valid().is_none()).count();
    trials.extend((lost > 0).then(|| format!("; {lost} failed, were stopped or broke a limit")));
    facts.push(("search", trials));
    let Some(best) = found.best() else { return facts };
    facts.push(("best", setting(&best.parameters)));
    let repeats =
        if best.values.len() > 1 { format!(", the median of {} repeats", best.values.len()) } else { String::new() };
    let amount = |value: f64| format!("{} {}", figure(value), found.unit()).trim_end().to_owned();
    facts.push(("value", format!("{objective} {} from trial {}{repeats}", amount(best.value), best.trial)));
    if let Some(baseline) = found.baseline() {
        let change = Some(100.0 * (best.value - baseline) / baseline.abs())
            .filter(|change| change.is_finite() && found.beats_baseline() != Some(false));
        let doubt = if found.beats_baseline().is_none() { ", which no repeats have confirmed" } else { "" };
        let change = change.map_or_else(String::new, |change| format!(", so the best is {change:+.1}%{doubt}"));
        facts.push(("baseline", amount(baseline) + &change));
    }
    let trials_where = |worse: bool| {
        let numbers = found
            .contenders
            .iter()
            .filter(|finalist| finalist.worse == Some(worse))
            .map(|finalist| finalist.trial.to_string());
        numbers.reduce(|a, b| format!("{a}, {b}"))
    };
    facts.extend(trials_where(true).map(|trials| ("really better", format!("than trial {trials}"))));
    facts.extend(trials_where(false).map(|trials| ("within noise", format!("of trial {trials}"))));
    facts
}

/// The trials with these indices, with a column for each parameter.
fn trials(found: &Found, indices: impl IntoIterator<Item = usize>) -> Grid {
    let names = || found.effects.iter().map(|effect| effect.parameter.as_str());
    let mut grid = Grid::new(["trial", &found.goal.objective].into_iter().chain(names()).chain(["status"]));
    for index in indices {
        let (parameters, outcome) = (&found.trials[index].parameters, &found.trials[index].outcome);
        let head = [(index + 1).to_string(), outcome.value.map_or_else(String::new, figure)];
        let values = names().map(|name| parameters.get(name).map_or_else(|| "-".into(), spelled));
        grid.push(head.into_iter().chain(values).chain([outcome.status.to_string()]));
    }
    grid
}

pub(super) fn sections(found: &Found) -> Vec<Section> {
    let (goal, mut sections) = (&found.goal, Vec::new());
    let valid =
        (1..).zip(&found.trials).filter_map(|(number, trial)| Some([f64::from(number), trial.outcome.valid()?]));
    let (dots, mut steps): (Vec<Point>, Vec<Point>) = (valid.collect(), Vec::new());
    for &[number, value] in &dots {
        let before = steps.last().map_or(value, |last| last[1]);
        steps.extend([[number, before], [number, if goal.cost(value) < goal.cost(before) { value } else { before }]]);
    }
    if !dots.is_empty() {
        let values = || dots.iter().map(|dot| dot[1]);
        let (least, most) = (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
        let scale = if least > 0.0 && most > 30.0 * least { Scale::Logarithmic } else { Scale::Linear };
        let axes = [
            Axis::new("trial", Scale::Count, [1.0, found.trials.len() as f64]),
            Axis::new(format!("{} {}", goal.objective, found.unit()).trim(), scale, values().chain(found.baseline())),
        ];
        let guide = found.baseline().iter().flat_map(|&value| axes[0].range().map(|end| [end, value])).collect();
        let mut note = String::from(if found.baseline().is_some() { "The dashed line is the baseline." } else { "" });
        let lost = found.trials.len() - dots.len();
        note.extend(
            (lost > 0)
                .then(|| format!(" Not drawn: {} with no value within the limits.", counted(lost as u64, "trial"))),
        );
        let trials = match dots.len() {
            ..=200 => Series { points: dots.into_iter().map(|dot| (dot, None)).collect(), ..Series::default() },
            _ => Series { cloud: dots, ..Series::default() },
        };
        let series = vec![Series::curve("best so far", steps), Series { name: "trials".into(), ..trials }];
        sections.push(Section::new("Best so far", note.trim()).with_plot(Plot { axes, guide, series }));
    }
    let mut effects: Vec<_> = found.effects.iter().collect();
    effects.sort_by(|a, b| b.importance.total_cmp(&a.importance));
    let bars =
        Bar::scaled(effects.iter().map(|effect| (effect.parameter.clone(), effect.importance)).collect(), percent);
    let doubt = match found.beats_baseline() {
        Some(false) => "Nothing beat the baseline, so this may all be noise.",
        _ => "It is rough while the trials are few.",
    };
    let note = format!("Each one's share of an additive model of how the trials rank. {doubt}");
    sections.push(Section { bars, ..Section::new("What the parameters do", note) });
    for effect in effects {
        let mut grid = Grid::new([effect.parameter.as_str(), "trials", "best", "median"]);
        for level in &effect.levels {
            let [best, median] = [level.best, level.median].map(|value| value.map_or_else(String::new, figure));
            grid.push([level.values.clone(), level.trials.to_string(), best, median]);
        }
        sections.push(Section {
            table: grid.0,
            ..Section::new(
                format!("Effect of {}", effect.parameter),
                format!("{} by {}", goal.objective, effect.parameter),
            )
        });
    }
    let mut listed = trials(found, 0..found.trials.len().min(MOST_LISTED));
    let notes = ["note"].into_iter().chain(found.trials.iter().map(|trial| trial.outcome.note.as_str()));
    listed.0.iter_mut().zip(notes).for_each(|(row, note)| row.push(format!("{note:.90}")));
    let note =
        if found.trials.len() > MOST_LISTED { format!("The first {MOST_LISTED}.") } else { "In the order run.".into() };
    sections.push(Section { table: listed.without_empty_columns().0, ..Section::new("Trials", note) });
    sections
}

#[doc(hidden)]
impl Answer {
    /// About a search of what is called `subject`.
    pub fn of_tuning(subject: String, tuned: Tuned) -> Self {
        let (found, mut answer) = (&tuned.0, Self::warning(tuned.0.warnings.clone()));
        let cost =
            |index: &usize| found.trials[*index].outcome.valid().map_or(f64::INFINITY, |value| found.goal.cost(value));
        let mut order: Vec<usize> = (0..found.trials.len()).collect();
        order.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        if let Some(caution) = caution(found) {
            answer.text(caution);
            answer.text("");
        }
        answer.grid(&trials(found, order.into_iter().take(MOST_PRINTED)));
        answer.text("");
        facts(found).into_iter().for_each(|(name, text)| answer.line(name, text));
        answer.fields(&tuned);
        found.failure().into_iter().for_each(|cause| answer.fail(Error::data(cause)));
        answer.with_page(move || Report::of_tuning(&subject, &tuned.0))
    }
}

impl Report {
    /// About a search.
    fn of_tuning(subject: &str, found: &Found) -> Self {
        let (title, warnings) = (format!("Tuning of {subject}"), found.warnings.clone());
        let facts =
            caution(found).map(|caution| ("verdict", caution.to_owned())).into_iter().chain(facts(found)).collect();
        Self(Page { title, facts, warnings, sections: sections(found), ..Page::default() })
    }
}

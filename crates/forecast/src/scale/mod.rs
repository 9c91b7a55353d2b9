//! How a program's time depends on its number of workers.
//!
//! Timings come from [`Experiment::run`] or [`read`], and [`analyse`] makes one [`Series`] of each problem size.

mod experiment;
mod extrap;
mod law;
mod posterior;
pub(crate) mod readers;
mod rivals;
mod series;
mod size_law;
mod verdict;

use paceline_message::{Message, message, option};
use serde::Serialize;

pub use self::experiment::{Experiment, Finished};
pub use self::readers::{Columns, Timings, is_trace, of_traces, read};
pub use self::series::{Amdahl, Model, Point, Prediction, Series};
pub use self::size_law::{SizeLaw, SizePrediction};
use crate::regression::Fit;
use crate::{Error, Result};

/// The most workers that can be measured or asked about.
pub const MOST_WORKERS: u64 = 1 << 40;

/// One run.
#[derive(Debug, Clone, Default)]
pub struct Timing {
    /// Threads, ranks or nodes.
    pub workers: u64,
    /// The size of the problem, if it varies.
    pub size: Option<f64>,
    /// What else sets the run's series apart.
    pub group: String,
    /// Positive.
    pub seconds: f64,
    /// The share of that which is known to have gone on exchanging.
    pub exchanging: Option<f64>,
    /// The share that went on waiting for the slowest.
    pub waiting: Option<f64>,
}

/// What is asked of the timings.
#[derive(Debug, Clone, Default)]
pub struct Question {
    /// Worker counts to predict.
    pub predict: Vec<u64>,
    /// Sizes to predict, on those counts or else on the measured ones.
    pub sizes: Vec<f64>,
    /// Whether the work grew in proportion to the workers.
    pub weak: bool,
    /// The CPUs that the workers shared, if that is known.
    pub cores: Option<u64>,
}

/// The answer.
#[derive(Debug, Clone, Serialize)]
pub struct Scaling {
    /// By group, and then by ascending size. Never empty.
    pub series: Vec<Series>,
    /// With several sizes, the k for which the time on the fewest workers grows like size^k.
    pub size_exponent: Option<f64>,
    /// With several sizes, each group's law in size and workers.
    pub size_laws: Vec<SizeLaw>,
    /// Where sizes and workers were measured in proportion, the weak scaling along the longest such line.
    pub weak: Option<Series>,
    /// What the user should know.
    #[serde(skip)]
    pub warnings: Vec<Message>,
}

impl Question {
    /// Refuses what no timings could answer.
    pub fn check(&self) -> Result<()> {
        match self.sizes.iter().find(|size| !(1e-30..1e30).contains(*size)) {
            Some(size) => Err(Error::Usage(message!(option("predict-sizes"), " takes positive numbers, not {size}"))),
            None => check_workers("predict", &self.predict),
        }
    }
}

/// Works out and fits every series.
pub fn analyse(Timings { mut runs, mut warnings }: Timings, question: &Question) -> Result<Scaling> {
    question.check()?;
    let weak = diagonal(&runs);
    // Each size on its own count of workers can only have been meant as weak scaling.
    let is_paired = weak.len() == runs.len() && !runs.is_empty();
    if is_paired && !question.weak {
        warnings.push("the size grows in proportion to the workers, so this is read as weak scaling".into());
    }
    let question = &Question { weak: question.weak || is_paired, ..question.clone() };
    if is_paired {
        runs.clone_from(&weak);
    }
    runs.sort_by(|a, b| a.group.cmp(&b.group).then(a.size.unwrap_or(0.0).total_cmp(&b.size.unwrap_or(0.0))));
    let groups: Vec<&[Timing]> = runs.chunk_by(|a, b| a.group == b.group && a.size == b.size).collect();
    let mut series = Vec::new();
    let mut remarks: Vec<(Message, Vec<String>)> = Vec::new();
    for runs in &groups {
        let mut found_here = Vec::new();
        match Series::of(runs, question, &mut found_here) {
            Some(found) => series.push(found),
            None => found_here.push("only one count of workers was measured, so it is left out".into()),
        }
        for remark in found_here {
            let name = series::name(&runs[0]);
            match remarks.iter_mut().find(|(known, _)| *known == remark) {
                Some((_, names)) => names.push(name),
                None => remarks.push((remark, vec![name])),
            }
        }
    }
    if series.is_empty() {
        let cause = warnings.first().map_or_else(Message::default, |first| message!("; ", first.clone()));
        return Err(Error::Data(message!(
            "too few points: scaling needs timings of one problem on at least 2 counts of workers, and 4 are better",
            cause
        )));
    }
    warnings.extend(remarks.into_iter().map(|(remark, names)| match names.len() {
        count if count == groups.len() => remark,
        1 => message!(names[0].as_str(), ": ", remark),
        count => message!(format!("{} and {} more: ", names[0], count - 1), remark),
    }));
    let size_laws = size_laws(&runs, question, &mut warnings)?;
    let alike = series
        .iter()
        .filter(|other| other.group == series[0].group && other.points[0].workers == series[0].points[0].workers);
    let growth = Fit::line(alike.filter_map(|other| Some((other.size?.ln(), other.points[0].seconds.ln()))));
    let along = Question { weak: true, ..question.clone() };
    let weak = Series::of(&weak, &along, &mut Vec::new()).filter(|_| !question.weak);
    Ok(Scaling { series, size_exponent: growth.map(|(_, slope)| slope), size_laws, weak, warnings })
}

/// The runs are sorted by group.
fn size_laws(runs: &[Timing], question: &Question, warnings: &mut Vec<Message>) -> Result<Vec<SizeLaw>> {
    let groups = || runs.chunk_by(|a, b| a.group == b.group);
    let laws: Vec<SizeLaw> = groups().filter_map(|runs| SizeLaw::of(runs, question)).collect();
    if question.sizes.is_empty() {
        return Ok(laws);
    }
    let needs = message!(
        option("predict-sizes"),
        " needs at least 4 timings, over 2 sizes and 2 counts of workers that vary apart"
    );
    match groups().count() - laws.len() {
        0 => {}
        _ if laws.is_empty() => return Err(Error::Data(needs)),
        lacking => warnings.push(message!(needs, ", which {lacking} of the groups lack")),
    }
    if laws.iter().flat_map(|law| &law.predictions).any(|prediction| prediction.far) {
        warnings
            .push("some sizes are far extrapolations; a cache or a memory that they outgrow is not in the law".into());
    }
    if let Some(law) = laws.iter().find(|law| law.error > 0.1) {
        warnings.push(format!("no law in size fits well: the best misses by about {:.0}%", 100.0 * law.error).into());
    }
    Ok(laws)
}

/// The runs that have the commonest size for each worker, without their sizes, if they span several counts.
fn diagonal(runs: &[Timing]) -> Vec<Timing> {
    if runs.iter().any(|run| run.group != runs[0].group || run.size.is_none()) {
        return Vec::new();
    }
    let share = |run: &Timing| run.size.unwrap_or(0.0) / run.workers as f64;
    let mut sorted = runs.to_vec();
    sorted.sort_by(|a, b| share(a).total_cmp(&share(b)));
    let counts = |line: &[Timing]| line.iter().map(|run| run.workers).collect::<std::collections::BTreeSet<_>>().len();
    let lines = sorted.chunk_by(|a, b| share(b) <= share(a) * (1.0 + 1e-9));
    let longest = lines.filter(|line| counts(line) > 1).max_by_key(|line| counts(line)).unwrap_or_default();
    longest.iter().map(|run| Timing { size: None, ..run.clone() }).collect()
}

fn check_workers(name: &str, counts: &[u64]) -> Result<()> {
    match counts.iter().find(|count| !(1..=MOST_WORKERS).contains(count)) {
        Some(count) => Err(Error::Usage(message!(option(name), " takes counts from 1 to {MOST_WORKERS}, not {count}"))),
        None => Ok(()),
    }
}

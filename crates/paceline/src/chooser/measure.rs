//! Timing every schedule on synthetic graphs, for the chooser to learn from. All runs take one thread, since the choice
//! must not depend on threads, and are timed by that thread's CPU clock.

use std::path::Path;

use paceline_belief::pairwise::{Backend, Cpu};
use paceline_belief::schedule::{Limits, Schedule};
use paceline_belief::synthetic::{Family, Recipe};
use paceline_belief::{Problem, TRAITS, traits};
use paceline_job::{Context, Result};
use paceline_runtime::random::Stream;
use paceline_runtime::{Alone, Cancel, Progress, Worker};
use paceline_table::{OutputColumn, write_table};

/// A schedule counts as a good choice if it takes at most this many times the fastest one's seconds.
const NEAR: f64 = 1.1;

/// A run is given up once it has taken this many times the fastest so far.
const HOPELESS: f64 = 1.6;
/// And in any case after this long, which only a run that is not converging takes.
const MOST_SECONDS: f64 = 0.5;

/// One graph's runs.
#[derive(Debug, Clone)]
pub struct Timing {
    /// What kind of graph it is.
    pub family: Family,
    /// What the chooser knows of it.
    pub traits: [f64; TRAITS.len()],
    /// Each schedule's seconds from the graph in memory to its marginals; infinite if it was given up.
    pub seconds: [f64; Schedule::ALL.len()],
}

/// The graphs on which some schedule converged.
#[derive(Debug, Clone)]
pub struct Measured(pub Vec<Timing>);

impl Timing {
    /// The winner.
    pub fn fastest(&self) -> Schedule {
        Schedule::ALL
            .into_iter()
            .reduce(|a, b| if self.seconds[b as usize] < self.seconds[a as usize] { b } else { a })
            .unwrap_or(Schedule::Node)
    }

    /// Whether a schedule is within 10% of the winner.
    pub fn is_near(&self, schedule: Schedule) -> bool {
        self.seconds[schedule as usize] <= NEAR * self.seconds[self.fastest() as usize]
    }
}

impl Measured {
    /// Writes a row for each graph.
    pub fn save(&self, path: &Path) -> Result<()> {
        let numbers = |name: &str, of: &dyn Fn(&Timing) -> f64| {
            (name.to_owned(), OutputColumn::Numbers(self.0.iter().map(of).collect()))
        };
        let values = Family::ALL.map(|family| format!("{family:?}").to_lowercase()).into();
        let mut columns = vec![(
            "family".to_owned(),
            OutputColumn::Labels { codes: self.0.iter().map(|timing| timing.family as u32).collect(), values },
        )];
        columns.extend(TRAITS.iter().enumerate().map(|(index, name)| numbers(name, &|timing| timing.traits[index])));
        let finite = |seconds: f64| if seconds.is_finite() { seconds } else { f64::NAN };
        columns.extend(
            Schedule::ALL.map(|schedule| numbers(schedule.name(), &|timing| finite(timing.seconds[schedule as usize]))),
        );
        Ok(write_table(path, columns)?)
    }
}

/// Measures graphs of every family in turn, for about this many seconds of CPU time and at least three of each.
pub fn measure(seconds: f64, seed: u64, context: &Context<'_>) -> Result<Measured> {
    Context { threads: Some(1), ..context.alone() }.run(|rank| {
        let (started, mut timings) = (thread_seconds(), Vec::new());
        for (index, family) in (0..).zip(Family::ALL.into_iter().cycle()) {
            let spent = thread_seconds() - started;
            if spent >= seconds && index >= 3 * Family::ALL.len() as u64 {
                break;
            }
            rank.worker.check_cancelled()?;
            rank.worker.report(Progress {
                stage: "measuring",
                done: spent as u64,
                total: seconds as u64,
                metric: None,
            });
            timings.extend(time(family, Stream::new(seed, index, "chooser"), (seconds / 100.0).min(1.0))?);
        }
        Ok(Measured(timings))
    })
}

/// Draws a graph and runs it. `scale` shrinks the graphs for a short measurement.
fn time(family: Family, stream: Stream, scale: f64) -> Result<Option<Timing>> {
    let between = |index: u64, low: f64, high: f64| low * (high / low).powf(stream.uniform(index));
    let (states, is_compact) = ([2, 2, 2, 2, 3, 4, 8, 16][stream.below(0, 8) as usize], stream.below(1, 8) > 0);
    let (own_matrices, edges_per_node) = (stream.below(2, 4) == 0, between(3, 2.0, 10.0) as usize);
    let weight = if is_compact {
        (states / 2 * if own_matrices { 1 + states / 4 } else { 1 }) as f64
    } else {
        8.0 * states as f64
    };
    let recipe = Recipe {
        family,
        nodes: (scale * between(4, 3e4, 3e5) / weight / edges_per_node as f64).max(60.0) as usize,
        edges_per_node,
        states,
        coupling: between(5, 0.03, 2.5) * if stream.below(6, 8) == 0 { -1.0 } else { 1.0 },
        own_matrices,
        informed: if stream.below(7, 2) == 0 { 1.0 } else { between(8, 0.001, 0.3) },
        field: between(9, 0.3, 4.0),
        seed: stream.bits(10),
    };
    let (graph, evidence) = (recipe.build()?, Vec::new());
    let problem =
        Problem { limits: Limits { iterations: 200, ..Limits::default() }, ..Problem::new(&graph, &evidence) };
    let mut timing = Timing { family, traits: traits(&problem), seconds: [f64::INFINITY; Schedule::ALL.len()] };
    TRAITS
        .iter()
        .zip(&mut timing.traits)
        .filter(|(name, _)| **name == "compact")
        .for_each(|(_, value)| *value = is_compact.into());
    // The residual schedule's first iteration alone outlasts a compact kernel's whole run, so it meets only a few of them.
    let skips_residual = is_compact && stream.below(11, 20) > 0;
    for pass in 0..4 {
        for schedule in [Schedule::NodeQueue, Schedule::Node, Schedule::EdgeQueue, Schedule::Edge, Schedule::Residual] {
            let (best, seconds) = (timing.seconds[timing.fastest() as usize], timing.seconds[schedule as usize]);
            let contenders = timing.seconds.iter().filter(|&&other| other <= 1.3 * best).count();
            let is_settled =
                pass > 0 && (seconds > HOPELESS * best || (pass > 1 && (seconds > 1.3 * best || contenders == 1)));
            if !(is_settled || (schedule == Schedule::Residual && skips_residual)) {
                timing.seconds[schedule as usize] =
                    seconds.min(run(&problem, schedule, is_compact.then_some(&Cpu), MOST_SECONDS.min(HOPELESS * best)));
            }
        }
        if timing.seconds.iter().all(|seconds| seconds.is_infinite()) {
            return Ok(None);
        }
    }
    Ok(Some(timing))
}

fn run(problem: &Problem, schedule: Schedule, backend: Option<&dyn Backend>, most_seconds: f64) -> f64 {
    let (started, cancel) = (thread_seconds(), Cancel::default());
    let watch = |_: Progress<'_>| {
        if thread_seconds() - started > most_seconds {
            cancel.cancel();
        }
    };
    match problem.propagate(schedule, backend, &Worker::new(&Alone, cancel.clone()).with_progress(&watch)) {
        Ok(solution) if solution.course.converged => thread_seconds() - started,
        _ => f64::INFINITY,
    }
}

#[cfg(unix)]
fn thread_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + 1e-9 * time.tv_nsec as f64
}

#[cfg(not(unix))]
fn thread_seconds() -> f64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0.0, |time| time.as_secs_f64())
}

//! What to infer, and how.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use paceline_belief::Task;
use paceline_belief::schedule::{Limits, Schedule};

use crate::{Error, Result};

/// A way to infer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Method {
    /// `Exact` where that is cheap, and else `Loopy`.
    #[default]
    Auto,
    /// Belief propagation by node: one colour of nodes after another.
    Node,
    /// Belief propagation by edge: every message at once.
    Edge,
    /// As `Node`, but only the nodes whose inputs have changed.
    NodeQueue,
    /// As `Edge`, but only the messages whose inputs have changed.
    EdgeQueue,
    /// One message at a time, always the one that would change most.
    Residual,
    /// The best answer of several schedules for a small model, and the schedule that should be fastest for a large one.
    Loopy,
    /// Elimination on a junction tree.
    Exact,
}

impl Method {
    const ALL: [Self; 8] = [
        Self::Auto,
        Self::Node,
        Self::Edge,
        Self::NodeQueue,
        Self::EdgeQueue,
        Self::Residual,
        Self::Loopy,
        Self::Exact,
    ];

    pub(super) fn schedule(self) -> Option<Schedule> {
        Schedule::ALL.into_iter().find(|&schedule| Self::from(schedule) == self)
    }
}

#[doc(hidden)]
impl From<Schedule> for Method {
    fn from(schedule: Schedule) -> Self {
        Self::ALL[1 + schedule as usize]
    }
}

impl fmt::Display for Method {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match (self, self.schedule()) {
            (_, Some(schedule)) => schedule.name(),
            (Self::Loopy, _) => "loopy",
            (Self::Exact, _) => "exact",
            _ => "auto",
        })
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().to_lowercase().replace('_', "-");
        Self::ALL.into_iter().find(|method| method.to_string() == name).ok_or_else(|| {
            Error::usage(format!(
                "--method takes {}, not `{text:.40}`",
                Self::ALL.map(|method| method.to_string()).join(", ")
            ))
        })
    }
}

/// Reads what `--task` names, or what the UAI competitions call it.
pub fn parse_task(text: &str) -> Result<Task> {
    match text.trim().to_lowercase().as_str() {
        "marginals" | "mar" => Ok(Task::Marginals),
        "map" | "mpe" => Ok(Task::Map),
        "logz" | "pr" => Ok(Task::LogZ),
        _ => Err(Error::usage(format!("--task takes marginals, map or logz, not `{text:.40}`"))),
    }
}

/// What `--task` calls it.
pub fn task_name(task: Task) -> &'static str {
    match task {
        Task::Map => "map",
        Task::LogZ => "logz",
        _ => "marginals",
    }
}

/// Reads a size such as `500MB` or `2 GiB`.
pub fn parse_bytes(text: &str) -> Result<u64> {
    let lowered = text.trim().to_lowercase();
    let (number, unit) = lowered.split_at(lowered.trim_end_matches(char::is_alphabetic).len());
    let base: f64 = if unit.contains('i') { 1024.0 } else { 1000.0 };
    let power =
        ["", "k", "m", "g", "t"].iter().position(|prefix| *prefix == unit.trim_end_matches('b').trim_end_matches('i'));
    let bytes = number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * base.powi(power as i32));
    let wrong = || Error::usage(format!("--memory takes a size such as 500MB or 4GB, not `{text:.40}`"));
    bytes.filter(|bytes| (1.0..1e18).contains(bytes)).map(|bytes| bytes as u64).ok_or_else(wrong)
}

/// What to infer, and how.
#[derive(Debug, Clone)]
pub struct Settings {
    /// What to find.
    pub task: Task,
    /// How.
    pub method: Method,
    /// When belief propagation stops.
    pub limits: Limits,
    /// The bytes that exact elimination's tables may take.
    pub memory: u64,
    /// A forest to choose the schedule with, instead of the shipped one.
    pub chooser: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            task: Task::Marginals,
            method: Method::Auto,
            limits: Limits::default(),
            memory: 1_000_000_000,
            chooser: None,
        }
    }
}

impl Settings {
    pub(super) fn check(&self) -> Result<()> {
        let Limits { damping, tolerance, iterations } = self.limits;
        let problem = match damping {
            Some(damping) if !(0.0..1.0).contains(&damping) => {
                format!("--damping must be at least 0 and below 1, not {damping}")
            }
            _ if !(0.0..1.0).contains(&tolerance) => {
                format!("--tolerance must be at least 0 and below 1, not {tolerance}")
            }
            _ if iterations == 0 => "--iterations must be at least 1, not 0".to_owned(),
            _ => return Ok(()),
        };
        Err(Error::usage(problem))
    }
}

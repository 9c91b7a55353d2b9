//! The options of inference, each declared once.

use std::path::PathBuf;

use paceline_belief::schedule::{Limits, Schedule};
use paceline_job::{Error, Result, choices, declare_options, message, option};

/// Calls `$then!` with the table of options, after any other tokens.
#[macro_export]
macro_rules! inference_options {
    ($then:ident $($head:tt)*) => {
        $then! {
            $($head)*
            /// What to find. Default: marginals.
            task "task" "TASK": value(Task) [] {};
            /// Answer for these variables only.
            query "query" "VARIABLE,VARIABLE": list(String) [] {};
            /// Give the joint table of the variables in the query.
            joint "joint" "": switch(bool) [] {};
            /// How to find it. Default: auto.
            method "method" "METHOD": value(Method) [] {};
            /// The share of the old message in each new one. Default: 0, and 0.5 once progress stalls.
            damping "damping" "X": value(f64) [] {0.0..1.0, "at least 0 and below 1"};
            /// Stop when no message changes by more; 0 runs every iteration. Default: 1e-6.
            tolerance "tolerance" "X": value(f64) [] {0.0..1.0, "at least 0 and below 1"};
            /// The most iterations. Default: 1000.
            iterations "iterations" "N": value(u64) [] {1.., "at least 1"};
            /// The most bytes that the tables of elimination may take. Default: 1GB.
            memory "memory" "SIZE": size(u64) [] {};
            /// A forest from `paceline chooser` to pick the method with.
            chooser "chooser" "FILE": text(PathBuf) [] {};
        }
    };
}

inference_options!(declare_options);

choices! {
    /// What to find. The other spellings are those of the UAI competitions.
    #[derive(Default)]
    Task {
        /// Each variable's distribution, and log Z.
        #[default]
        Marginals "marginals" | "mar",
        /// The most probable assignment of all variables.
        Map "map" | "mpe",
        /// Log Z alone. In a Bayesian network, Z is the probability of the evidence.
        LogZ "logz" | "pr",
    }
}

choices! {
    /// A way to infer.
    #[derive(Default)]
    Method {
        /// The most accurate answer within the memory and some seconds of work.
        #[default]
        Auto "auto",
        /// Belief propagation by node: one colour of nodes after another.
        Node "node",
        /// Belief propagation by edge: every message at once.
        Edge "edge",
        /// As `Node`, but only the nodes whose inputs have changed.
        NodeQueue "node-queue",
        /// As `Edge`, but only the messages whose inputs have changed.
        EdgeQueue "edge-queue",
        /// One message at a time, always the one that would change most.
        Residual "residual",
        /// The best answer of several schedules for a small model, and the schedule that should be fastest for a large one.
        Loopy "loopy",
        /// Elimination on a junction tree.
        Exact "exact",
        /// Exact elimination for each assignment of a few variables, which trades time for memory.
        Cutset "cutset",
        /// Iterative join-graph propagation among mini-buckets that fit the memory.
        JoinGraph "join-graph",
        /// Particles, or for an assignment a beam, guided by weighted mini-buckets that fit the memory.
        MiniBucket "mini-bucket",
    }
}

impl Method {
    /// The schedule that it names, if it names one.
    #[doc(hidden)]
    pub fn schedule(self) -> Option<Schedule> {
        Schedule::ALL.into_iter().find(|&schedule| Self::from(schedule) == self)
    }
}

#[doc(hidden)]
impl From<Schedule> for Method {
    fn from(schedule: Schedule) -> Self {
        [Self::Node, Self::Edge, Self::NodeQueue, Self::EdgeQueue, Self::Residual][schedule as usize]
    }
}

#[doc(hidden)]
impl From<Task> for paceline_belief::Task {
    fn from(task: Task) -> Self {
        match task {
            Task::Marginals => Self::Marginals,
            Task::Map => Self::Map,
            Task::LogZ => Self::LogZ,
        }
    }
}

/// The options with their defaults filled in.
#[derive(Debug, Clone)]
pub struct Settings {
    /// What to find.
    pub task: Task,
    /// The names of the variables to answer for; none for all.
    pub query: Vec<String>,
    /// Whether their joint table is wanted.
    pub joint: bool,
    /// How.
    pub method: Method,
    /// When belief propagation stops.
    pub limits: Limits,
    /// The bytes that exact elimination's tables may take.
    pub memory: u64,
    /// A forest to choose the schedule with, instead of the shipped one.
    pub chooser: Option<PathBuf>,
}

impl Options {
    /// Checks them, and fills in the defaults.
    pub fn settings(&self) -> Result<Settings> {
        self.check_for("", "inference".into())?;
        if self.joint && (self.query.is_empty() || self.task.unwrap_or_default() != Task::Marginals) {
            return Err(Error::usage(message!(
                option("joint"),
                " needs ",
                option("query"),
                ", and the task `marginals`"
            )));
        }
        let usual = Limits::default();
        Ok(Settings {
            task: self.task.unwrap_or_default(),
            query: self.query.clone(),
            joint: self.joint,
            method: self.method.unwrap_or_default(),
            limits: Limits {
                damping: self.damping,
                tolerance: self.tolerance.unwrap_or(usual.tolerance),
                iterations: self.iterations.unwrap_or(usual.iterations),
            },
            memory: self.memory.unwrap_or(1_000_000_000),
            chooser: self.chooser.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_help_states_the_defaults() {
        let help = |flag| Options::DECLARATIONS.iter().find(|declared| declared.flag == flag).unwrap().help;
        let Limits { tolerance, iterations, .. } = Options::default().settings().unwrap().limits;
        assert!(help("tolerance").ends_with(&format!("Default: {tolerance:e}.")));
        assert!(help("iterations").ends_with(&format!("Default: {iterations}.")));
    }
}

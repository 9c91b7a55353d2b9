//! The one loop of belief propagation, and the seam through which kernels plug into it.

use paceline_runtime::{Cost, Progress, Worker};

use crate::Result;

/// An order in which to update messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Schedule {
    /// One colour of nodes after another. A node sees what the colours before it sent in the same iteration.
    Node,
    /// Every message at once, from those of the iteration before.
    Edge,
    /// As `Node`, but only the nodes whose inputs have changed.
    NodeQueue,
    /// As `Edge`, but only the messages whose inputs have changed.
    EdgeQueue,
    /// One message at a time, always the one that would change most.
    Residual,
}

impl Schedule {
    /// Every schedule.
    pub const ALL: [Self; 5] = [Self::Node, Self::Edge, Self::NodeQueue, Self::EdgeQueue, Self::Residual];

    /// What `--method` calls it.
    pub fn name(self) -> &'static str {
        ["node", "edge", "node-queue", "edge-queue", "residual"][self as usize]
    }

    /// Whether its unit of work is a node.
    pub fn is_by_node(self) -> bool {
        matches!(self, Self::Node | Self::NodeQueue)
    }

    /// Whether it passes over what has not changed.
    pub fn has_queue(self) -> bool {
        !matches!(self, Self::Node | Self::Edge)
    }
}

/// When to stop, and how far to step.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The share of the old message in the new one. If absent, 0 until progress stalls and then a half.
    pub damping: Option<f64>,
    /// The run has converged when no message would change by more.
    pub tolerance: f64,
    /// The most iterations.
    pub iterations: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { damping: None, tolerance: 1e-6, iterations: 1000 }
    }
}

/// What a kernel needs to know of a run.
#[derive(Debug, Clone, Copy)]
pub struct Rules {
    /// The order of updates.
    pub schedule: Schedule,
    /// Max-product instead of sum-product.
    pub maximise: bool,
    /// A greater change puts the receiver in the queue.
    pub tolerance: f64,
}

/// What an iteration did.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Tally {
    /// The directed messages computed.
    pub updates: u64,
    /// The greatest change, before damping, in any probability of a normalised message.
    pub residual: f64,
}

impl Tally {
    pub(crate) fn and(self, other: Self) -> Self {
        Self { updates: self.updates + other.updates, residual: self.residual.max(other.residual) }
    }
}

/// One rank's messages on some device.
pub trait Kernel {
    /// The stages of an iteration, which is the same number on every rank.
    fn stages(&self) -> usize;

    /// Updates the stage's messages, or those of them that are queued.
    fn update(&mut self, stage: usize, damping: f64) -> Result<()>;

    /// For each rank, the stage's messages that cross to it.
    fn export(&mut self, stage: usize) -> Result<Vec<Vec<u8>>>;

    /// Takes in what each rank exported to this one.
    fn import(&mut self, stage: usize, messages: &[Vec<u8>]) -> Result<()>;

    /// Ends an iteration.
    fn tally(&mut self) -> Result<Tally>;
}

/// How a run went.
#[derive(Debug, Clone, Default)]
pub struct Course {
    /// Each iteration, over all ranks.
    pub iterations: Vec<Tally>,
    /// Whether the last residual is within the tolerance.
    pub converged: bool,
    /// The damping at the end.
    pub damping: f64,
}

impl Course {
    /// All updates.
    pub fn updates(&self) -> u64 {
        self.iterations.iter().map(|tally| tally.updates).sum()
    }

    /// The last residual.
    pub fn residual(&self) -> f64 {
        self.iterations.last().map_or(0.0, |tally| tally.residual)
    }
}

/// Iterates until the messages settle. `cost` states the work in a number of updates.
pub(crate) fn propagate(
    kernel: &mut dyn Kernel,
    schedule: Schedule,
    limits: Limits,
    cost: impl Fn(u64) -> Cost,
    worker: &Worker,
) -> Result<Course> {
    let is_divided = worker.ranks() > 1 && schedule != Schedule::Residual;
    // Updating all at once oscillates readily, and the other orders seldom do.
    let patience = if matches!(schedule, Schedule::Edge | Schedule::EdgeQueue) { 12 } else { 40 };
    let mut course = Course { damping: limits.damping.unwrap_or(0.0), ..Course::default() };
    let (mut lowest, mut lowest_at) = (f64::INFINITY, 0);
    for iteration in 1..=limits.iterations {
        worker.begin_round(iteration);
        let tally = worker.superstep("messages", Cost::default(), || -> Result<Tally> {
            for stage in 0..kernel.stages() {
                kernel.update(stage, course.damping)?;
                if is_divided {
                    let arrived = worker.all_to_all(kernel.export(stage)?)?;
                    kernel.import(stage, &arrived)?;
                }
            }
            let local = kernel.tally()?;
            worker.charge(cost(local.updates));
            if !is_divided {
                return Ok(local);
            }
            let all = worker.all_gather(&[local.updates, local.residual.to_bits()])?;
            Ok(all
                .iter()
                .map(|pair| Tally { updates: pair[0], residual: f64::from_bits(pair[1]) })
                .fold(Tally::default(), Tally::and))
        })?;
        course.iterations.push(tally);
        course.converged = tally.residual <= limits.tolerance;
        let metric = Some(("residual", tally.residual));
        worker.report(Progress { stage: schedule.name(), done: iteration, total: limits.iterations, metric });
        // A tolerance of zero asks for a fixed number of sweeps.
        if course.converged && (limits.tolerance > 0.0 || schedule.has_queue()) {
            break;
        } else if tally.residual < 0.8 * lowest {
            (lowest, lowest_at) = (tally.residual, iteration);
        } else if iteration - lowest_at >= patience {
            course.damping = limits.damping.unwrap_or(0.5);
        }
    }
    Ok(course)
}

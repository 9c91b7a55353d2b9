//! The compact kernels for pairwise graphs: single precision, and one number a message when there are two states.
//!
//! An update has two halves. A node gathers its messages into a belief and divides each out again, which gives its
//! *cavities*; an edge then multiplies a cavity by its matrix. Division is safe because no matrix has a zero.

mod cpu;
mod gather;
mod lanes;
mod layout;
mod readout;
mod send;

use paceline_runtime::{Cost, Worker};

pub use self::cpu::Cpu;
pub use self::layout::Layout;
pub use crate::partition::Border;
use crate::schedule::{Kernel, Rules, propagate};
use crate::{PairGraph, Problem, Result, Shape, Solution, Task};

/// The least ratio of two entries of a matrix. It bounds every message, and so keeps all arithmetic within range.
const LEAST_ENTRY: f64 = 1e-10;

/// A device for the compact kernels.
pub trait Backend: Sync {
    /// Takes over `messages`, which are laid out as [`Layout`] says.
    fn load<'a>(&'a self, layout: &'a Layout, messages: Vec<f32>, rules: Rules) -> Result<Box<dyn PairKernel + 'a>>;
}

/// A compact kernel.
pub trait PairKernel: Kernel {
    /// Gives the messages back.
    fn unload(self: Box<Self>) -> Result<Vec<f32>>;
}

pub(crate) fn suits(graph: &PairGraph) -> bool {
    graph.states > 1 && graph.matrices.iter().all(|&entry| entry >= LEAST_ENTRY)
}

pub(crate) fn solve(
    problem: &Problem,
    graph: &PairGraph,
    rules: Rules,
    backend: &dyn Backend,
    worker: &Worker,
) -> Result<Solution> {
    let shape = Shape { is_compact: true, ..Shape::of(problem.graph) };
    let layout = worker
        .superstep("layout", shape.layout_cost(), || Layout::new(graph, problem.evidence, rules.schedule, worker))?;
    let mut kernel = worker.superstep("layout", Cost::default(), || {
        backend.load(&layout, layout.first_messages(graph, problem.start), rules)
    })?;
    let course = propagate(&mut *kernel, rules.schedule, problem.limits, |updates| shape.update_cost(updates), worker)?;
    worker.superstep("beliefs", shape.update_cost(2 * layout.slots() as u64), || {
        let messages = kernel.unload()?;
        let kept = (problem.keep_messages && worker.ranks() == 1).then(|| layout.last_messages(graph, &messages));
        let mut solution = Solution { schedule: Some(rules.schedule), course, messages: kept, ..Solution::default() };
        let (beliefs, log_z) = readout::beliefs(&layout, &messages, worker)?;
        if problem.task == Task::Map {
            let local = readout::decode(&layout, &messages, &beliefs);
            solution.assignment = readout::on_first_rank(layout.in_graph_order(local, 1), worker)?;
            return Ok(solution);
        }
        drop(messages);
        let mut log_z = [log_z + layout.log_scale];
        worker.all_reduce_floats(&mut log_z)?;
        solution.log_value = graph.log_scale + log_z[0];
        if problem.task == Task::Marginals {
            solution.marginals = readout::on_first_rank(layout.in_graph_order(beliefs, graph.states), worker)?;
        }
        Ok(solution)
    })
}

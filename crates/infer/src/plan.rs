//! Deciding how to solve a problem. Threads and ranks play no part in that, so they cannot change the answer.

use paceline_belief::bounded::{self, Budget, Candidates};
use paceline_belief::exact::{Conditioning, Plan};
use paceline_belief::pairwise::{Backend, Cpu};
use paceline_belief::schedule::Schedule;
use paceline_belief::{Graph, Model, Origin, Problem, Reduced, Shape, Solution, Task, traits};
use paceline_gpu::Size;
use paceline_job::devices::{Device, DeviceChoice, Workload};
use paceline_job::memory::Room;
use paceline_job::{Error, Message, Rank, Result, counted, message, option};
use paceline_runtime::Cost;

use crate::{Chooser, Method, Settings};

/// The most entries of cliques that `auto` takes for cheap: some seconds of one thread.
pub const CHEAP_WORK: f64 = 1e9;
/// The most that conditioning takes on when it is asked for by name: some hours.
const MOST_CUTSET_WORK: f64 = 1e13;

/// Whether a model is small enough to try several schedules on.
fn is_small(shape: &Shape) -> bool {
    shape.messages <= 10_000 && shape.work <= 400_000
}

/// Whether looking for an order of elimination is worth its time, which on a large graph with many loops it never is.
pub fn may_be_exact(shape: &Shape) -> bool {
    let loops = shape.messages.saturating_sub(shape.factors + shape.variables);
    loops <= 8_000 && shape.messages <= 400_000
}

/// Opens the card that was named, if one was. Its absence is an error, whatever the method.
pub fn named_card(choice: &DeviceChoice, rank: &Rank<'_>, warnings: &mut Vec<Message>) -> Result<Option<Device>> {
    let is_named = !matches!(choice, DeviceChoice::Auto | DeviceChoice::Cpu);
    is_named.then(|| rank.device(Workload { thread_seconds: 0.0, bytes: 0 }, warnings)).transpose()
}

pub fn ran_on_cpu(choice: &DeviceChoice, why: Message) -> Message {
    message!(format!("this ran on the CPU and not on {choice}: "), why)
}

/// An answer, and what is known about it.
pub struct Outcome {
    pub solution: Solution,
    pub device: Device,
    pub is_exact: bool,
    /// What exact elimination's tables need, if an order was found.
    pub exact_bytes: Option<f64>,
}

pub struct Planner<'a> {
    pub problem: Problem<'a>,
    pub model: &'a Model,
    pub settings: &'a Settings,
    pub choice: &'a DeviceChoice,
    pub rank: &'a Rank<'a>,
    /// Set when the error is that the evidence is impossible.
    pub is_impossible: std::cell::Cell<bool>,
}

impl Planner<'_> {
    /// Solves the problem by the method that was named, or else by the most accurate one that is affordable.
    pub fn solve(&self, warnings: &mut Vec<Message>) -> Result<Outcome> {
        let named = named_card(self.choice, self.rank, warnings)?;
        let is_named = named.is_some();
        let (eliminated, exact_bytes) = self.eliminate(is_named)?;
        let (solution, device) = match eliminated {
            Some(solution) => {
                let why =
                    message!("elimination has no GPU kernel, and only belief propagation on a pairwise graph has");
                warnings.extend(is_named.then(|| ran_on_cpu(self.choice, why)));
                (solution, Device::Cpu)
            }
            None if !self.problem.joint.is_empty() => {
                return Err(Error::data(message!(
                    "belief propagation gives no joint table; ask for ",
                    option("method").with(Method::MiniBucket),
                    ", or raise ",
                    option("memory")
                )));
            }
            None => self.propagate(named, warnings)?,
        };
        let is_settled = solution.course.converged && self.problem.limits.tolerance <= 1e-6;
        let is_exact = match solution.origin {
            Origin::Elimination | Origin::Cutset => true,
            Origin::Propagation => is_settled && self.problem.graph.is_forest(),
            Origin::JoinGraph | Origin::MiniBucket => false,
        };
        if self.problem.task == Task::Map && solution.log_value == f64::NEG_INFINITY {
            return Err(Error::data(message!(
                "no assignment of positive probability was found; check the evidence, or give ",
                option("method").with(Method::Auto),
                " more ",
                option("memory")
            )));
        }
        Ok(Outcome { solution, device, is_exact, exact_bytes })
    }

    /// The answer of the methods that eliminate variables, if one is to give it, and the bytes that exact elimination needs.
    fn eliminate(&self, has_card: bool) -> Result<(Option<Solution>, Option<f64>)> {
        let (problem, Settings { method, memory, .. }, worker) = (&self.problem, self.settings, &self.rank.worker);
        let shape = Shape::of(problem.graph);
        let work = match method {
            Method::Auto if may_be_exact(&shape) => CHEAP_WORK,
            Method::Exact => f64::INFINITY,
            Method::Cutset => MOST_CUTSET_WORK,
            Method::JoinGraph | Method::MiniBucket => 0.0,
            _ => return Ok((None, None)),
        };
        if matches!(method, Method::Auto | Method::Exact) {
            let found = worker.superstep("order", shape.layout_cost(), || Plan::find(problem, *memory, work));
            if let Some(plan) = self.explained(found)? {
                return Ok((Some(self.explained(plan.solve(worker))?), Some(plan.bytes() as f64)));
            }
        }
        let reduced = self.explained(worker.superstep("order", shape.layout_cost(), || Reduced::new(problem)))?;
        let needed = reduced.exact_bytes();
        if *method != Method::Exact || needed.is_some_and(|bytes| bytes <= *memory as f64) {
            let found = worker
                .superstep("order", Cost::default(), || Result::Ok(Conditioning::find(&reduced, *memory, work)))?;
            if let Some(conditioning) = found {
                return Ok((Some(self.explained(conditioning.solve(worker))?), needed));
            }
        }
        // On a large pairwise graph particles die out, and the compact kernels are what is wanted.
        let is_large = shape.messages > 10_000 && matches!(problem.graph, Graph::Pairs(_));
        let candidates = match method {
            Method::Exact | Method::Cutset => return Err(self.out_of_reach(needed)),
            Method::JoinGraph => Candidates::JoinGraph,
            Method::MiniBucket => Candidates::Particles,
            _ if !problem.joint.is_empty() => Candidates::Particles,
            _ if is_large || (has_card && problem.compact().is_some()) => return Ok((None, needed)),
            _ => {
                let loopy = is_small(&shape).then(|| problem.weigh_fixed_points(worker).map(Box::new));
                Candidates::All(self.explained(loopy.transpose())?)
            }
        };
        let budget = Budget { bytes: *memory, work: bounded::SAMPLING_WORK };
        match self.explained(bounded::solve(&reduced, budget, candidates, worker))? {
            None if *method != Method::Auto => Err(self.out_of_reach(None)),
            found => Ok((found, needed)),
        }
    }

    fn out_of_reach(&self, needed: Option<f64>) -> Error {
        let (method, memory) = (self.settings.method, Size(self.settings.memory));
        let name = if method == Method::Exact { "exact elimination".into() } else { format!("the method `{method}`") };
        let about = needed.map_or_else(String::new, |bytes| format!(" (exact takes {})", crate::spell_bytes(bytes)));
        Error::data(message!(
            "{name} needs more than {memory} for this question{about}; raise ",
            option("memory"),
            ", or use ",
            option("method").with(Method::Auto)
        ))
    }

    /// Belief propagation, and what it ran on.
    fn propagate(&self, named: Option<Device>, warnings: &mut Vec<Message>) -> Result<(Solution, Device)> {
        let (problem, method, worker) = (&self.problem, self.settings.method, &self.rank.worker);
        let (shape, is_named) = (Shape::of(problem.graph), named.is_some());
        let mut on_cpu = |solution: paceline_belief::Result<Solution>, why: Message| {
            warnings.extend(is_named.then(|| ran_on_cpu(self.choice, why)));
            Ok((self.explained(solution)?, Device::Cpu))
        };
        let suits_card = method != Method::Residual && problem.compact().is_some();
        let why = message!("the GPU kernels go by node or by edge, over pairwise graphs whose matrices have no zeros");
        let schedule = match method.schedule() {
            Some(schedule) => schedule,
            None if is_small(&shape) && !(is_named && suits_card) => {
                return on_cpu(problem.weigh_fixed_points(worker), why);
            }
            None => worker.superstep("choose", Cost::of(shape.messages, 2, 8), || {
                let candidates = &Schedule::ALL[..if suits_card && is_named { 4 } else { 5 }];
                Chooser::load(self.settings.chooser.as_deref())?.choose(&traits(problem), candidates)
            })?,
        };
        if let Some(room) = Room::shared(worker)?.filter(|_| !is_named) {
            let [bytes, held] = [shape.peak_bytes(schedule, worker.ranks()), shape.model_bytes()];
            let what = format!(
                "passing {} between {}",
                counted(shape.messages, "message"),
                counted(shape.variables, "variable")
            );
            room.require(
                (bytes - held) * self.rank.ranks_in_process as u64,
                &what,
                "use fewer states, or more machines",
            )?;
        }
        if !suits_card || schedule == Schedule::Residual || !(is_named || shape.is_compact) {
            return on_cpu(problem.propagate(schedule, None, worker), why);
        }
        let device = named.map_or_else(|| self.device(&shape, schedule, warnings), Ok)?;
        let backend: &dyn Backend = match &device {
            Device::Cpu => &Cpu,
            Device::Gpu { gpu, .. } => gpu,
        };
        Ok((self.explained(problem.propagate(schedule, Some(backend), worker))?, device))
    }

    fn device(&self, shape: &Shape, schedule: Schedule, warnings: &mut Vec<Message>) -> Result<Device> {
        // A usual run takes about thirty sweeps, at some five operations a nanosecond.
        let (sweeps, ranks) = (self.problem.limits.iterations.min(30) as f64, self.rank.worker.ranks());
        let thread_seconds = 2e-10 * sweeps * shape.iteration_cost().operations as f64 / ranks as f64;
        let device =
            self.rank.device(Workload { thread_seconds, bytes: shape.peak_bytes(schedule, ranks) }, warnings)?;
        if let Device::Gpu { gpu, name } = &device
            && let Err(error) = paceline_gpu::check::quick_beliefs(gpu)
        {
            warnings.push(message!("{name} is not used: ", error.message()));
            return Ok(Device::Cpu);
        }
        Ok(device)
    }

    fn explained<T>(&self, outcome: paceline_belief::Result<T>) -> Result<T> {
        self.is_impossible.set(matches!(outcome, Err(paceline_belief::Error::Impossible(_))));
        outcome.map_err(|error| self.model.explain(error, !self.problem.evidence.is_empty()).into())
    }
}

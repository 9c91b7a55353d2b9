//! Deciding how to solve a problem. Threads and ranks play no part in that, so they cannot change the answer.

use paceline_belief::exact::Plan;
use paceline_belief::pairwise::{Backend, Cpu};
use paceline_belief::schedule::Schedule;
use paceline_belief::{Model, Problem, Shape, Solution, traits};
use paceline_gpu::Size;
use paceline_job::devices::{Device, DeviceChoice, Workload};
use paceline_job::memory::Room;
use paceline_job::{Error, Message, Rank, Result, counted, message, option};
use paceline_runtime::Cost;

use crate::{Chooser, Method, Settings};

/// The most entries of cliques that `auto` takes for cheap: some seconds of one thread.
const CHEAP_WORK: f64 = 1e9;

/// Whether a model is small enough to try several schedules on.
fn is_small(shape: &Shape) -> bool {
    shape.messages <= 10_000 && shape.work <= 400_000
}

/// Whether looking for an order of elimination is worth its time, which on a large graph with many loops it never is.
fn may_be_exact(shape: &Shape) -> bool {
    let loops = shape.messages.saturating_sub(shape.factors + shape.variables);
    loops <= 8_000 && shape.messages <= 400_000
}

pub struct Planner<'a> {
    pub problem: Problem<'a>,
    pub model: &'a Model,
    pub settings: &'a Settings,
    pub choice: &'a DeviceChoice,
    pub rank: &'a Rank<'a>,
}

impl Planner<'_> {
    /// The solution, and what it was computed on.
    pub fn solve(&self, warnings: &mut Vec<Message>) -> Result<(Solution, Device)> {
        let (problem, method, worker) = (&self.problem, self.settings.method, &self.rank.worker);
        let (shape, is_named) =
            (Shape::of(problem.graph), !matches!(self.choice, DeviceChoice::Auto | DeviceChoice::Cpu));
        // A card that was named and is absent is an error, whatever the method.
        let named =
            is_named.then(|| self.rank.device(Workload { thread_seconds: 0.0, bytes: 0 }, warnings)).transpose()?;
        let mut on_cpu = |solution: paceline_belief::Result<Solution>, why: Message| {
            warnings
                .extend(is_named.then(|| message!(format!("this ran on the CPU and not on {}: ", self.choice), why)));
            Ok((self.explained(solution)?, Device::Cpu))
        };
        if method == Method::Exact || (method == Method::Auto && may_be_exact(&shape)) {
            let work = if method == Method::Exact { f64::INFINITY } else { CHEAP_WORK };
            let found =
                worker.superstep("order", shape.layout_cost(), || Plan::find(problem, self.settings.memory, work));
            if let Some(plan) = self.explained(found)? {
                return on_cpu(
                    plan.solve(worker),
                    message!("exact elimination has no GPU kernel; ask for ", option("method").with(Method::Loopy)),
                );
            } else if method == Method::Exact {
                let memory = Size(self.settings.memory);
                return Err(Error::data(message!(
                    "exact elimination needs more than {memory} for this model; raise ",
                    option("memory"),
                    ", or use ",
                    option("method").with(Method::Loopy)
                )));
            }
        }
        let suits_card = method != Method::Residual && problem.compact().is_some();
        let why = message!("the GPU kernels go by node or by edge, over pairwise graphs whose matrices have no zeros");
        let schedule = match method.schedule() {
            Some(schedule) => schedule,
            None if is_small(&shape) && !(is_named && suits_card) => {
                return on_cpu(problem.best_of_schedules(worker), why);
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
        outcome.map_err(|error| self.model.explain(error, !self.problem.evidence.is_empty()).into())
    }
}

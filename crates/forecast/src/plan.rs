//! A job's time under each plan, and choosing among plans.

use serde::Serialize;

use crate::{Error, Profile, Result, Step};

/// An interval of 80% is this many standard deviations to each side.
const EIGHTY_PERCENT: f64 = 1.2816;

/// Standard deviations of the logarithm of a time, from each source of doubt.
mod doubt {
    pub const DRIFT: f64 = 0.15;
    pub const UNMEASURED: f64 = 0.5;
    pub const OTHER_DEVICE: f64 = 0.4;
    pub const EACH_DOUBLING: f64 = 0.1;
    pub const COMMUNICATION: f64 = 0.6;
}

/// Ranks wait for the slowest about this share of their time on two, and more as the root of the doublings.
const USUAL_WAITING: f64 = 0.04;

/// Beyond this many times what was measured, a forecast is marked as far.
const FAR: usize = 4;

/// No more are proposed for their memory's sake.
const MOST_MACHINES: usize = 1 << 16;

/// A way to run a job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Plan {
    /// As `--device` would name it.
    pub device: String,
    /// The threads of each rank.
    pub threads: usize,
    /// The ranks, each with cores of its own.
    pub ranks: usize,
}

/// What a job asks of a machine.
pub trait Demand {
    /// One rank's work, by phase, when there are this many.
    fn work(&self, ranks: usize) -> Vec<Step>;

    /// What a run of the job itself has shown of its time on this many ranks, if there was one.
    fn evidence(&self, ranks: usize) -> Option<Evidence<'_>>;

    /// The ranks on which the work's `seconds_exchanging` were measured, if any were.
    fn exchanges_timed_on(&self) -> Option<usize> {
        None
    }

    /// The fewest ranks that can share its rows, whatever their memory.
    fn fewest_ranks(&self) -> usize {
        1
    }

    /// The most memory that one rank takes, if that is known.
    fn peak_bytes(&self, plan: &Plan) -> Option<u64>;

    /// The standard deviation of the logarithm of the amount of work.
    fn doubt(&self) -> f64;
}

/// A time that comes from measuring the job.
pub struct Evidence<'a> {
    /// The plan that was measured.
    pub plan: &'a Plan,
    /// A rank's seconds of computing on that device and those threads.
    pub seconds: f64,
    /// Its seconds of waiting for others, as a share of those.
    pub waiting: f64,
}

/// Seconds, with an interval of 80%.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Seconds {
    pub total: f64,
    pub compute: f64,
    /// Starting the ranks, exchanging, and waiting for the slowest.
    pub communication: f64,
    pub low: f64,
    pub high: f64,
}

/// The forecast for one plan.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Estimate {
    /// The plan.
    #[serde(flatten)]
    pub plan: Plan,
    /// Its time.
    pub seconds: Seconds,
    /// One rank's memory.
    pub peak_bytes: Option<u64>,
    /// Whether it has far more threads or ranks than were measured.
    pub far: bool,
    /// False if its ranks need more memory than the profile's machine has, or would have too many rows.
    pub can_run: bool,
}

/// The seconds of a rank's exchanges. Those that were `timed` on some ranks keep their pace, and the profile prices the rest.
fn exchanging(work: &[Step], ranks: usize, timed: Option<usize>, profile: &Profile) -> f64 {
    let of_step = |step: &Step| match timed.filter(|_| step.seconds_exchanging > 0.0) {
        Some(timed) if timed == ranks => step.seconds_exchanging,
        _ if ranks == 1 => 0.0,
        Some(timed) => {
            let step = [Step {
                exchanges: step.exchanges.max(1),
                bytes_exchanged: step.bytes_exchanged.max(8),
                ..step.clone()
            }];
            step[0].seconds_exchanging * profile.exchanging(&step, ranks)
                / profile.exchanging(&step, timed.max(2)).max(1e-12)
        }
        None => profile.exchanging(std::slice::from_ref(step), ranks),
    };
    work.iter().map(of_step).fold(0.0, |sum, seconds| sum + seconds)
}

impl Estimate {
    /// The profile gives the time, or where the job has been measured, only the ratio to the plan that was.
    pub fn new(demand: &dyn Demand, plan: &Plan, profile: &Profile) -> Result<Self> {
        let (work, evidence) = (demand.work(plan.ranks), demand.evidence(plan.ranks));
        let modelled = |on: &Plan| {
            let unknown = || {
                format!(
                    "the profile has no rates for `{:.40}`; run `paceline calibrate` on a machine that has it",
                    on.device
                )
            };
            profile.seconds(&work, &on.device, on.threads).ok_or_else(|| Error::data(unknown()))
        };
        let doublings = |a: usize, b: usize| (a as f64 / b as f64).log2().abs();
        let (mut doubts, mut waiting) = (vec![profile.noise, doubt::DRIFT, demand.doubt()], USUAL_WAITING);
        let (mut most_threads, mut most_ranks) =
            (profile.machine.cpus, profile.communication.as_ref().map_or(1, |measured| measured.most_ranks()));
        let compute = match evidence {
            Some(Evidence { plan: measured, seconds, waiting: waited }) => {
                (most_threads, most_ranks) = (most_threads.max(measured.threads), most_ranks.max(measured.ranks));
                if measured.ranks > 1 {
                    waiting = waited / doublings(measured.ranks, 1).sqrt();
                }
                let is_same_device = measured.device.split(':').next() == plan.device.split(':').next();
                doubts.push(if is_same_device { 0.0 } else { doubt::OTHER_DEVICE });
                doubts.push(
                    doubt::EACH_DOUBLING
                        * doublings(plan.threads, measured.threads).hypot(doublings(plan.ranks, measured.ranks)),
                );
                match is_same_device && plan.threads == measured.threads {
                    true => seconds,
                    false => seconds * (modelled(plan)? + 1e-12) / (modelled(measured)? + 1e-12),
                }
            }
            None => {
                doubts.push(doubt::UNMEASURED);
                modelled(plan)?
            }
        };
        let (timed, start) = (demand.exchanges_timed_on(), if plan.ranks > 1 { profile.launch_seconds } else { 0.0 });
        let communication =
            start + exchanging(&work, plan.ranks, timed, profile) + compute * waiting * doublings(plan.ranks, 1).sqrt();
        let total = compute + communication;
        let unknown = timed.map_or(1.0, |timed| (doublings(plan.ranks, timed) / 3.0).min(1.0));
        doubts.push(unknown * doubt::COMMUNICATION * communication / total.max(1e-12));
        // Ranks take as many machines as their threads need, and those of one machine share its memory.
        let (peak_bytes, sharing) =
            (demand.peak_bytes(plan), plan.ranks.min(profile.machine.cpus / plan.threads).max(1));
        let factor = (EIGHTY_PERCENT * doubts.into_iter().fold(0.0, f64::hypot)).exp();
        Ok(Self {
            plan: plan.clone(),
            seconds: Seconds { total, compute, communication, low: total / factor, high: total * factor },
            peak_bytes,
            can_run: peak_bytes.zip(profile.memory_bytes).is_none_or(|(needed, room)| needed <= room / sharing as u64)
                && plan.ranks >= demand.fewest_ranks(),
            far: plan.threads > FAR * most_threads || plan.ranks > FAR * most_ranks,
        })
    }
}

/// The plan that was asked about, among others.
#[derive(Debug, Clone)]
pub struct Choice {
    /// That plan.
    pub asked: Estimate,
    /// It and the others, by device and then by size.
    pub plans: Vec<Estimate>,
    /// Of those that can run, the one that ends soonest.
    pub fastest: Option<Estimate>,
    /// The one with the greatest speed-up times efficiency: past it, more workers cost more than they bring.
    pub most_efficient: Option<Estimate>,
}

impl Choice {
    /// The other plans double the threads up to the machine's, and then the number of such machines, on every device. They go
    /// on until there are enough machines to hold the job.
    pub fn new(demand: &dyn Demand, asked: &Plan, profile: &Profile) -> Result<Self> {
        let (estimate, cpus) = (Estimate::new(demand, asked, profile)?, profile.machine.cpus);
        let doubling = |most: usize| std::iter::successors(Some(1), move |&n| (n < most).then(|| most.min(2 * n)));
        let most_ranks =
            profile.communication.as_ref().map_or(1, |measured| measured.most_ranks()).max(4).max(asked.ranks);
        let can_run = |&ranks: &usize| {
            let plan = Plan { device: "cpu".into(), threads: cpus, ranks };
            demand.peak_bytes(&plan).zip(profile.memory_bytes).is_none_or(|(needed, room)| needed <= room)
                && ranks >= demand.fewest_ranks()
        };
        let most_ranks = most_ranks.max(doubling(MOST_MACHINES).find(can_run).unwrap_or(1));
        let mut plans: Vec<Plan> =
            doubling(cpus).map(|threads| Plan { device: "cpu".into(), threads, ranks: 1 }).collect();
        for rates in &profile.rates {
            plans.extend(doubling(most_ranks).map(|ranks| Plan { device: rates.device.clone(), threads: cpus, ranks }));
        }
        plans.push(asked.clone());
        plans.sort_by_key(|plan| (plan.device != "cpu", plan.device.clone(), plan.threads * plan.ranks, plan.ranks));
        plans.dedup();
        // A trace from a device that the profile lacks can be carried only to other ranks.
        let plans: Vec<Estimate> = plans.iter().filter_map(|plan| Estimate::new(demand, plan, profile).ok()).collect();
        let least = |cost: &dyn Fn(&Estimate) -> f64| {
            plans.iter().filter(|other| other.can_run).min_by(|a, b| cost(a).total_cmp(&cost(b))).cloned()
        };
        // A card counts as much as its host's cores.
        let workers = |plan: &Plan| plan.ranks * (plan.threads + if plan.device == "cpu" { 0 } else { cpus });
        let fastest = least(&|other| other.seconds.total);
        let most_efficient = least(&|other| workers(&other.plan) as f64 * other.seconds.total.powi(2));
        Ok(Self { asked: estimate, plans, fastest, most_efficient })
    }
}

//! What forecasts of every kind of job share: the profile, the plan that was asked about, and the time left for probes.

use std::time::Instant;

use paceline_forecast::{Choice, Demand, Evidence, Extrapolation, Machine, Plan, Profile, Step};
use paceline_job::devices::DeviceChoice;
use paceline_job::memory::Room;
use paceline_job::stored::profile::{load_profile, usual_profile_path};
use paceline_job::{Context, message, option};
use paceline_report::Forecast;

use super::Options;
use crate::{Error, Message, Result};

/// Probes may take this share of the time that the run is expected to, within these seconds.
const PROBE_SHARE: f64 = 0.05;
const PROBE_SECONDS: (f64, f64) = (1.5, 30.0);

/// A probe's ranks have few rows and share one machine, so whatever they wait beyond this share says nothing of a real run.
const MOST_WAITING: f64 = 0.08;

/// The memory of the MPI library in each rank.
const MPI_BYTES: u64 = 12_000_000;

const MOST_WORKERS: usize = 1 << 20;

/// A forecast in the making.
pub struct Inquiry<'a> {
    pub context: &'a Context<'a>,
    pub profile: Profile,
    pub asked: Plan,
    /// As much of that plan as this machine can probe, unless none is to be.
    pub probe_plan: Option<Plan>,
    started: Instant,
    probe_seconds: Option<f64>,
    pub warnings: Vec<Message>,
}

/// A job's demand, in the terms that training and inference share.
pub struct Needs<'a> {
    pub work: &'a dyn Fn(usize) -> Vec<Step>,
    pub peak_bytes: &'a dyn Fn(&Plan) -> u64,
    /// In proportion to this, a rank has less to do when there are so many.
    pub division: &'a dyn Fn(usize) -> f64,
    pub probed: Option<Probed>,
    pub fewest_ranks: usize,
    pub doubt: f64,
}

/// What the probes of a job showed.
pub struct Probed {
    pub plan: Plan,
    pub found: Extrapolation,
    /// The whole run's, in the terms of the probes' traces.
    pub rows: f64,
    pub rounds: f64,
    /// How many times the timed rounds' work the run does, with any refit or search.
    pub fits: f64,
    /// What the rows are multiplied by in a round, for work that outgrows them.
    pub depth: f64,
    /// The seconds of what the probes left out.
    pub extra: f64,
}

impl Demand for Needs<'_> {
    fn work(&self, ranks: usize) -> Vec<Step> {
        (self.work)(ranks)
    }

    fn evidence(&self, ranks: usize) -> Option<Evidence<'_>> {
        let Probed { plan, found, rows, rounds, fits, depth, extra } = self.probed.as_ref()?;
        let share = (self.division)(plan.ranks) / (self.division)(ranks);
        let rows = share * rows / plan.ranks as f64;
        let seconds = found.once(rows) + fits * found.rounds(rows * depth, *rounds) + share * extra;
        Some(Evidence { plan, seconds, waiting: found.waiting.min(MOST_WAITING) })
    }

    fn peak_bytes(&self, plan: &Plan) -> Option<u64> {
        Some((self.peak_bytes)(plan) + if plan.ranks > 1 { MPI_BYTES } else { 0 })
    }

    fn fewest_ranks(&self) -> usize {
        self.fewest_ranks
    }

    fn doubt(&self) -> f64 {
        self.doubt
    }
}

impl<'a> Inquiry<'a> {
    pub fn new(options: &Options, context: &'a Context<'a>) -> Result<Self> {
        let (started, here, mut warnings) = (Instant::now(), Machine::this(), Vec::new());
        let counts = [("ranks", options.ranks.map(|ranks| ranks as usize)), ("threads", context.threads)];
        if let Some((flag, _)) =
            counts.iter().find(|(_, count)| count.is_some_and(|count| !(1..=MOST_WORKERS).contains(&count)))
        {
            return Err(Error::usage(message!(option(*flag), " must be from 1 to {MOST_WORKERS}")));
        }
        options.check_for("", "a forecast".into())?;
        let path = options.profile.clone().or_else(|| usual_profile_path().ok().filter(|path| path.exists()));
        let mut profile = path.as_deref().map(load_profile).transpose()?.unwrap_or_else(|| {
            warnings.push(
                "this machine has no profile, so whatever is not measured now is a guess; run `paceline calibrate`"
                    .into(),
            );
            Profile::assumed()
        });
        if profile.machine == here {
            profile.memory_bytes = profile.memory_bytes.or_else(Room::bytes_here);
        }
        let (machine, cpus) = (&profile.machine, profile.machine.cpus);
        let is_foreign = profile.machine.processor != here.processor;
        if profile.machine != here {
            let outcome = if is_foreign {
                "nothing is probed here, and the forecast is for that one"
            } else {
                "the plans are that one's"
            };
            warnings.push(message!("the profile is from another machine, {machine}, and this is {here}; {outcome}"));
        }
        let ranks = options.ranks.map_or(context.device.cards().max(1), |ranks| ranks as usize);
        let threads = context.threads.unwrap_or((profile.machine.cpus / ranks).max(1));
        let device = if context.device.cards() > 0 { context.device.to_string() } else { "cpu".into() };
        let asked = Plan { device: device.split(':').next().unwrap_or_default().to_owned(), threads, ranks };
        if threads > profile.machine.cpus {
            warnings.push(message!(
                "{threads} threads are more than the profile's {cpus} CPUs; this assumes a machine that has as many"
            ));
        } else if threads * ranks > profile.machine.cpus {
            warnings.push(message!(
                "{ranks} ranks are more than one machine's cores can take; this assumes as many machines as they need"
            ));
        }
        let threads = threads.min(here.cpus);
        let probe_plan = Plan { device: "cpu".into(), threads, ranks: ranks.min(here.cpus / threads) };
        Ok(Self {
            context,
            profile,
            asked,
            probe_plan: (!options.no_probe && !is_foreign).then_some(probe_plan),
            started,
            probe_seconds: options.probe_seconds,
            warnings,
        })
    }

    /// What runs a probe. That is on the CPU, since opening a card would take all the time that there is.
    pub fn probe_context(&self, plan: &Plan) -> Context<'a> {
        let (threads, ranks, cancel) = (Some(plan.threads * plan.ranks), Some(plan.ranks), self.context.cancel.clone());
        Context { threads, ranks, cancel, device: DeviceChoice::Cpu, ..Context::default() }
    }

    /// The profile's seconds for some work on the CPU.
    pub fn priced(&self, work: &[Step], plan: &Plan) -> f64 {
        self.profile.seconds(work, "cpu", plan.threads).unwrap_or_default()
    }

    /// The seconds that are left for probing a run that should take `expected`.
    pub fn time_left(&self, expected: f64) -> f64 {
        let allowed = self.probe_seconds.unwrap_or((PROBE_SHARE * expected).clamp(PROBE_SECONDS.0, PROBE_SECONDS.1));
        (allowed - self.started.elapsed().as_secs_f64()).max(0.0)
    }

    /// Marks a forecast for `growth` times the rows that there are.
    pub fn note_rows(&mut self, growth: f64) {
        if growth > 100.0 {
            self.warnings.push(message!("this is a far extrapolation, to {growth:.0} times the rows"));
        }
    }

    pub fn answer(mut self, demand: &dyn Demand, rows: u64, rounds: Option<f64>) -> Result<Forecast> {
        let mut choice = Choice::new(demand, &self.asked, &self.profile)?;
        // Left to itself, the job takes a card where that is sooner.
        let on_card = choice
            .plans
            .iter()
            .filter(|other| other.plan.ranks == self.asked.ranks && other.plan.device != "cpu" && other.can_run);
        if let (DeviceChoice::Auto, "cpu") = (&self.context.device, &*self.asked.device)
            && let Some(sooner) = on_card.min_by(|a, b| a.seconds.total.total_cmp(&b.seconds.total))
            && sooner.seconds.total < choice.asked.seconds.total
        {
            choice.asked = sooner.clone();
        }
        if self.asked.ranks < demand.fewest_ranks() {
            let fewest = demand.fewest_ranks();
            self.warnings.push(message!("this plan cannot run: so many rows need at least {fewest} ranks"));
        } else if let (false, Some(needed), Some(room)) =
            (choice.asked.can_run, choice.asked.peak_bytes, self.profile.memory_bytes)
        {
            let (needed, room) = (paceline_gpu::Size(needed), paceline_gpu::Size(room));
            self.warnings.push(message!(
                "this plan cannot run: a rank needs {needed} of memory, and a machine has {room} for all its ranks"
            ));
        }
        if self.asked.ranks > 1 && self.profile.communication.is_none() && demand.exchanges_timed_on().is_none() {
            self.warnings.push(
                "the profile has no times of exchanges, so a network of 10 Gbit/s is assumed; run `paceline calibrate` under \
                 mpirun, or give it the Intel MPI Benchmarks' output"
                    .into(),
            );
        }
        if choice.asked.far {
            self.warnings
                .push("this is a far extrapolation, to over four times the threads or ranks that were measured".into());
        }
        let (is_measured, seconds) = (demand.evidence(1).is_some(), self.started.elapsed().as_secs_f64());
        Ok(Forecast {
            choice,
            rows,
            rounds: rounds.map(|rounds| rounds.round() as u64),
            is_measured,
            seconds,
            warnings: self.warnings,
        })
    }
}

/// The greatest size from `least` to `most` whose rising cost is within `budget`, or else the least.
pub fn affordable((least, most): (f64, f64), budget: f64, cost: impl Fn(f64) -> f64) -> f64 {
    let sizes = std::iter::successors(Some(most), |size| Some(size * 0.9)).take_while(|&size| size > least);
    sizes.into_iter().find(|&size| cost(size) <= budget).unwrap_or(least.min(most))
}

//! How long a job will take, before it starts.
//!
//! A job states its counts, and the machine's profile prices them. That alone is rough, since a tree's or a queue's work
//! depends on the data. So the job is also rehearsed for a moment, and then the profile only carries what that showed to
//! other threads, ranks and devices.

mod calibrate;
mod inference;
mod roofline;
mod stand_in;
mod training;

use std::path::PathBuf;
use std::time::Instant;

pub use paceline_forecast::{Choice, Estimate, Plan};
use paceline_forecast::{Demand, Evidence, Extrapolation, Machine, Profile, Recorded, Step, Trace};

pub use self::calibrate::{Calibrated, Calibration, calibrate};
pub use self::inference::of_inference;
pub use self::training::of_training;
use crate::devices::DeviceChoice;
use crate::{Context, Error, Result, load_profile, usual_profile_path};

/// Rehearsals may take this share of the time that the run is expected to, within these seconds.
const PROBE_SHARE: f64 = 0.04;
const PROBE_SECONDS: (f64, f64) = (1.5, 30.0);

/// The memory of the program itself.
pub(crate) const PROGRAM_BYTES: f64 = 18e6;

/// And that of the MPI library in each rank.
const MPI_BYTES: u64 = 12_000_000;

const MOST_WORKERS: usize = 1 << 20;

/// What to forecast a job under. Its threads and device are the context's.
#[derive(Debug, Clone, Default)]
pub struct Question {
    /// The machine's profile; by default the user's own.
    pub profile: Option<PathBuf>,
    /// The ranks.
    pub ranks: Option<usize>,
    /// The input rows or a graph's edges, if not those that the files have.
    pub rows: Option<u64>,
    /// Whether to go by the profile alone.
    pub skips_probe: bool,
}

/// The answer.
#[derive(Debug, Clone)]
pub struct Forecast {
    /// The plan that was asked about, and the others.
    pub choice: Choice,
    /// The input rows, or a graph's edges.
    pub rows: u64,
    /// The rounds, epochs or iterations that it assumes.
    pub rounds: Option<u64>,
    /// Whether the job was rehearsed or traced.
    pub is_measured: bool,
    /// What making it took.
    pub seconds: f64,
    /// What the user should know.
    pub warnings: Vec<String>,
}

/// A step as a job states it. Each call exchanges `sent` bytes, unless those are none.
pub(crate) fn stated(phase: &str, calls: f64, [operations, bytes]: [f64; 2], sent: f64) -> Step {
    Step {
        phase: phase.to_owned(),
        calls: calls.ceil() as u64,
        operations: operations as u64,
        bytes: bytes as u64,
        exchanges: if sent > 0.0 { calls.ceil() as u64 } else { 0 },
        bytes_exchanged: (sent * calls) as u64,
        ..Step::default()
    }
}

/// A forecast in the making.
struct Inquiry<'a> {
    context: &'a Context<'a>,
    profile: Profile,
    asked: Plan,
    /// As much of that plan as this machine can rehearse, unless none is to be.
    staged: Option<Plan>,
    started: Instant,
    warnings: Vec<String>,
}

/// A job's demand, in the terms that training and inference share.
struct Needs<'a> {
    work: &'a dyn Fn(usize) -> Vec<Step>,
    peak_bytes: &'a dyn Fn(&Plan) -> u64,
    /// In proportion to this, a rank has less to do when there are so many.
    division: &'a dyn Fn(usize) -> f64,
    rehearsed: Option<Rehearsed>,
    doubt: f64,
}

struct Rehearsed {
    plan: Plan,
    found: Extrapolation,
    /// The whole run's, in the terms of the rehearsals' traces.
    rows: f64,
    rounds: f64,
    /// See [`Extrapolation::seconds`].
    depth: f64,
    /// The seconds of what the rehearsals left out.
    extra: f64,
}

impl Demand for Needs<'_> {
    fn work(&self, ranks: usize) -> Vec<Step> {
        (self.work)(ranks)
    }

    fn evidence(&self, ranks: usize) -> Option<Evidence<'_>> {
        let Rehearsed { plan, found, rows, rounds, depth, extra } = self.rehearsed.as_ref()?;
        let share = (self.division)(plan.ranks) / (self.division)(ranks);
        let seconds = found.seconds(share * rows / plan.ranks as f64, *rounds, *depth) + share * extra;
        Some(Evidence { plan, seconds, waiting: found.waiting })
    }

    fn peak_bytes(&self, plan: &Plan) -> Option<u64> {
        Some((self.peak_bytes)(plan) + if plan.ranks > 1 { MPI_BYTES } else { 0 })
    }

    fn doubt(&self) -> f64 {
        self.doubt
    }
}

impl<'a> Inquiry<'a> {
    fn new(question: &Question, context: &'a Context<'a>) -> Result<Self> {
        let (started, here, mut warnings) = (Instant::now(), Machine::this(), Vec::new());
        let counts = [("ranks", question.ranks), ("threads", context.threads)];
        if let Some((flag, _)) =
            counts.iter().find(|(_, count)| count.is_some_and(|own| !(1..=MOST_WORKERS).contains(&own)))
        {
            return Err(Error::usage(format!("--{flag} must be from 1 to {MOST_WORKERS}")));
        } else if question.rows == Some(0) {
            return Err(Error::usage("--rows must be at least 1"));
        }
        let path = question.profile.clone().or_else(|| usual_profile_path().ok().filter(|path| path.exists()));
        let profile = path.as_deref().map(load_profile).transpose()?.unwrap_or_else(|| {
            warnings.push(
                "this machine has no profile, so whatever is not measured now is a guess; run `paceline calibrate`"
                    .into(),
            );
            Profile::assumed()
        });
        let is_foreign = profile.machine.processor != here.processor;
        if profile.machine != here {
            let outcome = if is_foreign {
                "nothing is rehearsed here, and the forecast is for that one"
            } else {
                "the plans are that one's"
            };
            warnings.push(format!(
                "the profile is from another machine, {}, and this is {here}; {outcome}",
                profile.machine
            ));
        }
        let ranks = question.ranks.unwrap_or(context.device.cards().max(1));
        let threads = context.threads.unwrap_or((profile.machine.cpus / ranks).max(1));
        let device = if context.device.cards() > 0 { context.device.to_string() } else { "cpu".into() };
        let asked = Plan { device: device.split(':').next().unwrap_or_default().to_owned(), threads, ranks };
        if threads > profile.machine.cpus {
            warnings.push(format!(
                "{threads} threads are more than the profile's {} CPUs; this assumes a machine that has as many",
                profile.machine.cpus
            ));
        } else if threads * ranks > profile.machine.cpus {
            warnings.push(format!(
                "{ranks} ranks are more than one machine's cores can take; this assumes as many machines as they need"
            ));
        }
        let threads = threads.min(here.cpus);
        let staged = Plan { device: "cpu".into(), threads, ranks: ranks.min(here.cpus / threads) };
        Ok(Self {
            context,
            profile,
            asked,
            staged: (!question.skips_probe && !is_foreign).then_some(staged),
            started,
            warnings,
        })
    }

    /// What runs a rehearsal. That is on the CPU, since opening a card would take all the time that there is.
    fn stage(&self, plan: &Plan) -> Context<'a> {
        let (threads, ranks, cancel) = (Some(plan.threads * plan.ranks), Some(plan.ranks), self.context.cancel.clone());
        Context { threads, ranks, cancel, device: DeviceChoice::Cpu, ..Context::default() }
    }

    /// The profile's seconds for some work on the CPU.
    fn priced(&self, work: &[Step], plan: &Plan) -> f64 {
        self.profile.seconds(work, "cpu", plan.threads).unwrap_or_default()
    }

    /// The seconds that are left for rehearsing a run that should take `expected`.
    fn time_left(&self, expected: f64) -> f64 {
        ((PROBE_SHARE * expected).clamp(PROBE_SECONDS.0, PROBE_SECONDS.1) - self.started.elapsed().as_secs_f64())
            .max(0.0)
    }

    fn answer(mut self, demand: &dyn Demand, rows: u64, rounds: Option<f64>) -> Result<Forecast> {
        let mut choice = Choice::new(demand, &self.asked, &self.profile)?;
        // Left to itself, the job takes a card where that is sooner.
        let on_card = choice.plans.iter().filter(|own| own.plan.ranks == self.asked.ranks && own.plan.device != "cpu");
        if let (DeviceChoice::Auto, "cpu") = (&self.context.device, &*self.asked.device)
            && let Some(sooner) = on_card.min_by(|a, b| a.seconds.total.total_cmp(&b.seconds.total))
            && sooner.seconds.total < choice.asked.seconds.total
        {
            choice.asked = sooner.clone();
        }
        if self.asked.ranks > 1 && self.profile.communication.is_none() {
            self.warnings.push(
                "the profile has no times of exchanges, so a network of 10 Gbit/s is assumed; calibrate under mpirun, or with --imb".into(),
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
fn affordable((least, most): (f64, f64), budget: f64, cost: impl Fn(f64) -> f64) -> f64 {
    let sizes = std::iter::successors(Some(most), |size| Some(size * 0.9)).take_while(|&size| size > least);
    sizes.into_iter().find(|&size| cost(size) <= budget).unwrap_or(least.min(most))
}

/// Forecasts any program from a trace of it. What the question leaves open is as in the trace.
pub fn of_trace(trace: &Trace, question: &Question, context: &Context<'_>) -> Result<Forecast> {
    let recorded = Recorded::new(trace, question.rows)?;
    let context = Context { threads: context.threads.or(Some(trace.threads)), ..context.clone() };
    let mut inquiry =
        Inquiry::new(&Question { ranks: question.ranks.or(Some(trace.ranks)), ..question.clone() }, &context)?;
    if matches!(context.device, DeviceChoice::Auto) {
        inquiry.asked.device.clone_from(&trace.device);
    }
    if inquiry.asked.ranks > 1 && !recorded.has_exchanges() {
        inquiry
            .warnings
            .push("the trace has no exchanges, so none are forecast; trace a run on two ranks or more".into());
    }
    let rows = question.rows.unwrap_or(trace.rows);
    inquiry.note_rows(rows as f64 / trace.rows.max(1) as f64);
    inquiry.answer(&recorded, rows, None)
}

impl Inquiry<'_> {
    /// Marks a forecast for `growth` times the rows that there are.
    fn note_rows(&mut self, growth: f64) {
        if growth > 100.0 {
            self.warnings.push(format!("this is a far extrapolation, to {growth:.0} times the rows"));
        }
    }
}

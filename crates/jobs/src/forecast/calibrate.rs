//! Measuring a machine: plain loops, and small runs of every job, on each device.

use std::path::Path;
use std::time::Instant;

use paceline_forecast::{Communication, Exchange, Machine, Profile, Rates, Regression, Step};
use paceline_gpu::{Gpu, survey};
use paceline_runtime::Progress;
use paceline_table::Source;

use super::{roofline, stand_in};
use crate::devices::DeviceChoice;
use crate::infer::{Inference, Method};
use crate::options::Options;
use crate::{Context, Error, Result, Trace, Training, train};

/// The rows of the tables in each pass. A graph has twice as many edges.
const SIZES: [u64; 3] = [6000, 25_000, 100_000];

/// The values that the plain loops go over, for each second that is allowed and at most.
const LOOP_VALUES: (f64, f64) = (1e6, 2.5e7);

/// Each training's features, and its options.
const TRAININGS: [(u64, &str); 7] = [
    (18, "drop=class trees=24 depth=8"),
    (18, "drop=y trees=12 leaves=31 holdout=0.3"),
    (48, "drop=class trees=6 depth=6"),
    (18, "drop=class learner=forest trees=3 depth=16"),
    (18, "drop=class learner=elastic-net"),
    (48, "drop=class learner=elastic-net alpha=0.1"),
    (18, "drop=y learner=descent epochs=20"),
];

/// What to calibrate.
#[derive(Debug, Clone, Default)]
pub struct Calibration {
    /// About the most seconds to take. The smallest runs are made however long they take.
    pub seconds: f64,
    /// Timed all-reduces.
    pub exchanges: Vec<Exchange>,
    /// What MPI took to start, if it did.
    pub launch_seconds: Option<f64>,
    /// An earlier profile, whose times of exchanges are kept if there are no new ones.
    pub earlier: Option<Profile>,
}

/// What calibrating gives.
#[derive(Debug, Clone)]
pub struct Calibrated {
    /// The profile.
    pub profile: Profile,
    /// What the user should know.
    pub warnings: Vec<String>,
}

/// One device with one number of threads, and what has been measured on it.
struct Subject<'a> {
    name: String,
    context: Context<'a>,
    start_seconds: f64,
    steps: Vec<Step>,
}

/// Measures the CPU up to the context's threads, and the card that its device names or else the first of each vendor.
pub fn calibrate(calibration: &Calibration, context: &Context<'_>) -> Result<Calibrated> {
    let (started, folder, mut warnings) = (Instant::now(), stand_in::folder()?, Vec::new());
    let measured =
        (!calibration.exchanges.is_empty()).then(|| Communication::fit(&calibration.exchanges)).transpose()?;
    let machine = Machine::this();
    let threads = context.threads.unwrap_or(machine.cpus);
    if threads > machine.cpus {
        return Err(Error::usage(format!(
            "--threads {threads} is more than the {} CPUs that can be measured here",
            machine.cpus
        )));
    }
    let mut subjects = subjects(threads, context, &mut warnings)?;
    let values = (calibration.seconds * LOOP_VALUES.0).clamp(4096.0, LOOP_VALUES.1) as usize;
    let mut plain = Vec::new();
    for subject in &subjects {
        plain.push(match &subject.context.device {
            DeviceChoice::Opened(gpu) => roofline::on_card(gpu, 10 * values)?,
            _ => (subject.context.run(|_| roofline::on_cpu(values))?, Vec::new()),
        });
    }

    let (mut last_pass, mut rows, total) = (0.0, SIZES[0], (SIZES.len() * subjects.len()) as u64);
    for (pass, size) in SIZES.into_iter().enumerate() {
        let size = (size as f64 * calibration.seconds.clamp(0.1, 1.0)) as u64;
        // A pass takes up to three times as long as the one before.
        let begun = started.elapsed().as_secs_f64();
        if pass > 0 && begun + 3.0 * last_pass > calibration.seconds {
            warnings.push(format!(
                "the time ran out after tables of {rows} rows, so this profile is rough; raise --time-limit"
            ));
            break;
        }
        let count = subjects.len();
        for (index, subject) in subjects.iter_mut().enumerate() {
            let done = (pass * count + index) as u64;
            context
                .progress
                .into_iter()
                .for_each(|hear| hear(Progress { stage: "calibrating", done, total, metric: None }));
            subject.steps.extend(jobs(folder.path(), size, &subject.context)?.iter().flat_map(Trace::totals));
        }
        (last_pass, rows) = (started.elapsed().as_secs_f64() - begun, size);
    }

    let on_cpu = subjects.iter().rfind(|subject| subject.name == "cpu").map_or(context, |subject| &subject.context);
    let repeats = (0..5).map(|_| Ok(training(folder.path(), rows, TRAININGS[0], on_cpu)?.seconds.ln()));
    let repeats: Vec<f64> = repeats.collect::<Result<_>>()?;
    let mean = repeats.iter().sum::<f64>() / repeats.len() as f64;
    let noise = (repeats.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (repeats.len() - 1) as f64).sqrt();
    if noise > 0.15 {
        warnings.push(format!("one job's times differed by {:.0}%; calibrate while nothing else runs", 100.0 * noise));
    }

    let rates = subjects.iter().zip(plain).filter_map(|(subject, (loops, transfers))| {
        let rates = Rates::fit(&subject.name, subject.context.threads?, &loops, &subject.steps)?;
        Some(Rates { transfer: Regression::fit(&transfers), start_seconds: subject.start_seconds, ..rates })
    });
    let earlier = calibration.earlier.as_ref();
    let profile = Profile {
        machine: Machine { cpus: threads, ..machine },
        noise,
        rates: rates.collect(),
        communication: measured.or_else(|| earlier?.communication.clone()),
        launch_seconds: calibration.launch_seconds.or(earlier.map(|own| own.launch_seconds)).unwrap_or(0.0),
    };
    Ok(Calibrated { profile, warnings })
}

fn subjects<'a>(threads: usize, context: &Context<'_>, warnings: &mut Vec<String>) -> Result<Vec<Subject<'a>>> {
    let subject = |name: String, threads, device, start_seconds| {
        let context = Context { threads: Some(threads), device, cancel: context.cancel.clone(), ..Context::default() };
        Subject { name, context, start_seconds, steps: Vec::new() }
    };
    let mut counts = vec![1, threads.isqrt(), threads];
    counts.dedup();
    let mut subjects: Vec<_> =
        counts.into_iter().map(|count| subject("cpu".into(), count, DeviceChoice::Cpu, 0.0)).collect();
    let cards = match &context.device {
        DeviceChoice::Cpu => Vec::new(),
        DeviceChoice::Cards(backend, cards) => vec![(*backend, cards.first().copied().unwrap_or(0))],
        DeviceChoice::Auto => {
            survey().into_iter().filter_map(|own| Some((own.backend, own.cards.ok()?.first()?.index))).collect()
        }
        DeviceChoice::Opened(_) => {
            subjects.push(subject("cuda".into(), threads, context.device.clone(), 0.0));
            Vec::new()
        }
    };
    for (backend, index) in cards {
        let started = Instant::now();
        let opened = Gpu::open(backend, index).map_err(Error::from);
        match opened.and_then(|gpu| Ok(paceline_gpu::check::quick(&gpu).map(|()| gpu)?)) {
            Ok(gpu) => subjects.push(subject(
                backend.to_string(),
                threads,
                DeviceChoice::Opened(gpu),
                started.elapsed().as_secs_f64(),
            )),
            Err(error) if context.device.cards() > 0 => return Err(error),
            Err(error) => warnings.push(format!("the {backend} card is not measured: {error}")),
        }
    }
    Ok(subjects)
}

fn jobs(folder: &Path, rows: u64, context: &Context<'_>) -> Result<Vec<Trace>> {
    let mut traces: Vec<Trace> =
        TRAININGS.into_iter().map(|own| training(folder, rows, own, context)).collect::<Result<_>>()?;
    for (states, local, method) in [(2, 0.0, Method::Node), (8, 1.0, Method::Edge)] {
        let graph = stand_in::Graph {
            edges_per_node: 3.0,
            states,
            local,
            has_own_matrices: false,
            has_priors: true,
            labelled: 0.0,
        };
        let mut job = Inference {
            files: graph.write(folder, 2 * rows)?,
            out: Some(folder.join("out.csv")),
            ..Inference::default()
        };
        (job.settings.method, job.settings.limits.iterations, job.settings.limits.tolerance) = (method, 10, 0.0);
        traces.push(job.run(context)?.run.trace);
    }
    Ok(traces)
}

fn training(folder: &Path, rows: u64, (features, flags): (u64, &str), context: &Context<'_>) -> Result<Trace> {
    let mut options = Options::default();
    flags.split(' ').filter_map(|pair| pair.split_once('=')).try_for_each(|(flag, text)| options.set(flag, text))?;
    let (data, target) = (
        Source::files(&[stand_in::table(folder, rows, features)?])?,
        if flags.contains("drop=y") { "class" } else { "y" },
    );
    Ok(train(&Training { data, valid: None, target: target.into(), options }, context)?.run.trace)
}

//! Measuring a machine: plain loops, and small runs of every job, on each device.

use std::path::{Path, PathBuf};
use std::time::Instant;

use paceline_forecast::{Communication, Exchange, Machine, Profile, Rates, Regression, Step, read_imb};
use paceline_gpu::{Gpu, find_cards};
use paceline_infer::Inference;
use paceline_job::devices::DeviceChoice;
use paceline_job::stored::profile::{load_profile, store_profile, usual_profile_path};
use paceline_job::{Context, Trace, declare_options, message, option};
use paceline_runtime::Progress;
use paceline_table::Source;
use paceline_train::{Training, train};

use super::{roofline, synthetic};
use crate::options::builder;
use crate::{Answer, Error, ErrorKind, Message, Method, Result, Runner};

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

macro_rules! calibration_options {
    ($then:ident $($head:tt)*) => {
        $then! {
            $($head)*
            /// Where to write the profile. Default: paceline/profile.json among the user's settings, where jobs look for it.
            out "out" "PROFILE": text(PathBuf) [] {};
            /// Take the times of exchanges from the Intel MPI Benchmarks' output. A profile that exists keeps the rest.
            imb "imb" "FILE": several(PathBuf) [] {};
            /// The system to take from a table of several.
            system "system" "NAME": text(String) [] {};
            /// About the most seconds to take. The smallest runs are made however long they take. Default: 45.
            time_limit "time-limit" "SECONDS": value(f64) [] {f64::MIN_POSITIVE..=f64::MAX, "a positive number"};
        }
    };
}

calibration_options!(declare_options);
calibration_options!(builder Calibrate, Options;);

/// How to measure a machine. Each method is the `paceline calibrate` flag of its name.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Calibrate {
    options: Options,
    /// The all-reduces that a cluster has timed.
    pub(crate) exchanges: Vec<Exchange>,
    /// What MPI took to start, if it did.
    pub(crate) launch_seconds: Option<f64>,
}

impl Calibrate {
    /// With every option at its default.
    pub fn new() -> Self {
        Self::default()
    }

    fn options_mut(&mut self) -> &mut Options {
        &mut self.options
    }
}

impl Runner {
    /// Measures the CPU up to the runner's threads, and the card that it names or else the first of each vendor. Writes the
    /// profile that forecasts use.
    pub fn calibrate(&self, calibrate: &Calibrate) -> Result<Answer> {
        let (options, mut warnings) = (&calibrate.options, Vec::new());
        options.check_for("", "calibration".into())?;
        if options.system.is_some() && options.imb.is_empty() {
            return Err(Error::usage(message!(option("system"), " needs ", option("imb"))));
        }
        let out = options.out.clone().map_or_else(usual_path, Ok)?;
        paceline_files::check_output(&out, paceline_files::Kind::Stored("profile"))?;
        let earlier = out.is_file().then(|| load_profile(&out).ok()).flatten();
        let mut exchanges = if options.imb.is_empty() { calibrate.exchanges.clone() } else { Vec::new() };
        for path in &options.imb {
            let (read, doubts) = read_imb(path, options.system.as_deref())?;
            exchanges.extend(read);
            warnings.extend(doubts);
        }
        let timed =
            (!exchanges.is_empty() || !options.imb.is_empty()).then(|| Communication::fit(&exchanges)).transpose()?;
        // Without new times of exchanges or of MPI's start, those of the earlier profile are kept.
        let communication = timed.or_else(|| earlier.as_ref()?.communication.clone());
        let launch_seconds = calibrate.launch_seconds.or(earlier.as_ref().map(|earlier| earlier.launch_seconds));
        let profile = match earlier.filter(|_| !options.imb.is_empty()) {
            Some(earlier) => earlier,
            None => {
                self.within(|context| measure_machine(options.time_limit.unwrap_or(45.0), &mut warnings, context))?
            }
        };
        let profile = Profile { communication, launch_seconds: launch_seconds.unwrap_or(0.0), ..profile };
        store_profile(&profile, &out)?;
        Ok(Answer::of_profile(profile, &out, warnings))
    }
}

/// Where jobs look for a profile, with its folder made.
fn usual_path() -> Result<PathBuf> {
    let path = usual_profile_path()?;
    let unmade = |cause| Error::new(ErrorKind::Io, format!("cannot make the folder of {}: {cause}", path.display()));
    path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(unmade)?;
    Ok(path)
}

/// One device with one number of threads, and what has been measured on it.
struct Subject<'a> {
    name: String,
    context: Context<'a>,
    start_seconds: f64,
    steps: Vec<Step>,
}

/// A profile that has no times of exchanges.
pub fn measure_machine(seconds: f64, warnings: &mut Vec<Message>, context: &Context<'_>) -> Result<Profile> {
    let (started, folder) = (Instant::now(), synthetic::folder()?);
    let machine = Machine::this();
    let threads = context.threads.unwrap_or(machine.cpus);
    if threads > machine.cpus {
        let (threads, cpus) = (option("threads").with_number(threads), machine.cpus);
        return Err(Error::usage(message!(threads, " is more than the {cpus} CPUs that can be measured here")));
    }
    let mut subjects = subjects(threads, context, warnings)?;
    let values = (seconds * LOOP_VALUES.0).clamp(4096.0, LOOP_VALUES.1) as usize;
    let mut plain = Vec::new();
    for subject in &subjects {
        plain.push(match &subject.context.device {
            DeviceChoice::Opened(gpu) => roofline::on_card(gpu, 10 * values)?,
            _ => (subject.context.run(|_| roofline::on_cpu(values))?, Vec::new()),
        });
    }

    let (mut last_pass, mut rows, total) = (0.0, SIZES[0], (SIZES.len() * subjects.len()) as u64);
    for (pass, size) in SIZES.into_iter().enumerate() {
        let size = (size as f64 * seconds.clamp(0.1, 1.0)) as u64;
        // A pass takes up to three times as long as the one before.
        let begun = started.elapsed().as_secs_f64();
        if pass > 0 && begun + 3.0 * last_pass > seconds {
            warnings.push(message!(
                "the time ran out after tables of {rows} rows, so this profile is rough; raise ",
                option("time-limit")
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
        let percent = 100.0 * noise;
        warnings.push(message!("one job's times differed by {percent:.0}%; calibrate while nothing else runs"));
    }

    let rates = subjects.iter().zip(plain).filter_map(|(subject, (loops, transfers))| {
        let rates = Rates::fit(&subject.name, subject.context.threads?, &loops, &subject.steps)?;
        Some(Rates { transfer: Regression::fit(&transfers), start_seconds: subject.start_seconds, ..rates })
    });
    let machine = Machine { cpus: threads, ..machine };
    Ok(Profile {
        machine,
        noise,
        rates: rates.collect(),
        communication: None,
        launch_seconds: 0.0,
        memory_bytes: paceline_job::memory::Room::bytes_here(),
    })
}

fn subjects<'a>(threads: usize, context: &Context<'_>, warnings: &mut Vec<Message>) -> Result<Vec<Subject<'a>>> {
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
        DeviceChoice::Auto => find_cards()
            .into_iter()
            .filter_map(|found| Some((found.backend, found.cards.ok()?.first()?.index)))
            .collect(),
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
            Err(error) => warnings.push(message!("the {backend} card is not measured: ", error.message())),
        }
    }
    Ok(subjects)
}

fn jobs(folder: &Path, rows: u64, context: &Context<'_>) -> Result<Vec<Trace>> {
    let mut traces: Vec<Trace> =
        TRAININGS.into_iter().map(|job| training(folder, rows, job, context)).collect::<Result<_>>()?;
    for (states, local, method) in [(2, 0.0, Method::Node), (8, 1.0, Method::Edge)] {
        let graph = synthetic::Graph {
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
        (job.options.method, job.options.iterations, job.options.tolerance) = (Some(method), Some(10), Some(0.0));
        traces.push(job.run(context)?.run.trace);
    }
    Ok(traces)
}

fn training(folder: &Path, rows: u64, (features, flags): (u64, &str), context: &Context<'_>) -> Result<Trace> {
    let mut options = paceline_train::Options::default();
    flags.split(' ').filter_map(|pair| pair.split_once('=')).try_for_each(|(flag, text)| options.set(flag, text))?;
    let (data, target) = (
        Source::files(&[synthetic::table(folder, rows, features)?])?,
        if flags.contains("drop=y") { "class" } else { "y" },
    );
    Ok(train(&Training { options, ..Training::new(data, target) }, context)?.run.trace)
}

//! Forecasting an inference.
//!
//! A small model is simply run, for a moment. A sample of a large graph's edges would have other degrees and converge
//! otherwise, so a synthetic graph with the same degree, states, locality and evidence is probed instead.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use paceline_belief::Shape;
use paceline_belief::read::Files;
use paceline_belief::schedule::Schedule;
use paceline_files::Input;
use paceline_forecast::{Extrapolation, Plan, Step};
use paceline_infer::{Inference, Settings, writing_cost};
use paceline_job::memory::PROGRAM_BYTES;
use paceline_job::{Context, Trace, message, option};
use paceline_report::Forecast;
use paceline_runtime::{Cancel, Cost, Progress};

use super::inquiry::{Inquiry, Needs, Probed, affordable};
use super::{Options, synthetic};
use crate::{ErrorKind, Method, Result};

/// A typical number of iterations, and those of the large probe.
const USUAL_ITERATIONS: u64 = 30;
const LARGE_ITERATIONS: u64 = 4;

/// A model with more text than this is not tried whole.
const SMALL_TEXT: u64 = 4 << 20;

/// An inference's size.
#[derive(Clone, Copy)]
struct Size<'a> {
    job: &'a Inference,
    settings: &'a Settings,
    shape: Shape,
    text: u64,
    iterations: f64,
}

impl Size<'_> {
    fn resized(&self, factors: f64, iterations: f64) -> Self {
        let scaled = |count: u64| (count as f64 * factors / self.shape.factors.max(1) as f64).ceil() as u64;
        let Shape { variables, factors, messages, states, entries, work, is_compact } = self.shape;
        let [variables, factors, messages, states, work] = [variables, factors, messages, states, work].map(scaled);
        let entries = if self.has_own_tables() { scaled(entries) } else { entries };
        let shape = Shape { variables, factors, messages, states, entries, work, is_compact };
        Self { shape, text: scaled(self.text), iterations, ..*self }
    }

    fn has_own_tables(&self) -> bool {
        self.shape.entries as f64 > 1.5 * self.shape.mean_states().powi(2)
    }

    /// Every rank reads the whole model, and one writes.
    fn work(&self, ranks: usize) -> Vec<Step> {
        let (shape, share) = (&self.shape, 1.0 / ranks as f64);
        let step = |phase, calls: f64, cost: Cost, share: f64, sent| {
            Step::stated(phase, calls, [cost.operations, cost.bytes].map(|count| count as f64 * calls * share), sent)
        };
        // Nothing is known of the cut, so half of the messages are taken to cross it.
        let crossing = shape.messages as f64 * shape.message_bytes() * share * (1.0 - share) / 2.0;
        let mut work = vec![
            step("read", 1.0, Shape::reading_cost(self.text), 1.0, 0.0),
            step("layout", 1.0, shape.layout_cost(), 1.0, 0.0),
            step("messages", self.iterations, shape.iteration_cost(), share, crossing),
            step("beliefs", 1.0, shape.iteration_cost(), share, 8.0 * shape.states as f64 * share),
        ];
        work.extend(
            self.job.out.as_ref().map(|_| step("write", 1.0, writing_cost(shape, self.settings.task), 1.0, 0.0)),
        );
        work
    }
}

/// Forecasts an inference. The options' rows are the edges, or the factors.
pub fn forecast(job: &Inference, options: &Options, context: &Context<'_>) -> Result<Forecast> {
    let mut inquiry = Inquiry::new(options, context)?;
    let settings = &job.options.settings()?;
    let ((shape, text), limits) = (job.estimate_shape(&Context::default())?, settings.limits);
    let others = [&job.files.nodes, &job.files.labels].into_iter().flatten().map(|path| Input::new(path)?.size());
    let text = text + others.sum::<paceline_files::Result<u64>>()?;
    let iterations =
        if limits.tolerance > 0.0 { limits.iterations.min(USUAL_ITERATIONS) } else { limits.iterations } as f64;
    let factors = options.rows.unwrap_or(shape.factors);
    let mut size = Size { job, settings, shape, text, iterations };
    if options.rows.is_some() {
        inquiry.note_rows(factors as f64 / shape.factors.max(1) as f64);
        size = size.resized(factors as f64, iterations);
    }
    let (mut doubt, mut method, mut probed) = (if limits.tolerance > 0.0 { 0.5 } else { 0.0 }, settings.method, None);
    if let Some(plan) = inquiry.probe_plan.clone() {
        let folder = synthetic::folder()?;
        let out = job.out.as_ref().and_then(|out| Some(folder.path().join(out.file_name()?)));
        let job = Inference { out, ..job.clone() };
        if options.rows.is_none() && text <= SMALL_TEXT {
            probed = probe_whole(&job, &mut size, &mut doubt, &plan, &mut inquiry)?;
        }
        if probed.is_none() {
            let found = probe_synthetic(&job, folder.path(), &mut size, &plan, &inquiry)?;
            (probed, method, doubt) = (Some(found.0), found.1, (doubt / 2.0).hypot(0.25));
        }
    }
    let schedule =
        Schedule::ALL.into_iter().find(|&schedule| Method::from(schedule) == method).unwrap_or(Schedule::NodeQueue);
    let peak_bytes = |plan: &Plan| PROGRAM_BYTES as u64 + size.shape.peak_bytes(schedule, plan.ranks);
    let (profile, threads) = (inquiry.profile.clone(), inquiry.asked.threads);
    let division = &|ranks| 1.0 / profile.seconds(&size.work(ranks), "cpu", threads).unwrap_or(1.0).max(1e-12);
    let needs =
        Needs { fewest_ranks: 1, work: &|ranks| size.work(ranks), peak_bytes: &peak_bytes, division, probed, doubt };
    inquiry.answer(&needs, factors, (size.iterations > 0.0).then_some(size.iterations))
}

/// Runs the job itself. If it outlasts its time in exact elimination, whose work is known, its pace gives the rest.
fn probe_whole(
    job: &Inference,
    size: &mut Size<'_>,
    doubt: &mut f64,
    plan: &Plan,
    inquiry: &mut Inquiry<'_>,
) -> Result<Option<Probed>> {
    let (started, allowed, cancel) = (Instant::now(), 0.6 * inquiry.time_left(0.0), Cancel::default());
    let (expected, outer) = (AtomicU64::new(0), &inquiry.context.cancel);
    let watch = |progress: Progress<'_>| {
        let seconds = started.elapsed().as_secs_f64();
        if progress.metric.is_none() && progress.done > 0 {
            expected.store((seconds * progress.total as f64 / progress.done as f64).to_bits(), Ordering::Relaxed);
        }
        if seconds > allowed || outer.is_cancelled() {
            cancel.cancel();
        }
    };
    let seconds =
        match job.run(&Context { cancel: cancel.clone(), progress: Some(&watch), ..inquiry.probe_context(plan) }) {
            Ok(inferred) => {
                (size.iterations, *doubt) = (inferred.solution.course.iterations.len() as f64, 0.0);
                inferred.run.trace.seconds
            }
            Err(error) if error.kind() != ErrorKind::Interrupted || outer.is_cancelled() => return Err(error),
            Err(_) if expected.load(Ordering::Relaxed) == 0 => return Ok(None),
            Err(_) => {
                (size.iterations, *doubt) = (0.0, 0.4);
                inquiry.warnings.push(message!(
                    "exact elimination's tables, of up to ",
                    option("memory"),
                    ", are not counted in the peak memory"
                ));
                f64::from_bits(expected.load(Ordering::Relaxed))
            }
        };
    Ok(Some(Probed {
        plan: plan.clone(),
        found: Extrapolation::fixed(seconds),
        rows: 0.0,
        rounds: 0.0,
        fits: 1.0,
        depth: 1.0,
        extra: 0.0,
    }))
}

fn probe_synthetic(
    job: &Inference,
    folder: &Path,
    size: &mut Size<'_>,
    plan: &Plan,
    inquiry: &Inquiry<'_>,
) -> Result<(Probed, Method)> {
    let (settings, shape, edges) = (size.settings, size.shape, size.shape.factors.max(1) as f64);
    let has_priors = job.files.nodes.is_some() || job.files.labels.is_none() && size.has_own_tables();
    let graph = synthetic::Graph {
        edges_per_node: edges / shape.variables.max(1) as f64,
        states: (shape.mean_states().round() as u64).max(2),
        local: locality(&job.files.model, shape.variables)?,
        has_own_matrices: size.has_own_tables(),
        has_priors,
        labelled: job.files.labels.as_deref().map_or(Ok(0.0), lines_in)? / shape.variables.max(1) as f64,
    };
    // Writing the synthetic graph costs about what reading it does.
    let priced = |edges: f64, iterations: f64| {
        let work = size.resized(edges, iterations).work(plan.ranks);
        inquiry.priced(&work, plan) + 2.0 * inquiry.priced(&work[..1], plan)
    };
    let run = |edges: f64, method: Method, iterations: u64| {
        let files = Files { coupling: job.files.coupling.clone(), ..graph.write(folder, edges as u64)? };
        let mut probe = Inference { files, evidence: None, observe: Vec::new(), ..job.clone() };
        (probe.options.method, probe.options.iterations) =
            (Some(method), Some(iterations.min(settings.limits.iterations)));
        let inferred = probe.run(&inquiry.probe_context(plan))?;
        Ok::<_, crate::Error>((Trace { rows: edges as u64, ..inferred.run.trace.clone() }, inferred))
    };
    let (expected, sizes) = (priced(edges, size.iterations), (6000.0, edges));
    let method =
        Some(settings.method).filter(|method| !matches!(method, Method::Auto | Method::Exact)).unwrap_or(Method::Loopy);
    let (started, budget) = (Instant::now(), 0.2 * inquiry.time_left(expected));
    let few = affordable(sizes, budget, |edges| priced(edges, size.iterations.min(100.0)));
    let most = affordable((LARGE_ITERATIONS as f64, 1e6), 2.0 * budget, |iterations| priced(few, iterations));
    let (long, inferred) = run(few, method, most as u64)?;
    let (course, method) = (&inferred.solution.course, inferred.method());
    let seen = course.iterations.len() as f64;

    let correction = (started.elapsed().as_secs_f64() / priced(few, seen)).max(0.7);
    let many = affordable(sizes, 0.8 * inquiry.time_left(expected), |edges| {
        correction * priced(edges, LARGE_ITERATIONS as f64)
    });
    let large = (many > 2.0 * few).then(|| run(many, method, LARGE_ITERATIONS)).transpose()?.map(|(trace, _)| trace);
    // The slowest corner of a larger graph is slower to settle.
    let settled = seen * (1.0 + 0.03 * (edges / few).ln());
    let limit = settings.limits.iterations as f64;
    size.iterations = if course.converged && settings.limits.tolerance > 0.0 { settled.min(limit) } else { limit };
    let found = Extrapolation::new(&long, large.as_ref().unwrap_or(&long), &["messages"]);
    Ok((
        Probed { plan: plan.clone(), found, rows: edges, rounds: size.iterations, fits: 1.0, depth: 1.0, extra: 0.0 },
        method,
    ))
}

/// The share of the first edges whose ends have nearby numbers, so that their messages lie in the same cache.
fn locality(path: &Path, nodes: u64) -> Result<f64> {
    let head = Input::new(path)?.first_lines(1 << 18)?.0.head(1 << 18)?;
    let distance = |line: &str| {
        let mut ends = line.split([' ', '\t', ',', ';']).filter(|cell| !cell.is_empty()).map(str::parse::<u64>);
        Some(ends.next()?.ok()?.abs_diff(ends.next()?.ok()?))
    };
    let distances: Vec<u64> = String::from_utf8_lossy(&head).lines().filter_map(distance).collect();
    Ok(distances.iter().filter(|&&distance| distance <= 4 * nodes.isqrt()).count() as f64
        / distances.len().max(1) as f64)
}

fn lines_in(path: &Path) -> Result<f64> {
    let input = Input::new(path)?;
    let (head, stored) = input.first_lines(1 << 18)?;
    let lines = head.head(1 << 18)?.iter().filter(|&&byte| byte == b'\n').count();
    Ok(lines as f64 * input.size()? as f64 / stored.max(1) as f64)
}

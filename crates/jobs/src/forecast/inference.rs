//! Forecasting an inference.
//!
//! A small model is simply run, for a moment. A sample of a large graph's edges would have other degrees and converge
//! otherwise, so a made-up graph with the same degree, states, locality and evidence is rehearsed instead.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use paceline_belief::schedule::Schedule;
use paceline_files::Input;
use paceline_forecast::{Extrapolation, Plan, Step};
use paceline_runtime::{Cancel, Cost, Progress};

use super::{Forecast, Inquiry, Needs, PROGRAM_BYTES, Question, Rehearsed, affordable, stand_in, stated};
use crate::infer::{Files, Inference, Method, Shape, writing_cost};
use crate::{Context, ErrorKind, Result, Trace};

/// A typical number of iterations, and those of the large rehearsal.
const USUAL_ITERATIONS: u64 = 30;
const LARGE_ITERATIONS: u64 = 4;

/// A model with more text than this is not tried whole.
const SMALL_TEXT: u64 = 4 << 20;

/// An inference's size.
#[derive(Clone, Copy)]
struct Size<'a> {
    job: &'a Inference,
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
            stated(phase, calls, [cost.operations, cost.bytes].map(|count| count as f64 * calls * share), sent)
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
            self.job.out.as_ref().map(|_| step("write", 1.0, writing_cost(shape, self.job.settings.task), 1.0, 0.0)),
        );
        work
    }
}

/// Forecasts an inference. The question's rows are the edges, or the factors.
pub fn of_inference(job: &Inference, question: &Question, context: &Context<'_>) -> Result<Forecast> {
    let mut inquiry = Inquiry::new(question, context)?;
    let ((shape, text), limits) = (job.probe(&Context::default())?, job.settings.limits);
    let others = [&job.files.nodes, &job.files.labels].into_iter().flatten().map(|path| Input::new(path)?.size());
    let text = text + others.sum::<paceline_files::Result<u64>>()?;
    let iterations =
        if limits.tolerance > 0.0 { limits.iterations.min(USUAL_ITERATIONS) } else { limits.iterations } as f64;
    let factors = question.rows.unwrap_or(shape.factors);
    let mut size = Size { job, shape, text, iterations };
    if question.rows.is_some() {
        inquiry.note_rows(factors as f64 / shape.factors.max(1) as f64);
        size = size.resized(factors as f64, iterations);
    }
    let (mut doubt, mut method, mut rehearsed) =
        (if limits.tolerance > 0.0 { 0.5 } else { 0.0 }, job.settings.method, None);
    if let Some(plan) = inquiry.staged.clone() {
        let folder = stand_in::folder()?;
        let out = job.out.as_ref().and_then(|out| Some(folder.path().join(out.file_name()?)));
        let job = Inference { out, ..job.clone() };
        if question.rows.is_none() && text <= SMALL_TEXT {
            rehearsed = whole(&job, &mut size, &mut doubt, &plan, &mut inquiry)?;
        }
        if rehearsed.is_none() {
            let found = by_stand_in(&job, folder.path(), &mut size, &plan, &inquiry)?;
            (rehearsed, method, doubt) = (Some(found.0), found.1, (doubt / 2.0).hypot(0.25));
        }
    }
    let schedule =
        Schedule::ALL.into_iter().find(|&schedule| Method::from(schedule) == method).unwrap_or(Schedule::NodeQueue);
    let peak_bytes = |plan: &Plan| PROGRAM_BYTES as u64 + size.shape.peak_bytes(schedule, plan.ranks);
    let (profile, threads) = (inquiry.profile.clone(), inquiry.asked.threads);
    let division = &|ranks| 1.0 / profile.seconds(&size.work(ranks), "cpu", threads).unwrap_or(1.0).max(1e-12);
    let needs = Needs { work: &|ranks| size.work(ranks), peak_bytes: &peak_bytes, division, rehearsed, doubt };
    inquiry.answer(&needs, factors, (size.iterations > 0.0).then_some(size.iterations))
}

/// Runs the job itself. If it outlasts its time in exact elimination, whose work is known, its pace gives the rest.
fn whole(
    job: &Inference,
    size: &mut Size<'_>,
    doubt: &mut f64,
    plan: &Plan,
    inquiry: &mut Inquiry<'_>,
) -> Result<Option<Rehearsed>> {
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
    let seconds = match job.run(&Context { cancel: cancel.clone(), progress: Some(&watch), ..inquiry.stage(plan) }) {
        Ok(inferred) => {
            (size.iterations, *doubt) = (inferred.solution.course.iterations.len() as f64, 0.0);
            inferred.run.trace.seconds
        }
        Err(error) if error.kind() != ErrorKind::Interrupted || outer.is_cancelled() => return Err(error),
        Err(_) if expected.load(Ordering::Relaxed) == 0 => return Ok(None),
        Err(_) => {
            (size.iterations, *doubt) = (0.0, 0.4);
            inquiry
                .warnings
                .push("exact elimination's tables, of up to --memory, are not counted in the peak memory".into());
            f64::from_bits(expected.load(Ordering::Relaxed))
        }
    };
    Ok(Some(Rehearsed {
        plan: plan.clone(),
        found: Extrapolation::fixed(seconds),
        rows: 0.0,
        rounds: 0.0,
        depth: 1.0,
        extra: 0.0,
    }))
}

fn by_stand_in(
    job: &Inference,
    folder: &Path,
    size: &mut Size<'_>,
    plan: &Plan,
    inquiry: &Inquiry<'_>,
) -> Result<(Rehearsed, Method)> {
    let (shape, edges) = (size.shape, size.shape.factors.max(1) as f64);
    let has_priors = job.files.nodes.is_some() || job.files.labels.is_none() && size.has_own_tables();
    let graph = stand_in::Graph {
        edges_per_node: edges / shape.variables.max(1) as f64,
        states: (shape.mean_states().round() as u64).max(2),
        local: locality(&job.files.model, shape.variables)?,
        has_own_matrices: size.has_own_tables(),
        has_priors,
        labelled: job.files.labels.as_deref().map_or(Ok(0.0), lines_in)? / shape.variables.max(1) as f64,
    };
    // Writing the stand-in costs about what reading it does.
    let priced = |edges: f64, iterations: f64| {
        let work = size.resized(edges, iterations).work(plan.ranks);
        inquiry.priced(&work, plan) + 2.0 * inquiry.priced(&work[..1], plan)
    };
    let perform = |edges: f64, method: Method, iterations: u64| {
        let files = Files { coupling: job.files.coupling.clone(), ..graph.write(folder, edges as u64)? };
        let mut own = Inference { files, evidence: None, observe: Vec::new(), ..job.clone() };
        (own.settings.method, own.settings.limits.iterations) =
            (method, iterations.min(job.settings.limits.iterations));
        let inferred = own.run(&inquiry.stage(plan))?;
        Ok::<_, crate::Error>((Trace { rows: edges as u64, ..inferred.run.trace.clone() }, inferred))
    };
    let (expected, sizes) = (priced(edges, size.iterations), (6000.0, edges));
    let method =
        Some(job.settings.method).filter(|own| !matches!(own, Method::Auto | Method::Exact)).unwrap_or(Method::Loopy);
    let (started, budget) = (Instant::now(), 0.2 * inquiry.time_left(expected));
    let few = affordable(sizes, budget, |edges| priced(edges, size.iterations.min(100.0)));
    let most = affordable((LARGE_ITERATIONS as f64, 1e6), 2.0 * budget, |iterations| priced(few, iterations));
    let (long, inferred) = perform(few, method, most as u64)?;
    let (course, method) = (&inferred.solution.course, inferred.method());
    let seen = course.iterations.len() as f64;

    let correction = (started.elapsed().as_secs_f64() / priced(few, seen)).max(0.7);
    let many = affordable(sizes, 0.8 * inquiry.time_left(expected), |edges| {
        correction * priced(edges, LARGE_ITERATIONS as f64)
    });
    let large =
        (many > 2.0 * few).then(|| perform(many, method, LARGE_ITERATIONS)).transpose()?.map(|(trace, _)| trace);
    // The slowest corner of a larger graph is slower to settle.
    let settled = seen * (1.0 + 0.03 * (edges / few).ln());
    let limit = job.settings.limits.iterations as f64;
    size.iterations = if course.converged && job.settings.limits.tolerance > 0.0 { settled.min(limit) } else { limit };
    let found = Extrapolation::new(&long, large.as_ref().unwrap_or(&long), &["messages"]);
    Ok((Rehearsed { plan: plan.clone(), found, rows: edges, rounds: size.iterations, depth: 1.0, extra: 0.0 }, method))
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

//! What is shown about inference.

use paceline_belief::Shape;
use paceline_infer::{Inferred, Task};

use super::page::{Bar, Page, Section};
use super::plot::{Axis, Plot, Point, Scale};
use super::{Answer, Report, counted, figure};

/// The most variables whose answers a page lists, and a terminal.
const MOST_LISTED: usize = 60;
const MOST_PRINTED: usize = 40;

/// The facts about the run, each under its name.
fn facts(inferred: &Inferred) -> Vec<(&'static str, String)> {
    let (shape, course) = (Shape::of(&inferred.model.graph), &inferred.solution.course);
    let parts = [
        (shape.variables, "variable"),
        (shape.factors, if shape.messages == 2 * shape.factors { "edge" } else { "factor" }),
    ];
    let [variables, factors] = parts.map(|(count, noun)| counted(count, noun));
    let mut facts =
        vec![("Model", format!("{variables} and {factors}; {}", counted(inferred.observed as u64, "observation")))];
    let damping = if course.damping > 0.0 { format!(", damped by {}", course.damping) } else { String::new() };
    facts.push(("Method", format!("{}{damping}", inferred.method())));
    let is_loopy = inferred.solution.schedule.is_some();
    if is_loopy {
        let (iterations, updates) =
            (counted(course.iterations.len() as u64, "iteration"), counted(course.updates(), "update"));
        let verdict = if course.converged { "yes, after" } else { "NO, stopped after" };
        facts.push((
            "Converged",
            format!("{verdict} {iterations} and {updates}; residual {}", figure(course.residual())),
        ));
    }
    facts.extend(
        inferred
            .log10_z()
            .map(|log| ("Log10 Z", format!("{log:.6}{}", if is_loopy { " (Bethe estimate)" } else { "" }))),
    );
    facts.extend(inferred.log10_weight().map(|log| ("Log10 weight", format!("{log:.6}"))));
    facts
}

/// The first `count` variables' names, and their answers in words.
fn first_answers(inferred: &Inferred, count: usize) -> Vec<(String, String)> {
    let (names, graph) = (&inferred.model.names, &inferred.model.graph);
    let answer = |variable: usize| {
        if inferred.settings.task == Task::Map {
            return Some(names.state(variable, *inferred.solution.assignment.get(variable)? as usize).into_owned());
        }
        let mut states: Vec<(usize, &f64)> =
            inferred.solution.marginals.get(graph.state_range(variable))?.iter().enumerate().collect();
        if states.len() > 6 {
            states.sort_by(|a, b| b.1.total_cmp(a.1));
        }
        let shown = states
            .iter()
            .take(6)
            .map(|(state, probability)| format!("{}: {probability:.4}", names.state(variable, *state)));
        Some(shown.chain((states.len() > 6).then(|| "...".into())).collect::<Vec<_>>().join("   "))
    };
    (0..graph.variables().min(count))
        .filter_map(|variable| Some((names.variable(variable).into_owned(), answer(variable)?)))
        .collect()
}

#[doc(hidden)]
impl Answer {
    /// About inference.
    pub fn of_inference(inferred: &Inferred) -> Self {
        let (course, shape) = (&inferred.solution.course, Shape::of(&inferred.model.graph));
        let mut answer = Self::of_run(&inferred.run);
        facts(inferred).into_iter().for_each(|(name, fact)| answer.line(name.to_lowercase(), fact));
        answer.fields(serde_json::json!({
            "task": inferred.settings.task,
            "variables": shape.variables,
            "factors": shape.factors,
            "observations": inferred.observed,
            "method": inferred.method(),
            "converged": course.converged,
            "iterations": course.iterations.len(),
            "updates": course.updates(),
            "residual": course.residual(),
            "damping": course.damping,
            "log10_z": inferred.log10_z(),
        }));
        inferred.log10_weight().into_iter().for_each(|log| answer.field("log10_weight", log));
        answer.timing(&inferred.run.trace);
        answer
    }

    /// Lists the answers for the first variables.
    pub fn list_variables(&mut self, inferred: &Inferred) {
        let first = first_answers(inferred, MOST_PRINTED);
        let entries: Vec<(&str, String)> = first.iter().map(|(name, text)| (name.as_str(), text.clone())).collect();
        self.list(&inferred.settings.task.to_string(), &entries);
        let rest = inferred.model.graph.variables() - first.len();
        if !first.is_empty() && rest > 0 {
            self.line("", format_args!("and {}; --out writes them all", counted(rest as u64, "more variable")));
        }
    }
}

impl Report {
    /// About inference on the model called `subject`.
    pub fn of_inference(subject: &str, inferred: &Inferred) -> Self {
        let mut page = Page { title: format!("Inference on {subject}"), facts: facts(inferred), ..Page::default() };
        page.sections.extend(curves(inferred));
        page.sections.extend(confidence(inferred));
        let answers = first_answers(inferred, MOST_LISTED);
        if !answers.is_empty() {
            let note = format!(
                "The first {} of {}.",
                answers.len(),
                counted(inferred.model.graph.variables() as u64, "variable")
            );
            let rows = [("variable".to_owned(), "answer".to_owned())].into_iter().chain(answers);
            page.sections.push(Section {
                table: rows.map(|(name, answer)| vec![name, answer]).collect(),
                ..Section::new("Answers", note)
            });
        }
        Self::concluded(page, &inferred.run)
    }
}

fn curves(inferred: &Inferred) -> Vec<Section> {
    let (tallies, tolerance) = (&inferred.solution.course.iterations, inferred.settings.limits.tolerance);
    if tallies.is_empty() {
        return Vec::new();
    }
    let plot = |name: &str, scale: Scale, values: Vec<f64>, level: f64| {
        let iterations = Axis::new("iteration", Scale::Count, [1.0, values.len() as f64]);
        let guide = iterations.range().map(|end| [end, level]).to_vec();
        let axes = [iterations, Axis::new(name, scale, values.iter().copied().chain([level]))];
        let line: Vec<Point> =
            values.into_iter().zip(1..).map(|(value, iteration)| [f64::from(iteration), value]).collect();
        Plot { axes, guide, lines: vec![line], dots: Vec::new() }.svg()
    };
    // A residual of zero has no place on a logarithmic axis.
    let residuals = tallies.iter().map(|tally| tally.residual.max(1e-16)).collect();
    let (updates, sweep) =
        (tallies.iter().map(|tally| tally.updates as f64).collect(), Shape::of(&inferred.model.graph).messages);
    let convergence = Section::new(
        "Convergence",
        "The greatest change of a message in each iteration. The dashed line is the tolerance.",
    );
    let work = Section::new("Work", "The messages computed in each iteration. The dashed line is a full sweep.");
    let work = inferred
        .solution
        .schedule
        .filter(|schedule| schedule.has_queue())
        .map(|_| Section { svg: plot("updates", Scale::Count, updates, sweep as f64), ..work });
    [Section { svg: plot("residual", Scale::Logarithmic, residuals, tolerance.max(1e-16)), ..convergence }]
        .into_iter()
        .chain(work)
        .collect()
}

fn confidence(inferred: &Inferred) -> Option<Section> {
    let (graph, mut counts) = (&inferred.model.graph, [0.0; 10]);
    for variable in 0..graph.variables() {
        let most = inferred.solution.marginals.get(graph.state_range(variable))?.iter().copied().fold(0.0, f64::max);
        counts[((10.0 * most) as usize).min(9)] += 1.0;
    }
    let bands = (0..10)
        .zip(counts)
        .skip_while(|(_, count)| *count == 0.0)
        .map(|(band, count)| (format!("{}% to {}%", 10 * band, 10 * band + 10), count));
    let section = Section::new("Confidence", "The variables, by the probability of their likeliest state.");
    Some(Section { bars: Bar::scaled(bands.collect(), |count| count.to_string()), ..section })
}

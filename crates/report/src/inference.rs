//! What is shown about inference.

use paceline_belief::Shape;
use paceline_infer::{Cases, Inferred, Task, spell_bytes};
use serde_json::{Map, Value};

use super::page::{Bar, Page, Section};
use super::plot::{Axis, Plot, Point, Scale, Series};
use super::{Answer, Report, counted, figure};

/// The most variables whose answers a page lists, and a terminal.
const MOST_LISTED: usize = 60;
const MOST_PRINTED: usize = 40;
/// The most bars of one variable.
const MOST_STATES: usize = 8;
/// Without a query, the JSON holds the answers of a model with at most this many states in all.
const MOST_IN_JSON: u64 = 10_000;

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
    let needed =
        inferred.exact_bytes.map(|bytes| format!("; exact elimination would need {} of memory", spell_bytes(bytes)));
    let verdict =
        if inferred.is_exact { "yes".into() } else { format!("no, approximate{}", needed.unwrap_or_default()) };
    facts.push(("Exact", verdict));
    facts.extend(inferred.standard_error().map(|error| ("Standard error", figure(error))));
    let points = inferred.solution.fixed_points;
    facts.extend(
        (points > 1).then(|| ("Fixed points", format!("{points} that disagree, weighed by their estimates of Z"))),
    );
    if !course.iterations.is_empty() {
        let (iterations, updates) =
            (counted(course.iterations.len() as u64, "iteration"), counted(course.updates(), "update"));
        let verdict = if course.converged { "yes, after" } else { "NO, stopped after" };
        facts.push((
            "Converged",
            format!("{verdict} {iterations} and {updates}; residual {}", figure(course.residual())),
        ));
    }
    let doubt = match inferred.log10_z_bounds() {
        _ if inferred.is_exact => String::new(),
        Some([low, high]) => format!(" (an estimate; it lies between {low:.3} and {high:.3})"),
        None => " (Bethe estimate)".into(),
    };
    facts.extend(inferred.log10_z().map(|log| ("Log10 Z", format!("{log:.6}{doubt}"))));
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
    let (query, joint) = (&inferred.query, &inferred.solution.joint);
    if !joint.is_empty() {
        let entries = joint.iter().take(count).enumerate();
        return entries
            .map(|(entry, share)| (query.joint_label(&inferred.model, entry), format!("{share:.4}")))
            .collect();
    }
    (0..query.count(&inferred.model).min(count))
        .map(|position| query.variable(position))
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
            "log10_z_bounds": inferred.log10_z_bounds(),
            "exact": inferred.is_exact,
            "exact_bytes": inferred.exact_bytes,
            "standard_error": inferred.standard_error(),
            "fixed_points": inferred.solution.fixed_points,
        }));
        if !inferred.query.variables.is_empty() || shape.states <= MOST_IN_JSON {
            answer.probabilities(inferred);
        }
        inferred.log10_weight().into_iter().for_each(|log| answer.field("log10_weight", log));
        answer.timing(&inferred.run.trace);
        answer
    }

    /// Adds the answer itself to the JSON, by name.
    fn probabilities(&mut self, Inferred { model, query, solution, .. }: &Inferred) {
        let by_variable = |value: &dyn Fn(usize) -> Value| -> Map<String, Value> {
            let variables = (0..query.count(model)).map(|position| query.variable(position));
            variables.map(|variable| (model.names.variable(variable).into_owned(), value(variable))).collect()
        };
        if !solution.marginals.is_empty() {
            let marginal = |variable: usize| {
                let shares = solution.marginals[model.graph.state_range(variable)].iter().enumerate();
                shares.map(|(state, &share)| (model.names.state(variable, state), share)).collect()
            };
            self.field("marginals", by_variable(&marginal));
        }
        if !solution.assignment.is_empty() {
            let state = |variable: usize| model.names.state(variable, solution.assignment[variable] as usize).into();
            self.field("assignment", by_variable(&state));
        }
        if !solution.joint.is_empty() {
            let (names, states): (Vec<_>, Vec<Vec<_>>) = (query.joint().iter().map(|&variable| variable as usize))
                .map(|variable| {
                    let states = 0..model.graph.state_range(variable).len();
                    (model.names.variable(variable), states.map(|state| model.names.state(variable, state)).collect())
                })
                .unzip();
            self.field(
                "joint",
                serde_json::json!({"variables": names, "states": states, "probabilities": solution.joint}),
            );
        }
    }

    /// About a table of cases.
    pub fn of_cases(cases: &Cases) -> Self {
        let mut answer = Self::of_run(&cases.run);
        let (count, impossible) = (cases.rows().len(), cases.rows().filter(|row| !row[0].is_finite()).count());
        answer.line("cases", format_args!("{count}, of which {impossible} impossible"));
        answer.line("exact", if cases.is_exact { "yes" } else { "no, approximate" });
        answer.fields(
            serde_json::json!({"task": cases.task, "cases": count, "impossible": impossible, "exact": cases.is_exact}),
        );
        answer.timing(&cases.run.trace);
        answer
    }

    /// Lists the answers for the first variables.
    pub fn list_variables(&mut self, inferred: &Inferred) {
        let first = first_answers(inferred, MOST_PRINTED);
        let entries: Vec<(&str, String)> = first.iter().map(|(name, text)| (name.as_str(), text.clone())).collect();
        self.list(&inferred.settings.task.to_string(), &entries);
        let (all, noun) = match inferred.solution.joint.len() {
            0 => (inferred.query.count(&inferred.model), "more variable"),
            entries => (entries, "more row"),
        };
        let rest = all - first.len();
        if !first.is_empty() && rest > 0 {
            self.line("", format_args!("and {}; --out writes them all", counted(rest as u64, noun)));
        }
    }
}

impl Report {
    /// About inference on the model called `subject`.
    pub fn of_inference(subject: &str, inferred: &Inferred) -> Self {
        let mut page = Page { title: format!("Inference on {subject}"), facts: facts(inferred), ..Page::default() };
        page.sections.extend(curves(inferred));
        page.sections.extend(confidence(inferred));
        page.sections.extend(answers(inferred));
        Self::concluded(page, &inferred.run)
    }
}

/// Probabilities as bars, and an assignment as a table.
fn answers(inferred: &Inferred) -> Option<Section> {
    let Inferred { model, query, solution, .. } = inferred;
    let scope = |all: usize, noun: &str| match counted(all as u64, noun) {
        whole if all > MOST_LISTED => format!("The first {MOST_LISTED} of {whole}."),
        whole => format!("{whole}."),
    };
    let (spell, variables) = (|share: f64| format!("{share:.4}"), query.count(model));
    if !solution.joint.is_empty() {
        let entries = solution.joint.iter().take(MOST_LISTED).enumerate();
        let bars =
            Bar::up_to(1.0, entries.map(|(entry, share)| (query.joint_label(model, entry), *share)).collect(), spell);
        return Some(Section {
            bars,
            ..Section::new("Joint probabilities", scope(solution.joint.len(), "combination"))
        });
    } else if inferred.settings.task == Task::Map {
        let rows =
            [("variable".to_owned(), "state".to_owned())].into_iter().chain(first_answers(inferred, MOST_LISTED));
        let table: Vec<_> = rows.map(|(name, state)| vec![name, state]).collect();
        return (table.len() > 1)
            .then(|| Section { table, ..Section::new("Likeliest assignment", scope(variables, "variable")) });
    }
    let group = |variable: usize| {
        let shares = solution.marginals.get(model.graph.state_range(variable))?.iter().enumerate();
        let mut states: Vec<(String, f64)> =
            shares.map(|(state, share)| (model.names.state(variable, state).into_owned(), *share)).collect();
        if states.len() > MOST_STATES {
            states.sort_by(|a, b| b.1.total_cmp(&a.1));
            let rest = states.split_off(MOST_STATES - 1);
            states.push((format!("{} others", rest.len()), rest.iter().map(|(_, share)| share).sum()));
        }
        Some((model.names.variable(variable).into_owned(), Bar::up_to(1.0, states, spell)))
    };
    let groups: Vec<_> =
        (0..variables.min(MOST_LISTED)).filter_map(|position| group(query.variable(position))).collect();
    (!groups.is_empty()).then(|| Section { groups, ..Section::new("Marginals", scope(variables, "variable")) })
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
        Plot { axes, guide, series: vec![Series::line("", line)] }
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
        .map(|_| work.with_plot(plot("updates", Scale::Count, updates, sweep as f64)));
    [convergence.with_plot(plot("residual", Scale::Logarithmic, residuals, tolerance.max(1e-16)))]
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

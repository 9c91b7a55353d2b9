//! Writing an answer: in the UAI competitions' format, or as a table.

use std::fmt::Write as _;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use paceline_belief::{Model, Shape, Solution, StateNames, VariableNames};
use paceline_job::{Error, Result, message, option};
use paceline_runtime::Cost;
use paceline_table::{Kept, Output, OutputColumn, OutputKind, write_table};
use rayon::prelude::*;

use crate::{Query, Settings, Task};

/// About the rows that a thread prepares at a time.
const CHUNK: usize = 1 << 15;

fn ends_with(path: &Path, extensions: &[&str]) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    extensions.iter().any(|extension| name.ends_with(extension))
}

pub fn is_uai(path: &Path) -> bool {
    ends_with(path, &[".mar", ".map", ".mpe", ".pr"])
}

/// Fails before the work if the name tells no format, or is taken by a file of another kind.
pub fn check(path: &Path, settings: &Settings) -> Result<()> {
    if is_uai(path) && settings.task != Task::LogZ && !settings.query.is_empty() {
        return Err(Error::usage(message!(
            "UAI's formats hold every variable; with ",
            option("query"),
            ", write .csv or .parquet"
        )));
    }
    paceline_files::check_replaceable(path, paceline_files::Kind::Table)?;
    match is_uai(path)
        || path.extension().is_none()
        || ends_with(path, &[".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".parquet", ".pq"])
    {
        true => Ok(()),
        false => Err(Error::usage(format!(
            "cannot tell which format {} should have; end its name with .MAR, .csv or .parquet",
            path.display()
        ))),
    }
}

/// The work of writing the answer for a model of this shape. Most of it is spelling numbers.
pub fn cost(shape: &Shape, task: Task) -> Cost {
    match task {
        Task::Marginals => Cost::of(shape.states, 200, 40),
        Task::Map => Cost::of(shape.variables, 60, 20),
        _ => Cost::default(),
    }
}

pub fn write(path: &Path, model: &Model, task: Task, query: &Query, solution: &Solution) -> Result<()> {
    let log10_z = solution.log_value / std::f64::consts::LN_10;
    match (task, is_uai(path)) {
        (Task::LogZ, true) => Ok(paceline_files::replace(path, |out| writeln!(out, "PR\n{log10_z}"))?),
        (Task::LogZ, false) => Ok(write_table(path, vec![("log10_z".into(), OutputColumn::Numbers(vec![log10_z]))])?),
        (_, true) => uai(path, model, task, solution),
        _ if !query.joint().is_empty() => joint(path, model, query, solution),
        _ => table(path, model, task, query, solution),
    }
}

/// A column for each variable, and a row for each combination of their states.
fn joint(path: &Path, model: &Model, query: &Query, solution: &Solution) -> Result<()> {
    let (mut columns, mut stride) = (Vec::new(), solution.joint.len());
    for variable in query.joint().iter().map(|&variable| variable as usize) {
        let count = model.graph.state_range(variable).len();
        stride /= count;
        let states = (0..solution.joint.len()).map(|entry| entry / stride % count);
        let column = match model.names.words(variable) {
            Some(words) => {
                OutputColumn::Labels { codes: states.map(|state| state as u32).collect(), values: words.into() }
            }
            None => OutputColumn::Integers(states.map(|state| Some(state as i64)).collect()),
        };
        columns.push((model.names.variable(variable).into_owned(), column));
    }
    columns.push(("probability".into(), OutputColumn::Numbers(solution.joint.clone())));
    Ok(write_table(path, columns)?)
}

/// Threads `prepare` runs of variables, and `keep` takes them in order.
fn in_chunks<T: Send, E>(
    (model, variables): (&Model, usize),
    prepare: impl Fn(Range<usize>) -> T + Sync,
    mut keep: impl FnMut(T) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    let step = (CHUNK / Shape::of(&model.graph).mean_states().max(1.0) as usize).max(1);
    let starts: Vec<usize> = (0..variables).step_by(step).collect();
    starts.chunks(4 * rayon::current_num_threads()).try_for_each(|wave| {
        let prepared: Vec<T> = wave.par_iter().map(|&start| prepare(start..variables.min(start + step))).collect();
        prepared.into_iter().try_for_each(&mut keep)
    })
}

fn uai(path: &Path, model: &Model, task: Task, solution: &Solution) -> Result<()> {
    let spell = |variables: Range<usize>| {
        let mut text = String::new();
        // Writing to a string cannot fail.
        for variable in variables {
            if task == Task::Map {
                let _ = write!(text, " {}", solution.assignment[variable]);
                continue;
            }
            let marginal = &solution.marginals[model.graph.state_range(variable)];
            let _ = write!(text, " {}", marginal.len());
            for &share in marginal {
                let _ = if share > 0.0 && share < 1e-5 { write!(text, " {share:e}") } else { write!(text, " {share}") };
            }
        }
        text
    };
    Ok(paceline_files::replace(path, |out| {
        write!(out, "{}\n{}", if task == Task::Map { "MAP" } else { "MAR" }, model.graph.variables())?;
        in_chunks((model, model.graph.variables()), spell, |text| out.write_all(text.as_bytes()))?;
        writeln!(out)
    })?)
}

/// A row for each state; of an assignment, only for the state that it takes.
fn table(path: &Path, model: &Model, task: Task, query: &Query, solution: &Solution) -> Result<()> {
    let names = &model.names;
    let kind = |has_words: bool| if has_words { OutputKind::Text } else { OutputKind::Integer };
    let columns = [
        ("variable".to_owned(), kind(matches!(names.variables, VariableNames::Words(_)))),
        ("state".to_owned(), kind(!matches!(names.states, StateNames::Numbers))),
        ("probability".to_owned(), OutputKind::Number),
    ];
    let mut output = Output::create(Some(path), &columns, &[])?;
    let encoder = output.encoder();
    let encode = |positions: Range<usize>| {
        let variables = positions.map(|position| query.variable(position));
        let states = |variable: usize| match task {
            Task::Map => solution.assignment[variable] as usize..solution.assignment[variable] as usize + 1,
            _ => 0..model.graph.state_range(variable).len(),
        };
        let rows: Vec<(usize, usize)> =
            variables.flat_map(|variable| states(variable).map(move |state| (variable, state))).collect();
        let labels = |code: &dyn Fn(usize) -> usize, values: Arc<[String]>| OutputColumn::Labels {
            codes: (0..rows.len()).map(|row| code(row) as u32).collect(),
            values,
        };
        let of_variables = match &names.variables {
            VariableNames::Words(words) => {
                labels(&|row| row, rows.iter().map(|&(variable, _)| words[variable].clone()).collect())
            }
            _ => OutputColumn::Integers(
                rows.iter().map(|&(variable, _)| names.number(variable).map(i64::from)).collect(),
            ),
        };
        let of_states = match &names.states {
            StateNames::Numbers => OutputColumn::Integers(rows.iter().map(|&(_, state)| Some(state as i64)).collect()),
            StateNames::Shared(words) => labels(&|row| rows[row].1, words[..].into()),
            StateNames::Each(lists) => {
                labels(&|row| row, rows.iter().map(|&(variable, state)| lists[variable][state].clone()).collect())
            }
        };
        let probability = |&(variable, state): &(usize, usize)| match task {
            Task::Map => 1.0,
            _ => solution.marginals[model.graph.state_range(variable).start + state],
        };
        encoder.encode(
            vec![of_variables, of_states, OutputColumn::Numbers(rows.iter().map(probability).collect())],
            Kept::default(),
        )
    };
    in_chunks((model, query.count(model)), encode, |chunk| output.write(chunk?))?;
    Ok(output.finish()?)
}

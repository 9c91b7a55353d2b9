//! Files of evidence: UAI's numbers, or a line for each observation by name.

use std::path::Path;

use paceline_files::{Input, Record};
use paceline_runtime::Worker;

use super::rows::Rows;
use super::{at_line, content, extension, text_of};
use crate::{Evidence, Finding, Model, Result, VariableNames};

/// Reads evidence about `model`.
pub fn evidence(path: &Path, model: &Model, worker: &Worker) -> Result<Evidence> {
    let input = Input::open_text(path)?;
    let text = text_of(&input)?.replace("\r\n", "\n").replace('\r', "\n");
    let lines = || {
        text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty() && !line.trim_start().starts_with(['#', '%']))
    };
    let words = lines().flat_map(|(line, number)| {
        line.split_whitespace().map(move |word| word.parse().ok().map(|value| (value, number)))
    });
    if let Some(numbers) = words.collect::<Option<Vec<(u32, u64)>>>() {
        let is_in_pairs = lines().all(|(line, _)| line.split_whitespace().count() == 2);
        if !is_in_pairs || numbers.is_empty() || extension(path) == "evid" {
            return counted(&numbers, model, path);
        }
    }
    let has_sign = |line: &str| line.split([',', ';', '\t']).next().is_some_and(|first| first.contains('='));
    if lines().last().is_some_and(|(line, _)| has_sign(line)) {
        let each =
            lines().map(|(line, number)| model.observations(line).map_err(|problem| at_line(path, number, problem)));
        return Ok(each.collect::<Result<Vec<_>>>()?.concat());
    }
    let mut rows = Rows::headed(
        &input,
        &[&["variable", "node", "name", "id", "var"], &["state", "value", "label", "outcome"]],
        1,
    )?;
    let is_header =
        |cells: &[String]| cells[0].eq_ignore_ascii_case("variable") && model.find_variable(&cells[0]).is_err();
    if rows.sample.first().is_some_and(|row| is_header(&row.cells)) {
        rows.sample.remove(0);
    }
    let mut all = Vec::new();
    let each = |local: &mut Evidence, row: &Record| {
        let variable = model.find_variable(row.cell(0))?;
        if row.width() > 2 && rows.header.is_some() {
            return Err("give a variable and its state, or without a header a weight for each of its states".into());
        }
        local.push((variable, model.finding(variable, &row.cells().skip(1).collect::<Vec<_>>().join(";"))?));
        Ok(())
    };
    rows.fold(worker, each, |local| all.extend(local))?;
    Ok(all)
}

/// `N variable state ...`, perhaps behind a number of samples. States go by position, and so do variables that have no numbers.
fn counted(numbers: &[(u32, u64)], model: &Model, path: &Path) -> Result<Evidence> {
    let pairs = match numbers {
        [] => numbers,
        [(count, _), pairs @ ..] | [(1, _), (count, _), pairs @ ..] if pairs.len() as u64 == 2 * u64::from(*count) => {
            pairs
        }
        [(count, _), rest @ ..] => {
            let found = rest.len();
            return Err(content(
                path,
                format!(
                    "starts with {count} and has {found} numbers after it; give one sample: a count, and that many pairs of a variable and its state"
                ),
            ));
        }
    };
    let each = pairs.as_chunks().0.iter().map(|&[(variable, line), (state, _)]| {
        let variable = match model.names.variables {
            VariableNames::Words(_) if (variable as usize) < model.graph.variables() => variable,
            _ => model.find_variable(&variable.to_string()).map_err(|problem| at_line(path, line, problem))?,
        };
        let state = match (state as usize) < model.graph.state_range(variable as usize).len() {
            true => state,
            false => model.find_state(variable, &state.to_string()).map_err(|problem| at_line(path, line, problem))?,
        };
        Ok((variable, Finding::State(state)))
    });
    each.collect()
}

//! A Bayesian network as BIF and XMLBIF state it, and its checking.

use foldhash::{HashMap, HashSet};
use paceline_files::Input;
use paceline_message::Message;

use super::{at_line, content, room_for};
use crate::bayes::{SLACK, flaw, misfit, transposed};
use crate::error::quoted;
use crate::names::{position_of, some_of};
use crate::{FactorGraph, Names, Result, StateNames, VariableNames};

#[derive(Default)]
pub struct Network {
    pub variables: Vec<Variable>,
    pub conditionals: Vec<Conditional>,
    /// The format's own order for a flat table. Writers disagree, so the sums can overrule it.
    pub is_child_slowest: bool,
}

#[derive(Default)]
pub struct Variable {
    pub line: u64,
    pub name: String,
    pub states: Vec<String>,
}

#[derive(Default)]
pub struct Conditional {
    pub line: u64,
    pub child: String,
    pub parents: Vec<String>,
    /// All entries at once; or else rows under their parents' states, and one for the rest.
    pub flat: Option<Vec<f64>>,
    pub rows: Vec<Row>,
    pub default: Option<Vec<f64>>,
}

pub struct Row {
    pub line: u64,
    pub labels: Vec<String>,
    pub values: Vec<f64>,
}

impl Network {
    pub fn finish(self, input: &Input, warnings: &mut Vec<Message>) -> Result<(FactorGraph, Names)> {
        let (path, mut room) = (input.path(), room_for(input.size()?));
        let mut index = HashMap::default();
        for (Variable { line, name, states }, number) in self.variables.iter().zip(0u32..) {
            let problem = match () {
                () if index.insert(name.as_str(), number).is_some() => "is declared twice",
                () if states.is_empty() => "has no states",
                () if states.iter().collect::<HashSet<_>>().len() < states.len() => "has two states of one name",
                () => continue,
            };
            return Err(at_line(path, *line, format!("the variable {} {problem}", quoted(name))));
        }
        let states: Vec<usize> = self.variables.iter().map(|variable| variable.states.len()).collect();
        let mut graph =
            FactorGraph::new(&states).map_err(|problem| content(path, format!("is too large: {problem}")))?;
        let (mut tables, mut parents) = (Vec::new(), vec![None; states.len()]);
        for conditional in &self.conditionals {
            let fault = |(line, problem): (u64, String)| {
                at_line(path, line, format!("the probabilities of {}: {problem}", quoted(&conditional.child)))
            };
            let find = |name: &String| {
                let found = index.get(name.as_str()).copied().or_else(|| {
                    position_of(name, self.variables.iter().map(|variable| &variable.name)).map(|at| at as u32)
                });
                found.ok_or_else(|| fault((conditional.line, format!("there is no variable {}", quoted(name)))))
            };
            let scope =
                conditional.parents.iter().chain([&conditional.child]).map(find).collect::<Result<Vec<u32>>>()?;
            let size = graph.table_size(&scope).map_err(|problem| fault((conditional.line, problem)))?;
            room = room
                .checked_sub(size)
                .ok_or_else(|| fault((conditional.line, "the table is far larger than the file can hold".into())))?;
            if parents[scope[conditional.parents.len()] as usize]
                .replace(scope[..conditional.parents.len()].to_vec())
                .is_some()
            {
                return Err(fault((conditional.line, "they are given twice".into())));
            }
            tables.push((
                self.table(conditional, &scope, size).map_err(fault)?,
                states[scope[conditional.parents.len()] as usize],
                scope,
            ));
        }
        if let Some((variable, problem)) = flaw(&parents) {
            let Variable { line, name, .. } = &self.variables[variable];
            return Err(at_line(path, *line, format!("the variable {} {problem}", quoted(name))));
        }
        let flat = || {
            tables
                .iter()
                .zip(&self.conditionals)
                .filter(|(_, conditional)| conditional.flat.is_some() && !conditional.parents.is_empty())
        };
        let fastest = flat().map(|((table, states, _), _)| misfit(table, *states)).sum::<f64>();
        let slowest = flat().map(|((table, states, _), _)| misfit(&transposed(table, *states), *states)).sum::<f64>();
        let is_child_slowest = if (fastest - slowest).abs() < 1e-3 { self.is_child_slowest } else { slowest < fastest };
        let mut unnormalised = Vec::new();
        for ((table, states, scope), conditional) in tables.into_iter().zip(&self.conditionals) {
            let fault = |problem: String| {
                at_line(
                    path,
                    conditional.line,
                    format!("the probabilities of {}: {problem}", quoted(&conditional.child)),
                )
            };
            let table = if conditional.flat.is_some() && is_child_slowest { transposed(&table, states) } else { table };
            if misfit(&table, states) > SLACK {
                if conditional.flat.is_some() && !conditional.parents.is_empty() {
                    return Err(fault(
                        "they do not add up to 1 for each state of the parents, so their order is unknown".into(),
                    ));
                }
                unnormalised.push(&conditional.child);
            }
            graph.add(&scope, &table).map_err(fault)?;
        }
        if !unnormalised.is_empty() {
            let names = some_of(unnormalised.len(), |at| unnormalised[at]);
            warnings.push(
                format!(
                    "{}: the probabilities of {names} do not add up to 1, and are used as they are",
                    path.display()
                )
                .into(),
            );
        }
        let (names, states) = self.variables.into_iter().map(|variable| (variable.name, variable.states)).unzip();
        Ok((graph, Names::new(VariableNames::Words(names), StateNames::Each(states))))
    }

    /// A flat table as it was written; one in rows with the child fastest.
    fn table(&self, conditional: &Conditional, scope: &[u32], size: usize) -> Result<Vec<f64>, (u64, String)> {
        let variable = |position: usize| &self.variables[scope[position] as usize];
        let (arity, states) = (conditional.parents.len(), variable(conditional.parents.len()).states.len());
        let sized = |line: u64, values: &[f64], size: usize| match values.len() {
            found if found == size => Ok(()),
            found => Err((line, format!("there are {found} entries where {size} are needed"))),
        };
        if let Some(flat) = &conditional.flat {
            if !conditional.rows.is_empty() {
                return Err((conditional.line, "there are both rows and a whole table".into()));
            }
            return sized(conditional.line, flat, size).map(|()| flat.clone());
        }
        conditional.default.iter().try_for_each(|values| sized(conditional.line, values, states))?;
        let mut rows = vec![None; size / states];
        for Row { line, labels, values } in &conditional.rows {
            sized(*line, values, states)?;
            if labels.len() != arity {
                return Err((*line, format!("the row names {} states for {arity} parents", labels.len())));
            }
            let at = labels.iter().enumerate().try_fold(0, |at, (position, label)| {
                let Variable { name, states, .. } = variable(position);
                let unknown = || (*line, format!("the variable {} has no state {}", quoted(name), quoted(label)));
                Ok(at * states.len() + position_of(label, states.iter()).ok_or_else(unknown)?)
            })?;
            if rows[at].replace(values).is_some() {
                return Err((*line, format!("the row {} is given twice", quoted(labels.join(", ")))));
            }
        }
        let mut table = Vec::with_capacity(size);
        for row in rows {
            let incomplete = || {
                (
                    conditional.line,
                    format!("there are {} rows where {} are needed", conditional.rows.len(), size / states),
                )
            };
            table.extend(row.or(conditional.default.as_ref()).ok_or_else(incomplete)?);
        }
        Ok(table)
    }
}

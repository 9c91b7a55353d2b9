//! Tables whose cells name states: reading them as evidence, and counting them into a network's probabilities.

use std::ops::ControlFlow;

use paceline_belief::bayes::{self, Node};
use paceline_belief::{Finding, Model};
use paceline_files::is_missing;
use paceline_job::{Context, Error, Result, message, option};
use paceline_table::{
    Column, DeclaredFeature, Kept, Kind, OutputKind, Purpose, Recipe, Scan, ScanOptions, Source, Table,
};

/// A table whose columns are matched to a model's variables.
pub struct StateTable<'a> {
    model: &'a Model,
    table: Table,
    pub scan: Scan,
    /// The variable of each column that names one.
    pub variables: Vec<u32>,
}

/// Some consecutive rows.
pub struct Rows {
    pub count: usize,
    /// For each variable's column: each row's code, and what the codes stand for.
    columns: Vec<(Vec<u32>, Vec<Option<Finding>>)>,
    /// The other columns.
    pub kept: Kept,
}

impl Rows {
    pub fn finding(&self, row: usize, column: usize) -> Option<&Finding> {
        let (codes, findings) = &self.columns[column];
        findings.get(codes[row] as usize)?.as_ref()
    }
}

/// A state's name comes first, since `None` and `NA` can be states. A frame holds the state `1` as `1.0` beside gaps.
fn finding_of(model: &Model, variable: u32, cell: &str) -> std::result::Result<Option<Finding>, String> {
    let cell = cell.trim();
    let state = model.find_state(variable, cell).or_else(|unknown| {
        let (number, words) = (cell.parse::<f64>().map_err(|_| unknown.clone())?, model.names.words(variable as usize));
        let position = words.and_then(|words| words.iter().position(|word| word.parse() == Ok(number)));
        position.map_or_else(|| model.find_state(variable, &number.to_string()), |state| Ok(state as u32))
    });
    match state {
        Ok(state) => Ok(Some(Finding::State(state))),
        Err(_) if cell.is_empty() || cell == "?" || is_missing(cell) => Ok(None),
        // Weights go by name here, since `1,0` could be a state with a decimal comma.
        Err(_) if cell.contains(':') => model.finding(variable, cell).map(Some),
        Err(unknown) => Err(unknown),
    }
}

impl<'a> StateTable<'a> {
    pub fn open(source: &Source, model: &'a Model) -> Result<Self> {
        let mut states = (0..model.graph.variables()).filter_map(|variable| model.names.words(variable)).flatten();
        let literal = states.any(|state| is_missing(state)).then(|| source.missing(&[""]));
        let table = Table::open(literal.as_ref().unwrap_or(source))?;
        let (mut variables, mut features, mut keep) = (Vec::new(), Vec::new(), Vec::new());
        for name in table.column_names().iter().filter(|name| !name.is_empty()).cloned() {
            match model.find_variable(&name) {
                Ok(variable) if variables.contains(&variable) => {
                    return Err(Error::data(format!("two columns name the variable `{name:.60}`; delete one")));
                }
                Ok(variable) => {
                    variables.push(variable);
                    features.push(DeclaredFeature {
                        name,
                        kind: Kind::Text,
                        expression: None,
                        is_category: true,
                        ordered: Vec::new(),
                    });
                }
                Err(_) => keep.push(name),
            }
        }
        if variables.is_empty() {
            let problem = keep.first().and_then(|name| model.find_variable(name).err()).unwrap_or_default();
            return Err(Error::data(format!("no column of the table is named as a variable: {problem}")));
        }
        let options = ScanOptions { purpose: Purpose::Predict, keep, ..ScanOptions::default() };
        let scan = Scan::new(&table, &Recipe::declare(features, Kind::Number, 1)?, options)?;
        Ok(Self { model, table, scan, variables })
    }

    pub fn rows(&self) -> u64 {
        self.table.rows()
    }

    /// The columns that name no variable.
    pub fn others(&self) -> &[(String, OutputKind)] {
        self.scan.kept_columns()
    }

    /// Hands over the rows in order, with a way to name the place of one. An unknown state is an error.
    pub fn read(&self, mut each: impl FnMut(Rows, &dyn Fn(usize) -> String) -> Result<()>) -> Result<()> {
        for part in self.table.parts(0, 1) {
            let (mut first, mut outcome) = (part.first_row(), Ok(()));
            self.scan.read(&part, &mut |batch| {
                let start = first;
                first += batch.rows as u64;
                let place = |row: usize| self.table.place(&part, start + row as u64);
                let columns = batch.features.into_iter().zip(&self.variables);
                let columns =
                    columns.map(|(column, &variable)| self.resolve(column, variable, &place)).collect::<Result<_>>();
                outcome =
                    columns.and_then(|columns| each(Rows { count: batch.rows, columns, kept: batch.kept }, &place));
                if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
            outcome?;
        }
        Ok(())
    }

    fn resolve(
        &self,
        column: Column,
        variable: u32,
        place: &dyn Fn(usize) -> String,
    ) -> Result<(Vec<u32>, Vec<Option<Finding>>)> {
        let Column::Categories { codes, values } = column else { unreachable!("the columns are declared as text") };
        let findings: Vec<_> = values.iter().map(|cell| finding_of(self.model, variable, cell)).collect();
        for (row, &code) in codes.iter().enumerate() {
            if let Some(Err(problem)) = findings.get(code as usize) {
                return Err(Error::data(format!("{}: {problem}", place(row))));
            }
        }
        Ok((codes, findings.into_iter().map(|finding| finding.ok().flatten()).collect()))
    }
}

/// Fills in the nodes' tables from complete rows, with `prior` added to every count. Where neither says anything about a
/// combination of the parents' states, the distribution is even.
pub fn learn(nodes: &mut [Node], source: &Source, prior: f64, context: &Context<'_>) -> Result<()> {
    if !(0.0..1e300).contains(&prior) {
        return Err(Error::usage(message!(option("prior"), " must be finite and not negative, not {prior}")));
    }
    let (families, model) = (bayes::families(nodes).map_err(Error::data)?, bayes::outline(nodes).map_err(Error::data)?);
    let counts = context.alone().run(|rank| {
        let (table, size) = (StateTable::open(source, &model)?, |member: u32| nodes[member as usize].states.len());
        if let Some((node, _)) = nodes.iter().zip(0..).find(|(_, variable)| !table.variables.contains(variable)) {
            return Err(Error::data(format!(
                "the table has no column `{:.60}`; learning needs every variable",
                node.name
            )));
        }
        let mut counts: Vec<Vec<f64>> =
            families.iter().map(|family| vec![0.0; family.iter().map(|&at| size(at)).product()]).collect();
        let mut states = vec![0; nodes.len()];
        table.read(|rows, place| {
            for row in 0..rows.count {
                for (column, &variable) in table.variables.iter().enumerate() {
                    let Some(&Finding::State(state)) = rows.finding(row, column) else {
                        let name = &nodes[variable as usize].name;
                        return Err(Error::data(format!(
                            "{}: `{name:.60}` has no state; learning needs complete rows",
                            place(row)
                        )));
                    };
                    states[variable as usize] = state as usize;
                }
                for (family, counts) in families.iter().zip(&mut counts) {
                    counts[family.iter().fold(0, |at, &member| at * size(member) + states[member as usize])] += 1.0;
                }
            }
            Ok(rank.worker.check_cancelled()?)
        })?;
        Ok(counts)
    })?;
    for (node, mut table) in nodes.iter_mut().zip(counts) {
        for row in table.chunks_exact_mut(node.states.len()) {
            let (states, sum) = (row.len() as f64, row.iter().map(|count| count + prior).sum::<f64>());
            row.iter_mut().for_each(|count| *count = if sum > 0.0 { (*count + prior) / sum } else { 1.0 / states });
        }
        node.table = table;
    }
    Ok(())
}

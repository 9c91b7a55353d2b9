//! Applying a recipe to a table's rows.

mod sparse;

use std::collections::HashMap;
use std::fmt;
use std::ops::ControlFlow;

use paceline_message::{Message, message, option};

use self::sparse::{Form, SparseFeatures};
use crate::binding::Binding;
use crate::cell::Style;
use crate::cell::number::Spelled;
use crate::decode::Rules;
use crate::expression::{Compiler, Program, Slot};
use crate::format::{Bookmarks, Request, is_numbered};
use crate::sparse::FEW_SPARSE_COLUMNS;
use crate::values::{Kind, NO_TIME, Reading, STORED_NAN, Texts, Values};
use crate::{Batch, Column, Error, Feature, Kept, OutputKind, Part, Recipe, Result, Table};

const MOST_BATCH_ROWS: usize = 1 << 13;
const FEWEST_BATCH_ROWS: usize = 1 << 6;
/// A wide table's batches are shortened to about this many values.
const BATCH_VALUES: usize = 1 << 20;

/// What a scan is for, which decides what it decodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    /// The target and the weights of the rows that `Fit` would give.
    Count,
    /// The same, and those of the features that are categories.
    Categories,
    /// Features, target, weights and offsets, for training and evaluation.
    #[default]
    Fit,
    /// Features and offsets of every input row.
    Predict,
}

/// How to scan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ScanOptions {
    /// An SQL predicate. Rows for which it is false or null are left out. Not for predicting.
    pub filter: Option<String>,
    /// What to decode.
    pub purpose: Purpose,
    /// Input or derived columns to copy to [`Batch::kept`].
    pub keep: Vec<String>,
}

/// A recipe bound to a table. Any number of threads may read parts through it.
pub struct Scan {
    table: Table,
    program: Program,
    inputs: Vec<Input>,
    results: Results,
    kept_columns: Vec<(String, OutputKind)>,
    sparse: SparseFeatures,
    form: Form,
    /// The most rows in a batch, if sparse features are not made dense.
    batch_rows: usize,
    bookmarks: Bookmarks,
    warnings: Vec<Message>,
}

/// One of the program's inputs.
struct Input {
    /// Its position and style in each shard.
    places: Vec<Option<(usize, Style)>>,
    rules: Rules,
    /// Whether a LIBSVM file that lacks it has zeros there.
    is_numbered: bool,
}

/// Where the program leaves each part of a batch.
#[derive(Default)]
struct Results {
    filter: Option<Slot>,
    features: Vec<Slot>,
    target: Option<Feature>,
    /// The target as numbers, if it is stored as numbers, even where it is learned as classes.
    numeric_target: Option<Slot>,
    other_targets: Vec<Feature>,
    weight: Option<Feature>,
    offset: Option<Feature>,
    kept: Vec<Slot>,
}

impl Results {
    /// What a batch holds, in the order in which it is assembled.
    fn handed_out(&self) -> impl Iterator<Item = Slot> {
        let roles =
            self.target.iter().chain(&self.other_targets).chain(&self.weight).chain(&self.offset).map(|role| role.slot);
        self.features.iter().copied().chain(roles).chain(self.kept.iter().copied())
    }
}

/// A value that a role does not allow: its row in the batch, the column if it is known, and the problem.
struct Objection<'a>(usize, Option<&'a str>, Message);

impl Scan {
    /// Checks the filter, and that the table has the columns that this purpose needs.
    pub fn new(table: &Table, recipe: &Recipe, options: ScanOptions) -> Result<Self> {
        Self::with_columns(table, recipe, options, &[])
    }

    /// Gives any input or derived columns of the kept rows as the features, and says which of them are text. A time is a
    /// number that grows with it.
    pub fn of_columns(
        table: &Table,
        recipe: &Recipe,
        filter: Option<String>,
        names: &[&str],
    ) -> Result<(Self, Vec<bool>)> {
        let scan = Self::with_columns(
            table,
            recipe,
            ScanOptions { filter, purpose: Purpose::Count, ..ScanOptions::default() },
            names,
        )?;
        let are_text = scan.results.features.iter().map(|slot| slot.kind == Kind::Text).collect();
        Ok((scan, are_text))
    }

    fn with_columns(table: &Table, recipe: &Recipe, options: ScanOptions, names: &[&str]) -> Result<Self> {
        let ScanOptions { filter, purpose, keep } = options;
        let (mut binding, mut program) = (Binding { table, recipe }, Program::clone(&recipe.program));
        table.check_totals(|total| recipe.levels(&total.column).is_some_and(|levels| levels.contains(&total.label)))?;
        let mut results = Results::default();
        if purpose == Purpose::Categories {
            results.features =
                recipe.features().iter().filter(|f| f.is_category()).map(|feature| feature.slot).collect();
        } else if purpose != Purpose::Count {
            results.features = recipe.features().iter().map(|feature| feature.slot).collect();
            results.offset = recipe.offset.clone();
        }
        if purpose != Purpose::Predict {
            let Feature { name, slot, .. } = &recipe.target;
            let is_input = program.derived(name).is_none();
            results.numeric_target = match slot.kind {
                Kind::Number => Some(*slot),
                _ if is_input && binding.holds_numbers(name) => Some(program.read(name, Reading::Target, Kind::Number)),
                _ => None,
            };
            (results.target, results.weight) = (Some(recipe.target.clone()), recipe.weight.clone());
            results.other_targets.clone_from(&recipe.other_targets);
        } else if filter.is_some() {
            return Err(Error::options("predictions are made for every row, so they take no filter"));
        }
        for name in names {
            let quoted = format!("\"{}\"", name.trim().replace('"', "\"\""));
            results.features.push(Compiler::new(&mut program, &mut binding, &quoted).value()?);
        }
        results.filter = filter.map(|text| Compiler::new(&mut program, &mut binding, &text).predicate()).transpose()?;
        let keep = table.schema().names.rejoined(&keep);
        let kept = keep.iter().map(|name| binding.kept(&mut program, name)).collect::<Result<Vec<_>>>()?;
        let kept_columns;
        (kept_columns, results.kept) = kept.into_iter().unzip();

        let is_whole = matches!(purpose, Purpose::Fit | Purpose::Predict);
        let sparse = if is_whole {
            SparseFeatures::take(&mut results.features, &program, &binding)
        } else {
            SparseFeatures::default()
        };
        let steps = program.retain(results.handed_out().chain(results.filter).chain(results.numeric_target));
        let mut warnings = [table.warnings(), recipe.warnings()].concat();
        let vital = results.target.as_ref().map(|target| program.columns_behind(target.slot)).unwrap_or_default();
        let (mut bound, mut inputs, departures) = (HashMap::new(), Vec::new(), binding.departures());
        let filtered = results.filter.map(|filter| program.columns_behind(filter)).unwrap_or_default();
        for (name, reading) in program.inputs() {
            if filtered.contains(&name) {
                warnings.extend(binding.filtered_blank(name, reading));
            }
            if !bound.contains_key(name) {
                bound.insert(name, binding.input(name, vital == [name], &mut warnings)?);
            }
            inputs.push(Input {
                places: binding.places(name, bound[name], &departures),
                rules: binding.rules(name, reading),
                is_numbered: is_numbered(name),
            });
        }
        // A power of two divides a part's rows, so a Parquet decoder stops exactly where the next part starts.
        let batch_rows = 1 << (BATCH_VALUES / steps.max(1)).clamp(FEWEST_BATCH_ROWS, MOST_BATCH_ROWS).ilog2();
        keep_batch_memory();
        let (table, bookmarks) = (table.clone(), Bookmarks::default());
        Ok(Self {
            table,
            program,
            inputs,
            results,
            kept_columns,
            sparse,
            form: Form::Dense,
            batch_rows,
            bookmarks,
            warnings,
        })
    }

    /// The same, giving the features that are sparse columns in [`Batch::sparse`], unless they are few. Otherwise they are made dense.
    #[must_use]
    pub fn keeping_sparse(self) -> Self {
        let form = if self.sparse.features.len() > FEW_SPARSE_COLUMNS { Form::Sparse } else { Form::Dense };
        Self { form, ..self }
    }

    /// The features that it gives in [`Batch::sparse`], ascending.
    pub fn sparse_features(&self) -> &[usize] {
        if self.form == Form::Sparse { &self.sparse.features } else { &[] }
    }

    /// What the user should know about the files, the recipe and the columns that this scan reads.
    pub fn warnings(&self) -> &[Message] {
        &self.warnings
    }

    /// The names and kinds of the columns in [`Batch::kept`].
    pub fn kept_columns(&self) -> &[(String, OutputKind)] {
        &self.kept_columns
    }

    /// Says that these parts will be read. What they need from a store sets out now, in this order.
    pub fn will_read<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) {
        for part in parts {
            let positions = self.inputs.iter().filter_map(|input| Some(input.places[part.shard]?.0));
            self.table.shards()[part.shard].will_read(positions, part.range.clone());
        }
    }

    /// Hands `sink` the rows of a part of this scan's table, in order, until it breaks.
    pub fn read(&self, part: &Part, sink: &mut dyn FnMut(Batch) -> ControlFlow<()>) -> Result<()> {
        let shard = &self.table.shards()[part.shard];
        let requests: Vec<Request> = self
            .inputs
            .iter()
            .map(|input| Request {
                place: input.places[part.shard],
                rules: &input.rules,
                is_numbered: input.is_numbered,
            })
            .collect();
        let made_dense = if self.form == Form::Dense { self.sparse.features.len() } else { 0 };
        let batch_rows = self.batch_rows.min(1 << (8 * BATCH_VALUES / made_dense.max(1)).max(1).ilog2());
        shard.read(&requests, part.range.clone(), batch_rows, &self.bookmarks, &mut |rows, inputs| {
            let batch = self.batch(inputs, (rows.end - rows.start) as usize).map(|mut batch| {
                self.sparse.add(&mut batch, &self.table, (part.shard, rows.clone()), self.form);
                batch
            });
            batch.map(&mut *sink).map_err(|Objection(row, name, problem)| {
                let place = shard.place(rows.start + row as u64);
                match name {
                    Some(name) => Error::Column { place, name: name.into(), problem },
                    None => Error::input(place, problem),
                }
            })
        })
    }

    fn batch(&self, inputs: Vec<Values>, input_rows: usize) -> Result<Batch, Objection<'_>> {
        let results = &self.results;
        let values =
            self.program.run(inputs, input_rows).map_err(|bad| Objection(bad.row, None, bad.problem.into()))?;
        let mut rows: Vec<u32> = (0..input_rows as u32).collect();
        if let Some(filter) = results.filter {
            let truths = values[filter.index].numbers();
            rows.retain(|&row| truths[row as usize] == 1.0);
        }
        let passed = rows.len();
        if let Some(target) = &results.target {
            if let Some(numbers) = results.numeric_target {
                check(target, values[numbers.index].numbers(), &rows, is_bad_target, "a target must be finite")?;
            }
            let target = &values[target.slot.index];
            rows.retain(|&row| !target.is_missing(row as usize));
        }
        for target in &results.other_targets {
            let numbers = values[target.slot.index].numbers();
            check(target, numbers, &rows, is_bad_target, "a target must be finite")?;
            rows.retain(|&row| !numbers[row as usize].is_nan());
        }
        if let Some(weight) = &results.weight {
            let is_bad = |weight: f64| !(weight >= 0.0 && weight.is_finite());
            check(
                weight,
                values[weight.slot.index].numbers(),
                &rows,
                is_bad,
                "a weight must be finite and not negative",
            )?;
        }
        if let Some(offset) = &results.offset {
            let is_bad = |offset: f64| !offset.is_finite();
            check(offset, values[offset.slot.index].numbers(), &rows, is_bad, "an offset must be finite")?;
        }

        let mut columns = select(values, results.handed_out().collect(), &rows, input_rows);
        Ok(Batch {
            rows: rows.len(),
            features: columns.by_ref().take(results.features.len()).map(column).collect(),
            target: results.target.as_ref().and_then(|_| columns.next()).map(column),
            other_targets: columns.by_ref().take(results.other_targets.len()).map(numbers).collect(),
            weights: results.weight.as_ref().and_then(|_| columns.next()).map(numbers),
            offsets: results.offset.as_ref().and_then(|_| columns.next()).map(numbers),
            sparse: None,
            filtered_out: input_rows - passed,
            without_target: passed - rows.len(),
            kept: Kept(columns.collect()),
            positions: rows.clone(),
        })
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").field("table", &self.table).field("warnings", &self.warnings).finish_non_exhaustive()
    }
}

/// glibc returns a freed batch to the system and faults it in again for the next, which doubles the time of a scan,
/// until it has seen a larger block freed. This block is never touched, so it costs nothing under any allocator.
fn keep_batch_memory() {
    drop(std::hint::black_box(Vec::<f64>::with_capacity(BATCH_VALUES)));
}

fn is_bad_target(number: f64) -> bool {
    number.is_infinite() || number.to_bits() == STORED_NAN
}

fn check<'a>(
    role: &'a Feature,
    numbers: &[f64],
    rows: &[u32],
    is_bad: impl Fn(f64) -> bool,
    rule: &str,
) -> Result<(), Objection<'a>> {
    let Some(row) = rows.iter().map(|&row| row as usize).find(|&row| is_bad(numbers[row])) else { return Ok(()) };
    let found = match numbers[row] {
        number if number.is_nan() && number.to_bits() != STORED_NAN => "missing".into(),
        number => Spelled(number).to_string(),
    };
    let problem =
        message!("the value is {found}, but {rule}; correct it, or leave such rows out with ", option("where"));
    Err(Objection(row, Some(&role.name), problem))
}

/// The chosen rows of each slot. When all rows are chosen, a slot's last use moves its values instead of copying them.
fn select(mut values: Vec<Values>, slots: Vec<Slot>, rows: &[u32], input_rows: usize) -> impl Iterator<Item = Values> {
    let mut uses = vec![0; values.len()];
    slots.iter().for_each(|slot| uses[slot.index] += 1);
    slots.into_iter().map(move |Slot { index, .. }| {
        uses[index] -= 1;
        match rows.len() == input_rows && uses[index] == 0 {
            true => std::mem::replace(&mut values[index], Values::Numbers(Vec::new())),
            false => values[index].take(rows),
        }
    })
}

fn column(values: Values) -> Column {
    match values {
        Values::Texts(Texts { codes, values }) => Column::Categories { codes, values },
        Values::Times(times) => Column::Numbers(
            (times.local.iter().enumerate())
                .map(|(row, &time)| match times.offsets.get(row) {
                    _ if time == NO_TIME => f64::NAN,
                    Some(&offset) if offset != crate::zone::NAIVE => time as f64 - 1e6 * f64::from(offset),
                    _ => time as f64,
                })
                .collect(),
        ),
        other => Column::Numbers(numbers(other)),
    }
}

fn numbers(values: Values) -> Vec<f64> {
    let Values::Numbers(numbers) = values else { unreachable!("a recipe gives learners only numbers and text") };
    numbers
}

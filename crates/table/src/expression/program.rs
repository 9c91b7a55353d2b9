//! A straight line of column operations, each of which uses only earlier ones.

use foldhash::HashMap;
use std::sync::Arc;

use super::operation::{Operation, TextForm};
use super::precision::Precision;
use crate::error::BadCell;
use crate::names::Names;
use crate::values::{Kind, Reading, Values};

/// The result of one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub(crate) index: usize,
    pub(crate) kind: Kind,
}

/// From the operands and the number of rows.
type Kernel = dyn Fn(&[&Values], usize) -> Result<Values, BadCell> + Send + Sync;

#[derive(Clone)]
enum Step {
    Read(String, Reading),
    Apply(Arc<Kernel>, Vec<usize>),
    Unused,
}

#[derive(Clone, Default)]
pub(crate) struct Program {
    steps: Vec<Step>,
    reads: HashMap<(String, Reading), usize>,
    derived_names: Names,
    derived: Vec<Slot>,
    /// By step, for the numbers that are not plain doubles.
    pub(super) precisions: HashMap<usize, Precision>,
    /// By step, for those that can be translated.
    pub(super) operations: HashMap<usize, Operation>,
}

impl Program {
    pub(crate) fn read(&mut self, column: &str, reading: Reading, kind: Kind) -> Slot {
        let index = *self.reads.entry((column.into(), reading)).or_insert_with(|| {
            self.steps.push(Step::Read(column.into(), reading));
            self.steps.len() - 1
        });
        Slot { index, kind }
    }

    /// The column that a slot is, if it is just read.
    pub(crate) fn column_of(&self, slot: Slot) -> Option<(&str, Reading)> {
        if let Step::Read(column, reading) = &self.steps[slot.index] { Some((column, *reading)) } else { None }
    }

    /// What a step computes, if that can be said, and the steps that it takes.
    pub(crate) fn operation(&self, step: usize) -> Option<(Operation, &[usize])> {
        match &self.steps[step] {
            Step::Read(column, reading) => {
                let form = match reading {
                    Reading::Text | Reading::Cast | Reading::Verbatim => TextForm::Written,
                    Reading::Level => TextForm::Trimmed,
                    Reading::Code => TextForm::Code,
                    _ => TextForm::None,
                };
                Some((Operation::Read(column.clone(), form), &[]))
            }
            Step::Apply(_, operands) => Some((self.operations.get(&step)?.clone(), operands)),
            Step::Unused => None,
        }
    }

    pub(crate) fn has_read(&self, column: &str, reading: Reading) -> bool {
        self.reads.contains_key(&(column.into(), reading))
    }

    pub(super) fn try_apply(
        &mut self,
        kind: Kind,
        operands: &[Slot],
        kernel: impl Fn(&[&Values], usize) -> Result<Values, BadCell> + Send + Sync + 'static,
    ) -> Slot {
        self.steps.push(Step::Apply(Arc::new(kernel), operands.iter().map(|slot| slot.index).collect()));
        Slot { index: self.steps.len() - 1, kind }
    }

    pub(super) fn apply(
        &mut self,
        kind: Kind,
        operands: &[Slot],
        kernel: impl Fn(&[&Values], usize) -> Values + Send + Sync + 'static,
    ) -> Slot {
        self.try_apply(kind, operands, move |operands, rows| Ok(kernel(operands, rows)))
    }

    /// Names a result for later expressions.
    pub(crate) fn define(&mut self, name: &str, slot: Slot) {
        self.derived_names.push(name);
        self.derived.push(slot);
    }

    pub(crate) fn derived(&self, name: &str) -> Option<Slot> {
        self.derived_names.find(name).map(|index| self.derived[index])
    }

    pub(crate) fn derived_names(&self) -> &[String] {
        self.derived_names.all()
    }

    /// For each step, whether any of `results` is computed from it.
    pub(crate) fn behind(&self, results: impl IntoIterator<Item = Slot>) -> Vec<bool> {
        let mut needed = vec![false; self.steps.len()];
        results.into_iter().for_each(|slot| needed[slot.index] = true);
        for (index, step) in self.steps.iter().enumerate().rev() {
            if let (true, Step::Apply(_, operands)) = (needed[index], step) {
                operands.iter().for_each(|&operand| needed[operand] = true);
            }
        }
        needed
    }

    /// The columns that `result` is computed from.
    pub(crate) fn columns_behind(&self, result: Slot) -> Vec<&str> {
        let steps = self.steps.iter().zip(self.behind([result]));
        steps
            .filter_map(|step| if let (Step::Read(column, _), true) = step { Some(column.as_str()) } else { None })
            .collect()
    }

    /// Drops the steps that none of `results` needs, and says how many remain.
    pub(crate) fn retain(&mut self, results: impl IntoIterator<Item = Slot>) -> usize {
        let needed = self.behind(results);
        self.steps.iter_mut().zip(&needed).filter(|(_, needed)| !**needed).for_each(|(step, _)| *step = Step::Unused);
        needed.into_iter().filter(|&needed| needed).count()
    }

    /// The columns that [`run`](Self::run) takes, in order.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = (&str, Reading)> {
        self.steps.iter().filter_map(|step| match step {
            Step::Read(column, reading) => Some((column.as_str(), *reading)),
            _ => None,
        })
    }

    /// Every step's result, by [`Slot::index`].
    pub(crate) fn run(&self, inputs: Vec<Values>, rows: usize) -> Result<Vec<Values>, BadCell> {
        let nothing = || Values::Numbers(Vec::new());
        let mut inputs = inputs.into_iter();
        let mut results: Vec<Values> = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            let result = match step {
                Step::Read(..) => inputs.next().unwrap_or_else(nothing),
                Step::Apply(kernel, operands) => {
                    kernel(&operands.iter().map(|&at| &results[at]).collect::<Vec<_>>(), rows)?
                }
                Step::Unused => nothing(),
            };
            results.push(result);
        }
        Ok(results)
    }
}

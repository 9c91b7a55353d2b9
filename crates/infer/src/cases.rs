//! Answering a table with a row of evidence for each case.

use std::path::Path;
use std::sync::Arc;

use paceline_belief::exact::{Compiled, LANES, Plan, Workspace};
use paceline_belief::{Evidence, Model, Problem, Shape, Solution};
use paceline_job::devices::{Device, DeviceChoice};
use paceline_job::memory::Room;
use paceline_job::{Context, Error, Rank, Result, Run, counted, message, option, some_of};
use paceline_runtime::{Cost, Worker};
use paceline_table::{Kept, MISSING_CODE, Output, OutputColumn, OutputKind, Source};
use rayon::prelude::*;

use crate::plan::{CHEAP_WORK, Planner, may_be_exact, named_card, ran_on_cpu};
use crate::states::{Rows, StateTable};
use crate::{Method, Network, Query, Settings, Task, output};

/// The answers to a table of cases.
#[derive(Debug, Clone)]
pub struct Cases {
    /// The model.
    pub model: Arc<Model>,
    /// What was asked.
    pub task: Task,
    /// What each number of a row is. The first is log10 Z, or the weight of an assignment.
    pub columns: Vec<String>,
    /// A row for each case. That of an impossible case is minus infinity and then NaNs. An assignment's states go by position.
    pub values: Vec<f64>,
    /// Whether every answer is exact.
    pub is_exact: bool,
    /// The job's record.
    pub run: Run,
    query: Query,
    /// The table's other columns, and their cells in runs of so many rows.
    others: Vec<(String, OutputKind)>,
    kept: Vec<(usize, Kept)>,
}

/// A question that is put with each case's evidence.
struct Question<'a> {
    problem: Problem<'a>,
    model: &'a Model,
    query: &'a Query,
    /// The variable of each column, and the numbers in a case's answer.
    variables: &'a [u32],
    width: usize,
}

pub fn check_output(path: &Path) -> Result<()> {
    match output::is_uai(path) {
        true => Err(Error::usage("the answers to cases are a table; write .csv or .parquet")),
        false => Ok(paceline_files::check_replaceable(path, paceline_files::Kind::Table)?),
    }
}

fn column_names(model: &Model, task: Task, query: &Query) -> Vec<String> {
    let (names, variables) = (&model.names, (0..query.count(model)).map(|position| query.variable(position)));
    let mut columns = vec![if task == Task::Map { "log10_weight" } else { "log10_z" }.to_owned()];
    match task {
        Task::LogZ => {}
        Task::Map => columns.extend(variables.map(|variable| names.variable(variable).into_owned())),
        _ if !query.joint().is_empty() => {
            columns.extend((0..query.joint_entries(model)).map(|entry| query.joint_label(model, entry)))
        }
        _ => columns.extend(variables.flat_map(|variable| {
            let label = move |state| format!("{}={}", names.variable(variable), names.state(variable, state));
            (0..model.graph.state_range(variable).len()).map(label)
        })),
    }
    columns
}

impl Question<'_> {
    /// A case's findings replace the standing evidence about the same variables.
    fn evidence(&self, rows: &Rows, row: usize) -> Evidence {
        let found = |(column, &variable): (usize, &u32)| Some((variable, rows.finding(row, column)?.clone()));
        let mut evidence: Evidence = self.variables.iter().enumerate().filter_map(found).collect();
        let standing =
            self.problem.evidence.iter().filter(|(variable, _)| evidence.iter().all(|found| found.0 != *variable));
        evidence.extend(standing.cloned().collect::<Vec<_>>());
        evidence
    }

    fn record(&self, outcome: paceline_belief::Result<Solution>, row: &mut [f64]) -> Result<()> {
        let solution = match outcome {
            Err(paceline_belief::Error::Impossible(_)) => {
                row[0] = f64::NEG_INFINITY;
                return Ok(());
            }
            outcome => outcome?,
        };
        row[0] = solution.log_value / std::f64::consts::LN_10;
        let (cells, variables) =
            (row[1..].iter_mut(), (0..self.query.count(self.model)).map(|at| self.query.variable(at)));
        if !solution.joint.is_empty() {
            cells.zip(&solution.joint).for_each(|(cell, &share)| *cell = share);
        } else if !solution.assignment.is_empty() {
            cells.zip(variables).for_each(|(cell, variable)| *cell = solution.assignment[variable].into());
        } else {
            let states = variables.flat_map(|variable| self.model.graph.state_range(variable));
            cells.zip(states).for_each(|(cell, state)| *cell = solution.marginals[state]);
        }
        Ok(())
    }

    /// Answers by one plan, on as many threads at once as have room for their tables.
    fn answer_exactly(
        &self,
        (plan, compiled, at_once): (&Plan, Option<&Compiled>, usize),
        rows: &Rows,
        values: &mut [f64],
        worker: &Worker,
    ) -> Result<()> {
        let share = rows.count.div_ceil(at_once).max(1);
        values.par_chunks_mut(share * self.width).enumerate().try_for_each(|(index, values)| {
            let (mut space, untraced) = (Workspace::default(), Worker::alone());
            for (group, values) in values.chunks_mut(LANES * self.width).enumerate() {
                worker.check_cancelled()?;
                let first = index * share + group * LANES;
                let cases: Vec<_> =
                    (first..first + values.len() / self.width).map(|row| self.evidence(rows, row)).collect();
                let outcomes = match compiled {
                    Some(compiled) => compiled.solve(&cases, &mut space),
                    None => cases.iter().map(|evidence| plan.solve_given(evidence, &untraced)).collect(),
                };
                outcomes
                    .into_iter()
                    .zip(values.chunks_mut(self.width))
                    .try_for_each(|(outcome, row)| self.record(outcome, row))?;
            }
            Ok(())
        })
    }
}

impl Network {
    /// Answers each row of a table, on top of the evidence that it holds. Ranks do not divide this.
    pub fn infer_cases(&mut self, source: &Source, settings: &Settings, context: &Context<'_>) -> Result<Cases> {
        self.apply_changes();
        context.alone().run(|rank| self.solve_cases(source, settings, (context, rank)))
    }

    fn solve_cases(
        &self,
        source: &Source,
        settings: &Settings,
        (context, rank): (&Context<'_>, &Rank<'_>),
    ) -> Result<Cases> {
        let (model, worker, mut warnings) = (&*self.model, &rank.worker, self.warnings.clone());
        let (query, table) = (Query::new(settings, model)?, StateTable::open(source, model)?);
        warnings.extend_from_slice(table.scan.warnings());
        if named_card(&context.device, rank, &mut warnings)?.is_some() {
            warnings.push(ran_on_cpu(&context.device, "cases have no GPU kernel".into()));
        }
        if !table.others().is_empty() {
            let names = some_of(table.others().iter().map(|(name, _)| name));
            warnings.push(format!("these columns name no variable, and are only copied to the answer: {names}").into());
        }
        let columns = column_names(model, settings.task, &query);
        if let Some(room) = Room::shared(worker)? {
            let what = format!("answering {}", counted(table.rows(), "case"));
            room.require(
                8 * table.rows() * columns.len() as u64,
                &what,
                message!("name fewer variables with ", option("query")),
            )?;
        }
        let problem = Problem {
            task: settings.task.into(),
            joint: query.joint(),
            limits: settings.limits,
            ..Problem::new(&model.graph, &self.evidence)
        };
        let question = Question { problem, model, query: &query, variables: &table.variables, width: columns.len() };

        let (shape, no_evidence) = (Shape::of(&model.graph), Vec::new());
        let plan = match settings.method == Method::Exact || (settings.method == Method::Auto && may_be_exact(&shape)) {
            true => Plan::find(&Problem { evidence: &no_evidence, ..problem }, settings.memory, CHEAP_WORK / 10.0)?,
            false => None,
        };
        let small = plan.as_ref().filter(|plan| 2 * Compiled::workspace_bytes(plan) <= settings.memory);
        let compiled = small.map(Compiled::new).transpose()?.flatten();
        let (mut values, mut kept, mut is_exact, mut unsettled) = (Vec::new(), Vec::new(), true, 0);
        table.read(|rows, place| {
            let start = values.len();
            values.resize(start + rows.count * question.width, f64::NAN);
            if let Some(plan) = &plan {
                let each = if compiled.is_some() { 2 * Compiled::workspace_bytes(plan) } else { plan.bytes() };
                let at_once = ((settings.memory / each.max(1)) as usize).clamp(1, rayon::current_num_threads());
                let cost = Cost::of(rows.count as u64, plan.cost().operations as usize, plan.cost().bytes as usize);
                let exactly = (plan, compiled.as_ref(), at_once);
                worker.superstep("cases", cost, || {
                    question.answer_exactly(exactly, &rows, &mut values[start..], worker)
                })?;
            } else {
                // No plan suits all cases, so each is planned with its own evidence.
                for (row, cells) in values[start..].chunks_mut(question.width).enumerate() {
                    let problem = Problem { evidence: &question.evidence(&rows, row), ..problem };
                    let planner = Planner {
                        problem,
                        model,
                        settings,
                        choice: &DeviceChoice::Cpu,
                        rank,
                        is_impossible: false.into(),
                    };
                    match planner.solve(&mut Vec::new()) {
                        Ok(outcome) => {
                            is_exact &= outcome.is_exact;
                            unsettled += u64::from(!outcome.solution.course.converged);
                            question.record(Ok(outcome.solution), cells)?;
                        }
                        Err(_) if planner.is_impossible.get() => cells[0] = f64::NEG_INFINITY,
                        Err(error) => {
                            return Err(Error::new(error.kind(), message!(place(row), ": ", error.message())));
                        }
                    }
                }
            }
            kept.push((rows.count, rows.kept));
            Ok(())
        })?;
        if unsettled > 0 {
            warnings.push(format!("propagation did not converge in {}", counted(unsettled, "case")).into());
        }
        let run = rank.finish("infer", &Device::Cpu, (table.rows(), table.variables.len()), warnings)?;
        let (model, others) = (Arc::clone(&self.model), table.others().to_vec());
        Ok(Cases { model, task: settings.task, columns, values, is_exact, run, query: query.clone(), others, kept })
    }
}

impl Cases {
    /// Each case's numbers.
    pub fn rows(&self) -> std::slice::ChunksExact<'_, f64> {
        self.values.chunks_exact(self.columns.len())
    }

    /// The variables that the answers are about.
    pub fn query(&self) -> &Query {
        &self.query
    }

    /// Writes a row for each case: the table's other columns, `possible`, and the answer.
    pub fn save(&self, path: &Path, context: &Context<'_>) -> Result<()> {
        check_output(path)?;
        let (width, is_state) = (self.columns.len(), |column: usize| self.task == Task::Map && column > 0);
        let mut kinds = vec![("possible".to_owned(), OutputKind::Boolean)];
        let kind = |column: usize| if is_state(column) { OutputKind::Text } else { OutputKind::Number };
        kinds.extend(self.columns.iter().enumerate().map(|(column, name)| (name.clone(), kind(column))));
        let column_of = |values: &[f64], column: usize| {
            let cells = values.iter().skip(column).step_by(width);
            if !is_state(column) {
                return OutputColumn::Numbers(
                    cells.map(|&cell| if cell.is_finite() { cell } else { f64::NAN }).collect(),
                );
            }
            let variable = self.query.variable(column - 1);
            let states = 0..self.model.graph.state_range(variable).len();
            OutputColumn::Labels {
                codes: cells.map(|&state| if state.is_nan() { MISSING_CODE } else { state as u32 }).collect(),
                values: states.map(|state| self.model.names.state(variable, state).into_owned()).collect(),
            }
        };
        context.alone().run(|_| {
            let (mut output, mut rest) = (Output::create(Some(path), &kinds, &self.others)?, &self.values[..]);
            let encoder = output.encoder();
            let encode = |(values, kept): (&[f64], &Kept)| {
                let possible = values.iter().step_by(width).map(|log| f64::from(log.is_finite())).collect();
                let answers = (0..width).map(|column| column_of(values, column));
                encoder.encode([OutputColumn::Numbers(possible)].into_iter().chain(answers).collect(), kept.clone())
            };
            for wave in self.kept.chunks(2 * rayon::current_num_threads()) {
                let pieces: Vec<_> =
                    wave.iter().filter_map(|(rows, kept)| Some((rest.split_off(..rows * width)?, kept))).collect();
                pieces
                    .into_par_iter()
                    .map(encode)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .try_for_each(|chunk| output.write(chunk?))?;
            }
            Ok(output.finish()?)
        })
    }
}

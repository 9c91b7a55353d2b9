//! Predictions for every input row, in input order.

use std::path::Path;
use std::sync::Arc;

use paceline_data::{Encoder, Labels, read_part};
use paceline_job::{Context, Error, Message, Rank, Result, Run};
use paceline_learn::loss::Loss;
use paceline_learn::metric::likeliest;
use paceline_learn::rows::Batch;
use paceline_runtime::{Cost, Progress};
use paceline_table::{Kept, OutputColumn, OutputKind, Part, Purpose, Scan, ScanOptions, Source, Table};
use rayon::prelude::*;

use crate::Model;
use crate::ordered::Ordered;

/// Results for every row, in memory.
#[derive(Debug, Clone)]
pub struct Predictions {
    /// For [`predict`], those of [`Model::prediction_columns`].
    pub columns: Vec<Vec<f64>>,
    /// The job's record.
    pub run: Run,
}

/// Results for every row, in a file.
#[derive(Debug, Clone)]
pub struct Written {
    /// How many.
    pub rows: u64,
    /// The job's record.
    pub run: Run,
}

impl Model {
    /// Writes predictions that were made elsewhere, with the columns of [`predict_to_file`]. A row of NaN is left empty.
    pub fn write_predictions(&self, path: &Path, predictions: Vec<Vec<f64>>) -> Result<()> {
        let classes = self.encoding.labels.as_ref().map(|labels| {
            let mut column = label_column(labels, (0..predictions[0].len()).map(|row| likeliest(&predictions, row)));
            for row in (0..predictions[0].len()).filter(|&row| predictions[0][row].is_nan()) {
                match &mut column {
                    OutputColumn::Labels { codes, .. } => codes[row] = paceline_table::MISSING_CODE,
                    OutputColumn::Numbers(numbers) => numbers[row] = f64::NAN,
                    OutputColumn::Integers(numbers) => numbers[row] = None,
                    _ => unreachable!("labels are text or numbers"),
                }
            }
            ("prediction".to_owned(), column)
        });
        let numbers = self.prediction_columns().into_iter().zip(predictions.into_iter().map(OutputColumn::Numbers));
        Ok(paceline_table::write_table(path, classes.into_iter().chain(numbers).collect())?)
    }

    /// The columns of [`predict`].
    pub fn prediction_columns(&self) -> Vec<String> {
        match (&self.encoding.labels, self.score_names()) {
            (Some(labels), _) => labels.names().iter().map(|label| format!("probability_{label}")).collect(),
            (None, Some(names)) => names.iter().map(|name| format!("prediction_{name}")).collect(),
            _ if self.interval.is_some() => ["prediction", "low", "high"].map(str::to_owned).into(),
            _ => vec!["prediction".to_owned()],
        }
    }

    /// What tells its scores apart, if it has several: their classes, quantiles or targets.
    pub fn score_names(&self) -> Option<Vec<String>> {
        match self.loss {
            Loss::Quantiles(levels) => Some(levels.iter().map(f64::to_string).collect()),
            Loss::Targets(_) => Some(self.encoding.recipe.target_names().into_iter().map(str::to_owned).collect()),
            _ => self.encoding.labels.as_ref().filter(|_| self.loss.outputs() > 1).map(Labels::names),
        }
    }
}

/// Predicts every row of `data`.
pub fn predict(model: &Model, data: &Source, context: &Context<'_>) -> Result<Predictions> {
    predict_share(model, data, (0, 1), context)
}

/// Predicts one of some even, contiguous shares of the rows, with no exchange between the callers.
pub fn predict_share(
    model: &Model,
    data: &Source,
    (share, shares): (usize, usize),
    context: &Context<'_>,
) -> Result<Predictions> {
    context.alone().run(|rank| {
        let mut pass = Pass::new(model, data, &[], "predict", rank)?.keeping_sparse();
        pass.parts = pass.table.parts(share, shares);
        let device = rank.device(model.workload(pass.local_rows()), &mut pass.warnings)?;
        let scorer = model.scorer(&device)?;
        let columns = pass.collect(model.prediction_columns().len(), |batch| scorer.predictions(batch))?;
        Ok(Predictions { columns, run: rank.finish("predict", &device, pass.shape(), pass.warnings)? })
    })
}

/// Writes the `keep` columns and the predictions for every row of `data` to `out`, or as CSV to standard output.
pub fn predict_to_file(
    model: &Model,
    data: &Source,
    out: Option<&Path>,
    keep: &[String],
    context: &Context<'_>,
) -> Result<Written> {
    let labels = model.encoding.labels.as_ref();
    let mut columns = Vec::from_iter(labels.map(|labels| ("prediction".to_owned(), label_kind(labels))));
    columns.extend(model.prediction_columns().into_iter().map(|name| (name, OutputKind::Number)));
    context.one_in_each_process().run(|rank| {
        let mut pass = Pass::new(model, data, keep, "predict", rank)?.keeping_sparse();
        let device = rank.device(model.workload(pass.local_rows()), &mut pass.warnings)?;
        let scorer = model.scorer(&device)?;
        pass.write(out, &columns, |batch| {
            let predictions = scorer.predictions(batch)?;
            let likeliest =
                labels.map(|labels| label_column(labels, (0..batch.rows()).map(|row| likeliest(&predictions, row))));
            Ok(likeliest.into_iter().chain(predictions.into_iter().map(OutputColumn::Numbers)).collect())
        })?;
        Ok(Written { rows: pass.table.rows(), run: rank.finish("predict", &device, pass.shape(), pass.warnings)? })
    })
}

fn label_kind(labels: &Labels) -> OutputKind {
    match labels {
        Labels::Numbers(numbers) if numbers.iter().all(|&number| number as i64 as f64 == number) => OutputKind::Integer,
        Labels::Numbers(_) => OutputKind::Number,
        Labels::Text(_) => OutputKind::Text,
    }
}

fn label_column(labels: &Labels, classes: impl Iterator<Item = usize>) -> OutputColumn {
    match (labels, label_kind(labels)) {
        (Labels::Numbers(numbers), OutputKind::Integer) => {
            OutputColumn::Integers(classes.map(|c| Some(numbers[c] as i64)).collect())
        }
        (Labels::Numbers(numbers), _) => OutputColumn::Numbers(classes.map(|class| numbers[class]).collect()),
        (Labels::Text(texts), _) => {
            OutputColumn::Labels { codes: classes.map(|c| c as u32).collect(), values: Arc::clone(texts.values()) }
        }
    }
}

/// One pass over every row of a table, with results taken in order.
pub(crate) struct Pass<'a> {
    pub table: Table,
    pub warnings: Vec<Message>,
    parts: Vec<Part>,
    model: &'a Model,
    scan: Scan,
    phase: &'static str,
    rank: &'a Rank<'a>,
}

impl<'a> Pass<'a> {
    pub fn new(
        model: &'a Model,
        data: &Source,
        keep: &[String],
        phase: &'static str,
        rank: &'a Rank<'a>,
    ) -> Result<Self> {
        model.check_same_on_ranks(&rank.worker)?;
        let table = rank.open(&data.for_recipe(&model.encoding.recipe, keep.iter().map(String::as_str)))?;
        let options = ScanOptions { filter: None, purpose: Purpose::Predict, keep: keep.to_vec() };
        let scan = Scan::new(&table, &model.encoding.recipe, options)?;
        Ok(Self { parts: table.local_parts(), table, warnings: scan.warnings().to_vec(), model, scan, phase, rank })
    }

    /// The same, for results that are computed from sparse features as they are.
    fn keeping_sparse(self) -> Self {
        Self { scan: self.scan.keeping_sparse(), ..self }
    }

    fn local_rows(&self) -> u64 {
        self.parts.iter().map(|part| part.rows() as u64).sum()
    }

    /// Its rows and features.
    pub fn shape(&self) -> (u64, usize) {
        (self.table.rows(), self.model.encoding.dictionaries.len())
    }

    pub fn collect(
        &mut self,
        width: usize,
        results: impl Fn(&Batch) -> Result<Vec<Vec<f64>>> + Sync,
    ) -> Result<Vec<Vec<f64>>> {
        let mut columns: Vec<Vec<f64>> = (0..width).map(|_| Vec::with_capacity(self.local_rows() as usize)).collect();
        self.stream(&|batch, _| results(batch), &mut |values| {
            columns.iter_mut().zip(values).for_each(|(column, values)| column.extend(values));
            Ok(())
        })?;
        Ok(columns)
    }

    pub fn write(
        &mut self,
        out: Option<&Path>,
        columns: &[(String, OutputKind)],
        results: impl Fn(&Batch) -> Result<Vec<OutputColumn>> + Sync,
    ) -> Result<()> {
        let worker = &self.rank.worker;
        if let Some(out) = out.filter(|out| worker.rank() == 0 && self.table.is_like(out)) {
            return Err(Error::usage(format!(
                "{} has the columns of the data, so the results would replace data; choose another name, or delete it first",
                out.display()
            )));
        }
        let mut output = Ordered::create(out, columns, self.scan.kept_columns(), worker)?;
        let encoder = output.encoder();
        self.stream(&|batch, kept| Ok(encoder.encode(results(batch)?, kept)?), &mut |chunk| output.write(chunk))?;
        worker.superstep("save", Cost::default(), || output.finish(worker))
    }

    /// Parts are read a wave at a time, which bounds the results in memory. Batches are handed to other threads too, so
    /// that a table of one part keeps them all busy.
    fn stream<T: Send>(
        &mut self,
        compute: &(dyn Fn(&Batch, Kept) -> Result<T> + Sync),
        take: &mut dyn FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let (worker, encoder) = (&self.rank.worker, Encoder::new(&self.model.encoding));
        let (total, features, threads) = (self.local_rows(), self.shape().1, rayon::current_num_threads());
        let of_part = |part: &Part, together: usize| {
            let (mut results, mut waiting, mut translations) = (Vec::new(), Vec::new(), encoder.translations());
            let mut flush = |waiting: Vec<(Batch, Kept)>| {
                results.extend(
                    waiting.into_par_iter().map(|(batch, kept)| compute(&batch, kept)).collect::<Result<Vec<T>>>()?,
                );
                Ok(())
            };
            read_part(&self.scan, part, worker, &mut |mut batch| {
                let kept = std::mem::take(&mut batch.kept);
                waiting.push((encoder.encode(batch, &mut translations)?, kept));
                if waiting.len() < together { Ok(()) } else { flush(std::mem::take(&mut waiting)) }
            })?;
            flush(waiting).map(|()| results)
        };
        let mut done = 0;
        self.scan.will_read(&self.parts);
        for wave in self.parts.chunks(2 * threads) {
            worker.report(Progress { stage: self.phase, done, total, metric: None });
            let rows = wave.iter().map(|part| part.rows() as u64).sum();
            let results: Vec<Vec<T>> = worker.superstep(self.phase, Cost::of(rows, features, 8 * features), || {
                wave.par_iter().map(|part| of_part(part, (2 * threads).div_ceil(wave.len()))).collect::<Result<_>>()
            })?;
            worker.superstep("save", Cost::default(), || results.into_iter().flatten().try_for_each(&mut *take))?;
            done += rows;
        }
        self.warnings.extend(encoder.warnings(worker)?);
        Ok(())
    }
}

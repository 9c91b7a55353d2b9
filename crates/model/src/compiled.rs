//! Predicting a few rows at a time, where starting a job would cost far more than the trees do.

use std::ops::ControlFlow;
use std::sync::OnceLock;

use paceline_data::Encoder;
use paceline_job::devices::Device;
use paceline_job::{Error, Message, Result};
use paceline_learn::ensemble::predict::Flat;
use paceline_learn::rows::Batch;
use paceline_runtime::{Worker, with_threads};
use paceline_table::{Origin, Purpose, Scan, ScanOptions, Source, Table};

use crate::{Body, Model};

/// A model that keeps its trees laid out between calls. Its predictions have the bits of [`predict`](crate::predict).
pub struct Compiled {
    model: Model,
    /// The trees, and those of the interval.
    flat: OnceLock<(Flat, Option<Flat>)>,
    takes_numbers: bool,
}

impl Compiled {
    /// The trees are laid out on first use.
    pub fn new(model: Model) -> Self {
        let takes_numbers = model.encoding.recipe.origins().iter().all(|origin| *origin == Origin::Numbers)
            && model.encoding.dictionaries.iter().all(Option::is_none)
            && model.encoding.recipe.offset().is_none();
        Self { model, flat: OnceLock::new(), takes_numbers }
    }

    /// The model.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Whether its recipe does nothing but pick columns of numbers.
    pub fn takes_numbers(&self) -> bool {
        self.takes_numbers
    }

    /// Predicts, on this thread, rows that hold a number for each feature and lie one after another.
    pub fn predict_numbers(&self, values: &[f64]) -> Result<Vec<Vec<f64>>> {
        let width = self.model.encoding.dictionaries.len();
        if !self.takes_numbers || !values.len().is_multiple_of(width) {
            return Err(Error::usage("these rows are not the model's features as numbers"));
        }
        let features = (0..width).map(|at| values.iter().skip(at).step_by(width).copied().collect()).collect();
        self.predict_batch(&self.model.encoding.construct(Batch {
            features,
            targets: vec![0.0; values.len() / width],
            ..Batch::default()
        }))
    }

    /// Predicts a small table on one thread, with no trace. Also gives the warnings.
    pub fn predict_table(&self, data: &Source) -> Result<(Vec<Vec<f64>>, Vec<Message>)> {
        // Opening a table uses `rayon`, which outside a pool would start the process-wide one.
        with_threads(1, || {
            let (table, encoder) =
                (Table::open(&data.read_like(&self.model.encoding.recipe))?, Encoder::new(&self.model.encoding));
            let options = ScanOptions { purpose: Purpose::Predict, ..ScanOptions::default() };
            let (scan, mut batches) =
                (Scan::new(&table, &self.model.encoding.recipe, options)?.keeping_sparse(), Vec::new());
            for part in table.parts(0, 1) {
                scan.read(&part, &mut |batch| {
                    batches.push(batch);
                    ControlFlow::Continue(())
                })?;
            }
            let mut columns = vec![Vec::new(); self.model.prediction_columns().len()];
            for batch in batches {
                let values = self.predict_batch(&encoder.encode(batch, &mut encoder.translations())?)?;
                columns.iter_mut().zip(values).for_each(|(column, values)| column.extend(values));
            }
            Ok((columns, [scan.warnings(), &encoder.warnings(&Worker::alone())?].concat()))
        })?
    }

    fn predict_batch(&self, batch: &Batch) -> Result<Vec<Vec<f64>>> {
        let Body::Trees(ensemble) = &self.model.body else {
            return self.model.scorer(&Device::Cpu)?.predictions(batch);
        };
        // Not `get_or_init`: a child forked while another thread held that lock would wait for ever.
        if self.flat.get().is_none() {
            drop(
                self.flat.set((
                    Flat::new(ensemble),
                    self.model.interval.as_ref().map(|interval| Flat::new(&interval.spread)),
                )),
            );
        }
        let (flat, spread) = self.flat.wait();
        let scores = crate::model::tree_scores(ensemble, flat, batch)?;
        self.model.predictions(scores, batch, spread.as_ref().map(|spread| spread as _))
    }
}

impl std::fmt::Debug for Compiled {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.model.fmt(out)
    }
}

//! Streaming a table's kept rows to a learner.

use std::ops::{ControlFlow, Range};

use paceline_job::{Error, Message, Result};
use paceline_learn::rows::{Batch, FeatureKind, RowSource};
use paceline_runtime::Worker;
use paceline_table::{Part, Purpose, Scan, ScanOptions};

use crate::extend::Ordered;
use crate::sample::Notebook;
use crate::{Encoder, Encoding, KeptRows, Role, Split};

/// Hands `sink` a part's batches until it fails or the job is cancelled.
pub fn read_part(
    scan: &Scan,
    part: &Part,
    worker: &Worker,
    sink: &mut dyn FnMut(paceline_table::Batch) -> Result<()>,
) -> Result<()> {
    let mut outcome = Ok(());
    scan.read(part, &mut |batch| {
        outcome = worker.check_cancelled().map_err(Error::from).and_then(|()| sink(batch));
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    outcome
}

/// A rank's kept rows, as learners stream them.
pub struct Rows<'a> {
    encoder: Encoder<'a>,
    scan: Scan,
    /// What each class's weights are multiplied by.
    pub class_weights: Option<Vec<f64>>,
    /// A split and one of its folds. The rows that do not train in it get no weight.
    pub fold: Option<(&'a Split, usize)>,
    /// The fold of each row, for a learner that cross-validates by itself.
    pub folds: Option<&'a (dyn Fn(u64) -> usize + Sync)>,
    pub(crate) notebook: Option<&'a Notebook>,
    pub(crate) ordered: Option<&'a Ordered>,
    kept: &'a KeptRows,
    kinds: Vec<FeatureKind>,
    /// Each column that new trees do not split on, and what stands for a missing value in it.
    unsplit: Vec<(usize, f64)>,
    worker: &'a Worker<'a>,
}

impl<'a> Rows<'a> {
    /// Decodes what `purpose` needs of them.
    pub fn new(kept: &'a KeptRows, encoding: &'a Encoding, purpose: Purpose, worker: &'a Worker<'a>) -> Result<Self> {
        let scan = Scan::new(
            &kept.table,
            &encoding.recipe,
            ScanOptions { filter: kept.filter.clone(), purpose, keep: Vec::new() },
        )?;
        scan.will_read(kept.parts.iter().map(|(part, _)| part));
        Ok(Self {
            encoder: Encoder::new(encoding),
            scan,
            class_weights: None,
            fold: None,
            folds: None,
            notebook: None,
            ordered: None,
            unsplit: Vec::new(),
            kept,
            kinds: encoding.kinds(),
            worker,
        })
    }

    /// The same, for a reader that takes sparse features as [`Batch::sparse`].
    #[must_use]
    pub fn keeping_sparse(self) -> Self {
        Self { scan: self.scan.keeping_sparse(), ..self }
    }

    /// What the user should know about the files, and about categories that no dictionary has in the rows read so far.
    pub fn warnings(&self) -> Result<Vec<Message>> {
        Ok([self.scan.warnings(), &self.encoder.warnings(self.worker)?].concat())
    }

    /// Makes a column a number that is never missing, so that one bin holds all its rows. A category's missing value becomes a
    /// code past its last, which the trees of a continued model take alike.
    pub(crate) fn leave_unsplit(&mut self, column: usize) {
        if let FeatureKind::Category { levels } = std::mem::replace(&mut self.kinds[column], FeatureKind::Number) {
            self.unsplit.push((column, levels as f64));
        }
    }

    /// What a model looks up includes a training row's own target, so such a row gets its ordered statistics instead.
    fn order_statistics(&self, batch: &mut Batch) {
        let Some(Ordered { places, columns, .. }) = self.ordered.filter(|_| batch.rows() > 0) else { return };
        let first = places.of_number(batch.first_row);
        for (column, values) in columns {
            batch.features[*column]
                .iter_mut()
                .zip(&values[first..])
                .for_each(|(value, &ordered)| *value = f64::from(ordered));
        }
    }

    fn reweigh(&self, batch: &mut Batch) {
        if self.class_weights.is_none() && self.fold.is_none() {
            return;
        }
        let weights = batch.weights.get_or_insert_with(|| vec![1.0; batch.targets.len()]);
        for ((row, weight), &target) in (batch.first_row..).zip(weights).zip(&batch.targets) {
            *weight *= self.class_weights.as_ref().map_or(1.0, |by_class| by_class[target as usize]);
            *weight *= f64::from(self.fold.is_none_or(|(split, fold)| split.role(fold, row) == Role::Trains));
        }
    }
}

impl RowSource for Rows<'_> {
    fn kinds(&self) -> &[FeatureKind] {
        &self.kinds
    }

    fn sparse_features(&self) -> Vec<usize> {
        self.scan.sparse_features().to_vec()
    }

    fn other_targets(&self) -> usize {
        self.encoder.encoding.recipe.target_names().len() - 1
    }

    fn is_weighted(&self) -> bool {
        self.encoder.encoding.recipe.weight().is_some() || self.class_weights.is_some() || self.fold.is_some()
    }

    fn parts(&self) -> Vec<Range<u64>> {
        self.kept.parts.iter().map(|(_, rows)| rows.clone()).collect()
    }

    fn read(
        &self,
        index: usize,
        sink: &mut dyn FnMut(&Batch) -> paceline_learn::Result<()>,
    ) -> paceline_learn::Result<()> {
        let (part, numbers) = &self.kept.parts[index];
        let (mut first_row, mut translations) = (numbers.start, self.encoder.translations());
        let mut notes = self.notebook.and_then(|book| Some((book, book.begin(index)?)));
        read_part(&self.scan, part, self.worker, &mut |batch| {
            let mut batch = Batch { first_row, ..self.encoder.encode(batch, &mut translations)? };
            first_row += batch.rows() as u64;
            if first_row > numbers.end {
                return Err(changed());
            }
            notes.iter_mut().for_each(|(book, notes)| book.note(notes, &batch));
            self.order_statistics(&mut batch);
            for &(column, unknown) in &self.unsplit {
                batch.features[column].iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = unknown);
            }
            self.reweigh(&mut batch);
            Ok(sink(&batch)?)
        })?;
        if first_row != numbers.end {
            return Err(changed().into());
        }
        notes.into_iter().for_each(|(book, notes)| book.finish(index, notes));
        Ok(())
    }

    fn fold_of(&self, row: u64) -> Option<usize> {
        self.folds.map(|fold_of| fold_of(row))
    }
}

pub(crate) fn changed() -> Error {
    Error::data("the data changed while it was being read; run again once it is complete")
}

/// Some of a batch's rows.
pub fn pick(batch: &Batch, rows: &[usize]) -> Batch {
    let pick =
        |column: &Vec<f64>| if column.is_empty() { Vec::new() } else { rows.iter().map(|&row| column[row]).collect() };
    Batch {
        first_row: batch.first_row,
        features: batch.features.iter().map(pick).collect(),
        sparse: batch.sparse.as_ref().map(|sparse| sparse.pick(rows.iter().copied())),
        targets: pick(&batch.targets),
        other_targets: batch.other_targets.iter().map(pick).collect(),
        weights: batch.weights.as_ref().map(pick),
        offsets: batch.offsets.as_ref().map(pick),
    }
}

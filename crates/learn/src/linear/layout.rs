//! Which columns the features become, and reading batches as those columns.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use paceline_runtime::{Cost, Reduce, Worker};
use rayon::prelude::*;

use super::{Error, Result};
use crate::rows::{Batch, FeatureKind, RowSource};

/// The default for the most levels, over all categories together, that get coefficients of their own.
pub const MAX_LEVELS: usize = 2048;

/// A category whose rarest levels share one coefficient, because there were too many levels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pooled {
    /// The feature's index.
    pub feature: usize,
    /// How many of its levels share.
    pub levels: usize,
}

/// The columns: first the numbers, then every category's indicators.
pub(super) struct Layout {
    /// The feature behind each number.
    pub numbers: Vec<usize>,
    pub categories: Vec<Category>,
    pub indicators: usize,
    pub pooled: Vec<Pooled>,
}

pub(super) struct Category {
    pub feature: usize,
    /// Its indicators, counted from the first of all indicators. The last is for missing values.
    pub indicators: Range<usize>,
    /// The indicator of each level.
    pub of_level: Vec<u32>,
}

impl Category {
    #[inline]
    pub fn indicator(&self, code: f64) -> u32 {
        let level = if code >= 0.0 { self.of_level.get(code as usize) } else { None };
        level.map_or(self.indicators.end as u32 - 1, |&indicator| indicator)
    }
}

impl Layout {
    /// Gives `max_levels` levels indicators of their own. If there are more, it reads the rows to find the commonest.
    pub fn choose(worker: &Worker, source: &dyn RowSource, max_levels: usize) -> Result<Self> {
        let mut layout = Self { numbers: Vec::new(), categories: Vec::new(), indicators: 0, pooled: Vec::new() };
        let mut spans = Vec::new();
        for (feature, kind) in source.kinds().iter().enumerate() {
            let start = spans.last().map_or(0, |(_, span): &(_, Range<usize>)| span.end);
            match kind {
                FeatureKind::Number => layout.numbers.push(feature),
                FeatureKind::Category { levels } => spans.push((feature, start..start + levels)),
            }
        }
        let mut kept = vec![true; spans.last().map_or(0, |(_, span)| span.end)];
        if kept.len() > max_levels {
            let counts = count_levels(worker, source, &spans, kept.len())?;
            let mut order: Vec<usize> = (0..kept.len()).collect();
            order.sort_by_key(|&level| Reverse(counts[level]));
            // Levels as common as the first that does not fit go with it, so that an identifier keeps none.
            kept = counts.iter().map(|&count| count > counts[order[max_levels]]).collect();
        }
        for (feature, span) in spans {
            layout.push_category(feature, &kept[span]);
        }
        Ok(layout)
    }

    fn push_category(&mut self, feature: usize, kept: &[bool]) {
        let unpooled = kept.iter().filter(|&&kept| kept).count();
        let (first, mut next) = (self.indicators, self.indicators..);
        let of_level = kept.iter().map(|&kept| kept.then(|| next.next()).flatten().unwrap_or(first + unpooled) as u32);
        if unpooled < kept.len() {
            self.pooled.push(Pooled { feature, levels: kept.len() - unpooled });
        }
        self.indicators += unpooled + usize::from(unpooled < kept.len()) + 1;
        self.categories.push(Category { feature, indicators: first..self.indicators, of_level: of_level.collect() });
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.numbers.len() + self.indicators
    }

    /// The numbers that have missing values in `batch`, or an error for the first that has an infinite one.
    pub fn gaps(&self, batch: &Batch) -> Result<Vec<usize>> {
        let mut gaps = Vec::new();
        for (number, &feature) in self.numbers.iter().enumerate() {
            let column = &batch.features[feature];
            let (missing, infinite) = super::cpu::vectorised!(classify(column));
            if infinite {
                let at = column.iter().take_while(|value| !value.is_infinite()).count();
                return Err(Error::Infinite { feature, row: batch.first_row + at as u64 });
            }
            gaps.extend(missing.then_some(number));
        }
        Ok(gaps)
    }
}

/// Whether any value is missing, and whether any is infinite. It has no early exit, so that it vectorises.
#[inline(always)]
fn classify(column: &[f64]) -> (bool, bool) {
    let (mut missing, mut infinite) = (0u64, 0u64);
    for value in column {
        missing |= u64::from(value.is_nan());
        infinite |= u64::from(value.abs() == f64::INFINITY);
    }
    (missing != 0, infinite != 0)
}

/// The rows of each level over all ranks. `spans` places each category's levels among the `levels` counts.
fn count_levels(
    worker: &Worker,
    source: &dyn RowSource,
    spans: &[(usize, Range<usize>)],
    levels: usize,
) -> Result<Vec<i64>> {
    worker.superstep("levels", Cost::of(source.rows(), spans.len(), 8 * spans.len()), || {
        let counts = Mutex::new(vec![0; levels]);
        (0..source.parts().len()).into_par_iter().try_for_each(|part| {
            read(worker, source, part, |batch| {
                let mut counts = counts.lock().unwrap_or_else(PoisonError::into_inner);
                for (feature, span) in spans {
                    for &code in batch.features[*feature].iter().filter(|&&code| code >= 0.0) {
                        counts[span.clone()].get_mut(code as usize).into_iter().for_each(|count| *count += 1);
                    }
                }
                Ok(())
            })
        })?;
        let mut counts = counts.into_inner().unwrap_or_else(PoisonError::into_inner);
        worker.all_reduce(&mut counts, Reduce::Sum)?;
        Ok(counts)
    })
}

/// Hands `sink` a part's batches until the job is cancelled, and carries its errors past the source, which knows only
/// the learners' common ones.
pub(super) fn read(
    worker: &Worker,
    source: &dyn RowSource,
    part: usize,
    mut sink: impl FnMut(&Batch) -> Result<()>,
) -> Result<()> {
    let mut failure = None;
    let outcome = source.read(part, &mut |batch| {
        worker.check_cancelled()?;
        sink(batch).map_err(|error| crate::Error::Data(failure.insert(error).message()))
    });
    failure.map_or(outcome.map_err(Error::from), Err)
}

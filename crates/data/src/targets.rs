//! The pass over the targets and weights alone.

use paceline_job::{Error, Result};
use paceline_learn::rows::RowSource;
use paceline_runtime::math::{exp, ln};
use paceline_runtime::{Cost, ExactSum, Reduce, Worker};
use rayon::prelude::*;

use crate::Rows;

/// Totals of all ranks' training rows. A target that is a number counts as one class.
pub struct Targets {
    /// The rows of each class.
    pub class_rows: Vec<u64>,
    /// Their weight.
    pub class_weights: Vec<f64>,
    /// The geometric mean of the weights above 0, which one heavy row hardly moves.
    pub typical_weight: f64,
    /// The weighted mean of the target.
    pub mean: f64,
    /// The class of each of this rank's rows; empty if the target is a number.
    pub(crate) classes: Vec<u16>,
}

impl Targets {
    /// `labels` is the number of classes, if the target has any.
    pub(crate) fn read(rows: &Rows<'_>, labels: Option<usize>, worker: &Worker) -> Result<Self> {
        let count = labels.unwrap_or(1);
        // Each class's weight, and then the sums of the weighted targets, of the weights' logarithms and of the rows that weigh.
        let empty = || (Vec::<u16>::new(), vec![ExactSum::default(); count + 3]);
        let is_weighted = rows.is_weighted();
        worker.superstep("count", Cost::of(rows.rows(), 1, 8), || {
            let by_thread = (0..rows.parts().len()).into_par_iter().try_fold(empty, |(mut classes, mut sums), part| {
                rows.read(part, &mut |batch| {
                    let weight = |row: usize| batch.weights.as_ref().map_or(1.0, |weights| weights[row]);
                    for (row, &target) in batch.targets.iter().enumerate() {
                        match labels {
                            Some(_) => classes.push(target as u16),
                            None => sums[count].add(weight(row) * target),
                        }
                        if is_weighted && weight(row) > 0.0 {
                            sums[count + 1].add(ln(weight(row)));
                            sums[count + 2].add(1.0);
                            sums[labels.map_or(0, |_| target as usize)].add(weight(row));
                        }
                    }
                    Ok(())
                })?;
                Ok::<_, Error>((classes, sums))
            });
            let (classes, mut sums) = by_thread.try_reduce(empty, |(mut classes, mut sums), (more, others)| {
                classes.extend(more);
                sums.iter_mut().zip(&others).for_each(|(sum, other)| sum.merge(other));
                Ok((classes, sums))
            })?;
            let mut counts = vec![if labels.is_some() { 0 } else { rows.rows() as i64 }; count];
            classes.iter().for_each(|&class| counts[usize::from(class)] += 1);
            worker.all_reduce(&mut counts, Reduce::Sum)?;
            worker.all_reduce_exact(&mut sums)?;
            let weight = |class: usize| if is_weighted { sums[class].value() } else { counts[class] as f64 };
            let class_weights: Vec<f64> = (0..count).map(weight).collect();
            let mean = sums[count].value() / class_weights.iter().sum::<f64>();
            let typical_weight =
                if is_weighted { exp(sums[count + 1].value() / sums[count + 2].value().max(1.0)) } else { 1.0 };
            Ok(Self {
                typical_weight,
                class_rows: counts.iter().map(|&rows| rows as u64).collect(),
                class_weights,
                mean,
                classes,
            })
        })
    }

    /// The factors that give every class the same total weight, and all rows together the total that they had.
    pub(crate) fn balancing_factors(&self) -> Vec<f64> {
        let mean = self.class_weights.iter().sum::<f64>() / self.class_weights.len() as f64;
        self.class_weights.iter().map(|&weight| if weight > 0.0 { mean / weight } else { 1.0 }).collect()
    }
}

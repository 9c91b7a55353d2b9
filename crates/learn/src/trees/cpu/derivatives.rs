//! A block's gradients and hessians.

use std::ops::Range;

use paceline_runtime::{prefetch, widely_vectorised};

use super::bits::ones;
use crate::loss::{Loss, softmax};
use crate::trees::device::{Objective, Problem, bootstrap_count};
use crate::trees::fixed::{Hessians, Magnitudes};

/// Rows are worked on this many at a time.
const ROWS: usize = 512;

/// Before each step of this many rows, those some way ahead are fetched, so that memory works during the arithmetic.
const STEP: usize = 32;
const AHEAD: usize = 256;

/// The floats that are stored for each row and output: its gradient, and then its hessian if those vary. Side by side
/// they cost a scattered row one cache line.
pub fn floats(hessians: Hessians) -> usize {
    if hessians == Hessians::Unit { 1 } else { 2 }
}

/// Where a block's derivatives go.
struct Derivatives<'a, 'b> {
    problem: Problem<'a>,
    /// The block's first row in the rank's table.
    start: usize,
    floats: &'a mut [&'b mut [f32]],
    magnitudes: Vec<Magnitudes>,
}

/// Fills each output's `floats` for a block's rows, which have these scores, and measures them.
pub fn derive(
    problem: Problem<'_>,
    objective: Objective<'_>,
    (rows, scores): (Range<usize>, &[Vec<f64>]),
    floats: &mut [&mut [f32]],
) -> Vec<Magnitudes> {
    let magnitudes = vec![Magnitudes::default(); problem.outputs];
    let mut out = Derivatives { problem, start: rows.start, floats, magnitudes };
    let mut columns = vec![Vec::new(); problem.outputs];
    for start in (0..rows.len()).step_by(ROWS) {
        widely_vectorised(
            #[inline(always)]
            || out.derive(objective, start..rows.len().min(start + ROWS), scores, &mut columns),
        );
    }
    out.magnitudes
}

impl Derivatives<'_, '_> {
    #[inline(always)]
    fn derive(&mut self, objective: Objective<'_>, chunk: Range<usize>, scores: &[Vec<f64>], columns: &mut [Vec<f64>]) {
        let (problem, rows) = (self.problem, self.start + chunk.start..self.start + chunk.end);
        let targets = &problem.rows.targets[rows.clone()];
        // Each arm gets a loop of its own, in which the loss is a constant.
        macro_rules! each_row {
            ($loss:expr) => {
                self.write(
                    0,
                    rows,
                    (&scores[0][chunk], targets),
                    #[inline(always)]
                    |s, y| $loss.derivatives(s, y),
                )
            };
        }
        match objective {
            Objective::Loss(Loss::Squared) => each_row!(Loss::Squared),
            Objective::Loss(Loss::Absolute) => each_row!(Loss::Absolute),
            Objective::Loss(Loss::Huber(delta)) => each_row!(Loss::Huber(delta)),
            Objective::Loss(Loss::Quantile(level)) => each_row!(Loss::Quantile(level)),
            Objective::Loss(Loss::Poisson) => each_row!(Loss::Poisson),
            Objective::Loss(Loss::Gamma) => each_row!(Loss::Gamma),
            Objective::Loss(Loss::Tweedie(power)) => each_row!(Loss::Tweedie(power)),
            Objective::Loss(Loss::Logistic) => each_row!(Loss::Logistic),
            Objective::Loss(Loss::Softmax(classes)) => {
                columns.iter_mut().zip(scores).for_each(|(column, all)| all[chunk.clone()].clone_into(column));
                softmax(columns);
                for (class, probabilities) in columns.iter().enumerate() {
                    let of = |p, y| Loss::Softmax(classes).derivatives(p, f64::from(y == class as f64));
                    self.write(class, rows.clone(), (probabilities, targets), of);
                }
            }
            Objective::Loss(Loss::Quantiles(levels)) => {
                for (output, &level) in levels.iter().enumerate() {
                    let inputs = (&scores[output][chunk.clone()], targets);
                    self.write(output, rows.clone(), inputs, |s, y| Loss::Quantile(level).derivatives(s, y));
                }
            }
            Objective::Loss(Loss::Targets(_)) => {
                for (output, scores) in scores.iter().enumerate() {
                    let inputs = (&scores[chunk.clone()], &problem.rows.targets_of(output)[rows.clone()]);
                    self.write(output, rows.clone(), inputs, |s, y| Loss::Squared.derivatives(s, y));
                }
            }
            Objective::Loss(Loss::Rank(_)) | Objective::Ranked => unreachable!("the device's ranker gives these"),
            Objective::Mean { centre, bootstrap } => {
                let mut counts = [1.0; ROWS];
                if let Some(stream) = bootstrap {
                    for (count, row) in counts.iter_mut().zip(problem.rows.numbers.within(rows.clone())) {
                        *count = bootstrap_count(stream, row).into();
                    }
                }
                for class in 0..problem.outputs {
                    let target = |y: f64| if problem.outputs == 1 { y } else { f64::from(y == class as f64) };
                    let of = |count, y| ((centre - target(y)) * count, count);
                    self.write(class, rows.clone(), (&counts, targets), of);
                }
            }
            Objective::Given { gradients, hessians } => {
                for (output, (gradients, hessians)) in gradients.iter().zip(hessians).enumerate() {
                    let given = (&gradients[rows.clone()], &hessians[rows.clone()]);
                    self.write(output, rows.clone(), given, |gradient, hessian| (gradient, hessian));
                }
            }
        }
    }

    /// Stores `derivatives` of each pair of inputs, which begin at the first of the table's `rows`.
    #[inline(always)]
    fn write(
        &mut self,
        output: usize,
        rows: Range<usize>,
        inputs: (&[f64], &[f64]),
        derivatives: impl Fn(f64, f64) -> (f64, f64),
    ) {
        let (mut gradients, mut hessians) = ([0.0; ROWS], [0.0; ROWS]);
        let weights = self.problem.rows.weights.as_ref().map(|weights| &weights[rows.clone()]);
        let stored = self.floats[output][floats(self.problem.hessians) * (rows.start - self.start)..].as_ptr();
        let inputs = inputs.0.chunks(STEP).zip(inputs.1.chunks(STEP));
        let steps = gradients.chunks_mut(STEP).zip(hessians.chunks_mut(STEP)).zip(inputs);
        for (start, ((gradients, hessians), (a, b))) in (0..).step_by(STEP).zip(steps) {
            for line in (0..STEP).step_by(8) {
                prefetch(a.as_ptr().wrapping_add(AHEAD + line));
                prefetch(b.as_ptr().wrapping_add(AHEAD + line));
                prefetch(stored.wrapping_add(floats(self.problem.hessians) * (start + line)));
            }
            let each = gradients.iter_mut().zip(hessians).zip(a.iter().zip(b));
            if let Some(weights) = weights {
                for (((gradient, hessian), (&a, &b)), weight) in each.zip(&weights[start..]) {
                    let (first, second) = derivatives(a, b);
                    (*gradient, *hessian) = ((first * weight) as f32, (second * weight) as f32);
                }
            } else {
                for ((gradient, hessian), (&a, &b)) in each {
                    let (first, second) = derivatives(a, b);
                    (*gradient, *hessian) = (first as f32, second as f32);
                }
            }
        }
        self.store(output, rows, &mut gradients, &mut hessians);
    }

    #[inline(never)]
    fn store(&mut self, output: usize, rows: Range<usize>, gradients: &mut [f32; ROWS], hessians: &mut [f32; ROWS]) {
        let trains = &self.problem.roles.trains[rows.start / 64..rows.end.div_ceil(64)];
        let idle: [u64; ROWS / 64] = std::array::from_fn(|word| trains.get(word).map_or(0, |trains| !trains));
        ones(&idle).for_each(|row| (gradients[row], hessians[row]) = (0.0, 0.0));
        let (width, gradients) = (floats(self.problem.hessians), &gradients[..rows.len()]);
        let out = &mut self.floats[output][width * (rows.start - self.start)..][..width * rows.len()];
        let found = widely_vectorised(
            #[inline(always)]
            move || {
                if width == 1 {
                    out.copy_from_slice(gradients);
                    return Magnitudes::of(gradients, &[]);
                }
                for ((pair, &gradient), &hessian) in out.as_chunks_mut().0.iter_mut().zip(gradients).zip(&*hessians) {
                    *pair = [gradient, hessian];
                }
                Magnitudes::of(gradients, hessians)
            },
        );
        self.magnitudes[output] = self.magnitudes[output].merge(found);
    }
}

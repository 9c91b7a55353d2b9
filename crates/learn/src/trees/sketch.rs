//! Trees whose splits are chosen on a sketch of the gradients, and whose leaves are then fitted to the real ones.
//!
//! Histograms are most of a tree's cost, and a sketch makes them fewer or shorter. Projecting all outputs' gradients on one
//! direction lets one tree serve them all, with a vector in each leaf (Iosipoi and Vakhrushev's SketchBoost). Sampling rows
//! by the size of their gradients leaves out those that say least (Ibragimov and Gusev's minimal variance sampling).

use bytemuck::{Pod, Zeroable};
use paceline_message::{message, option};
use paceline_runtime::random::Stream;
use paceline_runtime::{Cost, Reduce, Worker};

use super::device::Scored;
use super::fixed::{GradientSums, Hessians, Magnitudes, Scale};
use super::grow::Grower;
use super::split::Search;
use super::tree::{NodeId, NodeStats, Tree};
use crate::{Error, Result, cost};

/// The part of a sample that is drawn without regard to gradients. It bounds the weight of any row, and lets the rows that
/// already fit speak for the hessians.
const UNIFORM_SHARE: f64 = 0.3;

/// What a device must do for such trees. Its problem has [`Hessians::Varying`].
///
/// Once set, the sketch stands in for the growing tree's gradients and hessians until the next `gradients`. All arithmetic
/// is in `f32`, in the order given.
pub trait Sketcher {
    /// Sets each row's sketch to the sums, from 0 and output after output, of `direction * gradient` and of
    /// `(direction * direction) * hessian`, and measures it.
    fn project(&mut self, direction: &[f32]) -> Result<Magnitudes>;

    /// The sum of the sizes of all rows' integer gradients.
    fn gradient_mass(&mut self, source: Source, scale: Scale) -> Result<i64>;

    /// Samples the training rows, sets the sampled ones' sketch to their derivatives times their weight, and measures those.
    fn sample_by_gradient(&mut self, source: Source, sampling: GradientSampling) -> Result<Magnitudes>;

    /// For each of these outputs and then each leaf of the settled tree, the sums of the sampled rows' integer gradients and
    /// hessians.
    fn leaf_sums(&mut self, tree: &Tree, outputs: &[(usize, Scale)]) -> Result<Vec<[i64; 2]>>;

    /// After `leaf_sums`, adds each leaf's value for each of these outputs to the scores of its rows.
    fn add_leaves(&mut self, values: &[(usize, &[f64])], rows: Scored) -> Result<()>;
}

/// Whose gradients are sampled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// One output's.
    Output(usize),
    /// The projection of all.
    Sketch,
}

/// Takes a row with the chance `least + slope * |gradient|`.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct GradientSampling {
    keys: [u32; 2],
    least: f32,
    slope: f32,
}

impl GradientSampling {
    /// What the row with this number is multiplied by: 0 if it is left out, and otherwise one over its chance.
    #[inline(always)]
    pub fn weight(self, row: u64, gradient: f32) -> f32 {
        // A hash of 32 bits, since vectors cannot multiply 64. The constants are those of Wellons's "lowbias32".
        let mut bits = row as u32 ^ self.keys[0];
        bits = (bits ^ bits >> 16).wrapping_mul(0x7feb_352d) ^ self.keys[1] ^ (row >> 32) as u32;
        bits = (bits ^ bits >> 15).wrapping_mul(0x846c_a68b);
        bits = (bits ^ bits >> 16).wrapping_mul(0x7feb_352d);
        let chance = self.least + self.slope * gradient.abs();
        let chance = if chance < 1.0 { chance } else { 1.0 };
        if ((bits >> 8) as i32 as f32) < chance * (1 << 24) as f32 { 1.0 / chance } else { 0.0 }
    }
}

/// A random direction of length 1 among classes. It sums to 0, since raising all of them alike tells none apart.
pub(super) fn direction(outputs: usize, stream: Stream) -> Vec<f32> {
    let draws = || (0..outputs as u64).map(|output| stream.bell(output));
    let mean = draws().sum::<f64>() / outputs as f64;
    let length = draws().map(|draw| (draw - mean) * (draw - mean)).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
    draws().map(|draw| ((draw - mean) / length) as f32).collect()
}

/// The same for targets of these spreads. Each counts in units of its own, so that a large one does not decide every split.
pub(super) fn direction_among(spreads: &[f64], stream: Stream) -> Vec<f32> {
    let draws =
        || spreads.iter().zip(0..).map(|(&spread, at)| if spread > 0.0 { stream.bell(at) / spread } else { 0.0 });
    let length = draws().map(|draw| draw * draw).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
    draws().map(|draw| (draw / length) as f32).collect()
}

impl Grower<'_> {
    /// Makes the sketch the outputs' gradients along `direction`, and returns its scale.
    pub(super) fn project(&mut self, direction: &[f32], worker: &Worker) -> Result<Scale> {
        if self.params.monotone.iter().any(Option::is_some) {
            return Err(Error::Data(message!(option("monotone"), " needs ", option("leaf-values").with("scalar"))));
        }
        let scores = (self.problem.rows.rows() * direction.len()) as u64;
        worker.superstep("gradients", cost::gradients(scores, Hessians::Varying), || {
            let magnitudes = self.device.sketcher().project(direction)?;
            self.sketch_scale(magnitudes, worker)
        })
    }

    /// Samples up to about this `fraction` of the rows, and returns the sketch's scale.
    pub(super) fn sample_by_gradient(
        &mut self,
        (source, scale): (Source, Scale),
        fraction: f64,
        stream: Stream,
        worker: &Worker,
    ) -> Result<Scale> {
        worker.superstep("sample", Cost::of(self.problem.rows.rows() as u64, 1, 24), || {
            let device = self.device.sketcher();
            let mut mass = [device.gradient_mass(source, scale)?];
            worker.all_reduce(&mut mass, Reduce::Sum)?;
            let mean = mass[0].max(1) as f64 / scale.gradient / self.rows as f64;
            let sampling = GradientSampling {
                keys: [stream.bits(0) as u32, stream.bits(1) as u32],
                least: (fraction * UNIFORM_SHARE) as f32,
                slope: ((fraction * (1.0 - UNIFORM_SHARE) / mean) as f32).min(f32::MAX),
            };
            let magnitudes = device.sample_by_gradient(source, sampling)?;
            self.sketch_scale(magnitudes, worker)
        })
    }

    fn sketch_scale(&self, local: Magnitudes, worker: &Worker) -> Result<Scale> {
        let all = worker.all_gather(&[local])?.concat().into_iter().fold(Magnitudes::default(), Magnitudes::merge);
        Scale::new(all, Hessians::Varying, self.rows)
    }

    /// Adds what [`Grower::fit_leaves`] gave, or a multiple of it, to these outputs' scores.
    pub(super) fn add_leaves(&mut self, outputs: &[(usize, Scale)], values: &[Vec<f64>], rows: Scored) -> Result<()> {
        let by_output: Vec<_> = outputs.iter().zip(values).map(|((output, _), values)| (*output, &**values)).collect();
        self.device.sketcher().add_leaves(&by_output, rows)
    }

    /// For each of these outputs, each leaf's best value for the sampled rows, within the leaf's bounds.
    pub(super) fn fit_leaves(
        &mut self,
        tree: &Tree,
        outputs: &[(usize, Scale)],
        worker: &Worker,
    ) -> Result<Vec<Vec<f64>>> {
        let sums =
            worker.superstep("scores", cost::scores((self.problem.rows.rows() * outputs.len()) as u64), || {
                let mut sums = self.device.sketcher().leaf_sums(tree, outputs)?;
                worker.all_reduce(sums.as_flattened_mut(), Reduce::Sum)?;
                Ok::<_, Error>(sums)
            })?;
        let of_output = |(&(_, scale), sums): (&(usize, Scale), &[[i64; 2]])| {
            let search = Search { params: self.params, bins: &self.problem.rows.bins, scale, drawn: None };
            let value = |(&leaf, &[gradient, hessian]): (&NodeId, &[i64; 2])| {
                let stats = tree.stats(leaf);
                search.value(&NodeStats { sums: GradientSums { gradient, hessian, ..stats.sums }, ..*stats })
            };
            tree.leaves.iter().zip(sums).map(value).collect()
        };
        Ok(outputs.iter().zip(sums.chunks(tree.leaves.len())).map(of_output).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_taken_at_their_chance_and_rounds_draw_independently() {
        let of_round = |round| {
            let stream = Stream::new(0, round, "test");
            GradientSampling { keys: [stream.bits(0) as u32, stream.bits(1) as u32], least: 0.05, slope: 0.1 }
        };
        let rows = || (0..200_000).map(|row| row + ((row % 2) << 32));
        for (gradient, chance) in [(0.0, 0.05), (-2.0, 0.25), (40.0, 1.0)] {
            let weights: f64 = rows().map(|row| f64::from(of_round(0).weight(row, gradient))).sum();
            let both =
                rows().filter(|&row| [0, 1].map(|round| of_round(round).weight(row, gradient) > 0.0) == [true; 2]);
            assert!((weights / 2e5 - 1.0).abs() < 0.03, "{weights}");
            assert!((both.count() as f64 / 2e5 / (chance * chance) - 1.0).abs() < 0.15);
        }
    }
}

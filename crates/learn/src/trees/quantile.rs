//! Leaves set to a quantile of their residuals, for the losses whose gradients say which way but not how far.

use paceline_runtime::math::exp2i;
use paceline_runtime::{Cost, Reduce, Worker};

use super::TreeParams;
use super::device::ResidualQuery;
use super::grow::Grower;
use super::tree::{NONE, Tree};
use crate::Result;

/// Finds exact weighted quantiles over all ranks, a byte at a time, from integer counts.
pub struct Quantiles {
    weight_scale: f64,
}

impl Quantiles {
    pub fn new(grower: &Grower<'_>) -> Self {
        // Sums stay below 2^52, and so exact as floats.
        let bits = 52 - grower.rows.next_power_of_two().ilog2() as i32;
        Self { weight_scale: exp2i((bits + 1022 - (grower.heaviest.to_bits() >> 52) as i32).max(-1022)) }
    }

    /// Sets each leaf to the least residual at or below which lies `level` of its weight.
    pub fn refit(&self, grower: &mut Grower<'_>, tree: &mut Tree, level: f64, worker: &Worker) -> Result<()> {
        let mut prefixes = vec![0u32; tree.leaves.len()];
        let mut wanted: Vec<Option<i64>> = vec![None; prefixes.len()];
        for shift in [24, 16, 8, 0] {
            let counts = worker.superstep("quantiles", Cost::of(grower.problem.rows.rows() as u64, 1, 16), || {
                let query = ResidualQuery { prefixes: &prefixes, shift, weight_scale: self.weight_scale };
                let mut counts = grower.device.count_residuals(tree, query)?;
                worker.all_reduce(&mut counts, Reduce::Sum)?;
                Ok::<_, crate::Error>(counts)
            })?;
            for ((counts, prefix), wanted) in counts.chunks_exact(256).zip(&mut prefixes).zip(&mut wanted) {
                let wanted = wanted.get_or_insert_with(|| (level * counts.iter().sum::<i64>() as f64).ceil() as i64);
                let mut digit = 0;
                while digit < 255 && counts[digit] < *wanted {
                    *wanted -= counts[digit];
                    digit += 1;
                }
                *prefix |= (digit as u32) << shift;
            }
        }
        for ((value, key), wanted) in tree.values.iter_mut().zip(prefixes).zip(wanted) {
            let residual = f32::from_bits(if key >> 31 == 1 { key & !(1 << 31) } else { !key });
            *value = if wanted == Some(0) { 0.0 } else { residual.into() };
        }
        Ok(())
    }
}

/// Clamps refitted leaves so that the constraints hold again. Each constrained split gets a new meeting point, between
/// the mean values of its two sides.
pub fn restore_monotony(tree: &mut Tree, params: &TreeParams) {
    let nodes = tree.stats.len();
    let mut means = vec![0.0; nodes];
    for node in (0..nodes).rev() {
        let left = tree.steps[node].left as usize;
        let share = |child: usize| tree.stats[child].sums.hessian as f64 / tree.stats[node].sums.hessian as f64;
        means[node] = match tree.leaf_of[node] {
            NONE => share(left) * means[left] + share(left + 1) * means[left + 1],
            leaf => tree.values[leaf as usize],
        };
    }
    let mut bounds = vec![(f64::NEG_INFINITY, f64::INFINITY); nodes];
    for node in (0..nodes).filter(|&node| tree.leaf_of[node] == NONE) {
        let (left, limits) = (tree.steps[node].left as usize, bounds[node]);
        let middle = ((means[left] + means[left + 1]) / 2.0).clamp(limits.0, limits.1);
        [bounds[left], bounds[left + 1]] =
            params.direction(tree.steps[node].feature).map_or([limits; 2], |d| d.child_bounds(limits, middle));
    }
    for (value, &node) in tree.values.iter_mut().zip(&tree.leaves) {
        *value = value.clamp(bounds[node as usize].0, bounds[node as usize].1);
    }
}

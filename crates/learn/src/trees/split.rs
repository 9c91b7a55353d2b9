//! The split search. It sees a feature as its bins' gradient sums, however those were gathered. The GPU's `search.cu` repeats
//! its arithmetic operation for operation.

use paceline_runtime::random::Stream;
use paceline_runtime::vectorised;

use super::fixed::{GradientSums, Scale};
use super::tree::{NodeStats, Rule, Split};
use super::{Direction, TreeParams};
use crate::binning::Bins;

/// A gain below this share of its node's score is rounding, not signal.
pub const LEAST_RELATIVE_GAIN: f64 = 1e-12;

/// A level's mean is drawn towards its node's as if it had this many more rows there.
pub const LEVEL_SMOOTHING: f64 = 10.0;

/// A rare level keeps its own mean if it has this many rows, and its squared distance from the node's mean, in standard errors,
/// is this many times the median level's. Among levels that differ by chance alone, that is five standard errors.
pub const FEWEST_TELLING_ROWS: i64 = 5;
/// See [`FEWEST_TELLING_ROWS`].
pub const TELLING: f64 = 55.0;

/// The split search for one tree.
pub struct Search<'a> {
    /// The limits and penalties.
    pub params: &'a TreeParams,
    /// How each feature is binned.
    pub bins: &'a [Bins],
    /// What the integers mean.
    pub scale: Scale,
    /// The features that the tree has drawn, unless it has all.
    pub drawn: Option<&'a [u32]>,
}

/// Sums in the loss's own units.
#[derive(Clone, Copy, Default)]
struct RealSums {
    gradient: f64,
    hessian: f64,
    rows: f64,
}

/// A thread's working space: for each occupied bin in the order of a scan, the sums up to and including it.
#[derive(Default)]
pub struct Scan {
    len: usize,
    bins: Vec<u16>,
    gradients: Vec<f64>,
    hessians: Vec<f64>,
    rows: Vec<f64>,
    scores: Vec<f64>,
    levels: Vec<(u16, GradientSums)>,
    order: Vec<u64>,
}

impl Search<'_> {
    /// Whether a node's depth and size allow a split.
    pub fn may_split(&self, stats: &NodeStats) -> bool {
        stats.depth < self.params.depth && stats.sums.rows >= 2 * self.params.min_leaf_rows as i64
    }

    /// The value that minimises a node's penalised second-order loss.
    pub fn value(&self, stats: &NodeStats) -> f64 {
        self.step(self.real(stats.sums), stats.bounds)
    }

    /// The score that a split of this node has to beat.
    pub(super) fn unsplit_score(&self, stats: &NodeStats) -> f64 {
        self.score(self.real(stats.sums), self.value(stats))
    }

    /// The children of a node, given the gradient sums of the rows that go left.
    pub fn children(&self, stats: &NodeStats, split: &Split, left: GradientSums) -> [NodeStats; 2] {
        let child = |side, sums| NodeStats {
            sums,
            bounds: stats.bounds,
            stream: stats.stream.branch(side),
            depth: stats.depth + 1,
            path: self
                .params
                .interactions
                .get(split.feature as usize)
                .map_or(stats.path, |&next| stats.path.followed_by(next)),
        };
        let mut children = [child(u64::MAX, left), child(u64::MAX - 1, stats.sums - left)];
        if let Some(direction) = self.params.direction(split.feature) {
            let middle = (self.value(&children[0]) + self.value(&children[1])) / 2.0;
            [children[0].bounds, children[1].bounds] = direction.child_bounds(stats.bounds, middle);
        }
        children
    }

    /// Whether every node tries every feature.
    pub fn tries_all_features(&self) -> bool {
        let all = self.bins.len();
        self.drawn.is_none() && self.params.interactions.is_empty() && self.params.features_per_node(all) == all
    }

    /// Fills `order` with the features that this node may ask about, in the order that it tries them, and returns how many it
    /// must try. It goes on to the others only while it has found no split.
    pub fn features(&self, stats: &NodeStats, order: &mut Vec<u32>) -> usize {
        order.clear();
        match self.drawn {
            Some(drawn) => order.extend(drawn),
            None => order.extend(0..self.bins.len() as u32),
        }
        if !self.params.interactions.is_empty() {
            order.retain(|&feature| stats.path.allows(self.params.interactions[feature as usize]));
        }
        let drawn = self.params.features_per_node(order.len());
        if drawn < order.len() {
            shuffle(order, stats.stream);
        }
        drawn
    }

    /// Replaces `best` if this feature has a better split. `occupied` gives its bins above 0 in ascending order, and may
    /// leave out empty ones. Ties go to the lower feature, then to missing values on the right, then to the lower bin.
    #[inline(always)]
    pub fn improve(
        &self,
        best: &mut Option<Split>,
        (stats, feature): (&NodeStats, u32),
        missing: GradientSums,
        occupied: impl Iterator<Item = (u16, GradientSums)>,
        scan: &mut Scan,
    ) {
        let bins = &self.bins[feature as usize];
        scan.reserve(bins.count());
        match bins {
            Bins::Number(_) => {
                self.accumulate(occupied, scan);
                self.draw_thresholds((stats, feature), scan);
                self.improve_by_range(best, (stats, feature), self.real(missing), scan);
            }
            Bins::Category(_) => {
                scan.levels.clear();
                scan.levels.push((0, missing));
                scan.levels.extend(occupied.filter(|(_, sums)| sums.rows > 0));
                self.improve_by_set(best, (stats, feature), scan);
            }
        }
    }

    /// Rules out all but an evenly spaced few of the thresholds, from a random one on. The last prefix stays, since it sets the
    /// missing values apart.
    #[inline(always)]
    fn draw_thresholds(&self, (stats, feature): (&NodeStats, u32), scan: &mut Scan) {
        let Some(most) = self.params.thresholds.filter(|&most| scan.len > most + 1) else { return };
        let stride = (scan.len - 1).div_ceil(most);
        let phase = stats.stream.branch(u64::MAX - 2).below(feature.into(), stride as u64) as usize;
        for run in scan.rows[..scan.len - 1].chunks_mut(stride) {
            run.iter_mut()
                .enumerate()
                .for_each(|(at, rows)| *rows = if at == phase { *rows } else { f64::NEG_INFINITY });
        }
    }

    fn improve_by_range(&self, best: &mut Option<Split>, at: (&NodeStats, u32), missing: RealSums, scan: &mut Scan) {
        let (stats, feature) = at;
        let sides: &[RealSums] =
            if missing.rows > 0.0 { &[RealSums::default(), missing] } else { &[RealSums::default()] };
        for extra in sides {
            let Some((index, gain)) = self.best_prefix(best, at, *extra, scan) else { continue };
            // Where the node has no missing value, later ones follow the majority.
            let missing_left =
                if missing.rows > 0.0 { extra.rows > 0.0 } else { 2.0 * scan.rows[index] >= stats.sums.rows as f64 };
            // Bins that are empty here are shared out between the sides.
            let last = match scan.bins[..scan.len].get(index + 1) {
                Some(next) => scan.bins[index] + (next - 1 - scan.bins[index]) / 2,
                None => (self.bins[feature as usize].count() - 1) as u16,
            };
            *best = Some(Split { feature, rule: Rule::Range { first: u16::from(!missing_left), last }, gain });
        }
    }

    /// Sorted by their means, the best set of levels is a prefix (Fisher, 1958). Levels too rare to have a mean of their
    /// own stay with the missing values, unless they stand out far more than chance would have them.
    fn improve_by_set(&self, best: &mut Option<Split>, at: (&NodeStats, u32), scan: &mut Scan) {
        let (stats, feature) = at;
        let (mut levels, mut order) = (std::mem::take(&mut scan.levels), std::mem::take(&mut scan.order));
        let node = self.real(stats.sums);
        let (mean, prior) = (node.gradient / node.hessian, LEVEL_SMOOTHING * node.hessian / node.rows);
        let fewest = self.params.min_level_rows.get(feature as usize).map_or(1, |&rows| rows as i64);
        let evidence = |sums: GradientSums| {
            let real = self.real(sums);
            (real.gradient - mean * real.hessian).powi(2) / (real.hessian + prior)
        };
        // The bits of a number that is not negative sort as it does.
        order.clear();
        if levels.iter().any(|(_, sums)| (FEWEST_TELLING_ROWS..fewest).contains(&sums.rows)) {
            order.extend(levels.iter().filter(|(_, sums)| sums.rows > 0).map(|&(_, sums)| evidence(sums).to_bits()));
        }
        let middle = order.len().checked_sub(1).map(|last| f64::from_bits(*order.select_nth_unstable(last / 2).1));
        let is_telling = |sums: GradientSums| {
            sums.rows >= FEWEST_TELLING_ROWS && middle.is_some_and(|middle| evidence(sums) > TELLING * middle)
        };
        order.clear();
        for index in (0..levels.len()).rev() {
            let sums = levels[index].1;
            if index > 0 && sums.rows < fewest && !is_telling(sums) {
                levels[0].1 += sums;
            } else if sums.rows > 0 {
                let real = self.real(sums);
                let bits = ((real.gradient - mean * real.hessian) / (real.hessian + prior)).to_bits();
                let ascending = if bits >> 63 == 1 { !bits } else { bits | 1 << 63 };
                order.push(ascending & !0xffff | index as u64);
            }
        }
        order.sort_unstable();
        self.accumulate(order.iter().map(|&key| levels[usize::from(key as u16)]), scan);
        if let Some((index, gain)) = self.best_prefix(best, at, RealSums::default(), scan) {
            let (prefix, suffix) = scan.bins[..scan.len].split_at(index + 1);
            let prefix_is_default =
                if levels[0].1.rows > 0 { prefix.contains(&0) } else { 2.0 * scan.rows[index] >= node.rows };
            let mut words = vec![0; self.bins[feature as usize].count().next_multiple_of(256) / 32];
            for bin in if prefix_is_default { suffix } else { prefix } {
                words[usize::from(*bin) / 32] |= 1 << (bin % 32);
            }
            *best = Some(Split { feature, rule: Rule::Set(words), gain });
        }
        (scan.levels, scan.order) = (levels, order);
    }

    /// An empty bin is written too and then overwritten, which is cheaper than a branch.
    #[inline(always)]
    fn accumulate(&self, bins: impl Iterator<Item = (u16, GradientSums)>, scan: &mut Scan) {
        let (mut running, mut len, room) = (GradientSums::default(), 0, scan.bins.len());
        let (ids, gradients) = (&mut scan.bins[..room], &mut scan.gradients[..room]);
        let (hessians, rows) = (&mut scan.hessians[..room], &mut scan.rows[..room]);
        for (bin, sums) in bins {
            running += sums;
            ids[len] = bin;
            (gradients[len], hessians[len]) = (running.gradient as f64, running.hessian as f64);
            rows[len] = running.rows as f64;
            len += usize::from(sums.rows != 0);
        }
        scan.len = len;
    }

    /// The prefix of the scan that, with `extra`, makes the best left child, and its gain, if that beats `best`.
    fn best_prefix(
        &self,
        best: &Option<Split>,
        at: (&NodeStats, u32),
        extra: RealSums,
        scan: &mut Scan,
    ) -> Option<(usize, f64)> {
        let (stats, feature) = at;
        let (node, bounds) = (self.real(stats.sums), stats.bounds);
        let direction = self.params.direction(feature);
        let highest = if direction.is_none() && self.params.l1 == 0.0 && bounds == (f64::NEG_INFINITY, f64::INFINITY) {
            let l2 = self.params.l2;
            self.score_prefixes(node, extra, scan, |left, right| {
                let (a, b) = (left.hessian + l2, right.hessian + l2);
                (left.gradient * left.gradient * b + right.gradient * right.gradient * a) / (a * b)
            })
        } else {
            let sign = direction.map_or(0.0, Direction::sign);
            self.score_prefixes(node, extra, scan, |left, right| {
                let (low, high) = (self.step(left, bounds), self.step(right, bounds));
                if sign * (high - low) < 0.0 {
                    f64::NEG_INFINITY
                } else {
                    self.score(left, low) + self.score(right, high)
                }
            })
        };
        let unsplit = self.unsplit_score(stats);
        let gain = highest - unsplit;
        let wins = best.as_ref().is_none_or(|best| gain > best.gain || (gain == best.gain && feature < best.feature));
        if !(wins && gain > self.params.min_gain && gain > LEAST_RELATIVE_GAIN * unsplit.abs()) {
            return None;
        }
        scan.scores.iter().position(|&score| score == highest).map(|index| (index, gain))
    }

    /// Scores every prefix as a left child, and returns the highest score.
    #[inline(always)]
    fn score_prefixes(
        &self,
        node: RealSums,
        extra: RealSums,
        scan: &mut Scan,
        score: impl Fn(RealSums, RealSums) -> f64,
    ) -> f64 {
        let (min_rows, min_hessian) = (self.params.min_leaf_rows as f64, self.params.min_leaf_hessian);
        let (gradient_step, hessian_step) = (1.0 / self.scale.gradient, 1.0 / self.scale.hessian);
        // The scan is filled up to whole vectors with prefixes that have too few rows.
        let len = scan.len.next_multiple_of(4);
        scan.rows[scan.len..][..4].fill(f64::NEG_INFINITY);
        let prefixes = scan.gradients[..len].as_chunks::<4>().0.iter().zip(scan.hessians.as_chunks::<4>().0);
        let prefixes = prefixes.zip(scan.rows.as_chunks::<4>().0).zip(scan.scores.as_chunks_mut::<4>().0);
        vectorised(
            #[inline(always)]
            || {
                let mut highest = [f64::NEG_INFINITY; 4];
                for (((gradients, hessians), rows), scores) in prefixes {
                    let mut found = [0.0; 4];
                    for lane in 0..4 {
                        let left = RealSums {
                            gradient: gradients[lane] * gradient_step + extra.gradient,
                            hessian: hessians[lane] * hessian_step + extra.hessian,
                            rows: rows[lane] + extra.rows,
                        };
                        let right = RealSums {
                            gradient: node.gradient - left.gradient,
                            hessian: node.hessian - left.hessian,
                            rows: node.rows - left.rows,
                        };
                        let allowed = (lesser(left.rows, right.rows) >= min_rows)
                            & (lesser(left.hessian, right.hessian) > min_hessian);
                        found[lane] = std::hint::select_unpredictable(allowed, score(left, right), f64::NEG_INFINITY);
                        highest[lane] = greater(found[lane], highest[lane]);
                    }
                    *scores = found;
                }
                greater(greater(highest[0], highest[1]), greater(highest[2], highest[3]))
            },
        )
    }

    #[inline(always)]
    fn real(&self, sums: GradientSums) -> RealSums {
        RealSums {
            gradient: sums.gradient as f64 / self.scale.gradient,
            hessian: sums.hessian as f64 / self.scale.hessian,
            rows: sums.rows as f64,
        }
    }

    #[inline(always)]
    fn step(&self, real: RealSums, (least, greatest): (f64, f64)) -> f64 {
        let pull = greater(real.gradient.abs() - self.params.l1, 0.0).copysign(-real.gradient);
        lesser(greater(pull / greater(real.hessian + self.params.l2, f64::MIN_POSITIVE), least), greatest)
    }

    /// Twice the fall in the penalised second-order loss when these rows take `step`.
    #[inline(always)]
    fn score(&self, real: RealSums, step: f64) -> f64 {
        -(2.0 * (real.gradient * step + self.params.l1 * step.abs()) + (real.hessian + self.params.l2) * step * step)
    }
}

impl Scan {
    fn reserve(&mut self, bins: usize) {
        let room = bins + 8;
        if self.bins.len() < room {
            self.bins.resize(room, 0);
            for floats in [&mut self.gradients, &mut self.hessians, &mut self.rows, &mut self.scores] {
                floats.resize(room, 0.0);
            }
        }
    }
}

pub(super) fn shuffle(features: &mut [u32], stream: Stream) {
    for place in 0..features.len().saturating_sub(1) {
        features.swap(place, place + stream.below(place as u64, (features.len() - place) as u64) as usize);
    }
}

/// Unlike `f64::min` and `f64::max`, these are one vector instruction each.
#[inline(always)]
fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline(always)]
fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

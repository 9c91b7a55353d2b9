//! Boosting's defaults.
//!
//! With a given number of rounds they are the customary ones. Otherwise they follow the effort, the size of the table, and how far
//! a pilot run got before it fitted noise: a deep signal wants large trees and long steps, and a shallow one small and short ones.

use paceline_learn::loss::{Link, Loss};
use paceline_learn::metric::Metric;
use paceline_learn::trees::rounds::Stopping;
use paceline_learn::trees::{LeafValues, TreeParams, boost};

use crate::construct::Depth;
use crate::plan::{min_level_rows, tree_params};
use crate::validation::TINY_TABLE;
use crate::{Effort, Options, Problem, Training};

const MOST_ROUNDS: usize = 5000;

/// The steps, as rounds times the rate, that are expected of a table on which no pilot has run.
const USUAL_STEPS: f64 = 12.0;

/// From this many steps on, trees have their full size.
const DEEP_STEPS: f64 = 20.0;

/// Past this many rows, splits are chosen on a sample by gradient.
const SAMPLED_ROWS: f64 = 150_000.0;

/// The fewer the rows, the more the best of all thresholds owes to chance. Trees that each try a few cut in different places, and
/// their sum is smoother.
const ROWS_FOR_EACH_THRESHOLD: usize = 1500;

/// What applies unless an option says otherwise.
struct Defaults {
    rate: f64,
    leaves: usize,
    min_leaf_rows: u64,
    /// In typical rows' hessians.
    l2: f64,
    column_sample: f64,
    thresholds: Option<usize>,
    row_sample: f64,
    gradient_sample: f64,
    leaf_values: LeafValues,
}

impl Defaults {
    fn customary(rows: u64) -> Self {
        Self {
            rate: 0.1,
            leaves: 31,
            min_leaf_rows: (rows / 100).clamp(1, 20),
            l2: 1.0,
            column_sample: 1.0,
            thresholds: None,
            row_sample: 1.0,
            gradient_sample: 1.0,
            leaf_values: LeafValues::Scalar,
        }
    }

    fn adapted(effort: Effort, options: &Options, problem: &Problem<'_>, rows: u64) -> Self {
        let has_vector_leaves = options.leaf_values != Some(crate::LeafValues::Scalar)
            && problem.monotone.is_empty()
            && problem.loss.can_share_trees();
        // More rows bear more steps before they fit noise.
        let grown = |depth: Depth| {
            depth.steps * (rows as f64 / depth.rows as f64).sqrt() * if depth.is_open { 2.0 } else { 1.0 }
        };
        let (steps, root) = (problem.depth.map_or(USUAL_STEPS, grown), (rows as f64).sqrt());
        // A round costs more on a large table, and its steps are surer.
        let longest = (root.sqrt() / 140.0).clamp(0.06, 0.25);
        let (rate, least_share) = match effort {
            Effort::Quick => (0.2, 0.6),
            Effort::Best => ((steps / 600.0).clamp(0.01, longest / 3.0), 0.3),
            _ => ((steps / 120.0).clamp(0.03, longest), 0.3),
        };
        // One tree for many classes serves only some of them well, so it needs longer steps to get as far.
        let shared = if has_vector_leaves { (problem.loss.outputs() as f64 / 3.0).sqrt().clamp(1.0, 2.0) } else { 1.0 };
        let unused = problem.dataset.unsplit.len() + problem.barred.model.len();
        let columns = (problem.dataset.encoding.columns() - unused) as f64;
        // A sample by gradient would take queries apart.
        let gradient_sample =
            if matches!(problem.loss, Loss::Rank(_)) { 1.0 } else { (SAMPLED_ROWS / rows as f64).clamp(0.1, 1.0) };
        Self {
            rate: (rate * shared).min(0.3),
            leaves: (root / 2.0 * (steps / DEEP_STEPS).clamp(0.2, 1.0)).clamp(6.0, 255.0) as usize,
            min_leaf_rows: (rows / 100).clamp(1, 4),
            l2: 3.0,
            column_sample: (3.0 / columns).clamp(least_share, 1.0),
            thresholds: (effort != Effort::Quick).then(|| (rows as usize / ROWS_FOR_EACH_THRESHOLD).max(8)),
            // Leaving out a few rows also breaks the ties of a balanced design, on which no first split would gain.
            row_sample: if gradient_sample < 1.0 { 1.0 } else { 0.9 },
            gradient_sample,
            leaf_values: if has_vector_leaves { LeafValues::Vector } else { LeafValues::Scalar },
        }
    }

    fn under(self, options: &Options, problem: &Problem<'_>) -> boost::Settings<'static> {
        let (loss, given) = (problem.loss, tree_params(options, problem));
        let can_saturate = matches!(loss, Loss::Logistic | Loss::Softmax(_) | Loss::Rank(_));
        let params = TreeParams {
            leaves: options.leaves.map(|leaves| leaves as usize).or(options.depth.is_none().then_some(self.leaves)),
            min_leaf_rows: options.min_leaf_rows.map_or(self.min_leaf_rows, u64::from),
            min_level_rows: min_level_rows(problem, 50),
            min_leaf_hessian: given.min_leaf_hessian.max(if can_saturate { 1e-3 * problem.hessian_unit } else { 0.0 }),
            // Through an exponential, a Newton step from far away overshoots without bound.
            max_step: if loss.link() == Link::Exp { 2.0 } else { f64::INFINITY },
            l1: options.l1.unwrap_or(0.0),
            l2: options.l2.unwrap_or(self.l2 * problem.hessian_unit),
            column_sample: options.column_sample.unwrap_or(self.column_sample),
            thresholds: self.thresholds.filter(|_| [options.leaves, options.depth, options.bins] == [None; 3]),
            ..given
        };
        boost::Settings {
            loss,
            custom: None,
            learning_rate: options.learning_rate.unwrap_or(self.rate),
            row_sample: options.row_sample.unwrap_or(self.row_sample),
            row_sample_rounds: options.row_sample_rounds.map_or(1, u64::from),
            seed: options.seed.unwrap_or(0),
            leaf_values: match options.leaf_values {
                Some(crate::LeafValues::Vector) => LeafValues::Vector,
                None if params.monotone.is_empty() && matches!(loss, Loss::Targets(_)) => LeafValues::Vector,
                None if params.monotone.is_empty() => self.leaf_values,
                _ => LeafValues::Scalar,
            },
            gradient_sample: if options.row_sample.is_some() { 1.0 } else { self.gradient_sample },
            params,
        }
    }
}

/// The settings for a table of this many `rows`.
pub fn settings(training: &Training, problem: &Problem<'_>, rows: u64) -> boost::Settings<'static> {
    let effort = training.effort().filter(|_| rows >= TINY_TABLE);
    effort
        .map_or_else(|| Defaults::customary(rows), |effort| Defaults::adapted(effort, &training.options, problem, rows))
        .under(&training.options, problem)
}

/// Those of a pilot run on this many `rows`, which only the seed and the constraints among the options shape.
pub fn for_pilot(training: &Training, problem: &Problem<'_>, rows: u64, rate: f64) -> boost::Settings<'static> {
    let defaults = Defaults {
        rate,
        leaves: (rows.isqrt() as usize / 5).clamp(6, 24),
        column_sample: if problem.dataset.features() > 4 { 0.5 } else { 1.0 },
        leaf_values: LeafValues::Vector,
        ..Defaults::customary(rows)
    };
    defaults.under(&Options { seed: training.options.seed, ..Options::default() }, problem)
}

/// When to stop if validation finds the rounds. A given `patience` keeps its plain meaning.
pub fn stopping(training: &Training, (rows, rate): (u64, f64), patience: Option<usize>, metric: Metric) -> Stopping {
    // The steps, as rounds times the rate, within which the metric must gain this share of itself.
    let (steps, gain) = match training.effort() {
        Some(Effort::Quick) => (1.5, 6e-3),
        // Where rounds are dear, each has to gain more.
        Some(Effort::Normal) => (2.0, 1e-3 * (rows as f64 / SAMPLED_ROWS).sqrt().clamp(1.0, 3.0)),
        _ => (2.5, 2e-4),
    };
    match patience {
        Some(_) => Stopping::new(MOST_ROUNDS, patience, metric),
        None => {
            let patience = (steps / rate).clamp(5.0, 150.0);
            Stopping {
                least_progress: gain * (patience * rate / steps).min(1.0),
                ..Stopping::new(MOST_ROUNDS, Some(patience as usize), metric)
            }
        }
    }
}

//! Growth against a textbook tree that tries every threshold and every set, in floats, one node at a time.

use paceline_learn::loss::Loss;
use paceline_learn::rows::{Batch, FeatureKind};
use paceline_learn::trees::TreeParams;
use paceline_runtime::random::Stream;

use crate::problems::{Case, Plan, boosting, predict};

struct Textbook<'a> {
    features: &'a [Vec<f64>],
    gradients: Vec<f64>,
    params: &'a TreeParams,
}

impl Textbook<'_> {
    fn value(&self, rows: &[usize]) -> f64 {
        let sum: f64 = rows.iter().map(|&row| self.gradients[row]).sum();
        -sum.signum() * (sum.abs() - self.params.l1).max(0.0) / (rows.len() as f64 + self.params.l2)
    }

    fn score(&self, rows: &[usize]) -> f64 {
        self.value(rows).powi(2) * (rows.len() as f64 + self.params.l2)
    }

    fn best_split(&self, rows: &[usize]) -> Option<(f64, [Vec<usize>; 2])> {
        let mut splits = Vec::new();
        for column in self.features {
            for (threshold, missing_left) in rows.iter().flat_map(|&row| [(column[row], false), (column[row], true)]) {
                let (left, right): (Vec<_>, Vec<_>) =
                    rows.iter().partition(|&&row| column[row] <= threshold || (column[row].is_nan() && missing_left));
                if left.len().min(right.len()) >= self.params.min_leaf_rows as usize {
                    splits.push((self.score(&left) + self.score(&right) - self.score(rows), [left, right]));
                }
            }
        }
        splits.into_iter().filter(|split| split.0 > 1e-9).max_by(|a, b| a.0.total_cmp(&b.0))
    }

    fn predictions(&self) -> Vec<f64> {
        let grow =
            |rows: Vec<usize>, depth| (self.best_split(&rows).filter(|_| depth < self.params.depth), rows, depth);
        let mut leaves = vec![grow((0..self.gradients.len()).collect(), 0)];
        while leaves.len() < self.params.leaves.unwrap_or(usize::MAX) {
            leaves.sort_by(|a, b| a.0.as_ref().map_or(0.0, |s| s.0).total_cmp(&b.0.as_ref().map_or(0.0, |s| s.0)));
            let Some((Some((_, children)), _, depth)) = leaves.pop_if(|leaf| leaf.0.is_some()) else { break };
            leaves.extend(children.map(|rows| grow(rows, depth + 1)));
        }
        let mut predictions = vec![0.0; self.gradients.len()];
        leaves.iter().for_each(|(_, rows, _)| rows.iter().for_each(|&row| predictions[row] = self.value(rows)));
        predictions
    }
}

#[test]
fn depth_wise_and_best_first_trees_are_the_textbook_ones() {
    for seed in 0..24 {
        let stream = Stream::new(seed, 0, "test");
        let column = |feature| {
            (0..150)
                .map(|row| stream.branch(feature).below(row, 40) as f64)
                .map(|x| if x < 4.0 { f64::NAN } else { x })
                .collect()
        };
        let features: Vec<Vec<f64>> = (0..3).map(column).collect();
        let targets: Vec<f64> =
            (0..150).map(|row| stream.bell(row) + (features[0][row as usize].min(50.0) / 9.0).powi(2)).collect();
        let params = TreeParams {
            depth: [3, 6, u32::MAX][seed as usize % 3],
            leaves: (seed % 2 == 0).then_some(4 + seed as usize),
            min_leaf_rows: 1 + seed % 5,
            l1: (seed % 4) as f64 / 10.0,
            l2: (seed % 7) as f64 / 20.0,
            ..TreeParams::default()
        };
        let mean = targets.iter().sum::<f64>() / 150.0;
        let expected =
            Textbook { features: &features, gradients: targets.iter().map(|y| mean - y).collect(), params: &params }
                .predictions();
        let case = Case::numeric(features.clone(), targets, Plan::Boost(boosting(Loss::Squared, params.clone())), 1);
        for (found, expected) in predict(&case.train().ensemble, &features)[0].iter().zip(expected) {
            assert!((found - (mean + 0.3 * expected)).abs() < 1e-5, "seed {seed}");
        }
    }
}

#[test]
fn a_set_split_of_equally_common_levels_is_the_best_of_all_sets() {
    for seed in 0..10 {
        let stream = Stream::new(seed, 0, "test");
        let levels: Vec<f64> = (0..160).map(|row| f64::from(row % 8)).collect();
        let targets: Vec<f64> = (0..160).map(|row| stream.bell(row) + stream.branch(0).bell(row % 8)).collect();
        let error_of = |set: u32| -> f64 {
            let side = |left| {
                let members: Vec<f64> =
                    (0..160).filter(|row| set >> (row % 8) & 1 == left).map(|row| targets[row]).collect();
                members.iter().map(|y| (y - members.iter().sum::<f64>() / members.len() as f64).powi(2)).sum::<f64>()
            };
            side(0) + side(1)
        };
        let least = (1..255).map(error_of).fold(f64::INFINITY, f64::min);
        let mut settings = boosting(Loss::Squared, TreeParams { depth: 1, ..TreeParams::default() });
        settings.learning_rate = 1.0;
        let table = (
            vec![FeatureKind::Category { levels: 8 }],
            Batch { features: vec![levels], targets: targets.clone(), ..Batch::default() },
        );
        assert!((Case::new(table, Plan::Boost(settings), 1).train().error - (least / 160.0).sqrt()).abs() < 1e-6);
    }
}

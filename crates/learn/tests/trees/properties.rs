//! What trained models must do, on inputs where other libraries have gone wrong.

use paceline_learn::loss::Loss;
use paceline_learn::trees::boost::Settings;
use paceline_learn::trees::cpu::Cpu;
use paceline_learn::trees::{Direction, LeafValues, TreeParams, forest};
use paceline_runtime::random::Stream;

use crate::problems::{Case, Plan, boosting, mixed, predict};

fn whole_steps(loss: Loss, params: TreeParams) -> Plan {
    Plan::Boost(Settings { learning_rate: 1.0, ..boosting(loss, params) })
}

#[test]
fn leaf_sizes_are_true_counts_whatever_the_weights() {
    let signs: Vec<f64> = (0..1000).map(|row| f64::from(row % 2 * 2 - 1)).collect();
    let plan = whole_steps(Loss::Squared, TreeParams { min_leaf_rows: 20, ..TreeParams::default() });
    let mut case = Case::numeric(vec![signs.clone()], signs.clone(), plan, 1);
    case.rows.weights = Some((0..1000).map(|row| if row == 0 { 1e6 } else { 1.0 }).collect());
    let predictions = predict(&case.train().ensemble, &case.rows.features);
    assert!(predictions[0].iter().zip(signs).all(|(found, sign)| (found - sign).abs() < 1e-6));
}

#[test]
fn lopsided_and_empty_ranks_start_from_the_mean_of_all_rows() {
    let targets: Vec<f64> = (0..100).map(|row| if row < 90 { 0.0 } else { 100.0 }).collect();
    let case = Case::numeric(
        vec![(0..100).map(f64::from).collect()],
        targets,
        whole_steps(Loss::Squared, TreeParams::default()),
        2,
    );
    let outcome = case.train_on(&Cpu, 1, &[90, 100, 100]);
    assert_eq!(outcome.ensemble.base, [10.0]);
    assert_eq!(outcome, case.train());
}

#[test]
fn an_outlier_does_not_cost_the_other_rows_their_fit() {
    for outlier in [429_490.0, 1e9] {
        let x: Vec<f64> = (0..20_000).map(|row| if row == 0 { -1.0 } else { f64::from(row % 50) }).collect();
        let targets: Vec<f64> = x.iter().map(|&x| if x < 0.0 { outlier } else { x / 100.0 }).collect();
        // The outlier shares its bin with a row that pulls the other way, so its gradient never shrinks.
        let (x, targets) = ([x, vec![-1.0]].concat(), [targets, vec![-outlier]].concat());
        let case = Case::numeric(vec![x], targets.clone(), whole_steps(Loss::Squared, TreeParams::default()), 3);
        let predictions = predict(&case.train().ensemble, &case.rows.features);
        assert!((1..20_000).all(|row| (predictions[0][row] - targets[row]).abs() < 1e-3), "{outlier}");
    }
}

#[test]
fn quantile_leaves_are_the_sorted_weighted_quantiles() {
    let stream = Stream::new(0, 0, "test");
    let group: Vec<f64> = (0..999).map(|row| f64::from(row % 3)).collect();
    let targets: Vec<f64> =
        (0..999).map(|row| stream.below(row, 500) as f64 + 300.0 * group[row as usize] - 400.0).collect();
    let mut case =
        Case::numeric(vec![group], targets.clone(), whole_steps(Loss::Quantile(0.75), TreeParams::default()), 4);
    case.rows.weights = Some((0..999).map(|row| f64::from(1 + row % 4)).collect());
    let predictions = predict(&case.train().ensemble, &[vec![0.0, 1.0, 2.0]]);
    for (group, found) in predictions[0].iter().enumerate() {
        let mut repeated: Vec<f64> = (group..999).step_by(3).flat_map(|row| vec![targets[row]; 1 + row % 4]).collect();
        repeated.sort_by(f64::total_cmp);
        assert_eq!(*found, repeated[(3 * repeated.len()).div_ceil(4) - 1]);
    }
}

#[test]
fn constraints_hold_under_every_kind_of_leaf() {
    for loss in [Loss::Squared, Loss::Absolute, Loss::Quantile(0.9), Loss::Huber(1.0)] {
        let monotone = vec![Some(Direction::Rising), None, None, Some(Direction::Falling)];
        let case = Case::new(
            mixed(1, 3000),
            Plan::Boost(boosting(loss, TreeParams { depth: 6, monotone, ..TreeParams::default() })),
            8,
        );
        let ensemble = case.train().ensemble;
        let with = |feature: usize, value: f64| {
            let mut features = case.rows.slice(0..300).features;
            features[feature].fill(value);
            predict(&ensemble, &features).remove(0)
        };
        for step in (0..50).map(f64::from) {
            assert!(
                with(0, step / 50.0).iter().zip(with(0, (step + 1.0) / 50.0)).all(|(low, high)| *low <= high),
                "{loss:?}"
            );
            assert!(with(3, step).iter().zip(with(3, step + 1.0)).all(|(low, high)| *low >= high), "{loss:?}");
        }
        assert_ne!(with(0, 0.0), with(0, 1.0));
    }
}

#[test]
fn a_custom_loss_that_is_the_squared_one_gives_its_predictions() {
    let case = Case::new(
        mixed(2, 500),
        Plan::Boost(boosting(Loss::Squared, TreeParams { depth: 3, ..TreeParams::default() })),
        3,
    );
    let targets = case.rows.targets.clone();
    let custom = move |scores: Vec<Vec<f64>>| {
        Ok([vec![scores[0].iter().zip(&targets).map(|(s, y)| s - y).collect()], vec![vec![1.0; 500]]])
    };
    let Plan::Boost(settings) = case.plan.clone() else { unreachable!() };
    let by_hand =
        Case { plan: Plan::Boost(Settings { custom: Some(Box::leak(Box::new(custom))), ..settings }), ..case.clone() };
    assert_eq!(by_hand.train(), case.train());
}

#[test]
fn the_out_of_bag_error_is_that_on_fresh_rows() {
    let params = TreeParams { column_sample: 0.5, min_leaf_rows: 3, ..TreeParams::default() };
    let case = Case::new(
        mixed(3, 6000),
        Plan::Forest(forest::Settings {
            classes: None,
            params,
            row_sample: None,
            seed: 0,
            leaf_values: LeafValues::Scalar,
        }),
        60,
    );
    let mut outcome = case.train();
    forest::average(&mut outcome.ensemble);
    let error = |rows: &paceline_learn::rows::Batch| {
        let errors = predict(&outcome.ensemble, &rows.features).remove(0).into_iter().zip(&rows.targets);
        (errors.map(|(found, target)| (found - target).powi(2)).sum::<f64>() / 6000.0).sqrt()
    };
    let (seen, fresh) = (error(&case.rows), error(&mixed(4, 6000).1));
    assert!(seen < 0.8 * fresh && (outcome.error / fresh - 1.0).abs() < 0.08, "{seen} {fresh} {}", outcome.error);
}

#[test]
#[should_panic(expected = "every weight is below 1e-30")]
fn weights_that_32_bits_cannot_hold_are_refused() {
    let mut case = Case::new(mixed(6, 100), whole_steps(Loss::Squared, TreeParams::default()), 1);
    case.rows.weights = Some(vec![1e-50; 100]);
    case.train();
}

/// The number of the leaf that each row reaches.
fn leaves_of(tree: &paceline_learn::ensemble::Tree, rows: &paceline_learn::rows::Batch) -> Vec<usize> {
    let numbered = tree.clone().with_leaves((0..).map(f64::from));
    (0..rows.rows()).map(|row| numbered.value(|feature| rows.features[feature][row]) as usize).collect()
}

#[test]
fn leaves_chosen_on_a_sample_are_the_means_of_all_their_rows() {
    let settings = boosting(Loss::Squared, TreeParams { depth: 4, ..TreeParams::default() });
    let sampled = Settings { gradient_sample: 0.1, learning_rate: 1.0, ..settings.clone() };
    let mut case = Case::new(mixed(7, 20_000), Plan::Boost(sampled), 1);
    // With no limit on rare levels, 600 of them would fit the noise of so small a sample.
    case.rows.features[6].fill(f64::NAN);
    let outcome = case.train();
    let (tree, base) = (&outcome.ensemble.trees[0], outcome.ensemble.base[0]);
    let leaves = leaves_of(tree, &case.rows);
    for (leaf, value) in tree.leaves().enumerate() {
        let targets = || leaves.iter().zip(&case.rows.targets).filter(|(of, _)| **of == leaf).map(|(_, y)| *y);
        assert!((base + value - targets().sum::<f64>() / targets().count() as f64).abs() < 1e-6);
    }
    let whole = Case { plan: Plan::Boost(Settings { learning_rate: 1.0, ..settings }), ..case }.train();
    assert!(outcome.error != whole.error && outcome.error < 1.05 * whole.error, "{} {}", outcome.error, whole.error);
}

#[test]
fn a_vector_leaf_holds_each_classs_newton_step() {
    let settings = boosting(Loss::Softmax(3), TreeParams { depth: 3, l2: 2.0, ..TreeParams::default() });
    let mut case = Case::new(mixed(8, 3000), Plan::Boost(Settings { leaf_values: LeafValues::Vector, ..settings }), 1);
    case.rows.targets.iter_mut().for_each(|y| *y = (*y / 2.0).clamp(0.0, 2.0).floor());
    for (class, tree) in case.train().ensemble.trees.iter().enumerate() {
        let is_class = |y: &&f64| **y == class as f64;
        let (share, leaves) =
            (case.rows.targets.iter().filter(is_class).count() as f64 / 3e3, leaves_of(tree, &case.rows));
        for (leaf, value) in tree.leaves().enumerate() {
            let targets = || leaves.iter().zip(&case.rows.targets).filter(|(of, _)| **of == leaf).map(|(_, y)| y);
            let (rows, hits) = (targets().count() as f64, targets().filter(is_class).count() as f64);
            let step = (hits - rows * share) / (1.5 * rows * share * (1.0 - share) + 2.0);
            assert!((value - 0.3 * step.min(3.0)).abs() < 1e-6, "{value} {step}");
        }
    }
}

//! The model does not depend on the device, the threads, the ranks or whether small nodes are finished apart.

use paceline_learn::loss::Loss;
use paceline_learn::trees::boost::Settings;
use paceline_learn::trees::cpu::Cpu;
use paceline_learn::trees::{Direction, LeafValues, TreeParams, forest};

use crate::naive::Naive;
use crate::problems::{Case, Plan, as_sparse, boosting, mixed, mostly_alike, predict};

fn assert_same_everywhere(case: &Case) {
    let rows = case.rows.rows();
    let expected = case.train_on(&Naive { finishing_depth: u32::MAX }, 1, &[rows]);
    assert!(expected.ensemble.trees.iter().all(|tree| tree.nodes.len() > 3), "the case grows no real trees");
    for (threads, ends) in [(1, vec![rows]), (7, vec![rows]), (2, vec![rows / 10, rows / 10, rows])] {
        assert!(case.train_on(&Cpu, threads, &ends) == expected, "{threads} threads, ranks ending at {ends:?}");
    }
    assert!(case.train_on(&Naive { finishing_depth: 2 }, 1, &[rows / 2, rows]) == expected);

    let scores = predict(&expected.ensemble, &case.rows.features);
    for (output, scores) in scores.iter().enumerate() {
        let trees = || expected.ensemble.trees.iter().skip(output).step_by(expected.ensemble.base.len());
        let plain = |row: usize| {
            trees().fold(expected.ensemble.base[output], |sum, tree| sum + tree.value(|f| case.rows.features[f][row]))
        };
        assert!((0..rows).all(|row| scores[row] == plain(row)), "the fast prediction is not the plain one");
    }
}

fn depth(depth: u32) -> TreeParams {
    TreeParams { depth, l2: 1.0, ..TreeParams::default() }
}

#[test]
fn every_loss() {
    type Target = fn(f64) -> f64;
    let losses: [(Loss, Target); 9] = [
        (Loss::Squared, |y| y),
        (Loss::Absolute, |y| y),
        (Loss::Huber(0.5), |y| y),
        (Loss::Quantile(0.8), |y| y),
        (Loss::Poisson, |y| y.max(0.0).round()),
        (Loss::Gamma, |y| (y / 3.0).exp()),
        (Loss::Tweedie(1.5), |y| y.max(0.0)),
        (Loss::Logistic, |y| f64::from(y > 3.0)),
        (Loss::Softmax(3), |y| (y / 3.0).clamp(0.0, 2.0).floor()),
    ];
    for (seed, (loss, target)) in (0..).zip(losses) {
        let mut case = Case::new(mixed(seed, 5001), Plan::Boost(boosting(loss, depth(6))), 3);
        case.rows.targets.iter_mut().for_each(|y| *y = target(*y));
        assert_same_everywhere(&case);
        case.rows.weights = Some((0..5001).map(|row| f64::from(row % 5) * 0.7).collect());
        case.held_every = Some(7);
        assert_same_everywhere(&case);
    }
}

#[test]
fn sampling_penalties_and_constraints() {
    let monotone = vec![Some(Direction::Falling), Some(Direction::Rising)];
    let params =
        TreeParams { l1: 2.0, column_sample: 0.5, min_leaf_rows: 3, min_level_rows: vec![5; 8], monotone, ..depth(9) };
    let params = TreeParams { thresholds: Some(6), ..params };
    let settings = Settings { row_sample: 0.5, seed: 11, ..boosting(Loss::Squared, params) };
    assert_same_everywhere(&Case {
        bins: 1000,
        held_every: Some(10),
        ..Case::new(mixed(20, 9000), Plan::Boost(settings), 4)
    });
}

#[test]
fn more_rows_than_a_packed_word_can_count() {
    assert_same_everywhere(&Case::new(mixed(21, 280_000), Plan::Boost(boosting(Loss::Squared, depth(3))), 1));
}

#[test]
fn rows_that_have_been_put_in_another_order() {
    let sampled = Settings { row_sample: 0.6, ..boosting(Loss::Quantile(0.7), depth(5)) };
    let forest = forest::Settings {
        classes: None,
        params: depth(10),
        row_sample: None,
        seed: 3,
        leaf_values: LeafValues::Scalar,
    };
    for plan in [Plan::Boost(boosting(Loss::Squared, depth(5))), Plan::Boost(sampled), Plan::Forest(forest)] {
        let mut case = Case::new(mixed(31, 100_000), plan, 2);
        for _ in 0..2 {
            let arranged = Case { arranged: true, ..case.clone() };
            let expected = case.train();
            assert!(arranged.train() == expected && arranged.train_on(&Cpu, 3, &[20_000, 100_000]) == expected);
            case.rows.weights = Some((0..100_000).map(|row| f64::from(row % 5) * 0.7).collect());
            case.held_every = Some(7);
        }
    }
}

#[test]
fn a_sentinel_target() {
    let mut case = Case::new(mixed(22, 3000), Plan::Boost(boosting(Loss::Quantile(0.5), depth(5))), 3);
    case.rows.weights = Some((0..3000).map(|row| if row == 9 { 1e9 } else { 1.0 }).collect());
    case.rows.targets[5] = 1e9;
    assert_same_everywhere(&case);
}

#[test]
fn depth_20_and_5000_leaves() {
    let unpenalised = |params| Plan::Boost(boosting(Loss::Squared, TreeParams { l2: 0.0, ..params }));
    let deep = Case::new(mixed(23, 8000), unpenalised(depth(20)), 1);
    assert_eq!(deep.train().ensemble.trees[0].depth(), 20);
    assert_same_everywhere(&deep);
    let leafy = Case::new(mixed(24, 8000), unpenalised(TreeParams { leaves: Some(5000), ..TreeParams::default() }), 1);
    assert_eq!(leafy.train().ensemble.trees[0].nodes.len(), 9999);
    assert_same_everywhere(&leafy);
}

#[test]
fn a_wide_table() {
    let (mut kinds, mut rows) = mixed(25, 1500);
    for seed in 26..45 {
        let (more_kinds, more) = mixed(seed, 1500);
        kinds.extend(more_kinds);
        rows.features.extend(more.features);
    }
    // The features that matter lie in two groups of the search.
    kinds.rotate_right(125);
    rows.features.rotate_right(125);
    for column_sample in [1.0, 0.3, 0.005] {
        let plan = Plan::Boost(boosting(Loss::Squared, TreeParams { column_sample, ..depth(5) }));
        assert_same_everywhere(&Case::new((kinds.clone(), rows.clone()), plan, 2));
    }
}

#[test]
fn many_threads_with_their_small_shards_blocks_and_pieces() {
    let (mut kinds, mut rows) = mixed(46, 20_000);
    for (more_kinds, more) in (47..54).map(|seed| mixed(seed, 20_000)) {
        kinds.extend(more_kinds);
        rows.features.extend(more.features);
    }
    for params in [depth(9), TreeParams { leaves: Some(40), ..TreeParams::default() }] {
        let case = Case::new((kinds.clone(), rows.clone()), Plan::Boost(boosting(Loss::Squared, params)), 2);
        let expected = case.train_on(&Naive { finishing_depth: u32::MAX }, 1, &[20_000]);
        assert!(case.train_on(&Cpu, 64, &[20_000]) == expected);
        assert!(case.train_on(&Cpu, 24, &[7000, 20_000]) == expected);
    }
}

#[test]
fn forests() {
    for (classes, row_sample) in [(None, None), (Some(2), Some(0.7)), (Some(3), None)] {
        let params = TreeParams { column_sample: 0.34, min_leaf_rows: 2, ..TreeParams::default() };
        let mut case = Case::new(
            mixed(30, 6000),
            Plan::Forest(forest::Settings { classes, params, row_sample, seed: 3, leaf_values: LeafValues::Scalar }),
            2,
        );
        if let Some(classes) = classes {
            case.rows.targets.iter_mut().for_each(|y| *y = (*y / 3.0).clamp(0.0, classes as f64 - 1.0).floor());
            case.held_every = Some(5);
        }
        assert_same_everywhere(&case);
    }
}

#[test]
fn columns_that_are_mostly_in_one_bin() {
    let best_first = TreeParams { leaves: Some(20), min_leaf_rows: 5, ..depth(u32::MAX) };
    for (rows, counts, params) in
        [(2000, 0, depth(9)), (1500, 900, best_first), (1500, 300, depth(7)), (70_000, 30, depth(2))]
    {
        let mut case = Case::new(mostly_alike(rows, rows, counts), Plan::Boost(boosting(Loss::Squared, params)), 1);
        assert_same_everywhere(&case);
        case.rows.weights = Some((0..rows).map(|row| (row % 5) as f64).collect());
        assert_same_everywhere(&case);
    }
}

#[test]
fn vector_leaves_and_sampling_by_gradient() {
    let classes = |y: f64| (y / 2.0 + 1.0).clamp(0.0, 3.0).floor();
    let vector = Settings { leaf_values: LeafValues::Vector, ..boosting(Loss::Softmax(4), depth(7)) };
    let forest = forest::Settings {
        classes: Some(4),
        params: depth(9),
        row_sample: None,
        seed: 1,
        leaf_values: LeafValues::Vector,
    };
    let sampled = |settings| Plan::Boost(Settings { gradient_sample: 0.3, ..settings });
    let plans = [
        (Plan::Boost(vector.clone()), 3),
        (Plan::Boost(Settings { row_sample: 0.5, ..vector.clone() }), 3),
        (Plan::Forest(forest), 3),
        (sampled(vector), 3),
        (sampled(boosting(Loss::Softmax(4), depth(4))), 12),
        (sampled(boosting(Loss::Squared, TreeParams { leaves: Some(20), ..depth(9) })), 3),
        (sampled(boosting(Loss::Quantile(0.3), depth(4))), 3),
    ];
    for (seed, (plan, trees)) in (50..).zip(plans) {
        let mut case = Case { held_every: (seed % 2 == 0).then_some(6), ..Case::new(mixed(seed, 5003), plan, 3) };
        case.rows.targets.iter_mut().for_each(|y| *y = classes(*y));
        assert_same_everywhere(&case);
        assert_eq!(case.train().ensemble.shared().count(), trees);
    }
}

#[test]
fn sparse_rows_give_the_dense_tables_model() {
    let forest = forest::Settings {
        classes: None,
        params: TreeParams { column_sample: 0.2, ..depth(30) },
        row_sample: None,
        seed: 1,
        leaf_values: LeafValues::Scalar,
    };
    for (rows, counts, plan) in
        [(3000, 400, Plan::Forest(forest)), (70_000, 130, Plan::Boost(boosting(Loss::Squared, depth(6))))]
    {
        let mut dense = Case { bins: 300, ..Case::new(mostly_alike(1, rows as u64, counts), plan, 2) };
        // One rank's commonest bin is not the other's.
        dense.rows.features[1].iter_mut().skip(rows / 10).for_each(|value| *value = 3.0 - *value);
        let (sparse, expected) =
            (Case { rows: as_sparse(&dense.rows), arranged: true, ..dense.clone() }, dense.train());
        assert!(sparse.train() == expected && sparse.train_on(&Cpu, 1, &[rows / 10, rows / 10, rows]) == expected);
    }
}

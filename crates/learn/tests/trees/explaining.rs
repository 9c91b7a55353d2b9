//! SHAP values against Shapley's definition.

use paceline_learn::ensemble::shap::Explainer;
use paceline_learn::ensemble::{Kind, Tree};
use paceline_learn::loss::Loss;
use paceline_learn::trees::TreeParams;

use crate::problems::{Case, Plan, boosting, mixed, predict};

/// The tree's mean when only the features in `known` are.
fn expected(tree: &Tree, node: usize, known: usize, row: &[f64]) -> f64 {
    match &tree.nodes[node].kind {
        Kind::Leaf(value) => *value,
        Kind::Split { feature, test, left, .. } => {
            let child = |side: usize| expected(tree, *left as usize + side, known, row);
            let cover = |side: usize| f64::from(tree.nodes[*left as usize + side].cover);
            if known >> feature & 1 == 1 {
                child(usize::from(!test.holds(row[*feature as usize])))
            } else {
                (cover(0) * child(0) + cover(1) * child(1)) / (cover(0) + cover(1))
            }
        }
    }
}

#[test]
fn shap_values_are_shapleys_and_sum_to_the_score() {
    let mut case = Case::new(
        mixed(5, 800),
        Plan::Boost(boosting(Loss::Softmax(3), TreeParams { depth: 9, l2: 1.0, ..TreeParams::default() })),
        2,
    );
    case.rows.targets.iter_mut().for_each(|y| *y = (*y / 3.0).clamp(0.0, 2.0).floor());
    let (ensemble, features) = (case.train().ensemble, &case.rows.features);
    let explainer = Explainer::new(&ensemble, 8);
    let (values, scores) = (explainer.explain(features, 0..25), predict(&ensemble, features));
    // Long blocks and short ones give a row the same bits.
    let (more, few) = (explainer.explain(features, 0..38), explainer.explain(features, 19..25));
    for ((all, more), few) in values.iter().flatten().zip(more.iter().flatten()).zip(few.iter().flatten()) {
        assert!(all[..] == more[..25] && all[19..] == few[..]);
    }
    let factorial = |n: u32| f64::from((1..=n).product::<u32>());
    for (output, row) in (0..3).flat_map(|output| (0..25).map(move |row| (output, row))) {
        let cells: Vec<f64> = features.iter().map(|column| column[row]).collect();
        let worth: Vec<f64> = (0..256)
            .map(|known| {
                ensemble.trees.iter().skip(output).step_by(3).map(|tree| expected(tree, 0, known, &cells)).sum()
            })
            .collect();
        for (feature, found) in values[output].iter().enumerate() {
            let without = (0..256usize).filter(|known| known >> feature & 1 == 0);
            let weight =
                |known: usize| factorial(known.count_ones()) * factorial(7 - known.count_ones()) / factorial(8);
            let shapley: f64 = without.map(|known| weight(known) * (worth[known | 1 << feature] - worth[known])).sum();
            assert!((found[row] - shapley).abs() < 1e-12);
        }
        let total = explainer.expected()[output] + values[output].iter().map(|column| column[row]).sum::<f64>();
        assert!((total - scores[output][row]).abs() < 1e-12);
    }
}

//! The least gain and weight, sampling columns by tree, and interaction constraints, each read back from the model's trees.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::desk::{Desk, csv, number};
use crate::shops::{self, FEATURES};

/// Best-first growth, growth by levels that finishes small nodes from their rows, and a forest.
const GROWTHS: [&str; 3] = ["--leaves 40", "--depth 12 --min-leaf-rows 2", "--learner forest"];

fn trees(desk: &Desk, options: &str) -> Vec<Value> {
    let model: Value = serde_json::from_str(&desk.model(&format!("data.csv --target y {options}"))).unwrap();
    model["trees"].as_array().unwrap().clone()
}

fn numbers(tree: &Value, key: &str) -> Vec<f64> {
    tree[key].as_array().unwrap().iter().map(number).collect()
}

/// The features on the path to each node. Nodes come level by level, so each split adds the next two.
fn paths(tree: &Value) -> Vec<BTreeSet<usize>> {
    let mut paths = vec![BTreeSet::new()];
    for (node, feature) in numbers(tree, "features").into_iter().enumerate().filter(|(_, feature)| *feature >= 0.0) {
        let below = &paths[node] | &BTreeSet::from([feature as usize]);
        paths.extend([below.clone(), below]);
    }
    paths
}

#[test]
fn no_split_gains_less_and_no_leaf_weighs_less_than_asked() {
    let desk = shops::desk(2000);
    for growth in GROWTHS {
        let least = |option: &str, key: &str| {
            let trees = trees(&desk, &format!("{FEATURES} --weight w --trees 3 {growth} {option}"));
            trees.iter().flat_map(|tree| numbers(tree, key)).fold(f64::INFINITY, f64::min)
        };
        assert!(least("", "gains") < 200.0 && (200.0..400.0).contains(&least("--min-gain 200", "gains")), "{growth}");
        assert!(
            least("", "covers") < 70.0 && (70.0..80.0).contains(&least("--min-leaf-weight 70", "covers")),
            "{growth}"
        );
    }
    let desk = Desk::with("x,y\n1,0\n2,0\n3,5\n4,7\n");
    let leaves =
        |option: &str| numbers(&trees(&desk, &format!("--trees 1 --depth 1 --l2 0 {option}"))[0], "leaves").len();
    // The best split has two rows a side, and gains 6² / 2 on each.
    assert_eq!(
        ["--min-leaf-weight 2", "--min-leaf-weight 2.1", "--min-gain 35.9", "--min-gain 36"].map(leaves),
        [2, 1, 2, 1]
    );
}

#[test]
fn each_tree_keeps_to_the_features_that_it_drew() {
    let desk = shops::desk(1000);
    for growth in GROWTHS {
        let trees = trees(&desk, &format!("--features x,z,kind,zone --trees 12 --tree-column-sample 0.5 {growth}"));
        let drawn: BTreeSet<BTreeSet<usize>> =
            trees.iter().map(|tree| paths(tree).into_iter().flatten().collect()).collect();
        assert!(drawn.len() > 2 && drawn.iter().all(|features| features.len() <= 2), "{growth}: {drawn:?}");
    }
}

#[test]
fn a_sample_of_the_rows_is_kept_for_its_rounds() {
    let trees = trees(&shops::desk(3000), "--features x --trees 6 --row-sample 0.5 --row-sample-rounds 3");
    let sampled: Vec<f64> = trees.iter().map(|tree| numbers(tree, "covers")[0]).collect();
    assert_eq!(sampled.chunk_by(|a, b| a == b).map(<[f64]>::len).collect::<Vec<_>>(), [3, 3]);
}

#[test]
fn a_path_stays_within_one_set() {
    let desk = shops::desk(2000);
    for growth in GROWTHS {
        let options = format!("--features x,z,kind,zone --interactions x,z --interactions z,kind --trees 40 {growth}");
        let found: BTreeSet<Vec<usize>> = trees(&desk, &options).iter().flat_map(paths).map(Vec::from_iter).collect();
        let allowed = BTreeSet::from([vec![], vec![0], vec![1], vec![2], vec![3], vec![0, 1], vec![1, 2]]);
        assert!(
            found.is_subset(&allowed) && found.contains(&vec![0, 1]) && found.contains(&vec![1, 2]),
            "{growth}: {found:?}"
        );
    }
    desk.check("train data.csv --target y --interactions x,kinds --out model.json", 2, &["`kinds`", "not a feature"]);
}

#[test]
fn constructed_columns_do_not_get_round_the_sets() {
    let line = |a: u64, b: u64, shop: u64| format!("{a},{b},s{shop},{}", a * b + shop * a);
    let desk = Desk::with(csv("a,b,shop,y", 1500, |row| line(row % 13, row * 7 % 11, row % 41)));
    desk.model("data.csv --target y --interactions a --learning-rate 0.5");
    desk.write("corners.csv", csv("a,b,shop,y", 8, |row| line(12 * (row & 1), 5 * (row & 2), 9 * (row & 4))));
    let found = desk.predictions("corners.csv");
    let effects_of_a: Vec<f64> = found.chunks(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(
        effects_of_a.iter().all(|effect| *effect > 50.0 && (effect - effects_of_a[0]).abs() < 1e-9),
        "{effects_of_a:?}"
    );
}

//! Kinds of fault that other libraries have shipped.

use crate::desk::{Desk, assert_close, csv, number};
use crate::shops::{self, FEATURES};

/// Options with which each learner fits a small noiseless table.
const EXACT: [&str; 4] = [
    "--trees 40 --learning-rate 0.5 --min-leaf-rows 1",
    "--learner forest --trees 3 --row-sample 1 --column-sample 1 --min-leaf-rows 1",
    "--learner elastic-net --alpha 1e-7",
    "--learner descent",
];

fn levels(names: [&str; 3]) -> Desk {
    Desk::with(csv("kind,y", 300, |row| format!("{},{}", names[row as usize % 3], row % 3)))
}

#[test]
fn categories_match_by_value() {
    for names in [["a", "b", "c"], ["Zürich", "東京", "🚕"]] {
        let desk = levels(names);
        desk.write("last.csv", format!("kind\n{}\n", names[2]));
        desk.write("reversed.csv", format!("kind\n{}\n{}\n", names[1], names[0]));
        for learner in EXACT {
            desk.model(&format!("data.csv --target y {learner}"));
            let full = desk.predictions("data.csv");
            assert_close(&full[..3], &[0.0, 1.0, 2.0], 1e-3);
            assert_eq!(desk.predictions("last.csv"), [full[2]]);
            // Each Parquet file gets a dictionary of its own.
            desk.run("predict model.json last.csv --keep kind --out 1.parquet");
            desk.run("predict model.json reversed.csv --keep kind --out 2.parquet");
            assert_eq!(desk.predictions("1.parquet 2.parquet"), [full[2], full[1], full[0]]);
        }
    }
}

#[test]
fn an_unknown_category_is_missing_and_counted() {
    let desk = Desk::with(csv("kind,y", 400, |row| ["A,0", "B,1", "C,2", "NA,9"][row as usize % 4].into()));
    desk.write("new.csv", "kind\nB2\nNA\nB2\n");
    for learner in EXACT {
        desk.model(&format!("data.csv --target y {learner}"));
        desk.check("predict model.json new.csv", 0, &["2 rows", "`kind`", "missing"]);
        assert_close(&desk.predictions("new.csv"), &[9.0; 3], 1e-3);
    }
}

#[test]
fn columns_match_by_name() {
    let desk = Desk::with(csv("a,b,y", 200, |row| format!("{},{},{}", row % 5, row % 7, row % 5 + 10 * (row % 7))));
    desk.write("swapped.csv", csv("B,a", 200, |row| format!("{},{}", row % 7, row % 5)));
    desk.write("short.csv", "a\n1\n");
    for learner in EXACT {
        desk.model(&format!("data.csv --target y {learner}"));
        assert_eq!(desk.predictions("swapped.csv"), desk.predictions("data.csv"));
        desk.check("predict model.json short.csv --out out.csv", 1, &["`b`"]);
    }
}

#[test]
fn large_neighbouring_numbers_are_told_apart() {
    for first in [20_180_130, 1_700_000_000] {
        let desk = Desk::with(csv("x,y", 100, |row| format!("{},{}", first + row % 2, 1 - row % 2)));
        for learner in EXACT {
            desk.model(&format!("data.csv --target y --loss squared {learner}"));
            assert_close(&desk.predictions("data.csv")[..2], &[1.0, 0.0], 1e-3);
        }
    }
}

#[test]
fn missing_splits_from_present() {
    let desk = Desk::with("x,y\n0,0\n0,0\n0,0\n,1\n,1\n");
    for learner in &EXACT[..2] {
        desk.model(&format!("data.csv --target y --loss squared {learner}"));
        assert_close(&desk.predictions("data.csv"), &[0.0, 0.0, 0.0, 1.0, 1.0], 1e-3);
    }
}

#[test]
fn one_heavy_row_does_not_distort_leaf_sizes() {
    let desk = Desk::with(csv("x,y,w", 1000, |row| {
        format!("{0},{0},{1}", [-1, 1][row as usize % 2], if row == 0 { 1_000_000 } else { 1 })
    }));
    desk.model("data.csv --target y --weight w --loss squared --min-leaf-rows 20 --trees 30 --learning-rate 0.5");
    assert_close(&desk.predictions("data.csv")[..2], &[-1.0, 1.0], 1e-4);
}

#[test]
fn uneven_and_empty_ranks_give_the_local_model() {
    // The filter leaves the three ranks 90 rows, 10 rows and none.
    let desk = Desk::with(csv("x,y", 270, |row| format!("{row},{}", if row < 90 { 0 } else { 100 })));
    let options = r#"data.csv --target y --where "x < 100" --loss squared"#;
    let spread = desk.model(&format!("{options} --trees 3 --ranks 3"));
    assert_close(&[number(&serde_json::from_str::<serde_json::Value>(&spread).unwrap()["base"][0])], &[10.0], 1e-12);
    assert!(spread == desk.model(&format!("{options} --trees 3")));
    for learner in EXACT {
        desk.model(&format!("{options} {learner}"));
        let local = desk.predictions("data.csv");
        desk.model(&format!("{options} {learner} --ranks 3"));
        assert_close(&desk.predictions("data.csv"), &local, 1e-6);
    }
}

#[test]
fn a_failure_on_one_rank_stops_the_others() {
    let desk = Desk::with(csv("x,y", 300, |row| format!("{row},{}", if row == 290 { "inf" } else { "1.5" })));
    desk.check("train data.csv --target y --ranks 3 --out model.json", 1, &["`y`"]);
}

#[test]
fn categories_at_word_and_byte_boundaries_are_like_the_rest() {
    let special = |level: u64| f64::from([31, 32, 255, 256].contains(&level));
    let desk = Desk::with(csv("kind,y", 300 * 40, |row| format!("c{:03},{}", row % 300, special(row % 300))));
    for learner in EXACT {
        desk.model(&format!("data.csv --target y --loss squared {learner}"));
        assert_close(&desk.predictions("data.csv")[..300], &(0..300).map(special).collect::<Vec<_>>(), 1e-2);
    }
}

#[test]
fn refitted_leaves_stay_monotone() {
    let desk = shops::desk(1500);
    desk.write(
        "grid.csv",
        csv("x,z", 500, |row| format!("{},{}", (row % 100) as f64 / 10.0, (row / 100) as f64 / 3.0 - 0.7)),
    );
    for options in ["--loss absolute", "--loss quantile --quantile 0.9", "--loss huber", "--learner forest"] {
        let wavy = r#"--derive "wavy = y + 6 * sin(2 * x)" --target wavy"#;
        desk.model(&format!("data.csv {wavy} --features x,z --monotone x:+ --trees 15 {options}"));
        for line in desk.predictions("grid.csv").chunks(100) {
            assert!(line.is_sorted() && line[0] < line[99], "{options}");
        }
    }
}

#[test]
fn a_feature_that_gives_the_target_away_is_named() {
    let line = format!("train data.csv {FEATURES} --target y --trees 10 --out model.json");
    let desk = Desk::with(shops::table(1000).replacen("id,x,", "id,old,", 1));
    desk.check(&format!(r#"{line} --derive "x = y + w / 10""#), 0, &["`x`", "leak"]);
}

#[test]
fn targets_and_weights_of_any_size_survive_saving() {
    for (scale, weight) in [(1e25, 1.0), (1e-25, 1.0), (1.0, 1e20), (1.0, 1e-20)] {
        let desk =
            Desk::with(csv("x,w,y", 300, |row| format!("{},{weight:e},{:e}", row % 3, (row % 3) as f64 * scale)));
        for learner in [&format!("{} --l2 0", EXACT[0]), EXACT[1], "--learner elastic-net --alpha 0", EXACT[3]] {
            desk.model(&format!("data.csv --target y --weight w {learner}"));
            let found: Vec<f64> = desk.predictions("data.csv")[..3].iter().map(|value| value / scale).collect();
            assert_close(&found, &[0.0, 1.0, 2.0], 1e-3);
        }
    }
}

//! LambdaMART and NDCG.

use std::collections::BTreeMap;

use paceline_runtime::random::Stream;

use crate::desk::{Desk, Sheet, assert_close, csv, mean, number};
use crate::real_data::shared;

const RANK: &str = "data.csv --target grade --loss rank --group search";

/// Searches of 12 results. `mood` raises all of a search's grades and orders nothing; `fit` orders them.
fn searches(rows: u64, seed: u64) -> String {
    csv("search,mood,fit,grade", rows, |row| {
        let draw = |purpose| Stream::new(seed, 0, purpose);
        let (mood, fit) = (draw("mood").below(row / 12, 3), draw("fit").below(row, 20));
        let grade = (mood as f64 + fit as f64 / 8.0 + 0.3 * draw("noise").bell(row)).max(0.0).floor();
        format!("s{},{mood},{fit},{grade}", row / 12)
    })
}

/// By the definition. A row that ties with others is equally likely to take each of their places.
fn ndcg(sheet: &Sheet, cutoff: usize) -> f64 {
    let mut queries = BTreeMap::<&String, Vec<(f64, f64)>>::new();
    for ((search, score), grade) in
        sheet.0["search"].iter().zip(sheet.numbers("prediction")).zip(sheet.numbers("grade"))
    {
        queries.entry(search).or_default().push((score, grade.exp2() - 1.0));
    }
    let discount = |place: usize| if place < cutoff { 1.0 / (place as f64 + 2.0).log2() } else { 0.0 };
    let gained = |rows: &[(f64, f64)]| -> f64 {
        let above = |score: f64| rows.iter().filter(|row| row.0 > score).count();
        let through = |score: f64| rows.iter().filter(|row| row.0 >= score).count();
        rows.iter().map(|&(score, gain)| gain * mean((above(score)..through(score)).map(discount))).sum()
    };
    mean(queries.values().map(|rows| {
        let best = gained(&Vec::from_iter(rows.iter().map(|&(_, gain)| (gain, gain))));
        if best > 0.0 { gained(rows) / best } else { 1.0 }
    }))
}

#[test]
fn it_learns_the_order_within_queries_and_reports_their_ndcg() {
    let desk = Desk::with(searches(2400, 1));
    desk.write("new.csv", searches(600, 2));
    for (option, cutoff) in [("", usize::MAX), ("--ndcg-at 3", 3)] {
        let trained =
            desk.json(&format!("train {RANK} --trees 15 --metric ndcg --valid new.csv {option} --out model.json"));
        let expected = ndcg(&desk.sheet("predict model.json new.csv --keep search,grade"), cutoff);
        let evaluated = desk.json("eval model.json new.csv");
        let found = [&trained["metrics"]["ndcg"], &trained["curve"]["values"][14], &evaluated["metrics"]["ndcg"]];
        assert_close(&found.map(number), &[expected; 3], 1e-12);
        assert!(expected > 0.9 && number(&trained["importance"]["fit"]) > 0.9, "{trained}");
    }
}

#[test]
fn folds_keep_queries_whole_and_choose_the_same_rounds_on_any_ranks() {
    let desk = Desk::with(searches(1200, 3));
    let trained = desk.json(&format!("train {RANK} --out-of-fold folds.csv --out model.json"));
    let (mut sheet, bytes) = (Sheet::of(&desk.read("data.csv")), desk.read("model.json"));
    sheet.0.append(&mut Sheet::of(&desk.read("folds.csv")).0);
    // A query that was cut would be counted once for each fold, and its NDCG would differ.
    let of_folds = mean(trained["folds"].as_array().unwrap().iter().map(|fold| number(&fold["ndcg"])));
    assert_close(&[number(&trained["metrics"]["ndcg"]), of_folds], &[ndcg(&sheet, usize::MAX); 2], 1e-12);
    assert!(desk.model(&format!("{RANK} --folds 5 --ranks 3")) == bytes);
}

#[test]
fn a_sample_takes_whole_queries() {
    // Within a query the pulls cancel, so a tree that can only tell queries apart finds nothing to split, unless one is cut.
    let desk = Desk::with(csv("search,copy,grade", 400, |row| format!("{0},{0},{1}", row / 10, row % 2)));
    desk.model(&format!("{RANK} --trees 5 --row-sample 0.5 --min-leaf-rows 1 --min-gain 1e-9"));
    assert_eq!(desk.json("explain model.json")["leaves"], 5);
    let desk = Desk::with(searches(600, 4));
    assert!(desk.model(&format!("{RANK} --trees 2 --row-sample 0.5")) != desk.model(&format!("{RANK} --trees 2")));
}

#[test]
fn sorting_the_rows_of_a_large_table_keeps_their_queries() {
    let desk = Desk::with(searches(66_000, 5));
    assert!(desk.model(&format!("{RANK} --trees 2")) == desk.model(&format!("{RANK} --trees 2 --ranks 2")));
}

#[test]
fn libsvm_queries_come_from_the_lines_or_from_a_file_beside() {
    let lines = |has_ids: bool, rows: std::ops::Range<u64>| -> String {
        let id = |row: u64| if has_ids { format!(" qid:{}", row / 6) } else { String::new() };
        rows.map(|row| format!("{}{} 1:{} 2:{}\n", row * row % 3, id(row), row * row % 9, row % 23)).collect()
    };
    let desk = Desk::new();
    desk.write("ids.svm", lines(true, 0..120));
    for (name, rows) in [("a.svm", 0..60), ("b.svm", 60..120)] {
        desk.write(name, lines(false, rows));
        desk.write(&format!("{name}.query"), "6\n".repeat(10));
    }
    let scores = |files: &str| {
        desk.model(&format!("{files} --target y --loss rank --trees 4"));
        desk.predictions("ids.svm")
    };
    assert_eq!(scores("a.svm b.svm"), scores("ids.svm"));
    desk.check(
        "train a.svm --target y --loss squared --trees 1 --out model.json",
        0,
        &["`qid` names each row's query"],
    );
    desk.write("a.svm.query", "6\n6\n");
    desk.check("train a.svm --target y --loss rank --out model.json", 1, &["a.svm.query", "12 rows", "has 60"]);
}

#[test]
fn what_cannot_be_ranked_is_refused() {
    let desk = Desk::with(
        "search,gappy,x,grade,below,huge,same\na,1,1,0,-1,0,1\na,,2,1,1,40,1\nb,2,3,2,0,0,2\nb,2,4,0,0,0,2\n",
    );
    for (options, status, words) in [
        ("--target grade --loss rank", 2, "needs --group"),
        ("--target grade --loss rank --group gappy", 1, "`gappy` is missing in 1 row"),
        ("--target below --loss rank --group search", 1, "not negative"),
        ("--target huge --loss rank --group search", 1, "from 0 to 31"),
        ("--target same --loss rank --group search", 1, "no order to learn"),
        ("--target grade --loss rank --group search --learner forest", 2, "does not apply to ranking"),
        ("--target grade --loss rank --group search --metric rmse", 2, "ndcg"),
        ("--target grade --metric ndcg", 2, "does not apply to this loss"),
        ("--target grade --ndcg-at 3", 2, "--loss rank"),
    ] {
        desk.check(&format!("train data.csv --features x --trees 1 {options} --out model.json"), status, &[words]);
    }
}

#[test]
fn it_ranks_lightgbms_example_well() {
    let (Some(train), Some(test)) = (shared("suite/lgbm_rank.svm"), shared("suite/lgbm_rank_test.svm")) else { return };
    let options = "--target y --loss rank --ndcg-at 10 --trees 30 --out model.json";
    let trained = Desk::new().json(&format!("train {train} --valid {test} {options}"));
    assert!(number(&trained["metrics"]["ndcg"]) > 0.72, "{}", trained["metrics"]);
}

//! What is past a limit of `docs/limits.md`, or cannot fit in memory, is refused under a cap on memory.
#![cfg(target_os = "linux")]

use std::process::Output;

use crate::desk::{Desk, csv};

fn capped(desk: &Desk, megabytes: u32, line: &str, check: &str) -> Output {
    let mut command = desk.limited(&format!("ulimit -d {}", megabytes << 10), &format!("{line} --threads 1"));
    command.env("PACELINE_MEMORY_CHECK", check).output().unwrap()
}

#[track_caller]
fn assert_refused(desk: &Desk, megabytes: u32, line: &str, words: &[&str]) {
    let output = capped(desk, megabytes, line, "");
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(1 | 2)), "{line:.200}\n{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{line:.200}\n{message}");
}

fn sparse(desk: &Desk, name: &str, bytes: u64) {
    std::fs::File::create(desk.path(name)).unwrap().set_len(bytes).unwrap();
}

#[test]
fn input_past_a_limit_is_refused() {
    let desk = Desk::with(csv("id,amount,code,y", 70_000, |row| format!("u{row},{row}.5,c{row},{}", row % 7)));
    desk.write("wide.csv", ("x,".repeat(8_000_000) + "y\n").repeat(2));
    desk.write("long.csv", format!("x,y\n1,2\n3,{}\n", "4".repeat(17 << 20)));
    desk.write("prose.csv", csv("text,y", 70, |row| format!("{}{row},{row}", "word ".repeat(200_000))));
    let nested = format!(r#"data.csv --target y --where "{}y{} > 0""#, "(".repeat(30_000), ")".repeat(30_000));
    let chained = format!(r#"data.csv --target y --where "y{} > 0""#, " + y".repeat(300));
    let cases: [(&str, &[&str]); 8] = [
        ("wide.csv --target y", &["columns", "limit of 100000"]),
        ("long.csv --target y", &["line 3", "16 MiB"]),
        ("prose.csv --target y", &["64 MiB", "--drop text"]),
        ("data.csv --target code --features y", &["1000 distinct", "--derive"]),
        ("data.csv --target amount --features y --loss softmax", &["amounts", "--loss squared"]),
        ("data.csv --target amount --features y --categorical amount", &["amounts", "out of --categorical"]),
        (&nested, &["expression"]),
        (&chained, &["expression"]),
    ];
    for (arguments, words) in cases {
        assert_refused(&desk, 400, &format!("train {arguments} --out m"), words);
    }
    sparse(&desk, "huge", 3 << 30);
    for line in ["predict huge data.csv", "scale --from huge", "compare huge", "tune huge -- true"] {
        assert_refused(&desk, 400, line, &["huge", "limit"]);
    }
    let mut model = std::fs::File::create(desk.path("vast")).unwrap();
    std::io::Write::write_all(&mut model, br#"{"format":"paceline-model","#).unwrap();
    model.set_len(17 << 30).unwrap();
    assert_refused(&desk, 400, "predict vast data.csv", &["vast", &(16u64 << 30).to_string()]);
}

#[test]
fn a_training_that_cannot_fit_is_not_started() {
    let desk = Desk::with(csv("x,few,y", 100_000, |row| format!("{},{},{}", row * 7919 % 100_003, row % 2, row % 997)));
    let classes = "train data.csv --target y --loss softmax --trees 1 --out m";
    assert_refused(
        &desk,
        400,
        classes,
        &["997 classes", "GiB", "ulimit -d", "--loss squared", "PACELINE_MEMORY_CHECK"],
    );
    let unchecked = capped(&desk, 400, classes, "off");
    assert_eq!(unchecked.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&unchecked.stderr).contains("ran out of memory"));

    // The same options give large trees on one feature and tiny ones on the other.
    let forest =
        "train data.csv --target y --learner forest --min-leaf-rows 1 --bins 65536 --trees 100 --out m --features";
    assert_refused(&desk, 120, &format!("{forest} x"), &["100 trees", "--min-leaf-rows"]);
    let output = capped(&desk, 120, &format!("{forest} few"), "");
    assert!(output.status.success(), "{output:?}");
    let model = desk.read("m");
    desk.run(&format!("{forest} few"));
    assert!(model == desk.read("m"));
}

#[test]
fn a_short_wide_table_takes_little_memory() {
    let line = |cell: &dyn Fn(u64) -> String| (0..10_000).map(cell).collect::<Vec<_>>().join(",");
    let values = |row: u64| line(&|column| format!("0.{:03}", (row * 7919 + column * column) % 997));
    let desk = Desk::with(csv(&line(&|column| format!("x{column}")), 300, values));
    let output = capped(&desk, 200, "train data.csv --target x0 --trees 2 --out m", "");
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn an_inference_that_cannot_fit_is_not_started() {
    let desk = Desk::with(csv("source,target", 200_000, |row| format!("{},{}", row % 2000, row * 7919 % 1999)));
    desk.write("labels.csv", csv("node,label", 500, |row| format!("{row},{row}")));
    assert_refused(&desk, 400, "infer data.csv --labels labels.csv", &["messages", "fewer states"]);
}

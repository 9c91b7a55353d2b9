//! A value is what its owner wrote, a model reads new rows as it read the old, and the rows are the table's rows.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use crate::desk::{Desk, assert_close, csv};

/// Enough rounds to learn every level's value.
const EXACT: &str = "--target y --trees 200 --learning-rate 0.3 --min-leaf-rows 1 --loss squared";

/// Rows that go round some cells of a column `x`, whose target is ten times the cell's position.
fn levels(cells: &[&str]) -> String {
    let count = cells.len() as u64;
    csv("x,y", 100 * count, |row| format!("{},{}", cells[(row % count) as usize], 10 * (row % count)))
}

/// What `model.json` predicts for a text, to the nearest whole number.
#[track_caller]
fn scores(desk: &Desk, text: &str) -> Vec<i64> {
    desk.write("new.csv", text);
    desk.predictions("new.csv").into_iter().map(|score| score.round() as i64).collect()
}

#[test]
fn na_is_a_value_where_empty_cells_are_the_missing_ones() {
    for word in ["NA", "N/A", "null"] {
        let desk = Desk::with(levels(&["", "EU", word]));
        desk.model(&format!("data.csv {EXACT}"));
        assert_eq!(scores(&desk, &format!("id,x\n1,{word}\n2,\n3,EU\n")), [20, 0, 10]);
        assert_eq!(scores(&desk, &format!("x\n{word}\n")), [20]);
        assert_eq!(desk.json(&format!("eval model.json data.csv --where \"x = '{word}'\""))["rows"], 100);
        assert_eq!(desk.json("eval model.json data.csv --where \"x IS NULL\"")["rows"], 100);
    }
}

#[test]
fn na_alone_is_missing_but_a_filter_can_ask_for_it() {
    let desk = Desk::with(levels(&["AS", "EU", "NA"]));
    let model = desk.model(&format!("data.csv {EXACT}"));
    assert_eq!(scores(&desk, "id,x\n1,NA\n2,\n"), [20, 20]);
    for (filter, rows) in [("x = 'NA'", 100), ("x IN ('NA', 'EU')", 200), ("x <> 'NA'", 200), ("x IS NULL", 100)] {
        assert_eq!(desk.json(&format!("eval model.json data.csv --where \"{filter}\""))["rows"], rows, "{filter}");
    }
    desk.write("data.csv", levels(&["AS", "EU", ""]));
    assert_eq!(desk.model(&format!("data.csv {EXACT}")), model);
}

#[test]
fn na_as_a_label_has_to_be_settled() {
    let desk = Desk::with(levels(&["AS", "EU", "NA"]));
    let train = "train data.csv --target x --trees 20 --out model.json";
    desk.check(train, 1, &["line 4", "`NA`", "--missing ''", "--missing NA"]);
    desk.run(&format!("{train} --missing \"\""));
    assert_eq!(desk.sheet("predict model.json data.csv").0["prediction"][..3], ["AS", "EU", "NA"]);
    assert_eq!(desk.json("eval model.json data.csv")["rows"], 300);
    assert_eq!(desk.json(&format!("{train} --missing NA"))["rows"], 200);

    desk.write("edges.txt", "1 2\n2 3\n");
    desk.write("labels.csv", "node,region\n1,NA\n2,EU\n3,AS\n");
    desk.check("infer edges.txt --labels labels.csv", 1, &["`NA`", "--missing"]);
    assert!(desk.run("infer edges.txt --labels labels.csv --missing \"\"").contains("NA"));
    assert!(!desk.run("infer edges.txt --labels labels.csv --missing NA").contains("NA"));
}

#[test]
fn given_words_are_missing_in_training_and_after_it() {
    let desk = Desk::with(levels(&["1", "2", "-999", "3"]));
    desk.model(&format!("data.csv {EXACT} --missing -999,unknown"));
    assert_eq!(scores(&desk, "id,x\n1,-999\n2,\n3,unknown\n4,-999.0\n5,-998\n"), [20, 20, 20, 20, 0]);
    desk.write("new.csv", "x\nNA\n");
    desk.check("predict model.json new.csv --out p.csv", 1, &["`NA` is not a number"]);
    assert_close(&desk.predictions("new.csv --missing NA"), &[20.0], 0.05);
}

#[test]
fn codes_stay_apart_and_numbers_match() {
    let desk = Desk::with(levels(&["3.1", "3.10", "0870", "870", "+49", "49"]));
    desk.model(&format!("data.csv {EXACT} --categorical x"));
    assert_eq!(scores(&desk, "x\n3.1\n3.10\n0870\n870\n+49\n49\n870.0\n"), [0, 10, 20, 30, 40, 50, 30]);
    assert_eq!(scores(&desk, "x\n3.10\n"), [10]);

    desk.write("data.csv", levels(&["132", "7.0", "1.5"]));
    desk.model(&format!("data.csv {EXACT} --categorical x"));
    assert_eq!(scores(&desk, "x\n132.0\n7\n1.50\n"), [0, 10, 20]);
}

#[test]
fn classes_and_casts_keep_their_zeros() {
    for (cells, options) in
        [(&["01", "02"][..], ""), (&["007", "010", "7"], "--loss softmax"), (&["3.1", "3.10"], "--categorical x")]
    {
        let desk = Desk::with(levels(cells));
        desk.model(&format!("data.csv --target x --trees 20 {options}"));
        assert_eq!(desk.sheet("predict model.json data.csv").0["prediction"][..cells.len()], *cells);
    }
    let desk = Desk::with(levels(&["00123", "123"]));
    desk.model(&format!("data.csv {EXACT} --drop x --derive \"zip = CAST(x AS TEXT)\""));
    assert_eq!(desk.sheet("predict model.json data.csv --keep zip").0["zip"][..2], ["00123", "123"]);
    assert_eq!(desk.json("eval model.json data.csv --where \"x::TEXT = '00123'\"")["rows"], 100);
}

#[test]
fn kept_cells_are_copied() {
    let desk = Desk::with(levels(&["1", "2"]));
    desk.model(&format!("data.csv {EXACT}"));
    let rows =
        ["1,+4915112345,1.10,1E5,TRUE,NA,03/04/2024,2024-01-02T03:04:05.123456789-05:00", "2,+1555,1.1,2E3,false,7,,"];
    desk.write("new.csv", format!("x,a,b,c,d,e,f,g\n{}\n", rows.join("\n")));
    let out = desk.run("predict model.json new.csv --keep x,a,b,c,d,e,f,g");
    assert_eq!(out.lines().skip(1).map(|line| line.rsplit_once(',').unwrap().0).collect::<Vec<_>>(), rows);
}

#[test]
fn readings_among_words_are_not_categories() {
    let cell = |row: u64| {
        ["<0.1".into(), "ND".into(), "<0.1".into(), format!("{row}.5"), format!("{row}")][row as usize % 5].clone()
    };
    let desk = Desk::with(csv("x,y", 100, |row| format!("{},{row}", cell(row))));
    desk.check("train data.csv --target y --out m.json", 1, &["`<0.1` stands among numbers", "--categorical x"]);
    desk.write("data.csv", levels(&["0", "1", "2", "3+", "some", "many", "few"]));
    desk.model(&format!("data.csv {EXACT}"));
}

#[test]
fn a_model_remembers_how_numbers_and_dates_were_written() {
    let desk = Desk::with(csv("lat;income;y", 60, |row| {
        format!("52.1{};{};{}", row % 2, ["1.000", "45.000", "1.250.000"][row as usize % 3], 10 * (row % 3))
    }));
    desk.model(&format!("data.csv {EXACT}"));
    assert_eq!(scores(&desk, "lat;income\n52.52;45.000\n"), [10]);
    // These files prove another convention: by the column itself, and by another column that has changed its own.
    assert_eq!(scores(&desk, "lat,income\n52.52,45.000\n52.52,45000.5\n"), [0, 10]);
    desk.write(
        "data.csv",
        csv("a;b;y", 60, |row| format!("0,5;{};{}", ["1,5", "1.234,5"][row as usize % 2], 10 * (row % 2))),
    );
    desk.model(&format!("data.csv {EXACT}"));
    assert_eq!(scores(&desk, "a;b\n1;1.234\n1;1,234\n"), [10, 0]);
    assert_eq!(scores(&desk, "a,b\n0.5,1.234\n"), [0]);

    desk.write(
        "data.csv",
        csv("day,amount,y", 120, |row| {
            format!("25/0{}/2024,\"{}\",{}", 3 + row % 2, ["1.5", "1,234.5"][row as usize / 2 % 2], 10 * (row % 4))
        }),
    );
    desk.model(&format!("data.csv {EXACT} --features day_month,amount"));
    assert_eq!(scores(&desk, "day,amount\n03/04/2024,\"1,234\"\n"), [30]);
    assert_eq!(scores(&desk, "day,amount\n03/04/2024,1\n03/25/2024,1\n"), [0, 0]);
}

#[test]
fn calendar_features_are_local() {
    let hours = |offset: fn(u64) -> &'static str| {
        let desk = Desk::with(csv("t,y", 240, |row| {
            format!("2024-01-10T{:02}:00:00{},{}", row % 24, offset(row / 24), row % 24)
        }));
        desk.model(&format!("data.csv {EXACT}"));
        desk
    };
    let new = "t\n2024-01-10 08:00:00\n2024-01-10T08:00:00-05:00\n";
    assert_eq!(scores(&hours(|_| "-05:00"), &format!("{new}2024-01-10T13:00:00Z\n2024-01-10 14:00+01:00\n")), [8; 4]);
    assert_eq!(scores(&hours(|_| ""), new), [8, 8]);
    assert_eq!(scores(&hours(|_| "Z"), new), [8, 13]);

    let desk = hours(|day| if day % 2 == 0 { "-05:00" } else { "-04:00" });
    assert_eq!(scores(&desk, &format!("{new}2024-01-10T08:00:00-04:00\n")), [8; 3]);
    desk.write("new.csv", "t\n2024-01-10T13:00:00Z\n");
    desk.check("predict model.json new.csv --out p.csv", 1, &["line 2", "-05:00 to -04:00"]);

    desk.write(
        "data.csv",
        "a,b,y\n2024-03-10 01:30-05:00,2024-03-10 03:30-04:00,1\n2024-03-10 01:30-05:00,2024-03-10 09:30+01:00,2\n",
    );
    desk.model("data.csv --target y --trees 1 --derive \"s = b - a\"");
    assert_eq!(desk.sheet("predict model.json data.csv --keep s").numbers("s"), [3600.0, 7200.0]);
}

#[test]
fn a_column_that_was_empty_takes_anything_and_one_that_is_empty_now_is_named() {
    let desk = Desk::with(csv("x,note,y", 40, |row| format!("{},,{}", row % 2, 10 * (row % 2))));
    desk.model(&format!("data.csv {EXACT}"));
    assert_eq!(scores(&desk, "x,note\n1,late\n0,2024-01-01\n1,5\n"), [10, 0, 10]);
    assert_eq!(desk.json("predict model.json data.csv --out p.csv")["warnings"], serde_json::json!([]));
    desk.write("new.csv", "x,note,y\n,a,1\nNA,b,2\n");
    for command in ["predict", "eval", "explain"] {
        desk.check(&format!("{command} model.json new.csv"), 0, &["`x` is missing in all 2 rows"]);
    }
}

#[test]
fn total_is_a_brand_unless_the_row_adds_up() {
    let desk =
        Desk::with(csv("x,litres,y", 60, |row| format!("{},5,{}", ["Total", "BP"][row as usize % 2], 10 * (row % 2))));
    desk.model(&format!("data.csv {EXACT}"));
    assert_eq!(scores(&desk, "x,litres\nBP,5\nTotal,7\n"), [10, 0]);
    assert_eq!(scores(&desk, "x,litres\nBP,5\nTotal,5\n"), [10, 0]);
    assert_eq!(scores(&desk, "x,litres\nTotal,\n"), [0]);
    desk.write("data.csv", "x,litres,y\nBP,5,1\nShell,6,2\nTotal,4,7\n");
    desk.model(&format!("data.csv {EXACT}"));
    for sums in ["Total,11,3", "Total,,3", "Sum:,5.5,1.5", "Total,11,3\n,,"] {
        desk.write("data.csv", format!("x,litres,y\nBP,5,1\nShell,6,2\n{sums}\n"));
        desk.check("train data.csv --target y --out m.json", 1, &["line 4", "labelled"]);
    }
}

#[test]
fn a_record_of_empty_cells_is_a_row() {
    let desk = Desk::with(csv("x,z,y", 90, |row| format!("{},1,{}", ["1", "2", ""][row as usize % 3], 10 * (row % 3))));
    let model = desk.model(&format!("data.csv {EXACT}"));
    assert_eq!(scores(&desk, "x,z\n1,1\n,\n\n  \n\"\",\"\"\n2,1\n,\n,\n"), [0, 20, 20, 10]);
    desk.check("predict model.json new.csv", 0, &["read 2 lines of bare separators", "passed over 2 lines of bare"]);
    assert_eq!(scores(&desk, "x;z\n;\n2;1\n"), [20, 10]);
    // They cross the pieces that threads read.
    desk.write("long.csv", format!("x,z\n1,1\n{}2,1\n{}", ",\n".repeat(600_000), ",\n".repeat(1_200_000)));
    desk.model("data.csv --target y --trees 1");
    assert_eq!(desk.json("predict model.json long.csv --out p.parquet")["rows"], 600_002);

    desk.write("data.csv", desk.read("data.csv").replace("2,1,10\n", "2,1,10\n,,\n"));
    assert_eq!(desk.model(&format!("data.csv {EXACT}")), model);
    desk.model(&format!("data.csv {EXACT} --drop z"));
    assert_eq!(scores(&desk, "x\n1\n\"\"\n2\n\"\"\n"), [0, 20, 10, 20]);
}

#[test]
fn a_table_with_a_log_is_its_current_files() {
    let desk = Desk::new();
    desk.write("t/p=1/a.csv", levels(&["1"]));
    desk.write("t/p=1/b c.csv", levels(&["1", "2"]));
    desk.write("t/p=2/uncommitted.csv", levels(&["1", "2", "3", "4"]));
    let commit = |version: u32, text: &str| desk.write(&format!("t/_delta_log/{version:020}.json"), text);
    commit(0, r#"{"add":{"path":"p=1/a.csv"}}"#);
    commit(1, "{\"add\":{\"path\":\"p=1/b%20c.csv\"}}\n{\"remove\":{\"path\":\"p=1/a.csv\"}}\n");
    for data in ["t", "t/p=1", "t/*/*.csv", "t/_delta_log t/p=1 t/p=2", "t/p=1/a.csv \"t/p=1/b c.csv\""] {
        assert_eq!(desk.json(&format!("train {data} --target y --trees 1 --out m.json"))["rows"], 200, "{data}");
    }
    let train = "train t --target y --out m.json";
    commit(2, r#"{"add":{"path":"p=1/a.csv","deletionVector":{"cardinality":3}}}"#);
    desk.check(train, 1, &["deletion vectors", "delta_scan"]);
    std::fs::remove_file(desk.path(&format!("t/_delta_log/{:020}.json", 0))).unwrap();
    desk.check(train, 1, &["shortened", "DeltaTable"]);

    desk.write("i/data/a.csv", levels(&["1", "2"]));
    ["00009-a", "00010-b"].iter().for_each(|name| desk.write(&format!("i/metadata/{name}.metadata.json"), "{}"));
    for data in ["i", "i/data", "i/data/*.csv"] {
        desk.check(&format!("train {data} --target y --out m.json"), 1, &["Iceberg", "00010-b.metadata.json"]);
    }
}

#[test]
fn a_writers_own_files_are_passed_over() {
    let desk = Desk::new();
    let names =
        ["_metadata", "_committed_1", "_SUCCESS", ".a.csv.crc", "~$a.csv", "part-1.parquet", "a.csv", "_mine.csv"];
    for (name, contents) in
        names.into_iter().zip(["PAR1", "{}", "", "crc", "lock", "", &levels(&["1"]), &levels(&["1", "2"])])
    {
        desk.write(&format!("d/{name}"), contents);
    }
    let rows = |data: &str| desk.json(&format!("train {data} --target y --trees 1 --out m.json"))["rows"].clone();
    assert_eq!((rows("d"), rows("d/*")), (100.into(), 100.into()));
    assert_eq!(rows(&names.map(|name| format!("d/{name}")).join(" ")), 300);
    desk.check("train d/part-1.parquet --target y --out m.json", 1, &["empty"]);
}

#[test]
fn a_file_that_changes_is_not_mixed_with_its_next_version() {
    let desk = Desk::with(levels(&["1", "2"]));
    desk.model("data.csv --target y --trees 1");
    let rows = |tag: &str| format!("x,tag\n{}", format!("1,{tag}\n").repeat(200_000));
    for renames in [true, false] {
        desk.write("new.csv", rows("old"));
        let mut command = desk.command("predict model.json new.csv --keep tag --threads 1");
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // The full pipe holds the command back until the file has changed.
        let (mut out, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        (0..2).for_each(|_| drop(out.read_line(&mut text)));
        desk.write(if renames { "next" } else { "new.csv" }, rows("new") + "1,new\n");
        if renames {
            std::fs::rename(desk.path("next"), desk.path("new.csv")).unwrap();
        }
        out.read_to_string(&mut text).unwrap();
        let ended = child.wait_with_output().unwrap();
        assert!(!text.contains("new") && ended.status.code() == Some(1));
        assert!(String::from_utf8_lossy(&ended.stderr).contains("changed while it was being read"));
    }
}

#[test]
fn encodings_are_marked_or_named() {
    let text = levels(&["Zürich", "Genève"]);
    let desk = Desk::with(&text);
    let model = desk.model("data.csv --target y --trees 3");
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        desk.write("wide.csv", format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect::<Vec<u8>>());
        assert_eq!(desk.model("wide.csv --target y --trees 3"), model);
        assert_eq!(desk.model("wide.csv --target y --trees 3 --encoding latin1"), model);
    }
    // A zstd frame of one block that is stored as it is.
    let block = ((text.len() as u32) << 3 | 1).to_le_bytes();
    desk.write("packed/a.csv.zst", [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x50], &block[..3], text.as_bytes()].concat());
    assert_eq!(desk.model("packed --target y --trees 3"), model);

    desk.write("excel.csv", text.chars().map(|c| c as u8).collect::<Vec<u8>>());
    desk.check("train excel.csv --target y --out m.json", 1, &["line 2", "--encoding windows-1252"]);
    desk.check("train excel.csv --target y --encoding klingon --out m.json", 2, &["--encoding", "klingon"]);
    assert_eq!(desk.model("excel.csv --target y --trees 3 --encoding windows-1252"), model);
    assert_eq!(desk.predictions("excel.csv --encoding cp1252"), desk.predictions("data.csv"));
}

#[test]
fn an_output_never_replaces_a_file_of_another_kind() {
    let desk = Desk::with(levels(&["1", "2"]));
    desk.write("feb.csv", desk.read("data.csv"));
    desk.write("notes", "to do:\nall\n");
    desk.write("config.json", "{\"a\": 1}");
    desk.write("other", desk.model("data.csv --target y --trees 1 --trace trace.json --report page.html"));
    let train = "train data.csv --target y --trees 1";
    for taken in ["feb.csv", "notes", "config.json", "trace.json", "page.html"] {
        desk.check(&format!("{train} --out {taken}"), 2, &[taken, "would replace"]);
    }
    for line in [
        &format!("{train} --out m --trace feb.csv"),
        &format!("{train} --out m --report feb.csv"),
        &format!("{train} --out m --checkpoint other"),
        "predict model.json data.csv --out other",
        "predict model.json data.csv --out feb.csv",
        "explain model.json data.csv --out feb.csv",
        "export model.json --format onnx --out feb.csv",
        "export model.json --format xgboost --out other",
    ] {
        desk.check(line, 2, &["would replace"]);
    }
    for _ in 0..2 {
        desk.run(&format!("{train} --out model.json --trace trace.json --report page.html --checkpoint saved"));
        desk.run("predict model.json data.csv --out p.csv --keep x,y");
        desk.run("export model.json --format onnx --out m.onnx");
        desk.run("export model.json --format xgboost --out m.json");
    }
}

#[test]
fn an_unfinished_checkpoint_is_not_replaced() {
    let desk = Desk::with(levels(&["1", "2"]));
    let train = "train data.csv --target y --trees 3 --checkpoint saved --out m.json";
    desk.run(train);
    desk.write("saved", desk.read("saved").replace("\"finished\":true", "\"finished\":false"));
    desk.check(train, 2, &["saved holds 3 rounds", "--resume"]);
    desk.run(&format!("{train} --resume"));
    desk.run(train);
}

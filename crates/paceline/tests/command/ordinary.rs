//! Files that nobody cleaned give the clean file's result, or a message whose advice works.

use paceline_table::{OutputColumn, write_table};

use crate::desk::{Desk, csv};

/// The options that a message gives, as a shell would split them.
fn advice(message: &str) -> Vec<String> {
    let value = |rest: &str| match rest.replace(r"'\''", "\0").strip_prefix('\'') {
        Some(quoted) => quoted.split('\'').next().unwrap().replace('\0', "'"),
        None => rest.split([' ', ',', ';', '`', '\n']).next().unwrap().to_owned(),
    };
    let message = message.replace("`--", " --");
    let options = message.split(" --").skip(1).filter_map(|option| option.split_once(' '));
    options.map(|(flag, rest)| format!("--{flag}={}", value(rest))).collect()
}

/// Standard error, and the predictions of the model for its own data if there is one.
fn trained(desk: &Desk, data: &str, line: &str, more: &[String]) -> (String, Vec<f64>) {
    let output = desk.command(&format!("train {data} {line} --trees 5 --out model.json")).args(more).output().unwrap();
    let predictions = if output.status.success() { desk.predictions(data) } else { Vec::new() };
    (String::from_utf8(output.stderr).unwrap(), predictions)
}

#[test]
fn dates_saved_as_numbers_are_pointed_out() {
    // 1 March 2024 is day 45,352 of a spreadsheet, and day 19,783 of Unix.
    let table = |name: &str, day: &dyn Fn(u64) -> String| {
        csv(&format!("{name},y"), 124, |row| format!("{},{}", day(row % 31), row % 31 % 7))
    };
    let desk = Desk::with(table("Order Date", &|day| format!("2024-03-{:02} 00:00", day + 1)));
    let (_, expected) = trained(&desk, "data.csv", "--target y", &[]);
    desk.write("serial.csv", table("Order Date", &|day| (45_352 + day).to_string()));
    desk.check("predict model.json serial.csv", 1, &["line 2", "`45352`", "serial date"]);
    desk.write("compact.csv", table("period", &|day| (20_240_301 + day).to_string()));
    desk.write("unix.csv", table("createdAt", &|day| ((19_783 + day) * 86_400).to_string()));
    desk.write("java.csv", table("ts", &|day| ((19_783 + day) * 86_400_000).to_string()));
    for (data, cause) in
        [("serial", "serial dates"), ("compact", "YYYYMMDD"), ("unix", "in seconds"), ("java", "milli")]
    {
        let (warning, _) = trained(&desk, &format!("{data}.csv"), "--target y", &[]);
        assert!(warning.contains(cause), "{warning}");
        let (rest, predictions) = trained(&desk, &format!("{data}.csv"), "--target y", &advice(&warning));
        assert!(!rest.contains(cause) && predictions == expected, "{warning}{rest}");
    }
    for (name, start) in [("salary", 45_352), ("time_ms", 45_352), ("date", 59_990)] {
        desk.write("other.csv", table(name, &|day| (start + day).to_string()));
        assert_eq!(trained(&desk, "other.csv", "--target y", &[]).0, "");
    }
}

#[test]
fn numbers_that_a_stray_word_made_text_are_pointed_out() {
    let cell = |row: u32, word: &str| if row == 7 { word.to_owned() } else { format!("{row}.5") };
    let desk = Desk::with(csv("x,y", 200, |row| format!("{},{}", cell(row as u32, ""), row / 9)));
    let x = OutputColumn::Labels { codes: (0..200).collect(), values: (0..200).map(|row| cell(row, "oops")).collect() };
    let y = OutputColumn::Numbers((0..200).map(|row| f64::from(row / 9)).collect());
    write_table(&desk.path("text.parquet"), vec![("x".into(), x), ("y".into(), y)]).unwrap();
    for target in ["y", "x"] {
        let (message, _) = trained(&desk, "text.parquet", &format!("--target {target}"), &[]);
        assert!(
            message.contains(if target == "y" { "holds numbers and `oops`" } else { "holds amounts" }),
            "{message}"
        );
        let kept = if target == "y" { "--target y" } else { "" };
        let (_, found) = trained(&desk, "text.parquet", kept, &advice(&message)[..2]);
        assert_eq!(found, trained(&desk, "data.csv", &format!("--target {target}"), &[]).1, "{message}");
    }
}

#[test]
fn a_change_of_type_a_million_rows_in_is_an_error() {
    let desk = Desk::with(format!("x,y\n{}{}", "1,2\n".repeat(1_000_000), "a,2\nb,2\n".repeat(600_000)));
    desk.check("train data.csv --target y --out m", 1, &["line 1000002", "`a` stands among numbers"]);
}

#[test]
fn two_spellings_of_a_category_are_pointed_out() {
    let desk = Desk::with(csv("city,y", 60, |row| ["Oslo,yes", "OSLO,no", "Rome,Yes"][row as usize % 3].into()));
    desk.check("train data.csv --target y --trees 2 --out m", 0, &["`OSLO` and `Oslo`", "`Yes` and `yes`"]);
    desk.write("data.csv", csv("city,y", 60, |row| ["São Paulo,1", "Rome,2", "Oslo,3"][row as usize % 3].into()));
    desk.model("data.csv --target y --trees 2");
    for other in ["Sa\u{303}o Paulo", "São\u{a0}Paulo", "SÃO  PAULO", "São Paulo."] {
        desk.write("other.csv", format!("city,y\n{other},1\n"));
        desk.check("predict model.json other.csv", 0, &[other, "training spelled `São Paulo`"]);
        desk.check("train data.csv other.csv --target y --trees 2 --out m", 0, &[other, "differ only in"]);
    }
}

#[test]
fn a_name_may_hold_commas() {
    let desk = Desk::with(csv(r#""price, net",price,y"#, 30, |row| format!("${row},{row},{}", row % 4)));
    let (refusal, _) = trained(&desk, "data.csv", "--target y", &[]);
    for option in advice(&refusal) {
        assert_eq!(trained(&desk, "data.csv", "--target y", &[option]).1.len(), 30, "{refusal}");
    }
    let kept = desk.run(r#"predict model.json data.csv --keep "y,price, net""#);
    assert!(kept.starts_with("y,\"price, net\",prediction\n0,$0,"), "{kept}");
}

#[test]
fn tables_of_measurements_are_read_as_other_tables_are() {
    let desk = Desk::new();
    let best = |text: &str| {
        desk.write("k.csv", text);
        let card = &desk.json("compare k.csv")["kernels"][0]["cards"][0];
        (card["best"].to_string(), card["tuned_seconds"].as_f64().unwrap())
    };
    let clean = best("block,cached,time\n1024,true,1250\n32,false,2000.5\n");
    assert_eq!(clean, (r#"{"block":1024,"cached":"true"}"#.to_owned(), 1250.0));
    assert_eq!(best("block,cached,time\n\"1,024\",TRUE,\"1,250\"\n32,FALSE,\"2,000.5\"\n"), clean);
    assert_eq!(best("block;cached;time\n1.024;True;1.250\nblock;cached;time\n32;False;2.000,5\n"), clean);
    assert_eq!(best("Block,Cached,Time (ms)\n1024,true,1250000\n32,false,2000500\n"), clean);
    assert_eq!(best("block,cached,time,status\n-,-,-,-\n1024,true,1250,Passed.\n32,false,9,crashed\n"), clean);
    for (text, cause) in [
        ("block;time\n8;1.250\n32;900\n", "`1.250` may hold"),
        ("block\ttime\n1,125\t7\n32\t9\n", "`1,125` may hold"),
        ("block,time\n-,[ms]\n8,1\n", "`[ms]` is a unit"),
        ("block,time\n8,1\n32,2\nTotal,3\n", "labelled `Total`"),
    ] {
        desk.write("k.csv", text);
        desk.check("compare k.csv", 1, &[cause]);
        desk.check("tune --replay k.csv --minimize time", 1, &[cause]);
    }
    desk.write("k.csv", "block,time\n8,1\n32,2\n6A,3\n");
    desk.check("tune --replay k.csv --minimize time", 0, &["line 4", "`6A` stands among numbers"]);
}

#[test]
fn a_graphs_files_are_read_as_other_tables_are() {
    let desk = Desk::with("source,target\nAnn,Bob\nsource,target\nBob,Cy\n");
    let beliefs = |priors: &str| {
        desk.write("nodes.csv", priors);
        desk.run("infer data.csv --nodes nodes.csv --out out.csv");
        desk.read("out.csv")
    };
    let clean = beliefs("node,a,b\nAnn,1500,2000.5\n");
    assert_eq!(clean.lines().count(), 1 + 3 * 2);
    assert_eq!(beliefs("node,a,b\nAnn,\"1,500\",\"2,000.5\"\n"), clean);
    assert_eq!(beliefs("node;a;b\nAnn;1.500;2.000,5\n"), clean);
    assert_eq!(beliefs("node;a;b\nAnn;1\u{a0}500;2000,5\n"), clean);
    for (priors, cause) in [
        ("node,a,b\nAnn,\"1,500\",200\n", "`1,500` may have"),
        ("node;a;b\nAnn;1.500;200\n", "`1.500` may have"),
        ("node,a,b\nAnn,1,2\n\"Bob\nSmith\",1,2\n", "line 3: a quote is not closed"),
    ] {
        desk.write("nodes.csv", priors);
        desk.check("infer data.csv --nodes nodes.csv", 1, &[cause]);
    }
    desk.write("nodes.csv", "node,a,b\nAnn,1,2\nTotal,1,2\n");
    desk.check("infer data.csv --nodes nodes.csv", 0, &["`Total` has no edge"]);
    desk.write("coupling.csv", "a,b\noops,1\n1,2\n");
    desk.check("infer data.csv --coupling coupling.csv", 1, &["line 2", "`oops` is not a number"]);
    let labelled = |labels: [&str; 3]| {
        desk.write("labels.csv", format!("node,label\nAnn,{}\nBob,{}\nCy,{}\n", labels[0], labels[1], labels[2]));
        desk.run("infer data.csv --labels labels.csv --out out.csv");
        desk.read("out.csv")
    };
    for gap in ["#N/A", "<NA>", "n/a", "?"] {
        assert_eq!(labelled(["red", gap, "blue"]), labelled(["red", "", "blue"]));
    }
    assert_eq!(labelled(["1", "None", "0"]), labelled(["1", "", "0"]));
    assert!(labelled(["red", "None", "blue"]).contains("None"));
    for (edges, cause) in [
        ("Ann,Bob\nANN,Cy\n", "`ANN` and `Ann`"),
        ("Ann,Bob\nCy,NA\n", "`NA` is taken as a node"),
        ("999,\"1,000\"\n", "thousands separators"),
    ] {
        desk.write("data.csv", format!("source,target\n{edges}"));
        desk.check("infer data.csv", 0, &[cause]);
    }
}

#[cfg(unix)]
#[test]
fn a_tuned_command_gets_each_value_as_one_word() {
    let values = ["a b", "$(touch made)", "x; touch made", "*", "it's \"so\"", "{v}", "A=1", "-n", ""];
    let desk = Desk::new();
    desk.write("space.toml", format!("[parameters]\nv = {values:?}\n"));
    desk.write("note.sh", "printf '%s:%s\\n' $# \"$1\" >> seen; echo cost=${#1}\n");
    desk.run("tune space.toml --minimize cost --budget 30 -- sh note.sh {v}");
    let seen: std::collections::BTreeSet<String> = desk.read("seen").lines().map(String::from).collect();
    assert_eq!(seen, values.map(|value| format!("1:{value}")).into());
    assert!(!desk.path("made").exists());
}

#[cfg(unix)]
#[test]
fn names_in_graphs_and_timings_stay_text() {
    let desk = Desk::with("source,target\n=1+1,<i>x\n<i>x,-1\n");
    desk.write("labels.csv", "node,label\n=1+1,@sum\n-1,<b>y\n");
    desk.run("infer data.csv --labels labels.csv --out out.csv --report graph.html");
    let written = desk.read("out.csv");
    assert!(written.contains("\n'=1+1,'@sum,1\n") && written.contains("\n-1,<b>y,1\n"), "{written}");

    desk.write(
        "<s>.csv",
        csv("series,workers,seconds", 8, |row| format!("<i>{},{},{}", row / 4, 1 << (row % 4), 9 - row % 4)),
    );
    desk.write("<u>.csv", csv("<b>block,time", 6, |row| format!("<i>{row},{}", row + 1)));
    desk.run("scale --from <s>.csv --report scale.html");
    desk.run("compare <u>.csv --report compare.html");
    desk.run("tune --replay <u>.csv --minimize time --report tune.html");
    for name in ["graph", "scale", "compare", "tune"] {
        let page = desk.read(&format!("{name}.html"));
        assert!(page.contains("&lt;") && ["<i>", "<b>", "<s>", "<u>"].iter().all(|tag| !page.contains(tag)), "{name}");
    }
}

//! `paceline tune` and `train --tune`.

use serde_json::{Value, json};

use crate::desk::{Desk, csv, number};
use crate::formats::text;

/// A bowl whose lowest cost, 1, is at a = 3 and b = 6. Memory grows with b.
pub fn bowl() -> Desk {
    Desk::with(csv("a,b,idle,cost,memory", 200, |row| {
        let [a, b, idle] = [row % 10, row / 10 % 10, row / 100].map(|own| own as f64);
        format!(
            "{a},{b},{},{},{}",
            ["x", "y"][idle as usize],
            1.0 + (a - 3.0).powi(2) + (b - 6.0).powi(2) / 4.0,
            b + row as f64 / 1e4
        )
    }))
}

fn statuses(found: &Value) -> Vec<&str> {
    found["trials"].as_array().unwrap().iter().map(|trial| trial["status"].as_str().unwrap()).collect()
}

#[test]
fn a_table_is_searched_within_a_limit_and_reported() {
    let desk = bowl();
    let found = desk.json("tune --replay data.csv --minimize cost --budget 25 --report page.html");
    assert_eq!((&found["best"]["value"], &found["regret"], statuses(&found).len()), (&json!(1.0), &json!(0.0), 25));
    assert!(found["warnings"][0].as_str().unwrap().contains("`memory` looks like a result"));
    assert!(number(&found["effects"][0]["importance"]) > 5.0 * number(&found["effects"][2]["importance"]));
    assert!(["Best so far", "cost by a", "In the order run"].iter().all(|part| desk.read("page.html").contains(part)));

    let limited = desk.json("tune --replay data.csv --minimize cost --limit memory<=4.5 --budget 40");
    assert!(
        limited["best"]["parameters"]["b"] == 4
            && limited["best"]["value"] == 2.0
            && statuses(&limited).contains(&"over_limit")
    );
    let all = desk.json("tune --replay data.csv --maximize cost --ignore memory --budget 999 --strategy genetic");
    assert!(all["exhausted"] == true && statuses(&all).len() == 200 && all["best"]["value"] == 46.0);
}

#[test]
fn a_journal_cut_anywhere_resumes_to_the_same_result() {
    let desk = bowl();
    for strategy in ["bayes", "genetic", "guided", "random"] {
        let line =
            format!("tune --replay data.csv --minimize cost --budget 14 --strategy {strategy} --journal {strategy}");
        let (whole, journal) = (desk.json(&line), desk.read(strategy));
        for kept in [journal.find('\n').unwrap(), journal.len() / 2, journal.len() - 120, journal.len() - 1] {
            desk.write(strategy, &journal[..kept]);
            assert_eq!((&desk.json(&line)["trials"], desk.read(strategy)), (&whole["trials"], journal.clone()));
        }
    }
    let line = "tune --replay data.csv --minimize cost --journal";
    desk.check(&format!("{line} bayes --seed 1"), 2, &["another seed"]);
    desk.write("notes", "my notes\n");
    desk.check(&format!("{line} notes"), 1, &["not a Paceline journal"]);
    desk.write("newer", desk.read("bayes").replace("\"version\":1", "\"version\":2"));
    desk.check(&format!("{line} newer"), 1, &["version 2"]);
    desk.write("damaged", desk.read("bayes").replace("{\"trial\":3,", "{3,"));
    desk.check(&format!("{line} damaged"), 1, &["line 4"]);
}

#[test]
fn a_stored_journal_or_a_table_teaches_another_search() {
    let desk = bowl();
    desk.write("journal", text("journal-1.jsonl"));
    desk.write("strange.csv", "q,cost\n1,1\n2,2\n3,3\n4,4\n");
    desk.write("similar.csv", desk.read("data.csv").replace("a,b,idle", "A,B,other"));
    for (strategy, source) in [("guided", "journal"), ("guided", "similar.csv"), ("auto", "journal")] {
        let line = format!(
            "tune --replay data.csv --minimize cost --budget 2 --strategy {strategy} --learn-from {source} strange.csv"
        );
        let found: Value =
            serde_json::from_str(&desk.check(&format!("{line} --json"), 0, &["shares no parameter"])).unwrap();
        assert!(number(&found["best"]["value"]) <= 2.0, "{line}");
    }
    assert_eq!(desk.json("tune --replay data.csv --minimize cost --budget 31 --journal journal")["resumed"], 30);
}

#[cfg(unix)]
#[test]
fn crashing_hanging_and_silent_trials_are_recorded_and_the_winner_is_confirmed() {
    let desk = Desk::new();
    desk.write(
        "space.toml",
        "[parameters]\nmode = { values = ['crash', 'hang', 'mute', 'lucky', 'good; rm x', 'poor'], default = 'crash' }",
    );
    let script = r#"echo >> calls; n=$(wc -l < calls)
        case "$1" in crash) exit 9;; hang) sleep 60;; mute) echo done;; poor) echo "score: 1.$n";;
        lucky) [ -e seen ] && echo score=2.$n || echo score=99; touch seen;; "good; rm x") echo 50.$n;; esac"#;
    desk.write("job.sh", script);
    let line = "tune space.toml --maximize score --timeout 2 --journal j --json -- sh job.sh {mode}";
    let found: Value = serde_json::from_str(&desk.check(line, 0, &["exhausted", "exit status: 9"])).unwrap();
    let mut seen = statuses(&found);
    seen[1..].sort_unstable();
    assert_eq!(seen, ["failed", "ok", "ok", "ok", "silent", "timeout"]);
    assert!(found["best"]["parameters"]["mode"] == "good; rm x" && found["finalists"][1]["worse"] == true);
    let again: Value = serde_json::from_str(&desk.run(line)).unwrap();
    assert_eq!((&again["best"], desk.read("calls").len()), (&found["best"], 6 + 3 * 5));
}

#[cfg(unix)]
#[test]
fn a_hopeless_run_is_abandoned_and_wrong_calls_are_refused() {
    let desk = Desk::new();
    desk.write("space.toml", "[parameters]\npause = { values = [0, 300], default = 0 }");
    let found: Value = serde_json::from_str(&desk.run("tune space.toml --json -- sleep {pause}")).unwrap();
    assert_eq!(statuses(&found), ["ok", "abandoned"]);
    desk.check("tune space.toml -- sleep {puase}", 2, &["no {pause}"]);
    desk.check("tune space.toml -- ./absent {pause}", 1, &["cannot run"]);
    desk.check("tune space.toml --budget 0 -- sleep {pause}", 2, &["--budget"]);
    desk.check("tune --storm space.toml", 2, &["[storm]"]);
    let failed = desk.command("tune space.toml -- false {pause}").output().unwrap();
    assert!(failed.status.code() == Some(1) && String::from_utf8_lossy(&failed.stderr).contains("no trial succeeded"));
}

#[test]
fn training_bins_once_and_gives_the_model_of_the_best_options() {
    let desk = Desk::with(csv("x,z,y", 600, |row| {
        format!("{row},{},{}", row % 7, (row as f64 / 20.0).sin() + (row % 7) as f64)
    }));
    for fixed in [
        "--trees 6",
        "--trees 6 --holdout 0.3 --metric r2 --ranks 2",
        "--learner forest --trees 5",
        "--learning-rate 0.9 --leaves 4 --patience 2",
    ] {
        let found =
            desk.json(&format!("train data.csv --target y {fixed} --tune 8 --out tuned --trace trace"))["tuning"]
                .take();
        let gain = (number(&found["best"]["value"]) - number(&found["baseline"]))
            * if fixed.contains("r2") { 1.0 } else { -1.0 };
        // Rounds that are found by validation make up for most other options, so there the defaults may win.
        assert!(
            (gain > 0.0 || (gain == 0.0 && !fixed.contains("--trees"))) && statuses(&found) == ["ok"; 8],
            "{fixed}: {found}"
        );
        let flags: String = found["best"]["parameters"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, value)| format!(" --{name} {value}"))
            .collect();
        assert!(desk.model(&format!("data.csv --target y {fixed} {flags}")) == desk.read("tuned"), "{fixed}");
        let totals = paceline_job::stored::trace::load_trace(&desk.path("trace")).unwrap().totals();
        assert_eq!(totals.iter().find(|total| total.phase == "bin").unwrap().calls, 1);
    }
    desk.write("space.toml", "[parameters]\ndepth = [1, 5]");
    let line = "train data.csv --target y --trees 5 --tune 9 --tune-space space.toml --tune-journal j --out m";
    assert_eq!([0, 1].map(|_| desk.json(line)["tuning"]["resumed"].take()), [0, 3]);
    desk.check(&format!("{line} --l2 5"), 2, &["another target"]);
    desk.write("space.toml", "[parameters]\nbins = [8, 16]");
    desk.check(line, 2, &["cannot vary `bins`"]);
}

#[cfg(unix)]
#[test]
fn printed_units_are_converted_or_refused() {
    let desk = Desk::new();
    let line = "tune space.toml --repeats 0 --minimize latency --json";
    let values = |listed: &str, flags: &str| {
        desk.write("space.toml", format!("[parameters]\nd = {{ values = [{listed}], default = '950ms' }}"));
        let found: Value = serde_json::from_str(&desk.run(&format!("{line} {flags} -- echo latency: {{d}}"))).unwrap();
        let ok = found["trials"].as_array().unwrap().iter().filter(|trial| trial["status"] == "ok");
        let mut values: Vec<f64> = ok.map(|trial| number(&trial["value"])).collect();
        values.sort_by(f64::total_cmp);
        assert_eq!(found["unit"], "ms");
        values
    };
    let listed = "'950ms', '1.2s', '400ms', '1m2.500s', '1.5D+02 us', '1,5 s'";
    assert_eq!(values(listed, "--budget 1 --journal j"), [950.0]);
    assert_eq!(values(listed, "--journal j"), [0.15, 400.0, 950.0, 1200.0, 62_500.0]);
    assert_eq!(values(listed, "--limit latency<=1s"), [0.15, 400.0, 950.0]);
    desk.check(&format!("{line} --limit latency<=1000 -- echo latency: {{d}}"), 0, &["limit is read in ms"]);
    desk.write("space.toml", "[parameters]\nd = ['2m', '90s']");
    desk.check(&format!("{line} -- echo latency: {{d}}"), 1, &["`m`", "`s`", "one unit"]);
}

#[cfg(unix)]
#[test]
fn a_name_that_is_not_printed_is_an_error_that_lists_those_that_are() {
    let desk = Desk::new();
    desk.write("space.toml", "[parameters]\nn = [1, 2]");
    desk.write("job.sh", "echo latency: $1 ms; echo memory=7; echo 4096");
    for flags in ["--minimize latncy", "--minimize speed", "--minimize latency --limit memroy<=9"] {
        desk.check(&format!("tune space.toml {flags} -- sh job.sh {{n}}"), 2, &["`latency`", "`memory`"]);
    }
    let mistyped = desk.command("tune space.toml --minimize latncy --journal run.jsonl -- sh job.sh {n}").output();
    assert_eq!(mistyped.unwrap().status.code(), Some(2));
    desk.run("tune space.toml --minimize latency --journal run.jsonl -- sh job.sh {n}");
    desk.check("tune space.toml --minimize memory --journal run.jsonl -- sh job.sh {n}", 2, &["another objective"]);
}

#[cfg(unix)]
#[test]
fn on_pure_noise_it_says_first_that_nothing_beat_the_baseline() {
    let desk = Desk::new();
    desk.write("space.toml", "[parameters]\nn = { low = 1, high = 99, default = 99 }");
    desk.write("job.sh", "echo >> calls; echo cost: $(($(wc -l < calls) * 41 % 101 + $1 * $2))");
    let run = |slope: u32| desk.run(&format!("tune space.toml --minimize cost --budget 12 -- sh job.sh {{n}} {slope}"));
    let noise = run(0);
    assert!(noise.starts_with("Nothing beat the baseline") && !noise.contains("so the best is"), "{noise}");
    let gain = run(10);
    assert!(gain.starts_with("trial") && gain.contains("so the best is -"), "{gain}");
}

#[cfg(unix)]
#[test]
fn trials_run_side_by_side_in_slots_of_their_own_and_their_journal_resumes() {
    let desk = Desk::new();
    desk.write("space.toml", "[parameters]\nn = { low = 1, high = 30, default = 30 }");
    // No run ends until three have begun, and the baseline not until six have.
    let script = "mkdir slot$2 || exit 1; echo $1 >> log
        until [ $(wc -l < log) -ge $(($1 == 30 ? 6 : 3)) ]; do sleep 0.02; done; rmdir slot$2; echo cost: $1";
    desk.write("job.sh", script);
    let run = |flags: &str| -> Value {
        let line = format!(
            "tune space.toml --minimize cost --timeout 60 --journal j --json {flags} -- sh job.sh {{n}} {{slot}}"
        );
        serde_json::from_str(&desk.run(&line)).unwrap()
    };
    let first = run("--parallel 3 --budget 8 --repeats 0");
    assert!(statuses(&first) == ["ok"; 8] && first["baseline"] == 30.0 && first["trials"][0]["value"] != 30.0);
    let second = run("--parallel 2 --budget 12 --repeats 0");
    let log = desk.read("log");
    assert!(second["resumed"] == 8 && log.lines().count() == 12);
    assert_eq!(log.lines().collect::<std::collections::BTreeSet<_>>().len(), 12);
    assert_eq!(run("--parallel 4 --budget 12")["beats_baseline"], true);
    desk.check("tune space.toml --parallel 0 -- echo {n}", 2, &["--parallel"]);
}

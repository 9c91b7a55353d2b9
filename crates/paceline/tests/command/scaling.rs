//! `paceline scale`.

use serde_json::Value;

use crate::desk::{Desk, assert_close, number};
use crate::real_data::shared;

/// Amdahl's law with a serial tenth.
const CLEAN: &str = "workers,seconds\n1,100\n2,55\n4,32.5\n8,21.25\n";

fn column(list: &Value, key: &str) -> Vec<f64> {
    list.as_array().unwrap().iter().filter_map(|entry| entry[key].as_f64()).collect()
}

#[test]
fn the_formulas_match_a_worked_example() {
    let desk = Desk::with(CLEAN);
    let found = desk.json("scale --from data.csv --predict 16,1000 --report page.html");
    assert_close(&column(&found["points"], "speedup"), &[1.0, 1.818182, 3.076923, 4.705882], 1e-6);
    assert_close(&column(&found["points"], "efficiency"), &[1.0, 0.909091, 0.769231, 0.588235], 1e-6);
    assert_close(&column(&found["points"], "karp_flatt"), &[0.1; 3], 1e-9);
    assert_close(&column(&found["predictions"], "seconds"), &[15.625, 10.09], 1e-9);
    assert_close(&[number(&found["model"]["parallel_fraction"])], &[0.9], 1e-9);
    assert!(
        found["limit"] == "serial" && found["predictions"][0]["far"] == false && found["predictions"][1]["far"] == true
    );
    assert!(found["warnings"][0].as_str().unwrap().contains("far extrapolation"));
    assert_eq!(desk.read("page.html").matches("<svg").count(), 4);
}

#[test]
fn every_format_gives_the_same_points() {
    let cases = [(1, 100.0), (2, 55.0), (4, 32.5), (8, 21.25)];
    let each = |between: &str, line: &dyn Fn(u64, f64) -> String| cases.map(|(p, t)| line(p, t)).join(between);
    let points = each(",", &|p, t| format!(r#"{{"point":[{p}],"values":[{t}]}}"#));
    let results = each(",", &|p, t| format!(r#"{{"command":"x","times":[{t}],"parameters":{{"n":"{p}"}}}}"#));
    let desk = Desk::with(CLEAN);
    let expected = desk.json("scale --from data.csv")["points"].clone();
    for text in [
        format!(
            "\u{feff}Our timings\r\nThreads;Time\r\n{}\r\n;\r\n",
            each("\r\n", &|p, t| format!("{p};{t}").replace('.', ","))
        ),
        format!("nodes\ttime_ms\n{}", each("\n", &|p, t| format!("{p}\t{}", t * 1e3))),
        format!(
            "# note\nPARAMETER p\nPOINTS 1 2 (4) 8\nREGION main\nMETRIC time\n{}",
            each("\n", &|_, t| format!("DATA {t}"))
        ),
        format!(r#"{{"parameters":["p"],"measurements":{{"main":{{"visits":[],"time":[{points}]}}}}}}"#),
        each("\n", &|p, t| format!(r#"{{"params":{{"p":{p}}},"value":{t}}}"#)),
        format!(r#"{{"results":[{results}]}}"#),
    ] {
        desk.write("other", &text);
        assert_eq!(desk.json("scale --from other")["points"], expected, "{text}");
    }
}

#[test]
fn traces_show_what_went_on_communication() {
    let desk = Desk::new();
    for (ranks, seconds, exchanging) in [(1, 8, 0), (2, 5, 1), (4, 4, 2)] {
        let step = format!(r#"{{"phase":"all","seconds":{seconds},"seconds_exchanging":{exchanging}}}"#);
        desk.write(
            &format!("{ranks}.json"),
            format!(r#"{{"ranks":{ranks},"supersteps":[{step}],"format":"paceline-trace","version":1}}"#),
        );
    }
    let found = desk.json("scale --from 1.json 2.json 4.json");
    assert_close(&column(&found["points"], "communication"), &[0.0, 0.2, 0.5], 1e-12);
    assert_eq!(found["limit"], "communication");
}

#[test]
fn bad_timings_are_named() {
    for (text, status, words) in [
        ("workers,seconds\n4,10\n4,11\n", 1, "too few points"),
        ("workers,seconds\n1,10\n2,0\n", 1, "line 3, column `seconds`: `0`"),
        ("workers,seconds\n1,10\n2,-4\n", 1, "must be positive"),
        ("workers,seconds\n1,10\n2.5,4\n", 1, "not a whole count"),
        ("workers,seconds\n1,10\n2,soon\n", 1, "`soon` is not a number"),
        ("workers;seconds\n1;1,234\n2;700\n", 1, "decimal mark or thousands"),
        ("a,b\n1,10\n2,5\n", 2, "--workers-column"),
        ("PARAMETER p\nPOINTS 1 2 4\nREGION r\nDATA 1\nDATA 2\n", 1, "2 DATA lines for 3 points"),
        (r#"{"results":[{"command":"x","times":[1],"exit_codes":[1],"parameters":{"n":"1"}}]}"#, 1, "failed"),
        (r#"{"params":{"p":1},"val"#, 1, "damaged JSON"),
        ("workers,seconds\n2,10\n4,6\n8,4\n", 0, "no one-worker baseline"),
        ("workers,seconds\n1,10\n2,6\n4,\n", 0, "without a time"),
        ("code,workers,seconds\na,1,10\na,2,6\nb,1,90\nb,2,50\n", 0, "differ in code"),
    ] {
        Desk::with(text).check("scale --from data.csv", status, &[words]);
    }
    Desk::with(CLEAN).check("scale --from data.csv --predict 0", 2, &["--predict"]);
    Desk::with(CLEAN).check("scale --from data.csv --report data.csv", 2, &["named twice"]);
}

#[cfg(unix)]
#[test]
fn a_command_is_run_in_interleaved_rounds_without_a_shell() {
    let desk = Desk::new();
    desk.write("job.sh", "echo \"$N $1 $2\" >> log\n[ $N != 999 ] || sleep 60");
    let line = "scale --workers 1,2,999 --sizes 10,20 --repeats 2 --timeout 2 --out runs.csv --json -- N={workers} sh job.sh {size} $HOME;";
    let found: Value = serde_json::from_str(&desk.check(line, 0, &["reached the time limit"])).unwrap();
    let log = desk.read("log");
    let mut runs: Vec<&str> = log.lines().collect();
    assert!(runs.len() == 10 && runs.iter().all(|run| run.ends_with("0 $HOME;")), "{log}");
    runs[..6].sort_unstable();
    assert!(runs[..6].windows(2).all(|pair| pair[0] != pair[1]), "{log}");
    assert_eq!(column(&found["series"], "size"), [10.0, 20.0]);
    assert_eq!(desk.json("scale --from runs.csv")["points"], found["points"]);

    desk.check("scale --workers 1,4096 -- true {workers}", 0, &["cores of this machine"]);
    desk.check(r#"scale --workers 1,2 -- sh -c "echo full >&2; exit 3" {workers}"#, 1, &["status: 3 (full)"]);
    desk.check("scale --workers 1,2 -- ./absent {workers}", 1, &["cannot run `./absent`"]);
    desk.check("scale --workers 1,2 -- true", 2, &["{workers}"]);
}

#[test]
fn real_codes_on_32_nodes_are_predicted_from_16() {
    let Some(path) = shared("scaling/uob_strong_scaling.csv") else { return };
    let text = std::fs::read_to_string(path.trim_matches('"')).unwrap();
    let (largest, smaller): (Vec<&str>, Vec<&str>) =
        text.lines().partition(|line| line.split(',').nth(3) == Some("32"));
    let found = Desk::with(smaller.join("\n"))
        .json("scale --from data.csv --time-column wall_s --by app,platform,compiler --predict 32");
    for (code, bound) in [("cloverleaf", 0.02), ("opensbli", 0.1), ("tealeaf", 0.3)] {
        let (mut errors, mut held) = (Vec::new(), 0);
        for cells in
            largest.iter().filter(|line| line.starts_with(code)).map(|line| line.split(',').collect::<Vec<_>>())
        {
            let series =
                found["series"].as_array().unwrap().iter().find(|own| own["name"] == cells[..3].join(", ")).unwrap();
            let [seconds, low, high] = ["seconds", "low", "high"].map(|key| number(&series["predictions"][0][key]));
            let measured: f64 = cells[7].parse().unwrap();
            assert_eq!(series["model"]["superlinear"], code == "tealeaf");
            errors.push((seconds / measured - 1.0).abs());
            held += usize::from((low..high).contains(&measured));
        }
        errors.sort_by(f64::total_cmp);
        let count = errors.len();
        let median = errors[count / 2].midpoint(errors[(count - 1) / 2]);
        println!("{code}: median {median:.4}, worst {:.4}, {held} of {count} intervals held", errors[count - 1]);
        assert!(median <= bound && 4 * held >= 3 * count, "{code}: {errors:?}");
    }
}

#[test]
fn extra_ps_own_files_are_read() {
    for (name, series, last) in [
        ("format_samples/input1.json", 1, 33.5),
        ("format_samples/test1.jsonl", 5, 30.0),
        ("extrap_relearn.txt", 5, 2536.8),
    ] {
        let Some(path) = shared(&format!("scaling/{name}")) else { return };
        let found = Desk::new().json(&format!("scale --from {path}"));
        assert_eq!(found["series"].as_array().unwrap().len(), series);
        assert_close(&[number(&found["points"][4]["seconds"])], &[last], 1e-4);
    }
}

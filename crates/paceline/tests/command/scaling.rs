//! `paceline scale`.

use serde_json::Value;

use crate::desk::{Desk, assert_close, csv, mean, number};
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
    assert_eq!(desk.read("page.html").matches("<figure").count(), 4);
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

#[test]
fn the_verdict_gives_the_laws_own_peak_or_says_that_it_cannot_tell() {
    for doublings in 4..=6 {
        let time = |workers: f64| 98.0 / workers + 2.0 + 0.1 * workers;
        let desk =
            Desk::with(csv("workers,seconds", doublings, |row| format!("{},{}", 1 << row, time((1 << row).into()))));
        let (found, text) = (desk.json("scale --from data.csv"), desk.run("scale --from data.csv"));
        assert_close(&[number(&found["model"]["most_speedup"])], &[time(1.0) / time(31.0)], 1e-9);
        assert!(text.contains("peaks at 12.1, near 31 workers") && !text.contains("at most"), "{text}");
    }
    for timings in ["1,100\n8,20\n", "1,100\n1,108\n2,52\n2,58\n4,33\n4,30\n"] {
        let found = Desk::with(format!("workers,seconds\n{timings}")).json("scale --from data.csv");
        assert!(found["limit"] == "unclear" && found["verdict"].as_str().unwrap().contains("cannot tell"), "{found}");
    }
}

#[test]
fn slurms_own_steps_are_no_runs_and_minutes_in_brackets_are_minutes() {
    let points =
        |table: &str, more: &str| Desk::with(table).json(&format!("scale --from data.csv {more}"))["points"].take();
    let expected = points("nodes,seconds\n1,6000\n2,3300\n4,1950\n", "");
    let jobs = [(1, "01:40:00"), (2, "00:55:00"), (4, "00:32:30")]
        .map(|(nodes, time)| format!("7{nodes}|{nodes}|{time}|COMPLETED\n7{nodes}.batch|1|{time}|COMPLETED\n"));
    assert_eq!(points(&format!("JobID|NNodes|Elapsed|State\n{}", jobs.concat()), ""), expected);
    assert_eq!(points("nodes,time[min]\n1,100\n2,55\n4,32.5\n", "--time-column time[min]"), expected);
}

#[test]
fn runs_that_failed_are_left_out_and_counted() {
    let expected = Desk::with(CLEAN).json("scale --from data.csv")["points"].take();
    for (column, well, badly) in [
        ("status", "ok", "failed"),
        ("Status", "COMPLETED", "FAILED"),
        ("State", "COMPLETED", "CANCELLED by 7"),
        ("ExitCode", "0:0", "0:9"),
        ("success", "true", "false"),
    ] {
        let rows: String = CLEAN.lines().skip(1).map(|line| format!("{line},{well}\n")).collect();
        let desk = Desk::with(format!("workers,seconds,{column}\n{rows}16,0.2,{badly}\n8,0,{badly}\n"));
        let found = desk.check("scale --from data.csv --json", 0, &["failed are left out, 2 in all"]);
        assert_eq!(serde_json::from_str::<Value>(&found).unwrap()["points"], expected, "{column}");
    }
}

#[cfg(unix)]
#[test]
fn printed_times_give_one_law_in_size_and_workers() {
    let desk = Desk::new();
    desk.write("job.sh", "echo waited: 5m0s; echo solve $((8 * $2 * $2 / $1 + 500)) ms; echo rate: 3 MB/s; echo 77");
    let line = |flags: &str| {
        format!(
            "scale --workers 1,2,4,8 --sizes 10,20,40 --repeats 1 --out runs.csv {flags} -- sh job.sh {{workers}} {{size}}"
        )
    };
    desk.check(&line("--time-from slove"), 1, &["no `slove`", "`solve`", "`waited`"]);
    desk.check(&line("--time-from rate"), 1, &["3MB/s, which is not a positive time"]);
    desk.check(&line("--time-from solve --predict-sizes 0"), 2, &["--predict-sizes"]);
    let found = desk.run(&line("--time-from solve --predict-sizes 100 --predict 16 --json"));
    let found: Value = serde_json::from_str(&found).unwrap();
    assert_close(&column(&found["points"], "seconds"), &[13.3, 6.9, 3.7, 2.1], 1e-12);
    assert_eq!(found["size_laws"][0]["formula"], "0.500 + 0.00800*n^2/p");
    assert_close(&column(&found["size_laws"][0]["predictions"], "seconds"), &[5.5], 1e-9);
    Desk::with(CLEAN).check("scale --from data.csv --predict-sizes 5", 1, &["2 sizes"]);
}

#[cfg(unix)]
#[test]
fn after_a_failure_or_a_signal_the_same_call_makes_only_the_runs_that_are_left() {
    for (out, mishap) in [("--out runs.csv", "exit 3"), ("", "exit 3"), ("--out runs.csv", "kill $PPID; sleep 60")] {
        let desk = Desk::new();
        desk.write(
            "job.sh",
            format!("echo >> log; if [ $(wc -l < log) = 11 ]; then {mishap}; fi; echo t: $((24 / $1))"),
        );
        let line = format!("scale --workers 1,2,3,4 --time-from t --json {out} -- sh job.sh {{workers}}");
        let call = || desk.command(&line).env("PACELINE_CACHE_DIR", desk.path("cache")).output().unwrap();
        let stopped = call();
        assert!(stopped.status.code() == Some(1) && String::from_utf8_lossy(&stopped.stderr).contains("holds 10 runs"));
        assert!(out.is_empty() || desk.read("runs.csv").lines().count() == 11);
        let found: Value = serde_json::from_slice(&call().stdout).unwrap();
        assert_eq!((column(&found["points"], "runs"), desk.read("log").len()), (vec![3.0; 4], 13));
        // A call that has finished leaves nothing to resume.
        assert!(call().status.success() && desk.read("log").len() == 25);
    }
}

#[cfg(unix)]
#[test]
fn a_call_with_fewer_workers_leaves_the_other_runs_for_later() {
    let desk = Desk::new();
    desk.write("job.sh", "echo x >> log; [ $(wc -l < log) -ne 6 ] && echo t=1$1");
    let call = |workers| {
        format!("scale --workers {workers} --repeats 2 --time-from t --out runs.csv -- sh job.sh {{workers}}")
    };
    assert_eq!(desk.command(&call("1,2,4")).output().unwrap().status.code(), Some(1));
    desk.check(&call("1,2"), 0, &["still holds"]);
    desk.check(&call("1,2,4"), 0, &["of an unfinished call"]);
}

#[test]
fn a_peak_that_the_runs_leave_open_is_said_to_be() {
    let verdict = |most: u32, noise: f64| {
        let time = |p: f64, at: u32| (96.0 / p + 0.5 * p) * (1.0 + noise * f64::from(at % 3) - noise);
        let rows: String = (0..=most).map(|at| format!("{},{}\n", 1 << at, time(f64::from(1 << at), at))).collect();
        Desk::with(format!("workers,seconds\n{rows}")).json("scale --from data.csv")["verdict"].to_string()
    };
    let (open, seen) = (verdict(3, 0.02), verdict(7, 0.001));
    assert!(open.contains("Other laws fit") || open.contains("cannot"), "{open}");
    assert!(seen.contains("near 14 workers") && !seen.contains("Other laws fit"), "{seen}");
}

#[cfg(unix)]
#[test]
fn stored_runs_are_resumed_only_by_their_own_call() {
    let desk = Desk::new();
    let folder = serde_json::json!(desk.path(".").canonicalize().unwrap()).to_string();
    desk.write("runs.csv.unfinished", crate::formats::text("timings-1.json").replace(r#""/home/me""#, &folder));
    desk.check(
        "scale --workers 1,2 --time-from t --out runs.csv -- echo t=2{workers}",
        2,
        &["another call", "--fresh"],
    );
    desk.check("scale --workers 1,2 --repeats 1 --time-from t --out runs.csv -- echo t=1{workers}", 0, &["1 run of"]);
    assert_eq!(desk.read("runs.csv"), "workers,size,seconds,series\n1,,30.5,\"\"\n2,,12,\"\"\n");
}

#[test]
fn extra_ps_two_parameter_runs_are_predicted_from_the_smaller_ones() {
    let Some(path) = shared("scaling/extrap_relearn.txt") else { return };
    let desk = Desk::new();
    desk.run(&format!("scale --from {path} --out all.csv"));
    let all = desk.read("all.csv");
    let runs: Vec<Vec<f64>> =
        all.lines().skip(1).map(|line| line.split(',').take(3).map(|cell| cell.parse().unwrap()).collect()).collect();
    // Its time levels off between 256 and 512 processes, which nothing before foretells.
    for (most_workers, largest, bound, fewest_held) in [(512.0, 7000.0, 0.04, 8), (256.0, 9000.0, 0.15, 1)] {
        let smaller = runs.iter().filter(|run| run[0] <= most_workers && run[1] <= largest);
        let rows: String = smaller.map(|run| format!("{},{},{}\n", run[0], run[1], run[2])).collect();
        desk.write("data.csv", format!("workers,size,seconds\n{rows}"));
        let found = desk
            .json("scale --from data.csv --weak --predict 32,64,128,256,512 --predict-sizes 5000,6000,7000,8000,9000");
        let (mut errors, mut held) = (Vec::new(), 0);
        for prediction in found["size_laws"][0]["predictions"].as_array().unwrap() {
            let [workers, size, seconds, low, high] =
                ["workers", "size", "seconds", "low", "high"].map(|key| number(&prediction[key]));
            if workers > most_workers || size > largest {
                let measured = mean(runs.iter().filter(|run| run[..2] == [workers, size]).map(|run| run[2]));
                errors.push((seconds / measured - 1.0).abs());
                held += usize::from((low..high).contains(&measured));
            }
        }
        errors.sort_by(f64::total_cmp);
        let (count, formula) = (errors.len(), &found["size_laws"][0]["formula"]);
        let median = errors[count / 2].midpoint(errors[(count - 1) / 2]);
        println!("{formula}: median {median:.4}, worst {:.4}, {held} of {count} intervals held", errors[count - 1]);
        assert!(median <= bound && held >= fewest_held, "{errors:?}");
    }
}

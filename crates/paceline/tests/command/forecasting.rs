//! `calibrate` and `forecast`. How near forecasts come is a benchmark's to say; these hold the arithmetic and the messages.

use serde_json::{Value, json};

use crate::desk::{Desk, assert_close, csv, number};
use crate::formats::text;
use crate::shops::{self, FEATURES};

/// A machine of 4 CPUs on which an operation takes 1 ns on one thread and 0.4 ns on four, which is a serial share of 0.2.
/// Its card takes 0.01 ns and 2 s to start. An all-reduce of any size takes 1 ms for each doubling of the ranks.
fn desk() -> Desk {
    let rates = |device: &str, threads: u64, cost: f64| {
        let general = json!({"seconds_per_call": 0, "seconds_per_operation": cost, "seconds_per_byte": 0, "power": 1});
        let (transfer, start) = if device == "cpu" { (Value::Null, 0) } else { (general.clone(), 2) };
        json!({"device": device, "threads": threads, "peaks": {"operations_per_second": 1.0 / cost}, "general": general,
               "phases": {}, "transfer": transfer, "start_seconds": start})
    };
    let exchanges = [2, 4, 8]
        .map(|ranks: u32| json!({"ranks": ranks, "bytes": 1 << 20, "seconds": 1e-3 * f64::from(ranks.ilog2())}));
    let profile = json!({
        "format": "paceline-profile", "version": 1, "machine": {"processor": "Elsewhere", "cpus": 4}, "noise": 0.05,
        "rates": [rates("cpu", 1, 1e-9), rates("cpu", 4, 4e-10), rates("cuda", 4, 1e-11)],
        "communication": exchanges, "launch_seconds": 0.5,
    });
    let desk = shops::desk(3000);
    desk.write("other.json", profile.to_string());
    desk
}

fn write_trace(desk: &Desk, head: &str, steps: &str) {
    desk.write(
        "trace.json",
        format!(r#"{{"format": "paceline-trace", "version": 1, {head} "supersteps": [{steps}]}}"#),
    );
}

fn seconds(found: &Value, part: &str) -> f64 {
    number(&found["seconds"][part])
}

#[test]
fn another_programs_counts_are_priced_by_the_profile() {
    let desk = desk();
    write_trace(
        &desk,
        r#""rows": 1000,"#,
        r#"{"phase": "sweep", "calls": 100, "operations": 1e11, "bytes_exchanged": 800}"#,
    );
    let ask = |flags: &str| desk.json(&format!("forecast --profile other.json {flags} trace trace.json"));
    let computing = |flags: &str| seconds(&ask(&format!("--device cpu {flags}")), "compute");
    let found = ["", "--threads 2", "--threads 4", "--threads 8", "--rows 3e3", "--ranks 4"].map(computing);
    assert_close(&found, &[100.0, 60.0, 40.0, 30.0, 300.0, 25.0], 1e-9);

    // Starting, 100 exchanges of 2 ms, and the usual waiting.
    let shared = ask("--device cpu --ranks 4");
    assert_close(&[seconds(&shared, "communication")], &[0.5 + 0.2 + 25.0 * 0.04 * 2f64.sqrt()], 1e-9);
    assert!(
        seconds(&shared, "low") < seconds(&shared, "total") && seconds(&shared, "total") < seconds(&shared, "high")
    );
    assert_eq!(shared["plan"], json!({"device": "cpu", "threads": 1, "ranks": 4}));
    assert!(
        shared["fastest"]["device"] == "cuda"
            && shared["most_efficient"]["device"] == "cuda"
            && shared["most_efficient"]["ranks"] == 1
    );

    // A card pays for 100 s of work, and not for 0.1 s.
    assert!(ask("")["plan"]["device"] == "cuda" && ask("--rows 1")["plan"]["device"] == "cpu");
    desk.check(
        "forecast --profile other.json --ranks 64 trace trace.json",
        0,
        &["far extrapolation", "as many machines"],
    );
    desk.check("forecast --profile other.json --threads 8 trace trace.json", 0, &["more than the profile's 4 CPUs"]);
    desk.check("forecast --profile other.json --device rocm trace trace.json", 1, &["no rates for `rocm`"]);
}

#[test]
fn a_timed_trace_keeps_its_own_pace_and_its_serial_phases() {
    let desk = desk();
    let steps = r#"{"phase": "set-up", "seconds": 1},
        {"phase": "sweep", "seconds": 9, "operations": 7, "bytes_exchanged": 8, "seconds_exchanging": 1}"#;
    write_trace(&desk, r#""ranks": 2, "device": "tpu","#, steps);
    let found = desk.json("forecast --profile other.json --ranks 8 trace trace.json");
    assert_close(&[seconds(&found, "compute"), seconds(&found, "communication")], &[1.0 + 8.0 / 4.0, 0.5 + 3.0], 1e-9);
    desk.check("forecast --profile other.json --rows 5 trace trace.json", 2, &["`rows`"]);
    write_trace(&desk, "", r#"{"phase": "sweep"}"#);
    desk.check("forecast trace trace.json", 1, &["no superstep with"]);
}

#[test]
fn a_training_states_the_counts_that_it_then_traces() {
    let desk = desk();
    for learner in ["--trees 10 --depth 4", "--learner forest --trees 3 --depth 3", "--learner elastic-net"] {
        let job =
            format!("train data.csv --features x,z,w --target y {learner} --threads 1 --device cpu --out model.json");
        let found = desk.json(&format!("forecast --profile other.json {job}"));
        assert!(
            found["measured"] == false
                && found["rows"] == 3000
                && found["warnings"][0].as_str().unwrap().contains("another machine")
        );
        assert!(!desk.path("model.json").exists());
        desk.run(&format!("{job} --trace trace.json"));
        std::fs::remove_file(desk.path("model.json")).unwrap();
        let trace: Value = serde_json::from_str(&desk.read("trace.json")).unwrap();
        let operations: f64 =
            trace["supersteps"].as_array().unwrap().iter().map(|step| number(&step["operations"])).sum();
        let ratio = 1e9 * seconds(&found, "total") / operations;
        assert!((0.5..2.0).contains(&ratio), "{learner}: {ratio}");
    }
}

#[test]
fn every_job_can_be_rehearsed_and_nothing_is_written() {
    let desk = shops::desk(20_000);
    // Only the last rows pass the filter or have the second class, so a first small sample has neither.
    desk.write("sorted.csv", csv("x,y", 60_000, |row| format!("{row},{}", if row < 59_900 { "no" } else { "yes" })));
    desk.write("ring.txt", (0..9000).map(|node| format!("{node} {}\n", (node + 1) % 9000)).collect::<String>());
    desk.write("ranked.csv", csv("query,x,y", 20_000, |row| format!("{},{},{}", row / 20, row % 17, row % 17 / 5)));
    desk.write(
        "sparse.svm",
        (0..20_000).map(|row| format!("{} {}:1 {}:2\n", row % 2, 1 + row % 900, 901 + row % 7)).collect::<String>(),
    );
    desk.write("labels.txt", "0 a\n4000 b\n");
    let train = format!("train parts {FEATURES} --out model.json");
    for job in [
        format!("{train} --target y --trees 30 --checkpoint saved --trace trace.json"),
        format!(r#"{train} --target grade --where "x > 2" --valid data.csv --learning-rate 0.5"#),
        format!("--ranks 2 --threads 1 {train} --target busy --learner forest --trees 20"),
        format!("{train} --target y --learner elastic-net"),
        format!("{train} --target busy --learner descent --l2 0.1"),
        format!("--probe-seconds 0.5 {train} --target y"),
        format!("--probe-seconds 0.5 {train} --target grade --effort quick --leaf-values vector"),
        format!("--probe-seconds 0.5 {train} --target y --trees 20 --folds 3 --row-sample 0.5"),
        "--probe-seconds 0.5 train ranked.csv --target y --loss rank --group query --trees 20".into(),
        "--probe-seconds 0.5 train sparse.svm --target y --trees 20".into(),
        r#"train sorted.csv --target y --where "x > 59800" --trees 5"#.into(),
        "infer ring.txt --labels labels.txt --out out.csv".into(),
        "--rows 1e6 infer ring.txt --labels labels.txt --method node".into(),
    ] {
        let found = desk.json(&format!("forecast {job}"));
        let [low, total, high] = ["low", "total", "high"].map(|part| seconds(&found, part));
        assert!(0.0 < low && low < total && total < high && found["measured"] == true, "{job}\n{found}");
        assert_close(&[seconds(&found, "compute") + seconds(&found, "communication")], &[total], 1e-12);
        assert!(
            number(&found["peak_bytes"]) > 1e7 && found["warnings"][0].as_str().unwrap().contains("paceline calibrate")
        );
    }
    assert!(["model.json", "saved", "trace.json", "out.csv"].iter().all(|name| !desk.path(name).exists()));
    desk.check(&format!("forecast {train} --target yy"), 2, &["`yy`"]);
    desk.check(&format!("forecast --ranks 0 {train} --target y"), 2, &["--ranks"]);
    desk.check(&format!(r#"forecast {train} --target y --where "x < 0""#), 1, &["no rows"]);
}

#[test]
fn more_rows_take_longer_and_more_ranks_less_memory() {
    let desk = desk();
    // Long enough that only its first lines are read.
    desk.write("long.csv", csv("x,note,y", 140_000, |row| format!("{},{:0>100},{}", row % 97, row % 3, row % 89)));
    let ask = |flags: &str| {
        desk.json(&format!("forecast --profile other.json {flags} train long.csv --target y --trees 50 --device cpu"))
    };
    let [own, more, shared] = ["", "--rows 1e8", "--rows 1e8 --ranks 4"].map(ask);
    assert_close(&[number(&own["rows"])], &[140_000.0], 0.01);
    assert!(seconds(&more, "total") > 100.0 * seconds(&own, "total"));
    assert_close(&[number(&more["peak_bytes"]) / number(&shared["peak_bytes"])], &[4.0], 0.05);
    desk.run("forecast --profile other.json --report page.html train long.csv --target y");
    assert!(desk.read("page.html").contains("cuda, 4 threads"));
}

#[test]
fn a_calibrated_profile_is_found_by_forecasts_and_by_jobs() {
    let desk = shops::desk(2000);
    desk.check("calibrate --time-limit 0.01 --device cpu --report page.html", 0, &["rough"]);
    let profile: Value = serde_json::from_str(&desk.read("profile.json")).unwrap();
    let phases = profile["rates"][0]["phases"].as_object().unwrap();
    assert!(
        ["bin", "histograms", "subtrees", "gram", "gradient", "messages"]
            .iter()
            .all(|phase| phases.contains_key(*phase))
    );
    assert!(desk.read("page.html").contains("Roofline"));
    let job = format!("train data.csv {FEATURES} --target y --trees 3 --threads 1 --out model.json");
    assert_eq!(desk.json(&format!("forecast --no-probe {job}"))["warnings"], json!([]));
    desk.run(&format!("{job} --trace trace.json"));
    assert_eq!(serde_json::from_str::<Value>(&desk.read("trace.json")).unwrap()["peaks"], profile["rates"][0]["peaks"]);

    let table = |ranks: u32| {
        format!(
            "# Benchmarking Allreduce\n# #processes = {ranks}\n#bytes #repetitions t_min[usec] t_max[usec] t_avg[usec]\n8 1000 {ranks} {ranks} {ranks}\n\n"
        )
    };
    desk.write("imb.txt", table(2) + &table(64));
    let imported = desk.json("calibrate --imb imb.txt");
    assert!(imported["profile"]["rates"] == profile["rates"] && imported["profile"]["communication"][1]["ranks"] == 64);
    desk.check("calibrate --threads 100000", 2, &["CPUs"]);

    // A job has no need of the profile, but a forecast does.
    desk.write("profile.json", desk.read("profile.json").replace(r#""threads":1,"#, r#""threads":0,"#));
    desk.run(&job);
    desk.check(&format!("forecast {job}"), 1, &["damaged profile"]);
}

#[test]
fn under_mpi_the_exchanges_are_timed() {
    if crate::mpi::lacks_mpi() {
        return;
    }
    let desk = Desk::new();
    let found: Value =
        serde_json::from_str(&crate::mpi::run(&desk, 3, "calibrate --time-limit 0.01 --threads 1 --json")).unwrap();
    let timed = found["profile"]["communication"].as_array().unwrap();
    assert!([2, 3].iter().all(|ranks| timed.iter().filter(|own| own["ranks"] == *ranks).count() == 11));
    assert!(number(&found["profile"]["launch_seconds"]) > 0.0);
}

#[test]
fn a_stored_profile_prices_what_it_always_did() {
    let desk = Desk::new();
    desk.write("profile.json", text("profile-1.json"));
    let stored: Value = serde_json::from_str(&text("profile-1.json")).unwrap();
    write_trace(&desk, "", r#"{"phase": "histograms", "calls": 0, "operations": 1e12, "bytes": 1e12}"#);
    let costs = &stored["rates"][0]["phases"]["histograms"];
    let [operation, byte, power] =
        ["seconds_per_operation", "seconds_per_byte", "power"].map(|key| number(&costs[key]));
    let expected = 1e12 * (operation.powf(power) + byte.powf(power)).powf(1.0 / power);
    assert_close(&[seconds(&desk.json("forecast trace trace.json"), "total")], &[expected], 1e-9);
}

#[test]
fn measured_exchanges_count() {
    let desk = Desk::new();
    let steps = r#"{"phase": "sweep", "calls": 100, "seconds": 2, "operations": 5e11},
        {"phase": "halo", "calls": 100, "seconds": 8, "bytes_exchanged": 800, "seconds_exchanging": 8}"#;
    for steps in [steps.to_owned(), steps.replace(r#""bytes_exchanged": 800,"#, "")] {
        write_trace(&desk, r#""ranks": 4,"#, &steps);
        let total = |ranks: u32| seconds(&desk.json(&format!("forecast --ranks {ranks} trace trace.json")), "total");
        // A small all-reduce takes a latency for each doubling of the ranks.
        assert_close(&[4, 16, 1].map(total), &[2.0 + 8.0, 0.5 + 16.0, 8.0], 0.01);
    }
}

#[test]
fn a_plan_that_cannot_run_is_marked_and_never_recommended() {
    let desk = desk();
    let job = "train data.csv --features x,z,w --target y --trees 10";
    let with_memory =
        |bytes: u64| desk.read("other.json").replace(r#""noise""#, &format!(r#""memory_bytes":{bytes},"noise""#));
    desk.write("small.json", with_memory(16 << 30));
    assert_eq!(desk.json(&format!("forecast --profile other.json --rows 1e10 {job}"))["can_run"], false);
    let line = format!("forecast --profile small.json --rows 4e9 {job}");
    let found = desk.json(&line);
    let plans = found["plans"].as_array().unwrap();
    assert!(found["can_run"] == false && desk.check(&line, 0, &["cannot run", "16"]).starts_with("verdict"));
    assert!(plans.iter().all(|plan| plan["can_run"] == (number(&plan["peak_bytes"]) <= 16.0 * 1_073_741_824.0)));
    assert!(
        ["fastest", "most_efficient"]
            .iter()
            .all(|key| found[key]["can_run"] == true && number(&found[key]["ranks"]) > 4.0)
    );
    desk.write("tiny.json", with_memory(1000));
    assert!(desk.json(&format!("forecast --profile tiny.json {job}"))["fastest"].is_null());
    if cfg!(target_os = "linux") {
        assert_eq!(desk.json(&format!("forecast --no-probe --rows 4e9 {job}"))["can_run"], false);
    }
}

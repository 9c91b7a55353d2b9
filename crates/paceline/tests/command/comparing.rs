//! `paceline compare`, traces that other programs write, and their export.

use serde_json::{Value, json};

use crate::desk::{Desk, assert_close, number};
use crate::formats::text;
use crate::real_data::shared;

#[test]
fn written_traces_are_compared_against_their_rooflines() {
    let desk = Desk::new();
    desk.write("slow.json", text("trace-1-written.json"));
    desk.write("fast.json", format!("\u{feff}{}", text("trace-1-written.json").replace("2.0", "0.75")));
    let runs = desk.json("compare slow.json fast.json --peak-bytes 2e11,1e12 --report page.html")["runs"].take();
    assert_eq!(runs[0]["phases"][0]["roofline"], json!({"share": 0.75, "bound": "memory"}));
    assert_eq!(runs[1]["phases"][0]["roofline"]["bound"], "operations");
    let found = [&runs[1]["speedup"], &runs[0]["communication"], &runs[0]["roofline_share"]].map(number);
    assert_close(&found, &[2.0, 0.16, 0.6], 1e-12);
    assert!(desk.read("page.html").contains("75.0% memory"));

    for (from, to, words) in
        [("\"bytes\"", "\"byte\"", "unknown field `byte`"), ("2.0", "-2", "negative"), (": 1,", ": 2,", "version 2")]
    {
        desk.write("bad.json", text("trace-1-written.json").replace(from, to));
        desk.check("compare slow.json bad.json", 1, &[words]);
    }
    desk.check("compare slow.json fast.json --peak-bytes 1,2,3", 2, &["3 values for 2 files"]);
}

#[test]
fn perfetto_gets_every_superstep_and_none_overlap() {
    let desk = Desk::with(text("rows.csv"));
    desk.model("data.csv --target y --trees 3 --depth 3 --ranks 2 --trace trace.json");
    desk.run("export trace.json --format perfetto --out out.json");
    desk.check("export trace.json --format perfetto --out trace.json", 2, &["would be lost"]);
    let [trace, out] = ["trace.json", "out.json"].map(|name| serde_json::from_str::<Value>(&desk.read(name)).unwrap());
    let slices: Vec<&Value> =
        out["traceEvents"].as_array().unwrap().iter().filter(|own| own["cat"] == "superstep").collect();
    let steps = trace["supersteps"].as_array().unwrap();
    let lengths: Vec<f64> = slices.iter().map(|slice| number(&slice["dur"]) / 1e6).collect();
    assert_close(&lengths, &steps.iter().map(|step| number(&step["seconds"])).collect::<Vec<_>>(), 2e-9);
    for pair in slices.windows(2).filter(|pair| pair[0]["tid"] == pair[1]["tid"]) {
        assert!(number(&pair[0]["ts"]) + number(&pair[0]["dur"]) <= number(&pair[1]["ts"]) + 1e-6);
    }
}

#[test]
fn kernel_tables_match_by_name_and_value() {
    let desk = Desk::new();
    desk.write("a.csv", "tile,mode,time_ms,status\n1,x,2,ok\n2,x,3,ok\n4,x,10,ok\n8,x,0.1,crashed\n");
    desk.write("b.csv", "Mode;Tile;time_ms\nx;1,0;8,0\nx;2,0;1,5\nx;4,0;6,0\nx;8,0;1,0\n");
    let kernel = desk.json("compare a.csv b.csv --bytes 1e6 --peak-bytes 1e9")["kernels"][0].take();
    let [a, b] = [0, 1].map(|index| &kernel["cards"][index]);
    assert_eq!((&a["carried"], &b["carried"]), (&json!([1.0, 8.0]), &json!([null, 1.0])));
    assert_close(&[number(&a["tuning_gain"]), number(&a["roofline"]["share"])], &[1.5, 0.5], 1e-12);
    assert!(kernel["fastest_tuned"] == "b" && kernel["fastest_untuned"] == "a");
    assert_eq!(kernel["portable"]["parameters"], json!({"mode": "x", "tile": 2}));
    desk.check("compare a.csv b.csv --untuned tile=8", 2, &["did not run in a.csv"]);
}

#[test]
fn a_cards_best_convolution_is_slow_on_another() {
    let Some(a100) = shared("tuning/kernels/convolution_A100.csv") else { return };
    let found = Desk::new().json(&format!("compare {a100} {}", a100.replace("A100", "MI250X")));
    assert_close(&[number(&found["kernels"][0]["cards"][0]["carried"][1])], &[20.37], 1e-3);
}

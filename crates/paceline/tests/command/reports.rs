//! `--report`.

use crate::desk::{Desk, assert_close, csv, number};
use crate::shops::{self, FEATURES};

fn page(desk: &Desk, line: &str) -> String {
    desk.run(&format!("{line} --report page.html"));
    let page = desk.read("page.html");
    for outside in ["<script", "<link", "<img", "src=", "href=", "url(", "@import", "NaN"] {
        assert!(!page.contains(outside), "{line}: {outside}");
    }
    page
}

fn between<'a>(text: &'a str, start: &str, end: &'a str) -> Vec<&'a str> {
    text.split(start).skip(1).map(|rest| rest.split(end).next().unwrap()).collect()
}

#[test]
fn each_job_shows_what_applies() {
    let (desk, train) = (shops::desk(400), format!("train data.csv {FEATURES} --out m"));
    for (line, expected) in [
        (format!("{train} --target y --trees 5"), "Metrics,Learning curve,Predicted against actual,Importance"),
        ("eval m data.csv".into(), "Metrics,Predicted against actual,Importance"),
        ("predict m data.csv".into(), "Predictions,Importance"),
        ("explain m data.csv".into(), "Contributions,Importance"),
        (
            format!("{train} --target grade --learner forest --trees 3"),
            "Metrics,Learning curve,ROC curve,Calibration,Confusion,Importance",
        ),
        ("predict m data.csv".into(), "Predictions,Importance"),
        (
            format!("{train} --target busy --learner descent --l2 1"),
            "Metrics,Learning curve,ROC curve,Calibration,Confusion,Contributions,Coefficients",
        ),
        (r#"eval m data.csv --where "busy = 'no'""#.into(), "Metrics,Calibration,Confusion,Contributions,Coefficients"),
        (
            format!("{train} --target y --learner elastic-net"),
            "Metrics,Cross-validation,Penalty path,Predicted against actual,Contributions,Coefficients",
        ),
    ] {
        let page = page(&desk, &line).replace("<h2>Warnings", "");
        let (dependence, titles): (Vec<_>, Vec<_>) =
            between(&page, "<h2>", "<").into_iter().partition(|title| title.starts_with("Dependence on"));
        assert_eq!(!dependence.is_empty(), line.starts_with("train"), "{line}");
        assert_eq!(titles.join(","), format!("Summary,{expected},Where the time went"), "{line}");
    }
    assert_eq!(between(&page(&desk, "explain m"), "<h2>", "<"), ["Summary", "Coefficients"]);
}

#[test]
fn it_says_which_rows_it_plots() {
    let (desk, train) = (shops::desk(400), "train data.csv --target y --features x --trees 2 --out m");
    let held = &desk.json(&format!("{train} --holdout 0.25"))["metrics_rows"];
    for (validation, rows) in [
        ("", "all 400 training rows"),
        ("--holdout 0.25 --ranks 2", &format!("all {held} holdout rows")),
        (r#"--valid-where "id < 30" --where "id >= 5""#, "all 25 validation rows"),
        ("--valid parts/0.csv", "all 7 validation rows"),
    ] {
        assert!(page(&desk, &format!("{train} {validation}")).contains(&format!("On {rows}")), "{rows}");
    }
}

#[test]
fn the_sample_is_bounded_and_the_same_however_it_was_read() {
    let desk = shops::desk(10_000);
    desk.model("data.csv --target y --features x,z --trees 3");
    let [one, other] =
        ["data.csv --threads 1", "parts --threads 3"].map(|way| page(&desk, &format!("eval model.json {way}")));
    assert!(one.contains("3,000 rows drawn from the 10,000 rows") && one.len() < 150_000);
    assert!(between(&one, "<figure", "</figure>") == between(&other, "<figure", "</figure>"));
}

#[test]
fn the_area_under_the_drawn_curve_is_the_auc() {
    let desk = shops::desk(400);
    desk.model("data.csv --target busy --features x,z --weight w --trees 2 --depth 2");
    let area: f64 = between(&page(&desk, "eval model.json data.csv"), "(area ", ")")[0].parse().unwrap();
    assert_close(&[area], &[number(&desk.json("eval model.json data.csv")["metrics"]["auc"])], 6e-4);
}

#[test]
fn outliers_constants_and_empty_tables_can_be_shown() {
    let desk =
        Desk::with(csv("x,y,same", 500, |row| format!("{row},{},3", if row == 77 { 429_490 } else { row % 50 })));
    let shown = page(&desk, "train data.csv --target y --features x --loss absolute --trees 1 --out m");
    assert!(shown.contains("Beyond the axes: 1 row, at worst 429490"));
    desk.write("header.csv", "x\n");
    page(&desk, "predict m header.csv");
    page(&desk, "explain m header.csv");
    for learner in ["boost", "forest", "elastic-net", "descent"] {
        page(&desk, &format!("train data.csv --target same --features x --learner {learner} --out m"));
    }
}

#[test]
fn text_from_the_data_stays_text() {
    let desk =
        Desk::with(csv("<i>x</i>,kind,<b>y&amp", 200, |row| format!("{row},</svg><u>{},{}", row / 70, row / 10)));
    for options in ["--target <b>y&amp --trees 2", "--target <b>y&amp --learner elastic-net", "--target kind --trees 2"]
    {
        let page = page(&desk, &format!(r#"train data.csv {options} --where "kind <> '<s>'" --out m"#));
        assert!(["<i>", "<b>", "<u>", "<s>", "y&amp<"].iter().all(|markup| !page.contains(markup)), "{options}");
        assert!(page.contains("&lt;i&gt;x") && page.contains("&lt;b&gt;y&amp;amp"));
        assert_eq!(page.matches("<svg").count(), page.matches("</svg>").count());
        assert!(options.contains("kind") || between(&page, "<svg", "</svg>").concat().contains("actual &lt;b&gt;y"));
    }
}

#[test]
fn dependence_shows_the_effect_that_the_data_has() {
    let row = |row: u64| format!("{},{},{}", row % 11, ["a", "b"][row as usize % 2], 3 * (row % 11) + 100 * (row % 2));
    let desk = Desk::with(csv("x,kind,y", 220, row));
    let page = page(&desk, "train data.csv --target y --learner elastic-net --alpha 1e-9 --out m");
    let bars = between(between(&page, "Dependence on kind", "</section>")[0], "</dd><dd>", "<");
    assert_close(&Vec::from_iter(bars.iter().map(|value| value.parse().unwrap())), &[15.0, 115.0], 1e-3);
    let heights = between(between(&page, "<h2>Dependence on x", "</section>")[0], "cy=\"", "%");
    let heights: Vec<f64> = heights.iter().map(|height| height.parse().unwrap()).collect();
    // The band runs from 0 to 130, and the axis 4% further each way.
    let expected = (0..11).map(|x| 100.0 * (1.04 - f64::from(50 + 3 * x) / 130.0) / 1.08);
    assert_close(&heights, &Vec::from_iter(expected), 1e-3);
}

#[test]
fn every_series_of_a_scaling_is_drawn_with_its_points_and_ticks_where_they_were_measured() {
    let row =
        |row: u64| format!("code {},{},{}", row / 6, [3, 12, 48][row as usize % 3], 100 / (1 + row % 3) + row % 2);
    let page = page(&Desk::with(csv("series,workers,seconds", 66, row)), "scale --from data.csv");
    let speedups = between(&page, "<h2>Speed-up", "</section>").concat();
    assert!((0..11).all(|code| speedups.contains(&format!(">code {code}<"))));
    assert_eq!(["<circle", "class=\"error\"", ">48</text>"].map(|part| speedups.matches(part).count()), [33, 22, 2]);
    assert_eq!(page.matches("class=\"band").count(), 11);
}

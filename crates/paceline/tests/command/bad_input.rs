//! Each mistake gets one clear line and its exit status, and changes no file.

use crate::desk::{Desk, repository};
use crate::shops;

type Case<'a> = (&'a str, i32, &'a [&'a str]);

fn desk() -> Desk {
    let desk = shops::desk(200);
    desk.model("data.csv --target y --features x,z --trees 2 --checkpoint saved.json");
    desk.write("out.csv", "older");
    desk
}

fn check_training(desk: &Desk, start: &str, cases: &[Case<'_>]) {
    for (arguments, status, words) in cases {
        desk.check(&format!("train {start} {arguments} --out model.json"), *status, words);
    }
}

#[test]
fn wrong_columns() {
    let cases: &[Case<'_>] = &[
        ("--target grabe", 2, &["`grabe`", "`grade`"]),
        ("--target y --drop knid", 2, &["`knid`", "`kind`"]),
        ("--target y --features x,zoen", 2, &["`zoen`", "`zone`"]),
        ("--target y --categorical zoen", 2, &["`zone`"]),
        ("--target y --weight ww", 2, &["`ww`"]),
        ("--target y --monotone xx:+", 2, &["`xx`", "`x`"]),
        ("--target y --monotone kind:+", 2, &["`kind`"]),
        (r#"--target y --where "zoen > 1""#, 2, &["`zone`"]),
        (r#"--target y --where "x >""#, 2, &[]),
        (r#"--target y --derive "v = knid""#, 2, &["`kind`"]),
    ];
    check_training(&desk(), "data.csv", cases);
}

#[test]
fn wrong_options() {
    let cases: &[Case<'_>] = &[
        ("--alpha 1", 2, &["--alpha", "boost"]),
        ("--learner elastic-net --trees 3", 2, &["--trees", "elastic-net"]),
        ("--learner forest --learning-rate 0.1", 2, &["--learning-rate", "forest"]),
        ("--learner descent --loss huber", 2, &["huber", "descent"]),
        ("--learner tree", 2, &["forest"]),
        ("--quantile 0.3", 2, &["--loss quantile"]),
        ("--metric auc", 2, &["auc", "mae"]),
        ("--holdout 0", 2, &["--trees"]),
        ("--holdout 1", 2, &["--holdout"]),
        ("--holdout 0.2 --valid data.csv", 2, &["--valid"]),
        ("--row-sample nan", 2, &["--row-sample"]),
        ("--trees -1", 2, &["--trees", "-1"]),
        ("--threads 0", 2, &["--threads"]),
        ("--resume", 2, &["--checkpoint"]),
        ("--balance-classes", 2, &["classes"]),
        ("--device tpu", 2, &["tpu"]),
    ];
    check_training(&desk(), "data.csv --target y --features x,z", cases);
}

#[test]
fn unsuitable_data() {
    let desk = desk();
    desk.write("infinite.csv", "x,y\n1,2\n2,inf\n3,4\n");
    desk.write("header.csv", "x,y\n");
    let cases: &[Case<'_>] = &[
        ("infinite.csv --target y", 1, &["`y`", "infinite.csv"]),
        ("header.csv --target y", 1, &["no rows"]),
        (r#"data.csv --target y --where "x > 99""#, 1, &["no rows", "200"]),
        (r#"data.csv --target y --valid-where "x > 99""#, 1, &["no rows", "validate"]),
        ("data.csv --target y --loss poisson", 1, &["`y`", "poisson", "at least 0"]),
        ("data.csv --target y --loss tweedie", 1, &["tweedie"]),
        ("data.csv --target zone --loss gamma", 1, &["gamma", "above 0"]),
        ("data.csv --target grade --loss logistic", 1, &["exactly two"]),
        ("data.csv --target grade --loss squared", 1, &["needs numbers"]),
        ("data.csv --target w --weight y", 1, &["`y`"]),
        ("data.csv --target y --learner descent --learning-rate 100", 1, &["diverge"]),
    ];
    check_training(&desk, "--features x", cases);
}

#[test]
fn eval_refuses_a_target_outside_the_loss() {
    let desk = desk();
    desk.model(r#"data.csv --target y --features x --where "y > 0" --loss gamma --trees 2"#);
    desk.check("eval model.json data.csv", 1, &["gamma", "above 0", "--where"]);
}

#[test]
fn truncated_and_foreign_files() {
    let (desk, parquet) = (desk(), std::fs::read(repository().join("samples/trips.parquet")).unwrap());
    let model = desk.read("model.json");
    desk.write("cut.parquet", &parquet[..parquet.len() / 2]);
    desk.write("picture.parquet", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0");
    desk.write("cut.json", &model[..model.len() / 2]);
    desk.write("future.json", model.replacen(r#""version":2"#, r#""version":99"#, 1));
    for data in ["cut.parquet", "picture.parquet", "absent.csv"] {
        desk.check(&format!("train {data} --target y --out model.json"), 1, &[data]);
        desk.check(&format!("predict model.json data.csv {data} --out out.csv"), 1, &[data]);
    }
    for (model, word) in [
        ("cut.json", "truncated"),
        ("future.json", "version 99"),
        ("data.csv", "not a Paceline model"),
        ("saved.json", "paceline-checkpoint"),
    ] {
        desk.check(&format!("predict {model} parts --out out.csv"), 1, &[model, word]);
        desk.check(&format!("explain {model}"), 1, &[model, word]);
    }
}

#[test]
fn a_checkpoint_of_another_run() {
    let desk = desk();
    desk.write("other.csv", desk.read("data.csv").replacen("\n7,", "\n7,1", 1));
    let cases: &[Case<'_>] = &[
        ("other.csv --features x,z", 1, &["saved.json", "other data"]),
        (r#"data.csv --features x,z --where "id > 0""#, 1, &["other data"]),
        ("data.csv --features x", 1, &["other features"]),
        ("data.csv --features x,z --learning-rate 0.77", 1, &["--learning-rate", "0.77"]),
        ("data.csv --features x,z --seed 1", 1, &["--seed"]),
        ("data.csv --features x,z --learner forest", 1, &["--learner"]),
    ];
    check_training(&desk, "--target y --trees 4 --checkpoint saved.json --resume", cases);
}

#[test]
fn an_absent_device_is_never_replaced_by_the_cpu() {
    // No machine has this many cards, so the case is the same with a GPU and without.
    let desk = desk();
    for device in ["cuda:999", "rocm:999"] {
        desk.check(&format!("train data.csv --target y --out model.json --device {device}"), 1, &[]);
        desk.check(&format!("predict model.json data.csv --out out.csv --device {device}"), 1, &[]);
        desk.check(&format!("eval model.json data.csv --device {device}"), 1, &[]);
        desk.check(&format!("explain model.json data.csv --device {device}"), 2, &["CPU"]);
        desk.check(&format!("explain model.json --device {device}"), 2, &["--device"]);
    }
}

#[test]
fn outputs_never_replace_inputs() {
    let desk = desk();
    let before = desk.read("parts/0.csv");
    for line in [
        "train data.csv --target y --out data.csv",
        "train data.csv --target y --out new.json --trace new.json",
        "train data.csv --target y --trees 1 --continue-from model.json --checkpoint model.json --out new.json",
        "train data.csv --target y --trees 1 --continue-from model.json --trace model.json --out new.json",
        "predict model.json data.csv --out data.csv",
        "predict model.json parts --out parts/0.csv",
        "predict model.json parts/*.csv --out parts/0.csv",
    ] {
        desk.check(line, 2, &["choose another name"]);
    }
    assert_eq!(desk.read("parts/0.csv"), before);
    desk.check("train data.csv --target y --out absent/model.json", 1, &["absent"]);
    desk.check("explain model.json --trace trace.json", 2, &["--trace"]);
}

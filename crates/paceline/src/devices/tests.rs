//! Whole jobs on an emulated card, against the same jobs on the CPU.

use std::path::Path;

use paceline_gpu::{Emulation, Gpu};
use paceline_job::Context;
use paceline_job::devices::DeviceChoice;
use paceline_job::stored::shapes::{keep_shapes, with_kept_shapes};
use paceline_model::{Model, predict};
use paceline_table::Source;
use paceline_train::{Options, Training, train};
use paceline_tune::Search;

use super::{BenchJob, shapes};
use crate::{ErrorKind, Result};

fn card(memory: u64) -> Option<DeviceChoice> {
    let gpu = Gpu::emulated(Emulation { memory, ..Emulation::default() }).inspect_err(|error| {
        assert!(std::env::var_os("CI").is_none(), "{error}");
        eprintln!("skipped: {error}");
    });
    gpu.ok().map(DeviceChoice::Opened)
}

fn trips() -> Source {
    Source::files(&[Path::new(env!("CARGO_MANIFEST_DIR")).join("../../samples/trips.parquet")]).unwrap()
}

/// The trips are in order of time, so the filter leaves the last of three ranks with no rows.
fn fit(flags: &str, device: &DeviceChoice, ranks: usize) -> Result<Model> {
    let mut options = Options::default();
    let shared =
        [("where", "tpep_pickup_datetime < '2024-02-05'"), ("drop", "total_amount"), ("categorical", "PULocationID")];
    for (flag, text) in flags.split(' ').filter_map(|pair| pair.split_once('=')).chain(shared) {
        options.set(flag, text)?;
    }
    let training = Training { options, ..Training::new(trips(), "fare_amount") };
    Ok(train(
        &training,
        &Context { device: device.clone(), ranks: Some(ranks), threads: Some(2), ..Context::default() },
    )?
    .model)
}

fn predictions(model: &Model, device: &DeviceChoice) -> Vec<f64> {
    predict(model, &trips(), &Context { device: device.clone(), ..Context::default() }).unwrap().columns.remove(0)
}

#[test]
fn tree_models_have_the_same_bytes_on_one_card_and_on_three() {
    let Some(card) = card(1 << 30) else { return };
    for flags in [
        "trees=3 depth=5 holdout=0.2 row-sample=0.7 column-sample=0.6",
        "trees=2 leaves=12 loss=quantile quantile=0.8 weight=trip_distance offset=extra",
        "trees=2 learner=forest depth=12",
        "effort=quick leaves=4 learning-rate=0.9 patience=1 folds=2 metric=mae",
    ] {
        let expected = fit(flags, &DeviceChoice::Cpu, 1).unwrap();
        for ranks in [1, 3] {
            assert!(fit(flags, &card, ranks).unwrap().to_bytes() == expected.to_bytes(), "{flags} on {ranks}");
        }
        assert_eq!(predictions(&expected, &card), predictions(&expected, &DeviceChoice::Cpu));
    }
}

#[test]
fn linear_models_agree() {
    let Some(card) = card(1 << 30) else { return };
    for flags in ["learner=elastic-net alpha=0.05", "learner=descent epochs=8"] {
        let expected = predictions(&fit(flags, &DeviceChoice::Cpu, 1).unwrap(), &DeviceChoice::Cpu);
        let found = predictions(&fit(flags, &card, 3).unwrap(), &card);
        assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-6 * b.abs().max(1.0)), "{flags}");
    }
}

#[test]
fn a_card_that_is_too_small_says_how_much_is_needed() {
    let Some(card) = card(100_000) else { return };
    for flags in ["trees=1", "learner=descent"] {
        let error = fit(flags, &card, 1).unwrap_err();
        assert!(error.kind() == ErrorKind::Device && error.to_string().contains(" needed, "), "{error}");
    }
}

#[test]
fn a_card_is_calibrated_beside_the_cpu() {
    let Some(card) = card(1 << 30) else { return };
    let DeviceChoice::Opened(gpu) = &card else { unreachable!() };
    let plain = paceline_gpu::roofline::Loop::new(gpu, 3).unwrap();
    plain.send(&[0.0, 8.0, 5.0]).and_then(|()| plain.run(2, 2)).unwrap();
    assert_eq!(plain.values().unwrap(), [1.5, 3.5, 5.0]);

    let context = Context { device: card.clone(), threads: Some(1), ..Context::default() };
    let profile = crate::forecast::measure_machine(0.001, &mut Vec::new(), &context).unwrap();
    let rates = profile.of("cuda:0").next().unwrap();
    assert!(profile.flaw().is_none() && rates.transfer.is_some() && rates.phases.contains_key("histograms"));
}

#[test]
fn launch_shapes_are_searched_checked_against_the_cpu_and_kept() {
    let Some(DeviceChoice::Opened(gpu)) = card(1 << 30) else { return };
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("launch-shapes");
    for (trees, name) in [(Some(BenchJob::Squared), "histogram_threads"), (None, "descent_blocks")] {
        let context = Context { device: DeviceChoice::Opened(gpu.clone()), threads: Some(1), ..Context::default() };
        let (work, search) = (shapes::Work { trees, rows: 300, rounds: 1 }, Search { budget: 4, ..Search::default() });
        let (found, tuned) = shapes::tune(work, &search, &context).unwrap();
        assert!(
            found.trials.len() == 4 && found.trials.iter().all(|trial| trial.outcome.valid().is_some()),
            "{found:?}"
        );

        keep_shapes(&tuned.unwrap(), &cache).unwrap();
        let kept = with_kept_shapes(gpu.clone(), Some(&cache)).unwrap().shapes().named();
        assert!(kept.contains(&(name, found.best().unwrap().parameters[name].as_u64().unwrap() as u32)));
    }
    // A file of version 1, which every later release has to read.
    let stored = r#"{"format":"paceline-shapes","version":1,"card":"any","shapes":"routing_threads=64,gram_blocks=3"}"#;
    std::fs::write(keep_shapes(&gpu, &cache).unwrap(), stored).unwrap();
    assert_eq!(with_kept_shapes(gpu, Some(&cache)).unwrap().shapes().routing_threads, 64);
}

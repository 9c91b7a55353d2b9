//! The elastic net, end to end.

use std::sync::atomic::{AtomicUsize, Ordering};

use paceline_learn::linear::elastic_net::{Settings, fit};
use paceline_learn::linear::{Cpu, Error, Loss, Pooled, Term};
use paceline_learn::rows::{Batch, FeatureKind};
use paceline_runtime::random::Stream;
use paceline_runtime::{Alone, Cancel, Progress, Worker, with_threads};

use crate::naive::{Expanded, total_loss};
use crate::{KINDS, alone, alone_and_on_ranks, assert_alike, awkward_rows, source};

const LOSSES: [Loss; 2] = [Loss::Squared, Loss::Logistic];

#[test]
fn a_fixed_penalty_gives_the_twins_coefficients() {
    for loss in LOSSES {
        let rows = awkward_rows(500, loss);
        let twin = Expanded::new(&KINDS, &rows);
        for (alpha, l1_ratio, standardize) in
            [(0.02, 0.5, true), (0.01, 0.3, false), (0.05, 0.0, true), (0.03, 1.0, true), (9.0, 0.9, true)]
        {
            let settings = Settings { loss, alpha: Some(alpha), l1_ratio, standardize, ..Settings::default() };
            let found = alone(2, |worker| fit(worker, &Cpu, &source(&KINDS, &rows, 33), &settings)).unwrap();
            assert!(found.converged, "{settings:?}");
            assert_alike(&found.model, &twin.fit(&settings, rows.weights.as_ref().unwrap()), 1e-6);
        }
    }
}

#[test]
fn cross_validation_scores_each_row_by_the_other_folds() {
    for (loss, tolerance) in [(Loss::Squared, 1e-5), (Loss::Logistic, 1e-4)] {
        let rows = awkward_rows(400, loss);
        let (twin, weights) = (Expanded::new(&KINDS, &rows), rows.weights.as_ref().unwrap());
        let settings = Settings { loss, folds: 3, penalties: 7, path_ratio: 0.02, seed: 5, ..Settings::default() };
        let found = alone(2, |worker| fit(worker, &Cpu, &source(&KINDS, &rows, 150), &settings)).unwrap();
        assert!(
            found.path[0].nonzero == 0 && found.path[1].nonzero > 0 && found.path.iter().all(|point| point.converged)
        );
        for (index, point) in found.path.iter().enumerate() {
            let fixed = Settings { alpha: Some(point.alpha), ..settings.clone() };
            let mut expected = 0.0;
            for fold in 0..3 {
                let inside = |row: u64| Stream::new(5, 0, "folds").below(row, 3) == fold;
                let keep =
                    |side| (0..).zip(weights).map(|(row, w)| w * f64::from(inside(row) == side)).collect::<Vec<_>>();
                expected += total_loss(&twin.fit(&fixed, &keep(false)), loss, &rows, &keep(true));
            }
            let (total, whole) = (weights.iter().sum::<f64>(), twin.fit(&fixed, weights));
            assert!(
                (point.validation_loss.unwrap() * total / expected - 1.0).abs() < tolerance,
                "{point:?} {}",
                expected / total
            );
            assert!((point.training_loss * total / total_loss(&whole, loss, &rows, weights) - 1.0).abs() < tolerance);
            assert!(point.validation_loss >= found.path[found.chosen].validation_loss);
            if index == found.chosen {
                assert_alike(&found.model, &whole, 1e-6);
            }
        }
    }
}

#[test]
fn the_path_reaches_a_good_model_whatever_the_targets_units() {
    let plain = Batch { offsets: None, ..awkward_rows(500, Loss::Squared) };
    for l1_ratio in [0.0, 0.5, 1.0] {
        let error = |unit: f64| {
            let rows = Batch { targets: plain.targets.iter().map(|target| target * unit).collect(), ..plain.clone() };
            let settings = Settings { l1_ratio, ..Settings::default() };
            let found = alone(1, |worker| fit(worker, &Cpu, &source(&KINDS, &rows, 99), &settings)).unwrap();
            found.path[found.chosen].validation_loss.unwrap() / (unit * unit)
        };
        assert!([1e-6, 1e6].iter().all(|&unit| (error(unit) / error(1.0) - 1.0).abs() < 0.02), "{l1_ratio}");
    }
}

#[test]
fn threads_and_ranks_do_not_show() {
    for (loss, rows, penalties) in [(Loss::Squared, 80_000, 100), (Loss::Logistic, 40_000, 6)] {
        let settings = Settings { loss, penalties, ..Settings::default() };
        let (one, many) =
            alone_and_on_ranks(&awkward_rows(rows, loss), |worker, rows| fit(worker, &Cpu, rows, &settings));
        assert!(one.converged && one.chosen == many.chosen);
        assert_alike(&one.model, &many.model, 1e-7);
    }
}

#[test]
fn no_penalty_is_least_squares_even_with_redundant_columns() {
    for loss in LOSSES {
        let rows = awkward_rows(500, loss);
        let (settings, weights) =
            (Settings { loss, alpha: Some(0.0), ..Settings::default() }, rows.weights.as_ref().unwrap());
        let found = alone(1, |worker| fit(worker, &Cpu, &source(&KINDS, &rows, 99), &settings)).unwrap();
        let expected = total_loss(&Expanded::new(&KINDS, &rows).fit(&settings, weights), loss, &rows, weights);
        assert!(found.converged && (total_loss(&found.model, loss, &rows, weights) / expected - 1.0).abs() < 1e-10);
        assert!(found.model.terms[2].of(0.0).abs() < 2.0, "{:?}", found.model);
        let hurried = Settings { max_sweeps: 1, ..settings };
        assert!(!alone(1, |worker| fit(worker, &Cpu, &source(&KINDS, &rows, 99), &hurried)).unwrap().converged);
    }
}

#[test]
fn the_rarest_levels_share_a_coefficient() {
    // Levels 3 and 7 are common, and the other rows each have a level of their own.
    let codes: Vec<f64> = (0..900).map(|row| [3.0, 7.0, f64::from(row + 10)][row as usize % 3]).collect();
    let targets = (0..900).map(|row| [1.0, 5.0, 2.0][row % 3]).collect();
    let rows = source(
        &[FeatureKind::Category { levels: 100_000 }],
        &Batch { features: vec![codes], targets, ..Batch::default() },
        100,
    );
    let settings = Settings { alpha: Some(1e-9), max_levels: 50, ..Settings::default() };
    let found = alone(2, |worker| fit(worker, &Cpu, &rows, &settings)).unwrap();
    assert_eq!(found.pooled, [Pooled { feature: 0, levels: 99_998 }]);
    let mut scores = [0.0; 4];
    found.model.score(&[vec![3.0, 7.0, 99_999.0, f64::NAN]], &mut scores).unwrap();
    assert!(scores.iter().zip([1.0, 5.0, 2.0, 8.0 / 3.0]).all(|(a, b)| (a - b).abs() < 1e-6), "{scores:?}");
}

#[test]
fn a_constant_target_or_no_features_give_an_intercept() {
    let rows = Batch { features: vec![(0..50).map(f64::from).collect()], targets: vec![0.3; 50], ..Batch::default() };
    let found = alone(1, |worker| fit(worker, &Cpu, &source(&KINDS[..1], &rows, 9), &Settings::default())).unwrap();
    assert!(found.converged && found.model.intercept == 0.3);
    assert_eq!(found.model.terms, [Term::Number { slope: 0.0, mean: 24.5 }]);
    let rows = source(&[], &Batch { targets: [0.0, 1.0, 1.0, 1.0].repeat(9), ..Batch::default() }, 9);
    for (loss, expected) in [(Loss::Squared, 0.75), (Loss::Logistic, 3f64.ln())] {
        let found = alone(1, |worker| fit(worker, &Cpu, &rows, &Settings { loss, ..Settings::default() })).unwrap();
        assert!((found.model.intercept - expected).abs() < 1e-12);
    }
}

#[test]
fn bad_rows_and_settings_are_named() {
    for loss in LOSSES {
        let refusal = |change: &dyn Fn(&mut Batch, &mut Settings)| {
            let (mut rows, mut settings) = (awkward_rows(300, loss), Settings { loss, ..Settings::default() });
            change(&mut rows, &mut settings);
            alone(2, |worker| fit(worker, &Cpu, &source(&KINDS, &rows, 70), &settings)).unwrap_err()
        };
        let says = |change: &dyn Fn(&mut Batch, &mut Settings), words| {
            assert!(refusal(change).to_string().contains(words), "{words}")
        };
        assert!(matches!(
            refusal(&|rows, _| rows.features[3][222] = f64::INFINITY),
            Error::Infinite { feature: 3, row: 222 }
        ));
        assert!(matches!(refusal(&|rows, _| rows.features[3][100..].fill(1e200)), Error::TooLarge { feature: 3 }));
        says(&|rows, _| rows.weights = Some(vec![0.0; 300]), "no rows");
        says(&|rows, _| *rows = rows.slice(0..0), "no rows");
        says(&|_, settings| settings.l1_ratio = f64::NAN, "--l1-ratio");
        says(&|_, settings| settings.alpha = Some(-1.0), "--alpha");
        says(&|_, settings| settings.folds = 1, "--folds");
        if loss == Loss::Logistic {
            says(&|rows, _| rows.targets[5] = 2.0, "one is 2");
            says(&|rows, _| rows.targets.fill(1.0), "both classes");
        } else {
            says(&|rows, _| *rows = Batch { weights: None, ..rows.slice(0..1) }, "too few rows");
        }
    }
}

#[test]
fn it_is_traced_and_can_be_cancelled_midway() {
    for loss in LOSSES {
        let (rows, settings) = (source(&KINDS, &awkward_rows(300, loss), 70), Settings { loss, ..Settings::default() });
        let (cancel, reports) = (Cancel::default(), AtomicUsize::new(0));
        let watch = |progress: Progress| {
            if progress.stage == "path" && reports.fetch_add(1, Ordering::Relaxed) == 10 {
                cancel.cancel();
            }
        };
        let worker = Worker::new(&Alone, cancel.clone()).with_progress(&watch);
        assert_eq!(
            with_threads(1, || fit(&worker, &Cpu, &rows, &settings)).unwrap().unwrap_err().to_string(),
            "interrupted"
        );
        assert_eq!(reports.load(Ordering::Relaxed), 11);
        assert!(worker.trace().iter().any(|step| step.phase == "gram" && step.cost.operations > 0));
    }
}

//! Gradient descent, end to end.

use std::process::Command;

use paceline_learn::linear::descent::{Settings, fit};
use paceline_learn::linear::{Cpu, Error, Loss, Term, elastic_net};
use paceline_learn::rows::{Batch, FeatureKind};

use crate::naive::{Expanded, total_loss};
use crate::{KINDS, alone, alone_and_on_ranks, assert_alike, awkward_rows, source};

#[test]
fn every_way_of_stepping_reaches_the_twins_minimum() {
    for loss in [Loss::Squared, Loss::Logistic] {
        let rows = awkward_rows(600, loss);
        let weights = rows.weights.as_ref().unwrap();
        let ridge = elastic_net::Settings { loss, alpha: Some(0.02), l1_ratio: 0.0, ..Default::default() };
        let expected = Expanded::new(&KINDS, &rows).fit(&ridge, weights);
        let base = Settings { loss, l2: 0.02, tolerance: 1e-10, ..Settings::default() };
        for (step_size, momentum, batch_rows) in [
            (None, None, None),
            (None, Some(0.0), None),
            (Some(0.3), Some(0.8), None),
            (None, None, Some(32)),
            (Some(0.02), Some(0.5), Some(10)),
        ] {
            let settings = Settings { step_size, momentum, batch_rows, ..base.clone() };
            let found = alone(2, |worker| fit(worker, &Cpu, &source(&KINDS, &rows, 77), &settings)).unwrap();
            assert!(found.converged && found.curve.len() == found.epochs + 1, "{settings:?}");
            assert_alike(&found.model, &expected, 1e-6);
            let last = total_loss(&found.model, loss, &rows, weights) / weights.iter().sum::<f64>();
            assert!((found.curve[found.epochs] / last - 1.0).abs() < 1e-8 && last < found.curve[0]);
        }
    }
}

#[test]
fn threads_and_ranks_do_not_show_even_before_it_converges() {
    for (loss, batch_rows, max_epochs) in
        [(Loss::Squared, None, None), (Loss::Logistic, None, Some(15)), (Loss::Logistic, Some(999), Some(4))]
    {
        let settings = Settings { loss, batch_rows, max_epochs, ..Settings::default() };
        let (one, many) =
            alone_and_on_ranks(&awkward_rows(20_000, loss), |worker, rows| fit(worker, &Cpu, rows, &settings));
        assert_eq!(one.converged, max_epochs.is_none());
        assert_alike(&one.model, &many.model, 1e-7);
    }
}

#[test]
fn too_long_a_step_is_an_error_that_says_so() {
    for (loss, batch_rows) in [(Loss::Squared, None), (Loss::Squared, Some(20)), (Loss::Logistic, None)] {
        let settings =
            Settings { loss, batch_rows, step_size: Some(60.0), max_epochs: Some(300), ..Settings::default() };
        let error =
            alone(1, |worker| fit(worker, &Cpu, &source(&KINDS, &awkward_rows(300, loss), 77), &settings)).unwrap_err();
        assert!(error.to_string().contains("diverged with a step size of 60"), "{error}");
        assert!(matches!(error, Error::Learn(paceline_learn::Error::Diverged(_))));
    }
}

#[test]
fn separable_classes_never_count_as_converged() {
    let (values, targets) = (0..40).map(|row| (f64::from(row), f64::from(row > 15))).unzip();
    let rows = source(&KINDS[..1], &Batch { features: vec![values], targets, ..Batch::default() }, 40);
    let settings = Settings { loss: Loss::Logistic, ..Settings::default() };
    let found = alone(1, |worker| fit(worker, &Cpu, &rows, &settings)).unwrap();
    assert!(!found.converged && found.curve[found.epochs] < 0.01);
    let settings = elastic_net::Settings { loss: Loss::Logistic, alpha: Some(0.0), ..Default::default() };
    assert!(!alone(1, |worker| elastic_net::fit(worker, &Cpu, &rows, &settings)).unwrap().converged);
}

#[test]
fn it_finds_the_least_squares_line_of_the_craters() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data/craters/marscrater_pds.csv.gz");
    let Some(unpacked) =
        Command::new("gzip").args(["-dc", file]).output().ok().filter(|output| output.status.success())
    else {
        assert!(std::env::var_os("CI").is_none(), "{file} could not be read");
        return eprintln!("skipped: {file} could not be read");
    };
    let text = String::from_utf8_lossy(&unpacked.stdout);
    let field = |line: &str, at| line.split(',').nth(at).unwrap().parse::<f64>().unwrap();
    let craters: Vec<_> =
        text.lines().skip(1).map(|line| (field(line, 4), field(line, 5))).filter(|crater| crater.1 > 0.0).collect();
    let line = |scale: fn(f64) -> f64| {
        let (diameters, targets) = craters.iter().map(|&(diameter, depth)| (scale(diameter), scale(depth))).unzip();
        let rows =
            source(&[FeatureKind::Number], &Batch { features: vec![diameters], targets, ..Batch::default() }, 8192);
        let found = alone(2, |worker| fit(worker, &Cpu, &rows, &Settings::default())).unwrap();
        let (true, Term::Number { slope, .. }) = (found.converged, &found.model.terms[0]) else { panic!("{found:?}") };
        (found.model.intercept, *slope)
    };
    let ((intercept, slope), (_, power)) = (line(|value| value), line(f64::ln));
    for (found, expected) in [(intercept, 0.255_282), (slope, 0.011_231_4), (power, 0.553_564)] {
        assert!((found / expected - 1.0).abs() < 1e-5, "{found}");
    }
}

//! The linear learners against a naive twin that expands every column and works row by row.

mod descent;
mod elastic_net;
mod kernels;
mod naive;

use paceline_learn::linear::{LinearModel, Loss, Result, Term};
use paceline_learn::rows::{Batch, FeatureKind, InMemory};
use paceline_runtime::random::Stream;
use paceline_runtime::{Cancel, Worker, run_ranks, with_threads};

use FeatureKind::{Category, Number};

/// A timestamp, a number that is missing at first and now and then, a category with gaps and an unused level, a number
/// that follows the first, a constant, a second category, a number that is always missing, and a tiny one with gaps.
const KINDS: [FeatureKind; 8] =
    [Number, Number, Category { levels: 5 }, Number, Number, Category { levels: 3 }, Number, Number];

/// Weighted rows with offsets, of every awkward kind at once.
fn awkward_rows(rows: u64, loss: Loss) -> Batch {
    let mut batch = Batch { features: vec![Vec::new(); KINDS.len()], ..Batch::default() };
    let (mut weights, mut offsets) = (Vec::new(), Vec::new());
    for row in 0..rows {
        let draw = Stream::new(7, row, "test");
        let (a, b, c, tiny) = (draw.bell(0), draw.bell(1), draw.bell(2), draw.bell(3));
        let (first, second) = (draw.below(4, 4) as f64, draw.below(5, 3) as f64);
        let gappy = |index, value| if draw.uniform(index) < 0.15 { f64::NAN } else { value };
        let late = if row < 40 { f64::NAN } else { gappy(6, 3.0 + b) };
        let values =
            [1.7e9 + 1e3 * a, late, gappy(7, first), a + 0.5 * c, 0.1, second, f64::NAN, gappy(8, 1e-3 * tiny)];
        batch.features.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
        offsets.push(0.3 * draw.bell(9));
        let score = 0.4 + a - 0.7 * b + [0.0, 0.8, -0.5, 0.1][first as usize] + 0.2 * tiny + offsets[row as usize];
        batch.targets.push(match loss {
            Loss::Squared => 50.0 + score + draw.bell(10),
            Loss::Logistic => f64::from(draw.uniform(10) < 1.0 / (1.0 + (-score).exp())),
        });
        weights.push(draw.below(11, 8) as f64 / 2.0);
    }
    Batch { weights: Some(weights), offsets: Some(offsets), ..batch }
}

fn source(kinds: &[FeatureKind], rows: &Batch, part_rows: usize) -> InMemory {
    let parts = (0..rows.rows()).step_by(part_rows).map(|first| rows.slice(first..rows.rows().min(first + part_rows)));
    InMemory { kinds: kinds.to_vec(), batches: parts.collect() }
}

fn alone<T: Send>(threads: usize, job: impl FnOnce(&Worker) -> T + Send) -> T {
    with_threads(threads, || job(&Worker::alone())).unwrap()
}

/// Fits on one and three threads, which must give the same bits, and on four ranks of which the first is empty.
fn alone_and_on_ranks<T: Send + PartialEq + std::fmt::Debug>(
    rows: &Batch,
    fit: impl Fn(&Worker, &InMemory) -> Result<T> + Sync,
) -> (T, T) {
    let [one, three] = [1, 3].map(|threads| alone(threads, |worker| fit(worker, &source(&KINDS, rows, 5000)).unwrap()));
    assert_eq!(one, three);
    let ends = [0, 0, 30, rows.rows() / 3, rows.rows()];
    let on_ranks = run_ranks(4, |ranks| {
        let share = source(&KINDS, &rows.slice(ends[ranks.rank()]..ends[ranks.rank() + 1]), 777);
        with_threads(1, || fit(&Worker::new(ranks, Cancel::default()), &share)).unwrap()
    });
    let mut on_ranks = on_ranks.unwrap();
    assert!(on_ranks.iter().all(|found| *found == on_ranks[0]));
    (one, on_ranks.remove(0))
}

/// Each coefficient must agree to `tolerance`, relative to its own size unless that is close to zero.
#[track_caller]
fn assert_alike(a: &LinearModel, b: &LinearModel, tolerance: f64) {
    let near = |a: f64, b: f64, size: f64| (a - b).abs() <= tolerance * size.max(a.abs());
    assert!(near(a.intercept, b.intercept, 1.0), "{a:?}\n{b:?}");
    for pair in a.terms.iter().zip(&b.terms) {
        let alike = match pair {
            (Term::Number { slope, mean }, Term::Number { slope: s, mean: m }) => {
                near(*slope, *s, 1e-4) && near(*mean, *m, 1e-6)
            }
            (Term::Category { levels, missing, .. }, Term::Category { levels: l, missing: m, .. }) => {
                near(*missing, *m, 0.1) && levels.iter().zip(l).all(|(a, b)| near(*a, *b, 0.1))
            }
            _ => false,
        };
        assert!(alike, "{pair:?}");
    }
}

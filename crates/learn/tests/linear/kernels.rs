//! The CPU's kernels, one at a time.

use paceline_learn::linear::{Cpu, Error, LinearDevice, LinearModel, Loss, Matrix, RowBlock, TILE, Term};
use paceline_runtime::random::Stream;

use crate::alone;
use crate::naive::derivatives;

#[test]
fn the_gram_matrix_is_every_dot_product() {
    let value = |row: usize, column: usize| Stream::new(0, row as u64, "test").bell(column as u64);
    for panels in 1..6 {
        let (mut block, width) = (RowBlock::new(panels, 50), 4 * panels);
        block.set_rows(37);
        for (row, column) in (0..37).flat_map(|row| (0..width).map(move |column| (row, column))) {
            block.panel_mut(column / 4)[row][column % 4] = value(row, column);
        }
        let mut gram = vec![1.0; width * width];
        Cpu.add_gram(&block, &mut gram).unwrap();
        // The same operations in the same order, so vector instructions must not change a bit.
        for (i, j) in (0..width).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            assert_eq!(gram[i * width + j], 1.0 + (0..37).map(|row| value(row, i) * value(row, j)).sum::<f64>());
        }
    }
}

#[test]
fn a_pass_sums_the_rows_in_its_range() {
    for (numbers, loss, rows) in
        [(0, Loss::Logistic, 3..9), (1, Loss::Squared, 0..30_001), (37, Loss::Logistic, 21..4000)]
    {
        let matrix = Matrix::random(rows.end + 20, numbers, 2, 0).weighted_and_offset();
        let coefficients: Vec<f64> = (0..1 + numbers + matrix.indicators).map(|at| (at as f64).sin() / 3.0).collect();
        let mut expected = vec![0.0; 2 + coefficients.len()];
        for (tile, lane) in rows.clone().map(|row| (row / TILE, row % TILE)) {
            let mut row = vec![1.0];
            row.extend(matrix.tile(tile).iter().map(|column| column[lane]));
            row.resize(coefficients.len(), 0.0);
            matrix.tile_codes(tile).iter().for_each(|codes| row[1 + numbers + codes[lane] as usize] = 1.0);
            let score = row.iter().zip(&coefficients).map(|(x, b)| x * b).sum::<f64>()
                + matrix.offsets.as_ref().unwrap()[tile][lane];
            let [value, slope, bend] = derivatives(loss, score, matrix.targets[tile][lane]);
            let terms = [value, bend].into_iter().chain(row.iter().map(|x| x * slope));
            expected
                .iter_mut()
                .zip(terms)
                .for_each(|(sum, term)| *sum += matrix.weights.as_ref().unwrap()[tile][lane] * term);
        }
        let found = alone(2, |_| Cpu.hold(&matrix).unwrap().pass(rows.clone(), loss, &coefficients).unwrap());
        assert!(
            found.0.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-12 * expected[0]),
            "{found:?} {expected:?}"
        );
    }
}

#[test]
fn scores_are_the_expected_score_plus_the_contributions() {
    let terms = vec![
        Term::Number { slope: 0.0, mean: 1.0 },
        Term::Number { slope: 2.0, mean: 3.0 },
        Term::Category { levels: vec![10.0, 20.0], missing: 40.0, mean: 15.0 },
    ];
    let (model, mut scores) = (LinearModel { intercept: 0.5, terms }, [0.0; 4]);
    let mut columns = [vec![f64::INFINITY; 4], vec![1.0, f64::NAN, -1.0, 0.0], vec![1.0, 0.0, f64::NAN, 2.0]];
    model.score(&columns, &mut scores).unwrap();
    assert_eq!((scores, model.expected_score()), ([22.5, 16.5, 38.5, 40.5], 21.5));
    assert_eq!(model.contributions(&columns).unwrap(), [[0.0; 4], [-4.0, 0.0, -8.0, -6.0], [5.0, -5.0, 25.0, 25.0]]);
    columns[1][2] = f64::NEG_INFINITY;
    assert!(matches!(model.score(&columns, &mut scores), Err(Error::Infinite { feature: 1, row: 2 })));
    assert!(matches!(model.contributions(&columns), Err(Error::Infinite { feature: 1, row: 2 })));
}

//! Comparing a device's linear kernels with the CPU's.

use paceline_learn::Result;
use paceline_learn::linear::{Cpu, LinearDevice, LinearModel, Loss, Matrix, PANEL, RowBlock, Term};
use paceline_runtime::random::Stream;

/// How one kernel compared.
#[derive(Debug, Clone, PartialEq)]
pub struct Check {
    /// The kernel.
    pub name: &'static str,
    /// Its largest difference from the CPU, relative to the largest value. Infinite if it gave a NaN.
    pub error: f64,
    /// Whether that is no more than rounding explains.
    pub passed: bool,
}

/// Runs each kernel on small seeded inputs of awkward sizes. Call it on a job's threads.
pub fn check(device: &dyn LinearDevice) -> Result<Vec<Check>> {
    let checks = [
        ("Gram matrix", gram(device)?, 1e-12),
        ("descent step", pass(device)?, 1e-12),
        ("linear scores", score(device)?, 0.0),
    ];
    Ok(checks.map(|(name, error, allowed)| Check { name, error, passed: error <= allowed }).into())
}

fn difference(found: &[f64], expected: &[f64]) -> f64 {
    let size = expected.iter().fold(f64::MIN_POSITIVE, |size, value| value.abs().max(size));
    let errors = found.iter().zip(expected).map(|(found, expected)| (found - expected).abs() / size);
    errors.fold(0.0, |worst, error| if error.is_nan() { f64::INFINITY } else { error.max(worst) })
}

fn gram(device: &dyn LinearDevice) -> Result<f64> {
    let mut worst = 0f64;
    for (panels, rows) in [(1, 1), (5, 700), (35, 90)] {
        let (mut block, width) = (RowBlock::new(panels, rows + 3), panels * PANEL);
        block.set_rows(rows);
        for panel in 0..panels {
            let stream = Stream::new(0, panel as u64, "check");
            (0..).zip(block.panel_mut(panel).as_flattened_mut()).for_each(|(at, value)| *value = stream.bell(at));
        }
        let lower = |device: &dyn LinearDevice| {
            let mut gram = vec![1.0; width * width];
            device.add_gram(&block, &mut gram)?;
            Result::Ok((0..width).flat_map(|i| gram[i * width..][..=i].to_vec()).collect::<Vec<_>>())
        };
        worst = worst.max(difference(&lower(device)?, &lower(&Cpu)?));
    }
    Ok(worst)
}

fn pass(device: &dyn LinearDevice) -> Result<f64> {
    let mut worst = 0f64;
    // One for each kernel, and for teams of one thread, of part of a warp, of several warps and of a block.
    let shapes = [
        (600, 0, 2),
        (9001, 1, 0),
        (3000, 3, 1),
        (1500, 7, 3),
        (700, 18, 3),
        (150, 1000, 1),
        (40, 4096, 0),
        (30, 8300, 2),
    ];
    for (rows, numbers, categories) in shapes {
        let plain = Matrix::random(rows, numbers, categories, 0);
        let matrix = if categories > 0 { plain.weighted_and_offset() } else { plain };
        let (stream, size) = (Stream::new(0, 0, "check"), 1.0 / (1.0 + numbers as f64).sqrt());
        let coefficients: Vec<f64> =
            (0..=numbers + matrix.indicators).map(|at| size * stream.bell(at as u64)).collect();
        let (mut ours, mut theirs) = (device.hold(&matrix)?, Cpu.hold(&matrix)?);
        for (range, loss) in [(0..rows, Loss::Squared), (rows / 7..rows - 5, Loss::Logistic)] {
            let (found, expected) =
                (ours.pass(range.clone(), loss, &coefficients)?, theirs.pass(range, loss, &coefficients)?);
            worst = worst.max(difference(&found.0, &expected.0));
        }
    }
    Ok(worst)
}

fn score(device: &dyn LinearDevice) -> Result<f64> {
    const ROWS: u64 = 5001;
    let terms = vec![
        Term::Number { slope: 0.3, mean: 1.7 },
        Term::Category { levels: vec![0.1, -0.7, 1.9], missing: 0.4, mean: 0.0 },
        Term::Number { slope: 0.0, mean: 0.0 },
        Term::Category { levels: vec![2.3, -1.1], missing: -0.2, mean: 0.0 },
        Term::Number { slope: -1.3, mean: -0.9 },
    ];
    let column = |feature: u64| {
        let stream = Stream::new(0, feature, "check");
        let value = |row| match feature {
            _ if stream.below(ROWS + row, 10) == 0 => f64::NAN,
            1 | 3 => stream.below(row, 5) as f64 - 1.0,
            2 => f64::INFINITY,
            _ => stream.bell(row),
        };
        (0..ROWS).map(value).collect()
    };
    let (model, columns) = (LinearModel { intercept: 0.1, terms }, [0, 1, 2, 3, 4].map(column));
    let (mut found, mut expected) = (vec![f64::NAN; ROWS as usize], vec![0.0; ROWS as usize]);
    device.score(&model, &columns, &mut found)?;
    Cpu.score(&model, &columns, &mut expected)?;
    Ok(difference(&found, &expected))
}

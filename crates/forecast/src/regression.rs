//! Least squares with a handful of terms, and the statistics that go with it.

/// An ordinary least-squares fit.
#[derive(Debug, Clone)]
pub struct Fit {
    pub coefficients: Vec<f64>,
    /// The sum of squared residuals.
    pub residual: f64,
    /// The inverse of XᵀX.
    inverse: Vec<Vec<f64>>,
}

impl Fit {
    /// `None` if the rows do not tell the terms apart.
    pub fn new(rows: &[Vec<f64>], targets: &[f64]) -> Option<Self> {
        let terms = rows.first()?.len();
        let product = |a: usize, b: usize| rows.iter().map(|row| row[a] * row[b]).sum::<f64>();
        // Terms differ by many orders of magnitude, so the matrix is inverted with a unit diagonal.
        let norms: Vec<f64> = (0..terms).map(|term| product(term, term).sqrt()).collect();
        let mut inverse: Vec<Vec<f64>> =
            (0..terms).map(|a| (0..terms).map(|b| product(a, b) / norms[a] / norms[b]).collect()).collect();
        for k in 0..terms {
            let pivot = Some(std::mem::replace(&mut inverse[k][k], 1.0)).filter(|pivot| *pivot > 1e-12)?;
            inverse[k].iter_mut().for_each(|entry| *entry /= pivot);
            let pivot_row = inverse[k].clone();
            for (_, row) in inverse.iter_mut().enumerate().filter(|(index, _)| *index != k) {
                let factor = std::mem::take(&mut row[k]);
                row.iter_mut().zip(&pivot_row).for_each(|(entry, other)| *entry -= factor * other);
            }
        }
        for (row, scale) in inverse.iter_mut().zip(&norms) {
            row.iter_mut().zip(&norms).for_each(|(entry, other)| *entry /= scale * other);
        }
        let moments: Vec<f64> = (0..terms).map(|a| rows.iter().zip(targets).map(|(row, y)| row[a] * y).sum()).collect();
        let coefficients: Vec<f64> = inverse.iter().map(|row| dot(row, &moments)).collect();
        let residual = rows.iter().zip(targets).map(|(row, y)| (dot(row, &coefficients) - y).powi(2)).sum();
        Some(Self { coefficients, residual, inverse })
    }

    /// The intercept and slope of a line through points.
    pub fn line(points: impl Iterator<Item = (f64, f64)>) -> Option<(f64, f64)> {
        let (rows, targets): (Vec<_>, Vec<_>) = points.map(|(x, y)| (vec![1.0, x], y)).unzip();
        Self::new(&rows, &targets).map(|fit| (fit.coefficients[0], fit.coefficients[1]))
    }

    pub fn at(&self, row: &[f64]) -> f64 {
        dot(row, &self.coefficients)
    }

    /// The lower triangle that turns independent normal numbers into errors of the coefficients, for unit noise.
    pub fn scatter(&self) -> Vec<Vec<f64>> {
        let mut rows: Vec<Vec<f64>> = Vec::new();
        for (index, covariances) in self.inverse.iter().enumerate() {
            let mut row = Vec::new();
            for (earlier, covariance) in rows.iter().zip(covariances) {
                row.push((covariance - dot(&row, earlier)) / earlier[row.len()]);
            }
            row.push((covariances[index] - dot(&row, &row)).sqrt());
            rows.push(row);
        }
        rows
    }

    /// The variance of [`at`](Self::at), in units of one observation's.
    pub fn leverage(&self, row: &[f64]) -> f64 {
        self.inverse.iter().zip(row).map(|(inverse, x)| x * dot(inverse, row)).sum::<f64>().max(0.0)
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The median of at least one value.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// The half-width of a 90% interval in standard errors: Student's t at 0.95.
pub fn student(freedom: usize) -> f64 {
    let f = freedom as f64;
    match freedom {
        0 | 1 => 6.314,
        2 => 2.920,
        _ => 1.6449 + 1.5238 / f + 1.4202 / (f * f) + 1.1 / (f * f * f),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn students_t_matches_the_tables() {
        for (freedom, published) in [(3, 2.353), (5, 2.015), (10, 1.812), (30, 1.697)] {
            assert!((student(freedom) - published).abs() < 0.003, "{freedom}");
        }
    }

    #[test]
    fn a_line_and_its_leverage_match_the_closed_forms() {
        let fit = Fit::new(&[vec![1.0, 1.0], vec![1.0, 2.0], vec![1.0, 3.0]], &[1.0, 2.0, 6.0]).unwrap();
        let found = [fit.coefficients[0], fit.coefficients[1], fit.residual, fit.leverage(&[1.0, 4.0])];
        assert!(found.iter().zip([-2.0, 2.5, 1.5, 1.0 / 3.0 + 2.0]).all(|(a, b)| (a - b).abs() < 1e-9), "{found:?}");
        assert!(Fit::line([(2.0, 1.0), (2.0, 3.0)].into_iter()).is_none());
    }
}

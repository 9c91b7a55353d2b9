//! A Gaussian process with a Matérn 5/2 kernel and a length scale for each input.

use paceline_runtime::math::{exp, ln};

const ROOT_5: f64 = 2.236_067_977_499_79;
const FITTING_STEPS: usize = 16;

/// The mean and deviation of a length scale's logarithm, among three inputs. Distances grow with the root of their
/// number, and so does the mean.
const SCALE_PRIOR: (f64, f64) = (0.2, 0.8);
/// The same for the variances.
const SIGNAL_PRIOR: (f64, f64) = (0.0, 1.0);
const NOISE_PRIOR: (f64, f64) = (-4.5, 1.5);

/// One input at every observation.
pub struct Input {
    pub values: Vec<f64>,
    /// Whether its values are names, which are equal or else one apart.
    pub is_nominal: bool,
}

/// A process fitted to targets of about unit variance.
pub struct Process {
    inputs: Vec<Input>,
    /// The logarithms of the length scales, then of the signal's and the noise's variance.
    logarithms: Vec<f64>,
    /// The inverse of the covariance's Cholesky factor, by rows, each as long as its index plus one.
    whitening: Vec<Vec<f64>>,
    /// The inverse covariance times the targets.
    weights: Vec<f64>,
}

impl Input {
    fn squared_distance(&self, a: f64, b: f64) -> f64 {
        if self.is_nominal { f64::from(a != b) } else { (a - b) * (a - b) }
    }
}

impl Process {
    /// Climbs the posterior of the hyperparameters by sign-based steps, which need no line search. A few dozen
    /// observations cannot pin them down, so their priors matter.
    pub fn fit(inputs: Vec<Input>, targets: &[f64]) -> Self {
        let scales = inputs.iter().map(|_| (SCALE_PRIOR.0 + ln(inputs.len() as f64 / 3.0) / 2.0, SCALE_PRIOR.1));
        let priors: Vec<(f64, f64)> = scales.chain([SIGNAL_PRIOR, NOISE_PRIOR]).collect();
        let logarithms = priors.iter().map(|(mean, _)| *mean).collect();
        let mut process = Self { inputs, logarithms, whitening: Vec::new(), weights: Vec::new() };
        let mut moves = vec![(0.4_f64, 0.0); priors.len()];
        for _ in 0..FITTING_STEPS {
            let pairs = process.condition(targets);
            let slopes = process.slopes(&pairs);
            for (index, (step, last)) in moves.iter_mut().enumerate() {
                let (logarithm, (mean, deviation)) = (&mut process.logarithms[index], priors[index]);
                let slope = slopes[index] - (*logarithm - mean) / (deviation * deviation);
                *step *= if slope * *last < 0.0 { 0.5 } else { 1.15 };
                (*logarithm, *last) = ((*logarithm + step.copysign(slope)).clamp(-11.0, 4.0), slope);
            }
        }
        process.condition(targets);
        process
    }

    /// Doubts its own reach: no length scale is more than `most`.
    pub fn shorten(&mut self, most: f64, targets: &[f64]) {
        let count = self.inputs.len();
        self.logarithms[..count].iter_mut().for_each(|logarithm| *logarithm = logarithm.min(ln(most)));
        self.condition(targets);
    }

    /// Adds observations under the present hyperparameters. `targets` has those of the old ones too.
    pub fn extend(&mut self, points: &[Vec<f64>], targets: &[f64]) {
        for (index, input) in self.inputs.iter_mut().enumerate() {
            input.values.extend(points.iter().map(|point| point[index]));
        }
        self.condition(targets);
    }

    /// The variance of an observation about the function itself.
    pub fn noise(&self) -> f64 {
        self.variances().1
    }

    /// The mean and the standard deviation of a new observation.
    pub fn predict(&self, point: &[f64]) -> (f64, f64) {
        let (signal, noise) = self.variances();
        let mut covariances = self.squared_distances(point.iter().copied(), self.weights.len());
        covariances.iter_mut().for_each(|entry| *entry = signal * matern(*entry).0);
        let explained: f64 = self.whitening.iter().map(|row| dot(row, &covariances).powi(2)).sum();
        (dot(&self.weights, &covariances), (signal - explained + noise).max(1e-12).sqrt())
    }

    fn variances(&self) -> (f64, f64) {
        (exp(self.logarithms[self.inputs.len()]), exp(self.logarithms[self.inputs.len() + 1]))
    }

    /// From a point to each of the first `count` observations, in length scales.
    fn squared_distances(&self, point: impl Iterator<Item = f64>, count: usize) -> Vec<f64> {
        let mut sums = vec![0.0; count];
        for ((input, coordinate), logarithm) in self.inputs.iter().zip(point).zip(&self.logarithms) {
            let weight = exp(-2.0 * logarithm);
            sums.iter_mut()
                .zip(&input.values)
                .for_each(|(sum, &other)| *sum += weight * input.squared_distance(coordinate, other));
        }
        sums
    }

    /// Takes in the targets under the present hyperparameters, and returns the kernel of each pair below the diagonal.
    fn condition(&mut self, targets: &[f64]) -> Vec<Vec<(f64, f64)>> {
        let ((signal, noise), mut pairs) = (self.variances(), Vec::new());
        self.whitening.clear();
        self.weights = vec![0.0; targets.len()];
        for index in 0..targets.len() {
            let distances = self.squared_distances(self.inputs.iter().map(|input| input.values[index]), index);
            let kernels: Vec<(f64, f64)> = distances.into_iter().map(matern).collect();
            let covariances: Vec<f64> = kernels.iter().map(|(kernel, _)| signal * kernel).collect();
            // The factor's new row is W k, and the inverse's is minus that times W, over the new diagonal.
            let (mut row, mut left) = (vec![0.0; index + 1], signal + noise);
            for earlier in &self.whitening {
                let factor = dot(earlier, &covariances);
                left -= factor * factor;
                add_scaled(&mut row, -factor, earlier);
            }
            row[index] = 1.0;
            let diagonal = left.max(noise).sqrt();
            row.iter_mut().for_each(|entry| *entry /= diagonal);
            add_scaled(&mut self.weights, dot(&row, targets), &row);
            self.whitening.push(row);
            pairs.push(kernels);
        }
        pairs
    }

    /// The slope of the log likelihood in each logarithm: half the trace of (w wᵀ - K⁻¹) times K's own slope.
    fn slopes(&self, pairs: &[Vec<(f64, f64)>]) -> Vec<f64> {
        let ((signal, noise), count) = (self.variances(), self.inputs.len());
        let mut slopes = vec![0.0; count + 2];
        for (index, kernels) in pairs.iter().enumerate() {
            let mut surprise: Vec<f64> =
                self.weights[..=index].iter().map(|other| self.weights[index] * other).collect();
            self.whitening[index..].iter().for_each(|row| add_scaled(&mut surprise, -row[index], row));
            slopes[count] +=
                signal * (surprise[index] / 2.0 + surprise.iter().zip(kernels).map(|(a, b)| a * b.0).sum::<f64>());
            slopes[count + 1] += noise * surprise[index] / 2.0;
            let pulls: Vec<f64> =
                surprise.iter().zip(kernels).map(|(surprise, (_, decay))| signal * surprise * decay).collect();
            for ((slope, input), logarithm) in slopes.iter_mut().zip(&self.inputs).zip(&self.logarithms) {
                let distances = input.values.iter().map(|&other| input.squared_distance(input.values[index], other));
                *slope +=
                    exp(-2.0 * logarithm) * distances.zip(&pulls).map(|(distance, pull)| distance * pull).sum::<f64>();
            }
        }
        slopes
    }
}

/// The kernel at a squared distance, and minus twice its slope in that.
fn matern(squared: f64) -> (f64, f64) {
    let distance = ROOT_5 * squared.sqrt();
    let decay = exp(-distance);
    ((1.0 + distance + distance * distance / 3.0) * decay, 5.0 / 3.0 * (1.0 + distance) * decay)
}

/// Over the length of `short`. Four running sums let the compiler use vectors.
fn dot(short: &[f64], long: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (short.as_chunks::<4>(), long[..short.len()].as_chunks::<4>());
    let sums =
        a.iter().zip(b).fold([0.0; 4], |sums, (a, b)| std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]));
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

fn add_scaled(sums: &mut [f64], factor: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    fn fitted(count: usize) -> (Process, Vec<f64>) {
        let mut random = Random::new(0, 0, "points");
        let mut input = || Input { values: (0..count).map(|_| random.uniform()).collect(), is_nominal: false };
        let inputs = vec![input(), input()];
        let targets: Vec<f64> = inputs[0].values.iter().map(|x| (6.0 * x).sin()).collect();
        (Process::fit(inputs, &targets), targets)
    }

    #[test]
    fn it_learns_a_curve_and_which_input_does_not_matter() {
        let (process, _) = fitted(30);
        assert!(process.logarithms[1] > process.logarithms[0] + 1.5, "{:?}", process.logarithms);
        for x in [0.1, 0.37, 0.8] {
            let (mean, deviation) = process.predict(&[x, 0.5]);
            assert!((mean - (6.0 * x).sin()).abs() < 0.03 && deviation < 0.1);
        }
    }

    #[test]
    fn slopes_match_differences_of_the_likelihood() {
        let (mut process, targets) = fitted(12);
        let pairs = process.condition(&targets);
        for (index, slope) in process.slopes(&pairs).into_iter().enumerate() {
            let [above, below, _] = [1e-5, -2e-5, 1e-5].map(|step| {
                process.logarithms[index] += step;
                process.condition(&targets);
                process.whitening.iter().map(|row| row[row.len() - 1].ln()).sum::<f64>()
                    - dot(&process.weights, &targets) / 2.0
            });
            assert!(((above - below) / 2e-5 - slope).abs() < 1e-4, "{index}");
        }
    }
}

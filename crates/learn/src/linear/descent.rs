//! Linear and logistic regression by gradient descent.
//!
//! It descends on standardised columns, where a step size means the same whatever the data's units.

use paceline_message::{message, option};
use paceline_runtime::random::Stream;
use paceline_runtime::{Progress, Reduce, Worker};

use super::cpu::{add_scaled, dot};
use super::design::{Design, Objective};
use super::error::ensure;
use super::layout::Layout;
use super::matrix::Groups;
use super::{LinearDevice, LinearModel, Loss, MAX_LEVELS, Pooled, Result, Sums};
use crate::rows::RowSource;

/// How to descend.
#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    /// What to minimise.
    pub loss: Loss,
    /// A step is this times the gradient of the mean loss. `None` finds it as it goes.
    pub step_size: Option<f64>,
    /// The share of each move that carries over to the next, from 0 to below 1. `None` is Nesterov's schedule with
    /// restarts for full batches, and 0.9 for mini-batches.
    pub momentum: Option<f64>,
    /// The rows in a mini-batch, on average and over all ranks. `None` uses every row in every step.
    pub batch_rows: Option<u64>,
    /// The most passes over the rows. `None` is 10,000 for full batches and 200 for mini-batches.
    pub max_epochs: Option<usize>,
    /// It has converged once no derivative exceeds this times the square root of twice the first loss, which for the
    /// squared loss is the target's standard deviation.
    pub tolerance: f64,
    /// Half this times the sum of the squared standardised coefficients is added to the mean loss.
    pub l2: f64,
    /// The most levels, over all categories, that get coefficients of their own.
    pub max_levels: usize,
    /// Decides the mini-batches and their order.
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            loss: Loss::Squared,
            step_size: None,
            momentum: None,
            batch_rows: None,
            max_epochs: None,
            tolerance: 1e-8,
            l2: 0.0,
            max_levels: MAX_LEVELS,
            seed: 0,
        }
    }
}

/// What descent found.
#[derive(Debug, Clone, PartialEq)]
pub struct Fit {
    /// The model.
    pub model: LinearModel,
    /// Whether the gradient fell below the tolerance. It never has if the classes can be told apart without error and
    /// `l2` is zero, since the coefficients would then grow for ever.
    pub converged: bool,
    /// The passes made, with those that were taken back for too long a step.
    pub epochs: usize,
    /// The last step size.
    pub step_size: f64,
    /// The training rows' mean squared error or log loss: at the start, and after each epoch.
    pub curve: Vec<f64>,
    /// The categories that had too many levels.
    pub pooled: Vec<Pooled>,
}

/// Fits a model to all ranks' rows, which it holds in memory. Every rank gets the same result.
pub fn fit(worker: &Worker, device: &dyn LinearDevice, source: &dyn RowSource, settings: &Settings) -> Result<Fit> {
    settings.check()?;
    let layout = Layout::choose(worker, source, settings.max_levels)?;
    let mut rows = [source.rows() as i64];
    worker.superstep("count", Default::default(), || worker.all_reduce(&mut rows, Reduce::Sum))?;
    let batches = settings.batch_rows.map_or(1, |each| (rows[0] as u64).div_ceil(each).max(1) as usize);
    let design = Design::load(worker, source, &layout, settings.loss, Groups::new(batches, settings.seed, "batches"))?;
    let mut descent = Descent::start(Objective::new(worker, device, &design)?, settings)?;

    let total = settings.max_epochs.unwrap_or(if batches == 1 { 10_000 } else { 200 });
    let mut curve = vec![settings.loss.metric(descent.here.loss)];
    while curve.len() <= total && !descent.is_flat() {
        let epoch = curve.len() as u64;
        worker.begin_round(epoch);
        if batches == 1 { descent.full_step() } else { descent.mini_batch_epoch(epoch) }?;
        let latest = settings.loss.metric(descent.here.loss);
        curve.push(latest);
        let metric = Some((settings.loss.metric_name(), latest));
        worker.report(Progress { stage: "descent", done: epoch, total: total as u64, metric });
    }
    // The logistic loss does not explode under too long a step, but only ends higher than it began.
    descent.check_below(1.0 + 1e-9)?;

    let separated = settings.loss == Loss::Logistic && settings.l2 == 0.0 && descent.here.loss < 1e-5 * descent.first;
    let mut model = design.scaling.model(&layout, &descent.here.coefficients);
    model.intercept += design.target_centre;
    let (converged, step_size) = (descent.is_flat() && !separated, descent.step_size());
    Ok(Fit { model, converged, epochs: curve.len() - 1, step_size, curve, pooled: layout.pooled })
}

impl Settings {
    fn check(&self) -> Result<()> {
        ensure(self.step_size.is_none_or(|step| step > 0.0 && step.is_finite()), "the step size must be above 0")?;
        ensure(
            self.momentum.is_none_or(|share| (0.0..1.0).contains(&share)),
            "the momentum must be from 0 to below 1",
        )?;
        ensure(self.batch_rows != Some(0), "a mini-batch needs at least one row")?;
        ensure(self.l2 >= 0.0 && self.l2.is_finite(), "the L2 penalty must be 0 or more")?;
        ensure(self.tolerance >= 0.0, "the tolerance must be 0 or more")
    }
}

/// Some coefficients, and what a pass over all rows found there.
struct Point {
    coefficients: Vec<f64>,
    loss: f64,
    /// The loss with the penalty, and its gradient.
    value: f64,
    gradient: Vec<f64>,
    /// The second derivative along one standardised column, roughly.
    curvature: f64,
}

impl Point {
    fn new(coefficients: Vec<f64>, means: &Sums, l2: f64) -> Self {
        let mut gradient = means.gradient().to_vec();
        add_scaled(&mut gradient[1..], l2, &coefficients[1..]);
        let value = means.loss() + 0.5 * l2 * dot(&coefficients[1..], &coefficients[1..]);
        Self { coefficients, loss: means.loss(), value, gradient, curvature: means.curvature() + l2 }
    }
}

struct Descent<'a> {
    objective: Objective<'a>,
    settings: &'a Settings,
    here: Point,
    /// The loss at the start.
    first: f64,
    /// The step size in units of one over the curvature. Starting at the ideal for uncorrelated columns and only ever
    /// shrinking, it cannot amplify rounding errors into differences between ranks or devices.
    boldness: f64,
    /// Where the last full step landed before momentum carried it on.
    landed: Vec<f64>,
    /// Full steps since momentum was last dropped.
    run: f64,
}

impl<'a> Descent<'a> {
    fn start(mut objective: Objective<'a>, settings: &'a Settings) -> Result<Self> {
        let (landed, means) = objective.baseline()?;
        let here = Point::new(landed.clone(), &means, settings.l2);
        Ok(Self { objective, settings, first: here.value, here, boldness: 1.0, landed, run: 0.0 })
    }

    fn step_size(&self) -> f64 {
        // Many mini-batches in a row pull the same way, and momentum lengthens such a run by 1 / (1 - momentum).
        let damping = if self.objective.design.groups.len() > 1 { 1.0 - self.batch_momentum() } else { 1.0 };
        self.settings.step_size.unwrap_or(damping * self.boldness / self.here.curvature)
    }

    fn batch_momentum(&self) -> f64 {
        self.settings.momentum.unwrap_or(0.9)
    }

    /// The size against which a derivative is large or small.
    fn scale(&self) -> f64 {
        (2.0 * self.first).sqrt()
    }

    fn is_flat(&self) -> bool {
        self.here.gradient.iter().all(|slope| slope.abs() <= self.settings.tolerance * self.scale())
    }

    fn visit(&mut self, coefficients: Vec<f64>) -> Result<Point> {
        let means = self.objective.at(&coefficients)?;
        Ok(Point::new(coefficients, &means, self.settings.l2))
    }

    fn check_below(&self, times_the_first: f64) -> Result<()> {
        if self.here.value <= times_the_first * self.first {
            return Ok(());
        }
        let (step, loss) = (self.step_size(), self.settings.loss);
        let (name, from, to) = (loss.metric_name(), loss.metric(self.first), loss.metric(self.here.value));
        Err(crate::Error::Diverged(message!(
            "gradient descent diverged with a step size of {step}: the {name} rose from {from:.3e} to {to:.3e}; \
             lower ",
            option("learning-rate"),
            ", or leave it out to have it found"
        ))
        .into())
    }

    /// One step of Nesterov's method, which needs the gradient only at the point that momentum leads to.
    fn full_step(&mut self) -> Result<()> {
        let step = self.step_size();
        let mut landed = self.here.coefficients.clone();
        add_scaled(&mut landed, -step, &self.here.gradient);
        let moved = difference(&landed, &self.landed);
        // Momentum that has turned uphill is dropped.
        self.run = if dot(&moved, &self.here.gradient) > 0.0 { 0.0 } else { self.run + 1.0 };
        let scheduled = (self.run - 1.0).max(0.0) / (self.run + 2.0);
        let mut ahead = landed.clone();
        add_scaled(&mut ahead, self.settings.momentum.unwrap_or(scheduled), &moved);
        let next = self.visit(ahead)?;
        if let Some(shrink) = self.overshoot(&next, step) {
            self.boldness *= shrink;
            (self.landed, self.run) = (self.here.coefficients.clone(), 0.0);
            return Ok(());
        }
        (self.here, self.landed) = (next, landed);
        self.check_below(1e6)
    }

    /// What to multiply the step by, if it is ours to choose and proved too long on the way to `next`.
    fn overshoot(&self, next: &Point, step: f64) -> Option<f64> {
        // For a convex function, |change|² / (change · move) is at most the largest curvature, and close to it as soon
        // as the steepest direction starts to oscillate. A change as small as rounding tells nothing.
        let change = difference(&next.gradient, &self.here.gradient);
        let (size, along) =
            (dot(&change, &change), dot(&change, &difference(&next.coefficients, &self.here.coefficients)));
        let excess = if size.sqrt() > 1e-12 * self.scale() && along > 0.0 { step * size / along } else { 0.0 };
        let no_worse = next.value <= self.first * (1.0 + 1e-12);
        let shrink = if excess > 1.2 { Some((0.9 / excess).max(1e-4)) } else { (!no_worse).then_some(0.5) };
        shrink.filter(|_| self.settings.step_size.is_none())
    }

    /// One step for each mini-batch, in a shuffled order.
    ///
    /// Each batch's gradient is corrected by how it differed from the full gradient where the epoch began (SVRG). The
    /// noise then vanishes at the minimum, so a constant step reaches the same model as full batches do.
    fn mini_batch_epoch(&mut self, epoch: u64) -> Result<()> {
        let Design { groups, weight, .. } = self.objective.design;
        let (anchor, momentum, step) = (&self.here.coefficients, self.batch_momentum(), self.step_size());
        let mut order: Vec<usize> = (0..groups.len()).collect();
        let shuffle = Stream::new(self.settings.seed, epoch, "batch order");
        order.sort_by_key(|&batch| shuffle.bits(batch as u64));
        let (mut coefficients, mut velocity) = (anchor.clone(), vec![0.0; anchor.len()]);
        for batch in order {
            let (rows, share) = (&groups[batch..=batch], weight / groups.len() as f64);
            let (now, then) =
                (self.objective.over(rows, share, &coefficients)?, self.objective.over(rows, share, anchor)?);
            for (at, velocity) in velocity.iter_mut().enumerate() {
                let penalty = if at == 0 { 0.0 } else { self.settings.l2 * (coefficients[at] - anchor[at]) };
                let slope = now.gradient()[at] - then.gradient()[at] + self.here.gradient[at] + penalty;
                *velocity = momentum * *velocity - step * slope;
                coefficients[at] += *velocity;
            }
            if !now.loss().is_finite() {
                break;
            }
        }
        let next = self.visit(coefficients)?;
        if self.settings.step_size.is_some() || next.value <= self.here.value + 1e-13 * self.first {
            self.here = next;
        } else {
            self.boldness *= if next.value < 1e3 * self.first { 0.5 } else { 0.125 };
        }
        self.check_below(1e6)
    }
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

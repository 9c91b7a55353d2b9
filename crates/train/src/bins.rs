//! The rows as bins, each with the score that the trees so far give it.

use std::ops::Deref;

use paceline_data::{Role, Split};
use paceline_job::devices::Device;
use paceline_job::{Message, Result};
use paceline_learn::binning::{Binned, Column, Starts};
use paceline_learn::ensemble::Ensemble;
use paceline_learn::rows::Batch;
use paceline_model::{Body, Learner};

use crate::{Fit, Method};

/// Binned rows.
pub enum Bins<'a> {
    /// With the scores from which every fit of this training starts.
    Shared(&'a Binned),
    /// With the scores of a checkpoint's rounds.
    Resumed(Box<Binned>),
}

impl Deref for Bins<'_> {
    type Target = Binned;

    fn deref(&self) -> &Binned {
        match self {
            Self::Shared(binned) => binned,
            Self::Resumed(binned) => binned,
        }
    }
}

impl<'a> Bins<'a> {
    /// Those for a fit that has not begun. `inherited` is the model being continued, which may be empty.
    pub fn shared(fit: Fit<'a>, inherited: &Ensemble, warnings: &mut Vec<Message>) -> Result<Self> {
        let cell = &fit.problem.binned;
        match cell.get() {
            Some(binned) => Ok(Self::Shared(binned)),
            None => bin(fit, inherited, None, warnings).map(|binned| Self::Shared(cell.get_or_init(|| binned))),
        }
    }

    /// Those for a fit that has `grown` these trees, on the training rows of the `holdout` if it has one.
    pub fn resumed(
        fit: Fit<'_>,
        grown: &Ensemble,
        holdout: Option<&Split>,
        warnings: &mut Vec<Message>,
    ) -> Result<Self> {
        bin(fit, grown, holdout, warnings).map(|binned| Self::Resumed(Box::new(binned)))
    }
}

fn bin(fit: Fit<'_>, grown: &Ensemble, holdout: Option<&Split>, warnings: &mut Vec<Message>) -> Result<Binned> {
    let Fit { training, problem, plan, device, worker } = fit;
    let outputs = problem.loss.outputs();
    let base = if grown.base.is_empty() { vec![0.0; outputs] } else { grown.base.clone() };
    let model = problem.model(Learner::Boost, Body::Trees(Ensemble { base, trees: grown.trees.clone() }));
    let scorer = model.scorer(&Device::Cpu)?;
    let scores = |batch: &Batch, validating: bool| match &plan.method {
        Method::Forest(settings) => {
            let weighs = |row: usize| batch.weights.as_ref().is_none_or(|weights| weights[row] > 0.0);
            let is_held = |row: usize| {
                validating || holdout.is_some_and(|split| split.role(0, batch.first_row + row as u64) != Role::Trains)
            };
            Ok(settings.scores_after(grown, batch, |row| weighs(row) && !is_held(row)))
        }
        _ => Ok(scorer.scores(batch)?),
    };
    let has_starts = !grown.base.is_empty() || problem.dataset.encoding.recipe.offset().is_some();
    let stage = |columns: &[Column]| device.trees().stage(columns);
    let mut binned = problem.dataset.bin(
        plan.bins,
        has_starts.then_some(Starts { outputs, of: &scores }),
        &stage,
        warnings,
        worker,
    )?;
    // A custom loss is promised the rows in their own order.
    if training.hooks.objective.is_none() {
        device.trees().arrange(&mut binned, worker)?;
    }
    Ok(binned)
}

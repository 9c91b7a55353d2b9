//! Choosing the columns that training constructs, and learning how deep the table's signal runs.
//!
//! Large categories always become ordered statistics. The rest is found on a sample that every rank holds whole and searches
//! alike: a short run of trees, the pilot, shows which features are strong. Their pairs are tried, and kept if the sample's last
//! blocks agree.

mod arithmetic;
mod pairs;
mod pilot;

use paceline_data::{Constructed, Key};
use paceline_job::Result;
use paceline_learn::binning::MOST_BINS;
use paceline_learn::rows::FeatureKind;
use paceline_model::Learner;
use paceline_runtime::{Cost, Progress, Worker};

use self::pilot::Pilot;
use crate::{Effort, Problem, Training, Validation};

/// A category with more levels than this gets statistics.
const LARGE_CATEGORY: usize = 32;

/// With fewer rows a search finds only chance, and with more features no few of them are strong.
const FEWEST_ROWS: u64 = 300;
const MOST_FEATURES: usize = 250;

/// The most rows and values in the sample.
const SAMPLE_ROWS: usize = 150_000;
const SAMPLE_VALUES: usize = 5 << 20;

/// The standard errors by which arithmetic must lower the pilot's loss. The rows of folds also measure the model, so there it must
/// be more than the best of many candidates gains by chance, or the score would take credit for that luck.
const MARGIN: f64 = 1.0;
const MARGIN_IN_FOLDS: f64 = 2.5;

/// Gives the problem's dataset its constructed columns, and the problem its depth. `rows` is the size of the table that it stands for.
pub fn construct(training: &Training, problem: &mut Problem<'_>, rows: u64, worker: &Worker) -> Result<()> {
    if !matches!(training.learner(), Learner::Boost | Learner::Forest) {
        return Ok(());
    }
    let (effort, seed, features) = (training.effort(), training.options.seed.unwrap_or(0), problem.dataset.features());
    // Statistics are of the first target alone, and must not replace a category for the others.
    let has_one_target = problem.dataset.encoding.recipe.target_names().len() == 1;
    let most_levels =
        if effort.is_some() && has_one_target && rows >= FEWEST_ROWS { LARGE_CATEGORY } else { MOST_BINS - 1 };
    let kinds = &problem.dataset.encoding.kinds()[..features];
    let large: Vec<usize> = (0..features)
        .filter(|&at| matches!(kinds[at], FeatureKind::Category { levels } if levels > most_levels))
        .collect();
    // The search judges one score a row against one target, as the losses that a device derives do.
    let searches = effort.is_some_and(|effort| effort != Effort::Quick)
        && problem.loss.is_on_device()
        && problem.earlier.is_none()
        && problem.rows() >= FEWEST_ROWS
        && features <= MOST_FEATURES;
    if large.is_empty() && !searches {
        return Ok(());
    }
    worker.report(Progress { stage: "studying", done: 0, total: 1, metric: None });
    problem.dataset.expect_split();
    let drawn =
        searches.then(|| problem.dataset.draw(SAMPLE_ROWS.min(SAMPLE_VALUES / features), worker)).transpose()?;
    let validation = Validation::choose(training, problem, rows);
    let split = validation.scheme().map(|scheme| problem.split(scheme, seed, worker)).transpose()?;
    let blocks = problem.dataset.blocks(split, seed, worker)?;

    let (mut arithmetic, mut keyed) =
        (Vec::new(), Vec::from_iter(large.iter().map(|&feature| vec![Key { feature, cuts: None }])));
    if let Some(drawn) = drawn {
        let sample = drawn.gather(features, &blocks, worker)?;
        let found = worker.superstep("search", Cost::of(sample.1.len() as u64, features, 8 * features), || {
            let margin = if validation.folds().is_some() { MARGIN_IN_FOLDS } else { MARGIN };
            Pilot::new(training, problem, sample, &large)?
                .map(|pilot| search(&pilot, training, margin, worker))
                .transpose()
        })?;
        if let Some(found) = found {
            (arithmetic, problem.depth) = (found.arithmetic, Some(found.depth));
            keyed.extend(found.pairs);
        }
    }
    problem.dataset.extend((arithmetic, keyed), (blocks, !matches!(validation, Validation::SetAside(_))), worker)
}

/// How far boosting gets before it fits noise.
#[derive(Debug, Clone, Copy)]
pub struct Depth {
    /// The pilot's best round times its rate.
    pub steps: f64,
    /// Whether it was still gaining when it ended.
    pub is_open: bool,
    /// The rows that it trained on.
    pub rows: u64,
}

struct Found {
    arithmetic: Vec<Constructed>,
    pairs: Vec<Vec<Key>>,
    depth: Depth,
}

fn search(pilot: &Pilot<'_>, training: &Training, margin: f64, worker: &Worker) -> Result<Found> {
    let plain = pilot.fly(&[])?;
    if training.options.no_combine || !training.options.interactions.is_empty() {
        return Ok(Found { arithmetic: Vec::new(), pairs: Vec::new(), depth: plain.depth });
    }
    worker.check_cancelled()?;
    let most = if training.effort() == Some(Effort::Best) { 16 } else { 8 };
    let (arithmetic, flown) = arithmetic::choose(pilot, plain, most, margin)?;
    worker.check_cancelled()?;
    Ok(Found { pairs: pairs::choose(pilot, (&flown, &arithmetic), most)?, arithmetic, depth: flown.depth })
}

//! Choosing the columns that training constructs, and learning how deep the table's signal runs.
//!
//! Large categories always become ordered statistics. The rest is found on a sample that every rank holds whole and searches
//! alike: a short run of trees, the pilot, shows which features are strong. Their combinations are tried, and kept if the sample's last
//! blocks agree. Each fold searches its own training rows, and its trees get only what that finds, so no row has a say in the
//! columns of the model that it measures.

mod arithmetic;
mod combinations;
mod pilot;

use paceline_data::{Constructed, Gathered, Key, pick};
use paceline_job::Result;
use paceline_learn::binning::MOST_BINS;
use paceline_learn::rows::FeatureKind;
use paceline_model::Learner;
use paceline_runtime::{Cost, Progress, Worker};
use rayon::prelude::*;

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
    let searched = searched_rows(training, problem);
    if large.is_empty() && searched.is_none() {
        return Ok(());
    }
    worker.report(Progress { stage: "studying", done: 0, total: 1, metric: None });
    problem.dataset.expect_split();
    let drawn = searched.map(|rows| problem.dataset.draw(rows, worker)).transpose()?;
    let validation = Validation::choose(training, problem, rows);
    let split = validation.scheme().map(|scheme| problem.split(scheme, seed, worker)).transpose()?;
    let blocks = problem.dataset.blocks(split, seed, worker)?;

    let mut found = Vec::new();
    if let Some(drawn) = drawn {
        let sample = drawn.gather(features, &blocks, split, worker)?;
        let cost = Cost::of(sample.blocks.len() as u64, features, 8 * features);
        found = worker.superstep("search", cost, || search_for_each_fit(training, problem, sample, &large, worker))?;
    }
    let (mut arithmetic, mut keyed) =
        (Vec::new(), Vec::from_iter(large.iter().map(|&feature| vec![Key { feature, cuts: None }])));
    for found in &found {
        found.arithmetic.iter().for_each(|new| arithmetic.extend((!arithmetic.contains(new)).then(|| new.clone())));
        for new in &found.combinations {
            let is_known = keyed.iter().any(|keys| sources(keys) == sources(new));
            keyed.extend((!is_known).then(|| new.clone()));
        }
    }
    problem.dataset.extend((arithmetic, keyed), (blocks, !matches!(validation, Validation::SetAside(_))), worker)?;
    if let [whole, folds @ ..] = &found[..] {
        problem.depth = whole.depth;
        problem.barred =
            Barred { model: whole.barred(problem), folds: folds.iter().map(|own| own.barred(problem)).collect() };
    }
    Ok(())
}

/// The most rows that the search for arithmetic and combinations takes, if there is to be one.
pub(crate) fn searched_rows(training: &Training, problem: &Problem<'_>) -> Option<usize> {
    let features = problem.dataset.features();
    let searches = training.effort().is_some_and(|effort| effort != Effort::Quick)
        && problem.loss.is_pointwise()
        && problem.earlier.is_none()
        && problem.rows() >= FEWEST_ROWS
        && features <= MOST_FEATURES;
    searches.then(|| SAMPLE_ROWS.min(SAMPLE_VALUES / features))
}

/// The constructed columns that a fit may not use, since they were chosen for another.
#[derive(Debug, Default)]
pub struct Barred {
    /// Those of the model itself.
    pub model: Vec<u32>,
    /// Those of each fold's, if the folds have searched.
    pub folds: Vec<Vec<u32>>,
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

#[derive(Default)]
struct Found {
    arithmetic: Vec<Constructed>,
    combinations: Vec<Vec<Key>>,
    depth: Option<Depth>,
}

impl Found {
    /// The problem's columns that only other searches have found.
    fn barred(&self, problem: &Problem<'_>) -> Vec<u32> {
        let is_own = |column: &Constructed| match column {
            Constructed::Arithmetic(..) => self.arithmetic.contains(column),
            Constructed::Lookup(lookup) => {
                lookup.keys().len() == 1 || self.combinations.iter().any(|keys| sources(keys) == sources(lookup.keys()))
            }
        };
        let constructed = problem.dataset.encoding.constructed.iter();
        let are_own = constructed.flat_map(|column| std::iter::repeat_n(is_own(column), column.width()));
        (problem.dataset.features() as u32..).zip(are_own).filter(|(_, is_own)| !is_own).map(|(at, _)| at).collect()
    }
}

/// What makes two sets of keys the same. A number's ranges owe nothing to the target, so any search's serve all.
fn sources(keys: &[Key]) -> Vec<usize> {
    let mut features: Vec<usize> = keys.iter().map(|key| key.feature).collect();
    features.sort_unstable();
    features
}

/// What the whole sample finds, and then what each fold's training rows do. If the first is nothing, the folds go without too.
fn search_for_each_fit(
    training: &Training,
    problem: &Problem<'_>,
    Gathered { rows, blocks, folds }: Gathered,
    large: &[usize],
    worker: &Worker,
) -> Result<Vec<Found>> {
    let among = |sample| match Pilot::new(training, problem, sample, large)? {
        Some(pilot) => search(&pilot, training, worker),
        None => Ok(Found::default()),
    };
    if folds.is_empty() {
        return Ok(vec![among((rows, blocks))?]);
    }
    let whole = among((rows.clone(), blocks.clone()))?;
    if whole.arithmetic.is_empty() && whole.combinations.is_empty() {
        return Ok(vec![whole]);
    }
    let of_fold = |places: &Vec<usize>| among((pick(&rows, places), places.iter().map(|&at| blocks[at]).collect()));
    let of_folds: Vec<Found> = folds.par_iter().map(of_fold).collect::<Result<_>>()?;
    Ok([whole].into_iter().chain(of_folds).collect())
}

fn search(pilot: &Pilot<'_>, training: &Training, worker: &Worker) -> Result<Found> {
    let plain = pilot.fly(&[])?;
    if training.options.no_combine || !training.options.interactions.is_empty() {
        return Ok(Found { depth: Some(plain.depth), ..Found::default() });
    }
    worker.check_cancelled()?;
    let most = if training.effort() == Some(Effort::Best) { 16 } else { 8 };
    let (arithmetic, flown) = arithmetic::choose(pilot, plain, most)?;
    worker.check_cancelled()?;
    Ok(Found {
        combinations: combinations::choose(pilot, (&flown, &arithmetic), most)?,
        arithmetic,
        depth: Some(flown.depth),
    })
}

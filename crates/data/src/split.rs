//! Which rows train and which validate, in a holdout or in each fold.
//!
//! A split is a function of the seed and of the rows' values and numbers, so threads, ranks and files do not change it.

use foldhash::HashSet;
use paceline_job::{Error, Result, counted, message, option};
use paceline_runtime::{Reduce, Worker};

use crate::deal::{Deck, Sides};
use crate::local::Places;
use crate::order::{Groups, Times};
use crate::{Dataset, Sameness};

/// How many ways the rows are split.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scheme {
    /// Once, with this share validating.
    Holdout(f64),
    /// Once, by a hash of each row's number and nothing else, as in a checkpoint of version 1.
    HoldoutByNumber(f64),
    /// This many times.
    Folds(usize),
}

/// What a row does in one fold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The fold's model learns from it.
    Trains,
    /// That model is measured on it.
    Validates,
    /// Neither: it lies in the fold's future, or its group is on the other side.
    Rests,
}

/// The role of each of a rank's rows in each fold. A holdout is one fold.
pub struct Split {
    places: Places,
    /// Each row's side, or its period if the split goes forward in time.
    sides: Vec<u8>,
    goes_forward: bool,
    /// For each fold, the places of the rows that rest for the sake of their group.
    resting: Vec<HashSet<usize>>,
    /// The rows of all ranks that train, and that validate, in each fold.
    sizes: Vec<[u64; 2]>,
    description: String,
}

impl Split {
    pub(crate) fn new(dataset: &Dataset, scheme: Scheme, seed: u64, worker: &Worker) -> Result<Self> {
        let (places, order) = (Places::of(&dataset.training), &dataset.order);
        let (sides, folds, amount) = match scheme {
            Scheme::Holdout(share) | Scheme::HoldoutByNumber(share) => (Sides::Holdout(share), 1, percent(share)),
            Scheme::Folds(count) => (Sides::Folds(count), count, format!("{count} folds")),
        };
        let mut split = Self {
            places,
            sides: Vec::new(),
            goes_forward: false,
            resting: Vec::new(),
            sizes: vec![[0; 2]; folds],
            description: String::new(),
        };
        (split.sides, split.description) = match (scheme, &order.times) {
            (Scheme::HoldoutByNumber(_), _) => {
                (split.places.numbers().map(sides.hashing(seed)).collect(), format!("{amount} of the rows, at random"))
            }
            (_, Some(times)) => {
                split.goes_forward = true;
                (periods(times, sides)?, forward_description(times, order.groups.as_ref(), sides))
            }
            (_, None) => split.deal(dataset, (sides, amount), seed, worker)?,
        };
        if let Some(groups) = order.groups.as_ref().filter(|_| split.goes_forward) {
            split.resting =
                (0..folds).map(|fold| split.straddling(groups, fold, seed, worker)).collect::<Result<_>>()?;
        }
        split.count(dataset, scheme, worker)?;
        Ok(split)
    }

    /// The number of folds.
    pub fn folds(&self) -> usize {
        self.sizes.len()
    }

    /// Whether each fold trains on the past and validates on what follows.
    pub fn goes_forward(&self) -> bool {
        self.goes_forward
    }

    /// The rows of all ranks that train in a fold, and those that validate.
    pub fn size(&self, fold: usize) -> [u64; 2] {
        self.sizes[fold]
    }

    /// How the rows were split and why, in a line.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// What the row with this number, which this rank has, does in a fold.
    #[inline]
    pub fn role(&self, fold: usize, number: u64) -> Role {
        self.role_at(fold, self.places.of_number(number))
    }

    /// The side of the row with this number, or its period.
    pub(crate) fn period(&self, number: u64) -> usize {
        usize::from(self.sides[self.places.of_number(number)])
    }

    /// The fold in which the row validates, or [`Self::folds`] if there is none.
    pub fn fold_of(&self, number: u64) -> usize {
        let (place, folds) = (self.places.of_number(number), self.folds());
        let fold = usize::from(self.sides[place]).wrapping_sub(usize::from(self.goes_forward));
        if fold < folds && self.role_at(fold, place) == Role::Validates { fold } else { folds }
    }

    #[inline]
    fn role_at(&self, fold: usize, place: usize) -> Role {
        let side = usize::from(self.sides[place]);
        match self.goes_forward {
            false if side == fold => Role::Validates,
            false => Role::Trains,
            true if side > fold + 1 || self.resting.get(fold).is_some_and(|resting| resting.contains(&place)) => {
                Role::Rests
            }
            true if side == fold + 1 => Role::Validates,
            true => Role::Trains,
        }
    }

    fn deal(
        &self,
        dataset: &Dataset,
        (sides, amount): (Sides, String),
        seed: u64,
        worker: &Worker,
    ) -> Result<(Vec<u8>, String)> {
        let numbers: Vec<u64>;
        let (keys, together) = match &dataset.order.groups {
            Some(groups) => (&groups.keys, format!("each `{}` stays on one side", groups.name)),
            None => match dataset.repeats(worker)? {
                repeats if repeats.sameness != Sameness::Natural => {
                    (&repeats.keys, "equal rows stay on one side".into())
                }
                _ => {
                    numbers = self.places.numbers().collect();
                    (
                        &numbers,
                        "equal rows may part, since so few rows are possible that new ones will repeat too".into(),
                    )
                }
            },
        };
        let all_rows = [dataset.training.found.rows];
        let (deck, manner) = match dataset.encoding.labels {
            Some(_) => {
                let targets = dataset.targets(worker)?;
                (Deck { keys, classes: &targets.classes, class_rows: &targets.class_rows }, "stratified by class")
            }
            None => (Deck { keys, classes: &[], class_rows: &all_rows }, "at random"),
        };
        let amount = if matches!(sides, Sides::Holdout(_)) { format!("{amount} of the rows") } else { amount };
        Ok((deck.deal(sides, seed, worker)?, format!("{amount}, {manner}; {together}")))
    }

    /// A group with rows on both sides of a fold keeps those of one side, by lot, and its other rows rest.
    fn straddling(&self, groups: &Groups, fold: usize, seed: u64, worker: &Worker) -> Result<HashSet<usize>> {
        let keys_that = |role: Role, among: Option<&HashSet<u64>>| -> Result<HashSet<u64>> {
            let rows = groups.keys.iter().enumerate().filter(|&(place, _)| self.role_at(fold, place) == role);
            let local: HashSet<u64> =
                rows.map(|(_, &key)| key).filter(|key| among.is_none_or(|among| among.contains(key))).collect();
            Ok(worker.all_gather(&Vec::from_iter(local))?.into_iter().flatten().collect())
        };
        let mut both = Vec::from_iter(keys_that(Role::Trains, Some(&keys_that(Role::Validates, None)?))?);
        let stream = paceline_runtime::random::Stream::new(seed, fold as u64, "straddling");
        both.sort_unstable_by_key(|&key| stream.bits(key));
        let (validating, training) = both.split_at(if both.len() > 1 { both.len().div_ceil(4) } else { 0 });
        let [validating, training] = [validating, training].map(|keys| HashSet::from_iter(keys.iter().copied()));
        let rests = |&place: &usize| match self.role_at(fold, place) {
            Role::Trains => validating.contains(&groups.keys[place]),
            Role::Validates => training.contains(&groups.keys[place]),
            Role::Rests => false,
        };
        Ok((0..groups.keys.len()).filter(rests).collect())
    }

    /// Counts each fold's rows, and fails if a side has none.
    fn count(&mut self, dataset: &Dataset, scheme: Scheme, worker: &Worker) -> Result<()> {
        let mut counts = vec![0; 2 * self.folds()];
        for (fold, counts) in counts.chunks_mut(2).enumerate() {
            for place in 0..self.sides.len() {
                let role = self.role_at(fold, place);
                counts[0] += i64::from(role == Role::Trains);
                counts[1] += i64::from(role == Role::Validates);
            }
        }
        worker.all_reduce(&mut counts, Reduce::Sum)?;
        self.sizes = counts.chunks(2).map(|counts| [counts[0] as u64, counts[1] as u64]).collect();
        if !counts.contains(&0) {
            return Ok(());
        }
        let rows = counted(dataset.training.found.rows, "row");
        Err(Error::data(match (scheme, &dataset.order.groups) {
            (_, Some(Groups { name, .. })) => {
                message!(
                    "`{name}` has too few groups to train on some and validate on others; choose a finer ",
                    option("group"),
                    ", or fewer ",
                    option("folds")
                )
            }
            (Scheme::Folds(count), None) => message!(
                option("folds").with_number(count),
                " leaves a fold empty; the {rows} have too few distinct ones"
            ),
            _ => {
                message!(option("holdout"), format!(" takes {} of the {rows}; both sides need some", self.sizes[0][1]))
            }
        }))
    }
}

fn percent(share: f64) -> String {
    format!("{}%", (1e4 * share).round() / 100.0)
}

/// Each row's period, from 0 for the earliest rows and those without a time. Equal times have one period.
fn periods(times: &Times, sides: Sides) -> Result<Vec<u8>> {
    let shares = match sides {
        Sides::Holdout(share) => vec![1.0 - share],
        Sides::Folds(count) => (1..=count).map(|period| period as f64 / (count + 1) as f64).collect(),
    };
    // Each distinct time but the first, with the share of the rows before it.
    let (sample, name) = (&times.sample, &times.name);
    let starts: Vec<usize> = (1..sample.len()).filter(|&at| sample[at] != sample[at - 1]).collect();
    if starts.len() < shares.len() {
        let (distinct, needed) = (starts.len() + usize::from(!sample.is_empty()), shares.len() + 1);
        return Err(Error::data(message!(
            "`{name}` has too few distinct times to go forward by: {distinct}, where {needed} are needed; give ",
            option("time").with("none"),
            " or fewer ",
            option("folds")
        )));
    }
    let (mut cuts, mut first) = (Vec::new(), 0);
    for (index, share) in shares.iter().enumerate() {
        let (open, wanted) = (first..starts.len() - (shares.len() - 1 - index), (share * sample.len() as f64) as usize);
        let nearest = open.min_by_key(|&at| starts[at].abs_diff(wanted)).unwrap_or(first);
        cuts.push(sample[starts[nearest]]);
        first = nearest + 1;
    }
    Ok(times.values.iter().map(|time| cuts.partition_point(|cut| cut <= time) as u8).collect())
}

fn forward_description(Times { name, is_named, .. }: &Times, groups: Option<&Groups>, sides: Sides) -> String {
    let how = match sides {
        Sides::Holdout(share) => format!("the latest {} of the rows by `{name}`", percent(share)),
        Sides::Folds(count) => format!("{count} folds forward in `{name}`, each trained on the rows before it"),
    };
    let why = if *is_named { "" } else { ", since the rows follow that time" };
    how + why + &groups.map_or_else(String::new, |groups| format!("; each `{}` stays on one side", groups.name))
}

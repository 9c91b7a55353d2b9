//! A training once its data has been read: the dataset, the loss, and the model that it continues.

use std::sync::OnceLock;

use paceline_data::{
    Dataset, KeptRows, Order, Scheme, Search, Selection, Split, Tables, TimeChoice, is_named_like_identifier,
};
use paceline_job::{Error, Message, Result, message, option};
use paceline_learn::binning::Binned;
use paceline_learn::loss::Loss;
use paceline_learn::trees::{Direction, Interaction};
use paceline_model::{Body, Learner, LossName, Model, check_range};
use paceline_runtime::Worker;
use paceline_runtime::math::{exp, ln};
use paceline_table::{QUERY_COLUMN, Recipe, RecipeOptions, Table};

use crate::construct::{Barred, Depth};
use crate::{Training, constraints, target};

/// What is to be learned.
pub struct Problem<'a> {
    /// The rows.
    pub dataset: Dataset,
    /// What to minimise.
    pub loss: Loss,
    /// The model that gains rounds, if there is one.
    pub earlier: Option<&'a Model>,
    /// The direction in which the prediction may move with each feature; empty if none is constrained.
    pub(crate) monotone: Vec<Option<Direction>>,
    /// Each feature's place in the interaction constraints; empty if there are none.
    pub(crate) interactions: Vec<Interaction>,
    /// The rows that have curves of their own.
    pub(crate) evaluation_sets: Vec<KeptRows>,
    /// The hessian of a typical row, with its weight. Default penalties are measured in it, so that units do not matter.
    pub(crate) hessian_unit: f64,
    /// The share of the rows that are not of the commonest class, if rows may validate and have classes.
    pub(crate) minority: Option<f64>,
    /// How deep its signal runs, if a pilot has shown that.
    pub(crate) depth: Option<Depth>,
    /// The constructed columns that each fit must leave alone.
    pub(crate) barred: Barred,
    /// The number of groups, if the rows have any.
    pub(crate) groups: Option<u64>,
    /// The rows as bins, with the scores of the model being continued. Every fit of a search shares them, and the split.
    pub(crate) binned: OnceLock<Binned>,
    split: OnceLock<Split>,
}

impl<'a> Problem<'a> {
    /// Counts the rows, and settles the features, the loss and the classes.
    pub fn read(
        training: &Training,
        tables: Tables,
        earlier: Option<&'a Model>,
        warnings: &mut Vec<Message>,
        worker: &Worker,
    ) -> Result<Self> {
        let query = query_column(training, &tables.training, earlier)?;
        let mut training = training.clone();
        training.options.group = query.clone().or(training.options.group);
        let (training, options) = (&training, &training.options);
        earlier.map_or(Ok(()), |model| model.check_same_on_ranks(worker))?;
        let selection = Selection {
            filter: options.filter.as_deref(),
            validating: options.valid_where.as_deref(),
            // A custom loss is promised every row.
            drops_weightless: training.hooks.objective.is_none() && !training.splits_by_number,
        };
        let known = earlier.map(|model| &model.encoding);
        let read = |training: &Training| {
            let (recipe, mut noted) = (recipe(training, &tables.training, earlier, &[])?, Vec::new());
            Dataset::read(tables.clone(), recipe, selection, known, &mut noted, worker).map(|dataset| (dataset, noted))
        };
        let (mut dataset, mut noted) = read(training)?;
        // Marked as categories, numbers are read as they are spelled. Where that tells nothing more, they stay numbers.
        let is_whole = |text: &String| text.parse::<i32>().is_ok_and(|number| number.to_string() == *text);
        let keeps_numbers =
            training.marks_target() && earlier.is_none() && dataset.training.found.texts.values.iter().all(is_whole);
        let unmarked = keeps_numbers.then(|| training.with_target_unmarked());
        if let Some(unmarked) = &unmarked {
            (dataset, noted) = read(unmarked)?;
        }
        warnings.append(&mut noted);
        let search = Search {
            time: match training.time() {
                // A time that nobody named must not cut a query in two.
                TimeChoice::Detect if query.is_some() => TimeChoice::None,
                time if training.may_split() => time,
                _ => TimeChoice::None,
            },
            group: options.group.as_deref().filter(|_| training.may_split() && query.is_none()),
            counters: options.features.is_empty() && earlier.is_none() && !training.splits_by_number,
        };
        dataset.order = Order::find(&dataset.training, &dataset.encoding.recipe, search, worker)?;
        leave_out_counters(unmarked.as_ref().unwrap_or(training), &mut dataset, warnings)?;
        let loss;
        (loss, dataset.encoding.labels) = target::choose(training, &dataset, earlier, worker)?;
        if let Some(validation) = &dataset.validation {
            check_range(loss, &dataset.encoding.recipe.target().name, &validation.found)?;
        }
        query.map_or(Ok(()), |column| dataset.rank_within(&column, worker))?;
        if options.balance_classes {
            dataset.balance_classes(worker)?;
        }
        let minority = match dataset.encoding.labels.is_some() && training.may_split() {
            true => dataset
                .targets(worker)?
                .class_rows
                .iter()
                .max()
                .map(|&most| 1.0 - most as f64 / dataset.training.found.rows as f64),
            false => None,
        };
        let hessian_unit =
            if training.learner() == Learner::Boost { hessian_unit(&dataset, loss, worker)? } else { 1.0 };
        let (groups, binned, split) = (dataset.group_count(worker)?, OnceLock::new(), OnceLock::new());
        let monotone = constraints::monotone(options, dataset.encoding.recipe.features(), earlier)?;
        let interactions = constraints::interactions(options, &dataset.encoding)?;
        Ok(Self {
            dataset,
            loss,
            earlier,
            monotone,
            interactions,
            evaluation_sets: Vec::new(),
            depth: None,
            barred: Barred::default(),
            hessian_unit,
            minority,
            groups,
            binned,
            split,
        })
    }

    /// The split that measures the model. A training has one, which the first call makes.
    pub(crate) fn split(&self, scheme: Scheme, seed: u64, worker: &Worker) -> Result<&Split> {
        match self.split.get() {
            Some(split) => Ok(split),
            None => self.dataset.split(scheme, seed, worker).map(|split| self.split.get_or_init(|| split)),
        }
    }

    /// The rows of the training source, held out or not.
    pub fn rows(&self) -> u64 {
        self.dataset.training.found.rows
    }

    /// A value near the targets, about which their variance is summed without cancelling.
    pub(crate) fn centre(&self) -> f64 {
        self.dataset.training.found.range.map_or(0.0, |(least, _)| least)
    }

    /// The model that has learned `body` from it.
    pub(crate) fn model(&self, learner: Learner, body: Body) -> Model {
        Model {
            encoding: self.dataset.encoding.clone(),
            learner,
            loss: self.loss,
            monotone: self.monotone.clone(),
            body,
            group: self.dataset.queries().map(|queries| queries.name.clone()),
            interval: None,
        }
    }
}

/// The column that names each row's query, if the rows are to be ranked.
fn query_column(training: &Training, table: &Table, earlier: Option<&Model>) -> Result<Option<String>> {
    if training.options.loss.or(earlier.map(Model::loss_name)) != Some(LossName::Rank) {
        return Ok(None);
    }
    let usual = || table.column_names().iter().find(|name| *name == QUERY_COLUMN).cloned();
    let column = training.options.group.clone().or_else(|| earlier?.group.clone()).or_else(usual);
    let lacking = || {
        message!(option("loss").with("rank"), " needs ", option("group"), ", the column that names each row's query")
    };
    column.map(Some).ok_or_else(|| Error::usage(lacking()))
}

/// Without offsets, the first hessian of the Tweedie family is the mean target to the power of 2 less the family's.
fn hessian_unit(dataset: &Dataset, loss: Loss, worker: &Worker) -> Result<f64> {
    let power = match loss {
        Loss::Poisson => 1.0,
        Loss::Tweedie(power) => 2.0 - power,
        _ if dataset.encoding.recipe.weight().is_none() => return Ok(1.0),
        _ => 0.0,
    };
    let targets = dataset.targets(worker)?;
    Ok(targets.typical_weight * if power > 0.0 && targets.mean > 0.0 { exp(power * ln(targets.mean)) } else { 1.0 })
}

/// A column that counts the rows tells a model where a row lies among its neighbours, and new rows have none.
fn leave_out_counters(training: &Training, dataset: &mut Dataset, warnings: &mut Vec<Message>) -> Result<()> {
    let counters = std::mem::take(&mut dataset.order.counters);
    if !counters.is_empty() && counters.len() < dataset.features() {
        dataset.narrow_to(recipe(training, &dataset.training.table, None, &counters)?);
        warnings.extend(counters.iter().map(|name| {
            message!(
                "`{name}` counts the rows, like an identifier, so it is not a feature unless ",
                option("features"),
                " names it"
            )
        }));
    }
    Ok(())
}

/// A new recipe without the features that are `left_out`, or that of the model being continued if the options do not
/// contradict it.
fn recipe(training: &Training, table: &Table, earlier: Option<&Model>, left_out: &[String]) -> Result<Recipe> {
    let options = training.options.clone();
    let classifies = options.loss.map(|loss| matches!(loss, LossName::Logistic | LossName::Softmax));
    let plain = RecipeOptions { target: training.target.clone(), classifies, ..RecipeOptions::default() };
    let asked = RecipeOptions {
        features: Some(options.features).filter(|features| !features.is_empty()),
        drop: options.drop,
        categorical: options.categorical,
        derive: options.derive,
        weight: options.weight,
        offset: options.offset,
        ..plain.clone()
    };
    let is_group = |name: &String| {
        options.group.as_ref().is_some_and(|group| group.trim().to_lowercase() == name.trim().to_lowercase())
    };
    if asked.features.iter().flatten().chain([&training.target]).any(is_group) {
        return Err(Error::usage(message!(
            option("group"),
            " cannot also be the target or a feature; name another column"
        )));
    }
    let plan = || {
        let drop = asked.drop.iter().chain(left_out).chain(&options.group).cloned().collect();
        Recipe::plan(table, &RecipeOptions { drop, ..asked.clone() })
    };
    let Some(earlier) = earlier else { return Ok(plan()?) };
    let kept = &match &earlier.encoding.recipe {
        imported if !imported.names_target() => imported.with_target_named(&training.target)?,
        recipe => recipe.clone(),
    };
    let outline = |recipe: &Recipe| {
        // The first training may have left out a counter.
        let is_known =
            |name: &str| !is_named_like_identifier(name) || kept.features().iter().any(|feature| feature.name == name);
        let features: Vec<_> = recipe
            .features()
            .iter()
            .filter(|f| is_known(&f.name))
            .map(|f| (f.name.to_lowercase(), f.is_category()))
            .collect();
        (features, [recipe.weight(), recipe.offset()].map(|name| name.map(str::to_lowercase)))
    };
    // Only what the options speak of can contradict the model.
    let contradiction = |new: &Recipe| {
        let ((features, roles), (kept_features, kept_roles)) = (outline(new), outline(kept));
        let shapes_features = RecipeOptions { weight: None, offset: None, ..asked.clone() } != plain;
        let differences = [
            ("weights", roles[0].is_some() && roles[0] != kept_roles[0]),
            ("offsets", roles[1].is_some() && roles[1] != kept_roles[1]),
            ("features", shapes_features && features != kept_features),
        ];
        differences.into_iter().find_map(|(what, differs)| differs.then_some(what))
    };
    let targets = kept.target_names().join(",");
    let folded = |names: &str| Vec::from_iter(names.split(',').map(|name| name.trim().to_lowercase()));
    if earlier.learner != Learner::Boost {
        Err(Error::usage(message!(
            option("continue-from"),
            " needs a boosted model, not one from ",
            option("learner").with(earlier.learner)
        )))
    } else if folded(&targets) != folded(&training.target) {
        Err(Error::usage(format!("the model to continue predicts `{targets}`, not `{}`", training.target)))
    } else if let Some(what) = (asked != plain).then(plan).transpose()?.and_then(|new| contradiction(&new)) {
        Err(Error::usage(format!(
            "these options give other {what} than the model to continue has; leave them out to use its own"
        )))
    } else {
        Ok(kept.clone())
    }
}

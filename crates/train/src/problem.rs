//! A training once its data has been read: the dataset, the loss, and the model that it continues.

use paceline_data::{Dataset, Selection, Tables};
use paceline_job::{Error, Message, Result, message, option};
use paceline_learn::loss::Loss;
use paceline_model::{Body, Learner, LossName, Model, check_range};
use paceline_runtime::Worker;
use paceline_table::{Recipe, RecipeOptions, Table};

use crate::{Training, target};

/// What is to be learned.
pub struct Problem<'a> {
    /// The rows.
    pub dataset: Dataset,
    /// What to minimise.
    pub loss: Loss,
    /// The model that gains rounds, if there is one.
    pub earlier: Option<&'a Model>,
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
        let options = &training.options;
        earlier.map_or(Ok(()), |model| model.check_same_on_ranks(worker))?;
        let recipe = recipe(training, &tables.training, earlier)?;
        let selection = Selection { filter: options.filter.as_deref(), validating: options.valid_where.as_deref() };
        let known = earlier.map(|model| &model.encoding);
        let mut dataset = Dataset::read(tables, recipe, selection, known, warnings, worker)?;
        let loss;
        (loss, dataset.encoding.labels) = target::choose(training, &dataset, earlier, worker)?;
        if let Some(validation) = &dataset.validation {
            check_range(loss, &dataset.encoding.recipe.target().name, &validation.found)?;
        }
        if options.balance_classes {
            dataset.balance_classes(worker)?;
        }
        Ok(Self { dataset, loss, earlier })
    }

    /// The rows of the training source, held out or not.
    pub fn rows(&self) -> u64 {
        self.dataset.training.found.rows
    }

    /// The model that has learned `body` from it.
    pub(crate) fn model(&self, learner: Learner, body: Body) -> Model {
        Model { encoding: self.dataset.encoding.clone(), learner, loss: self.loss, body }
    }
}

/// A new recipe, or that of the model being continued if the options do not contradict it.
fn recipe(training: &Training, table: &Table, earlier: Option<&Model>) -> Result<Recipe> {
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
    let Some(earlier) = earlier else { return Ok(Recipe::plan(table, &asked)?) };
    let kept = &earlier.encoding.recipe;
    let outline = |recipe: &Recipe| {
        let features: Vec<_> = recipe.features().iter().map(|f| (f.name.to_lowercase(), f.is_category())).collect();
        (features, [recipe.weight(), recipe.offset()].map(|name| name.map(str::to_lowercase)))
    };
    if earlier.learner != Learner::Boost {
        Err(Error::usage(message!(
            option("continue-from"),
            " needs a boosted model, not one from ",
            option("learner").with(earlier.learner)
        )))
    } else if kept.target().name.to_lowercase() != training.target.trim().to_lowercase() {
        Err(Error::usage(format!("the model to continue predicts `{}`, not `{}`", kept.target().name, training.target)))
    } else if asked != plain && outline(&Recipe::plan(table, &asked)?) != outline(kept) {
        Err(Error::usage(
            "these options give other features, weights or offsets than the model to continue has; leave them out to use its own",
        ))
    } else {
        Ok(kept.clone())
    }
}

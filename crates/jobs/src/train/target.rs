//! The loss and the classes, from the options and the target's values.

use paceline_learn::loss::Loss;
use paceline_table::{Recipe, advised};

use super::Training;
use crate::census::{Findings, MOST_CLASSES};
use crate::error::some_of;
use crate::options::{self, Learner};
use crate::{Error, Labels, Model, Result};

/// Gradients are stored in 32 bits, which end at 3e38.
const LARGEST_TARGET: f64 = 1e30;

/// Up to this many distinct fractions may be grades, such as half stars.
const FEW_AMOUNTS: usize = 20;

pub fn choose(
    job: &Training,
    recipe: &Recipe,
    found: &Findings,
    earlier: Option<&Model>,
) -> Result<(Loss, Option<Labels>)> {
    use options::Loss as Named;
    let (options, learner, target) = (&job.options, job.learner(), &recipe.target().name);
    let values = if recipe.target().is_category() {
        Labels::Text(found.texts.values.iter().cloned().collect())
    } else {
        let mut numbers: Vec<f64> = found.numbers.iter().copied().map(f64::from_bits).collect();
        numbers.sort_by(f64::total_cmp);
        Labels::Numbers(numbers)
    };
    let named = options.loss.or(earlier.map(|model| name_of(model.loss))).unwrap_or(match (&values, values.count()) {
        (_, 2) => Named::Logistic,
        (Labels::Text(_), _) => Named::Softmax,
        (Labels::Numbers(_), _) => Named::Squared,
    });
    let parameters = [
        ("quantile", options.quantile, Named::Quantile),
        ("huber-delta", options.huber_delta, Named::Huber),
        ("tweedie-power", options.tweedie_power, Named::Tweedie),
    ];
    if let Some((flag, _, needed)) = parameters.iter().find(|(_, value, needed)| value.is_some() && named != *needed) {
        return Err(Error::usage(format!("--{flag} applies only to --loss {needed}, and the loss is {named}")));
    }
    let loss = match named {
        Named::Squared => Loss::Squared,
        Named::Absolute => Loss::Absolute,
        Named::Huber => Loss::Huber(options.huber_delta.unwrap_or(f64::NAN)),
        Named::Quantile => Loss::Quantile(options.quantile.unwrap_or(0.5)),
        Named::Poisson => Loss::Poisson,
        Named::Gamma => Loss::Gamma,
        Named::Tweedie => Loss::Tweedie(options.tweedie_power.unwrap_or(1.5)),
        Named::Logistic => Loss::Logistic,
        // A forest learns two classes with one tree a round, as it does under the logistic loss.
        Named::Softmax if learner == Learner::Forest && values.count() == 2 => Loss::Logistic,
        Named::Softmax => Loss::Softmax(values.count()),
    };
    if let Some(earlier) = earlier {
        if named != name_of(earlier.loss)
            || (parameters.iter().any(|(_, value, _)| value.is_some()) && loss != earlier.loss)
        {
            return Err(Error::usage(format!(
                "the model to continue has its own {} loss; leave the loss's options out",
                name_of(earlier.loss)
            )));
        }
        check_range(earlier.loss, target, found)?;
        return Ok((earlier.loss, earlier.encoding.labels.clone()));
    }
    let is_marked = options.categorical.iter().any(|name| name.trim().to_lowercase() == target.to_lowercase());
    check_spelled_amounts(target, &values, is_marked)?;
    let labels = classes(named, target, values)?;
    let linear = matches!(learner, Learner::ElasticNet | Learner::Descent);
    match named {
        Named::Squared | Named::Logistic => {}
        Named::Softmax if linear => {
            return Err(Error::usage(format!(
                "--learner {learner} has only the squared and logistic losses; for more classes use boost or forest"
            )));
        }
        Named::Softmax if options.offset.is_some() || !options.monotone.is_empty() => {
            return Err(Error::usage(
                "--offset and --monotone need one score a row, and softmax has one for each class",
            ));
        }
        Named::Softmax => {}
        _ if learner != Learner::Boost => {
            return Err(Error::usage(format!("--loss {named} does not apply to --learner {learner}, only to boost")));
        }
        _ => {}
    }
    check_range(loss, target, found)?;
    Ok((loss, labels))
}

/// Fails for amounts that reached here as text, each of which would become a class with trees of its own.
fn check_spelled_amounts(target: &str, values: &Labels, is_marked: bool) -> Result<()> {
    let Labels::Text(texts) = values else { return Ok(()) };
    let numbers: Vec<f64> = texts.values().iter().filter_map(|text| text.parse().ok()).collect();
    let has_fractions = numbers.len() > FEW_AMOUNTS && numbers.iter().any(|number| number.fract() != 0.0);
    if numbers.len() * 2 <= values.count() || (values.count() <= MOST_CLASSES && (is_marked || !has_fractions)) {
        return Ok(());
    }
    let remedy = match is_marked {
        true => "take it out of --categorical, or --derive a few classes from it".into(),
        false => format!(
            "it is text, so pass {} and `--target amount`, or {} if they are classes",
            advised("derive", &format!("amount = TRY_CAST(\"{}\" AS DOUBLE)", target.replace('"', "\"\""))),
            advised("categorical", target)
        ),
    };
    let examples = some_of(texts.values().iter());
    Err(Error::data(format!("the target `{target}` holds amounts ({examples}), not classes; {remedy}")))
}

fn classes(loss: options::Loss, target: &str, values: Labels) -> Result<Option<Labels>> {
    use options::Loss::{Logistic, Softmax};
    let (count, examples) = (values.count(), some_of(values.names()));
    let problem = match (loss, &values) {
        (Logistic | Softmax, _) if count == 1 => {
            format!("has only the value {examples}, so there is nothing to tell apart")
        }
        (Logistic, _) if count > 2 => format!(
            "has the values {examples}, but the logistic loss needs exactly two; use --loss softmax, or --derive a yes-or-no target"
        ),
        (Softmax, Labels::Numbers(numbers))
            if count > MOST_CLASSES || (count > FEW_AMOUNTS && numbers.iter().any(|x| x.fract() != 0.0)) =>
        {
            format!("holds amounts ({examples}), not classes; use --loss squared, or --derive classes from it")
        }
        (Softmax, _) if count > MOST_CLASSES => {
            format!(
                "has more than {MOST_CLASSES} distinct values ({examples}), the most classes that a model can have; group them with --derive"
            )
        }
        (Logistic | Softmax, _) => return Ok(Some(values)),
        (_, Labels::Text(_)) => format!("holds classes ({examples}), but the {loss} loss needs numbers"),
        (_, Labels::Numbers(_)) => return Ok(None),
    };
    Err(Error::data(format!("the target `{target}` {problem}")))
}

/// Fails if a target lies outside the loss's range.
pub fn check_range(loss: Loss, target: &str, found: &Findings) -> Result<()> {
    let Some((least, greatest)) = found.range else { return Ok(()) };
    let (value, rule) = match loss {
        Loss::Poisson | Loss::Tweedie(_) if least < 0.0 => (least.to_string(), "at least 0"),
        Loss::Gamma if least <= 0.0 => (least.to_string(), "above 0"),
        _ if greatest.max(-least) > LARGEST_TARGET => {
            (format!("{:e}", if greatest > -least { greatest } else { least }), "within ±1e30")
        }
        _ => return Ok(()),
    };
    let loss = name_of(loss);
    Err(Error::data(format!(
        "the target `{target}` holds {value}, but the {loss} loss needs it {rule}; leave such rows out with --where"
    )))
}

/// What `--loss` calls it.
pub fn name_of(loss: Loss) -> options::Loss {
    match loss {
        Loss::Squared => options::Loss::Squared,
        Loss::Absolute => options::Loss::Absolute,
        Loss::Huber(_) => options::Loss::Huber,
        Loss::Quantile(_) => options::Loss::Quantile,
        Loss::Poisson => options::Loss::Poisson,
        Loss::Gamma => options::Loss::Gamma,
        Loss::Tweedie(_) => options::Loss::Tweedie,
        Loss::Logistic => options::Loss::Logistic,
        Loss::Softmax(_) => options::Loss::Softmax,
    }
}

impl Model {
    /// What `--loss` calls its loss.
    pub fn loss_name(&self) -> options::Loss {
        name_of(self.loss)
    }

    /// Fails if its loss is undefined for a target that was found.
    pub(crate) fn check_targets(&self, found: &Findings) -> Result<()> {
        check_range(self.loss, &self.encoding.recipe.target().name, found)
    }
}

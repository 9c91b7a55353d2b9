//! The loss and the classes, from the options and the target's values.

use paceline_data::{Dataset, Draw, Labels, MOST_CLASSES, Rows};
use paceline_job::{Error, Message, Result, message, option, some_of};
use paceline_learn::loss::Loss;
use paceline_learn::rows::RowSource;
use paceline_model::{Learner, LossName, Model, check_range};
use paceline_runtime::Worker;
use paceline_table::Purpose;

use crate::{LeafValues, Quantiles, Training};

/// Up to this many distinct fractions may be grades, such as half stars.
const FEW_AMOUNTS: usize = 20;

pub fn choose(
    training: &Training,
    dataset: &Dataset,
    earlier: Option<&Model>,
    worker: &Worker,
) -> Result<(Loss, Option<Labels>)> {
    let (recipe, found) = (&dataset.encoding.recipe, &dataset.training.found);
    let (options, learner, target) = (&training.options, training.learner(), &recipe.target().name);
    let values = if recipe.target().is_category() {
        Labels::Text(found.texts.values.iter().cloned().collect())
    } else {
        let mut numbers: Vec<f64> = found.numbers.iter().copied().map(f64::from_bits).collect();
        numbers.sort_by(f64::total_cmp);
        Labels::Numbers(numbers)
    };
    let targets = recipe.target_names().len();
    let named = options.loss.or(earlier.map(|model| model.loss_name())).unwrap_or(match (&values, values.count()) {
        _ if options.quantile.as_ref().is_some_and(Quantiles::are_several) => LossName::Quantile,
        _ if targets > 1 => LossName::Squared,
        (_, 2) => LossName::Logistic,
        _ if training.marks_target() => LossName::Softmax,
        (Labels::Text(_), _) => LossName::Softmax,
        (Labels::Numbers(_), _) => LossName::Squared,
    });
    let parameters = [
        ("quantile", options.quantile.is_some(), LossName::Quantile),
        ("huber-delta", options.huber_delta.is_some(), LossName::Huber),
        ("tweedie-power", options.tweedie_power.is_some(), LossName::Tweedie),
        ("ndcg-at", options.ndcg_at.is_some(), LossName::Rank),
    ];
    if let Some((flag, _, needed)) = parameters.iter().find(|(_, is_given, needed)| *is_given && named != *needed) {
        return Err(Error::usage(message!(
            option(*flag),
            " applies only to ",
            option("loss").with(needed),
            ", and the loss is {named}"
        )));
    }
    let loss = match named {
        LossName::Squared if targets > 1 => Loss::Targets(targets),
        _ if targets > 1 => {
            return Err(Error::usage(message!(
                "several targets need ",
                option("loss").with("squared"),
                ", not {named}"
            )));
        }
        LossName::Quantile => options.quantile.as_ref().unwrap_or(&0.5.into()).loss()?,
        LossName::Rank => Loss::Rank(options.ndcg_at),
        // A forest learns two classes with one tree a round, as it does under the logistic loss.
        LossName::Softmax if learner == Learner::Forest && values.count() == 2 => Loss::Logistic,
        _ => named.loss(options.huber_delta.or(options.tweedie_power), values.count()),
    };
    if let Some(earlier) = earlier {
        if named != earlier.loss_name() || (parameters.iter().any(|(_, is_given, _)| *is_given) && loss != earlier.loss)
        {
            return Err(Error::usage(format!(
                "the model to continue has its own {} loss; leave the loss's options out",
                earlier.loss_name()
            )));
        }
        check_shape(training, earlier.loss)?;
        check_range(earlier.loss, target, found)?;
        return Ok((earlier.loss, earlier.encoding.labels.clone()));
    }
    check_shape(training, loss)?;
    let is_marked = options.categorical.iter().any(|name| name.trim().to_lowercase() == target.to_lowercase());
    check_spelled_amounts(target, &values, is_marked)?;
    let labels = classes(named, target, values)?;
    let linear = matches!(learner, Learner::ElasticNet | Learner::Descent);
    match named {
        LossName::Squared | LossName::Logistic => {}
        LossName::Softmax if linear => {
            return Err(Error::usage(message!(
                option("learner").with(learner),
                " has only the squared and logistic losses; for more classes use boost or forest"
            )));
        }
        LossName::Softmax if options.offset.is_some() || !options.monotone.is_empty() => {
            return Err(Error::usage(message!(
                option("offset"),
                " and ",
                option("monotone"),
                " need one score a row, and softmax has one for each class"
            )));
        }
        LossName::Softmax => {}
        _ if learner != Learner::Boost => {
            return Err(Error::usage(message!(
                option("loss").with(named),
                " does not apply to ",
                option("learner").with(learner),
                ", only to boost"
            )));
        }
        _ => {}
    }
    check_range(loss, target, found)?;
    match (named, options.huber_delta) {
        (LossName::Huber, None) => Ok((Loss::Huber(median_deviation(dataset, worker)?), None)),
        _ => Ok((loss, labels)),
    }
}

/// Refuses the options that need one predicted amount a row, or a loss of one score and one target.
fn check_shape(training: &Training, loss: Loss) -> Result<()> {
    let (options, hooks, learner) = (&training.options, &training.hooks, training.learner());
    let (kind, classifies) = match loss {
        Loss::Logistic | Loss::Softmax(_) => ("classes", true),
        Loss::Quantiles(_) => ("several quantiles", false),
        Loss::Targets(_) => ("several targets", false),
        Loss::Rank(_) => ("ranking", false),
        _ => return Ok(()),
    };
    let wants_vectors = options.leaf_values == Some(LeafValues::Vector);
    let conflicts: [(bool, Message); 6] = [
        (options.interval.is_some(), option("interval").into()),
        (!classifies && learner != Learner::Boost, option("learner").with(learner).into()),
        (!classifies && hooks.objective.is_some(), "a custom loss".into()),
        (!classifies && hooks.metric.is_some(), "a custom metric".into()),
        (matches!(loss, Loss::Targets(_)) && options.offset.is_some(), option("offset").into()),
        (matches!(loss, Loss::Quantiles(_)) && wants_vectors, option("leaf-values").with("vector").into()),
    ];
    match conflicts.into_iter().find(|(holds, _)| *holds) {
        Some((_, what)) => Err(Error::usage(message!(what, " does not apply to {kind}"))),
        None => Ok(()),
    }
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
        true => message!("take it out of ", option("categorical"), ", or ", option("derive"), " a few classes from it"),
        false => message!(
            "it is text, so pass ",
            option("derive").with(format!("amount = TRY_CAST(\"{}\" AS DOUBLE)", target.replace('"', "\"\""))),
            " and ",
            option("target").with("amount"),
            ", or ",
            option("categorical").with(target),
            " if they are classes"
        ),
    };
    let examples = some_of(texts.values().iter());
    Err(Error::data(message!("the target `{target}` holds amounts ({examples}), not classes; ", remedy)))
}

fn classes(loss: LossName, target: &str, values: Labels) -> Result<Option<Labels>> {
    use LossName::{Logistic, Softmax};
    let (count, examples) = (values.count(), some_of(values.names()));
    let problem = match (loss, &values) {
        (Logistic | Softmax, _) if count == 1 => {
            message!("has only the value {examples}, and with one class there is nothing to tell apart")
        }
        (Logistic, _) if count > 2 => message!(
            "has the values {examples}, but the logistic loss needs exactly two; use ",
            option("loss").with(Softmax),
            ", or ",
            option("derive"),
            " a yes-or-no target"
        ),
        (Softmax, Labels::Numbers(numbers))
            if count > MOST_CLASSES || (count > FEW_AMOUNTS && numbers.iter().any(|x| x.fract() != 0.0)) =>
        {
            message!(
                "holds amounts ({examples}), not classes; use ",
                option("loss").with("squared"),
                ", or ",
                option("derive"),
                " classes from it"
            )
        }
        (Softmax, _) if count > MOST_CLASSES => {
            message!(
                "has more than {MOST_CLASSES} distinct values ({examples}), the most classes that a model can have; group them with ",
                option("derive")
            )
        }
        (Logistic | Softmax, _) => return Ok(Some(values)),
        (_, Labels::Text(_)) => message!("holds classes ({examples}), but the {loss} loss needs numbers"),
        (_, Labels::Numbers(_)) => return Ok(None),
    };
    Err(Error::data(message!("the target `{target}` ", problem)))
}

/// The median absolute deviation of a sample of the targets; 1 if most are equal.
fn median_deviation(dataset: &Dataset, worker: &Worker) -> Result<f64> {
    let rows = Rows::new(&dataset.training, &dataset.encoding, Purpose::Count, worker)?;
    let (sample, mut local) = (Draw::new(16_384, dataset.training.found.rows), Vec::new());
    for part in 0..dataset.training.parts.len() {
        rows.read(part, &mut |batch| {
            local.extend(
                (batch.first_row..)
                    .zip(&batch.targets)
                    .filter(|(row, _)| sample.takes(*row))
                    .map(|(_, target)| *target),
            );
            Ok(())
        })?;
    }
    let median = |mut values: Vec<f64>| {
        values.sort_unstable_by(f64::total_cmp);
        values.get(values.len() / 2).copied().unwrap_or(0.0)
    };
    let targets = worker.all_gather(&local)?.concat();
    let middle = median(targets.clone());
    let deviation = median(targets.iter().map(|target| (target - middle).abs()).collect());
    Ok(if deviation > 0.0 { deviation } else { 1.0 })
}

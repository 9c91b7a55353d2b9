//! Warnings about a model that was trained without fault, but should not be trusted as it is.

use paceline_data::{Sample, ranks};
use paceline_job::{Message, Result, figure, message, option};
use paceline_learn::loss::Loss;
use paceline_runtime::math::ln;
use paceline_runtime::random::mix;

use crate::{Fit, MeasuredOn, Summary};

/// One feature that explains this much is often the answer in disguise. Of a taxi fare, the total that includes it explains
/// more, and the honest distance less.
const LEAKING_SHARE: f64 = 0.9;

/// The most important features, among which a copy of the target is bound to be.
const SUSPECTS: usize = 8;

/// With fewer rows, one feature or one row can dominate by chance.
const FEWEST_ROWS: usize = 50;

/// A model that gains less than this share of a constant's loss is no better.
const LEAST_GAIN: f64 = 0.002;

pub fn doubts(fit: Fit<'_>, summary: &Summary) -> Result<Vec<Message>> {
    let sample = fit.problem.dataset.sample(fit.worker)?;
    let has_split = fit.plan.validation.scheme().is_some();
    let seen = (fit.problem.earlier.is_some() && has_split).then(|| {
        message!(
            "the model that is continued may have learned from any of these rows, so none gives an honest score; ",
            option("valid"),
            " names rows that it has not seen"
        )
    });
    let had_interval = fit.problem.earlier.is_some_and(|earlier| earlier.interval.is_some());
    let lost = (had_interval && fit.training.options.interval.is_none()).then(|| {
        message!(
            "the first model's interval does not hold for more rounds, so it is dropped; ",
            option("interval"),
            " makes a new one"
        )
    });
    Ok([leak(fit, summary, sample), memory(fit, summary), outlier(fit, sample)?, no_gain(fit, summary)?, seen, lost]
        .into_iter()
        .flatten()
        .collect())
}

fn leak(fit: Fit<'_>, summary: &Summary, sample: &Sample) -> Option<Message> {
    let suspects = summary.importance.as_ref().filter(|all| all.iter().len() > 1)?.iter().take(SUSPECTS);
    let (rows, classifies) = (distinct_rows(sample), fit.problem.dataset.encoding.labels.is_some());
    let targets: Vec<f64> = rows.iter().map(|&row| sample.targets[row]).collect();
    let explained = suspects.filter(|_| rows.len() >= FEWEST_ROWS).filter_map(|(name, _)| {
        let column = &sample.features[summary.features.iter().position(|feature| feature == name)?];
        Some((name, explained_alone(&Vec::from_iter(rows.iter().map(|&row| column[row])), &targets, classifies)))
    });
    let (name, share) = explained
        .filter(|(_, share)| *share > LEAKING_SHARE)
        .reduce(|best, next| if next.1 > best.1 { next } else { best })?;
    let percent = (100.0 * share).floor();
    Some(message!(
        "`{name}` alone explains {percent}% of the target, which is fine if it is known when you predict; if not, it may leak the \
         target, and ",
        option("drop").with(name),
        " leaves it out"
    ))
}

/// A model that leans on a category of many small levels has learned who is who. Only the user knows whether new rows will be of
/// the same ones.
fn memory(fit: Fit<'_>, summary: &Summary) -> Option<Message> {
    let (dataset, importance) = (&fit.problem.dataset, summary.importance.as_ref()?);
    if dataset.order.groups.is_some() || matches!(summary.metrics_on, None | Some(MeasuredOn::Validation)) {
        return None;
    }
    importance.iter().take_while(|(_, share)| *share > 0.3).find_map(|(name, _)| {
        let feature = summary.features.iter().position(|feature| feature == name)?;
        let levels = dataset.encoding.dictionaries[feature].as_ref()?.values().len() as u64;
        (levels >= 100 && (2..=50).contains(&(fit.problem.rows() / levels))).then(|| {
            message!(
                "the model leans on the {levels} values of `{name}`, so its score holds only for new rows of those; ",
                option("group").with(name),
                " gives the score for new values"
            )
        })
    })
}

/// The sampled rows less their copies, which would predict each other by any feature. They come in a random order.
fn distinct_rows(sample: &Sample) -> Vec<usize> {
    let columns = || sample.features.iter().chain([&sample.targets]);
    let mut rows: Vec<(u64, usize)> = (0..sample.targets.len())
        .map(|row| (columns().fold(0, |hash, column| mix(hash ^ column[row].to_bits())), row))
        .collect();
    rows.sort_unstable();
    rows.dedup_by_key(|(hash, _)| *hash);
    rows.into_iter().map(|(_, row)| row).collect()
}

/// How much less a row's target differs from that of its neighbour by this feature than from any row's. Numbers count by
/// their ranks, so that a few wild ones do not decide.
fn explained_alone(feature: &[f64], targets: &[f64], classifies: bool) -> f64 {
    let (mut order, count): (Vec<usize>, _) = ((0..targets.len()).collect(), targets.len() as f64);
    order.sort_by(|&a, &b| feature[a].total_cmp(&feature[b]));
    let ranked = ranks(targets);
    let differ = |pair: &[usize]| {
        if classifies {
            f64::from(ranked[pair[0]] != ranked[pair[1]])
        } else {
            (ranked[pair[0]] - ranked[pair[1]]).powi(2)
        }
    };
    let by_chance = if classifies {
        let mut sorted = targets.to_vec();
        sorted.sort_unstable_by(f64::total_cmp);
        1.0 - sorted.chunk_by(|a, b| a == b).map(|class| (class.len() as f64 / count).powi(2)).sum::<f64>()
    } else {
        2.0 * ranked.iter().map(|rank| (rank - (count - 1.0) / 2.0).powi(2)).sum::<f64>() / count
    };
    1.0 - order.windows(2).map(differ).sum::<f64>() / (count - 1.0) / by_chance
}

/// One row whose squared distance from the others exceeds all of theirs together decides any fit of the mean.
fn outlier(fit: Fit<'_>, sample: &Sample) -> Result<Option<Message>> {
    let (dataset, rows) = (&fit.problem.dataset, fit.problem.rows() as f64);
    let Some((least, greatest)) = dataset.training.found.range.filter(|_| fit.problem.loss == Loss::Squared) else {
        return Ok(None);
    };
    let others: Vec<f64> =
        sample.targets.iter().copied().filter(|&target| least < target && target < greatest).collect();
    if others.len() < FEWEST_ROWS.max(sample.targets.len() / 10) {
        return Ok(None);
    }
    let mean = others.iter().sum::<f64>() / others.len() as f64;
    let variance = others.iter().map(|target| (target - mean).powi(2)).sum::<f64>() / others.len() as f64;
    let extreme = if greatest - mean > mean - least { greatest } else { least };
    let is_usual =
        sample.targets.iter().filter(|&&target| target == extreme).count() > sample.targets.len() / FEWEST_ROWS;
    if is_usual || (extreme - mean).powi(2) <= rows * variance {
        return Ok(None);
    }
    let place = dataset.training.place_of_target(extreme, &dataset.encoding.recipe, fit.worker)?;
    let (target, mean) = (&dataset.encoding.recipe.target().name, figure(mean));
    Ok(place.map(|place| {
        let mut message = message!(
            "{place}: `{target}` is {extreme}, where the others are about {mean}. That row alone outweighs them all in the fit and \
             its score; correct it, or leave such rows out with ",
            option("where")
        );
        if fit.training.learner() == paceline_model::Learner::Boost {
            message = message!(message, ", or use ", option("loss").with("huber"), " or ", option("loss").with("absolute"));
        }
        message
    }))
}

fn no_gain(fit: Fit<'_>, summary: &Summary) -> Result<Option<Message>> {
    let (Some(on), metrics) = (summary.metrics_on, &summary.metrics) else { return Ok(None) };
    let gain = match fit.problem.loss {
        Loss::Logistic | Loss::Softmax(_) if metrics.get("auc").is_some_and(|auc| auc <= 0.52) => Some(0.0),
        // Balanced classes give up the log loss on purpose.
        Loss::Logistic | Loss::Softmax(_) if fit.problem.dataset.class_weights.is_some() => None,
        Loss::Logistic | Loss::Softmax(_) => {
            let weights = &fit.problem.dataset.targets(fit.worker)?.class_weights;
            let total: f64 = weights.iter().sum();
            let entropy: f64 =
                weights.iter().filter(|&&weight| weight > 0.0).map(|weight| -weight / total * ln(weight / total)).sum();
            // Rows that rank well are worth something, however poor their probabilities.
            metrics
                .get("logloss")
                .filter(|_| metrics.get("auc").is_none_or(|auc| auc < 0.6))
                .map(|loss| 1.0 - loss / entropy)
        }
        // These ignore the wild rows that decide R², so the first round, which is nearly a constant, is their measure.
        Loss::Absolute | Loss::Huber(_) | Loss::Quantile(_) | Loss::Quantiles(_) => summary
            .curve
            .as_ref()
            .filter(|curve| {
                curve.on != MeasuredOn::Training
                    && curve.values.len() > 10
                    && curve.metric == fit.problem.loss.metric().name()
            })
            .map(|curve| 1.0 - curve.values.iter().copied().fold(f64::INFINITY, f64::min) / curve.values[0]),
        // The elastic net's search gives no R², but shows the loss under its strongest penalty, which leaves a constant.
        _ => metrics.get("r2").or_else(|| Some(1.0 - metrics.get("mse")? / summary.path.first()?.validation_loss?)),
    };
    Ok(gain.filter(|&gain| gain < LEAST_GAIN).map(|_| {
        let target = &fit.problem.dataset.encoding.recipe.target().name;
        message!("on the {on} rows the model is no better than a constant: the features say little about `{target}` there, or a few wild values of it decide")
    }))
}

//! XGBoost's JSON model.

mod categories;
mod tree;

use paceline_job::{Error, Result, message, option, some_of};
use paceline_learn::ensemble::Ensemble;
use paceline_learn::loss::{Link, Loss};
use serde_json::{Value, json};

use self::tree::Arrays;
use super::{Translation, inputs, splits_within_float32};
use crate::{Body, Model};

/// Whether the file holds the names of the categories, by which XGBoost recodes a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CategoryNames {
    Kept,
    LeftOut,
}

pub fn translate(model: &Model, category_names: CategoryNames) -> Result<Translation> {
    let Body::Trees(ensemble) = &model.body else {
        return Err(Error::usage(message!(
            "the xgboost format cannot hold a model from ",
            option("learner").with(model.learner),
            ", since XGBoost's linear model has no categories and takes missing values for 0; use ",
            option("format").with("onnx")
        )));
    };
    let lacking = match (model.link(), &model.interval) {
        (Link::Sorted, _) => Some("several quantiles, since XGBoost would let them cross"),
        (_, Some(_)) => Some("an interval, which is computed from two sums of trees"),
        _ => None,
    };
    if let Some(lacking) = lacking {
        let problem = format!("XGBoost's format cannot hold {lacking}; use ");
        return Err(Error::usage(message!(problem, option("format").with("onnx-columns"))));
    }
    let (names, outputs) = (model.column_names(), ensemble.base.len());
    let (encoding, is_recoded) = (&model.encoding, category_names == CategoryNames::Kept);
    // XGBoost recodes only the features that it splits by sets, so an ordered category has to become one of those.
    let ordered = |column: usize| {
        let levels = encoding.recipe.features().get(column)?.ordered_levels();
        levels.filter(|_| is_recoded).map(|levels| levels.len())
    };
    let is_category =
        |column| encoding.dictionaries.get(column).is_some_and(Option::is_some) || ordered(column).is_some();
    let trees = ensemble.trees.iter().enumerate().map(|(id, tree)| {
        // A list of base scores breaks SHAP and Treelite, so each output's first tree carries its base.
        let base = ensemble.base.get(id).copied().unwrap_or(0.0);
        Ok(Arrays::of(tree, base, ordered)?.into_json(id, names.len()))
    });
    // Trees become text one at a time, as a large forest would take many times its size as JSON values.
    let trees = trees.map(|tree| tree.map(|tree| tree.to_string())).collect::<Result<Vec<_>>>()?.join(",");

    let (objective, neutral_base) = objective(model);
    let (classes, targets) = if model.link() == Link::Softmax { (outputs, 1) } else { (0, outputs) };
    let kinds = (0..names.len()).map(|column| if is_category(column) { "c" } else { "float" });
    let attributes = inputs::classes(model).map_or(json!({}), |classes| json!({ "classes": classes.to_string() }));
    // XGBoost demands a model's names of every input, but refuses these characters in them, and an array has none.
    let is_named = !names.iter().any(|name| name.contains(['[', ']', '<']) || name.contains(char::is_control))
        && names.iter().enumerate().any(|(at, name)| *name != format!("x{at}"));
    let mut document = json!({
        "version": [2, 1, 0],
        "learner": {
            "attributes": attributes,
            "feature_names": if is_named { names.as_slice() } else { &[] },
            "feature_types": kinds.collect::<Vec<_>>(),
            "objective": objective,
            "learner_model_param": {
                "base_score": neutral_base,
                "boost_from_average": "0",
                "num_class": classes.to_string(),
                "num_feature": names.len().to_string(),
                "num_target": targets.to_string(),
            },
            "gradient_booster": {
                "name": "gbtree",
                "model": {
                    "gbtree_model_param": { "num_parallel_tree": "1", "num_trees": ensemble.trees.len().to_string() },
                    "iteration_indptr": (0..=ensemble.rounds()).map(|round| round * outputs).collect::<Vec<_>>(),
                    "tree_info": (0..ensemble.trees.len()).map(|id| id % outputs).collect::<Vec<_>>(),
                    "trees": [],
                },
            },
        },
    });
    let mut warnings = Vec::from_iter(check_precision(ensemble, &names)?);
    if is_recoded && (0..names.len()).any(is_category) {
        document["learner"]["gradient_booster"]["model"]["cats"] = categories::names(encoding);
        warnings.extend(categories::spelling_warning(encoding));
    }
    // Quotes within a name are escaped, so only the key itself can match.
    let bytes = document.to_string().replacen(r#""trees":[]"#, &format!(r#""trees":[{trees}]"#), 1).into_bytes();

    if model.link() == Link::Shares && outputs > 1 {
        let warning = "XGBoost gives this forest's votes for each class; divide each row by its sum for probabilities";
        warnings.push(warning.to_owned());
    }
    Ok(Translation { bytes, instructions: instructions(model), warnings, columns: None })
}

fn instructions(model: &Model) -> Vec<String> {
    let precision = "XGBoost rounds its input to float32. Every float32 value takes the path that it takes in Paceline, and \
                     without a warning so does every other. It takes the gaps of a sparse matrix for missing, so give it a dense one.";
    let offset = model.encoding.recipe.offset().map(|name| format!("Give `{name}` as the base margin."));
    let output = model.encoding.labels.as_ref().map(|_| match model.base().len() {
        1 => "The prediction is the probability of the second of `classes`.".to_owned(),
        _ => "The prediction has a column for each of `classes`.".to_owned(),
    });
    let output =
        output.or_else(|| Some(format!("The prediction has a column for each of {}.", some_of(model.score_names()?))));
    [Some(precision.to_owned()), offset, output].into_iter().flatten().collect()
}

/// The objective with the model's link, and the prediction that this link makes of a score of 0.
fn objective(model: &Model) -> (Value, &'static str) {
    let plain = |name: &str| json!({ "name": name, "reg_loss_param": { "scale_pos_weight": "1" } });
    match (model.link(), model.loss) {
        (_, Loss::Rank(_)) => (json!({ "name": "rank:ndcg", "lambdarank_param": {} }), "0"),
        (Link::Identity | Link::Shares | Link::Sorted, _) => (plain("reg:squarederror"), "0"),
        (Link::Sigmoid, _) => (plain("binary:logistic"), "0.5"),
        (Link::Softmax, loss) => {
            let classes = loss.outputs().to_string();
            (json!({ "name": "multi:softprob", "softmax_multiclass_param": { "num_class": classes } }), "0")
        }
        (Link::Exp, Loss::Gamma) => (plain("reg:gamma"), "1"),
        (Link::Exp, Loss::Tweedie(power)) => {
            let parameters = json!({ "tweedie_variance_power": power.to_string() });
            (json!({ "name": "reg:tweedie", "tweedie_regression_param": parameters }), "1")
        }
        (Link::Exp, _) => {
            (json!({ "name": "count:poisson", "poisson_regression_param": { "max_delta_step": "0.7" } }), "1")
        }
    }
}

/// Past this, a 32-bit float cannot tell whole numbers apart.
const LAST_EXACT: f64 = (1 << 24) as f64;

/// Refuses thresholds that dates or identifiers would cross in 32 bits. Gives a warning for smaller ones that are not on that
/// grid, as LightGBM's never are: only a value that agrees with one to seven digits can cross it.
fn check_precision(ensemble: &Ensemble, names: &[String]) -> Result<Option<String>> {
    let splits = splits_within_float32(ensemble);
    let Some(near) = splits.values().max_by(|a, b| a.abs().total_cmp(&b.abs())) else { return Ok(None) };
    let columns = some_of(splits.keys().map(|&column| &names[column]));
    let problem = format!(
        "XGBoost reads {columns} as float32, which cannot keep apart values that this model does, such as those near {near:?}"
    );
    if near.abs() < LAST_EXACT {
        return Ok(Some(format!("{problem}, so such rows may be predicted otherwise; the ONNX formats are exact")));
    }
    Err(Error::usage(message!("{problem}; use ", option("format").with("onnx-columns"), ", which is exact")))
}

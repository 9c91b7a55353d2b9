//! Reading LightGBM's text.

mod document;
mod pandas;
mod splits;

use paceline_learn::ensemble::Ensemble;
use paceline_learn::loss::Loss;
use paceline_learn::trees::Direction;

use self::document::Document;
use self::splits::{Usage, ZERO};
use super::foreign::{self, Feature, Foreign, Values, softmax, stand_in, tweedie};
use super::{Read, damaged, unsupported};

pub fn read(text: &str) -> Read<Foreign> {
    let document = Document::parse(text)?;
    let (header, mut warnings) = (&document.header, Vec::new());
    let version = header.get("version").ok_or(damaged("it has no version"))?;
    if !matches!(version, "v2" | "v3" | "v4") {
        return Err(unsupported(format!("its format is `{version:.20}`, and this Paceline reads v2 to v4")));
    }
    let (loss, mut scale) = objective(&document, &mut warnings)?;
    let outputs: usize = header.one("num_tree_per_iteration")?;
    if outputs != loss.outputs() {
        return Err(unsupported(format!("it has {outputs} scores for each row, which only `multiclass` may")));
    }
    let listed = header.get("tree_sizes").map_or(document.trees.len(), |_| header.words("tree_sizes").count());
    if !document.trees.len().is_multiple_of(outputs) || listed != document.trees.len() {
        return Err(damaged("it lacks some of its trees"));
    }
    if header.get("average_output").is_some() {
        scale /= (document.trees.len() / outputs) as f64;
    }

    let mut names: Vec<String> = header.words("feature_names").map(str::to_owned).collect();
    if names.iter().enumerate().all(|(at, name)| *name == format!("Column_{at}")) {
        names.clear();
    }
    let mut features = foreign::features(header.one::<usize>("max_feature_idx")?.saturating_add(1), names)?;
    let mut usage = vec![Usage::default(); features.len()];
    let mut trees = document.trees.iter().map(|tree| splits::translate(tree, &mut usage)).collect::<Read<Vec<_>>>()?;
    trees.iter_mut().for_each(|tree| tree.scale(scale));
    describe(&document, &mut features, usage)?;
    let ensemble = Ensemble { base: vec![0.0; outputs], trees };
    let monotone = monotone(&document, &features);
    Ok(Foreign { features, loss, classes: Vec::new(), ensemble, monotone, warnings })
}

/// The loss, and the factor on the score under its link.
fn objective(document: &Document<'_>, warnings: &mut Vec<String>) -> Read<(Loss, f64)> {
    let words: Vec<&str> = document.header.words("objective").collect();
    let name = words.first().copied().unwrap_or("custom");
    if words.contains(&"sqrt") {
        return Err(unsupported("it squares its score, from `reg_sqrt`"));
    }
    let parameter = |key: &str, default: f64| document.parameters.one(key).unwrap_or(default);
    let mut standing_in = |loss| {
        warnings.push(stand_in(name, loss));
        loss
    };
    let loss = match name {
        "regression" => Loss::Squared,
        "regression_l1" => Loss::Absolute,
        "huber" => Loss::Huber(parameter("alpha", 0.9)),
        "fair" => standing_in(Loss::Huber(parameter("fair_c", 1.0))),
        "mape" => standing_in(Loss::Absolute),
        "custom" => standing_in(Loss::Squared),
        "quantile" => Loss::Quantile(parameter("alpha", 0.9)),
        "lambdarank" => Loss::Rank(None),
        "rank_xendcg" => standing_in(Loss::Rank(None)),
        "poisson" => Loss::Poisson,
        "gamma" => Loss::Gamma,
        "tweedie" => tweedie(parameter("tweedie_variance_power", 1.5)),
        "cross_entropy" | "xentropy" => Loss::Logistic,
        "binary" => {
            let slope = words.iter().find_map(|word| word.strip_prefix("sigmoid:")?.parse().ok());
            return Ok((Loss::Logistic, slope.ok_or(damaged("its objective lacks `sigmoid`"))?));
        }
        "multiclass" => softmax(document.header.one("num_class")?)?,
        _ => return Err(unsupported(format!("Paceline has no loss that predicts as the objective `{name:.40}` does"))),
    };
    Ok((loss, 1.0))
}

/// Says what each feature holds. `feature_infos` has a number's range, a category's codes, or `none` for a constant.
fn describe(document: &Document<'_>, features: &mut [Feature], usage: Vec<Usage>) -> Read<()> {
    let infos: Vec<&str> = document.header.words("feature_infos").collect();
    if infos.len() != features.len() {
        return Err(damaged("`feature_infos` does not describe each feature"));
    }
    let declared = document.parameters.get("categorical_feature").unwrap_or("").split(',');
    for at in declared.filter_map(|at| at.parse::<usize>().ok()).filter(|&at| infos.get(at) == Some(&"none")) {
        features[at].values = Values::Codes(Vec::new());
    }
    let mut ranges = Vec::new();
    for ((feature, info), mut usage) in features.iter_mut().zip(infos).zip(usage) {
        let ends = info.strip_prefix('[').and_then(|info| info.strip_suffix(']')?.split_once(':'));
        ranges.push(ends.map(|(least, most)| (least.parse().unwrap_or(f64::NAN), most.parse().unwrap_or(f64::NAN))));
        if !usage.codes.is_empty() || (ends.is_none() && info != "none") {
            usage.codes.extend(info.split(':').filter_map(|code| code.parse::<u32>().ok()).map(i64::from));
            feature.values = Values::Codes(usage.codes.into_iter().collect());
        } else if usage.moves_zero && usage.parts_zero_from_nan {
            let name = &feature.name;
            return Err(unsupported(format!("only some of its trees take zero in `{name:.80}` for missing")));
        } else if usage.moves_zero {
            feature.rewrite = Some(|name| format!("CASE WHEN abs({name}) > {ZERO:e} THEN {name} END"));
        }
    }
    if let Some(json) = document.pandas_categorical {
        pandas::name_categories(json, features, &ranges)?;
    }
    match features.iter().find(|feature| feature.rewrite.is_some() && !matches!(feature.values, Values::Numbers)) {
        Some(Feature { name, .. }) => Err(unsupported(format!(
            "`zero_as_missing` takes the first of the ordered categories of `{name:.80}` for missing"
        ))),
        None => Ok(()),
    }
}

/// Further training keeps the constraints.
fn monotone(document: &Document<'_>, features: &[Feature]) -> Vec<Option<Direction>> {
    let direction = |sign| match sign {
        "1" => Some(Direction::Rising),
        "-1" => Some(Direction::Falling),
        _ => None,
    };
    let directions: Vec<_> = document.header.words("monotone_constraints").map(direction).collect();
    if directions.len() == features.len() && directions.iter().any(Option::is_some) { directions } else { Vec::new() }
}

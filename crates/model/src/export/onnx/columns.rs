//! The graph that takes raw columns, and so holds the whole of a model.

use std::collections::BTreeSet;

use paceline_job::{Error, Result, message, option, some_of};
use paceline_learn::ensemble::Ensemble;
use paceline_table::{Kind, RawColumn};
use serde_json::{Value, json};

use super::graph::{Element, Graph, Output, Shape, Tensor};
use super::recipe::Features;
use super::wire::{COLUMNS, Wire};
use super::{
    Translation, constructed, file, interval, likeliest, prediction_width, predictions, several_outputs, texts,
};
use crate::export::splits_within_float32;
use crate::{Body, Model};

/// Each input is fed on its own, so a wider table is better served as a matrix.
const MOST_INPUTS: usize = 20_000;

/// The first with `StringSplit`, which trims categories.
const OPSET: i64 = 20;

pub fn translate_with_recipe(model: &Model) -> Result<Translation> {
    let (graph, raw) = (Graph::default(), model.encoding.recipe.raw_columns());
    if !(1..=MOST_INPUTS).contains(&raw.len()) || raw.iter().any(|column| column.name.is_empty()) {
        return Err(refusal(format!("it takes 1 to {MOST_INPUTS} named columns, and this model reads {}", raw.len())));
    }
    let has_mark = |name: &str| {
        model.encoding.recipe.levels(name).is_some_and(|levels| levels.iter().any(|level| level == texts::MISSING_MARK))
    };
    if let Some(RawColumn { name, .. }) = raw.iter().find(|column| column.has_empty_level && has_mark(&column.name)) {
        let mark = texts::MISSING_MARK;
        return Err(refusal(format!(
            "`{name}` has both `{mark}` and the empty text as categories, so neither can stand for a null"
        )));
    }
    let features = Features::of(&model.encoding, &raw, &graph)?;
    let warnings = rounding_warning(model, &features.inexact)?.into_iter().collect();
    let columns = constructed::appended(&model.encoding, features.columns);
    let mut used = BTreeSet::from_iter(ensembles(model).flat_map(Ensemble::features));
    match &model.body {
        // Trees without splits still need a matrix, which tells them the number of rows.
        Body::Trees(_) => used.extend(used.is_empty().then_some(0)),
        Body::Linear(_) => used.extend(0..columns.len()),
    }
    let used = Vec::from_iter(used);
    let matrix = graph.apply("Concat", &Vec::from_iter(used.iter().map(|&at| columns[at].to_column())), &[COLUMNS]);
    let values = predictions(model, matrix, &used, features.offset.map(|offset| offset.to_column()));

    let unused_name = |wanted: &str| {
        let mut name = wanted.to_owned();
        while raw.iter().any(|column| column.name == name) {
            name.push('_');
        }
        name
    };
    let numbers = |name: &str, value| numbers(unused_name(name), value, prediction_width(model));
    let (mut outputs, meaning) = match &model.encoding.labels {
        Some(labels) => (
            vec![likeliest(values, labels, unused_name("prediction")), numbers("probabilities", values)],
            "The first output is the likeliest class, and the second has a probability for each of `classes`.",
        ),
        None => (vec![numbers("prediction", values)], "The first output is the prediction."),
    };
    outputs.extend(interval(model, matrix, &used, values).into_iter().map(|(name, ends)| numbers(name, ends)));
    let mut instructions = instructions(model, &raw);
    instructions.extend([meaning.to_owned()].into_iter().chain(several_outputs(model)));
    Ok(Translation {
        bytes: file(model, &graph, OPSET, &outputs)?,
        instructions,
        warnings,
        columns: Some(raw.iter().map(describe).collect()),
    })
}

/// A matrix as an output, which is a vector if it has one column.
fn numbers(name: String, matrix: Wire<'_>, width: usize) -> Output<'_> {
    let (value, shape) = match width {
        1 => (matrix.binary("Squeeze", matrix.graph.constant(Tensor::Integers(&[1]))), Shape::Vector),
        _ => (matrix, Shape::Matrix(width)),
    };
    Output { name, value, element: Element::Double, shape }
}

/// The model's trees, and those of its interval.
fn ensembles(model: &Model) -> impl Iterator<Item = &Ensemble> {
    let trees = if let Body::Trees(ensemble) = &model.body { Some(ensemble) } else { None };
    trees.into_iter().chain(model.interval.iter().map(|interval| &interval.spread))
}

/// The error for a recipe that the graph cannot hold.
pub fn refusal(reason: String) -> Error {
    Error::usage(message!(
        "the onnx-columns format cannot hold this model: {reason}. Use ",
        option("format").with("onnx"),
        ", and make its input with `transform`"
    ))
}

/// A runtime's logarithms and sines may differ from ours in the last bit. That moves a row only if it lies that near to a
/// threshold, and training's own rows do where a tree tells apart two values that are one 32-bit float.
fn rounding_warning(model: &Model, inexact: &[usize]) -> Result<Option<String>> {
    let recipe = &model.encoding.recipe;
    let mut finely_split = ensembles(model).flat_map(|ensemble| splits_within_float32(ensemble).into_keys());
    if let Some(feature) = finely_split.find(|feature| inexact.contains(feature)) {
        let definition = recipe.definition_with(recipe.features()[feature].step());
        return Err(refusal(format!(
            "its trees tell apart values of `{definition:.200}` that differ only in their last digits, which runtimes round otherwise"
        )));
    }
    let names = some_of(inexact.iter().map(|&feature| &recipe.features()[feature].name));
    Ok((!inexact.is_empty() && ensembles(model).next().is_some()).then(|| {
        format!(
            "a runtime may round {names} otherwise in the 16th digit, so a row that near a threshold may change sides"
        )
    }))
}

fn is_time(column: &RawColumn) -> bool {
    matches!(column.kind, Kind::Date | Kind::Timestamp)
}

fn instructions(model: &Model, raw: &[RawColumn]) -> Vec<String> {
    let mut steps = vec!["Give each of `columns` as a vector, under its own name.".to_owned()];
    let mut give = |holds: &dyn Fn(&RawColumn) -> bool, form: &str| {
        let names = some_of(raw.iter().filter(|column| holds(column)).map(|column| &column.name));
        steps.extend((!names.is_empty()).then(|| format!("Give {names} as {form}.")));
    };
    give(&|column| column.kind == Kind::Number, "float64, with NaN for missing");
    give(&|column| column.kind == Kind::Boolean, "float64: 0 for false, 1 for true and NaN for missing");
    give(&|column| column.kind == Kind::Text && !column.has_empty_level, "strings, with the empty string for missing");
    let marked = format!("strings, with `{}` for missing, since the empty string is a category", texts::MISSING_MARK);
    give(&|column| column.kind == Kind::Text && column.has_empty_level, &marked);
    give(
        &|column| is_time(column) && column.zone.is_none(),
        "float64 seconds since 1970 by the wall clock, with NaN for missing",
    );
    give(&|column| is_time(column) && column.zone.is_some(), "float64 seconds since 1970 in UTC, with NaN for missing");
    if let Some(words) = model.encoding.recipe.missing().words().filter(|words| !words.is_empty()) {
        steps.push(format!("In training's text files {} meant missing; give such values as missing.", some_of(&words)));
    }
    steps
}

fn describe(column: &RawColumn) -> Value {
    let holds = match column.kind {
        Kind::Number => "number",
        Kind::Boolean => "boolean",
        Kind::Text => "text",
        Kind::Date | Kind::Timestamp if column.zone.is_some() => "utc_seconds",
        Kind::Date | Kind::Timestamp => "wall_clock_seconds",
    };
    let missing = (column.kind == Kind::Text).then(|| texts::missing_mark(column));
    json!({ "name": column.name, "holds": holds, "missing": missing })
}

//! The file beside an exported model, which says how to make its input from raw columns.

use paceline_data::Labels;
use paceline_job::some_of;
use paceline_table::Origin;
use serde_json::{Value, json};

use crate::Model;

/// The steps that are the same for every format that takes a matrix.
pub fn instructions(model: &Model) -> Vec<String> {
    let (names, origins) = (model.encoding.names(), model.encoding.recipe.origins());
    let those = |holds: &dyn Fn(usize) -> bool| some_of((0..names.len()).filter(|&at| holds(at)).map(|at| &names[at]));
    let computed = those(&|at| !matches!(origins[at], Origin::Numbers | Origin::Column));
    let categories = those(&|at| model.encoding.levels(at).is_some());
    let mut steps = vec![
        "`paceline transform` makes the input from raw rows. Without it, follow these steps.".to_owned(),
        "Give one column for each entry of `features`, in order, with NaN for missing, 0 for false and 1 for true."
            .to_owned(),
    ];
    if !computed.is_empty() {
        steps.push(format!("Compute {computed} as each `expression` says; Monday is weekday 1."));
    }
    for (column, zone) in model.encoding.recipe.zones() {
        steps.push(format!("Take the parts of `{column}` as a clock in {zone} shows them."));
    }
    if !model.encoding.constructed.is_empty() {
        let constructed = some_of(&model.column_names()[names.len()..]);
        steps.push(format!("Compute {constructed}, which training constructed, as each `expression` says too."));
    }
    if !categories.is_empty() {
        steps.push(format!(
            "Trim each value of {categories}, and replace it with its position in `categories`, from 0, or with NaN if it is \
             not there."
        ));
    }
    steps
}

pub fn describe(model: &Model, instructions: &[String], warnings: &[String]) -> Value {
    let encoding = &model.encoding;
    let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    // DuckDB and PostgreSQL share this form, and not the functions that are named after the parts.
    let extract = |part: &str, of: &str| format!("extract({part} FROM {})", quoted(of));
    let expression = |(name, origin): (String, Origin)| match origin {
        Origin::Numbers | Origin::Column => quoted(&name),
        Origin::Derived(expression) => expression,
        // In SQL, `weekday` gives Sunday as 0.
        Origin::Calendar { part, of } if part == "weekday" => extract("isodow", &of),
        Origin::Calendar { part, of } => extract(&part, &of),
        Origin::Seconds { from, to } => format!("{} - {}", extract("epoch", &to), extract("epoch", &from)),
    };
    let mut expressions: Vec<String> =
        encoding.names().into_iter().zip(encoding.recipe.origins()).map(expression).collect();
    expressions.extend(crate::constructed::expressions(encoding, &expressions));
    let features = model.column_names().into_iter().zip(expressions).enumerate().map(|(at, (name, expression))| {
        let categories =
            (at < encoding.dictionaries.len()).then(|| encoding.levels(at)).flatten().map(|levels| levels.to_vec());
        json!({ "name": name, "expression": expression, "categories": categories })
    });
    json!({
        "format": "paceline-inputs",
        "version": 1,
        "instructions": instructions,
        "warnings": warnings,
        "features": features.collect::<Vec<_>>(),
        "offset": encoding.recipe.offset(),
        "classes": classes(model),
        "recipe": encoding.recipe.to_stored(),
    })
}

/// A classifier's labels, as numbers if they are.
pub fn classes(model: &Model) -> Option<Value> {
    model.encoding.labels.as_ref().map(|labels| match labels {
        Labels::Numbers(numbers) => json!(numbers),
        Labels::Text(_) => json!(labels.names()),
    })
}

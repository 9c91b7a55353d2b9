//! A model as an ONNX graph, in 64-bit floats: perhaps its recipe, then its scores, then its link.

mod columns;
mod constructed;
mod graph;
mod linear;
mod numbers;
mod protobuf;
mod recipe;
mod texts;
mod times;
mod trees;
mod wire;

use paceline_data::Labels;
use paceline_job::{Error, Result, some_of};
use paceline_learn::loss::Link;

pub use self::columns::translate_with_recipe;
use self::graph::{Attribute, Element, Graph, Output, Shape, Tensor};
use self::wire::{COLUMNS, Wire};
use super::Translation;
use crate::{Body, Model};

/// The graph that takes a matrix of the features.
pub fn translate(model: &Model) -> Result<Translation> {
    let (graph, width) = (Graph::default(), model.encoding.columns());
    let matrix = graph.input("features", Element::Double, Shape::Matrix(width));
    let mut instructions = vec!["Give the columns as the float64 matrix `features`.".to_owned()];
    let offset = model.encoding.recipe.offset().map(|name| {
        instructions.push(format!("Give `{name}` as `offset`, a float64 matrix of one column."));
        graph.input("offset", Element::Double, Shape::Matrix(1))
    });
    let all = Vec::from_iter(0..width);
    let values = predictions(model, matrix, &all, offset);
    let shape = Shape::Matrix(prediction_width(model));
    let numbers = |name: &str, value| Output { name: name.into(), value, element: Element::Double, shape };
    let mut outputs = match &model.encoding.labels {
        Some(labels) => {
            let outputs =
                "The output `probabilities` has a column for each of `classes`, and `prediction` is the likeliest.";
            instructions.push(outputs.to_owned());
            vec![numbers("probabilities", values), likeliest(values, labels, "prediction".into())]
        }
        None => vec![numbers("prediction", values)],
    };
    outputs.extend(interval(model, matrix, &all, values).into_iter().map(|(name, ends)| numbers(name, ends)));
    instructions.extend(several_outputs(model));
    Ok(Translation { bytes: file(model, &graph, 18, &outputs)?, instructions, ..Translation::default() })
}

fn file(model: &Model, graph: &Graph, opset: i64, outputs: &[Output<'_>]) -> Result<Vec<u8>> {
    let classes = super::inputs::classes(model).map(|classes| ("classes", classes.to_string()));
    let bytes = graph.to_model(opset, outputs, classes.as_slice());
    if i32::try_from(bytes.len()).is_err() {
        return Err(Error::data("this model exceeds the 2 GiB of an ONNX file; train fewer or smaller trees"));
    }
    Ok(bytes)
}

/// The values or the probabilities, from a matrix that holds these of its `columns`.
fn predictions<'g>(model: &Model, matrix: Wire<'g>, columns: &[usize], offset: Option<Wire<'g>>) -> Wire<'g> {
    let scores = match &model.body {
        Body::Trees(ensemble) => trees::scores(matrix, columns, ensemble),
        Body::Linear(terms) => linear::scores(matrix, terms),
    };
    link(offset.map_or(scores, |offset| scores + offset), model.link(), model.base().len())
}

fn prediction_width(model: &Model) -> usize {
    model.encoding.labels.as_ref().map_or(model.loss.outputs(), Labels::count)
}

/// The named ends of the model's interval around its `values`, if it has one.
fn interval<'g>(model: &Model, matrix: Wire<'g>, columns: &[usize], values: Wire<'g>) -> Vec<(&'static str, Wire<'g>)> {
    let Some(interval) = &model.interval else { return Vec::new() };
    let half_width = trees::scores(matrix, columns, &interval.spread).unary("Exp");
    let (low, least) = (values - half_width, if model.link() == Link::Exp { 0.0 } else { f64::NEG_INFINITY });
    vec![("low", low.greater(least).select(low, least)), ("high", values + half_width)]
}

/// How to read the outputs of a model for numbers that gives more than one for each row.
fn several_outputs(model: &Model) -> Option<String> {
    match (&model.encoding.labels, &model.interval) {
        (_, Some(interval)) => Some(format!("The last two outputs are the ends of the {} interval.", interval.level)),
        (None, None) => {
            model.score_names().map(|names| format!("The prediction has a column for each of {}.", some_of(names)))
        }
        _ => None,
    }
}

/// The graph's form of [`Link::apply`].
fn link(scores: Wire<'_>, link: Link, outputs: usize) -> Wire<'_> {
    let graph = scores.graph;
    let both_classes = |second| graph.apply("Concat", &[graph.scalar(1.0) - second, second], &[COLUMNS]);
    match link {
        Link::Identity => scores,
        Link::Sorted => {
            let all = graph.constant(Tensor::Integers(&[outputs as i64]));
            graph.apply("TopK", &[scores, all], &[COLUMNS, ("largest", Attribute::Integer(0))])
        }
        Link::Exp => scores.unary("Exp"),
        Link::Softmax => graph.apply("Softmax", &[scores], &[COLUMNS]),
        Link::Sigmoid => both_classes(scores.unary("Sigmoid")),
        Link::Shares if outputs == 1 => both_classes(scores.binary("Max", 0.0).binary("Min", 1.0)),
        Link::Shares => {
            let shares = scores.binary("Max", f64::MIN_POSITIVE);
            shares / shares.weighted_sum(&vec![1.0; outputs])
        }
    }
}

/// The label of each row's likeliest class, in the type that `predict` writes.
fn likeliest<'g>(probabilities: Wire<'g>, labels: &Labels, name: String) -> Output<'g> {
    let graph = probabilities.graph;
    let (element, labels) = match labels {
        Labels::Numbers(numbers) if numbers.iter().all(|&number| number as i64 as f64 == number) => {
            let integers: Vec<i64> = numbers.iter().map(|&number| number as i64).collect();
            (Element::Integer, graph.constant(Tensor::Integers(&integers)))
        }
        Labels::Numbers(numbers) => (Element::Double, graph.constant(Tensor::Doubles(numbers))),
        Labels::Text(texts) => (Element::Text, graph.constant(Tensor::Texts(texts.values()))),
    };
    let classes = graph.apply("ArgMax", &[probabilities], &[COLUMNS, ("keepdims", Attribute::Integer(0))]);
    Output { name, value: labels.binary("Gather", classes), element, shape: Shape::Vector }
}

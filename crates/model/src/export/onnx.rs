//! A model as an ONNX graph, in 64-bit floats: its scores, then its link as operators of their own.

use paceline_data::Labels;
use paceline_job::{Error, Result};
use paceline_learn::ensemble::{Ensemble, Kind, Test, Tree};
use paceline_learn::linear::{LinearModel, Term};
use paceline_learn::loss::Link;

use super::Translation;
use super::graph::{Attribute, Graph, INT64, Tensor, Wire};
use crate::{Body, Model};

/// `TreeEnsemble`'s node modes.
const AT_MOST: u8 = 0;
const MEMBER: u8 = 6;

const COLUMNS: (&str, Attribute<'_>) = ("axis", Attribute::Integer(1));

pub fn translate(model: &Model) -> Result<Translation> {
    let (mut graph, outputs) = (Graph::default(), model.base().len());
    let features = graph.input("features", model.encoding.columns());
    let mut instructions = vec!["Give the columns as the float64 matrix `features`.".to_owned()];
    let (sums, base) = match &model.body {
        Body::Trees(ensemble) => (trees(&mut graph, &features, ensemble), ensemble.base.clone()),
        Body::Linear(linear) => (terms(&mut graph, &features, linear), vec![linear.intercept]),
    };
    let base = graph.constant(Tensor::Doubles(&base));
    let mut scores = graph.apply("Add", &[&sums, &base]);
    if let Some(name) = model.encoding.recipe.offset() {
        let offset = graph.input("offset", 1);
        scores = graph.apply("Add", &[&scores, &offset]);
        instructions.push(format!("Give `{name}` as `offset`, a float64 matrix of one column."));
    }
    let linked = link(&mut graph, &scores, model.link(), outputs);
    match model.encoding.labels.as_ref().map(Labels::count) {
        Some(classes) => {
            graph.output("probabilities", classes, &linked);
            instructions.push("The output `probabilities` has a column for each of `classes`.".to_owned());
        }
        None => graph.output("prediction", 1, &linked),
    }
    let bytes = graph.into_model();
    if i32::try_from(bytes.len()).is_err() {
        return Err(Error::data("this model exceeds the 2 GiB of an ONNX file; train fewer or smaller trees"));
    }
    Ok(Translation { bytes, instructions, warnings: Vec::new() })
}

/// The graph's form of [`Link::apply`].
fn link(graph: &mut Graph, scores: &str, link: Link, outputs: usize) -> Wire {
    let bound = |graph: &mut Graph, operator: &str, values: &str, limit: f64| {
        let limit = graph.constant(Tensor::Doubles(&[limit]));
        graph.apply(operator, &[values, &limit])
    };
    let both_classes = |graph: &mut Graph, second: &str| {
        let one = graph.constant(Tensor::Doubles(&[1.0]));
        let first = graph.apply("Sub", &[&one, second]);
        graph.apply_with("Concat", &[&first, second], &[COLUMNS])
    };
    match link {
        Link::Identity => scores.to_owned(),
        Link::Sorted => unreachable!("several quantiles are refused"),
        Link::Exp => graph.apply("Exp", &[scores]),
        Link::Softmax => graph.apply_with("Softmax", &[scores], &[COLUMNS]),
        Link::Sigmoid => {
            let second = graph.apply("Sigmoid", &[scores]);
            both_classes(graph, &second)
        }
        Link::Shares if outputs == 1 => {
            let positive = bound(graph, "Max", scores, 0.0);
            let second = bound(graph, "Min", &positive, 1.0);
            both_classes(graph, &second)
        }
        Link::Shares => {
            let shares = bound(graph, "Max", scores, f64::MIN_POSITIVE);
            let sums = weighted_sum(graph, &shares, &vec![1.0; outputs]);
            graph.apply("Div", &[&shares, &sums])
        }
    }
}

fn weighted_sum(graph: &mut Graph, columns: &str, weights: &[f64]) -> Wire {
    let weights = graph.constant(Tensor::Column(weights));
    graph.apply("MatMul", &[columns, &weights])
}

fn pick(graph: &mut Graph, matrix: &str, columns: &[i64]) -> Wire {
    let columns = graph.constant(Tensor::Integers(columns));
    graph.apply_with("Gather", &[matrix, &columns], &[COLUMNS])
}

/// The sum of a linear model's terms.
fn terms(graph: &mut Graph, features: &str, model: &LinearModel) -> Wire {
    let (mut numbers, mut slopes, mut means, mut limits) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut categories, mut counts, mut starts, mut table) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (column, term) in (0..).zip(&model.terms) {
        match term {
            Term::Number { slope, mean } => {
                numbers.push(column);
                slopes.push(*slope);
                means.push(*mean);
                limits.push(if *slope == 0.0 { 0.0 } else { f64::INFINITY });
            }
            Term::Category { levels, missing, .. } => {
                categories.push(column);
                counts.push(levels.len() as f64);
                starts.push(table.len() as f64);
                table.extend(levels.iter().chain([missing]));
            }
        }
    }
    let mut sums = Vec::new();
    if !numbers.is_empty() {
        let (values, means) = (pick(graph, features, &numbers), graph.constant(Tensor::Doubles(&means)));
        // The mean stands in for a value beyond its limit: for NaN, and for an infinity that has no slope.
        let (sizes, limits) = (graph.apply("Abs", &[&values]), graph.constant(Tensor::Doubles(&limits)));
        let usable = graph.apply("LessOrEqual", &[&sizes, &limits]);
        let filled = graph.apply("Where", &[&usable, &values, &means]);
        sums.push(weighted_sum(graph, &filled, &slopes));
    }
    if !categories.is_empty() {
        let codes = pick(graph, features, &categories);
        let [zero, counts, starts, table] =
            [&[0.0][..], &counts, &starts, &table].map(|all| graph.constant(Tensor::Doubles(all)));
        let (from, below) = (graph.apply("GreaterOrEqual", &[&codes, &zero]), graph.apply("Less", &[&codes, &counts]));
        let known = graph.apply("And", &[&from, &below]);
        let levels = graph.apply("Where", &[&known, &codes, &counts]);
        let places = graph.apply("Add", &[&levels, &starts]);
        let places = graph.apply_with("Cast", &[&places], &[("to", Attribute::Integer(INT64))]);
        let coefficients = graph.apply("Gather", &[&table, &places]);
        sums.push(weighted_sum(graph, &coefficients, &vec![1.0; categories.len()]));
    }
    graph.apply("Sum", &sums.iter().map(String::as_str).collect::<Vec<_>>())
}

/// The sum of each output's trees.
fn trees(graph: &mut Graph, features: &str, ensemble: &Ensemble) -> Wire {
    let (mut all, outputs) = (Splits::default(), ensemble.base.len() as i64);
    (0..).zip(&ensemble.trees).for_each(|(index, tree)| all.add(tree, index % outputs));
    let mut attributes = vec![
        ("n_targets", Attribute::Integer(outputs)),
        ("tree_roots", Attribute::Integers(&all.roots)),
        ("nodes_featureids", Attribute::Integers(&all.features)),
        ("nodes_modes", Attribute::Tensor(Tensor::Bytes(&all.modes))),
        ("nodes_splits", Attribute::Tensor(Tensor::Doubles(&all.thresholds))),
        ("nodes_missing_value_tracks_true", Attribute::Integers(&all.missing_left)),
        ("nodes_truenodeids", Attribute::Integers(&all.children[0])),
        ("nodes_trueleafs", Attribute::Integers(&all.are_leaves[0])),
        ("nodes_falsenodeids", Attribute::Integers(&all.children[1])),
        ("nodes_falseleafs", Attribute::Integers(&all.are_leaves[1])),
        ("leaf_targetids", Attribute::Integers(&all.leaf_outputs)),
        ("leaf_weights", Attribute::Tensor(Tensor::Doubles(&all.leaf_values))),
    ];
    if !all.members.is_empty() {
        attributes.push(("membership_values", Attribute::Tensor(Tensor::Doubles(&all.members))));
    }
    graph.apply_with("TreeEnsemble", &[features], &attributes)
}

/// Every tree's nodes as `TreeEnsemble` takes them, with splits and leaves numbered apart.
#[derive(Default)]
struct Splits {
    roots: Vec<i64>,
    features: Vec<i64>,
    modes: Vec<u8>,
    thresholds: Vec<f64>,
    missing_left: Vec<i64>,
    /// The left children, and the right.
    children: [Vec<i64>; 2],
    are_leaves: [Vec<i64>; 2],
    /// Each set's codes, ended by NaN.
    members: Vec<f64>,
    leaf_outputs: Vec<i64>,
    leaf_values: Vec<f64>,
}

impl Splits {
    fn add(&mut self, tree: &Tree, output: i64) {
        let mut next_split = self.features.len() as i64;
        self.roots.push(next_split);
        let mut number = |kind: &Kind| match kind {
            Kind::Leaf(value) => (self.leaf(*value, output), true),
            Kind::Split { .. } => {
                next_split += 1;
                (next_split - 1, false)
            }
        };
        let places: Vec<(i64, bool)> = tree.nodes.iter().map(|node| number(&node.kind)).collect();
        if let Kind::Leaf(value) = tree.nodes[0].kind {
            // A root must be a split.
            let twin = (self.leaf(value, output), true);
            self.split(0, &Test::AtMost { threshold: 0.0, missing_left: false }, &[places[0], twin]);
        }
        for node in &tree.nodes {
            if let Kind::Split { feature, test, left, .. } = &node.kind {
                self.split(*feature, test, &places[*left as usize..][..2]);
            }
        }
    }

    fn leaf(&mut self, value: f64, output: i64) -> i64 {
        self.leaf_outputs.push(output);
        self.leaf_values.push(value);
        self.leaf_values.len() as i64 - 1
    }

    fn split(&mut self, feature: u32, test: &Test, children: &[(i64, bool)]) {
        let (mode, threshold, missing_left) = match test {
            Test::AtMost { threshold, missing_left } => (AT_MOST, *threshold, *missing_left),
            Test::Among(codes) => {
                self.members.extend(codes.iter().map(|&code| f64::from(code)).chain([f64::NAN]));
                (MEMBER, 0.0, false)
            }
        };
        self.features.push(feature.into());
        self.modes.push(mode);
        self.thresholds.push(threshold);
        self.missing_left.push(missing_left.into());
        for (side, &(place, is_leaf)) in children.iter().enumerate() {
            self.children[side].push(place);
            self.are_leaves[side].push(is_leaf.into());
        }
    }
}

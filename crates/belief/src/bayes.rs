//! A Bayesian network whose variables, states and tables are given by name.

use std::fmt::Write as _;

use foldhash::{HashMap, HashSet};
use quick_xml::escape::escape;

use crate::error::{check_weights, quoted};
use crate::{FactorGraph, Model, Names, StateNames, VariableNames};

/// How far a distribution's sum may lie from 1, as it does when it was rounded.
pub(crate) const SLACK: f64 = 0.021;

/// The most entries of all of a network's tables.
pub const MOST_ENTRIES: usize = 1 << 26;

/// A variable of a network.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    /// What it is called.
    pub name: String,
    /// What its states are called.
    pub states: Vec<String>,
    /// The names of the variables that it depends on.
    pub parents: Vec<String>,
    /// A distribution for each combination of the parents' states. The last parent varies fastest.
    pub table: Vec<f64>,
}

/// How far the worst row's sum lies from 1.
pub(crate) fn misfit(table: &[f64], states: usize) -> f64 {
    table.chunks_exact(states).map(|row| (row.iter().sum::<f64>() - 1.0).abs()).fold(0.0, f64::max)
}

/// From the child slowest to the child fastest.
pub(crate) fn transposed(table: &[f64], states: usize) -> Vec<f64> {
    (0..table.len()).map(|at| table[at % states * (table.len() / states) + at / states]).collect()
}

/// A variable that keeps these parents from making a network, and why.
pub(crate) fn flaw(parents: &[Option<Vec<u32>>]) -> Option<(usize, &'static str)> {
    if let Some(variable) = parents.iter().position(Option::is_none) {
        return Some((variable, "has no probabilities; the file may be a truncated copy"));
    }
    let mut children = vec![0; parents.len()];
    parents.iter().flatten().flatten().for_each(|&parent| children[parent as usize] += 1);
    let mut childless: Vec<usize> = (0..parents.len()).filter(|&variable| children[variable] == 0).collect();
    while let Some(variable) = childless.pop() {
        for &parent in parents[variable].iter().flatten() {
            children[parent as usize] -= 1;
            childless.extend((children[parent as usize] == 0).then_some(parent as usize));
        }
    }
    children.iter().rposition(|&count| count > 0).map(|variable| (variable, "lies on or above a cycle of parents"))
}

/// Checks the names and the parents, and gives each node's parents by number, followed by the node itself.
pub fn families(nodes: &[Node]) -> Result<Vec<Vec<u32>>, String> {
    let fault = |node: &Node, problem: &str| format!("the variable {} {problem}", quoted(&node.name));
    let mut numbers = HashMap::default();
    for (node, number) in nodes.iter().zip(0u32..) {
        if numbers.insert(node.name.as_str(), number).is_some() {
            return Err(fault(node, "is declared twice"));
        } else if node.states.is_empty() {
            return Err(fault(node, "has no states"));
        } else if node.states.iter().collect::<HashSet<_>>().len() < node.states.len() {
            return Err(fault(node, "has two states of one name"));
        } else if node.parents.iter().collect::<HashSet<_>>().len() < node.parents.len() {
            return Err(fault(node, "has a parent twice"));
        } else if node.states.iter().chain([&node.name]).any(|name| name.is_empty() || name.trim() != name) {
            return Err(fault(node, "has a name or a state that is empty, or has spaces around it"));
        }
    }
    let (mut parents, mut entries) = (Vec::new(), 0usize);
    for node in nodes {
        let number = |name: &String| {
            let unknown = || fault(node, &format!("has the parent {}, which is no variable", quoted(name)));
            numbers.get(name.as_str()).copied().ok_or_else(unknown)
        };
        let found = node.parents.iter().map(number).collect::<Result<Vec<u32>, _>>()?;
        let size =
            found.iter().fold(node.states.len(), |size, &at| size.saturating_mul(nodes[at as usize].states.len()));
        entries = entries.saturating_add(size);
        if entries > MOST_ENTRIES {
            return Err(fault(
                node,
                &format!("takes the tables past {MOST_ENTRIES} entries; give it fewer parents or states"),
            ));
        }
        parents.push(Some(found));
    }
    match flaw(&parents) {
        Some((variable, problem)) => Err(fault(&nodes[variable], problem)),
        None => {
            Ok(parents.into_iter().flatten().zip(0..).map(|(parents, node)| [parents, vec![node]].concat()).collect())
        }
    }
}

/// The nodes' names, with no tables.
pub fn outline(nodes: &[Node]) -> Result<Model, String> {
    model_of(nodes, FactorGraph::new(&nodes.iter().map(|node| node.states.len()).collect::<Vec<_>>())?)
}

/// The checked network.
pub fn model(nodes: &[Node]) -> Result<Model, String> {
    let families = families(nodes)?;
    let mut graph = FactorGraph::new(&nodes.iter().map(|node| node.states.len()).collect::<Vec<_>>())?;
    for (node, family) in nodes.iter().zip(families) {
        let fault = |problem: String| format!("the probabilities of {}: {problem}", quoted(&node.name));
        check_weights(&node.table).and_then(|()| graph.add(&family, &node.table)).map_err(fault)?;
        if misfit(&node.table, node.states.len()) > SLACK {
            return Err(fault(
                "they do not add up to 1 for each state of the parents; its own states vary fastest".into(),
            ));
        }
    }
    model_of(nodes, graph)
}

fn model_of(nodes: &[Node], graph: FactorGraph) -> Result<Model, String> {
    if nodes.is_empty() {
        return Err("a network needs a variable".into());
    }
    let (variables, states) = nodes.iter().map(|node| (node.name.clone(), node.states.clone())).unzip();
    Ok(Model { graph: graph.into(), names: Names::new(VariableNames::Words(variables), StateNames::Each(states)) })
}

/// The network as XMLBIF 0.3, which unlike BIF can hold any name.
pub fn xmlbif(nodes: &[Node]) -> String {
    let tagged = |tag: &str, names: &[String]| -> String {
        names.iter().map(|name| format!("<{tag}>{}</{tag}>", escape(name))).collect()
    };
    let mut text =
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<BIF VERSION=\"0.3\">\n<NETWORK>\n<NAME>network</NAME>\n"
            .to_owned();
    // Writing to a string cannot fail.
    for Node { name, states, .. } in nodes {
        let _ = writeln!(
            text,
            "<VARIABLE TYPE=\"nature\"><NAME>{}</NAME>{}</VARIABLE>",
            escape(name),
            tagged("OUTCOME", states)
        );
    }
    for Node { name, parents, table, .. } in nodes {
        let (given, entries) =
            (tagged("GIVEN", parents), table.iter().map(f64::to_string).collect::<Vec<_>>().join(" "));
        let _ = writeln!(text, "<DEFINITION><FOR>{}</FOR>{given}<TABLE>{entries}</TABLE></DEFINITION>", escape(name));
    }
    text + "</NETWORK>\n</BIF>\n"
}

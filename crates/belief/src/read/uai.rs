//! The UAI competitions' format: the variables' sizes, all scopes, and then all tables.

use paceline_files::Input;
use paceline_message::Message;

use super::tokens::Tokens;
use super::{at_line, room_for};
use crate::bayes::{SLACK, misfit, transposed};
use crate::error::quoted;
use crate::{FactorGraph, Result, Shape};

/// All that comes before the tables.
struct Preamble {
    is_bayesian: bool,
    graph: FactorGraph,
    /// The scopes one after another, and where each ends.
    scopes: Vec<u32>,
    ends: Vec<usize>,
}

fn preamble(tokens: &mut Tokens) -> Result<Preamble> {
    let (room, kind) = (room_for(tokens.left()), tokens.word("MARKOV or BAYES")?);
    if !["markov", "bayes"].contains(&kind.to_lowercase().as_str()) {
        return Err(tokens.fault(format!("a UAI model starts with MARKOV or BAYES, not {}", quoted(kind))));
    }
    let is_bayesian = kind.eq_ignore_ascii_case("bayes");
    let variables = tokens.count("the number of variables")?;
    let states = (0..variables).map(|_| tokens.integer("a variable's number of states")).collect::<Result<Vec<_>>>()?;
    if states.iter().fold(0usize, |sum, &count| sum.saturating_add(count)) > room {
        return Err(tokens.fault("the variables have more states than the file can hold tables for"));
    }
    let graph = FactorGraph::new(&states).map_err(|problem| tokens.fault(problem))?;
    let (mut scopes, mut ends) = (Vec::new(), vec![0]);
    for _ in 0..tokens.count("the number of factors")? {
        let start = scopes.len();
        for _ in 0..tokens.count("a factor's number of variables")? {
            scopes.push(tokens.integer("a variable's number")?.try_into().unwrap_or(u32::MAX));
        }
        graph.table_size(&scopes[start..]).map_err(|problem| tokens.fault(problem))?;
        ends.push(scopes.len());
    }
    Ok(Preamble { is_bayesian, graph, scopes, ends })
}

pub fn read(input: &Input, warnings: &mut Vec<Message>) -> Result<FactorGraph> {
    let (mut tokens, mut table) = (Tokens::new(input)?, Vec::new());
    let Preamble { is_bayesian, mut graph, scopes, ends } = preamble(&mut tokens)?;
    // The first table that is no conditional distribution, and whether all such would be with the child slowest.
    let (mut first_misfit, mut are_transposed) = (None, true);
    for (factor, scope) in ends.windows(2).map(|ends| &scopes[ends[0]..ends[1]]).enumerate() {
        let (size, line) = (tokens.count("a table's size")?, tokens.word_line);
        let fault = |problem: String| at_line(input.path(), line, format!("factor {factor}: {problem}"));
        let expected = graph.table_size(scope).map_err(fault)?;
        if size != expected {
            return Err(fault(format!("the table has {size} entries, but its variables' states make {expected}")));
        }
        table.clear();
        for _ in 0..size {
            table.push(tokens.weight()?);
        }
        graph.add(scope, &table).map_err(fault)?;
        if let Some(&child) = scope.last().filter(|_| is_bayesian) {
            let states = graph.states(child as usize);
            if misfit(&table, states) > SLACK {
                first_misfit = first_misfit.or(Some((line, factor, child)));
                are_transposed &= misfit(&transposed(&table, states), states) <= SLACK;
            }
        }
    }
    tokens.end()?;
    if let Some((line, factor, child)) = first_misfit {
        let problem = format!(
            "factor {factor}, the table of variable {child}, does not add up to 1 for each state of its parents"
        );
        // The sums cannot tell the order of the parents, so such a file is not guessed at.
        if are_transposed {
            let advice = "it would with that variable slowest, as pgmpy writes it, but in UAI the last varies fastest; save the network as BIF";
            return Err(at_line(input.path(), line, format!("{problem}: {advice}")));
        }
        warnings.push(
            format!("{}, line {line}: {problem}; the tables are used as they are", input.path().display()).into(),
        );
    }
    Ok(graph)
}

/// The shape, from the scopes alone.
pub fn probe(input: &Input) -> Result<Shape> {
    let (Preamble { graph, scopes, ends, .. }, most) =
        (preamble(&mut Tokens::new(input)?)?, input.size()?.min(1 << 31));
    let (variables, states) = (graph.variables() as u64, graph.log_priors.len() as u64);
    let mut shape = Shape { variables, states, ..Shape::default() };
    for scope in ends.windows(2).map(|ends| &scopes[ends[0]..ends[1]]).filter(|scope| scope.len() > 1) {
        let (arity, size) = (scope.len() as u64, (graph.table_size(scope).unwrap_or(0) as u64).min(most));
        (shape.factors, shape.messages) = (shape.factors + 1, shape.messages + arity);
        (shape.entries, shape.work) = (shape.entries + size, shape.work.saturating_add(arity * size));
    }
    let pairs = Shape::of_pairs(variables, shape.factors, states / variables.max(1), false);
    Ok(Shape { is_compact: pairs.is_compact && Shape { is_compact: true, ..shape } == pairs, ..shape })
}

//! libDAI's format. Variables have any numbers; tables are sparse, and their first variable varies fastest.

use std::collections::BTreeMap;

use paceline_files::Input;

use super::tokens::Tokens;
use super::{at_line, content, room_for};
use crate::{FactorGraph, Names, Result, StateNames, VariableNames};

struct Sparse {
    line: u64,
    labels: Vec<u32>,
    size: usize,
    entries: Vec<(usize, f64)>,
}

pub fn read(input: &Input) -> Result<(FactorGraph, Names)> {
    let (mut tokens, mut room) = (Tokens::new(input)?, room_for(input.size()?));
    let (mut states, mut factors) = (BTreeMap::new(), Vec::new());
    for _ in 0..tokens.count("the number of factors")? {
        let (arity, line, mut labels) = (tokens.count("a factor's number of variables")?, tokens.word_line, Vec::new());
        for _ in 0..arity {
            let label = tokens.integer("a variable's label")?;
            labels.push(
                u32::try_from(label).map_err(|_| tokens.fault(format!("the label {label} is over {}", u32::MAX)))?,
            );
        }
        let mut size = 1usize;
        for &label in &labels {
            let count = tokens.integer("a variable's number of states")?;
            let known = *states.entry(label).or_insert(count);
            if count == 0 || count != known {
                return Err(tokens.fault(format!(
                    "variable {label} has {count} states here{}",
                    if count == 0 { String::new() } else { format!(", but {known} above") }
                )));
            }
            size = size.saturating_mul(count);
        }
        room =
            room.checked_sub(size).ok_or_else(|| tokens.fault("the tables are far larger than the file can hold"))?;
        let mut entries = Vec::new();
        for _ in 0..tokens.count("a table's number of entries")? {
            let index = tokens.integer("an entry's index")?;
            if index >= size {
                return Err(tokens.fault(format!("the index {index} lies beyond the table's {size} entries")));
            }
            entries.push((index, tokens.weight()?));
        }
        factors.push(Sparse { line, labels, size, entries });
    }
    tokens.end()?;
    let (numbers, states): (Vec<u32>, Vec<usize>) = states.into_iter().unzip();
    let mut graph =
        FactorGraph::new(&states).map_err(|problem| content(input.path(), format!("is too large: {problem}")))?;
    for Sparse { line, labels, size, entries } in factors {
        let scope: Vec<u32> =
            labels.iter().rev().map(|label| numbers.partition_point(|other| other < label) as u32).collect();
        let mut table = vec![0.0; size];
        entries.into_iter().for_each(|(index, entry)| table[index] = entry);
        graph.add(&scope, &table).map_err(|problem| at_line(input.path(), line, problem))?;
    }
    Ok((graph, Names::new(VariableNames::Numbers(numbers), StateNames::Numbers)))
}

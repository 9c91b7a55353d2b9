//! The files that go with an edge list: priors, known labels and the shared matrix.

use std::path::Path;

use paceline_files::{Input, MissingWords, Record, lookalikes};
use paceline_message::{message, option};
use paceline_runtime::Worker;

use super::ids::{Words, in_order};
use super::rows::{Role, Rows, whole};
use super::{content, number};
use crate::error::quoted;
use crate::names::{position_of, some_of};
use crate::{Result, Shape};

const NODE: Role = &["node", "nodeid", "id", "name", "vertex", "variable", "page", "user", "userid"];
const LABEL: Role = &["label", "class", "state", "category", "type", "pagetype", "group", "target", "value"];

/// The states as far as the files so far tell.
#[derive(Default)]
pub struct States {
    pub count: Option<usize>,
    pub names: Option<Vec<String>>,
}

#[derive(Default)]
pub struct Priors {
    pub keys: Vec<u32>,
    pub rows: Vec<f64>,
}

#[derive(Default)]
pub struct Labels {
    pub keys: Vec<u32>,
    numbers: Vec<u32>,
    words: Words,
}

/// Opens a file of priors, and says how many cells of a row name its node: Credo writes the number twice.
pub fn open_priors<'a>(input: &'a Input, states: &mut States) -> Result<(Rows<'a>, usize)> {
    let mut rows = Rows::headed(input, &[NODE], 1)?;
    let is_doubled = |cells: &[String]| cells.len() >= 2 && cells[0] == cells[1];
    let has_sizes = matches!(&rows.sample[..], [first, second, ..] if is_doubled(&first.cells) && first.cells.len() < second.cells.len())
        || rows.comments.first().is_some_and(|banner| banner.starts_with("%%matrixmarket"));
    let is_credo = (has_sizes || rows.sample.len() > 2) && rows.sample.iter().all(|row| is_doubled(&row.cells));
    if is_credo && has_sizes && rows.sample.len() > 1 {
        rows.sample.remove(0);
    }
    let has_words = |cells: &[String]| cells.len() > 1 && cells[1..].iter().all(|cell| number(cell).is_none());
    if rows.header.is_none()
        && rows.sample.len() > 1
        && has_words(&rows.sample[0].cells)
        && !has_words(&rows.sample[1].cells)
    {
        rows.header = Some(rows.sample.remove(0).cells);
    }
    let ids = 1 + usize::from(is_credo);
    let first = rows.sample.first().filter(|row| row.cells.len() > ids);
    let count = first
        .ok_or_else(|| content(input.path(), "holds no priors; give a node and its states' weights on each line"))?
        .cells
        .len()
        - ids;
    let names = rows.header.as_ref().filter(|header| header.len() == ids + count).map(|header| header[ids..].to_vec());
    *states = States { count: Some(count), names };
    Ok((rows, ids))
}

pub fn priors(input: &Input, words: &mut Words, states: &mut States, worker: &Worker) -> Result<Priors> {
    worker.charge(Shape::reading_cost(input.size()?));
    let ((rows, ids), mut all) = (open_priors(input, states)?, Priors::default());
    let count = states.count.unwrap_or(0);
    let each = |(local, words): &mut (Priors, Words), row: &Record| {
        if row.width() != ids + count {
            return Err(format!(
                "there are {} weights where the first row has {count}",
                row.width().saturating_sub(ids)
            ));
        }
        local.keys.push(words.key(row.cell(0))?);
        for cell in row.cells().skip(ids) {
            local.rows.push(rows.weight(cell)?);
        }
        match local.rows[local.rows.len() - count..].iter().all(|&local| local == 0.0) {
            true => Err(format!("every weight of the node {} is zero, so nothing is possible", quoted(row.cell(0)))),
            false => Ok(()),
        }
    };
    rows.fold(worker, each, |(mut local, piece)| {
        words.merge(piece, &mut local.keys);
        all.keys.append(&mut local.keys);
        all.rows.append(&mut local.rows);
    })?;
    Ok(all)
}

/// A node without a label, or with a word for a missing one, is in the graph but unknown.
pub fn labels(input: &Input, missing: &MissingWords, words: &mut Words, worker: &Worker) -> Result<Labels> {
    worker.charge(Shape::reading_cost(input.size()?));
    let (rows, mut all) = (Rows::headed(input, &[NODE, LABEL], 1)?, Labels::default());
    let is_ambiguous = |word: &str| !missing.are_given() && word == "NA";
    let width = rows.header.as_ref().map_or(2, |header| header.len().max(2));
    let each = |(local, words): &mut (Labels, Words), row: &Record| {
        if row.width() > width {
            return Err(format!(
                "there are {} cells; give a node and its label, and quote a label that holds the separator",
                row.width()
            ));
        }
        local.keys.push(words.key(row.cell(0))?);
        let label = Some(row.cell(1))
            .filter(|cell| is_ambiguous(cell) || !(missing.holds(cell) || (*cell == "?" && missing.is_gap(cell))));
        local.numbers.push(label.map_or(u32::MAX, |label| {
            local.words.number(
                whole(label).filter(|_| label.contains('.')).map(|id| id.to_string()).as_deref().unwrap_or(label),
            )
        }));
        Ok(())
    };
    rows.fold(worker, each, |(mut local, piece)| {
        words.merge(piece, &mut local.keys);
        let numbers: Vec<u32> = local.words.into_list().iter().map(|word| all.words.number(word)).collect();
        all.keys.append(&mut local.keys);
        all.numbers.extend(local.numbers.iter().map(|&at| numbers.get(at as usize).copied().unwrap_or(u32::MAX)));
    })?;
    let kept = all.forget_gaps(missing);
    if let Some(word) = kept.iter().find(|word| is_ambiguous(word)) {
        return Err(content(input.path(), message!("has a doubtful label: ", MissingWords::doubt(word))));
    }
    if all.words.is_empty() {
        return Err(content(input.path(), "holds no labels; give a node and its label on each line"));
    }
    Ok(all)
}

impl Labels {
    /// Among numbers, a dash, `none` or `NA` is no label. Gives the labels that remain.
    fn forget_gaps(&mut self, missing: &MissingWords) -> Vec<String> {
        let is_gap = |word: &str| missing.is_gap(word);
        let words = std::mem::take(&mut self.words).into_list();
        let mut others = words.iter().filter(|word| !is_gap(word)).peekable();
        let are_numbers = others.peek().is_some() && others.all(|word| number(word).is_some());
        let renumbered = |word: &String| if are_numbers && is_gap(word) { u32::MAX } else { self.words.number(word) };
        let numbers: Vec<u32> = words.iter().map(renumbered).collect();
        self.numbers.iter_mut().for_each(|label| *label = numbers.get(*label as usize).copied().unwrap_or(u32::MAX));
        words.into_iter().zip(numbers).filter(|(_, number)| *number != u32::MAX).map(|(word, _)| word).collect()
    }

    /// Each labelled node with its state. Labels name the states, in order, unless another file has or they are their numbers.
    pub fn resolve(self, states: &mut States, path: &Path) -> Result<Vec<(u32, u32)>> {
        let words = self.words.into_list();
        let mut sorted = words.clone();
        sorted.sort_by_cached_key(|word| in_order(word));
        let is_index = |word: &String, count: usize| whole(word).filter(|&id| id < count as u64).map(|id| id as usize);
        if let Some(pair) = lookalikes(sorted.iter().map(String::as_str)).filter(|_| states.names.is_none()) {
            return Err(content(path, format!("has the labels {pair}; spell them one way")));
        }
        let count = *states.count.get_or_insert(sorted.len().max(2));
        if states.names.is_none() && !sorted.iter().all(|word| is_index(word, count).is_some()) {
            if sorted.len() != count {
                let (found, some) = (sorted.len(), some_of(sorted.len(), |at| &sorted[at]));
                return Err(content(
                    path,
                    message!(
                        "has {found} distinct labels ({some}) for {count} states; name the states in a header of the ",
                        option("coupling"),
                        " or ",
                        option("nodes"),
                        " file"
                    ),
                ));
            }
            states.names = Some(sorted.clone());
        }
        let state = |word: &String| {
            let named = states.names.as_ref().and_then(|names| {
                if *names == sorted {
                    sorted.binary_search_by_key(&in_order(word), |other| in_order(other)).ok()
                } else {
                    position_of(word, names.iter())
                }
            });
            let known = || some_of(count, |at| states.names.as_ref().map_or(at.to_string(), |names| names[at].clone()));
            named
                .or(is_index(word, count))
                .ok_or_else(|| content(path, format!("has the label {}, but the states are {}", quoted(word), known())))
        };
        if count > crate::pairs::MOST_STATES {
            return Err(content(
                path,
                format!("has {count} distinct labels, and the limit is {}", crate::pairs::MOST_STATES),
            ));
        }
        let found = words.iter().map(state).collect::<Result<Vec<usize>>>()?;
        Ok(self
            .keys
            .into_iter()
            .zip(self.numbers)
            .filter_map(|(node, label)| Some((node, *found.get(label as usize)? as u32)))
            .collect())
    }
}

/// A square matrix. A header or a first column may name the states.
pub fn coupling(input: &Input, states: &mut States, worker: &Worker) -> Result<Vec<f64>> {
    let path = input.path();
    let mut rows = Rows::plain(input)?;
    let is_titled = |cells: &[String]| cells[0].is_empty() || number(&cells[cells.len() - 1]).is_none();
    let titles = rows.sample.iter().take_while(|row| is_titled(&row.cells)).count();
    let header = rows.sample.drain(..titles).next_back().map(|row| row.cells);
    let first =
        rows.sample.first().ok_or_else(|| content(path, "holds no matrix; give a row of weights for each state"))?;
    // One word among the first column's numbers is a slip, and not the name of a state.
    let named = usize::from(
        rows.sample.iter().all(|row| number(&row.cells[0]).is_none())
            || header.as_ref().is_some_and(|titles| titles[0].is_empty() && titles.len() == first.cells.len()),
    );
    let (count, offset, mut matrix, mut row_names) = (first.cells.len() - named, first.offset, Vec::new(), Vec::new());
    let each = |(values, names): &mut (Vec<f64>, Vec<String>), row: &Record| {
        if row.width() != named + count {
            return Err(format!("there are {} weights where the first row has {count}", row.width() - named));
        }
        names.extend(row.cells().take(named).map(String::from));
        row.cells().skip(named).try_for_each(|cell| rows.weight(cell).map(|value| values.push(value)))
    };
    rows.fold(worker, each, |(values, names)| (matrix.extend(values), row_names.extend(names)).0)?;
    if count == 0 || matrix.len() != count * count || states.count.is_some_and(|known| known != count) {
        let (found, needed) = (matrix.len() / count.max(1), states.count.unwrap_or(count));
        return Err(rows.fault(offset, format!("the matrix is {found}×{count} where {needed}×{needed} is needed")));
    }
    let column_names = header
        .filter(|titles| titles.len() == count || titles.len() == count + named)
        .map(|titles| titles[titles.len() - count..].to_vec());
    let row_names = Some(row_names).filter(|_| named == 1);
    states.count = Some(count);
    states.names = states.names.take().or(column_names.clone()).or(row_names.clone());
    let order = |listed: Option<Vec<String>>| match listed.zip(states.names.as_ref()) {
        None => Ok((0..count).collect::<Vec<usize>>()),
        Some((listed, names)) => {
            let missing =
                |name: &String| content(path, format!("has no row and column for the state {}", quoted(name)));
            names.iter().map(|name| position_of(name, listed.iter()).ok_or_else(|| missing(name))).collect()
        }
    };
    let (down, across) = (order(row_names.clone().or(column_names.clone()))?, order(column_names.or(row_names))?);
    Ok(down
        .iter()
        .flat_map(|row| across.iter().map(|column| matrix[row * count + column]).collect::<Vec<_>>())
        .collect())
}

//! Edge lists: SNAP's, CSV, Matrix Market and Credo's.

use paceline_files::{Decimal, Input, Record, is_missing, lookalikes};
use paceline_message::{Message, message, option};
use paceline_runtime::Worker;
use rayon::prelude::*;

use super::ids::Words;
use super::nodes::{self, Labels, Priors, States};
use super::rows::{Role, Rows, whole};
use super::{Coupling, DEFAULT_COUPLING, Files, Loaded, at_line, content, extension, room_for, under};
use crate::error::quoted;
use crate::pairs::{MOST_STATES, is_symmetric};
use crate::{Error, Finding, Graph, Model, Names, PairGraph, Result, Shape, StateNames, VariableNames};

const FROM: Role = &[
    "source",
    "src",
    "from",
    "fromnodeid",
    "fromnode",
    "fromid",
    "sourceid",
    "node1",
    "id1",
    "user1",
    "start",
    "head",
];
const TO: Role = &[
    "target",
    "dst",
    "dest",
    "destination",
    "to",
    "tonodeid",
    "tonode",
    "toid",
    "targetid",
    "node2",
    "id2",
    "user2",
    "end",
    "tail",
];

/// An open edge list.
struct List<'a> {
    rows: Rows<'a>,
    /// The nodes and the rows that a line of sizes declares.
    declared: Option<(u64, u64)>,
    /// The cells of a row, and how many of them make a matrix.
    width: usize,
    entries: usize,
}

#[derive(Default)]
struct Edges {
    ends: Vec<[u32; 2]>,
    matrices: Vec<f64>,
}

impl<'a> List<'a> {
    fn open(input: &'a Input, states: &mut States) -> Result<Self> {
        let (path, mut rows) = (input.path(), Rows::headed(input, &[FROM, TO], 2)?);
        let banner = rows.comments.first().filter(|banner| banner.starts_with("%%matrixmarket"));
        if banner.is_some_and(|banner| !banner.contains("coordinate")) {
            return Err(at_line(path, 1, "this is a dense matrix; a graph needs Matrix Market's coordinate format"));
        }
        let first = rows.sample.first().ok_or_else(|| content(path, "holds no edges"))?;
        let sizes = first.cells.iter().map(|cell| whole(cell)).collect::<Option<Vec<u64>>>();
        let is_sized = banner.is_some() || extension(path) == "mtx";
        // Credo's files have no banner. Their line of sizes would be a loop on the last node, in a list of another width.
        let looks_sized = |nodes: u64| {
            let is_within = |cell: &String| whole(cell).is_some_and(|id| (1..=nodes).contains(&id));
            let rest = &rows.sample[1..];
            rest.first()
                .is_some_and(|row| row.cells.len() != 3 || rows.comments.iter().any(|comment| comment.starts_with('%')))
                && rest.iter().all(|row| row.cells.iter().take(2).all(is_within))
        };
        let declared = match sizes.as_deref() {
            Some(&[nodes, same, count]) if nodes == same && (is_sized || looks_sized(nodes)) => {
                if count > input.size()? / 3 || nodes > room_for(input.size()?) as u64 / 2 {
                    return Err(rows.fault(first.offset,
                        format!(
                            "{nodes} nodes and {count} edges are more than the file can hold; it may be a truncated copy"
                        ),
                    ));
                }
                rows.sample.remove(0);
                Some((nodes, count))
            }
            _ if is_sized => {
                return Err(
                    rows.fault(first.offset, "this line should give the sizes of a square matrix: NODES NODES EDGES")
                );
            }
            _ => None,
        };
        let (width, offset) = rows.sample.first().map_or((2, 0), |row| (row.cells.len(), row.offset));
        let (extra, side) = (width.saturating_sub(2), width.saturating_sub(2).isqrt());
        let entries = match states.count {
            _ if width < 2 => {
                return Err(rows.fault(offset, "an edge needs two nodes, with a comma, a tab or a space between them"));
            }
            Some(count) if extra == count * count => extra,
            None if side > 1 && extra == side * side => extra,
            _ if extra <= 2 => 0,
            count => {
                let needed = count.map_or("k×k".to_owned(), |count| format!("{count}×{count}"));
                return Err(rows.fault(offset, format!("the edge has {extra} values where a matrix needs {needed}")));
            }
        };
        if let Some(names) = rows.header.as_ref().and_then(|header| header.get(2..)).filter(|_| entries > 1)
            && !name_a_matrix(names)
        {
            let names = crate::names::some_of(names.len(), |at| &names[at]);
            let advice = "delete them if they are attributes of the edges, or name them as m00, m01 and so on";
            return Err(content(
                path,
                format!("has the columns {names}, which are not named as a matrix's entries; {advice}"),
            ));
        }
        states.count = states.count.or((entries > 0).then_some(side));
        Ok(Self { rows, declared, width, entries })
    }

    fn read(&self, words: &mut Words, worker: &Worker) -> Result<Edges> {
        let each = |(local, words): &mut (Edges, Words), row: &Record| {
            if row.width() != self.width && (self.entries > 0 || !(2..self.width).contains(&row.width())) {
                return Err(format!("the first edge has {} cells, and this line {}", self.width, row.width()));
            }
            let ends = [words.key(row.cell(0))?, words.key(row.cell(1))?];
            if let Some((nodes, _)) =
                self.declared.filter(|(nodes, _)| ends.iter().any(|&end| end == 0 || u64::from(end) > *nodes))
            {
                return Err(format!(
                    "the edge joins {} and {}, but the nodes are 1 to {nodes}",
                    quoted(row.cell(0)),
                    quoted(row.cell(1))
                ));
            }
            local.ends.push(ends);
            for cell in row.cells().skip(2).take(self.entries) {
                local.matrices.push(self.rows.weight(cell)?);
            }
            match self.entries > 0
                && local.matrices[local.matrices.len() - self.entries..].iter().all(|&local| local == 0.0)
            {
                true => Err("every entry of the matrix is zero, so nothing is possible".into()),
                false => Ok(()),
            }
        };
        let mut all = Edges::default();
        self.rows.fold(worker, each, |(mut local, piece)| {
            words.merge(piece, local.ends.as_flattened_mut());
            all.ends.append(&mut local.ends);
            all.matrices.append(&mut local.matrices);
        })?;
        Ok(all)
    }
}

/// Whether columns are named as a matrix's entries: by one word with numbers, by single letters, or by pairs of states.
fn name_a_matrix(names: &[String]) -> bool {
    let letters =
        |name: &String| name.to_lowercase().chars().filter(|letter| letter.is_alphabetic()).collect::<Vec<_>>();
    let (words, side) = (names.iter().map(letters).collect::<Vec<_>>(), names.len().isqrt());
    let sorted = |at: usize| {
        let mut word = words[at].clone();
        word.sort_unstable();
        word
    };
    // Each of the longer forms spells an entry with the same letters as the one across the diagonal.
    words.iter().all(|word| word.len() <= 1)
        || (0..side * side).all(|at| sorted(at) == sorted(at % side * side + at / side))
}

/// The shared matrix, if a file gives it.
fn shared_matrix(files: &Files, states: &mut States, worker: &Worker) -> Result<Option<Vec<f64>>> {
    let Some(Coupling::File(path)) = &files.coupling else { return Ok(None) };
    nodes::coupling(&files.open(path)?, states, worker).map(Some)
}

pub fn read(input: &Input, files: &Files, worker: &Worker) -> Result<Loaded> {
    let (path, mut words, mut states, mut warnings) = (input.path(), Words::default(), States::default(), Vec::new());
    let mut given = files
        .nodes
        .as_ref()
        .map_or(Ok(Priors::default()), |file| nodes::priors(&files.open(file)?, &mut words, &mut states, worker))?;
    let shared = shared_matrix(files, &mut states, worker)?;
    let mut labels = files.labels.as_ref().map_or(Ok(Labels::default()), |file| {
        nodes::labels(&files.open(file)?, &files.text.missing, &mut words, worker)
    })?;
    let list = List::open(input, &mut states)?;
    if list.entries > 0 && files.coupling.is_some() {
        return Err(Error::Usage(message!(
            path.display().to_string(),
            " has a matrix on every edge, so leave out ",
            option("coupling")
        )));
    }
    let mut edges = list.read(&mut words, worker)?;
    if let Some((_, count)) = list.declared.filter(|&(_, count)| count != edges.ends.len() as u64) {
        return Err(content(
            path,
            format!("declares {count} edges but holds {}; it may be a truncated copy", edges.ends.len()),
        ));
    } else if list.width > 2 + list.entries {
        warnings.push(
            format!("{}: the values after each edge's two nodes are not a matrix, and are left out", path.display())
                .into(),
        );
    } else if let Some(first) = list.rows.sample.first().filter(|_| list.rows.header.is_none() && !words.is_empty()) {
        let line = quoted(first.cells[..2].join(" "));
        warnings.push(
            format!(
                "{}: the first line, {line}, is taken as an edge; a header must call its columns source and target",
                path.display()
            )
            .into(),
        );
    }

    let mut declared: Vec<u32> = (1..=list.declared.map_or(0, |(nodes, _)| nodes as u32)).collect();
    let (variables, count) =
        words.into_nodes(&mut [edges.ends.as_flattened_mut(), &mut given.keys, &mut labels.keys, &mut declared]);
    if list.declared.is_some() && count > declared.len() {
        return Err(content(
            path,
            message!(
                format!("has the nodes 1 to {}, but ", declared.len()),
                option("nodes"),
                " or ",
                option("labels"),
                " names others"
            ),
        ));
    }
    let mut is_joined = vec![list.declared.is_some(); count];
    edges.ends.as_flattened().iter().for_each(|&node| is_joined[node as usize] = true);
    if let Some(file) = files.labels.as_ref().filter(|_| !labels.keys.iter().any(|&node| is_joined[node as usize])) {
        warnings.push(
            format!(
                "{}: none of its nodes has an edge; check that it names them as {} does",
                file.display(),
                path.display()
            )
            .into(),
        );
    } else if let VariableNames::Words(names) = &variables {
        let mut alone = names.iter().zip(&is_joined).filter(|(_, is_joined)| !**is_joined);
        warnings.extend(alone.next().map(|(name, _)| {
            let others = match alone.count() {
                0 => String::new(),
                more => format!(", nor have {more} more"),
            };
            format!(
                "the node {} has no edge in {}{others}; check that the files spell it alike",
                quoted(name),
                path.display()
            )
            .into()
        }));
    }
    warnings.extend(doubtful_name(&variables).map(Message::from));
    if states.count == Some(1) {
        warnings.push("the files give each node one state, so there is nothing to infer".into());
    }
    let known = files.labels.as_ref().map_or(Ok(Vec::new()), |file| labels.resolve(&mut states, file))?;
    let (states, names) = (
        states.count.unwrap_or(2),
        Names::new(variables, states.names.map_or(StateNames::Numbers, StateNames::Shared)),
    );
    if states > MOST_STATES || count * states > crate::factors::MOST_ITEMS {
        return Err(content(
            path,
            format!("has {count} nodes of {states} states; the limits are {MOST_STATES} states and 2^31 in all"),
        ));
    }
    let has_loops = list.entries > 0 && edges.ends.iter().any(|[a, b]| a == b);
    let mut priors = vec![1.0; if given.keys.is_empty() && !has_loops { 0 } else { count * states }];
    is_joined.fill(true);
    for (&node, row) in given.keys.iter().zip(given.rows.chunks_exact(states)) {
        if !std::mem::take(&mut is_joined[node as usize]) {
            return Err(content(
                files.nodes.as_deref().unwrap_or(path),
                format!("lists the node {} twice", quoted(names.variable(node as usize))),
            ));
        }
        priors[node as usize * states..][..states].copy_from_slice(row);
    }
    drop((given, declared, is_joined));
    if list.entries == 0 {
        let strength = if let Some(Coupling::Potts(strength)) = files.coupling { strength } else { DEFAULT_COUPLING };
        edges.matrices = shared.map_or_else(|| PairGraph::potts(states, strength), Ok).map_err(Error::Usage)?;
        edges.simplify(states);
    } else if has_loops {
        edges.fold_loops(&mut priors, states);
    }
    let graph = PairGraph::new((count, states), priors, edges.ends, edges.matrices)
        .map_err(|problem| content(path, format!("is no model: {problem}")))?;
    let labels = known.into_iter().map(|(node, state)| (node, Finding::State(state))).collect();
    Ok(Loaded { model: Model { graph: Graph::Pairs(graph), names }, labels, warnings })
}

/// A warning if some name is likely to be a gap, or another spelling of a node.
fn doubtful_name(variables: &VariableNames) -> Option<String> {
    let VariableNames::Words(names) = variables else { return None };
    let words = || names.iter().map(String::as_str).filter(|name| name.parse::<i128>().is_err());
    let is_grouped = |word: &str| {
        let mut readings = [Decimal::Point, Decimal::Comma].into_iter().filter_map(|mark| under(word, mark));
        readings.any(|number| number.fract() == 0.0 && (1e3..1e9).contains(&number)) && !word.contains(['e', 'E'])
    };
    let first = quoted(words().next()?);
    if words().all(is_grouped) {
        Some(format!("{first} is taken as a name, not as a number; save the nodes without thousands separators"))
    } else if 2 * words().count() < names.len() {
        Some(format!("most nodes are numbers, but {first} is taken as a node too"))
    } else if let Some(gap) = words().find(|word| is_missing(word)) {
        Some(format!("{} is taken as a node; delete its lines if it stands for a missing one", quoted(gap)))
    } else {
        lookalikes(words()).map(|pair| format!("{pair}, are taken as two nodes"))
    }
}

impl Edges {
    /// Drops loops and repeats. Under a symmetric matrix an edge's two directions are repeats.
    fn simplify(&mut self, states: usize) {
        self.ends.retain(|[a, b]| a != b);
        if is_symmetric(&self.matrices, states) {
            self.ends.iter_mut().for_each(|ends| *ends = [ends[0].min(ends[1]), ends[0].max(ends[1])]);
        }
        self.ends.par_sort_unstable_by_key(|&[a, b]| u64::from(a) << 32 | u64::from(b));
        self.ends.dedup();
        self.ends.shrink_to_fit();
    }

    /// A loop's own matrix says something of one node: its diagonal is a prior.
    fn fold_loops(&mut self, priors: &mut [f64], states: usize) {
        let Self { ends, matrices } = std::mem::take(self);
        for ([a, b], matrix) in ends.into_iter().zip(matrices.chunks_exact(states * states)) {
            if a == b {
                priors[a as usize * states..]
                    .iter_mut()
                    .zip(matrix.iter().step_by(states + 1))
                    .for_each(|(prior, entry)| *prior *= entry);
            } else {
                self.ends.push([a, b]);
                self.matrices.extend_from_slice(matrix);
            }
        }
    }
}

pub fn probe(input: &Input, files: &Files) -> Result<Shape> {
    let mut states = States::default();
    if let Some(path) = &files.nodes {
        nodes::open_priors(&files.open(path)?, &mut states)?;
    }
    shared_matrix(files, &mut states, &Worker::alone())?;
    let (list, size) = (List::open(input, &mut states)?, input.size()?);
    if let Some(path) = files.labels.as_ref().filter(|_| states.count.is_none()) {
        nodes::labels(&files.open(path)?, &files.text.missing, &mut Words::default(), &Worker::alone())?
            .resolve(&mut states, path)?;
    }
    let (mut rows, mut greatest) = (0, 0);
    const SAMPLES: u64 = 33;
    const SAMPLE_BYTES: u64 = 1 << 14;
    for start in (0..SAMPLES).map(|sample| (size - SAMPLE_BYTES) / (SAMPLES - 1) * sample) {
        list.rows.for_each(start.max(1)..start + SAMPLE_BYTES, |row| {
            (rows, greatest) = (rows + 1, row.cells().take(2).filter_map(whole).fold(greatest, u64::max));
            Ok(())
        })?;
    }
    let edges = (size as f64 * rows as f64 / (SAMPLES * SAMPLE_BYTES) as f64) as u64;
    let stated =
        list.rows.comments.iter().find_map(|line| whole(line.split_once("nodes:")?.1.split_whitespace().next()?));
    // Names that are not small numbers tell nothing, so assume a usual degree.
    let nodes = stated.or((1..2 * edges).contains(&greatest).then_some(greatest + 1)).unwrap_or(edges / 4);
    let (nodes, edges) = list.declared.unwrap_or((nodes, edges));
    Ok(Shape::of_pairs(nodes, edges, states.count.unwrap_or(2) as u64, list.entries == 0))
}

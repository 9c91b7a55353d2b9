//! The first pass: it counts the rows that are kept, and collects the categories and the target's values.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashSet;
use paceline_job::{Error, Message, Result, gather, message, option};
use paceline_runtime::{Cost, Worker};
use paceline_table::{Batch, Column, Part, Purpose, Recipe, Scan, ScanOptions, Table};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::rows::read_part;

/// The most levels of one categorical feature.
pub const MOST_LEVELS: usize = 2_000_000;

/// The most text in those levels. It stops a column of documents long before their number would.
const MOST_LEVEL_BYTES: usize = 64 << 20;

/// The most classes.
pub const MOST_CLASSES: usize = 1000;

/// What the first pass found, on all ranks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Statistics {
    /// The rows that are kept.
    pub rows: u64,
    /// The rows that the filter leaves out.
    pub filtered_out: u64,
    /// The rows that pass the filter but have no target.
    pub without_target: u64,
    /// The values of each categorical feature.
    pub levels: Vec<Levels>,
    /// The target's values, if it is text. Like `numbers`, it is complete only up to [`MOST_CLASSES`].
    pub texts: Levels,
    /// The bits of its values, if it is numbers.
    pub numbers: BTreeSet<u64>,
    /// The least and greatest of those.
    pub range: Option<(f64, f64)>,
}

/// The distinct values of a column of text.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Levels {
    /// In no order.
    pub values: HashSet<String>,
    bytes: usize,
}

impl Levels {
    fn insert(&mut self, value: String) {
        let bytes = value.len();
        self.bytes += if self.values.insert(value) { bytes } else { 0 };
    }

    fn merge(&mut self, other: Self) {
        other.values.into_iter().for_each(|value| self.insert(value));
    }

    /// A warning if two look like spellings of one.
    pub fn spelling_warning(&self, name: &str) -> Option<Message> {
        let mut sorted: Vec<&str> = self.values.iter().map(String::as_str).collect();
        sorted.sort_unstable();
        let pair = paceline_files::lookalikes(sorted)?;
        Some(message!("`{name}` has {pair}; they are learned apart, so spell them alike if they mean the same"))
    }
}

/// A table's kept rows, counted and numbered.
pub struct KeptRows {
    /// Where they are.
    pub table: Table,
    /// The SQL predicate that keeps them.
    pub filter: Option<String>,
    /// This rank's parts, and the numbers of their kept rows.
    pub parts: Vec<(Part, Range<u64>)>,
    /// What they hold.
    pub found: Statistics,
}

impl KeptRows {
    /// Counts them, and collects the levels of their categories.
    pub fn with_levels(table: Table, recipe: &Recipe, filter: Option<String>, worker: &Worker) -> Result<Self> {
        let names: Vec<&str> = recipe.features().iter().filter(|f| f.is_category()).map(|f| f.name.as_str()).collect();
        Self::of_categories(table, recipe, filter, &names, worker)
    }

    /// Only counts them, which is enough for rows that a model is measured on.
    pub fn count(table: Table, recipe: &Recipe, filter: Option<String>, worker: &Worker) -> Result<Self> {
        Self::of_categories(table, recipe, filter, &[], worker)
    }

    fn of_categories(
        table: Table,
        recipe: &Recipe,
        filter: Option<String>,
        names: &[&str],
        worker: &Worker,
    ) -> Result<Self> {
        let purpose = if names.is_empty() { Purpose::Count } else { Purpose::Categories };
        let scan = Scan::new(&table, recipe, ScanOptions { filter: filter.clone(), purpose, keep: Vec::new() })?;
        let parts = table.local_parts();
        scan.will_read(&parts);
        let empty = Statistics { levels: vec![Levels::default(); names.len()], ..Statistics::default() };
        let input_rows = parts.iter().map(|part| part.rows() as u64).sum();
        worker.superstep("count", Cost::of(input_rows, names.len() + 1, 8 * (names.len() + 1)), || {
            let local = Mutex::new(empty.clone());
            let count = |part: &Part| {
                let (mut found, mut seen) = (empty.clone(), vec![Seen::default(); names.len() + 1]);
                read_part(&scan, part, worker, &mut |batch| {
                    found.add(batch, &mut seen);
                    found.check_levels(names)
                })?;
                let (rows, mut local) = (found.rows, local.lock().unwrap_or_else(PoisonError::into_inner));
                local.merge(found);
                local.check_levels(names).map(|()| rows)
            };
            let counts: Vec<u64> = parts.par_iter().map(count).collect::<Result<_>>()?;
            let mut found = empty.clone();
            gather(&local.into_inner().unwrap_or_else(PoisonError::into_inner), worker)?
                .into_iter()
                .for_each(|theirs| found.merge(theirs));
            found.check_levels(names)?;
            let numbers = number(&parts, &counts, worker)?;
            Ok(Self { table, filter, parts: parts.into_iter().zip(numbers).collect(), found })
        })
    }
}

/// The numbers of the kept rows in each of this rank's parts, which may lie between other ranks'.
fn number(parts: &[Part], counts: &[u64], worker: &Worker) -> Result<Vec<Range<u64>>> {
    let local: Vec<[u64; 2]> = parts.iter().zip(counts).map(|(part, &count)| [part.first_row(), count]).collect();
    let mut all = worker.all_gather(&local)?.concat();
    all.sort_unstable();
    all.iter_mut().fold(0, |before, [_, count]| before + std::mem::replace(count, before));
    let numbers = local.into_iter().map(|[position, count]| {
        let [_, first] = all[all.partition_point(|[other, _]| *other < position)];
        first..first + count
    });
    Ok(numbers.collect())
}

/// Which entries of a column's current dictionary have been met, so that each is looked up once.
#[derive(Clone, Default)]
struct Seen {
    values: Arc<[String]>,
    flags: Vec<bool>,
}

impl Seen {
    fn collect(&mut self, codes: &[u32], values: &Arc<[String]>, into: &mut Levels, most: usize) {
        if !Arc::ptr_eq(&self.values, values) {
            *self = Self { values: values.clone(), flags: vec![false; values.len()] };
        }
        for &code in codes {
            if let Some(flag @ false) = self.flags.get_mut(code as usize) {
                *flag = true;
                if into.values.len() <= most
                    && into.bytes <= MOST_LEVEL_BYTES
                    && !into.values.contains(&values[code as usize])
                {
                    into.insert(values[code as usize].clone());
                }
            }
        }
    }
}

impl Statistics {
    fn add(&mut self, batch: Batch, seen: &mut [Seen]) {
        self.rows += batch.rows as u64;
        self.filtered_out += batch.filtered_out as u64;
        self.without_target += batch.without_target as u64;
        let categories = batch.features.iter().filter_map(|column| match column {
            Column::Categories { codes, values } => Some((codes, values)),
            Column::Numbers(_) => None,
        });
        for (((codes, values), levels), seen) in categories.zip(&mut self.levels).zip(&mut seen[1..]) {
            seen.collect(codes, values, levels, MOST_LEVELS);
        }
        match &batch.target {
            Some(Column::Categories { codes, values }) => seen[0].collect(codes, values, &mut self.texts, MOST_CLASSES),
            Some(Column::Numbers(numbers)) => {
                // A small cache of the values just seen spares most searches of the set.
                let mut recent = [u64::MAX; 256];
                for number in numbers {
                    let bits = (number + 0.0).to_bits();
                    let slot = &mut recent[(bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize];
                    if self.numbers.len() > MOST_CLASSES {
                        break;
                    } else if std::mem::replace(slot, bits) != bits {
                        self.numbers.insert(bits);
                    }
                }
                self.range = numbers.iter().map(|&number| (number, number)).chain(self.range).reduce(span);
            }
            None => {}
        }
    }

    fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.filtered_out += other.filtered_out;
        self.without_target += other.without_target;
        self.levels.iter_mut().zip(other.levels).for_each(|(levels, theirs)| levels.merge(theirs));
        if self.texts.values.len() + self.numbers.len() <= MOST_CLASSES {
            self.texts.merge(other.texts);
            self.numbers.extend(other.numbers);
        }
        self.range = self.range.into_iter().chain(other.range).reduce(span);
    }

    fn check_levels(&self, names: &[&str]) -> Result<()> {
        let megabytes = MOST_LEVEL_BYTES >> 20;
        if self.texts.bytes > MOST_LEVEL_BYTES {
            return Err(Error::data(format!(
                "the target's classes are over {megabytes} MiB of text; name another column"
            )));
        }
        for (levels, name) in self.levels.iter().zip(names) {
            let excess = if levels.values.len() > MOST_LEVELS {
                format!("more than {MOST_LEVELS} distinct values, like an identifier")
            } else if levels.bytes > MOST_LEVEL_BYTES {
                format!("more than {megabytes} MiB of distinct values, like free text")
            } else {
                continue;
            };
            return Err(Error::data(message!(
                "`{name}` has {excess}; leave it out with ",
                option("drop").with(name),
                ", or group its values with ",
                option("derive")
            )));
        }
        Ok(())
    }

    /// Fails if no row was kept. `purpose` is what they were for, such as `train on`.
    pub fn require_rows(&self, purpose: &str, target: &str) -> Result<()> {
        let cause = match (self.rows, self.filtered_out, self.without_target) {
            (1.., ..) => return Ok(()),
            (_, 0, 0) => "the data has none".to_owned(),
            (_, filtered, 0) => format!("the filter leaves out all {filtered}"),
            (_, 0, blank) => format!("all {blank} lack `{target}`"),
            (_, filtered, blank) => format!("the filter leaves out {filtered}, and the other {blank} lack `{target}`"),
        };
        Err(Error::data(format!("no rows are left to {purpose}: {cause}")))
    }

    /// What to say about the rows that had no target, if there were any.
    pub fn blank_warning(&self, kind: &str, target: &str) -> Option<Message> {
        match self.without_target {
            0 => None,
            1 => Some(format!("1 {} has no `{target}` and is left out", kind.trim_end_matches('s')).into()),
            count => Some(message!("{count} {kind} have no `{target}` and are left out")),
        }
    }
}

fn span(a: (f64, f64), b: (f64, f64)) -> (f64, f64) {
    (if b.0 < a.0 { b.0 } else { a.0 }, if b.1 > a.1 { b.1 } else { a.1 })
}

//! What ties rows to each other: a time that they follow, a group that they share, and columns that merely count them.
//!
//! One pass reads only the columns that could be any of these. The verdicts come from a sample of rows and their successors.

use std::ops::ControlFlow;

use paceline_job::{Error, Result, counted, message, option};
use paceline_learn::rows::canonical_bits;
use paceline_runtime::random::{hash_text, mix};
use paceline_runtime::{Cost, Worker};
use paceline_table::{Column, Origin, Recipe, Scan};
use rayon::prelude::*;

use crate::local::{Draw, Places, gather_in_order, ranks};
use crate::{KeptRows, read_part};

const SAMPLE_ROWS: usize = 8192;

/// The first rows of a large table, which show that most columns cannot be counters.
const HEAD_ROWS: u64 = 1024;

/// With fewer rows, an order says nothing.
const FEWEST_ROWS: u64 = 20;

/// The most columns that are examined as times, and as counters.
const MOST_CANDIDATES: usize = 6;

/// A time with fewer values, such as a few years, cannot be cut near any given share of the rows.
const FEWEST_TIMES: usize = 10;

/// The rank correlation with the rows' numbers, or the share of steps in one direction, at which rows follow a column.
const FOLLOWING: f64 = 0.9;

/// The last word of the name of a column of numbers that may be a time, and of one that may be an identifier.
const TIME_WORDS: &str = "time timestamp ts date datetime epoch day week month year period step t";
const IDENTIFIER_WORDS: &str = "id ids uid rowid index idx row rownum key serial no nr num number instant #";

/// Which time orders the rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimeChoice<'a> {
    /// None does.
    None,
    /// A time among the features that the rows follow, if there is one.
    Detect,
    /// This column.
    Named(&'a str),
}

/// What to look for.
#[derive(Debug, Clone, Copy)]
pub struct Search<'a> {
    /// The time.
    pub time: TimeChoice<'a>,
    /// The column of groups.
    pub group: Option<&'a str>,
    /// Whether to look for features that count the rows.
    pub counters: bool,
}

/// The time of each of a rank's rows.
pub struct Times {
    /// Its column.
    pub name: String,
    /// Whether the user named it.
    pub is_named: bool,
    /// NaN where it is missing.
    pub(crate) values: Vec<f64>,
    /// An ascending sample of all ranks' times.
    pub(crate) sample: Vec<f64>,
}

/// The group of each of a rank's rows.
pub struct Groups {
    /// Its column.
    pub name: String,
    /// A hash of its value. A row that has none is a group of its own.
    pub(crate) keys: Vec<u64>,
    places: Places,
    /// This rank's rows that have no value.
    blank: usize,
}

impl Groups {
    fn of(name: &str, column: Values, places: Places) -> Self {
        let hashes: Vec<u64> = match column {
            Values::Numbers(numbers) => numbers.into_iter().map(canonical_bits).collect(),
            Values::Hashes(hashes) => hashes,
        };
        let blank = hashes.iter().filter(|&&hash| hash == u64::MAX).count();
        let key = |(hash, number): (u64, u64)| if hash == u64::MAX { mix(!number) } else { mix(hash) };
        Self { name: name.to_owned(), keys: hashes.into_iter().zip(places.numbers()).map(key).collect(), places, blank }
    }

    /// Reads the column that names the kept rows' queries, which every row must have.
    pub fn queries(kept: &KeptRows, recipe: &Recipe, name: &str, worker: &Worker) -> Result<Self> {
        let queries = Self::of(name, read(kept, recipe, &[name], worker)?.remove(0), Places::of(kept));
        match worker.all_gather(&[queries.blank as u64])?.concat().into_iter().sum() {
            0 => Ok(queries),
            blank => Err(Error::data(message!(
                format!(
                    "`{name}` is missing in {}, but each ranked row needs its query; correct it, or pass ",
                    counted(blank, "row")
                ),
                option("where").with(format!("\"{}\" IS NOT NULL", name.replace('"', "\"\"")))
            ))),
        }
    }

    /// The keys of `count` rows of one of this rank's parts, from the one with the number `first`.
    pub fn keys(&self, first: u64, count: usize) -> &[u64] {
        if count == 0 { &[] } else { &self.keys[self.places.of_number(first)..][..count] }
    }
}

/// What was found.
#[derive(Default)]
pub struct Order {
    /// The time that orders the rows.
    pub times: Option<Times>,
    /// Their groups.
    pub groups: Option<Groups>,
    /// The features that are named like identifiers and count the rows.
    pub counters: Vec<String>,
}

/// A column's values in a sample of rows, in their order, and the change from each to the very next row.
struct Trail {
    values: Vec<f64>,
    steps: Vec<f64>,
}

impl Order {
    /// Reads the columns in question, if there are any.
    pub fn find(kept: &KeptRows, recipe: &Recipe, search: Search<'_>, worker: &Worker) -> Result<Self> {
        let (rows, places) = (kept.found.rows, Places::of(kept));
        let times = match search.time {
            TimeChoice::Named(name) => vec![(name.to_owned(), true)],
            TimeChoice::Detect if rows >= FEWEST_ROWS => time_candidates(recipe),
            _ => Vec::new(),
        };
        let counters =
            if search.counters && rows >= FEWEST_ROWS { counter_candidates(kept, recipe, worker)? } else { Vec::new() };
        let names = times.iter().map(|(name, _)| name.as_str()).chain(counters.iter().map(String::as_str));
        let names: Vec<&str> = names.chain(search.group).collect();
        let mut columns = read(kept, recipe, &names, worker)?.into_iter();

        let mut order = Self::default();
        for ((name, is_dated), column) in times.iter().zip(columns.by_ref()) {
            let is_named = search.time != TimeChoice::Detect;
            let Values::Numbers(values) = column else {
                return Err(Error::usage(message!(
                    option("time"),
                    " needs dates, times or numbers, but `{name}` is text"
                )));
            };
            let trail = Trail::of(&values, &places, rows, worker)?;
            if order.times.is_none() && (is_named || trail.is_followed(*is_dated)) {
                let mut sample = trail.values;
                sample.sort_unstable_by(f64::total_cmp);
                order.times = Some(Times { name: name.clone(), is_named, values, sample });
            }
        }
        for (name, column) in counters.iter().zip(columns.by_ref()) {
            if let Values::Numbers(values) = column
                && Trail::of(&values, &places, rows, worker)?.counts(kept.table.rows())
            {
                order.counters.push(name.clone());
            }
        }
        order.groups = search.group.zip(columns.next()).map(|(name, column)| Groups::of(name, column, places));
        Ok(order)
    }
}

impl Trail {
    fn of(values: &[f64], places: &Places, rows: u64, worker: &Worker) -> Result<Self> {
        let draw = Draw::new(SAMPLE_ROWS, rows);
        let is_wanted = |number: u64| draw.takes(number) || number > 0 && draw.takes(number - 1);
        let local = places
            .numbers()
            .zip(values.iter().copied())
            .filter(|&(number, value)| !value.is_nan() && is_wanted(number));
        Ok(Self::through(&gather_in_order(local, worker)?, |number| draw.takes(number)))
    }

    /// From some rows' numbers and values, of which only the steps count unless they are sampled.
    fn through(rows: &[(u64, f64)], is_sampled: impl Fn(u64) -> bool) -> Self {
        let neighbours = rows.windows(2).filter(|pair| pair[0].0 + 1 == pair[1].0);
        Self {
            values: rows.iter().filter(|(number, _)| is_sampled(*number)).map(|(_, value)| *value).collect(),
            steps: neighbours.map(|pair| pair[1].1 - pair[0].1).collect(),
        }
    }

    fn distinct(&self) -> usize {
        let mut sorted = self.values.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        sorted.chunk_by(|a, b| a == b).count()
    }

    /// Whether nearly all changes from one row to the next go the same way, as they do in several series end to end.
    fn steps_one_way(&self) -> bool {
        let [up, down] = [1.0, -1.0].map(|sign| self.steps.iter().filter(|&&step| sign * step > 0.0).count());
        up + down >= FEWEST_ROWS as usize - 1 && up.max(down) as f64 >= FOLLOWING * (up + down) as f64
    }

    /// Whether they do, and no row repeats the value before it.
    fn steps_on(&self) -> bool {
        self.steps_one_way() && self.steps.iter().all(|&step| step != 0.0)
    }

    /// Spearman's correlation with the rows' order.
    fn correlation(&self) -> f64 {
        let middle = (self.values.len() as f64 - 1.0) / 2.0;
        let terms = ranks(&self.values).into_iter().enumerate().map(|(at, rank)| (at as f64 - middle, rank - middle));
        let [product, first, second] =
            terms.fold([0.0; 3], |[ab, aa, bb], (a, b)| [ab + a * b, aa + a * a, bb + b * b]);
        product / (first * second).sqrt()
    }

    /// A plain number may be a day of the month, which also steps up; only a date's steps count.
    fn is_followed(&self, is_dated: bool) -> bool {
        self.distinct() >= FEWEST_TIMES && (self.correlation().abs() >= FOLLOWING || is_dated && self.steps_one_way())
    }

    /// Whether the values are whole and all differ, and either come in order or fill their range.
    fn counts(&self, input_rows: u64) -> bool {
        let (least, most) =
            self.values.iter().fold((f64::MAX, f64::MIN), |(a, b), &value| (a.min(value), b.max(value)));
        let is_unique = self.distinct() >= (self.values.len() * 99 / 100).max(FEWEST_ROWS as usize);
        self.values.iter().all(|value| value.fract() == 0.0)
            && (is_unique && most - least < 2.0 * input_rows as f64 || self.steps_on())
    }
}

/// Each column that features come from and that may be a time, and whether its type says so.
fn time_candidates(recipe: &Recipe) -> Vec<(String, bool)> {
    let mut dated = Vec::new();
    for origin in recipe.origins() {
        if let Origin::Calendar { of, .. } = origin
            && !dated.contains(&of)
            && dated.len() < MOST_CANDIDATES
        {
            dated.push(of);
        }
    }
    dated
        .into_iter()
        .map(|name| (name, true))
        .chain(named_like(recipe, TIME_WORDS).into_iter().map(|name| (name, false)))
        .collect()
}

/// The features that are named like identifiers, but for those whose first rows show that they are codes, such as a zone's.
fn counter_candidates(kept: &KeptRows, recipe: &Recipe, worker: &Worker) -> Result<Vec<String>> {
    let named = named_like(recipe, IDENTIFIER_WORDS);
    if named.is_empty() || kept.found.rows < 16 * HEAD_ROWS {
        return Ok(named);
    }
    let (scan, _) =
        Scan::of_columns(&kept.table, recipe, kept.filter.clone(), &Vec::from_iter(named.iter().map(|name| &**name)))?;
    let mut heads = vec![Vec::new(); named.len()];
    for (part, numbers) in kept.parts.iter().filter(|(_, numbers)| numbers.start < HEAD_ROWS) {
        let mut first = numbers.start;
        scan.read(part, &mut |batch| {
            for (head, column) in heads.iter_mut().zip(batch.features) {
                if let Column::Numbers(values) = column {
                    head.extend((first..HEAD_ROWS).zip(values).filter(|(_, value)| !value.is_nan()));
                }
            }
            first += batch.rows as u64;
            if first < HEAD_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
    }
    let mut candidates = Vec::new();
    for (name, head) in named.into_iter().zip(heads) {
        let trail = Trail::through(&gather_in_order(head.into_iter(), worker)?, |_| true);
        candidates.extend((trail.distinct() >= trail.values.len() * 9 / 10 || trail.steps_on()).then_some(name));
    }
    Ok(candidates)
}

/// Whether a column of this name is looked at as a counter.
pub fn is_named_like_identifier(name: &str) -> bool {
    ends_in(name, IDENTIFIER_WORDS)
}

fn ends_in(name: &str, words: &str) -> bool {
    let last = last_word(name);
    words.as_bytes().split(|&byte| byte == b' ').any(|word| last.as_bytes().eq_ignore_ascii_case(word))
}

/// The features that are input columns of numbers, and whose name ends in one of these words.
fn named_like(recipe: &Recipe, words: &str) -> Vec<String> {
    let numbers = recipe
        .features()
        .iter()
        .zip(recipe.origins())
        .filter(|(feature, origin)| matches!(origin, Origin::Numbers) && ends_in(&feature.name, words));
    numbers.take(MOST_CANDIDATES).map(|(feature, _)| feature.name.clone()).collect()
}

/// `Id` of `PassengerId`, `ID` of `userID`, and `no` of `order no.`.
fn last_word(name: &str) -> &str {
    let word = name
        .split(|letter: char| !letter.is_alphanumeric() && letter != '#')
        .rfind(|word| !word.is_empty())
        .unwrap_or("");
    let mut pairs = word.chars().zip(word.char_indices().skip(1));
    let hump = pairs.by_ref().filter(|(before, (_, letter))| before.is_lowercase() && letter.is_uppercase()).last();
    &word[hump.map_or(0, |(_, (at, _))| at)..]
}

enum Values {
    Numbers(Vec<f64>),
    /// Of text; all ones where it is missing.
    Hashes(Vec<u64>),
}

impl Values {
    fn of(column: Column) -> Self {
        match column {
            Column::Numbers(numbers) => Self::Numbers(numbers),
            Column::Categories { codes, values } => {
                let hash = |text: &String| hash_text(text);
                Self::Hashes(codes.iter().map(|&code| values.get(code as usize).map_or(u64::MAX, hash)).collect())
            }
        }
    }

    fn append(&mut self, more: Self) {
        match (self, more) {
            (Self::Numbers(all), Self::Numbers(more)) => all.extend(more),
            (Self::Hashes(all), Self::Hashes(more)) => all.extend(more),
            _ => unreachable!("a column has one kind"),
        }
    }
}

/// The named columns' values in this rank's kept rows.
fn read(kept: &KeptRows, recipe: &Recipe, names: &[&str], worker: &Worker) -> Result<Vec<Values>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let (scan, are_text) = Scan::of_columns(&kept.table, recipe, kept.filter.clone(), names)?;
    let empty = || -> Vec<Values> {
        are_text
            .iter()
            .map(|&is_text| if is_text { Values::Hashes(Vec::new()) } else { Values::Numbers(Vec::new()) })
            .collect()
    };
    let rows = kept.parts.iter().map(|(_, numbers)| numbers.end - numbers.start).sum();
    worker.superstep("count", Cost::of(rows, names.len(), 8 * names.len()), || {
        let by_part = kept.parts.par_iter().map(|(part, numbers)| {
            let (mut columns, mut read) = (empty(), 0);
            read_part(&scan, part, worker, &mut |batch| {
                read += batch.rows as u64;
                columns.iter_mut().zip(batch.features).for_each(|(all, more)| all.append(Values::of(more)));
                Ok(())
            })?;
            if read == numbers.end - numbers.start { Ok(columns) } else { Err(crate::rows::changed()) }
        });
        Ok(by_part.collect::<Result<Vec<_>>>()?.into_iter().fold(empty(), |mut all, more| {
            all.iter_mut().zip(more).for_each(|(all, more)| all.append(more));
            all
        }))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_names_last_word_is_found_in_any_style() {
        let names = ["PassengerId", "userID", "order no.", "ID", "paid", "row_id", "#", ""];
        assert_eq!(names.map(super::last_word), ["Id", "ID", "no", "ID", "paid", "id", "#", ""]);
    }
}

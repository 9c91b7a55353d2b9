//! One schema over files that drift: which columns are the same, what type each has, and how its text is to be read.

mod habits;
mod kind;
pub(crate) mod style;

use std::collections::HashSet;

use paceline_message::Message;

use self::kind::{doubt, kind, structural_flaw};
use self::style::{Clues, Habit, ambiguity, decimal, order};
use crate::cell::Style;
use crate::cell::stamp::Stamp;
use crate::conventions::Conventions;
use crate::format::Shard;
use crate::names::{Names, fold};
use crate::sketch::{Carrier, Example, Sketch};
use crate::values::Kind;

pub(crate) struct Schema {
    pub(crate) names: Names,
    pub(crate) columns: Vec<TableColumn>,
}

pub(crate) struct TableColumn {
    /// Where each shard holds it.
    pub(crate) places: Vec<Option<Place>>,
    /// `None` where every value is missing.
    pub(crate) kind: Result<Option<Kind>, Flaw>,
    pub(crate) carrier: Carrier,
    /// A saved row index or the like, which is a feature only if asked for.
    pub(crate) incidental: bool,
    pub(crate) doubt: Option<Doubt>,
    /// What a model that learns from it has to remember.
    pub(crate) conventions: Conventions,
    /// The levels of an ordered category, from the least, unless they are numbers that ascend.
    pub(crate) ordered: Result<Option<Vec<String>>, Flaw>,
    /// The Arrow type that every shard stores it as, if there is one.
    pub(crate) stored_type: Option<String>,
    /// The first `NA` in a text file, or the first of its kin beside empty cells, and its shard.
    pub(crate) ambiguous: Option<(usize, Example)>,
    /// Whether some whole number has zeros in front.
    pub(crate) has_padding: bool,
    /// Whether it holds exactly two distinct numbers.
    pub(crate) has_two_numbers: bool,
}

/// A column in one shard, and the style of its text there.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) position: usize,
    /// As far as the table tells, by the file's other columns too.
    pub(crate) inferred: Style,
    /// What the column's own cells show: in this shard, or else in the others.
    pub(crate) proven: Style,
}

/// Why a column's type may not be the one that was meant. It becomes a warning if the column is learned from.
pub(crate) enum Doubt {
    /// Every number could stand for a time, as this one does.
    Stamps(Stamp, String),
    /// Numbers of several digits have leading zeros, as postal codes do.
    Padded,
    /// The format says text, but most values are numbers. It holds the first that is not.
    Numbers(Option<String>),
}

/// Why a column has no type. It becomes an error only if the column is used.
pub(crate) struct Flaw {
    pub(crate) shard: usize,
    pub(crate) row: Option<u64>,
    pub(crate) problem: Message,
    pub(crate) readable_as_text: bool,
}

/// A column in one shard.
struct Member<'a> {
    shard: usize,
    position: usize,
    sketch: &'a Sketch,
}

impl Schema {
    pub(crate) fn over(shards: &[Shard]) -> Self {
        let distinct_by_case = distinct_by_case(shards);
        let mut names = Names::default();
        let mut members: Vec<Vec<Member>> = Vec::new();
        for (shard, columns) in shards.iter().map(|shard| &shard.columns).enumerate() {
            for (position, column) in columns.iter().enumerate() {
                let known = match !distinct_by_case.is_empty() && distinct_by_case.contains(&fold(&column.name)) {
                    true => names.find_exact(&column.name),
                    false => names.find(&column.name),
                };
                let index = known.unwrap_or_else(|| names.push(&column.name));
                members.resize_with(names.all().len(), || Vec::with_capacity(1));
                members[index].push(Member { shard, position, sketch: &column.sketch });
            }
        }
        let habits: Vec<Habit> = shards.iter().map(Habit::of).collect();
        let columns = members.iter().map(|members| TableColumn::settle(members, shards, &habits)).collect();
        Self { names, columns }
    }
}

/// The names that some file holds in two cases, such as `x` and `X`. Only their exact spellings match.
fn distinct_by_case(shards: &[Shard]) -> HashSet<String> {
    let mut distinct = HashSet::new();
    for shard in shards {
        let spellings: HashSet<&str> = shard.columns.iter().map(|column| column.name.trim()).collect();
        let mut seen = HashSet::new();
        distinct.extend(spellings.into_iter().map(fold).filter(|name| !seen.insert(name.clone())));
    }
    distinct
}

impl TableColumn {
    fn settle(members: &[Member], shards: &[Shard], habits: &[Habit]) -> Self {
        let anywhere = Clues::of(members.iter().map(|member| member.sketch));
        let mut places = vec![None; shards.len()];
        for member in members {
            let here = Clues::of([member.sketch]);
            let inferred =
                Style { decimal: decimal(here, anywhere, habits[member.shard]), order: order(here, anywhere) };
            let proven = Style { decimal: here.mark().or(anywhere.mark()), ..inferred };
            places[member.shard] = Some(Place { position: member.position, inferred, proven });
        }
        let style = |member: &Member| places[member.shard].map(|place| place.inferred).unwrap_or_default();
        let kind = structural_flaw(members).map_or_else(|| kind(members), Err).and_then(|kind| {
            members.iter().find_map(|member| ambiguity(member, kind?, style(member))).map_or(Ok(kind), Err)
        });
        let carrier = members.iter().map(|member| member.sketch.carrier).max().unwrap_or_default();
        let incidental = members.iter().all(|member| shards[member.shard].columns[member.position].incidental);
        let doubt = kind.as_ref().ok().and_then(|kind| doubt(members, (*kind)?));
        let conventions = habits::conventions(members, shards, &kind, style);
        let has_empty = members.iter().any(|member| member.sketch.has_empty);
        let is_doubtful = |word: &&Example| has_empty || word.cell == "NA";
        let mut types = members.iter().map(|member| &member.sketch.stored_type);
        let numbers: HashSet<&String> = members.iter().flat_map(|member| &member.sketch.few_numbers).collect();
        Self {
            conventions,
            ordered: habits::ordered(members),
            stored_type: types.next().filter(|first| types.all(|other| other == *first)).cloned().flatten(),
            ambiguous: members
                .iter()
                .find_map(|member| Some((member.shard, member.sketch.ambiguous.iter().find(is_doubtful)?.clone()))),
            has_padding: members.iter().any(|member| member.sketch.has_padding),
            has_two_numbers: numbers.len() == 2,
            places,
            kind,
            carrier,
            incidental,
            doubt,
        }
    }
}

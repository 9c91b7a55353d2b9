//! What a column's files show about how it is written, as a model has to remember it.

use std::collections::BTreeSet;

use super::{Flaw, Member};
use crate::cell::Style;
use crate::cell::number::Decimal;
use crate::cell::time::SpelledOffset;
use crate::conventions::{Conventions, Mark, is_within};
use crate::format::Shard;
use crate::sketch::{Carrier, Class, Clue, Declared, Sketch};
use crate::values::Kind;
use crate::zone::Zone;

/// Whatever a program would write anyway is left out, so that a table gives the same model in every format.
pub(super) fn conventions(
    members: &[Member],
    shards: &[Shard],
    kind: &Result<Option<Kind>, Flaw>,
    style: impl Fn(&Member) -> Style,
) -> Conventions {
    let filled = || members.iter().filter(|member| member.sketch.present() > 0);
    let any = |holds: &dyn Fn(&Sketch) -> bool| members.iter().any(|member| holds(member.sketch));
    let in_text = || filled().filter(|member| member.sketch.stored_type.is_none());
    let mut conventions = Conventions {
        verbatim: any(&|sketch| sketch.has_codes || sketch.count(Class::Word) + sketch.count(Class::Dressed) > 0),
        ..Conventions::default()
    };
    match kind {
        Ok(None) => conventions.empty = true,
        Ok(Some(Kind::Number)) => {
            let mark = agreed(in_text().map(|member| style(member).decimal));
            let thousands = if mark == Some(Decimal::Point) { Clue::CommaOrThousands } else { Clue::PointOrThousands };
            conventions.grouped =
                mark.is_some() && any(&|sketch| sketch.has_groups || sketch.clue(thousands).is_some());
            let has_semicolons = in_text().any(|member| shards[member.shard].separator() == Some(b';'));
            conventions.decimal = match mark {
                Some(Decimal::Comma) => Some(Mark::Comma),
                Some(Decimal::Point) if conventions.grouped || (has_semicolons && any(&Sketch::has_fractions)) => {
                    Some(Mark::Point)
                }
                _ => None,
            };
            conventions.float32 = filled().all(|member| member.sketch.stored_type.as_deref() == Some("Float32"));
            conventions.integer = filled().all(|member| member.sketch.carrier == Carrier::Integer);
        }
        Ok(Some(Kind::Date | Kind::Timestamp)) => {
            conventions.order = agreed(in_text().map(|member| style(member).order));
            (conventions.zone, conventions.offsets) = zone(filled().map(|member| member.sketch));
        }
        // A column has one way to say that a value is missing. Where that is the empty cell, `NA` is a value.
        Ok(Some(Kind::Text)) => {
            let words = members.iter().flat_map(|member| &member.sketch.ambiguous).map(|word| word.cell.clone());
            let words = words.collect::<BTreeSet<_>>().into_iter().collect();
            if any(&|sketch| sketch.has_empty) {
                conventions.values = words;
            } else if in_text().count() == filled().count() {
                conventions.blanks = words;
            }
        }
        _ => {}
    }
    conventions
}

fn agreed<T: PartialEq>(each: impl Iterator<Item = Option<T>>) -> Option<T> {
    let mut known = each.flatten();
    known.next().filter(|first| known.all(|other| other == *first))
}

/// The one zone of some times, or else their several offsets. Times in several named zones have neither.
fn zone<'a>(sketches: impl Iterator<Item = &'a Sketch>) -> (Option<String>, Vec<String>) {
    let (mut names, mut offsets) = (BTreeSet::new(), BTreeSet::new());
    for sketch in sketches {
        offsets.extend(sketch.offsets.iter().copied());
        match sketch.zone.as_deref().and_then(Zone::parse) {
            Some(Zone::Fixed(offset)) => drop(offsets.insert(offset)),
            Some(named) => drop(names.insert(named.to_string())),
            None => {}
        }
    }
    match (names.len(), offsets.len()) {
        (1, _) => (names.pop_first(), Vec::new()),
        (0, 1) => (offsets.first().map(|&offset| Zone::Fixed(offset).to_string()), Vec::new()),
        (0, _) => (None, offsets.into_iter().map(|offset| SpelledOffset(offset).to_string()).collect()),
        _ => (None, Vec::new()),
    }
}

/// The levels of a category that every file declares as ordered. A file may lack some of them.
pub(super) fn ordered(members: &[Member]) -> Result<Option<Vec<String>>, Flaw> {
    let filled = members.iter().filter(|member| member.sketch.present() > 0);
    let orders: Option<Vec<_>> = filled.map(|member| Some((member.shard, member.sketch.ordered.as_ref()?))).collect();
    let orders = orders.unwrap_or_default();
    let Some(&(_, longest)) = orders.iter().max_by_key(|(_, levels)| levels.len()) else { return Ok(None) };
    let numbers = |levels: &[String]| levels.iter().map(|level| level.parse().ok()).collect::<Option<Vec<f64>>>();
    let are_numbers = members.iter().all(|member| member.sketch.declared != Declared::Text);
    if are_numbers && orders.iter().all(|(_, levels)| numbers(levels).is_some_and(|numbers| numbers.is_sorted())) {
        return Ok(None);
    }
    match orders.iter().find(|(_, levels)| !is_within(levels, longest)) {
        None => Ok(Some(longest.clone())),
        Some(&(shard, _)) => {
            let problem = "its ordered categories are not those of the other parts; declare the same in all".into();
            Err(Flaw { shard, row: None, problem, readable_as_text: true })
        }
    }
}

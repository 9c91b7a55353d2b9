//! Which type a column has, from the sketches of all its files.

use super::{Doubt, Flaw, Member};
use crate::error::Quoted;
use crate::sketch::{Class, Declared, Example};
use crate::values::Kind;

/// A column that opens with this many numbers or dates has changed type if words follow, however many.
const TYPE_SETTING_ROWS: u64 = 1000;

pub(super) fn structural_flaw(members: &[Member]) -> Option<Flaw> {
    let flaw = |shard, problem: String| Flaw { shard, row: None, problem: problem.into(), readable_as_text: false };
    let repeated = members.windows(2).find(|pair| pair[0].shard == pair[1].shard);
    repeated.map(|pair| flaw(pair[0].shard, "two columns have this name; rename one".into())).or_else(|| {
        members.iter().find_map(|member| match &member.sketch.declared {
            Declared::Unsupported(what) => Some(flaw(member.shard, format!("{what} cannot be used; flatten them"))),
            _ => None,
        })
    })
}

pub(super) fn kind(members: &[Member]) -> Result<Option<Kind>, Flaw> {
    let filled: Vec<&Member> = members.iter().filter(|member| member.sketch.present() > 0).collect();
    let count = |class| filled.iter().map(|member| member.sketch.count(class)).sum::<u64>();
    let [numbers, booleans, times, dressed, words] =
        [Class::Number, Class::Boolean, Class::Time, Class::Dressed, Class::Word].map(count);
    let total = numbers + booleans + times + dressed + words;
    // A format that has numbers and chose text meant text. Dates are another matter: many writers store them as text.
    let is_declared_text = filled.iter().all(|member| member.sketch.declared == Declared::Text);
    let mixes_booleans =
        filled.iter().any(|member| member.sketch.count(Class::Number).min(member.sketch.count(Class::Boolean)) > 0);
    match total {
        _ if filled.is_empty() => return Ok(None),
        0 => return Ok(Some(Kind::Text)),
        _ if times == total && filled.iter().any(|member| member.sketch.has_clock) => return Ok(Some(Kind::Timestamp)),
        _ if times == total => return Ok(Some(Kind::Date)),
        _ if is_declared_text && times * 2 < total => return Ok(Some(Kind::Text)),
        _ if booleans == total => return Ok(Some(Kind::Boolean)),
        _ if numbers + booleans == total && !mixes_booleans => return Ok(Some(Kind::Number)),
        _ => {}
    }
    let typed = filled.iter().find_map(|member| match member.sketch.declared {
        Declared::Typed(kind) => Some(kind),
        _ => None,
    });
    let changes_type = filled.iter().any(|member| member.sketch.lead >= TYPE_SETTING_ROWS);
    let varies = |class| {
        let mut firsts = filled.iter().filter_map(|member| member.sketch.first(class)).map(|first| &first.cell);
        filled.iter().any(|member| member.sketch.varies(class)) || firsts.next().is_some_and(|a| firsts.any(|b| a != b))
    };
    // One word among numbers marks the missing ones, however often it comes.
    let has_one_word = words > 0 && !varies(Class::Word) && (varies(Class::Number) || varies(Class::Time));
    let (usual, plural) = match typed {
        None if (numbers + times + dressed) * 2 < total
            && !changes_type
            && !has_one_word
            && !are_measurements(members) =>
        {
            return Ok(Some(Kind::Text));
        }
        Some(Kind::Boolean) => (Class::Boolean, "booleans"),
        Some(Kind::Date | Kind::Timestamp) => (Class::Time, "dates"),
        None if times > numbers => (Class::Time, "dates"),
        _ => (Class::Number, "numbers"),
    };
    Err(stray(&filled, usual, plural, count(usual)))
}

/// Whether the numbers or dates take many more values than the words do, as when `ND` and `<0.1` stand among readings.
fn are_measurements(members: &[Member]) -> bool {
    let distinct = |at: usize| members.iter().fold(0, |all, member| all | member.sketch.variety[at]).count_ones();
    let (values, words) = (distinct(0), distinct(1));
    let has_fractions = members.iter().any(|member| member.sketch.has_fractions());
    (values >= 12 && values > 3 * words) || (has_fractions && values >= 4 && values > words && words <= 8)
}

pub(super) fn doubt(members: &[Member], kind: Kind) -> Option<Doubt> {
    let sketches = || members.iter().map(|member| member.sketch).filter(|sketch| sketch.present() > 0);
    let first = |class| sketches().find_map(|sketch| Some(sketch.first(class)?.cell.clone()));
    match kind {
        Kind::Number => {
            let example = first(Class::Number)?;
            let stamp = sketches().next()?.stamp().filter(|&stamp| sketches().all(|own| own.stamp() == Some(stamp)));
            // Months, hours and days of the year are padded too, but have fewer digits.
            let is_padded = example.len() >= 4 && sketches().any(|sketch| sketch.has_padding);
            stamp.map(|stamp| Doubt::Stamps(stamp, example)).or(is_padded.then_some(Doubt::Padded))
        }
        Kind::Text if sketches().all(|sketch| sketch.declared == Declared::Text) => {
            let numbers: u64 = sketches().map(|sketch| sketch.count(Class::Number)).sum();
            let seen: u64 = sketches().map(|sketch| sketch.present() - sketch.assumed).sum();
            let stray = first(Class::Word).or_else(|| first(Class::Dressed));
            // Whole numbers alone are codes, which is why they were stored as text.
            let has_fractions = sketches().any(|sketch| sketch.has_fractions());
            let are_most = numbers * 2 > seen || (numbers > 0 && are_measurements(members));
            (are_most && (stray.is_some() || has_fractions)).then_some(Doubt::Numbers(stray))
        }
        _ => None,
    }
}

/// The first value that is not of the column's usual class.
fn stray(members: &[&Member], usual: Class, plural: &str, usual_count: u64) -> Flaw {
    let others = [Class::Word, Class::Dressed, Class::Time, Class::Number, Class::Boolean];
    let others = others.into_iter().filter(|class| *class != usual);
    let odd = members.iter().find(|member| others.clone().any(|class| member.sketch.count(class) > 0));
    let odd = odd.unwrap_or(&members[0]);
    let example = others.filter_map(|class| odd.sketch.first(class)).min_by_key(|example| example.row);
    let problem = match example {
        Some(Example { cell, .. }) if usual_count == 0 => {
            format!("{} is not a plain number or timestamp; remove the unit, symbol or zone name", Quoted(cell))
        }
        Some(Example { cell, .. }) => format!("{} stands among {plural}; correct or empty the cell", Quoted(cell)),
        None => format!("other files hold {plural} here and this one does not; store one type in all"),
    };
    Flaw { shard: odd.shard, row: example.map(|example| example.row), problem: problem.into(), readable_as_text: true }
}

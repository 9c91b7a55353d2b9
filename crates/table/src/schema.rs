//! One schema over files that drift: which columns are the same, what type each has, and how its text is to be read.

use std::collections::HashSet;

use paceline_message::{Message, message, option};

use crate::cell::Style;
use crate::cell::number::Decimal;
use crate::cell::stamp::Stamp;
use crate::cell::time::Order;
use crate::error::Quoted;
use crate::format::Shard;
use crate::names::{Names, fold};
use crate::sketch::{Carrier, Class, Clue, Declared, Example, Sketch};
use crate::values::Kind;

/// A column that opens with this many numbers or dates has changed type if words follow, however many.
const TYPE_SETTING_ROWS: u64 = 1000;

pub(crate) struct Schema {
    pub(crate) names: Names,
    pub(crate) columns: Vec<TableColumn>,
}

pub(crate) struct TableColumn {
    /// For each shard, its position there and the style of its text.
    pub(crate) places: Vec<Option<(usize, Style)>>,
    /// `None` where every value is missing.
    pub(crate) kind: Result<Option<Kind>, Flaw>,
    pub(crate) carrier: Carrier,
    /// A saved row index or the like, which is a feature only if asked for.
    pub(crate) incidental: bool,
    pub(crate) doubt: Option<Doubt>,
}

/// Why a column's type may not be the one that was meant. It becomes a warning if the column is learned from.
pub(crate) enum Doubt {
    /// Every number could stand for a time, as this one does.
    Stamps(Stamp, String),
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
                let known = match distinct_by_case.contains(&fold(&column.name)) {
                    true => names.find_exact(&column.name),
                    false => names.find(&column.name),
                };
                let index = known.unwrap_or_else(|| names.push(&column.name));
                members.resize_with(names.all().len(), Vec::new);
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
            let style = Style { decimal: decimal(here, anywhere, habits[member.shard]), order: order(here, anywhere) };
            places[member.shard] = Some((member.position, style));
        }
        let kind = structural_flaw(members).map_or_else(|| kind(members), Err).and_then(|kind| {
            let style = |member: &Member| places[member.shard].map(|(_, style)| style).unwrap_or_default();
            members.iter().find_map(|member| ambiguity(member, kind?, style(member))).map_or(Ok(kind), Err)
        });
        let carrier = members.iter().map(|member| member.sketch.carrier).max().unwrap_or_default();
        let incidental = members.iter().all(|member| shards[member.shard].columns[member.position].incidental);
        let doubt = kind.as_ref().ok().and_then(|kind| doubt(members, (*kind)?));
        Self { places, kind, carrier, incidental, doubt }
    }
}

fn structural_flaw(members: &[Member]) -> Option<Flaw> {
    let flaw = |shard, problem: String| Flaw { shard, row: None, problem: problem.into(), readable_as_text: false };
    let repeated = members.windows(2).find(|pair| pair[0].shard == pair[1].shard);
    repeated.map(|pair| flaw(pair[0].shard, "two columns have this name; rename one".into())).or_else(|| {
        members.iter().find_map(|member| match &member.sketch.declared {
            Declared::Unsupported(what) => Some(flaw(member.shard, format!("{what} cannot be used; flatten them"))),
            _ => None,
        })
    })
}

fn kind(members: &[Member]) -> Result<Option<Kind>, Flaw> {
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
        None if (numbers + times + dressed) * 2 < total && !changes_type && !has_one_word => {
            return Ok(Some(Kind::Text));
        }
        Some(Kind::Boolean) => (Class::Boolean, "booleans"),
        Some(Kind::Date | Kind::Timestamp) => (Class::Time, "dates"),
        None if times > numbers => (Class::Time, "dates"),
        _ => (Class::Number, "numbers"),
    };
    Err(stray(&filled, usual, plural, count(usual)))
}

fn doubt(members: &[Member], kind: Kind) -> Option<Doubt> {
    let sketches = || members.iter().map(|member| member.sketch).filter(|sketch| sketch.present() > 0);
    let first = |class| sketches().find_map(|sketch| Some(sketch.first(class)?.cell.clone()));
    match kind {
        Kind::Number => {
            let stamp = sketches().next()?.stamp()?;
            sketches()
                .all(|sketch| sketch.stamp() == Some(stamp))
                .then_some(Doubt::Stamps(stamp, first(Class::Number)?))
        }
        Kind::Text if sketches().all(|sketch| sketch.declared == Declared::Text) => {
            let numbers: u64 = sketches().map(|sketch| sketch.count(Class::Number)).sum();
            let seen: u64 = sketches().map(|sketch| sketch.present() - sketch.assumed).sum();
            let stray = first(Class::Word).or_else(|| first(Class::Dressed));
            // Whole numbers alone are codes, which is why they were stored as text.
            let has_fractions = sketches().any(|sketch| sketch.carrier == Carrier::Float);
            (numbers * 2 > seen && (stray.is_some() || has_fractions)).then_some(Doubt::Numbers(stray))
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

fn ambiguity(member: &Member, kind: Kind, style: Style) -> Option<Flaw> {
    let clue = |clue| member.sketch.clue(clue);
    let (one, other, either, conflict, doubt, remedy) = match kind {
        Kind::Number if style.decimal.is_none() => (
            clue(Clue::DecimalPoint),
            clue(Clue::DecimalComma),
            clue(Clue::CommaOrThousands).or(clue(Clue::PointOrThousands)),
            "use different decimal marks",
            "may have a decimal mark or a thousands separator",
            "save the numbers with a decimal point, commas between cells and no thousands separators".into(),
        ),
        Kind::Date | Kind::Timestamp if style.order.is_none() => (
            clue(Clue::DayFirst),
            clue(Clue::MonthFirst),
            clue(Clue::DayOrMonthFirst),
            "put day and month in different orders",
            "may have the day or the month first",
            message!("write dates as YYYY-MM-DD, or state the order with strptime() in ", option("derive")),
        ),
        _ => return None,
    };
    let (row, problem) = match (one, other, either) {
        (Some(a), Some(b), _) => {
            let (early, late) = if a.row < b.row { (a, b) } else { (b, a) };
            (late.row, format!("{} and the earlier {} {conflict}; ", Quoted(&late.cell), Quoted(&early.cell)))
        }
        (_, _, Some(example)) => (example.row, format!("{} {doubt}; ", Quoted(&example.cell))),
        _ => return None,
    };
    Some(Flaw { shard: member.shard, row: Some(row), problem: message!(problem, remedy), readable_as_text: true })
}

/// The clues that some of a group of cells gave.
#[derive(Clone, Copy)]
struct Clues(u8);

impl Clues {
    fn of<'a>(sketches: impl IntoIterator<Item = &'a Sketch>) -> Self {
        use Clue::*;
        let all = [DecimalPoint, DecimalComma, CommaOrThousands, DayFirst, MonthFirst];
        let given = sketches.into_iter().flat_map(|sketch| all.into_iter().filter(|&clue| sketch.clue(clue).is_some()));
        Self(given.fold(0, |bits, clue| bits | 1 << clue as u8))
    }

    fn has(self, clue: Clue) -> bool {
        self.0 >> clue as u8 & 1 == 1
    }

    fn marks(self) -> (bool, bool) {
        (self.has(Clue::DecimalPoint), self.has(Clue::DecimalComma))
    }
}

/// How a file writes its other numbers.
#[derive(Clone, Copy)]
struct Habit {
    clues: Clues,
    separator: Option<u8>,
}

impl Habit {
    fn of(shard: &Shard) -> Self {
        let sketches = shard.columns.iter().map(|column| &column.sketch);
        Self {
            clues: Clues::of(sketches.filter(|sketch| sketch.count(Class::Word) == 0)),
            separator: shard.separator(),
        }
    }
}

/// The decimal mark of each column of a lone file of measurements, where words among numbers mark the failed ones.
pub(crate) fn decimal_marks(sketches: &[Sketch], separator: u8) -> Vec<Option<Decimal>> {
    let habit = Habit { clues: Clues::of(sketches), separator: Some(separator) };
    sketches.iter().map(|sketch| Clues::of([sketch])).map(|here| decimal(here, here, habit)).collect()
}

/// The column's own cells decide; failing that the file's other columns, and then the same column in other files.
fn decimal(here: Clues, anywhere: Clues, habit: Habit) -> Option<Decimal> {
    match (here.marks(), habit.clues.marks(), anywhere.marks()) {
        ((true, true), ..) => None,
        ((true, _), ..) => Some(Decimal::Point),
        ((_, true), ..) => Some(Decimal::Comma),
        (_, (true, false), _) | (_, (false, false), (true, false)) => Some(Decimal::Point),
        // Between commas, a quoted `1,5` may be a list, which says nothing about other columns.
        (_, (false, true), _) if habit.separator != Some(b',') => Some(Decimal::Comma),
        (_, (false, _), (false, true)) => Some(Decimal::Comma),
        (_, (false, true), _) | (_, (false, false), (true, true)) => None,
        // Semicolons are the mark of a locale in which `1.234` is over a thousand.
        _ if here.has(Clue::CommaOrThousands) || habit.separator == Some(b';') => None,
        _ => Some(Decimal::Point),
    }
}

/// Other files count, so that cutting a file in pieces does not change its meaning. Other columns do not.
fn order(here: Clues, anywhere: Clues) -> Option<Order> {
    let orders = |clues: Clues| (clues.has(Clue::DayFirst), clues.has(Clue::MonthFirst));
    match (orders(here), orders(anywhere)) {
        ((true, false), _) | ((false, false), (true, false)) => Some(Order::DayFirst),
        ((false, true), _) | ((false, false), (false, true)) => Some(Order::MonthFirst),
        _ => None,
    }
}

//! Which decimal mark a column's text has, and whether its dates put the day or the month first.

use paceline_message::{message, option};

use super::{Flaw, Member};
use crate::cell::Style;
use crate::cell::number::Decimal;
use crate::cell::time::Order;
use crate::error::Quoted;
use crate::format::Shard;
use crate::sketch::{Class, Clue, Sketch};
use crate::values::Kind;

pub(super) fn ambiguity(member: &Member, kind: Kind, style: Style) -> Option<Flaw> {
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
pub(super) struct Clues(u8);

impl Clues {
    pub(super) fn of<'a>(sketches: impl IntoIterator<Item = &'a Sketch>) -> Self {
        use Clue::*;
        let all = [DecimalPoint, DecimalComma, CommaOrThousands, DayFirst, MonthFirst];
        let given = sketches.into_iter().flat_map(|sketch| all.into_iter().filter(|&clue| sketch.clue(clue).is_some()));
        Self(given.fold(0, |bits, clue| bits | 1 << clue as u8))
    }

    fn has(self, clue: Clue) -> bool {
        self.0 >> clue as u8 & 1 == 1
    }

    /// The one decimal mark that they show.
    pub(super) fn mark(self) -> Option<Decimal> {
        match self.marks() {
            (true, false) => Some(Decimal::Point),
            (false, true) => Some(Decimal::Comma),
            _ => None,
        }
    }

    fn marks(self) -> (bool, bool) {
        (self.has(Clue::DecimalPoint), self.has(Clue::DecimalComma))
    }
}

/// How a file writes its other numbers.
#[derive(Clone, Copy)]
pub(super) struct Habit {
    clues: Clues,
    separator: Option<u8>,
}

impl Habit {
    pub(super) fn of(shard: &Shard) -> Self {
        let sketches = shard.columns.iter().map(|column| &*column.sketch);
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
pub(super) fn decimal(here: Clues, anywhere: Clues, habit: Habit) -> Option<Decimal> {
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
pub(super) fn order(here: Clues, anywhere: Clues) -> Option<Order> {
    let orders = |clues: Clues| (clues.has(Clue::DayFirst), clues.has(Clue::MonthFirst));
    match (orders(here), orders(anywhere)) {
        ((true, false), _) | ((false, false), (true, false)) => Some(Order::DayFirst),
        ((false, true), _) | ((false, false), (false, true)) => Some(Order::MonthFirst),
        _ => None,
    }
}

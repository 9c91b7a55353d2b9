//! What one cell of text means. Cells arrive trimmed.

pub(crate) mod number;
pub(crate) mod time;

/// The conventions of one column of one file. Where one is unknown, a cell that depends on it is refused.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Style {
    pub(crate) decimal: Option<number::Decimal>,
    pub(crate) order: Option<time::Order>,
}

/// Missing in a column of any type.
#[inline]
pub(crate) fn is_missing(cell: &str) -> bool {
    matches!(
        cell,
        "" | "NA" | "N/A" | "n/a" | "#N/A" | "<NA>" | "NULL" | "null" | "NaN" | "nan" | "NaT" | "\\N" | "-nan"
    )
}

/// Missing among numbers and dates, but an ordinary value among words: `None` is a kind of masonry veneer.
pub(crate) fn is_gap(cell: &str) -> bool {
    const GAPS: [&str; 15] = [
        "-", "--", "\u{2013}", "\u{2014}", "?", ".", "..", "na", "n/a", "n.a.", "nan", "null", "(null)", "none", "nil",
    ];
    GAPS.iter().any(|gap| cell.eq_ignore_ascii_case(gap))
}

pub(crate) fn boolean(cell: &str) -> Option<bool> {
    [false, true].into_iter().find(|&value| cell.eq_ignore_ascii_case(spell_boolean(value)))
}

pub(crate) fn spell_boolean(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}

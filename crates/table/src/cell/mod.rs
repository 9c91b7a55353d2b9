//! What one cell of text means. Cells arrive trimmed.

pub(crate) mod number;
pub(crate) mod stamp;
pub(crate) mod time;

pub(crate) use paceline_files::{is_gap, is_missing};

/// The conventions of one column of one file. Where one is unknown, a cell that depends on it is refused.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Style {
    pub(crate) decimal: Option<number::Decimal>,
    pub(crate) order: Option<time::Order>,
}

pub(crate) fn boolean(cell: &str) -> Option<bool> {
    [false, true].into_iter().find(|&value| cell.eq_ignore_ascii_case(spell_boolean(value)))
}

pub(crate) fn spell_boolean(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}

/// Whether a row's first cell labels it as the sum of the others.
pub(crate) fn is_total(cell: &str) -> bool {
    let label = cell.strip_suffix(':').unwrap_or(cell);
    ["total", "totals", "grand total", "sum"].iter().any(|total| label.eq_ignore_ascii_case(total))
}

/// What is wrong with a last row that has such a label.
pub(crate) fn total_problem(label: &str) -> String {
    format!("the last row is labelled {} and would be read as data; delete it", crate::error::Quoted(label))
}

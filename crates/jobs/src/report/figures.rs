//! Numbers as people read them, on a page and in a terminal.

/// Five significant digits.
pub fn figure(value: f64) -> String {
    match value.abs() {
        size if size.is_nan() => "undefined".to_owned(),
        0.0 => "0".to_owned(),
        size if !(1e-4..1e12).contains(&size) => format!("{value:.4e}"),
        size => format!("{value:.*}", (4.0 - size.log10().floor()).max(0.0) as usize),
    }
}

/// Such as `1 row` and `12,345 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    let mut digits = count.to_string();
    for at in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
        digits.insert(at, ',');
    }
    format!("{digits} {noun}{}", if count == 1 { "" } else { "s" })
}

//! Numbers and names as messages and tables show them.

use std::fmt;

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

/// Up to five of someone's words for a message, each in backticks and cut short.
pub fn some_of(words: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let quoted: Vec<String> = words.into_iter().take(6).map(|word| format!("`{:.80}`", word.to_string())).collect();
    if quoted.len() > 5 { quoted[..5].join(", ") + " and more" } else { quoted.join(", ") }
}

/// The end of a message about a misspelt name.
pub fn suggestion<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    paceline_table::nearest(name, known).map_or_else(String::new, |nearest| format!("; did you mean `{nearest}`?"))
}

//! The ways in which people spell one number, one word, or a missing value.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

/// The mark before the fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    /// `1,234.5`.
    Point,
    /// `1.234,5`.
    Comma,
}

/// The cell as a program would write it, if it is a number under this decimal mark.
pub fn plain_number(cell: &str, decimal: Decimal) -> Option<String> {
    let (mark, other) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let (sign, unsigned) = match cell.strip_prefix(['-', '\u{2212}']) {
        Some(rest) => ("-", rest),
        None => ("", cell.strip_prefix('+').unwrap_or(cell)),
    };
    if is_infinity(unsigned.as_bytes()) {
        return Some(format!("{sign}inf"));
    }
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).map_or((unsigned, None), |(m, e)| (m, Some(e)));
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    if !is_digits(fraction) || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    if !is_digits(whole) {
        let mut groups = whole.split([other, ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}']);
        let first = groups.next()?;
        let leads = (1..=3).contains(&first.len()) && is_digits(first) && !first.starts_with('0');
        if !leads || !groups.all(|group| group.len() == 3 && is_digits(group)) {
            return None;
        }
    }
    let mut plain = String::with_capacity(cell.len() + 1);
    plain.push_str(sign);
    plain.extend(whole.chars().filter(char::is_ascii_digit));
    if !fraction.is_empty() {
        plain.extend([".", fraction]);
    }
    if let Some(exponent) = exponent {
        exponent.parse::<i32>().ok()?;
        plain.extend(["e", exponent]);
    }
    Some(plain)
}

fn is_infinity(unsigned: &[u8]) -> bool {
    unsigned.eq_ignore_ascii_case(b"inf") || unsigned.eq_ignore_ascii_case(b"infinity")
}

/// Missing in a column of any type.
#[inline]
pub fn is_missing(cell: &str) -> bool {
    matches!(
        cell,
        "" | "NA" | "N/A" | "n/a" | "#N/A" | "<NA>" | "NULL" | "null" | "NaN" | "nan" | "NaT" | "\\N" | "-nan"
    )
}

/// Missing among numbers and dates, but an ordinary value among words: `None` is a kind of masonry veneer.
pub fn is_gap(cell: &str) -> bool {
    const GAPS: [&str; 15] = [
        "-", "--", "\u{2013}", "\u{2014}", "?", ".", "..", "na", "n/a", "n.a.", "nan", "null", "(null)", "none", "nil",
    ];
    GAPS.iter().any(|gap| cell.eq_ignore_ascii_case(gap))
}

/// What a word shares with those that differ from it only in letter case, spaces, a final full stop, or how Unicode
/// writes a letter. Single letters are codes, whose case is meant.
pub fn looks(word: &str) -> String {
    let composed: String = if word.is_ascii() { word.into() } else { word.nfkc().collect() };
    let bare = composed.strip_suffix('.').unwrap_or(&composed).split_whitespace().collect::<Vec<_>>().join(" ");
    if bare.chars().nth(1).is_some() { bare.to_lowercase() } else { bare }
}

/// The first two of some distinct words that have the same [`looks`], in a phrase for a message.
pub fn lookalikes<'a>(words: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let mut seen = HashMap::new();
    let (one, other) = words.into_iter().find_map(|word| Some((seen.insert(looks(word), word)?, word)))?;
    let how = if one.to_lowercase() == other.to_lowercase() {
        "letter case"
    } else {
        "spaces, a full stop or their Unicode form"
    };
    Some(format!("`{one:.80}` and `{other:.80}`, which differ only in {how}"))
}

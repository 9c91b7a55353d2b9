//! A number as a program prints it, with its unit. It is read whole or refused, and never cut short.

/// A printed number. A bare multiplier, as in `900k`, is already in the value.
#[derive(Debug, Clone, PartialEq)]
pub struct Quantity {
    /// In the unit.
    pub value: f64,
    /// As printed, and empty if there is none. A time in several parts is in `s`.
    pub unit: String,
}

const TIMES: [(&str, f64); 9] = [
    ("ps psec picosecond", 1e-12),
    ("ns nsec nanos nanosecond", 1e-9),
    ("us µs μs usec µsec μsec micros microsecond", 1e-6),
    ("ms msec millis millisec millisecond", 1e-3),
    ("s sec second", 1.0),
    ("min minute", 60.0),
    ("h hr hour", 3600.0),
    ("d day", 86_400.0),
    ("week", 604_800.0),
];
const MULTIPLIERS: [(&str, f64); 4] =
    [("k K thousand", 1e3), ("M million mn", 1e6), ("G billion bn", 1e9), ("T trillion", 1e12)];
const PREFIXES: [(&str, f64); 9] = [
    ("Ki ki kibi", 1024.0),
    ("Mi mebi", 1_048_576.0),
    ("Gi gibi", 1_073_741_824.0),
    ("Ti tebi", 1_099_511_627_776.0),
    ("kilo k K", 1e3),
    ("mega M", 1e6),
    ("giga G", 1e9),
    ("tera T", 1e12),
    ("peta P", 1e15),
];
/// What a prefix can stand before, each under its first name.
const STEMS: [&str; 9] = ["B byte", "bit b", "bps", "Bps", "flop", "op", "Hz", "W watt", "J joule"];

fn listed(table: &[(&str, f64)], word: &str) -> Option<f64> {
    table.iter().find(|(names, _)| names.split(' ').any(|name| name == word)).map(|(_, factor)| *factor)
}

/// Single letters keep their case, since `M` is no minute and `b` no byte.
fn is_spelled(name: &str, word: &str) -> bool {
    let is_exact = name.chars().count() == 1 || name.ends_with("ps");
    let lower = word.to_lowercase();
    name == word || (!is_exact && [Some(&*lower), lower.strip_suffix('s')].contains(&Some(&*name.to_lowercase())))
}

fn seconds_in(word: &str) -> Option<f64> {
    TIMES.iter().find(|(names, _)| names.split(' ').any(|name| is_spelled(name, word))).map(|(_, factor)| *factor)
}

/// One side of a unit's slash as a multiple of a base unit, if it is known.
fn known(word: &str) -> Option<(f64, &'static str)> {
    let stem = |word: &str| {
        let names = STEMS.iter().find(|names| names.split(' ').any(|name| is_spelled(name, word)))?;
        names.split(' ').next()
    };
    let prefixed = |(names, factor): &(&str, f64)| {
        Some((*factor, names.split(' ').find_map(|prefix| stem(word.strip_prefix(prefix)?))?))
    };
    (seconds_in(word).map(|factor| (factor, "s")))
        .or_else(|| (word == "%").then_some((1.0, "%")))
        .or_else(|| stem(word).map(|stem| (1.0, stem)))
        .or_else(|| listed(&MULTIPLIERS, word).or(listed(&PREFIXES[..4], word)).map(|factor| (factor, "")))
        .or_else(|| PREFIXES.iter().find_map(prefixed))
}

/// A unit as a multiple of its base. What is not known is its own base.
fn reduced(unit: &str) -> (f64, String) {
    let side = |word: &str| known(word).map_or((1.0, word.to_owned()), |(factor, base)| (factor, base.to_owned()));
    match unit.split_once('/').map(|(above, below)| (side(above), side(below))) {
        Some((above, below)) => (above.0 / below.0, format!("{}/{}", above.1, below.1)),
        None => side(unit),
    }
}

impl Quantity {
    /// The value in another unit, if the two measure the same thing. Zero is zero in any.
    pub fn expressed_in(&self, unit: &str) -> Option<f64> {
        let ((from, base), (to, other)) = (reduced(&self.unit), reduced(unit));
        match self.value {
            value if self.unit == unit || value == 0.0 || !value.is_finite() => Some(value),
            // Fifteen digits drop the error of the factors, so that 1.1 s is 1100 ms.
            value => format!("{:.14e}", value * from / to).parse().ok().filter(|_| base == other),
        }
    }

    /// Reads the start of a line's rest. `None` if no number begins there, and an error holds one that could be misread.
    pub fn read(text: &str) -> Option<Result<Self, String>> {
        let text = text.lines().next()?.replace('−', "-");
        let word: String = text.chars().take_while(|c| c.is_alphanumeric() || "+-".contains(*c)).collect();
        if let Some(value) = word.parse::<f64>().ok().filter(|_| !word.contains(|c: char| c.is_ascii_digit())) {
            return Some(Ok(Self { value, unit: String::new() }));
        }
        let (value, rest) = number(&text)?;
        let whole = clock(&text).or_else(|| duration(&text)).or_else(|| with_unit(value, rest));
        let whole = whole.filter(|(_, rest)| !goes_on(rest)).map(|(quantity, _)| quantity);
        Some(whole.ok_or_else(|| format!("{:.40}", text.trim())))
    }

    /// Reads a text that holds nothing but one number, and perhaps a unit that is known.
    pub fn alone(text: &str) -> Option<Result<Self, String>> {
        let text = text.trim();
        let is_part = |word: &str| number(word).is_some() || known(word.split('/').next().unwrap_or(word)).is_some();
        text.split_whitespace().skip(1).all(is_part).then(|| Self::read(text)).flatten().filter(|read| {
            // Several bare numbers are a row of a table.
            read.as_ref().is_ok_and(|read| !read.unit.is_empty())
                || text.split_whitespace().skip(1).all(|word| number(word).is_none())
        })
    }
}

fn digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// A decimal number, with an exponent as C or Fortran writes it.
fn number(text: &str) -> Option<(f64, &str)> {
    let sign = |at: usize| usize::from(text[at..].starts_with(['+', '-']));
    let mut end = sign(0) + digits(&text[sign(0)..]);
    if text[end..].starts_with('.') {
        end += 1 + digits(&text[end + 1..]);
    }
    let mantissa = text[..end].parse::<f64>().map(|_| &text[..end]).ok()?;
    if text[end..].starts_with(['e', 'E', 'd', 'D', 'Q']) {
        let start = end + 1 + sign(end + 1);
        let stop = start + digits(&text[start..]);
        // `1d2h` is a day and two hours.
        let is_days = text[end..].starts_with('d') && start == end + 1 && text[stop..].starts_with('h');
        if stop > start && !is_days {
            return Some((format!("{mantissa}e{}", &text[end + 1..stop]).parse().ok()?, &text[stop..]));
        }
    }
    // A last point with no digits after it may end a sentence.
    Some((mantissa.parse().ok()?, &text[mantissa.trim_end_matches('.').len()..]))
}

fn letters(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_alphabetic() && !"%°".contains(c)).unwrap_or(text.len()))
}

/// `1:02:03`, `2-01:02:03` as Slurm writes days, or `1:02.50`. Nothing says whether `1:30` is minutes or hours.
fn clock(text: &str) -> Option<(Quantity, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && !":.-".contains(c)).unwrap_or(text.len());
    let (written, rest) = text.split_at(text[..end].trim_end_matches(['.', ':', '-']).len());
    let (days, time) = written.split_once('-').unwrap_or(("0", written));
    let parts: Vec<f64> = time.split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let is_clear = parts.len() == 3 || (parts.len() == 2 && time.contains('.') && time == written);
    let is_sound = parts[1..].iter().all(|part| (0.0..60.0).contains(part));
    let value = 86_400.0 * f64::from(days.parse::<u32>().ok()?) + parts.iter().fold(0.0, |sum, part| 60.0 * sum + part);
    (is_clear && is_sound).then(|| (Quantity { value, unit: "s".into() }, rest))
}

/// A time in several falling units, such as `1m2.500s` or `1 h, 5 min`.
fn duration(text: &str) -> Option<(Quantity, &str)> {
    let (mut rest, mut value, mut parts, mut last) = (text, 0.0, 0, f64::INFINITY);
    loop {
        let next = rest.trim_start_matches([' ', ',']).trim_start_matches("and ");
        let Some((part, after)) = number(next).filter(|_| parts == 0 || digits(next) > 0) else { break };
        let (word, after) = letters(after.trim_start_matches(' '));
        let factor = if word == "m" { Some(60.0) } else { seconds_in(word) };
        // Only the last part has a fraction, and each is less than one of the part before.
        let Some(factor) = factor.filter(|factor| *factor < last && part * factor <= last) else { break };
        last = if part.fract() == 0.0 { factor } else { 0.0 };
        (rest, value, parts) = (after, value + part.abs() * factor, parts + 1);
    }
    let value = if text.starts_with('-') { -value } else { value };
    (parts > 1).then(|| (Quantity { value, unit: "s".into() }, rest))
}

/// Takes in the unit that follows a number. A word after a space is one only if it looks like one.
fn with_unit(mut value: f64, rest: &str) -> Option<(Quantity, &str)> {
    // In `12 ± 3 ms` the unit comes after the doubt.
    let doubt =
        ["±", "+/-", "+-"].into_iter().find_map(|mark| number(rest.trim_start().strip_prefix(mark)?.trim_start()));
    let mut rest = doubt.map_or(rest, |(_, after)| if after.trim_start().starts_with('%') { "" } else { after });
    let mut unit = String::new();
    while unit.is_empty() {
        let spaced = rest.trim_start_matches([' ', '\t', '\u{a0}', '\u{202f}']);
        let is_bracketed = spaced.starts_with(['(', '[']);
        let (word, mut after) = letters(&spaced[usize::from(is_bracketed)..]);
        let below = after.strip_prefix('/').or(after.strip_prefix(" per ")).map(letters);
        let below = below.filter(|(word, _)| !word.is_empty()).map(|(word, beyond)| {
            after = beyond;
            word
        });
        let is_attached = spaced.len() == rest.len() && !is_bracketed;
        // The name of the next value, as in `loss=1 s=2`.
        let is_name = !is_attached && (after.starts_with([':', '=', '_']) || digits(after) > 0);
        let is_known = known(word).is_some() || word == "m" || is_scaled(word);
        if is_name || (below.is_none() && (word.is_empty() || !(is_attached || is_known))) {
            break;
        }
        rest = after;
        match (known(word), below) {
            (Some((factor, "")), None) => value = format!("{:.14e}", value * factor).parse().ok()?,
            (_, None) => unit = word.into(),
            (_, Some(below)) => unit = format!("{word}/{below}"),
        }
    }
    Some((Quantity { value, unit }, rest))
}

/// Whether a word looks like a unit with a prefix, as `mW` and `MTEPS` do. It cannot be converted, so it must not change.
fn is_scaled(word: &str) -> bool {
    let mut rest = word.chars();
    rest.next().is_some_and(|first| "nuµμmkKMGT".contains(first)) && rest.next().is_some_and(char::is_uppercase)
}

/// Whether more of the number follows what was read, as in `1,5`, `1 000`, `7/10`, `0x1f` and `2 x 10^3`.
fn goes_on(rest: &str) -> bool {
    let mut marks = rest.chars();
    let (first, after) = (marks.next(), marks.as_str());
    let is_power = |text: &str| text.trim_start().strip_prefix("10").is_some_and(|rest| digits(rest) == 0);
    match first {
        Some(first) if first.is_numeric() || first == '^' => true,
        _ if rest.trim_start().strip_prefix(['x', '×', '*', '·']).is_some_and(is_power) => true,
        Some(' ' | '\u{a0}' | '\u{202f}' | '\u{2009}') => {
            digits(after) == 3 || after.strip_prefix(['e', 'E']).is_some_and(|power| number(power).is_some())
        }
        Some(',' | '.' | ':' | '_' | '\'' | '’' | '/' | '-' | '–' | '+' | '*') => digits(after) > 0,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_whole() {
        for (text, value, unit) in [
            ("1m2.500s", 62.5, "s"),
            ("1 h, 5 min and 3 s later", 3903.0, "s"),
            ("1d2h", 93_600.0, "s"),
            ("1-02:00:03", 93_603.0, "s"),
            ("1:02.50elapsed", 62.5, "s"),
            ("1.5D+02", 150.0, ""),
            ("-2.5e-3.", -0.0025, ""),
            ("−4", -4.0, ""),
            ("900k", 900_000.0, ""),
            ("1.1 million rows", 1_100_000.0, ""),
            ("2.5k req/s", 2500.0, "req/s"),
            ("400ms. Good", 400.0, "ms"),
            ("12.5 ms 3.5 us", 12.5, "ms"),
            ("12 ± 3 ms", 12.0, "ms"),
            ("7 (ms)", 7.0, "ms"),
            ("5, \"next\": 6", 5.0, ""),
            ("5 s=2", 5.0, ""),
            ("5 of them", 5.0, ""),
            ("1.5x", 1.5, "x"),
            ("93%", 93.0, "%"),
        ] {
            assert_eq!(Quantity::read(text), Some(Ok(Quantity { value, unit: unit.into() })), "{text}");
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for text in ["12,345", "1 000", "1_000", "1'000", "1:30", "1.2.3", "7/10", "10-20", "0x1f", "2^10", "1.5+100"] {
            assert_eq!(Quantity::read(text), Some(Err(text.into())));
        }
        for text in ["2 x 10^3", "2×10³", "1m30", "1,5 s", "1.5 E+03", "3²"] {
            assert_eq!(Quantity::read(text), Some(Err(text.into())));
        }
        assert!(["", "fine", "-", "e5", "information"].iter().all(|text| Quantity::read(text).is_none()));
    }

    #[test]
    fn units_convert_only_within_their_kind() {
        for (text, unit, expected) in [
            ("1.1s", "ms", Some(1100.0)),
            ("250 µs", "Seconds", Some(0.00025)),
            ("2 mins", "s", Some(120.0)),
            ("1.5 GiB", "MiB", Some(1536.0)),
            ("1.2 GB/s", "MB/sec", Some(1200.0)),
            ("2 TFLOPS", "GFlops", Some(2000.0)),
            ("120 rows/min", "rows/s", Some(2.0)),
            ("8 Mb", "MB", None),
            ("2m", "s", None),
            ("900 mW", "W", None),
            ("3 it/s", "s/it", None),
            ("5", "ms", None),
        ] {
            assert_eq!(Quantity::read(text).unwrap().unwrap().expressed_in(unit), expected, "{text}");
        }
    }

    #[test]
    fn no_text_panics() {
        let pieces = ["1", "20", ".", "e", "d", "-", ":", "m", "s", " ", "µ", "/", "(", "±", "k", ",", "−", "h"];
        for seed in 0..20_000 {
            let stream = paceline_runtime::random::Stream::new(seed, 0, "pieces");
            let text: String = (0..6).map(|at| pieces[stream.below(at, pieces.len() as u64) as usize]).collect();
            assert!(digits(&text) == 0 || Quantity::read(&text).is_some(), "{text}");
        }
    }
}

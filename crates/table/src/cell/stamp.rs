//! Numbers that stand for dates. Nothing in a file proves that they do, so they stay numbers and draw a warning.

/// A way to write a time as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stamp {
    /// `20240325`.
    Compact,
    /// A spreadsheet's days since 1899, from 1927 to 2064.
    Serial,
    /// Since 1970, from 2001 to 2065.
    Seconds,
    Milliseconds,
}

impl Stamp {
    /// The one that a number's spelling fits.
    #[inline]
    pub(crate) fn of(cell: &str) -> Option<Self> {
        let digits = cell.bytes().take_while(u8::is_ascii_digit).count();
        match (digits, cell.as_bytes()) {
            (5, [b'1'..=b'5', ..]) => Some(Self::Serial),
            (8, [b'1', b'9', ..] | [b'2', b'0', ..]) if cell.len() == 8 => {
                (("01"..="12").contains(&&cell[4..6]) && ("01"..="31").contains(&&cell[6..])).then_some(Self::Compact)
            }
            (10, [b'1' | b'2', ..]) => Some(Self::Seconds),
            (13, [b'1' | b'2', ..]) => Some(Self::Milliseconds),
            _ => None,
        }
    }

    /// Whether a column of this name, all of whose numbers fit, is likely to hold times. Salaries fit too.
    pub(crate) fn suits(self, name: &str) -> bool {
        const TIMES: [&str; 17] = [
            "time",
            "timestamp",
            "day",
            "when",
            "birthday",
            "dob",
            "dt",
            "ts",
            "at",
            "on",
            "created",
            "updated",
            "modified",
            "pickup",
            "dropoff",
            "datum",
            "fecha",
        ];
        const UNITS: [&str; 8] = ["s", "ms", "us", "ns", "sec", "seconds", "minutes", "per"];
        let mut spaced = String::new();
        for character in name.chars() {
            if character.is_uppercase() && spaced.ends_with(char::is_lowercase) {
                spaced.push(' ');
            }
            spaced.push(character);
        }
        let spaced = spaced.to_lowercase();
        let words = || spaced.split(|c: char| !c.is_alphabetic());
        let is_time = |word: &str| TIMES.contains(&word) || word.starts_with("date") || word.ends_with("date");
        match self {
            Self::Compact => true,
            Self::Serial => words().any(is_time) && !words().any(|word| UNITS.contains(&word)),
            Self::Seconds | Self::Milliseconds => words().any(is_time),
        }
    }

    pub(crate) fn described(self) -> &'static str {
        match self {
            Self::Compact => "dates written as YYYYMMDD",
            Self::Serial => "a spreadsheet's serial dates",
            Self::Seconds => "Unix times in seconds",
            Self::Milliseconds => "Unix times in milliseconds",
        }
    }

    /// The expression that makes times of `column`.
    pub(crate) fn conversion(self, column: &str) -> String {
        match self {
            Self::Compact => format!("strptime({column}, '%Y%m%d')"),
            Self::Serial => format!("to_timestamp(round(({column} - 25569) * 86400))"),
            Self::Seconds => format!("to_timestamp({column})"),
            Self::Milliseconds => format!("to_timestamp({column} / 1000)"),
        }
    }
}

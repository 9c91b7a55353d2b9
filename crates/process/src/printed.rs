//! Finding a number by its name in what a program printed.

use crate::{Outcome, Quantity};

/// The name that stands for a number alone on the last line, whatever else is printed.
const UNNAMED: &str = "value";
const SEPARATORS: [char; 6] = [' ', '\t', ':', '=', '"', '\''];
const MOST_NAMES: usize = 20;

/// A run's standard output and error, without a terminal's colours.
pub struct Printed([String; 2]);

/// Why a run gave no number of some name.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("it printed {problem}")]
pub struct Unread {
    problem: String,
    /// Whether the name looks like a mistake in the call, which every other run would meet too.
    pub is_misnamed: bool,
}

impl Printed {
    /// What this run printed.
    pub fn of(run: &Outcome) -> Self {
        Self([&run.output, &run.errors].map(|text| without_colours(text).replace('\r', "\n")))
    }

    /// The last number that follows the word `name`, as in `name: 5`, `name=5 ms` or `"name": 5`.
    pub fn named(&self, name: &str) -> Result<Quantity, Unread> {
        self.labelled(name).map_or_else(|| Err(self.lacking(name)), checked)
    }

    /// The same, or else a number alone on the last line of a program that names none.
    pub fn result(&self, name: &str) -> Result<Quantity, Unread> {
        let is_unnamed =
            || name == UNNAMED || !(self.resembles(name) || names(&self.0[0]).any(|(_, is_clear)| is_clear));
        match self.labelled(name).or_else(|| self.last_line().filter(|_| is_unnamed())) {
            Some(read) => checked(read),
            None if self.last_line().is_none() => Err(self.lacking(name)),
            None => {
                let problem = format!("{}, and its last line goes by the name `{UNNAMED}`", self.lacking(name).problem);
                Err(Unread { problem, is_misnamed: true })
            }
        }
    }

    fn labelled(&self, name: &str) -> Option<Result<Quantity, String>> {
        self.0.iter().find_map(|text| labelled(text, name))
    }

    fn last_line(&self) -> Option<Result<Quantity, String>> {
        Quantity::alone(self.0[0].lines().rev().find(|line| !line.trim().is_empty())?)
    }

    fn resembles(&self, name: &str) -> bool {
        let (name, most) = (name.to_lowercase(), (name.len() / 3).min(2));
        self.0
            .iter()
            .flat_map(|text| names(text))
            .any(|(other, _)| strsim::osa_distance(&name, &other.to_lowercase()) <= most)
    }

    fn lacking(&self, name: &str) -> Unread {
        let mut printed: Vec<String> = Vec::new();
        for (other, _) in self.0.iter().flat_map(|text| names(text)) {
            let other = format!("`{other:.40}`");
            if printed.len() < MOST_NAMES && !printed.contains(&other) {
                printed.push(other);
            }
        }
        let problem = match printed.is_empty() {
            true => format!("no `{name}: NUMBER`"),
            false => format!("no `{name}`; the names that it printed are {}", printed.join(", ")),
        };
        Unread { problem, is_misnamed: self.resembles(name) }
    }
}

fn checked(read: Result<Quantity, String>) -> Result<Quantity, Unread> {
    read.map_err(|text| Unread { problem: format!("`{text}`, which is not one plain number"), is_misnamed: false })
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn without_colours(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces
        .fold(first, |plain, piece| plain + piece.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |cut| cut.1))
}

fn labelled(text: &str, name: &str) -> Option<Result<Quantity, String>> {
    // Only ASCII is folded, so that places in the copy are places in the text.
    let (folded, name) = (text.to_ascii_lowercase(), name.to_ascii_lowercase());
    folded.rmatch_indices(&name).find_map(|(at, _)| {
        let after = &text[at + name.len()..];
        (!text[..at].ends_with(is_word)).then(|| following(after))?
    })
}

/// The number after a name. Its unit may come first, as in `latency (ms): 5`.
fn following(after: &str) -> Option<Result<Quantity, String>> {
    let line = after.lines().next()?;
    let bracketed = line.trim_start().strip_prefix(['(', '[']).and_then(|rest| rest.split_once([')', ']']));
    let (unit, rest) = bracketed.filter(|(unit, _)| !unit.contains(' ')).unwrap_or(("", line));
    let read = Quantity::read(Some(rest.trim_start_matches(SEPARATORS)).filter(|text| text.len() < rest.len())?)?;
    Some(read.map(|read| if read.unit.is_empty() { Quantity { unit: unit.into(), ..read } } else { read }))
}

/// The words that a number follows, from the last line back. Each is clearly a name if `:` or `=` follows it, or if it
/// begins a line that holds nothing else.
fn names(text: &str) -> impl Iterator<Item = (&str, bool)> {
    text.lines().rev().take(2000).flat_map(|line| {
        let line = &line[..line.char_indices().nth(2000).map_or(line.len(), |(at, _)| at)];
        let starts = line.match_indices(char::is_alphabetic).filter(|(at, _)| !line[..*at].ends_with(is_word));
        starts.filter_map(|(at, _)| {
            let (name, after) = line[at..].split_at(line[at..].find(|c| !is_word(c))?);
            let is_marked = after.trim_start_matches([' ', '\t', '"', '\'']).starts_with([':', '=', '(', '[']);
            following(after)
                .map(|_| (name, is_marked || (line[..at].trim().is_empty() && Quantity::alone(after).is_some())))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(output: &str, name: &str) -> Result<(f64, String), Unread> {
        Printed([without_colours(output), String::new()]).result(name).map(|read| (read.value, read.unit))
    }

    #[test]
    fn numbers_are_found_by_their_names() {
        for (output, value, unit) in [
            ("Rate: 1\nrate = 2.5e3 events/s\nbitrate: 9\nrate_max: 7\nrate-99: 4", 2500.0, "events/s"),
            (r#"{"rate": -0.5, "other": 3}"#, -0.5, ""),
            ("rate 12ms. The rate is fine", 12.0, "ms"),
            ("rate (MB/s): 3", 3.0, "MB/s"),
            ("\x1b[1mrate\x1b[0m: \x1b[32m7\x1b[0m", 7.0, ""),
            ("reading 3 files\n5", 5.0, ""),
            ("1.5 s\n\n", 1.5, "s"),
        ] {
            assert_eq!(read(output, "rate"), Ok((value, unit.into())), "{output}");
        }
    }

    #[test]
    fn a_last_number_does_not_stand_in_for_a_name_that_is_wrong() {
        for output in ["latency: 5\n4096", "latency 5 ms\n4096", "the latency 5 was seen\n4096", "latency=5"] {
            let unread = read(output, "latncy").unwrap_err();
            assert!(unread.is_misnamed && unread.to_string().contains("`latency`"), "{output}");
        }
        assert!(read("speed: 5\n4096", "latency").unwrap_err().is_misnamed);
        assert!(!read("speed: 5", "latency").unwrap_err().is_misnamed);
        assert_eq!(read("speed: 5\n4096", "value"), Ok((4096.0, String::new())));
    }
}

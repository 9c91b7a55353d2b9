//! Matching column names as people type them.

use foldhash::HashMap;
use paceline_message::{Message, message, option};

use crate::Error;
use crate::error::Quoted;

/// What two spellings of one name share.
pub(crate) fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}

/// Names in order. A lookup prefers the exact spelling, and otherwise ignores case if that leaves one match.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    names: Vec<String>,
    by_fold: HashMap<String, Vec<usize>>,
}

impl Names {
    pub(crate) fn push(&mut self, name: &str) -> usize {
        self.by_fold.entry(fold(name)).or_default().push(self.names.len());
        self.names.push(name.trim().into());
        self.names.len() - 1
    }

    pub(crate) fn all(&self) -> &[String] {
        &self.names
    }

    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        match self.matches(name) {
            [only] => Some(*only),
            _ => self.find_exact(name),
        }
    }

    pub(crate) fn find_exact(&self, name: &str) -> Option<usize> {
        self.matches(name).iter().copied().find(|&index| self.names[index] == name.trim())
    }

    /// A list that was split at commas, with each name that holds commas of its own put together again.
    pub(crate) fn rejoined(&self, pieces: &[String]) -> Vec<String> {
        const MOST_PIECES: usize = 8;
        let (mut names, mut rest) = (Vec::new(), pieces);
        while !rest.is_empty() {
            let is_name = |count: &usize| self.find(&rest[..*count].join(",")).is_some();
            let count = (2..=rest.len().min(MOST_PIECES)).rev().find(is_name).unwrap_or(1);
            names.push(rest[..count].join(","));
            rest = &rest[count..];
        }
        names
    }

    /// The names that differ from `name` at most in case.
    pub(crate) fn matches(&self, name: &str) -> &[usize] {
        // A wide table asks about every column many times, and mostly by a name that is its own fold.
        self.by_fold.get(name).or_else(|| self.by_fold.get(&fold(name))).map_or(&[], Vec::as_slice)
    }
}

impl<'a> FromIterator<&'a str> for Names {
    fn from_iter<I: IntoIterator<Item = &'a str>>(all: I) -> Self {
        let mut names = Self::default();
        for name in all {
            names.push(name);
        }
        names
    }
}

/// The candidate that `name` is most likely a slip for.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = fold(name);
    let likeness = |candidate: &str| {
        let candidate = fold(candidate);
        let edits = strsim::damerau_levenshtein(&wanted, &candidate);
        let likeness = 1.0 - edits as f64 / wanted.len().max(candidate.len()).max(1) as f64;
        if wanted.len() > 2 && candidate.contains(&wanted) { 0.5 + likeness / 2.0 } else { likeness }
    };
    let plausible = candidates.into_iter().filter(|candidate| candidate.len().max(wanted.len()) < 256);
    let scored = plausible.map(|candidate| (likeness(candidate), candidate)).filter(|(score, _)| *score >= 0.5);
    scored.reduce(|best, next| if next.0 > best.0 { next } else { best }).map(|(_, candidate)| candidate)
}

/// An option with its value, set off from the words around it.
pub fn advised(name: &str, value: &str) -> Message {
    message!("`", option(name).with(value), "`")
}

/// The nearest name, or else the first few.
pub(crate) fn advice(name: &str, candidates: &[String]) -> String {
    const LISTED: usize = 8;
    if let Some(nearest) = nearest(name, candidates.iter().map(String::as_str)) {
        return format!("did you mean {}?", Quoted(nearest));
    }
    let listed: Vec<String> = candidates.iter().take(LISTED).map(|name| Quoted(name).to_string()).collect();
    match candidates.len() {
        0 => "there are no columns".into(),
        1..=LISTED => format!("the columns are {}", listed.join(", ")),
        count => format!("the columns are {} and {} more", listed.join(", "), count - LISTED),
    }
}

pub(crate) fn unknown_column(name: &str, candidates: &[String]) -> Error {
    Error::UnknownColumn { name: name.into(), advice: advice(name, candidates) }
}

//! Which columns a job may use, judged before any file is opened.
//!
//! Typing a text column means reading some of it. On a disk that is cheap, but from a store it would fetch columns that the
//! job never uses. A column that is wrongly judged unused has no type, so it fails and is never misread.

use std::collections::HashSet;

use crate::names::fold;

/// The columns that are named in some text, and perhaps all others but a few.
#[derive(Clone)]
pub(crate) struct Wanted {
    /// The words of every option that may name a column.
    mentions: String,
    /// If it is given, every other column is wanted too.
    dropped: Option<HashSet<String>>,
}

impl Wanted {
    pub(crate) fn only<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        Self { mentions: words(texts), dropped: None }
    }

    pub(crate) fn all_but<'a>(dropped: &[String], texts: impl IntoIterator<Item = &'a str>) -> Self {
        Self { mentions: words(texts), dropped: Some(dropped.iter().map(|name| fold(name)).collect()) }
    }

    /// A name counts as mentioned within a longer one, since `t_hour` is generated from `t`.
    pub(crate) fn includes(&self, name: &str) -> bool {
        let (own, folded) = (words([name]), fold(name));
        self.mentions.contains(&own)
            || self.dropped.as_ref().is_some_and(|dropped| {
                let is_generated = |other: &String| *other != folded && words([&**other]).contains(&own);
                !dropped.contains(&folded) || dropped.iter().any(is_generated)
            })
    }
}

/// The runs of letters and digits, in lower case, each between spaces. Quotes and commas so make no difference.
fn words<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    let words = texts.into_iter().flat_map(|text| text.split(|letter: char| !letter.is_alphanumeric()));
    words.filter(|word| !word.is_empty()).fold(" ".into(), |all, word| all + &word.to_lowercase() + " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_wanted_wherever_it_is_mentioned() {
        let only = Wanted::only(["note_10", "end_minus_start", r#"upper("Shop ""A""") = 'X'"#]);
        let names = ["note_10", "note_1", "start", "End", "shop \"a\"", "shop b", "%"];
        assert_eq!(names.map(|name| only.includes(name)), [true, false, true, true, true, false, true]);
        let most = Wanted::all_but(&["id", "Code", "t", "t_hour"].map(String::from), ["length(code) > 1"]);
        assert_eq!(["ID", "code", "t", "other"].map(|name| most.includes(name)), [false, true, true, true]);
    }
}

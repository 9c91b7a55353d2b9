//! The text of an error or a warning. Internal; the public crate is `paceline`.
//!
//! Most messages end with advice that names an option, and each front end writes options in its own way. So a
//! [`Message`] keeps the options that it mentions as data, and is turned into text only by the front end that shows it.
//! Formatting one into another string would lose that: build the longer message with [`message!`] instead.

mod secrets;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use secrets::{public_url, without_secrets};

/// Joins text, [mentions](option) and other messages. A literal is a format string that may capture variables.
///
/// ```
/// use paceline_message::{Spelling, message, option};
///
/// let name = "id";
/// let advice = message!("leave `{name}` out with ", option("drop").with(name));
/// assert_eq!(advice.spelled(Spelling::Command), "leave `id` out with --drop id");
/// assert_eq!(advice.spelled(Spelling::Python), r#"leave `id` out with drop="id""#);
/// ```
#[macro_export]
macro_rules! message {
    (@add $so_far:expr;) => { $so_far };
    (@add $so_far:expr; $text:literal $(, $($rest:tt)*)?) => {
        $crate::message!(@add $so_far.and(format!($text)); $($($rest)*)?)
    };
    (@add $so_far:expr; $part:expr $(, $($rest:tt)*)?) => { $crate::message!(@add $so_far.and($part); $($($rest)*)?) };
    ($($parts:tt)*) => { $crate::message!(@add $crate::Message::default(); $($parts)*) };
}

/// An error's or a warning's text, in which options are not yet spelled. It displays as the command spells it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Message {
    parts: Vec<Part>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Part {
    Text(String),
    Option(Mention),
}

/// An option that a message names, perhaps with a value for it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mention {
    name: String,
    value: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Value {
    Text(String),
    Number(String),
}

/// How a front end writes an option and its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spelling {
    /// `--valid-where 'x > 1'`
    Command,
    /// `valid_where="x > 1"`
    Python,
    /// `valid_where("x > 1")`
    Rust,
}

/// Mentions the option whose flag is `name`, such as `valid-where`.
pub fn option(name: impl Into<String>) -> Mention {
    Mention { name: name.into(), value: None }
}

impl Mention {
    /// The option with this text as its value, cut short if it is long.
    pub fn with(self, text: impl fmt::Display) -> Self {
        Self { value: Some(Value::Text(format!("{:.400}", text.to_string()))), ..self }
    }

    /// The option with this number as its value.
    pub fn with_number(self, number: impl fmt::Display) -> Self {
        Self { value: Some(Value::Number(number.to_string())), ..self }
    }

    fn spelled(&self, spelling: Spelling) -> String {
        let (flag, keyword) = (&self.name, self.name.replace('-', "_"));
        // These two are reserved words.
        let keyword = match (spelling, keyword.as_str()) {
            (Spelling::Rust, "where") => "filter",
            (Spelling::Python, "from") => "from_",
            (_, keyword) => keyword,
        };
        match (spelling, &self.value) {
            (Spelling::Command, None) => format!("--{flag}"),
            (Spelling::Command, Some(Value::Number(number))) => format!("--{flag} {number}"),
            (Spelling::Command, Some(Value::Text(text))) => {
                format!("--{flag}{}{}", if text.starts_with('-') { '=' } else { ' ' }, shell_word(text))
            }
            (_, None) => format!("`{keyword}`"),
            (Spelling::Python, Some(Value::Number(number))) => format!("{keyword}={number}"),
            (Spelling::Python, Some(Value::Text(text))) => format!("{keyword}={}", string_literal(text)),
            (Spelling::Rust, Some(Value::Number(number))) => format!("{keyword}({number})"),
            (Spelling::Rust, Some(Value::Text(text))) => format!("{keyword}({})", string_literal(text)),
        }
    }
}

/// Advice gets pasted, and may hold a column's name, so a shell must take it as one word and run nothing in it.
fn shell_word(text: &str) -> String {
    let is_plain =
        !text.is_empty() && text.chars().all(|letter| letter.is_alphanumeric() || "_-+.,:/".contains(letter));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

fn string_literal(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

impl Message {
    /// This message followed by more.
    pub fn and(mut self, more: impl Into<Self>) -> Self {
        self.parts.extend(more.into().parts);
        self
    }

    /// The text, on one line: control characters, which may come from a file, become spaces.
    pub fn spelled(&self, spelling: Spelling) -> String {
        let spelled = self.parts.iter().map(|part| match part {
            Part::Text(text) => text.clone(),
            Part::Option(mention) => mention.spelled(spelling),
        });
        spelled.collect::<String>().replace(char::is_control, " ")
    }

    /// The same message for a front end that has other names for some options, as the estimators do.
    pub fn renamed(mut self, name_for: impl Fn(&str) -> Option<String>) -> Self {
        for part in &mut self.parts {
            if let Part::Option(mention) = part
                && let Some(name) = name_for(&mention.name)
            {
                mention.name = name;
            }
        }
        self
    }
}

impl fmt::Display for Message {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.spelled(Spelling::Command))
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        // All text comes in here, so no message can hold a signed URL.
        Self { parts: vec![Part::Text(if text.contains("://") { without_secrets(&text) } else { text })] }
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Mention> for Message {
    fn from(mention: Mention) -> Self {
        Self { parts: vec![Part::Option(mention)] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mentions_are_respelled_and_a_value_stays_text() {
        let name = "--drop $(it's) \"x\"";
        let advice = message!("`{name}`: ", option("where").with(name), " or ", option("min-leaf-rows").with_number(5));
        let [command, python, rust] =
            [Spelling::Command, Spelling::Python, Spelling::Rust].map(|way| advice.spelled(way));
        assert_eq!(command, r#"`--drop $(it's) "x"`: --where='--drop $(it'\''s) "x"' or --min-leaf-rows 5"#);
        assert_eq!(python, r#"`--drop $(it's) "x"`: where="--drop $(it's) \"x\"" or min_leaf_rows=5"#);
        assert_eq!(rust, r#"`--drop $(it's) "x"`: filter("--drop $(it's) \"x\"") or min_leaf_rows(5)"#);
        let renamed = advice.renamed(|name| (name == "min-leaf-rows").then(|| "min_samples_leaf".into()));
        assert_eq!(renamed.spelled(Spelling::Python), python.replace("min_leaf_rows", "min_samples_leaf"));
    }
}

//! How a job declares its options. One line of a table gives an option's field, flag, help, Rust method and Python keyword.

use std::path::PathBuf;

use crate::{Error, Result, message, option};

/// How an option is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// With no value.
    Switch,
    /// With one.
    One,
    /// With values between commas.
    List,
    /// Once for each value.
    Repeated,
    /// With all the words that follow, as a shell's glob gives them.
    Several,
}

/// One option's declaration.
#[derive(Debug, Clone, Copy)]
pub struct Declaration {
    /// Its flag, without the dashes.
    pub flag: &'static str,
    /// What stands for its value in help.
    pub value_name: &'static str,
    /// What it does.
    pub help: &'static str,
    /// How it is written.
    pub shape: Shape,
    /// Its possible values, if they are few.
    pub choices: &'static [&'static str],
    /// The kinds of job that it applies to, such as learners; empty for all.
    pub scope: &'static [&'static str],
}

/// What an option's text can be read as.
pub trait Value: Sized {
    /// What the text should be, for the error when it is not.
    const EXPECTED: &str = "text";
    /// Every value, if they are few.
    const CHOICES: &[&str] = &[];

    /// The value that the text spells.
    fn parse(text: &str) -> Option<Self>;

    /// The same, with an error that names the option.
    fn read(flag: &str, text: &str) -> Result<Self> {
        let expected = Self::EXPECTED;
        Self::parse(text).ok_or_else(|| Error::usage(message!(option(flag), " takes {expected}, not `{text:.80}`")))
    }
}

macro_rules! plain_values {
    ($($type:ty: $expected:literal,)*) => {
        $(impl Value for $type {
            const EXPECTED: &str = $expected;

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        })*
    };
}

plain_values! {
    String: "text",
    PathBuf: "a path",
    bool: "true or false",
    f64: "a number",
    u32: "a whole number that is not negative",
}

impl Value for u64 {
    const EXPECTED: &str = u32::EXPECTED;

    /// People write `3e7` and `30_000_000` rows.
    fn parse(text: &str) -> Option<Self> {
        let number = text.trim().replace('_', "").parse::<f64>().ok();
        let whole = number.filter(|number| number.fract() == 0.0 && (0.0..9e15).contains(number));
        text.parse().ok().or(whole.map(|number| number as u64))
    }
}

impl Value for paceline_tune::Strategy {
    const EXPECTED: &str = "one of auto bayes genetic guided random";
    const CHOICES: &[&str] = &["auto", "bayes", "genetic", "guided", "random"];

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

/// Reads a size such as `500MB` or `2 GiB`.
pub fn read_size(flag: &str, text: &str) -> Result<u64> {
    let lowered = text.trim().to_lowercase();
    let (number, unit) = lowered.split_at(lowered.trim_end_matches(char::is_alphabetic).len());
    let base: f64 = if unit.contains('i') { 1024.0 } else { 1000.0 };
    let power =
        ["", "k", "m", "g", "t"].iter().position(|prefix| *prefix == unit.trim_end_matches('b').trim_end_matches('i'));
    let bytes = number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * base.powi(power as i32));
    let wrong = || Error::usage(message!(option(flag), " takes a size such as 500MB or 4GB, not `{text:.40}`"));
    bytes.filter(|bytes| (1.0..1e18).contains(bytes)).map(|bytes| bytes as u64).ok_or_else(wrong)
}

/// Declares an enum whose variants an option names. Each has a name, and perhaps other spellings after `|`.
#[macro_export]
macro_rules! choices {
    ($(#[$doc:meta])* $choice:ident { $($(#[$variant_doc:meta])* $variant:ident $name:literal $(| $alias:literal)*,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $choice {
            $($(#[$variant_doc])* $variant,)*
        }

        #[doc(hidden)]
        impl $crate::options::Value for $choice {
            const EXPECTED: &str = concat!("one of" $(, " ", $name)*);
            const CHOICES: &[&str] = &[$($name),*];

            fn parse(text: &str) -> Option<Self> {
                let text = text.trim().to_lowercase().replace('_', "-");
                $(if [$name $(, $alias)*].iter().any(|name| name.replace('_', "-") == text) {
                    return Some(Self::$variant);
                })*
                None
            }
        }

        impl std::fmt::Display for $choice {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                out.pad(match self { $(Self::$variant => $name,)* })
            }
        }

        impl serde::Serialize for $choice {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl std::str::FromStr for $choice {
            type Err = $crate::Error;

            fn from_str(text: &str) -> $crate::Result<Self> {
                use $crate::options::Value;
                Self::parse(text).ok_or_else(|| $crate::Error::usage(format!("`{text:.80}` is not {}", Self::EXPECTED)))
            }
        }
    };
}

/// What follows from an option's kind.
#[doc(hidden)]
#[macro_export]
macro_rules! by_kind {
    (type switch $type:ty) => { bool };
    (type list $type:ty) => { Vec<$type> };
    (type repeated $type:ty) => { Vec<$type> };
    (type several $type:ty) => { Vec<$type> };
    (type $one:ident $type:ty) => { Option<$type> };
    (shape switch) => { $crate::options::Shape::Switch };
    (shape list) => { $crate::options::Shape::List };
    (shape repeated) => { $crate::options::Shape::Repeated };
    (shape several) => { $crate::options::Shape::Several };
    (shape $one:ident) => { $crate::options::Shape::One };
    (read size $type:ty) => { $crate::options::read_size };
    (read $other:ident $type:ty) => { <$type as $crate::options::Value>::read };
    (set switch $field:expr, $value:expr) => { $field = $value };
    (set $other:ident $field:expr, $value:expr) => { $crate::options::Field::give(&mut $field, $value) };
}

/// A field that holds an option's values.
pub trait Field<T> {
    /// Replaces the value, or adds one to a list.
    fn give(&mut self, value: T);
}

impl<T> Field<T> for Option<T> {
    fn give(&mut self, value: T) {
        *self = Some(value);
    }
}

impl<T> Field<T> for Vec<T> {
    fn give(&mut self, value: T) {
        self.push(value);
    }
}

/// Declares `Options` from a table whose lines are `field "flag" "VALUE": kind(type) [scope] {range, requirement};`.
///
/// The kinds are `switch`; `value`, `text` and `size`, which take one value; and `list`, `repeated` and `several`.
#[macro_export]
macro_rules! declare_options {
    ($(#[doc = $help:literal] $field:ident $flag:literal $value_name:literal: $kind:ident($type:ty) [$($scope:literal)*]
        {$($range:expr, $requirement:literal)?};)*) => {
        /// What the user asked for. Whatever is unset gets its default later.
        #[derive(Debug, Clone, Default, PartialEq)]
        pub struct Options {
            $(#[doc = $help] pub $field: $crate::by_kind!(type $kind $type),)*
        }

        impl Options {
            /// Every option, in the order of the help.
            pub const DECLARATIONS: &[$crate::options::Declaration] = &[$($crate::options::Declaration {
                flag: $flag,
                value_name: $value_name,
                help: $help.trim_ascii(),
                shape: $crate::by_kind!(shape $kind),
                choices: <$type as $crate::options::Value>::CHOICES,
                scope: &[$($scope),*],
            }),*];

            /// Sets the option with this flag from text. An option of several values gains one.
            pub fn set(&mut self, flag: &str, text: &str) -> $crate::Result<()> {
                match flag {
                    $($flag => $crate::by_kind!(set $kind self.$field, $crate::by_kind!(read $kind $type)(flag, text)?),)*
                    _ => {
                        let advice = $crate::suggestion(flag, Self::DECLARATIONS.iter().map(|declared| declared.flag));
                        return Err($crate::Error::usage(format!("there is no option `{flag}`{advice}")));
                    }
                }
                Ok(())
            }

            /// Each field's name, and its value as `Debug` shows it.
            #[allow(dead_code, reason = "only some jobs record their options")]
            pub fn fields(&self) -> Vec<(&'static str, String)> {
                vec![$((stringify!($field), format!("{:?}", self.$field))),*]
            }

            /// Fails for a value out of its range, or for an option whose scope leaves out `job`, which is this `kind`.
            pub fn check_for(&self, kind: &str, job: $crate::Message) -> $crate::Result<()> {
                let unset = Self::default();
                $(
                    let (flag, scope): (_, &[&str]) = ($crate::option($flag), &[$($scope),*]);
                    if self.$field != unset.$field && !scope.is_empty() && !scope.contains(&kind) {
                        let others = scope.join(" and ");
                        return Err($crate::Error::usage($crate::message!(flag, " does not apply to ", job, ", only to {others}")));
                    }
                    $(if let Some(value) = self.$field.iter().find(|value| !($range).contains(*value)) {
                        let requirement = $requirement;
                        return Err($crate::Error::usage($crate::message!(flag, " must be {requirement}, not {value}")));
                    })?
                )*
                Ok(())
            }
        }
    };
}

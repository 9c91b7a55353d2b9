//! Setting a job's options, by method or by name.

pub use paceline_job::options::{Declaration, Shape};

use crate::Result;

/// A job whose options can be listed, and set from text. The command makes its flags from these, and Python its keywords.
pub trait Declared {
    /// Every option, in the order of the help.
    const OPTIONS: &[Declaration];

    /// Sets the option with this flag. An option of several values gains one.
    fn set(&mut self, flag: &str, text: &str) -> Result<()>;
}

/// Gives `$job`, whose `options_mut` returns `$options`, a method for each line of a table of options.
macro_rules! builder {
    ($job:ty, $options:ty; $(#[doc = $help:literal] $field:ident $flag:literal $value_name:literal: $kind:ident($type:ty)
        $scope:tt $range:tt;)*) => {
        impl $job {
            $($crate::options::method!($help $field $kind $type);)*
        }

        impl $crate::Declared for $job {
            const OPTIONS: &[$crate::Declaration] = <$options>::DECLARATIONS;

            fn set(&mut self, flag: &str, text: &str) -> $crate::Result<()> {
                self.options_mut().set(flag, text)
            }
        }
    };
}

/// Declares `Options` from a table, and the public type `$job` that holds them.
macro_rules! job_options {
    ($(#[$doc:meta])* pub struct $job:ident; $($table:tt)*) => {
        paceline_job::declare_options! { $($table)* }

        $(#[$doc])*
        #[derive(Debug, Clone, Default)]
        #[must_use]
        pub struct $job(Options);

        impl $job {
            /// With every option at its default.
            pub fn new() -> Self {
                Self::default()
            }

            fn options_mut(&mut self) -> &mut Options {
                &mut self.0
            }
        }

        $crate::options::builder! { $job, Options; $($table)* }
    };
}

macro_rules! method {
    ($help:literal $field:ident switch $type:ty) => {
        #[doc = $help]
        pub fn $field(mut self, on: bool) -> Self {
            self.options_mut().$field = on;
            self
        }
    };
    ($help:literal $field:ident text $type:ty) => {
        #[doc = $help]
        pub fn $field(mut self, value: impl Into<$type>) -> Self {
            self.options_mut().$field = Some(value.into());
            self
        }
    };
    ($help:literal $field:ident repeated $type:ty) => {
        #[doc = $help]
        pub fn $field(mut self, value: impl Into<$type>) -> Self {
            self.options_mut().$field.push(value.into());
            self
        }
    };
    ($help:literal $field:ident list $type:ty) => {
        $crate::options::method!($help $field several $type);
    };
    ($help:literal $field:ident several $type:ty) => {
        #[doc = $help]
        pub fn $field(mut self, values: impl IntoIterator<Item = impl Into<$type>>) -> Self {
            self.options_mut().$field.extend(values.into_iter().map(Into::into));
            self
        }
    };
    ($help:literal $field:ident $value_or_size:ident $type:ty) => {
        #[doc = $help]
        pub fn $field(mut self, value: $type) -> Self {
            self.options_mut().$field = Some(value);
            self
        }
    };
}

pub(crate) use {builder, job_options, method};

/// Splits each value of an option that is written as `NAME=VALUE`.
pub(crate) fn pairs(flag: &str, texts: &[String]) -> Result<Vec<(String, String)>> {
    let pair = |text: &String| match text.split_once('=') {
        Some((name, value)) => Ok((name.trim().into(), value.trim().into())),
        None => Err(crate::Error::usage(paceline_job::message!(
            paceline_job::option(flag),
            " takes NAME=VALUE, not `{text:.80}`"
        ))),
    };
    texts.iter().map(pair).collect()
}

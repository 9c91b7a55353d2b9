//! What to train.

use std::path::PathBuf;

use paceline_jobs::Training;

use crate::{Data, Learner, Loss, Metric};

/// What to train on, and how. Each method is the `paceline train` flag of its name; `filter` is `--where`.
#[derive(Debug, Clone)]
#[must_use]
pub struct Train(pub(crate) Training);

macro_rules! method {
    ($help:literal $field:ident value $type:ty) => {
        #[doc = $help]
        pub fn $field(mut self, value: $type) -> Self {
            self.0.options.$field = Some(value);
            self
        }
    };
    ($help:literal $field:ident text $type:ty) => {
        #[doc = $help]
        pub fn $field(mut self, value: impl Into<$type>) -> Self {
            self.0.options.$field = Some(value.into());
            self
        }
    };
    ($help:literal $field:ident switch $type:ty) => {
        #[doc = $help]
        pub fn $field(mut self, on: bool) -> Self {
            self.0.options.$field = on;
            self
        }
    };
    ($help:literal $field:ident list $type:ty) => {
        #[doc = $help]
        pub fn $field(mut self, values: impl IntoIterator<Item = impl Into<$type>>) -> Self {
            self.0.options.$field.extend(values.into_iter().map(Into::into));
            self
        }
    };
    ($help:literal $field:ident repeated $type:ty) => {
        #[doc = $help]
        pub fn $field(mut self, value: impl Into<$type>) -> Self {
            self.0.options.$field.push(value.into());
            self
        }
    };
}

macro_rules! methods {
    ($(#[doc = $help:literal] $field:ident $flag:literal $value_name:literal: $kind:ident($type:ty) $learners:tt $range:tt;)*) => {
        $(method!($help $field $kind $type);)*
    };
}

impl Train {
    /// Learns the column `target` from the others.
    pub fn new(data: &Data, target: impl Into<String>) -> Self {
        Self(Training { data: data.0.clone(), valid: None, target: target.into(), options: Default::default() })
    }

    /// Validate on these rows.
    pub fn valid(mut self, data: &Data) -> Self {
        self.0.valid = Some(data.0.clone());
        self
    }

    paceline_jobs::training_options!(methods);
}

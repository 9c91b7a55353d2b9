//! The error for a file that a decoder cannot take.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use paceline_files::Input;

use crate::{Error, Result};

/// A binary format, by the name that messages give it.
#[derive(Clone, Copy)]
pub(super) struct Decoding(pub(super) &'static str);

impl Decoding {
    /// Decoders panic on some kinds of damage. Their state is dropped after either kind of failure.
    pub(super) fn guarded<T, E: Display>(self, input: &Input, decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
        match catch_unwind(AssertUnwindSafe(decode)) {
            Ok(result) => result.map_err(|error| self.damaged(input, error)),
            Err(_) => Err(self.damaged(input, "it cannot be decoded")),
        }
    }

    pub(super) fn damaged(self, input: &Input, detail: impl Display) -> Error {
        // A file that has changed meanwhile, or has not arrived, only seems damaged.
        if let Err(error) = input.reader() {
            return error.into();
        }
        Error::input(
            input.path().display(),
            format!("the {} file is truncated or damaged ({detail}); copy it again", self.0),
        )
    }
}

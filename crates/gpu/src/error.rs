//! Why a GPU could not be used.

use std::fmt;

use paceline_message::{Message, message, option};

use crate::Backend;

/// A failure of a card, its driver or its compiler. Each message is written for the user.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The back end cannot run on this machine.
    #[error("{problem}; {remedy}")]
    Unusable {
        /// What is wrong.
        problem: String,
        /// How to mend it.
        remedy: Message,
    },
    /// The card's number is too high.
    #[error("there is no {backend}:{index}: this machine has {count} such card(s), numbered from 0")]
    NoSuchCard {
        /// The back end that was asked.
        backend: Backend,
        /// The number asked for.
        index: usize,
        /// How many cards it has.
        count: usize,
    },
    /// The data is larger than the card.
    #[error("{}", self.message())]
    OutOfMemory {
        /// What the memory was for.
        what: String,
        /// How much that takes.
        needed: Size,
        /// How much there is.
        free: Size,
        /// The card's name.
        card: String,
    },
    /// The compiler refused a kernel source.
    #[error("{compiler} could not compile the {name} kernels:\n{log}")]
    Compile {
        /// The compiler and its version.
        compiler: String,
        /// The source's name.
        name: &'static str,
        /// What the compiler said.
        log: String,
    },
    /// A driver call or a kernel failed.
    #[error("the GPU failed in {call}: {message}")]
    Failed {
        /// The call or the kernel.
        call: String,
        /// What the driver said.
        message: String,
    },
}

/// Advice that ends with using the CPU instead.
pub(crate) fn or_use_cpu(remedy: &str) -> Message {
    message!("{remedy}, or use ", option("device").with("cpu"))
}

impl Error {
    /// Its text, with options' names as data.
    pub fn message(&self) -> Message {
        match self {
            Self::Unusable { problem, remedy } => message!("{problem}; ", remedy.clone()),
            Self::OutOfMemory { what, needed, free, card } => message!(
                "not enough GPU memory for {what}: {needed} needed, {free} free on {card}; use ",
                option("device").with("cpu"),
                ", more cards or fewer rows"
            ),
            other => other.to_string().into(),
        }
    }

    pub(crate) fn unusable(problem: impl Into<String>, remedy: impl Into<Message>) -> Self {
        Self::Unusable { problem: problem.into(), remedy: remedy.into() }
    }

    pub(crate) fn failed(call: impl Into<String>, message: impl ToString) -> Self {
        Self::Failed { call: call.into(), message: message.to_string() }
    }
}

impl From<Error> for paceline_learn::Error {
    fn from(error: Error) -> Self {
        Self::Device(error.message())
    }
}

/// The result of anything that involves a card.
pub type Result<T> = std::result::Result<T, Error>;

/// A number of bytes that prints in a fitting unit, such as `1.5 GiB`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.max(1).ilog2() as usize / 10).min(4) {
            0 => write!(out, "{} bytes", self.0),
            unit => {
                let name = ["KiB", "MiB", "GiB", "TiB"][unit - 1];
                write!(out, "{:.1} {name}", self.0 as f64 / (1u64 << (10 * unit)) as f64)
            }
        }
    }
}

//! Why a model could not be read or solved.

use paceline_message::Message;

/// A failure of inference. Each message is one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file is unreadable, or wrong at a line.
    #[error(transparent)]
    File(#[from] paceline_files::Error),
    /// The call is wrong: an unknown name, or options that do not fit the model.
    #[error("{0}")]
    Usage(Message),
    /// The model is wrong, or too large for what was asked.
    #[error("{0}")]
    Model(String),
    /// Nothing has a positive probability. It holds a variable that has no state left, if one is known.
    #[error("the evidence is impossible")]
    Impossible(Option<u32>),
    /// A GPU failed.
    #[error("{0}")]
    Device(String),
    /// The threads, another rank or the user stopped the job.
    #[error(transparent)]
    Runtime(#[from] paceline_runtime::Error),
}

impl Error {
    pub(crate) fn usage(problem: impl Into<Message>) -> Self {
        Self::Usage(problem.into())
    }

    /// The text, with the options that it names as data.
    pub fn message(&self) -> Message {
        match self {
            Self::Usage(message) => message.clone(),
            Self::File(error) => error.message(),
            _ => self.to_string().into(),
        }
    }
}

/// The result of reading or solving a model.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Someone's word for a message: in backticks, and cut short.
pub(crate) fn quoted(word: impl std::fmt::Display) -> String {
    format!("`{:.60}`", word.to_string())
}

/// Fails unless every value can be a weight.
pub(crate) fn check_weights(values: &[f64]) -> Result<(), String> {
    match values.iter().find(|value| !(value.is_finite() && **value >= 0.0)) {
        Some(value) if *value < 0.0 => {
            Err(format!("the entry {value} is negative; give probabilities or weights, not their logarithms"))
        }
        Some(value) => Err(format!("the entry {value} is not a finite number")),
        None => Ok(()),
    }
}

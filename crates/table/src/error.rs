use std::fmt;

use paceline_message::{Message, message};

/// The result of reading or writing a table.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a table could not be read or written. Each message is one line.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant's fields")]
pub enum Error {
    /// An option names a column that does not exist.
    #[error("no column is named {}; {advice}", Quoted(name))]
    UnknownColumn { name: String, advice: String },
    /// An expression is malformed or mixes types.
    #[error("{}", self.message())]
    Expression { text: String, problem: Message },
    /// Options contradict each other or the data.
    #[error("{0}")]
    Options(Message),
    /// A column that the model needs is absent.
    #[error("{place} has no column {}, which the model needs; {advice}", Quoted(name))]
    MissingColumn { place: String, name: String, advice: String },
    /// A column, or one value in it, cannot be used.
    #[error("{}", self.message())]
    Column { place: String, name: String, problem: Message },
    /// An input is not a table, or is damaged.
    #[error("{place}: {problem}")]
    Input { place: String, problem: String },
    /// The recipe in a model file contradicts itself.
    #[error("the model's recipe is damaged ({0}); train the model again")]
    Recipe(String),
    /// A file could not be opened, split into cells or written.
    #[error(transparent)]
    File(#[from] paceline_files::Error),
}

/// Where the remedy for an [`Error`] lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// In the call: an unknown column, a bad expression.
    Call,
    /// In the data.
    Data,
    /// In the system: a missing file, a full disk.
    Io,
}

impl Error {
    pub(crate) fn options(problem: impl Into<Message>) -> Self {
        Self::Options(problem.into())
    }

    /// The text, with the options that it names as data.
    pub fn message(&self) -> Message {
        match self {
            Self::Expression { text, problem } => {
                message!(format!("in the expression {}: ", Quoted(text)), problem.clone())
            }
            Self::Column { place, name, problem } => {
                message!(format!("{place}, column {}: ", Quoted(name)), problem.clone())
            }
            Self::Options(message) => message.clone(),
            Self::File(error) => error.message(),
            _ => self.to_string().into(),
        }
    }

    /// Where the remedy lies.
    pub fn fault(&self) -> Fault {
        use paceline_files::Error as File;
        match self {
            Self::UnknownColumn { .. } | Self::Expression { .. } | Self::Options(_) => Fault::Call,
            Self::File(File::Remote { .. } | File::Pattern { .. } | File::Occupied { .. }) => Fault::Call,
            Self::File(File::Read { .. } | File::Write { .. }) => Fault::Io,
            _ => Fault::Data,
        }
    }

    /// Whether the reader of a pipe has gone away.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::File(error) if error.is_closed_pipe())
    }

    /// A library's message may span lines.
    pub(crate) fn input(place: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::Input { place: place.to_string(), problem: problem.to_string().replace(char::is_control, " ") }
    }
}

/// Someone's text inside a message: in backticks, on one line, and short.
pub(crate) struct Quoted<'a>(pub(crate) &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LONGEST: usize = 120;
        f.write_str("`")?;
        for (count, character) in self.0.chars().enumerate() {
            match character {
                _ if count == LONGEST => return f.write_str("...`"),
                _ if character.is_control() => write!(f, "{}", character.escape_default())?,
                _ => write!(f, "{character}")?,
            }
        }
        f.write_str("`")
    }
}

/// A value that cannot be converted. The caller knows the file and the column.
#[derive(Debug)]
pub(crate) struct BadCell {
    /// Its position in the batch.
    pub(crate) row: usize,
    pub(crate) problem: String,
}

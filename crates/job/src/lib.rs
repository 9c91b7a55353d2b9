//! What every job has: its threads, device and ranks, the memory check, its errors and warnings, the way that its options
//! are declared, and the envelope of its stored files. Internal; the public crate is `paceline`.
//!
//! It knows no learner's steps and no model's format.

mod context;
pub mod devices;
mod error;
pub mod memory;
pub mod options;
pub mod stored;
mod words;

pub use context::{Context, Rank, Run, gather};
pub use error::{Error, ErrorKind, Result};
pub use paceline_forecast::Trace;
pub use paceline_message::{Mention, Message, Spelling, message, option};
pub use words::{counted, figure, some_of, suggestion};

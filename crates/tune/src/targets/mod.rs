//! Things to tune: a command, and a table in which the settings were measured already.

mod command;
mod replay;

pub(crate) use command::filled;
pub use command::{Command, WALL_TIME};
pub use replay::Replay;

//! Linear and logistic regression: the [`elastic_net`] and gradient [`descent`], both giving a [`LinearModel`].
//!
//! A number is one column, in which a missing value counts as the mean. A category is one indicator column for each
//! level and one for missing; indicators are counted, never stored. Both learners work on columns of mean 0 and
//! variance 1, and convert to the data's own units at the end.
//!
//! Every sum of floats is taken in an order that the rows alone decide, so the number of threads cannot show.

mod accumulator;
mod cpu;
pub mod descent;
mod design;
mod device;
pub mod elastic_net;
mod error;
mod layout;
mod matrix;
mod model;
mod moments;
mod scaling;

pub use cpu::Cpu;
pub use device::{LinearDevice, LoadedMatrix, Loss, PANEL, RowBlock, Sums};
pub use error::{Error, Result};
pub use layout::{MAX_LEVELS, Pooled};
pub use matrix::{Matrix, TILE};
pub use model::{LinearModel, Term};

//! Paceline's learners, each written once over kernel traits that a device fills, and those kernels for the CPU.
//! Internal; the public crate is `paceline`.
//!
//! It knows nothing of Arrow, files, GPUs or MPI. Call it inside [`paceline_runtime::with_threads`].

pub mod auc;
pub mod binning;
mod cost;
pub mod ensemble;
mod error;
pub mod estimate;
pub mod linear;
pub mod loss;
pub mod metric;
pub mod ranking;
pub mod rows;
pub mod trees;

pub use error::{Error, Result};

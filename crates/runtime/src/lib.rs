//! What every Paceline algorithm runs on: a job's threads, the exchange between ranks, the trace, and arithmetic whose
//! result does not depend on how the work was divided. Internal; the public crate is `paceline`.
//!
//! It knows no algorithm and no file.

mod collective;
mod error;
mod in_process;
pub mod math;
pub mod random;
mod sum;
mod threads;
mod trace;
mod vector;
mod worker;

pub use collective::{Alone, Collective, Reduce};
pub use error::{Error, Result};
pub use in_process::{InProcess, run_ranks};
pub use sum::ExactSum;
pub use threads::{available_threads, grain, stretches, with_threads};
pub use trace::{Cost, Superstep};
pub use vector::{has_avx2, prefetch, vectorised, widely_vectorised};
pub use worker::{Cancel, Progress, Worker};

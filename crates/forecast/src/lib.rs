//! What runs cost, and what other runs would. Internal; the public crate is `paceline`.
//!
//! It knows nothing of how a workload computes: all that it sees of one is a [`Trace`], or a list of timings.

mod communication;
pub mod compare;
mod error;
mod extrapolation;
mod imb;
mod perfetto;
mod plan;
mod profile;
mod rates;
mod recorded;
mod regression;
pub mod scale;
mod trace;

pub use communication::{Communication, Exchange};
pub use error::{Error, Result};
pub use extrapolation::Extrapolation;
pub use imb::read_imb;
pub use plan::{Choice, Demand, Estimate, Evidence, Plan, Seconds};
pub use profile::{Machine, Profile};
pub use rates::{Rates, Regression};
pub use recorded::Recorded;
pub use trace::{Peaks, Step, Trace};

/// The most ranks or threads that a file may speak of. Their product, doubled, is still far from overflowing.
const MOST_RECORDED: usize = 1 << 28;

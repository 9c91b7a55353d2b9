//! Finding good settings in few trials. Internal; the public crate is `paceline`.
//!
//! A [`Space`] says what may be tried, a [`Tuner`] proposes and hears, and a [`Target`] measures. [`Search`] joins them
//! and keeps the journal. A proposal depends only on the seed and the trials so far, which is what makes resuming exact.

mod error;
mod journal;
mod lock;
mod random;
mod search;
mod space;
pub mod storm;
mod strategy;
pub mod targets;
mod trial;
mod tuned;
mod verdict;

pub use error::{Error, Result};
pub use journal::{JOURNAL_VERSION, recall};
pub use search::{Found, Search};
pub use space::{Parameters, Space, Spec, spelled};
pub use strategy::{Experience, Strategy, Tuner};
pub use trial::{Goal, Limit, Outcome, Status, Target, Trial};
pub use tuned::Tuned;
pub use verdict::{Contender, Effect};

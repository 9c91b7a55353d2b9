//! Finding good settings in few trials. Internal; the public crate is `paceline`.
//!
//! A [`Space`] says what may be tried, a [`Tuner`] proposes and hears, and a [`Target`] measures. [`Search`] joins them
//! and keeps the journal. A [`Dialogue`] leaves the measuring to its caller. A proposal depends only on the seed, the
//! trials so far and those that are running, which is what makes resuming exact.

mod dialogue;
mod error;
mod found;
mod journal;
mod ledger;
mod lock;
mod pool;
mod random;
mod search;
mod space;
pub mod storm;
mod strategy;
pub mod targets;
mod trial;
mod tuned;
mod units;
mod verdict;

pub use dialogue::Dialogue;
pub use error::{Error, Result};
pub use found::Found;
pub use journal::{JOURNAL_VERSION, recall};
pub use search::Search;
pub use space::{Parameters, Space, Spec, spelled};
pub use strategy::{Experience, Strategy, Tuner};
pub use trial::{Concurrent, Goal, Limit, Outcome, Status, Target, Trial};
pub use tuned::Tuned;
pub use verdict::{Contender, Effect};

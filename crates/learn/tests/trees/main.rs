//! The tree learners against a naive device, against exhaustive search, and against themselves on other threads and
//! ranks.

mod exhaustive;
mod explaining;
mod naive;
mod problems;
mod properties;
mod sameness;

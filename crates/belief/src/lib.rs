//! Inference in discrete graphical models: their formats, belief propagation, exact elimination, and the methods between
//! those two. Internal; the public crate is `paceline`.
//!
//! One loop, in [`schedule`], drives every method through the [`schedule::Kernel`] trait. There are two families of
//! kernels. The general one takes any factor graph, in double precision and with exact zeros. The compact one, in
//! [`pairwise`], takes large pairwise graphs whose matrices have no zeros, in single precision, and is the one that a
//! GPU can replace. Within a stage no update reads what another writes, so threads, ranks and queues cannot reorder
//! anything that shows.
//!
//! [`exact`] eliminates variables, conditioning on a cutset where memory is short. Past that, [`bounded`] splits the buckets
//! that are too large. Both count their work and never read a clock, so an answer is the same on every machine.
//!
//! It knows no tables, GPUs or MPI.

pub mod bayes;
pub mod bounded;
mod disjoint;
mod error;
mod evidence;
pub mod exact;
mod factors;
mod fixed_points;
mod general;
mod mixture;
mod model;
mod names;
mod pairs;
pub mod pairwise;
mod partition;
mod queue;
pub mod read;
mod reduce;
pub mod schedule;
mod shape;
mod solve;
pub mod synthetic;

pub use error::{Error, Result};
pub use evidence::{Evidence, Finding};
pub use factors::FactorGraph;
pub use model::{Graph, Model};
pub use names::{Names, StateNames, VariableNames};
pub use pairs::PairGraph;
pub use reduce::Reduced;
pub use shape::{Shape, TRAITS, traits};
pub use solve::{Messages, Origin, Problem, Solution, Task};

//! Inference in discrete graphical models: their formats, belief propagation and exact elimination. Internal; the public
//! crate is `paceline`.
//!
//! One loop, in [`schedule`], drives every method through the [`schedule::Kernel`] trait. There are two families of
//! kernels. The general one takes any factor graph, in double precision and with exact zeros. The compact one, in
//! [`pairwise`], takes large pairwise graphs whose matrices have no zeros, in single precision, and is the one that a
//! GPU can replace. Within a stage no update reads what another writes, so threads, ranks and queues cannot reorder
//! anything that shows.
//!
//! It knows no tables, GPUs or MPI.

mod disjoint;
mod error;
mod evidence;
pub mod exact;
mod factors;
mod general;
mod model;
mod names;
mod pairs;
pub mod pairwise;
mod partition;
mod queue;
pub mod read;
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
pub use shape::{Shape, TRAITS, traits};
pub use solve::{Messages, Problem, Solution, Task};

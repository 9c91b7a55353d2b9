//! Paceline on NVIDIA and AMD cards: the drivers, and the kernels behind the learners' device traits.
//! Internal; the public crate is `paceline`.
//!
//! Kernels are include-free CUDA C, one source for both vendors, compiled at run time and cached on disk. The vendors'
//! libraries are loaded at run time too, so building needs only cargo; the price is a second or so of compiling on a
//! machine's first run. The `emulator` feature adds a driver that runs the same sources on the CPU, for tests.
//!
//! It does not know how a tree is grown or a step is chosen.

mod belief;
mod cache;
mod cards;
pub mod check;
mod compiler;
mod driver;
mod error;
mod gpu;
mod launch;
mod libraries;
pub mod linear;
mod memory;
mod predict;
pub mod roofline;
mod shapes;
pub mod sources;
mod transfer;
mod trees;

pub use cache::{KernelCache, user_cache};
pub use cards::{Backend, BackendCards, Card, find_cards};
pub use compiler::Compiler;
#[cfg(feature = "emulator")]
pub use driver::emulator::Emulation;
pub use error::{Error, Result, Size};
pub use gpu::{Gpu, Properties, Traffic};
pub use launch::{Arg, Kernel, Launch, Module};
pub use libraries::set_python_path;
pub use memory::{Buffer, Pinned};
pub use predict::GpuPredictor;
pub use shapes::LaunchShapes;
pub use sources::KernelSource;

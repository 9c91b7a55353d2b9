//! Batches of images for training, made on threads. Internal; `python -m paceline.vision` is what people use.
//!
//! An epoch's order and each image's crop are hashes of the seed, the epoch and the image's index. So a step holds the
//! same pixels however many ranks and threads share it, and resuming needs no generator's state. Pixels leave as bytes,
//! a quarter of what floats would send to a card. The crate knows no model and no tensor library.

mod cifar;
mod crop;
mod dataset;
mod decode;
mod folders;
mod loader;
mod orientation;
mod resize;

use std::path::Path;

pub use crop::Augment;
pub use dataset::{Dataset, Split};
pub use loader::{Batch, Batches, Epoch, Order};
pub use paceline_files::{Error, Result};

/// Red, green and blue bytes, pixel after pixel and row after row.
#[derive(Debug, Clone, PartialEq)]
struct Picture {
    width: usize,
    height: usize,
    pixels: Vec<u8>,
}

fn fault(path: &Path, problem: impl Into<String>) -> Error {
    Error::content(path, problem.into())
}

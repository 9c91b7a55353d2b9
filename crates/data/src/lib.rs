//! From a table and a recipe to a [`Dataset`]: rows that are ready to learn from. Internal; the public crate is `paceline`.
//!
//! Raw rows are streamed and never kept. A narrow first pass counts the rows that pass the filter and collects the
//! categories, which gives every row its number. Every later random choice hashes that number, which is what makes a
//! model independent of files and ranks. The price is one more pass than a sketch would need.
//!
//! It does not know which learner comes next.

mod count;
mod dataset;
mod dictionary;
mod encoding;
mod rows;
mod split;

pub use count::{KeptRows, MOST_CLASSES, MOST_LEVELS, Statistics};
pub use dataset::{Dataset, Selection, Tables};
pub use dictionary::{Dictionary, Labels};
pub use encoding::{Encoder, Encoding};
pub use rows::{Rows, pick, read_part};
pub use split::Holdout;

//! From a table and a recipe to a [`Dataset`]: rows that are ready to learn from. Internal; the public crate is `paceline`.
//!
//! Raw rows are streamed and never kept. A narrow first pass counts the rows that pass the filter and collects the
//! categories, which gives every row its number. Every later random choice hashes that number, which is what makes a
//! model independent of files and ranks. The price is one more pass than a sketch would need.
//!
//! It does not know which learner comes next.

mod constructed;
mod count;
mod dataset;
mod deal;
mod dictionary;
mod encoding;
mod extend;
mod local;
mod order;
mod positions;
mod repeats;
mod rows;
mod sample;
mod split;
mod statistics;
mod targets;
mod words;

pub use constructed::{CODE_BITS, Constructed, Key, Lookup, Operation, cell};
pub use count::{KeptRows, MOST_CLASSES, MOST_LEVELS, Statistics};
pub use dataset::{Dataset, Selection, Tables};
pub use dictionary::{Dictionary, Labels};
pub use encoding::{Encoder, Encoding};
pub use extend::{Blocks, Drawn, Gathered};
pub use local::{Draw, gather_batches, gather_in_order, ranks};
pub use order::{Groups, Order, Search, TimeChoice, Times, is_named_like_identifier};
pub use repeats::{Repeats, Sameness};
pub use rows::{Rows, pick, read_part};
pub use sample::Sample;
pub use split::{Role, Scheme, Split};
pub use statistics::{BLOCKS, Blocked, CellStatistics, Measures};
pub use targets::Targets;

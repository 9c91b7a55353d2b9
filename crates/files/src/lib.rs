//! Opening what people save, and replacing a file safely. Internal; the public crate is `paceline`.
//!
//! Every reader and writer goes through this crate, so that gzip, pipes, separators and titles above a header are dealt
//! with once. It does not know what a file means. Text is UTF-8; anything else is refused, never guessed.

mod bytes;
mod delimited;
mod dialect;
mod error;
mod input;
mod record;
mod records;
mod replace;
mod spelling;

pub use bytes::{Bytes, Reader};
pub use delimited::Delimited;
pub use error::{Error, Result};
pub use input::{Input, MAX_READ_BYTES, read, read_at_most, read_text, refuse_remote};
pub use record::{Record, Syntax, trim};
pub use records::{MAX_COLUMNS, MAX_LINE_BYTES, Records};
pub use replace::{Replacement, check_writable, loud, replace, replace_all};
pub use spelling::{Decimal, is_gap, is_missing, lookalikes, looks, plain_number};

//! Opening what people save, and replacing a file safely. Internal; the public crate is `paceline`.
//!
//! Every reader and writer goes through this crate, so that compression, pipes, separators and titles above a header are dealt
//! with once. It does not know what a file means. Text is UTF-8 unless its byte-order mark or the user says
//! otherwise: an encoding is never guessed.

mod bytes;
mod delimited;
mod dialect;
mod error;
mod input;
mod kind;
mod record;
mod records;
mod replace;
mod spelling;
mod text;

pub use bytes::{Bytes, Reader, Version};
pub use delimited::Delimited;
pub use error::{Error, Result};
pub use input::{Input, MAX_READ_BYTES, read, read_at_most, read_text, refuse_remote};
pub use kind::{Kind, check_output, check_replaceable, has_table_extension};
pub use record::{Record, Syntax, trim};
pub use records::{MAX_COLUMNS, MAX_LINE_BYTES, Records};
pub use replace::{Replacement, check_writable, loud, replace, replace_all};
pub use spelling::{Decimal, is_gap, is_missing, lookalikes, looks, plain_number};
pub use text::{Encoding, MissingWords, TextOptions};

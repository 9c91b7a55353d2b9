//! Opening what people save, and replacing a file safely. Internal; the public crate is `paceline`.
//!
//! Every reader and writer goes through this crate, so that stores, compression, pipes, separators and titles above a header are dealt
//! with once. It does not know what a file means. Text is UTF-8 unless its byte-order mark or the user says
//! otherwise: an encoding is never guessed.

mod address;
mod bytes;
mod delimited;
mod dialect;
mod error;
mod foreign;
mod input;
mod kind;
mod places;
mod record;
mod records;
mod replace;
mod spelling;
#[cfg_attr(not(feature = "stores"), path = "store/absent.rs")]
mod store;
mod text;

pub use address::{is_remote, is_web, refuse_remote, shown};
pub use bytes::{Bytes, Reader, Version};
pub use delimited::Delimited;
pub use error::{Error, Result};
pub use foreign::refuse_foreign;
pub use input::{Input, MAX_READ_BYTES, read, read_at_most, read_text};
pub use kind::{Kind, check_output, check_replaceable, has_arrow_extension, has_table_extension};
pub use paceline_message::without_secrets;
pub use places::{Entry, Places, expanded, is_file, is_pattern, real};
pub use record::{Record, Syntax, trim};
pub use records::{MAX_COLUMNS, MAX_LINE_BYTES, Records};
pub use replace::{Replacement, check_writable, loud, replace, replace_all};
pub use spelling::{Decimal, is_gap, is_missing, lookalikes, looks, plain_number};
pub use text::{Encoding, MissingWords, TextOptions};

//! Finding the messages of an Arrow IPC file or stream.

use std::ops::Range;

use arrow_ipc::{Block, Message};
use paceline_files::Input;

use super::ARROW;
use crate::Result;
use crate::format::Layout;

const CONTINUATION: [u8; 4] = [0xff; 4];

/// A message's header, and where its body lies.
pub(super) struct Framed {
    header: Vec<u8>,
    pub(super) body: Range<u64>,
}

impl Framed {
    /// The message that starts at `start`, or `None` for the mark that ends a stream.
    fn at(input: &Input, start: u64) -> Result<Option<Self>> {
        let bytes = |start: u64, length: u64| {
            ARROW.guarded(input, || input.range(start..start.saturating_add(length)).map_err(|_| "it ends early"))
        };
        let prefix = bytes(start, 8)?;
        let [first, second] = [0, 4].map(|at| [0, 1, 2, 3].map(|byte| prefix[at + byte]));
        // Before version 0.15 the length came first.
        let (start, length) = if first == CONTINUATION { (start + 8, second) } else { (start + 4, first) };
        let length = u64::from(u32::from_le_bytes(length));
        if length == 0 {
            return Ok(None);
        }
        let header = bytes(start, length)?;
        let body = ARROW.guarded(input, || arrow_ipc::root_as_message(&header))?.bodyLength();
        let (start, size) = (start + length, input.size()?);
        match u64::try_from(body).ok().filter(|&body| body <= size - start) {
            Some(body) => Ok(Some(Self { header, body: start..start + body })),
            None => Err(ARROW.damaged(input, "it ends early")),
        }
    }

    pub(super) fn message(&self) -> Message<'_> {
        arrow_ipc::root_as_message(&self.header).expect("it was verified when it was read")
    }
}

/// The schema, and the other messages in the order in which they take effect.
pub(super) fn read(input: &Input, layout: Layout) -> Result<(arrow_schema::Schema, Vec<Framed>)> {
    let schema = |stored: Option<arrow_ipc::Schema>| match stored {
        Some(stored) if stored.endianness().equals_to_target_endianness() => {
            ARROW.guarded(input, || arrow_ipc::convert::try_fb_to_schema(stored))
        }
        _ => Err(ARROW.damaged(input, "it has no schema in this machine's byte order")),
    };
    if layout == Layout::ArrowStream {
        let (mut messages, mut next) = (Vec::new(), 0);
        // The closing mark is required here, since without it a stream that was cut between two batches would pass for whole.
        while let Some(framed) = Framed::at(input, next)? {
            next = framed.body.end;
            messages.push(framed);
        }
        if messages.is_empty() || next + 8 != input.size()? {
            return Err(ARROW.damaged(input, "it goes on past its end"));
        }
        return Ok((schema(messages.remove(0).message().header_as_schema())?, messages));
    }
    let footer = input.range(layout.footer(input)?.ok_or_else(|| ARROW.damaged(input, "it has no footer"))?)?;
    let footer = ARROW.guarded(input, || arrow_ipc::root_as_footer(&footer))?;
    let blocks: Vec<&Block> = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten().collect();
    let header =
        |block: &Block| block.offset() as u64..(block.offset() as u64).saturating_add(block.metaDataLength() as u64);
    input.will_read(blocks.iter().map(|block| header(block)));
    let framed = |block: &Block| {
        let found = Framed::at(input, header(block).start)?.filter(|found| found.body.start == header(block).end);
        found.ok_or_else(|| ARROW.damaged(input, "its footer contradicts its batches"))
    };
    Ok((schema(footer.schema())?, blocks.into_iter().map(framed).collect::<Result<_>>()?))
}

//! One output from every rank's rows, in rank order.
//!
//! All ranks compute at once. The first writes its own rows as they come. The others keep theirs in a temporary file until
//! it is their turn, so no rank's memory grows with the output, and only the first needs to reach its folder.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use paceline_job::{Error, ErrorKind, Result};
use paceline_runtime::Worker;
use paceline_table::{Chunk, Encoder, Output, OutputKind};

/// About how much travels in one exchange.
const PARCEL_BYTES: u64 = 8 << 20;

pub enum Ordered {
    First(Output),
    Later { encoder: Encoder, spool: File, lengths: Vec<u64> },
}

impl Ordered {
    pub fn create(
        path: Option<&Path>,
        results: &[(String, OutputKind)],
        kept: &[(String, OutputKind)],
        worker: &Worker,
    ) -> Result<Self> {
        if worker.rank() == 0 {
            return Ok(Self::First(Output::create(path, results, kept)?));
        }
        let spool = tempfile::tempfile().map_err(unspooled)?;
        Ok(Self::Later { encoder: Encoder::new(path, results, kept)?, spool, lengths: Vec::new() })
    }

    pub fn encoder(&self) -> Encoder {
        match self {
            Self::First(output) => output.encoder(),
            Self::Later { encoder, .. } => encoder.clone(),
        }
    }

    pub fn write(&mut self, chunk: Chunk) -> Result<()> {
        match self {
            Self::First(output) => Ok(output.write(chunk)?),
            Self::Later { spool, lengths, .. } => {
                let bytes = chunk.into_bytes();
                lengths.push(bytes.len() as u64);
                spool.write_all(&bytes).map_err(unspooled)
            }
        }
    }

    /// Brings the later ranks' rows to the first, which completes the output.
    pub fn finish(mut self, worker: &Worker) -> Result<()> {
        let local = match &mut self {
            Self::First(_) => &[][..],
            Self::Later { spool, lengths, .. } => spool.rewind().map(|()| &lengths[..]).map_err(unspooled)?,
        };
        for (sender, lengths) in worker.all_gather(local)?.into_iter().enumerate() {
            let largest = lengths.iter().copied().max().unwrap_or(0);
            for parcel in lengths.chunks((PARCEL_BYTES / largest.max(1)).max(1) as usize) {
                let mut messages = vec![Vec::new(); worker.ranks()];
                if let Self::Later { spool, .. } = &mut self
                    && sender == worker.rank()
                {
                    messages[0] = vec![0u8; parcel.iter().sum::<u64>() as usize];
                    spool.read_exact(&mut messages[0]).map_err(unspooled)?;
                }
                let received = worker.all_to_all(messages)?;
                let Self::First(output) = &mut self else { continue };
                let mut rest = &received[sender][..];
                for &length in parcel {
                    let chunk;
                    (chunk, rest) = rest.split_at(length as usize);
                    output.write(output.encoder().receive(chunk.to_vec())?)?;
                }
            }
        }
        if let Self::First(output) = self { Ok(output.finish()?) } else { Ok(()) }
    }
}

fn unspooled(cause: io::Error) -> Error {
    let folder = std::env::temp_dir();
    Error::new(
        ErrorKind::Io,
        format!("cannot keep rows in {}: {cause}; set TMPDIR to a folder with room", folder.display()),
    )
}

//! Small copies that happen many times a second, through pinned memory that is kept between them.

use std::ops::Range;

use bytemuck::Pod;

use crate::{Arg, Buffer, Gpu, Pinned, Result};

/// An array on the card and its twin on the host. Both grow when they must.
pub(crate) struct Mirror<T> {
    gpu: Gpu,
    pub card: Buffer<T>,
    host: Pinned<T>,
}

impl<T: Pod> Mirror<T> {
    pub fn new(gpu: &Gpu, len: usize) -> Result<Self> {
        Ok(Self { gpu: gpu.clone(), card: gpu.alloc(len.max(1))?, host: gpu.pinned(len.max(1))? })
    }

    /// Makes room for `len` elements, which may lose the present ones.
    pub fn reserve(&mut self, len: usize) -> Result<()> {
        if len > self.card.len() {
            *self = Self::new(&self.gpu, len.max(2 * self.card.len()))?;
        }
        Ok(())
    }

    /// Makes the first `len` elements on the card zero.
    pub fn clear(&mut self, len: usize) -> Result<()> {
        self.reserve(len)?;
        self.card.fill(0..len, T::zeroed())
    }

    /// Queues a copy to the card of the `len` elements that `write` writes.
    pub fn send(&mut self, len: usize, write: impl FnOnce(&mut [T])) -> Result<()> {
        self.reserve(len)?;
        write(&mut self.host.write()?[..len]);
        self.card.upload_async(0, &mut self.host, 0..len)
    }

    /// Waits for the stream, and returns these elements of the card's.
    pub fn fetch(&mut self, range: Range<usize>) -> Result<&[T]> {
        self.card.download_async(range.start, &mut self.host, range.clone())?;
        Ok(&self.host.read()?[range])
    }
}

/// The tables that a few launches need, sent in one copy.
pub(crate) struct Parcel {
    words: Vec<u32>,
    mirror: Mirror<u32>,
}

/// Where a table lies in its [`Parcel`].
#[derive(Clone, Copy)]
pub(crate) struct Packed(usize);

impl Parcel {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Ok(Self { words: Vec::new(), mirror: Mirror::new(gpu, 1 << 16)? })
    }

    /// Adds a table, aligned to 16 bytes, to the next copy.
    pub fn pack<T: Pod>(&mut self, table: impl IntoIterator<Item = T>) -> Packed {
        let start = self.words.len();
        table.into_iter().for_each(|entry| self.words.extend_from_slice(bytemuck::cast_slice(&[entry])));
        self.words.resize((self.words.len() + 1).next_multiple_of(4), 0);
        Packed(start)
    }

    /// Queues the copy. Its tables stay in place until the next.
    pub fn send(&mut self) -> Result<()> {
        let sent = self.mirror.send(self.words.len(), |host| host.copy_from_slice(&self.words));
        self.words.clear();
        sent
    }

    pub fn arg(&self, Packed(start): Packed) -> Arg<'_> {
        self.mirror.card.at(start)
    }

    pub fn address(&self, Packed(start): Packed) -> u64 {
        self.mirror.card.address(start)
    }

    /// Waits for the stream, and returns what kernels have made of a table's first words.
    pub fn fetch(&mut self, Packed(start): Packed, len: usize) -> Result<&[u32]> {
        self.mirror.fetch(start..start + len)
    }
}

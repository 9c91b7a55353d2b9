//! Typed memory on a card, pinned memory on the host, and the copies between them.
//!
//! Offsets and lengths count elements. One that leaves its buffer is a bug in the caller, and panics as a slice would.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use rayon::prelude::*;

use crate::driver::{Address, Transfer};
use crate::gpu::{Open, lock};
use crate::{Arg, Gpu, Result, sources};

/// Large copies of ordinary memory pass through the two halves of a pinned block of this size. The drivers do the same
/// by themselves, but on one thread, which cannot keep the bus full.
pub(crate) const STAGING_BYTES: usize = 32 << 20;

/// An array on a card. Its methods take `&self` because the stream puts all access to it in order.
pub struct Buffer<T> {
    gpu: Gpu,
    address: Address,
    len: usize,
    element: PhantomData<T>,
}

/// An array on the host that the card copies to and from while the host works on.
pub struct Pinned<T> {
    open: Arc<Open>,
    pointer: usize,
    len: usize,
    /// The last copy that involves it.
    ticket: u64,
    element: PhantomData<T>,
}

impl Gpu {
    /// Room for `len` elements of unknown value, aligned to 256 bytes.
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = len.saturating_mul(size_of::<T>()).max(1);
        let fits = bytes as u64 <= self.properties().memory;
        match if fits { self.open.driver.allocate(bytes)? } else { None } {
            Some(address) => Ok(Buffer { gpu: self.clone(), address, len, element: PhantomData }),
            None => Err(self.out_of_memory(bytes as u64, self.free_memory()?, "a working buffer")),
        }
    }

    /// `len` zeros.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.alloc(len)?;
        buffer.zero().map(|()| buffer)
    }

    /// A copy of `values`.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.alloc(values.len())?;
        buffer.upload(0, values).map(|()| buffer)
    }

    /// `len` zeros in pinned memory. Pinning is slow, so keep it for many copies.
    pub fn pinned<T: Pod>(&self, len: usize) -> Result<Pinned<T>> {
        assert!(align_of::<T>() <= 256);
        let pointer = self.open.driver.allocate_pinned(len.saturating_mul(size_of::<T>()).max(1))?;
        // SAFETY: the allocation is this long, and aligned to 256 bytes at least.
        unsafe { pointer.cast::<T>().write_bytes(0, len) };
        Ok(Pinned { open: self.open.clone(), pointer: pointer as usize, len, ticket: 0, element: PhantomData })
    }
}

impl<T: Pod> Buffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A kernel's pointer to the first element.
    pub fn arg(&self) -> Arg<'_> {
        self.at(0)
    }

    /// A kernel's pointer to the element at `offset`.
    pub fn at(&self, offset: usize) -> Arg<'_> {
        Arg::pointer(self.address(offset))
    }

    /// The same pointer as a number, for a field of a structure. The buffer must outlive the launches that get it.
    pub fn address(&self, offset: usize) -> u64 {
        self.span(offset, 0)
    }

    fn span(&self, offset: usize, count: usize) -> Address {
        assert!(offset <= self.len && count <= self.len - offset, "{count} at {offset} in a buffer of {}", self.len);
        self.address + (offset * size_of::<T>()) as u64
    }

    /// Queues setting every element to zero.
    pub fn zero(&self) -> Result<()> {
        self.fill(0..self.len, T::zeroed())
    }

    /// Queues setting the elements in `range` to `value`. For a value of more than 8 bytes, or of an odd size, whose
    /// bytes differ, it also waits for the stream.
    pub fn fill(&self, range: Range<usize>, value: T) -> Result<()> {
        let (address, count) = (self.span(range.start, range.len()), range.len());
        let (driver, pattern) = (&self.gpu.open.driver, bytemuck::bytes_of(&value));
        let (size, bytes) = (pattern.len(), count * pattern.len());
        if bytes == 0 {
            return Ok(());
        }
        if pattern.iter().all(|&byte| byte == pattern[0]) {
            // SAFETY: `span` checked the range.
            return unsafe { driver.fill_bytes(address, pattern[0], bytes) };
        }
        if size == 4 {
            // SAFETY: `span` checked the range.
            return unsafe { driver.fill_words(address, bytemuck::pod_read_unaligned(pattern), count) };
        }
        let (module, start) = (self.gpu.module(&sources::FILL)?, Arg::pointer(address));
        if size == 8 {
            let arguments = [start, Arg::value(&count), Arg::value(&value)];
            return module.kernel("fill_pairs")?.launch(self.gpu.elementwise(count), &arguments);
        }
        self.upload(range.start, &[value])?;
        let (name, unit) = if size.is_multiple_of(4) { ("repeat_words", 4) } else { ("repeat_bytes", 1) };
        let (units, period) = (bytes / unit, (size / unit) as u32);
        module.kernel(name)?.launch(self.gpu.elementwise(units), &[start, Arg::value(&units), Arg::value(&period)])
    }

    /// Queues a copy of `source[range]`, which must not overlap its destination, to `offset`.
    pub fn copy_from(&self, offset: usize, source: &Self, range: Range<usize>) -> Result<()> {
        let (from, to) = (source.span(range.start, range.len()), self.span(offset, range.len()));
        // SAFETY: `span` checked both ranges.
        unsafe { self.queue(Transfer::Within { from, to }, range.len() * size_of::<T>()) }
    }

    /// Copies `values` to `offset`, and waits for the stream.
    pub fn upload(&self, offset: usize, values: &[T]) -> Result<()> {
        let (to, bytes) = (self.span(offset, values.len()), bytemuck::cast_slice::<T, u8>(values));
        if bytes.len() < 2 * STAGING_BYTES {
            // SAFETY: `span` checked the range, and `values` is borrowed until the wait has ended.
            unsafe { self.queue(Transfer::Upload { from: bytes.as_ptr(), to }, bytes.len()) }?;
            return self.gpu.synchronize();
        }
        self.staged(|halves| {
            for (index, piece) in bytes.chunks(STAGING_BYTES / 2).enumerate() {
                let (half, to) = (halves[index % 2], to + (index * STAGING_BYTES / 2) as u64);
                // SAFETY: the last copy from this half ended at the previous turn's wait.
                copy_on_threads(unsafe { std::slice::from_raw_parts_mut(half, piece.len()) }, piece);
                self.gpu.synchronize()?;
                // SAFETY: `span` checked the range, and this half is left alone until the next wait.
                unsafe { self.queue(Transfer::Upload { from: half, to }, piece.len()) }?;
            }
            Ok(())
        })
    }

    /// Waits for the stream, and fills `values` from `offset`.
    pub fn download(&self, offset: usize, values: &mut [T]) -> Result<()> {
        let (from, bytes) = (self.span(offset, values.len()), bytemuck::cast_slice_mut::<T, u8>(values));
        if bytes.len() < 2 * STAGING_BYTES {
            // SAFETY: `span` checked the range, and `values` is borrowed until the wait has ended.
            unsafe { self.queue(Transfer::Download { from, to: bytes.as_mut_ptr() }, bytes.len()) }?;
            return self.gpu.synchronize();
        }
        let (total, step) = (bytes.len(), STAGING_BYTES / 2);
        self.staged(|halves| {
            let fetch = |index: usize| {
                let transfer = Transfer::Download { from: from + (index * step) as u64, to: halves[index % 2] };
                // SAFETY: `span` checked the range, and this half is left alone until the next wait.
                unsafe { self.queue(transfer, total.saturating_sub(index * step).min(step)) }
            };
            fetch(0)?;
            for (index, piece) in bytes.chunks_mut(step).enumerate() {
                self.gpu.synchronize()?;
                fetch(index + 1)?;
                // SAFETY: the wait ended the copy into this half, and the one now queued goes to the other.
                copy_on_threads(piece, unsafe { std::slice::from_raw_parts(halves[index % 2], piece.len()) });
            }
            Ok(())
        })
    }

    /// Waits for the stream, and returns every element.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.len];
        self.download(0, &mut values).map(|()| values)
    }

    /// Queues a copy of `source[range]` to `offset`.
    pub fn upload_async(&self, offset: usize, source: &mut Pinned<T>, range: Range<usize>) -> Result<()> {
        let transfer = Transfer::Upload { from: source.span(self, &range), to: self.span(offset, range.len()) };
        // SAFETY: both ranges were checked, and the ticket keeps the host off the memory until the copy has ended.
        unsafe { self.queue(transfer, range.len() * size_of::<T>()) }?;
        source.ticket = source.open.ticket();
        Ok(())
    }

    /// Queues a copy from `offset` into `target[range]`.
    pub fn download_async(&self, offset: usize, target: &mut Pinned<T>, range: Range<usize>) -> Result<()> {
        let transfer = Transfer::Download { from: self.span(offset, range.len()), to: target.span(self, &range) };
        // SAFETY: both ranges were checked, and the ticket keeps the host off the memory until the copy has ended.
        unsafe { self.queue(transfer, range.len() * size_of::<T>()) }?;
        target.ticket = target.open.ticket();
        Ok(())
    }

    /// # Safety
    ///
    /// As for the driver's `copy`.
    unsafe fn queue(&self, transfer: Transfer, bytes: usize) -> Result<()> {
        // SAFETY: the caller's.
        if bytes == 0 { Ok(()) } else { unsafe { self.gpu.open.driver.copy(transfer, bytes) } }
    }

    /// Lends `copy` the halves of a staging block, and waits for the stream afterwards.
    fn staged(&self, copy: impl FnOnce([*mut u8; 2]) -> Result<()>) -> Result<()> {
        let open = &self.gpu.open;
        let idle = lock(&open.staging).pop();
        let block = idle.map_or_else(|| open.driver.allocate_pinned(STAGING_BYTES), |block| Ok(block as *mut u8))?;
        let result = copy([block, block.wrapping_add(STAGING_BYTES / 2)]).and(open.synchronize());
        lock(&open.staging).push(block as usize);
        result
    }
}

/// Uses the job's threads if called on one of them, and never starts `rayon`'s process-wide pool.
fn copy_on_threads(to: &mut [u8], from: &[u8]) {
    if rayon::current_thread_index().is_some() {
        to.par_chunks_mut(1 << 20).zip(from.par_chunks(1 << 20)).for_each(|(to, from)| to.copy_from_slice(from));
    } else {
        to.copy_from_slice(from);
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // After a fault nothing runs any more, so freeing is safe whatever the wait returns.
        let _ = self.gpu.synchronize();
        // SAFETY: the allocation is this buffer's own, and nothing is queued.
        unsafe { self.gpu.open.driver.free(self.address) };
    }
}

impl<T: Pod> Pinned<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The elements. It waits for the stream only if a copy that involves them may still be running.
    pub fn read(&self) -> Result<&[T]> {
        self.open.await_copy(self.ticket)?;
        // SAFETY: the memory is initialised, and queueing another copy takes `&mut self`.
        Ok(unsafe { std::slice::from_raw_parts(self.pointer as *const T, self.len) })
    }

    /// The elements, to change. It waits as [`Pinned::read`] does.
    pub fn write(&mut self) -> Result<&mut [T]> {
        self.open.await_copy(self.ticket)?;
        // SAFETY: as in `read`, and the borrow is exclusive.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.pointer as *mut T, self.len) })
    }

    fn span(&self, partner: &Buffer<T>, range: &Range<usize>) -> *mut u8 {
        assert!(Arc::ptr_eq(&self.open, &partner.gpu.open), "pinned memory of another card");
        assert!(range.start <= range.end && range.end <= self.len, "{range:?} in pinned memory of {}", self.len);
        (self.pointer + range.start * size_of::<T>()) as *mut u8
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        let _ = self.open.await_copy(self.ticket);
        // SAFETY: the allocation is this value's own, and no copy of it is queued.
        unsafe { self.open.driver.free_pinned(self.pointer as *mut u8, (self.len * size_of::<T>()).max(1)) };
    }
}

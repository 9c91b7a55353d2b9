//! The few calls that every back end provides. Checks, caching and lifetimes are written once, above them.

pub mod cuda;
#[cfg(feature = "emulator")]
pub mod emulator;
pub mod hip;

use std::ffi::{CStr, c_char, c_void};

use crate::{KernelSource, Launch, Result};

/// A place in the card's memory.
pub type Address = u64;

/// A driver's opaque pointer to a module or a function, as a number so that threads can share it.
pub type Handle = usize;

/// A copy between the host's memory and the card's, or within the card's.
#[derive(Clone, Copy)]
pub enum Transfer {
    Upload { from: *const u8, to: Address },
    Download { from: Address, to: *mut u8 },
    Within { from: Address, to: Address },
}

/// One open card with one stream. Fills, copies and launches are queued on it and run in order.
///
/// The unsafe methods need addresses and handles that this driver gave out and that are still live, and lengths that
/// stay inside their allocations. Host memory in a transfer must be left alone until the next `synchronize`.
pub trait Driver: Send + Sync {
    fn free_memory(&self) -> Result<u64>;
    /// `None` when the card is full. The address is aligned to 256 bytes.
    fn allocate(&self, bytes: usize) -> Result<Option<Address>>;
    /// No queued work may use the allocation.
    unsafe fn free(&self, address: Address);
    fn allocate_pinned(&self, bytes: usize) -> Result<*mut u8>;
    /// No queued work may use the allocation.
    unsafe fn free_pinned(&self, pointer: *mut u8, bytes: usize);
    unsafe fn fill_bytes(&self, address: Address, value: u8, count: usize) -> Result<()>;
    unsafe fn fill_words(&self, address: Address, value: u32, count: usize) -> Result<()>;
    unsafe fn copy(&self, transfer: Transfer, bytes: usize) -> Result<()>;
    /// Compiles `source`, or finds it in the cache, and loads it.
    fn load(&self, source: &KernelSource) -> Result<Handle>;
    /// No queued work may use the module.
    unsafe fn unload(&self, module: Handle);
    /// The kernel `name`, allowed as much dynamic shared memory as the card can give it.
    unsafe fn function(&self, module: Handle, name: &CStr) -> Result<Handle>;
    /// `values` points to each argument and `sizes` gives its bytes. They are copied before this returns.
    unsafe fn launch(&self, kernel: Handle, shape: Launch, values: &mut [*mut c_void], sizes: &[usize]) -> Result<()>;
    fn synchronize(&self) -> Result<()>;
    fn traffic(&self) -> crate::Traffic {
        crate::Traffic::default()
    }
}

/// The text in a C array, up to its first zero.
fn text_of(array: &[u8]) -> String {
    String::from_utf8_lossy(array.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// A driver's description of `status`.
///
/// # Safety
///
/// `description` is null or a terminated string.
unsafe fn describe(description: *const c_char, status: i64) -> String {
    // SAFETY: the caller vouches for it.
    let text = (!description.is_null()).then(|| unsafe { CStr::from_ptr(description) }.to_string_lossy());
    format!("{} (status {status})", text.unwrap_or("unknown error".into()))
}

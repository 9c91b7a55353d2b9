//! Running kernels.

use std::ffi::{CString, c_void};
use std::sync::Arc;

use bytemuck::Pod;

use crate::driver::{Address, Handle};
use crate::gpu::Open;
use crate::{Error, Result};

/// Arguments are laid out on the stack, so that a launch allocates nothing.
const MAX_ARGUMENTS: usize = 32;

/// The shape of one launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Launch {
    /// Blocks in x, and in y (at most 65,535). A grid with no blocks does nothing.
    pub grid: (u32, u32),
    /// Threads in a block, at most 1,024.
    pub block: u32,
    /// Dynamic shared memory for each block.
    pub shared_bytes: u32,
}

impl Launch {
    /// One row of `blocks`, with no dynamic shared memory.
    pub fn new(blocks: u32, threads: u32) -> Self {
        Self { grid: (blocks, 1), block: threads, shared_bytes: 0 }
    }

    /// The same with `bytes` of dynamic shared memory.
    pub fn shared(self, bytes: usize) -> Self {
        Self { shared_bytes: bytes.try_into().unwrap_or(u32::MAX), ..self }
    }
}

/// One argument of a kernel: a [`Buffer::arg`](crate::Buffer::arg), a [`Buffer::at`](crate::Buffer::at), a null
/// pointer or a value.
#[derive(Debug, Clone, Copy)]
pub struct Arg<'a>(Passed<'a>);

#[derive(Debug, Clone, Copy)]
enum Passed<'a> {
    Pointer(Address),
    Value(&'a [u8]),
}

impl<'a> Arg<'a> {
    /// A null pointer.
    pub const NULL: Self = Self(Passed::Pointer(0));

    /// A scalar or a `#[repr(C)]` structure, by value. Its size must be the parameter's.
    pub fn value<T: Pod>(value: &'a T) -> Self {
        Self(Passed::Value(bytemuck::bytes_of(value)))
    }

    pub(crate) fn pointer(address: Address) -> Self {
        Self(Passed::Pointer(address))
    }
}

/// The compiled kernels of one source.
#[derive(Clone)]
pub struct Module {
    open: Arc<Open>,
    handle: Handle,
}

impl Module {
    pub(crate) fn new(open: Arc<Open>, handle: Handle) -> Self {
        Self { open, handle }
    }

    /// The kernel declared as `KERNEL name(...)`.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let terminated = CString::new(name).map_err(|error| Error::failed(name, error))?;
        // SAFETY: modules stay loaded while the card is open.
        let handle = unsafe { self.open.driver.function(self.handle, &terminated) };
        Ok(Kernel { open: self.open.clone(), handle: handle.map_err(|error| blame(name, error))?, name: name.into() })
    }
}

/// A kernel, ready to launch.
#[derive(Clone)]
pub struct Kernel {
    open: Arc<Open>,
    handle: Handle,
    name: Box<str>,
}

impl Kernel {
    /// Queues the kernel and returns at once.
    ///
    /// Kernel sources are trusted as this crate's own code: a card checks neither their arguments nor their indices.
    /// The emulator checks both, so every launch needs a test that runs it there.
    pub fn launch(&self, shape: Launch, arguments: &[Arg<'_>]) -> Result<()> {
        let Launch { grid: (x, y), block, shared_bytes } = shape;
        if x == 0 || y == 0 {
            return Ok(());
        }
        let fits = x <= i32::MAX as u32 && y <= 65_535 && shared_bytes <= self.open.properties.max_shared_bytes;
        if !fits || !(1..=1024).contains(&block) || arguments.len() > MAX_ARGUMENTS {
            return Err(Error::failed(&*self.name, format!("this card cannot run {shape:?}")));
        }
        let (mut values, mut sizes) = ([std::ptr::null_mut::<c_void>(); MAX_ARGUMENTS], [0; MAX_ARGUMENTS]);
        for (index, Arg(argument)) in arguments.iter().enumerate() {
            let bytes = match argument {
                Passed::Pointer(address) => bytemuck::bytes_of(address),
                Passed::Value(bytes) => bytes,
            };
            (values[index], sizes[index]) = (bytes.as_ptr().cast_mut().cast(), bytes.len());
        }
        let count = arguments.len();
        // SAFETY: the driver only reads the arguments, which outlive the call. A buffer waits for the stream before it
        // is freed, so it outlives the kernel.
        let queued = unsafe { self.open.driver.launch(self.handle, shape, &mut values[..count], &sizes[..count]) };
        queued.map_err(|error| blame(&self.name, error))
    }
}

fn blame(kernel: &str, error: Error) -> Error {
    match error {
        Error::Failed { call, message } => Error::failed(format!("{call} of the kernel {kernel}"), message),
        other => other,
    }
}

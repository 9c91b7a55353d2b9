//! A driver that runs the kernels' own source on the CPU, under the same host code as a card.
//!
//! Blocks run one after another in a shuffled order, and each thread of a block is a fibre. The kernels are compiled
//! with ThreadSanitizer's instrumentation but linked to `scheduler.cpp` instead of its library, so every load and store
//! calls the scheduler first. That checks the address, and before a store may switch to another thread, which is how an
//! add that should have been atomic loses updates here as on a card. A race between two blocks alone does not show.

mod host_compiler;

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::sync::Mutex;

use libloading::Library;
use paceline_runtime::random::Stream;

use self::host_compiler::HostCompiler;
use super::{Address, Driver, Handle, Transfer};
use crate::gpu::lock;
use crate::{Error, KernelSource, Launch, Properties, Result, Traffic, libraries};

/// The card to imitate.
#[derive(Debug, Clone, Copy)]
pub struct Emulation {
    /// Decides the order in which blocks and threads run.
    pub seed: u64,
    /// Its memory, in bytes.
    pub memory: u64,
    /// Its multiprocessors. Grids are sized by them, so few keep tests quick.
    pub multiprocessors: u32,
    /// The most shared memory that a block can have.
    pub max_shared_bytes: u32,
}

impl Default for Emulation {
    fn default() -> Self {
        Self { seed: 0, memory: 1 << 30, multiprocessors: 2, max_shared_bytes: 64 << 10 }
    }
}

/// Fresh memory is full of this: NaN as a float and huge as an integer. `scheduler.cpp` uses the same.
const POISON: u8 = 0xff;

/// A launch, as `Request` in `scheduler.cpp`.
#[repr(C)]
struct Request {
    grid: [u32; 2],
    block: u32,
    shared_bytes: u32,
    seed: u64,
    values: *const *mut c_void,
    sizes: *const usize,
    arguments: usize,
    /// The start and end of each allocation, in order.
    allocations: *const [u64; 2],
    allocation_count: usize,
}

/// Runs a launch, and returns null or what went wrong.
type Entry = unsafe extern "C" fn(*const Request) -> *const c_char;

pub struct Emulator {
    emulation: Emulation,
    compiler: HostCompiler,
    /// Held for the whole of each call, which thus stands for the stream.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    allocations: BTreeMap<Address, usize>,
    /// Each with the folder that it was loaded from, whose name must not be used again while it is loaded.
    modules: Vec<(Library, tempfile::TempDir)>,
    launches: u64,
    traffic: Traffic,
}

pub fn open(emulation: Emulation) -> Result<(Emulator, Properties)> {
    let Emulation { memory, multiprocessors, max_shared_bytes, .. } = emulation;
    let properties =
        Properties { name: "the emulator".into(), memory, multiprocessors, warp_size: 32, max_shared_bytes };
    Ok((Emulator { emulation, compiler: HostCompiler::find()?, state: Mutex::default() }, properties))
}

fn layout(bytes: usize) -> Result<Layout> {
    // The slack keeps allocations apart, so that running off the end of one does not land in the next.
    Layout::from_size_align(bytes.saturating_add(256), 256).map_err(|error| Error::failed("an allocation", error))
}

impl Driver for Emulator {
    fn free_memory(&self) -> Result<u64> {
        Ok(self.emulation.memory.saturating_sub(lock(&self.state).allocations.values().sum::<usize>() as u64))
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Address>> {
        if bytes as u64 > self.free_memory()? {
            return Ok(None);
        }
        let address = self.allocate_pinned(bytes)? as Address;
        lock(&self.state).allocations.insert(address, bytes);
        Ok(Some(address))
    }

    unsafe fn free(&self, address: Address) {
        if let Some(bytes) = lock(&self.state).allocations.remove(&address) {
            // SAFETY: `allocate` got it from `allocate_pinned` with this size.
            unsafe { self.free_pinned(address as *mut u8, bytes) };
        }
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<*mut u8> {
        // SAFETY: the layout is never empty.
        let pointer = unsafe { alloc::alloc(layout(bytes)?) };
        if pointer.is_null() {
            return Err(Error::failed("an allocation", "the host is out of memory"));
        }
        // SAFETY: the allocation is longer than this.
        unsafe { pointer.write_bytes(POISON, bytes) };
        Ok(pointer)
    }

    unsafe fn free_pinned(&self, pointer: *mut u8, bytes: usize) {
        // SAFETY: it was allocated with this layout.
        let _ = layout(bytes).map(|layout| unsafe { alloc::dealloc(pointer, layout) });
    }

    unsafe fn fill_bytes(&self, address: Address, value: u8, count: usize) -> Result<()> {
        let _stream = lock(&self.state);
        // SAFETY: the trait's contract.
        unsafe { (address as *mut u8).write_bytes(value, count) };
        Ok(())
    }

    unsafe fn fill_words(&self, address: Address, value: u32, count: usize) -> Result<()> {
        let _stream = lock(&self.state);
        // SAFETY: the trait's contract; elements of four bytes lie at multiples of four.
        unsafe { std::slice::from_raw_parts_mut(address as *mut u32, count) }.fill(value);
        Ok(())
    }

    unsafe fn copy(&self, transfer: Transfer, bytes: usize) -> Result<()> {
        let mut stream = lock(&self.state);
        stream.traffic.downloaded += if matches!(transfer, Transfer::Download { .. }) { bytes as u64 } else { 0 };
        let (from, to) = match transfer {
            Transfer::Upload { from, to } => (from, to as *mut u8),
            Transfer::Download { from, to } => (from as *const u8, to),
            Transfer::Within { from, to } => (from as *const u8, to as *mut u8),
        };
        // SAFETY: the trait's contract.
        unsafe { std::ptr::copy(from, to, bytes) };
        Ok(())
    }

    fn load(&self, source: &KernelSource) -> Result<Handle> {
        let image = self.compiler.compile(source)?;
        // Shared memory is the library's static data, so each emulated card loads a copy of its own.
        let folder = tempfile::tempdir().map_err(|error| Error::failed("loading", error))?;
        let path = folder.path().join("kernels.so");
        std::fs::write(&path, image).map_err(|error| Error::failed("loading", error))?;
        // SAFETY: the library was just built from this crate's sources, and its initialisers do nothing.
        let library = unsafe { Library::new(&path) }.map_err(|error| Error::failed("loading", format!("{error:?}")))?;
        let modules = &mut lock(&self.state).modules;
        modules.push((library, folder));
        Ok(modules.len() - 1)
    }

    /// Modules are unloaded when the emulator is dropped.
    unsafe fn unload(&self, _: Handle) {}

    unsafe fn function(&self, module: Handle, name: &CStr) -> Result<Handle> {
        let name = format!("launch_{}", name.to_string_lossy());
        // SAFETY: `ENTRY` in `device.h` defines it with this type, and the module stays loaded.
        let entry = unsafe { libraries::function::<Entry>(&lock(&self.state).modules[module].0, &name, "") };
        entry.map(|entry| entry as Handle).map_err(|_| Error::failed("the look-up", "there is no such kernel"))
    }

    unsafe fn launch(&self, kernel: Handle, shape: Launch, values: &mut [*mut c_void], sizes: &[usize]) -> Result<()> {
        let mut state = lock(&self.state);
        state.launches += 1;
        let allocations: Vec<_> = state.allocations.iter().map(|(&at, &bytes)| [at, at + bytes as u64]).collect();
        let request = Request {
            grid: shape.grid.into(),
            block: shape.block,
            shared_bytes: shape.shared_bytes,
            seed: Stream::new(self.emulation.seed, state.launches, "schedule").key(),
            values: values.as_ptr(),
            sizes: sizes.as_ptr(),
            arguments: values.len(),
            allocations: allocations.as_ptr(),
            allocation_count: allocations.len(),
        };
        // SAFETY: the handle is an `Entry`, the lock keeps other launches out of the module, and a fault is a string.
        unsafe {
            let fault = std::mem::transmute::<Handle, Entry>(kernel)(&request);
            if fault.is_null() {
                Ok(())
            } else {
                Err(Error::failed("a launch", CStr::from_ptr(fault).to_string_lossy()))
            }
        }
    }

    fn synchronize(&self) -> Result<()> {
        lock(&self.state).traffic.waits += 1;
        Ok(())
    }

    fn traffic(&self) -> Traffic {
        lock(&self.state).traffic
    }
}

//! One open card.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::driver::{Driver, Handle, cuda, hip};
use crate::memory::STAGING_BYTES;
use crate::{Backend, Error, KernelSource, Launch, LaunchShapes, Module, Result, Size};

/// What a card can do.
#[derive(Debug, Clone)]
pub struct Properties {
    /// Its maker's name for it.
    pub name: String,
    /// All its memory, in bytes.
    pub memory: u64,
    /// Its multiprocessors, or compute units.
    pub multiprocessors: u32,
    /// The threads that run in lockstep: 32 or 64. The prelude's shuffles span 32 on either.
    pub warp_size: u32,
    /// The most shared memory that a block can have, static and dynamic together.
    pub max_shared_bytes: u32,
}

/// What has held the host up since a card was opened.
#[derive(Debug, Clone, Copy, Default)]
pub struct Traffic {
    /// The bytes that were copied to the host.
    pub downloaded: u64,
    /// The times that the host waited for the card.
    pub waits: u64,
}

/// A card and its one stream, on which fills, copies and launches run in the order of their calls.
///
/// Clones share both.
#[derive(Clone)]
pub struct Gpu {
    pub(crate) open: Arc<Open>,
    shapes: LaunchShapes,
}

/// What everything made on one card keeps alive.
pub(crate) struct Open {
    pub driver: Box<dyn Driver>,
    pub properties: Properties,
    modules: Mutex<HashMap<KernelSource, Handle>>,
    /// Idle pinned blocks of `STAGING_BYTES`, kept because pinning memory is slower than filling it.
    pub staging: Mutex<Vec<usize>>,
    /// How many copies to or from pinned memory have been queued, and how many are known to have ended.
    copies_queued: AtomicU64,
    copies_ended: AtomicU64,
}

impl Gpu {
    /// Opens card `index` of a back end, or shares it if it is open. Making a context and loading kernels take about a second,
    /// which a loop of short jobs should not pay each time, so a card stays open until the process ends. It holds no job's memory.
    pub fn open(backend: Backend, index: usize) -> Result<Self> {
        static OPEN: Mutex<Vec<((Backend, usize), Gpu)>> = Mutex::new(Vec::new());
        let mut open = lock(&OPEN);
        // A kernel's fault spoils its context for good.
        open.retain(|(card, gpu)| *card != (backend, index) || gpu.synchronize().is_ok());
        if let Some((_, gpu)) = open.iter().find(|(card, _)| *card == (backend, index)) {
            return Ok(gpu.clone());
        }
        let gpu = match backend {
            #[cfg(feature = "emulator")]
            _ if std::env::var_os("PACELINE_EMULATE").is_some() => Self::emulated(crate::Emulation::default()),
            Backend::Cuda => cuda::open(index).map(Self::over),
            Backend::Rocm => hip::open(index).map(Self::over),
        }?;
        open.push(((backend, index), gpu.clone()));
        Ok(gpu)
    }

    /// A card that the CPU imitates. It fails if there is no C++ compiler (`CXX`, or else `c++`).
    #[cfg(feature = "emulator")]
    pub fn emulated(emulation: crate::Emulation) -> Result<Self> {
        crate::driver::emulator::open(emulation).map(Self::over)
    }

    fn over((driver, properties): (impl Driver + 'static, Properties)) -> Self {
        let open = Open {
            driver: Box::new(driver),
            properties,
            modules: Mutex::default(),
            staging: Mutex::default(),
            copies_queued: AtomicU64::new(0),
            copies_ended: AtomicU64::new(0),
        };
        Self { open: Arc::new(open), shapes: LaunchShapes::default() }
    }

    /// The same card with other launch shapes.
    pub fn with_shapes(self, shapes: LaunchShapes) -> Self {
        Self { shapes, ..self }
    }

    /// How kernels divide their work on this card.
    pub fn shapes(&self) -> &LaunchShapes {
        &self.shapes
    }

    /// The shape for a kernel whose threads stride over `elements`.
    pub fn elementwise(&self, elements: usize) -> Launch {
        let block = self.shapes.elementwise_threads;
        let most = self.properties().multiprocessors * self.shapes.elementwise_blocks;
        Launch::new(elements.div_ceil(block as usize).min(most as usize) as u32, block)
    }

    /// What the card can do.
    pub fn properties(&self) -> &Properties {
        &self.open.properties
    }

    /// The bytes that are free now.
    pub fn free_memory(&self) -> Result<u64> {
        self.open.driver.free_memory()
    }

    /// Fails, with both sizes, unless `bytes` are free. `what` is a phrase such as `3,000,000 binned rows`.
    pub fn require(&self, bytes: u64, what: &str) -> Result<()> {
        let free = self.free_memory()?;
        if bytes <= free { Ok(()) } else { Err(self.out_of_memory(bytes, free, what)) }
    }

    pub(crate) fn out_of_memory(&self, needed: u64, free: u64, what: &str) -> Error {
        let card = self.properties().name.clone();
        Error::OutOfMemory { what: what.to_owned(), needed: Size(needed), free: Size(free), card }
    }

    /// The kernels of `source`, compiled or read from the cache on the first call and remembered after it.
    pub fn module(&self, source: &KernelSource) -> Result<Module> {
        let mut modules = lock(&self.open.modules);
        let handle = match modules.get(source) {
            Some(&handle) => handle,
            None => *modules.entry(*source).or_insert(self.open.driver.load(source)?),
        };
        Ok(Module::new(self.open.clone(), handle))
    }

    /// Its traffic so far, which only the emulator counts.
    pub fn traffic(&self) -> Traffic {
        self.open.driver.traffic()
    }

    /// Waits for everything queued. A kernel's fault shows here, or in any later call.
    pub fn synchronize(&self) -> Result<()> {
        self.open.synchronize()
    }
}

impl std::fmt::Debug for Gpu {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_tuple("Gpu").field(self.properties()).finish()
    }
}

impl Open {
    pub fn synchronize(&self) -> Result<()> {
        let queued = self.copies_queued.load(Ordering::Acquire);
        self.driver.synchronize()?;
        self.copies_ended.fetch_max(queued, Ordering::AcqRel);
        Ok(())
    }

    /// Numbers a copy that has just been queued, for [`Open::await_copy`].
    pub fn ticket(&self) -> u64 {
        self.copies_queued.fetch_add(1, Ordering::AcqRel) + 1
    }

    /// Waits for a copy, at no cost if any wait since it was queued has covered it.
    pub fn await_copy(&self, ticket: u64) -> Result<()> {
        if self.copies_ended.load(Ordering::Acquire) >= ticket { Ok(()) } else { self.synchronize() }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let _ = self.driver.synchronize();
        // SAFETY: nothing is queued, and no kernel or transfer is left that could use them.
        unsafe {
            lock(&self.modules).values().for_each(|&module| self.driver.unload(module));
            lock(&self.staging).iter().for_each(|&block| self.driver.free_pinned(block as *mut u8, STAGING_BYTES));
        }
    }
}

/// Locks in spite of an earlier panic: no lock here guards a change of several steps.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

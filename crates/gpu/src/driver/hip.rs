//! AMD cards, through HIP 6 or later. Signatures, constants and offsets are those of `hip_runtime_api.h`.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

use libloading::Library;

use super::{Address, Driver, Handle, Transfer, describe, text_of};
use crate::error::or_use_cpu;
use crate::{Backend, Card, Compiler, Error, KernelCache, KernelSource, Launch, Properties, Result, libraries};

type Pointer = *mut c_void;

const OUT_OF_MEMORY: c_int = 2;
const STREAM_NON_BLOCKING: c_uint = 1;
const INSTALL: &str = "install ROCm 6 or later and set ROCM_PATH if it is not in /opt/rocm";

/// `hipDeviceProp_tR0600`, with the fields that are not needed left as bytes. HIP froze this layout under that name,
/// whereas it has renumbered the attributes of `hipDeviceGetAttribute`.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C)]
struct DeviceProperties {
    name: [u8; 256],
    _identity: [u8; 32],
    total_global_mem: usize,
    shared_mem_per_block: usize,
    _registers: c_int,
    warp_size: c_int,
    _limits: [u8; 76],
    multi_processor_count: c_int,
    _capabilities: [u8; 768],
    gcn_arch_name: [u8; 256],
    _amd: [u8; 56],
}

macro_rules! api {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        struct Api {
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl Api {
            fn bind(library: &'static Library) -> Result<Self> {
                // SAFETY: the types are the header's, and the library is never unloaded.
                unsafe { Ok(Self { $($name: libraries::function(library, stringify!($name), INSTALL)?,)* }) }
            }
        }
    };
}

api! {
    hipRuntimeGetVersion(*mut c_int) -> c_int;
    hipGetErrorString(c_int) -> *const c_char;
    hipGetDeviceCount(*mut c_int) -> c_int;
    hipGetDevicePropertiesR0600(*mut DeviceProperties, c_int) -> c_int;
    hipSetDevice(c_int) -> c_int;
    hipMemGetInfo(*mut usize, *mut usize) -> c_int;
    hipMalloc(*mut Pointer, usize) -> c_int;
    hipFree(Pointer) -> c_int;
    hipHostMalloc(*mut Pointer, usize, c_uint) -> c_int;
    hipHostFree(Pointer) -> c_int;
    hipMemsetD8Async(Pointer, u8, usize, Pointer) -> c_int;
    hipMemsetD32Async(Pointer, c_int, usize, Pointer) -> c_int;
    hipMemcpyHtoDAsync(Pointer, Pointer, usize, Pointer) -> c_int;
    hipMemcpyDtoHAsync(Pointer, Pointer, usize, Pointer) -> c_int;
    hipMemcpyDtoDAsync(Pointer, Pointer, usize, Pointer) -> c_int;
    hipModuleLoadData(*mut Pointer, *const c_void) -> c_int;
    hipModuleUnload(Pointer) -> c_int;
    hipModuleGetFunction(*mut Pointer, Pointer, *const c_char) -> c_int;
    hipModuleLaunchKernel(
        Pointer, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Pointer, *mut Pointer, *mut Pointer
    ) -> c_int;
    hipStreamCreateWithFlags(*mut Pointer, c_uint) -> c_int;
    hipStreamDestroy(Pointer) -> c_int;
    hipStreamSynchronize(Pointer) -> c_int;
}

/// Calls a runtime function, and names it if it fails.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),*)) => {
        $api.check(stringify!($function), ($api.$function)($($argument),*))
    };
}

impl Api {
    fn check(&self, call: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it returns a static string for any status.
        Err(Error::failed(call, unsafe { describe((self.hipGetErrorString)(status), status.into()) }))
    }
}

/// The loaded runtime.
struct Installation {
    api: Api,
    /// 10,000,000 × major + 100,000 × minor + patch.
    version: i32,
    cards: usize,
}

impl Installation {
    fn find() -> Result<Self> {
        let library = libraries::hip().iter().find_map(|path| libraries::open(path));
        let absent = || Error::unusable("ROCm is not installed (libamdhip64 was not found)", or_use_cpu(INSTALL));
        let api = Api::bind(library.ok_or_else(absent)?)?;
        let (mut version, mut cards) = (0, 0);
        let remedy = "check that rocminfo lists a card, and that this user may open /dev/kfd (the group `render`)";
        // SAFETY: each call writes one integer.
        unsafe {
            let counted = call!(api, hipGetDeviceCount(&mut cards));
            if counted.is_err() || cards == 0 {
                let reason = counted.err().map(|error| format!(": {error}")).unwrap_or_default();
                return Err(Error::unusable(format!("ROCm found no card{reason}"), remedy));
            }
            call!(api, hipRuntimeGetVersion(&mut version))?;
        }
        Ok(Self { api, version, cards: cards as usize })
    }

    fn card(&self, index: usize) -> Result<(DeviceProperties, Card, Result<Compiler>)> {
        if index >= self.cards {
            return Err(Error::NoSuchCard { backend: Backend::Rocm, index, count: self.cards });
        }
        let mut properties: DeviceProperties = bytemuck::Zeroable::zeroed();
        // SAFETY: the structure has the size and alignment that the call fills.
        unsafe { call!(self.api, hipGetDevicePropertiesR0600(&mut properties, index as c_int)) }?;
        let compiler = Compiler::for_rocm(self.version);
        let card = Card {
            index,
            name: text_of(&properties.name),
            memory: properties.total_global_mem as u64,
            architecture: text_of(&properties.gcn_arch_name),
            driver: format!("HIP {}.{}", self.version / 10_000_000, self.version / 100_000 % 100),
            compiler: compiler.clone().map(|compiler| compiler.to_string()),
        };
        Ok((properties, card, compiler))
    }
}

/// Every AMD card.
pub fn cards() -> Result<Vec<Card>> {
    let installation = Installation::find()?;
    (0..installation.cards).map(|index| Ok(installation.card(index)?.1)).collect()
}

/// An open card.
pub struct Hip {
    api: Api,
    device: c_int,
    stream: Handle,
    compiler: Compiler,
    architecture: String,
}

/// Opens card `index`.
pub fn open(index: usize) -> Result<(Hip, Properties)> {
    let installation = Installation::find()?;
    let (found, card, compiler) = installation.card(index)?;
    let (api, device, compiler, mut stream) = (installation.api, index as c_int, compiler?, null_mut());
    // SAFETY: the card exists, and the second call writes one handle.
    unsafe {
        call!(api, hipSetDevice(device))?;
        call!(api, hipStreamCreateWithFlags(&mut stream, STREAM_NON_BLOCKING))?;
    }
    let properties = Properties {
        name: card.name,
        memory: card.memory,
        multiprocessors: found.multi_processor_count as u32,
        warp_size: found.warp_size as u32,
        // AMD's cards need no opting in.
        max_shared_bytes: found.shared_mem_per_block as u32,
    };
    Ok((Hip { api, device, stream: stream as Handle, compiler, architecture: card.architecture }, properties))
}

impl Hip {
    /// Makes this card the calling thread's, since any thread may call and others may use other cards.
    fn enter(&self) -> Result<Pointer> {
        // SAFETY: the card exists.
        unsafe { call!(self.api, hipSetDevice(self.device)) }?;
        Ok(self.stream as Pointer)
    }
}

impl Driver for Hip {
    fn free_memory(&self) -> Result<u64> {
        self.enter()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: it writes the two sizes.
        unsafe { call!(self.api, hipMemGetInfo(&mut free, &mut total)) }?;
        Ok(free as u64)
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Address>> {
        self.enter()?;
        let mut address = null_mut();
        // SAFETY: it writes one address.
        match unsafe { (self.api.hipMalloc)(&mut address, bytes) } {
            OUT_OF_MEMORY => Ok(None),
            status => self.api.check("hipMalloc", status).map(|()| Some(address as Address)),
        }
    }

    unsafe fn free(&self, address: Address) {
        // SAFETY: the trait's contract.
        let _ = self.enter().and_then(|_| unsafe { call!(self.api, hipFree(address as _)) });
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<*mut u8> {
        self.enter()?;
        let mut pointer = null_mut();
        // SAFETY: it writes one pointer.
        unsafe { call!(self.api, hipHostMalloc(&mut pointer, bytes, 0)) }?;
        Ok(pointer.cast())
    }

    unsafe fn free_pinned(&self, pointer: *mut u8, _: usize) {
        // SAFETY: the trait's contract.
        let _ = self.enter().and_then(|_| unsafe { call!(self.api, hipHostFree(pointer.cast())) });
    }

    unsafe fn fill_bytes(&self, address: Address, value: u8, count: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { call!(self.api, hipMemsetD8Async(address as _, value, count, self.enter()?)) }
    }

    unsafe fn fill_words(&self, address: Address, value: u32, count: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { call!(self.api, hipMemsetD32Async(address as _, value as c_int, count, self.enter()?)) }
    }

    unsafe fn copy(&self, transfer: Transfer, bytes: usize) -> Result<()> {
        let (api, stream) = (&self.api, self.enter()?);
        // SAFETY: the trait's contract. HIP does not write to the source of an upload, though its type allows it.
        unsafe {
            match transfer {
                Transfer::Upload { from, to } => call!(api, hipMemcpyHtoDAsync(to as _, from as _, bytes, stream)),
                Transfer::Download { from, to } => call!(api, hipMemcpyDtoHAsync(to as _, from as _, bytes, stream)),
                Transfer::Within { from, to } => call!(api, hipMemcpyDtoDAsync(to as _, from as _, bytes, stream)),
            }
        }
    }

    fn load(&self, source: &KernelSource) -> Result<Handle> {
        let image = self.compiler.compile(source, &self.architecture, &KernelCache::of_user())?;
        self.enter()?;
        let mut module = null_mut();
        // SAFETY: the image is hipRTC's whole output.
        unsafe { call!(self.api, hipModuleLoadData(&mut module, image.as_ptr().cast())) }?;
        Ok(module as Handle)
    }

    unsafe fn unload(&self, module: Handle) {
        // SAFETY: the trait's contract.
        let _ = self.enter().and_then(|_| unsafe { call!(self.api, hipModuleUnload(module as _)) });
    }

    unsafe fn function(&self, module: Handle, name: &CStr) -> Result<Handle> {
        self.enter()?;
        let mut function = null_mut();
        // SAFETY: the trait's contract; it writes one handle.
        unsafe { call!(self.api, hipModuleGetFunction(&mut function, module as _, name.as_ptr())) }?;
        Ok(function as Handle)
    }

    unsafe fn launch(&self, kernel: Handle, shape: Launch, values: &mut [*mut c_void], _: &[usize]) -> Result<()> {
        let Launch { grid: (x, y), block, shared_bytes: shared } = shape;
        let (api, stream, values) = (&self.api, self.enter()?, values.as_mut_ptr());
        // SAFETY: the trait's contract.
        unsafe {
            call!(api, hipModuleLaunchKernel(kernel as _, x, y, 1, block, 1, 1, shared, stream, values, null_mut()))
        }
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { call!(self.api, hipStreamSynchronize(self.enter()?)) }
    }
}

impl Drop for Hip {
    fn drop(&mut self) {
        // SAFETY: the stream is this value's own, and nothing uses it afterwards.
        let _ = self.enter().and_then(|stream| unsafe { call!(self.api, hipStreamDestroy(stream)) });
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::DeviceProperties as P;

    #[test]
    fn the_properties_lie_where_the_header_puts_them() {
        let offsets = [
            offset_of!(P, total_global_mem),
            offset_of!(P, shared_mem_per_block),
            offset_of!(P, warp_size),
            offset_of!(P, multi_processor_count),
            offset_of!(P, gcn_arch_name),
        ];
        assert_eq!((offsets, size_of::<P>(), align_of::<P>()), ([288, 296, 308, 388, 1160], 1472, 8));
    }
}

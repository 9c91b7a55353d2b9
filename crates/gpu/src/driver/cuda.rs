//! NVIDIA cards, through the CUDA driver.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUfunction_attribute, CUresult};

use super::{Address, Driver, Handle, Transfer, describe, text_of};
use crate::error::or_use_cpu;
use crate::{Backend, Card, Compiler, Error, KernelCache, KernelSource, Launch, Properties, Result, libraries};

/// Every function that this file calls, all of them in CUDA 12 and 13. `cudarc` panics on one that is absent, so they
/// are looked up first.
const FUNCTIONS: &str = "cuCtxSetCurrent cuDeviceGet cuDeviceGetAttribute cuDeviceGetCount cuDeviceGetName \
    cuDevicePrimaryCtxRelease_v2 cuDevicePrimaryCtxRetain cuDeviceTotalMem_v2 cuDriverGetVersion cuFuncGetAttribute \
    cuFuncSetAttribute cuGetErrorString cuInit cuLaunchKernel cuMemAlloc_v2 cuMemFreeHost cuMemFree_v2 cuMemGetInfo_v2 \
    cuMemHostAlloc cuMemcpyDtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyHtoDAsync_v2 cuMemsetD32Async cuMemsetD8Async \
    cuModuleGetFunction cuModuleLoadData cuModuleUnload cuStreamCreate cuStreamDestroy_v2 cuStreamSynchronize";

const UPDATE: &str = "install NVIDIA driver 525 or later (CUDA 12)";

/// Calls a driver function, and names it if it fails.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        check(stringify!($function), sys::$function($($argument),*))
    };
}

fn check(call: &str, status: CUresult) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut description = null();
    // SAFETY: the driver stores null or a static string.
    Err(Error::failed(call, unsafe {
        sys::cuGetErrorString(status, &mut description);
        describe(description, status as i64)
    }))
}

/// The loaded and initialised driver.
struct Installation {
    /// 1000 × major + 10 × minor.
    version: i32,
    cards: usize,
}

impl Installation {
    fn find() -> Result<Self> {
        // SAFETY: loading the driver has no preconditions, `culib` is asked only once it is known to be there, no
        // function is called before it is known to exist, and each call writes one integer.
        unsafe {
            if !sys::is_culib_present() {
                return Err(Error::unusable(
                    "no NVIDIA driver is installed (libcuda was not found)",
                    or_use_cpu(UPDATE),
                ));
            }
            for name in FUNCTIONS.split_whitespace() {
                libraries::function::<unsafe extern "C" fn()>(sys::culib(), name, UPDATE)?;
            }
            let (mut version, mut cards) = (0, 0);
            call!(cuDriverGetVersion(&mut version))?;
            if version < 12_000 {
                let problem = format!("the NVIDIA driver is too old: it supports {}", version_name(version));
                return Err(Error::unusable(problem, or_use_cpu(UPDATE)));
            }
            let remedy = "check that nvidia-smi lists a card and that CUDA_VISIBLE_DEVICES does not hide it";
            match call!(cuInit(0)).and_then(|()| call!(cuDeviceGetCount(&mut cards))) {
                Err(error) => Err(Error::unusable(format!("the NVIDIA driver did not start: {error}"), remedy)),
                Ok(()) if cards == 0 => Err(Error::unusable("the NVIDIA driver found no card", remedy)),
                Ok(()) => Ok(Self { version, cards: cards as usize }),
            }
        }
    }

    fn card(&self, index: usize) -> Result<(sys::CUdevice, Card, Result<Compiler>)> {
        if index >= self.cards {
            return Err(Error::NoSuchCard { backend: Backend::Cuda, index, count: self.cards });
        }
        let (mut device, mut name, mut memory) = (0, [0u8; 256], 0);
        // SAFETY: each call writes one value, or no more of the name than its length.
        unsafe {
            call!(cuDeviceGet(&mut device, index as i32))?;
            call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))?;
            call!(cuDeviceTotalMem_v2(&mut memory, device))?;
        }
        let capability = 10 * attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let compiler = Compiler::for_cuda(self.version / 1000, capability as i32);
        let card = Card {
            index,
            name: text_of(&name),
            memory: memory as u64,
            architecture: format!("sm_{capability}"),
            driver: version_name(self.version),
            compiler: compiler.clone().map(|compiler| compiler.to_string()),
        };
        Ok((device, card, compiler))
    }
}

fn version_name(version: i32) -> String {
    format!("CUDA {}.{}", version / 1000, version % 1000 / 10)
}

fn attribute(device: sys::CUdevice, attribute: Attribute) -> Result<u32> {
    let mut value = 0;
    // SAFETY: it writes one integer.
    unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, device)) }?;
    Ok(value as u32)
}

/// Every NVIDIA card.
pub fn cards() -> Result<Vec<Card>> {
    let installation = Installation::find()?;
    (0..installation.cards).map(|index| Ok(installation.card(index)?.1)).collect()
}

/// An open card. It uses the primary context, which it shares with PyTorch and others in the same process.
pub struct Cuda {
    device: sys::CUdevice,
    context: Handle,
    stream: Handle,
    compiler: Compiler,
    architecture: String,
    shared_bytes: u32,
}

/// Opens card `index`.
pub fn open(index: usize) -> Result<(Cuda, Properties)> {
    let (device, card, compiler) = Installation::find()?.card(index)?;
    let compiler = compiler?;
    let properties = Properties {
        name: card.name,
        memory: card.memory,
        multiprocessors: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        warp_size: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
        max_shared_bytes: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
    };
    let (mut context, mut stream) = (null_mut(), null_mut());
    // SAFETY: it writes one handle.
    unsafe { call!(cuDevicePrimaryCtxRetain(&mut context, device)) }?;
    let (architecture, shared_bytes) = (card.architecture, properties.max_shared_bytes);
    let mut cuda = Cuda { device, context: context as Handle, stream: 0, compiler, architecture, shared_bytes };
    cuda.enter()?;
    // SAFETY: it writes one handle.
    unsafe { call!(cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32)) }?;
    cuda.stream = stream as Handle;
    Ok((cuda, properties))
}

impl Cuda {
    /// Makes this card the calling thread's, since any thread may call and others may use other cards.
    fn enter(&self) -> Result<sys::CUstream> {
        // SAFETY: the context is retained until `self` is dropped.
        unsafe { call!(cuCtxSetCurrent(self.context as _)) }?;
        Ok(self.stream as _)
    }
}

impl Driver for Cuda {
    fn free_memory(&self) -> Result<u64> {
        self.enter()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: it writes the two sizes.
        unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(free as u64)
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Address>> {
        self.enter()?;
        let mut address = 0;
        // SAFETY: it writes one address.
        match unsafe { sys::cuMemAlloc_v2(&mut address, bytes) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Ok(None),
            status => check("cuMemAlloc", status).map(|()| Some(address)),
        }
    }

    unsafe fn free(&self, address: Address) {
        // SAFETY: the trait's contract.
        let _ = self.enter().and_then(|_| unsafe { call!(cuMemFree_v2(address)) });
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<*mut u8> {
        self.enter()?;
        let mut pointer = null_mut();
        // SAFETY: it writes one pointer.
        unsafe { call!(cuMemHostAlloc(&mut pointer, bytes, 0)) }?;
        Ok(pointer.cast())
    }

    unsafe fn free_pinned(&self, pointer: *mut u8, _: usize) {
        // SAFETY: the trait's contract.
        let _ = self.enter().and_then(|_| unsafe { call!(cuMemFreeHost(pointer.cast())) });
    }

    unsafe fn fill_bytes(&self, address: Address, value: u8, count: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { call!(cuMemsetD8Async(address, value, count, self.enter()?)) }
    }

    unsafe fn fill_words(&self, address: Address, value: u32, count: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { call!(cuMemsetD32Async(address, value, count, self.enter()?)) }
    }

    unsafe fn copy(&self, transfer: Transfer, bytes: usize) -> Result<()> {
        let stream = self.enter()?;
        // SAFETY: the trait's contract.
        unsafe {
            match transfer {
                Transfer::Upload { from, to } => call!(cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, stream)),
                Transfer::Download { from, to } => call!(cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, stream)),
                Transfer::Within { from, to } => call!(cuMemcpyDtoDAsync_v2(to, from, bytes, stream)),
            }
        }
    }

    fn load(&self, source: &KernelSource) -> Result<Handle> {
        let image = self.compiler.compile(source, &self.architecture, &KernelCache::of_user())?;
        self.enter()?;
        let mut module = null_mut();
        // SAFETY: the image is NVRTC's whole output.
        unsafe { call!(cuModuleLoadData(&mut module, image.as_ptr().cast())) }?;
        Ok(module as Handle)
    }

    unsafe fn unload(&self, module: Handle) {
        // SAFETY: the trait's contract.
        let _ = self.enter().and_then(|_| unsafe { call!(cuModuleUnload(module as _)) });
    }

    unsafe fn function(&self, module: Handle, name: &CStr) -> Result<Handle> {
        use CUfunction_attribute::{
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
        };
        self.enter()?;
        let (mut function, mut fixed) = (null_mut(), 0);
        // SAFETY: the trait's contract; each call writes one value.
        unsafe {
            call!(cuModuleGetFunction(&mut function, module as _, name.as_ptr()))?;
            call!(cuFuncGetAttribute(&mut fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function))?;
            let dynamic = self.shared_bytes as i32 - fixed;
            call!(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, dynamic))?;
        }
        Ok(function as Handle)
    }

    unsafe fn launch(&self, kernel: Handle, shape: Launch, values: &mut [*mut c_void], _: &[usize]) -> Result<()> {
        let Launch { grid: (x, y), block, shared_bytes } = shape;
        let (stream, values) = (self.enter()?, values.as_mut_ptr());
        // SAFETY: the trait's contract.
        unsafe { call!(cuLaunchKernel(kernel as _, x, y, 1, block, 1, 1, shared_bytes, stream, values, null_mut())) }
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { call!(cuStreamSynchronize(self.enter()?)) }
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // SAFETY: both handles are this value's own, and nothing uses them afterwards.
        unsafe {
            if self.stream != 0 {
                let _ = self.enter().and_then(|stream| call!(cuStreamDestroy_v2(stream)));
            }
            let _ = call!(cuDevicePrimaryCtxRelease_v2(self.device));
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_function_called_is_looked_up_first() {
        let source = include_str!("cuda.rs");
        for after in source.split("call!(").skip(1).chain(source.split("sys::").skip(1)) {
            let name = after.split('(').next().unwrap();
            if name.starts_with("cu") && name != "culib" {
                assert!(super::FUNCTIONS.split_whitespace().any(|listed| listed == name), "{name}");
            }
        }
    }
}

//! NVRTC and hipRTC, whose interfaces differ only in their names.
//!
//! NVRTC is loaded here and not through `cudarc`, which can load it only from the loader's path.

use std::ffi::{CString, c_char, c_int, c_void};
use std::fmt;
use std::path::Path;
use std::ptr::{null, null_mut};

use libloading::Library;

use crate::libraries::{self, function};
use crate::{Backend, Error, KernelCache, KernelSource, Result};

type Program = *mut c_void;
type Strings = *const *const c_char;

/// The pair of calls that give the size of one of a program's outputs and then its bytes.
#[derive(Clone, Copy)]
struct Output {
    size: unsafe extern "C" fn(Program, *mut usize) -> c_int,
    copy: unsafe extern "C" fn(Program, *mut c_char) -> c_int,
}

/// A vendor's run-time compiler. It needs no card.
#[derive(Clone)]
pub struct Compiler {
    backend: Backend,
    version: (i32, i32),
    /// Tells apart builds that report one version, as every hipRTC does.
    build: String,
    /// The compute capabilities that NVRTC knows, such as 90.
    capabilities: Vec<i32>,
    create: unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: Output,
    machine_code: Output,
    portable_code: Output,
}

impl Compiler {
    /// The back end's compiler, from the first of the usual places that has one.
    pub fn find(backend: Backend) -> Result<Self> {
        Self::all(backend).next().ok_or_else(|| match backend {
            Backend::Cuda => Error::unusable("NVRTC, NVIDIA's kernel compiler, was not found", nvrtc_remedy(13)),
            Backend::Rocm => Error::unusable("hipRTC, AMD's kernel compiler, was not found", HIPRTC_REMEDY),
        })
    }

    /// The first NVRTC whose code a driver of this major version runs on a card of this compute capability.
    pub(crate) fn for_cuda(driver: i32, capability: i32) -> Result<Self> {
        // CUDA 13 dropped the cards before Turing.
        let remedy = nvrtc_remedy(if capability < 75 { 12 } else { driver });
        let mut problem = "NVRTC, NVIDIA's kernel compiler, was not found".to_owned();
        for compiler in Self::all(Backend::Cuda) {
            if compiler.version.0 > driver {
                problem = format!("{compiler} is newer than the driver, which supports CUDA {driver}");
            } else if compiler.capabilities.iter().all(|&known| known > capability) {
                problem = format!("{compiler} cannot compile for this card (sm_{capability})");
            } else {
                return Ok(compiler);
            }
        }
        Err(Error::unusable(problem, remedy))
    }

    /// hipRTC, which is as new as the runtime that it was installed with.
    pub(crate) fn for_rocm(runtime: i32) -> Result<Self> {
        Self::find(Backend::Rocm).map(|compiler| Self { build: format!("{} {runtime}", compiler.build), ..compiler })
    }

    fn all(backend: Backend) -> impl Iterator<Item = Self> {
        let paths = match backend {
            Backend::Cuda => libraries::nvrtc(),
            Backend::Rocm => libraries::hiprtc(),
        };
        paths.into_iter().filter_map(move |path| Self::bind(backend, &path, libraries::open(&path)?).ok())
    }

    fn bind(backend: Backend, path: &Path, library: &'static Library) -> Result<Self> {
        let (prefix, machine, portable) = match backend {
            Backend::Cuda => ("nvrtc", "CUBIN", "PTX"),
            Backend::Rocm => ("hiprtc", "Code", "Code"),
        };
        // NVRTC opens its built-ins by bare name, which works off the loader's path only if they are already loaded.
        for builtins in path.parent().into_iter().flat_map(|folder| libraries::entries(folder, "libnvrtc-builtins.so"))
        {
            libraries::open(&builtins);
        }
        // SAFETY: the types are those of nvrtc.h and hiprtc.h, the library is never unloaded, and each call gets room
        // for as many integers as it writes.
        unsafe {
            let name = |end: &str| format!("{prefix}{end}");
            let output = |what: &str| -> Result<Output> {
                let size = function(library, &name(&format!("Get{what}Size")), "")?;
                Ok(Output { size, copy: function(library, &name(&format!("Get{what}")), "")? })
            };
            type Two = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
            type One = unsafe extern "C" fn(*mut c_int) -> c_int;
            let (mut version, mut capabilities) = ((0, 0), Vec::new());
            function::<Two>(library, &name("Version"), "")?(&mut version.0, &mut version.1);
            if backend == Backend::Cuda {
                let mut count = 0;
                function::<One>(library, "nvrtcGetNumSupportedArchs", "")?(&mut count);
                capabilities.resize(count as usize, 0);
                function::<One>(library, "nvrtcGetSupportedArchs", "")?(capabilities.as_mut_ptr());
            }
            Ok(Self {
                backend,
                version,
                build: path.canonicalize().as_deref().unwrap_or(path).display().to_string(),
                capabilities,
                create: function(library, &name("CreateProgram"), "")?,
                compile: function(library, &name("CompileProgram"), "")?,
                destroy: function(library, &name("DestroyProgram"), "")?,
                log: output("ProgramLog")?,
                machine_code: output(machine)?,
                portable_code: output(portable)?,
            })
        }
    }

    /// The loadable image of `source` for an architecture such as `sm_90` or `gfx90a`.
    pub fn compile(&self, source: &KernelSource, architecture: &str, cache: &KernelCache) -> Result<Vec<u8>> {
        let (options, code) = self.options(architecture);
        let text = source.text();
        cache.get(source.name, &[&text, &options.join(" "), &self.to_string(), &self.build], || {
            let refused = |log| Error::Compile { compiler: self.to_string(), name: source.name, log };
            self.run(source.name, &text, &options, code).map_err(refused)
        })
    }

    /// What NVRTC's assembler says of each kernel's registers and spills.
    pub fn resources(&self, source: &KernelSource, architecture: &str) -> Result<String> {
        let options = [self.options(architecture).0, vec!["--ptxas-options=-v".into()]].concat();
        let refused = |log| Error::Compile { compiler: self.to_string(), name: source.name, log };
        let log = self.run(source.name, &source.text(), &options, self.log).map_err(refused)?;
        Ok(String::from_utf8_lossy(&log).into_owned())
    }

    fn options(&self, architecture: &str) -> (Vec<String>, Output) {
        if self.backend == Backend::Rocm {
            let target = format!("--offload-arch={architecture}");
            // Without the last, an atomic add of doubles is a loop of swaps. It is unsafe only in host memory, which no kernel has.
            let options = [&target, "-std=c++17", "-O3", "-ffp-contract=off", "-munsafe-fp-atomics"];
            return (options.map(String::from).into(), self.machine_code);
        }
        let capability = architecture.trim_start_matches("sm_").parse().unwrap_or(0);
        let (target, code) = match self.capabilities.iter().filter(|&&known| known <= capability).max() {
            // A card newer than this NVRTC gets portable code, which its driver finishes.
            Some(&older) if older < capability => (format!("-arch=compute_{older}"), self.portable_code),
            _ => (format!("-arch={architecture}"), self.machine_code),
        };
        // With 64 registers a block can have any number of threads. A kernel that states its own bound is exempt.
        ([&target, "--std=c++17", "--fmad=false", "--maxrregcount=64"].map(String::from).into(), code)
    }

    fn run(&self, name: &str, text: &str, options: &[String], code: Output) -> std::result::Result<Vec<u8>, String> {
        let terminated = |text: &str| CString::new(text).map_err(|error| error.to_string());
        let (name, text) = (terminated(&format!("{name}.cu"))?, terminated(text)?);
        let options = options.iter().map(|option| terminated(option)).collect::<std::result::Result<Vec<_>, _>>()?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let mut program = null_mut();
        // SAFETY: every string is terminated and outlives the calls, each output gets a buffer of the size that the
        // compiler asked for, and the program is not used after it is destroyed.
        unsafe {
            let status = (self.create)(&mut program, text.as_ptr(), name.as_ptr(), 0, null(), null());
            if status != 0 {
                return Err(format!("creating the program failed with status {status}"));
            }
            let read = |output: Output| {
                let mut size = 0;
                (output.size)(program, &mut size);
                // The spare zero ends portable code and logs, which are text.
                let mut bytes = vec![0u8; size + 1];
                (size > 0 && (output.copy)(program, bytes.as_mut_ptr().cast()) == 0).then_some(bytes)
            };
            let status = (self.compile)(program, pointers.len() as c_int, pointers.as_ptr());
            let image = (status == 0).then(|| read(code)).flatten().ok_or_else(|| {
                let log = read(self.log).unwrap_or_default();
                format!("{}(status {status})", String::from_utf8_lossy(&log).trim_end_matches('\0'))
            });
            (self.destroy)(&mut program);
            image
        }
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.backend == Backend::Cuda { "NVRTC" } else { "hipRTC" };
        write!(out, "{name} {}.{}", self.version.0, self.version.1)
    }
}

const HIPRTC_REMEDY: &str = "install ROCm 6 or later, and set ROCM_PATH if it is not in /opt/rocm";

fn nvrtc_remedy(major: i32) -> String {
    let wheel = if major >= 13 { "nvidia-cuda-nvrtc" } else { "nvidia-cuda-nvrtc-cu12" };
    format!(
        "run `pip install {wheel}` in the Python environment that runs Paceline, set CUDA_HOME to a CUDA {major} toolkit, \
         or set PACELINE_NVRTC to the library's file"
    )
}

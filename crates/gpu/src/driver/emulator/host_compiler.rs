//! Compiling a kernel source into a shared library for the emulator.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::{Error, KernelCache, KernelSource, Result};

const DEVICE: &str = include_str!("device.h");
const SCHEDULER: &str = include_str!("scheduler.cpp");

const OPTIONS: &str = "-std=c++17 -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti -fno-strict-aliasing \
    -ffp-contract=off -fno-stack-protector -fno-threadsafe-statics -U_FORTIFY_SOURCE";

/// What `KERNEL` expands to. Kernels are found after preprocessing, since macros may declare them.
const KERNEL: &str = "extern \"C\" __attribute__((used)) void";

/// The host's C++ compiler.
pub struct HostCompiler {
    program: OsString,
    version: String,
}

impl HostCompiler {
    pub fn find() -> Result<Self> {
        let program = env::var_os("CXX").unwrap_or_else(|| "c++".into());
        match Command::new(&program).arg("--version").output() {
            Ok(output) if output.status.success() && cfg!(target_os = "linux") => {
                Ok(Self { program, version: String::from_utf8_lossy(&output.stdout).into_owned() })
            }
            _ => Err(Error::unusable("the emulator needs Linux and a C++ compiler", "install g++, or set CXX")),
        }
    }

    pub fn compile(&self, source: &KernelSource) -> Result<Vec<u8>> {
        let text = format!("{DEVICE}\n#line 1 \"{}.cu\"\n{}", source.name, source.text());
        let inputs = [&text, SCHEDULER, include_str!("host_compiler.rs"), &self.version, env::consts::ARCH];
        KernelCache::of_user().get(source.name, &inputs, || {
            let refused = |log: String| Error::Compile { compiler: "the C++ compiler".into(), name: source.name, log };
            self.build(text.clone()).map_err(|error| refused(error.to_string()))
        })
    }

    fn build(&self, mut text: String) -> std::io::Result<Vec<u8>> {
        let folder = tempfile::tempdir()?;
        let folder = folder.path();
        fs::write(folder.join("kernels.cpp"), &text)?;
        let expanded = self.run(folder, "-E -P kernels.cpp")?.split_whitespace().collect::<Vec<_>>().join(" ");
        for declaration in expanded.split(KERNEL).skip(1) {
            text += &format!("\nENTRY({})", declaration.split('(').next().unwrap_or_default().trim());
        }
        fs::write(folder.join("kernels.cpp"), text)?;
        fs::write(folder.join("scheduler.cpp"), SCHEDULER)?;
        self.run(folder, "-O1 -fsanitize=thread -c kernels.cpp")?;
        self.run(folder, "-O2 -shared -Wl,-z,defs scheduler.cpp kernels.o -o kernels.so")?;
        fs::read(folder.join("kernels.so"))
    }

    fn run(&self, folder: &Path, arguments: &str) -> std::io::Result<String> {
        let arguments = OPTIONS.split_whitespace().chain(arguments.split_whitespace());
        let output = Command::new(&self.program).args(arguments).current_dir(folder).output()?;
        if !output.status.success() {
            return Err(std::io::Error::other(String::from_utf8_lossy(&output.stderr)));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

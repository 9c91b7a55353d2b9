//! What a user is told when the installation is wrong, shown with mocks for NVIDIA's driver.
#![cfg(target_os = "linux")]

use std::process::Command;
use std::{env, fs};

use paceline_gpu::{Backend, Compiler, Emulation, Gpu};

use crate::{emulated, or_skip};

/// Prints why a card cannot be opened. A library is loaded once in a process, so each mock needs its own.
#[test]
#[ignore = "run by the test below"]
fn open_a_card() {
    let index = env::var("CARD").map_or(0, |index| index.parse().unwrap());
    println!("{}", Gpu::open(Backend::Cuda, index).err().map_or("opened".into(), |error| error.to_string()));
}

/// What opening a card prints under a driver of `version`, with one card of compute capability `major`.`major`.
fn opening(version: u32, major: u32, without: &str, variables: &[(&str, &str)]) -> String {
    let answers = [("cuDriverGetVersion", version), ("cuDeviceGetCount", 1), ("cuDeviceGetAttribute", major)];
    let words = include_str!("../../src/driver/cuda.rs").split(|c: char| !c.is_alphanumeric() && c != '_');
    let names: std::collections::BTreeSet<_> =
        words.filter(|word| word.starts_with("cu") && *word != without).collect();
    let define = |name: &str| match answers.iter().find(|answer| answer.0 == name) {
        Some((_, value)) => format!("extern \"C\" int {name}(int* out) {{ *out = {value}; return 0; }}\n"),
        None => format!("extern \"C\" int {name}() {{ return 0; }}\n"),
    };
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("driver.cpp"), names.into_iter().map(define).collect::<String>()).unwrap();
    let mut compiler = Command::new(env::var_os("CXX").unwrap_or("c++".into()));
    compiler.args(["-shared", "-fPIC", "driver.cpp", "-o", "libcuda.so"]).current_dir(&folder);
    assert!(compiler.status().unwrap().success());
    let inherited = env::var("LD_LIBRARY_PATH").unwrap_or_default();
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["open_a_card", "--ignored", "--nocapture"]).envs(variables.iter().copied());
    let output = child.env("LD_LIBRARY_PATH", format!("{}:{inherited}", folder.path().display())).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn each_fault_is_named_with_its_remedy() {
    // The mocks need the emulator's compiler.
    let Some(_) = emulated(Emulation::default()) else { return };
    let says = |printed: String, words: &str| assert!(printed.contains(words), "{printed}");
    says(opening(11_080, 9, "", &[]), "too old: it supports CUDA 11.8; install NVIDIA driver 525");
    says(opening(12_000, 9, "cuMemsetD32Async", &[]), "no function cuMemsetD32Async; install NVIDIA driver 525");
    says(opening(13_000, 9, "", &[("CARD", "1")]), "there is no cuda:1: this machine has 1");
    let absent = [("PACELINE_NVRTC", "absent.so")];
    says(opening(12_040, 9, "", &absent), "was not found; run `pip install nvidia-cuda-nvrtc-cu12`");
    if or_skip(Compiler::find(Backend::Cuda)).is_some() {
        says(opening(13_000, 9, "", &[]), "opened");
        says(opening(13_000, 3, "", &[]), "cannot compile for this card (sm_33)");
    }
}

#[test]
fn nvrtc_is_found_wherever_pip_puts_it() {
    let Some(_) = emulated(Emulation::default()).and(or_skip(Compiler::find(Backend::Cuda))) else { return };
    let Some(real) = env::var_os("PACELINE_NVRTC").map(std::path::PathBuf::from) else {
        return eprintln!("skipped: PACELINE_NVRTC does not name a library to install");
    };
    // Under `pip install --user`, beside Debian's Python, and in an environment that is only on the PATH.
    for packages in [".local/lib/python3.12/site-packages", "lib/python3/dist-packages", "lib/python3.13/site-packages"]
    {
        let root = tempfile::tempdir().unwrap();
        let (wheel, programs) = (root.path().join(packages).join("nvidia/cu13"), root.path().join("bin"));
        [&wheel, &programs].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        fs::write(programs.join("python3"), "").unwrap();
        std::os::unix::fs::symlink(real.parent().unwrap(), wheel.join("lib")).unwrap();
        let variables =
            [("PACELINE_NVRTC", ""), ("HOME", root.path().to_str().unwrap()), ("PATH", programs.to_str().unwrap())];
        let printed = opening(13_000, 9, "", &variables);
        assert!(printed.contains("opened"), "{packages}: {printed}");
    }
}

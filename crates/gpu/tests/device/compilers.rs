//! The vendors' real compilers, which need no card, and the cache of their output.

use std::fs;

use paceline_gpu::{Backend, Compiler, KernelCache, sources};

use crate::driver::PROBES;
use crate::or_skip;

/// The most threads in a block of the kernels that state a bound. Every other may be launched with 1,024.
fn most_threads(kernel: &str) -> u32 {
    match kernel {
        "best_splits" | "subtrees" => 128,
        "gram" | "apply" | "by_node" | "by_edge" => 256,
        _ if kernel.starts_with("pass_") => 512,
        _ => 1024,
    }
}

fn check_nvidia_resources(log: &str) {
    let kernels: Vec<&str> = log.split("Compiling entry function '").skip(1).collect();
    assert!(!kernels.is_empty(), "{log}");
    for kernel in kernels {
        let before = |words: &str| -> u32 {
            kernel.split(words).next().and_then(|text| text.rsplit(' ').next()?.parse().ok()).expect(kernel)
        };
        let threads = most_threads(kernel.split('\'').next().unwrap());
        assert!(before(" bytes spill stores") == 0 && before(" registers") * threads <= 1 << 16, "{kernel}");
    }
}

/// An AMD image lists each kernel's resources as MessagePack, in which the byte 0 is the number 0. Its compiler keeps every
/// kernel within 1,024 threads or its stated bound, and would spill to do so.
fn check_amd_resources(image: &[u8], source: &str) {
    const KEY: &[u8] = b".vgpr_spill_count";
    let spills: Vec<u8> = image.windows(KEY.len() + 1).filter_map(|bytes| Some(bytes.strip_prefix(KEY)?[0])).collect();
    assert!(!spills.is_empty() && spills.iter().all(|&count| count == 0), "{source}: {spills:?}");
}

fn compile_everything(backend: Backend, architectures: [&str; 2]) {
    let Some(compiler) = or_skip(Compiler::find(backend)) else { return };
    let folder = tempfile::tempdir().unwrap();
    for source in sources::ALL.iter().chain([&PROBES]) {
        for architecture in architectures {
            let image = compiler.compile(source, architecture, &KernelCache::at(folder.path()));
            let image = image.unwrap_or_else(|error| panic!("{architecture}: {error}"));
            assert!(image.starts_with(b"\x7fELF"));
            match backend {
                Backend::Cuda => check_nvidia_resources(&compiler.resources(source, architecture).unwrap()),
                Backend::Rocm => check_amd_resources(&image, source.name),
            }
        }
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2 * (sources::ALL.len() + 1));
}

#[test]
fn nvrtc_compiles_every_kernel() {
    compile_everything(Backend::Cuda, ["sm_75", "sm_90"]);
}

#[test]
fn hiprtc_compiles_every_kernel() {
    compile_everything(Backend::Rocm, ["gfx90a", "gfx1100"]);
}

#[test]
fn a_card_newer_than_nvrtc_gets_portable_unfused_code() {
    let Some(compiler) = or_skip(Compiler::find(Backend::Cuda)) else { return };
    let folder = tempfile::tempdir().unwrap();
    let image = compiler.compile(&PROBES, "sm_990", &KernelCache::at(folder.path())).unwrap();
    let text = String::from_utf8(image).unwrap();
    assert!(text.contains(".entry reverse") && text.contains("mul.rn.f64"));
}

#[test]
fn a_damaged_or_unwritable_cache_only_costs_time() {
    let folder = tempfile::tempdir().unwrap();
    let get = |cache: &KernelCache, input, image: &[u8]| cache.get("k", &[input], || Ok(image.to_vec())).unwrap();
    let cache = KernelCache::at(folder.path());
    assert_eq!(get(&cache, "a", b"first"), b"first");
    assert_eq!(get(&cache, "a", b"second"), b"first");
    let entry = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    assert_eq!(get(&cache, "b", b"other"), b"other");
    for keep in [18, 3] {
        fs::write(&entry, &fs::read(&entry).unwrap()[..keep]).unwrap();
        assert_eq!(get(&cache, "a", b"again"), b"again");
    }
    assert_eq!(get(&KernelCache::at(entry.join("under-a-file")), "a", b"third"), b"third");
}

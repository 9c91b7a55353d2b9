//! The vendors' real compilers, which need no card, and the cache of their output.

use std::fs;

use paceline_gpu::{Backend, Compiler, KernelCache, sources};

use crate::driver::PROBES;
use crate::or_skip;

fn compile_everything(backend: Backend, architectures: [&str; 2]) {
    let Some(compiler) = or_skip(Compiler::find(backend)) else { return };
    let folder = tempfile::tempdir().unwrap();
    for source in sources::ALL.iter().chain([&PROBES]) {
        for architecture in architectures {
            let image = compiler.compile(source, architecture, &KernelCache::at(folder.path()));
            assert!(image.unwrap_or_else(|error| panic!("{architecture}: {error}")).starts_with(b"\x7fELF"));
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

//! The drivers and kernels, on the emulator and on every real card that is present.

mod beliefs;
mod compilers;
mod driver;
mod emulator;
mod installations;
mod linear;
mod trees;

use paceline_gpu::{Backend, Emulation, Gpu};

/// What was found, or `None` for a test to skip. CI installs every outside program, so there it is a failure.
fn or_skip<T>(found: paceline_gpu::Result<T>) -> Option<T> {
    found
        .inspect_err(|error| {
            assert!(std::env::var_os("CI").is_none(), "{error}");
            eprintln!("skipped: {error}");
        })
        .ok()
}

/// An emulated card, if there is a C++ compiler.
fn emulated(emulation: Emulation) -> Option<Gpu> {
    or_skip(Gpu::emulated(emulation))
}

/// The emulator, and the first card of each back end that has one.
fn gpus() -> Vec<Gpu> {
    let cards = [Backend::Cuda, Backend::Rocm].into_iter().filter_map(|backend| Gpu::open(backend, 0).ok());
    emulated(Emulation::default()).into_iter().chain(cards).collect()
}

//! The bugs that the emulator must catch.

use paceline_gpu::{Arg, Emulation, KernelSource, Launch};

use crate::driver::{PROBES, counts, reverses};
use crate::emulated;

#[test]
fn it_catches_a_removed_barrier_and_a_plain_add() {
    const BUGS: &str = "#define BARRIER\n#define ADD(address, value) *(address) += value";
    const PLANTED: KernelSource = KernelSource { name: "planted", parts: &[("bugs.cu", BUGS), PROBES.parts[0]] };
    for seed in 0..5 {
        let Some(gpu) = emulated(Emulation { seed, ..Emulation::default() }) else { return };
        assert!(reverses(&gpu, &PROBES) && counts(&gpu, &PROBES));
        assert!(!reverses(&gpu, &PLANTED));
        assert!(!counts(&gpu, &PLANTED));
    }
}

#[test]
fn it_catches_wrong_launches_and_stray_addresses() {
    let Some(gpu) = emulated(Emulation::default()) else { return };
    let (module, values) = (gpu.module(&PROBES).unwrap(), gpu.zeros::<u32>(255).unwrap());
    let fault = |name, threads, arguments: &[Arg]| {
        module.kernel(name).unwrap().launch(Launch::new(1, threads), arguments).unwrap_err().to_string()
    };
    assert!(fault("reverse", 256, &[values.arg()]).contains("thread 255 of block (0, 0) went out of bounds"));
    assert!(fault("reverse", 256, &[Arg::NULL]).contains("out of bounds"));
    assert!(fault("reverse", 256, &[]).contains("takes 1 arguments"));
    assert!(fault("reverse", 256, &[Arg::value(&0u32)]).contains("takes 8 bytes"));
    assert!(fault("warps", 32, &[values.at(1), values.arg()]).contains("misaligned"));
    assert!(fault("warps", 20, &[values.arg(), values.arg()]).contains("not whole"));
}

#[test]
fn fresh_memory_is_poisoned() {
    let Some(gpu) = emulated(Emulation::default()) else { return };
    assert!(gpu.alloc::<f64>(9).unwrap().to_vec().unwrap().iter().all(|value| value.is_nan()));
    // Half a block leaves unwritten the half of shared memory that it reads.
    assert!(reverses(&gpu, &PROBES));
    let values = gpu.zeros::<u32>(128).unwrap();
    gpu.module(&PROBES).unwrap().kernel("reverse").unwrap().launch(Launch::new(1, 128), &[values.arg()]).unwrap();
    assert_eq!(values.to_vec().unwrap(), [u32::MAX; 128]);
}

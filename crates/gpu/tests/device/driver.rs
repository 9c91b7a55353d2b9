//! What every driver must do.

use paceline_gpu::{Arg, Backend, Emulation, Error, Gpu, KernelSource, Launch, find_cards};
use paceline_runtime::random::Stream;
use paceline_runtime::with_threads;

use crate::{emulated, gpus};

pub const PROBES: KernelSource = KernelSource { name: "probes", parts: &[("probes.cu", include_str!("probes.cu"))] };

/// Whether the source's `reverse` kernel reverses each block.
pub fn reverses(gpu: &Gpu, source: &KernelSource) -> bool {
    let values = gpu.upload(&(0..1024u32).collect::<Vec<_>>()).unwrap();
    gpu.module(source).unwrap().kernel("reverse").unwrap().launch(Launch::new(4, 256), &[values.arg()]).unwrap();
    values.to_vec().unwrap().into_iter().eq((0..1024).map(|index| index ^ 255))
}

/// Whether the source's `histogram` kernel counts rightly, at the very end of the largest shared memory.
pub fn counts(gpu: &Gpu, source: &KernelSource) -> bool {
    let values: Vec<u32> = (0..5000).map(|index| Stream::new(0, 0, "test").bits(index) as u32).collect();
    let mut expected = [0u64; 37];
    values.iter().for_each(|value| expected[*value as usize % 37] += 1);
    let (values, totals) = (gpu.upload(&values).unwrap(), gpu.zeros::<u64>(37).unwrap());
    let bytes = gpu.properties().max_shared_bytes;
    let skip = bytes / 4 - 37;
    let arguments = [values.arg(), Arg::value(&5000u64), Arg::value(&skip), Arg::value(&37u32), totals.arg()];
    let kernel = gpu.module(source).unwrap().kernel("histogram").unwrap();
    kernel.launch(Launch::new(3, 128).shared(bytes as usize), &arguments).unwrap();
    totals.to_vec().unwrap() == expected
}

#[test]
fn barriers_atomics_and_shared_memory_work_from_any_thread() {
    for gpu in gpus() {
        std::thread::scope(|scope| {
            scope.spawn(|| assert!(reverses(&gpu, &PROBES)));
            scope.spawn(|| assert!(counts(&gpu, &PROBES)));
        });
    }
}

#[test]
fn arguments_arrive_and_only_fma_fuses() {
    let line = [1.0f64 / 3.0, -0.1];
    let values: Vec<f64> = (0..770).map(|index| Stream::new(0, 0, "test").uniform(index)).collect();
    for gpu in gpus() {
        let (from, to) = (gpu.upload(&values).unwrap(), gpu.alloc::<[f64; 2]>(384).unwrap());
        let kernel = gpu.module(&PROBES).unwrap().kernel("apply").unwrap();
        for (extra, shift) in [(Arg::NULL, line[1]), (from.at(1), values[1])] {
            let shape = Launch { grid: (2, 3), block: 64, shared_bytes: 0 };
            kernel.launch(shape, &[Arg::value(&line), from.at(2), extra, to.arg()]).unwrap();
            let expected = values[2..].chunks(2).map(|x| [line[0] * x[0] + shift, line[0].mul_add(x[1], shift)]);
            assert!(to.to_vec().unwrap().into_iter().eq(expected));
        }
    }
}

#[test]
fn shuffles_span_32_lanes() {
    for gpu in gpus() {
        let (out, extremes) = (gpu.alloc::<[u64; 5]>(64).unwrap(), gpu.zeros::<u64>(2).unwrap());
        let kernel = gpu.module(&PROBES).unwrap().kernel("warps").unwrap();
        kernel.launch(Launch::new(1, 64), &[out.arg(), extremes.arg()]).unwrap();
        for (thread, found) in (0u64..).zip(out.to_vec().unwrap()) {
            let (first, lane) = (thread / 32 * 32, thread % 32);
            let votes = (0..32).filter(|lane| (first + lane) % 3 == 0).map(|lane| 1 << lane).sum();
            let (up, down) = (if lane < 2 { thread } else { thread - 2 }, if lane > 29 { thread } else { thread + 2 });
            assert_eq!(found, [(first..first + 32).sum(), first + 3, up, down, votes]);
        }
        assert_eq!(extremes.to_vec().unwrap(), [63f64.to_bits(), u64::MAX]);
    }
}

#[test]
fn fills_touch_only_their_range() {
    fn check<T: bytemuck::Pod + PartialEq + std::fmt::Debug>(gpu: &Gpu, value: T) {
        let (buffer, mut expected) = (gpu.zeros(700).unwrap(), vec![T::zeroed(); 700]);
        buffer.fill(3..690, value).unwrap();
        expected[3..690].fill(value);
        assert_eq!(buffer.to_vec().unwrap(), expected);
    }
    for gpu in gpus() {
        check(&gpu, 7u8);
        check(&gpu, 0x1234u16);
        check(&gpu, 1.5f32);
        check(&gpu, -2.5f64);
        check(&gpu, [1u32, 2, 3]);
        assert!(gpu.zeros::<u64>(0).unwrap().to_vec().unwrap().is_empty());
    }
}

#[test]
fn copies_keep_their_offsets_at_every_size() {
    for gpu in gpus() {
        // The larger one is staged.
        for len in [100, 8_500_003] {
            let values: Vec<u64> = (0..len).collect();
            let (buffer, mut back) = (gpu.alloc(values.len() + 5).unwrap(), vec![0; values.len() - 1]);
            with_threads(2, || buffer.upload(5, &values)).unwrap().unwrap();
            buffer.download(6, &mut back).unwrap();
            assert!(back == values[1..]);
        }
        let (first, second, mut pinned) = (gpu.zeros(4).unwrap(), gpu.zeros(4).unwrap(), gpu.pinned(6).unwrap());
        pinned.write().unwrap()[..3].copy_from_slice(&[7u16, 8, 9]);
        first.upload_async(2, &mut pinned, 1..3).unwrap();
        second.copy_from(0, &first, 1..4).unwrap();
        second.download_async(1, &mut pinned, 3..6).unwrap();
        assert_eq!(pinned.read().unwrap(), [7, 8, 9, 8, 9, 0]);
    }
}

#[test]
fn a_full_card_says_how_much_is_needed() {
    let Some(gpu) = emulated(Emulation { memory: 4 << 20, ..Emulation::default() }) else { return };
    let held = gpu.alloc::<u8>(3 << 20).unwrap();
    let message = paceline_learn::Error::from(gpu.require(3 << 30, "the rows").unwrap_err()).to_string();
    assert!(message.contains("the rows: 3.0 GiB needed, 1.0 MiB free"), "{message}");
    assert!(matches!(gpu.alloc::<u8>(2 << 20), Err(Error::OutOfMemory { .. })));
    drop(held);
    gpu.require(4 << 20, "the rows").unwrap();
    for gpu in gpus() {
        assert!(matches!(gpu.alloc::<u64>(usize::MAX), Err(Error::OutOfMemory { .. })));
    }
}

#[test]
fn mistakes_are_errors() {
    for gpu in gpus() {
        let broken =
            gpu.module(&KernelSource { name: "broken", parts: &[("broken.cu", "KERNEL k() { undeclared(); }")] });
        assert!(broken.err().unwrap().to_string().contains("undeclared"));
        let module = gpu.module(&PROBES).unwrap();
        assert!(module.kernel("absent").err().unwrap().to_string().contains("absent"));
        assert!(module.kernel("reverse").unwrap().launch(Launch::new(1, 2048), &[Arg::NULL]).is_err());
    }
}

#[test]
fn finding_cards_and_opening_agree() {
    for found in find_cards() {
        let refusal = Gpu::open(found.backend, 999).unwrap_err();
        match found.cards {
            Ok(cards) => assert!(matches!(refusal, Error::NoSuchCard { count, .. } if count == cards.len())),
            Err(reason) => {
                assert!(matches!(reason, Error::Unusable { .. }));
                assert_eq!(refusal.to_string(), reason.to_string());
            }
        }
    }
    assert_eq!(Backend::Rocm.to_string(), "rocm");
}

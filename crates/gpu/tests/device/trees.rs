//! The tree kernels, under the learners' own code, against the CPU's.

use paceline_gpu::{Emulation, LaunchShapes, check};
use paceline_runtime::with_threads;

#[test]
fn every_check_passes() {
    for gpu in crate::gpus() {
        let checks = with_threads(2, || check::thorough(&gpu)).unwrap().unwrap();
        assert!(checks.len() > 15 && checks.iter().all(|(_, passed)| *passed), "{gpu:?}: {checks:?}");
    }
}

#[test]
fn launch_shapes_and_the_order_of_threads_change_nothing() {
    for (seed, threads, rows, depth) in [(1, 32, 1, 0), (2, 96, 300, 2), (3, 1024, 65_535, 99)] {
        let Some(gpu) = crate::emulated(Emulation { seed, multiprocessors: 7, ..Emulation::default() }) else { return };
        let shapes = LaunchShapes {
            elementwise_threads: threads,
            routing_threads: threads,
            histogram_threads: threads,
            predict_threads: threads,
            histogram_rows: rows,
            finishing_depth: depth,
            ..LaunchShapes::default()
        };
        with_threads(1, || check::quick(&gpu.with_shapes(shapes))).unwrap().unwrap();
    }
}

//! The tree kernels, under the learners' own code, against the CPU's.

use paceline_gpu::{Emulation, LaunchShapes, check};
use paceline_learn::binning::{BinParams, Binned, choose_bins};
use paceline_learn::loss::Loss;
use paceline_learn::rows::{Batch, FeatureKind, InMemory};
use paceline_learn::trees::TreeParams;
use paceline_learn::trees::boost::{Booster, Settings};
use paceline_learn::trees::device::Roles;
use paceline_learn::trees::rounds::{self, State, Stopping};
use paceline_runtime::random::Stream;
use paceline_runtime::{Worker, with_threads};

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

/// A table of numbers and one category, in which every feature counts.
fn table(rows: u64, features: u64, levels: usize) -> InMemory {
    let column = |feature| (0..rows).map(|row| Stream::new(0, feature, "x").below(row, levels as u64) as f64).collect();
    let features: Vec<Vec<f64>> = (0..features).map(column).collect();
    let targets = (0..rows as usize).map(|row| features.iter().map(|column| column[row]).sum()).collect();
    let mut kinds = vec![FeatureKind::Number; features.len()];
    kinds[0] = FeatureKind::Category { levels };
    InMemory { kinds, batches: vec![Batch { features, targets, ..Batch::default() }] }
}

#[test]
fn a_validated_tree_of_depth_8_holds_the_host_up_little_whatever_its_table() {
    for (rows, features, levels) in [(1500, 4, 1000), (12_000, 3, 60), (1500, 70, 12)] {
        let Some(gpu) = crate::emulated(Emulation::default()) else { return };
        let train = || {
            let (table, worker) = (table(rows, features, levels), &Worker::alone());
            let binned = Binned::read(&table, None, choose_bins(&table, BinParams::new(32), worker)?, None, worker)?;
            let (roles, mut state) = (Roles::new(&binned, |row| row % 4 == 0), State::default());
            let settings = Settings::new(Loss::Squared, TreeParams { depth: 8, l2: 0.01, ..TreeParams::default() });
            let mut booster = Booster::new(&gpu, (&binned, &roles), &settings, &mut state, worker)?;
            let (stopping, mut seen) = (Stopping::new(2, None, Loss::Squared.metric()), Vec::new());
            let after_round = &mut |_: &State| {
                seen.push(gpu.traffic());
                Ok(())
            };
            rounds::run(&mut booster, (&binned, 0.0), stopping, &mut state, after_round, worker)?;
            Ok::<_, paceline_learn::Error>((seen, state.ensemble.trees[1].nodes.len()))
        };
        let (seen, nodes) = with_threads(1, train).unwrap().unwrap();
        let (bytes, waits) = (seen[1].downloaded - seen[0].downloaded, seen[1].waits - seen[0].waits);
        println!("{rows} rows of {features} features: {nodes} nodes, {bytes} bytes and {waits} waits");
        assert!(nodes > 250 && (1..64_000).contains(&bytes) && (1..=10).contains(&waits));
    }
}

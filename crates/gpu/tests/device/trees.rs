//! The tree kernels, under the learners' own code, against the CPU's.

use std::ops::Range;

use paceline_gpu::{Emulation, LaunchShapes, check};
use paceline_learn::binning::{BinParams, Binned, choose_bins};
use paceline_learn::loss::Loss;
use paceline_learn::metric::Metric;
use paceline_learn::rows::{Batch, FeatureKind, InMemory};
use paceline_learn::trees::TreeParams;
use paceline_learn::trees::boost::{Booster, Settings};
use paceline_learn::trees::cpu::Cpu;
use paceline_learn::trees::device::{Roles, TreeBackend};
use paceline_learn::trees::rounds::{self, Judge, Learner, State, Stopping};
use paceline_runtime::random::Stream;
use paceline_runtime::{Cancel, Worker, run_ranks, with_threads};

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
    let (squared, ranking) = ((Loss::Squared, Metric::Rmse), (Loss::Rank(None), Metric::Ndcg(None)));
    for (rows, features, levels, (loss, metric)) in [
        (1500, 4, 1000, squared),
        (12_000, 3, 60, squared),
        (1500, 70, 12, squared),
        (6000, 3, 60, (Loss::Logistic, Metric::Auc)),
        (6000, 3, 60, ranking),
    ] {
        let Some(gpu) = crate::emulated(Emulation::default()) else { return };
        let train = || {
            let (table, worker) = (table(rows, features, levels), &Worker::alone());
            let bins = choose_bins(&table, BinParams::new(32), worker)?;
            let mut binned = Binned::read(&table, None, bins, None, worker)?;
            if loss != Loss::Squared {
                binned.targets.iter_mut().for_each(|target| *target %= 2.0);
                binned.queries = (0..rows).map(|row| row / 40).filter(|_| loss != Loss::Logistic).collect();
            }
            let (roles, mut state) = (Roles::new(&binned, |row| row % 4 == 0), State::default());
            let settings = Settings::new(loss, TreeParams { depth: 8, l2: 0.01, ..TreeParams::default() });
            let mut booster = Booster::new(&gpu, (&binned, &roles), &settings, &mut state, worker)?;
            let (stopping, mut seen) = (Stopping::new(2, None, metric), Vec::new());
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
        assert!(
            nodes > if loss == Loss::Squared { 250 } else { 60 }
                && (1..64_000).contains(&bytes)
                && (1..=10).contains(&waits)
        );
    }
}

#[test]
fn folds_and_ranks_on_cards_give_what_one_cpu_does() {
    let Some(gpu) = crate::emulated(Emulation::default()) else { return };
    let whole = table(900, 3, 8);
    let cuts = with_threads(1, || choose_bins(&whole, BinParams::new(32), &Worker::alone())).unwrap().unwrap();
    for (loss, metric) in [(Loss::Rank(None), Metric::Ndcg(None)), (Loss::Squared, Metric::R2)] {
        let cross_validate = |backend: &dyn TreeBackend, rows: Range<usize>, worker: &Worker| {
            let part = InMemory { kinds: whole.kinds.clone(), batches: vec![whole.batches[0].slice(rows.clone())] };
            let mut binned = Binned::read(&part, None, cuts.clone(), None, worker)?;
            // Every query lies on both ranks.
            binned.queries = rows.map(|row| row as u64 % 30).filter(|_| loss != Loss::Squared).collect();
            let roles = [0, 1].map(|fold| Roles::new(&binned, |row| row % 2 == fold));
            let settings = Settings::new(loss, TreeParams { depth: 3, l2: 1.0, ..TreeParams::default() });
            let mut learners = Vec::<Box<dyn Learner>>::new();
            for roles in &roles {
                learners.push(Box::new(Booster::new(
                    backend,
                    (&binned, roles),
                    &settings,
                    &mut State::default(),
                    worker,
                )?));
            }
            let judge = Judge { binned: &binned, centre: 9.0, custom: None };
            let (curve, best) =
                rounds::cross_validate(&mut learners, judge, Stopping::new(3, Some(2), metric), worker)?;
            Ok::<_, paceline_learn::Error>((curve, best[1].scores[0].clone()))
        };
        let (curve, scores) = with_threads(1, || cross_validate(&Cpu, 0..900, &Worker::alone())).unwrap().unwrap();
        let by_rank = run_ranks(2, |ranks| {
            let rows = [0..400, 400..900][ranks.rank()].clone();
            with_threads(1, || cross_validate(&gpu, rows, &Worker::new(ranks, Cancel::default())))?
        });
        let by_rank = by_rank.unwrap();
        assert_eq!([&by_rank[0].0, &by_rank[1].0], [&curve; 2]);
        assert_eq!([&*by_rank[0].1, &by_rank[1].1].concat(), scores);
    }
}

//! The linear kernels against the CPU's, alone and under the learners.

use paceline_gpu::linear::{GpuLinear, check};
use paceline_gpu::{Emulation, LaunchShapes};
use paceline_learn::linear::{Cpu, LinearDevice, LinearModel, Loss, Matrix, descent, elastic_net};
use paceline_learn::rows::{Batch, FeatureKind, InMemory};
use paceline_runtime::random::Stream;
use paceline_runtime::{Worker, with_threads};

use crate::{emulated, gpus};

#[test]
fn each_kernel_matches_the_cpu_under_any_launch_shape() {
    let narrow = LaunchShapes {
        descent_threads: 32,
        descent_blocks: 40,
        descent_depth: 3,
        gram_blocks: 1,
        ..Default::default()
    };
    let wide = LaunchShapes { descent_threads: 512, descent_blocks: 1, descent_depth: 8, ..Default::default() };
    for gpu in gpus() {
        for shapes in [LaunchShapes::default(), narrow.clone(), wide.clone()] {
            let device = GpuLinear::new(&gpu.clone().with_shapes(shapes));
            let checks = with_threads(2, || check(&device)).unwrap().unwrap();
            assert!(checks.iter().all(|check| check.passed), "{checks:?} on {gpu:?}");
        }
    }
}

fn rows() -> InMemory {
    let mut batch = Batch { features: vec![Vec::new(); 4], ..Batch::default() };
    for row in 0..1500 {
        let draw = Stream::new(0, row, "test");
        let (a, b, level) = (draw.bell(0), draw.bell(1), draw.below(2, 6) as f64);
        let values = [100.0 + a, if draw.below(3, 9) == 0 { f64::NAN } else { b }, level, a - b + draw.bell(4)];
        batch.features.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
        batch.targets.push(f64::from(a - b + 0.3 * level + draw.bell(5) > 0.0));
    }
    let number = FeatureKind::Number;
    let kinds = vec![number, number, FeatureKind::Category { levels: 6 }, number];
    InMemory { kinds, batches: vec![batch.slice(0..600), batch.slice(600..1500)] }
}

#[test]
fn the_learners_give_the_cpus_models() {
    let (rows, worker) = (rows(), Worker::alone());
    let models = |device: &dyn LinearDevice| {
        let mut models: Vec<LinearModel> = Vec::new();
        for loss in [Loss::Squared, Loss::Logistic] {
            let settings = elastic_net::Settings { loss, folds: 3, penalties: 5, ..Default::default() };
            models.push(elastic_net::fit(&worker, device, &rows, &settings).unwrap().model);
            for (batch_rows, max_epochs) in [(None, None), (Some(200), Some(3))] {
                let settings = descent::Settings { loss, batch_rows, max_epochs, ..Default::default() };
                models.push(descent::fit(&worker, device, &rows, &settings).unwrap().model);
            }
        }
        let coefficients = |model: LinearModel| {
            let terms = model.terms.into_iter().flat_map(|term| [0.0, 1.0, 5.0, f64::NAN].map(|value| term.of(value)));
            terms.chain([model.intercept])
        };
        models.into_iter().flat_map(coefficients).collect::<Vec<f64>>()
    };
    let expected = with_threads(2, || models(&Cpu)).unwrap();
    for gpu in gpus() {
        for (found, expected) in with_threads(2, || models(&GpuLinear::new(&gpu))).unwrap().iter().zip(&expected) {
            assert!((found - expected).abs() <= 1e-7 * expected.abs().max(1e-3), "{found} for {expected} on {gpu:?}");
        }
    }
}

#[test]
fn no_rows_are_harmless_and_too_many_are_refused_with_their_size() {
    let Some(gpu) = emulated(Emulation { memory: 1 << 20, ..Emulation::default() }) else { return };
    let device = GpuLinear::new(&gpu);
    let [none, many] = with_threads(1, || [0, 20_000].map(|rows| Matrix::random(rows, 16, 0, 0))).unwrap();
    assert_eq!(device.hold(&none).unwrap().pass(0..0, Loss::Squared, &[1.0; 17]).unwrap().0, [0.0; 19]);
    let message = device.hold(&many).err().unwrap().to_string();
    assert!(message.contains("20000 rows of 16 features: 5.1 MiB needed, 1.0 MiB free"), "{message}");
}

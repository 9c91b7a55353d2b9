//! Refusing a training that cannot fit in memory, once its rows are counted and before any are held.

use paceline_forecast::Plan;
use paceline_learn::linear::elastic_net::MAX_COLUMNS;

use super::hooks::Hooks;
use super::shape::Shape;
use super::{Job, Summary, Training, trees};
use crate::devices::Device;
use crate::forecast::PROGRAM_BYTES;
use crate::memory::Room;
use crate::options::{Learner, Options};
use crate::report::counted;
use crate::{Body, Result};

/// Fails if the `ranks` of this process would need more than it has. Only what is sure to be needed counts, so boosted
/// trees, whose number and size the data decides, do not.
pub fn check(job: &Job<'_>, shape: &Shape, ranks: usize, warnings: &mut Vec<String>) -> Result<()> {
    let (learner, worker) = (job.training.learner(), job.worker);
    let Some(room) = Room::shared(worker)? else { return Ok(()) };
    if learner == Learner::ElasticNet && shape.features > MAX_COLUMNS as f64 {
        // It has a limit of its own, with better advice.
        return Ok(());
    }
    // What threads' decoders hold depends on the files, and may be next to nothing.
    let plan = Plan { device: job.device.to_string(), threads: 0, ranks: worker.ranks() };
    // The room is what the running program leaves, and a card holds about half of the rest.
    let share = if matches!(job.device, Device::Cpu) { 1.0 } else { 0.5 };
    let needed = |shape: &Shape| ((shape.peak_bytes(&plan) as f64 - PROGRAM_BYTES) * share) as u64 * ranks as u64;

    let size = format!("{} of {}", counted(shape.rows as u64, "row"), counted(shape.features as u64, "feature"));
    let (what, remedy) = match (job.data.loss.outputs(), learner) {
        (_, Learner::ElasticNet) => (format!("training on {size}"), "give --alpha or fewer --folds, "),
        (1, _) => (format!("training on {size}"), ""),
        (classes, _) => {
            (format!("training {classes} classes on {size}"), "use --loss squared if the target is an amount, ")
        }
    };
    let remedies =
        format!("{remedy}keep fewer rows with --where or fewer columns with --features, or use more machines");
    room.require(needed(&shape.resized(shape.rows, 0.0)), &what, &remedies)?;

    // Ranks may differ in their devices, and must agree on whether to grow a tree.
    let is_doubtful = learner == Learner::Forest && shape.rounds > 1.0 && room.lacks(needed(shape));
    if learner == Learner::Forest && worker.all_gather(&[u8::from(is_doubtful)])?.concat().contains(&1) {
        let mut measured = shape.clone();
        measured.leaves = first_leaves(job, warnings)?;
        let what = format!("a forest of {} trees with about {:.0} leaves each", shape.rounds, measured.leaves);
        room.require(needed(&measured), &what, "raise --min-leaf-rows, or lower --trees, --depth or --row-sample")?;
    }
    Ok(())
}

/// The leaves of a forest's first tree, which the others resemble. The rows that it bins are kept for the real run.
fn first_leaves(job: &Job<'_>, warnings: &mut Vec<String>) -> Result<f64> {
    let options = Options { trees: Some(1), checkpoint: None, resume: false, ..job.training.options.clone() };
    let training = &Training { options, ..job.training.clone() };
    let first = Job { training, hooks: Hooks::default(), ..*job };
    let (_, Body::Trees(grown)) = trees::fit(&first, None, &mut Summary::default(), warnings)? else {
        unreachable!("a forest is trees")
    };
    let leaves: usize = grown.trees.iter().map(|tree| tree.nodes.len().div_ceil(2)).sum();
    Ok(leaves as f64 / grown.trees.len().max(1) as f64)
}

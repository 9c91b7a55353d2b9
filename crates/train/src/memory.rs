//! Refusing a training that cannot fit in memory, once its rows are counted and before any are held.

use paceline_job::devices::Device;
use paceline_job::memory::Room;
use paceline_job::{Message, Result, counted, message, option};
use paceline_learn::linear::elastic_net::MAX_COLUMNS;
use paceline_learn::trees::rounds::Stopping;
use paceline_model::Learner;

use crate::{Fit, Hooks, Options, Plan, Size, Summary, Training, Validation, trees};

/// Fails if the `ranks` of this process would need more than it has. Only what is sure to be needed counts, so boosted
/// trees, whose number and size the data decides, do not.
pub fn check(fit: Fit<'_>, size: &Size, ranks: usize, warnings: &mut Vec<Message>) -> Result<()> {
    let (learner, worker) = (size.learner, fit.worker);
    let Some(room) = Room::shared(worker)? else { return Ok(()) };
    if learner == Learner::ElasticNet && size.features > MAX_COLUMNS {
        // It has a limit of its own, with better advice.
        return Ok(());
    }
    // A card holds about half of the rows' state.
    let share = if matches!(fit.device, Device::Cpu) { 1.0 } else { 0.5 };
    // No threads are counted, since what their decoders hold depends on the files and may be next to nothing.
    let needed = |size: &Size| (size.peak_bytes(worker.ranks(), 0) * share) as u64 * ranks as u64;

    let table = format!("{} of {}", counted(size.rows as u64, "row"), counted(size.features as u64, "feature"));
    let (what, remedy) = match (size.loss.outputs(), learner) {
        (_, Learner::ElasticNet) => {
            (format!("training on {table}"), message!("give ", option("alpha"), " or fewer ", option("folds"), ", "))
        }
        (1, _) => (format!("training on {table}"), Message::default()),
        (classes, _) => (
            format!("training {classes} classes on {table}"),
            message!("use ", option("loss").with("squared"), " if the target is an amount, "),
        ),
    };
    let (filter, features) = (option("where"), option("features"));
    let remedies = message!(
        remedy,
        "keep fewer rows with ",
        filter,
        " or fewer columns with ",
        features,
        ", or use more machines"
    );
    room.require(needed(&size.resized(size.rows, 0.0)), &what, remedies)?;

    // Ranks may differ in their devices, and must agree on whether to grow a tree.
    let is_doubtful = learner == Learner::Forest && size.rounds > 1.0 && room.lacks(needed(size));
    if learner == Learner::Forest && worker.all_gather(&[u8::from(is_doubtful)])?.concat().contains(&1) {
        let mut measured = size.clone();
        measured.leaves = first_leaves(fit, warnings)?;
        let what = format!("a forest of {} trees with about {:.0} leaves each", size.rounds, measured.leaves);
        let [leaf, trees, depth, sample] = ["min-leaf-rows", "trees", "depth", "row-sample"].map(option);
        room.require(
            needed(&measured),
            &what,
            message!("raise ", leaf, ", or lower ", trees, ", ", depth, " or ", sample),
        )?;
    }
    Ok(())
}

/// The leaves of a forest's first tree, which the others resemble. The rows that it bins are kept for the real run.
fn first_leaves(fit: Fit<'_>, warnings: &mut Vec<Message>) -> Result<f64> {
    let options = Options { checkpoint: None, resume: false, ..fit.training.options.clone() };
    let training = &Training { options, hooks: Hooks::default(), ..fit.training.clone() };
    let plan = &Plan {
        stopping: Stopping::new(1, None, fit.problem.loss.metric()),
        validation: Validation::None,
        ..fit.plan.clone()
    };
    if fit.plan.validation != Validation::Named {
        fit.problem.dataset.expect_split();
    }
    let grown = trees::fit(Fit { training, plan, ..fit }, None, &mut Summary::new(fit), warnings)?;
    let leaves: usize = grown.trees.iter().map(|tree| tree.nodes.len().div_ceil(2)).sum();
    Ok(leaves as f64 / grown.trees.len().max(1) as f64)
}

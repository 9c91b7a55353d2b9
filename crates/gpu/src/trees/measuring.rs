//! Metrics on a card, from which only their exact sums come back.

use bytemuck::{Pod, Zeroable};
use paceline_learn::loss::Link;
use paceline_learn::metric::{Metric, Tally};
use paceline_learn::trees::measurer::{Measurer, Reading, Wanted};
use paceline_learn::trees::rounds::Predicted;
use paceline_runtime::ExactSum;

use super::Device;
use super::gradients::Gradients;
use super::ordered::{Curves, Ndcg};
use crate::transfer::Mirror;
use crate::{Arg, Buffer, Gpu, Kernel, Launch, Module, Result, sources};

/// More rows could overflow a digit of the sums. A rank that has them leaves its metric to the host.
const MOST_ROWS: usize = 1 << 30;

/// These two are described in `metric.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Evaluated {
    rows: u64,
    predictions: u64,
    targets: u64,
    weights: u64,
    pub count: u32,
    pub columns: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Measured {
    term: u32,
    unused: u32,
    parameter: f64,
    centre: f64,
    levels: u64,
}

/// What measuring keeps on the card. All but the first few are made when a metric first needs them, and serve only that one.
pub struct Measuring {
    module: Module,
    predictions: Buffer<f64>,
    sums: Mirror<ExactSum>,
    apply_link: Kernel,
    tally: Kernel,
    confusion: Kernel,
    held: Option<Buffer<f64>>,
    levels: Option<Buffer<f64>>,
    curves: Option<Curves>,
    ndcg: Option<Ndcg>,
}

/// What a place holds, after filling it if it was empty.
fn filled<T>(place: &mut Option<T>, make: impl FnOnce() -> Result<T>) -> Result<&mut T> {
    let value = place.take().map_or_else(make, Ok)?;
    Ok(place.insert(value))
}

impl Measuring {
    pub fn new(gpu: &Gpu, rows: &Gradients<'_>) -> Result<Self> {
        let module = gpu.module(&sources::JUDGING)?;
        Ok(Self {
            predictions: gpu.alloc(rows.problem.outputs.max(2) * rows.evaluation.len())?,
            sums: Mirror::new(gpu, 4)?,
            apply_link: module.kernel("apply_link")?,
            tally: module.kernel("tally")?,
            confusion: module.kernel("confusion")?,
            module,
            held: None,
            levels: None,
            curves: None,
            ndcg: None,
        })
    }

    /// Queues the evaluation rows' predictions, to be written at an address.
    fn predict(&self, gpu: &Gpu, rows: &Gradients<'_>, reading: Reading, predictions: u64) -> Result<Evaluated> {
        let (outputs, all) = (rows.problem.outputs as u32, rows.problem.rows.rows() as u64);
        let (link, columns): (u32, _) = match reading.link {
            Link::Identity => (0, outputs),
            Link::Exp => (1, 1),
            Link::Sigmoid => (2, 2),
            Link::Softmax => (3, outputs),
            Link::Shares => (4, outputs.max(2)),
            Link::Sorted => (5, outputs),
        };
        let set = Evaluated {
            rows: rows.evaluation.address(0),
            predictions,
            targets: rows.targets.address(0),
            weights: rows.weights.as_ref().map_or(0, |weights| weights.address(0)),
            count: rows.evaluation.len() as u32,
            columns,
        };
        let (trees, centre) = reading.forest.map_or((0.0, 0.0), |(trees, centre)| (trees as f64, centre));
        let arguments = [
            Arg::value(&set),
            Arg::value(&link),
            Arg::value(&outputs),
            Arg::value(&trees),
            Arg::value(&centre),
            Arg::value(&all),
            rows.scores.arg(),
        ];
        self.apply_link.launch(gpu.elementwise(rows.evaluation.len()), &arguments).map(|()| set)
    }

    /// The tally of a metric whose rows each have a term, for each target.
    fn means(&mut self, gpu: &Gpu, rows: &Gradients<'_>, set: Evaluated, wanted: Wanted) -> Result<Option<Tally>> {
        let Some((term, parameter)) = term_of(wanted.metric) else { return Ok(None) };
        let levels = match wanted.metric {
            Metric::Pinballs(levels) => filled(&mut self.levels, || gpu.upload(&levels))?.address(0),
            _ => 0,
        };
        let (table, each) = (rows.problem.rows, if wanted.metric == Metric::R2 { 4 } else { 2 });
        let (targets, shape) = (1 + table.other_targets.len(), gpu.elementwise(set.count as usize));
        self.sums.clear(each * targets)?;
        for target in 0..targets {
            let centre = if target == 0 { wanted.centre } else { 0.0 };
            let measured = Measured { term, unused: 0, parameter, centre, levels };
            let predictions = self.predictions.address(target * set.count as usize);
            let set = Evaluated { predictions, targets: rows.targets.address(target * table.rows()), ..set };
            let arguments = [Arg::value(&measured), Arg::value(&set), self.sums.card.at(each * target)];
            self.tally.launch(Launch { grid: (shape.grid.0, each as u32), ..shape }, &arguments)?;
        }
        let mut tallies =
            self.sums.fetch(0..each * targets)?.chunks(each).map(|sums| Tally::of_sums(wanted.metric, sums));
        Ok(tallies.next().map(|first| first.followed_by(tallies.collect())))
    }

    fn tally(&mut self, gpu: &Gpu, rows: &Gradients<'_>, reading: Reading, wanted: Wanted) -> Result<Option<Tally>> {
        let set = self.predict(gpu, rows, reading, self.predictions.address(0))?;
        let sums = match wanted.metric {
            Metric::F1 => {
                let count = 2 + 2 * set.columns as usize;
                self.sums.clear(count)?;
                self.confusion
                    .launch(gpu.elementwise(set.count as usize), &[Arg::value(&set), self.sums.card.at(2)])?;
                self.sums.fetch(0..count)?.to_vec()
            }
            Metric::Auc | Metric::AveragePrecision if wanted.is_whole => {
                let curves = filled(&mut self.curves, || Curves::new(gpu, &self.module, rows.problem))?;
                let mean = curves.means(gpu, set, &mut self.sums)?[usize::from(wanted.metric != Metric::Auc)];
                [1.0, mean].map(|value| ExactSum::from_iter([value])).into()
            }
            Metric::Ndcg(cutoff) if wanted.is_whole => {
                let ndcg = filled(&mut self.ndcg, || Ndcg::new(gpu, &self.module, rows.problem, cutoff))?;
                ndcg.sums(gpu, set, &mut self.sums)?
            }
            _ => return self.means(gpu, rows, set, wanted),
        };
        Ok(Some(Tally::of_sums(wanted.metric, &sums)))
    }
}

impl Measurer for Device<'_> {
    fn tally(&mut self, reading: Reading, wanted: Wanted) -> paceline_learn::Result<Option<Tally>> {
        if self.gradients.evaluation.len() >= MOST_ROWS {
            return Ok(None);
        }
        Ok(self.measuring.tally(self.gpu, &self.gradients, reading, wanted)?)
    }

    fn hold(&mut self, reading: Reading) -> paceline_learn::Result<()> {
        let count = self.gradients.problem.outputs * self.gradients.evaluation.len();
        let held = filled(&mut self.measuring.held, || self.gpu.alloc(count))?.address(0);
        self.measuring.predict(self.gpu, &self.gradients, Reading { link: Link::Identity, ..reading }, held)?;
        Ok(())
    }

    fn held(&mut self, link: Link) -> paceline_learn::Result<Predicted> {
        let (problem, held) =
            (self.gradients.problem, self.measuring.held.as_ref().expect("the caller holds some first"));
        let (rows, all) = (problem.roles.evaluation.clone(), held.to_vec()?);
        let scores = (0..problem.outputs).map(|output| all[output * rows.len()..][..rows.len()].to_vec()).collect();
        Ok(Predicted { rows: Some(rows), scores, link })
    }
}

/// Its `Term` in `metric.cu`, and its parameter.
fn term_of(metric: Metric) -> Option<(u32, f64)> {
    Some(match metric {
        Metric::Mse | Metric::Rmse | Metric::R2 => (0, 0.0),
        Metric::Mae => (1, 0.0),
        Metric::Huber(delta) => (2, delta),
        Metric::Pinball(level) => (3, level),
        Metric::Deviance(power) => (4, power),
        Metric::LogLoss => (5, 0.0),
        Metric::Pinballs(_) => (6, 0.0),
        Metric::Accuracy => (7, 0.0),
        Metric::Mape => (8, 0.0),
        Metric::Rmsle => (9, 0.0),
        _ => return None,
    })
}

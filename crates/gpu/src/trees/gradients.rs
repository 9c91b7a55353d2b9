//! A rank's targets, scores, samples and gradients on a card.

use bytemuck::{Pod, Zeroable};
use paceline_learn::loss::Loss;
use paceline_learn::trees::device::{Objective, POISSON, Problem, Sampling, Scored, Subset};
use paceline_learn::trees::fixed::{Hessians, Magnitudes};
use paceline_learn::trees::sketch::Source;

use super::ranking::Ranking;
use crate::transfer::Mirror;
use crate::{Arg, Buffer, Gpu, Kernel, Launch, Module, Result};

/// As in `gradients.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct KernelObjective {
    kind: u32,
    outputs: u32,
    parameter: f64,
    stream: u64,
    runs: u64,
    levels: u64,
    slots: u64,
    ranked: u64,
    poisson: [u64; 8],
}

/// Several targets, and scores, gradients and hessians, lie output after output.
pub struct Gradients<'a> {
    gpu: &'a Gpu,
    pub problem: Problem<'a>,
    rows: usize,
    pub targets: Buffer<f64>,
    pub weights: Option<Buffer<f64>>,
    pub scores: Buffer<f64>,
    gradients: Buffer<f32>,
    hessians: Option<Buffer<f32>>,
    /// Every row's sketched gradient and then every row's hessian, and whether they stand in for the outputs'.
    sketch: Option<Buffer<f32>>,
    is_sketched: bool,
    /// A bit for each row that trains, unless all do; and for each that is sampled, once a sample has been drawn.
    pub trains: Option<Buffer<u32>>,
    sampled: Option<Buffer<u32>>,
    /// The runs of the rows' numbers.
    pub runs: Buffer<[u64; 2]>,
    pub evaluation: Buffer<u32>,
    /// Those of several quantiles, once they have been derived.
    levels: Option<Buffer<f64>>,
    pub ranking: Option<Ranking>,
    /// The loss that the gradients come from, and whether they and their magnitudes are those at the present scores.
    loss: Option<Loss>,
    is_derived: bool,
    picked: Mirror<f64>,
    magnitudes: Mirror<Magnitudes>,
    add_scores: Kernel,
    add_and_derive: Kernel,
    derive: Kernel,
    measure: Kernel,
    sample: Kernel,
    pub pick_scores: Kernel,
}

/// A pointer into a buffer that may be absent.
pub fn optional<T: Pod>(buffer: &Option<Buffer<T>>, offset: usize) -> Arg<'_> {
    buffer.as_ref().map_or(Arg::NULL, |buffer| buffer.at(offset))
}

impl<'a> Gradients<'a> {
    /// The card's memory that they will take.
    pub fn bytes(problem: Problem<'_>) -> usize {
        let of_output = if problem.hessians == Hessians::Unit { 12 } else { 16 };
        let sketch = if problem.hessians == Hessians::Unit { 0 } else { 8 };
        let amounts = 1 + problem.rows.other_targets.len() + usize::from(problem.rows.weights.is_some());
        let ranking = if problem.rows.queries.is_empty() { 0 } else { Ranking::BYTES_OF_ROW };
        let of_row = 1 + sketch + 8 * amounts + ranking + of_output * problem.outputs;
        // Measuring a row takes its predictions, the scores that are set aside, and room to sort it.
        of_row * problem.rows.rows() + (52 + 16 * problem.outputs) * problem.roles.evaluation.len()
    }

    pub fn upload(gpu: &'a Gpu, module: &Module, problem: Problem<'a>) -> Result<Self> {
        let Problem { rows, roles, outputs, hessians } = problem;
        let scores = gpu.zeros(outputs * rows.rows())?;
        rows.starts.iter().enumerate().try_for_each(|(output, starts)| scores.upload(output * rows.rows(), starts))?;
        let targets = gpu.alloc((1 + rows.other_targets.len()) * rows.rows())?;
        (0..=rows.other_targets.len()).try_for_each(|at| targets.upload(at * rows.rows(), rows.targets_of(at)))?;
        let all_train = roles.training_rows() == rows.rows() as u64;
        Ok(Self {
            gpu,
            problem,
            rows: rows.rows(),
            targets,
            weights: rows.weights.as_deref().map(|weights| gpu.upload(weights)).transpose()?,
            gradients: gpu.alloc(scores.len())?,
            hessians: (hessians == Hessians::Varying).then(|| gpu.alloc(scores.len())).transpose()?,
            scores,
            trains: (!all_train).then(|| gpu.upload(bytemuck::cast_slice(&roles.trains))).transpose()?,
            sampled: None,
            sketch: None,
            is_sketched: false,
            runs: gpu.upload(rows.numbers.runs())?,
            evaluation: gpu.upload(&roles.evaluation)?,
            picked: Mirror::new(gpu, 0)?,
            magnitudes: Mirror::new(gpu, outputs)?,
            levels: None,
            ranking: None,
            loss: None,
            is_derived: false,
            add_scores: module.kernel("add_scores")?,
            add_and_derive: module.kernel("add_and_derive")?,
            derive: module.kernel("derive")?,
            measure: module.kernel("measure")?,
            sample: module.kernel("sample")?,
            pick_scores: module.kernel("pick_scores")?,
        })
    }

    /// A bit for each row that counts in a tree, unless all do.
    pub fn sampled(&self) -> Option<&Buffer<u32>> {
        self.sampled.as_ref().or(self.trains.as_ref())
    }

    /// Where some gradients begin, and their hessians if those vary.
    pub fn derivatives(&self, source: Source) -> [Arg<'_>; 2] {
        let rows = self.rows;
        match source {
            Source::Output(output) => [self.gradients.at(output * rows), optional(&self.hessians, output * rows)],
            Source::Sketch => [0, rows].map(|start| optional(&self.sketch, start)),
        }
    }

    /// Those that a tree for this output grows on.
    pub fn growing(&self, output: usize) -> [Arg<'_>; 2] {
        self.derivatives(if self.is_sketched { Source::Sketch } else { Source::Output(output) })
    }

    /// Makes room for a sketch, on which trees grow until the next update.
    pub fn begin_sketch(&mut self) -> Result<()> {
        self.is_sketched = true;
        if self.sketch.is_none() {
            self.sketch = Some(self.gpu.alloc(2 * self.rows)?);
        }
        Ok(())
    }

    /// Makes room for a sample, which the caller then has to draw.
    pub fn begin_sample(&mut self) -> Result<()> {
        if self.sampled.is_none() {
            self.sampled = Some(self.gpu.alloc(self.rows.div_ceil(32))?);
        }
        Ok(())
    }

    pub fn sample(&mut self, sampling: Sampling) -> Result<()> {
        let words = self.rows.div_ceil(32);
        self.begin_sample()?;
        let numbers = [words as u64, sampling.stream.key(), sampling.least, self.runs.len() as u64];
        let [words_arg, stream, least, runs] = numbers.each_ref().map(Arg::value);
        self.sample.launch(
            self.gpu.elementwise(words),
            &[words_arg, stream, least, runs, self.runs.arg(), optional(&self.trains, 0), optional(&self.sampled, 0)],
        )
    }

    pub fn update(&mut self, objective: Objective<'_>) -> Result<Vec<Magnitudes>> {
        let loss = if let Objective::Loss(loss) = objective { Some(loss) } else { None };
        let is_derived = std::mem::take(&mut self.is_derived) && loss == self.loss;
        (self.is_sketched, self.loss) = (false, loss);
        if let (Some(Loss::Quantiles(levels)), None) = (loss, &self.levels) {
            self.levels = Some(self.gpu.upload(&levels)?);
        }
        match objective {
            _ if is_derived => return Ok(self.magnitudes.fetch(0..1)?.to_vec()),
            Objective::Loss(loss) => self.derive(kind_of(loss), 0)?,
            Objective::Ranked => self.derive(kind_of(Loss::Rank(None)), 0)?,
            Objective::Mean { centre, bootstrap: None } => self.derive((9, centre), 0)?,
            Objective::Mean { centre, bootstrap: Some(stream) } => self.derive((10, centre), stream.key())?,
            Objective::Given { gradients, hessians } => {
                self.gradients.upload(0, &self.weighted(gradients))?;
                self.hessians.iter().try_for_each(|buffer| buffer.upload(0, &self.weighted(hessians)))?;
            }
        }
        self.measure(Source::Output(0), self.problem.outputs)
    }

    /// Queues the adding of a tree's `values` to an output's scores. Under a loss of one output, the same pass finds and
    /// measures the next round's derivatives.
    pub fn add_scores(
        &mut self,
        shape: Launch,
        [paths, values]: [Arg<'_>; 2],
        output: usize,
        scored: Scored,
    ) -> Result<()> {
        let loss = self.loss.filter(|loss| loss.outputs() == 1 && scored == Scored::All);
        self.is_derived = loss.is_some();
        let Some((kind, parameter)) = loss.map(kind_of) else {
            let (only_unsampled, scores) = (u32::from(scored == Scored::Unsampled), self.scores.at(output * self.rows));
            return self.add_scores.launch(shape, &[paths, values, Arg::value(&only_unsampled), scores]);
        };
        self.magnitudes.clear(1)?;
        let arguments = [
            paths,
            values,
            Arg::value(&kind),
            Arg::value(&parameter),
            self.scores.arg(),
            self.targets.arg(),
            optional(&self.weights, 0),
            optional(&self.trains, 0),
            self.gradients.arg(),
            optional(&self.hessians, 0),
            self.magnitudes.card.arg(),
        ];
        self.add_and_derive.launch(shape, &arguments)
    }

    /// Measures the derivatives of so many `outputs`, from the `first` on.
    pub fn measure(&mut self, first: Source, outputs: usize) -> Result<Vec<Magnitudes>> {
        self.magnitudes.clear(outputs)?;
        let (rows, [gradients, hessians]) = (self.rows as u64, self.derivatives(first));
        let shape = self.gpu.elementwise(rows as usize);
        let shape = Launch { grid: (shape.grid.0.max((rows >> 22) as u32), outputs as u32), ..shape };
        self.measure.launch(shape, &[Arg::value(&rows), gradients, hessians, self.magnitudes.card.arg()])?;
        Ok(self.magnitudes.fetch(0..outputs)?.to_vec())
    }

    fn derive(&self, (kind, parameter): (u32, f64), stream: u64) -> Result<()> {
        let (rows, runs) = (self.rows as u64, self.runs.len() as u64);
        let (outputs, levels) =
            (self.problem.outputs as u32, self.levels.as_ref().map_or(0, |levels| levels.address(0)));
        let [slots, ranked] = self.ranking.as_ref().map_or([0; 2], Ranking::addresses);
        let objective =
            KernelObjective { kind, outputs, parameter, stream, runs, levels, slots, ranked, poisson: POISSON };
        let arguments = [
            Arg::value(&objective),
            Arg::value(&rows),
            self.runs.arg(),
            self.scores.arg(),
            self.targets.arg(),
            optional(&self.weights, 0),
            optional(&self.trains, 0),
            self.gradients.arg(),
            optional(&self.hessians, 0),
        ];
        self.derive.launch(self.gpu.elementwise(rows as usize), &arguments)
    }

    fn weighted(&self, given: &[Vec<f64>]) -> Vec<f32> {
        let Problem { rows, roles, .. } = self.problem;
        let each = given.iter().flat_map(|output| output.iter().enumerate());
        each.map(|(row, value)| if roles.trains(row) { (value * rows.weight(row)) as f32 } else { 0.0 }).collect()
    }

    pub fn scores(&mut self, subset: Subset) -> Result<Vec<Vec<f64>>> {
        let outputs = self.problem.outputs;
        let by_output = |all: &[f64]| {
            (0..outputs).map(|output| all[output * all.len() / outputs..][..all.len() / outputs].to_vec()).collect()
        };
        if subset == Subset::All {
            return Ok(by_output(&self.scores.to_vec()?));
        }
        self.picked.reserve(outputs * self.evaluation.len())?;
        let (sizes, shape) =
            ([self.evaluation.len() as u64, self.rows as u64], self.gpu.elementwise(self.evaluation.len()));
        let arguments = [
            Arg::value(&sizes[0]),
            Arg::value(&sizes[1]),
            self.evaluation.arg(),
            self.scores.arg(),
            self.picked.card.arg(),
        ];
        self.pick_scores.launch(Launch { grid: (shape.grid.0, outputs as u32), ..shape }, &arguments)?;
        Ok(by_output(self.picked.fetch(0..outputs * self.evaluation.len())?))
    }
}

/// Its `Kind` in `gradients.cu`, and its parameter.
fn kind_of(loss: Loss) -> (u32, f64) {
    match loss {
        Loss::Squared => (0, 0.0),
        Loss::Absolute => (1, 0.0),
        Loss::Huber(delta) => (2, delta),
        Loss::Quantile(level) => (3, level),
        Loss::Poisson => (4, 0.0),
        Loss::Gamma => (5, 0.0),
        Loss::Tweedie(power) => (6, power),
        Loss::Logistic => (7, 0.0),
        Loss::Softmax(_) => (8, 0.0),
        Loss::Quantiles(_) => (11, 0.0),
        Loss::Targets(_) => (12, 0.0),
        Loss::Rank(_) => (13, 0.0),
    }
}

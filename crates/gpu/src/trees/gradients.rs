//! A rank's targets, scores, samples and gradients on a card.

use bytemuck::{Pod, Zeroable};
use paceline_learn::loss::{Link, Loss};
use paceline_learn::metric::{Metric, Tally};
use paceline_learn::trees::device::{Objective, POISSON, Problem, Sampling, Subset};
use paceline_learn::trees::fixed::{Hessians, Magnitudes};
use paceline_learn::trees::sketch::Source;
use paceline_runtime::ExactSum;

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
    poisson: [u64; 8],
}

/// As in `metric.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Measured {
    term: u32,
    link: u32,
    outputs: u32,
    unused: u32,
    parameter: f64,
}

/// Scores, gradients and hessians lie output after output.
pub struct Gradients<'a> {
    gpu: &'a Gpu,
    problem: Problem<'a>,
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
    evaluation: Buffer<u32>,
    picked: Mirror<f64>,
    magnitudes: Mirror<Magnitudes>,
    tallied: Mirror<ExactSum>,
    tally: Kernel,
    derive: Kernel,
    measure: Kernel,
    sample: Kernel,
    pick_scores: Kernel,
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
        let of_row = 9 + sketch + if problem.rows.weights.is_some() { 8 } else { 0 } + of_output * problem.outputs;
        of_row * problem.rows.rows() + (4 + 8 * problem.outputs) * problem.roles.evaluation.len()
    }

    pub fn upload(gpu: &'a Gpu, module: &Module, problem: Problem<'a>) -> Result<Self> {
        let Problem { rows, roles, outputs, hessians } = problem;
        let scores = gpu.zeros(outputs * rows.rows())?;
        rows.starts.iter().enumerate().try_for_each(|(output, starts)| scores.upload(output * rows.rows(), starts))?;
        let all_train = roles.training_rows() == rows.rows() as u64;
        Ok(Self {
            gpu,
            problem,
            targets: gpu.upload(&rows.targets)?,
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
            tallied: Mirror::new(gpu, 2)?,
            tally: module.kernel("tally")?,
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
        let rows = self.targets.len();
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
            self.sketch = Some(self.gpu.alloc(2 * self.targets.len())?);
        }
        Ok(())
    }

    /// Makes room for a sample, which the caller then has to draw.
    pub fn begin_sample(&mut self) -> Result<()> {
        if self.sampled.is_none() {
            self.sampled = Some(self.gpu.alloc(self.targets.len().div_ceil(32))?);
        }
        Ok(())
    }

    pub fn sample(&mut self, sampling: Sampling) -> Result<()> {
        let words = self.targets.len().div_ceil(32);
        self.begin_sample()?;
        let numbers = [words as u64, sampling.stream.key(), sampling.least, self.runs.len() as u64];
        let [words_arg, stream, least, runs] = numbers.each_ref().map(Arg::value);
        self.sample.launch(
            self.gpu.elementwise(words),
            &[words_arg, stream, least, runs, self.runs.arg(), optional(&self.trains, 0), optional(&self.sampled, 0)],
        )
    }

    pub fn update(&mut self, objective: Objective<'_>) -> Result<Vec<Magnitudes>> {
        self.is_sketched = false;
        match objective {
            Objective::Loss(loss) => self.derive(kind_of(loss), 0)?,
            Objective::Mean { centre, bootstrap: None } => self.derive((9, centre), 0)?,
            Objective::Mean { centre, bootstrap: Some(stream) } => self.derive((10, centre), stream.key())?,
            Objective::Given { gradients, hessians } => {
                self.gradients.upload(0, &self.weighted(gradients))?;
                self.hessians.iter().try_for_each(|buffer| buffer.upload(0, &self.weighted(hessians)))?;
            }
        }
        self.measure(Source::Output(0), self.problem.outputs)
    }

    /// Measures the derivatives of so many `outputs`, from the `first` on.
    pub fn measure(&mut self, first: Source, outputs: usize) -> Result<Vec<Magnitudes>> {
        self.magnitudes.clear(outputs)?;
        let (rows, [gradients, hessians]) = (self.targets.len() as u64, self.derivatives(first));
        let shape = self.gpu.elementwise(rows as usize);
        let shape = Launch { grid: (shape.grid.0.max((rows >> 22) as u32), outputs as u32), ..shape };
        self.measure.launch(shape, &[Arg::value(&rows), gradients, hessians, self.magnitudes.card.arg()])?;
        Ok(self.magnitudes.fetch(0..outputs)?.to_vec())
    }

    fn derive(&self, (kind, parameter): (u32, f64), stream: u64) -> Result<()> {
        let (rows, runs) = (self.targets.len() as u64, self.runs.len() as u64);
        let objective =
            KernelObjective { kind, outputs: self.problem.outputs as u32, parameter, stream, runs, poisson: POISSON };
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

    /// The evaluation set's tally, unless the metric has to rank the rows or is otherwise no mean that the kernel knows.
    pub fn tally(&mut self, metric: Metric, link: Link) -> Result<Option<Tally>> {
        let link = [Link::Identity, Link::Exp, Link::Sigmoid, Link::Softmax].iter().position(|&known| known == link);
        // More rows could overflow a digit of the sums.
        let (Some((term, parameter)), Some(link), ..0x4000_0000) = (term_of(metric), link, self.evaluation.len())
        else {
            return Ok(None);
        };
        let measured = Measured { term, link: link as u32, outputs: self.problem.outputs as u32, unused: 0, parameter };
        let sizes = [self.evaluation.len() as u64, self.targets.len() as u64];
        self.tallied.clear(2)?;
        let arguments = [
            Arg::value(&measured),
            Arg::value(&sizes[0]),
            Arg::value(&sizes[1]),
            self.evaluation.arg(),
            self.scores.arg(),
            self.targets.arg(),
            optional(&self.weights, 0),
            self.tallied.card.arg(),
        ];
        self.tally.launch(self.gpu.elementwise(self.evaluation.len()), &arguments)?;
        Ok(self.tallied.fetch(0..2)?.first_chunk().map(|sums| Tally::of_sums(metric, sums)))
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
            ([self.evaluation.len() as u64, self.targets.len() as u64], self.gpu.elementwise(self.evaluation.len()));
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
        Loss::Quantiles(_) | Loss::Targets(_) | Loss::Rank(_) => unreachable!("the host gives these"),
    }
}

/// Its `Term` in `metric.cu`, and its parameter.
fn term_of(metric: Metric) -> Option<(u32, f64)> {
    Some(match metric {
        Metric::Mse | Metric::Rmse => (0, 0.0),
        Metric::Mae => (1, 0.0),
        Metric::Huber(delta) => (2, delta),
        Metric::Pinball(level) => (3, level),
        Metric::Deviance(power) => (4, power),
        Metric::LogLoss => (5, 0.0),
        _ => return None,
    })
}

//! The metrics for which a card sorts the evaluation rows.

use bytemuck::{Pod, Zeroable};
use paceline_learn::auc::{self, Curve};
use paceline_learn::ranking::{Span, ndcg};
use paceline_learn::trees::device::Problem;
use paceline_runtime::ExactSum;

use super::measuring::Evaluated;
use super::sorting::{Sorting, query_shape};
use crate::transfer::Mirror;
use crate::{Arg, Buffer, Gpu, Kernel, Launch, Module, Result};

/// These two are described in `ordered.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Running {
    before_stretch: u64,
    in_stretch: u64,
    stretch: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Judged {
    spans: u64,
    members: u64,
    gains: u64,
    discounts: u64,
    queries: u64,
    places: u64,
}

/// What the area under the curve and the average precision take.
pub struct Curves {
    sorting: Sorting,
    unit: f64,
    stretch: usize,
    before_stretch: Buffer<[u64; 2]>,
    in_stretch: Buffer<[u64; 2]>,
    list_probabilities: Kernel,
    sum_stretches: Kernel,
    run_through_stretches: Kernel,
    trace_curve: Kernel,
}

impl Curves {
    pub fn new(gpu: &Gpu, module: &Module, Problem { rows, roles, .. }: Problem<'_>) -> Result<Self> {
        let count = roles.evaluation.len();
        let total: ExactSum = roles.evaluation.iter().map(|&row| rows.weight(row as usize)).collect();
        // One thread goes through a stretch, and one through all their totals.
        let stretch = count.isqrt() + 1;
        Ok(Self {
            sorting: Sorting::new(gpu, module, count)?,
            unit: auc::weight_unit(total.value()),
            stretch,
            before_stretch: gpu.alloc(count / stretch + 1)?,
            in_stretch: gpu.alloc(count + 1)?,
            list_probabilities: module.kernel("list_probabilities")?,
            sum_stretches: module.kernel("sum_stretches")?,
            run_through_stretches: module.kernel("run_through_stretches")?,
            trace_curve: module.kernel("trace_curve")?,
        })
    }

    /// The mean area and the mean average precision of the classes, after one wait.
    pub fn means(&self, gpu: &Gpu, set: Evaluated, sums: &mut Mirror<ExactSum>) -> Result<[f64; 2]> {
        // Of two classes, the second's curve says everything.
        let classes = u64::from(set.columns == 2)..u64::from(set.columns);
        let (count, shape) = (2 * classes.clone().count(), gpu.elementwise(set.count as usize));
        let running = Running {
            before_stretch: self.before_stretch.address(0),
            in_stretch: self.in_stretch.address(0),
            stretch: self.stretch as u64,
        };
        let (rows, running, stretches) = (Arg::value(&set), Arg::value(&running), self.before_stretch.len() as u64);
        sums.clear(count)?;
        for (place, class) in classes.enumerate() {
            self.list_probabilities.launch(shape, &[rows, Arg::value(&class), self.sorting.arg()])?;
            let (sorted, actual) = (self.sorting.sort(gpu)?, class as f64);
            let arguments =
                [rows, Arg::value(&actual), Arg::value(&self.unit), self.sorting.numbers.at(sorted), running];
            self.sum_stretches.launch(gpu.elementwise(stretches as usize), &arguments)?;
            self.run_through_stretches.launch(Launch::new(1, 1), &[Arg::value(&stretches), running])?;
            let arguments = [Arg::value(&set.count), self.sorting.keys.at(sorted), running, sums.card.at(2 * place)];
            self.trace_curve.launch(shape, &arguments)?;
        }
        let curve = |sums: &[ExactSum]| {
            let words: &[u64] = bytemuck::cast_slice(&sums[1..]);
            let area = (0..4).map(|digit| u128::from(words[digit]) << (32 * digit)).sum();
            Curve { area, positive: words[4], negative: words[5], precisions: sums[0].value() }
        };
        Ok(auc::of_classes(&Vec::from_iter(sums.fetch(0..count)?.chunks(2).map(curve))))
    }
}

/// What the NDCG takes.
pub struct Ndcg {
    spans: Buffer<Span>,
    members: Buffer<u32>,
    gains: Buffer<f64>,
    discounts: Buffer<f64>,
    sorting: Sorting,
    kernel: Kernel,
}

impl Ndcg {
    pub fn new(gpu: &Gpu, module: &Module, problem: Problem<'_>, cutoff: Option<u32>) -> Result<Self> {
        let judged = ndcg::Judged::new(problem.rows, &problem.roles.evaluation, cutoff);
        Ok(Self {
            spans: gpu.upload(&judged.spans)?,
            members: gpu.upload(&judged.members)?,
            gains: gpu.upload(&judged.gains)?,
            discounts: gpu.upload(&judged.discounts)?,
            sorting: Sorting::new(gpu, module, judged.members.len())?,
            kernel: module.kernel("ndcg")?,
        })
    }

    /// The sums of the queries' weights, and of their weighted NDCGs.
    pub fn sums(&self, gpu: &Gpu, set: Evaluated, sums: &mut Mirror<ExactSum>) -> Result<Vec<ExactSum>> {
        let judged = Judged {
            spans: self.spans.address(0),
            members: self.members.address(0),
            gains: self.gains.address(0),
            discounts: self.discounts.address(0),
            queries: self.spans.len() as u64,
            places: self.discounts.len() as u64,
        };
        sums.clear(2)?;
        let arguments = [Arg::value(&set), Arg::value(&judged), self.sorting.arg(), sums.card.arg()];
        self.kernel.launch(query_shape(gpu, self.spans.len(), self.members.len()), &arguments)?;
        Ok(sums.fetch(0..2)?.to_vec())
    }
}

//! Vector leaves and sampling by gradient, on a card.

use bytemuck::{Pod, Zeroable};
use paceline_learn::Result;
use paceline_learn::trees::device::Scored;
use paceline_learn::trees::fixed::{Magnitudes, Scale};
use paceline_learn::trees::sketch::{GradientSampling, Sketcher, Source};
use paceline_learn::trees::tree::Tree;

use super::Device;
use super::gradients::optional;
use crate::{Arg, Buffer, Kernel, Launch, Module};

/// The most leaves whose sums a block keeps in shared memory: 32 KB of them.
const CACHED_LEAVES: usize = 2048;

/// The kernels of `sketch.cu`.
pub struct SketchKernels {
    project: Kernel,
    gradient_mass: Kernel,
    sample_by_gradient: Kernel,
    find_leaves: Kernel,
    leaf_sums: Kernel,
    add_leaves: Kernel,
}

/// As in `sketch.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Output {
    first_row: u64,
    gradient_scale: f64,
    hessian_scale: f64,
}

impl SketchKernels {
    pub fn new(module: &Module) -> crate::Result<Self> {
        Ok(Self {
            project: module.kernel("project")?,
            gradient_mass: module.kernel("gradient_mass")?,
            sample_by_gradient: module.kernel("sample_by_gradient")?,
            find_leaves: module.kernel("find_leaves")?,
            leaf_sums: module.kernel("leaf_sums")?,
            add_leaves: module.kernel("add_leaves")?,
        })
    }
}

impl Device<'_> {
    /// A row of blocks over the rows for each of some outputs.
    fn by_output(&self, outputs: usize) -> Launch {
        let shape = self.gpu.elementwise(self.rows);
        Launch { grid: (shape.grid.0, outputs as u32), ..shape }
    }
}

impl Sketcher for Device<'_> {
    fn project(&mut self, direction: &[f32]) -> Result<Magnitudes> {
        self.gradients.begin_sketch()?;
        let (rows, outputs) = (self.rows as u64, direction.len() as u32);
        let direction = self.parcel.pack(direction.iter().copied());
        self.parcel.send()?;
        let [from, to] = [Source::Output(0), Source::Sketch].map(|source| self.gradients.derivatives(source));
        let arguments =
            [[Arg::value(&rows), Arg::value(&outputs), self.parcel.arg(direction)].as_slice(), &from, &to].concat();
        self.sketching.project.launch(self.by_output(1), &arguments)?;
        Ok(self.gradients.measure(Source::Sketch, 1)?[0])
    }

    fn gradient_mass(&mut self, source: Source, scale: Scale) -> Result<i64> {
        self.sums.clear(1)?;
        let (rows, [gradients, _]) = (self.rows as u64, self.gradients.derivatives(source));
        let arguments = [Arg::value(&rows), Arg::value(&scale.gradient), gradients, self.sums.card.arg()];
        self.sketching.gradient_mass.launch(self.by_output(1), &arguments)?;
        Ok(self.sums.fetch(0..1)?[0])
    }

    fn sample_by_gradient(&mut self, source: Source, sampling: GradientSampling) -> Result<Magnitudes> {
        self.gradients.begin_sketch()?;
        self.gradients.begin_sample()?;
        let (gradients, sizes) = (&self.gradients, [self.rows as u64, self.gradients.runs.len() as u64]);
        let arguments = [
            [Arg::value(&sampling), Arg::value(&sizes[0]), Arg::value(&sizes[1]), gradients.runs.arg()].as_slice(),
            &[optional(&gradients.trains, 0)],
            &gradients.derivatives(source),
            &gradients.derivatives(Source::Sketch),
            &[gradients.sampled().map_or(Arg::NULL, Buffer::arg)],
        ]
        .concat();
        self.sketching.sample_by_gradient.launch(self.by_output(1), &arguments)?;
        Ok(self.gradients.measure(Source::Sketch, 1)?[0])
    }

    fn leaf_sums(&mut self, tree: &Tree, outputs: &[(usize, Scale)]) -> Result<Vec<[i64; 2]>> {
        let (rows, leaves) = (self.rows as u64, tree.leaves.len() as u32);
        let leaf_of = self.parcel.pack(tree.leaf_of.iter().copied());
        let table = self.parcel.pack(outputs.iter().map(|&(output, scale)| Output {
            first_row: output as u64 * rows,
            gradient_scale: scale.gradient,
            hessian_scale: scale.hessian,
        }));
        let paths = self.send_tree(tree)?;
        // The tree has stopped growing, so the lists' memory is free to hold each row's leaf.
        let arguments = [Arg::value(&paths), self.parcel.arg(leaf_of), self.lists.arg()];
        self.sketching.find_leaves.launch(self.partition_shape(), &arguments)?;

        let (len, cached) = (2 * outputs.len() * leaves as usize, leaves.min(CACHED_LEAVES as u32));
        self.sums.clear(len)?;
        let arguments = [
            [Arg::value(&rows), Arg::value(&leaves), Arg::value(&cached), self.parcel.arg(table)].as_slice(),
            &[self.lists.arg(), self.gradients.sampled().map_or(Arg::NULL, Buffer::arg)],
            &self.gradients.derivatives(Source::Output(0)),
            &[self.sums.card.arg()],
        ]
        .concat();
        let shape = self.by_output(outputs.len()).shared(16 * cached as usize);
        self.sketching.leaf_sums.launch(shape, &arguments)?;
        Ok(self.sums.fetch(0..len)?.as_chunks().0.to_vec())
    }

    fn add_leaves(&mut self, values: &[(usize, &[f64])], scored: Scored) -> Result<()> {
        let (rows, leaves) = (self.rows as u64, values[0].1.len() as u32);
        let first_rows = self.parcel.pack(values.iter().map(|&(output, _)| output as u64 * rows));
        let table = self.parcel.pack(values.iter().flat_map(|(_, values)| values.iter().copied()));
        self.parcel.send()?;
        let only_unsampled = u32::from(scored == Scored::Unsampled);
        let arguments = [
            Arg::value(&rows),
            Arg::value(&leaves),
            self.parcel.arg(first_rows),
            self.parcel.arg(table),
            self.lists.arg(),
            Arg::value(&only_unsampled),
            self.gradients.sampled().map_or(Arg::NULL, Buffer::arg),
            self.gradients.scores.arg(),
        ];
        Ok(self.sketching.add_leaves.launch(self.by_output(values.len()), &arguments)?)
    }
}

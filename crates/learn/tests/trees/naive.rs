//! The device seam filled in the plainest way: a node number for each row, and loops over all the rows.

use std::sync::Arc;

use paceline_learn::Result;
use paceline_learn::loss::{Link, Loss};
use paceline_learn::ranking::Ranker;
use paceline_learn::trees::device::*;
use paceline_learn::trees::fixed::{GradientSums, Hessians, Magnitudes, Packing, Scale};
use paceline_learn::trees::shards::{Shard, hand_over};
use paceline_learn::trees::sketch::{GradientSampling, Sketcher, Source};
use paceline_learn::trees::tree::{NONE, NodeId, Tree};

pub struct Naive {
    pub finishing_depth: u32,
}

struct Device<'a> {
    problem: Problem<'a>,
    shards: Arc<[Shard]>,
    finishing_depth: u32,
    nodes: Vec<NodeId>,
    sampled: Vec<usize>,
    scores: Vec<Vec<f64>>,
    derivatives: Vec<(Vec<f32>, Vec<f32>)>,
    sketch: Option<(Vec<f32>, Vec<f32>)>,
    leaves: Vec<usize>,
    output: usize,
    scale: Scale,
}

impl TreeBackend for Naive {
    fn load<'a>(&'a self, problem: Problem<'a>, shards: Arc<[Shard]>) -> Result<Box<dyn TreeDevice + 'a>> {
        let rows = problem.rows.rows();
        let mut scores = problem.rows.starts.clone();
        scores.resize(problem.outputs, vec![0.0; rows]);
        Ok(Box::new(Device {
            problem,
            shards,
            finishing_depth: self.finishing_depth,
            nodes: vec![0; rows],
            sampled: (0..rows).filter(|&row| problem.roles.trains(row)).collect(),
            scores,
            derivatives: Vec::new(),
            sketch: None,
            leaves: Vec::new(),
            output: 0,
            scale: Scale { gradient: 1.0, hessian: 1.0, packing: Packing::Wide },
        }))
    }
}

impl Device<'_> {
    fn child(&self, tree: &Tree, node: NodeId, row: usize) -> NodeId {
        let split = tree.splits[node as usize].as_ref().unwrap();
        let bin = self.problem.rows.columns[split.feature as usize].bin(row);
        tree.steps[node as usize].left + u32::from(!split.rule.goes_left(bin))
    }

    fn leaf(&self, tree: &Tree, row: usize) -> usize {
        let mut node = 0;
        while tree.leaf_of[node as usize] == NONE {
            node = self.child(tree, node, row);
        }
        tree.leaf_of[node as usize] as usize
    }

    fn rows_of(&self, node: NodeId) -> impl Iterator<Item = (usize, f32, f32)> {
        let (gradients, hessians) = self.sketch.as_ref().unwrap_or(&self.derivatives[self.output]);
        self.sampled
            .iter()
            .filter(move |&&row| self.nodes[row] == node)
            .map(|&row| (row, gradients[row], hessians[row]))
    }

    fn source(&self, source: Source) -> &(Vec<f32>, Vec<f32>) {
        if let Source::Output(output) = source { &self.derivatives[output] } else { self.sketch.as_ref().unwrap() }
    }

    fn set_sketch(&mut self, of_row: impl Fn(&Self, usize) -> (f32, f32)) -> Magnitudes {
        let sketch = (0..self.nodes.len()).map(|row| of_row(self, row)).unzip();
        let (gradients, hessians) = self.sketch.insert(sketch);
        Magnitudes::of(gradients, hessians)
    }

    fn derivative(&self, objective: Objective<'_>, output: usize, row: usize) -> (f64, f64) {
        let target = self.problem.rows.targets[row];
        let target = if self.problem.outputs == 1 { target } else { f64::from(target == output as f64) };
        match objective {
            Objective::Loss(loss @ Loss::Softmax(_)) => {
                let probabilities = Link::Softmax.apply(self.scores.iter().map(|column| vec![column[row]]).collect());
                loss.derivatives(probabilities[output][0], target)
            }
            Objective::Loss(loss) => loss.derivatives(self.scores[0][row], target),
            Objective::Ranked => unreachable!("it has no ranker"),
            Objective::Mean { centre, bootstrap } => {
                let count = bootstrap.map_or(1, |stream| bootstrap_count(stream, self.problem.rows.numbers.at(row)));
                ((centre - target) * f64::from(count), count.into())
            }
            Objective::Given { gradients, hessians } => (gradients[output][row], hessians[output][row]),
        }
    }
}

impl TreeDevice for Device<'_> {
    fn finishing_depth(&self) -> u32 {
        self.finishing_depth
    }

    fn sample(&mut self, sampling: Sampling) -> Result<()> {
        let Problem { rows, roles, .. } = self.problem;
        self.sampled =
            (0..rows.rows()).filter(|&row| roles.trains(row) && sampling.takes(rows.numbers.at(row))).collect();
        Ok(())
    }

    fn gradients(&mut self, objective: Objective<'_>) -> Result<Vec<Magnitudes>> {
        let Problem { rows, roles, outputs, hessians } = self.problem;
        let weighted = |output, row| {
            let (gradient, hessian) =
                if roles.trains(row) { self.derivative(objective, output, row) } else { (0.0, 0.0) };
            ((gradient * rows.weight(row)) as f32, (hessian * rows.weight(row)) as f32)
        };
        let derivatives =
            (0..outputs).map(|output| (0..rows.rows()).map(|row| weighted(output, row)).unzip()).collect();
        (self.derivatives, self.sketch) = (derivatives, None);
        Ok(self
            .derivatives
            .iter()
            .map(|(g, h)| Magnitudes::of(g, if hessians == Hessians::Unit { &[] } else { h }))
            .collect())
    }

    fn ranker(&mut self) -> &mut dyn Ranker {
        unreachable!("ranking has a plain twin of its own, beside its kernel")
    }

    fn begin_tree(&mut self, output: usize, scale: Scale) -> Result<()> {
        (self.output, self.scale) = (output, scale);
        self.nodes.fill(0);
        Ok(())
    }

    fn partition(&mut self, tree: &Tree, nodes: &[NodeId]) -> Result<()> {
        for row in 0..self.nodes.len() {
            if nodes.contains(&self.nodes[row]) {
                self.nodes[row] = self.child(tree, self.nodes[row], row);
            }
        }
        Ok(())
    }

    fn histograms(&mut self, _: &Tree, nodes: &[NodeId], sink: Sink<'_>) -> Result<()> {
        let offsets = self.problem.rows.bin_offsets();
        for (index, &node) in nodes.iter().enumerate() {
            let mut histogram = vec![GradientSums::default(); offsets[offsets.len() - 1]];
            for (row, gradient, hessian) in self.rows_of(node) {
                for (column, offset) in self.problem.rows.columns.iter().zip(&offsets) {
                    histogram[offset + usize::from(column.bin(row))] += self.scale.quantise(gradient, hessian);
                }
            }
            hand_over(&self.shards, (&histogram, &offsets), index, sink);
        }
        Ok(())
    }

    fn sketcher(&mut self) -> &mut dyn Sketcher {
        self
    }

    fn gather(&mut self, _: &Tree, nodes: &[NodeId]) -> Result<Vec<Vec<u16>>> {
        let field = |field: usize, (row, gradient, hessian): (usize, f32, f32)| match field {
            0..GATHERED_HEAD => ([gradient, hessian][field / 2].to_bits() >> (16 * (field % 2))) as u16,
            _ => self.problem.rows.columns[field - GATHERED_HEAD].bin(row),
        };
        let of_node = |&node| {
            let rows: Vec<_> = self.rows_of(node).collect();
            let fields = 0..GATHERED_HEAD + self.problem.rows.columns.len();
            fields.flat_map(|index| rows.iter().map(move |&row| field(index, row))).collect()
        };
        Ok(nodes.iter().map(of_node).collect())
    }

    fn count_residuals(&mut self, tree: &Tree, query: ResidualQuery<'_>) -> Result<Vec<i64>> {
        let mut counts = vec![0; 256 * query.prefixes.len()];
        for &row in &self.sampled {
            let (leaf, key) =
                (self.leaf(tree, row), residual_key(self.scores[self.output][row], self.problem.rows.targets[row]));
            if key >> query.shift >> 8 == query.prefixes[leaf] >> query.shift >> 8 {
                counts[256 * leaf + (key >> query.shift) as usize % 256] +=
                    query.integer_weight(self.problem.rows.weight(row));
            }
        }
        Ok(counts)
    }

    fn add_scores(&mut self, tree: &Tree, rows: Scored) -> Result<()> {
        for row in 0..self.nodes.len() {
            if rows == Scored::All || self.sampled.binary_search(&row).is_err() {
                self.scores[self.output][row] += tree.values[self.leaf(tree, row)];
            }
        }
        Ok(())
    }

    fn scores(&mut self, rows: Subset) -> Result<Vec<Vec<f64>>> {
        let evaluation =
            |column: &Vec<f64>| self.problem.roles.evaluation.iter().map(|&row| column[row as usize]).collect();
        Ok(if rows == Subset::All { self.scores.clone() } else { self.scores.iter().map(evaluation).collect() })
    }
}

impl Sketcher for Device<'_> {
    fn project(&mut self, direction: &[f32]) -> Result<Magnitudes> {
        Ok(self.set_sketch(|device, row| {
            let terms = device.derivatives.iter().zip(direction);
            terms.fold((0.0, 0.0), |sums, ((g, h), part)| (sums.0 + part * g[row], sums.1 + part * part * h[row]))
        }))
    }

    fn gradient_mass(&mut self, source: Source, scale: Scale) -> Result<i64> {
        Ok(self.source(source).0.iter().map(|&gradient| scale.quantise(gradient, 1.0).gradient.abs()).sum())
    }

    fn sample_by_gradient(&mut self, source: Source, sampling: GradientSampling) -> Result<Magnitudes> {
        let (Problem { rows, roles, .. }, (gradients, hessians)) = (self.problem, self.source(source).clone());
        let weight = |row: usize| sampling.weight(rows.numbers.at(row), gradients[row]);
        self.sampled = (0..rows.rows()).filter(|&row| roles.trains(row) && weight(row) > 0.0).collect();
        Ok(self.set_sketch(|_, row| (gradients[row] * weight(row), hessians[row] * weight(row))))
    }

    fn leaf_sums(&mut self, tree: &Tree, outputs: &[(usize, Scale)]) -> Result<Vec<[i64; 2]>> {
        self.leaves = (0..self.nodes.len()).map(|row| self.leaf(tree, row)).collect();
        let mut sums = vec![GradientSums::default(); outputs.len() * tree.leaves.len()];
        for (&(output, scale), sums) in outputs.iter().zip(sums.chunks_mut(tree.leaves.len())) {
            let (gradients, hessians) = &self.derivatives[output];
            self.sampled
                .iter()
                .for_each(|&row| sums[self.leaves[row]] += scale.quantise(gradients[row], hessians[row]));
        }
        Ok(sums.iter().map(|sums| [sums.gradient, sums.hessian]).collect())
    }

    fn add_leaves(&mut self, values: &[(usize, &[f64])], rows: Scored) -> Result<()> {
        for row in (0..self.nodes.len()).filter(|row| rows == Scored::All || self.sampled.binary_search(row).is_err()) {
            values.iter().for_each(|&(output, values)| self.scores[output][row] += values[self.leaves[row]]);
        }
        Ok(())
    }
}

//! The compact kernels of belief propagation on a card. The host waits for it once an iteration, for the tally.

mod check;

use bytemuck::{Pod, Zeroable};
use paceline_belief::pairwise::{Backend, Border, Layout, PairKernel};
use paceline_belief::schedule::{Kernel as Stages, Rules, Tally};

pub(crate) use self::check::{check, check_quickly};
use crate::{Arg, Buffer, Error, Gpu, Kernel, Launch, Result, sources};

/// `Graph` in `belief.cu`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Graph {
    arrays: [u64; 10],
    sizes: [u32; 4],
    tolerance: f32,
    damping: f32,
}

/// The arrays that only a `Graph` points to.
type Held = ([Buffer<u32>; 4], Buffer<f64>, [Buffer<f32>; 2], Buffer<u8>);

struct OnCard<'a> {
    gpu: &'a Gpu,
    layout: &'a Layout,
    rules: Rules,
    graph: Graph,
    by_node: Kernel,
    gather_nodes: Kernel,
    by_edge: Kernel,
    export: Kernel,
    import: Kernel,
    messages: Buffer<f32>,
    tally: Buffer<u64>,
    /// The queue of edges: a count, and then slots.
    due: Option<Buffer<u32>>,
    /// For each stage, the messages that leave and those that arrive, in order of rank.
    borders: Vec<[Buffer<u32>; 2]>,
    parcel: Buffer<f32>,
    _held: Held,
}

impl From<Error> for paceline_belief::Error {
    fn from(error: Error) -> Self {
        Self::Device(error.to_string())
    }
}

impl Backend for Gpu {
    fn load<'a>(
        &'a self,
        layout: &'a Layout,
        messages: Vec<f32>,
        rules: Rules,
    ) -> paceline_belief::Result<Box<dyn PairKernel + 'a>> {
        Ok(Box::new(OnCard::new(self, layout, &messages, rules)?))
    }
}

fn address<T: Pod>(buffer: &Buffer<T>) -> u64 {
    if buffer.is_empty() { 0 } else { buffer.address(0) }
}

impl<'a> OnCard<'a> {
    fn new(gpu: &'a Gpu, layout: &'a Layout, messages: &[f32], rules: Rules) -> Result<Self> {
        let (slots, has_queue) = (layout.slots(), rules.schedule.has_queue());
        let words =
            2 * messages.len() + layout.matrices.len() + 2 * layout.priors.len() + 3 * slots + 2 * layout.nodes();
        gpu.require(4 * words as u64, "the graph and its messages")?;
        let queued = gpu.upload(&vec![1; if has_queue { layout.nodes() } else { 0 }])?;
        let indices =
            [gpu.upload(&layout.starts)?, gpu.upload(&layout.reverse)?, gpu.upload(&layout.receivers)?, queued];
        let (priors, flips) = (gpu.upload(&layout.priors)?, gpu.upload(&layout.flips)?);
        let (matrices, cavities) = (gpu.upload(&layout.matrices)?, gpu.alloc(slots * layout.width)?);
        let (messages, tally) = (gpu.upload(messages)?, gpu.zeros(2)?);
        let [starts, reverse, receivers, queued] = indices.each_ref().map(address);
        let [on_matrices, on_messages, on_cavities] = [&matrices, &messages, &cavities].map(address);
        let graph = Graph {
            arrays: [
                starts,
                reverse,
                receivers,
                address(&priors),
                on_matrices,
                address(&flips),
                on_messages,
                on_cavities,
                queued,
                address(&tally),
            ],
            sizes: [layout.states, layout.width, layout.stride, rules.maximise.into()].map(|size| size as u32),
            tolerance: rules.tolerance as f32,
            damping: 0.0,
        };
        let joined = |ranks: &[Border], side: fn(&Border) -> &Vec<u32>| {
            gpu.upload(&ranks.iter().flat_map(side).copied().collect::<Vec<_>>())
        };
        let borders = layout
            .borders
            .iter()
            .map(|ranks| Ok([joined(ranks, |link| &link.sent)?, joined(ranks, |link| &link.received)?]));
        let borders: Vec<[Buffer<u32>; 2]> = borders.collect::<Result<_>>()?;
        let module = gpu.module(&sources::BELIEF)?;
        Ok(Self {
            gpu,
            layout,
            rules,
            graph,
            by_node: module.kernel("by_node")?,
            gather_nodes: module.kernel("gather_nodes")?,
            by_edge: module.kernel("by_edge")?,
            export: module.kernel("export_messages")?,
            import: module.kernel("import_messages")?,
            messages,
            tally,
            due: (has_queue && !rules.schedule.is_by_node()).then(|| gpu.alloc(1 + slots)).transpose()?,
            parcel: gpu.alloc(layout.width * borders.iter().flatten().map(Buffer::len).max().unwrap_or(0))?,
            borders,
            _held: (indices, priors, [matrices, cavities], flips),
        })
    }

    /// Strides over `count` items. The kernels keep whole messages in registers, so their blocks stay small.
    fn run(&self, kernel: &Kernel, count: usize, arguments: &[Arg<'_>]) -> Result<()> {
        let Launch { grid: (blocks, _), block, .. } = self.gpu.elementwise(count);
        let shape = Launch::new(if count == 0 { 0 } else { blocks * block.div_ceil(256) }, block.min(256));
        kernel.launch(shape, &[&[Arg::value(&self.graph)], arguments].concat())
    }
}

impl Stages for OnCard<'_> {
    fn stages(&self) -> usize {
        self.layout.stages.len()
    }

    fn update(&mut self, stage: usize, damping: f64) -> paceline_belief::Result<()> {
        self.graph.damping = damping as f32;
        let (nodes, slots) = (&self.layout.stages[stage], self.layout.slots());
        let [first, end, count] = [nodes.start, nodes.end, slots].map(|number| number as u32);
        if self.rules.schedule.is_by_node() {
            return Ok(self.run(&self.by_node, nodes.len(), &[Arg::value(&first), Arg::value(&end)])?);
        }
        self.due.iter().try_for_each(|due| due.fill(0..1, 0))?;
        let due = self.due.as_ref().map_or(Arg::NULL, Buffer::arg);
        self.run(&self.gather_nodes, nodes.len(), &[Arg::value(&end), due])?;
        Ok(self.run(&self.by_edge, slots, &[Arg::value(&count), due])?)
    }

    fn export(&mut self, stage: usize) -> paceline_belief::Result<Vec<Vec<u8>>> {
        let ([sent, _], width) = (&self.borders[stage], self.layout.width);
        let mut values = vec![0.0f32; sent.len() * width];
        if !sent.is_empty() {
            self.run(&self.export, values.len(), &[Arg::value(&(sent.len() as u32)), sent.arg(), self.parcel.arg()])?;
            self.parcel.download(0, &mut values)?;
        }
        let mut rest: &[u8] = bytemuck::cast_slice(&values);
        let next = |border: &Border| rest.split_off(..4 * width * border.sent.len()).unwrap_or_default().to_vec();
        Ok(self.layout.borders[stage].iter().map(next).collect())
    }

    fn import(&mut self, stage: usize, messages: &[Vec<u8>]) -> paceline_belief::Result<()> {
        let [_, received] = &self.borders[stage];
        if !received.is_empty() {
            let values: Vec<f32> =
                messages.iter().flat_map(|bytes| bytes.as_chunks().0).map(|&float| f32::from_ne_bytes(float)).collect();
            self.parcel.upload(0, &values)?;
            self.run(
                &self.import,
                received.len(),
                &[Arg::value(&(received.len() as u32)), received.arg(), self.parcel.arg()],
            )?;
        }
        Ok(())
    }

    fn tally(&mut self) -> paceline_belief::Result<Tally> {
        let tally = self.tally.to_vec()?;
        self.tally.zero()?;
        Ok(Tally { updates: tally[0], residual: f32::from_bits(tally[1] as u32).into() })
    }
}

impl PairKernel for OnCard<'_> {
    fn unload(self: Box<Self>) -> paceline_belief::Result<Vec<f32>> {
        Ok(self.messages.to_vec()?)
    }
}

//! The compact kernels on a job's threads.

use std::ops::Range;

use rayon::prelude::*;

use super::lanes::{Scratch, room};
use super::send::{self, Step};
use super::{Backend, Border, Layout, PairKernel, gather};
use crate::Result;
use crate::disjoint::Disjoint;
use crate::queue::Queue;
use crate::schedule::{Kernel, Rules, Tally};

/// About how many numbers a block of nodes sends: its cavities stay in the first-level cache.
const BLOCK: usize = 2048;

/// The fewest blocks that are worth another thread.
const TASK: usize = 8;

/// The job's threads as a [`Backend`].
pub struct Cpu;

struct CpuKernel<'a> {
    layout: &'a Layout,
    rules: Rules,
    messages: Vec<f32>,
    /// Every slot's cavity, by edge. By node, they last only as long as their block.
    cavities: Vec<f32>,
    /// Each stage's nodes, in blocks.
    blocks: Vec<Vec<Range<usize>>>,
    queue: Option<Queue>,
    /// That of the last update.
    damping: f32,
    tally: Tally,
}

#[derive(Default)]
struct Room {
    scratch: Scratch,
    cavities: Vec<f32>,
    changes: Vec<f32>,
}

impl Backend for Cpu {
    fn load<'a>(&'a self, layout: &'a Layout, messages: Vec<f32>, rules: Rules) -> Result<Box<dyn PairKernel + 'a>> {
        let in_blocks = |stage: &Range<usize>| {
            let (mut blocks, mut start) = (Vec::new(), stage.start);
            while start < stage.end {
                let limit = layout.starts[start] as usize + BLOCK / layout.width;
                let fitting = layout.starts[start + 1..=stage.end.min(start + BLOCK)]
                    .partition_point(|&end| end as usize <= limit);
                blocks.push(start..start + fitting.max(1));
                start += fitting.max(1);
            }
            blocks
        };
        Ok(Box::new(CpuKernel {
            layout,
            rules,
            messages,
            cavities: vec![0.0; if rules.schedule.is_by_node() { 0 } else { layout.slots() * layout.width }],
            blocks: layout.stages.iter().map(in_blocks).collect(),
            queue: rules.schedule.has_queue().then(|| Queue::full(layout.nodes())),
            damping: 0.0,
            tally: Tally::default(),
        }))
    }
}

impl Kernel for CpuKernel<'_> {
    fn stages(&self) -> usize {
        self.blocks.len()
    }

    fn update(&mut self, stage: usize, damping: f64) -> Result<()> {
        let (layout, queue, tolerance) = (self.layout, self.queue.as_ref(), self.rules.tolerance as f32);
        let (messages, cavities) = (Disjoint::new(&mut self.messages), Disjoint::new(&mut self.cavities));
        let step = Step { maximise: self.rules.maximise, damping: damping as f32 };
        let numbers = |slots: &Range<usize>| slots.start * layout.width..slots.end * layout.width;
        let due = |block: &Range<usize>, runs: &mut Vec<Range<usize>>| match queue {
            Some(queue) => queue.take_runs(block.clone(), runs),
            None => runs.push(block.clone()),
        };
        let send = |slots: Range<usize>, cavities: &[f32], changes: &mut Vec<f32>, scratch: &mut Scratch| {
            // SAFETY: the slots of two tasks do not overlap. By node, their readers are in other stages; by edge, all
            // reading is over.
            let (outgoing, changes) = (unsafe { messages.write(numbers(&slots)) }, room(changes, slots.len()));
            let most = send::send(layout, slots.start, cavities, (outgoing, changes), step, scratch);
            if let Some(queue) = queue.filter(|_| most > tolerance) {
                for (slot, _) in slots.clone().zip(changes).filter(|(_, change)| **change > tolerance) {
                    queue.push(layout.receivers[slot]);
                    // A damped message has not arrived yet, so its sender is due again.
                    if damping > 0.0 {
                        queue.push(layout.receivers[layout.reverse[slot] as usize]);
                    }
                }
            }
            Tally { updates: slots.len() as u64, residual: most.into() }
        };
        let blocks = self.blocks[stage].par_iter().with_min_len(TASK);
        let tally = if self.rules.schedule.is_by_node() {
            let each_block = |(buffers, runs): &mut (Room, Vec<_>), block| {
                due(block, runs);
                runs.drain(..).fold(Tally::default(), |tally, nodes: Range<usize>| {
                    let slots = layout.slots_of(nodes.clone());
                    let cavities = room(&mut buffers.cavities, numbers(&slots).len());
                    // SAFETY: messages to these nodes come from other stages.
                    unsafe { gather::gather(layout, nodes, messages, cavities, &mut buffers.scratch) };
                    tally.and(send(slots, cavities, &mut buffers.changes, &mut buffers.scratch))
                })
            };
            blocks.map_init(Default::default, each_block).reduce(Tally::default, Tally::and)
        } else {
            let gather = |scratch: &mut Scratch, block| {
                let mut runs = Vec::new();
                due(block, &mut runs);
                for run in &mut runs {
                    let slots = layout.slots_of(run.clone());
                    // SAFETY: no message is written in this half, and the slots of two runs do not overlap.
                    unsafe { gather::gather(layout, run.clone(), messages, cavities.write(numbers(&slots)), scratch) };
                    *run = slots;
                }
                // Threads share out the edges of a hub.
                let piece = BLOCK.div_ceil(layout.width);
                match &runs[..] {
                    [hub] if hub.len() > piece => hub
                        .clone()
                        .step_by(piece)
                        .map(|start| Vec::from_iter(Some(start..hub.end.min(start + piece))))
                        .collect(),
                    [] => Vec::new(),
                    _ => vec![runs],
                }
            };
            let edges: Vec<Vec<Range<usize>>> = blocks.map_init(Scratch::default, gather).flatten_iter().collect();
            let each_piece = |buffers: &mut Room, runs: Vec<Range<usize>>| {
                runs.into_iter().fold(Tally::default(), |tally, slots| {
                    // SAFETY: no cavity is written in this half.
                    let cavities = unsafe { cavities.read(numbers(&slots)) };
                    tally.and(send(slots, cavities, &mut buffers.changes, &mut buffers.scratch))
                })
            };
            edges
                .into_par_iter()
                .with_min_len(TASK)
                .map_init(Room::default, each_piece)
                .reduce(Tally::default, Tally::and)
        };
        (self.tally, self.damping) = (self.tally.and(tally), step.damping);
        Ok(())
    }

    fn export(&mut self, stage: usize) -> Result<Vec<Vec<u8>>> {
        let width = self.layout.width;
        let pack = |border: &Border| {
            let mut bytes = Vec::with_capacity(4 * width * border.sent.len());
            for &slot in &border.sent {
                bytes.extend_from_slice(bytemuck::cast_slice(&self.messages[slot as usize * width..][..width]));
            }
            bytes
        };
        Ok(self.layout.borders[stage].iter().map(pack).collect())
    }

    fn import(&mut self, stage: usize, messages: &[Vec<u8>]) -> Result<()> {
        let width = self.layout.width;
        for (border, bytes) in self.layout.borders[stage].iter().zip(messages) {
            for (&index, arrived) in border.received.iter().zip(bytes.as_chunks::<4>().0.chunks_exact(width)) {
                let mut most = 0.0f32;
                for (old, &fresh) in self.messages[index as usize * width..][..width].iter_mut().zip(arrived) {
                    let fresh = f32::from_ne_bytes(fresh);
                    most = most.max((fresh - *old).abs() / if width == 1 { (1.0 + fresh) * (1.0 + *old) } else { 1.0 });
                    *old = fresh;
                }
                // The sender judged the undamped change.
                if let Some(queue) =
                    self.queue.as_ref().filter(|_| most > self.rules.tolerance as f32 * (1.0 - self.damping))
                {
                    queue.push(self.layout.receivers[index as usize]);
                }
            }
        }
        Ok(())
    }

    fn tally(&mut self) -> Result<Tally> {
        Ok(std::mem::take(&mut self.tally))
    }
}

impl PairKernel for CpuKernel<'_> {
    fn unload(self: Box<Self>) -> Result<Vec<f32>> {
        Ok(self.messages)
    }
}

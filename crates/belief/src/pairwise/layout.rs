//! One rank's part of a pairwise graph, arranged for the kernels.

use std::ops::Range;

use paceline_runtime::Worker;

use crate::factors::{greatest, rescale};
use crate::pairs::is_symmetric;
use crate::partition::{Border, Groups, Partition, colour};
use crate::schedule::Schedule;
use crate::{Error, Evidence, Messages, PairGraph, Result};

/// The rank's nodes are numbered stage by stage. Each has a *slot* for each of its edges, which holds the message that it
/// sends there. Messages from other ranks lie after the last slot.
///
/// With two states a message or a prior is one number: the second state's weight over the first's. Otherwise it is
/// `width` numbers, padded with zeros.
#[derive(Default)]
pub struct Layout {
    /// The states of a node.
    pub states: usize,
    /// The numbers in a message: 1, 4, 8 or a multiple of 16.
    pub width: usize,
    /// Each stage's nodes.
    pub stages: Vec<Range<usize>>,
    /// Each node's first slot, and then the number of slots.
    pub starts: Vec<u32>,
    /// For each slot, the message that comes the other way.
    pub reverse: Vec<u32>,
    /// For each message, the node that it goes to, or `u32::MAX` on another rank. Empty if there is no queue.
    pub receivers: Vec<u32>,
    /// Each node's prior, with the evidence.
    pub priors: Vec<f64>,
    /// Matrices with a row for each state of the sender: one for all slots, two that `flips` picks from, or one for each.
    pub matrices: Vec<f32>,
    /// Whether each slot takes the second matrix. Empty unless the edges share one that is not symmetric.
    pub flips: Vec<u8>,
    /// From one slot's matrix to the next one's: 0 if they are shared.
    pub stride: usize,
    /// The messages to exchange, by stage and rank.
    pub borders: Vec<Vec<Border>>,
    /// The slots and the messages from other ranks.
    pub messages: usize,
    /// The rank's nodes in the graph's numbers, and the number here of each.
    share: Range<u32>,
    positions: Vec<u32>,
    /// The logarithm of what was divided out of the evidence.
    pub(super) log_scale: f64,
}

impl Layout {
    pub(super) fn new(graph: &PairGraph, evidence: &Evidence, schedule: Schedule, worker: &Worker) -> Result<Self> {
        let (states, degrees) = (graph.states, graph.degrees());
        let partition = Partition::new(&degrees, worker.ranks());
        let share = partition.share(worker.rank());
        let (colours, count) = if schedule.is_by_node() {
            let earlier = Groups::new(graph.nodes, graph.edges.iter().map(|&[a, b]| (a.max(b), a.min(b))));
            colour(graph.nodes, |node| earlier.of(node).iter().copied())
        } else {
            (vec![0; graph.nodes], 1)
        };
        let order = Groups::new(count, share.clone().map(|node| (colours[node as usize], node)));
        let (mut starts, mut positions) = (vec![0], vec![0; share.len()]);
        for (position, &node) in order.items.iter().enumerate() {
            positions[(node - share.start) as usize] = position as u32;
            starts.push(starts[position] + degrees[node as usize]);
        }
        let mut layout = Self {
            states,
            width: Self::width_for(states),
            stages: (0..count).map(|stage| order.range(stage)).collect(),
            starts,
            share,
            positions,
            ..Self::default()
        };
        drop((order, degrees));
        layout.set_priors(graph, evidence)?;
        let mut borders = vec![vec![Border::default(); worker.ranks()]; count];
        let mut reverse = vec![0; layout.slots()];
        let mut receivers = vec![u32::MAX; if schedule.has_queue() { layout.slots() } else { 0 }];
        layout.messages = layout.for_each_edge(graph, |_, ends, messages| {
            for (side, other) in [(0, 1), (1, 0)] {
                let Some(position) = layout.position(ends[side]) else { continue };
                reverse[messages[side] as usize] = messages[other];
                if layout.position(ends[other]).is_none() {
                    let rank = partition.owner(ends[other]);
                    borders[colours[ends[side] as usize] as usize][rank].sent.push(messages[side]);
                    borders[colours[ends[other] as usize] as usize][rank].received.push(messages[other]);
                    receivers.extend(schedule.has_queue().then_some(position));
                } else if schedule.has_queue() {
                    receivers[messages[other] as usize] = position;
                }
            }
        });
        (layout.borders, layout.reverse, layout.receivers) = (borders, reverse, receivers);
        layout.set_matrices(graph);
        Ok(layout)
    }

    pub(crate) fn width_for(states: usize) -> usize {
        match states {
            2 => 1,
            ..=4 => 4,
            5..=8 => 8,
            _ => states.next_multiple_of(16),
        }
    }

    /// How many nodes the rank has.
    pub fn nodes(&self) -> usize {
        self.starts.len() - 1
    }

    /// How many messages they send.
    pub fn slots(&self) -> usize {
        self.starts[self.nodes()] as usize
    }

    /// The slots of some consecutive nodes.
    #[inline(always)]
    pub fn slots_of(&self, nodes: Range<usize>) -> Range<usize> {
        self.starts[nodes.start] as usize..self.starts[nodes.end] as usize
    }

    /// The numbers in a matrix.
    #[inline(always)]
    pub fn matrix_size(&self) -> usize {
        self.states * self.width.max(2)
    }

    #[inline(always)]
    pub(super) fn matrix(&self, slot: usize) -> &[f32] {
        let size = self.matrix_size();
        &self.matrices[slot * self.stride + self.flips.get(slot).map_or(0, |&flip| usize::from(flip) * size)..][..size]
    }

    #[inline(always)]
    fn position(&self, node: u32) -> Option<u32> {
        self.positions.get(node.wrapping_sub(self.share.start) as usize).copied()
    }

    /// Visits each edge that has an end on this rank, with the messages that its two ends send. Returns their number.
    #[inline(always)]
    fn for_each_edge(&self, graph: &PairGraph, mut visit: impl FnMut(usize, [u32; 2], [u32; 2])) -> usize {
        let mut next: Vec<u32> = self.positions.iter().map(|&position| self.starts[position as usize]).collect();
        let mut next_foreign = self.slots() as u32;
        for (edge, &ends) in graph.edges.iter().enumerate() {
            if self.share.contains(&ends[0]) || self.share.contains(&ends[1]) {
                let messages = ends.map(|node| {
                    let next = next.get_mut(node.wrapping_sub(self.share.start) as usize).unwrap_or(&mut next_foreign);
                    std::mem::replace(next, *next + 1)
                });
                visit(edge, ends, messages);
            }
        }
        next_foreign as usize
    }

    fn set_priors(&mut self, graph: &PairGraph, evidence: &Evidence) -> Result<()> {
        let (states, width) = (self.states, self.width);
        let span = self.share.start as usize * states..self.share.end as usize * states;
        let mut rows = graph.priors.get(span.clone()).map_or_else(|| vec![1.0; span.len()], <[f64]>::to_vec);
        for (node, finding) in evidence.iter().filter(|(node, _)| self.share.contains(node)) {
            let row = &mut rows[(node - self.share.start) as usize * states..][..states];
            row.iter_mut().enumerate().for_each(|(state, weight)| *weight *= finding.weight(state));
            if greatest(row) == 0.0 {
                return Err(Error::Impossible(Some(*node)));
            }
            self.log_scale += rescale(row);
        }
        self.priors = vec![0.0; self.nodes() * width];
        for (row, &position) in rows.chunks_exact(states).zip(&self.positions) {
            match row {
                [first, second] => self.priors[position as usize] = second / first,
                _ => self.priors[position as usize * width..][..states].copy_from_slice(row),
            }
        }
        Ok(())
    }

    fn set_matrices(&mut self, graph: &PairGraph) {
        let (states, size, slots) = (self.states, self.matrix_size(), self.slots());
        let orient = |matrix: &[f64], end: usize, out: &mut [f32]| {
            let (down, across) = if end == 0 { (states, 1) } else { (1, states) };
            for (from, row) in out.chunks_exact_mut(size / states).enumerate() {
                (0..states).for_each(|to| row[to] = matrix[from * down + to * across] as f32);
            }
        };
        let mut matrices = vec![0.0; size * if graph.shares_matrix() { 2 } else { slots }];
        if !graph.shares_matrix() {
            self.stride = size;
            self.for_each_edge(graph, |edge, _, messages| {
                for (end, slot) in messages.into_iter().enumerate().filter(|&(_, slot)| (slot as usize) < slots) {
                    orient(graph.matrix(edge), end, &mut matrices[slot as usize * size..][..size]);
                }
            });
        } else {
            matrices.chunks_exact_mut(size).enumerate().for_each(|(end, out)| orient(&graph.matrices, end, out));
            if !is_symmetric(&graph.matrices, states) {
                let mut flips = vec![0; slots];
                self.for_each_edge(graph, |_, _, [_, back]| {
                    flips.get_mut(back as usize).into_iter().for_each(|flip| *flip = 1)
                });
                self.flips = flips;
            }
        }
        self.matrices = matrices;
    }

    pub(super) fn first_messages(&self, graph: &PairGraph, start: Option<&Messages>) -> Vec<f32> {
        let (states, width) = (self.states, self.width);
        let flat = |state: usize| if width == 1 { 1.0 } else { f32::from(state < states) / states as f32 };
        let mut messages = (0..width).map(flat).collect::<Vec<_>>().repeat(self.messages);
        if let Some(Messages(given)) = start {
            self.for_each_edge(graph, |edge, _, [forth, back]| {
                for (old, message) in given[2 * edge * states..].chunks_exact(states).zip([back, forth]) {
                    match old {
                        [first, second] => messages[message as usize] = second / first,
                        _ => messages[message as usize * width..][..states].copy_from_slice(old),
                    }
                }
            });
        }
        messages
    }

    pub(super) fn last_messages(&self, graph: &PairGraph, messages: &[f32]) -> Messages {
        let mut all = Vec::with_capacity(self.messages * self.states);
        self.for_each_edge(graph, |_, _, [forth, back]| {
            for message in [back, forth].map(|message| &messages[message as usize * self.width..][..self.width]) {
                match message {
                    [ratio] => all.extend([1.0 / (1.0 + ratio), ratio / (1.0 + ratio)]),
                    _ => all.extend_from_slice(&message[..self.states]),
                }
            }
        });
        Messages(all)
    }

    /// Puts rows of `width` values, one for each node, in the graph's order.
    pub(super) fn in_graph_order<T: Copy>(&self, rows: Vec<T>, width: usize) -> Vec<T> {
        if self.stages.len() == 1 {
            return rows;
        }
        let mut ordered = Vec::with_capacity(rows.len());
        self.positions
            .iter()
            .for_each(|&position| ordered.extend_from_slice(&rows[position as usize * width..][..width]));
        ordered
    }
}

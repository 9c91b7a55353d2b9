//! From a pairwise graph's last messages to answers, in double precision.

use std::collections::VecDeque;

use bytemuck::Pod;
use paceline_runtime::math::ln;
use paceline_runtime::{Worker, vectorised};
use rayon::prelude::*;

use super::Layout;
use super::gather::{PLAIN_DEGREE, to_cavities};
use super::lanes::Scratch;
use crate::Result;
use crate::factors::{greatest, likeliest, log_of, weight_of};

/// Nodes whose terms of log Z are added together first. It is fixed, so that threads do not change the sum.
const BLOCK: usize = 1024;

/// The sum of the logarithms of many factors between 1e-100 and 1e100, with one logarithm for dozens of them.
struct LogSum(f64, f64);

impl LogSum {
    #[inline(always)]
    fn add(&mut self, factor: f64) {
        self.1 *= factor;
        if !(1e-200..1e200).contains(&self.1) {
            *self = Self(self.value(), 1.0);
        }
    }

    #[inline(always)]
    fn value(&self) -> f64 {
        self.0 + ln(self.1)
    }
}

/// A message's or a cavity's weight. A ratio stands for one whose first weight is 1.
#[inline(always)]
fn weight(numbers: &[f32], state: usize) -> f64 {
    match numbers {
        [_] if state == 0 => 1.0,
        [ratio] => f64::from(*ratio),
        _ => f64::from(numbers[state]),
    }
}

/// Runs `work` with the states and the width, which are constants when there are two states.
#[inline(always)]
fn specialised<T>(layout: &Layout, work: impl FnOnce((usize, usize)) -> T) -> T {
    vectorised(
        #[inline(always)]
        || if layout.states == 2 { work((2, 1)) } else { work((layout.states, layout.width)) },
    )
}

#[inline(always)]
fn fetched(from: &[f32], indices: &[u32], width: usize) -> Vec<f32> {
    let mut all = vec![0.0; indices.len() * width];
    for (row, &index) in all.chunks_exact_mut(width).zip(indices) {
        row.copy_from_slice(&from[index as usize * width..][..width]);
    }
    all
}

/// Each node's belief, and this rank's part of the Bethe estimate of ln Z: the normalisers of the nodes and the edges, less
/// those of the slots. In this form an error in the messages shows only in its square, which matters at a hub.
pub fn beliefs(layout: &Layout, messages: &[f32], worker: &Worker) -> Result<(Vec<f64>, f64)> {
    let width = layout.width;
    let (mut beliefs, mut cavities) = (vec![0.0; layout.nodes() * layout.states], vec![0.0; messages.len()]);
    let mut rest = &mut cavities[..];
    let share = |first: usize| {
        let slots = layout.slots_of(first..layout.nodes().min(first + BLOCK));
        (first, rest.split_off_mut(..slots.len() * width).unwrap_or_default())
    };
    let shares: Vec<_> = (0..layout.nodes()).step_by(BLOCK).map(share).collect();
    let of_nodes = beliefs.par_chunks_mut(BLOCK * layout.states).zip(shares).map(|(beliefs, (first, cavities))| {
        specialised(
            layout,
            #[inline(always)]
            |sizes| nodes(layout, sizes, first, messages, (beliefs, cavities)),
        )
    });
    let mut terms: Vec<f64> = of_nodes.collect();

    let borders = |rank: usize| layout.borders.iter().map(move |stage| &stage[rank]);
    let parcel = |rank: usize| borders(rank).flat_map(|border| fetched(&cavities, &border.sent, width)).collect();
    for (rank, arrived) in worker.all_to_all::<f32>((0..worker.ranks()).map(parcel).collect())?.iter().enumerate() {
        for (&index, cavity) in borders(rank).flat_map(|border| &border.received).zip(arrived.chunks_exact(width)) {
            cavities[index as usize * width..][..width].copy_from_slice(cavity);
        }
    }
    terms.par_extend(layout.reverse.par_chunks(4 * BLOCK).enumerate().map(|(index, reverse)| {
        specialised(
            layout,
            #[inline(always)]
            |sizes| edges(layout, sizes, index * 4 * BLOCK, reverse, &cavities),
        )
    }));
    Ok((beliefs, terms.into_iter().sum()))
}

#[inline(always)]
fn nodes(
    layout: &Layout,
    (states, width): (usize, usize),
    first: usize,
    messages: &[f32],
    (beliefs, cavities): (&mut [f64], &mut [f32]),
) -> f64 {
    let nodes = first..first + beliefs.len() / states;
    let inbox = fetched(messages, &layout.reverse[layout.slots_of(nodes.clone())], width);
    cavities.copy_from_slice(&inbox);
    to_cavities(layout, nodes.clone(), cavities, &mut Scratch::default());
    let (mut total, mut of_nodes, mut of_slots) = (0.0, LogSum(0.0, 1.0), LogSum(0.0, 1.0));
    for (message, cavity) in inbox.chunks_exact(width).zip(cavities.chunks_exact(width)) {
        of_slots.add((0..states).map(|state| weight(message, state) * weight(cavity, state)).sum());
    }
    let mut rest = &inbox[..];
    for (node, belief) in nodes.zip(beliefs.chunks_exact_mut(states)) {
        let received =
            rest.split_off(..layout.slots_of(node..node + 1).len() * width).unwrap_or_default().chunks_exact(width);
        match &layout.priors[node * width..][..width] {
            &[ratio] => belief.copy_from_slice(&if ratio > 1.0 { [1.0 / ratio, 1.0] } else { [1.0, ratio] }),
            prior => belief.copy_from_slice(&prior[..states]),
        }
        if received.len() <= PLAIN_DEGREE {
            for message in received {
                (0..states).for_each(|state| belief[state] *= weight(message, state));
            }
        } else {
            for (state, belief) in belief.iter_mut().enumerate() {
                let mut sum = LogSum(log_of(*belief), 1.0);
                received.clone().for_each(|message| sum.add(weight(message, state)));
                *belief = sum.value();
            }
            let most = greatest(belief);
            belief.iter_mut().for_each(|log| *log = weight_of(*log - most));
            total += most;
        }
        let sum: f64 = belief.iter().sum();
        belief.iter_mut().for_each(|entry| *entry /= sum);
        if (1e-100..1e100).contains(&sum) { of_nodes.add(sum) } else { total += ln(sum) }
    }
    total + of_nodes.value() - of_slots.value()
}

/// An edge counts at the earlier of its two slots, or half at each if they are on different ranks.
#[inline(always)]
fn edges(layout: &Layout, (states, width): (usize, usize), first: usize, reverse: &[u32], cavities: &[f32]) -> f64 {
    let (mut slots, mut backs, mut count) = (vec![0; reverse.len()], vec![0; reverse.len()], 0);
    for (slot, &back) in (first..).zip(reverse) {
        (slots[count], backs[count]) = (slot, back);
        count += usize::from(back as usize > slot);
    }
    let (theirs, mut products) = (fetched(cavities, &backs[..count], width), vec![0.0; states]);
    let (mut whole, mut halves, local_slots) = (LogSum(0.0, 1.0), LogSum(0.0, 1.0), layout.slots());
    for ((&slot, back), other) in slots.iter().zip(backs).zip(theirs.chunks_exact(width)) {
        let (cavity, products) = (&cavities[slot * width..][..width], &mut products[..states]);
        products.fill(0.0);
        for (state, row) in layout.matrix(slot).chunks_exact(width.max(2)).enumerate() {
            products.iter_mut().zip(row).for_each(|(sum, &entry)| *sum += weight(cavity, state) * f64::from(entry));
        }
        let normaliser = (0..states).map(|state| products[state] * weight(other, state)).sum();
        if (back as usize) < local_slots { whole.add(normaliser) } else { halves.add(normaliser) }
    }
    whole.value() + 0.5 * halves.value()
}

/// Each node's best state. Where states tie, the nodes are fixed breadth first and each heeds its fixed neighbours, since
/// choosing alone would mix two assignments. Neighbours on other ranks count as free.
pub fn decode(layout: &Layout, messages: &[f32], beliefs: &[f64]) -> Vec<u32> {
    const FREE: u32 = u32::MAX;
    let (states, width) = (layout.states, layout.width);
    let alone = |belief: &[f64]| {
        let best = likeliest(belief);
        if belief.iter().filter(|&&entry| entry > belief[best] * (1.0 - 1e-5)).count() > 1 { FREE } else { best as u32 }
    };
    let mut assignment: Vec<u32> = beliefs.chunks_exact(states).map(alone).collect();
    let mut is_seen: Vec<bool> = assignment.iter().map(|&state| state != FREE).collect();
    let (mut waiting, mut logs) = (VecDeque::new(), vec![0.0; states]);
    for root in 0..layout.nodes() {
        waiting.extend((!std::mem::replace(&mut is_seen[root], true)).then_some(root));
        while let Some(node) = waiting.pop_front() {
            logs.iter_mut().zip(&beliefs[node * states..]).for_each(|(log, &belief)| *log = log_of(belief));
            for from in layout.reverse[layout.slots_of(node..node + 1)]
                .iter()
                .map(|&from| from as usize)
                .filter(|&from| from < layout.slots())
            {
                let sender = layout.starts.partition_point(|&start| start as usize <= from) - 1;
                if assignment[sender] == FREE {
                    waiting.extend((!std::mem::replace(&mut is_seen[sender], true)).then_some(sender));
                    continue;
                }
                let row = &layout.matrix(from)[assignment[sender] as usize * width.max(2)..];
                for (state, log) in logs.iter_mut().enumerate() {
                    *log += ln(f64::from(row[state]) / weight(&messages[from * width..][..width], state));
                }
            }
            assignment[node] = likeliest(&logs) as u32;
        }
    }
    assignment
}

/// Every rank's values in order on the first rank, and none on the others.
pub fn on_first_rank<T: Pod>(local: Vec<T>, worker: &Worker) -> Result<Vec<T>> {
    if worker.ranks() == 1 {
        return Ok(local);
    }
    let mut parcels = vec![Vec::new(); worker.ranks()];
    parcels[0] = local;
    Ok(worker.all_to_all(parcels)?.concat())
}

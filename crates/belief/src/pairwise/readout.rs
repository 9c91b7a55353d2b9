//! From a pairwise graph's last messages to answers, in double precision.

use std::collections::VecDeque;

use bytemuck::Pod;
use paceline_runtime::math::ln;
use paceline_runtime::{Worker, vectorised};
use rayon::prelude::*;

use super::{Layout, PLAIN_DEGREE};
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

/// Each node's belief, and this rank's part of the Bethe estimate of ln Z.
///
/// That is the logarithm of each node's normaliser, and half that of each message's: a form that holds at a fixed point and
/// needs nothing from other ranks.
pub fn beliefs(layout: &Layout, messages: &[f32]) -> (Vec<f64>, f64) {
    let mut beliefs = vec![0.0; layout.nodes() * layout.states];
    let blocks = beliefs.par_chunks_mut(BLOCK * layout.states).enumerate().map(|(index, beliefs)| {
        vectorised(
            #[inline(always)]
            || match layout.states {
                2 => block(layout, (2, 1), index * BLOCK, messages, beliefs),
                states => block(layout, (states, layout.width), index * BLOCK, messages, beliefs),
            },
        )
    });
    let log_z = blocks.collect::<Vec<f64>>().into_iter().sum();
    (beliefs, log_z)
}

#[inline(always)]
fn block(layout: &Layout, (states, width): (usize, usize), first: usize, messages: &[f32], beliefs: &mut [f64]) -> f64 {
    let slots = layout.slots_of(first..first + beliefs.len() / states);
    let mut inbox = vec![0.0; slots.len() * width];
    for (own, &from) in inbox.chunks_exact_mut(width).zip(&layout.reverse[slots.clone()]) {
        own.copy_from_slice(&messages[from as usize * width..][..width]);
    }
    // A ratio stands for a message whose first weight, and not whose sum, is 1.
    let weight = |slot: usize, state: usize| match width {
        1 => {
            if state == 0 {
                1.0
            } else {
                f64::from(inbox[slot - slots.start])
            }
        }
        _ => f64::from(inbox[(slot - slots.start) * width + state]),
    };
    let row_norm =
        |row: &[f32]| if width == 1 { f64::from(row[0]) } else { row.iter().map(|&own| f64::from(own)).sum() };
    let is_uniform = layout.stride == 0 && layout.flips.is_empty();
    let (mut norms, mut logs) = (vec![0.0; states], vec![0.0; states]);
    let (mut total, mut of_nodes, mut of_edges) = (0.0, LogSum(0.0, 1.0), LogSum(0.0, 1.0));
    for (node, belief) in (first..).zip(beliefs.chunks_exact_mut(states)) {
        let own = layout.slots_of(node..node + 1);
        match &layout.priors[node * width..][..width] {
            &[ratio] => belief.copy_from_slice(&if ratio > 1.0 { [1.0 / ratio, 1.0] } else { [1.0, ratio] }),
            prior => belief.copy_from_slice(&prior[..states]),
        }
        if own.len() <= PLAIN_DEGREE {
            own.clone().for_each(|slot| (0..states).for_each(|state| belief[state] *= weight(slot, state)));
        } else {
            for (state, log) in logs.iter_mut().enumerate() {
                let mut sum = LogSum(log_of(belief[state]), 1.0);
                own.clone().for_each(|slot| sum.add(weight(slot, state)));
                *log = sum.value();
            }
            let most = greatest(&logs);
            belief.iter_mut().zip(&logs).for_each(|(own, log)| *own = weight_of(log - most));
            total += most;
        }
        let sum: f64 = belief.iter().sum();
        belief.iter_mut().for_each(|own| *own /= sum);
        if (1e-100..1e100).contains(&sum) {
            of_nodes.add(sum)
        } else {
            total += ln(sum)
        }
        for slot in own {
            if !is_uniform || slot == slots.start {
                norms
                    .iter_mut()
                    .zip(layout.matrix(slot).chunks_exact(width.max(2)))
                    .for_each(|(norm, row)| *norm = row_norm(row));
            }
            of_edges.add((0..states).map(|state| belief[state] * norms[state] / weight(slot, state)).sum());
        }
    }
    total + of_nodes.value() + 0.5 * of_edges.value()
}

/// Each node's best state. Where states tie, the nodes are fixed breadth first and each heeds its fixed neighbours, since
/// choosing alone would mix two assignments. Neighbours on other ranks count as free.
pub fn decode(layout: &Layout, messages: &[f32], beliefs: &[f64]) -> Vec<u32> {
    const FREE: u32 = u32::MAX;
    let (states, width) = (layout.states, layout.width);
    let alone = |belief: &[f64]| {
        let best = likeliest(belief);
        if belief.iter().filter(|&&own| own > belief[best] * (1.0 - 1e-5)).count() > 1 { FREE } else { best as u32 }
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
                    let sent = if width == 1 { [1.0, messages[from]][state] } else { messages[from * width + state] };
                    *log += ln(f64::from(row[state]) / f64::from(sent));
                }
            }
            assignment[node] = likeliest(&logs) as u32;
        }
    }
    assignment
}

/// Every rank's values in order on the first rank, and none on the others.
pub fn on_first_rank<T: Pod>(own: Vec<T>, worker: &Worker) -> Result<Vec<T>> {
    if worker.ranks() == 1 {
        return Ok(own);
    }
    let mut parcels = vec![Vec::new(); worker.ranks()];
    parcels[0] = own;
    Ok(worker.all_to_all(parcels)?.concat())
}

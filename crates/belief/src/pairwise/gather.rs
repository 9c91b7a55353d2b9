//! A node's half of an update: from the messages that it receives to its cavities.

use std::ops::Range;

use paceline_runtime::math::{exp, ln};
use paceline_runtime::vectorised;

use super::Layout;
use super::lanes::{Scratch, across, each, larger, room, within};
use crate::disjoint::Disjoint;
use crate::factors::{greatest, log_of};

/// The product of this many messages cannot leave the range of a double. Longer ones go through logarithms.
pub const PLAIN_DEGREE: usize = 20;
/// The least weight in a belief, beside a greatest of 1. Less could not show in a message, and would soon be subnormal.
pub const BELIEF_FLOOR: f64 = 1e-27;
/// The same for a cavity of two states, and for the padding of a message before it divides.
pub const CAVITY_FLOOR: f32 = 1e-18;

/// Fills `cavities` with those of the slots of `nodes`.
///
/// # Safety
/// Nobody may be writing the messages that go to these nodes.
pub unsafe fn gather(
    layout: &Layout,
    nodes: Range<usize>,
    messages: Disjoint<f32>,
    cavities: &mut [f32],
    scratch: &mut Scratch,
) {
    let reverse = &layout.reverse[layout.slots_of(nodes.clone())];
    // SAFETY: the caller's promise.
    unsafe {
        match layout.width {
            1 => fetch(1, reverse, messages, cavities),
            4 => fetch(4, reverse, messages, cavities),
            8 => fetch(8, reverse, messages, cavities),
            16 => fetch(16, reverse, messages, cavities),
            width => fetch(width, reverse, messages, cavities),
        }
    }
    to_cavities(layout, nodes, cavities, scratch);
}

/// Replaces the messages that these nodes receive with their cavities.
pub fn to_cavities(layout: &Layout, nodes: Range<usize>, inbox: &mut [f32], scratch: &mut Scratch) {
    vectorised(
        #[inline(always)]
        || match layout.width {
            1 => divide_ratios(layout, nodes, inbox, scratch),
            4 => divide::<4>(layout, 1, nodes, inbox, scratch),
            8 => divide::<8>(layout, 1, nodes, inbox, scratch),
            16 => divide::<16>(layout, 1, nodes, inbox, scratch),
            width => divide::<16>(layout, width / 16, nodes, inbox, scratch),
        },
    );
}

/// A loop of its own has no branch to mispredict, so many cache misses are in flight at once.
#[inline(always)]
unsafe fn fetch(width: usize, reverse: &[u32], messages: Disjoint<f32>, inbox: &mut [f32]) {
    for (message, &from) in inbox.chunks_exact_mut(width).zip(reverse) {
        // SAFETY: as for `gather`.
        message.copy_from_slice(unsafe { messages.read(from as usize * width..(from as usize + 1) * width) });
    }
}

#[inline(always)]
fn divide_ratios(layout: &Layout, nodes: Range<usize>, inbox: &mut [f32], scratch: &mut Scratch) {
    let product = |start: f64, ratios: &[f32]| ratios.iter().fold(start, |product, &ratio| product * f64::from(ratio));
    let (spread, mut at) = (room(&mut scratch.spread, inbox.len() + 8), 0);
    for (ends, &prior) in layout.starts[nodes.start..=nodes.end].windows(2).zip(&layout.priors[nodes]) {
        let received = &inbox[at..at + (ends[1] - ends[0]) as usize];
        let belief = match received.len() {
            2 => product(prior, &received[..2]),
            3 => product(prior, &received[..3]),
            4 => product(prior, &received[..4]),
            ..=PLAIN_DEGREE => product(prior, received),
            _ if prior == 0.0 || prior == f64::INFINITY => prior,
            _ => exp(received.chunks(PLAIN_DEGREE).fold(ln(prior), |sum, part| sum + ln(product(1.0, part)))),
        };
        let belief = within(belief, BELIEF_FLOOR, 1.0 / BELIEF_FLOOR) as f32;
        // One store serves most nodes. What it writes too far, the next node overwrites.
        spread[at..at + 8].copy_from_slice(&[belief; 8]);
        if received.len() > 8 {
            spread[at..at + received.len()].fill(belief);
        }
        at += received.len();
    }
    for (message, belief) in inbox.iter_mut().zip(&*spread) {
        *message = within(belief / *message, CAVITY_FLOOR, 1.0 / CAVITY_FLOOR);
    }
}

#[inline(always)]
fn divide<const L: usize>(
    layout: &Layout,
    parts: usize,
    nodes: Range<usize>,
    inbox: &mut [f32],
    scratch: &mut Scratch,
) {
    let (width, mut rest) = (L * parts, inbox.as_chunks_mut::<L>().0);
    let (products, logs) = (room(&mut scratch.products, width), room(&mut scratch.logs, width));
    for node in nodes {
        let (received, after) = rest.split_at_mut(layout.slots_of(node..node + 1).len() * parts);
        let prior = &layout.priors[node * width..][..width];
        if received.len() <= PLAIN_DEGREE * parts {
            products.copy_from_slice(prior);
            multiply(products, received, parts);
        } else {
            for (log, &weight) in logs.iter_mut().zip(prior) {
                *log = log_of(weight);
            }
            for some in received.chunks(PLAIN_DEGREE * parts) {
                products.fill(1.0);
                multiply(products, some, parts);
                for (log, &product) in logs.iter_mut().zip(&*products) {
                    *log += ln(product);
                }
            }
            let most = greatest(logs);
            for (product, log) in products.iter_mut().zip(&*logs) {
                *product = exp(larger(log - most, -100.0));
            }
        }
        let products = products.as_chunks::<L>().0;
        let mut most = products[0];
        for part in &products[1..parts] {
            most = each(most, *part, larger);
        }
        let scale = 1.0 / across(most, larger);
        for (part, products) in products.iter().enumerate() {
            let mut belief = [0.0; L];
            for lane in 0..L {
                belief[lane] = larger(products[lane] * scale, BELIEF_FLOOR) as f32;
            }
            for message in received.chunks_exact_mut(parts) {
                message[part] = each(belief, message[part], |belief, entry| belief / larger(entry, CAVITY_FLOOR));
            }
        }
        rest = after;
    }
}

#[inline(always)]
fn multiply<const L: usize>(products: &mut [f64], messages: &[[f32; L]], parts: usize) {
    for (part, products) in products.as_chunks_mut::<L>().0.iter_mut().enumerate() {
        let mut running = *products;
        for message in messages.chunks_exact(parts) {
            for lane in 0..L {
                running[lane] *= f64::from(message[part][lane]);
            }
        }
        *products = running;
    }
}

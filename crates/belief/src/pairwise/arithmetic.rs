//! The two halves of an update, as loops that the compiler turns into vector code. The GPU kernels repeat them operation
//! for operation.
//!
//! With two states the lanes of a vector are consecutive messages. With more, they are the states of one message, `L` at
//! a time.

use std::ops::Range;

use paceline_runtime::math::{exp, ln};
use paceline_runtime::vectorised;

use super::Layout;
use crate::disjoint::Disjoint;
use crate::factors::{greatest, log_of};

/// The product of this many messages cannot leave the range of a double. Longer ones go through logarithms.
pub const PLAIN_DEGREE: usize = 20;
/// The least weight in a belief, beside a greatest of 1. Less could not show in a message, and would soon be subnormal.
pub const BELIEF_FLOOR: f64 = 1e-27;
/// The same for a cavity of two states, and for the padding of a message before it divides.
pub const CAVITY_FLOOR: f32 = 1e-18;

/// One thread's room to work.
#[derive(Default)]
pub struct Scratch {
    spread: Vec<f32>,
    products: Vec<f64>,
    logs: Vec<f64>,
}

/// How a message is made from a cavity.
#[derive(Clone, Copy)]
pub struct Step {
    pub maximise: bool,
    pub damping: f32,
}

/// The first `len` values, of which there may have been fewer.
#[inline(always)]
pub fn room<T: Clone + Default>(values: &mut Vec<T>, len: usize) -> &mut [T] {
    if values.len() < len {
        values.resize(len, T::default());
    }
    &mut values[..len]
}

/// Unlike `max`, it is one instruction.
#[inline(always)]
fn larger<T: PartialOrd>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

#[inline(always)]
fn within<T: PartialOrd>(value: T, low: T, high: T) -> T {
    larger(if value < high { value } else { high }, low)
}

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
    for (own, &from) in inbox.chunks_exact_mut(width).zip(reverse) {
        // SAFETY: as for `gather`.
        own.copy_from_slice(unsafe { messages.read(from as usize * width..(from as usize + 1) * width) });
    }
}

#[inline(always)]
fn divide_ratios(layout: &Layout, nodes: Range<usize>, inbox: &mut [f32], scratch: &mut Scratch) {
    let product = |start: f64, ratios: &[f32]| ratios.iter().fold(start, |product, &ratio| product * f64::from(ratio));
    let (spread, mut at) = (room(&mut scratch.spread, inbox.len() + 8), 0);
    for (ends, &prior) in layout.starts[nodes.start..=nodes.end].windows(2).zip(&layout.priors[nodes]) {
        let own = &inbox[at..at + (ends[1] - ends[0]) as usize];
        let belief = match own.len() {
            2 => product(prior, &own[..2]),
            3 => product(prior, &own[..3]),
            4 => product(prior, &own[..4]),
            ..=PLAIN_DEGREE => product(prior, own),
            _ if prior == 0.0 || prior == f64::INFINITY => prior,
            _ => exp(own.chunks(PLAIN_DEGREE).fold(ln(prior), |sum, part| sum + ln(product(1.0, part)))),
        };
        let belief = within(belief, BELIEF_FLOOR, 1.0 / BELIEF_FLOOR) as f32;
        // One store serves most nodes. What it writes too far, the next node overwrites.
        spread[at..at + 8].copy_from_slice(&[belief; 8]);
        if own.len() > 8 {
            spread[at..at + own.len()].fill(belief);
        }
        at += own.len();
    }
    for (own, belief) in inbox.iter_mut().zip(&*spread) {
        *own = within(belief / *own, CAVITY_FLOOR, 1.0 / CAVITY_FLOOR);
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
        let (own, after) = rest.split_at_mut(layout.slots_of(node..node + 1).len() * parts);
        let prior = &layout.priors[node * width..][..width];
        if own.len() <= PLAIN_DEGREE * parts {
            products.copy_from_slice(prior);
            multiply(products, own, parts);
        } else {
            for (log, &weight) in logs.iter_mut().zip(prior) {
                *log = log_of(weight);
            }
            for some in own.chunks(PLAIN_DEGREE * parts) {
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
            for message in own.chunks_exact_mut(parts) {
                message[part] = each(belief, message[part], |belief, own| belief / larger(own, CAVITY_FLOOR));
            }
        }
        rest = after;
    }
}

#[inline(always)]
fn multiply<const L: usize>(products: &mut [f64], messages: &[[f32; L]], parts: usize) {
    for (part, products) in products.as_chunks_mut::<L>().0.iter_mut().enumerate() {
        let mut own = *products;
        for message in messages.chunks_exact(parts) {
            for lane in 0..L {
                own[lane] *= f64::from(message[part][lane]);
            }
        }
        *products = own;
    }
}

#[inline(always)]
fn each<T: Copy, const L: usize>(mut a: [T; L], b: [T; L], join: impl Fn(T, T) -> T) -> [T; L] {
    for lane in 0..L {
        a[lane] = join(a[lane], b[lane]);
    }
    a
}

/// Joins the lanes by halves.
#[inline(always)]
fn across<T: Copy, const L: usize>(mut lanes: [T; L], join: impl Fn(T, T) -> T) -> T {
    for half in [8, 4, 2, 1] {
        for lane in 0..if half < L { half } else { 0 } {
            lanes[lane] = join(lanes[lane], lanes[lane + half]);
        }
    }
    lanes[0]
}

/// Replaces the `messages` of the slots from `first`, notes how far each would move undamped, and returns the farthest.
pub fn send(
    layout: &Layout,
    first: usize,
    cavities: &[f32],
    (messages, changes): (&mut [f32], &mut [f32]),
    step: Step,
    scratch: &mut Scratch,
) -> f32 {
    vectorised(
        #[inline(always)]
        || {
            let (outputs, fresh) = ((messages, &mut *changes), room(&mut scratch.spread, layout.width));
            match step.maximise {
                true => send_by(layout, first, cavities, outputs, step.damping, fresh, larger),
                false => send_by(layout, first, cavities, outputs, step.damping, fresh, |a, b| a + b),
            }
            // Floats that are not negative are ordered as their bits, whose maximum vectorises.
            f32::from_bits(changes.iter().fold(0, |most, change| most.max(change.to_bits())))
        },
    )
}

#[inline(always)]
fn send_by(
    layout: &Layout,
    first: usize,
    cavities: &[f32],
    outputs: (&mut [f32], &mut [f32]),
    damping: f32,
    fresh: &mut [f32],
    join: impl Fn(f32, f32) -> f32 + Copy,
) {
    let matrices = layout.matrices.as_chunks::<4>().0;
    match layout.width {
        1 if layout.stride > 0 => {
            let own = &matrices[first..first + cavities.len()];
            send_ratios(|index| own[index], cavities, outputs, damping, join);
        }
        1 if layout.flips.is_empty() => {
            let shared = matrices[0];
            send_ratios(|_| shared, cavities, outputs, damping, join);
        }
        1 => {
            let ([a, b, c, d], flips) = (matrices[0], &layout.flips[first..first + cavities.len()]);
            send_ratios(
                |index| if flips[index] == 0 { [a, b, c, d] } else { [a, c, b, d] },
                cavities,
                outputs,
                damping,
                join,
            );
        }
        4 => send_vectors::<4>(layout, first, cavities, outputs, damping, &mut [[0.0; 4]], join),
        8 => send_vectors::<8>(layout, first, cavities, outputs, damping, &mut [[0.0; 8]], join),
        16 => send_vectors::<16>(layout, first, cavities, outputs, damping, &mut [[0.0; 16]], join),
        _ => send_vectors::<16>(layout, first, cavities, outputs, damping, fresh.as_chunks_mut().0, join),
    }
}

#[inline(always)]
fn send_ratios(
    matrix: impl Fn(usize) -> [f32; 4],
    cavities: &[f32],
    (messages, changes): (&mut [f32], &mut [f32]),
    damping: f32,
    join: impl Fn(f32, f32) -> f32,
) {
    let (messages, changes) = (&mut messages[..cavities.len()], &mut changes[..cavities.len()]);
    for index in 0..cavities.len() {
        let ([a, b, c, d], cavity, old) = (matrix(index), cavities[index], messages[index]);
        let fresh = join(b, d * cavity) / join(a, c * cavity);
        changes[index] = (fresh - old).abs() / ((1.0 + fresh) * (1.0 + old));
        let (new_share, old_share) = ((1.0 - damping) * (1.0 + old), damping * (1.0 + fresh));
        messages[index] =
            if damping == 0.0 { fresh } else { (new_share * fresh + old_share * old) / (new_share + old_share) };
    }
}

#[inline(always)]
fn send_vectors<const L: usize>(
    layout: &Layout,
    first: usize,
    cavities: &[f32],
    (messages, changes): (&mut [f32], &mut [f32]),
    damping: f32,
    fresh: &mut [[f32; L]],
    join: impl Fn(f32, f32) -> f32,
) {
    let parts = fresh.len();
    let slots =
        cavities.chunks_exact(L * parts).zip(messages.as_chunks_mut::<L>().0.chunks_exact_mut(parts)).zip(changes);
    for (index, ((cavity, message), change)) in slots.enumerate() {
        let (matrix, mut total) = (layout.matrix(first + index).as_chunks::<L>().0, [0.0; L]);
        for (part, fresh) in fresh.iter_mut().enumerate() {
            // Even and odd rows are added apart, since one chain of additions would leave the processor waiting.
            let (mut even, mut odd) = ([0.0; L], [0.0; L]);
            for (rows, &[upper, lower]) in matrix.chunks_exact(2 * parts).zip(cavity.as_chunks().0) {
                even = each(even, rows[part], |sum, entry| join(sum, entry * upper));
                odd = each(odd, rows[parts + part], |sum, entry| join(sum, entry * lower));
            }
            if layout.states % 2 == 1 {
                let last = layout.states - 1;
                even = each(even, matrix[last * parts + part], |sum, entry| join(sum, entry * cavity[last]));
            }
            let sums = each(even, odd, &join);
            (*fresh, total) = (sums, each(total, sums, |a, b| a + b));
        }
        let (scale, mut most) = (1.0 / across(total, |a, b| a + b), [0.0; L]);
        for (old, fresh) in message.iter_mut().zip(&*fresh) {
            most = each(most, each(*fresh, *old, |fresh, old| (fresh * scale - old).abs()), larger);
            *old = each(*fresh, *old, |fresh, old| (1.0 - damping) * (fresh * scale) + damping * old);
        }
        *change = across(most, larger);
    }
}

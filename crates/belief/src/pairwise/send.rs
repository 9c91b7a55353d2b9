//! An edge's half of an update: from a cavity to a message.

use paceline_runtime::vectorised;

use super::Layout;
use super::lanes::{Scratch, across, each, larger, room};

/// The messages of several states that are made together.
const BATCH: usize = 16;

/// How a message is made from a cavity.
#[derive(Clone, Copy)]
pub struct Step {
    pub maximise: bool,
    pub damping: f32,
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
            let (outputs, fresh) = ((messages, &mut *changes), room(&mut scratch.spread, BATCH * layout.width));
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
            let edge_matrices = &matrices[first..first + cavities.len()];
            send_ratios(|index| edge_matrices[index], cavities, outputs, damping, join);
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
        4 => send_vectors::<4>((layout, 1), first, cavities, outputs, damping, fresh, join),
        8 => send_vectors::<8>((layout, 1), first, cavities, outputs, damping, fresh, join),
        16 => send_vectors::<16>((layout, 1), first, cavities, outputs, damping, fresh, join),
        width => send_vectors::<16>((layout, width / 16), first, cavities, outputs, damping, fresh, join),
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

/// Adding up a message, dividing by the sum and finding the greatest change are each one long chain of dependent steps. So
/// a batch of messages goes through one step at a time, and the processor overlaps their chains.
#[inline(always)]
fn send_vectors<const L: usize>(
    (layout, parts): (&Layout, usize),
    first: usize,
    cavities: &[f32],
    (messages, changes): (&mut [f32], &mut [f32]),
    damping: f32,
    fresh: &mut [f32],
    join: impl Fn(f32, f32) -> f32,
) {
    let (width, fresh) = (L * parts, fresh.as_chunks_mut::<L>().0);
    let batches = cavities
        .chunks(BATCH * width)
        .zip(messages.as_chunks_mut::<L>().0.chunks_mut(BATCH * parts))
        .zip(changes.chunks_mut(BATCH));
    for (batch, ((cavities, messages), changes)) in batches.enumerate() {
        for (index, (cavity, fresh)) in cavities.chunks_exact(width).zip(fresh.chunks_exact_mut(parts)).enumerate() {
            let matrix = layout.matrix(first + batch * BATCH + index).as_chunks::<L>().0;
            for (part, fresh) in fresh.iter_mut().enumerate() {
                // Even and odd rows are added apart, which halves the chain of additions.
                let (mut even, mut odd) = ([0.0; L], [0.0; L]);
                for (rows, &[upper, lower]) in matrix.chunks_exact(2 * parts).zip(cavity.as_chunks().0) {
                    even = each(even, rows[part], |sum, entry| join(sum, entry * upper));
                    odd = each(odd, rows[parts + part], |sum, entry| join(sum, entry * lower));
                }
                if layout.states % 2 == 1 {
                    let last = layout.states - 1;
                    even = each(even, matrix[last * parts + part], |sum, entry| join(sum, entry * cavity[last]));
                }
                *fresh = each(even, odd, &join);
            }
        }
        let mut scales = [1.0; BATCH];
        for (total, fresh) in scales[..changes.len()].iter_mut().zip(fresh.chunks_exact(parts)) {
            let mut lanes = fresh[0];
            for part in &fresh[1..] {
                lanes = each(lanes, *part, |a, b| a + b);
            }
            *total = across(lanes, |a, b| a + b);
        }
        scales = each([1.0; BATCH], scales, |one, total| one / total);
        for (index, (message, change)) in messages.chunks_exact_mut(parts).zip(changes).enumerate() {
            let (scale, mut most) = (scales[index], [0; L]);
            for (old, fresh) in message.iter_mut().zip(&fresh[index * parts..]) {
                for lane in 0..L {
                    let fresh = fresh[lane] * scale;
                    most[lane] = most[lane].max((fresh - old[lane]).abs().to_bits());
                    old[lane] = (1.0 - damping) * fresh + damping * old[lane];
                }
            }
            *change = f32::from_bits(most.into_iter().fold(0, u32::max));
        }
    }
}

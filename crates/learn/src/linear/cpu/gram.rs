//! The Gram matrix of a block of rows.

use crate::linear::{PANEL, RowBlock};

type Panel = [[f64; PANEL]];

#[inline(always)]
pub fn add(block: &RowBlock, gram: &mut [f64]) {
    let width = block.panels() * PANEL;
    for left in 0..block.panels() {
        let lines = &mut gram[left * PANEL * width..][..PANEL * width];
        for right in (0..=left).step_by(2) {
            if right < left {
                store(products(block.panel(left), [block.panel(right), block.panel(right + 1)]), lines, right);
            } else {
                store(products(block.panel(left), [block.panel(right)]), lines, right);
            }
        }
    }
}

/// The dot products of one panel's columns with those of `N` others. With two, the sums fill half of the vector
/// registers, and each value loaded is used several times.
#[inline(always)]
fn products<const N: usize>(left: &Panel, rights: [&Panel; N]) -> [[[f64; PANEL]; N]; PANEL] {
    let rights = rights.map(|right| &right[..left.len()]);
    let mut sums = [[[0.0; PANEL]; N]; PANEL];
    for (row, left) in left.iter().enumerate() {
        for i in 0..PANEL {
            for (sums, right) in sums[i].iter_mut().zip(rights) {
                *sums = std::array::from_fn(|j| sums[j] + left[i] * right[row][j]);
            }
        }
    }
    sums
}

#[inline(always)]
fn store<const N: usize>(sums: [[[f64; PANEL]; N]; PANEL], lines: &mut [f64], first_panel: usize) {
    for (line, sums) in lines.chunks_exact_mut(lines.len() / PANEL).zip(&sums) {
        line[first_panel * PANEL..].iter_mut().zip(sums.as_flattened()).for_each(|(total, sum)| *total += sum);
    }
}

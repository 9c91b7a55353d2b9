//! The gradients of ranking on a card. Only the rows of queries that several ranks share come to the host.

use bytemuck::{Pod, Zeroable};
use paceline_learn::Result;
use paceline_learn::ranking::{Lists, Ranker, Span};
use paceline_learn::trees::device::Sampling;

use super::Device;
use super::sorting::{Sorting, query_shape};
use crate::transfer::Mirror;
use crate::{Arg, Buffer, Kernel, sources};

/// As in `ranking.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct KernelLists {
    spans: u64,
    members: u64,
    gains: u64,
    discounts: u64,
    queries: u64,
    rows: u64,
}

/// A rank's [`Lists`] on a card, with their derivatives.
pub struct Ranking {
    spans: Buffer<Span>,
    members: Buffer<u32>,
    gains: Buffer<f32>,
    discounts: Buffer<f32>,
    lent: Buffer<u32>,
    slots: Buffer<u32>,
    by_slot: Buffer<[f32; 2]>,
    sorting: Sorting,
    places: Buffer<[f32; 4]>,
    /// The scores that are lent or borrowed, and the borrowed rows' derivatives.
    scores: Mirror<f64>,
    answers: Mirror<[f32; 2]>,
    lambdas: Kernel,
}

impl Ranking {
    /// About the card's memory that a row takes.
    pub const BYTES_OF_ROW: usize = 64;

    /// Where each row's slot is, and each slot's derivatives.
    pub fn addresses(&self) -> [u64; 2] {
        [self.slots.address(0), self.by_slot.address(0)]
    }
}

const PREPARED: &str = "the caller prepares a ranker first";

impl Ranker for Device<'_> {
    fn prepare(&mut self, lists: Lists) -> Result<()> {
        let (gpu, module) = (self.gpu, self.gpu.module(&sources::JUDGING)?);
        self.gradients.ranking = Some(Ranking {
            spans: gpu.upload(&lists.spans)?,
            members: gpu.upload(&lists.members)?,
            gains: gpu.upload(&lists.gains)?,
            discounts: gpu.upload(&lists.discounts)?,
            lent: gpu.upload(&lists.lent)?,
            slots: gpu.upload(&lists.slots)?,
            by_slot: gpu.zeros(lists.slot_count())?,
            sorting: Sorting::new(gpu, &module, lists.members.len())?,
            places: gpu.alloc(lists.members.len())?,
            scores: Mirror::new(gpu, lists.lent.len())?,
            answers: Mirror::new(gpu, lists.slots.len() - self.rows)?,
            lambdas: module.kernel("lambdas")?,
        });
        Ok(())
    }

    fn begin_round(&mut self) -> Result<Vec<f64>> {
        let ranking = self.gradients.ranking.as_mut().expect(PREPARED);
        let (lent, scores) = ((ranking.lent.arg(), ranking.lent.len()), self.gradients.scores.arg());
        Ok(pick(self.gpu, &self.gradients.pick_scores, lent, scores, &mut ranking.scores)?)
    }

    fn derive(&mut self, borrowed: &[f64], sampling: Sampling) -> Result<Vec<[f32; 2]>> {
        let ranking = self.gradients.ranking.as_mut().expect(PREPARED);
        if !borrowed.is_empty() {
            ranking.scores.send(borrowed.len(), |scores| scores.copy_from_slice(borrowed))?;
        }
        let lists = KernelLists {
            spans: ranking.spans.address(0),
            members: ranking.members.address(0),
            gains: ranking.gains.address(0),
            discounts: ranking.discounts.address(0),
            queries: ranking.spans.len() as u64,
            rows: self.rows as u64,
        };
        let stream = sampling.stream.key();
        let arguments = [
            Arg::value(&lists),
            ranking.sorting.arg(),
            Arg::value(&stream),
            Arg::value(&sampling.least),
            self.gradients.scores.arg(),
            ranking.scores.card.arg(),
            ranking.places.arg(),
            ranking.by_slot.arg(),
        ];
        ranking.lambdas.launch(query_shape(self.gpu, ranking.spans.len(), ranking.members.len()), &arguments)?;
        let slots = (ranking.slots.at(self.rows), borrowed.len());
        Ok(pick(self.gpu, &self.gradients.pick_scores, slots, ranking.by_slot.arg(), &mut ranking.answers)?)
    }

    fn accept(&mut self, answers: &[[f32; 2]]) -> Result<()> {
        let ranking = self.gradients.ranking.as_ref().expect(PREPARED);
        Ok(ranking.by_slot.upload(ranking.members.len(), answers)?)
    }
}

/// Fetches the values, of 8 bytes each, at `count` places. It does not wait for none.
fn pick<T: Pod>(
    gpu: &crate::Gpu,
    kernel: &Kernel,
    (places, count): (Arg<'_>, usize),
    values: Arg<'_>,
    through: &mut Mirror<T>,
) -> crate::Result<Vec<T>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let sizes = [count as u64, 0];
    let arguments = [Arg::value(&sizes[0]), Arg::value(&sizes[1]), places, values, through.card.arg()];
    kernel.launch(gpu.elementwise(count), &arguments)?;
    Ok(through.fetch(0..count)?.to_vec())
}

//! The seam through which a cluster plugs into every algorithm.

use crate::{Error, Result};

/// Up to this many values, sending all of them to every rank is quicker than two rounds of shares.
const FEW_VALUES: usize = 4096;

/// How an all-reduce combines the ranks' values. Both ways are exact, so the order of the ranks cannot show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reduce {
    /// The sum. The caller bounds its values so that it fits.
    Sum,
    /// The largest.
    Max,
}

impl Reduce {
    fn fold_others(self, values: &mut [i64], messages: &[Vec<u8>], this_rank: usize) -> Result<()> {
        for (from, theirs) in messages.iter().enumerate().filter(|(from, _)| *from != this_rank) {
            check_length(size_of_val(values), theirs, from)?;
            let pairs = values.iter_mut().zip(theirs.chunks_exact(8).map(bytemuck::pod_read_unaligned::<i64>));
            match self {
                Self::Sum => pairs.for_each(|(value, other)| *value += other),
                Self::Max => pairs.for_each(|(value, other)| *value = other.max(*value)),
            }
        }
        Ok(())
    }
}

fn check_length(bytes: usize, theirs: &[u8], from: usize) -> Result<()> {
    match theirs.len() == bytes {
        true => Ok(()),
        false => Err(Error::Exchange(format!("rank {from} reduced another number of values"))),
    }
}

/// The exchanges between the ranks of one job. Every rank makes the same calls in the same order.
///
/// An engine has to supply only the all-to-all. One with quicker ways to reduce and gather supplies those too.
pub trait Collective: Sync {
    /// This rank's number, from 0.
    fn rank(&self) -> usize;

    /// The number of ranks.
    fn ranks(&self) -> usize;

    /// This rank's number among those that share its host's cards.
    fn local_rank(&self) -> usize {
        self.rank()
    }

    /// Replaces each value with its combination over all ranks.
    ///
    /// Unless the values are few, each rank combines one share of them, so that none receives more than twice their size.
    fn all_reduce(&self, values: &mut [i64], how: Reduce) -> Result<()> {
        let (rank, ranks, len) = (self.rank(), self.ranks(), values.len());
        if ranks <= 2 || len <= FEW_VALUES {
            let gathered = self.all_gather(bytemuck::cast_slice(values))?;
            return how.fold_others(values, &gathered, rank);
        }
        let share = |rank: usize| len * rank / ranks..len * (rank + 1) / ranks;
        let dealt =
            self.all_to_all((0..ranks).map(|to| bytemuck::cast_slice(&values[share(to)]).to_vec()).collect())?;
        how.fold_others(&mut values[share(rank)], &dealt, rank)?;
        for (from, theirs) in self.all_gather(bytemuck::cast_slice(&values[share(rank)]))?.iter().enumerate() {
            let place: &mut [u8] = bytemuck::cast_slice_mut(&mut values[share(from)]);
            check_length(place.len(), theirs, from)?;
            place.copy_from_slice(theirs);
        }
        Ok(())
    }

    /// Every rank's message, in rank order. Their lengths may differ.
    fn all_gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.all_to_all(vec![message.to_vec(); self.ranks()])
    }

    /// Sends `messages[r]` to rank `r`, and returns what each rank sent here, in rank order.
    fn all_to_all(&self, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>>;

    /// Makes every rank's current or next exchange fail with this message.
    fn abort(&self, message: &str);
}

/// The collective of a job with one rank.
#[derive(Debug, Clone, Copy)]
pub struct Alone;

impl Collective for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn ranks(&self) -> usize {
        1
    }

    fn all_reduce(&self, _: &mut [i64], _: Reduce) -> Result<()> {
        Ok(())
    }

    fn all_to_all(&self, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        Ok(messages)
    }

    fn abort(&self, _: &str) {}
}

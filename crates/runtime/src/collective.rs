//! The seam through which a cluster plugs into every algorithm.

use crate::Result;

/// How an all-reduce combines the ranks' values. Both ways are exact, so the order of the ranks cannot show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reduce {
    /// The sum. The caller bounds its values so that it fits.
    Sum,
    /// The largest.
    Max,
}

/// The exchanges between the ranks of one job. Every rank makes the same calls in the same order.
pub trait Collective: Sync {
    /// This rank's number, from 0.
    fn rank(&self) -> usize;

    /// The number of ranks.
    fn ranks(&self) -> usize;

    /// Returns once every rank has called it. The time spent here is traced as waiting, not as exchanging.
    fn barrier(&self) -> Result<()>;

    /// Replaces each value with its combination over all ranks.
    fn all_reduce(&self, values: &mut [i64], how: Reduce) -> Result<()>;

    /// Every rank's message, in rank order. Their lengths may differ.
    fn all_gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>>;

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

    fn barrier(&self) -> Result<()> {
        Ok(())
    }

    fn all_reduce(&self, _: &mut [i64], _: Reduce) -> Result<()> {
        Ok(())
    }

    fn all_gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>> {
        Ok(vec![message.to_vec()])
    }

    fn all_to_all(&self, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        Ok(messages)
    }

    fn abort(&self, _: &str) {}
}

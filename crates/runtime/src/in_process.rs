//! Ranks that are threads of one process: for several cards in one host, and for testing the cluster seam.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::{Collective, Error, Result};

/// One rank of [`run_ranks`].
pub struct InProcess<'a> {
    rank: usize,
    ranks: usize,
    post: &'a (Mutex<Mail>, Condvar),
}

struct Mail {
    /// The queue from rank `a` to rank `b` is at `a * ranks + b`.
    queues: Vec<VecDeque<Vec<u8>>>,
    finished: Vec<bool>,
    /// The first rank to fail, and its message.
    failure: Option<(usize, String)>,
}

/// Runs `job` on `ranks` threads and returns their results in rank order.
///
/// When one fails the others are stopped, and the error is that of the rank that failed first.
pub fn run_ranks<T: Send, E: Send + Display>(
    ranks: usize,
    job: impl Fn(&dyn Collective) -> std::result::Result<T, E> + Sync,
) -> std::result::Result<Vec<T>, E> {
    let mail = Mail { queues: vec![VecDeque::new(); ranks * ranks], finished: vec![false; ranks], failure: None };
    let post = (Mutex::new(mail), Condvar::new());
    let run = |rank| {
        let collective = InProcess { rank, ranks, post: &post };
        job(&collective).inspect_err(|error| collective.abort(&error.to_string()))
    };
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..ranks).map(|rank| scope.spawn(move || run(rank))).collect();
        threads.into_iter().map(|t| t.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    if let Some((rank, _)) = post.0.into_inner().unwrap_or_else(PoisonError::into_inner).failure
        && results[rank].is_err()
    {
        results.swap(0, rank);
    }
    results.into_iter().collect()
}

impl InProcess<'_> {
    fn mail(&self) -> MutexGuard<'_, Mail> {
        self.post.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for InProcess<'_> {
    /// A rank that returns early or panics must not leave the others waiting.
    fn drop(&mut self) {
        self.mail().finished[self.rank] = true;
        self.post.1.notify_all();
    }
}

impl Collective for InProcess<'_> {
    fn rank(&self) -> usize {
        self.rank
    }

    fn ranks(&self) -> usize {
        self.ranks
    }

    fn all_to_all(&self, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        assert_eq!(messages.len(), self.ranks, "one message for each rank");
        let mut mail = self.mail();
        for (to, message) in messages.into_iter().enumerate() {
            mail.queues[self.rank * self.ranks + to].push_back(message);
        }
        self.post.1.notify_all();
        let mut received = Vec::with_capacity(self.ranks);
        while received.len() < self.ranks {
            let from = received.len();
            if let Some(message) = mail.queues[from * self.ranks + self.rank].pop_front() {
                received.push(message);
            } else if let Some((rank, message)) = mail.failure.clone() {
                return Err(Error::Aborted { rank, message });
            } else if mail.finished[from] {
                return Err(Error::Exchange(format!("rank {from} left the job")));
            } else {
                mail = self.post.1.wait(mail).unwrap_or_else(PoisonError::into_inner);
            }
        }
        Ok(received)
    }

    fn abort(&self, message: &str) {
        self.mail().failure.get_or_insert_with(|| (self.rank, message.to_owned()));
        self.post.1.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Reduce;

    #[test]
    fn exchanges_reach_every_rank() {
        let results = run_ranks(3, |ranks| {
            let me = ranks.rank();
            let (mut sum, mut max) = ([me as i64, 1 << 40], [-(me as i64), me as i64]);
            ranks.all_reduce(&mut sum, Reduce::Sum)?;
            ranks.all_reduce(&mut max, Reduce::Max)?;
            let gathered = ranks.all_gather(&vec![7; me])?;
            let dealt = ranks.all_to_all((0..3).map(|to| vec![10 * me as u8 + to]).collect())?;
            Ok::<_, Error>((sum, max, gathered, dealt.concat()))
        });
        for (rank, (sum, max, gathered, dealt)) in (0u8..).zip(results.unwrap()) {
            assert_eq!((sum, max), ([3, 3 << 40], [0, 2]));
            assert_eq!(gathered, [vec![], vec![7], vec![7, 7]]);
            assert_eq!(dealt, [rank, 10 + rank, 20 + rank]);
        }
    }

    #[test]
    fn a_long_message_is_reduced_in_shares() {
        let results = run_ranks(3, |ranks| {
            let mut values: Vec<i64> = (0..10_001).map(|at| at * (ranks.rank() as i64 + 1)).collect();
            ranks.all_reduce(&mut values, Reduce::Sum).map(|()| values)
        });
        assert!(results.unwrap().iter().all(|values| values.iter().copied().eq((0..10_001).map(|at| 6 * at))));
    }

    #[test]
    fn a_failing_rank_stops_the_others_with_its_own_message() {
        let result = run_ranks(3, |ranks| match ranks.rank() {
            2 => Err("trips.parquet is truncated".to_owned()),
            _ => ranks.all_gather(&[]).map(drop).map_err(|error| {
                assert_eq!(error.to_string(), "rank 2: trips.parquet is truncated");
                error.to_string()
            }),
        });
        assert_eq!(result.unwrap_err(), "trips.parquet is truncated");
    }

    #[test]
    fn a_rank_that_leaves_early_is_named() {
        let result = run_ranks(2, |ranks| if ranks.rank() == 1 { Ok(()) } else { ranks.all_gather(&[]).map(drop) });
        assert!(result.unwrap_err().to_string().contains("rank 1 left"));
    }
}

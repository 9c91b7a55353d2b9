//! What one part of a scan leaves for the next, which starts within the same row group or record batch.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{ipc, parquet};

/// A file, by the address of its footer, and a row in it.
pub(super) type Position = (usize, u64);

#[derive(Default)]
pub(crate) struct Bookmarks {
    /// Decoders in the middle of a row group. The part that starts there carries on with one, and is spared decompressing
    /// the dictionaries and the current pages again.
    pub(super) decoders: Marks<parquet::Readers>,
    /// Record batches that several parts lie in.
    pub(super) batches: Marks<ipc::SharedBatch>,
}

/// Each holds something of every column, so no more are kept than there are threads.
pub(super) struct Marks<T>(Mutex<VecDeque<(Position, T)>>);

impl<T> Default for Marks<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Marks<T> {
    pub(super) fn take(&self, position: Position) -> Option<T> {
        take(&mut self.lock(), position)
    }

    pub(super) fn leave(&self, position: Position, mark: T) {
        leave(&mut self.lock(), position, mark);
    }

    /// The one at this position, which stays for others too.
    pub(super) fn share(&self, position: Position) -> T
    where
        T: Clone + Default,
    {
        let mut marks = self.lock();
        let mark = take(&mut marks, position).unwrap_or_default();
        leave(&mut marks, position, mark.clone());
        mark
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<(Position, T)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn take<T>(marks: &mut VecDeque<(Position, T)>, position: Position) -> Option<T> {
    let index = marks.iter().position(|(at, _)| *at == position)?;
    marks.remove(index).map(|(_, mark)| mark)
}

fn leave<T>(marks: &mut VecDeque<(Position, T)>, position: Position, mark: T) {
    let most = if rayon::current_thread_index().is_some() { rayon::current_num_threads() } else { 1 };
    if marks.len() >= most {
        marks.pop_front();
    }
    marks.push_back((position, mark));
}

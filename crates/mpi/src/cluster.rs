//! A process's place among MPI's ranks.
//!
//! MPI cannot interrupt a collective, so every exchange starts with a roll call, which a failed rank attends too. There
//! the ranks either agree on the exchange, which then cannot block for long, or all learn of the failure.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use mpi::collective::SystemOperation;
use mpi::datatype::{Partition, PartitionMut};
use mpi::environment::{Threading, Universe};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use paceline_runtime::{Cancel, Collective, Error, Reduce, Result, available_threads};

use crate::cores;

/// A rank polls this long for the others before it starts to sleep between looks.
const EAGER: Duration = Duration::from_millis(2);
/// How long a failed rank waits to tell the others in good order, before it has the launcher end them.
const PATIENCE: Duration = Duration::from_secs(4);
/// The same after a signal. A launcher that has lost a rank allows a second, in which a checkpoint has to be saved.
const PATIENCE_WHEN_SIGNALLED: Duration = Duration::from_millis(200);
/// The most bytes from one rank to another in one call. MPI counts in 32 bits.
const PIECE_BYTES: usize = 4 << 20;

/// This process as a rank.
pub struct Cluster {
    universe: Universe,
    ranks: Arc<Ranks>,
    threads: usize,
    launch_seconds: f64,
}

struct Ranks {
    rank: usize,
    count: usize,
    local_rank: usize,
    cancel: Cancel,
    /// Held through each exchange, since MPI was promised one thread at a time.
    state: Mutex<State>,
}

enum State {
    Running,
    /// Every rank knows why the job ended.
    Stopped(Error),
    /// This rank gave up waiting for the others.
    Lost,
}

/// What a rank comes to a roll call for.
#[derive(Clone, Copy)]
enum Errand<'a> {
    Reduce(Reduce),
    Gather,
    Deal,
    Leave,
    Fail(&'a str),
}

impl Cluster {
    /// Starts MPI if a launcher has started several ranks. `cancel` ends any wait for the others.
    pub fn join(cancel: Cancel) -> std::result::Result<Option<Self>, String> {
        let Some(launched) = crate::Launch::of_process() else { return Ok(None) };
        let started = Instant::now();
        cores::undo_default_binding();
        let universe = match mpi::initialize_with_threading(Threading::Serialized) {
            Some((universe, granted)) if granted >= Threading::Serialized => universe,
            _ => return Err("this MPI library does not allow calls from threads (MPI_THREAD_SERIALIZED)".into()),
        };
        let world = universe.world();
        let (rank, count) = (world.rank() as usize, world.size() as usize);
        if launched.ranks.is_some_and(|ranks| ranks != count) || launched.rank >= count {
            let launched = launched.ranks.map_or(format!("at least {}", launched.rank + 1), |ranks| ranks.to_string());
            return Err(format!(
                "the launcher started {launched} ranks, but MPI joined only {count}; use the mpirun of the library that \
                 Paceline was built with, or `srun --mpi=pmix`. {}",
                crate::INDEPENDENT
            ));
        }
        if count == 1 {
            return Ok(None);
        }
        let host = world.split_shared(world.rank());
        let (local_rank, mut masks) = (host.rank() as usize, vec![cores::Mask::default(); host.size() as usize]);
        host.all_gather_into(&cores::mask()[..], masks.as_flattened_mut());
        let threads = cores::share(available_threads(), &masks, local_rank);
        let ranks = Arc::new(Ranks { rank, count, local_rank, cancel, state: Mutex::new(State::Running) });
        Ok(Some(Self { universe, ranks, threads, launch_seconds: started.elapsed().as_secs_f64() }))
    }

    /// The exchanges.
    pub fn collective(&self) -> Arc<dyn Collective + Send> {
        self.ranks.clone()
    }

    /// This rank's share of its host's CPUs.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// What MPI took to start.
    pub fn launch_seconds(&self) -> f64 {
        self.launch_seconds
    }

    /// The seconds of an all-reduce on the first rank, for doubling numbers of ranks and a range of sizes in bytes.
    pub fn time_reductions(&self) -> Result<Vec<(usize, u64, f64)>> {
        let (count, mut timings) = (self.ranks.count, Vec::new());
        for ranks in std::iter::successors(Some(2), |&ranks| (ranks < count).then(|| count.min(2 * ranks))) {
            // The ranks that sit out sleep here, instead of spinning in MPI on the others' cores.
            let _turn = self.ranks.roll_call(Errand::Gather, 0)?;
            timings.extend(crate::timing::reductions(&self.universe.world(), ranks));
        }
        Ok(timings)
    }

    /// Ends this rank's part, after its `failure` if it had one, and says whether the process should exit as failed.
    ///
    /// `announce` is called on one rank only, where that can be arranged: the first, which has heard of any other's
    /// failure. The others exit cleanly, or the launcher might end it before it has spoken.
    pub fn leave(self, failure: Option<&str>, announce: impl FnOnce(&str)) -> bool {
        let Self { universe, ranks, .. } = self;
        let parting = ranks.roll_call(failure.map_or(Errand::Leave, Errand::Fail), 0).map(drop);
        let is_lost = matches!(*ranks.state(), State::Lost);
        let message = failure.map(str::to_owned).or(parting.err().map(|error| error.to_string()));
        let is_signalled = ranks.cancel.is_cancelled();
        match &message {
            Some(message) if ranks.rank == 0 => announce(message),
            Some(message) if is_lost && !is_signalled => announce(&format!("rank {}: {message}", ranks.rank)),
            _ => {}
        }
        if is_lost && !is_signalled {
            universe.world().abort(1);
        } else if is_lost {
            // Finalising would wait for the ranks that are gone.
            std::mem::forget(universe);
        }
        message.is_some() && (ranks.rank == 0 || is_lost)
    }
}

impl Ranks {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for every rank. If all have come for the same errand, gives the right to call MPI and the largest `size`.
    fn roll_call(&self, errand: Errand<'_>, size: usize) -> Result<(MutexGuard<'_, State>, usize)> {
        let (mut state, world) = (self.state(), SimpleCommunicator::world());
        match &*state {
            State::Running => {}
            State::Stopped(error) => return Err(error.clone()),
            State::Lost => return Err(Error::Cancelled),
        }
        let (code, failure) = match errand {
            Errand::Reduce(how) => (4 + 2 * size as i64 + i64::from(how == Reduce::Max), None),
            Errand::Gather => (3, None),
            Errand::Deal => (2, None),
            Errand::Leave => (1, None),
            Errand::Fail(message) => (0, Some(message)),
        };
        if !self.meet(&world, failure.is_some()) {
            *state = State::Lost;
            return Err(Error::Cancelled);
        }
        let lowest_failed = if failure.is_some() { (self.count - self.rank) as i64 } else { 0 };
        let mut most = [0i64; 4];
        world.all_reduce_into(&[lowest_failed, code, -code, size as i64][..], &mut most[..], SystemOperation::max());
        let error = if most[0] > 0 {
            let rank = self.count - most[0] as usize;
            let (teller, mut message) = (world.process_at_rank(rank as i32), allocated(failure.unwrap_or("").into()));
            let mut length = message.len();
            teller.broadcast_into(&mut length);
            message.resize(length, 0);
            teller.broadcast_into(&mut message[..]);
            Error::Aborted { rank, message: String::from_utf8_lossy(&message).into() }
        } else if most[1] != -most[2] {
            Error::Exchange("the ranks have reached different steps; give all the same data and options".into())
        } else {
            return Ok((state, most[3] as usize));
        };
        *state = State::Stopped(error.clone());
        Err(error)
    }

    /// A barrier that a signal, or a failed rank's patience, can end. Says whether all came.
    fn meet(&self, world: &SimpleCommunicator, has_failed: bool) -> bool {
        let (arrived, mut request) = (Instant::now(), world.immediate_barrier());
        let mut deadline = has_failed.then(|| arrived + PATIENCE);
        loop {
            let Err(pending) = request.test() else { return true };
            let (now, waited) = (Instant::now(), arrived.elapsed());
            if self.cancel.is_cancelled() {
                deadline = deadline.into_iter().chain([now + PATIENCE_WHEN_SIGNALLED]).min();
            }
            if deadline.is_some_and(|deadline| now > deadline) {
                // A barrier cannot be cancelled. It has no buffer, and the process is about to end.
                std::mem::forget(pending);
                return false;
            }
            request = pending;
            if waited < EAGER { std::thread::yield_now() } else { std::thread::sleep(EAGER.min(waited / 32)) }
        }
    }

    /// Moves messages of at most `longest` bytes a piece at a time. `exchange` is given the place of the piece in every
    /// message, and fills a buffer with those that arrive, whose whole lengths are `lengths`.
    fn in_pieces(
        &self,
        (lengths, longest): (&[usize], usize),
        exchange: impl Fn(&dyn Fn(&[u8]) -> &[u8], &mut PartitionMut<'_, [u8], &[i32], &[i32]>),
    ) -> Vec<Vec<u8>> {
        let step = PIECE_BYTES.min(i32::MAX as usize / self.count);
        let mut received: Vec<Vec<u8>> = lengths.iter().map(|&length| Vec::with_capacity(length)).collect();
        for start in (0..longest).step_by(step) {
            let piece = |length: usize| start.min(length)..length.min(start + step);
            let (counts, offsets) = layout(lengths.iter().map(|&length| piece(length).len()));
            let mut buffer = allocated(vec![0; counts.iter().sum::<i32>() as usize]);
            exchange(
                &|message| &message[piece(message.len())],
                &mut PartitionMut::new(&mut buffer[..], &counts[..], &offsets[..]),
            );
            for ((message, &count), &offset) in received.iter_mut().zip(&counts).zip(&offsets) {
                message.extend_from_slice(&buffer[offset as usize..][..count as usize]);
            }
        }
        received
    }
}

/// An empty vector's address is 1, which Open MPI takes for `MPI_IN_PLACE`.
fn allocated(mut buffer: Vec<u8>) -> Vec<u8> {
    buffer.reserve(usize::from(buffer.is_empty()));
    buffer
}

/// The counts and offsets of pieces laid end to end.
fn layout(lengths: impl Iterator<Item = usize>) -> (Vec<i32>, Vec<i32>) {
    lengths.scan(0, |next, length| Some((length as i32, std::mem::replace(next, *next + length as i32)))).unzip()
}

impl Collective for Ranks {
    fn rank(&self) -> usize {
        self.rank
    }

    fn ranks(&self) -> usize {
        self.count
    }

    fn local_rank(&self) -> usize {
        self.local_rank
    }

    fn all_reduce(&self, values: &mut [i64], how: Reduce) -> Result<()> {
        let _turn = self.roll_call(Errand::Reduce(how), values.len())?;
        let operation = if how == Reduce::Sum { SystemOperation::sum() } else { SystemOperation::max() };
        for piece in values.chunks_mut(PIECE_BYTES / 8) {
            let local = piece.to_vec();
            SimpleCommunicator::world().all_reduce_into(&local[..], piece, operation);
        }
        Ok(())
    }

    fn all_gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>> {
        let (_turn, longest) = self.roll_call(Errand::Gather, message.len())?;
        let (world, mut lengths) = (SimpleCommunicator::world(), vec![0usize; self.count]);
        world.all_gather_into(&message.len(), &mut lengths[..]);
        Ok(self.in_pieces((&lengths, longest), |piece, into| {
            world.all_gather_varcount_into(&allocated(piece(message).to_vec())[..], into)
        }))
    }

    fn all_to_all(&self, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        let sent: Vec<usize> = messages.iter().map(Vec::len).collect();
        let (_turn, longest) = self.roll_call(Errand::Deal, sent.iter().copied().max().unwrap_or(0))?;
        let (world, mut lengths) = (SimpleCommunicator::world(), vec![0usize; self.count]);
        world.all_to_all_into(&sent[..], &mut lengths[..]);
        Ok(self.in_pieces((&lengths, longest), |piece, into| {
            let pieces: Vec<&[u8]> = messages.iter().map(|message| piece(message)).collect();
            let (counts, offsets) = layout(pieces.iter().map(|piece| piece.len()));
            world.all_to_all_varcount_into(&Partition::new(&allocated(pieces.concat())[..], counts, offsets), into);
        }))
    }

    fn abort(&self, message: &str) {
        drop(self.roll_call(Errand::Fail(message), 0));
    }
}

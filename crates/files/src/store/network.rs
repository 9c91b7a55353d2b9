//! The threads that requests run on, and the file that keeps what they bring. Both end with the last input that uses them.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use futures_util::{FutureExt, Stream, StreamExt};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;

use super::failure::Failure;
use crate::Bytes;

/// How many announced ranges are fetched at a time. One that a reader is waiting for does not queue.
const REQUESTS: usize = 16;
/// They only decrypt and copy.
const MOST_THREADS: usize = 4;

pub(super) struct Network {
    /// Taken when it is dropped.
    runtime: Option<Runtime>,
    handle: Handle,
    turns: Arc<Semaphore>,
    pub(super) spool: Arc<Spool>,
}

impl Network {
    pub(super) fn start() -> Result<Self, Failure> {
        // It fails only where the program has chosen a provider already, which serves as well.
        #[allow(deprecated, reason = "the provider that has post-quantum exchanges takes minutes to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS));
        let runtime =
            Builder::new_multi_thread().worker_threads(threads).thread_name("paceline-net").enable_all().build();
        let runtime = runtime.map_err(|cause| Failure::new(cause.kind(), format!("cannot start a thread: {cause}")))?;
        let (handle, turns) = (runtime.handle().clone(), Arc::new(Semaphore::new(REQUESTS)));
        Ok(Self { runtime: Some(runtime), handle, turns, spool: Spool::new()? })
    }

    /// Runs a request to its end. The caller may be inside another runtime, so this one is not entered.
    pub(super) fn wait<T: Send + 'static>(
        &self,
        request: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Result<T, Failure> {
        let (sender, receiver) = mpsc::sync_channel(1);
        self.spawn(async move { drop(sender.send(guarded(request).await)) });
        receiver.recv().expect("the runtime lives as long as `self`")
    }

    /// A task must not hold the network, or it would keep itself alive.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.handle.spawn(task.boxed());
    }

    /// The same, after those that were queued before it.
    pub(super) fn queue(&self, task: impl Future<Output = ()> + Send + 'static) {
        let turns = self.turns.clone();
        self.spawn(async move {
            let _turn = turns.acquire().await;
            task.await;
        });
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// The library panics on a setting that cannot go into a request, and nobody may be left waiting for the answer.
pub(super) async fn guarded<T>(request: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let problem = "no request can be made from the URL, endpoint and credentials; look for stray characters in them";
    AssertUnwindSafe(request)
        .catch_unwind()
        .await
        .unwrap_or_else(|_| Err(Failure::new(ErrorKind::InvalidInput, problem)))
}

/// Fetched ranges, end to end. The file has no name, so nothing is left of it however the process ends.
pub(super) struct Spool {
    file: File,
    end: AtomicU64,
}

impl Spool {
    /// Sets aside room for `length` bytes, and says where.
    pub(super) fn reserve(&self, length: u64) -> u64 {
        self.end.fetch_add(length, Ordering::Relaxed)
    }

    /// Writes a body of at most `most` bytes from `start` on, and gives its length.
    pub(super) async fn fill<B: AsRef<[u8]>>(
        &self,
        start: u64,
        most: u64,
        mut body: impl Stream<Item = Result<B, Failure>> + Unpin,
    ) -> Result<u64, Failure> {
        let mut length = 0;
        while let Some(bytes) = body.next().await.transpose()? {
            let bytes = bytes.as_ref();
            if bytes.len() as u64 > most - length {
                return Err(Failure::new(ErrorKind::InvalidData, "the server sent more bytes than were asked for"));
            }
            self.write_at(start + length, bytes).map_err(Failure::of_spool)?;
            length += bytes.len() as u64;
        }
        Ok(length)
    }

    pub(super) fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        Bytes::read_at(&self.file, offset, buffer)
    }

    fn write_at(&self, mut offset: u64, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            #[cfg(unix)]
            let count = std::os::unix::fs::FileExt::write_at(&self.file, bytes, offset)?;
            #[cfg(windows)]
            let count = std::os::windows::fs::FileExt::seek_write(&self.file, bytes, offset)?;
            if count == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
            (offset, bytes) = (offset + count as u64, &bytes[count..]);
        }
        Ok(())
    }

    pub(super) fn new() -> Result<Arc<Self>, Failure> {
        Ok(Arc::new(Self { file: tempfile::tempfile().map_err(Failure::of_spool)?, end: AtomicU64::new(0) }))
    }
}

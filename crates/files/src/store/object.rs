//! One version of one object, fetched in pieces as they are announced or read. No byte is fetched twice.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use futures_util::TryStreamExt;
use object_store::{GetOptions, ObjectMeta};

use super::client::Client;
use super::failure::Failure;
use super::network::{Network, Spool, guarded};
use crate::Bytes;

/// The most that one request asks for, so that a long range comes over several connections.
const PIECE_BYTES: u64 = 8 << 20;
/// An object this small comes whole, since a second request would take longer than its bytes.
const SMALL_BYTES: u64 = 64 << 10;

pub(super) struct Object {
    network: Arc<Network>,
    origin: Arc<Origin>,
    /// By their first byte. They do not overlap.
    pieces: Mutex<BTreeMap<u64, Arc<Piece>>>,
}

/// What a request needs.
struct Origin {
    client: Client,
    meta: ObjectMeta,
    spool: Arc<Spool>,
    /// The first. It is final, so a decoder's complaint about the bytes that it lacked can be traced to it.
    failure: OnceLock<Failure>,
}

struct Piece {
    range: Range<u64>,
    is_started: AtomicBool,
    /// Where it lies in the spool, once it has arrived.
    kept: OnceLock<Result<u64, Failure>>,
}

impl Object {
    pub(super) fn new(network: Arc<Network>, client: Client, meta: ObjectMeta) -> Self {
        let origin = Origin { client, meta, spool: network.spool.clone(), failure: OnceLock::new() };
        Self { network, origin: Arc::new(origin), pieces: Mutex::default() }
    }

    /// One whose bytes are all in a spool of its own.
    pub(super) fn fetched(network: Arc<Network>, client: Client, meta: ObjectMeta, spool: Arc<Spool>) -> Self {
        let whole = Piece { range: 0..meta.size, is_started: AtomicBool::new(true), kept: OnceLock::from(Ok(0)) };
        let origin = Origin { client, meta, spool, failure: OnceLock::new() };
        Self { network, origin: Arc::new(origin), pieces: Mutex::new(BTreeMap::from([(0, Arc::new(whole))])) }
    }

    pub(super) fn size(&self) -> u64 {
        self.origin.meta.size
    }

    /// The same on every rank that sees this version.
    pub(super) fn version_digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        tag(&self.origin.meta).hash(&mut hasher);
        hasher.finish()
    }

    pub(super) fn unless_failed(self: Arc<Self>) -> Result<Arc<Self>, Failure> {
        self.origin.failure.get().cloned().map_or(Ok(self), Err)
    }

    /// Adds pieces for the bytes of `range` that have none, and queues them.
    fn cover(&self, range: Range<u64>) {
        let range = if self.size() <= SMALL_BYTES { 0..self.size() } else { range.start..range.end.min(self.size()) };
        let (mut pieces, mut at) = (self.pieces.lock().unwrap_or_else(PoisonError::into_inner), range.start);
        while at < range.end {
            if let Some(piece) = holding(&pieces, at) {
                at = piece.range.end;
                continue;
            }
            let next = pieces.range(at..).next().map_or(u64::MAX, |(&start, _)| start);
            let end = range.end.min(next).min(at.saturating_add(PIECE_BYTES));
            let piece = Arc::new(Piece { range: at..end, is_started: AtomicBool::new(false), kept: OnceLock::new() });
            self.network.queue(self.origin.clone().fetch(piece.clone()));
            pieces.insert(at, piece);
            at = end;
        }
    }
}

fn holding(pieces: &BTreeMap<u64, Arc<Piece>>, byte: u64) -> Option<Arc<Piece>> {
    pieces.range(..=byte).next_back().map(|(_, piece)| piece).filter(|piece| byte < piece.range.end).cloned()
}

impl Bytes for Object {
    fn size(&self) -> io::Result<u64> {
        Ok(self.size())
    }

    /// It stops at the end of a piece, so a buffered reader does not draw in the bytes that follow an announced range.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        if offset >= self.size() || buffer.is_empty() {
            return Ok(0);
        }
        let piece = loop {
            let found = holding(&self.pieces.lock().unwrap_or_else(PoisonError::into_inner), offset);
            match found {
                Some(piece) => break piece,
                None => self.cover(offset..offset.saturating_add(buffer.len() as u64)),
            }
        };
        if !piece.is_started.load(Ordering::Relaxed) {
            self.network.spawn(self.origin.clone().fetch(piece.clone()));
        }
        let (start, count) = (piece.kept.wait().clone()?, (piece.range.end - offset).min(buffer.len() as u64));
        self.origin.spool.read_at(start + (offset - piece.range.start), &mut buffer[..count as usize])
    }

    fn will_read(&self, range: Range<u64>) {
        self.cover(range);
    }
}

impl Origin {
    /// Fetches a piece, unless another task has begun to.
    async fn fetch(self: Arc<Self>, piece: Arc<Piece>) {
        if piece.is_started.swap(true, Ordering::Relaxed) {
            return;
        }
        let kept = match self.failure.get() {
            Some(failure) => Err(failure.clone()),
            // Boxed, so that a task in the queue is small.
            None => Box::pin(guarded(self.download(piece.range.clone()))).await,
        };
        let _ = piece.kept.set(kept.map_err(|failure| self.failure.get_or_init(|| failure).clone()));
    }

    async fn download(&self, range: Range<u64>) -> Result<u64, Failure> {
        match self.transfer(range).await {
            Err(failure) if failure.kind == ErrorKind::NotFound => Err(Failure::changed()),
            // A range can fail because its object has shrunk, or was replaced between a dropped connection and the next.
            Err(failure) => match self.client.store.get_opts(&self.meta.location, ranged(0..1)).await {
                Ok(found) if !self.is_same(&found.meta) => Err(Failure::changed()),
                _ => Err(failure),
            },
            kept => kept,
        }
    }

    async fn transfer(&self, range: Range<u64>) -> Result<u64, Failure> {
        let length = range.end - range.start;
        let found =
            self.client.store.get_opts(&self.meta.location, ranged(range)).await.map_err(self.client.failure())?;
        if !self.is_same(&found.meta) {
            return Err(Failure::changed());
        }
        let start = self.spool.reserve(length);
        match self.spool.fill(start, length, found.into_stream().map_err(self.client.failure())).await? {
            arrived if arrived == length => Ok(start),
            _ => Err(Failure::new(ErrorKind::InvalidData, "the server sent fewer bytes than were asked for")),
        }
    }

    /// Every answer says which version it is of. That serves where `If-Match` would not: with weak tags, and with none.
    fn is_same(&self, found: &ObjectMeta) -> bool {
        let times = [found, &self.meta].map(|meta| meta.last_modified.timestamp());
        found.size == self.meta.size && tag(found).zip(tag(&self.meta)).map_or(times[0] == times[1], |(a, b)| a == b)
    }
}

pub(super) fn ranged(range: Range<u64>) -> GetOptions {
    GetOptions { range: Some(range.into()), ..GetOptions::default() }
}

/// Azure quotes an ETag in its answers, and not in its listings.
fn tag(meta: &ObjectMeta) -> Option<&str> {
    meta.e_tag.as_deref().map(|tag| tag.trim_start_matches("W/").trim_matches('"'))
}

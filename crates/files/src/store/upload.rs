//! Sending a finished file. A store shows the old object until the new one is whole.

use std::fs::File;
use std::io::Read;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path as Location;
use object_store::{ObjectStoreExt, PutPayload};

use super::client::Client;
use super::failure::Failure;

const PART_BYTES: u64 = 8 << 20;
/// S3's limit.
const MOST_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;

/// Begins an upload and abandons it, which needs the right to write and leaves no object.
pub(super) async fn rehearse(client: Client, location: Location) -> Result<(), Failure> {
    let mut upload = client.store.put_multipart(&location).await.map_err(client.failure())?;
    // Abandoning is a right of its own, and an upload without parts holds nothing.
    let _ = upload.abort().await;
    Ok(())
}

pub(super) async fn send(client: Client, location: Location, mut contents: File) -> Result<(), Failure> {
    let size = contents.metadata().map_err(Failure::of_spool)?.len();
    let part_bytes = PART_BYTES.max(size.div_ceil(MOST_PARTS));
    let mut next_part = move || {
        let mut part = Vec::with_capacity(part_bytes.min(size) as usize);
        contents.by_ref().take(part_bytes).read_to_end(&mut part).map_err(Failure::of_spool)?;
        Ok::<_, Failure>(PutPayload::from(part))
    };
    if size <= part_bytes {
        return client.store.put(&location, next_part()?).await.map(drop).map_err(client.failure());
    }
    let mut upload = client.store.put_multipart(&location).await.map_err(client.failure())?;
    let parts = stream::iter(0..size.div_ceil(part_bytes)).map(|_| {
        let (sending, failure) = (next_part().map(|part| upload.put_part(part)), client.failure());
        async move { sending?.await.map_err(failure) }
    });
    let sent = match parts.buffer_unordered(PARTS_AT_ONCE).try_collect::<()>().await {
        Ok(()) => upload.complete().await.map(drop).map_err(client.failure()),
        failed => failed,
    };
    if sent.is_err() {
        // Parts that are left behind are paid for.
        let _ = upload.abort().await;
    }
    sent
}

//! A bucket's flat names as files and folders, from as few listings as will do.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::ErrorKind;
use std::sync::Arc;

use futures_util::TryStreamExt;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::client::{Client, location};
use super::failure::Failure;
use super::network::Network;
use super::object::Object;
use crate::Entry;

pub(super) struct Bucket {
    pub(super) network: Arc<Network>,
    pub(super) client: Client,
    /// Each in the version that was seen first.
    objects: HashMap<String, ObjectMeta>,
    /// The keys that are known to lie directly in each folder.
    folders: HashMap<String, BTreeSet<String>>,
    /// The folders whose own entries are all known.
    listed: HashSet<String>,
    /// The folders of which all is known, at any depth.
    walked: HashSet<String>,
}

impl Bucket {
    pub(super) fn new(network: Arc<Network>, client: Client) -> Self {
        let (objects, folders, listed, walked) = Default::default();
        Self { network, client, objects, folders, listed, walked }
    }

    pub(super) fn entry(&mut self, key: &str, names_folder: bool) -> Result<Option<Entry>, Failure> {
        let is_listed = parent(key).is_some_and(|folder| self.listed.contains(folder));
        if !is_listed && !self.is_walked(key) && !self.objects.contains_key(key) && !self.folders.contains_key(key) {
            self.ask_about(key, names_folder)?;
        }
        // Some writers mark a folder with an empty object.
        match (self.objects.get(key).map(|meta| meta.size), self.folders.contains_key(key)) {
            (Some(1..), true) if !names_folder => {
                Err(Failure::new(ErrorKind::Other, "it is both an object and a folder; rename one of them"))
            }
            (_, true) => Ok(Some(Entry::Folder)),
            (size, false) => Ok(size.filter(|_| !names_folder).map(Entry::File)),
        }
    }

    /// A key may be allowed to read and not to list, or the other way round, so either answer alone is enough.
    fn ask_about(&mut self, key: &str, names_folder: bool) -> Result<(), Failure> {
        let (client, location) = (self.client.clone(), location(key)?);
        let head = async move { client.store.head(&location).await.map_err(client.failure()) };
        let doubt = match if names_folder { Err(Failure::absent()) } else { self.network.wait(head) } {
            Ok(meta) if meta.size > 0 => {
                self.note(meta);
                return Ok(());
            }
            Ok(meta) => {
                self.note(meta);
                None
            }
            Err(failure) if failure.kind == ErrorKind::NotFound => None,
            Err(failure) if failure.kind == ErrorKind::ConnectionAborted => return Err(failure),
            Err(failure) => Some(failure),
        };
        // The answer to `HEAD` has no body, so the listing's failure is the one that says more.
        match (self.walk(key), doubt) {
            (Err(failure), None) if failure.kind == ErrorKind::PermissionDenied && !names_folder => Ok(()),
            (Ok(()), Some(failure)) if !self.folders.contains_key(key) => Err(failure),
            (walked, _) => walked,
        }
    }

    pub(super) fn keys_in(&mut self, folder: &str) -> Result<Vec<String>, Failure> {
        if !self.listed.contains(folder) && !self.is_walked(folder) {
            let (client, prefix) = (self.client.clone(), location(folder)?);
            let listing =
                async move { client.store.list_with_delimiter(Some(&prefix)).await.map_err(client.failure()) };
            let listing = self.network.wait(listing)?;
            listing.objects.into_iter().for_each(|meta| self.note(meta));
            for inner in listing.common_prefixes {
                self.folders.entry(inner.to_string()).or_default();
                self.link(inner.as_ref());
            }
            self.listed.insert(folder.into());
        }
        Ok(self.folders.get(folder).into_iter().flatten().cloned().collect())
    }

    pub(super) fn keys_below(&mut self, folder: &str) -> Result<Vec<String>, Failure> {
        self.walk(folder)?;
        let (mut keys, mut next) = (self.keys_in(folder)?, 0);
        while let Some(key) = keys.get(next) {
            keys.extend(self.folders.get(key).into_iter().flatten().cloned());
            next += 1;
        }
        Ok(keys)
    }

    pub(super) fn open(&mut self, key: &str) -> Result<Object, Failure> {
        match self.entry(key, key.is_empty())? {
            Some(Entry::Folder) => Err(Failure::new(ErrorKind::IsADirectory, "it is a folder; name a file")),
            Some(_) => Ok(Object::new(self.network.clone(), self.client.clone(), self.objects[key].clone())),
            None => Err(Failure::absent()),
        }
    }

    fn walk(&mut self, folder: &str) -> Result<(), Failure> {
        if !self.is_walked(folder) {
            let listing = self.client.store.list(Some(&location(folder)?)).map_err(self.client.failure());
            self.network.wait(listing.try_collect::<Vec<_>>())?.into_iter().for_each(|meta| self.note(meta));
            self.walked.insert(folder.into());
        }
        Ok(())
    }

    fn is_walked(&self, key: &str) -> bool {
        std::iter::successors(Some(key), |key| parent(key)).any(|folder| self.walked.contains(folder))
    }

    fn note(&mut self, meta: ObjectMeta) {
        self.link(meta.location.as_ref());
        self.objects.entry(meta.location.to_string()).or_insert(meta);
    }

    /// Enters a key in its folder, and that in the one above.
    fn link(&mut self, mut key: &str) {
        while let Some(folder) = parent(key)
            && self.folders.entry(folder.into()).or_default().insert(key.into())
        {
            key = folder;
        }
    }
}

/// The bucket itself has the empty key.
fn parent(key: &str) -> Option<&str> {
    (!key.is_empty()).then(|| key.rsplit_once('/').map_or("", |(folder, _)| folder))
}

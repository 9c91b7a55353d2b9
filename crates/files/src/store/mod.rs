//! Object stores and the web, through the `object_store` crate, behind calls that block.
//!
//! A store is slow to answer and quick to answer many, so readers announce the ranges that they will want, and those are
//! fetched side by side. Whatever arrives is kept in one temporary file, so that a job's later passes fetch nothing.

mod bucket;
mod client;
mod failure;
mod network;
mod object;
mod upload;
mod web;

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use self::bucket::Bucket;
use self::client::Client;
use self::failure::Failure;
pub(crate) use self::failure::is_failure;
use self::network::Network;
use self::object::Object;
use crate::address::{Address, Service};
use crate::{Entry, Input};

/// What has been learned of the stores. Nothing is started until an address is asked about.
#[derive(Default)]
pub(crate) struct Stores {
    network: Option<Arc<Network>>,
    buckets: HashMap<String, Bucket>,
    web: HashMap<String, Arc<Object>>,
}

impl Stores {
    pub(crate) fn entry(&mut self, address: &Address) -> io::Result<Option<Entry>> {
        Ok(match address.service {
            Service::Web => Some(Entry::File(self.on_web(address)?.size())),
            _ => self.bucket(address)?.entry(&address.key, address.names_folder)?,
        })
    }

    /// The objects and folders directly in a folder.
    pub(crate) fn keys_in(&mut self, folder: &Address) -> io::Result<Vec<String>> {
        Ok(self.bucket(folder)?.keys_in(&folder.key)?)
    }

    /// The objects and folders at any depth in a folder.
    pub(crate) fn keys_below(&mut self, folder: &Address) -> io::Result<Vec<String>> {
        Ok(self.bucket(folder)?.keys_below(&folder.key)?)
    }

    pub(crate) fn open(&mut self, address: &Address, path: &Path) -> io::Result<Input> {
        let object = match address.service {
            Service::Web => self.on_web(address)?,
            _ => Arc::new(self.bucket(address)?.open(&address.key)?),
        };
        Ok(Input::remote(path, object.version_digest(), move || Ok(object.clone().unless_failed()?)))
    }

    pub(crate) fn check_writable(&mut self, address: &Address) -> io::Result<()> {
        let Bucket { network, client, .. } = self.bucket(address)?;
        Ok(network.wait(upload::rehearse(client.clone(), client::location(&address.key)?))?)
    }

    pub(crate) fn upload(&mut self, address: &Address, contents: File) -> io::Result<()> {
        let Bucket { network, client, .. } = self.bucket(address)?;
        Ok(network.wait(upload::send(client.clone(), client::location(&address.key)?, contents))?)
    }

    fn network(&mut self) -> Result<Arc<Network>, Failure> {
        let network = self.network.take().map_or_else(|| Network::start().map(Arc::new), Ok)?;
        Ok(self.network.insert(network).clone())
    }

    fn bucket(&mut self, address: &Address) -> Result<&mut Bucket, Failure> {
        let network = self.network()?;
        Ok(match self.buckets.entry(address.root.clone()) {
            Slot::Occupied(known) => known.into_mut(),
            Slot::Vacant(new) => new.insert(Bucket::new(network, Client::new(address)?)),
        })
    }

    fn on_web(&mut self, address: &Address) -> Result<Arc<Object>, Failure> {
        let network = self.network()?;
        Ok(match self.web.entry(address.root.clone()) {
            Slot::Occupied(known) => known.get().clone(),
            Slot::Vacant(new) => new.insert(Arc::new(web::open(network, address)?)).clone(),
        })
    }
}

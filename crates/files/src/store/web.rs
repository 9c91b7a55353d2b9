//! A file on a web server, which is read by range if the server allows, and otherwise fetched whole.

use std::io::ErrorKind;
use std::sync::Arc;

use futures_util::TryStreamExt;
use object_store::client::{HttpConnector, HttpRequest, HttpRequestBody, ReqwestConnector};
use object_store::path::Path as Location;
use object_store::{Error, ObjectMeta};

use super::client::{Client, options};
use super::failure::Failure;
use super::network::{Network, Spool};
use super::object::{Object, ranged};
use crate::address::{Address, Service};

/// An empty file has no first byte.
const RANGE_NOT_SATISFIABLE: u16 = 416;

pub(super) fn open(network: Arc<Network>, address: &Address) -> Result<Object, Failure> {
    let client = Client::new(address)?;
    match network.wait(describe(client.clone()))? {
        Some(meta) => Ok(Object::new(network, client, meta)),
        None => {
            let spool = Spool::new()?;
            let size = network.wait(download(address.clone(), spool.clone()))?;
            let (location, last_modified) = Default::default();
            let meta = ObjectMeta { location, last_modified, size, e_tag: None, version: None };
            Ok(Object::fetched(network, client, meta, spool))
        }
    }
}

/// `None` if the server gives no ranges, or nothing to tell that two are of one version. A URL is signed for `GET` alone, so
/// this asks for a byte and not for the headers.
async fn describe(client: Client) -> Result<Option<ObjectMeta>, Failure> {
    let has_version = |meta: &ObjectMeta| meta.e_tag.is_some() || meta.last_modified.timestamp() != 0;
    match client.store.get_opts(&Location::default(), ranged(0..1)).await {
        Ok(found) => Ok(Some(found.meta).filter(has_version)),
        Err(Error::NotSupported { .. }) => Ok(None),
        Err(error) => match client.failure()(error) {
            failure if failure.kind == ErrorKind::InvalidData || failure.status == Some(RANGE_NOT_SATISFIABLE) => {
                Ok(None)
            }
            failure => Err(failure),
        },
    }
}

/// The store's own `get` needs a stated length, which a server that makes its answer on the fly does not give.
async fn download(address: Address, spool: Arc<Spool>) -> Result<u64, Failure> {
    let http = ReqwestConnector::default().connect(&options(&address)).map_err(|error| Failure::of_settings(&error))?;
    let url = reqwest::Url::parse(&address.root).map_err(|error| Failure::of_settings(&error))?;
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    *request.uri_mut() = url.as_str().parse().map_err(|error| Failure::of_settings(&error))?;
    let failure = |error| Failure::of_request(&error, Service::Web);
    let answer = http.execute(request).await.map_err(failure)?;
    match answer.status().as_u16() {
        200 => spool.fill(0, u64::MAX, answer.into_body().bytes_stream().map_err(failure)).await,
        status => Err(Failure::of_status(status, None, Service::Web)),
    }
}

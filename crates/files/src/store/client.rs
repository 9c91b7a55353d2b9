//! A client for one bucket or one URL, set up from the environment.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::path::Path as Location;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};

use super::failure::Failure;
use crate::address::{Address, Service};

/// A request may take any time, so long as it is never silent for this long.
const SILENCE: Duration = Duration::from_secs(60);
/// The pauses between these add up to some seconds. The library's own go on for minutes, on a mistyped endpoint too.
const RETRIES: usize = 6;

#[derive(Clone)]
pub(super) struct Client {
    pub(super) store: Arc<dyn ObjectStore>,
    pub(super) service: Service,
}

impl Client {
    pub(super) fn new(address: &Address) -> Result<Self, Failure> {
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(4), base: 3.0, ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries: RETRIES, retry_timeout: 2 * SILENCE };
        // The builders have these methods in common, but no trait.
        macro_rules! built {
            ($builder:expr) => {{
                let builder = $builder.with_url(&address.root).with_client_options(options(address));
                builder.with_retry(retry).build().map(|store| Arc::new(store) as Arc<dyn ObjectStore>)
            }};
        }
        let store = match address.service {
            Service::S3 => built!(AmazonS3Builder::from_env()),
            Service::Google => built!(GoogleCloudStorageBuilder::from_env()),
            Service::Azure => built!(MicrosoftAzureBuilder::from_env()),
            Service::Web => built!(HttpBuilder::new()),
        };
        let service = address.service;
        Ok(Self { store: store.map_err(|error| Failure::of_settings(&error))?, service })
    }

    /// Makes what may be shown of a request's error.
    pub(super) fn failure(&self) -> impl Fn(object_store::Error) -> Failure + use<> {
        let service = self.service;
        move |error| Failure::of_request(&error, service)
    }
}

/// Ours, and over them those that the environment gives, such as `AWS_READ_TIMEOUT`.
pub(super) fn options(address: &Address) -> ClientOptions {
    let settings = |prefix: &'static str| {
        variables().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?.to_ascii_lowercase(), value)))
    };
    let settings: Vec<(String, String)> = match address.service {
        Service::S3 => settings("AWS_").collect(),
        Service::Google => settings("GOOGLE_").collect(),
        Service::Azure => settings("AZURE_").collect(),
        Service::Web => Vec::new(),
    };
    // Whoever writes `http://` has chosen to do without TLS.
    let endpoints = settings.iter().filter(|(name, _)| name.contains("endpoint") || name == "base_url");
    let is_plain = endpoints.map(|(_, url)| url).chain([&address.root]).any(|url| url.starts_with("http://"));
    let ours = ClientOptions::new().with_timeout_disabled().with_read_timeout(SILENCE).with_allow_http(is_plain);
    // Loading the system's certificates takes time, and fails where it has none. A web server may redirect to TLS.
    let ours = ours.with_no_system_certificates(is_plain && has_static_keys(address.service));
    let known = settings.into_iter().filter_map(|(name, value)| Some((name.parse().ok()?, value)));
    known.fold(ours, |options, (key, value)| options.with_config(key, value))
}

/// Whether the store is the only host that the client will ask for anything.
fn has_static_keys(service: Service) -> bool {
    service == Service::S3 && std::env::var_os("AWS_ACCESS_KEY_ID").is_some()
}

pub(super) fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

pub(super) fn location(key: &str) -> Result<Location, Failure> {
    let problem = "a store's path cannot have an empty part, `.`, `..` or a control character";
    Location::parse(key).map_err(|_| Failure::new(std::io::ErrorKind::InvalidInput, problem))
}

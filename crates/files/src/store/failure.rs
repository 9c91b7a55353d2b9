//! Why a request failed, in our own words. The library's messages quote URLs and the server's answer, and those can hold
//! keys, tokens and signatures, so only the status, the store's code and the innermost cause are taken from them.

use std::error::Error;
use std::io::{self, ErrorKind};

use object_store::client::HttpError;
use paceline_message::without_secrets;

use super::client::variables;
use crate::address::Service;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub(super) struct Failure {
    pub(super) kind: ErrorKind,
    /// The HTTP status, if the server gave one.
    pub(super) status: Option<u16>,
    text: String,
}

impl Failure {
    pub(super) fn new(kind: ErrorKind, text: impl Into<String>) -> Self {
        Self { kind, status: None, text: text.into() }
    }

    pub(super) fn changed() -> Self {
        Self::new(ErrorKind::Other, crate::bytes::CHANGED)
    }

    pub(super) fn absent() -> Self {
        Self::new(ErrorKind::NotFound, "there is no such object; check the path")
    }

    /// A failure of the temporary file that bytes pass through.
    pub(super) fn of_spool(cause: io::Error) -> Self {
        let folder = std::env::temp_dir();
        let text =
            format!("its bytes cannot be kept in {}: {cause}; set TMPDIR to a folder with room", folder.display());
        Self::new(ErrorKind::Other, text)
    }

    pub(super) fn of_settings(error: &(dyn Error + 'static)) -> Self {
        Self::new(ErrorKind::InvalidInput, format!("the URL or the store's settings are wrong ({})", innermost(error)))
    }

    pub(super) fn of_request(error: &(dyn Error + 'static), service: Service) -> Self {
        let said: String = causes(error).map(|cause| format!("{cause}\n")).collect();
        let after = |mark: &str| said.split_once(mark)?.1.split(|c: char| !c.is_ascii_alphanumeric()).next();
        if let Some(status) = after("status code: ").and_then(|status| status.parse().ok()) {
            return Self::of_status(status, after("<Code>").filter(|code| code.len() < 50), service);
        }
        if said.contains("redirect without LOCATION") {
            return Self::new(ErrorKind::Other, "the bucket is in another region; set AWS_REGION to it");
        }
        if !causes(error).any(|cause| cause.is::<HttpError>()) {
            return Self::new(
                ErrorKind::InvalidData,
                format!("the server's answer cannot be used ({})", innermost(error)),
            );
        }
        // Without keys, the library asks the machine that it runs on for some, which only a cloud's machines answer.
        let asked_for_keys = ["/latest/api/token", "/computeMetadata/", "/metadata/identity/"];
        let text = match asked_for_keys.iter().any(|path| said.contains(path)) {
            true => format!("no credentials were found; {}", advice_on_keys(service)),
            false => format!("the connection failed ({}); check the address and the network", innermost(error)),
        };
        Self::new(ErrorKind::ConnectionAborted, text)
    }

    pub(super) fn of_status(status: u16, code: Option<&str>, service: Service) -> Self {
        let answer = code.map_or_else(|| format!("HTTP {status}"), |code| format!("HTTP {status}, {code}"));
        let (kind, text) = match (status, code) {
            (404, Some("NoSuchBucket" | "ContainerNotFound")) => {
                (ErrorKind::Other, format!("there is no such bucket ({answer}); check the path and the endpoint"))
            }
            (404 | 410, _) => (ErrorKind::NotFound, format!("there is no such object ({answer}); check the path")),
            (401 | 403, _) => {
                (ErrorKind::PermissionDenied, format!("access was refused ({answer}); {}", advice_on_keys(service)))
            }
            (400, _) if service == Service::S3 => {
                (ErrorKind::Other, format!("the request was refused ({answer}); check AWS_REGION and the credentials"))
            }
            _ => (ErrorKind::Other, format!("the server answered with an error ({answer})")),
        };
        Self { kind, status: Some(status), text }
    }
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        Self::new(failure.kind, failure)
    }
}

/// Whether an error came from a store, and so says nothing about the bytes that did arrive.
pub(crate) fn is_failure(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|inner| inner.is::<Failure>())
}

fn advice_on_keys(service: Service) -> &'static str {
    match service {
        Service::S3 => {
            "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or for a public bucket set AWS_SKIP_SIGNATURE=true"
        }
        Service::Google => {
            "check GOOGLE_APPLICATION_CREDENTIALS, or for a public bucket set GOOGLE_SKIP_SIGNATURE=true"
        }
        Service::Azure => "check AZURE_STORAGE_ACCOUNT_NAME, and AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN",
        Service::Web => "a signed URL may have expired, and needs quotes in a shell",
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// The deepest cause, without any secret of a URL or of the environment.
fn innermost(error: &(dyn Error + 'static)) -> String {
    let is_secret = |(name, value): &(String, String)| {
        value.len() > 3
            && ["AWS_", "GOOGLE_", "AZURE_"].iter().any(|prefix| name.starts_with(prefix))
            && ["KEY", "SECRET", "TOKEN", "SERVICE_ACCOUNT"].iter().any(|word| name.contains(word))
    };
    let text = causes(error).last().unwrap_or(error).to_string();
    let text =
        variables().filter(is_secret).fold(text, |text, (name, value)| text.replace(&value, &format!("${name}")));
    // A parser quotes what it could not take, which may be a part of a key.
    format!("{:.200}", without_secrets(text.split('"').step_by(2).collect::<Vec<_>>().join("...").trim()))
}

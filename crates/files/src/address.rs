//! Paths that are URLs: of an object or a folder in a store, or of a file on the web.

use std::path::{Path, PathBuf};

use paceline_message::public_url;

use crate::{Error, Result};

/// The protocol that a URL's scheme stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    S3,
    Google,
    Azure,
    Web,
}

/// A remote path that this build can reach. It may hold a signed query, and so cannot be printed.
#[derive(Clone)]
#[cfg_attr(not(feature = "stores"), allow(dead_code))]
pub(crate) struct Address {
    pub(crate) service: Service,
    /// The bucket's URL, or on the web the whole URL.
    pub(crate) root: String,
    /// The name within the bucket as it is stored, with no percent-decoding, and no slash at either end.
    pub(crate) key: String,
    /// Whether it ends with a slash, or is a whole bucket.
    pub(crate) names_folder: bool,
}

impl Address {
    /// `None` for a local path.
    pub(crate) fn of(path: &Path) -> Result<Option<Self>> {
        let Some((scheme, rest)) = split(path) else { return Ok(None) };
        let refuse = |problem: &str| Err(Error::remote(path, problem));
        let Some(service) = service(scheme) else {
            return refuse(&format!(
                "{scheme}:// paths are not supported; use s3://, gs://, az://, https:// or a local path"
            ));
        };
        if !cfg!(feature = "stores") {
            return refuse("this build reads only local paths; build it with `--features stores`");
        }
        let (whole, public) = (format!("{scheme}://{rest}"), shown(path).display().to_string());
        if service == Service::Web {
            return match whole.starts_with(&public) {
                true => Ok(Some(Self { service, root: whole, key: String::new(), names_folder: false })),
                false => {
                    refuse("a user or a password in a URL is not supported; use a signed URL, or download the file")
                }
            };
        }
        if whole != public {
            return refuse("a store's path takes no credentials; put them in the environment");
        }
        // Joining paths on Windows puts backslashes between their parts.
        let rest = rest.replace(std::path::MAIN_SEPARATOR, "/");
        let (bucket, key) = rest.split_once('/').unwrap_or((&rest, ""));
        if bucket.is_empty() || bucket.contains(['*', '?', '[', '#', ' ']) {
            return refuse("it must start with the name of one bucket");
        }
        let (root, names_folder) = (format!("{scheme}://{bucket}"), key.is_empty() || key.ends_with('/'));
        Ok(Some(Self { service, root, key: key.trim_matches('/').into(), names_folder }))
    }

    /// The address of an output.
    pub(crate) fn for_writing(path: &Path) -> Result<Option<Self>> {
        match Self::of(path)? {
            Some(Self { service: Service::Web, .. }) => {
                Err(Error::remote(path, "the web is only read; write to s3://, gs://, az:// or a local path"))
            }
            Some(Self { names_folder: true, .. }) => Err(Error::remote(path, "it names a folder; give a file name")),
            address => Ok(address),
        }
    }
}

/// A single letter before the colon is a drive.
fn split(path: &Path) -> Option<(&str, &str)> {
    let is_scheme = |text: &str| text.len() > 1 && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'+');
    path.to_str()?.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

fn service(scheme: &str) -> Option<Service> {
    match &*scheme.to_ascii_lowercase() {
        "s3" | "s3a" => Some(Service::S3),
        "gs" => Some(Service::Google),
        "az" | "abfs" | "abfss" => Some(Service::Azure),
        "http" | "https" => Some(Service::Web),
        _ => None,
    }
}

/// Whether a path is a URL.
pub fn is_remote(path: &Path) -> bool {
    split(path).is_some()
}

/// Whether a path is on the web, where there are no folders or globs.
pub fn is_web(path: &Path) -> bool {
    split(path).and_then(|(scheme, _)| service(scheme)) == Some(Service::Web)
}

/// A path as it may be shown, and as its extension is judged: a URL loses its password and its query.
pub fn shown(path: &Path) -> PathBuf {
    path.to_str().filter(|_| is_remote(path)).map_or_else(|| path.into(), |url| public_url(url).into())
}

/// Fails for a URL, where only a local file will do.
pub fn refuse_remote(path: &Path) -> Result<()> {
    if is_remote(path) { Err(Error::remote(path, "this file must be local; give a local path")) } else { Ok(()) }
}

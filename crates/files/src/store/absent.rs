//! What takes the place of the stores in a build without them, which refuses every address before it gets here.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::address::Address;
use crate::{Entry, Input};

#[derive(Default)]
pub(crate) struct Stores {}

fn absent<T>() -> io::Result<T> {
    Err(io::ErrorKind::Unsupported.into())
}

impl Stores {
    pub(crate) fn entry(&mut self, _: &Address) -> io::Result<Option<Entry>> {
        absent()
    }

    pub(crate) fn keys_in(&mut self, _: &Address) -> io::Result<Vec<String>> {
        absent()
    }

    pub(crate) fn keys_below(&mut self, _: &Address) -> io::Result<Vec<String>> {
        absent()
    }

    pub(crate) fn open(&mut self, _: &Address, _: &Path) -> io::Result<Input> {
        absent()
    }

    pub(crate) fn check_writable(&mut self, _: &Address) -> io::Result<()> {
        absent()
    }

    pub(crate) fn upload(&mut self, _: &Address, _: File) -> io::Result<()> {
        absent()
    }
}

pub(crate) fn is_failure(_: &io::Error) -> bool {
    false
}

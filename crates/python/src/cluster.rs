//! A cluster whose messages Python carries.
//!
//! This is the one place where a job's own thread takes the interpreter's lock. Going through the calling thread would
//! add two wake-ups to each of a tree's levels.

use std::sync::OnceLock;

use paceline::frontend::{Collective, ExchangeError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

/// A rank's number, the number of ranks, its number on its host, and a function that does an all-to-all.
#[derive(FromPyObject)]
pub struct Place(usize, usize, usize, Py<PyAny>);

pub struct Cluster {
    pub place: Place,
    /// What the function raised, to be raised again when the job has stopped.
    pub raised: OnceLock<PyErr>,
}

impl Collective for Cluster {
    fn rank(&self) -> usize {
        self.place.0
    }

    fn ranks(&self) -> usize {
        self.place.1
    }

    fn local_rank(&self) -> usize {
        self.place.2
    }

    fn all_to_all(&self, mut messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>, ExchangeError> {
        let (deal, kept) = (&self.place.3, std::mem::take(&mut messages[self.rank()]));
        let received = Python::attach(|py| -> PyResult<_> {
            let sent: Vec<_> = messages.iter().map(|message| PyBytes::new(py, message)).collect();
            let received: Vec<PyBackedBytes> = deal.call1(py, (sent,))?.extract(py)?;
            Ok(received.iter().map(|message| message.to_vec()).collect::<Vec<_>>())
        });
        let mut received = received.map_err(|raised| {
            self.raised.get_or_init(|| raised);
            ExchangeError::Cancelled
        })?;
        received[self.rank()] = kept;
        Ok(received)
    }

    /// A rank that fails hangs up, and the client collects its exception.
    fn abort(&self, _: &str) {}
}

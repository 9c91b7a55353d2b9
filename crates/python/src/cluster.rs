//! A cluster whose messages Python carries.

use paceline_runtime::{Collective, Error, Result};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::job::Caller;

/// A rank's number, the number of ranks, its number on its host, and a function that does an all-to-all.
#[derive(FromPyObject)]
pub struct Place(usize, usize, usize, Py<PyAny>);

pub struct Cluster<'a, 'b> {
    pub place: &'a Place,
    pub caller: &'b Caller<'a>,
}

impl Collective for Cluster<'_, '_> {
    fn rank(&self) -> usize {
        self.place.0
    }

    fn ranks(&self) -> usize {
        self.place.1
    }

    fn local_rank(&self) -> usize {
        self.place.2
    }

    fn all_to_all(&self, mut messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        let (deal, own) = (&self.place.3, std::mem::take(&mut messages[self.rank()]));
        let received = self.caller.ask(move |py| {
            let sent: Vec<_> = messages.iter().map(|message| PyBytes::new(py, message)).collect();
            let received: Vec<PyBackedBytes> = deal.call1(py, (sent,))?.extract(py)?;
            Ok(received.iter().map(|message| message.to_vec()).collect::<Vec<_>>())
        });
        // What the function raised is raised again when the job has stopped.
        let mut received = received.map_err(|_| Error::Cancelled)?;
        received[self.rank()] = own;
        Ok(received)
    }

    /// A rank that fails hangs up, and the client collects its exception.
    fn abort(&self, _: &str) {}
}

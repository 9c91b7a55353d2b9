//! The image loader, and the page about a run that used it.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use paceline_images::{Augment, Batches, Dataset, Epoch, Order, Split};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::error::{exception, raise};

fn failure(error: impl Into<paceline::Error>) -> PyErr {
    raise(error.into())
}

#[pyclass(frozen, module = "paceline._native")]
pub struct Images(Arc<Dataset>);

#[pymethods]
impl Images {
    #[staticmethod]
    fn labelled(py: Python<'_>, path: PathBuf, is_test: bool) -> PyResult<Self> {
        let split = if is_test { Split::Test } else { Split::Train };
        Ok(Self(py.detach(|| Dataset::labelled(&path, split)).map_err(failure)?.into()))
    }

    #[staticmethod]
    fn unlabelled(py: Python<'_>, paths: Vec<PathBuf>) -> PyResult<Self> {
        Ok(Self(py.detach(|| Dataset::unlabelled(&paths)).map_err(failure)?.into()))
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }

    fn labels(&self) -> Vec<u32> {
        self.0.labels().to_vec()
    }

    fn classes(&self) -> Vec<String> {
        self.0.classes().to_vec()
    }

    fn left_out(&self) -> Vec<PathBuf> {
        self.0.left_out().to_vec()
    }

    fn names(&self) -> Vec<String> {
        (0..self.0.count()).map(|image| self.0.name(image)).collect()
    }

    fn side(&self, py: Python<'_>, most: usize) -> PyResult<usize> {
        py.detach(|| self.0.side(most)).map_err(failure)
    }

    /// `shuffle` is a seed and an epoch, and `share` a rank and the ranks.
    fn batches(
        &self,
        size: NonZeroUsize,
        batch: NonZeroUsize,
        share: (usize, NonZeroUsize),
        shuffle: Option<(u64, u64)>,
        augment: &str,
        threads: NonZeroUsize,
    ) -> PyResult<ImageBatches> {
        let augment = match augment {
            "none" => Augment::None,
            "crop" => Augment::Crop,
            "crop-flip" => Augment::CropFlip,
            other => return Err(exception("UsageError", &format!("{other:?} is not none, crop or crop-flip"))),
        };
        let order = if shuffle.is_some() { Order::Shuffled } else { Order::Stored };
        let ((seed, number), (rank, ranks)) = (shuffle.unwrap_or_default(), share);
        let started =
            Batches::start(&self.0, Epoch { seed, number, order, augment, size, batch, rank, ranks }, threads);
        let refused = |refusal| exception("Error", &format!("cannot start a thread: {refusal}"));
        Ok(ImageBatches(Mutex::new(started.map_err(refused)?)))
    }
}

#[pyclass(frozen, module = "paceline._native")]
pub struct ImageBatches(Mutex<Batches>);

type Batch<'py> = (Vec<usize>, Bound<'py, PyByteArray>, usize);

#[pymethods]
impl ImageBatches {
    fn __iter__(batches: PyRef<'_, Self>) -> PyRef<'_, Self> {
        batches
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Batch<'py>>> {
        let next = py.detach(|| self.0.lock().unwrap_or_else(PoisonError::into_inner).next());
        let batch = next.transpose().map_err(failure)?;
        Ok(batch.map(|batch| (batch.images, PyByteArray::new(py, &batch.pixels), batch.step_images)))
    }
}

/// The CPUs that this process may really use.
#[pyfunction]
pub fn available_threads() -> usize {
    paceline::frontend::available_threads()
}

/// Fails now for an output that could not be written after hours of work.
#[pyfunction]
pub fn check_writable(py: Python<'_>, path: PathBuf) -> PyResult<()> {
    py.detach(|| paceline::frontend::check_writable(&path)).map_err(raise)
}

/// Writes the page about the run that `json` describes.
#[pyfunction]
pub fn report_fine_tuning(path: PathBuf, json: &str) -> PyResult<()> {
    paceline::frontend::report_fine_tuning(json, &path).map_err(raise)
}

//! A trained model.

use std::path::PathBuf;

use paceline_jobs::{Labels, Origin, Predictions, Resident};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyByteArray, PyBytes, PyDict};

use crate::error::{raise, warn};
use crate::job::{self, Resources};
use crate::matrix;
use crate::table::Data;

/// Up to this many rows, starting threads and laying out the trees again costs more than it gains.
const FEW_ROWS: usize = 256;

type Doubles<'py> = Bound<'py, PyByteArray>;

#[pyclass(frozen, module = "paceline._native")]
pub struct Model(Resident);

impl From<paceline_jobs::Model> for Model {
    fn from(model: paceline_jobs::Model) -> Self {
        Self(Resident::new(model))
    }
}

#[pymethods]
impl Model {
    #[classattr]
    const FEW_ROWS: usize = FEW_ROWS;

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| paceline_jobs::Model::load(&path).map(Self::from)).map_err(raise)
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        py.detach(|| paceline_jobs::Model::from_bytes(bytes, &"the input").map(Self::from)).map_err(raise)
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &py.detach(|| self.0.model().to_bytes()))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.model().save(&path)).map_err(raise)
    }

    /// Gives the path of the file that describes the inputs.
    fn export(&self, py: Python<'_>, path: PathBuf, format: &str) -> PyResult<PathBuf> {
        let exported = py.detach(|| self.0.model().export(&path, format.parse()?)).map_err(raise)?;
        warn(py, &exported.warnings).map(|()| exported.inputs)
    }

    fn learner(&self) -> String {
        self.0.model().learner.to_string()
    }

    fn loss(&self) -> String {
        self.0.model().loss_name().to_string()
    }

    fn features(&self) -> Vec<String> {
        self.0.model().encoding.names()
    }

    /// For each feature, the columns that it is generated from, or else its own name.
    fn sources(&self) -> Vec<Vec<String>> {
        let sources = |(origin, name)| match origin {
            Origin::Calendar { of, .. } => vec![of],
            Origin::Seconds { from, to } => vec![from, to],
            _ => vec![name],
        };
        self.0.model().origins().into_iter().zip(self.features()).map(sources).collect()
    }

    fn classes<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let list = |labels: &Labels| match labels {
            Labels::Numbers(numbers) => numbers.into_pyobject(py),
            Labels::Text(_) => labels.names().into_pyobject(py),
        };
        self.0.model().encoding.labels.as_ref().map(list).transpose()
    }

    fn importance(&self) -> Option<Vec<(String, f64)>> {
        self.0.model().importance()
    }

    fn coefficients(&self) -> Option<(f64, Vec<(String, f64)>)> {
        self.0.model().coefficients().map(|found| (found.intercept, found.terms))
    }

    fn takes_numbers(&self) -> bool {
        self.0.takes_numbers()
    }

    /// Predicts a matrix of the features without letting go of the interpreter, which would take longer.
    fn predict_numbers<'py>(&self, py: Python<'py>, rows: PyBuffer<f64>) -> PyResult<Doubles<'py>> {
        matrix::by_rows(py, &self.0.predict_numbers(&rows.to_vec(py)?).map_err(raise)?)
    }

    fn predict<'py>(&self, py: Python<'py>, data: Data<'py>, resources: Resources) -> PyResult<Doubles<'py>> {
        let source = data.source(py)?;
        if matches!(&data, Data::Memory(table) if table.get().rows() <= FEW_ROWS) && resources.allow_one_thread() {
            let (columns, warnings) = py.detach(|| self.0.predict_table(&source)).map_err(raise)?;
            return warn(py, &warnings).and_then(|()| matrix::by_rows(py, &columns));
        }
        deliver(py, job::run(py, &resources, |context, _| paceline_jobs::predict(self.0.model(), &source, context))?)
    }

    fn predict_share<'py>(
        &self,
        py: Python<'py>,
        data: Data<'py>,
        share: (usize, usize),
        resources: Resources,
    ) -> PyResult<Doubles<'py>> {
        let (model, source) = (self.0.model(), data.source(py)?);
        deliver(
            py,
            job::run(py, &resources, |context, _| paceline_jobs::predict_share(model, &source, share, context))?,
        )
    }

    fn explain<'py>(&self, py: Python<'py>, data: Data<'py>, resources: Resources) -> PyResult<(Doubles<'py>, usize)> {
        let source = data.source(py)?;
        let mut found =
            job::run(py, &resources, |context, _| paceline_jobs::explain(self.0.model(), &source, context))?;
        // The base goes last, where XGBoost and LightGBM have it.
        let width = self.0.model().encoding.dictionaries.len() + 1;
        found.columns.chunks_mut(width).for_each(|own| own.rotate_left(1));
        let outputs = found.columns.len() / width;
        Ok((deliver(py, found)?, outputs))
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        data: Data<'py>,
        filter: Option<&str>,
        resources: Resources,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (model, source) = (self.0.model(), data.source(py)?);
        let found = job::run(py, &resources, |context, _| paceline_jobs::evaluate(model, &source, filter, context))?;
        warn(py, &found.run.warnings)?;
        by_name(py, found.metrics.iter().map(|(metric, value)| (metric.name(), *value)))
    }
}

fn deliver(py: Python<'_>, found: Predictions) -> PyResult<Doubles<'_>> {
    warn(py, &found.run.warnings)?;
    matrix::by_rows(py, &found.columns)
}

pub fn by_name<'a, 'py>(py: Python<'py>, values: impl Iterator<Item = (&'a str, f64)>) -> PyResult<Bound<'py, PyDict>> {
    values.into_py_dict(py)
}

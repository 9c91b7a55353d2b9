//! A trained model.

use std::path::PathBuf;

use paceline::{Import, Predictions};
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
pub struct Model(pub paceline::Model);

#[pymethods]
impl Model {
    #[classattr]
    const FEW_ROWS: usize = FEW_ROWS;

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| paceline::Model::load(&path).map(Self)).map_err(raise)
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        py.detach(|| paceline::Model::from_bytes(bytes).map(Self)).map_err(raise)
    }

    /// `source` is a foreign file's path, or its bytes.
    #[staticmethod]
    fn imported(
        py: Python<'_>,
        source: Bound<'_, PyAny>,
        target: Option<String>,
        group: Option<String>,
        features: Vec<String>,
        classes: Vec<String>,
    ) -> PyResult<Self> {
        let import = target.into_iter().fold(Import::new().features(features).classes(classes), Import::target);
        let import = group.into_iter().fold(import, Import::group);
        let imported = match source.extract::<&[u8]>() {
            Ok(bytes) => py.detach(|| import.bytes(bytes)),
            Err(_) => {
                let path: PathBuf = source.extract()?;
                py.detach(|| import.file(&path))
            }
        };
        let imported = imported.map_err(raise)?;
        warn(py, &Vec::from_iter(imported.warnings.into_iter().map(Into::into))).map(|()| Self(imported.model))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &py.detach(|| self.0.to_bytes()))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(&path)).map_err(raise)
    }

    /// Gives the path of the file that describes the inputs.
    fn export(&self, py: Python<'_>, path: PathBuf, format: &str) -> PyResult<PathBuf> {
        let exported = py.detach(|| self.0.export(&path, format.parse()?)).map_err(raise)?;
        warn(py, &Vec::from_iter(exported.warnings.into_iter().map(Into::into))).map(|()| exported.inputs)
    }

    fn learner(&self) -> String {
        self.0.learner().to_string()
    }

    fn loss(&self) -> String {
        self.0.loss().to_string()
    }

    fn features(&self) -> Vec<String> {
        self.0.features()
    }

    fn matrix_columns(&self) -> Vec<String> {
        self.0.matrix_columns()
    }

    /// For each feature, the columns that it is generated from, or else its own name.
    fn sources(&self) -> Vec<Vec<String>> {
        self.0.sources()
    }

    fn classes<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        match self.0.class_numbers() {
            Some(numbers) => numbers.into_pyobject(py).map(Some),
            None => self.0.classes().map(|names| names.into_pyobject(py)).transpose(),
        }
    }

    fn prediction_columns(&self) -> Vec<String> {
        self.0.prediction_columns()
    }

    fn score_names(&self) -> Option<Vec<String>> {
        self.0.score_names()
    }

    fn interval(&self) -> Option<f64> {
        self.0.interval()
    }

    fn levels(&self) -> Vec<Option<Vec<String>>> {
        self.0.levels()
    }

    fn importance(&self) -> Option<Vec<(String, f64)>> {
        self.0.importance()
    }

    fn coefficients(&self) -> Option<(f64, Vec<(String, f64)>)> {
        self.0.coefficients().map(|found| (found.intercept, found.terms))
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
            let (columns, warnings) = py.detach(|| self.0.predict_few(&source)).map_err(raise)?;
            return warn(py, &warnings).and_then(|()| matrix::by_rows(py, &columns));
        }
        deliver(py, job::run(py, &resources, |runner, _| runner.predict(&self.0, &source))?)
    }

    fn predict_share<'py>(
        &self,
        py: Python<'py>,
        data: Data<'py>,
        share: (usize, usize),
        resources: Resources,
    ) -> PyResult<Doubles<'py>> {
        let (model, source) = (&self.0, data.source(py)?);
        deliver(py, job::run(py, &resources, |runner, _| runner.predict_share(model, &source, share))?)
    }

    fn explain<'py>(&self, py: Python<'py>, data: Data<'py>, resources: Resources) -> PyResult<(Doubles<'py>, usize)> {
        let source = data.source(py)?;
        let mut found = job::run(py, &resources, |runner, _| runner.explain(&self.0, &source))?;
        // The base goes last, where XGBoost and LightGBM have it.
        let width = self.0.features().len() + 1;
        found.columns.chunks_mut(width).for_each(|output| output.rotate_left(1));
        let outputs = found.columns.len() / width;
        Ok((deliver(py, found)?, outputs))
    }

    fn feature_values<'py>(&self, py: Python<'py>, data: Data<'py>, resources: Resources) -> PyResult<Doubles<'py>> {
        let source = data.source(py)?;
        deliver(py, job::run(py, &resources, |runner, _| runner.feature_values(&self.0, &source))?)
    }

    fn transform<'py>(&self, py: Python<'py>, data: Data<'py>, resources: Resources) -> PyResult<Doubles<'py>> {
        let source = data.source(py)?;
        deliver(py, job::run(py, &resources, |runner, _| runner.transform(&self.0, &source))?)
    }

    fn offsets<'py>(&self, py: Python<'py>, data: Data<'py>, resources: Resources) -> PyResult<Doubles<'py>> {
        let source = data.source(py)?;
        deliver(py, job::run(py, &resources, |runner, _| runner.offsets(&self.0, &source))?)
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        data: Data<'py>,
        filter: Option<&str>,
        resources: Resources,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (model, source) = (&self.0, data.source(py)?);
        let found = job::run(py, &resources, |runner, _| runner.eval(model, &source, filter))?;
        warn(py, found.run.messages())?;
        found.ordered_metrics().iter().into_py_dict(py)
    }
}

fn deliver(py: Python<'_>, found: Predictions) -> PyResult<Doubles<'_>> {
    warn(py, found.run.messages())?;
    matrix::by_rows(py, &found.columns)
}

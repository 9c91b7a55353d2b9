//! Graphical models and inference.

use std::path::PathBuf;

use paceline::{Evidence, GraphFiles, Infer, Inferred, Node, Observation};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict};

use crate::error::{raise, warn};
use crate::job::{self, Resources};
use crate::measuring::Answer;
use crate::options::Settings;
use crate::table::Data;

/// A model with its evidence and its last messages.
#[pyclass(module = "paceline._native")]
pub struct Graph(paceline::Graph);

/// What inference gave.
#[pyclass(module = "paceline._native", frozen)]
pub struct Inference(Inferred);

/// What inference gave for a table of cases.
#[pyclass(module = "paceline._native", frozen)]
pub struct Cases(paceline::Cases);

/// Each variable's name, states, parents and table.
type Nodes = Vec<(String, Vec<String>, Vec<String>, Vec<f64>)>;

fn nodes_of(nodes: Nodes) -> Vec<Node> {
    nodes.into_iter().map(|(name, states, parents, table)| Node { name, states, parents, table }).collect()
}

/// A file, or each variable's name with its state's name or its weights.
#[derive(FromPyObject)]
pub enum Given {
    Named(Vec<(String, Value)>),
    File(PathBuf),
}

#[derive(FromPyObject)]
pub enum Value {
    State(String),
    Weights(Vec<f64>),
}

/// A model's file, and an edge list's priors, labels and coupling, with their encoding and their words for missing.
#[derive(FromPyObject)]
pub struct Files(PathBuf, Option<PathBuf>, Option<PathBuf>, Option<Coupling>, Option<String>, Option<Vec<String>>);

#[derive(FromPyObject)]
pub enum Coupling {
    Potts(f64),
    File(PathBuf),
}

impl TryFrom<Files> for GraphFiles {
    type Error = PyErr;

    fn try_from(Files(model, nodes, labels, coupling, encoding, missing): Files) -> PyResult<Self> {
        let files = labels.into_iter().fold(nodes.into_iter().fold(Self::new(model), Self::nodes), Self::labels);
        let files = missing.into_iter().fold(files, Self::missing);
        let files = encoding.iter().try_fold(files, |files, name| files.encoding(name)).map_err(raise)?;
        Ok(match coupling {
            Some(Coupling::Potts(strength)) => files.coupling(strength),
            Some(Coupling::File(path)) => files.coupling_file(path),
            None => files,
        })
    }
}

impl Graph {
    fn evidence(&self, py: Python<'_>, given: Given, resources: &Resources) -> PyResult<Evidence> {
        match given {
            Given::Named(named) => {
                let observations = named.iter().map(|(name, value)| match value {
                    Value::State(state) => (name.as_str(), Observation::State(state)),
                    Value::Weights(weights) => (name.as_str(), Observation::Weights(weights)),
                });
                self.0.evidence(observations).map_err(raise)
            }
            Given::File(path) => job::run(py, resources, |runner, _| runner.evidence_in(&self.0, path)),
        }
    }
}

#[pymethods]
impl Graph {
    #[staticmethod]
    fn read(py: Python<'_>, files: Files, resources: Resources) -> PyResult<Self> {
        let files = GraphFiles::try_from(files)?;
        let mut graph = job::run(py, &resources, |runner, _| runner.read_graph(&files))?;
        warn(py, &graph.take_warnings())?;
        Ok(Self(graph))
    }

    #[staticmethod]
    fn from_factors(py: Python<'_>, states: Vec<usize>, factors: Vec<(Vec<u32>, PyBuffer<f64>)>) -> PyResult<Self> {
        let tables = factors.iter().map(|(_, table)| table.to_vec(py)).collect::<PyResult<Vec<_>>>()?;
        let factors = factors.iter().zip(&tables).map(|((scope, _), table)| (&scope[..], &table[..]));
        paceline::Graph::from_factors(&states, factors).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn from_edges(
        py: Python<'_>,
        states: usize,
        priors: PyBuffer<f64>,
        ends: PyBuffer<u32>,
        matrices: PyBuffer<f64>,
    ) -> PyResult<Self> {
        let (priors, ends, matrices) = (priors.to_vec(py)?, ends.to_vec(py)?, matrices.to_vec(py)?);
        paceline::Graph::from_edges(states, &priors, ends.as_chunks().0, &matrices).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn from_nodes(nodes: Nodes) -> PyResult<Self> {
        paceline::Graph::from_nodes(&nodes_of(nodes)).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn save_nodes(nodes: Nodes, path: PathBuf) -> PyResult<()> {
        paceline::Graph::save_nodes(&nodes_of(nodes), path).map_err(raise)
    }

    #[staticmethod]
    fn learn(
        py: Python<'_>,
        nodes: Nodes,
        data: Data<'_>,
        prior: f64,
        resources: Resources,
    ) -> PyResult<Vec<Vec<f64>>> {
        let (mut nodes, rows) = (nodes_of(nodes), data.source(py)?);
        job::run(py, &resources, |runner, _| runner.learn_tables(&mut nodes, &rows, prior))?;
        Ok(nodes.into_iter().map(|node| node.table).collect())
    }

    /// `given` holds for this run only.
    fn infer_cases(
        &self,
        py: Python<'_>,
        data: Data<'_>,
        given: Given,
        settings: Settings,
        resources: Resources,
    ) -> PyResult<Cases> {
        let (infer, rows, mut graph) = (settings.given_to(Infer::new())?, data.source(py)?, self.0.clone());
        graph.observe_all(self.evidence(py, given, &resources)?);
        job::run(py, &resources, |runner, _| runner.infer_cases(&mut graph, &rows, &infer)).map(Cases)
    }

    #[staticmethod]
    fn potts(states: usize, strength: f64) -> PyResult<Vec<f64>> {
        paceline::Graph::potts(states, strength).map_err(raise)
    }

    fn variables(&self) -> Vec<String> {
        self.0.variables()
    }

    /// A variable's number, and the names of its states.
    fn find(&self, name: &str) -> PyResult<(usize, Vec<String>)> {
        self.0.variable(name).and_then(|variable| Ok((variable, self.0.states(variable)?))).map_err(raise)
    }

    fn observe(&mut self, py: Python<'_>, given: Given, resources: Resources) -> PyResult<()> {
        self.evidence(py, given, &resources).map(|evidence| self.0.observe_all(evidence))
    }

    fn forget(&mut self, names: Option<Vec<String>>) -> PyResult<()> {
        let Some(names) = names else {
            self.0.forget_all();
            return Ok(());
        };
        let variables = names.iter().map(|name| self.0.variable(name)).collect::<Result<Vec<_>, _>>();
        variables.map_err(raise)?.into_iter().for_each(|variable| self.0.forget(variable));
        Ok(())
    }

    /// `given` holds for this run only.
    fn infer(
        &mut self,
        py: Python<'_>,
        given: Given,
        settings: Settings,
        warm_start: bool,
        resources: Resources,
    ) -> PyResult<Inference> {
        let (infer, evidence) =
            (settings.given_to(Infer::new().warm_start(warm_start))?, self.evidence(py, given, &resources)?);
        job::run(py, &resources, |runner, _| runner.infer_given(&mut self.0, evidence, &infer)).map(Inference)
    }
}

#[pymethods]
impl Inference {
    /// What `infer --json` would print. This passes on the warnings.
    fn json(&self, py: Python<'_>) -> PyResult<String> {
        Answer::new(py, self.0.answer()).map(|answer| answer.json())
    }

    /// What is too long for the JSON.
    fn arrays<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let found = PyDict::new(py);
        found.set_item("residuals", self.0.residuals())?;
        found.set_item("sizes", PyByteArray::new(py, bytemuck::cast_slice(&self.0.sizes())))?;
        found.set_item("marginals", PyByteArray::new(py, bytemuck::cast_slice(self.0.all_marginals())))?;
        found.set_item(
            "assignment",
            self.0.assignment().map(|states| PyByteArray::new(py, bytemuck::cast_slice(states))),
        )?;
        // JSON has no infinity, which these are when the evidence is impossible.
        found.set_item("log10_z", self.0.log10_z())?;
        found.set_item("log10_weight", self.0.log10_weight())?;
        Ok(found)
    }

    fn save(&self, py: Python<'_>, path: PathBuf, resources: Resources) -> PyResult<()> {
        job::run(py, &resources, |runner, _| self.0.save_on(&runner, &path))
    }

    fn save_report(&self, path: PathBuf) -> PyResult<()> {
        self.0.save_report(path).map_err(raise)
    }
}

#[pymethods]
impl Cases {
    /// What `infer --json` would print. This passes on the warnings.
    fn json(&self, py: Python<'_>) -> PyResult<String> {
        Answer::new(py, self.0.answer()).map(|answer| answer.json())
    }

    /// The columns' names, and the rows one after another.
    fn table<'py>(&self, py: Python<'py>) -> PyResult<(Vec<String>, Bound<'py, PyByteArray>)> {
        let row_bytes = size_of::<f64>() * self.0.columns().len();
        let values = PyByteArray::new_with(py, row_bytes * self.0.rows().len(), |bytes| {
            for (place, row) in bytes.chunks_exact_mut(row_bytes).zip(self.0.rows()) {
                place.copy_from_slice(bytemuck::cast_slice(row));
            }
            Ok(())
        })?;
        Ok((self.0.columns().to_vec(), values))
    }

    fn save(&self, py: Python<'_>, path: PathBuf, resources: Resources) -> PyResult<()> {
        job::run(py, &resources, |runner, _| self.0.save(&path, &runner))
    }
}

//! Graphical models and inference.

use std::path::PathBuf;

use paceline_belief::schedule::Limits;
use paceline_belief::{Evidence, Finding, PairGraph};
use paceline_jobs::infer::{Coupling, Files, Inferred, Network, Settings, parse_bytes, parse_task};
use paceline_jobs::report::Report;
use paceline_jobs::{Error, ErrorKind};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict};

use crate::error::{raise, warn};
use crate::job::{self, Resources};
use crate::model::by_name;

/// A model with its evidence and its last messages.
#[pyclass(module = "paceline._native")]
pub struct Graph(Network);

/// What inference gave.
#[pyclass(module = "paceline._native", frozen)]
pub struct Inference(Inferred);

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

/// The task, method, damping, tolerance, iterations, memory and chooser.
#[derive(FromPyObject)]
pub struct Asked(String, String, Option<f64>, Option<f64>, Option<u64>, Option<String>, Option<PathBuf>);

#[derive(FromPyObject)]
pub enum Shared {
    Potts(f64),
    File(PathBuf),
}

fn wrong(problem: String) -> PyErr {
    raise(Error::new(ErrorKind::Usage, problem))
}

impl Asked {
    fn settings(self) -> paceline_jobs::Result<Settings> {
        let (Self(task, method, damping, tolerance, iterations, memory, chooser), usual) = (self, Settings::default());
        let (tolerance, iterations) =
            (tolerance.unwrap_or(usual.limits.tolerance), iterations.unwrap_or(usual.limits.iterations));
        let memory = memory.as_deref().map_or(Ok(usual.memory), parse_bytes)?;
        Ok(Settings {
            task: parse_task(&task)?,
            method: method.parse()?,
            limits: Limits { damping, tolerance, iterations },
            memory,
            chooser,
        })
    }
}

impl Graph {
    fn evidence(&self, py: Python<'_>, given: Given, resources: &Resources) -> PyResult<Evidence> {
        let model = &self.0.model;
        let finding = |(name, value): (String, Value)| {
            let variable = model.find_variable(&name)?;
            match value {
                Value::State(state) => Ok((variable, Finding::State(model.find_state(variable, &state)?))),
                Value::Weights(weights) => Ok((variable, model.soft_finding(variable, &weights)?)),
            }
        };
        match given {
            Given::Named(named) => named.into_iter().map(finding).collect::<Result<_, _>>().map_err(wrong),
            Given::File(path) => job::run(py, resources, |context, _| self.0.read_evidence(&path, context)),
        }
    }
}

#[pymethods]
impl Graph {
    #[staticmethod]
    fn read(
        py: Python<'_>,
        model: PathBuf,
        nodes: Option<PathBuf>,
        labels: Option<PathBuf>,
        coupling: Option<Shared>,
        resources: Resources,
    ) -> PyResult<Self> {
        let coupling = coupling.map(|own| match own {
            Shared::Potts(strength) => Coupling::Potts(strength),
            Shared::File(path) => Coupling::File(path),
        });
        let files = Files { model, nodes, labels, coupling };
        let mut network = job::run(py, &resources, |context, _| Network::read(&files, context))?;
        warn(py, &std::mem::take(&mut network.warnings))?;
        Ok(Self(network))
    }

    #[staticmethod]
    fn from_factors(py: Python<'_>, states: Vec<usize>, factors: Vec<(Vec<u32>, PyBuffer<f64>)>) -> PyResult<Self> {
        let tables = factors.iter().map(|(_, table)| table.to_vec(py)).collect::<PyResult<Vec<_>>>()?;
        let factors = factors.iter().zip(&tables).map(|((scope, _), table)| (&scope[..], &table[..]));
        Network::from_factors(&states, factors).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn from_edges(
        py: Python<'_>,
        states: usize,
        priors: PyBuffer<f64>,
        ends: PyBuffer<u32>,
        matrices: PyBuffer<f64>,
    ) -> PyResult<Self> {
        let edges = ends.to_vec(py)?.as_chunks().0.to_vec();
        Network::from_edges(states, priors.to_vec(py)?, edges, matrices.to_vec(py)?).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn potts(states: usize, strength: f64) -> PyResult<Vec<f64>> {
        PairGraph::potts(states, strength).map_err(wrong)
    }

    fn variables(&self) -> Vec<String> {
        (0..self.0.model.graph.variables()).map(|variable| self.0.model.names.variable(variable).into_owned()).collect()
    }

    /// A variable's number, and the names of its states.
    fn find(&self, name: &str) -> PyResult<(usize, Vec<String>)> {
        let (model, variable) = (&self.0.model, self.0.model.find_variable(name).map_err(wrong)? as usize);
        Ok((
            variable,
            (0..model.graph.state_range(variable).len())
                .map(|state| model.names.state(variable, state).into_owned())
                .collect(),
        ))
    }

    fn observe(&mut self, py: Python<'_>, given: Given, resources: Resources) -> PyResult<()> {
        self.evidence(py, given, &resources).map(|evidence| self.0.observe(evidence))
    }

    fn forget(&mut self, names: Option<Vec<String>>) -> PyResult<()> {
        let Some(names) = names else {
            self.0.forget_all();
            return Ok(());
        };
        let variables = names.iter().map(|name| self.0.model.find_variable(name)).collect::<Result<Vec<_>, _>>();
        variables.map_err(wrong)?.into_iter().for_each(|variable| self.0.forget(variable));
        Ok(())
    }

    /// `given` holds for this run only.
    fn infer(
        &mut self,
        py: Python<'_>,
        given: Given,
        asked: Asked,
        warm_start: bool,
        resources: Resources,
    ) -> PyResult<Inference> {
        let (settings, evidence) = (asked.settings().map_err(raise)?, self.evidence(py, given, &resources)?);
        let messages = self.0.messages.take().filter(|_| warm_start);
        let mut network = self.0.clone();
        network.messages = messages;
        network.observe(evidence);
        let inferred = job::run(py, &resources, |context, _| network.infer(&settings, context));
        self.0.messages = network.messages;
        inferred.and_then(|own| warn(py, &own.run.warnings).map(|()| Inference(own)))
    }
}

#[pymethods]
impl Inference {
    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (found, Inferred { solution, run, model, .. }) = (PyDict::new(py), &self.0);
        let sizes: Vec<u32> =
            (0..model.graph.variables()).map(|own| model.graph.state_range(own).len() as u32).collect();
        found.set_item("method", self.0.method().to_string())?;
        found.set_item("converged", solution.course.converged)?;
        found.set_item("iterations", solution.course.iterations.len())?;
        found.set_item("updates", solution.course.updates())?;
        found.set_item("residual", solution.course.residual())?;
        found.set_item("residuals", solution.course.iterations.iter().map(|own| own.residual).collect::<Vec<_>>())?;
        found.set_item("log10_z", self.0.log10_z())?;
        found.set_item("log10_weight", self.0.log10_weight())?;
        found.set_item("device", &run.trace.device)?;
        found
            .set_item("seconds", by_name(py, [("total", run.trace.seconds)].into_iter().chain(run.trace.phases()))?)?;
        found.set_item("sizes", PyByteArray::new(py, bytemuck::cast_slice(&sizes)))?;
        found.set_item("marginals", PyByteArray::new(py, bytemuck::cast_slice(&solution.marginals)))?;
        found.set_item("assignment", PyByteArray::new(py, bytemuck::cast_slice(&solution.assignment)))?;
        Ok(found)
    }

    fn save(&self, py: Python<'_>, path: PathBuf, resources: Resources) -> PyResult<()> {
        job::run(py, &resources, |context, _| self.0.save(&path, context))
    }

    fn save_report(&self, path: PathBuf) -> PyResult<()> {
        Report::of_inference("a graph", &self.0).save(&path).map_err(raise)
    }
}

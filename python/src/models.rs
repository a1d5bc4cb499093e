//! Builds models.

use crate::{Outcome, named};
use metrogpu::{Boltzmann, Error, Quadratic, Stan, StanSpec, model_from_json};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use std::any::Any;
use std::path::PathBuf;

#[pyclass(frozen)]
pub struct Model(pub Box<dyn metrogpu::Model>);

/// What makes an energy function a model: the βs, whether it is maximised, the clamps, and whether log Z is wanted.
type Options = (Vec<f64>, bool, Vec<(String, i8)>, bool);
type Terms<'py> = (Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<u32>>, Bound<'py, PyArray1<f64>>);

impl Model {
    pub fn boltzmann(&self) -> Outcome<&Boltzmann> {
        let any: &dyn Any = self.0.as_ref();
        Ok(any.downcast_ref().ok_or_else(|| Error::Input("this needs a Boltzmann model".into()))?)
    }

    fn of_quadratic(quadratic: Quadratic, (betas, maximize, clamps, log_z): Options) -> Outcome<Self> {
        let model = Boltzmann::new(if maximize { quadratic.maximized() } else { quadratic }, &betas)?
            .clamped(clamps)?;
        Ok(Self(Box::new(if log_z { model.with_log_z() } else { model })))
    }
}

#[pymethods]
impl Model {
    /// From the words that follow a verb on the command line, so that both have the same defaults.
    #[staticmethod]
    fn from_arguments(py: Python, arguments: Vec<String>) -> Outcome<Self> {
        Ok(Self(py.detach(|| metrogpu::cli::model(arguments))?))
    }

    #[staticmethod]
    fn from_json(py: Python, json: &str) -> Outcome<Self> {
        let json = serde_json::from_str(json)?;
        Ok(Self(py.detach(|| model_from_json(&json))?))
    }

    #[staticmethod]
    fn stan(py: Python, program: String, data: Option<String>, init: Option<String>) -> Outcome<Self> {
        Ok(Self(Box::new(py.detach(|| Stan::new(&StanSpec { program, data, init }))?)))
    }

    #[staticmethod]
    fn read_text(path: PathBuf) -> Outcome<String> {
        Ok(Stan::read_text(&path)?)
    }

    /// `terms` are the biases, each coupling's two units, its weight, and the offset.
    #[staticmethod]
    fn from_terms(
        vartype: &str,
        terms: (
            PyReadonlyArray1<f64>,
            PyReadonlyArray1<u32>,
            PyReadonlyArray1<u32>,
            PyReadonlyArray1<f64>,
            f64,
        ),
        labels: Option<Vec<String>>,
        options: Options,
    ) -> Outcome<Self> {
        let (biases, first, second, weights, offset) = terms;
        let edges = first.as_slice()?.iter().zip(second.as_slice()?).map(|(&first, &second)| [first, second]);
        let quadratic = Quadratic::new(
            named(vartype)?,
            biases.as_slice()?.to_vec(),
            edges.zip(weights.as_slice()?.iter().copied()),
            offset,
        )?;
        Self::of_quadratic(
            if let Some(labels) = labels { quadratic.with_labels(labels)? } else { quadratic },
            options,
        )
    }

    #[staticmethod]
    fn from_file(
        py: Python,
        path: PathBuf,
        format: Option<&str>,
        vartype: Option<&str>,
        options: Options,
    ) -> Outcome<Self> {
        let (format, vartype) = (format.map(named).transpose()?, vartype.map(named).transpose()?);
        Self::of_quadratic(py.detach(|| Quadratic::read(&path, format, vartype))?, options)
    }

    fn to_json(&self) -> String {
        self.0.to_json().to_string()
    }

    fn most_shards(&self, given: &str) -> Outcome<usize> {
        Ok(crate::runs::settings(given)?.most_shards(self.0.as_ref()))
    }

    fn caution(&self) -> Option<String> {
        self.0.caution()
    }

    fn labels(&self) -> Outcome<Vec<String>> {
        let quadratic = self.boltzmann()?.quadratic();
        Ok((0..quadratic.units()).map(|unit| quadratic.label(unit)).collect())
    }

    /// The biases, the edges' units in turn, and their weights.
    fn terms<'py>(&self, py: Python<'py>) -> Outcome<Terms<'py>> {
        let quadratic = self.boltzmann()?.quadratic();
        let [biases, weights] =
            [quadratic.biases(), quadratic.weights()].map(|terms| terms.to_vec().into_pyarray(py));
        Ok((biases, quadratic.edges().concat().into_pyarray(py), weights))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

//! Persistent chains.

use crate::models::Model;
use crate::{Outcome, device, named};
use metrogpu::{MachineSettings, Model as _};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use std::sync::{Mutex, PoisonError};

type Reals<'py> = Bound<'py, PyArray1<f64>>;
type Given<'py, T = f64> = PyReadonlyArray1<'py, T>;
/// The chains, the update, the seed and the device.
type Options = (usize, String, Option<u64>, String);

#[pyclass(frozen)]
pub struct Machine(Mutex<metrogpu::Machine>);

#[pyclass(frozen)]
pub struct Rbm(Mutex<metrogpu::Rbm>);

fn settings((chains, update, seed, _): &Options, beta: f64) -> Outcome<MachineSettings> {
    Ok(MachineSettings { chains: *chains, beta, update: named(update)?, seed: *seed })
}

/// Works on something without the GIL.
fn with<M: Send, T: Send>(
    py: Python,
    held: &Mutex<M>,
    work: impl FnOnce(&mut M) -> metrogpu::Result<T> + Send,
) -> Outcome<T> {
    Ok(py.detach(|| work(&mut held.lock().unwrap_or_else(PoisonError::into_inner)))?)
}

/// Block by block, with a look for Ctrl-C after each.
fn advance<M: Send>(
    py: Python,
    held: &Mutex<M>,
    machine: fn(&mut M) -> &mut metrogpu::Machine,
    mut sweeps: u64,
) -> Outcome<()> {
    while sweeps > 0 {
        sweeps -= with(py, held, |held| {
            let block = machine(held).block_sweeps().min(sweeps);
            machine(held).advance(block).map(|()| block)
        })?;
        py.check_signals()?;
    }
    Ok(())
}

#[pymethods]
impl Machine {
    #[new]
    fn new(py: Python, model: &Model, options: Options) -> Outcome<Self> {
        let model = model.boltzmann()?;
        let settings = settings(&options, model.betas()[0])?;
        Ok(Self(py.detach(|| metrogpu::Machine::of_model(model, &settings, &device(&options.3)?))?.into()))
    }

    fn advance(&self, py: Python, sweeps: u64) -> Outcome<()> {
        advance(py, &self.0, |machine| machine, sweeps)
    }

    fn set_weights(&self, py: Python, biases: Given, weights: Given) -> Outcome<()> {
        let (biases, weights) = (biases.as_slice()?, weights.as_slice()?);
        with(py, &self.0, |machine| machine.set_weights(biases, weights))
    }

    fn clamp(&self, py: Python, units: Vec<usize>, values: Given<i8>) -> Outcome<()> {
        let values = values.as_slice()?;
        with(py, &self.0, |machine| machine.clamp(&units, values))
    }

    fn set_states(&self, py: Python, states: Given<i8>) -> Outcome<()> {
        let states = states.as_slice()?;
        with(py, &self.0, |machine| machine.set_states(states))
    }

    fn states<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyArray1<i8>>> {
        Ok(with(py, &self.0, |machine| machine.states())?.into_pyarray(py))
    }

    fn means<'py>(&self, py: Python<'py>) -> Outcome<(Reals<'py>, Reals<'py>)> {
        let means = with(py, &self.0, |machine| machine.means())?;
        Ok((means.units.into_pyarray(py), means.edges.into_pyarray(py)))
    }
}

#[pymethods]
impl Rbm {
    #[new]
    fn new(
        py: Python,
        w: Given,
        a: Given,
        b: Given,
        vartype: &str,
        beta: f64,
        options: Options,
    ) -> Outcome<Self> {
        let (w, a, b, vartype, settings) =
            (w.as_slice()?, a.as_slice()?, b.as_slice()?, named(vartype)?, settings(&options, beta)?);
        Ok(Self(py.detach(|| metrogpu::Rbm::new(vartype, w, a, b, &settings, &device(&options.3)?))?.into()))
    }

    fn advance(&self, py: Python, sweeps: u64) -> Outcome<()> {
        advance(py, &self.0, metrogpu::Rbm::machine, sweeps)
    }

    fn moments<'py>(&self, py: Python<'py>) -> Outcome<[Reals<'py>; 3]> {
        let moments = with(py, &self.0, |rbm| rbm.advance(0))?;
        Ok([moments.weights, moments.visible, moments.hidden].map(|means| means.into_pyarray(py)))
    }

    fn set_weights(&self, py: Python, w: Given, a: Given, b: Given) -> Outcome<()> {
        let (w, a, b) = (w.as_slice()?, a.as_slice()?, b.as_slice()?);
        with(py, &self.0, |rbm| rbm.set_weights(w, a, b))
    }

    fn clamp_visible(&self, py: Python, batch: Option<Given<i8>>) -> Outcome<()> {
        let batch = batch.as_ref().map(|batch| batch.as_slice()).transpose()?;
        with(py, &self.0, |rbm| rbm.clamp_visible(batch))
    }

    fn states<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyArray1<i8>>> {
        Ok(with(py, &self.0, |rbm| rbm.machine().states())?.into_pyarray(py))
    }
}

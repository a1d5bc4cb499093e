//! The native half of the Python package. Settings come in as JSON, and results go out as JSON and arrays.

mod models;
mod runs;
mod training;
mod watch;

use metrogpu::{Device, Error};
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::{Mutex, OnceLock, PoisonError};

/// A failure of the library, on its way to becoming an exception.
pub struct Failure(PyErr);

type Outcome<T> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(match error {
            Error::Input(_) | Error::Unsupported(_) => PyValueError::new_err(error.to_string()),
            Error::Device(_) => PyRuntimeError::new_err(error.to_string()),
            Error::Storage(_) => PyOSError::new_err(error.to_string()),
        })
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Error::Input(error.to_string().split(" at line ").next().unwrap_or_default().into()).into()
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<numpy::AsSliceError> for Failure {
    fn from(error: numpy::AsSliceError) -> Self {
        Self(error.into())
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

/// One of the names that the command line takes for an option.
fn named<T: clap::ValueEnum>(name: &str) -> Outcome<T> {
    let known =
        T::value_variants().iter().filter_map(T::to_possible_value).map(|value| value.get_name().to_owned());
    Ok(T::from_str(name, true)
        .map_err(|_| Error::Input(format!("{name:?} is none of {}", known.collect::<Vec<_>>().join(", "))))?)
}

/// A device stays open, with its compiled shaders, until it fails.
fn device(choice: &str) -> metrogpu::Result<Device> {
    static OPEN: Mutex<BTreeMap<String, Device>> = Mutex::new(BTreeMap::new());
    static PROCESS: OnceLock<u32> = OnceLock::new();
    // A forked child has neither the threads nor the device, and would wait for them for ever.
    if *PROCESS.get_or_init(std::process::id) != std::process::id() {
        let advice = "start processes with multiprocessing.get_context(\"spawn\")";
        return Err(Error::Device(format!("this process was forked after metrogpu had run; {advice}")));
    }
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    if !open.get(choice).is_some_and(Device::is_healthy) {
        open.insert(choice.into(), Device::open(&choice.parse()?)?);
    }
    Ok(open[choice].clone())
}

#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| metrogpu::cli::main(arguments))
}

#[pyfunction]
fn devices(py: Python) -> Outcome<String> {
    let adapters = py.detach(metrogpu::adapters).into_iter().map(|adapter| adapter.info);
    Ok(serde_json::to_string(&adapters.chain([Device::cpu().info()]).collect::<Vec<_>>())?)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::models::Model;
    #[pymodule_export]
    use super::runs::{Report, anneal, bench, check, exact, merge, open, resume, sample, stored_draws};
    #[pymodule_export]
    use super::training::{Machine, Rbm};
    #[pymodule_export]
    use super::{devices, main};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

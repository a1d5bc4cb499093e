//! The verbs.

use crate::models::Model;
use crate::watch::watched;
use crate::{Outcome, device, named};
use metrogpu::cli::render;
use metrogpu::{
    Anneal, AnnealSettings, Array, Check, Continuation, Cooling, Destination, Error, ExactReport, Existing,
    Keep, Run, Settings, report,
};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::time::Duration;

#[expect(clippy::large_enum_variant, reason = "each lies alone on Python's heap")]
enum Found {
    Run(Run),
    Check(Check),
    Exact(ExactReport),
    Anneal(Anneal),
}

/// What a verb has found.
#[pyclass(frozen)]
pub struct Report(Found);

/// A report, and the exception that cut its run short.
type Ended = (Report, Option<PyErr>);
/// Each one's name, shape, type and bytes.
type Arrays<'py> = Vec<(String, Vec<usize>, &'static str, Flat<'py, u8>)>;
type Flat<'py, T> = Bound<'py, PyArray1<T>>;
type Callback = Option<Py<PyAny>>;

#[pymethods]
impl Report {
    fn to_json(&self) -> Outcome<String> {
        Ok(match &self.0 {
            Found::Run(run) => serde_json::to_string(run),
            Found::Check(check) => serde_json::to_string(check),
            Found::Exact(exact) => serde_json::to_string(exact),
            Found::Anneal(anneal) => serde_json::to_string(anneal),
        }?)
    }

    fn text(&self, model: &Model) -> Outcome<String> {
        Ok(match &self.0 {
            Found::Run(run) => format!("{}\n{}", model.0, render::run(run)),
            Found::Check(check) => format!("{}\n{}", model.0, render::check(check)),
            Found::Exact(exact) => format!("{}\n{}", model.0, render::exact(exact)),
            Found::Anneal(anneal) => render::anneal(model.boltzmann()?, anneal),
        })
    }

    fn page(&self) -> Outcome<String> {
        Ok(match &self.0 {
            Found::Run(run) => report::runs_page(&[("", run)]),
            Found::Check(check) => report::check_page(check),
            _ => Err(Error::Input("only a run or a check has a report".into())),
        }?)
    }

    /// Why a run or a check cannot be trusted, if so.
    fn doubt(&self) -> Option<String> {
        match &self.0 {
            Found::Run(run) => (!run.is_trusted()).then(|| render::run_verdict(run)),
            Found::Check(check) => (!check.passed).then(|| render::check_verdict(check)),
            _ => None,
        }
    }

    /// An anneal's last states, by chain and unit, and their energies.
    fn last_states<'py>(&self, py: Python<'py>, model: &Model) -> Outcome<(Flat<'py, i8>, Flat<'py, f64>)> {
        let Found::Anneal(anneal) = &self.0 else { Err(Error::Input("this is no anneal".into()))? };
        Ok((anneal.states(model.boltzmann()?).into_pyarray(py), anneal.energies.clone().into_pyarray(py)))
    }
}

fn seconds(seconds: Option<f64>) -> Outcome<Option<Duration>> {
    let duration =
        |seconds: f64| Duration::try_from_secs_f64(seconds).ok().filter(|duration| !duration.is_zero());
    Ok(seconds
        .map(|given| {
            duration(given).ok_or_else(|| Error::Input(format!("a time is {given}, but must be positive")))
        })
        .transpose()?)
}

/// The defaults, with whatever is given.
pub fn settings(given: &str) -> Outcome<Settings> {
    let (mut all, given) =
        (json!(Settings::default()), serde_json::from_str::<serde_json::Map<String, Value>>(given)?);
    let time_limit = seconds(given.get("time_limit").and_then(Value::as_f64))?;
    given.into_iter().filter(|(_, value)| !value.is_null()).for_each(|(name, value)| all[name] = value);
    Ok(Settings { time_limit, ..serde_json::from_value(all)? })
}

fn arrays(py: Python<'_>, arrays: Vec<Array>) -> Arrays<'_> {
    arrays
        .into_iter()
        .map(|array| (array.name, array.shape, array.data_type, array.bytes.into_pyarray(py)))
        .collect()
}

/// `keep` is the chains, whether states are saved, the variables, and whether the last states are wanted.
/// `out` is the path, whether to resume, whether to replace, and the seconds between checkpoints.
#[pyfunction]
pub fn sample<'py>(
    py: Python<'py>,
    model: &Model,
    given: &str,
    on: &str,
    keep: (Option<usize>, bool, Option<Vec<String>>, bool),
    out: Option<(PathBuf, bool, bool, Option<f64>)>,
    report: Callback,
) -> Outcome<(Ended, Arrays<'py>)> {
    let (model, settings, (keep_chains, save_states, variables, last_states)) =
        (model.0.as_ref(), settings(given)?, keep);
    let checkpoint_every = seconds(out.as_ref().and_then(|out| out.3))?;
    let (found, raised) = watched(py, &report, |monitor| match out {
        Some((path, resumes, replaces, _)) => {
            let to = Destination {
                path,
                existing: Existing::new(resumes, replaces),
                save_states,
                keep_chains,
                variables,
                checkpoint_every,
            };
            Ok((metrogpu::sample_to(model, &settings, &device(on)?, &to, monitor)?, Vec::new()))
        }
        None if keep_chains == Some(0) => {
            Ok((metrogpu::sample_with_progress(model, &settings, &device(on)?, monitor)?, Vec::new()))
        }
        None => {
            let keep = Keep { keep_chains, save_states, variables, last_states };
            metrogpu::sample_with_draws(model, &settings, &device(on)?, &keep, monitor)
        }
    });
    let (run, kept) = found?;
    Ok(((Report(Found::Run(run)), raised), arrays(py, kept)))
}

#[pyfunction]
pub fn check(py: Python, model: &Model, given: &str, on: &str, report: Callback) -> Outcome<Ended> {
    let settings = settings(given)?;
    let (check, raised) = watched(py, &report, |monitor| {
        metrogpu::check_with_progress(model.0.as_ref(), &settings, &device(on)?, monitor)
    });
    Ok((Report(Found::Check(check?)), raised))
}

#[pyfunction]
pub fn exact(py: Python, model: &Model, given: &str, transition: Option<&str>) -> Outcome<Report> {
    let (settings, sweep) = (
        settings(given)?,
        transition.map(|update| Outcome::Ok((model.boltzmann()?, named(update)?))).transpose()?,
    );
    let exact = py.detach(|| {
        let transitions =
            sweep.map(|(model, update)| model.transitions(update)).transpose()?.unwrap_or_default();
        metrogpu::exact(model.0.as_ref(), &settings).map(|exact| exact.with_transitions(transitions))
    });
    Ok(Report(Found::Exact(exact?)))
}

/// `search` is the chains, the sweeps, the target, the seconds and the seed. `cooling` is its kind, its ends and its βs.
#[pyfunction]
pub fn anneal(
    py: Python,
    model: &Model,
    on: &str,
    search: Search,
    cooling: (String, Option<(f64, f64)>, Vec<f64>),
    initial_states: PyReadonlyArray1<i8>,
    report: Callback,
) -> Outcome<Ended> {
    let ((chains, sweeps, target, time_limit, seed), (kind, ends, betas)) = (search, cooling);
    let cooling = match kind.as_str() {
        "auto" => Cooling::between(ends),
        "geometric" => Cooling::Geometric(ends),
        "linear" => Cooling::Linear(ends),
        "custom" => Cooling::Custom(betas),
        _ => Err(Error::Input(format!("the schedule {kind:?} is none of auto, geometric, linear, custom")))?,
    };
    let (time_limit, initial_states, model) =
        (seconds(time_limit)?, initial_states.as_slice()?.to_vec(), model.boltzmann()?);
    let settings = AnnealSettings { chains, sweeps, cooling, target, time_limit, seed, initial_states };
    let (found, raised) = watched(py, &report, |monitor| {
        metrogpu::anneal_with_progress(model, &settings, &device(on)?, monitor)
    });
    Ok((Report(Found::Anneal(found?)), raised))
}

type Search = (Option<usize>, Option<u64>, Option<f64>, Option<f64>, Option<u64>);

#[pyfunction]
pub fn resume(
    py: Python,
    path: PathBuf,
    on: &str,
    how: (Option<u64>, Option<f64>, Option<f64>),
    report: Callback,
) -> Outcome<Ended> {
    let how = Continuation { draws: how.0, time_limit: seconds(how.1)?, checkpoint_every: seconds(how.2)? };
    let (run, raised) = watched(py, &report, |monitor| metrogpu::resume(&path, &how, &device(on)?, monitor));
    Ok((Report(Found::Run(run?)), raised))
}

#[pyfunction]
pub fn merge(py: Python, shards: Vec<PathBuf>, out: PathBuf, force: bool) -> Outcome<Report> {
    Ok(Report(Found::Run(py.detach(|| device("cpu").and_then(|_| metrogpu::merge(&shards, &out, force)))?)))
}

#[pyfunction]
pub fn open(py: Python, path: PathBuf) -> Outcome<Report> {
    Ok(Report(Found::Run(py.detach(|| metrogpu::open(&path))?)))
}

#[pyfunction]
pub fn stored_draws(py: Python<'_>, path: PathBuf) -> Outcome<Arrays<'_>> {
    Ok(arrays(py, py.detach(|| metrogpu::stored_draws(&path))?))
}

#[pyfunction]
pub fn bench(py: Python, on: &str) -> Outcome<String> {
    let mut timings = Vec::new();
    for case in metrogpu::bench::cases()? {
        timings.push(py.detach(|| case.time(&device(on)?))?);
        py.check_signals()?;
    }
    Ok(serde_json::to_string(&timings)?)
}

//! Posteriors of Stan programs.

mod chains;
mod data;
#[cfg(test)]
mod fuzzing;
mod gpu;
mod graph;
mod lanes;
mod library;
mod measuring;
mod syntax;
mod tape;
mod trace;
mod tuning;

use crate::chains::{
    Chains, Exact, Levels, Model, Observables, Plan, Quantity, Scale, Snapshot, Spread, Tuning, Update,
};
use crate::continuous::cpu::TEAM;
use crate::continuous::snapshot;
use crate::error::require;
use crate::gpu::Gpu;
use crate::simd::LANES;
use crate::{Error, Result, input};
use data::Data;
use indexmap::IndexMap;
use library::Functions;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use syntax::Fault;
use tape::Tape;
use trace::{Limits, Trace};

const MAX_PROGRAM_MEBIBYTES: u64 = 1;
const MAX_DATA_MEBIBYTES: u64 = 2048;
/// Parsing and tracing recurse as deeply as the program nests. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 256 << 20;
/// The most sums, over all chains and quantities, that a run may keep.
const MAX_SUMS: usize = 1 << 26;

/// The texts from which a posterior is built.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct StanSpec {
    pub program: String,
    /// In Stan's JSON format, as are the initial values of some or all parameters.
    pub data: Option<String>,
    pub init: Option<String>,
}

/// A Stan program with its data, compiled.
///
/// ```
/// use metrogpu::{Device, Settings, Stan, StanSpec, sample};
///
/// let program = "data { int n; } parameters { real<lower=0, upper=1> p; } model { n ~ binomial(10, p); }";
/// let model = Stan::new(&StanSpec { program: program.into(), data: Some(r#"{"n": 2}"#.into()), init: None })?;
/// let run = sample(&model, &Settings { seed: Some(1), ..Settings::default() }, &Device::cpu())?;
/// let p = run.results[0].estimates["p"];
/// assert!(run.converged && (p.mean - 0.25).abs() < 4.0 * p.mcse);
/// # Ok::<(), metrogpu::Error>(())
/// ```
#[derive(Clone)]
pub struct Stan(Arc<Compiled>);

struct Compiled {
    spec: StanSpec,
    trace: Trace,
    density: Tape,
    /// Its outputs are the trace's, and then the guard of the generated quantities.
    quantities: Tape,
}

impl Stan {
    /// Up to this many parameters, sampling needs no more than a few hundred steps per effective draw.
    pub const COMFORTABLE_PARAMETERS: usize = 30;

    pub fn new(spec: &StanSpec) -> Result<Self> {
        Self::within(spec.clone(), Limits::USUAL)
    }

    pub fn read(program: &Path, data: Option<&Path>, init: Option<&Path>) -> Result<Self> {
        let [data, init] = [data, init].map(|path| path.map(Self::read_text).transpose());
        let spec =
            StanSpec { program: input::text(program, MAX_PROGRAM_MEBIBYTES)?, data: data?, init: init? };
        Self::within(spec, Limits::USUAL)
            .map_err(|error| Error::Input(format!("{}: {error}", program.display())))
    }

    /// A program, data or initial values, in UTF-8 or with a byte-order mark.
    pub fn read_text(path: &Path) -> Result<String> {
        input::text(path, MAX_DATA_MEBIBYTES)
    }

    fn within(spec: StanSpec, limits: Limits) -> Result<Self> {
        require!(
            spec.program.len() as u64 <= MAX_PROGRAM_MEBIBYTES << 20,
            "the program is past the limit of 1 MiB"
        );
        let traced = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, || compile(&spec, limits));
            let thread =
                thread.map_err(|error| Error::Device(format!("cannot start the compiler: {error}")))?;
            thread.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause))
        });
        let trace = traced?;
        let dimensions = trace.coordinates.len();
        let outputs: Vec<_> =
            trace.outputs.iter().map(|output| output.id).chain([trace.generated_guard]).collect();
        let [density, quantities] =
            [&[trace.target], &outputs[..]].map(|outputs| Tape::new(&trace.graph, dimensions, outputs));
        Ok(Self(Compiled { spec, trace, density, quantities }.into()))
    }

    /// The number of unconstrained parameters.
    pub fn dimensions(&self) -> usize {
        self.0.trace.coordinates.len()
    }

    /// `lp__` and every quantity at these unconstrained parameters. Random numbers are drawn from `seed`.
    pub fn evaluate(&self, point: &[f64], seed: u64) -> Result<IndexMap<String, f64>> {
        require!(
            point.len() == self.dimensions(),
            "there are {} values for {} parameters",
            point.len(),
            self.dimensions()
        );
        let mut values = Vec::new();
        for tape in [&self.0.density, &self.0.quantities] {
            let mut registers = tape.registers();
            registers.iter_mut().zip(point).for_each(|(register, &value)| register[0].0 = [value; LANES]);
            tape.run(&mut registers, 1, &mut [rand::SeedableRng::seed_from_u64(seed)]);
            values.extend(tape.outputs.iter().map(|&output| registers[output][0].0[0]));
        }
        Ok(self.names().map(String::from).zip(values).collect())
    }

    fn log_densities(&self, points: &[Vec<f64>]) -> Vec<f64> {
        let of_team = |registers: &mut Vec<_>, points: &[Vec<f64>]| {
            self.0.density.first_output(registers, points.iter().map(Vec::as_slice))
        };
        points
            .par_chunks(TEAM * LANES)
            .map_init(|| self.0.density.registers(), of_team)
            .flatten_iter()
            .collect()
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        ["lp__"].into_iter().chain(self.0.trace.outputs.iter().map(|output| output.name.as_str()))
    }

    fn observables_with(&self, spreads: &[Spread]) -> Observables {
        let are_ints = [false].into_iter().chain(self.0.trace.outputs.iter().map(|output| output.is_int));
        let quantity = |(index, (name, is_int)): (usize, (&str, bool))| {
            let Spread { median, low, high } =
                spreads.get(index).copied().unwrap_or(Spread { median: 0.0, low: -1.0, high: 1.0 });
            let is_constant = high - low <= 1e-13 * median.abs() || high - low < 1e-290;
            let margin = if is_constant { median.abs().max(1.0) / 2.0 } else { (high - low) / 4.0 };
            let levels = Levels { lowest: i32::MIN.into(), highest: i32::MAX.into(), spacing: 1.0 };
            Quantity {
                name: name.into(),
                offset: median,
                scale: if is_constant { 1.0 } else { margin },
                quantum: if is_int {
                    1.0
                } else {
                    f64::from(is_constant) * (1e-8 * median.abs()).max(1e-300)
                },
                levels: is_int.then_some(levels),
                range: Some(if is_int && is_constant {
                    (low - 1.0, high + 1.0)
                } else {
                    (low - margin, high + margin)
                }),
            }
        };
        let quantities: Vec<Quantity> = self.names().zip(are_ints).enumerate().map(quantity).collect();
        Observables {
            histograms: quantities.len(),
            quantities,
            has_quantiles: true,
            ..Observables::default()
        }
    }
}

fn compile(spec: &StanSpec, limits: Limits) -> Result<Trace> {
    let explain = |faults: &[Fault]| {
        Error::Input(faults.iter().map(|fault| fault.shown(&spec.program)).collect::<Vec<_>>().join("\n"))
    };
    let mut program = syntax::program(&spec.program).map_err(|fault| explain(&[fault]))?;
    let functions = Functions::resolve(&mut program);
    program.refused.sort_by_key(|fault| fault.place);
    program.refused.dedup();
    if !program.refused.is_empty() {
        return Err(explain(&program.refused[..program.refused.len().min(100)]));
    }
    let data = Data::parse(spec.data.as_deref(), "data").map_err(Error::Input)?;
    let traced = |initial| {
        trace::trace(&program, &functions, &data, initial, limits).map_err(|fault| explain(&[fault]))
    };
    let (mut trace, initial) =
        (traced(None)?, Data::parse(spec.init.as_deref(), "initial values").map_err(Error::Input)?);
    if spec.init.is_some() {
        trace.coordinates = traced(Some(&initial))?.coordinates;
        require!(
            trace.coordinates.iter().any(|coordinate| coordinate.initial.is_some()),
            "the initial values name no parameter"
        );
    }
    Ok(trace)
}

impl Fault {
    /// With its line of the program.
    fn shown(&self, program: &str) -> String {
        let (before, after) = program.split_at(self.place);
        let start = before.rfind(['\n', '\r']).map_or(0, |end| end + 1);
        let number = 1 + before.matches('\n').count().max(before.matches('\r').count());
        let lead: Vec<char> = before[start..].trim_start().chars().rev().take(60).collect();
        let line = lead
            .into_iter()
            .rev()
            .chain(after.chars().take_while(|letter| !matches!(letter, '\n' | '\r')).take(100));
        let line: String = line.map(|letter| if letter.is_control() { ' ' } else { letter }).collect();
        format!("line {number}: {}\n    {}", self.message.replace(char::is_control, " "), line.trim_end())
    }
}

impl fmt::Display for Stan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (dimensions, outputs) = (self.dimensions(), &self.0.trace.outputs);
        let mut names: Vec<&str> =
            outputs.iter().map(|output| output.name.split('[').next().unwrap_or_default()).collect();
        names.dedup();
        let rest = if names.len() > 8 { ", ..." } else { "" };
        let plural = if dimensions == 1 { "" } else { "s" };
        write!(
            f,
            "Stan program with {dimensions} parameter{plural}: {}{rest}",
            names[..names.len().min(8)].join(", ")
        )
    }
}

impl Model for Stan {
    fn to_json(&self) -> serde_json::Value {
        let StanSpec { program, data, init } = &self.0.spec;
        json!({"name": "stan", "parameters": self.dimensions(), "program": program, "data": data, "init": init})
    }

    fn observables(&self, _: usize) -> Observables {
        self.observables_with(&[])
    }

    fn tuned_observables(&self, _: usize, tuning: &Tuning) -> Observables {
        self.observables_with(tuning.fit.as_ref().map_or(&[], |fit| &fit.spreads))
    }

    fn stored_chains(&self) -> Option<usize> {
        Some(64)
    }

    fn caution(&self) -> Option<String> {
        let (count, most) = (self.dimensions(), Self::COMFORTABLE_PARAMETERS);
        (count > most).then(|| {
            format!("This program has {count} parameters. Past {most}, sampling without gradients is slow or fails, unless the posterior is nearly normal.")
        })
    }

    fn scale(&self) -> Scale {
        let (dimensions, quantities) = (self.dimensions(), self.0.trace.outputs.len() + 1);
        Scale {
            updates_per_step: 1,
            step_cost: (self.0.density.cost / 6
                + 40 * dimensions
                + 2 * dimensions * dimensions
                + 4 * quantities
                + 256) as u64,
            max_chains: MAX_SUMS / (2 * quantities),
            pack_chains: LANES,
            bytes_per_draw: (dimensions + 1) * size_of::<f32>(),
            default_ess: 40_000.0,
            draws_per_ess: 1.5,
            is_integer: false,
            patience: 1 << 18,
            rare_steps: 1,
            rungs: 1,
            samples: None,
        }
    }

    fn checked_update(&self) -> Update {
        Update::Auto
    }

    fn tune(&self, update: Update, seed: u64, _chains: usize) -> Result<Tuning> {
        require!(self.dimensions() > 0, "the program has no parameters to sample");
        match update {
            Update::Auto | Update::Jumps => tuning::tune(self, Update::Jumps, seed),
            Update::Metropolis => tuning::tune(self, update, seed),
            _ => Err(Error::Input(format!(
                "a Stan program has no --update {update}; use auto, metropolis or jumps"
            ))),
        }
    }

    fn better_update(&self, update: Update) -> Option<Update> {
        (update == Update::Metropolis).then_some(Update::Jumps)
    }

    fn start(&self, plan: &Plan, snapshot: Option<&Snapshot>, gpu: Option<&Gpu>) -> Result<Box<dyn Chains>> {
        Snapshot::require_version(snapshot, snapshot::STREAM_VERSION)?;
        chains::start(self, plan, snapshot, gpu)
    }

    fn exact(&self) -> Vec<Exact> {
        vec![Exact { method: "a Stan program's posterior has no closed form".into(), ..Exact::default() }]
    }
}

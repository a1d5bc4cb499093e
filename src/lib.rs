//! Metropolis sampling on any Vulkan, Metal or DX12 GPU, with a CPU reference and honest error bars.
//!
//! Build a [`Model`] ([`Mixture`], [`SpinModel`], [`Boltzmann`] or [`Stan`]), open a [`Device`], and call
//! [`sample`], [`check()`] or [`exact()`].
//! [`sample_to`] stores a run, for [`resume`], [`merge`] and [`open`]; [`report`] draws it.
//! A Boltzmann machine can also be searched with [`anneal()`], and trained with a [`Machine`] or an [`Rbm`].
//!
//! ```
//! use metrogpu::{Device, DeviceChoice, SpinModel, Settings, sample};
//!
//! let model = SpinModel::ising([16, 16], SpinModel::CRITICAL_BETA)?;
//! let device = Device::open(&DeviceChoice::Auto)?;
//! let run = sample(&model, &Settings { seed: Some(1), ..Settings::default() }, &device)?;
//!
//! assert!(run.converged, "{}", run.results[0].reason);
//! let energy = run.results[0].estimates["energy"];
//! assert!((energy.mean + 1.453065).abs() < 4.0 * energy.mcse);
//! # Ok::<(), metrogpu::Error>(())
//! ```

pub mod bench;
mod boltzmann;
mod chains;
mod check;
#[doc(hidden)]
pub mod cli;
mod continuous;
mod device;
mod error;
mod exact;
mod exchange;
mod gpu;
mod input;
mod lattice;
mod mixture;
mod model;
pub mod report;
mod rng;
mod run;
mod simd;
mod stan;
mod stats;
mod store;
mod tables;
mod text;

pub use boltzmann::{
    Anneal, AnnealSettings, Best, Boltzmann, Cooling, Format, Machine, MachineSettings, Means, Objective,
    Quadratic, Rbm, RbmMoments, Transition, Vartype, anneal, anneal_with_progress,
};
pub use chains::{Exact, Marginal, Model, Picture, Update};
pub use check::{Check, Test, check, check_with_progress};
pub use device::{Device, DeviceChoice};
pub use error::{Error, Result};
pub use exact::{Distribution, ExactMean, ExactOutcome, ExactReport, exact};
pub use gpu::{Adapter, DeviceInfo, DeviceKind, GpuOptions, adapters};
pub use lattice::{Boundary, Geometry, Lattice, SpinModel, Spins};
pub use mixture::{Mixture, MixtureSpec};
pub use model::model_from_json;
pub use run::{
    Detail, Edges, Ending, Estimate, Histogram, Outcome, Phase, Progress, Run, Settings, Shard, Tempering,
    sample, sample_with_progress,
};
pub use stan::{Stan, StanSpec};
pub use store::{
    Array, Continuation, Destination, Existing, Keep, merge, open, resume, sample_to, sample_with_draws,
    stored_draws,
};

//! The seam between models and the driver: a [`Model`] makes [`Chains`] on a device for a [`Plan`].

mod binning;
mod exact;
mod observables;

pub use binning::{Binning, Counter};
pub use exact::{Exact, Marginal};
pub use observables::{Derived, Levels, Observables, Quantity};

use crate::Result;
use crate::gpu::Gpu;
use crate::stats::Mean;
use serde::Serialize;
use std::fmt;

/// No block is longer, so that counters of 32 bits and sums in f32 are drained in time.
pub const MAX_BLOCK_STEPS: u64 = 1 << 20;
pub const MAX_BLOCK_DRAWS: u64 = 1 << 10;

/// How a chain moves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Update {
    /// The plain local update: a random walk, or checkerboard spin flips
    Metropolis,
    /// Checkerboard heat bath (ising)
    Gibbs,
    /// Random-walk steps in turn with Metropolis-Hastings jumps between components (mixture)
    Jumps,
    /// Independent draws, by inverse transform and Box-Muller (mixture)
    Direct,
    /// Whatever makes the answer right
    Auto,
}

impl fmt::Display for Update {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What a model settles before any chain starts. It follows from the model and seed alone.
#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    /// Never [`Update::Auto`].
    pub update: Update,
    /// The half-width of a random-walk step in whitened coordinates, where there is one.
    pub step: Option<f64>,
}

/// Everything that fixes a set of chains, whatever the device.
#[derive(Debug, Clone)]
pub struct Plan {
    pub seed: u64,
    /// Even and odd chains start in different ways.
    pub chains: usize,
    pub tuning: Tuning,
    /// The first this many chains return their draws.
    pub kept_chains: usize,
    /// Chain `c` is counted in the histograms of group `c % groups`. It is a power of two.
    pub groups: usize,
    /// No block has more draws, and no histogram more bins.
    pub block_draws: u64,
    pub max_bins: usize,
    /// The histograms' edges, or none if warm-up is to choose them.
    pub binnings: Vec<Binning>,
}

impl Plan {
    /// A plan for chains that are advanced and never measured.
    pub fn unmeasured(seed: u64, chains: usize, tuning: Tuning) -> Self {
        Self {
            seed,
            chains,
            tuning,
            kept_chains: 0,
            groups: 1,
            block_draws: 0,
            max_bins: 0,
            binnings: Vec::new(),
        }
    }
}

/// What a model costs and needs, from which the driver sizes a run.
#[derive(Debug, Clone, Copy)]
pub struct Scale {
    /// Attempted flips or proposals in one step of one chain.
    pub updates_per_step: u64,
    /// The work of that step, in spin flips.
    pub step_cost: u64,
    pub max_chains: usize,
    /// What a device holds per chain for each draw of a block.
    pub bytes_per_draw: usize,
    pub default_ess: f64,
    /// The steps after which chains that still disagree are given up.
    pub patience: u64,
}

/// What the chains measured in one block of draws.
pub struct Block {
    /// By chain, then column of the model's [`Observables`].
    pub sums: Vec<f64>,
    /// By group, histogram, then cell.
    pub counts: Vec<u64>,
    /// By kept chain, draw, then quantity with a histogram; scaled as the sums are.
    pub kept_draws: Vec<f64>,
    pub accepted: u64,
}

/// Live chains on one device.
pub trait Chains {
    /// Makes `steps` steps in every chain.
    fn advance(&mut self, steps: u64) -> Result<()>;

    /// Makes `draws` measurements in every chain, each after `thin` steps.
    fn measure(&mut self, draws: u64, thin: u64, binnings: &[Binning]) -> Result<Block>;

    /// Every chain's state in a form that all devices share, for models that use integers alone.
    fn state_bits(&mut self) -> Result<Option<Vec<u32>>> {
        Ok(None)
    }
}

/// A validated distribution that can be sampled. Its `Display` says in one line what it is.
pub trait Model: fmt::Display + Sync {
    /// The model's name and parameters.
    fn to_json(&self) -> serde_json::Value;

    fn beta(&self) -> Option<f64>;

    fn observables(&self) -> Observables;

    fn scale(&self) -> Scale;

    /// The update that `check` uses unless told otherwise.
    fn checked_update(&self) -> Update;

    /// Settles [`Update::Auto`], refuses an update that the model lacks, and runs any pilot.
    fn tune(&self, update: Update, seed: u64) -> Result<Tuning>;

    /// An update that mixes where this one may not.
    fn better_update(&self, _update: Update) -> Option<Update> {
        None
    }

    /// Starts the chains on a GPU, or on the CPU.
    fn start(&self, plan: &Plan, gpu: Option<&Gpu>) -> Result<Box<dyn Chains>>;

    /// The model's own reason to distrust a run whose chains agree, given each quantity's mean
    /// and the smallest effective sample size.
    fn doubt(&self, _means: &[Mean], _ess: f64) -> Option<String> {
        None
    }

    /// The exact answer, as far as it is within reach.
    fn exact(&self) -> Exact;
}

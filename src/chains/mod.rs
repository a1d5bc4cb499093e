//! The seam between models and the driver: a [`Model`] makes [`Chains`] on a device for a [`Plan`].

mod binning;
mod exact;
mod fit;
mod labels;
mod moments;
mod observables;
mod plan;

pub use binning::{Binning, Counter};
pub use exact::{Exact, Marginal};
pub use fit::{Fit, FittedComponent, Spread};
pub use labels::Labels;
pub use moments::{LogZ, Moments};
pub use observables::{Derived, Levels, Observables, Quantity, Rounding, StateShape};
pub use plan::{Plan, Snapshot, Tuning};

use crate::Result;
use crate::error::require;
use crate::gpu::Gpu;
use crate::stats::Mean;
use crate::text::brief;
use serde::{Deserialize, Serialize};
use std::any::Any;
use std::fmt;

/// No block is longer, so that counters of 32 bits and sums in f32 are drained in time.
pub const MAX_BLOCK_STEPS: u64 = 1 << 20;
pub const MAX_BLOCK_DRAWS: u64 = 1 << 10;

pub const MAX_TEMPERATURES: usize = 1000;

/// Is told how much is done of how much, and says whether to go on.
pub type GoOn<'a> = &'a mut dyn FnMut(u64, u64) -> bool;

/// The inverse temperatures of a scan, none of them past `coldest`.
pub fn valid_betas(betas: &[f64], coldest: f64) -> Result<Vec<f64>> {
    require!(
        (1..=MAX_TEMPERATURES).contains(&betas.len()),
        "there are {} temperatures, but there must be from 1 to the limit of {MAX_TEMPERATURES}",
        betas.len()
    );
    for (index, beta) in betas.iter().enumerate() {
        require!(
            (0.0..=coldest).contains(beta),
            "beta is {beta}, but must be from 0 to {} (a temperature of at least {})",
            brief(coldest),
            brief(coldest.recip())
        );
        require!(
            !betas[..index].contains(beta),
            "beta {} (temperature {}) is given twice",
            brief(*beta),
            brief(beta.recip())
        );
    }
    // Adding zero turns −0 into 0.
    Ok(betas.iter().map(|beta| beta + 0.0).collect())
}

/// How a chain moves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Update {
    /// The plain local update: a random walk, or spin flips one colour at a time
    Metropolis,
    /// Heat bath (ising, spin-glass, boltzmann)
    Gibbs,
    /// Swendsen-Wang cluster flips, with local sweeps between them (ising, potts, xy)
    Cluster,
    /// Local sweeps, with swaps between temperatures (lattices, boltzmann)
    Tempering,
    /// Random-walk steps in turn with Metropolis-Hastings jumps between components (mixture, stan)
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

/// What a model costs and needs, from which the driver sizes a run.
#[derive(Debug, Clone, Copy)]
pub struct Scale {
    /// Attempted flips or proposals in one step of one chain, at all its temperatures.
    pub updates_per_step: u64,
    /// The work of that step, in spin flips.
    pub step_cost: u64,
    pub max_chains: usize,
    /// Chains are run this many at a time, however few are asked for.
    pub pack_chains: usize,
    /// What a device holds per chain for each draw of a block.
    pub bytes_per_draw: usize,
    pub default_ess: f64,
    /// Measuring more often than this adds cost and no information.
    pub draws_per_ess: f64,
    /// The chains use integers alone, and so give the same bits on every device.
    pub is_integer: bool,
    /// The steps after which chains that still disagree are given up.
    pub patience: u64,
    /// The steps for which a rare state lasts, once it is reached.
    pub rare_steps: u64,
    /// The temperatures that share a step's updates.
    pub rungs: usize,
    /// The samples of a model with quenched disorder. Each has the same number of chains.
    pub samples: Option<usize>,
}

/// What the chains measured at one temperature, in one block of draws.
pub struct Block {
    /// By chain, then column of the model's [`Observables`].
    pub sums: Vec<f64>,
    /// By group, histogram, then cell.
    pub counts: Vec<u64>,
    /// By kept chain, draw, then quantity with a histogram; scaled as the sums are.
    pub kept_draws: Vec<f64>,
    pub accepted: u64,
}

/// The swaps of a tempering ladder, by pair of neighbouring rungs from the hot end.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Swaps {
    pub attempted: Vec<u64>,
    pub accepted: Vec<u64>,
    /// Journeys from the hottest rung to the coldest and back.
    pub round_trips: u64,
}

impl Swaps {
    pub fn add(&mut self, more: &Self) {
        for (counts, more) in [(&mut self.attempted, &more.attempted), (&mut self.accepted, &more.accepted)] {
            counts.resize(counts.len().max(more.len()), 0);
            counts.iter_mut().zip(more).for_each(|(count, more)| *count += more);
        }
        self.round_trips += more.round_trips;
    }
}

/// A corner of the first chain's lattice.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Picture {
    pub shape: [usize; 2],
    /// By row: each spin's value, or its angle, as one of `levels`.
    pub spins: Vec<u8>,
    pub levels: u8,
}

/// Live chains on one device.
pub trait Chains {
    /// Makes `steps` steps in every chain.
    fn advance(&mut self, steps: u64) -> Result<()>;

    /// Makes `draws` measurements in every chain, each after `thin` steps. The binnings and the blocks are by temperature.
    fn measure(&mut self, draws: u64, thin: u64, binnings: &[Vec<Binning>]) -> Result<Vec<Block>>;

    /// The swaps since the last call.
    fn take_swaps(&mut self) -> Swaps {
        Swaps::default()
    }

    /// Says whether the idle chains that are counted for the errors of [`Moments`] move from now on, as at first.
    fn move_idle(&mut self, _moves: bool) {}

    /// By temperature: the counts of the model's [`Moments`] in the draws since the last call.
    fn take_counts(&mut self) -> Result<Vec<Vec<u32>>> {
        Ok(Vec::new())
    }

    fn snapshot(&self) -> Result<Snapshot>;

    /// The spins of the first `chains` as at their last draw: by chain, element of the state, then temperature.
    fn states(&self, _chains: usize) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// One per temperature, for a model of spins.
    fn pictures(&self) -> Result<Vec<Picture>> {
        Ok(Vec::new())
    }
}

/// A validated distribution that can be sampled. Its `Display` says in one line what it is.
pub trait Model: Any + fmt::Display + Send + Sync {
    /// The model's name and parameters, from which it can be built again bit for bit.
    fn to_json(&self) -> serde_json::Value;

    /// The inverse temperatures, if the model has any.
    fn betas(&self) -> &[f64] {
        &[]
    }

    /// A run has one result per temperature, or just one.
    fn results(&self) -> usize {
        self.betas().len().max(1)
    }

    fn observables(&self, result: usize) -> Observables;

    /// The same, with what a pilot has found out about their sizes.
    fn tuned_observables(&self, result: usize, _tuning: &Tuning) -> Observables {
        self.observables(result)
    }

    /// The chains whose draws are stored by default, if not all.
    fn stored_chains(&self) -> Option<usize> {
        None
    }

    /// What a user should know before a run starts.
    fn caution(&self) -> Option<String> {
        None
    }

    fn scale(&self) -> Scale;

    /// The scale, for an update that changes what a step is.
    fn tuned_scale(&self, _tuning: &Tuning) -> Scale {
        self.scale()
    }

    /// The shape and values of a disorder sample's couplings.
    fn bonds(&self, _sample: usize) -> Option<(Vec<usize>, Vec<i8>)> {
        None
    }

    /// The update that `check` uses unless told otherwise.
    fn checked_update(&self) -> Update;

    /// Settles [`Update::Auto`], refuses an update that the model lacks, and runs any pilot.
    fn tune(&self, update: Update, seed: u64, chains: usize) -> Result<Tuning>;

    /// An update that mixes where this one may not.
    fn better_update(&self, _update: Update) -> Option<Update> {
        None
    }

    /// Starts the chains, afresh or from a snapshot, on a GPU or on the CPU.
    fn start(&self, plan: &Plan, snapshot: Option<&Snapshot>, gpu: Option<&Gpu>) -> Result<Box<dyn Chains>>;

    /// The model's own reason to distrust a run whose chains agree, given each quantity's mean
    /// and the smallest effective sample size.
    fn doubt(&self, _means: &[Mean], _ess: f64) -> Option<String> {
        None
    }

    /// One per temperature, about as precise as `ess` draws, for a model whose observables have it.
    fn log_z(&self, _seed: u64, _ess: f64, _gpu: Option<&Gpu>, _go_on: GoOn) -> Result<Vec<LogZ>> {
        Ok(Vec::new())
    }

    /// The exact answer at each temperature, as far as it is within reach.
    fn exact(&self) -> Vec<Exact>;
}

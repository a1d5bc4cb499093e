//! What fixes a set of chains, and the state from which they can go on.

use super::{Binning, Fit, Update};
use crate::Result;
use crate::error::require;
use crate::rng::Stream;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// What a model settles before any chain starts. It follows from the model and seed alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    /// Never [`Update::Auto`].
    pub update: Update,
    /// The half-width of a random-walk step in whitened coordinates, where there is one.
    pub step: Option<f64>,
    /// The rungs that tempering adds to the model's own temperatures.
    pub extra_betas: Vec<f64>,
    #[serde(default)]
    pub fit: Option<Fit>,
}

impl From<Update> for Tuning {
    fn from(update: Update) -> Self {
        Self { update, step: None, extra_betas: Vec::new(), fit: None }
    }
}

/// Everything that fixes a set of chains, whatever the device. Shards differ only in `own`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub seed: u64,
    /// Those of the whole run at one temperature, sample after sample. Even and odd chains start in different ways.
    pub chains: usize,
    /// The chains to run here.
    pub own: Range<usize>,
    pub tuning: Tuning,
    /// The first this many chains of the whole run are traced, and have their draws stored.
    pub traced_chains: usize,
    pub stored_chains: usize,
    /// Whether each stored draw comes with its spins.
    pub stores_states: bool,
    /// Chain `c` is counted in the histograms of group `c % groups`. It is a power of two.
    pub groups: usize,
    /// No block has more draws, and no histogram more bins.
    pub block_draws: u64,
    pub max_bins: usize,
    /// By temperature: the histograms' edges. There are none if warm-up is to choose them.
    pub binnings: Vec<Vec<Binning>>,
}

impl Plan {
    /// A plan for a pilot, which returns sums and no draws.
    pub fn pilot(seed: u64, chains: usize, tuning: Tuning) -> Self {
        Self {
            seed,
            chains,
            own: 0..chains,
            tuning,
            traced_chains: 0,
            stored_chains: 0,
            stores_states: false,
            groups: 1,
            block_draws: 64,
            max_bins: 1,
            binnings: Vec::new(),
        }
    }

    pub fn is_pilot(&self) -> bool {
        self.traced_chains == 0
    }

    /// How many of the run's first `chains` are run here.
    pub fn own_among(&self, chains: usize) -> usize {
        chains.clamp(self.own.start, self.own.end) - self.own.start
    }

    /// How many chains return their draws here.
    pub fn kept_chains(&self) -> usize {
        self.own_among(self.traced_chains.max(self.stored_chains))
    }
}

/// The state of some chains, in a form that every device shares.
///
/// A unit is a chain, or a pack of chains that share their streams. All units are of one size.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// How the model deals out and uses its streams. A kernel that changes this takes a new number.
    pub stream_version: u32,
    pub units: Range<usize>,
    /// By unit: a lattice's spins in site order, or the bits of a chain's real numbers.
    pub states: Vec<u32>,
    pub streams: Vec<Stream>,
    /// The steps and draws made, as far as anything depends on their number.
    pub steps: u64,
    pub draws: u64,
}

impl Snapshot {
    pub fn require_version(snapshot: Option<&Self>, known: u32) -> Result<()> {
        require!(
            snapshot.is_none_or(|snapshot| snapshot.stream_version == known),
            "only a newer metrogpu can continue this run"
        );
        Ok(())
    }

    /// Appends the units of the next shard. A pack that both have run is the same in both.
    pub fn append(&mut self, next: &Self) {
        let shared = self.units.end - next.units.start;
        self.states.extend(&next.states[shared * next.states.len() / next.units.len()..]);
        self.streams.extend(&next.streams[shared * next.streams.len() / next.units.len()..]);
        self.units.end = next.units.end;
    }
}

//! What the user asks of a run, and the plan that follows from it.

use crate::Result;
use crate::chains::{Binning, MAX_BLOCK_DRAWS, MAX_BLOCK_STEPS, Model, Plan, Scale, Update};
use crate::error::require;
use crate::gpu::MAX_JOINED_BLOCKS;
use crate::stats::MIN_UNITS;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::time::Duration;

/// Chains whose draws are traced for the rank-normalised R-hat.
const TRACED_CHAINS: usize = 64;
/// The effective draws that a chain needs for its R-hat to fall safely under the limit.
pub(super) const ESS_PER_CHAIN: f64 = 160.0;
pub(super) const LEAST_DRAWS: u64 = 128;
/// A block's work in spin flips: a fraction of a second on a CPU.
const BLOCK_COST: u64 = 1 << 32;
/// However small, a step takes as long as this many flips on a device that is mostly idle.
const LEAST_STEP_COST: u64 = 1 << 16;
const BLOCK_BYTES: usize = 16 << 20;

/// How to run. Whatever is `None` is chosen from the model, never from the device.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Settings {
    /// Per temperature and disorder sample.
    pub chains: Option<usize>,
    /// Steps discarded per chain. By default, until the chains have forgotten their starts.
    pub warmup: Option<u64>,
    /// Measurements per chain. By default, until the run has converged and reached `ess`.
    pub draws: Option<u64>,
    /// Steps from one measurement to the next. By default 1 if a length is given, and otherwise
    /// a share of the steps per effective draw.
    pub thin: Option<u64>,
    /// The effective sample size to reach: by default 40,000, or 2,500 for spins.
    pub ess: Option<f64>,
    pub update: Update,
    /// By default a fresh one, which the result reports.
    pub seed: Option<u64>,
    pub bins: usize,
    /// The range of every histogram.
    pub range: Option<(f64, f64)>,
    /// By default ten minutes if `draws` is `None`, and otherwise none.
    #[serde(skip)]
    pub time_limit: Option<Duration>,
    /// Run only a share of the chains. It needs `seed`, `warmup` and `draws`.
    pub shard: Option<Shard>,
}

/// Share `index` of `count`, counted from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            chains: None,
            warmup: None,
            draws: None,
            thin: None,
            ess: None,
            update: Update::Auto,
            seed: None,
            bins: 60,
            range: None,
            time_limit: None,
            shard: None,
        }
    }
}

/// What `check` or a store needs of a run beyond the user's settings.
#[derive(Default)]
pub(crate) struct Extras {
    pub traced_chains: Option<usize>,
    pub stored_chains: usize,
    pub stores_states: bool,
    pub groups: Option<usize>,
    pub binnings: Option<Vec<Vec<Binning>>>,
    pub patience: Option<u64>,
}

/// Enough chains that each needs no more draws than its R-hat does, and more while a step of all
/// of them costs under `spare_cost`. Only large models get fewer than [`MIN_UNITS`], and errors from batches.
pub(crate) fn default_chains(scale: &Scale, ess: f64, spare_cost: u64) -> usize {
    let needed = ((ess / ESS_PER_CHAIN) as usize).min(1 << 17).next_power_of_two();
    let cheap = ((spare_cost / scale.step_cost) as usize).next_power_of_two().min(1024);
    let affordable = ((1 << 30) / scale.step_cost).max(1) as usize;
    let least = if scale.step_cost < LEAST_STEP_COST { MIN_UNITS } else { MIN_UNITS / 2 };
    needed.max(cheap).max(least).min(affordable).next_multiple_of(scale.pack_chains).min(scale.max_chains)
}

/// The most steps in one block.
pub(super) fn block_steps(scale: &Scale, chains: usize) -> u64 {
    (BLOCK_COST / (scale.step_cost * chains.next_multiple_of(scale.pack_chains) as u64).max(LEAST_STEP_COST))
        .clamp(1, MAX_BLOCK_STEPS)
}

impl Settings {
    pub const MAX_CHAINS: usize = 1 << 22;
    pub const MAX_STEPS: u64 = 1_000_000_000_000_000;
    pub const MAX_BINS: usize = 10_000;

    pub(crate) fn target_ess(&self, scale: &Scale) -> f64 {
        self.ess.unwrap_or(scale.default_ess)
    }

    /// The given seed, or a fresh one small enough to survive any JSON reader.
    pub(crate) fn seed_or_fresh(&self) -> u64 {
        self.seed.unwrap_or_else(|| rand::random::<u64>() >> 16)
    }

    pub(super) fn effective_time_limit(&self) -> Option<Duration> {
        self.time_limit.or(self.draws.is_none().then_some(Duration::from_secs(600)))
    }

    /// Refuses settings that are out of range for this model.
    pub fn validate(&self, model: &dyn Model) -> Result<()> {
        let scale = model.scale();
        let max_chains =
            scale.max_chains.min(Self::MAX_CHAINS / model.results()) / scale.samples.unwrap_or(1);
        let counts = [
            ("chains", self.chains.map(|chains| chains as u64), 1, max_chains as u64),
            ("warmup", self.warmup, 0, Self::MAX_STEPS),
            ("thin", self.thin, 1, 1_000_000_000),
            ("draws", self.draws, 1, Self::MAX_STEPS / self.thin.unwrap_or(1).max(1)),
            ("bins", Some(self.bins as u64), 1, Self::MAX_BINS as u64),
        ];
        for (name, count, least, most) in counts {
            let count = count.unwrap_or(least);
            require!(
                (least..=most).contains(&count),
                "--{name} is {count}, but must be from {least} to the limit of {most}"
            );
        }
        if let Some(ess) = self.ess {
            require!((1.0..=1e15).contains(&ess), "--ess is {ess}, but must be from 1 to the limit of 1e15");
        }
        if let Some((from, to)) = self.range {
            let largest = from.abs().max(to.abs());
            require!(
                from < to && largest <= 1e100,
                "--range is {from}:{to}, but must rise from one finite number to another"
            );
            require!(
                (to - from) / self.bins as f64 > (4.0 * f64::EPSILON * largest).max(1e-100),
                "--range {from:?}:{to:?} is too narrow for {} bins",
                self.bins
            );
        }
        if let Some(Shard { index, count }) = self.shard {
            let is_fixed = self.seed.is_some() && self.warmup.is_some() && self.draws.is_some();
            require!(
                is_fixed,
                "--shard needs --seed, --warmup and --draws, so that all shards make the same run"
            );
            require!(
                index < count,
                "--shard is {index}/{count}, but shards are counted from 0 to one less than their number"
            );
            let (option, shares) =
                (scale.samples.map_or("--chains", |_| "--disorder samples"), self.most_shards(model));
            require!(
                count <= shares,
                "{count} shards need at least as many {option}, and there are {shares}"
            );
        }
        Ok(())
    }

    /// A shard takes at least one chain, or one disorder sample.
    pub fn most_shards(&self, model: &dyn Model) -> usize {
        model.scale().samples.unwrap_or_else(|| self.chains_for(&model.scale()))
    }

    /// The chains at one temperature, of all disorder samples together.
    pub(crate) fn chains_for(&self, scale: &Scale) -> usize {
        match scale.samples {
            Some(samples) => {
                samples
                    * self.chains.unwrap_or(
                        MIN_UNITS.min(scale.max_chains).div_ceil(samples).min(scale.max_chains / samples),
                    )
            }
            None => self.chains.unwrap_or_else(|| default_chains(scale, self.target_ess(scale), 1 << 16)),
        }
    }

    /// A shard takes whole samples.
    pub(crate) fn own_chains(&self, model: &dyn Model) -> Range<usize> {
        let scale = &model.scale();
        let (Shard { index, count }, chains) =
            (self.shard.unwrap_or(Shard { index: 0, count: 1 }), self.chains_for(scale));
        let shares = scale.samples.unwrap_or(chains);
        index * shares / count * (chains / shares)..(index + 1) * shares / count * (chains / shares)
    }

    /// The draws per chain that the run will make at least.
    pub(crate) fn least_draws(&self) -> u64 {
        self.draws.unwrap_or(LEAST_DRAWS)
    }

    pub(super) fn plan(&self, model: &dyn Model, extras: &Extras) -> Result<Plan> {
        self.validate(model)?;
        let (seed, chains) = (self.seed_or_fresh(), self.chains_for(&model.scale()));
        let tuning = model.tune(self.update, seed, chains)?;
        let (scale, observables) = (model.tuned_scale(&tuning), model.tuned_observables(0, &tuning));
        let (traced_chains, stored_chains) =
            (extras.traced_chains.unwrap_or(TRACED_CHAINS).min(chains), extras.stored_chains.min(chains));
        let kept_bytes =
            traced_chains.max(stored_chains) * model.results() * observables.histograms * size_of::<f64>();
        let bytes_per_draw = chains.next_multiple_of(scale.pack_chains) * scale.bytes_per_draw + kept_bytes;
        let known_in_advance = || {
            let binning = |quantity| Some(Binning::over(quantity, self.range.or(quantity.range)?, self.bins));
            Some(vec![
                observables.with_histograms().iter().map(binning).collect::<Option<_>>()?;
                model.results()
            ])
        };
        Ok(Plan {
            seed,
            chains,
            tuning,
            own: self.own_chains(model),
            traced_chains,
            stored_chains,
            stores_states: extras.stores_states,
            groups: extras.groups.unwrap_or(1),
            block_draws: ((BLOCK_BYTES / bytes_per_draw) as u64)
                .min(block_steps(&scale, chains) * if scale.is_integer { 1 } else { MAX_JOINED_BLOCKS })
                .clamp(1, MAX_BLOCK_DRAWS),
            max_bins: self.bins,
            binnings: extras.binnings.clone().or_else(known_in_advance).unwrap_or_default(),
        })
    }
}

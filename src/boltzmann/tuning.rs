//! Chooses between local sweeps and tempering, and places the ladder.

use super::Boltzmann;
use super::chains::GraphChains;
use super::setup::PACK;
use crate::chains::{Chains, Model, Plan, Tuning, Update};
use crate::error::require;
use crate::exchange::ladder;
use crate::rng::{self, Purpose};
use crate::stats::{Census, Pace, Tallies};
use crate::{Error, Result};

/// So few units are tempered wherever there may be a barrier: it costs little, and a pilot can miss a narrow valley.
const ALWAYS_TEMPERED_UNITS: usize = 64;
/// A ladder has about √units rungs, and `auto` takes none for a larger model.
const AUTO_TEMPERED_UNITS: usize = 1 << 15;
const PILOT_SWEEPS: u64 = 256;
const PILOT_DRAWS: u64 = 64;
/// Local sweeps will do while the slowest unit seems to need fewer than this for an effective draw.
const SLOW_SWEEPS: f64 = 100.0;

pub fn tune(model: &Boltzmann, update: Update, seed: u64, chains: usize) -> Result<Tuning> {
    match update {
        Update::Metropolis | Update::Gibbs => Ok(update.into()),
        Update::Tempering => tempering(model, model.barrier_free_beta(), seed, chains),
        Update::Auto if model.free_units() > AUTO_TEMPERED_UNITS => Ok(Update::Gibbs.into()),
        Update::Auto => {
            let (coldest, hottest) =
                (model.betas.iter().copied().fold(0.0, f64::max), model.barrier_free_beta());
            let is_needed = coldest > hottest
                && (model.free_units() <= ALWAYS_TEMPERED_UNITS || is_slow(model, coldest, seed)?);
            Ok(is_needed
                .then(|| tempering(model, hottest, seed, chains).ok())
                .flatten()
                .unwrap_or(Update::Gibbs.into()))
        }
        _ => Err(Error::Input(format!(
            "this model has no --update {update}; use auto, metropolis, gibbs or tempering"
        ))),
    }
}

fn is_slow(model: &Boltzmann, beta: f64, seed: u64) -> Result<bool> {
    let pilot = Boltzmann { betas: vec![beta], ..model.clone() };
    let seed = rng::hash(seed, Purpose::Pilot, [3, 0]);
    let plan =
        Plan { traced_chains: 1, block_draws: PILOT_DRAWS, ..Plan::pilot(seed, PACK, Update::Gibbs.into()) };
    let mut chains = GraphChains::new(&pilot, pilot.setup(&plan), &plan, None, None)?;
    chains.advance(PILOT_SWEEPS)?;
    chains.measure(PILOT_DRAWS, 2 * PILOT_SWEEPS / PILOT_DRAWS, &[pilot.observables(0).no_binnings()])?;
    let mut tallies = Tallies::default();
    tallies.add(chains.take_counts()?.remove(0));
    let shares = pilot.moments().shares(&tallies, &Census::new(&plan.own, PACK, PILOT_DRAWS, Pace::FULL));
    let least_ess = shares.iter().map(|share| share.ess()).fold(f64::INFINITY, f64::min);
    Ok((2 * PILOT_SWEEPS * PACK as u64) as f64 / least_ess > SLOW_SWEEPS)
}

fn tempering(model: &Boltzmann, hottest: f64, seed: u64, chains: usize) -> Result<Tuning> {
    let energies =
        |betas: &[f64]| ladder::pilot_energies(&Boltzmann { betas: betas.into(), ..model.clone() }, seed);
    let tuning = Tuning {
        extra_betas: ladder::extra_rungs(&model.betas, hottest, energies)?,
        ..Update::Tempering.into()
    };
    let scale = model.tuned_scale(&tuning);
    require!(
        chains <= scale.max_chains,
        "{chains} chains at {} temperatures are past the limit of 8 GiB of states",
        scale.rungs
    );
    Ok(tuning)
}

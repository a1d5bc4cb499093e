//! The partition function by annealed importance sampling (Neal 2001), from β = 0 through each temperature.

use super::Boltzmann;
use super::acceptance::Acceptance;
use super::gpu::MAX_SCHEDULE;
use super::setup::{PACK, Setup, Sweeper, Work};
use crate::Result;
use crate::chains::{GoOn, LogZ, Model, Update};
use crate::gpu::Gpu;
use crate::rng::{self, Purpose};
use crate::stats::{Mean, Units};
use std::f64::consts::LN_2;

const FIRST_STAGES: usize = 64;
/// The work of the longest run, and of one block, in spin flips.
const MAX_COST: f64 = (1u64 << 39) as f64;
const BLOCK_COST: u64 = 1 << 31;
const MAX_STAGES: usize = 1 << 20;
const BLOCK_BYTES: usize = 16 << 20;
/// With fewer effective weights than this share of the chains, a few dominate and the error is not to be trusted.
const LEAST_EFFECTIVE_SHARE: f64 = 0.5;

/// Runs of growing length, until the weights are even and the error is about that of `ess` draws.
pub fn estimate(model: &Boltzmann, seed: u64, ess: f64, gpu: Option<&Gpu>, go_on: GoOn) -> Result<Vec<LogZ>> {
    let scale = Boltzmann { betas: vec![0.0], ..model.clone() }.scale();
    let affordable = ((1 << 22) / scale.step_cost as usize).clamp(4 * PACK, 128 * PACK);
    let chains =
        affordable.max((ess as usize / 64).min(1 << 16)).min(scale.max_chains).next_multiple_of(PACK);
    let stage_cost = scale.step_cost * chains as u64;
    let block_draws = ((BLOCK_COST / stage_cost) as usize).min(BLOCK_BYTES / (scale.bytes_per_draw * chains));
    let seed = rng::hash(seed, Purpose::Pilot, [4, 0]);
    let setup = Setup {
        block_draws: block_draws.clamp(1, MAX_SCHEDULE),
        ..model.plain_setup(Acceptance::of(Update::Gibbs), seed, chains)
    };
    let mut runs =
        Runs { model, sweeper: setup.sweeper(gpu, &|_, _| None)?, setup, sweeps_made: 0, round: 0 };

    let (mut stages, mut found) = (FIRST_STAGES, Vec::new());
    loop {
        // The first run is short and always ends, so that there is something to report.
        let is_first = found.is_empty();
        let Some(weighted) = runs.run(stages, &mut |done, all| go_on(done, all) || is_first)? else { break };
        let shortfall = |at: &Weighted| {
            let variance = chains as f64 / at.effective_chains - 1.0;
            (variance / (LEAST_EFFECTIVE_SHARE.recip() - 1.0) * 1.25).max(at.log_z.error.powi(2) * ess)
        };
        let shortfall = weighted.iter().map(shortfall).fold(0.0, f64::max);
        found = weighted;
        let most = ((MAX_COST / stage_cost as f64) as usize).min(MAX_STAGES);
        if (shortfall <= 1.0 && !is_first) || 2 * stages > most || !go_on(0, 1) {
            break;
        }
        stages = ((stages as f64 * (1.5 * shortfall).clamp(2.0, 8.0)) as usize).min(most);
    }
    let [_, energy_rounding] = model.prepared().1.rounding(&model.quadratic);
    let judged = |(at, &beta): (Weighted, &f64)| LogZ {
        value: at.log_z.widened(beta * energy_rounding),
        energy: at.energy,
        doubt: (at.effective_chains < LEAST_EFFECTIVE_SHARE * chains as f64).then(|| {
            format!(
                "log_z rests on {:.0} of {chains} importance weights; try a lower beta",
                at.effective_chains
            )
        }),
    };
    Ok(found.into_iter().zip(&model.betas).map(judged).collect())
}

struct Runs<'a> {
    model: &'a Boltzmann,
    setup: Setup,
    sweeper: Box<dyn Sweeper>,
    sweeps_made: u64,
    round: usize,
}

/// One run at one temperature.
#[derive(Clone)]
struct Weighted {
    log_z: Mean,
    energy: Mean,
    effective_chains: f64,
}

impl Runs<'_> {
    /// From 0, in even steps while the model is hot and by even ratios once it is cold. The model's own are among them.
    fn schedule(&self, stages: usize) -> Vec<f64> {
        let coldest = self.model.betas.iter().copied().fold(0.0, f64::max);
        let knee = self.model.typical_fields().last().map_or(1.0, |field| field.recip());
        let span = (coldest / knee).asinh();
        let between = (0..stages).map(|stage| knee * (span * stage as f64 / stages as f64).sinh());
        let mut betas: Vec<f64> = between.chain(self.model.betas.iter().copied()).collect();
        betas.sort_by(f64::total_cmp);
        betas
    }

    fn run(&mut self, stages: usize, go_on: GoOn) -> Result<Option<Vec<Weighted>>> {
        let (model, betas, chains) = (self.model, self.schedule(stages), self.setup.own.len());
        self.sweeper.set_words(self.setup.random_words(self.round, |node, word| model.held(node, word)))?;
        self.round += 1;
        let (mut log_weights, mut energies) =
            (vec![model.free_units() as f64 * LN_2; chains], vec![0.0; chains]);
        let (mut found, mut last_beta, energy) =
            (vec![None; model.betas.len()], 0.0, self.setup.couplings.energies());
        for (index, schedule) in betas.chunks(self.setup.block_draws).enumerate() {
            let (sweeps_made, draws) = (self.sweeps_made, schedule.len());
            let swept = self.sweeper.sweep(Work {
                sweeps_made,
                draws,
                thin: 1,
                is_measured: true,
                moves_idle: false,
                schedule: Some(schedule),
            })?;
            self.sweeps_made += draws as u64;
            for (&beta, terms) in schedule.iter().zip(swept.energies.chunks(chains)) {
                // The weight is that of the state before the sweep at this β.
                for ((log_weight, before), &terms) in log_weights.iter_mut().zip(&mut energies).zip(terms) {
                    *log_weight -= (beta - last_beta) * std::mem::replace(before, energy(terms));
                }
                last_beta = beta;
                if let Some(result) = model.betas.iter().position(|&wanted| wanted == beta) {
                    found[result] = Some(weighted(&log_weights, &energies));
                }
            }
            if !go_on((index * self.setup.block_draws + draws) as u64, betas.len() as u64) {
                return Ok(None);
            }
        }
        Ok(found.into_iter().collect())
    }
}

fn weighted(log_weights: &[f64], energies: &[f64]) -> Weighted {
    let peak = log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let mut units = Units::new(3);
    for (log_weight, energy) in log_weights.iter().zip(energies) {
        let weight = (log_weight - peak).exp();
        units.push([(1, &[weight, weight * weight, weight * (energy - energies[0])][..])]);
    }
    let (weight, means, energy) =
        (units.mean(0), units.means(), units.jackknife(|means| means[2] / means[0]));
    // Sums of many terms are rounded, even where all weights are equal.
    let log_z = Mean { value: peak + weight.value.ln(), error: weight.error / weight.value, ..weight }
        .widened(1e-12 * peak.abs());
    Weighted {
        log_z,
        energy: Mean { value: energies[0] + energy.value, ..energy },
        effective_chains: units.draws() * means[0].powi(2) / means[1],
    }
}

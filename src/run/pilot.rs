//! Chooses histogram edges for a run whose warm-up is given, in a way that every shard repeats.

use super::rule::Rule;
use super::summary::Summary;
use crate::chains::{Binning, Observables, Plan};
use crate::rng::{self, Purpose};
use crate::stats::{MIN_UNITS, Sums};
use crate::{Device, Result};

/// The work of a pilot on a small model, in spin flips.
const COST: u64 = 1 << 28;
/// A pilot that costs more than this is worth compiling a shader for.
const GPU_COST: u64 = 1 << 32;
const DRAWS: u64 = 32;

/// A pilot may end before it is warm. Its two kinds of start then still lie on both sides of the
/// answer, so the edges come out wide, and never miss.
pub fn binnings(rule: &Rule, warmup: u64, device: &Device) -> Result<Vec<Vec<Binning>>> {
    let Rule { model, observables, scale, plan, .. } = rule;
    let chains = (((1 << 18) / scale.step_cost) as usize).clamp(2, MIN_UNITS).min(scale.max_chains);
    let step_cost = scale.step_cost * chains as u64;
    let steps = warmup.min((COST / step_cost).clamp(256, 4096));
    let draws = DRAWS.min(steps / 2);
    if draws as usize * chains < MIN_UNITS {
        return Ok(rule.binnings(&[]));
    }
    let pilot = Plan::pilot(rng::hash(plan.seed, Purpose::Pilot, [1, 0]), chains, plan.tuning.clone());
    // Only integers come out the same on every device.
    let gpu = device.gpu.as_ref().filter(|_| scale.is_integer && step_cost * steps > GPU_COST);
    let mut pilot = model.start(&pilot, None, gpu).or_else(|_| model.start(&pilot, None, None))?;
    pilot.advance(steps / 2)?;
    let empty = |observables: &Observables| {
        Sums::new(chains, Sums::capacity(chains, false), observables.columns(), draws, draws)
    };
    let mut sums: Vec<Sums> = observables.iter().map(empty).collect();
    while sums[0].draws() < draws {
        let count = sums[0].room().min(draws - sums[0].draws());
        let blocks = pilot.measure(count, steps / 2 / draws, &rule.no_binnings())?;
        sums.iter_mut().zip(blocks).for_each(|(sums, block)| sums.add(count, block.sums));
    }
    let seen: Vec<_> = observables
        .iter()
        .zip(&sums)
        .map(|(observables, sums)| Summary::new(observables, sums, None, 1.0))
        .collect();
    Ok(rule.binnings(&seen))
}

//! Chooses histogram edges for a run whose warm-up is given, in a way that every shard repeats.

use super::summary::Summary;
use crate::chains::{Binning, Model, Plan};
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
pub fn binnings(
    model: &dyn Model,
    plan: &Plan,
    warmup: u64,
    bins: usize,
    device: &Device,
) -> Result<Vec<Binning>> {
    let (scale, observables) = (model.scale(), model.observables());
    let chains = (((1 << 18) / scale.step_cost) as usize).clamp(2, MIN_UNITS);
    let step_cost = scale.step_cost * chains as u64;
    let steps = warmup.min((COST / step_cost).clamp(256, 4096));
    if steps < 2 {
        return Ok(Summary::binnings(None, &observables, bins));
    }
    let pilot = Plan::pilot(rng::hash(plan.seed, Purpose::Pilot, [1, 0]), chains, plan.tuning);
    // Models that need a pilot give the same bits on every device.
    let gpu = device.gpu.as_ref().filter(|_| step_cost * steps > GPU_COST);
    let mut pilot = model.start(&pilot, None, gpu).or_else(|_| model.start(&pilot, None, None))?;
    let draws = DRAWS.min(steps / 2);
    pilot.advance(steps / 2)?;
    let mut sums = Sums::new(chains, chains, observables.columns(), draws, draws);
    while sums.draws() < draws {
        let block = sums.room().min(draws - sums.draws());
        sums.add(block, pilot.measure(block, steps / 2 / draws, &observables.no_binnings())?.sums);
    }
    Ok(Summary::binnings(Some(&Summary::new(&observables, &sums)), &observables, bins))
}

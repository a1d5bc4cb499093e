//! Measures a mixture's chains on the CPU. Twin of `mixture.wgsl`.

use super::whitened::Whitened;
use crate::Result;
use crate::chains::{Binning, Block, Chains, Plan, Snapshot, Tuning, Update};
use crate::continuous::cpu::{CpuWalk, Target};
use crate::continuous::{Recorder, Walk, Walker, log_term, product};
use crate::rng::{self, Purpose};
use crate::simd::exp2;
use fearless_simd::prelude::*;

pub struct CpuChains {
    model: Whitened,
    plan: Plan,
    chains: CpuWalk,
}

/// The chains sample the very mixture that their jumps come from.
struct Measured(Option<Recorder>);

impl Target for Measured {
    const IS_CHEAP: bool = true;

    #[inline(always)]
    fn measure<S: Simd, const N: usize>(&mut self, walk: &Walk, walkers: &mut [Walker<S, N>], draw: usize) {
        let Some(recorder) = &mut self.0 else { return };
        for (lanes, walker) in walkers.iter_mut().enumerate() {
            let (dimensions, density) = (walker.dimensions(), walker.density);
            let (position, share) = (&walker.position[..dimensions], density.mass.recip());
            for (index, term) in walk.terms.iter().enumerate() {
                let responsibility = exp2(log_term(term, None, position, &mut walker.scratch) - density.peak);
                recorder.add(lanes, draw, dimensions + index, responsibility.mul_sub(share, term.weight));
            }
            for coordinate in 0..dimensions {
                let [values] = product(walk.unwhiten.as_slice(), coordinate, position);
                recorder.add(lanes, draw, coordinate, values);
            }
        }
    }
}

impl CpuChains {
    pub fn new(model: &Whitened, plan: &Plan, from: &Snapshot) -> Self {
        Self {
            model: model.clone(),
            plan: plan.clone(),
            chains: CpuWalk::new(model.walk(&plan.tuning), from),
        }
    }

    /// Returns the accepted proposals.
    fn burn(&mut self, steps: u64) -> u64 {
        self.chains.run((1, steps), |_| Measured(None), drop).1
    }
}

impl Chains for CpuChains {
    fn advance(&mut self, steps: u64) -> Result<()> {
        self.burn(steps);
        Ok(())
    }

    fn measure(&mut self, draws: u64, thin: u64, binnings: &[Vec<Binning>]) -> Result<Vec<Block>> {
        let (quantities, binnings) = (self.model.quantities(), self.model.scaled(&binnings[0]));
        let begin = |own| Measured(Some(Recorder::new(&self.plan, own, quantities, &binnings, draws)));
        let (recorders, accepted) =
            self.chains.run((draws, thin), begin, |measured| measured.0.expect("it was given one"));
        Ok(vec![Recorder::block(recorders, accepted)])
    }

    fn snapshot(&self) -> Result<Snapshot> {
        Ok(self.chains.snapshot())
    }
}

/// Tunes the random walk's step on a pilot of its own.
pub fn tune_step(model: &Whitened, seed: u64) -> f64 {
    const CHAINS: usize = 64;
    const STEPS_PER_ROUND: u64 = 8;
    let plan = Plan::pilot(rng::hash(seed, Purpose::Pilot, [0, 0]), CHAINS, Update::Direct.into());
    let mut pilot = CpuChains::new(model, &plan, &model.first_snapshot(&plan));
    pilot.burn(1);
    pilot.chains.walk =
        model.walk(&Tuning { step: Some(Walk::first_step(model.dimensions)), ..Update::Metropolis.into() });
    for round in 0..16 {
        let acceptance = pilot.burn(STEPS_PER_ROUND) as f64 / (CHAINS as f64 * STEPS_PER_ROUND as f64);
        pilot.chains.walk.step = pilot.chains.walk.tuned_step(acceptance, round);
    }
    pilot.chains.walk.step
}

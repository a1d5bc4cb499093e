//! Runs a mixture's chains on the CPU's threads.

use super::walker::{Batch, Move, Walker};
use super::whitened::Whitened;
use super::{Mixture, snapshot};
use crate::Result;
use crate::chains::{Binning, Block, Chains, Counter, Plan, Snapshot, Tuning, Update};
use crate::rng::{self, Purpose};
use crate::simd::LANES;
use fearless_simd::{Level, dispatch, prelude::*};
use rayon::prelude::*;

/// A thread takes this many walkers through each stage of a step in turn. One walker alone would
/// leave the processor waiting on its own results.
const TEAM: usize = 8;

pub struct CpuChains {
    model: Whitened,
    plan: Plan,
    batches: Vec<Batch>,
    steps_made: u64,
}

/// What every team does in one block.
struct Job<'a> {
    model: &'a Whitened,
    plan: &'a Plan,
    thresholds: Vec<u32>,
    team: usize,
    first_step: u64,
    draws: u64,
    thin: u64,
}

/// Where a team's measurements go.
struct Output<'a> {
    first_chain: usize,
    sums: &'a mut [f64],
    kept_draws: &'a mut [f64],
    counter: &'a mut Counter,
}

impl CpuChains {
    pub fn new(model: &Whitened, plan: &Plan, from: &Snapshot) -> Self {
        let batch = |index: usize| {
            // Lanes past the last chain repeat it, and are never read.
            let chains: [usize; LANES] =
                std::array::from_fn(|lane| (index * LANES + lane).min(plan.own.len() - 1));
            let lanes = |number: usize| chains.map(|chain| snapshot::real(from, chain, number));
            Batch {
                streams: rng::lane_streams(|lane| from.streams[chains[lane]]),
                density: std::array::from_fn(lanes),
                position: (3..3 + model.dimensions).map(lanes).collect(),
            }
        };
        let batches = (0..plan.own.len().div_ceil(LANES)).into_par_iter().map(batch).collect();
        Self { model: model.clone(), plan: plan.clone(), batches, steps_made: from.steps }
    }

    fn begin(&mut self, draws: u64, thin: u64) -> (Job<'_>, &mut [Batch]) {
        let first_step = self.steps_made;
        self.steps_made += draws * thin;
        let thresholds = self.model.thresholds(self.plan.tuning.update);
        let team = (self.batches.len() / rayon::current_num_threads()).clamp(1, TEAM);
        (
            Job { model: &self.model, plan: &self.plan, thresholds, team, first_step, draws, thin },
            &mut self.batches,
        )
    }

    /// Returns the accepted proposals.
    fn burn(&mut self, steps: u64) -> u64 {
        let (job, batches) = self.begin(1, steps);
        batches.par_chunks_mut(job.team).map(|batches| job.run(batches, None)).sum()
    }
}

impl Chains for CpuChains {
    fn advance(&mut self, steps: u64) -> Result<()> {
        self.burn(steps);
        Ok(())
    }

    fn measure(&mut self, draws: u64, thin: u64, binnings: &[Vec<Binning>]) -> Result<Vec<Block>> {
        let binnings = &binnings[0];
        let (job, batches) = self.begin(draws, thin);
        let (model, plan, team_chains) = (job.model, job.plan, job.team * LANES);
        let columns = 2 * model.quantities();
        let per_kept_chain = draws as usize * model.dimensions;
        let mut sums = vec![0.0; plan.own.len() * columns];
        let mut kept_draws = vec![0.0; plan.kept_chains() * per_kept_chain];
        let mut kept_by_team: Vec<&mut [f64]> = kept_draws.chunks_mut(team_chains * per_kept_chain).collect();
        kept_by_team.resize_with(plan.own.len().div_ceil(team_chains), Default::default);

        let empty = || (model.counter(binnings, plan.groups), 0);
        let (counter, accepted) =
            (batches.par_chunks_mut(job.team), sums.par_chunks_mut(team_chains * columns), kept_by_team)
                .into_par_iter()
                .enumerate()
                .fold(empty, |(mut counter, accepted), (index, (batches, sums, kept_draws))| {
                    let more = job.run(
                        batches,
                        Some(Output {
                            first_chain: index * team_chains,
                            sums,
                            kept_draws,
                            counter: &mut counter,
                        }),
                    );
                    (counter, accepted + more)
                })
                .reduce(empty, |a, b| (a.0.merged(b.0), a.1 + b.1));
        Ok(vec![Block { sums, counts: counter.counts, kept_draws, accepted }])
    }

    fn snapshot(&self) -> Result<Snapshot> {
        Ok(snapshot::gather(&self.plan, self.steps_made, |chain| {
            let (batch, lane) = (&self.batches[chain / LANES], chain % LANES);
            (
                batch.streams.map(|words| words[lane]),
                batch.density.iter().chain(&batch.position).map(move |lanes| lanes[lane]),
            )
        }))
    }
}

impl Job<'_> {
    /// Returns the accepted proposals of the measured chains, or of all lanes if none is measured.
    fn run(&self, batches: &mut [Batch], output: Option<Output>) -> u64 {
        // Few dimensions get loops of a known length.
        dispatch!(Level::new(), simd => match self.model.dimensions {
            1 => self.run_team::<_, 1>(simd, batches, output),
            2 => self.run_team::<_, 2>(simd, batches, output),
            _ => self.run_team::<_, { Mixture::MAX_DIMENSIONS }>(simd, batches, output),
        })
    }

    #[inline(always)]
    fn run_team<S: Simd, const N: usize>(
        &self,
        simd: S,
        batches: &mut [Batch],
        mut output: Option<Output>,
    ) -> u64 {
        let quantities = self.model.quantities();
        let mut walkers: Vec<Walker<S, N>> =
            batches.iter().map(|batch| Walker::load(simd, batch, quantities)).collect();
        let chains =
            output.as_ref().map_or(batches.len() * LANES, |output| output.sums.len() / (2 * quantities));
        for draw in 0..self.draws {
            for step in 0..self.thin {
                self.step(&mut walkers, self.first_step + draw * self.thin + step);
            }
            if let Some(output) = &mut output {
                self.measure(&mut walkers, draw as usize, chains, output);
            }
        }

        walkers.iter().zip(batches).for_each(|(walker, batch)| walker.store(batch));
        for (chain, sums) in
            output.into_iter().flat_map(|output| output.sums.chunks_mut(2 * quantities).enumerate())
        {
            sums.iter_mut()
                .zip(walkers[chain / LANES].sums.as_flattened())
                .for_each(|(sum, lanes)| *sum = lanes[chain % LANES]);
        }
        (0..chains).map(|chain| walkers[chain / LANES].accepted[chain % LANES] as u64).sum()
    }

    #[inline(always)]
    fn step<S: Simd, const N: usize>(&self, walkers: &mut [Walker<S, N>], step: u64) {
        let (&Tuning { update, step: half_width, .. }, terms) = (&self.plan.tuning, &self.model.terms);
        let made = match update {
            Update::Direct => Move::Direct,
            Update::Jumps if step % 2 == 1 => Move::Jump,
            _ => Move::Walk,
        };
        for walker in &mut *walkers {
            match made {
                Move::Walk => walker.propose_walk(half_width.unwrap_or_default()),
                Move::Jump | Move::Direct => walker.propose_jump(terms, &self.thresholds),
            }
        }
        for walker in &mut *walkers {
            walker.begin_density(&terms[0]);
        }
        for term in &terms[1..] {
            for walker in &mut *walkers {
                walker.compare_term(term);
            }
            for walker in &mut *walkers {
                walker.add_term(term);
            }
        }
        for walker in walkers {
            walker.accept_or_reject(made);
        }
    }

    #[inline(always)]
    fn measure<S: Simd, const N: usize>(
        &self,
        walkers: &mut [Walker<S, N>],
        draw: usize,
        chains: usize,
        output: &mut Output,
    ) {
        let dimensions = self.model.dimensions;
        let per_kept_chain = self.draws as usize * dimensions;
        for (first, walker) in (0..chains).step_by(LANES).zip(walkers) {
            let kept = output.kept_draws.get_mut(first * per_kept_chain..).unwrap_or_default();
            for (coordinate, values) in walker.measure(self.model).iter().enumerate() {
                let values = &values.as_slice()[..LANES.min(chains - first)];
                output.counter.count(output.first_chain + first, coordinate, values);
                for (kept, &value) in kept.chunks_mut(per_kept_chain).zip(values) {
                    kept[draw * dimensions + coordinate] = value;
                }
            }
        }
    }
}

/// Tunes the random walk's step on a pilot of its own, towards the best acceptance rate for a
/// Gaussian: 0.44 in one dimension, falling to 0.234 in many.
pub fn tune_step(model: &Whitened, seed: u64) -> f64 {
    const CHAINS: usize = 64;
    const STEPS_PER_ROUND: u64 = 8;
    let dimensions = model.dimensions as f64;
    let target = 0.234 + 0.206 / dimensions;
    let seed = rng::hash(seed, Purpose::Pilot, [0, 0]);
    let plan = Plan::pilot(seed, CHAINS, Update::Direct.into());
    let mut pilot = CpuChains::new(model, &plan, &snapshot::first(model, &plan));
    pilot.burn(1);
    // A uniform step of this half-width has the sd 2.38/√d.
    let mut step = 2.38 * (3.0 / dimensions).sqrt();
    for round in 0..16 {
        pilot.plan.tuning = Tuning { step: Some(step), ..Update::Metropolis.into() };
        let acceptance = pilot.burn(STEPS_PER_ROUND) as f64 / (CHAINS as f64 * STEPS_PER_ROUND as f64);
        step *= (3.0 * (acceptance - target) / (1.0 + f64::from(round) / 4.0)).exp();
    }
    step
}

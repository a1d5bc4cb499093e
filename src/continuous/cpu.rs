//! Runs a walk's chains on the CPU's threads.

use super::walker::{Batch, Move, Walker};
use super::{Walk, snapshot};
use crate::chains::Snapshot;
use crate::rng;
use crate::simd::LANES;
use fearless_simd::{Level, dispatch, prelude::*};
use rayon::prelude::*;
use std::ops::Range;

/// A thread takes this many walkers through each stage of a step in turn. One walker alone would
/// leave the processor waiting on its own results.
pub const TEAM: usize = 8;
pub const MAX_DIMENSIONS: usize = 200;

/// A model's part in the work of one team of walkers.
pub trait Target {
    /// Whether one or two dimensions are worth loops of a known length.
    const IS_CHEAP: bool = false;

    /// Replaces the mixture's density at each walker's proposal with the model's own, if that is another.
    fn weigh<S: Simd, const N: usize>(&mut self, _walk: &Walk, _walkers: &mut [Walker<S, N>]) {}

    fn measure<S: Simd, const N: usize>(&mut self, walk: &Walk, walkers: &mut [Walker<S, N>], draw: usize);
}

pub struct CpuWalk {
    pub walk: Walk,
    pub steps_made: u64,
    own: Range<usize>,
    batches: Vec<Batch>,
}

/// What every team does in one block.
struct Job<'a> {
    walk: &'a Walk,
    thresholds: Vec<u32>,
    first_step: u64,
    draws: u64,
    thin: u64,
}

impl CpuWalk {
    pub fn new(walk: Walk, from: &Snapshot) -> Self {
        let batch = |index: usize| {
            // Lanes past the last chain repeat it, and are never read.
            let chains: [usize; LANES] =
                std::array::from_fn(|lane| (index * LANES + lane).min(from.units.len() - 1));
            let lanes = |number: usize| chains.map(|chain| snapshot::real(from, chain, number));
            Batch {
                streams: rng::lane_streams(|lane| from.streams[chains[lane]]),
                density: std::array::from_fn(lanes),
                position: (3..3 + walk.dimensions).map(lanes).collect(),
            }
        };
        let batches = (0..from.units.len().div_ceil(LANES)).into_par_iter().map(batch).collect();
        Self { walk, steps_made: from.steps, own: from.units.clone(), batches }
    }

    /// Makes `draws` rounds of `thin` steps and a measurement. `begin` makes the target of some of the own chains, and
    /// `end` takes what it has measured. Returns those in order, and the accepted proposals.
    pub fn run<T: Target, R: Send>(
        &mut self,
        (draws, thin): (u64, u64),
        begin: impl Fn(Range<usize>) -> T + Sync,
        end: impl Fn(T) -> R + Sync,
    ) -> (Vec<R>, u64) {
        let job = Job {
            walk: &self.walk,
            thresholds: self.walk.thresholds(),
            first_step: self.steps_made,
            draws,
            thin,
        };
        self.steps_made += draws * thin;
        let (team, chains) =
            ((self.batches.len() / rayon::current_num_threads()).clamp(1, TEAM), self.own.len());
        let run_team = |(index, batches): (usize, &mut [Batch])| {
            let own = index * team * LANES..chains.min((index + 1) * team * LANES);
            let (mut target, chains) = (begin(own.clone()), own.len());
            let accepted = job.run_team(batches, chains, &mut target);
            (end(target), accepted)
        };
        let (results, accepted): (Vec<R>, Vec<u64>) =
            self.batches.par_chunks_mut(team).enumerate().map(run_team).unzip();
        (results, accepted.into_iter().sum())
    }

    pub fn snapshot(&self) -> Snapshot {
        snapshot::gather(self.own.clone(), self.steps_made, |chain| {
            let (batch, lane) = (&self.batches[chain / LANES], chain % LANES);
            (
                batch.streams.map(|words| words[lane]),
                batch.density.iter().chain(&batch.position).map(move |lanes| lanes[lane]),
            )
        })
    }
}

impl Job<'_> {
    /// Returns the accepted proposals.
    fn run_team<T: Target>(&self, batches: &mut [Batch], chains: usize, target: &mut T) -> u64 {
        if const { T::IS_CHEAP } {
            match self.walk.dimensions {
                1 => return dispatch!(Level::new(), simd => self.run::<_, 1>(simd, batches, chains, target)),
                2 => return dispatch!(Level::new(), simd => self.run::<_, 2>(simd, batches, chains, target)),
                _ => {}
            }
        }
        dispatch!(Level::new(), simd => self.run::<_, MAX_DIMENSIONS>(simd, batches, chains, target))
    }

    #[inline(always)]
    fn run<S: Simd, const N: usize>(
        &self,
        simd: S,
        batches: &mut [Batch],
        chains: usize,
        target: &mut impl Target,
    ) -> u64 {
        let mut walkers: Vec<Walker<S, N>> = batches.iter().map(|batch| Walker::load(simd, batch)).collect();
        for draw in 0..self.draws {
            for step in 0..self.thin {
                self.step(&mut walkers, self.first_step + draw * self.thin + step, target);
            }
            target.measure(self.walk, &mut walkers, draw as usize);
        }
        walkers.iter().zip(batches).for_each(|(walker, batch)| walker.store(batch));
        (0..chains).map(|chain| walkers[chain / LANES].accepted[chain % LANES] as u64).sum()
    }

    #[inline(always)]
    fn step<S: Simd, const N: usize>(
        &self,
        walkers: &mut [Walker<S, N>],
        step: u64,
        target: &mut impl Target,
    ) {
        let walk = self.walk;
        let made = match walk.is_direct {
            true => Move::Direct,
            false if step.is_multiple_of(walk.period) => Move::Walk,
            false => Move::Jump,
        };
        for walker in &mut *walkers {
            match made {
                Move::Walk => walker.propose_walk(walk.step),
                Move::Jump | Move::Direct => walker.propose_jump(walk, &self.thresholds),
            }
        }
        for walker in &mut *walkers {
            walker.begin_density(&walk.terms[0], walk.freedom);
        }
        for term in &walk.terms[1..] {
            for walker in &mut *walkers {
                walker.compare_term(term, walk.freedom);
            }
            for walker in &mut *walkers {
                walker.add_term(term);
            }
        }
        target.weigh(walk, walkers);
        for walker in walkers {
            walker.accept_or_reject(made);
        }
    }
}

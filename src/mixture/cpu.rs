//! The mixture's chains on the CPU, one per SIMD lane and in f64. Twin of `mixture.wgsl`.

use super::Mixture;
use super::whitened::{Term, Whitened};
use crate::Result;
use crate::chains::{Binning, Block, Chains, Counter, Plan, Tuning, Update};
use crate::rng::{self, LaneStreams, Pcg, Purpose};
use crate::simd::{LANES, Reals, exp, ln, sin_cos_turns, unit_interval};
use fearless_simd::{Level, dispatch, mask64x8, prelude::*};
use rayon::prelude::*;

/// Peak, mass and jump mass of a chain yet to move: so unlikely that its first proposal is accepted.
pub const START_DENSITY: [f64; 3] = [-1e30, 1.0, 1.0];

/// The chains of one set of lanes.
struct Batch {
    streams: LaneStreams,
    density: [[f64; LANES]; 3],
    position: Vec<[f64; LANES]>,
}

pub struct CpuChains {
    model: Whitened,
    plan: Plan,
    batches: Vec<Batch>,
    steps_made: u64,
}

/// What every batch does in one block.
struct Job<'a> {
    model: &'a Whitened,
    plan: &'a Plan,
    thresholds: Vec<u32>,
    first_step: u64,
    draws: u64,
    thin: u64,
}

/// Where a batch's measurements go.
struct Output<'a> {
    first_chain: usize,
    sums: &'a mut [f64],
    kept_draws: &'a mut [f64],
    counter: &'a mut Counter,
}

impl CpuChains {
    pub fn new(model: &Whitened, plan: &Plan) -> Self {
        let start = model.starts(plan.seed);
        let batch = |index: usize| {
            let starts: [_; LANES] = std::array::from_fn(|lane| start(index * LANES + lane));
            Batch {
                streams: rng::lane_streams(|lane| {
                    rng::stream(plan.seed, Purpose::Update, index * LANES + lane, 0)
                }),
                density: START_DENSITY.map(|value| [value; LANES]),
                position: (0..model.dimensions)
                    .map(|coordinate| starts.each_ref().map(|start| start[coordinate]))
                    .collect(),
            }
        };
        let batches = (0..plan.chains.div_ceil(LANES)).into_par_iter().map(batch).collect();
        Self { model: model.clone(), plan: plan.clone(), batches, steps_made: 0 }
    }

    fn begin(&mut self, draws: u64, thin: u64) -> (Job<'_>, &mut [Batch]) {
        let first_step = self.steps_made;
        self.steps_made += draws * thin;
        let thresholds = self.model.thresholds(self.plan.tuning.update);
        (Job { model: &self.model, plan: &self.plan, thresholds, first_step, draws, thin }, &mut self.batches)
    }

    /// Returns the accepted proposals, in all lanes.
    fn burn(&mut self, steps: u64) -> u64 {
        let (job, batches) = self.begin(1, steps);
        batches.par_iter_mut().map(|batch| job.run(batch, None)).sum()
    }
}

impl Chains for CpuChains {
    fn advance(&mut self, steps: u64) -> Result<()> {
        self.burn(steps);
        Ok(())
    }

    fn measure(&mut self, draws: u64, thin: u64, binnings: &[Binning]) -> Result<Block> {
        let (job, batches) = self.begin(draws, thin);
        let (model, plan) = (job.model, job.plan);
        let scaled: Vec<Binning> = binnings
            .iter()
            .enumerate()
            .map(|(i, bins)| bins.rescaled(model.centre[i], model.sds[i]))
            .collect();
        let columns = 2 * (model.dimensions + model.terms.len());
        let per_kept_chain = draws as usize * model.dimensions;
        let mut sums = vec![0.0; plan.chains * columns];
        let mut kept_draws = vec![0.0; plan.kept_chains * per_kept_chain];
        let mut kept_by_batch: Vec<&mut [f64]> = kept_draws.chunks_mut(LANES * per_kept_chain).collect();
        kept_by_batch.resize_with(batches.len(), Default::default);

        let empty = || (Counter::new(&scaled, plan.groups), 0);
        let (counter, accepted) = (batches, sums.par_chunks_mut(LANES * columns), kept_by_batch)
            .into_par_iter()
            .enumerate()
            .fold(empty, |(mut counter, accepted), (index, (batch, sums, kept_draws))| {
                let more = job.run(
                    batch,
                    Some(Output { first_chain: index * LANES, sums, kept_draws, counter: &mut counter }),
                );
                (counter, accepted + more)
            })
            .reduce(empty, |a, b| (a.0.merged(b.0), a.1 + b.1));
        Ok(Block { sums, counts: counter.counts, kept_draws, accepted })
    }

    fn state_bits(&mut self) -> Result<Option<Vec<u32>>> {
        Ok(None)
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
    let tuning = Tuning { update: Update::Direct, step: None };
    let mut pilot = CpuChains::new(model, &Plan::unmeasured(seed, CHAINS, tuning));
    pilot.burn(1);
    // A uniform step of this half-width has the sd 2.38/√d.
    let mut step = 2.38 * (3.0 / dimensions).sqrt();
    for round in 0..16 {
        pilot.plan.tuning = Tuning { update: Update::Metropolis, step: Some(step) };
        let acceptance = pilot.burn(STEPS_PER_ROUND) as f64 / (CHAINS as f64 * STEPS_PER_ROUND as f64);
        step *= (3.0 * (acceptance - target) / (1.0 + f64::from(round) / 4.0)).exp();
    }
    step
}

/// The density is e^peak · mass, and that of the jump proposal e^peak · jump_mass.
#[derive(Clone, Copy)]
struct Density<S: Simd> {
    peak: Reals<S>,
    mass: Reals<S>,
    jump_mass: Reals<S>,
}

/// A batch in registers, with room for `N` coordinates.
struct Walker<'a, S: Simd, const N: usize> {
    simd: S,
    job: &'a Job<'a>,
    pcg: Pcg<S>,
    density: Density<S>,
    position: [Reals<S>; N],
    proposal: [Reals<S>; N],
    scratch: [Reals<S>; N],
}

impl Job<'_> {
    /// Returns the accepted proposals of the measured chains, or of all lanes if none is measured.
    fn run(&self, batch: &mut Batch, output: Option<Output>) -> u64 {
        // Few dimensions get loops of a known length.
        dispatch!(Level::new(), simd => match self.model.dimensions {
            1 => self.run_lanes::<_, 1>(simd, batch, output),
            2 => self.run_lanes::<_, 2>(simd, batch, output),
            _ => self.run_lanes::<_, { Mixture::MAX_DIMENSIONS }>(simd, batch, output),
        })
    }

    #[inline(always)]
    fn run_lanes<S: Simd, const N: usize>(
        &self,
        simd: S,
        batch: &mut Batch,
        mut output: Option<Output>,
    ) -> u64 {
        let zero = Reals::splat(simd, 0.0);
        let [peak, mass, jump_mass] = batch.density.map(|lanes| Reals::load_array(simd, lanes));
        let mut walker = Walker {
            simd,
            job: self,
            pcg: Pcg::load(simd, &batch.streams),
            density: Density { peak, mass, jump_mass },
            position: std::array::from_fn(|i| {
                batch.position.get(i).map_or(zero, |&lanes| Reals::load_array(simd, lanes))
            }),
            proposal: [zero; N],
            scratch: [zero; N],
        };
        let columns = 2 * (self.model.dimensions + self.model.terms.len());
        let mut sums = vec![zero; columns];
        let mut accepted = zero;
        let update = self.plan.tuning.update;

        for draw in 0..self.draws {
            let first_step = self.first_step + draw * self.thin;
            for step in first_step..first_step + self.thin {
                let jumps = update == Update::Direct || (update == Update::Jumps && step % 2 == 1);
                accepted += walker.advance(jumps).select(zero + 1.0, zero);
            }
            if let Some(output) = &mut output {
                walker.measure(draw as usize, &mut sums, output);
            }
        }

        walker.pcg.store(&mut batch.streams);
        batch.density = [walker.density.peak, walker.density.mass, walker.density.jump_mass]
            .map(|lanes| lanes.to_array());
        batch.position.iter_mut().zip(walker.position).for_each(|(stored, lanes)| *stored = lanes.to_array());
        let Some(output) = output else { return accepted.reduce_sum() as u64 };
        for (lane, chain_sums) in output.sums.chunks_mut(columns).enumerate() {
            chain_sums.iter_mut().zip(&sums).for_each(|(sum, lanes)| *sum = lanes[lane]);
        }
        accepted.as_slice()[..output.sums.len() / columns].iter().sum::<f64>() as u64
    }
}

/// Row `row` of a lower-triangular matrix, stored by columns, times a point.
#[inline(always)]
fn product<S: Simd>(matrix: &[f64], dimensions: usize, row: usize, point: &[Reals<S>]) -> Reals<S> {
    let mut sum = point[0] * matrix[row];
    for column in 1..=row {
        sum = point[column].mul_add(matrix[column * dimensions + row], sum);
    }
    sum
}

#[inline(always)]
fn log_term<S: Simd>(term: &Term, point: &[Reals<S>], offset: &mut [Reals<S>]) -> Reals<S> {
    let (mean, whiten) = (term.mean.as_slice(), term.whiten.as_slice());
    let mut distance = Reals::splat(point[0].simd, 0.0);
    for row in 0..point.len() {
        offset[row] = point[row] - mean[row];
        let standard = product(whiten, point.len(), row, offset);
        distance = standard.mul_add(standard, distance);
    }
    distance.mul_add(-0.5, term.log_scale)
}

impl<S: Simd, const N: usize> Walker<'_, S, N> {
    #[inline(always)]
    fn dimensions(&self) -> usize {
        if N < Mixture::MAX_DIMENSIONS { N } else { self.job.model.dimensions }
    }

    /// A running log-sum-exp: the sums are rescaled whenever a larger term appears.
    #[inline(always)]
    fn density_of_proposal(&mut self) -> Density<S> {
        let point = &self.proposal[..self.dimensions()];
        let terms = &self.job.model.terms;
        let one = Reals::splat(self.simd, 1.0);
        let mut sum = Density {
            peak: log_term(&terms[0], point, &mut self.scratch),
            mass: one,
            jump_mass: one * terms[0].boost,
        };
        for term in &terms[1..] {
            let log_term = log_term(term, point, &mut self.scratch);
            let ratio = exp(-(log_term - sum.peak).abs());
            let is_peak = log_term.simd_gt(sum.peak);
            let (old_scale, new_scale) = (is_peak.select(ratio, one), is_peak.select(one, ratio));
            sum.peak = sum.peak.max(log_term);
            sum.mass = sum.mass.mul_add(old_scale, new_scale);
            sum.jump_mass = sum.jump_mass.mul_add(old_scale, new_scale * term.boost);
        }
        sum
    }

    #[inline(always)]
    fn random_unit(&mut self) -> Reals<S> {
        unit_interval(self.pcg.next())
    }

    #[inline(always)]
    fn propose_walk(&mut self) {
        let width = 2.0 * self.job.plan.tuning.step.unwrap_or_default();
        for coordinate in 0..self.dimensions() {
            self.proposal[coordinate] = (self.random_unit() - 0.5).mul_add(width, self.position[coordinate]);
        }
    }

    /// Picks a component by inverse transform, then a point of it by Box-Muller.
    #[inline(always)]
    fn propose_jump(&mut self) {
        let (job, dimensions) = (self.job, self.dimensions());
        let words = (self.pcg.next() >> 1).to_array();
        let terms = words
            .map(|word| &job.model.terms[job.thresholds.partition_point(|&threshold| threshold <= word) - 1]);
        for coordinate in (0..dimensions).step_by(2) {
            let radius = (ln(self.random_unit()) * -2.0).sqrt();
            let (sin, cos) = sin_cos_turns(self.random_unit() - 0.5);
            self.scratch[coordinate] = radius * cos;
            if coordinate + 1 < dimensions {
                self.scratch[coordinate + 1] = radius * sin;
            }
        }
        let (means, colours) =
            (terms.map(|term| term.mean.as_slice()), terms.map(|term| term.colour.as_slice()));
        for row in 0..dimensions {
            let mut sum = Reals::load_array(self.simd, means.map(|mean| mean[row]));
            for column in 0..=row {
                let entries =
                    Reals::load_array(self.simd, colours.map(|colour| colour[column * dimensions + row]));
                sum = self.scratch[column].mul_add(entries, sum);
            }
            self.proposal[row] = sum;
        }
    }

    /// Proposes, and accepts or rejects.
    #[inline(always)]
    fn advance(&mut self, jumps: bool) -> mask64x8<S> {
        if jumps {
            self.propose_jump()
        } else {
            self.propose_walk()
        }
        let (proposed, current) = (self.density_of_proposal(), self.density);
        let accepted = if self.job.plan.tuning.update == Update::Direct {
            mask64x8::splat(self.simd, true)
        } else {
            // For a jump the peaks cancel against the Hastings ratio q(x) / q(x').
            let factor = if jumps {
                current.jump_mass / proposed.jump_mass
            } else {
                exp((proposed.peak - current.peak).min(60.0))
            };
            (self.random_unit() * current.mass).simd_lt(proposed.mass * factor)
        };
        for coordinate in 0..self.dimensions() {
            self.position[coordinate] = accepted.select(self.proposal[coordinate], self.position[coordinate]);
        }
        self.density = Density {
            peak: accepted.select(proposed.peak, current.peak),
            mass: accepted.select(proposed.mass, current.mass),
            jump_mass: accepted.select(proposed.jump_mass, current.jump_mass),
        };
        accepted
    }

    #[inline(always)]
    fn measure(&mut self, draw: usize, sums: &mut [Reals<S>], output: &mut Output) {
        let (model, dimensions) = (self.job.model, self.dimensions());
        let position = &self.position[..dimensions];
        let chains = output.sums.len() / sums.len();
        let (coordinate_sums, weight_sums) = sums.as_chunks_mut::<2>().0.split_at_mut(dimensions);
        for (coordinate, sums) in coordinate_sums.iter_mut().enumerate() {
            let values = product(model.unwhiten.as_slice(), dimensions, coordinate, position);
            *sums = [sums[0] + values, values.mul_add(values, sums[1])];
            output.counter.count(output.first_chain, coordinate, &values.as_slice()[..chains]);
            for (kept, &value) in
                output.kept_draws.chunks_mut(self.job.draws as usize * dimensions).zip(values.as_slice())
            {
                kept[draw * dimensions + coordinate] = value;
            }
        }
        let share = self.density.mass.recip();
        for (term, sums) in model.terms.iter().zip(weight_sums) {
            let values = exp(log_term(term, position, &mut self.scratch) - self.density.peak)
                .mul_sub(share, term.weight);
            *sums = [sums[0] + values, values.mul_add(values, sums[1])];
        }
    }
}

//! One set of SIMD lanes of chains: propose, accept, measure. Twin of `mixture.wgsl`, in f64.

use super::Mixture;
use super::whitened::{Term, Whitened};
use crate::rng::{LaneStreams, Pcg};
use crate::simd::{LANES, Reals, exp2, ln, sin_cos_turns, unit_interval};
use fearless_simd::prelude::*;

/// A walker between blocks.
pub struct Batch {
    pub streams: LaneStreams,
    pub density: [[f64; LANES]; 3],
    pub position: Vec<[f64; LANES]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Move {
    Walk,
    Jump,
    /// A jump from the mixture itself, which is always accepted.
    Direct,
}

/// The density is 2^peak · mass, and that of the jump proposal 2^peak · jump_mass.
#[derive(Clone, Copy)]
struct Density<S: Simd> {
    peak: Reals<S>,
    mass: Reals<S>,
    jump_mass: Reals<S>,
}

/// `N` is the number of dimensions or, at [`Mixture::MAX_DIMENSIONS`], only room for them.
pub struct Walker<S: Simd, const N: usize> {
    dimensions: usize,
    pcg: Pcg<S>,
    position: [Reals<S>; N],
    density: Density<S>,
    proposal: [Reals<S>; N],
    proposed: Density<S>,
    rise: Reals<S>,
    scratch: [Reals<S>; N],
    pub accepted: Reals<S>,
    /// By quantity: the sum, and the sum of squares.
    pub sums: Vec<[Reals<S>; 2]>,
}

/// `ROWS` rows of a lower-triangular matrix, stored by columns, times a point.
#[inline(always)]
fn product<S: Simd, const ROWS: usize>(
    matrix: &[f64],
    first_row: usize,
    point: &[Reals<S>],
) -> [Reals<S>; ROWS] {
    let mut sums = [point[0]; ROWS];
    for (sum, &entry) in sums.iter_mut().zip(&matrix[first_row..][..ROWS]) {
        *sum *= entry;
    }
    for column in 1..first_row + ROWS {
        for (sum, &entry) in sums.iter_mut().zip(&matrix[column * point.len() + first_row..][..ROWS]) {
            *sum = point[column].mul_add(entry, *sum);
        }
    }
    sums
}

#[inline(always)]
fn log_term<S: Simd>(term: &Term, point: &[Reals<S>], scratch: &mut [Reals<S>]) -> Reals<S> {
    let offset = &mut scratch[..point.len()];
    for ((offset, &coordinate), &mean) in
        offset.iter_mut().zip(point).zip(&term.mean.as_slice()[..point.len()])
    {
        *offset = coordinate - mean;
    }
    // Four rows at a time keep the multipliers busy; the odd rows are the short ones at the top.
    let mut log_term = Reals::splat(point[0].simd, term.log_scale);
    for row in 0..point.len() % 4 {
        let [standard] = product(term.whiten.as_slice(), row, offset);
        log_term = (-standard).mul_add(standard, log_term);
    }
    for block in 0..point.len() / 4 {
        let [a, b, c, d] = product(term.whiten.as_slice(), point.len() % 4 + 4 * block, offset);
        log_term -= a.mul_add(a, b * b) + c.mul_add(c, d * d);
    }
    log_term
}

impl<S: Simd, const N: usize> Walker<S, N> {
    #[inline(always)]
    pub fn load(simd: S, batch: &Batch, quantities: usize) -> Self {
        let zero = Reals::splat(simd, 0.0);
        let [peak, mass, jump_mass] = batch.density.map(|lanes| Reals::load_array(simd, lanes));
        let density = Density { peak, mass, jump_mass };
        Self {
            dimensions: batch.position.len(),
            pcg: Pcg::load(simd, &batch.streams),
            position: std::array::from_fn(|i| {
                batch.position.get(i).map_or(zero, |&lanes| Reals::load_array(simd, lanes))
            }),
            density,
            proposal: [zero; N],
            proposed: density,
            rise: zero,
            scratch: [zero; N],
            accepted: zero,
            sums: vec![[zero; 2]; quantities],
        }
    }

    #[inline(always)]
    pub fn store(&self, batch: &mut Batch) {
        self.pcg.store(&mut batch.streams);
        batch.density =
            [self.density.peak, self.density.mass, self.density.jump_mass].map(|lanes| lanes.to_array());
        batch.position.iter_mut().zip(self.position).for_each(|(stored, lanes)| *stored = lanes.to_array());
    }

    #[inline(always)]
    fn dimensions(&self) -> usize {
        if N < Mixture::MAX_DIMENSIONS { N } else { self.dimensions }
    }

    #[inline(always)]
    fn random_unit(&mut self) -> Reals<S> {
        unit_interval(self.pcg.next())
    }

    #[inline(always)]
    pub fn propose_walk(&mut self, step: f64) {
        for coordinate in 0..self.dimensions() {
            self.proposal[coordinate] =
                (self.random_unit() - 0.5).mul_add(2.0 * step, self.position[coordinate]);
        }
    }

    /// Picks a component by inverse transform, then a point of it by Box-Muller.
    #[inline(always)]
    pub fn propose_jump(&mut self, terms: &[Term], thresholds: &[u32]) {
        let (simd, dimensions) = (self.accepted.simd, self.dimensions());
        let words = (self.pcg.next() >> 1).to_array();
        let (mut means, mut colours) = ([&[][..]; LANES], [&[][..]; LANES]);
        for lane in 0..LANES {
            let term = &terms[thresholds.partition_point(|&threshold| threshold <= words[lane]) - 1];
            (means[lane], colours[lane]) = (term.mean.as_slice(), term.colour.as_slice());
        }
        for pair in 0..dimensions.div_ceil(2) {
            let radius = (ln(self.random_unit()) * -2.0).sqrt();
            let (sin, cos) = sin_cos_turns(self.random_unit() - 0.5);
            self.scratch[2 * pair] = radius * cos;
            if 2 * pair + 1 < dimensions {
                self.scratch[2 * pair + 1] = radius * sin;
            }
        }
        for row in 0..dimensions {
            let mut sum = Reals::from_fn(simd, |lane| means[lane][row]);
            for column in 0..row + 1 {
                sum = self.scratch[column]
                    .mul_add(Reals::from_fn(simd, |lane| colours[lane][column * dimensions + row]), sum);
            }
            self.proposal[row] = sum;
        }
    }

    #[inline(always)]
    pub fn begin_density(&mut self, term: &Term) {
        let one = Reals::splat(self.accepted.simd, 1.0);
        let peak = log_term(term, &self.proposal[..self.dimensions()], &mut self.scratch);
        self.proposed = Density { peak, mass: one, jump_mass: one * term.boost };
    }

    /// The first half of a running log-sum-exp: finds how far a term rises over the peak so far.
    #[inline(always)]
    pub fn compare_term(&mut self, term: &Term) {
        let log_term = log_term(term, &self.proposal[..self.dimensions()], &mut self.scratch);
        self.rise = log_term - self.proposed.peak;
        self.proposed.peak = self.proposed.peak.max(log_term);
    }

    /// The second half: adds the term, and rescales the sums if it is the new peak.
    #[inline(always)]
    pub fn add_term(&mut self, term: &Term) {
        let (ratio, one) = (exp2(-self.rise.abs()), Reals::splat(self.rise.simd, 1.0));
        let is_peak = self.rise.simd_gt(0.0);
        let (old_scale, new_scale) = (is_peak.select(ratio, one), is_peak.select(one, ratio));
        self.proposed.mass = self.proposed.mass.mul_add(old_scale, new_scale);
        self.proposed.jump_mass = self.proposed.jump_mass.mul_add(old_scale, new_scale * term.boost);
    }

    #[inline(always)]
    pub fn accept_or_reject(&mut self, made: Move) {
        let (proposed, current) = (self.proposed, self.density);
        let (zero, one) = (Reals::splat(current.mass.simd, 0.0), Reals::splat(current.mass.simd, 1.0));
        let (uniform, factor) = match made {
            Move::Walk => (self.random_unit(), exp2((proposed.peak - current.peak).min(64.0))),
            // The peaks cancel against the Hastings ratio q(x) / q(x').
            Move::Jump => (self.random_unit(), current.jump_mass / proposed.jump_mass),
            Move::Direct => (zero, one),
        };
        let accepted = (uniform * current.mass).simd_lt(proposed.mass * factor);
        for coordinate in 0..self.dimensions() {
            // Opaque, or the compiler makes this a masked store, which is very slow on AMD.
            let chosen = accepted.select(self.proposal[coordinate], self.position[coordinate]);
            self.position[coordinate] = std::hint::black_box(chosen);
        }
        self.density = Density {
            peak: accepted.select(proposed.peak, current.peak),
            mass: accepted.select(proposed.mass, current.mass),
            jump_mass: accepted.select(proposed.jump_mass, current.jump_mass),
        };
        self.accepted += accepted.select(one, zero);
    }

    /// Adds the position to the sums, and returns its coordinates as they are summed.
    #[inline(always)]
    pub fn measure(&mut self, model: &Whitened) -> &[Reals<S>] {
        let dimensions = self.dimensions();
        let position = &self.position[..dimensions];
        let (coordinate_sums, weight_sums) = self.sums.split_at_mut(dimensions);
        let share = self.density.mass.recip();
        for (term, sums) in model.terms.iter().zip(weight_sums) {
            let values = exp2(log_term(term, position, &mut self.scratch) - self.density.peak)
                .mul_sub(share, term.weight);
            *sums = [sums[0] + values, values.mul_add(values, sums[1])];
        }
        for (coordinate, sums) in coordinate_sums.iter_mut().enumerate() {
            let [values] = product(model.unwhiten.as_slice(), coordinate, position);
            *sums = [sums[0] + values, values.mul_add(values, sums[1])];
            self.scratch[coordinate] = values;
        }
        &self.scratch[..dimensions]
    }
}

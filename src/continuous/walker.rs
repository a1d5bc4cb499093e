//! One set of SIMD lanes of chains: propose, and accept or reject. Twin of `walk.wgsl`, in f64.

use super::cpu::MAX_DIMENSIONS;
use super::{Term, Walk};
use crate::rng::{LaneStreams, Pcg};
use crate::simd::{LANES, Reals, exp2, ln, sin_cos_turns, unit_interval};
use fearless_simd::prelude::*;
use std::f64::consts::LOG2_E;

/// With more components, each lane looks up its own.
const FEW_TERMS: usize = 6;
/// The peak of a density of 0, since a shader has no infinity.
pub const IMPOSSIBLE: f64 = -1e30;
/// The density and the jumps' proposal count as at most 2^this apart, so that their ratios fit in f32.
pub const MAX_MISMATCH: f64 = 60.0;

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
pub struct Density<S: Simd> {
    pub peak: Reals<S>,
    pub mass: Reals<S>,
    pub jump_mass: Reals<S>,
}

/// `N` is the number of dimensions or, at [`MAX_DIMENSIONS`], only room for them.
pub struct Walker<S: Simd, const N: usize> {
    dimensions: usize,
    pcg: Pcg<S>,
    pub position: [Reals<S>; N],
    pub density: Density<S>,
    pub proposal: [Reals<S>; N],
    proposed: Density<S>,
    rise: Reals<S>,
    pub scratch: [Reals<S>; N],
    pub accepted: Reals<S>,
}

/// `ROWS` rows of a lower-triangular matrix, stored by columns, times a point.
#[inline(always)]
pub fn product<S: Simd, const ROWS: usize>(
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
pub fn log_term<S: Simd>(
    term: &Term,
    freedom: Option<u32>,
    point: &[Reals<S>],
    scratch: &mut [Reals<S>],
) -> Reals<S> {
    let offset = &mut scratch[..point.len()];
    for ((offset, &coordinate), &mean) in
        offset.iter_mut().zip(point).zip(&term.mean.as_slice()[..point.len()])
    {
        *offset = coordinate - mean;
    }
    // Four rows at a time keep the multipliers busy; the odd rows are the short ones at the top.
    let mut distance = Reals::splat(point[0].simd, 0.0);
    for row in 0..point.len() % 4 {
        let [standard] = product(term.whiten.as_slice(), row, offset);
        distance = standard.mul_add(standard, distance);
    }
    for block in 0..point.len() / 4 {
        let [a, b, c, d] = product(term.whiten.as_slice(), point.len() % 4 + 4 * block, offset);
        distance += a.mul_add(a, b * b) + c.mul_add(c, d * d);
    }
    match freedom {
        Some(freedom) => ln(distance + 1.0)
            .mul_add(-LOG2_E * (freedom as usize + point.len()) as f64 / 2.0, term.log_scale),
        None => -distance + term.log_scale,
    }
}

impl<S: Simd, const N: usize> Walker<S, N> {
    #[inline(always)]
    pub fn load(simd: S, batch: &Batch) -> Self {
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
    pub fn dimensions(&self) -> usize {
        if N < MAX_DIMENSIONS { N } else { self.dimensions }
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
    pub fn propose_jump(&mut self, walk: &Walk, thresholds: &[u32]) {
        let (simd, dimensions) = (self.accepted.simd, self.dimensions());
        let words = (self.pcg.next() >> 1).to_array();
        let mut picks = [0; LANES];
        for (pick, word) in picks.iter_mut().zip(words) {
            *pick = thresholds.partition_point(|&threshold| threshold <= word) - 1;
        }
        // A t variate is a normal one over the root of χ²/ν, and χ² is −2 ln of ν/2 uniform numbers' product.
        let mut spread = Reals::splat(simd, -2.0);
        if let Some(freedom) = walk.freedom {
            let mut product = self.random_unit();
            for _ in 1..freedom / 2 {
                product *= self.random_unit();
            }
            spread = Reals::splat(simd, freedom.into()) / ln(product);
        }
        for pair in 0..dimensions.div_ceil(2) {
            let radius = (ln(self.random_unit()) * spread).sqrt();
            let (sin, cos) = sin_cos_turns(self.random_unit() - 0.5);
            self.scratch[2 * pair] = radius * cos;
            if 2 * pair + 1 < dimensions {
                self.scratch[2 * pair + 1] = radius * sin;
            }
        }
        if N == MAX_DIMENSIONS && walk.terms.len() <= FEW_TERMS {
            let picked = Reals::from_fn(simd, |lane| picks[lane] as f64);
            for (index, term) in walk.terms.iter().enumerate().filter(|(index, _)| picks.contains(index)) {
                let is_picked = picked.simd_eq(index as f64);
                for row in 0..dimensions {
                    let [offset] = product(term.colour.as_slice(), row, &self.scratch[..dimensions]);
                    self.proposal[row] =
                        std::hint::black_box(is_picked.select(offset + term.mean[row], self.proposal[row]));
                }
            }
            return;
        }
        let (mut means, mut colours) = ([&[][..]; LANES], [&[][..]; LANES]);
        for lane in 0..LANES {
            (means[lane], colours[lane]) =
                (walk.terms[picks[lane]].mean.as_slice(), walk.terms[picks[lane]].colour.as_slice());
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
    pub fn begin_density(&mut self, term: &Term, freedom: Option<u32>) {
        let one = Reals::splat(self.accepted.simd, 1.0);
        let peak = log_term(term, freedom, &self.proposal[..self.dimensions()], &mut self.scratch);
        self.proposed = Density { peak, mass: one, jump_mass: one * term.boost };
    }

    /// The first half of a running log-sum-exp: finds how far a term rises over the peak so far.
    #[inline(always)]
    pub fn compare_term(&mut self, term: &Term, freedom: Option<u32>) {
        let log_term = log_term(term, freedom, &self.proposal[..self.dimensions()], &mut self.scratch);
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

    /// Makes the mixture only the jumps' proposal. The density is e^`log_density`, or 0 where that is not finite.
    #[inline(always)]
    pub fn replace_density(&mut self, log_density: Reals<S>) {
        let (Density { peak, jump_mass, .. }, splat) =
            (self.proposed, |value| Reals::splat(log_density.simd, value));
        let is_possible = log_density.abs().simd_lt(-IMPOSSIBLE / 10.0);
        let own_peak = is_possible.select(log_density * LOG2_E, splat(IMPOSSIBLE));
        let jump_mass = jump_mass * exp2((peak - own_peak).max(-MAX_MISMATCH).min(MAX_MISMATCH));
        self.proposed =
            Density { peak: own_peak, mass: is_possible.select(splat(1.0), splat(0.0)), jump_mass };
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
}

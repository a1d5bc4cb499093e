//! When a unit flips: the one rule behind both kernels and `exact --transition`.

use crate::chains::Update;
use crate::simd::exp2_single;
use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x16, prelude::*};
use std::f64::consts::LOG2_E;

/// Rarer flips than 2^−this are never made: the smallest uniform number is 2⁻³².
pub const MAX_COST: f32 = 40.0;

/// A flip that costs c = βΔE log₂e has the probability `ceiling / (2^max(c, floor) + added)`.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
pub struct Acceptance {
    pub floor: f32,
    pub added: f32,
    pub ceiling: f32,
}

impl Acceptance {
    /// Sweeps of textbook Metropolis are not ergodic: flips that are always accepted lock into cycles.
    /// A ceiling on every probability mends that, and keeps detailed balance.
    const METROPOLIS: Self = Self { floor: 0.0, added: 0.0, ceiling: 15.0 / 16.0 };
    const GIBBS: Self = Self { floor: -MAX_COST, added: 1.0, ceiling: 1.0 };
    /// For annealing, which needs no stationary distribution and must take every way down.
    pub const DESCENDING: Self = Self { ceiling: 1.0 + f32::EPSILON, ..Self::METROPOLIS };

    pub fn of(update: Update) -> Self {
        if update == Update::Gibbs { Self::GIBBS } else { Self::METROPOLIS }
    }

    /// The cost of one quantum of energy.
    pub fn slope(beta: f64, quantum: f64) -> f32 {
        (beta * quantum * LOG2_E).min(MAX_COST.into()) as f32
    }

    /// The ceiling over the probability, for changes of so many quanta.
    #[inline(always)]
    pub fn odds<S: Simd>(&self, slope: f32, changes: f32x16<S>) -> f32x16<S> {
        exp2_single((changes * slope).max(self.floor).min(MAX_COST)) + self.added
    }
}

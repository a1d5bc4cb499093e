//! SIMD lanes for the CPU kernels, and their elementary functions.
//!
//! One lane stands for one shader invocation. Everything is `inline(always)`, so that it is
//! compiled for the instruction set that `dispatch!` picks at run time.

use fearless_simd::{f64x8, prelude::*, u32x8, u64x8};
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

pub const LANES: usize = 8;
pub type Reals<S> = f64x8<S>;
pub type Words<S> = u32x8<S>;

/// 2⁵². Its mantissa counts whole numbers, which converts integers without an instruction for it.
const INTEGER_SPACING: f64 = (1u64 << 52) as f64;

/// Taylor coefficients `sign^i / (first + i·stride)!`.
const fn taylor<const N: usize>(first: usize, stride: usize, sign: f64) -> [f64; N] {
    let mut coefficients = [0.0; N];
    let (mut i, mut order, mut term) = (0, 0, 1.0);
    while i < N {
        while order < first + i * stride {
            order += 1;
            term /= order as f64;
        }
        coefficients[i] = term;
        term *= sign;
        i += 1;
    }
    coefficients
}

#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: Reals<S>, coefficients: [f64; N]) -> Reals<S> {
    let mut sum = Reals::splat(x.simd, coefficients[N - 1]);
    for &coefficient in coefficients[..N - 1].iter().rev() {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

#[inline(always)]
fn small_integers_to_reals<S: Simd>(integers: u64x8<S>) -> Reals<S> {
    Reals::from_bits(integers | INTEGER_SPACING.to_bits()) - INTEGER_SPACING
}

/// Maps each word to the centre of its cell in (0, 1).
#[inline(always)]
pub fn unit_interval<S: Simd>(words: Words<S>) -> Reals<S> {
    const CELL: f64 = 1.0 / (1u64 << 32) as f64;
    let (low, high) = words.widen();
    small_integers_to_reals(low.combine(high)).mul_add(CELL, CELL / 2.0)
}

/// eˣ for x ≤ 700, to a relative 10⁻¹³. Arguments below −700 count as −700.
#[inline(always)]
pub fn exp<S: Simd>(x: Reals<S>) -> Reals<S> {
    const ROUNDER: f64 = INTEGER_SPACING + 1023.0;
    let x = x.max(-700.0);
    // The sum's low mantissa bits hold round(x / ln 2) + 1023, which is the exponent field of 2ᵏ.
    let biased = x.mul_add(LOG2_E, ROUNDER);
    let rest = (biased - ROUNDER).mul_add(-LN_2, x);
    polynomial(rest, const { taylor::<12>(0, 1, 1.0) }) * Reals::from_bits(biased.to_bits() << 52)
}

/// ln x for positive, normal x, to a relative 10⁻¹⁴.
#[inline(always)]
pub fn ln<S: Simd>(x: Reals<S>) -> Reals<S> {
    const ATANH: [f64; 9] = [1., 1. / 3., 1. / 5., 1. / 7., 1. / 9., 1. / 11., 1. / 13., 1. / 15., 1. / 17.];
    // Shifting the bits by √½ leaves a mantissa in [√½, √2).
    let shifted = x.to_bits() + (1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let exponent = small_integers_to_reals(shifted >> 52) - 1023.0;
    let mantissa = Reals::from_bits((shifted & ((1u64 << 52) - 1)) + FRAC_1_SQRT_2.to_bits());
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    exponent.mul_add(LN_2, (ratio + ratio) * polynomial(ratio * ratio, ATANH))
}

/// Sine and cosine of 2π·turns for |turns| ≤ ½, to an absolute 10⁻¹⁴.
#[inline(always)]
pub fn sin_cos_turns<S: Simd>(turns: Reals<S>) -> (Reals<S>, Reals<S>) {
    let half_angle = turns * PI;
    let square = half_angle * half_angle;
    let sin = half_angle * polynomial(square, const { taylor::<10>(1, 2, -1.0) });
    let cos = polynomial(square, const { taylor::<10>(0, 2, -1.0) });
    ((sin + sin) * cos, (cos - sin) * (cos + sin))
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::{assert_abs_diff_eq, assert_relative_eq};
    use fearless_simd::{Level, dispatch};

    fn grid(from: f64, to: f64) -> impl Iterator<Item = f64> {
        (0..=20_000).map(move |i| from + (to - from) * f64::from(i) / 20_000.0)
    }

    #[test]
    fn elementary_functions_match_libm() {
        for level in [Level::new(), Level::baseline()] {
            dispatch!(level, simd => {
                for x in grid(-700.0, 700.0).chain(grid(-2.0, 2.0)) {
                    assert_relative_eq!(exp(Reals::splat(simd, x))[0], x.exp(), epsilon = 0.0, max_relative = 1e-13);
                    let y = x.exp();
                    assert_relative_eq!(ln(Reals::splat(simd, y))[0], y.ln(), max_relative = 1e-14);
                }
                for turns in grid(-0.5, 0.5) {
                    let (sin, cos) = sin_cos_turns(Reals::splat(simd, turns));
                    assert_abs_diff_eq!(sin[0], (2.0 * PI * turns).sin(), epsilon = 1e-14);
                    assert_abs_diff_eq!(cos[0], (2.0 * PI * turns).cos(), epsilon = 1e-14);
                }
            });
        }
    }

    #[test]
    fn unit_interval_is_open_and_symmetric() {
        dispatch!(Level::new(), simd => {
            let least = unit_interval(Words::splat(simd, 0))[0];
            assert_eq!(least, 0.5f64.powi(33));
            assert_eq!(unit_interval(Words::splat(simd, u32::MAX))[0], 1.0 - least);
        });
    }
}

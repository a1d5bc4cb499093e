//! SIMD lanes for the CPU kernels, and their elementary functions.
//!
//! One lane stands for one shader invocation. Everything is `inline(always)`, so that it is
//! compiled for the instruction set that `dispatch!` picks at run time.

use fearless_simd::{f32x16, f64x8, prelude::*, u32x8};
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, PI};

pub const LANES: usize = 8;
pub type Reals<S> = f64x8<S>;
pub type Words<S> = u32x8<S>;

/// 2⁵². Its mantissa counts whole numbers, which converts integers without an instruction for it.
const INTEGER_SPACING: f64 = (1u64 << 52) as f64;

/// A mask of the lowest `count` bits.
#[inline(always)]
pub fn low_bits(count: usize) -> u32 {
    ((1u64 << count) - 1) as u32
}

/// The places of a word's set bits, from the lowest.
#[inline(always)]
pub fn set_bits(mut word: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        bit
    })
}

/// The Taylor coefficients `(−1)ⁱ / (first + 2i)!` of the cosine or sine.
pub const fn taylor<const N: usize>(first: usize) -> [f64; N] {
    let mut coefficients = [0.0; N];
    let (mut i, mut order, mut term) = (0, 0, 1.0);
    while i < N {
        while order < first + 2 * i {
            order += 1;
            term /= order as f64;
        }
        coefficients[i] = term;
        term = -term;
        i += 1;
    }
    coefficients
}

/// Horner's rule in x⁴ over cubics, which are independent, so that few operations wait on each other.
#[inline(always)]
pub fn polynomial<S: Simd, const N: usize>(x: Reals<S>, coefficients: [f64; N]) -> Reals<S> {
    const { assert!(N.is_multiple_of(4)) };
    let square = x * x;
    let fourth = square * square;
    let mut sum = Reals::splat(x.simd, 0.0);
    for (index, &[a, b, c, d]) in coefficients.as_chunks::<4>().0.iter().rev().enumerate() {
        let cubic = x.mul_add(d, c).mul_add(square, x.mul_add(b, a));
        sum = if index == 0 { cubic } else { sum.mul_add(fourth, cubic) };
    }
    sum
}

/// Maps each word to the centre of its cell in (0, 1).
#[inline(always)]
pub fn unit_interval<S: Simd>(words: Words<S>) -> Reals<S> {
    // The word fills the top of the mantissa of a number in (1, 2), and the next bit centres it.
    let (low, high) = words.widen();
    Reals::from_bits((low.combine(high) << 20) | (1f64.to_bits() | 1 << 19)) - 1.0
}

/// 2ˣ for x ≤ 1000, to a relative 10⁻¹⁰: finer than the 32-bit uniform number that it is compared
/// with. Arguments below −1000 count as −1000.
#[inline(always)]
pub fn exp2<S: Simd>(x: Reals<S>) -> Reals<S> {
    /// The least largest relative error on [−½, ½], with 2⁰ exact.
    const MINIMAX: [f64; 8] = [
        1.0,
        6.9314718070453e-01,
        2.4022651066562e-01,
        5.5504103659918e-02,
        9.6180381319824e-03,
        1.3333935055029e-03,
        1.5466756339585e-04,
        1.5196156723643e-05,
    ];
    const ROUNDER: f64 = INTEGER_SPACING + 1023.0;
    let x = x.max(-1000.0);
    // The sum's low mantissa bits hold round(x) + 1023, which is the exponent field of that power of 2.
    let biased = x + ROUNDER;
    polynomial(x - (biased - ROUNDER), MINIMAX) * Reals::from_bits(biased.to_bits() << 52)
}

/// 2ˣ in f32 for |x| ≤ 100, to a relative 3·10⁻⁷, with 2⁰ exact.
#[inline(always)]
pub fn exp2_single<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    const MINIMAX: [f32; 5] = [0.693_146_97, 0.240_222_42, 0.055_507_336, 0.009_671_513, 0.001_326_472_7];
    const ROUNDER: f32 = (1 << 23) as f32 + 127.0;
    let biased = x + ROUNDER;
    let rest = x - (biased - ROUNDER);
    let [a, b, c, d, e] = MINIMAX;
    let power = rest.mul_add(e, d).mul_add(rest, c).mul_add(rest, b).mul_add(rest, a).mul_add(rest, 1.0);
    power * f32x16::from_bits(biased.to_bits() << 23)
}

/// ln x for positive, normal x, to a relative 10⁻¹³.
#[inline(always)]
pub fn ln<S: Simd>(x: Reals<S>) -> Reals<S> {
    const ATANH: [f64; 8] = [1., 1. / 3., 1. / 5., 1. / 7., 1. / 9., 1. / 11., 1. / 13., 1. / 15.];
    // Shifting the bits by √½ leaves a mantissa in [√½, √2).
    let shifted = x.to_bits() + (1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let exponent = Reals::from_bits((shifted >> 52) | INTEGER_SPACING.to_bits()) - (INTEGER_SPACING + 1023.0);
    let mantissa = Reals::from_bits((shifted & ((1u64 << 52) - 1)) + FRAC_1_SQRT_2.to_bits());
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    exponent.mul_add(LN_2, (ratio + ratio) * polynomial(ratio * ratio, ATANH))
}

/// Sine and cosine of 2π·turns for |turns| ≤ ½, to an absolute 10⁻¹⁴.
#[inline(always)]
pub fn sin_cos_turns<S: Simd>(turns: Reals<S>) -> (Reals<S>, Reals<S>) {
    let half_angle = turns * PI;
    let square = half_angle * half_angle;
    let sin = half_angle * polynomial(square, const { taylor::<12>(1) });
    let cos = polynomial(square, const { taylor::<12>(0) });
    ((sin + sin) * cos, (cos - sin) * (cos + sin))
}

/// 1 − cos of an angle in 2⁻³² turns, as twice the squared sine of half of it; to a relative 10⁻¹⁰, and exactly even.
#[inline(always)]
pub fn versine<S: Simd>(angle: Words<S>) -> Reals<S> {
    // With half a turn added, the word fills the top of the mantissa of a number in [1, 2).
    let (low, high) = (angle ^ (1 << 31)).widen();
    let half_angle = (Reals::from_bits((low.combine(high) << 20) | 1f64.to_bits()) - 1.5) * PI;
    let sine = half_angle * polynomial(half_angle * half_angle, const { taylor::<8>(1) });
    (sine + sine) * sine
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
                for x in grid(-1000.0, 999.9).chain(grid(-2.0, 2.0)) {
                    assert_relative_eq!(exp2(Reals::splat(simd, x))[0], x.exp2(), epsilon = 0.0, max_relative = 1e-10);
                    let y = x.exp2();
                    assert_relative_eq!(ln(Reals::splat(simd, y))[0], y.ln(), max_relative = 1e-13);
                }
                for x in grid(-100.0, 100.0).chain(grid(-1.0, 1.0)).map(|x| x as f32) {
                    let found = f64::from(exp2_single(f32x16::splat(simd, x))[0]);
                    assert_relative_eq!(found, f64::from(x).exp2(), epsilon = 0.0, max_relative = 3e-7);
                }
                for turns in grid(-0.5, 0.5) {
                    let angle = (turns * 2f64.powi(32)) as i32;
                    let expected = 2.0 * (PI * f64::from(angle) / 2f64.powi(32)).sin().powi(2);
                    assert_relative_eq!(versine(Words::splat(simd, angle as u32))[0], expected, max_relative = 1e-10);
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

//! The costly operations over SIMD lanes, to a relative 10⁻⁹. A lane outside a formula's range is worked out singly.

use super::graph::Op;
use crate::simd::{self, LANES, Reals, exp2, ln, polynomial, sin_cos_turns};
use fearless_simd::{mask64x8, prelude::*};
use std::f64::consts::{LN_2, LOG2_E, TAU};

#[inline(always)]
fn patched<S: Simd>(op: Op, operands: [Reals<S>; 2], value: Reals<S>, is_in_range: mask64x8<S>) -> Reals<S> {
    if is_in_range.all_true() {
        return value;
    }
    let operands = [operands[0].to_array(), operands[1].to_array()];
    Reals::load_array(value.simd, patch(op, operands, value.to_array(), is_in_range.to_bitmask()))
}

#[cold]
fn patch(op: Op, [a, b]: [[f64; LANES]; 2], values: [f64; LANES], kept: u64) -> [f64; LANES] {
    std::array::from_fn(
        |lane| if kept >> lane & 1 == 1 { values[lane] } else { op.value([a[lane], b[lane], 0.0]) },
    )
}

#[inline(always)]
fn is_between<S: Simd>(x: Reals<S>, least: f64, most: f64) -> mask64x8<S> {
    x.simd_gt(least) & x.simd_lt(most)
}

#[inline(always)]
pub fn exp<S: Simd>(x: Reals<S>) -> Reals<S> {
    let value = x.simd_lt(-746.0).select(Reals::splat(x.simd, 0.0), exp2(x * LOG2_E));
    patched(Op::Exp, [x; 2], value, x.abs().simd_lt(690.0) | x.simd_lt(-746.0))
}

#[inline(always)]
pub fn expm1<S: Simd>(x: Reals<S>) -> Reals<S> {
    let square = x * x;
    let (odd, even) = (const { simd::taylor::<8>(1) }, const { simd::taylor::<8>(2) });
    let series = x * polynomial(-square, odd) + square * polynomial(-square, even);
    patched(Op::Expm1, [x; 2], x.abs().simd_lt(1.0).select(series, exp2(x * LOG2_E) - 1.0), x.simd_lt(690.0))
}

#[inline(always)]
pub fn log<S: Simd>(x: Reals<S>) -> Reals<S> {
    patched(Op::Log, [x; 2], ln(x), is_between(x, 1e-300, 1e300))
}

/// The first term restores what adding 1 has rounded away.
#[inline(always)]
pub fn log1p<S: Simd>(x: Reals<S>) -> Reals<S> {
    let sum = x + 1.0;
    patched(Op::Log1p, [x; 2], (x - (sum - 1.0)) / sum + ln(sum), is_between(sum, 0.0, 1e30))
}

/// A whole power of a whole number must be exact.
#[inline(always)]
pub fn pow<S: Simd>(base: Reals<S>, exponent: Reals<S>) -> Reals<S> {
    let (logarithm, is_whole) =
        (exponent * ln(base), base.floor().simd_eq(base) & exponent.floor().simd_eq(exponent));
    let is_in_range = is_between(base, 1e-300, 1e300) & is_between(logarithm, -690.0, 690.0) & !is_whole;
    patched(Op::Pow, [base, exponent], exp2(logarithm * LOG2_E), is_in_range)
}

/// For `Op::Sin` or `Op::Cos`.
#[inline(always)]
pub fn wave<S: Simd>(op: Op, x: Reals<S>) -> Reals<S> {
    let turns = x * TAU.recip();
    let (sin, cos) = sin_cos_turns(turns - (turns + 0.5).floor());
    let value = if op == Op::Sin { sin } else { cos };
    patched(op, [x; 2], value, value.abs().simd_gt(x.abs() * 1e-5))
}

/// Stirling's series at x + 10, and the recurrence back.
#[inline(always)]
pub fn lgamma<S: Simd>(x: Reals<S>) -> Reals<S> {
    let (mut rising, y) = (x, x + 10.0);
    for step in 1..10 {
        rising *= x + f64::from(step);
    }
    let (inverse, square) = (y.recip(), (y * y).recip());
    let series = square
        .mul_add(1.0 / 1188.0, -1.0 / 1680.0)
        .mul_add(square, 1.0 / 1260.0)
        .mul_add(square, -1.0 / 360.0);
    let value =
        (y - 0.5) * ln(y) - y + TAU.ln() / 2.0 + series.mul_add(square, 1.0 / 12.0) * inverse - ln(rising);
    patched(Op::Lgamma, [x; 2], value, is_between(x, 1e-30, 1e30))
}

#[inline(always)]
pub fn log_erfc<S: Simd>(x: Reals<S>) -> Reals<S> {
    /// ln erfc x + x² − ln t in powers of 2t − 1, with t = 2 / (2 + x): interpolated at Chebyshev's points, to 2·10⁻¹⁵.
    #[rustfmt::skip]
    const FIT: [f64; 24] = [
        -0.6717940840566905, 0.6726432239776567, 0.04734330684139575, -0.04689561023118345,
        -0.009872689342023714, 0.008824938557318043, 0.0017589330988850738, -0.0023458125029206384,
        -0.0001462423779783492, 0.0006736787892286757, -9.376103922042785e-05, -0.0001743026777415729,
        7.149729347132242e-05, 3.174303989125886e-05, -3.0424804196234133e-05, 1.4671892565573574e-07,
        8.957141043157235e-06, -2.9712581178582877e-06, -1.7161931348241182e-06, 1.2889414656295187e-06,
        1.611507277019833e-07, -2.918140093107583e-07, 5.453996235874533e-10, 3.020180971825513e-08,
    ];
    let t = (x.abs() * 0.5 + 1.0).recip();
    let tail = ln(t) - x * x + polynomial(t + t - 1.0, FIT);
    // Near 0 the logarithm is small, and a relative error in the exponential would swamp it.
    let head = ln(-expm1(tail) + 1.0).min(LN_2);
    patched(Op::LogErfc, [x; 2], x.simd_lt(0.0).select(head, tail), is_between(x.abs(), 1e-4, 1e100))
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::assert_relative_eq;
    use fearless_simd::{Level, dispatch};

    #[test]
    fn lanes_have_the_values_of_single_operations() {
        let sizes = (-3000..3000).map(|step| 10f64.powf(f64::from(step) / 500.0));
        let edges = [0.0, 1e-310, 700.0, 750.0, 1e200, f64::INFINITY, f64::NAN];
        for x in sizes.chain(edges).flat_map(|size| [size, -size]) {
            let found = dispatch!(Level::new(), simd => {
                let [a, b] = [x, -1.7].map(|value| Reals::splat(simd, value));
                [exp(a), expm1(a), log(a), log1p(a), pow(a, b), wave(Op::Sin, a), wave(Op::Cos, a), lgamma(a), log_erfc(a)]
                    .map(|lanes| lanes[0])
            });
            let ops =
                [Op::Exp, Op::Expm1, Op::Log, Op::Log1p, Op::Pow, Op::Sin, Op::Cos, Op::Lgamma, Op::LogErfc];
            for (op, found) in ops.into_iter().zip(found) {
                let (expected, floor) =
                    (op.value([x, -1.7, 0.0]), if op == Op::Lgamma { 1e-12 } else { 0.0 });
                if !(found.is_nan() && expected.is_nan()) {
                    assert_relative_eq!(found, expected, epsilon = floor, max_relative = 1e-9);
                }
            }
        }
    }
}

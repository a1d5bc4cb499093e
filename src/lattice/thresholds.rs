//! The acceptance rule, as the bits that the kernels compare random words with.

use crate::chains::Update;

/// The binary digits of a probability that all 32 spins of a word go through together. A spin still
/// undecided then draws a word against 32 more, so probabilities are exact to 2⁻³⁹.
pub const PLANES: usize = 7;

/// Textbook checkerboard Metropolis is not ergodic: moves that are always accepted lock into
/// cycles. Scaling every probability by this ceiling, and halving that of a flip that leaves the
/// energy unchanged, mends it and keeps detailed balance.
const CEILING: f64 = 15.0 / 16.0;

/// The probability of flipping a spin that has `opposed` of its four neighbours against it.
fn flip_probability(update: Update, beta: f64, opposed: usize) -> f64 {
    let boltzmann_ratio = (-beta * (8.0 - 4.0 * opposed as f64)).exp();
    match update {
        Update::Gibbs => 1.0 / (1.0 + boltzmann_ratio.recip()),
        _ if opposed == 2 => CEILING / 2.0,
        _ => CEILING * boltzmann_ratio.min(1.0),
    }
}

/// Each probability's first [`PLANES`] bits and its next 32, by the number of opposed neighbours.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Thresholds {
    /// Five entries, padded to whole vectors for the shader.
    pub leading: [u32; 8],
    pub trailing: [u32; 8],
}

impl Thresholds {
    pub fn new(update: Update, beta: f64) -> Self {
        const ONE: u64 = 1 << (PLANES + 32);
        let fixed: [u64; 8] = std::array::from_fn(|opposed| {
            ((flip_probability(update, beta, opposed) * ONE as f64).round() as u64).min(ONE - 1)
        });
        Self { leading: fixed.map(|bits| (bits >> 32) as u32), trailing: fixed.map(|bits| bits as u32) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thresholds_keep_detailed_balance_to_their_last_bit() {
        for update in [Update::Metropolis, Update::Gibbs] {
            for beta in [0.0, 0.1, 0.44, 2.0, 1000.0] {
                let thresholds = Thresholds::new(update, beta);
                let fixed = |opposed: usize| {
                    f64::from(thresholds.leading[opposed]) * 2f64.powi(32)
                        + f64::from(thresholds.trailing[opposed])
                };
                for opposed in 0..2 {
                    let balanced = fixed(4 - opposed) * (-beta * (8.0 - 4.0 * opposed as f64)).exp();
                    assert!((fixed(opposed) - balanced).abs() <= 1.0, "{update} at {beta}");
                }
            }
        }
    }
}

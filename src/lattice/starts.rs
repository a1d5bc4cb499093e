//! The chains' first states: even chains are ordered, odd ones disordered.

use super::Ising;
use super::layout::Layout;
use crate::rng::{self, Purpose};
use rand::Rng;
use rayon::prelude::*;

const NOISE_BITS: u32 = 8;

/// The share of a disordered start's spins that are down, in units of 2^−NOISE_BITS.
///
/// In the ordered phase a random start would freeze into stripes. There the start is the ordered
/// state with more noise than equilibrium has: m is Onsager's, to the eighth power.
fn noise(ising: &Ising) -> u32 {
    let wall_tension = 2.0 * ising.beta + ising.beta.tanh().ln();
    let walls = ising.width() as f64 / ising.height() as f64 * (-wall_tension * ising.height() as f64).exp();
    let magnetization = if walls > 1e-3 { 0.0 } else { 1.0 - (2.0 * ising.beta).sinh().powi(-4) };
    ((1.0 - magnetization) / 2.0 * f64::from(1 << NOISE_BITS)).round() as u32
}

/// The words of every group. A set bit is an up spin.
pub fn first_words(ising: &Ising, layout: &Layout, seed: u64) -> Vec<u32> {
    let noise = noise(ising);
    let lines = 2 * layout.rows;
    let mut words = vec![u32::MAX; layout.groups() * layout.group_words()];
    words.par_chunks_mut(layout.stride).enumerate().for_each(|(index, line)| {
        for place in 0..layout.group_packs {
            let pack = layout.first_pack + layout.pack_at(index / lines, place);
            let odd_chains = if layout.pack_chains == 1 { u32::MAX * (pack % 2) as u32 } else { 0xaaaa_aaaa };
            if odd_chains == 0 {
                continue;
            }
            let mut rng = rng::scalar(rng::stream(seed, Purpose::Start, pack, index % lines));
            for word in line[place..layout.line()].iter_mut().step_by(layout.group_packs) {
                // OR-ing or AND-ing a fair bit puts a 1 or a 0 in front of the probability's binary digits.
                let digit = |down: u32, bit: u32| {
                    if noise >> bit & 1 == 1 { down | rng.next_u32() } else { down & rng.next_u32() }
                };
                *word = !(odd_chains & (noise.trailing_zeros()..NOISE_BITS).fold(0, digit));
            }
        }
    });
    words
}

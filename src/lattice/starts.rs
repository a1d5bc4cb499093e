//! The chains' first states: even chains are ordered, odd ones disordered.

use super::Spins;
use super::setup::{Interlude, Setup};
use crate::rng::{self, Purpose};
use rand::{Rng, RngExt};
use rayon::prelude::*;

const NOISE_BITS: u32 = 8;

/// The share of a disordered start's spins that are random, in units of 2^−NOISE_BITS.
///
/// In the ordered phase a random start would freeze into stripes, unless clusters or tempering melt
/// them. There the start is the ordered state with more noise than equilibrium has.
fn noise(setup: &Setup, beta: f64) -> u32 {
    let model = &setup.model;
    let melts = matches!(setup.interlude, Some(Interlude::Cluster | Interlude::Swap));
    // Past a transition of first order, the disordered phase lives on for a while.
    let margin = if matches!(model.spins, Spins::Potts { q: 3.., .. }) { 1.1 } else { 1.0 };
    let ratio = margin * model.critical_coupling() / (beta * model.coupling().abs());
    let share =
        if melts || model.is_frustrated() || model.has_walls(beta) { 1.0 } else { ratio.min(1.0).powi(5) };
    (share * f64::from(1 << NOISE_BITS)).round() as u32
}

/// The words of every sheet. A set bit is an up spin.
pub fn first_words(setup: &Setup) -> Vec<u32> {
    let (model, layout) = (&setup.model, &setup.layout);
    let noises: Vec<u32> = setup.betas.iter().map(|&beta| noise(setup, beta)).collect();
    let alternates = model.coupling() < 0.0 && model.grid.is_bipartite();
    let lines = 2 * layout.rows();
    let mut words = vec![0; layout.sheets() * layout.sheet_words()];
    words.par_chunks_mut(layout.stride).enumerate().for_each(|(index, line)| {
        let (sheet, noise) = (index / lines, noises[index / lines % layout.layers / model.replicas()]);
        let reversed = if alternates { layout.staggered_bits(index % lines / 2, index % 2) } else { 0 };
        let ordered = match model.spins {
            Spins::Potts { .. } => reversed & 1,
            Spins::Xy { .. } => reversed << 31,
            _ => reversed ^ if model.field() < 0.0 { 0 } else { u32::MAX },
        };
        for place in 0..layout.group_packs {
            let pack = layout.first_pack + layout.pack_at(sheet, place);
            let odd_chains = if layout.pack_chains == 1 { u32::MAX * (pack % 2) as u32 } else { 0xaaaa_aaaa };
            let disordered = if model.samples().is_some() { u32::MAX } else { odd_chains };
            let mut rng = rng::scalar(rng::stream(
                setup.plan.seed,
                Purpose::Start,
                pack,
                index % (layout.layers * lines),
            ));
            for word in line[place..layout.line()].iter_mut().step_by(layout.group_packs) {
                *word = match model.spins {
                    _ if disordered == 0 => ordered,
                    Spins::Potts { q, .. } => {
                        if rng.random_ratio(noise, 1 << NOISE_BITS) {
                            rng.random_range(0..q)
                        } else {
                            ordered
                        }
                    }
                    Spins::Xy { .. } => ordered.wrapping_add_signed(
                        (rng.next_u32() as i32 >> NOISE_BITS).wrapping_mul(noise as i32),
                    ),
                    _ => {
                        // Half of the random spins are reversed. OR-ing or AND-ing a fair bit puts a 1 or a 0
                        // in front of the probability's binary digits.
                        let digit = |bits: u32, bit: u32| {
                            if noise >> bit & 1 == 1 { bits | rng.next_u32() } else { bits & rng.next_u32() }
                        };
                        ordered ^ disordered & (noise.trailing_zeros()..=NOISE_BITS).fold(0, digit)
                    }
                };
            }
        }
    });
    words
}

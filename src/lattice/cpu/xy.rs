//! XY spins, as angles in 2⁻³² turns. Twin of `xy.wgsl`, in f64.

use super::line::{self, Buffers, Line, Proposal, Rule, UpdateLine, load};
use super::view::View;
use crate::lattice::geometry::Grid;
use crate::rng::Pcg;
use crate::simd::{LANES, Reals, Words, exp2, unit_interval, versine};
use fearless_simd::{Level, dispatch, prelude::*};
use std::f64::consts::LOG2_E;
use std::ops::Range;

const QUARTER_TURN: u32 = 1 << 30;
const GOLDEN_TURN: u32 = 0x9e37_79b9;

struct Xy<const Z: usize>;

pub fn update_line(grid: &Grid) -> UpdateLine {
    [line::update::<Xy<2>>, line::update::<Xy<4>>, line::update::<Xy<6>>][grid.dimensions - 1]
}

impl<const Z: usize> Proposal for Xy<Z> {
    const IS_PACKED: bool = false;

    #[inline(always)]
    fn propose<S: Simd>(
        rule: &Rule,
        spin: Words<S>,
        line: &Line,
        vector: usize,
        pcg: &mut Pcg<S>,
    ) -> Words<S> {
        let (simd, word, zero) = (spin.simd, pcg.next(), Words::splat(spin.simd, 0));
        // The sign has a bit of its own, so that steps are exactly symmetric.
        let size = (word >> 16) * rule.size;
        let proposal = (word & 1).simd_eq(zero).select(spin + size, spin - size);
        let mut change = Reals::splat(simd, 0.0);
        for direction in 0..Z {
            // A missing neighbour is at no angle, before and after.
            let (other, present) =
                (line.neighbours(simd, direction, vector), line.present(simd, direction, vector));
            change += versine((proposal - other) & present) - versine((spin - other) & present);
        }
        spin ^ (proposal ^ spin) & is_accepted(rule, change, pcg) & line.live(simd, vector)
    }
}

/// All bits or none, for a change of energy in units of J.
#[inline(always)]
fn is_accepted<S: Simd>(rule: &Rule, change: Reals<S>, pcg: &mut Pcg<S>) -> Words<S> {
    let margin = unit_interval(pcg.next()) - exp2((change * (-rule.coupling * LOG2_E)).min(1.0));
    Words::from_fn(change.simd, |lane| if margin[lane] < 0.0 { u32::MAX } else { 0 })
}

/// A cluster is reflected in the x axis (Wolff's embedding). Whether a bond joins one depends on its spins' y parts.
#[inline(always)]
pub fn link<S: Simd>(
    rule: &Rule,
    spin: Words<S>,
    other: Words<S>,
    live: Words<S>,
    pcg: &mut Pcg<S>,
) -> Words<S> {
    let sines = (versine(spin - QUARTER_TURN) - 1.0) * (versine(other - QUARTER_TURN) - 1.0);
    !is_accepted(rule, sines + sines, pcg) & live & 1
}

/// All spins then turn alike, which gives the next update another axis.
#[inline(always)]
pub fn turned(spin: u32, coins: u32) -> u32 {
    (if coins & 1 == 1 { spin.wrapping_neg() } else { spin }).wrapping_add(GOLDEN_TURN)
}

/// Adds a band's share of its chains' records.
pub fn measure(
    view: &View,
    words: &[u32],
    rows: Range<usize>,
    is_whole: bool,
    buffers: &mut Buffers,
    records: &mut [i64],
) {
    let (layout, format) = (&view.shared.setup.layout, view.shared.setup.format);
    let mut sums = vec![[[0.0; LANES]; 5]; layout.stride / LANES];
    dispatch!(Level::new(), simd => {
        for index in 2 * rows.start..2 * rows.end {
            let (own, line) = view.owned_bonds(words, index / 2, index % 2, buffers);
            for (vector, sums) in sums.iter_mut().enumerate() {
                let (spin, live) = (load(simd, own, vector), line.live(simd, vector));
                let mut terms = [Reals::splat(simd, 0.0); 5];
                for direction in 0..layout.grid.dimensions {
                    terms[0] += versine((spin - line.neighbours(simd, direction, vector)) & line.present(simd, direction, vector) & live);
                }
                let along_x = (spin - line.neighbours(simd, 0, vector), line.present(simd, 0, vector) & live);
                for (terms, (angle, exists)) in terms[1..].chunks_mut(2).zip([(spin, live), along_x]).filter(|_| is_whole) {
                    // What does not exist is at a quarter turn, where the cosine is 0.
                    let absent = !exists & QUARTER_TURN;
                    terms[0] = -versine(angle & exists | absent) + 1.0;
                    terms[1] = -versine((angle - QUARTER_TURN) & exists | absent) + 1.0;
                }
                for (sum, term) in sums.iter_mut().zip(terms) {
                    *sum = (Reals::load_array(simd, *sum) + term).to_array();
                }
            }
        }
    });
    for place in 0..layout.line() {
        let record = records[place % layout.group_packs * format.words..].iter_mut();
        record
            .zip(&sums[place / LANES])
            .for_each(|(word, sums)| *word += (sums[place % LANES] / format.unit).round() as i64);
    }
}

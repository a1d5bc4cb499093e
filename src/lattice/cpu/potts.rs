//! Potts spins, one to a word. Twin of `potts.wgsl`.

use super::line::{self, Buffers, Line, Proposal, Rule, UpdateLine, load};
use super::view::View;
use crate::lattice::geometry::Grid;
use crate::rng::Pcg;
use crate::simd::{LANES, Words};
use fearless_simd::{Level, dispatch, prelude::*};
use std::ops::Range;

struct Potts<const Z: usize>;

pub fn update_line(grid: &Grid) -> UpdateLine {
    [line::update::<Potts<2>>, line::update::<Potts<4>>, line::update::<Potts<6>>][grid.dimensions - 1]
}

/// The high word of a random word times `count`, which is small.
#[inline(always)]
pub fn random_below<S: Simd>(count: u32, pcg: &mut Pcg<S>) -> Words<S> {
    let word = pcg.next();
    ((word >> 16) * count + (((word & 0xffff) * count) >> 16)) >> 16
}

#[inline(always)]
fn is_equal<S: Simd>(a: Words<S>, b: Words<S>) -> Words<S> {
    a.simd_eq(b).select(Words::splat(a.simd, 1), Words::splat(a.simd, 0))
}

impl<const Z: usize> Proposal for Potts<Z> {
    const IS_PACKED: bool = false;

    #[inline(always)]
    fn propose<S: Simd>(
        rule: &Rule,
        spin: Words<S>,
        line: &Line,
        vector: usize,
        pcg: &mut Pcg<S>,
    ) -> Words<S> {
        let (simd, sum) = (spin.simd, spin + 1 + random_below(rule.size - 1, pcg));
        let proposal = sum.min(sum - rule.size);
        let mut broken = Words::splat(simd, Z as u32);
        for direction in 0..Z {
            let other = line.neighbours(simd, direction, vector);
            broken +=
                (is_equal(other, spin) - is_equal(other, proposal)) & line.present(simd, direction, vector);
        }
        spin ^ (pcg.next().simd_lt(rule.sweep.word(broken, 2 * Z + 1)).select(proposal, spin) ^ spin)
            & line.live(simd, vector)
    }
}

/// Whether a satisfied bond joins a cluster.
#[inline(always)]
pub fn link<S: Simd>(
    rule: &Rule,
    spin: Words<S>,
    other: Words<S>,
    live: Words<S>,
    pcg: &mut Pcg<S>,
) -> Words<S> {
    pcg.next()
        .simd_lt(Words::splat(spin.simd, rule.link.words[0]))
        .select(is_equal(spin, other) & live, Words::splat(spin.simd, 0))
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
    let (layout, length) = (&view.shared.setup.layout, view.shared.setup.format.words);
    let firsts: Vec<usize> = (0..layout.line()).map(|place| place % layout.group_packs * length).collect();
    let mut unequal = vec![[0; LANES]; layout.stride / LANES];
    dispatch!(Level::new(), simd => {
        for index in 2 * rows.start..2 * rows.end {
            let (own, line) = view.owned_bonds(words, index / 2, index % 2, buffers);
            for (vector, unequal) in unequal.iter_mut().enumerate() {
                let (spin, mut count) = (load(simd, own, vector), Words::load_array(simd, *unequal));
                for direction in 0..layout.grid.dimensions {
                    let is_bond = line.present(simd, direction, vector) & line.live(simd, vector);
                    count += (is_equal(spin, line.neighbours(simd, direction, vector)) ^ 1) & is_bond;
                }
                *unequal = count.to_array();
            }
            let sites = (layout.grid.sides[0] + 1 - index % 2) / 2 * layout.group_packs * usize::from(is_whole);
            own[..sites].iter().zip(&firsts).for_each(|(&spin, first)| records[first + 1 + spin as usize] += 1);
        }
    });
    firsts.iter().zip(unequal.as_flattened()).for_each(|(&first, &count)| records[first] += i64::from(count));
}

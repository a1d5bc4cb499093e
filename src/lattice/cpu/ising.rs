//! How Ising and ±J spins move, 32 to a word. Twin of `ising.wgsl`.

use super::bits::{Bits, decide_flips};
use super::line::{self, Line, Proposal, Rule, UpdateLine};
use super::narrow::{self, SweepCells, WordProposal};
use crate::lattice::geometry::Grid;
use crate::rng::Pcg;
use crate::simd::Words;
use fearless_simd::prelude::*;
use rand_pcg::Pcg32;

/// Spins with `Z` neighbours, `LEVELS` levels, and `TRIPLES` threes of classes.
struct Ising<const Z: usize, const LEVELS: usize, const HAS_FIELD: bool, const TRIPLES: usize>;

pub fn kernels(grid: &Grid, has_field: bool) -> (UpdateLine, SweepCells) {
    macro_rules! with_levels {
        ($z:literal, $levels:expr) => {
            match has_field {
                false => Ising::<$z, { $levels }, false, { usize::div_ceil($levels, 3) }>::KERNELS,
                true => Ising::<$z, { $levels }, true, { usize::div_ceil(2 * $levels, 3) }>::KERNELS,
            }
        };
    }
    macro_rules! with_neighbours {
        ($z:literal) => {
            if grid.has_edges() { with_levels!($z, 2 * $z + 1) } else { with_levels!($z, $z + 1) }
        };
    }
    match grid.neighbours {
        2 => with_neighbours!(2),
        3 => with_neighbours!(3),
        4 => with_neighbours!(4),
        _ => with_neighbours!(6),
    }
}

/// The binary digits of a count.
#[inline(always)]
pub fn digits(most: usize) -> usize {
    most.ilog2() as usize + 1
}

/// Adds one bit per spin to counts whose binary digits are words. `most` bounds the counts after it.
#[inline(always)]
pub fn count_in<W: Bits>(count: &mut [W; 4], mut carry: W, most: usize) {
    for digit in &mut count[..digits(most)] {
        (*digit, carry) = (*digit ^ carry, *digit & carry);
    }
}

impl<const Z: usize, const LEVELS: usize, const HAS_FIELD: bool, const TRIPLES: usize>
    Ising<Z, LEVELS, HAS_FIELD, TRIPLES>
{
    const KERNELS: (UpdateLine, SweepCells) = (line::update::<Self>, narrow::sweep::<Self, Z>);
    const HAS_EDGES: bool = LEVELS > Z + 1;

    /// `around` has each direction's neighbours, and the bits that have one.
    #[inline(always)]
    fn moved<W: Bits>(rule: &Rule, spin: W, around: &[[W; 2]; Z], live: W, streams: &mut W::Streams) -> W {
        let zero = spin.filled(0);
        let mut level = [zero; 4];
        for (direction, &[neighbours, present]) in around.iter().enumerate() {
            let opposed = spin ^ neighbours;
            if Self::HAS_EDGES {
                count_in(&mut level, opposed & present, 2 * direction + 1);
                count_in(&mut level, opposed | !present, 2 * direction + 2);
            } else {
                count_in(&mut level, opposed, direction + 1);
            }
        }
        let planes = digits(LEVELS - 1);
        let mut classes = [[zero; 3]; TRIPLES];
        for value in 0..LEVELS {
            let mut members = !zero;
            for (plane, &digit) in level[..planes].iter().enumerate() {
                members = members & if value >> plane & 1 == 1 { digit } else { !digit };
            }
            classes.as_flattened_mut()[value] = if HAS_FIELD { members & !spin } else { members };
            if HAS_FIELD {
                classes.as_flattened_mut()[LEVELS + value] = members & spin;
            }
        }
        let values = [(spin, LEVELS as u32), (level[0], 1), (level[1], 2), (level[2], 4), (level[3], 8)];
        spin ^ decide_flips(&rule.sweep, &classes, &values[usize::from(!HAS_FIELD)..=planes], live, streams)
    }
}

impl<const Z: usize, const LEVELS: usize, const HAS_FIELD: bool, const TRIPLES: usize> Proposal
    for Ising<Z, LEVELS, HAS_FIELD, TRIPLES>
{
    const IS_PACKED: bool = true;

    #[inline(always)]
    fn propose<S: Simd>(
        rule: &Rule,
        spin: Words<S>,
        line: &Line,
        vector: usize,
        pcg: &mut Pcg<S>,
    ) -> Words<S> {
        let (simd, mut around) = (spin.simd, [[spin; 2]; Z]);
        for (direction, [neighbours, present]) in around.iter_mut().enumerate() {
            *neighbours = line.neighbours(simd, direction, vector);
            if Self::HAS_EDGES {
                *present = line.present(simd, direction, vector);
            }
        }
        Self::moved(rule, spin, &around, line.live(simd, vector), pcg)
    }
}

impl<const Z: usize, const LEVELS: usize, const HAS_FIELD: bool, const TRIPLES: usize> WordProposal<Z>
    for Ising<Z, LEVELS, HAS_FIELD, TRIPLES>
{
    #[inline(always)]
    fn propose_word(rule: &Rule, spin: u32, around: &[[u32; 2]; Z], live: u32, stream: &mut Pcg32) -> u32 {
        Self::moved(rule, spin, around, live, stream)
    }
}

/// Which satisfied bonds join a cluster.
#[inline(always)]
pub fn link<S: Simd>(
    rule: &Rule,
    spin: Words<S>,
    other: Words<S>,
    live: Words<S>,
    pcg: &mut Pcg<S>,
) -> Words<S> {
    let satisfied = live & if rule.is_staggered { spin ^ other } else { !(spin ^ other) };
    decide_flips(&rule.link, &[[satisfied; 3]], &[], satisfied, pcg)
}

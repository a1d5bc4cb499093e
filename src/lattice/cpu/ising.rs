//! Ising and ±J spins, 32 to a word. Twin of `ising.wgsl`.

use super::line::{self, Buffers, Line, Lookup, Proposal, Rule, UpdateLine, load};
use super::sheet::View;
use crate::lattice::geometry::Grid;
use crate::lattice::records::SURVEY;
use crate::rng::Pcg;
use crate::simd::{LANES, Words};
use fearless_simd::{Level, dispatch, i32x8, prelude::*};
use std::ops::Range;

/// The most rows that one survey counts, and the digits that their bonds take.
pub const MAX_ROWS: usize = 32;
const MAX_COUNTER_PLANES: usize = 8;

/// Spins with `Z` neighbours, `LEVELS` levels, and `TRIPLES` threes of classes.
struct Ising<const Z: usize, const LEVELS: usize, const HAS_FIELD: bool, const TRIPLES: usize>;

pub fn update_line(grid: &Grid, has_field: bool) -> UpdateLine {
    macro_rules! with_levels {
        ($z:literal, $levels:expr) => {
            match has_field {
                false => line::update::<Ising<$z, { $levels }, false, { usize::div_ceil($levels, 3) }>>,
                true => line::update::<Ising<$z, { $levels }, true, { usize::div_ceil(2 * $levels, 3) }>>,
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
fn digits(most: usize) -> usize {
    most.ilog2() as usize + 1
}

/// Adds one bit per spin to counts whose binary digits are words. `most` bounds the counts after it.
#[inline(always)]
fn count_in<S: Simd>(count: &mut [Words<S>; 4], mut carry: Words<S>, most: usize) {
    for digit in &mut count[..digits(most)] {
        (*digit, carry) = (*digit ^ carry, *digit & carry);
    }
}

/// Each spin tosses coins until one comes up heads, and flips if that binary digit of its class's
/// probability is 1. A random word tosses for all 32, and the few left over finish singly.
///
/// A spin's class is the sum of the values whose words have its bit.
#[inline(always)]
fn decide_flips<S: Simd, const TRIPLES: usize>(
    lookup: &Lookup,
    classes: &[[Words<S>; 3]; TRIPLES],
    values: &[(Words<S>, u32)],
    live: Words<S>,
    pcg: &mut Pcg<S>,
) -> Words<S> {
    let zero = Words::splat(live.simd, 0);
    let mut unions = [[zero; 8]; TRIPLES];
    for (unions, &[a, b, c]) in unions.iter_mut().zip(classes) {
        *unions = [zero, a, b, a | b, c, a | c, b | c, a | b | c];
    }
    let (mut flips, mut undecided) = (zero, live);
    for set in lookup.digit_sets {
        let mut ones = zero;
        for (triple, unions) in unions.iter().enumerate() {
            ones |= unions[(set >> (3 * triple)) as usize % 8];
        }
        let decided = undecided & pcg.next();
        flips |= decided & ones;
        undecided ^= decided;
    }
    loop {
        let lowest = undecided & (zero - undecided);
        let mut class = zero;
        for &(word, value) in values {
            class += (word & lowest).simd_eq(zero).select(zero, zero | value);
        }
        flips |= pcg
            .next_where(undecided.simd_ne(zero))
            .simd_lt(lookup.word(class, 3 * TRIPLES))
            .select(lowest, zero);
        undecided ^= lowest;
        if undecided.simd_eq(zero).all_true() {
            return flips;
        }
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
        let (simd, zero) = (spin.simd, Words::splat(spin.simd, 0));
        let mut level = [zero; 4];
        for direction in 0..Z {
            let opposed = spin ^ line.neighbours(simd, direction, vector);
            if LEVELS > Z + 1 {
                let present = line.present(simd, direction, vector);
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
                members &= if value >> plane & 1 == 1 { digit } else { !digit };
            }
            classes.as_flattened_mut()[value] = if HAS_FIELD { members & !spin } else { members };
            if HAS_FIELD {
                classes.as_flattened_mut()[LEVELS + value] = members & spin;
            }
        }
        let values = [(spin, LEVELS as u32), (level[0], 1), (level[1], 2), (level[2], 4), (level[3], 8)];
        spin ^ decide_flips(
            &rule.sweep,
            &classes,
            &values[usize::from(!HAS_FIELD)..=planes],
            line.live(simd, vector),
            pcg,
        )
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

/// What one survey counts: see [`crate::lattice::records`].
struct Survey<'a> {
    view: &'a View<'a>,
    words: &'a [u32],
    rows: Range<usize>,
    is_staggered: bool,
    counts_bonds: bool,
    counts_spins: bool,
}

/// Bit-sliced counters of opposed bonds, up spins at even x, and up spins at odd x.
type Counters = [[[u32; LANES]; MAX_COUNTER_PLANES]; 3];

/// Adds a band's share of its chains' records. `difference` is where two replicas differ, if that is wanted.
pub fn measure(
    view: &View,
    words: &[u32],
    difference: &[u32],
    rows: Range<usize>,
    is_whole: bool,
    buffers: &mut Buffers,
    records: &mut [i64],
) {
    let model = &view.shared.setup.model;
    let counts_spins = model.replicas() == 1 && (is_whole || model.field() != 0.0);
    let own = Survey { view, words, rows, is_staggered: false, counts_bonds: true, counts_spins };
    own.add_to(buffers, records);
    if is_whole && model.is_staggered() {
        Survey { is_staggered: true, counts_bonds: false, ..own }.add_to(buffers, &mut records[SURVEY..]);
    } else if !difference.is_empty() {
        Survey { view: &View { bonds: &[], ..*view }, words: difference, counts_spins: true, ..own }
            .add_to(buffers, &mut records[SURVEY..]);
    }
}

impl Survey<'_> {
    fn add_to(&self, buffers: &mut Buffers, records: &mut [i64]) {
        let mut counters = vec![Counters::default(); self.view.shared.setup.layout.stride / LANES];
        dispatch!(Level::new(), simd => {
            self.count(simd, buffers, &mut counters);
            self.add_counters(simd, &counters, records);
        });
    }

    #[inline(always)]
    fn count<S: Simd>(&self, simd: S, buffers: &mut Buffers, counters: &mut [Counters]) {
        let layout = &self.view.shared.setup.layout;
        let zero = Words::splat(simd, 0);
        for index in 2 * self.rows.start..2 * self.rows.end {
            let (row, parity) = (index / 2, index % 2);
            let (own, line) = self.view.owned_bonds(self.words, row, parity, buffers);
            let reversed = if self.is_staggered { layout.staggered_bits(row, parity) } else { 0 };
            // The counts so far have no more digits than these.
            let lines = index + 1 - 2 * self.rows.start;
            let (bond_planes, spin_planes) =
                (digits((lines * layout.grid.owned[0]).max(2)), digits(lines.div_ceil(2)));
            for (vector, counters) in counters.iter_mut().enumerate() {
                let (spin, live) = (load(simd, own, vector), line.live(simd, vector));
                if self.counts_bonds {
                    let mut opposed = [zero; 4];
                    for direction in 0..layout.grid.owned[parity] {
                        count_in(
                            &mut opposed,
                            (spin ^ line.neighbours(simd, direction, vector))
                                & line.present(simd, direction, vector)
                                & live,
                            3,
                        );
                    }
                    add_sliced(&mut counters[0][..bond_planes], &opposed[..2]);
                }
                if self.counts_spins {
                    add_sliced(&mut counters[1 + parity][..spin_planes], &[(spin ^ reversed) & live]);
                }
            }
        }
    }

    /// Adds each strip's share of each of its chains' records.
    #[inline(always)]
    fn add_counters<S: Simd>(&self, simd: S, counters: &[Counters], records: &mut [i64]) {
        let (shared, setup) = (self.view.shared, &self.view.shared.setup);
        let (layout, length, shift) = (&setup.layout, setup.format.words, setup.format.shift);
        let (bond_planes, spin_planes, half) =
            (digits(layout.grid.neighbours * self.rows.len()), digits(self.rows.len()), (1 << shift) / 2);
        let first_chain = layout.first_chain();
        // Vectors this far apart have the same packs in their lanes, and are summed before the lanes part.
        let period = (layout.group_packs >> layout.group_packs.trailing_zeros().min(LANES.ilog2()))
            .max(counters.len() * usize::from(setup.format.is_wide));
        for first in 0..period.min(counters.len()) {
            let packs: [usize; LANES] = std::array::from_fn(|lane| {
                (first * LANES + lane) % layout.group_packs * layout.pack_chains * length
            });
            for chain in 0..layout.live_chains() {
                let (bits, mut sums) = (first_chain << chain, [i32x8::splat(simd, 0); SURVEY]);
                for (vector, [bonds, even, odd]) in counters.iter().enumerate().skip(first).step_by(period) {
                    sums[0] += total(simd, &bonds[..bond_planes], bits);
                    if self.counts_spins {
                        let wave = |part: usize| {
                            i32x8::from_slice(simd, &shared.waves[part][vector * LANES..][..LANES])
                        };
                        let (even, odd) =
                            (total(simd, &even[..spin_planes], bits), total(simd, &odd[..spin_planes], bits));
                        sums[1] += even + odd;
                        sums[2] += (even * wave(0) + odd * wave(2) + half) >> shift;
                        sums[3] += (even * wave(1) + odd * wave(3) + half) >> shift;
                    }
                }
                for (lane, pack) in packs.into_iter().enumerate() {
                    let survey = records[pack + chain * length..][..SURVEY].iter_mut();
                    survey.zip(&sums).for_each(|(word, sums)| *word += i64::from(sums[lane]));
                }
            }
        }
    }
}

/// Adds a number to a counter, both with one word per binary digit.
#[inline(always)]
fn add_sliced<S: Simd>(counter: &mut [[u32; LANES]], addend: &[Words<S>]) {
    let zero = Words::splat(addend[0].simd, 0);
    let mut carry = zero;
    for (plane, digits) in counter.iter_mut().enumerate() {
        let (old, new) = (Words::load_array(zero.simd, *digits), addend.get(plane).copied().unwrap_or(zero));
        *digits = (old ^ new ^ carry).to_array();
        carry = (old & new) | ((old ^ new) & carry);
    }
}

/// The sum of a bit-sliced counter over the chosen bits.
#[inline(always)]
fn total<S: Simd>(simd: S, counter: &[[u32; LANES]], bits: u32) -> i32x8<S> {
    let mut sum = Words::splat(simd, 0);
    for &digits in counter.iter().rev() {
        sum = sum + sum + (Words::load_array(simd, digits) & bits).count_ones();
    }
    sum.bitcast()
}

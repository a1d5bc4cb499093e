//! Measures Ising and ±J spins. Twin of `survey` in `ising.wgsl`.

use super::ising::{count_in, digits};
use super::line::{Buffers, load};
use super::narrow::Cell;
use super::view::View;
use crate::lattice::records::SURVEY;
use crate::lattice::setup::Setup;
use crate::simd::{LANES, Words};
use fearless_simd::{Level, dispatch, i32x8, prelude::*};
use std::ops::Range;

/// The most rows that one survey counts, and the digits that their bonds take.
const MAX_ROWS: usize = 32;
const MAX_COUNTER_PLANES: usize = 8;
/// For more chains, bit-sliced counters are faster than counting each word's bits.
const SINGLY_COUNTED_CHAINS: usize = 3;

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

fn counts_cells(view: &View) -> bool {
    let layout = &view.shared.setup.layout;
    !view.cells.is_empty() && layout.packs == 1 && layout.chains <= SINGLY_COUNTED_CHAINS
}

/// The rows of a band that is measured at once. Strips matter only where their shares are rounded.
#[inline]
pub fn band_rows(view: &View) -> usize {
    let Setup { layout, format, .. } = &view.shared.setup;
    match format.shift {
        _ if counts_cells(view) => layout.rows(),
        0 => MAX_ROWS,
        _ => layout.strip_rows,
    }
}

/// Adds a band's share of its chains' records. `difference` is where two replicas differ, if that is wanted.
#[inline]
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
    #[inline(always)]
    fn add_to(&self, buffers: &mut Buffers, records: &mut [i64]) {
        let (cells, layout) = (self.view.cells, &self.view.shared.setup.layout);
        if counts_cells(self.view) {
            return dispatch!(Level::new(), _simd => match layout.grid.owned[0] {
                1 => self.add_cells::<1>(cells, records),
                2 => self.add_cells::<2>(cells, records),
                _ => self.add_cells::<3>(cells, records),
            });
        }
        self.add_lines(buffers, records);
    }

    fn add_lines(&self, buffers: &mut Buffers, records: &mut [i64]) {
        let mut counters = vec![Counters::default(); self.view.shared.setup.layout.stride / LANES];
        dispatch!(Level::new(), simd => {
            self.count(simd, buffers, &mut counters);
            self.add_counters(simd, &counters, records);
        });
    }

    /// A narrow sheet is so small that its waves are not rounded.
    #[inline(always)]
    fn add_cells<const OWNED: usize>(&self, cells: &[Cell], records: &mut [i64]) {
        let Setup { layout, format, .. } = &self.view.shared.setup;
        let (has_bonds, staggered) =
            (!self.view.bonds.is_empty(), u32::from(self.is_staggered).wrapping_neg());
        for chain in 0..layout.chains {
            let (bits, mut opposed, mut spins) = (layout.first_chain() << chain, 0, [0; 3]);
            for cell in cells {
                let (spin, live) = (self.words[usize::from(cell.at)], cell.live & bits);
                for (direction, [neighbours, present]) in
                    cell.around::<OWNED>(self.words, has_bonds).into_iter().enumerate()
                {
                    let is_owned = direction + 1 < OWNED || cell.owns_most;
                    opposed += ((spin ^ neighbours) & present & live).count_ones() * u32::from(is_owned);
                }
                let ups = ((spin ^ cell.staggered_bits & staggered) & live).count_ones() as i32;
                spins = [spins[0] + ups, spins[1] + ups * cell.wave[0], spins[2] + ups * cell.wave[1]];
            }
            let survey = &mut records[chain * format.words..][..SURVEY];
            if self.counts_bonds {
                survey[0] += i64::from(opposed);
            }
            if self.counts_spins {
                survey[1..].iter_mut().zip(spins).for_each(|(word, sum)| *word += i64::from(sum));
            }
        }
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

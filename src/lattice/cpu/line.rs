//! One line with its neighbours in place beside it, and the loop that updates it.

use super::sheet::View;
use crate::lattice::geometry::MAX_NEIGHBOURS;
use crate::lattice::layout::{Layout, Reach};
use crate::lattice::rules::{PLANES, Rules, Threshold, whole_word};
use crate::lattice::{SpinModel, Spins};
use crate::rng::{LaneStreams, Pcg};
use crate::simd::{LANES, Words};
use fearless_simd::{Level, dispatch, prelude::*};
use std::ops::Range;

const MAX_CLASSES: usize = 32;

/// Thresholds as the lanes look them up.
pub struct Lookup {
    /// By binary digit: bit c is set if class c has a 1 there.
    pub digit_sets: [u32; PLANES],
    /// By class: the 32 bits that a spin draws a word against.
    pub words: [u32; MAX_CLASSES],
}

impl Lookup {
    fn new(thresholds: &[Threshold], is_packed: bool) -> Self {
        let digits = |plane: usize| {
            thresholds
                .iter()
                .rev()
                .fold(0, |set, [leading, _]| set << 1 | leading >> (PLANES - 1 - plane) & 1)
        };
        let word = |class: usize| {
            thresholds
                .get(class)
                .map_or(0, |&threshold| if is_packed { threshold[1] } else { whole_word(threshold) })
        };
        Self { digit_sets: std::array::from_fn(digits), words: std::array::from_fn(word) }
    }

    #[inline(always)]
    pub fn word<S: Simd>(&self, class: Words<S>) -> Words<S> {
        let mut words = class.to_array();
        for word in &mut words {
            *word = self.words[*word as usize % MAX_CLASSES];
        }
        Words::load_array(class.simd, words)
    }
}

/// The rules at one temperature.
pub struct Rule {
    pub sweep: Lookup,
    pub link: Lookup,
    /// βJ.
    pub coupling: f64,
    pub is_staggered: bool,
    /// The values of a Potts spin, or the half-width of an XY step.
    pub size: u32,
}

impl Rule {
    pub fn new(model: &SpinModel, rules: &Rules) -> Self {
        let size = if let Spins::Potts { q, .. } = model.spins { q } else { rules.sweep[0][0] };
        let [sweep, link] =
            [&rules.sweep[..], &[rules.link]].map(|thresholds| Lookup::new(thresholds, model.is_packed()));
        Self { sweep, link, coupling: rules.coupling, is_staggered: model.is_staggered(), size }
    }
}

/// Room for the lines of neighbours that are not stored as such.
pub struct Buffers(Vec<u32>);

impl Buffers {
    pub fn new(layout: &Layout) -> Self {
        Self(vec![0; layout.grid.neighbours * layout.stride])
    }
}

pub struct Line<'a> {
    /// By direction, then place.
    neighbours: [&'a [u32]; MAX_NEIGHBOURS],
    /// By direction: the places and the bits that have a neighbour.
    present: [(&'a [u32], u32); MAX_NEIGHBOURS],
    /// By direction, then place; or none.
    bonds: &'a [u32],
    live: &'a [u32],
    own: &'a [u32],
    row_bits: u32,
    /// Those that have live bits.
    pub vectors: Range<usize>,
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, line: &[u32], vector: usize) -> Words<S> {
    Words::from_slice(simd, &line[vector * LANES..][..LANES])
}

/// Fills `target` from two rows' lines, as a [`Reach`] says.
#[inline(always)]
fn gather(target: &mut [u32], reach: &Reach, near: &[u32], far: &[u32]) {
    let ((_, near_turn), (_, far_turn)) = (reach.near, reach.far);
    if near_turn == 0 && reach.far_bits == 0 {
        return target.copy_from_slice(&near[..target.len()]);
    }
    for ((word, near), far) in target.iter_mut().zip(near).zip(far) {
        *word = near.rotate_left(near_turn) & !reach.far_bits | far.rotate_left(far_turn) & reach.far_bits;
    }
}

impl<'a> Line<'a> {
    /// The sites of one class of x in a row, with their neighbours in the first so many directions.
    /// `lines` gives any line of the sheet by its index, but perhaps not this one, which is `own`.
    #[inline(always)]
    pub fn new(
        view: &View<'a>,
        lines: impl Fn(usize) -> &'a [u32],
        own: &[u32],
        row: usize,
        class: usize,
        directions: usize,
        buffers: &'a mut Buffers,
    ) -> Self {
        let (layout, inner, parity) =
            (&view.shared.setup.layout, &view.shared.inner, usize::from(class == 1));
        let (grid, packs, length, (live, vectors)) =
            (&layout.grid, layout.group_packs, layout.line(), view.masks.of_class(class));
        let bond_words = grid.neighbours * layout.stride;
        let mut line = Self {
            neighbours: [&inner[0]; MAX_NEIGHBOURS],
            present: [(&inner[0], 0); MAX_NEIGHBOURS],
            bonds: view
                .bonds
                .get((2 * row + parity) * bond_words..)
                .map_or(&[], |bonds| &bonds[..bond_words.min(bonds.len())]),
            live,
            own: &view.masks.own,
            row_bits: layout.row_bits(row),
            vectors: vectors.clone(),
        };
        for (direction, buffer) in buffers.0.chunks_exact_mut(layout.stride).enumerate().take(directions) {
            let offset = grid.offsets[parity][direction];
            let mut reach = layout.reach(row, offset);
            reach.far_bits &= reach.present;
            if reach.present == 0 {
                continue;
            }
            let edge_x = if offset[0] < 0 { 0 } else { grid.sides[0] - 1 };
            let has_edge = offset[0] != 0 && edge_x % 2 == parity;
            let wrapped = if has_edge { grid.moved(0, edge_x, offset[0]) } else { None };
            let places = if has_edge && wrapped.is_none() { 1 + usize::from(offset[0] > 0) } else { 0 };
            line.present[direction] = (&inner[places], reach.present);

            let (source, shift) =
                ((parity + offset[0].unsigned_abs() as usize) % 2, (parity as i32 + offset[0]) >> 1);
            let far_row = if reach.far_bits == 0 { reach.near.0 } else { reach.far.0 };
            let (near, far) = (lines(2 * reach.near.0 + source), lines(2 * far_row + source));
            if shift == 0 && wrapped.is_none() && reach.near.1 == 0 && reach.far_bits == 0 {
                line.neighbours[direction] = near;
                continue;
            }
            let (to, from) = (packs * usize::from(shift < 0), packs * usize::from(shift > 0));
            gather(&mut buffer[to..length - from], &reach, &near[from..], &far[from..]);
            if let Some(x) = wrapped {
                let [near, far] = [reach.near.0, far_row].map(|other| {
                    if (other, x % 2) == (row, parity) { own } else { lines(2 * other + x % 2) }
                });
                gather(
                    &mut buffer[edge_x / 2 * packs..][..packs],
                    &reach,
                    &near[x / 2 * packs..],
                    &far[x / 2 * packs..],
                );
            }
            line.neighbours[direction] = buffer;
        }
        line
    }

    /// Across a bond with J = −1, they are reversed.
    #[inline(always)]
    pub fn neighbours<S: Simd>(&self, simd: S, direction: usize, vector: usize) -> Words<S> {
        let spins = load(simd, self.neighbours[direction], vector);
        if self.bonds.is_empty() {
            spins
        } else {
            spins ^ load(simd, &self.bonds[direction * self.live.len()..], vector)
        }
    }

    #[inline(always)]
    pub fn present<S: Simd>(&self, simd: S, direction: usize, vector: usize) -> Words<S> {
        load(simd, self.present[direction].0, vector) & self.present[direction].1
    }

    #[inline(always)]
    pub fn live<S: Simd>(&self, simd: S, vector: usize) -> Words<S> {
        load(simd, self.live, vector) & self.row_bits
    }

    /// A strip with no site in this line has drawn nothing.
    #[inline(always)]
    pub fn store_stream<S: Simd>(&self, simd: S, vector: usize, pcg: Pcg<S>, streams: &mut LaneStreams) {
        pcg.store_where(load(simd, self.live, vector).simd_ne(Words::splat(simd, 0)), streams);
    }
}

/// How one kind of spin moves.
pub trait Proposal {
    const IS_PACKED: bool;

    /// The spins of one vector of a line after their move.
    fn propose<S: Simd>(
        rule: &Rule,
        spin: Words<S>,
        line: &Line,
        vector: usize,
        pcg: &mut Pcg<S>,
    ) -> Words<S>;
}

/// Updates a line's words with its strips' streams, and returns the accepted moves.
pub type UpdateLine = fn(&Rule, &Line, &mut [u32], &mut [LaneStreams]) -> u64;

pub fn update<P: Proposal>(rule: &Rule, line: &Line, words: &mut [u32], streams: &mut [LaneStreams]) -> u64 {
    dispatch!(Level::new(), simd => {
        let (words, mut accepted) = (words.as_chunks_mut::<LANES>().0, Words::splat(simd, 0));
        for vector in line.vectors.clone() {
            let (spin, mut pcg) = (Words::load_array(simd, words[vector]), Pcg::load(simd, &streams[vector]));
            let moved = P::propose(rule, spin, line, vector, &mut pcg);
            line.store_stream(simd, vector, pcg, &mut streams[vector]);
            words[vector] = moved.to_array();
            let changed = (spin ^ moved) & load(simd, line.own, vector);
            accepted += if P::IS_PACKED { changed.count_ones() } else { changed.min(Words::splat(simd, 1)) };
        }
        accepted.as_slice().iter().map(|&count| u64::from(count)).sum()
    })
}

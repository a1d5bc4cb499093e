//! One line with its neighbours in place beside it, and the loop that updates it.

use super::view::View;
use crate::lattice::Spins;
use crate::lattice::geometry::MAX_NEIGHBOURS;
use crate::lattice::layout::{Layout, Reach, gathered};
use crate::lattice::rules::{PLANES, Rules, Threshold};
use crate::lattice::setup::Setup;
use crate::rng::{LaneStreams, Pcg};
use crate::simd::{LANES, Words};
use fearless_simd::{Level, dispatch, prelude::*};
use std::ops::Range;

const MAX_CLASSES: usize = 32;

/// Thresholds as the kernels look them up.
pub struct Lookup {
    /// By binary digit: bit c is set if class c has a 1 there. Sparse words have none.
    pub digit_sets: Option<[u32; PLANES]>,
    /// By class: the 32 bits that a spin draws a word against.
    pub words: [u32; MAX_CLASSES],
}

impl Lookup {
    fn new(thresholds: &[Threshold], is_sparse: bool) -> Self {
        let digits = |plane: usize| {
            thresholds
                .iter()
                .rev()
                .fold(0, |set, [leading, _]| set << 1 | leading >> (PLANES - 1 - plane) & 1)
        };
        let word = |class: usize| thresholds.get(class).map_or(0, |threshold| threshold[1]);
        Self {
            digit_sets: (!is_sparse).then(|| std::array::from_fn(digits)),
            words: std::array::from_fn(word),
        }
    }

    /// Each lane's word, for one of so many classes. A shuffle of bytes looks up eight at a time.
    #[inline(always)]
    pub fn word<S: Simd>(&self, class: Words<S>, classes: usize) -> Words<S> {
        let pair = (class & 7) << 2 | (class & 7) << 10;
        let bytes = (pair | pair << 16 | 0x0302_0100).to_bytes();
        let mut words = load(class.simd, &self.words, 0).swizzle_dyn(bytes);
        for eight in 1..classes.div_ceil(LANES) {
            let found = load(class.simd, &self.words, eight).swizzle_dyn(bytes);
            words = (class >> 3).simd_eq(eight as u32).select(found, words);
        }
        words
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
    pub fn new(Setup { model, layout, .. }: &Setup, rules: &Rules) -> Self {
        let size = if let Spins::Potts { q, .. } = model.spins { q } else { rules.sweep[0][0] };
        let [sweep, link] =
            [&rules.sweep[..], &[rules.link]].map(|thresholds| Lookup::new(thresholds, layout.is_sparse));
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

/// How a line's places move to meet their neighbours along x.
pub struct Shift {
    /// That of the neighbours' line.
    parity: usize,
    to: usize,
    from: usize,
    /// Where the neighbours round the edge go, where they come from, and their line's parity.
    wrap: Option<[usize; 3]>,
    is_none: bool,
    /// Those that have a neighbour: an index into [`Shared::inner`](super::view::Shared::inner).
    places: usize,
}

impl Shift {
    pub fn new(layout: &Layout, parity: usize, dx: i32) -> Self {
        let (packs, columns) = (layout.group_packs, (parity as i32 + dx) >> 1);
        let edge = if dx < 0 { 0 } else { layout.grid.sides[0] - 1 };
        let has_edge = dx != 0 && edge % 2 == parity;
        let wrapped = layout.grid.moved(0, edge, dx).filter(|_| has_edge);
        Self {
            parity: (parity + dx.unsigned_abs() as usize) % 2,
            to: packs * usize::from(columns < 0),
            from: packs * usize::from(columns > 0),
            wrap: wrapped.map(|x| [edge / 2 * packs, x / 2 * packs, x % 2]),
            is_none: columns == 0 && wrapped.is_none(),
            places: if has_edge && wrapped.is_none() { 1 + usize::from(dx > 0) } else { 0 },
        }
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
    let gathered = |near: u32, far: u32| gathered([near, far], [reach.near.1, reach.far.1], reach.far_bits);
    if let [word] = target {
        *word = gathered(near[0], far[0]);
    } else if reach.is_plain() {
        target.copy_from_slice(&near[..target.len()]);
    } else {
        target.iter_mut().zip(near).zip(far).for_each(|((word, &near), &far)| *word = gathered(near, far));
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
        let (shared, parity) = (view.shared, usize::from(class == 1));
        let (layout, inner, place) = (&shared.setup.layout, &shared.inner, shared.setup.layout.place_of(row));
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
            row_bits: shared.rows[place[0]].0,
            vectors: vectors.clone(),
        };
        let mut spare = &mut buffers.0[..];
        for (direction, shift) in shared.shifts[parity].iter().enumerate().take(directions) {
            let mut reach = shared.reach(place, grid.offsets[parity][direction]);
            reach.far_bits &= reach.present;
            if reach.present == 0 {
                continue;
            }
            line.present[direction] = (&inner[shift.places], reach.present);
            let near = lines(2 * reach.near.0 + shift.parity);
            if shift.is_none && reach.is_plain() {
                line.neighbours[direction] = near;
                continue;
            }
            let buffer = spare.split_off_mut(..layout.stride).expect("one for each direction");
            let far_row = if reach.far_bits == 0 { reach.near.0 } else { reach.far.0 };
            let (far, from) = (lines(2 * far_row + shift.parity), shift.from);
            gather(&mut buffer[shift.to..length - from], &reach, &near[from..], &far[from..]);
            if let Some([to, from, other_parity]) = shift.wrap {
                let line = |other: usize| {
                    &(if (other, other_parity) == (row, parity) {
                        own
                    } else {
                        lines(2 * other + other_parity)
                    })[from..]
                };
                gather(&mut buffer[to..][..packs], &reach, line(reach.near.0), line(far_row));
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

//! Sweeps and measures one sheet, a line at a time. Twin of `lattice.wgsl`.

use super::line::{Buffers, Line, Rule, Shift, UpdateLine};
use super::{ising, potts, xy};
use crate::lattice::colouring::SEAM;
use crate::lattice::geometry::{MAX_NEIGHBOURS, Offset};
use crate::lattice::layout::Reach;
use crate::lattice::setup::Setup;
use crate::lattice::{Spins, bonds, records};
use crate::rng::LaneStreams;
use crate::simd::LANES;
use rayon::prelude::*;
use std::ops::Range;

/// A sheet with this much work, in words of Ising spins, is worth sharing among threads at every step.
const SHARED_SHEET_WORDS: usize = 1 << 13;
/// The even x of a line, the seam included. The classes of x come before it.
const WHOLE_EVEN: usize = 3;

/// What all sheets share.
pub struct Shared {
    pub setup: Setup,
    /// By slot.
    pub rules: Vec<Rule>,
    update_line: UpdateLine,
    /// For each pass of a sweep, by row: the class of x that it updates there, if any. The seam has
    /// passes of its own, so that no line is written in a pass in which another row reads it.
    passes: Vec<Vec<Option<u8>>>,
    /// As [`bonds::words`].
    bonds: Vec<u32>,
    /// By place: the four parts of [`records::waves`].
    pub waves: [Vec<i32>; 4],
    /// By place, all bits or none: every place, all but the first column's, and all but the last column's.
    pub inner: [Vec<u32>; 3],
    /// By y in a slab: the bits that have it, and its reaches up, along and down.
    pub rows: Vec<(u32, [Reach; 3])>,
    /// By the parity of x, then direction.
    pub shifts: [[Shift; MAX_NEIGHBOURS]; 2],
    shares_sheets: bool,
}

impl Shared {
    pub fn new(setup: Setup) -> Self {
        let Setup { layout, colouring, model, .. } = &setup;
        let pass = |colour: usize, classes: &[usize]| {
            let class = |row: usize| {
                classes
                    .iter()
                    .find(|&&class| colouring.colour(row, class) == colour)
                    .map(|&class| class as u8)
            };
            (0..layout.rows()).map(class).collect()
        };
        let class_sets = &[&[0, 1][..], &[SEAM]][..1 + usize::from(colouring.seams[0].is_some())];
        let (waves, columns) =
            (records::waves(&layout.grid), (0..layout.stride).map(|place| place / layout.group_packs));
        let (update_line, cost) = match model.spins {
            Spins::Potts { .. } => (potts::update_line(&layout.grid), 1),
            Spins::Xy { .. } => (xy::update_line(&layout.grid), 4),
            _ => (ising::update_line(&layout.grid, model.field() != 0.0), 1),
        };
        Self {
            rules: setup.rules().iter().map(|rules| Rule::new(model, rules)).collect(),
            update_line,
            passes: (0..colouring.count)
                .flat_map(|colour| class_sets.iter().map(move |classes| pass(colour, classes)))
                .collect(),
            bonds: bonds::words(&setup),
            waves: std::array::from_fn(|part| {
                columns.clone().map(|column| waves.get(column).map_or(0, |wave| wave[part])).collect()
            }),
            inner: [usize::MAX, 0, layout.columns() - 1].map(|edge| {
                columns.clone().map(|column| if column == edge { 0 } else { u32::MAX }).collect()
            }),
            rows: (0..layout.slab_height)
                .map(|y| (layout.row_bits(y), [-1, 0, 1].map(|dy| layout.reach_in_plane(y, dy))))
                .collect(),
            shifts: [0, 1]
                .map(|parity| layout.grid.offsets[parity].map(|[dx, ..]| Shift::new(layout, parity, dx))),
            shares_sheets: cost * layout.sheet_words() >= SHARED_SHEET_WORDS
                && layout.sheets() < 4 * rayon::current_num_threads(),
            setup,
        }
    }

    /// [`Layout::reach`](crate::lattice::layout::Layout::reach), for a row's place.
    #[inline(always)]
    pub fn reach(&self, [y, z]: [usize; 2], [_, dy, dz]: Offset) -> Reach {
        self.setup.layout.reach_from_plane(&self.rows[y].1[(dy + 1) as usize], z, dz)
    }
}

/// By place in a group's lines.
pub struct Masks {
    /// By class of x: the bits that are updated, and the vectors that hold any.
    live: [(Vec<u32>, Range<usize>); 4],
    /// The bits whose flips are counted.
    pub own: Vec<u32>,
}

impl Masks {
    pub fn new(setup: &Setup, sheet: usize) -> Self {
        let layout = &setup.layout;
        let by_place = |bits: &[u32], columns: Range<usize>| {
            let mut places = [vec![0; columns.start * bits.len()], bits.repeat(columns.len())].concat();
            places.resize(layout.stride, 0);
            (places, columns.start * bits.len() / LANES..(columns.end * bits.len()).div_ceil(LANES))
        };
        let packs = (0..layout.group_packs).map(|place| layout.pack_at(sheet, place));
        let (live, own): (Vec<u32>, Vec<u32>) =
            packs.map(|pack| (layout.live_bits(pack), layout.own_bits(pack))).unzip();
        let (all, plain) =
            (layout.columns(), layout.columns() - usize::from(setup.colouring.seams[0].is_some()));
        let live = [0..plain, 0..layout.grid.sides[0] / 2, plain..all, 0..all]
            .map(|columns| by_place(&live, columns));
        Self { live, own: by_place(&own, 0..all).0 }
    }

    pub fn of_class(&self, class: usize) -> &(Vec<u32>, Range<usize>) {
        &self.live[class]
    }
}

/// What does not change about one sheet.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub shared: &'a Shared,
    pub masks: &'a Masks,
    pub rule: &'a Rule,
    /// Those of its group, for a spin glass.
    pub bonds: &'a [u32],
}

impl<'a> View<'a> {
    /// A whole line of a sheet, with the neighbours along the bonds that it owns.
    #[inline(always)]
    pub fn owned_bonds<'b>(
        &'b self,
        words: &'b [u32],
        row: usize,
        parity: usize,
        buffers: &'b mut Buffers,
    ) -> (&'b [u32], Line<'b>) {
        let layout = &self.shared.setup.layout;
        let line = |index: usize| &words[index * layout.stride..][..layout.stride];
        let (own, class) = (line(2 * row + parity), if parity == 0 { WHOLE_EVEN } else { 1 });
        (own, Line::new(self, line, own, row, class, layout.grid.owned[parity], buffers))
    }
}

/// A sheet's working space, and what it has measured.
pub struct Sheet<'a> {
    pub view: View<'a>,
    index: usize,
    pub buffers: Buffers,
    pub accepted: u64,
    /// By chain, as at the last weighing.
    pub terms: Vec<[i32; 2]>,
    /// By draw, then chain.
    pub records: Vec<i64>,
}

impl<'a> Sheet<'a> {
    pub fn new(shared: &'a Shared, masks: &'a Masks, index: usize) -> Self {
        let Setup { layout, model, .. } = &shared.setup;
        let bonds = shared
            .bonds
            .chunks(layout.grid.neighbours * layout.sheet_words())
            .nth(index / layout.layers)
            .unwrap_or_default();
        let view =
            View { shared, masks, rule: &shared.rules[index % layout.layers / model.replicas()], bonds };
        Self {
            view,
            index,
            buffers: Buffers::new(layout),
            accepted: 0,
            terms: Vec::new(),
            records: Vec::new(),
        }
    }

    pub fn sweep(&mut self, words: &mut [u32], streams: &mut [LaneStreams]) {
        let (view, shared, layout) = (&self.view, self.view.shared, &self.view.shared.setup.layout);
        for pass in &shared.passes {
            // Each line is either written by its own band or open to all.
            let (mut open, mut written) =
                (Vec::with_capacity(2 * pass.len()), Vec::with_capacity(pass.len()));
            for (row, class) in words.chunks_exact_mut(2 * layout.stride).zip(pass) {
                let (even, odd) = row.split_at_mut(layout.stride);
                let (own, lines): (&mut [u32], [&[u32]; 2]) = match class {
                    None => (&mut [], [even, odd]),
                    Some(1) => (odd, [even, &[]]),
                    Some(_) => (even, [&[], odd]),
                };
                open.extend(lines);
                written.push(own);
            }
            let update =
                |buffers: &mut Buffers,
                 (band, (lines, streams)): (usize, (&mut [&mut [u32]], &mut [LaneStreams]))| {
                    let mut accepted = 0;
                    for (row, own) in layout.band_rows(band).zip(lines) {
                        let Some(class) = pass[row] else { continue };
                        let line = Line::new(
                            view,
                            |index| open[index],
                            own,
                            row,
                            class.into(),
                            layout.grid.neighbours,
                            buffers,
                        );
                        accepted += (shared.update_line)(view.rule, &line, own, streams);
                    }
                    accepted
                };
            let band_streams = layout.stride / LANES;
            self.accepted += if shared.shares_sheets {
                let bands =
                    written.par_chunks_mut(layout.strip_rows).zip(streams.par_chunks_mut(band_streams));
                bands.enumerate().map_init(|| Buffers::new(layout), update).sum::<u64>()
            } else {
                let bands = written.chunks_mut(layout.strip_rows).zip(streams.chunks_mut(band_streams));
                bands.enumerate().map(|band| update(&mut self.buffers, band)).sum()
            };
        }
    }

    /// `words` begin with the sheet's own, and go on with the next sheet's.
    fn measure(&mut self, words: &[u32], is_whole: bool) -> Vec<i64> {
        let (view, Setup { layout, model, format, .. }) = (&self.view, &self.view.shared.setup);
        let (own, next) = words.split_at(layout.sheet_words());
        let has_overlap = is_whole && model.replicas() == 2 && self.index.is_multiple_of(2);
        let difference: Vec<u32> =
            own.iter().zip(if has_overlap { next } else { &[] }).map(|(own, next)| own ^ next).collect();
        // Strips matter only where their shares are rounded.
        let height = if format.shift == 0 { ising::MAX_ROWS } else { layout.strip_rows };
        let bands = 0..layout.rows().div_ceil(height);
        let empty = || vec![0; layout.group_chains() * format.words];
        let measure = |mut records: Vec<i64>, band: usize, buffers: &mut Buffers| {
            let rows = band * height..layout.rows().min((band + 1) * height);
            match model.spins {
                Spins::Potts { .. } => potts::measure(view, own, rows, is_whole, buffers, &mut records),
                Spins::Xy { .. } => xy::measure(view, own, rows, is_whole, buffers, &mut records),
                _ => ising::measure(view, own, &difference, rows, is_whole, buffers, &mut records),
            }
            records
        };
        if !view.shared.shares_sheets {
            return bands.fold(empty(), |records, band| measure(records, band, &mut self.buffers));
        }
        let shares = bands
            .into_par_iter()
            .map_init(|| Buffers::new(layout), |buffers, band| measure(empty(), band, buffers));
        shares.reduce(empty, |a, b| a.into_iter().zip(b).map(|(a, b)| a + b).collect())
    }

    pub fn record(&mut self, words: &[u32]) {
        let records = self.measure(words, true);
        self.records.extend(records);
    }

    /// Measures no more than a swap or a mirror needs.
    pub fn weigh(&mut self, words: &[u32]) {
        let length = self.view.shared.setup.format.words;
        self.terms = self
            .measure(words, false)
            .chunks(length)
            .map(|record| [record[0] as i32, record[1] as i32])
            .collect();
    }
}

//! Sweeps and measures one sheet. Twin of `lattice.wgsl`.

use super::line::Buffers;
use super::view::{Masks, Shared, View};
use super::{potts, survey, xy};
use crate::lattice::Spins;
use crate::lattice::setup::Setup;
use crate::rng::{self, LaneStreams};
use crate::simd::LANES;
use rand_pcg::Pcg32;
use rayon::prelude::*;

/// Small records are cleared many at a time.
const CLEARED_WORDS: usize = 256;

/// A sheet's streams, its working space, and what it has measured.
pub struct Sheet<'a> {
    pub view: View<'a>,
    index: usize,
    streams: &'a mut [LaneStreams],
    /// A narrow sheet's streams, while it has them out of their lanes.
    strips: Vec<Pcg32>,
    buffers: Buffers,
    /// Where it differs from the other replica, while it is measured.
    difference: Vec<u32>,
    accepted: u64,
    /// By chain, as at the last weighing.
    pub terms: Vec<[i32; 2]>,
    /// By draw, then chain.
    records: Vec<i64>,
}

impl<'a> Sheet<'a> {
    /// With room for the records of so many draws.
    pub fn new(
        shared: &'a Shared,
        masks: &'a Masks,
        index: usize,
        streams: &'a mut [LaneStreams],
        draws: usize,
    ) -> Self {
        let Setup { layout, format, .. } = &shared.setup;
        Self {
            view: View::new(shared, masks, index),
            index,
            streams,
            strips: Vec::new(),
            buffers: Buffers::new(layout),
            difference: Vec::new(),
            accepted: 0,
            terms: Vec::new(),
            records: Vec::with_capacity(
                (draws * layout.recorded_chains() * format.words).next_multiple_of(CLEARED_WORDS),
            ),
        }
    }

    /// Returns the accepted flips and the records.
    pub fn finish(mut self) -> (u64, Vec<i64>) {
        self.streams_and_buffers();
        (self.accepted, self.records)
    }

    /// For work on whole lines.
    pub fn streams_and_buffers(&mut self) -> (&mut [LaneStreams], &mut Buffers) {
        let layout = &self.view.shared.setup.layout;
        for (band, strips) in
            self.streams.chunks_mut(layout.stride / LANES).zip(self.strips.chunks(layout.line()))
        {
            strips
                .iter()
                .enumerate()
                .for_each(|(place, strip)| rng::set_lane(band, place, rng::saved(strip)));
        }
        self.strips.clear();
        (self.streams, &mut self.buffers)
    }

    #[inline]
    pub fn advance(&mut self, words: &mut [u32], sweeps: u64) {
        let View { shared, rule, cells, .. } = self.view;
        if cells.is_empty() {
            for pass in (0..sweeps).flat_map(|_| &shared.passes) {
                self.accepted +=
                    if shared.shares_sheets { self.shared_pass(words, pass) } else { self.pass(words, pass) };
            }
            return;
        }
        if self.strips.is_empty() {
            let layout = &shared.setup.layout;
            for band in self.streams.chunks(layout.stride / LANES) {
                self.strips.extend((0..layout.line()).map(|place| rng::scalar(rng::in_lane(band, place))));
            }
        }
        self.accepted += (shared.sweep_cells)(rule, cells, words, &mut self.strips, sweeps);
    }

    fn pass(&mut self, words: &mut [u32], pass: &[Option<u8>]) -> u64 {
        let (layout, mut accepted) = (&self.view.shared.setup.layout, 0);
        let (stride, vectors) = (layout.stride, layout.stride / LANES);
        for band in 0..self.streams.len() / vectors {
            for row in layout.band_rows(band) {
                let Some(class) = pass[row] else { continue };
                let (before, rest) = words.split_at_mut((2 * row + usize::from(class == 1)) * stride);
                let (before, (own, after)) = (&*before, rest.split_at_mut(stride));
                let lines = |index: usize| match (index * stride).checked_sub(before.len() + stride) {
                    Some(first) => &after[first..],
                    None => &before[index * stride..],
                };
                accepted += self.view.update(
                    lines,
                    own,
                    row,
                    class,
                    &mut self.buffers,
                    &mut self.streams[band * vectors..],
                );
            }
        }
        accepted
    }

    fn shared_pass(&mut self, words: &mut [u32], pass: &[Option<u8>]) -> u64 {
        let (view, layout) = (&self.view, &self.view.shared.setup.layout);
        // Each line is either written by its own band or open to all.
        let (mut open, mut written) = (Vec::with_capacity(2 * pass.len()), Vec::with_capacity(pass.len()));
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
        let bands =
            written.par_chunks_mut(layout.strip_rows).zip(self.streams.par_chunks_mut(layout.stride / LANES));
        let of_bands = bands.enumerate().map_init(
            || Buffers::new(layout),
            |buffers, (band, (lines, streams))| {
                let update = |(row, own): (usize, &mut &mut [u32])| {
                    Some(view.update(|index| open[index], own, row, pass[row]?, buffers, streams))
                };
                layout.band_rows(band).zip(lines).filter_map(update).sum::<u64>()
            },
        );
        of_bands.sum()
    }

    /// Adds to `records`. `words` begin with the sheet's own, and go on with the next sheet's.
    fn measure(&mut self, words: &[u32], is_whole: bool, records: &mut [i64]) {
        let (view, Setup { layout, model, .. }) = (&self.view, &self.view.shared.setup);
        let (own, next) = words.split_at(layout.sheet_words());
        let has_overlap = is_whole && model.replicas() == 2 && self.index.is_multiple_of(2);
        self.difference.clear();
        if has_overlap {
            self.difference.extend(own.iter().zip(next).map(|(own, next)| own ^ next));
        }
        let (height, difference) = (survey::band_rows(view), &self.difference);
        let measure = |records: &mut [i64], first_row: usize, buffers: &mut Buffers| {
            let rows = first_row..layout.rows().min(first_row + height);
            match model.spins {
                Spins::Potts { .. } => potts::measure(view, own, rows, is_whole, buffers, records),
                Spins::Xy { .. } => xy::measure(view, own, rows, is_whole, buffers, records),
                _ => survey::measure(view, own, difference, rows, is_whole, buffers, records),
            }
        };
        if height >= layout.rows() {
            return measure(records, 0, &mut self.buffers);
        }
        if !view.shared.shares_sheets {
            return (0..layout.rows())
                .step_by(height)
                .for_each(|row| measure(records, row, &mut self.buffers));
        }
        let empty = || (vec![0; records.len()], Buffers::new(layout));
        let add = |(mut records, mut buffers): (Vec<i64>, Buffers), row| {
            measure(&mut records, row, &mut buffers);
            (records, buffers)
        };
        let shares: Vec<_> = (0..layout.rows()).into_par_iter().step_by(height).fold(empty, add).collect();
        for (share, _) in shares {
            records.iter_mut().zip(share).for_each(|(word, more)| *word += more);
        }
    }

    #[inline]
    pub fn record(&mut self, words: &[u32], draw: usize) {
        let (mut records, setup) = (std::mem::take(&mut self.records), &self.view.shared.setup);
        let length = setup.layout.recorded_chains() * setup.format.words;
        records.resize(((draw + 1) * length).next_multiple_of(CLEARED_WORDS), 0);
        self.measure(words, true, &mut records[draw * length..][..length]);
        self.records = records;
    }

    /// Measures no more than a swap or a mirror needs.
    pub fn weigh(&mut self, words: &[u32]) {
        let Setup { layout, format, .. } = &self.view.shared.setup;
        let mut records = vec![0; layout.recorded_chains() * format.words];
        self.measure(words, false, &mut records);
        self.terms.resize(layout.group_chains(), [0; 2]);
        for (terms, record) in self.terms.iter_mut().zip(records.chunks(format.words)) {
            *terms = [record[0] as i32, record[1] as i32];
        }
    }
}

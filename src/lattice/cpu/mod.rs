//! Lattices on the CPU, one strip per SIMD lane unless they are narrow. This file shares the sheets among threads.

mod bits;
mod cluster;
mod ising;
mod line;
mod narrow;
mod potts;
mod sheet;
mod survey;
mod view;
mod xy;

use super::chains::{Sweeper, Work};
use super::reducer::Records;
use super::setup::{Interlude, Setup};
use crate::Result;
use crate::chains::{Snapshot, Swaps};
use crate::exchange::{Exchange, Seat};
use crate::rng::{self, LaneStreams, Stream};
use crate::simd::LANES;
use rayon::prelude::*;
use sheet::Sheet;
use std::borrow::Cow;
use view::{Masks, Shared};

/// Lines this long repay the work of setting each one up.
const GOOD_LINE: usize = 256;
/// Fewer updates of words take less time than waking a thread.
const SHARED_WORDS: f64 = 4096.0;
/// The same for handing work to a thread that is awake.
const HANDED_WORDS: usize = 512;

pub struct CpuSweeper {
    shared: Shared,
    exchange: Option<Exchange>,
    words: Vec<u32>,
    /// By sheet, band, then place.
    streams: Vec<LaneStreams>,
    seats: Vec<Seat>,
}

impl CpuSweeper {
    pub fn new(mut setup: Setup, snapshot: Option<&Snapshot>) -> Self {
        let single = setup.layout;
        let per_thread =
            (single.sheets() / (2 * rayon::current_num_threads())).max(LANES.div_ceil(single.columns()));
        setup.layout = single.grouped(GOOD_LINE.div_ceil(single.columns()).min(per_thread), LANES);

        // Lanes that pad a line repeat its last strip, and have no live bits.
        let lanes = |strips: &[Stream]| rng::lane_streams(|lane| strips[lane.min(strips.len() - 1)]);
        let streams = setup
            .first_streams(snapshot)
            .par_chunks(setup.layout.line())
            .flat_map_iter(|line| line.chunks(LANES).map(lanes))
            .collect();
        let exchange = setup.exchange();
        let seats = exchange.as_ref().map_or(Vec::new(), |exchange| setup.first_seats(exchange, snapshot));
        Self { words: setup.first_words(snapshot), shared: Shared::new(setup), exchange, streams, seats }
    }
}

/// Sheets that must keep in step, because they swap states or are measured together.
struct Family<'a> {
    first_sheet: usize,
    words: &'a mut [u32],
    streams: &'a mut [LaneStreams],
    seats: &'a mut [Seat],
}

impl Family<'_> {
    /// Returns each sheet's accepted flips and records.
    fn run(self, shared: &Shared, exchange: Option<&Exchange>, work: Work) -> Vec<(u64, Vec<i64>)> {
        let (setup, layout) = (&shared.setup, &shared.setup.layout);
        let (size, masks) = (layout.sheet_words(), Masks::new(setup, self.first_sheet));
        let count = self.words.len() / size;
        let reported = count.min(setup.reported_layers()) * usize::from(work.is_measured);
        let sheet = |(index, streams)| {
            let draws = if index < reported { work.draws as usize } else { 0 };
            Sheet::new(shared, &masks, self.first_sheet + index, streams, draws)
        };
        let mut sheets: Vec<_> =
            self.streams.chunks_mut(self.streams.len() / count).enumerate().map(sheet).collect();
        let (period, mut made) = (setup.period().unwrap_or(u64::MAX), work.sweeps_made);
        let mut next_interlude = (made + 1).next_multiple_of(period);
        let handed_sweeps =
            HANDED_WORDS.div_ceil(count * layout.rows() * layout.grid.sides[0] * layout.group_packs) as u64;
        let is_shared = |sheets: usize, sweeps: u64| sheets > 1 && sweeps >= handed_sweeps;
        for draw in 0..work.draws as usize {
            let end = made + work.thin;
            while made < end {
                let sweeps = end.min(next_interlude) - made;
                made += sweeps;
                let interlude = setup.interlude.filter(|_| made == next_interlude);
                let advance = |(sheet, words): (&mut Sheet, &mut [u32])| {
                    sheet.advance(words, sweeps);
                    match interlude {
                        Some(Interlude::Cluster) => cluster::turn_clusters(sheet, words),
                        Some(_) => sheet.weigh(words),
                        None => {}
                    }
                };
                if is_shared(count, sweeps) {
                    sheets.par_iter_mut().zip(self.words.par_chunks_mut(size)).for_each(advance);
                } else {
                    sheets
                        .iter_mut()
                        .enumerate()
                        .for_each(|(index, sheet)| advance((sheet, &mut self.words[index * size..][..size])));
                }
                if interlude.is_some() {
                    next_interlude += period;
                    if let Some(exchange) = exchange {
                        let terms = Vec::from_iter(sheets.iter().flat_map(|sheet| &sheet.terms).copied());
                        exchange.run_group(made / period, self.words, self.seats, &terms);
                    }
                }
            }
            let record =
                |(index, sheet): (usize, &mut Sheet)| sheet.record(&self.words[index * size..], draw);
            if is_shared(reported, 1) {
                sheets[..reported].par_iter_mut().enumerate().for_each(record);
            } else {
                sheets[..reported].iter_mut().enumerate().for_each(record);
            }
        }
        sheets.into_iter().map(Sheet::finish).collect()
    }
}

impl Sweeper for CpuSweeper {
    fn setup(&self) -> &Setup {
        &self.shared.setup
    }

    fn sweep(&mut self, work: Work, swaps: &mut Swaps) -> Result<(Vec<u64>, Records)> {
        let (setup, layout) = (&self.shared.setup, &self.shared.setup.layout);
        let size = if self.exchange.is_some() { layout.layers } else { setup.model.replicas() };
        let mut seats = self.seats.chunks_mut(size * layout.group_packs);
        let parts = self
            .words
            .chunks_mut(size * layout.sheet_words())
            .zip(self.streams.chunks_mut(size * layout.bands() * layout.stride / LANES));
        let family = |(index, (words, streams))| Family {
            first_sheet: index * size,
            words,
            streams,
            seats: seats.next().unwrap_or_default(),
        };
        let families: Vec<Family> = parts.enumerate().map(family).collect();
        let run = |family: Family| family.run(&self.shared, self.exchange.as_ref(), work);
        let updates = (layout.sheets() * layout.sheet_words()) as f64 * (work.draws * work.thin) as f64;
        let is_alone = layout.sheets() == 1 && !self.shared.shares_sheets;
        let (accepted, mut records): (Vec<u64>, Vec<Vec<i64>>) = if is_alone || updates < SHARED_WORDS {
            families.into_iter().flat_map(run).unzip()
        } else {
            // Inside the pool, so that threads which share a family hand over work without sleeping.
            rayon::scope(|_| families.into_par_iter().with_max_len(1).flat_map_iter(run).unzip())
        };
        records.retain(|records| !records.is_empty());
        self.exchange.iter().for_each(|exchange| exchange.take_swaps(&mut self.seats, swaps));
        Ok((accepted, Records::BySheet(records)))
    }

    fn words(&self) -> Result<Cow<'_, [u32]>> {
        Ok(Cow::Borrowed(&self.words))
    }

    fn streams(&self) -> Result<(Vec<Stream>, Vec<Seat>)> {
        let layout = self.shared.setup.layout;
        let lines = self.streams.chunks(layout.stride / LANES);
        let strips = lines.flat_map(|line| (0..layout.line()).map(|place| rng::in_lane(line, place)));
        Ok((strips.collect(), self.seats.clone()))
    }
}

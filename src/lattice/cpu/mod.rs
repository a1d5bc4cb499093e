//! Lattices on the CPU, one strip per SIMD lane. This file shares the sheets among threads.

mod cluster;
mod ising;
mod line;
mod potts;
mod sheet;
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
use sheet::{Masks, Shared, Sheet};
use std::borrow::Cow;

/// Lines this long repay the work of setting each one up.
const GOOD_LINE: usize = 256;
/// Fewer updates of words take less time than waking a thread.
const SHARED_WORDS: f64 = 4096.0;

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
        let mut sheets: Vec<_> = (0..self.words.len() / size)
            .map(|index| Sheet::new(shared, &masks, self.first_sheet + index))
            .collect();
        let (period, mut made, sheet_streams) =
            (setup.period().unwrap_or(u64::MAX), work.sweeps_made, self.streams.len() / sheets.len());
        for draw in 1..=work.draws {
            while made < work.sweeps_made + draw * work.thin {
                let sweeps = (work.sweeps_made + draw * work.thin - made).min(period - made % period);
                made += sweeps;
                let interlude = setup.interlude.filter(|_| made.is_multiple_of(period));
                let advance = |(sheet, words, streams): (&mut Sheet, &mut [u32], &mut [LaneStreams])| {
                    (0..sweeps).for_each(|_| sheet.sweep(words, streams));
                    match interlude {
                        Some(Interlude::Cluster) => cluster::turn_clusters(sheet, words, streams),
                        Some(_) => sheet.weigh(words),
                        None => {}
                    }
                };
                (&mut sheets, self.words.par_chunks_mut(size), self.streams.par_chunks_mut(sheet_streams))
                    .into_par_iter()
                    .for_each(advance);
                if let Some(exchange) = exchange.filter(|_| interlude.is_some()) {
                    let terms: Vec<[i32; 2]> =
                        sheets.iter().flat_map(|sheet| &sheet.terms).copied().collect();
                    exchange.run_group(made / period, self.words, self.seats, &terms);
                }
            }
            let reported = sheets.len().min(setup.reported_layers()) * usize::from(work.is_measured);
            sheets[..reported]
                .par_iter_mut()
                .enumerate()
                .for_each(|(index, sheet)| sheet.record(&self.words[index * size..]));
        }
        sheets.into_iter().map(|sheet| (sheet.accepted, sheet.records)).collect()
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
        let (accepted, mut records): (Vec<u64>, Vec<Vec<i64>>) = if updates < SHARED_WORDS {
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
        let strips = lines.flat_map(|line| {
            (0..layout.line()).map(|place| line[place / LANES].map(|lanes| lanes[place % LANES]))
        });
        Ok((strips.collect(), self.seats.clone()))
    }
}

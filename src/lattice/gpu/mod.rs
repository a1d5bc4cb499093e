//! Uploads lattices, and runs `lattice.wgsl` and what comes between its sweeps.

mod shader;

use super::chains::{Sweeper, Work};
use super::reducer::Records;
use super::setup::{Interlude, Setup};
use super::{bonds, records};
use crate::Result;
use crate::chains::{Snapshot, Swaps};
use crate::exchange::gpu::GpuExchange;
use crate::exchange::{Exchange, Seat};
use crate::gpu::{Binding, Dispatch, Gpu, Kernel, Leg, Schedule, Stage, Table};
use crate::rng::Stream;
use shader::{LABEL_WORKGROUP, Tiling};
use std::borrow::Cow;
use wgpu::Buffer;

/// The stages of a cluster update that follow its links.
const LABEL_STAGES: [&str; 3] = ["plant", "merge", "turn"];

pub struct GpuSweeper {
    kernel: Kernel,
    tiling: Tiling,
    sweep: Stage,
    record: Stage,
    /// Those of this shader that an interlude runs. The first goes over all strips.
    interlude: Vec<Stage>,
    exchange: Option<(Exchange, GpuExchange)>,
    /// As [`Tiling::tables`].
    tables: Vec<Table>,
    tallies: Buffer,
    records: Buffer,
}

/// The words of the `rules`, `waves` and `bonds` tables.
fn constant_tables(tiling: &Tiling) -> [Vec<u32>; 3] {
    let (setup, layout) = (&tiling.setup, &tiling.setup.layout);
    let rules = setup.rules().into_iter().flat_map(|rules| rules.sweep.into_iter().chain([rules.link]));
    let (by_line, neighbours, padded) =
        (bonds::words(setup), layout.grid.neighbours, 4 * tiling.bond_quads());
    let mut by_word = vec![0; by_line.len() / neighbours * padded];
    for (index, &word) in by_line.iter().enumerate() {
        let (line, place) = (index / layout.stride, index % layout.stride);
        by_word[(line / neighbours * layout.stride + place) * padded + line % neighbours] = word;
    }
    [
        rules.flat_map(|[leading, trailing]| [leading, trailing, 0, 0]).collect(),
        bytemuck::cast_slice(&records::waves(&layout.grid)).to_vec(),
        by_word,
    ]
}

impl GpuSweeper {
    pub fn new(gpu: &Gpu, setup: Setup, snapshot: Option<&Snapshot>) -> Result<Self> {
        let tiling = Tiling::new(setup);
        let (setup, layout) = (&tiling.setup, &tiling.setup.layout);
        let tables = tiling.tables().into_iter().map(|shape| gpu.table(shape)).collect::<Result<Vec<_>>>()?;
        let exchange = setup.exchange();
        let tallies = gpu.zeroed("the tallies", 4 * layout.sheets() + 2)?;
        let records = gpu.zeroed("the measurements", setup.plan.block_draws as usize * draw_words(setup))?;
        let terms = gpu.zeroed(
            "the energies",
            2 * layout.group_chains() * if exchange.is_some() { layout.sheets() } else { 1 },
        )?;

        let mut kernel = Kernel::new(gpu)?;
        let program = kernel.compile(
            &tiling.shader(),
            &[&tallies, &records, &terms].map(Binding::Storage),
            &tables.iter().collect::<Vec<_>>(),
        )?;
        gpu.fill(&tables[0], setup.first_words(snapshot))?;
        gpu.fill(&tables[1], setup.first_streams(snapshot).into_flattened())?;
        tables[2..]
            .iter()
            .zip(constant_tables(&tiling))
            .try_for_each(|(table, words)| gpu.fill(table, words))?;

        let tiles = layout.sheets() * tiling.sheet_tiles;
        let sweep = kernel.stage(&program, "sweep", tiles)?;
        let record = kernel.stage(
            &program,
            "record",
            layout.groups() * setup.reported_layers() * tiling.sheet_tiles,
        )?;
        let labelling = LABEL_STAGES.map(|entry| (entry, tiling.labelled_words().div_ceil(LABEL_WORKGROUP)));
        let entries = match setup.interlude {
            Some(Interlude::Cluster) => [&[("draw_links", tiles)], &labelling[..]].concat(),
            Some(_) => vec![("weigh", tiles)],
            None => Vec::new(),
        };
        let interlude = entries
            .into_iter()
            .map(|(entry, workgroups)| kernel.stage(&program, entry, workgroups))
            .collect::<Result<_>>()?;
        let on_device = |exchange: Exchange| {
            let seats = setup.first_seats(&exchange, snapshot);
            GpuExchange::new(&mut kernel, &exchange, &seats, &tables[0], &terms)
                .map(|stages| (exchange, stages))
        };
        let exchange = exchange.map(on_device).transpose()?;
        Ok(Self { kernel, tiling, sweep, record, interlude, exchange, tables, tallies, records })
    }

    /// Each sheet's accepted flips, once all invocations have proved that they went over their rows so many times.
    fn accepted(&self, tallies: &[u32], steps: u64, interludes: u64, draws: u64) -> Result<Vec<u64>> {
        let (gpu, setup, layout) = (self.kernel.gpu(), &self.tiling.setup, &self.tiling.setup.layout);
        let (sheets, labelling) = tallies.split_at(tallies.len() - 2);
        let workgroups = (self.interlude.len().saturating_sub(1)
            * self.tiling.labelled_words().div_ceil(LABEL_WORKGROUP)) as u64;
        let labelled = labelling[0].wrapping_sub(labelling[1].min(1));
        gpu.require_work(labelled.into(), interludes * workgroups % (1 << 32))?;
        let of_sheet = |(sheet, tallies): (usize, &[u32])| {
            let [accepted, rows] = [0, 2].map(|at| u64::from(tallies[at + 1]) << 32 | u64::from(tallies[at]));
            let passes =
                steps + interludes + if sheet % layout.layers < setup.reported_layers() { draws } else { 0 };
            gpu.require_work(rows, passes * (layout.rows() * layout.line()) as u64).map(|()| accepted)
        };
        sheets.chunks(4).enumerate().map(of_sheet).collect()
    }
}

fn draw_words(setup: &Setup) -> usize {
    let words = setup.format.words * (1 + usize::from(setup.format.is_wide));
    setup.layout.groups() * setup.reported_layers() * setup.layout.group_chains() * words
}

impl Sweeper for GpuSweeper {
    fn setup(&self) -> &Setup {
        &self.tiling.setup
    }

    fn sweep(&mut self, work: Work, swaps: &mut Swaps) -> Result<(Vec<u64>, Records)> {
        let (setup, fuses) = (&self.tiling.setup, self.tiling.fuses());
        let colours = setup.colouring.count as u64;
        let schedule = Schedule {
            steps: colours * work.draws * work.thin,
            thin: work.is_measured.then_some(colours * work.thin),
            first_step: colours * work.sweeps_made,
            steps_per_dispatch: self.tiling.steps_per_dispatch(),
            phases: colours,
            period: setup.period().map(|sweeps| colours * sweeps),
            joins_draws: fuses,
        };
        let push = |leg: Leg, steps_made: u64, dispatches: &mut Vec<Dispatch>| {
            if leg.measured == 0 || !fuses {
                dispatches.push((self.sweep, leg));
            }
            if let Some(period) = schedule.period.filter(|&period| steps_made.is_multiple_of(period)) {
                dispatches.extend(self.interlude.iter().map(|&stage| (stage, leg)));
                self.exchange
                    .iter()
                    .for_each(|(_, stages)| stages.push_round(steps_made / period, dispatches));
            }
            if leg.measured == 1 {
                dispatches.push((self.record, leg));
            }
        };
        self.kernel.run(schedule, push)?;

        let (gpu, draws) = (self.kernel.gpu(), u64::from(work.is_measured) * work.draws);
        let tally_words = 4 * setup.layout.sheets() + 2;
        let [tallies, records] =
            gpu.drain([(&self.tallies, tally_words), (&self.records, draws as usize * draw_words(setup))])?;
        if let Some((exchange, stages)) = &self.exchange {
            stages.with_seats(gpu, |seats| exchange.take_swaps(seats, swaps))?;
        }
        let interludes =
            schedule.period.map_or(0, |period| (schedule.first_step % period + schedule.steps) / period);
        Ok((self.accepted(&tallies, schedule.steps, interludes, draws)?, Records::ByDraw(records)))
    }

    fn words(&self) -> Result<Cow<'_, [u32]>> {
        self.kernel.gpu().contents(&self.tables[0]).map(Cow::Owned)
    }

    fn streams(&self) -> Result<(Vec<Stream>, Vec<Seat>)> {
        let gpu = self.kernel.gpu();
        let seats =
            self.exchange.as_ref().map_or(Ok(Vec::new()), |(_, stages)| stages.with_seats(gpu, |_| ()))?;
        Ok((gpu.contents(&self.tables[1])?.as_chunks().0.to_vec(), seats))
    }
}

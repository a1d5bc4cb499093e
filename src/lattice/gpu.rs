//! Lays lattices out for `ising.wgsl`, and runs it.

use super::Ising;
use super::chains::{Origin, Records, Sweeper};
use super::layout::Layout;
use super::records;
use super::thresholds::{PLANES, Thresholds};
use crate::Result;
use crate::gpu::{Binding, Gpu, Kernel, LOOP_BUDGET, Schedule, Shader, Table, TableShape};
use crate::rng::Stream;
use wgpu::Buffer;

/// The largest workgroup that every device has, and the smallest worth launching.
const MAX_WORKGROUP: usize = 256;
const MIN_WORKGROUP: usize = 64;
/// A group's records take 8 KiB of workgroup memory at this many chains.
const MAX_GROUP_CHAINS: usize = 512;
/// Rounds of finishing undecided spins that are budgeted per word. The mean is under 2.
const TIE_ROUNDS: usize = 8;

/// How strips are dealt to workgroups: a *tile* is one workgroup's share of a group.
struct Tiling {
    layout: Layout,
    group_strips: usize,
    workgroup_size: usize,
    group_tiles: usize,
}

impl Tiling {
    fn new(single: Layout) -> Self {
        let most_packs =
            (MIN_WORKGROUP / (single.columns * single.bands())).min(MAX_GROUP_CHAINS / single.pack_chains);
        let layout = single.grouped(most_packs, 1);
        let group_strips = layout.line() * layout.bands();
        let group_tiles = group_strips.div_ceil(MAX_WORKGROUP);
        Self {
            layout,
            group_strips,
            workgroup_size: group_strips.div_ceil(group_tiles).next_multiple_of(8),
            group_tiles,
        }
    }

    fn records_per_draw(&self) -> usize {
        self.layout.groups() * self.layout.group_chains()
    }

    /// A step is one colour. A loop of n rounds counts n + 1 times.
    fn steps_per_dispatch(&self) -> u64 {
        let Layout { strip_rows, pack_chains, .. } = self.layout;
        let per_step = strip_rows * (PLANES + 2 + TIE_ROUNDS) + 2;
        let flushes = (4 * self.layout.group_chains()).div_ceil(self.workgroup_size);
        let per_draw =
            (strip_rows + pack_chains + 2) * (records::counter_planes(&self.layout) + 2) + flushes + 2;
        if self.group_tiles == 1 { (LOOP_BUDGET / (per_step + per_draw) - 1) as u64 } else { 0 }
    }

    fn tables(&self) -> [TableShape; 3] {
        let words = self.layout.groups() * self.layout.group_words();
        [
            TableShape { name: "spins", elements: words, is_wide: false, is_written: true },
            TableShape { name: "streams", elements: self.layout.strips(), is_wide: true, is_written: true },
            TableShape { name: "waves", elements: self.layout.columns, is_wide: true, is_written: false },
        ]
    }

    fn shader(&self, ising: &Ising) -> Shader {
        let layout = &self.layout;
        Shader::new(include_str!("../../shaders/ising.wgsl"), &self.tables()).numbers([
            ("WORKGROUP_SIZE", self.workgroup_size),
            ("GROUP_TILES", self.group_tiles),
            ("GROUP_STRIPS", self.group_strips),
            ("GROUPS", layout.groups()),
            ("GROUP_PACKS", layout.group_packs),
            ("PACKS", layout.packs),
            ("PACK_CHAINS", layout.pack_chains),
            ("FIRST_CHAIN", layout.first_chain() as usize),
            ("LAST_PACK_BITS", layout.live_bits(layout.packs - 1) as usize),
            ("FIRST_OWN_BITS", layout.own_bits(0) as usize),
            ("LAST_OWN_BITS", layout.own_bits(layout.packs - 1) as usize),
            ("LONG_SLABS", layout.long_slabs as usize),
            ("COLUMNS", layout.columns),
            ("ROWS", layout.rows),
            ("STRIP_ROWS", layout.strip_rows),
            ("PLANES", PLANES),
            ("COUNTER_PLANES", records::counter_planes(layout)),
            ("WAVE_SHIFT", records::wave_shift(ising) as usize),
        ])
    }
}

pub struct GpuSweeper {
    kernel: Kernel,
    tiling: Tiling,
    spins: Table,
    streams: Table,
    tallies: Buffer,
    records: Buffer,
}

impl GpuSweeper {
    pub fn new(gpu: &Gpu, origin: Origin) -> Result<Self> {
        let Origin { ising, plan, .. } = origin;
        let tiling = Tiling::new(Layout::new(ising, plan.chains, plan.own.clone()));
        let layout = tiling.layout;
        let [spins, streams, waves] = tiling.tables().map(|shape| gpu.table(shape));
        let (spins, streams, waves) = (spins?, streams?, waves?);
        let tallies = gpu.zeroed("the tallies", 2 * layout.strips())?;
        let records =
            gpu.zeroed("the measurements", 4 * plan.block_draws as usize * tiling.records_per_draw())?;
        let thresholds = gpu.upload("the thresholds", &[Thresholds::new(plan.tuning.update, ising.beta)])?;
        gpu.fill(&streams, origin.streams(&layout).into_flattened());
        gpu.fill(&spins, origin.words(&layout));
        gpu.fill(&waves, bytemuck::cast_slice(&records::waves(ising)).to_vec());

        let buffers = [Binding::Uniform(&thresholds), Binding::Storage(&tallies), Binding::Storage(&records)];
        let (entries, workgroups) = (["sweep", "sweep_and_measure"], layout.groups() * tiling.group_tiles);
        let tables = [&spins, &streams, &waves];
        let kernel = Kernel::new(gpu, &tiling.shader(ising), &entries, &buffers, &tables, workgroups)?;
        Ok(Self { kernel, tiling, spins, streams, tallies, records })
    }
}

impl Sweeper for GpuSweeper {
    fn layout(&self) -> &Layout {
        &self.tiling.layout
    }

    fn sweep(&mut self, draws: u64, thin: u64, measured: bool) -> Result<(u64, Records)> {
        let (tiling, layout) = (&self.tiling, self.tiling.layout);
        let (steps, steps_per_dispatch) = (2 * draws * thin, tiling.steps_per_dispatch());
        self.kernel.run(Schedule {
            steps,
            thin: measured.then_some(2 * thin),
            first_step: 0,
            steps_per_dispatch,
        })?;
        let (gpu, draws) = (self.kernel.gpu(), u64::from(measured) * draws);
        let record_words = 4 * draws as usize * tiling.records_per_draw();
        let [tallies, records] =
            gpu.drain([(&self.tallies, 2 * layout.strips()), (&self.records, record_words)])?;
        let rows = |strip: usize| layout.band_rows(strip % tiling.group_strips / layout.line()).len() as u64;
        Ok((gpu.accepted(&tallies, |strip| (steps + draws) * rows(strip))?, Records::ByDraw(records)))
    }

    fn words(&self) -> Result<Vec<u32>> {
        self.kernel.gpu().contents(&self.spins)
    }

    fn streams(&self) -> Result<Vec<Stream>> {
        Ok(self.kernel.gpu().contents(&self.streams)?.as_chunks().0.to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::testing::{assert_portable, member_offsets};
    use std::mem::offset_of;

    #[test]
    fn thresholds_have_one_layout_on_both_sides() {
        let shader = Tiling::new(Layout::new(&Ising::default(), 1, 0..1)).shader(&Ising::default());
        assert_eq!(
            member_offsets(&shader, "Thresholds"),
            [offset_of!(Thresholds, leading), offset_of!(Thresholds, trailing)]
        );
    }

    #[test]
    fn shader_translates_for_every_back_end_from_the_smallest_lattice_to_the_largest() {
        for (side, chains) in [(2, 1), (2, 100_000), (32, 4096), (1002, 3), (32_768, 1)] {
            let ising = Ising::new([side, side], 0.4).unwrap();
            assert_portable(&Tiling::new(Layout::new(&ising, chains, 0..chains)).shader(&ising));
        }
    }
}

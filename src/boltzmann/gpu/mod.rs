//! Uploads a graph, and runs `graph.wgsl`.

mod tiling;

pub use tiling::MAX_SCHEDULE;

use super::acceptance::Acceptance;
use super::couplings::Couplings;
use super::setup::{PACK, SavedSeats, Setup, Sweeper, Swept, Work};
use crate::Result;
use crate::exchange::gpu::GpuExchange;
use crate::exchange::{self, Exchange, Seat};
use crate::gpu::{Binding, Dispatch, Gpu, Kernel, Leg, Schedule, Stage, Table};
use crate::rng::Purpose;
use crate::simd::low_bits;
use bytemuck::{Pod, Zeroable};
use std::sync::Arc;
use tiling::{Appetite, Pass, SPAN, Tiling};
use wgpu::Buffer;

/// See `graph.wgsl`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Block {
    first_sweep: [u32; 2],
    skipped: u32,
    thin: u32,
    acceptance: Acceptance,
    is_scheduled: u32,
    kept_draws: u32,
    shift: u32,
    moving: u32,
    padding: u32,
}

pub struct GpuSweeper {
    kernel: Kernel,
    tiling: Tiling,
    sweep: Stage,
    /// Each is compiled only for a run that needs it.
    weigh: Option<Stage>,
    count: Option<Stage>,
    exchange: Option<(Exchange, GpuExchange)>,
    states: Table,
    counts: Table,
    slopes: Table,
    nodes: Table,
    links: Table,
    block: Buffer,
    tallies: Buffer,
    kept_terms: Buffer,
    /// The nodes and pairs of links that one pack's sweep goes through, and its energy.
    sweep_work: u64,
    weigh_work: u64,
    kept_draws: usize,
    has_counts: bool,
}

impl GpuSweeper {
    pub fn new(gpu: &Gpu, setup: Setup, saved: SavedSeats) -> Result<Self> {
        let tiling = Tiling::new(
            setup,
            if gpu.is_tuned_for_lavapipe() { Appetite::LAVAPIPE } else { Appetite::HARDWARE },
        );
        let (setup, group_packs) = (&tiling.setup, tiling.group_packs);
        let tables = tiling.tables().into_iter().map(|shape| gpu.table(shape)).collect::<Result<Vec<_>>>()?;
        let block = gpu.zeroed("the block", size_of::<Block>().next_multiple_of(16) / 4)?;
        let tallies = gpu.zeroed("the tallies", (2 * tiling.sheets() + 1) * tiling.workgroup_size)?;
        let terms = gpu.zeroed(
            "the energies",
            usize::from(setup.is_tempered) * 2 * PACK * tiling.sheets() * group_packs,
        )?;
        let kept_terms =
            gpu.zeroed("the measurements", 2 * PACK * setup.block_draws * tiling.draw_columns())?;

        let mut kernel = Kernel::new(gpu)?;
        let buffers = [
            Binding::Uniform(&block),
            Binding::Storage(&tallies),
            Binding::Storage(&terms),
            Binding::Storage(&kept_terms),
        ];
        let program = kernel.compile(&tiling.shader(), &buffers, &tables.iter().collect::<Vec<_>>())?;
        let Ok([states, counts, slopes, nodes, links, passes, columns, strips, pairs]) =
            <[Table; 9]>::try_from(tables)
        else {
            unreachable!("one table for each shape")
        };
        let pass =
            |pass: &Pass| [pass.nodes.start, pass.nodes.end, pass.parts.ilog2() as usize, pass.tile_nodes];
        gpu.fill(&passes, tiling.passes.iter().flat_map(pass).map(|word| word as u32).collect())?;
        let column = |index: usize| {
            let (sheet, slots) = (index / group_packs, setup.betas.len());
            let (pack, slot) = (sheet / slots * group_packs + index % group_packs, sheet % slots);
            let [update, mirror] =
                [Purpose::Update, Purpose::GlobalFlip].map(|purpose| setup.stream(purpose, pack, slot));
            [update, mirror, [setup.bits(&setup.own, pack), setup.bits(&setup.counted, pack), 0, 0]]
        };
        gpu.fill(&columns, (0..tiling.sheets() * group_packs).flat_map(column).flatten().collect())?;
        gpu.fill(&strips, setup.graph.strips.clone())?;
        gpu.fill(&pairs, setup.pairs.as_flattened().to_vec())?;

        let sweep = kernel.stage(&program, "sweep", tiling.sheets())?;
        let mut stage =
            |entry, is_needed: bool| is_needed.then(|| kernel.stage(&program, entry, 0)).transpose();
        let weigh = stage("weigh", setup.is_tempered || setup.block_draws > 0)?;
        let count = stage("count", !setup.pairs.is_empty())?;
        let on_device = |exchange: Exchange| {
            let seats = exchange.seats(setup.seed, saved);
            GpuExchange::new(&mut kernel, &exchange, &seats, &states, &terms).map(|stages| (exchange, stages))
        };
        let exchange = setup.exchange(group_packs).map(on_device).transpose()?;
        let (couplings, weigh_work) = (
            setup.couplings.clone(),
            setup.graph.earlier.iter().map(|&links| 1 + u64::from(links.div_ceil(2))).sum(),
        );
        let mut sweeper = Self {
            kernel,
            tiling,
            sweep,
            weigh,
            count,
            exchange,
            states,
            counts,
            slopes,
            nodes,
            links,
            block,
            tallies,
            kept_terms,
            sweep_work: 0,
            weigh_work,
            kept_draws: 0,
            has_counts: false,
        };
        sweeper.set_couplings(couplings).map(|()| sweeper)
    }

    fn weighing(&self, columns: usize, measured: u32) -> Option<Dispatch> {
        let workgroups =
            (columns * (self.tiling.setup.graph.strips.len() - 1)).div_ceil(self.tiling.workgroup_size);
        self.weigh
            .map(|stage| (stage.with_workgroups(workgroups), Leg { draws: 1, measured, ..Leg::default() }))
    }

    /// Those that measure the kept draws.
    fn measuring(&self) -> Vec<Dispatch> {
        let (tiling, pairs) = (&self.tiling, self.tiling.setup.pairs.len());
        let mut dispatches = Vec::from_iter(self.weighing(self.kept_draws * tiling.draw_columns(), 1));
        let spans = (self.kept_draws * tiling.groups() * tiling.group_packs).div_ceil(SPAN);
        let at_once = ((1 << 30) / pairs.max(1)).max(1);
        for (stage, slot) in
            self.count.iter().flat_map(|stage| (0..tiling.setup.reported).map(move |slot| (stage, slot)))
        {
            dispatches.extend((0..spans).step_by(at_once).map(|first| {
                let draws = at_once.min(spans - first);
                let leg = Leg {
                    first_draw: first as u32,
                    draws: draws as u32,
                    phase: slot as u32,
                    ..Leg::default()
                };
                (stage.with_workgroups((draws * pairs).div_ceil(tiling.workgroup_size)), leg)
            }));
        }
        dispatches
    }

    /// Each slot's accepted flips, once the invocations have proved that they did all the work.
    fn accepted(&self, tallies: &[u32], sweeps: u64, swaps: u64, draws: u64) -> Result<Vec<u64>> {
        let (gpu, tiling, slots) = (self.kernel.gpu(), &self.tiling, self.tiling.setup.betas.len());
        let (of_sheets, of_measuring) = tallies.split_at(2 * tiling.sheets() * tiling.workgroup_size);
        let require_work = |words: &mut dyn Iterator<Item = &u32>, work: u64| {
            gpu.require_work(words.fold(0u32, |sum, &word| sum.wrapping_add(word)).into(), work % (1 << 32))
        };
        let kept = draws * tiling.draw_columns() as u64;
        let weighed = swaps * (tiling.sheets() * tiling.group_packs) as u64 + kept;
        require_work(
            &mut of_measuring.iter(),
            weighed * self.weigh_work + kept * tiling.setup.pairs.len() as u64,
        )?;
        let mut accepted = vec![0; slots];
        for (sheet, tallies) in of_sheets.chunks(2 * tiling.workgroup_size).enumerate() {
            require_work(
                &mut tallies.iter().skip(1).step_by(2),
                sweeps * self.sweep_work * tiling.group_packs as u64,
            )?;
            accepted[sheet % slots] += tallies.iter().step_by(2).map(|&flips| u64::from(flips)).sum::<u64>();
        }
        Ok(accepted)
    }

    /// Where each pack's sheets lie among some that are grouped: by pack, then one of so many slots.
    fn columns(&self, slots: usize) -> impl Iterator<Item = [usize; 2]> + use<> {
        let (packs, size) = (self.tiling.setup.packs().len(), self.tiling.group_packs);
        (0..packs).flat_map(move |pack| (0..slots).map(move |slot| [pack / size * slots + slot, pack % size]))
    }

    fn read_sheets(&self, first_sheet: usize, slots: usize) -> Result<Vec<u32>> {
        let (length, size) = (self.tiling.sheet_words(), self.tiling.group_packs);
        let wanted = first_sheet * length..(first_sheet + self.tiling.groups() * slots) * length;
        let words = self.kernel.gpu().part_of(&self.states, wanted)?;
        let sheet = |[sheet, pack]: [usize; 2]| words[sheet * length..][pack..length].iter().step_by(size);
        Ok(self.columns(slots).flat_map(sheet).copied().collect())
    }
}

impl Sweeper for GpuSweeper {
    fn sweep(&mut self, work: Work) -> Result<Swept> {
        let draws = usize::from(work.is_measured) * work.draws;
        self.kept_draws = if work.is_measured { draws } else { self.kept_draws };
        let (gpu, tiling, setup) = (self.kernel.gpu().clone(), &self.tiling, &self.tiling.setup);
        let (passes, sweeps) = (tiling.passes.len() as u64, work.draws as u64 * work.thin);
        let (skipped, first_round) =
            (work.sweeps_made % exchange::PERIOD, work.sweeps_made / exchange::PERIOD);
        let first_sweep = work.sweeps_made - skipped;
        let block = Block {
            first_sweep: [first_sweep as u32, (first_sweep >> 32) as u32],
            skipped: skipped as u32,
            thin: work.thin as u32,
            acceptance: setup.acceptance,
            is_scheduled: work.schedule.is_some().into(),
            kept_draws: draws as u32,
            shift: setup.couplings.shift(),
            moving: low_bits(setup.moving_chains(&work)),
            padding: 0,
        };
        gpu.write(&self.block, &[block]);
        gpu.fill(&self.slopes, bytemuck::cast_vec(setup.slopes(&work)))?;

        let schedule = Schedule {
            steps: passes * sweeps,
            thin: None,
            first_step: passes * skipped,
            steps_per_dispatch: tiling.fused_steps.unwrap_or(1),
            phases: 1 << 32,
            period: setup.is_tempered.then_some(passes * exchange::PERIOD),
            joins_draws: false,
        };
        let weighing = self.weighing(tiling.sheets() * tiling.group_packs, 0);
        let measuring = if work.is_measured { self.measuring() } else { Vec::new() };
        let push = |leg: Leg, steps_made: u64, dispatches: &mut Vec<Dispatch>| {
            let pass = &tiling.passes[(u64::from(leg.phase) % passes) as usize];
            dispatches.push((
                self.sweep.with_workgroups(tiling.sheets() * pass.nodes.len().div_ceil(pass.tile_nodes)),
                leg,
            ));
            if let Some(((_, stages), period)) = self.exchange.as_ref().zip(schedule.period)
                && steps_made.is_multiple_of(period)
            {
                dispatches.extend(weighing);
                stages.push_round(first_round + steps_made / period, dispatches);
            }
            if steps_made == schedule.first_step + schedule.steps {
                dispatches.extend(&measuring);
            }
        };
        self.kernel.run(schedule, push)?;
        self.has_counts |= work.is_measured && self.count.is_some();

        let [tallies, terms] = gpu.drain([
            (&self.tallies, self.tallies.size() as usize / 4),
            (&self.kept_terms, 2 * PACK * draws * tiling.draw_columns()),
        ])?;
        let swaps = u64::from(setup.is_tempered) * ((skipped + sweeps) / exchange::PERIOD);
        let mut swept =
            Swept { accepted: self.accepted(&tallies, sweeps, swaps, draws as u64)?, ..Swept::default() };
        for terms in bytemuck::cast_slice::<u32, [[i32; 2]; PACK]>(&terms).chunks(tiling.draw_columns()) {
            let columns = self.columns(setup.reported);
            swept.energies.extend(columns.flat_map(|[sheet, pack]| terms[sheet * tiling.group_packs + pack]));
        }
        if let Some((exchange, stages)) = &self.exchange {
            stages.with_seats(&gpu, |seats| exchange.take_swaps(seats, &mut swept.swaps))?;
        }
        Ok(swept)
    }

    fn words(&self) -> Result<Vec<u32>> {
        self.read_sheets(0, self.tiling.setup.betas.len())
    }

    fn set_words(&mut self, words: Vec<u32>) -> Result<()> {
        let (tiling, length) = (&self.tiling, self.tiling.sheet_words());
        let mut grouped = vec![0; tiling.sheets() * length];
        for ([sheet, pack], words) in
            self.columns(tiling.setup.betas.len()).zip(words.chunks(tiling.setup.graph.nodes()))
        {
            let targets = grouped[sheet * length + pack..].iter_mut().step_by(tiling.group_packs);
            targets.zip(words).for_each(|(target, &word)| *target = word);
        }
        self.kernel.gpu().fill(&self.states, grouped)
    }

    fn last_draw(&self) -> Result<Vec<u32>> {
        let (tiling, reported) = (&self.tiling, self.tiling.setup.reported);
        self.read_sheets(tiling.sheets() + (self.kept_draws - 1) * tiling.groups() * reported, reported)
    }

    fn seats(&self) -> Result<Vec<Seat>> {
        let Some((_, stages)) = &self.exchange else { return Ok(Vec::new()) };
        let (seats, columns) =
            (stages.with_seats(self.kernel.gpu(), |_| ())?, self.columns(self.tiling.setup.betas.len()));
        Ok(columns.map(|[sheet, pack]| seats[sheet * self.tiling.group_packs + pack]).collect())
    }

    fn set_couplings(&mut self, couplings: Arc<Couplings>) -> Result<()> {
        let (gpu, graph) = (self.kernel.gpu(), &self.tiling.setup.graph);
        let entry = |node: usize| {
            let earlier = graph.earlier[node] | u32::from(couplings.is_clamped[node]) << 31;
            [graph.starts[node] / 2, graph.starts[node + 1] / 2, couplings.biases[node] as u32, earlier]
        };
        gpu.fill(&self.nodes, (0..graph.nodes()).flat_map(entry).collect())?;
        let links =
            graph.neighbours.iter().zip(&couplings.weights).map(|(&node, &weight)| [node, weight as u32]);
        gpu.fill(&self.links, Vec::from_iter(links).into_flattened())?;
        let free = (0..graph.nodes()).filter(|&node| !couplings.is_clamped[node]);
        self.sweep_work = free.map(|node| 1 + graph.row(node).len() as u64 / 2).sum();
        self.tiling.setup.couplings = couplings;
        Ok(())
    }

    fn take_counts(&mut self) -> Result<Vec<Vec<u32>>> {
        let (gpu, setup) = (self.kernel.gpu(), &self.tiling.setup);
        let length = usize::from(std::mem::take(&mut self.has_counts)) * setup.pairs.len() * PACK;
        let counts =
            (0..setup.reported).map(|slot| gpu.part_of(&self.counts, slot * length..(slot + 1) * length));
        let counts = counts.collect::<Result<_>>()?;
        gpu.clear(&self.counts).map(|()| counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::boltzmann::{Boltzmann, Quadratic, Vartype};
    use crate::chains::{Plan, Update};
    use crate::gpu::testing::{assert_portable, member_offsets};
    use std::mem::offset_of;

    #[test]
    fn shaders_are_portable_and_share_the_layout_of_a_block() {
        for (units, reach) in [(0u32, 0), (10, 10), (300, 300), (50_000, 3)] {
            let edges = (0..units)
                .flat_map(|unit| (unit.saturating_sub(reach)..unit).map(move |other| ([unit, other], 1.0)));
            let quadratic = Quadratic::new(Vartype::Spin, vec![0.0; units as usize], edges, 0.0).unwrap();
            let setup =
                Boltzmann::new(quadratic, &[1.0]).unwrap().setup(&Plan::pilot(1, 4096, Update::Gibbs.into()));
            let shader = Tiling::new(setup, Appetite::HARDWARE).shader();
            assert_portable(&shader);
            let rule = offset_of!(Block, acceptance);
            let host = [
                offset_of!(Block, first_sweep),
                offset_of!(Block, skipped),
                offset_of!(Block, thin),
                rule + offset_of!(Acceptance, floor),
                rule + offset_of!(Acceptance, added),
                rule + offset_of!(Acceptance, ceiling),
                offset_of!(Block, is_scheduled),
                offset_of!(Block, kept_draws),
                offset_of!(Block, shift),
                offset_of!(Block, moving),
                offset_of!(Block, padding),
            ];
            assert_eq!(member_offsets(&shader, "Block"), host);
        }
    }
}

//! Graphs on either device, behind the driver's trait.

use super::setup::{PACK, Setup, Sweeper, Work};
use super::{Boltzmann, Vartype};
use crate::Result;
use crate::chains::{Binning, Block, Chains, Counter, Plan, Snapshot, Swaps};
use crate::exchange::Seat;
use crate::gpu::Gpu;
use crate::rng::Purpose;
use rayon::prelude::*;

const STREAM_VERSION: u32 = 1;
/// Even chains start at random. Odd ones start with no unit set or with all, in turn.
const RANDOM_STARTS: u32 = 0x5555_5555;
const SET_STARTS: u32 = 0x8888_8888;

pub struct GraphChains {
    setup: Setup,
    plan: Plan,
    vartype: Vartype,
    units: usize,
    offset: f64,
    sweeper: Box<dyn Sweeper>,
    sweeps_made: u64,
    swaps: Swaps,
    moves_idle: bool,
}

impl GraphChains {
    pub fn new(
        model: &Boltzmann,
        setup: Setup,
        plan: &Plan,
        snapshot: Option<&Snapshot>,
        gpu: Option<&Gpu>,
    ) -> Result<Self> {
        Snapshot::require_version(snapshot, STREAM_VERSION)?;
        let seat = |pack: usize, slot: usize| {
            let saved = snapshot?.streams.as_chunks::<2>().0.get(pack * setup.betas.len() + slot)?;
            Some((saved[0], [saved[1][0], saved[1][1]]))
        };
        let mut sweeper = setup.sweeper(gpu, &seat)?;
        sweeper.set_words(match snapshot {
            Some(snapshot) => setup.by_node(&snapshot.states),
            None => setup.random_words(0, |node, word| model.held(node, word & RANDOM_STARTS | SET_STARTS)),
        })?;
        Ok(Self {
            setup,
            plan: plan.clone(),
            vartype: model.quadratic.vartype,
            units: model.quadratic.units(),
            offset: model.quadratic.offset,
            sweeper,
            sweeps_made: snapshot.map_or(0, |snapshot| snapshot.steps),
            swaps: Swaps::default(),
            moves_idle: true,
        })
    }

    fn run(&mut self, draws: usize, thin: u64, is_measured: bool) -> Result<super::setup::Swept> {
        let swept = self.sweeper.sweep(Work {
            sweeps_made: self.sweeps_made,
            draws,
            thin,
            is_measured,
            moves_idle: self.moves_idle,
            schedule: None,
        })?;
        self.sweeps_made += draws as u64 * thin;
        self.swaps.add(&swept.swaps);
        Ok(swept)
    }
}

impl Chains for GraphChains {
    fn advance(&mut self, steps: u64) -> Result<()> {
        self.run(1, steps, false).map(drop)
    }

    fn measure(&mut self, draws: u64, thin: u64, binnings: &[Vec<Binning>]) -> Result<Vec<Block>> {
        let (draws, swept) = (draws as usize, self.run(draws as usize, thin, true)?);
        let (setup, plan, offset) = (&self.setup, &self.plan, self.offset);
        let block = |(slot, binnings): (usize, &Vec<Binning>)| {
            let mut counter = Counter::new(&[binnings[0].rescaled(offset, 1.0)], plan.groups);
            let (mut sums, mut kept_draws) =
                (vec![[0.0; 2]; plan.own.len()], vec![0.0; plan.kept_chains() * draws]);
            let (mut energies, energy) = (Vec::new(), setup.couplings.energies());
            for (draw, terms) in swept.energies.chunks(swept.energies.len() / draws).enumerate() {
                energies.clear();
                for terms in terms.chunks(PACK).skip(slot).step_by(setup.reported) {
                    energies.extend(terms.iter().take(plan.chains).map(|&terms| energy(terms) - offset));
                }
                let own = &energies[plan.own.start % PACK..][..plan.own.len()];
                sums.iter_mut().zip(own).for_each(|(sums, y)| *sums = [sums[0] + y, sums[1] + y * y]);
                kept_draws.iter_mut().skip(draw).step_by(draws).zip(own).for_each(|(kept, &y)| *kept = y);
                counter.count(plan.own.start, 0, own);
            }
            Block {
                sums: sums.into_flattened(),
                counts: counter.counts,
                kept_draws,
                accepted: swept.accepted[slot],
            }
        };
        Ok(binnings.par_iter().enumerate().map(block).collect())
    }

    fn take_swaps(&mut self) -> Swaps {
        std::mem::take(&mut self.swaps)
    }

    fn move_idle(&mut self, moves: bool) {
        self.moves_idle = moves;
    }

    fn take_counts(&mut self) -> Result<Vec<Vec<u32>>> {
        self.sweeper.take_counts()
    }

    fn snapshot(&self) -> Result<Snapshot> {
        let saved = |Seat { stream, journeys: [rising, falling], .. }| [stream, [rising, falling, 0, 0]];
        Ok(Snapshot {
            stream_version: STREAM_VERSION,
            units: self.setup.packs(),
            states: self.setup.by_unit(&self.sweeper.words()?),
            streams: self.sweeper.seats()?.into_iter().flat_map(saved).collect(),
            steps: self.sweeps_made,
            draws: 0,
        })
    }

    fn states(&self, chains: usize) -> Result<Vec<u8>> {
        let (setup, words, results) = (&self.setup, self.sweeper.last_draw()?, self.setup.reported);
        let (nodes, first) = (setup.graph.nodes(), self.plan.own.start % PACK);
        let mirrored = |pack: usize| -> Vec<u32> {
            let streams: Vec<_> =
                (0..results).map(|slot| setup.stream(Purpose::GlobalFlip, pack, slot)).collect();
            let word = |&[node, part]: &[u32; 2], slot: usize| {
                words[(pack * results + slot) * nodes + node as usize]
                    ^ Setup::mirror(streams[slot], self.sweeps_made, part)
            };
            setup.pairs[..self.units]
                .iter()
                .flat_map(|pair| (0..results).map(|slot| word(pair, slot)))
                .collect()
        };
        let (packs, vartype): (Vec<_>, _) =
            ((0..(first + chains).div_ceil(PACK)).map(mirrored).collect(), self.vartype);
        let mut states = Vec::with_capacity(chains * self.units * results);
        for chain in first..first + chains {
            states.extend(
                packs[chain / PACK].iter().map(|word| vartype.value(word >> (chain % PACK) & 1 == 1) as u8),
            );
        }
        Ok(states)
    }
}

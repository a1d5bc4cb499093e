//! What both devices need to sweep a graph, and what they do.
//!
//! A *pack* is 32 chains, one to each bit of a word. A *sheet* is a pack's words at one temperature, one
//! per node. Sheets are by pack and then by *slot*: the model's own temperatures, then a ladder's other rungs.

use super::acceptance::Acceptance;
use super::couplings::Couplings;
use super::cpu::CpuSweeper;
use super::gpu::GpuSweeper;
use super::graph::Graph;
use crate::Result;
use crate::chains::Swaps;
use crate::device::{SMALLER_RUN, require_memory};
use crate::exchange::{Exchange, Seat, Sheets};
use crate::gpu::{DeviceKind, Gpu};
use crate::rng::{self, Purpose, Stream};
use crate::simd::low_bits;
use crate::stats::GROUPS;
use rand::Rng;
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Arc;

pub const PACK: usize = 32;
/// A node's random words in a sweep are keyed by the counter `sweep << NODE_BITS | node`.
pub const NODE_BITS: u32 = super::Quadratic::MAX_UNITS.ilog2();
/// Marks the second half of a counted pair as no node, but the part whose mirror it is compared with.
pub const MIRROR: u32 = 1 << 31;
/// The same for a unit that is counted as it stands.
pub const UNMIRRORED: u32 = u32::MAX;

#[derive(Clone)]
pub struct Setup {
    pub graph: Arc<Graph>,
    pub couplings: Arc<Couplings>,
    /// Those of the widest couplings that the sweeper may be given.
    pub field_bits: usize,
    pub acceptance: Acceptance,
    pub seed: u64,
    /// The chains whose flips and swaps count. Their packs are run whole.
    pub own: Range<usize>,
    /// By slot. States swap between them if `is_tempered`.
    pub betas: Vec<f64>,
    pub is_tempered: bool,
    /// The first this many slots are measured, in at most so many draws at a time.
    pub reported: usize,
    pub block_draws: usize,
    /// The pairs of nodes for which it is counted how often they differ, and the chains in which it is.
    pub pairs: Arc<[[u32; 2]]>,
    pub counted: Range<usize>,
    /// Those of the whole run. With fewer than a pack, the others in it are *idle*.
    pub chains: usize,
}

/// `draws` rounds of `thin` sweeps, after so many sweeps of the whole run.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub sweeps_made: u64,
    pub draws: usize,
    pub thin: u64,
    pub is_measured: bool,
    /// Idle chains that do not move are not counted either.
    pub moves_idle: bool,
    /// The β of each round, in place of the slots' own.
    pub schedule: Option<&'a [f64]>,
}

#[derive(Default)]
pub struct Swept {
    /// By slot.
    pub accepted: Vec<u64>,
    /// By draw, pack, reported slot, then chain: the terms of [`Couplings::energies`].
    pub energies: Vec<[i32; 2]>,
    pub swaps: Swaps,
}

/// What a device does for a graph. Words are by sheet and then node, and seats by sheet.
pub trait Sweeper: Send {
    fn sweep(&mut self, work: Work) -> Result<Swept>;

    fn words(&self) -> Result<Vec<u32>>;

    fn set_words(&mut self, words: Vec<u32>) -> Result<()>;

    /// The reported sheets as the last draw saw them, before any swap.
    fn last_draw(&self) -> Result<Vec<u32>>;

    fn seats(&self) -> Result<Vec<Seat>>;

    /// For the same graph, and no tempering.
    fn set_couplings(&mut self, couplings: Arc<Couplings>) -> Result<()>;

    /// By reported slot: the counts since the last call, by pair and then bit.
    fn take_counts(&mut self) -> Result<Vec<Vec<u32>>>;
}

/// A seat's saved stream and journeys, by pack and slot.
pub type SavedSeats<'a> = &'a dyn Fn(usize, usize) -> Option<(Stream, [u32; 2])>;

impl Setup {
    /// Chains at one temperature, of which nothing is counted.
    pub fn plain(
        graph: Arc<Graph>,
        couplings: Arc<Couplings>,
        acceptance: Acceptance,
        seed: u64,
        chains: usize,
    ) -> Self {
        Self {
            graph,
            field_bits: couplings.field_bits,
            couplings,
            acceptance,
            seed,
            own: 0..chains,
            betas: vec![0.0],
            is_tempered: false,
            reported: 1,
            block_draws: 0,
            pairs: Arc::new([]),
            counted: 0..0,
            chains,
        }
    }

    /// Refuses what the machine cannot hold. The sweeper's words are all 0 at first.
    pub fn sweeper(&self, gpu: Option<&Gpu>, seats: SavedSeats) -> Result<Box<dyn Sweeper>> {
        let sheets = self.packs().len() * (2 * self.betas.len() + self.block_draws * self.reported);
        // The CPU keeps a word per node and chain of the draws that it has yet to count.
        let waiting = if gpu.is_none() { self.pairs.len().min(self.graph.nodes()) } else { 0 };
        let words = sheets * self.graph.nodes() + self.reported * (self.pairs.len() + waiting) * GROUPS;
        require_memory(
            "the states and their counts",
            4 * words * (1 + usize::from(gpu.is_some_and(|gpu| gpu.info().kind == DeviceKind::Software))),
            SMALLER_RUN,
        )?;
        Ok(match gpu {
            Some(gpu) => Box::new(GpuSweeper::new(gpu, self.clone(), seats)?),
            None => Box::new(CpuSweeper::new(self.clone(), seats)),
        })
    }

    /// Their numbers in the whole run.
    pub fn packs(&self) -> Range<usize> {
        self.own.start / PACK..self.own.end.div_ceil(PACK)
    }

    /// The bits of some chains in the pack that is so many after the first one here.
    pub fn bits(&self, chains: &Range<usize>, pack: usize) -> u32 {
        let first = (self.packs().start + pack) * PACK;
        let below = |chain: usize| low_bits(chain.clamp(first, first + PACK) - first);
        below(chains.end) & !below(chains.start)
    }

    /// How many of a pack's chains move.
    pub fn moving_chains(&self, work: &Work) -> usize {
        if work.moves_idle { PACK } else { self.chains.min(PACK) }
    }

    /// A sheet's key and increment.
    pub fn stream(&self, purpose: Purpose, pack: usize, slot: usize) -> Stream {
        rng::stream(self.seed, purpose, self.packs().start + pack, slot)
    }

    /// Inverting a balanced part is always accepted and commutes with the sweeps. So each draw inverts it at
    /// random on its way out, by this word. `stream` is the sheet's for [`Purpose::GlobalFlip`].
    #[inline(always)]
    pub fn mirror(stream: Stream, sweep: u64, part: u32) -> u32 {
        if part == UNMIRRORED {
            0
        } else {
            rng::keyed_state(stream, sweep << NODE_BITS | u64::from(part ^ MIRROR)) as u32
        }
    }

    /// By slot or, with a schedule, by round.
    pub fn slopes(&self, work: &Work) -> Vec<f32> {
        let betas = work.schedule.unwrap_or(&self.betas);
        betas.iter().map(|&beta| Acceptance::slope(beta, self.couplings.quantum)).collect()
    }

    /// For sheets whose packs lie side by side in groups of so many.
    pub fn exchange(&self, group_packs: usize) -> Option<Exchange> {
        let packs = self.packs();
        let sheets = Sheets {
            groups: packs.len().div_ceil(group_packs),
            replicas: 1,
            group_packs,
            line_words: self.graph.nodes() * group_packs,
            sheet_words: self.graph.nodes() * group_packs,
            pack_chains: PACK,
            first_chain: 1,
            first_pack: packs.start,
            own_chains: (0..packs.len()).map(|pack| self.bits(&self.own, pack)).collect(),
        };
        let quantum = self.couplings.quantum;
        let weights = [quantum * f64::from(self.couplings.shift()).exp2(), quantum];
        self.is_tempered.then(|| Exchange::tempering(sheets, &self.betas, weights))
    }

    /// Random words for every sheet, with `start(node, word)` having the last say.
    pub fn random_words(&self, round: usize, start: impl Fn(usize, u32) -> u32 + Sync) -> Vec<u32> {
        let (nodes, slots) = (self.graph.nodes(), self.betas.len());
        let mut words = vec![0; self.packs().len() * slots * nodes];
        words.par_chunks_mut(nodes).enumerate().for_each(|(sheet, words)| {
            let mut rng =
                rng::scalar(self.stream(Purpose::Start, sheet / slots, round * slots + sheet % slots));
            words.iter_mut().enumerate().for_each(|(node, word)| *word = start(node, rng.next_u32()));
        });
        words
    }

    /// Sheets with their words in the model's own order.
    pub fn by_unit(&self, words: &[u32]) -> Vec<u32> {
        reordered(words, &self.graph.node_of)
    }

    pub fn by_node(&self, words: &[u32]) -> Vec<u32> {
        reordered(words, &self.graph.unit_of)
    }
}

fn reordered(words: &[u32], sources: &[u32]) -> Vec<u32> {
    words
        .chunks(sources.len())
        .flat_map(|sheet| sources.iter().map(|&source| sheet[source as usize]))
        .collect()
}

//! Graphs on the CPU. This file shares the packs among threads.

mod count;
mod family;
mod lone;
mod node;

use super::couplings::Couplings;
use super::setup::{SavedSeats, Setup, Sweeper, Swept, Work};
use crate::Result;
use crate::exchange::{Exchange, Seat};
use crate::rng::Purpose;
use crate::simd::low_bits;
use count::{Counts, Draw};
use family::{Family, TASK_LINKS, Way};
use rayon::prelude::*;
use std::sync::Arc;

pub struct CpuSweeper {
    setup: Setup,
    exchange: Option<Exchange>,
    words: Vec<u32>,
    /// By sheet.
    ways: Vec<Way>,
    /// As [`family::lone_flips`], while the idle chains rest.
    lone_flips: f64,
    seats: Vec<Seat>,
    /// The last measured block's reported sheets: by pack, draw, then slot.
    history: Vec<u32>,
    counts: Vec<Counts>,
}

impl CpuSweeper {
    pub fn new(setup: Setup, saved: SavedSeats) -> Self {
        let exchange = setup.exchange(1);
        let seats = exchange.as_ref().map_or(Vec::new(), |exchange| exchange.seats(setup.seed, saved));
        let words = vec![0; setup.packs().len() * setup.betas.len() * setup.graph.nodes()];
        Self {
            ways: Vec::from_iter(words.chunks(setup.graph.nodes()).map(|_| Way::Pack(0))),
            lone_flips: family::lone_flips(&setup),
            counts: vec![Counts::default(); setup.reported],
            setup,
            exchange,
            words,
            seats,
            history: Vec::new(),
        }
    }

    /// Adds the draws in `history` to the counts.
    fn count(&mut self, work: Work) {
        let (setup, nodes) = (&self.setup, self.setup.graph.nodes());
        for (slot, counts) in self.counts.iter_mut().enumerate() {
            let of_pack = |(pack, history): (usize, _)| {
                let counted = setup.bits(&setup.counted, pack) & low_bits(setup.moving_chains(&work));
                let stream = setup.stream(Purpose::GlobalFlip, pack, slot);
                <[u32]>::chunks(history, setup.reported * nodes).zip(1..).map(move |(sheets, draw)| Draw {
                    words: &sheets[slot * nodes..],
                    counted,
                    stream,
                    sweep: work.sweeps_made + draw * work.thin,
                })
            };
            let draws =
                self.history.chunks(work.draws * setup.reported * nodes).enumerate().flat_map(of_pack);
            counts.add(setup, &Vec::from_iter(draws));
        }
    }
}

impl Sweeper for CpuSweeper {
    fn sweep(&mut self, work: Work) -> Result<Swept> {
        let (setup, packs, slots) = (&self.setup, self.setup.packs().len(), self.setup.betas.len());
        let pack_history = usize::from(work.is_measured) * work.draws * setup.reported * setup.graph.nodes();
        if work.is_measured {
            self.history.resize(packs * pack_history, 0);
        }
        let (mut seats, mut history) =
            (self.seats.chunks_mut(slots), self.history.chunks_mut(pack_history.max(1)));
        let share = |(words, ways)| {
            let history = history.next().filter(|_| work.is_measured).unwrap_or_default();
            ((words, ways, history), self.exchange.as_ref().zip(seats.next()))
        };
        let shares: Vec<_> = self
            .words
            .chunks_mut(slots * setup.graph.nodes())
            .zip(self.ways.chunks_mut(slots))
            .map(share)
            .collect();
        let threads = rayon::current_num_threads();
        let shares_nodes = packs < 4 * threads && !packs.is_multiple_of(threads);
        let chains = setup.moving_chains(&work);
        let lone_flips = if work.moves_idle { 0.0 } else { self.lone_flips };
        let run = |(pack, (sheets, exchange))| {
            Family { setup, pack, chains, shares_nodes, lone_flips }.run(work, sheets, exchange)
        };
        let links = family::cost(&setup.graph, &(0..setup.graph.nodes())) * packs * slots;
        let is_alone = packs * slots == 1 && links < 2 * TASK_LINKS;
        let families: Vec<_> =
            if is_alone || links as f64 * work.draws as f64 * work.thin as f64 <= (4 * TASK_LINKS) as f64 {
                shares.into_iter().enumerate().map(run).collect()
            } else {
                // Inside the pool, so that threads which share a pack hand over work without sleeping.
                rayon::scope(|_| shares.into_par_iter().with_max_len(1).enumerate().map(run).collect())
            };

        let accepted =
            (0..slots).map(|slot| families.iter().map(|(accepted, _)| accepted[slot]).sum()).collect();
        let mut swept = Swept { accepted, ..Swept::default() };
        for draw in 0..usize::from(work.is_measured) * work.draws {
            for (_, energies) in &families {
                swept.energies.extend(energies[draw * setup.reported..][..setup.reported].as_flattened());
            }
        }
        self.exchange.iter().for_each(|exchange| exchange.take_swaps(&mut self.seats, &mut swept.swaps));
        if work.is_measured && !setup.pairs.is_empty() {
            self.count(work);
        }
        Ok(swept)
    }

    fn words(&self) -> Result<Vec<u32>> {
        Ok(self.words.clone())
    }

    fn set_words(&mut self, words: Vec<u32>) -> Result<()> {
        self.words = words;
        self.ways.fill_with(|| Way::Pack(0));
        Ok(())
    }

    fn last_draw(&self) -> Result<Vec<u32>> {
        let (packs, length) = (self.setup.packs().len(), self.setup.reported * self.setup.graph.nodes());
        let of_packs = self.history.chunks(self.history.len() / packs);
        Ok(of_packs.flat_map(|draws| &draws[draws.len() - length..]).copied().collect())
    }

    fn seats(&self) -> Result<Vec<Seat>> {
        Ok(self.seats.clone())
    }

    fn set_couplings(&mut self, couplings: Arc<Couplings>) -> Result<()> {
        self.setup.couplings = couplings;
        self.ways.fill_with(|| Way::Pack(0));
        Ok(())
    }

    fn take_counts(&mut self) -> Result<Vec<Vec<u32>>> {
        Ok(self.counts.iter_mut().map(|counts| counts.take(&self.setup)).collect())
    }
}

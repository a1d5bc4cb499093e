//! Graphs on the CPU. This file shares the packs, and a large sheet's nodes, among threads.

mod node;

use super::couplings::Couplings;
use super::setup::{MIRROR, PACK, SavedSeats, Setup, Sweeper, Swept, Work};
use crate::Result;
use crate::exchange::{self, Exchange, Seat};
use crate::rng::{Purpose, Run32};
use fearless_simd::{Level, dispatch, i32x16, prelude::*};
use node::{BATCH, Scratch, Sweep};
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Arc;

/// Less work than so many links is not worth a thread of its own.
const TASK_LINKS: usize = 1 << 13;
/// A node costs as much as so many links.
const NODE_LINKS: usize = 24;
/// The sheets that are counted at a time, so that they stay in the cache.
const COUNTED_SHEETS: usize = 16;

pub struct CpuSweeper {
    setup: Setup,
    exchange: Option<Exchange>,
    words: Vec<u32>,
    seats: Vec<Seat>,
    /// The last measured block's reported sheets: by pack, draw, then slot.
    history: Vec<u32>,
    counts: Vec<Vec<u32>>,
}

impl CpuSweeper {
    pub fn new(setup: Setup, saved: SavedSeats) -> Self {
        let exchange = setup.exchange(1);
        let seats = exchange.as_ref().map_or(Vec::new(), |exchange| exchange.seats(setup.seed, saved));
        let words = vec![0; setup.packs().len() * setup.betas.len() * setup.graph.nodes()];
        Self { counts: vec![Vec::new(); setup.reported], setup, exchange, words, seats, history: Vec::new() }
    }

    /// Adds the draws in `history` to the counts.
    fn count(&mut self, work: Work) {
        let (setup, nodes) = (&self.setup, self.setup.graph.nodes());
        for (slot, counts) in self.counts.iter_mut().enumerate() {
            let sheet = |(index, words)| {
                let (pack, draw) = (index / work.draws, index % work.draws);
                let sweep = work.sweeps_made + (draw as u64 + 1) * work.thin;
                (
                    words,
                    setup.bits(&setup.counted, pack),
                    setup.stream(Purpose::GlobalFlip, pack, slot),
                    sweep,
                )
            };
            let sheets = self.history.chunks(nodes).skip(slot).step_by(setup.reported).enumerate();
            let sheets: Vec<(&[u32], _, _, _)> = sheets.map(sheet).collect();
            counts.resize(setup.pairs.len() * PACK, 0);
            let task = (TASK_LINKS * 16 / sheets.len()).clamp(16, TASK_LINKS);
            setup.pairs.par_chunks(task).zip(counts.par_chunks_mut(task * PACK)).for_each(|(pairs, counts)| {
                dispatch!(Level::new(), simd => for sheets in sheets.chunks(COUNTED_SHEETS) {
                    for (&[first, second], counts) in pairs.iter().zip(counts.as_chunks_mut::<PACK>().0) {
                        let counts: &mut [[i32; 16]; 2] = bytemuck::cast_mut(counts);
                        let mut sums = [i32x16::load_array(simd, counts[0]), i32x16::load_array(simd, counts[1])];
                        for &(words, bits, stream, sweep) in sheets {
                            let other = match second < MIRROR {
                                true => words[second as usize],
                                false => Setup::mirror(stream, sweep, second),
                            };
                            let differing = (words[first as usize] ^ other) & bits;
                            node::add_where(simd, &mut sums, differing, [i32x16::splat(simd, 1); 2]);
                        }
                        *counts = [sums[0].to_array(), sums[1].to_array()];
                    }
                })
            });
        }
    }
}

/// One pack's share of a block.
struct Family<'a> {
    setup: &'a Setup,
    pack: usize,
    /// Whether there are threads to spare for the nodes of one sheet.
    shares_nodes: bool,
}

impl Family<'_> {
    /// Returns the flips of the pack's own chains.
    fn sweep(&self, words: &mut [u32], slot: usize, numbers: Range<u64>, slope: f32) -> u64 {
        let Setup { graph, couplings, acceptance, is_half_idle, .. } = self.setup;
        let (stream, own) = (
            self.setup.stream(Purpose::Update, self.pack, slot),
            self.setup.bits(&self.setup.own, self.pack),
        );
        let mut shared = Vec::new();
        dispatch!(Level::new(), simd => {
            let (rng, mut scratch, mut batch, mut accepted) = (Run32::new(simd, stream), Scratch::new(simd), [0; BATCH], 0);
            for number in numbers {
                let sweep = Sweep { graph, couplings, acceptance: *acceptance, stream, number, slope, is_half_idle: *is_half_idle };
                for colour in &graph.colours {
                    let links = (graph.starts[colour.end] - graph.starts[colour.start]) as usize;
                    let tasks = (links + NODE_LINKS * colour.len()) / TASK_LINKS;
                    let is_shared = self.shares_nodes && tasks > 1;
                    for first in colour.clone().step_by(if is_shared { colour.len() } else { BATCH }) {
                        let flips = if is_shared {
                            shared.resize(colour.len(), 0);
                            shared_flips(sweep, words, first, &mut shared, colour.len().div_ceil(tasks));
                            &shared[..]
                        } else {
                            let flips = &mut batch[..BATCH.min(colour.end - first)];
                            sweep.decide(simd, &rng, &mut scratch, words, first, flips);
                            flips
                        };
                        for (word, flips) in words[first..].iter_mut().zip(flips) {
                            *word ^= flips;
                            accepted += u64::from((flips & own).count_ones());
                        }
                    }
                }
            }
            accepted
        })
    }

    fn energies(&self, words: &[u32]) -> [[i32; 2]; PACK] {
        let Setup { graph, couplings, .. } = self.setup;
        let of_strip = |ends: &[u32]| {
            let strip = ends[0] as usize..ends[1] as usize;
            dispatch!(Level::new(), simd => node::strip_energy(simd, (graph, couplings), words, strip))
        };
        let add = |a: [[i32; 2]; PACK], b: [[i32; 2]; PACK]| {
            std::array::from_fn(|chain| {
                [a[chain][0].wrapping_add(b[chain][0]), a[chain][1].wrapping_add(b[chain][1])]
            })
        };
        if self.shares_nodes && graph.strips.len() > 32 {
            graph.strips.par_windows(2).with_min_len(8).map(of_strip).reduce(|| [[0; 2]; PACK], add)
        } else {
            graph.strips.windows(2).map(of_strip).fold([[0; 2]; PACK], add)
        }
    }

    /// Returns each slot's flips, and the energies by draw, reported slot and chain.
    fn run(
        &self,
        work: Work,
        (words, history): (&mut [u32], &mut [u32]),
        mut exchange: Option<(&Exchange, &mut [Seat])>,
    ) -> (Vec<u64>, Vec<[[i32; 2]; PACK]>) {
        let (setup, nodes, slopes) = (self.setup, self.setup.graph.nodes(), self.setup.slopes(&work));
        let period = if exchange.is_some() { exchange::PERIOD } else { u64::MAX };
        let (mut accepted, mut energies) = (vec![0; setup.betas.len()], Vec::new());
        let mut terms = vec![[[0; 2]; PACK]; setup.betas.len()];
        let mut made = work.sweeps_made;
        for draw in 0..work.draws {
            let end = made + work.thin;
            while made < end {
                let sweeps = made..end.min(made.saturating_add(period - made % period));
                made = sweeps.end;
                let (swaps, is_drawn) = (made.is_multiple_of(period), work.is_measured && made == end);
                let advance =
                    |(slot, ((words, accepted), terms)): (usize, ((&mut [u32], &mut u64), &mut _))| {
                        let slope = slopes[if work.schedule.is_some() { draw } else { slot }];
                        *accepted += self.sweep(words, slot, sweeps.clone(), slope);
                        if swaps || (is_drawn && slot < setup.reported) {
                            *terms = self.energies(words);
                        }
                    };
                let links = (setup.couplings.weights.len() + NODE_LINKS * nodes) * sweeps.clone().count();
                if self.shares_nodes && links * terms.len() > 4 * TASK_LINKS {
                    let sheets = words.par_chunks_mut(nodes).zip(&mut accepted).zip(&mut terms).enumerate();
                    sheets.with_min_len(TASK_LINKS / links).for_each(advance);
                } else {
                    words.chunks_mut(nodes).zip(&mut accepted).zip(&mut terms).enumerate().for_each(advance);
                }
                if is_drawn {
                    let length = setup.reported * nodes;
                    history[draw * length..][..length].copy_from_slice(&words[..length]);
                    energies.extend(&terms[..setup.reported]);
                }
                if let Some((exchange, seats)) = exchange.as_mut().filter(|_| swaps) {
                    exchange.run_group(made / period, words, seats, terms.as_flattened());
                }
            }
        }
        (accepted, energies)
    }
}

/// Decides the flips of one colour, so many nodes to a task.
fn shared_flips(sweep: Sweep, words: &[u32], first_node: usize, flips: &mut [u32], task: usize) {
    flips.par_chunks_mut(task).enumerate().for_each(|(index, flips)| {
        dispatch!(Level::new(), simd => {
            let (rng, mut scratch) = (Run32::new(simd, sweep.stream), Scratch::new(simd));
            for (first, flips) in (first_node + index * task..).step_by(BATCH).zip(flips.chunks_mut(BATCH)) {
                sweep.decide(simd, &rng, &mut scratch, words, first, flips);
            }
        })
    });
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
        let share = |words| {
            let history = history.next().filter(|_| work.is_measured).unwrap_or_default();
            ((words, history), self.exchange.as_ref().zip(seats.next()))
        };
        let shares: Vec<_> = self.words.chunks_mut(slots * setup.graph.nodes()).map(share).collect();
        let threads = rayon::current_num_threads();
        let shares_nodes = packs < 4 * threads && !packs.is_multiple_of(threads);
        let run =
            |(pack, (sheets, exchange))| Family { setup, pack, shares_nodes }.run(work, sheets, exchange);
        let links = (setup.couplings.weights.len() + NODE_LINKS * setup.graph.nodes()) * packs * slots;
        let families: Vec<_> =
            if links as f64 * work.draws as f64 * work.thin as f64 <= (4 * TASK_LINKS) as f64 {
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
        Ok(())
    }

    fn take_counts(&mut self) -> Result<Vec<Vec<u32>>> {
        Ok(self.counts.iter_mut().map(std::mem::take).collect())
    }
}

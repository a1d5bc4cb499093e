//! One pack's sheets through a block: their sweeps, energies and swaps.

use super::lone::{self, Lone};
use super::node::{self, BATCH, Scratch, Sweep};
use crate::boltzmann::graph::Graph;
use crate::boltzmann::setup::{PACK, Setup, Work};
use crate::exchange::{self, Exchange, Seat};
use crate::rng::{Purpose, Run32, Stream};
use fearless_simd::{Level, dispatch, prelude::*};
use rayon::prelude::*;
use std::ops::Range;

/// Less work than so many links is not worth a thread of its own.
pub const TASK_LINKS: usize = 1 << 13;
/// A node costs as much as so many links.
const NODE_LINKS: usize = 24;
/// The same for a lone chain's node that does not flip.
const LONE_NODE_LINKS: usize = 2;
/// Setting up lone chains costs a sweep, which fewer sweeps than this between new weights would not repay.
const PATIENCE: u32 = 3;

/// The work of some nodes in a pack, in links.
pub fn cost(graph: &Graph, nodes: &Range<usize>) -> usize {
    (graph.starts[nodes.end] - graph.starts[nodes.start]) as usize + NODE_LINKS * nodes.len()
}

/// While a sweep makes fewer flips, lone chains are cheaper than a pack.
pub fn lone_flips(Setup { graph, chains, is_tempered, .. }: &Setup) -> f64 {
    if *chains > PACK / 2 || *is_tempered {
        return 0.0;
    }
    let shared = |cost: usize| cost / (cost / TASK_LINKS).clamp(1, rayon::current_num_threads());
    let in_pack: usize = graph.colours.iter().map(|colour| shared(cost(graph, colour))).sum();
    let spare = in_pack.saturating_sub(LONE_NODE_LINKS * chains * graph.nodes());
    spare as f64 / dispatch!(Level::new(), simd => lone::flip_cost(simd, graph))
}

/// How a sheet is swept. Both ways make the same chains, so the cheaper one is taken.
pub enum Way {
    /// With the number of sweeps in a row that lone chains would have made faster.
    Pack(u32),
    Lone(Lone),
}

/// One pack's share of a block.
pub struct Family<'a> {
    pub setup: &'a Setup,
    pub pack: usize,
    /// The first so many move.
    pub chains: usize,
    /// Whether there are threads to spare for the nodes of one sheet.
    pub shares_nodes: bool,
    /// As [`lone_flips`].
    pub lone_flips: f64,
}

struct Sheet<'a> {
    way: &'a mut Way,
    stream: Stream,
    /// The flips of the pack's own chains.
    accepted: u64,
    terms: [[i32; 2]; PACK],
}

impl Family<'_> {
    fn sweep(&self, sheet: &mut Sheet, words: &mut [u32], numbers: Range<u64>, slope: f32) {
        let (Setup { graph, couplings, acceptance, .. }, own) =
            (self.setup, self.setup.bits(&self.setup.own, self.pack));
        let (way, stream) = (&mut *sheet.way, sheet.stream);
        dispatch!(Level::new(), simd => {
            let rng = Run32::new(simd, stream);
            for number in numbers {
                let sweep = Sweep { graph, couplings, acceptance: *acceptance, stream, number, slope, chains: self.chains };
                let flips = match way {
                    Way::Lone(lone) if self.lone_flips > 0.0 => lone.sweep(simd, sweep, &rng, words, own),
                    _ => self.sweep_pack(simd, sweep, &rng, words, own),
                };
                match way {
                    Way::Lone(_) if (flips as f64) < 2.0 * self.lone_flips => {}
                    Way::Pack(PATIENCE) if (flips as f64) < self.lone_flips => {
                        *way = Way::Lone(Lone::new(simd, (graph, couplings), words, self.chains));
                    }
                    Way::Pack(sweeps) if (flips as f64) < self.lone_flips => *sweeps += 1,
                    _ => *way = Way::Pack(0),
                }
                sheet.accepted += flips;
            }
        })
    }

    /// Returns the flips of the chains in `own`.
    #[inline(always)]
    fn sweep_pack<S: Simd>(&self, simd: S, sweep: Sweep, rng: &Run32<S>, words: &mut [u32], own: u32) -> u64 {
        let (graph, mut shared, mut batch, mut accepted) = (sweep.graph, Vec::new(), [0; BATCH], 0);
        let scratch = &mut Scratch::new(simd);
        for colour in &graph.colours {
            let tasks = cost(graph, colour) / TASK_LINKS;
            let is_shared = self.shares_nodes && tasks > 1;
            for first in colour.clone().step_by(if is_shared { colour.len() } else { BATCH }) {
                let flips = if is_shared {
                    shared.resize(colour.len(), 0);
                    shared_flips(sweep, words, first, &mut shared, colour.len().div_ceil(tasks));
                    &shared[..]
                } else {
                    let flips = &mut batch[..BATCH.min(colour.end - first)];
                    sweep.decide(simd, rng, scratch, words, first, flips);
                    flips
                };
                for (word, flips) in words[first..].iter_mut().zip(flips) {
                    *word ^= flips;
                    accepted += u64::from((flips & own).count_ones());
                }
            }
        }
        accepted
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
    pub fn run(
        &self,
        work: Work,
        (words, ways, history): (&mut [u32], &mut [Way], &mut [u32]),
        mut exchange: Option<(&Exchange, &mut [Seat])>,
    ) -> (Vec<u64>, Vec<[[i32; 2]; PACK]>) {
        let (setup, nodes, slopes) = (self.setup, self.setup.graph.nodes(), self.setup.slopes(&work));
        let period = if exchange.is_some() { exchange::PERIOD } else { u64::MAX };
        let sheet = |(slot, way)| Sheet {
            way,
            stream: setup.stream(Purpose::Update, self.pack, slot),
            accepted: 0,
            terms: [[0; 2]; PACK],
        };
        let (mut sheets, sheet_cost) =
            (Vec::from_iter(ways.iter_mut().enumerate().map(sheet)), cost(&setup.graph, &(0..nodes)));
        let (mut made, mut energies) = (work.sweeps_made, Vec::new());
        for draw in 0..work.draws {
            let end = made + work.thin;
            while made < end {
                let sweeps = made..end.min(made.saturating_add(period - made % period));
                made = sweeps.end;
                let (swaps, is_drawn) = (made.is_multiple_of(period), work.is_measured && made == end);
                let advance = |(slot, (sheet, words)): (usize, (&mut Sheet, &mut [u32]))| {
                    self.sweep(
                        sheet,
                        words,
                        sweeps.clone(),
                        slopes[if work.schedule.is_some() { draw } else { slot }],
                    );
                    if swaps || (is_drawn && slot < setup.reported) {
                        match &sheet.way {
                            Way::Lone(lone) => lone.write_energies(&setup.couplings, &mut sheet.terms),
                            Way::Pack(_) => sheet.terms = self.energies(words),
                        }
                    }
                };
                let links = sheet_cost * sweeps.clone().count();
                if self.shares_nodes && sheets.len() > 1 && links * sheets.len() > 4 * TASK_LINKS {
                    let sheets = sheets.par_iter_mut().zip(words.par_chunks_mut(nodes)).enumerate();
                    sheets.with_min_len(TASK_LINKS / links).for_each(advance);
                } else {
                    sheets.iter_mut().zip(words.chunks_mut(nodes)).enumerate().for_each(advance);
                }
                if is_drawn {
                    let length = setup.reported * nodes;
                    history[draw * length..][..length].copy_from_slice(&words[..length]);
                    energies.extend(sheets[..setup.reported].iter().map(|sheet| sheet.terms));
                }
                if let Some((exchange, seats)) = exchange.as_mut().filter(|_| swaps) {
                    let terms = Vec::from_iter(sheets.iter().map(|sheet| sheet.terms));
                    exchange.run_group(made / period, words, seats, terms.as_flattened());
                }
            }
        }
        (sheets.iter().map(|sheet| sheet.accepted).collect(), energies)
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

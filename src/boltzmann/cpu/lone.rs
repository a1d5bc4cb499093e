//! Sweeps a few chains one by one, with nodes in the SIMD lanes. Each keeps its fields, so that only a flip
//! costs a pass over links. The chains are the same as in a pack, to the bit.

use super::node::{self, Sweep};
use crate::boltzmann::couplings::Couplings;
use crate::boltzmann::graph::Graph;
use crate::boltzmann::setup::NODE_BITS;
use crate::rng::Run32;
use crate::simd::set_bits;
use fearless_simd::{i32x16, mask32x16, prelude::*, u32x16};

/// The nodes that are decided at once.
const WINDOW: usize = 16;

/// By window, a bit for each node.
#[derive(Clone, Copy, Default)]
struct Window {
    is_free: u16,
    starts_colour: u16,
}

struct Chain {
    /// By node: the quanta that setting it costs.
    fields: Vec<i32>,
    /// By window.
    are_set: Vec<u16>,
    /// In quanta.
    energy: i64,
}

/// The first chains of one sheet. It is good until something else changes their words or weights.
pub struct Lone {
    windows: Vec<Window>,
    chains: Vec<Chain>,
}

/// Whether links lead to consecutive nodes, as in a layer or a dense row.
#[inline(always)]
fn is_run<S: Simd>(simd: S, neighbours: &[u32; WINDOW]) -> bool {
    let (first, steps) = (neighbours[0], u32x16::from_fn(simd, |lane| lane as u32));
    // The first test is cheap, and nearly always decides.
    neighbours[WINDOW - 1] == first + WINDOW as u32 - 1
        && u32x16::load_array(simd, *neighbours).simd_eq(steps + first).all_true()
}

/// What a flip costs at a mean node, in a pack's links.
#[inline(always)]
pub fn flip_cost<S: Simd>(simd: S, graph: &Graph) -> f64 {
    let mut runs = 0;
    for node in 0..graph.nodes() {
        for neighbours in graph.neighbours[graph.row(node)].as_chunks().0 {
            runs += usize::from(is_run(simd, neighbours));
        }
    }
    8.0 + (graph.neighbours.len() - runs * (WINDOW - 2)) as f64 / graph.nodes() as f64
}

impl Lone {
    #[inline(always)]
    pub fn new<S: Simd>(
        simd: S,
        (graph, couplings): (&Graph, &Couplings),
        words: &[u32],
        chains: usize,
    ) -> Self {
        let mut windows = vec![Window::default(); graph.nodes().div_ceil(WINDOW)];
        for colour in &graph.colours {
            windows[colour.start / WINDOW].starts_colour |= 1 << (colour.start % WINDOW);
        }
        let empty =
            |_| Chain { fields: vec![0; WINDOW * windows.len()], are_set: vec![0; windows.len()], energy: 0 };
        let mut chains = Vec::from_iter((0..chains).map(empty));
        for (node, word) in words.iter().enumerate() {
            let fields = node::field(simd, (graph, couplings), node, graph.row(node), words)[0].to_array();
            windows[node / WINDOW].is_free |= u16::from(!couplings.is_clamped[node]) << (node % WINDOW);
            for (index, (chain, field)) in chains.iter_mut().zip(fields).enumerate() {
                let is_set = (word >> index & 1) as u16;
                chain.fields[node] = field;
                chain.are_set[node / WINDOW] |= is_set << (node % WINDOW);
                chain.energy += i64::from(is_set) * (i64::from(field) + i64::from(couplings.biases[node]));
            }
        }
        // The fields have each edge at both of its ends.
        chains.iter_mut().for_each(|chain| chain.energy /= 2);
        Self { windows, chains }
    }

    /// Keeps `words` up to date, and returns the flips of the chains in `own`.
    #[inline(always)]
    pub fn sweep<S: Simd>(
        &mut self,
        simd: S,
        sweep: Sweep,
        rng: &Run32<S>,
        words: &mut [u32],
        own: u32,
    ) -> u64 {
        let mut accepted = 0;
        for (index, chain) in self.chains.iter_mut().enumerate() {
            let mut flips = 0;
            for (window, &Window { is_free, starts_colour }) in self.windows.iter().enumerate() {
                let (first, mut open) = (window * WINDOW, u32::from(is_free));
                let uniforms =
                    node::uniforms(rng.across(sweep.stream, sweep.number << NODE_BITS | first as u64, index));
                while open != 0 {
                    let fields = i32x16::from_slice(simd, &chain.fields[first..][..WINDOW]);
                    let changes =
                        node::change(fields, mask32x16::from_bitmask(simd, chain.are_set[window].into()));
                    let wanted = open & sweep.accepted(uniforms, sweep.acceptance.odds(sweep.slope, changes));
                    // A flip changes the fields of later colours, which are then decided again.
                    let later = u32::from(starts_colour) & (wanted ^ wanted.wrapping_neg());
                    let settled = !later & later.wrapping_sub(1);
                    for bit in set_bits(wanted & settled) {
                        chain.flip(simd, sweep, first + bit);
                        words[first + bit] ^= 1 << index;
                        flips += 1;
                    }
                    open &= !settled;
                }
            }
            accepted += flips * u64::from(own >> index & 1);
        }
        accepted
    }

    /// As [`node::strip_energy`] gives them for all nodes.
    pub fn write_energies(&self, couplings: &Couplings, terms: &mut [[i32; 2]]) {
        let shift = couplings.shift();
        for (terms, Chain { energy, .. }) in terms.iter_mut().zip(&self.chains) {
            *terms = [(energy >> shift) as i32, (energy & ((1 << shift) - 1)) as i32];
        }
    }
}

impl Chain {
    #[inline(always)]
    fn flip<S: Simd>(&mut self, simd: S, Sweep { graph, couplings, .. }: Sweep, node: usize) {
        let are_set = &mut self.are_set[node / WINDOW];
        *are_set ^= 1 << (node % WINDOW);
        let (sign, fields) = (2 * i32::from(*are_set >> (node % WINDOW) & 1) - 1, &mut self.fields[..]);
        self.energy += i64::from(sign * fields[node]);
        let (mut neighbours, mut weights) =
            (&graph.neighbours[graph.row(node)], &couplings.weights[graph.row(node)]);
        while let Some((run, rest)) = neighbours.split_first_chunk() {
            if is_run(simd, run) {
                let fields = &mut fields[run[0] as usize..][..WINDOW];
                (i32x16::from_slice(simd, fields) + i32x16::from_slice(simd, &weights[..WINDOW]) * sign)
                    .store_slice(fields);
            } else {
                run.iter()
                    .zip(&weights[..WINDOW])
                    .for_each(|(&other, weight)| fields[other as usize] += sign * weight);
            }
            (neighbours, weights) = (rest, &weights[WINDOW..]);
        }
        neighbours.iter().zip(weights).for_each(|(&other, weight)| fields[other as usize] += sign * weight);
    }
}

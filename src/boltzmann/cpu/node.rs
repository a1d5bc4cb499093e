//! What happens at one node, with a pack's 32 chains in the SIMD lanes. Twin of `graph.wgsl`.

use crate::boltzmann::acceptance::Acceptance;
use crate::boltzmann::couplings::Couplings;
use crate::boltzmann::graph::Graph;
use crate::boltzmann::setup::{NODE_BITS, PACK};
use crate::rng::{Run32, Stream, keyed_state};
use crate::simd::low_bits;
use fearless_simd::{f32x16, i16x32, i32x16, mask16x32, mask32x16, prelude::*, u32x16};
use std::ops::Range;

pub const BATCH: usize = 16;
/// So many nodes with the same neighbours read them once.
const ALIKE: usize = 4;

/// One value for each chain of a pack.
type Pack<S> = [i32x16<S>; 2];

/// Adds a value to the chains whose bits are set.
#[inline(always)]
pub fn add_where<S: Simd>(simd: S, sums: &mut Pack<S>, word: u32, values: Pack<S>) {
    let [low, high] = masks(simd, word);
    *sums = [low.select(sums[0] + values[0], sums[0]), high.select(sums[1] + values[1], sums[1])];
}

#[inline(always)]
fn masks<S: Simd>(simd: S, word: u32) -> [mask32x16<S>; 2] {
    [
        mask32x16::from_bitmask(simd, u64::from(word & 0xffff)),
        mask32x16::from_bitmask(simd, u64::from(word >> 16)),
    ]
}

/// The quanta that setting a node costs, as far as they come from its bias and the whole pairs of these links.
#[inline(always)]
pub fn field<S: Simd>(
    simd: S,
    (graph, couplings): (&Graph, &Couplings),
    node: usize,
    links: Range<usize>,
    words: &[u32],
) -> Pack<S> {
    let (bias, neighbours) = (couplings.biases[node], graph.neighbours[links.clone()].as_chunks::<2>().0);
    let pairs = neighbours.iter().zip(couplings.weights[links].as_chunks::<2>().0);
    // Two sums, so that neither addition waits for the one before.
    if couplings.field_bits <= 16 {
        let mut sums = [i16x32::splat(simd, bias as i16), i16x32::splat(simd, 0)];
        for (neighbours, weights) in pairs {
            for ((sum, &neighbour), &weight) in sums.iter_mut().zip(neighbours).zip(weights) {
                let is_set = mask16x32::from_bitmask(simd, words[neighbour as usize].into());
                *sum = is_set.select(*sum + weight as i16, *sum);
            }
        }
        return (sums[0] + sums[1]).widen().into();
    }
    let mut sums = [[i32x16::splat(simd, bias); 2], [i32x16::splat(simd, 0); 2]];
    for (neighbours, weights) in pairs {
        for ((sum, &neighbour), &weight) in sums.iter_mut().zip(neighbours).zip(weights) {
            add_where(simd, sum, words[neighbour as usize], [i32x16::splat(simd, weight); 2]);
        }
    }
    [sums[0][0] + sums[1][0], sums[0][1] + sums[1][1]]
}

/// The fields of nodes that have the same neighbours.
#[inline(always)]
fn alike_fields<S: Simd>(
    simd: S,
    (graph, couplings): (&Graph, &Couplings),
    first: usize,
    words: &[u32],
) -> [Pack<S>; ALIKE] {
    let neighbours = &graph.neighbours[graph.row(first)];
    let rows: [_; ALIKE] =
        std::array::from_fn(|node| &couplings.weights[graph.row(first + node)][..neighbours.len()]);
    let mut sums = [[i32x16::splat(simd, 0); 2]; ALIKE];
    for (sum, &bias) in sums.iter_mut().zip(&couplings.biases[first..]) {
        *sum = [i32x16::splat(simd, bias); 2];
    }
    for (link, &neighbour) in neighbours.iter().enumerate() {
        let word = words[neighbour as usize];
        for (sum, row) in sums.iter_mut().zip(rows) {
            add_where(simd, sum, word, [i32x16::splat(simd, row[link]); 2]);
        }
    }
    sums
}

/// The quanta that a flip costs.
#[inline(always)]
pub fn change<S: Simd>(fields: i32x16<S>, are_set: mask32x16<S>) -> f32x16<S> {
    are_set.select(-fields, fields).to_float()
}

#[inline(always)]
fn pack_changes<S: Simd>(simd: S, [low, high]: Pack<S>, word: u32) -> [f32x16<S>; 2] {
    let are_set = masks(simd, word);
    [change(low, are_set[0]), change(high, are_set[1])]
}

/// In (0, 2³¹).
#[inline(always)]
pub fn uniforms<S: Simd>(words: u32x16<S>) -> f32x16<S> {
    (words >> 1).cast_signed().to_float::<f32x16<S>>() + 0.5
}

/// One sweep of one sheet.
#[derive(Clone, Copy)]
pub struct Sweep<'a> {
    pub graph: &'a Graph,
    pub couplings: &'a Couplings,
    pub acceptance: Acceptance,
    pub stream: Stream,
    pub number: u64,
    pub slope: f32,
    /// The first so many chains move.
    pub chains: usize,
}

impl Sweep<'_> {
    /// Decides the bits that flip in up to [`BATCH`] nodes of one colour. Short loops let the nodes' work overlap.
    #[inline(always)]
    pub fn decide<S: Simd>(
        &self,
        simd: S,
        rng: &Run32<S>,
        scratch: &mut Scratch<S>,
        words: &[u32],
        first: usize,
        flips: &mut [u32],
    ) {
        let (Self { graph, couplings, .. }, nodes) = (self, first..first + flips.len());
        let changes = &mut scratch.changes;
        let are_alike = couplings.field_bits > 16
            && flips.len().is_multiple_of(ALIKE)
            && !couplings.is_clamped[first]
            && graph.repeats[first + 1..nodes.end].iter().all(|&repeats| repeats);
        if are_alike {
            for (first, changes) in nodes.clone().step_by(ALIKE).zip(changes.chunks_mut(ALIKE)) {
                let fields = alike_fields(simd, (graph, couplings), first, words);
                for ((changes, field), &word) in changes.iter_mut().zip(fields).zip(&words[first..]) {
                    *changes = pack_changes(simd, field, word);
                }
            }
        } else {
            for (node, changes) in
                nodes.clone().zip(changes.iter_mut()).filter(|(node, _)| !couplings.is_clamped[*node])
            {
                *changes = pack_changes(
                    simd,
                    field(simd, (graph, couplings), node, graph.row(node), words),
                    words[node],
                );
            }
        }
        if self.chains <= PACK / 2 {
            self.accept::<S, 1>(rng, scratch, nodes, flips)
        } else {
            self.accept::<S, 2>(rng, scratch, nodes, flips)
        }
    }

    /// A bit for each lane.
    #[inline(always)]
    pub fn accepted<S: Simd>(&self, uniforms: f32x16<S>, odds: f32x16<S>) -> u32 {
        (uniforms * odds).simd_lt(self.acceptance.ceiling * 2f32.powi(31)).to_bitmask() as u32
    }

    /// For the first `HALVES` halves of the pack, given the changes.
    #[inline(always)]
    fn accept<S: Simd, const HALVES: usize>(
        &self,
        rng: &Run32<S>,
        Scratch { changes, uniforms }: &mut Scratch<S>,
        nodes: Range<usize>,
        flips: &mut [u32],
    ) {
        for (node, uniforms) in nodes.clone().zip(uniforms.iter_mut()) {
            let state = keyed_state(self.stream, self.number << NODE_BITS | node as u64);
            for (half, uniforms) in uniforms[..HALVES].iter_mut().enumerate() {
                *uniforms = self::uniforms(rng.sixteen(state, half));
            }
        }
        for changes in &mut changes[..flips.len()] {
            for change in &mut changes[..HALVES] {
                *change = self.acceptance.odds(self.slope, *change);
            }
        }
        for (((flips, odds), uniforms), &is_clamped) in
            flips.iter_mut().zip(&*changes).zip(&*uniforms).zip(&self.couplings.is_clamped[nodes])
        {
            let mut bits = 0;
            for half in 0..HALVES {
                bits |= self.accepted(uniforms[half], odds[half]) << (16 * half);
            }
            *flips = if is_clamped { 0 } else { bits & low_bits(self.chains) };
        }
    }
}

/// Room for the work on a batch of nodes.
pub struct Scratch<S: Simd> {
    changes: [[f32x16<S>; 2]; BATCH],
    uniforms: [[f32x16<S>; 2]; BATCH],
}

impl<S: Simd> Scratch<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let zeros = [[f32x16::splat(simd, 0.0); 2]; BATCH];
        Self { changes: zeros, uniforms: zeros }
    }
}

/// Each chain's terms of the energy from a strip of nodes and their links to earlier ones.
#[inline(always)]
pub fn strip_energy<S: Simd>(
    simd: S,
    (graph, couplings): (&Graph, &Couplings),
    words: &[u32],
    strip: Range<usize>,
) -> [[i32; 2]; PACK] {
    let (shift, zero) = (couplings.shift(), [i32x16::splat(simd, 0); 2]);
    let (mut high, mut wrapped) = (zero, zero);
    for node in strip {
        let (first, earlier) = (graph.starts[node] as usize, graph.earlier[node] as usize);
        let mut fields = field(simd, (graph, couplings), node, first..first + earlier, words);
        if earlier % 2 == 1 {
            let (neighbour, weight) =
                (graph.neighbours[first + earlier - 1], couplings.weights[first + earlier - 1]);
            add_where(simd, &mut fields, words[neighbour as usize], [i32x16::splat(simd, weight); 2]);
        }
        add_where(simd, &mut high, words[node], [fields[0] >> shift, fields[1] >> shift]);
        add_where(simd, &mut wrapped, words[node], fields);
    }
    let (high, wrapped) =
        ([high[0].to_array(), high[1].to_array()], [wrapped[0].to_array(), wrapped[1].to_array()]);
    let mut terms = [[0; 2]; PACK];
    for ((terms, high), wrapped) in terms.iter_mut().zip(high.as_flattened()).zip(wrapped.as_flattened()) {
        let low = wrapped.wrapping_sub(high << shift) as u32;
        *terms = [high + (low >> shift) as i32, (low & ((1 << shift) - 1)) as i32];
    }
    terms
}

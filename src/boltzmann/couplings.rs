//! A model's weights as the integers that the kernels add up.
//!
//! Every unit is a bit x. With them the energy is `base + quantum × (Σ bias·x + Σ weight·x·x')`, so a sum
//! never drifts and is the same on every device. Whole and decimal weights are exact. Others are
//! rounded to 2⁻³¹ of the largest field that a unit can feel.

use super::graph::Graph;
use super::{Quadratic, Vartype};
use rayon::prelude::*;

/// The largest field, with room for rounding, and the largest energy.
const MAX_FIELD: f64 = ((1u32 << 30) - (1 << 23)) as f64;
const MAX_ENERGY: f64 = (1u64 << 48) as f64;
const MAX_DECIMALS: i32 = 9;
const RUN: usize = 16;
/// The links that are worth a thread.
const TASK_LINKS: usize = 1 << 16;

#[derive(Clone)]
pub struct Couplings {
    pub quantum: f64,
    pub base: f64,
    /// By node.
    pub biases: Vec<i32>,
    pub is_clamped: Vec<bool>,
    /// By link.
    pub weights: Vec<i32>,
    /// Every field fits in a signed integer of this many bits: 8, 16 or 32.
    pub field_bits: usize,
    /// No energy is further from `base` than this many quanta.
    pub reach: f64,
    /// No flip changes the energy by more.
    pub largest_flip: f64,
    /// What the weights were rounded to, unless they are exact.
    pub rounded_step: Option<f64>,
}

fn greatest_divisor(a: u64, b: u64) -> u64 {
    if a == 1 || b == 0 { a } else { greatest_divisor(b, a % b) }
}

/// The largest decimal number of which all terms are whole multiples, if it is at least `finest`.
fn common_step(terms: impl Iterator<Item = f64> + Clone, finest: f64) -> Option<f64> {
    let step_with = |decimals: i32| {
        let (power, mut divisor) = (10f64.powi(decimals), 0);
        for scaled in terms.clone().map(|term| term.abs() * power) {
            let whole = (scaled + 0.5) as u64;
            if (scaled - whole as f64).abs() > 4.0 * f64::EPSILON * scaled || whole >= 1 << 50 {
                return None;
            }
            divisor = greatest_divisor(divisor, whole);
        }
        Some(divisor.max(1) as f64 / power)
    };
    (0..=MAX_DECIMALS).find_map(step_with).filter(|&step| step >= finest)
}

/// The low bits of the sum's mantissa hold the nearest integer. Unlike a cast, this is vectorised.
fn whole(term: f64, per_step: f64) -> i32 {
    (term * per_step + (3u64 << 51) as f64).to_bits() as i32
}

/// The sum of a function over each unit's bias and weights.
fn by_unit(model: &Quadratic, of_term: impl Fn(f64) -> f64) -> Vec<f64> {
    let (mut sums, mut done) = (Vec::from_iter(model.biases.iter().map(|&bias| of_term(bias))), 0);
    // The edges are sorted, so that a layer or a dense row has many at a time that lead to consecutive units.
    while let Some(&[first, second]) = model.edges.get(done) {
        let is_run =
            |length: usize| model.edges.get(done + length - 1) == Some(&[first, second + length as u32 - 1]);
        let (mut own, mut at) = ([0.0; RUN], 0);
        while is_run(at + RUN) {
            let (weights, others) =
                (&model.weights[done + at..][..RUN], &mut sums[second as usize + at..][..RUN]);
            for lane in 0..RUN {
                own[lane] += of_term(weights[lane]);
                others[lane] += of_term(weights[lane]);
            }
            at += RUN;
        }
        sums[first as usize] += if at == 0 {
            let term = of_term(model.weights[done]);
            sums[second as usize] += term;
            term
        } else {
            own.iter().sum()
        };
        done += at.max(1);
    }
    sums
}

impl Couplings {
    pub fn new(model: &Quadratic, graph: &Graph, clamped: impl IntoIterator<Item = usize>) -> Self {
        let terms = model.biases.iter().chain(&model.weights).copied();
        let sizes = by_unit(model, f64::abs);
        let (largest_field, total) = (sizes.iter().copied().fold(0.0, f64::max), sizes.iter().sum::<f64>());
        let finest = (largest_field / MAX_FIELD).max(total / MAX_ENERGY).max(1e-290);
        let exact_step = common_step(terms.clone(), finest);
        let (step, is_rounded) = (exact_step.unwrap_or(finest), exact_step.is_none());
        let per_step = step.recip();
        let [biases, weights] = [&model.biases, &model.weights]
            .map(|terms| Vec::from_iter(terms.iter().map(|&term| whole(term, per_step))));

        // A spin is 2x − 1. Its field is counted in steps, so a quantum of energy is two.
        let is_spin = model.vartype == Vartype::Spin;
        let span = if is_spin { 2.0 } else { 1.0 };
        let mut links = vec![0; graph.edges.len()];
        links.par_chunks_mut(TASK_LINKS).zip(graph.edges.par_chunks(TASK_LINKS)).for_each(
            |(links, edges)| {
                let (weights, shift) = (&weights[..], u32::from(is_spin));
                for (link, &edge) in links.iter_mut().zip(edges) {
                    *link = weights.get(edge as usize).copied().unwrap_or(0) << shift;
                }
            },
        );
        let bias = |node: usize| {
            let pull = || links[graph.row(node)].iter().map(|weight| weight >> 1).sum::<i32>();
            biases.get(graph.unit_of[node] as usize).copied().unwrap_or(0) - if is_spin { pull() } else { 0 }
        };
        let sum = |terms: &[i32]| terms.iter().map(|&term| i64::from(term)).sum::<i64>() as f64;
        Self {
            quantum: span * step,
            base: model.offset + if is_spin { step * (sum(&weights) - sum(&biases)) } else { 0.0 },
            biases: (0..graph.nodes()).map(bias).collect(),
            is_clamped: Self::clamped_nodes(model, graph, clamped),
            weights: links,
            field_bits: [8, 16]
                .into_iter()
                .find(|bits| largest_field * per_step < f64::from(1 << (bits - 1)) - 0.5)
                .unwrap_or(32),
            reach: (total * per_step).round() + if is_rounded { terms.count() as f64 } else { 0.0 },
            largest_flip: span * largest_field,
            rounded_step: is_rounded.then_some(step),
        }
    }

    /// The root of the summed squares of what rounding has changed: for the worst flip, and for the energy.
    pub fn rounding(&self, model: &Quadratic) -> [f64; 2] {
        let Some(step) = self.rounded_step else { return [0.0; 2] };
        let squared_change = |term: f64| (term - f64::from(whole(term, step.recip())) * step).powi(2);
        let (worst, terms) = (
            by_unit(model, squared_change).into_iter().fold(0.0, f64::max),
            model.biases.iter().chain(&model.weights),
        );
        [self.quantum / step * worst.sqrt(), terms.map(|&term| squared_change(term)).sum::<f64>().sqrt()]
    }

    /// An empty model's idle node never changes either.
    pub fn clamped_nodes(
        model: &Quadratic,
        graph: &Graph,
        units: impl IntoIterator<Item = usize>,
    ) -> Vec<bool> {
        let mut is_clamped = vec![model.units() == 0; graph.nodes()];
        units.into_iter().for_each(|unit| is_clamped[graph.node_of[unit] as usize] = true);
        is_clamped
    }

    /// An energy is two terms of 32 bits: the quanta above this many bits, and those below.
    pub fn shift(&self) -> u32 {
        (self.reach as u64 + 1).next_power_of_two().ilog2().saturating_sub(29)
    }

    /// The function that turns those terms into an energy.
    pub fn energies(&self) -> impl Fn([i32; 2]) -> f64 + use<> {
        let (base, quantum, shift) = (self.base, self.quantum, self.shift());
        move |[high, low]| base + quantum * ((i64::from(high) << shift) + i64::from(low as u32)) as f64
    }

    /// The quanta of which every change of energy is a multiple.
    pub fn level_spacing(&self) -> u64 {
        let weights = self.weights.iter().chain(&self.biases);
        weights.fold(0, |divisor, weight| greatest_divisor(divisor, weight.unsigned_abs().into())).max(1)
    }

    /// By node: the first node of its connected part, if inverting that whole part never changes the energy.
    pub fn mirrored_parts(&self, graph: &Graph) -> Vec<Option<u32>> {
        let is_balanced = |node: usize| {
            let pull = self.weights[graph.row(node)].iter().map(|&weight| i64::from(weight)).sum::<i64>();
            !self.is_clamped[node] && 2 * i64::from(self.biases[node]) + pull == 0
        };
        let (mut parts, mut is_seen, mut part) =
            (vec![None; graph.nodes()], vec![false; graph.nodes()], Vec::new());
        for root in 0..graph.nodes() {
            part.splice(.., (!std::mem::replace(&mut is_seen[root], true)).then_some(root));
            let mut done = 0;
            while let Some(&node) = part.get(done) {
                // An edge of weight 0 joins too: its product is counted without a mirror.
                let neighbours = graph.neighbours[graph.row(node)].iter().map(|&node| node as usize);
                part.extend(neighbours.filter(|&node| !std::mem::replace(&mut is_seen[node], true)));
                done += 1;
            }
            if part.iter().all(|&node| is_balanced(node)) {
                part.iter().for_each(|&node| parts[node] = Some(root as u32));
            }
        }
        parts
    }
}

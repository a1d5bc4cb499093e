//! Exact results by enumeration, in f64 from the model's own weights. It shares nothing with the kernels.

use super::Boltzmann;
use crate::chains::{Exact, Marginal};
use rayon::prelude::*;

const MAX_FREE_UNITS: usize = 30;
/// The energy's distribution lists every state, so it needs fewer.
const MAX_LISTED_UNITS: usize = 22;
/// The states of this many units make one table.
const LOW_UNITS: usize = 12;

/// The energy as a function of the free units' bits.
pub struct Free {
    pub units: Vec<usize>,
    constant: f64,
    biases: Vec<f64>,
    /// By later unit, then earlier one.
    weights: Vec<Vec<f64>>,
}

impl Free {
    pub fn new(model: &Boltzmann) -> Self {
        let quadratic = &model.quadratic;
        let units: Vec<usize> =
            (0..quadratic.units()).filter(|unit| !model.clamps.contains_key(unit)).collect();
        let (mut biases, mut weights) = (vec![0.0; units.len()], vec![vec![0.0; units.len()]; units.len()]);
        let mut constant = quadratic.offset;
        let form = |unit: usize| Self::form(model, &units, unit);
        let linear = quadratic.biases.iter().enumerate().map(|(unit, &bias)| (form(unit), (1.0, None), bias));
        let paired =
            quadratic.couplings().map(|([first, second], weight)| (form(second), form(first), weight));
        for ((a, first), (b, second), weight) in linear.chain(paired) {
            constant += weight * a * b;
            first.iter().for_each(|&(bit, span)| biases[bit] += weight * span * b);
            second.iter().for_each(|&(bit, span)| biases[bit] += weight * span * a);
            first
                .zip(second)
                .iter()
                .for_each(|&((later, span), (earlier, _))| weights[later][earlier] += weight * span * span);
        }
        Self { units, constant, biases, weights }
    }

    /// A unit's value is a constant plus, if it is free, a multiple of one bit.
    fn form(model: &Boltzmann, free: &[usize], unit: usize) -> (f64, Option<(usize, f64)>) {
        let value = f64::from(model.quadratic.vartype.value(model.clamps.get(&unit) == Some(&true)));
        (value, free.binary_search(&unit).ok().map(|bit| (bit, 1.0 - value)))
    }

    pub fn energy(&self, state: usize) -> f64 {
        let bits = |below: usize| (0..below).filter(move |bit| state >> bit & 1 == 1);
        let of_bit =
            |bit: usize| self.biases[bit] + bits(bit).map(|earlier| self.weights[bit][earlier]).sum::<f64>();
        self.constant + bits(self.units.len()).map(of_bit).sum::<f64>()
    }

    /// The energies of all states with these high bits, given those of the states without any.
    fn table(&self, high: usize, plain: &[f64]) -> Vec<f64> {
        let low_units = plain.len().ilog2() as usize;
        let mut table = vec![self.energy(high << low_units) - self.constant];
        for bit in 0..low_units {
            let set = (low_units..self.units.len()).filter(|later| high >> (later - low_units) & 1 == 1);
            let field: f64 = set.map(|later| self.weights[later][bit]).sum();
            table.extend_from_within(..);
            table[1 << bit..].iter_mut().for_each(|energy| *energy += field);
        }
        table.iter_mut().zip(plain).for_each(|(energy, plain)| *energy += plain);
        table
    }
}

/// Sums of Boltzmann weights, relative to the lowest energy.
struct Totals {
    /// Of the states with both of two bits set, by later bit and then earlier. The diagonal has single bits.
    both: Vec<f64>,
    by_low_bits: Vec<f64>,
    excess_energy: f64,
}

fn totals(free: &Free, plain: &[f64], lowest: f64, beta: f64) -> Totals {
    let (count, low_units) = (free.units.len(), plain.len().ilog2() as usize);
    let empty =
        || Totals { both: vec![0.0; count * count], by_low_bits: vec![0.0; plain.len()], excess_energy: 0.0 };
    let add_table = |mut totals: Totals, high: usize| {
        let mut weights = free.table(high, plain);
        for (weight, total) in weights.iter_mut().zip(&mut totals.by_low_bits) {
            let excess = *weight - lowest;
            *weight = (-beta * excess).exp();
            *total += *weight;
            totals.excess_energy += *weight * excess;
        }
        // Folding the table in half sums out its top bit.
        let mut with_bit = vec![0.0; count];
        for bit in (0..low_units).rev() {
            let (clear, set) = weights[..2 << bit].split_at_mut(1 << bit);
            with_bit[bit] = set.iter().sum();
            clear.iter_mut().zip(set).for_each(|(clear, set)| *clear += *set);
        }
        for later in (low_units..count).filter(|later| high >> (later - low_units) & 1 == 1) {
            with_bit[later] = weights[0];
            totals.both[later * count..]
                .iter_mut()
                .zip(&with_bit[..=later])
                .for_each(|(both, more)| *both += more);
        }
        totals
    };
    // Chunks of a fixed size, so that the sums do not depend on the threads.
    let chunks: Vec<Totals> =
        (0..1usize << (count - low_units)).into_par_iter().fold_chunks(256, empty, add_table).collect();
    let mut totals = chunks.into_iter().fold(empty(), |mut totals, more| {
        let sums = totals.both.iter_mut().chain(&mut totals.by_low_bits);
        sums.zip(more.both.iter().chain(&more.by_low_bits)).for_each(|(sum, more)| *sum += more);
        totals.excess_energy += more.excess_energy;
        totals
    });
    for (state, weight) in totals.by_low_bits.iter().enumerate() {
        let set = |below: usize| (0..below).filter(move |bit| state >> bit & 1 == 1);
        set(low_units).for_each(|later| {
            set(later + 1).for_each(|earlier| totals.both[later * count + earlier] += weight)
        });
    }
    totals
}

pub fn solve(model: &Boltzmann) -> Vec<Exact> {
    let count = model.free_units();
    if count > MAX_FREE_UNITS {
        let method = format!("enumeration reaches {MAX_FREE_UNITS} free units, and there are {count}");
        return model.betas.iter().map(|_| Exact { method: method.clone(), ..Exact::default() }).collect();
    }
    let (free, moments) = (Free::new(model), model.moments());
    let plain: Vec<f64> = (0..1 << count.min(LOW_UNITS)).map(|state| free.energy(state)).collect();
    let tables = || (0..(1usize << count) / plain.len()).into_par_iter().map(|high| free.table(high, &plain));
    let lowest = tables().flatten_iter().reduce(|| f64::INFINITY, f64::min);
    let mut listed: Vec<f64> =
        if count <= MAX_LISTED_UNITS { tables().flatten_iter().collect() } else { Vec::new() };
    listed.par_sort_unstable_by(f64::total_cmp);
    let levels: std::sync::Arc<[(f64, f64)]> =
        listed.chunk_by(|a, b| a == b).map(|level| (level[0], level.len() as f64)).collect();

    let at = |&beta: &f64| {
        let totals = totals(&free, &plain, lowest, beta);
        let z: f64 = totals.by_low_bits.iter().sum();
        let both = |a: usize, b: usize| totals.both[a.max(b) * count + a.min(b)] / z;
        let form = |unit: usize| Free::form(model, &free.units, unit);
        let varying = |part: Option<(usize, f64)>| part.map_or(0.0, |(bit, span)| span * both(bit, bit));
        let product = |([first, second], _): ([usize; 2], f64)| {
            let ((a, first), (b, second)) = (form(first), form(second));
            let joint = first
                .zip(second)
                .map_or(0.0, |((first, span), (second, _))| span * span * both(first, second));
            a * b + a * varying(second) + b * varying(first) + joint
        };
        let units = (0..model.quadratic.units())
            .map(|unit| (moments.name(unit), form(unit).0 + varying(form(unit).1)));
        let whole =
            [("energy".into(), lowest + totals.excess_energy / z), ("log_z".into(), z.ln() - beta * lowest)];
        let share =
            move |&(energy, states): &(f64, f64)| (energy, states * (-beta * (energy - lowest)).exp() / z);
        Exact {
            method: format!("enumeration of 2^{count} states"),
            means: whole.into_iter().chain(units).collect(),
            marginals: (!levels.is_empty())
                .then(|| ("energy".into(), Marginal::of_levels(levels.clone(), share)))
                .into_iter()
                .collect(),
            edges: model.quadratic.couplings().map(product).collect(),
        }
    };
    model.betas.iter().map(at).collect()
}

//! The temperatures that a model's weights suggest. Units count as spins, and clamped ones as fields.

use super::{Boltzmann, Vartype};
use crate::rng::{self, Purpose};

const POWER_ITERATIONS: usize = 24;

impl Boltzmann {
    /// The couplings between free units, as spins.
    fn spin_couplings(&self) -> impl Iterator<Item = ([usize; 2], f64)> + Clone {
        let (factor, (graph, couplings)) = (self.quadratic.spin_factor(), self.prepared());
        let is_free = |unit: &usize| !couplings.is_clamped[graph.node_of[*unit] as usize];
        let free = self.quadratic.couplings().filter(move |(units, _)| units.iter().all(is_free));
        free.map(move |(units, weight)| (units, factor * weight))
    }

    /// Up to this β the mean-field free energy is convex, so that no barrier parts its states: one over
    /// the largest eigenvalue of −J. It is infinite without couplings.
    pub(super) fn barrier_free_beta(&self) -> f64 {
        let times_minus_j = |vector: &[f64], shift: f64| {
            let mut product: Vec<f64> = vector.iter().map(|value| shift * value).collect();
            for ([first, second], weight) in self.spin_couplings() {
                product[first] -= weight * vector[second];
                product[second] -= weight * vector[first];
            }
            product
        };
        let norm = |vector: &[f64]| vector.iter().map(|value| value * value).sum::<f64>().sqrt();
        // The size of the eigenvalue of shift − J that is largest in size, by power iteration.
        let radius = |shift: f64| {
            let start = |unit| rng::hash(0, Purpose::Pilot, [unit as u64, 0]) as i64 as f64;
            let (mut vector, mut size) = ((0..self.quadratic.units()).map(start).collect::<Vec<_>>(), 0.0);
            for _ in 0..POWER_ITERATIONS {
                let length = norm(&vector).max(f64::MIN_POSITIVE);
                vector.iter_mut().for_each(|value| *value /= length);
                vector = times_minus_j(&vector, shift);
                size = norm(&vector);
            }
            size
        };
        // No eigenvalue is below −shift, and the largest is at least the strongest coupling.
        let shift = radius(0.0);
        let strongest = self.spin_couplings().map(|(_, weight)| weight.abs()).fold(0.0, f64::max);
        (radius(0.6 * shift) - 0.6 * shift).max(strongest).recip()
    }

    /// Each free unit's root mean square field among random neighbours, unless it is 0, in ascending order.
    pub(super) fn typical_fields(&self) -> Vec<f64> {
        let (model, factor) = (&self.quadratic, self.quadratic.spin_factor());
        let mean = |unit: usize| match self.clamps.get(&unit) {
            Some(&is_set) => f64::from(model.vartype.value(is_set)),
            None => f64::from(model.vartype == Vartype::Binary) / 2.0,
        };
        let (mut fields, mut squares) = (model.biases.clone(), vec![0.0; model.units()]);
        for ([first, second], weight) in model.couplings() {
            fields[first] += weight * mean(second);
            fields[second] += weight * mean(first);
        }
        for (unit, weight) in
            self.spin_couplings().flat_map(|(units, weight)| units.map(|unit| (unit, weight)))
        {
            squares[unit] += weight * weight;
        }
        let free = (0..model.units()).filter(|unit| !self.clamps.contains_key(unit));
        let typical = free.map(|unit| (factor * fields[unit].powi(2) + squares[unit]).sqrt());
        let mut typical: Vec<f64> = typical.filter(|&field| field > 0.0).collect();
        typical.sort_unstable_by(f64::total_cmp);
        typical
    }
}

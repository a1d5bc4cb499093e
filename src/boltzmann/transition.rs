//! The transition matrix of a sweep, from the acceptance rule and the rounded weights that the kernels use.

use super::Boltzmann;
use super::acceptance::Acceptance;
use super::exact::Free;
use crate::Result;
use crate::chains::Update;
use crate::error::require;
use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use nalgebra::DMatrix;
use serde::Serialize;

const MAX_FREE_UNITS: usize = 10;
/// The spectral radius is read from the matrix's power 2^this.
const SQUARINGS: i32 = 40;

/// What the master equation says about one update at one temperature.
#[derive(Debug, Clone, Serialize)]
pub struct Transition {
    pub beta: f64,
    pub update: Update,
    /// By state, whose bits are the free units from the lowest: the sweep's stationary vector, and exp(−βE)/Z.
    pub stationary: Vec<f64>,
    pub boltzmann: Vec<f64>,
    /// The total variation distance between the two.
    pub stationary_error: f64,
    /// The largest |p(x)P(x→y) − p(y)P(y→x)| in the update of a single unit.
    pub detailed_balance_residual: f64,
    /// One less the size of the sweep's second largest eigenvalue.
    pub spectral_gap: f64,
}

impl Boltzmann {
    /// One per temperature, for [`Update::Metropolis`] or [`Update::Gibbs`].
    pub fn transitions(&self, update: Update) -> Result<Vec<Transition>> {
        require!(
            matches!(update, Update::Metropolis | Update::Gibbs),
            "--transition is for --update metropolis or gibbs"
        );
        let count = self.free_units();
        require!(
            count <= MAX_FREE_UNITS,
            "--transition has a limit of {MAX_FREE_UNITS} free units, and there are {count}"
        );
        Ok(self.betas.iter().map(|&beta| self.transition(update, Acceptance::of(update), beta)).collect())
    }

    fn transition(&self, update: Update, acceptance: Acceptance, beta: f64) -> Transition {
        let (free, (graph, couplings)) = (Free::new(self), self.prepared());
        let states = 1 << free.units.len();
        let energies: Vec<f64> = (0..states).map(|state| free.energy(state)).collect();
        let lowest = energies.iter().copied().fold(f64::INFINITY, f64::min);
        let boltzmann = normalised(energies.iter().map(|energy| (-beta * (energy - lowest)).exp()).collect());

        let bit_of = |node: usize| free.units.binary_search(&(graph.unit_of[node] as usize)).ok();
        let flip_probability = |state: usize, node: usize| {
            let is_set =
                |node: usize| bit_of(node).map_or(self.held(node, 0) != 0, |bit| state >> bit & 1 == 1);
            let links = graph.row(node).filter(|&link| is_set(graph.neighbours[link] as usize));
            let field =
                links.fold(couplings.biases[node], |field, link| field.wrapping_add(couplings.weights[link]));
            let (change, slope) =
                (if is_set(node) { -field } else { field }, Acceptance::slope(beta, couplings.quantum));
            let odds = dispatch!(Level::new(), simd => acceptance.odds(slope, f32x16::splat(simd, change as f32))[0]);
            (f64::from(acceptance.ceiling) / f64::from(odds)).min(1.0)
        };
        // Column x holds the probabilities of coming to x.
        let (mut sweep, mut residual) = (DMatrix::<f64>::identity(states, states), 0.0f64);
        for (node, bit) in (0..graph.nodes()).filter_map(|node| Some((node, bit_of(node)?))) {
            for (clear, set) in
                (0..states).filter(|state| state >> bit & 1 == 0).map(|state| (state, state | 1 << bit))
            {
                let (up, down) = (flip_probability(clear, node), flip_probability(set, node));
                residual = residual.max((boltzmann[clear] * up - boltzmann[set] * down).abs());
                let (mut clear, mut set) = sweep.columns_range_pair_mut(clear, set);
                for (clear, set) in clear.iter_mut().zip(&mut set) {
                    (*clear, *set) = (*clear * (1.0 - up) + *set * down, *clear * up + *set * (1.0 - down));
                }
            }
        }
        let stationary = stationary_vector(sweep.clone());
        Transition {
            beta,
            update,
            stationary_error: stationary.iter().zip(&boltzmann).map(|(a, b)| (a - b).abs()).sum::<f64>()
                / 2.0,
            detailed_balance_residual: residual,
            spectral_gap: (1.0
                - spectral_radius(sweep - DMatrix::from_fn(states, states, |_, to| stationary[to])))
            .max(0.0),
            stationary,
            boltzmann,
        }
    }
}

fn normalised(weights: Vec<f64>) -> Vec<f64> {
    let total: f64 = weights.iter().sum();
    weights.into_iter().map(|weight| weight / total).collect()
}

/// By the elimination of Grassmann, Taksar and Heyman, which never subtracts and so keeps small probabilities.
fn stationary_vector(mut matrix: DMatrix<f64>) -> Vec<f64> {
    for last in (1..matrix.nrows()).rev() {
        let leaving = matrix.row(last).columns(0, last).sum().max(f64::MIN_POSITIVE.sqrt());
        let (into, out_of) =
            (matrix.column(last).rows(0, last) / leaving, matrix.row(last).columns(0, last).transpose());
        matrix.view_mut((0, 0), (last, last)).ger(1.0, &into, &out_of, 1.0);
        matrix.view_mut((0, last), (last, 1)).copy_from(&into);
    }
    let mut weights = vec![1.0];
    for state in 1..matrix.nrows() {
        weights.push(weights.iter().zip(&matrix.column(state)).map(|(weight, rate)| weight * rate).sum());
        weights = normalised(weights);
    }
    weights
}

/// The limit of ‖Aᵏ‖^(1/k). Unlike the QR algorithm, it is not slowed by the many equal eigenvalues of a sweep.
fn spectral_radius(mut matrix: DMatrix<f64>) -> f64 {
    let mut log_radius = 0.0;
    for squaring in 0..SQUARINGS {
        let norm = matrix.norm();
        if norm < 1e-100 {
            return 0.0;
        }
        log_radius += norm.ln() * 0.5f64.powi(squaring);
        // Entries that would be denormal are slow, and too small to matter.
        matrix.apply(|entry| *entry = if entry.abs() < 1e-100 * norm { 0.0 } else { *entry / norm });
        matrix = &matrix * &matrix;
    }
    log_radius.exp()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Quadratic, Vartype};

    fn ring(field: f64, beta: f64) -> Boltzmann {
        let bonds = (0..6).map(|unit| ([unit, (unit + 1) % 6], -1.0));
        Boltzmann::new(Quadratic::new(Vartype::Spin, vec![field; 6], bonds, 0.0).unwrap(), &[beta]).unwrap()
    }

    #[test]
    fn both_updates_are_stationary_and_keep_a_gap_where_textbook_metropolis_loses_it() {
        for (field, beta) in [(0.0, 0.0), (0.0, 0.5), (0.001, 0.5), (0.001, 0.0), (0.37, 0.8)] {
            for update in [Update::Metropolis, Update::Gibbs] {
                let found = ring(field, beta).transitions(update).unwrap().remove(0);
                assert!(found.stationary_error < 1e-6 && found.detailed_balance_residual < 1e-7, "{found:?}");
                assert!(
                    found.spectral_gap > 0.1,
                    "{update}, h = {field}, beta = {beta}: {}",
                    found.spectral_gap
                );
            }
            let textbook = ring(field, beta).transition(Update::Metropolis, Acceptance::DESCENDING, beta);
            assert!(
                field > 0.1 || textbook.spectral_gap < 0.01,
                "h = {field}, beta = {beta}: {}",
                textbook.spectral_gap
            );
        }
    }

    #[test]
    fn gaps_are_the_known_ones() {
        let gap = |update| ring(0.0, 0.0).transitions(update).unwrap()[0].spectral_gap;
        assert!((gap(Update::Metropolis) - 0.125).abs() < 1e-9 && gap(Update::Gibbs) > 0.999);
        // A two-colour heat bath on a ring relaxes its magnetisation by tanh²(2βJ) a sweep.
        let found = ring(0.0, 0.5).transitions(Update::Gibbs).unwrap()[0].spectral_gap;
        assert!((found - (1.0 - 1f64.tanh().powi(2))).abs() < 1e-6, "{found}");
    }
}

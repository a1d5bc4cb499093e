//! Exact results. They share the list of bonds with the kernels, and nothing else.

mod glass;
mod ising;
mod jet;
mod kaufman;
mod potts;
mod ring;
mod xy;

use super::{Geometry, SpinModel, Spins};
use crate::chains::{Exact, Marginal};

/// One per temperature.
pub fn solve(model: &SpinModel) -> Vec<Exact> {
    let (grid, coupling) = (&model.grid, model.coupling());
    let each = |solve: &dyn Fn(f64) -> Exact| model.betas.iter().map(|&beta| solve(beta)).collect();
    let unknown = |reach: &str| each(&|_| Exact { method: reach.into(), ..Exact::default() });
    let is_square_torus = grid.geometry == Geometry::Square && grid.dimensions <= 2 && !grid.has_edges();
    match model.spins {
        Spins::Ising { .. } if grid.sites() <= ising::MAX_SITES => ising::solve(model),
        Spins::Ising { field, .. }
            if is_square_torus && grid.dimensions == 1 && (field == 0.0 || coupling > 0.0) =>
        {
            each(&|beta| ring::solve(model, beta))
        }
        Spins::Ising { field: 0.0, .. } if is_square_torus && (coupling > 0.0 || model.is_staggered()) => {
            each(&|beta| kaufman::solve([grid.sides[0], grid.sides[1]], coupling.abs(), beta))
        }
        Spins::Ising { .. } => unknown(
            "it needs at most 24 sites, a ring, or a periodic square lattice without field or frustration",
        ),
        Spins::SpinGlass { disorder, .. } if glass::is_within_reach(model, disorder) => {
            glass::solve(model, disorder)
        }
        Spins::SpinGlass { .. } => {
            unknown("it needs at most 20 sites, and samples × temperatures × 2^sites at most 2^28")
        }
        Spins::Potts { q, .. } if f64::from(q).powf(grid.sites() as f64 - 1.0) <= potts::MAX_STATES => {
            potts::solve(model, q)
        }
        Spins::Potts { .. } => unknown("it needs q^(sites − 1) to be at most 2^24"),
        Spins::Xy { .. } => xy::solve(model)
            .unwrap_or_else(|| unknown("it needs a chain or ring, or 2x2 sites, with beta × |J| at most 50")),
    }
}

/// States of some kind `L`, each with its probability.
struct Ensemble<L>(Vec<(f64, L)>);

impl<L> Ensemble<L> {
    /// From each level's number of states and total energy.
    fn new(levels: impl Iterator<Item = (f64, f64, L)>, beta: f64) -> Self {
        let levels: Vec<_> = levels.filter(|(states, ..)| *states > 0.0).collect();
        let lowest = levels.iter().map(|(_, energy, _)| *energy).fold(f64::INFINITY, f64::min);
        let weight = |states: f64, energy: f64| states * (-beta * (energy - lowest)).exp();
        let partition: f64 = levels.iter().map(|&(states, energy, _)| weight(states, energy)).sum();
        Self(
            levels
                .into_iter()
                .map(|(states, energy, level)| (weight(states, energy) / partition, level))
                .collect(),
        )
    }

    fn mean(&self, value: impl Fn(&L) -> f64) -> f64 {
        self.0.iter().map(|(probability, level)| probability * value(level)).sum()
    }

    fn variance(&self, value: impl Fn(&L) -> f64) -> f64 {
        let mean = self.mean(&value);
        self.mean(|level| (value(level) - mean).powi(2))
    }

    fn binder(&self, value: impl Fn(&L) -> f64) -> f64 {
        1.0 - self.mean(|level| value(level).powi(4))
            / (3.0 * self.mean(|level| value(level).powi(2)).powi(2))
    }

    /// Adds a quantity's mean and distribution.
    fn describe(&self, exact: &mut Exact, name: &str, value: impl Fn(&L) -> f64) {
        let mut points: Vec<(f64, f64)> =
            self.0.iter().map(|(probability, level)| (value(level), *probability)).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        exact.means.insert(name.into(), self.mean(value));
        exact.marginals.insert(name.into(), Marginal::discrete(points));
    }
}

impl Exact {
    fn by(method: &str) -> Self {
        Self { method: method.into(), ..Self::default() }
    }

    fn with_means<const N: usize>(mut self, means: [(&str, f64); N]) -> Self {
        self.means.extend(means.map(|(name, mean)| (name.to_owned(), mean)));
        self
    }
}

/// The second-moment length, from the mean square of an order parameter and the power of its longest wave.
fn correlation_length(model: &SpinModel, square: f64, wave_power: f64) -> f64 {
    ((square / wave_power - 1.0).max(0.0) / model.grid.wave_number_squared()).sqrt()
}

/// Each site's e^{ikx}, for the longest wave. A lattice of one cell has none.
fn waves(model: &SpinModel) -> Vec<(f64, f64)> {
    let grid = &model.grid;
    let wave = |site: usize| {
        if grid.sides[0] > grid.basis() {
            (std::f64::consts::TAU * grid.turns(grid.site(site)[0])).sin_cos()
        } else {
            (0.0, 0.0)
        }
    };
    (0..grid.sites()).map(wave).collect()
}

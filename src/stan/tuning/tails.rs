//! Adds components far out in the tails that the proposal covers too thinly.
//!
//! A chain rarely jumps to such a tail, and then stays long. A short run would miss its mass, with too small an
//! error bar. The pilot has few draws there, so each tail is followed by importance sampling, a level at a time.

use super::proposal::{Component, Proposal};
use nalgebra::{DMatrix, DVector};
use rand_pcg::Pcg32;
use rayon::prelude::*;

/// The first level lies beyond this share of the pilot's draws, and each next one beyond this share of the last.
const FIRST_SHARE: f64 = 0.96;
const NEXT_SHARE: f64 = 0.85;
const LEVELS: usize = 4;
const MAX_SCALES: usize = 3;
/// A level gets a component of this weight if the posterior exceeds the proposal there by this much more than is usual.
const WEIGHT: f64 = 0.02;
const MAX_LOG_SHORTFALL: f64 = 1.0;
const POINTS_PER_DIMENSION: usize = 80;

/// The points whose coordinate, times the sign, is past the edge.
#[derive(Clone, Copy)]
struct Tail {
    coordinate: usize,
    sign: f64,
    edge: f64,
}

impl Tail {
    /// That beyond a share of some weighted points.
    fn beyond(self, share: f64, points: &DMatrix<f64>, weights: &DVector<f64>) -> Self {
        let mut sorted = Vec::from_iter(
            points.row(self.coordinate).iter().map(|x| self.sign * x).zip(weights.iter().copied()),
        );
        sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut left = share * weights.sum();
        let edge = sorted.into_iter().find(|(_, weight)| {
            left -= weight;
            left <= 0.0
        });
        Self { edge: edge.map_or(f64::INFINITY, |(edge, _)| edge), ..self }
    }

    /// 1 for each point in it, and otherwise 0.
    fn holds(&self, points: &DMatrix<f64>) -> DVector<f64> {
        points.row(self.coordinate).transpose().map(|x| f64::from(self.sign * x > self.edge))
    }
}

/// Importance weights, with the largest cut back (Ionides 2008), and summing to their effective number.
fn weights(log_ratios: DVector<f64>, is_held: &DVector<f64>) -> DVector<f64> {
    let logs =
        log_ratios.zip_map(is_held, |log, held| if held > 0.0 && log.is_finite() { log } else { -1e300 });
    let peak = logs.max().max(-1e299);
    let raw = logs.map(|log| (log - peak).exp());
    let most = raw.sum() / (raw.len() as f64).sqrt();
    let cut = raw.map(|weight| weight.min(most));
    &cut * (cut.sum() / cut.norm_squared().max(1e-300))
}

fn mean(values: &DVector<f64>, weights: &DVector<f64>) -> f64 {
    values.zip_map(weights, |value, weight| if weight > 0.0 { value * weight } else { 0.0 }).sum()
        / weights.sum()
}

/// The first levels of the coordinates that act as scales, as in a funnel: the draws in one of their tails take
/// far more room than those in the other.
fn first_levels(draws: &DMatrix<f64>, whole: &Component) -> Vec<(Tail, Component)> {
    let all = DVector::repeat(draws.ncols(), 1.0);
    let level = |coordinate: usize, sign: f64| {
        let tail = Tail { coordinate, sign, edge: 0.0 }.beyond(FIRST_SHARE, draws, &all);
        let is_held = tail.holds(draws);
        let held =
            draws.select_columns(&Vec::from_iter((0..draws.ncols()).filter(|&draw| is_held[draw] > 0.0)));
        (tail, whole.fitted_to(&held, &DVector::repeat(held.ncols(), 1.0), WEIGHT))
    };
    let gap = |[upper, lower]: &[(Tail, Component); 2]| (upper.1.log_volume() - lower.1.log_volume()).abs();
    let mut pairs: Vec<_> = (0..draws.nrows())
        .into_par_iter()
        .map(|coordinate| [1.0, -1.0].map(|sign| level(coordinate, sign)))
        .collect();
    pairs.sort_by(|a, b| gap(b).total_cmp(&gap(a)));
    let least = gap(&pairs[0]) / 2.0;
    pairs.into_iter().take(MAX_SCALES).filter(|pair| gap(pair) >= least).flatten().collect()
}

/// `draws` are the pilot's, with their log densities, and `posterior` gives those of other points.
pub fn covered(
    mut proposal: Proposal,
    (draws, log_densities): (&DMatrix<f64>, &[f64]),
    posterior: impl Fn(&DMatrix<f64>) -> DVector<f64>,
    rng: &mut Pcg32,
) -> Proposal {
    let usual = (DVector::from_column_slice(log_densities) - proposal.log_densities(draws)).mean();
    let whole = proposal.heaviest().fitted_to(draws, &DVector::repeat(draws.ncols(), 1.0), 1.0);
    for (mut tail, mut component) in first_levels(draws, &whole) {
        for _ in 0..LEVELS {
            let mut refit = || {
                let points = proposal.points_of(&component, POINTS_PER_DIMENSION * draws.nrows(), rng);
                let densities = posterior(&points);
                let weights =
                    weights(&densities - proposal.log_shares(&component, &points), &tail.holds(&points));
                component = component.fitted_to(&points, &weights, WEIGHT);
                (points, densities, weights)
            };
            refit();
            let (points, densities, weights) = refit();
            if mean(&(densities - proposal.log_densities(&points)), &weights) > usual + MAX_LOG_SHORTFALL {
                proposal = proposal.with(component.clone());
            }
            tail = tail.beyond(NEXT_SHARE, &points, &weights);
            component = component.fitted_to(&points, &weights.component_mul(&tail.holds(&points)), WEIGHT);
        }
    }
    proposal
}

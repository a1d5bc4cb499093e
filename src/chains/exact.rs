//! A model's exact answer.

use indexmap::IndexMap;
use std::sync::Arc;

/// The exact distribution of one quantity.
pub struct Marginal {
    pub sd: f64,
    pub cdf: Box<dyn Fn(f64) -> f64 + Send + Sync>,
}

/// Exact results, under the names that a run gives its estimates.
#[derive(Default)]
pub struct Exact {
    /// How they were found, and what is out of reach.
    pub method: String,
    pub means: IndexMap<String, f64>,
    pub marginals: IndexMap<String, Marginal>,
    /// The mean product along each edge of a graph.
    pub edges: Vec<f64>,
}

impl Marginal {
    /// The distribution with these values and probabilities, the values ascending.
    pub fn discrete(points: Vec<(f64, f64)>) -> Self {
        Self::of_levels(points.into(), |&point| point)
    }

    /// The same, for ascending levels that `point` turns into a value and its probability.
    pub(crate) fn of_levels(
        levels: Arc<[(f64, f64)]>,
        point: impl Fn(&(f64, f64)) -> (f64, f64) + Send + Sync + 'static,
    ) -> Self {
        let mean: f64 = levels.iter().map(&point).map(|(value, p)| value * p).sum();
        let variance: f64 = levels.iter().map(&point).map(|(value, p)| (value - mean).powi(2) * p).sum();
        let cdf = move |x: f64| {
            levels.iter().map(&point).take_while(|(value, _)| *value <= x).fold(0.0, |sum, (_, p)| sum + p)
        };
        Self { sd: variance.max(0.0).sqrt(), cdf: Box::new(cdf) }
    }
}

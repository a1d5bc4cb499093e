//! A mixture's moments and marginal distributions, straight from its parameters.

use super::{Mixture, weight_name};
use crate::chains::{Exact, Marginal};
use statrs::distribution::{ContinuousCDF, Normal};

pub fn solve(mixture: &Mixture) -> Exact {
    let mut exact = Exact { method: "closed form".into(), ..Exact::default() };
    for coordinate in 0..mixture.dimensions() {
        let terms: Vec<[f64; 3]> =
            mixture.components.iter().map(|c| [c.weight, c.mean[coordinate], c.sd(coordinate)]).collect();
        let mean: f64 = terms.iter().map(|[weight, mean, _]| weight * mean).sum();
        let variance: f64 =
            terms.iter().map(|[weight, own, sd]| weight * (sd * sd + (own - mean).powi(2))).sum();
        let cdf = move |x: f64| {
            terms.iter().map(|[weight, mean, sd]| weight * Normal::standard().cdf((x - mean) / sd)).sum()
        };
        let name = mixture.coordinate_name(coordinate);
        exact.means.insert(name.clone(), mean);
        exact.marginals.insert(name, Marginal { sd: variance.sqrt(), cdf: Box::new(cdf) });
    }
    exact
        .means
        .extend(mixture.components.iter().enumerate().map(|(index, c)| (weight_name(index), c.weight)));
    exact
}

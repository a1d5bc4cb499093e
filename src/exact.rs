//! A model's exact answer, in the shape of a run's results.

use crate::chains::{Binning, Exact, Model};
use crate::error::require;
use crate::run::edge_labels;
use crate::{Edges, Result, Run, Settings, Transition};
use indexmap::IndexMap;
use serde::Serialize;

#[derive(Debug, Clone, Serialize)]
pub struct ExactReport {
    pub version: &'static str,
    pub model: serde_json::Value,
    /// How the answer was found, and what is out of reach.
    pub method: String,
    /// One per temperature.
    pub results: Vec<ExactOutcome>,
}

#[derive(Debug, Clone, Serialize)]
pub struct ExactOutcome {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub beta: Option<f64>,
    pub estimates: IndexMap<String, ExactMean>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edges: Option<Edges>,
    pub distributions: IndexMap<String, Distribution>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transition: Option<Transition>,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct ExactMean {
    pub mean: f64,
}

/// A quantity's standard deviation, and its cumulative distribution at some edges.
#[derive(Debug, Clone, Serialize)]
pub struct Distribution {
    pub sd: f64,
    pub edges: Vec<f64>,
    pub cdf: Vec<f64>,
}

impl Distribution {
    /// The probability below the edges, of each bin, and above the edges.
    pub fn cell_shares(&self) -> Vec<f64> {
        [&[0.0], &self.cdf[..], &[1.0]].concat().windows(2).map(|pair| (pair[1] - pair[0]).max(0.0)).collect()
    }
}

/// The exact answer, with distributions tabulated as `settings.bins` and `settings.range` say.
pub fn exact(model: &dyn Model, settings: &Settings) -> Result<ExactReport> {
    settings.validate(model)?;
    let exact = model.exact();
    require!(!exact[0].means.is_empty(), "this model has no exact answer within reach: {}", exact[0].method);
    let edges = |result: usize, name: &str| {
        let (exact, observables) = (&exact[result], model.observables(result));
        let quantity = observables.quantities.iter().find(|quantity| quantity.name == name)?;
        let binning = match settings.range.or(quantity.range) {
            Some(range) => Binning::over(quantity, range, settings.bins),
            None => Binning::around(quantity, exact.means[name], exact.marginals[name].sd, settings.bins),
        };
        Some(binning.edges())
    };
    Ok(ExactReport::at_edges(model, &exact, edges))
}

impl ExactReport {
    /// Adds those of [`crate::Boltzmann::transitions`].
    pub fn with_transitions(mut self, transitions: Vec<Transition>) -> Self {
        self.results
            .iter_mut()
            .zip(transitions)
            .for_each(|(outcome, transition)| outcome.transition = Some(transition));
        self
    }

    /// The exact answer over the histograms of a run.
    pub(crate) fn beside(model: &dyn Model, run: &Run) -> Self {
        Self::at_edges(model, &model.exact(), |result, name| {
            run.results[result].histograms.get(name).map(|histogram| histogram.edges.clone())
        })
    }

    fn at_edges(model: &dyn Model, exact: &[Exact], edges: impl Fn(usize, &str) -> Option<Vec<f64>>) -> Self {
        let outcome = |(result, exact): (usize, &Exact)| {
            let distributions = exact.marginals.iter().filter_map(|(name, marginal)| {
                let edges = edges(result, name)?;
                let cdf = edges.iter().map(|&edge| (marginal.cdf)(edge).clamp(0.0, 1.0)).collect();
                Some((name.clone(), Distribution { sd: marginal.sd, edges, cdf }))
            });
            ExactOutcome {
                beta: model.betas().get(result).copied(),
                estimates: exact
                    .means
                    .iter()
                    .map(|(name, &mean)| (name.clone(), ExactMean { mean }))
                    .collect(),
                edges: model.observables(result).moments.filter(|_| !exact.means.is_empty()).map(|moments| {
                    Edges { labels: edge_labels(&moments), mean: exact.edges.clone(), mcse: Vec::new() }
                }),
                distributions: distributions.collect(),
                transition: None,
            }
        };
        Self {
            version: env!("CARGO_PKG_VERSION"),
            model: model.to_json(),
            method: exact[0].method.clone(),
            results: exact.iter().enumerate().map(outcome).collect(),
        }
    }
}

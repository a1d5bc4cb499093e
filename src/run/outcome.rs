//! What a run found at one temperature.

use super::moments::Counted;
use super::summary::Summary;
use super::window::Window;
use crate::chains::{Moments, Observables, Picture};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const PREVIEW_CHAINS: usize = 4;
const PREVIEW_POINTS: usize = 256;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub beta: Option<f64>,
    pub acceptance: f64,
    pub converged: bool,
    /// Why the result can be trusted, or why not and what to try.
    pub reason: String,
    /// The disorder samples that did not equilibrate, counted from 0. The estimates include them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unequilibrated: Option<Vec<usize>>,
    pub estimates: IndexMap<String, Estimate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edges: Option<Edges>,
    pub histograms: IndexMap<String, Histogram>,
}

/// The mean of xᵢxⱼ on each edge of a graph.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Edges {
    pub labels: Vec<[Arc<str>; 2]>,
    pub mean: Vec<f64>,
    /// There are none in an exact answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mcse: Vec<f64>,
}

impl Edges {
    pub(crate) fn name(&self, edge: usize) -> String {
        format!("x[{}]*x[{}]", self.labels[edge][0], self.labels[edge][1])
    }
}

pub(crate) fn edge_labels(moments: &Moments) -> Vec<[Arc<str>; 2]> {
    let labels: Vec<Arc<str>> = moments.labels.iter().map(Arc::from).collect();
    moments.edges.iter().map(|edge| edge.map(|unit| labels[unit as usize].clone())).collect()
}

pub(super) fn edges(counted: &Counted) -> Edges {
    let means = (counted.moments.labels.len()..counted.len()).map(|item| counted.mean(item));
    let (mean, mcse) = means.map(|mean| (mean.value, mean.error)).unzip();
    Edges { labels: edge_labels(&counted.moments), mean, mcse }
}

/// A mean and its Monte Carlo standard error. An undefined value is NaN, and `null` in JSON.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub mean: f64,
    /// With disorder, it includes the scatter between samples.
    pub mcse: f64,
    /// With disorder: the error of the mean over these very samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thermal_mcse: Option<f64>,
    /// This and the rest are `None` for a derived quantity, such as the specific heat.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sd: Option<f64>,
    /// The 5%, 50% and 95% quantiles of a Stan program's quantity, from the traced chains.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub q5: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub q50: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub q95: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ess: Option<f64>,
    /// A graph's units have none either: they are counted by group of chains.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rhat: Option<f64>,
}

impl Estimate {
    pub(crate) fn fields(&self) -> impl Iterator<Item = (&'static str, f64)> + use<> {
        let fields = [
            ("mean", Some(self.mean)),
            ("mcse", Some(self.mcse)),
            ("thermal_mcse", self.thermal_mcse),
            ("sd", self.sd),
            ("q5", self.q5),
            ("q50", self.q50),
            ("q95", self.q95),
            ("ess", self.ess),
            ("rhat", self.rhat),
        ];
        fields.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    pub edges: Vec<f64>,
    pub counts: Vec<u64>,
    pub below: u64,
    pub above: u64,
}

impl Histogram {
    /// The share of the draws below the edges, in each bin, and above the edges.
    pub fn cell_shares(&self) -> Vec<f64> {
        let cells = [&[self.below], &self.counts[..], &[self.above]].concat();
        let total = cells.iter().sum::<u64>() as f64;
        cells.into_iter().map(|count| count as f64 / total).collect()
    }
}

/// What is too bulky for a run's JSON.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Detail {
    /// By quantity: a few chains' draws, `stride` draws apart.
    pub traces: IndexMap<String, Vec<Vec<f64>>>,
    pub stride: u64,
    pub picture: Option<Picture>,
    /// With disorder: by quantity, each sample's thermal mean; and its `ess` per chain.
    pub samples: IndexMap<String, Vec<f64>>,
}

pub(super) fn detail(observables: &Observables, window: &Window, summary: &Summary) -> Detail {
    let skip = window.trace.chains(0).map_or(1, |chains| chains[0].len().div_ceil(PREVIEW_POINTS));
    let traces = observables.with_histograms().iter().enumerate().filter_map(|(index, quantity)| {
        let values = |chain: &Vec<f64>| {
            chain.iter().step_by(skip).map(|y| quantity.offset + quantity.scale * y).collect()
        };
        Some((
            quantity.name.clone(),
            window.trace.chains(index)?.iter().take(PREVIEW_CHAINS).map(values).collect(),
        ))
    });
    let samples = summary.disorder.iter().flat_map(|disorder| {
        let means =
            observables.quantities.iter().map(|quantity| quantity.name.clone()).zip(disorder.means.clone());
        means.chain([("ess".into(), disorder.ess.clone())])
    });
    Detail {
        traces: traces.collect(),
        stride: window.trace.stride() * skip as u64,
        picture: None,
        samples: samples.collect(),
    }
}

pub(super) fn estimates(
    observables: &Observables,
    window: &Window,
    summary: &Summary,
) -> IndexMap<String, Estimate> {
    let names = observables.quantities.iter().map(|quantity| quantity.name.as_str());
    let names = names
        .chain(observables.derived.iter().map(|derived| derived.name))
        .chain(summary.log_z.map(|_| "log_z"));
    let estimate = |(index, (name, mean)): (usize, (&str, crate::stats::Mean))| {
        let thermal_mcse = summary.disorder.as_ref().map(|disorder| disorder.thermal[index].error);
        let found = summary.quantities.get(index);
        let (sd, ess, rhat) =
            (found.map(|found| found.sd), found.map(|found| found.ess), found.map(|found| found.rhat));
        let quantiles =
            observables.quantities.get(index).filter(|_| observables.has_quantiles).and_then(|quantity| {
                Some(
                    window
                        .trace
                        .quantiles(index, [0.05, 0.5, 0.95])?
                        .map(|y| quantity.offset + quantity.scale * y),
                )
            });
        let [q5, q50, q95] = quantiles.map_or([None; 3], |quantiles| quantiles.map(Some));
        (
            name.into(),
            Estimate { mean: mean.value, mcse: mean.error, thermal_mcse, sd, q5, q50, q95, ess, rhat },
        )
    };
    let of_units = summary.counted.iter().flat_map(|counted| {
        (0..counted.moments.labels.len()).map(|unit| {
            let (mean, sd, ess) = (counted.mean(unit), Some(counted.sd(unit)), Some(counted.ess(unit)));
            (
                counted.moments.name(unit),
                Estimate { mean: mean.value, mcse: mean.error, sd, ess, ..Estimate::default() },
            )
        })
    });
    names.zip(summary.means()).enumerate().map(estimate).chain(of_units).collect()
}

pub(super) fn histograms(observables: &Observables, window: &Window) -> IndexMap<String, Histogram> {
    let histogram = |index: usize| {
        let (binning, cells) = (window.binnings[index], window.total_counts(index));
        Histogram {
            edges: binning.edges(),
            counts: cells[1..=binning.bins].to_vec(),
            below: cells[0],
            above: cells[binning.bins + 1],
        }
    };
    let quantities = observables.with_histograms().iter().enumerate();
    quantities.map(|(index, quantity)| (quantity.name.clone(), histogram(index))).collect()
}

//! What a run reports. These types serialise to the command's JSON.

use super::summary::Summary;
use super::window::Window;
use crate::chains::{Observables, Update};
use crate::gpu::DeviceInfo;
use indexmap::IndexMap;
use serde::Serialize;

#[derive(Debug, Clone, Serialize)]
pub struct Run {
    pub version: &'static str,
    pub model: serde_json::Value,
    pub device: DeviceInfo,
    /// Why an automatic choice of device fell on the CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_note: Option<String>,
    pub seed: u64,
    pub update: Update,
    /// The half-width of a random-walk step, in units of a typical component's sd.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<f64>,
    pub chains: usize,
    pub warmup: u64,
    pub draws: u64,
    pub thin: u64,
    /// Attempted flips or proposals, warm-up included.
    pub updates: u64,
    /// The wall time of those updates and their measurements.
    pub seconds: f64,
    pub converged: bool,
    pub ending: Ending,
    /// One per temperature.
    pub results: Vec<Outcome>,
}

/// What ended a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Finished,
    TimeLimit,
    Interrupted,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Outcome {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub beta: Option<f64>,
    pub acceptance: f64,
    pub converged: bool,
    /// Why the result can be trusted, or why not and what to try.
    pub reason: String,
    pub estimates: IndexMap<String, Estimate>,
    pub histograms: IndexMap<String, Histogram>,
}

/// A mean and its Monte Carlo standard error. An undefined value is NaN, and `null` in JSON.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    pub mean: f64,
    pub mcse: f64,
    /// This and the rest are `None` for a derived quantity, such as the specific heat.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ess: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rhat: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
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

pub(super) fn estimates(observables: &Observables, summary: &Summary) -> IndexMap<String, Estimate> {
    let measured = observables.quantities.iter().zip(&summary.quantities).map(|(quantity, found)| {
        let (sd, ess, rhat) = (Some(found.sd), Some(found.ess), Some(found.rhat));
        (quantity.name.clone(), Estimate { mean: found.mean.value, mcse: found.mean.error, sd, ess, rhat })
    });
    let derived = observables.derived.iter().zip(&summary.derived);
    let derived = derived.map(|(derived, mean)| {
        (
            derived.name.into(),
            Estimate { mean: mean.value, mcse: mean.error, sd: None, ess: None, rhat: None },
        )
    });
    measured.chain(derived).collect()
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
    observables
        .with_histograms()
        .iter()
        .enumerate()
        .map(|(index, quantity)| (quantity.name.clone(), histogram(index)))
        .collect()
}

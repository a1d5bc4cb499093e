//! What a run reports. These types serialise to the command's JSON.

use super::rule::Rule;
use super::settings::Shard;
use super::state::State;
use super::summary::Summary;
use super::verdict;
use super::window::Window;
use crate::chains::{Observables, Update};
use crate::gpu::DeviceInfo;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub version: String,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// In a shard, only its own.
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
    #[serde(skip)]
    pub preview: Preview,
}

/// A glimpse of the chains, for plots.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Preview {
    /// By quantity: a few chains' draws, `stride` draws apart.
    pub traces: IndexMap<String, Vec<Vec<f64>>>,
    pub stride: u64,
    pub picture: Option<Picture>,
}

/// A corner of the first chain's lattice.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Picture {
    pub shape: [usize; 2],
    pub spins: Vec<i8>,
}

const PREVIEW_CHAINS: usize = 4;
const PREVIEW_POINTS: usize = 256;

impl Run {
    pub(crate) fn new(
        rule: &Rule,
        state: &State,
        summary: &Summary,
        ending: Ending,
        device: DeviceInfo,
    ) -> Self {
        let (plan, window) = (&rule.plan, &state.window);
        let attempts = |steps: u64| steps.saturating_mul(rule.scale.updates_per_step * plan.own.len() as u64);
        let problem = verdict::problem(rule, state, summary);
        let outcome = Outcome {
            beta: rule.model.beta(),
            acceptance: window.accepted as f64 / attempts(window.counted_steps) as f64,
            converged: problem.is_none(),
            reason: verdict::reason(rule, problem.as_ref(), summary, ending),
            estimates: estimates(&rule.observables, summary),
            histograms: histograms(&rule.observables, window),
        };
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            model: rule.model.to_json(),
            device,
            device_note: None,
            seed: plan.seed,
            update: plan.tuning.update,
            step: plan.tuning.step,
            shard: rule.settings.shard,
            chains: plan.own.len(),
            warmup: state.window_start,
            draws: state.draws(),
            thin: state.thin,
            updates: attempts(state.steps),
            seconds: state.seconds,
            converged: outcome.converged,
            ending,
            results: vec![outcome],
            preview: preview(&rule.observables, window),
        }
    }
}

fn preview(observables: &Observables, window: &Window) -> Preview {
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
    Preview { traces: traces.collect(), stride: window.trace.stride() * skip as u64, picture: None }
}

/// What ended a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Finished,
    TimeLimit,
    Interrupted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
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

impl Estimate {
    pub(crate) const FIELDS: [&str; 5] = ["mean", "mcse", "sd", "ess", "rhat"];

    pub(crate) fn fields(&self) -> [Option<f64>; 5] {
        [Some(self.mean), Some(self.mcse), self.sd, self.ess, self.rhat]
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

fn estimates(observables: &Observables, summary: &Summary) -> IndexMap<String, Estimate> {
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

fn histograms(observables: &Observables, window: &Window) -> IndexMap<String, Histogram> {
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

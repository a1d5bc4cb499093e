//! What a run reports. These types serialise to the command's JSON.

use super::outcome::{self, Detail, Outcome};
use super::rule::Rule;
use super::settings::Shard;
use super::state::State;
use super::summary::Summary;
use super::verdict;
use crate::chains::Update;
use crate::gpu::DeviceInfo;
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
    /// The disorder samples. In a shard, only its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<usize>,
    /// Per temperature and disorder sample. In a shard, only its own.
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tempering: Option<Tempering>,
    /// One per temperature, as are the details.
    pub results: Vec<Outcome>,
    #[serde(skip)]
    pub details: Vec<Detail>,
}

/// How a tempering ladder did after warm-up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tempering {
    /// Every rung, from hot to cold.
    pub betas: Vec<f64>,
    /// Between each rung and the next.
    pub swap_rates: Vec<f64>,
    /// Journeys from the hottest rung to the coldest and back, in all chains together.
    pub round_trips: u64,
}

impl Run {
    pub(crate) fn new(
        rule: &Rule,
        state: &State,
        summaries: &[Summary],
        ending: Ending,
        device: DeviceInfo,
    ) -> Self {
        let plan = &rule.plan;
        let step_updates = rule.scale.updates_per_step * plan.own.len() as u64;
        let at_temperature = |(result, summary): (usize, &Summary)| {
            let (observables, window) = (&rule.observables[result], &state.windows[result]);
            let problem = verdict::problem(rule, state, result, summary)
                .or_else(|| verdict::other_problem(rule, state, result, summary));
            let first_sample = plan.own.start / rule.sample_chains().unwrap_or(1);
            let outcome = Outcome {
                beta: rule.model.betas().get(result).copied(),
                acceptance: window.accepted as f64
                    / (window.counted_steps as f64 * (step_updates / rule.scale.rungs as u64) as f64),
                converged: problem.is_none(),
                reason: verdict::reason(rule, problem.as_ref(), summary, ending),
                unequilibrated: summary
                    .disorder
                    .as_ref()
                    .map(|disorder| disorder.unequilibrated().map(|sample| first_sample + sample).collect()),
                estimates: outcome::estimates(observables, window, summary),
                edges: summary.counted.as_ref().map(outcome::edges),
                histograms: outcome::histograms(observables, window),
            };
            (outcome, outcome::detail(observables, window, summary))
        };
        let (results, details): (Vec<_>, _) = summaries.iter().enumerate().map(at_temperature).unzip();
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            model: rule.model.to_json(),
            device,
            device_note: None,
            seed: plan.seed,
            update: plan.tuning.update,
            step: plan.tuning.step,
            shard: rule.settings.shard,
            samples: rule.sample_chains().map(|chains| plan.own.len() / chains),
            chains: rule.sample_chains().unwrap_or(plan.own.len()),
            warmup: state.window_start,
            draws: state.draws(),
            thin: state.thin,
            updates: state.steps.saturating_mul(step_updates),
            seconds: state.seconds,
            converged: results.iter().all(|outcome| outcome.converged),
            ending,
            tempering: (plan.tuning.update == Update::Tempering).then(|| tempering(rule, state)),
            results,
            details,
        }
    }

    /// It has converged, or is a finished shard, which is judged only once it is merged.
    pub fn is_trusted(&self) -> bool {
        self.converged || (self.ending == Ending::Finished && self.shard.is_some_and(|shard| shard.count > 1))
    }

    /// A copy without what is bulky, and with this in place of the model.
    pub(crate) fn outline(&self, model: serde_json::Value) -> Self {
        let outline = |outcome: &Outcome| Outcome {
            reason: outcome.reason.clone(),
            unequilibrated: outcome.unequilibrated.clone(),
            estimates: Default::default(),
            edges: None,
            histograms: Default::default(),
            ..*outcome
        };
        Self {
            version: self.version.clone(),
            model,
            device: self.device.clone(),
            device_note: self.device_note.clone(),
            tempering: self.tempering.clone(),
            results: self.results.iter().map(outline).collect(),
            details: Vec::new(),
            ..*self
        }
    }
}

fn tempering(rule: &Rule, state: &State) -> Tempering {
    let mut betas = [rule.model.betas(), &rule.plan.tuning.extra_betas].concat();
    betas.sort_by(f64::total_cmp);
    let pairs = state.swaps.accepted.iter().zip(&state.swaps.attempted);
    let swap_rates = pairs.map(|(&accepted, &attempted)| accepted as f64 / attempted as f64).collect();
    Tempering { betas, swap_rates, round_trips: state.swaps.round_trips }
}

/// What ended a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Finished,
    TimeLimit,
    Interrupted,
}

//! The stop rule: how long to warm up and how long to sample.
//!
//! Every decision is taken at a step that follows from the plan and the draws, never from the clock.

use super::disorder;
use super::moments::Counted;
use super::settings::{ESS_PER_CHAIN, LEAST_DRAWS, Settings, block_steps};
use super::state::{Stage, State};
use super::summary::Summary;
use super::verdict::{self, ESS_PER_BATCH, Problem};
use super::window::Window;
use crate::chains::{Binning, Model, Observables, Plan, Scale, Update};
use crate::stats::{Census, MIN_UNITS, Pace};
use rayon::prelude::*;

/// The draws of the first window of an automatic warm-up. Each further one is twice as long.
const FIRST_WINDOW: u64 = 32;
/// Effective draws per unit in the window that ends warm-up, which is about half of all warm-up.
const SETTLED_ESS: f64 = 8.0;
/// The share of the model's patience that warm-up may use.
const WARMUP_PATIENCE: u64 = 8;

/// Thinning allows for no slower chains than this, or it would only lose precision in the fast quantities.
const THINNED_STEPS: f64 = 160.0;

/// What stays fixed through a run.
pub struct Rule<'a> {
    pub model: &'a dyn Model,
    /// One per temperature.
    pub observables: Vec<Observables>,
    pub scale: Scale,
    pub settings: Settings,
    pub plan: Plan,
}

impl<'a> Rule<'a> {
    pub fn new(model: &'a dyn Model, settings: Settings, plan: Plan) -> Self {
        let observables =
            (0..model.results()).map(|result| model.tuned_observables(result, &plan.tuning)).collect();
        Self { model, observables, scale: model.tuned_scale(&plan.tuning), settings, plan }
    }

    /// The chains of each disorder sample.
    pub fn sample_chains(&self) -> Option<usize> {
        self.scale.samples.map(|samples| self.plan.chains / samples)
    }

    pub fn no_binnings(&self) -> Vec<Vec<Binning>> {
        self.observables.iter().map(Observables::no_binnings).collect()
    }

    fn windows(&self, binnings: Vec<Vec<Binning>>, goal: u64, thin: u64) -> Vec<Window> {
        let window = |(observables, binnings)| {
            Window::new(
                &self.plan,
                self.scale.samples.is_some(),
                observables,
                binnings,
                goal,
                self.block_draws(thin),
            )
        };
        self.observables.iter().zip(binnings).map(window).collect()
    }

    pub fn block_steps(&self) -> u64 {
        block_steps(&self.scale, self.plan.chains)
    }

    pub fn block_draws(&self, thin: u64) -> u64 {
        (self.block_steps() / thin).clamp(1, self.plan.block_draws)
    }

    /// Idle chains keep up through warm-up, and in a tempered run, where they would go on swapping.
    pub fn pace(&self, state: &State) -> Pace {
        let has_idle = self.observables[0].moments.is_some() && self.plan.tuning.update != Update::Tempering;
        if has_idle && state.stage != Stage::Observing { Pace::beside(self.plan.chains) } else { Pace::FULL }
    }

    /// Batches of few chains take as many more steps to fill as there are batches per chain.
    fn patience(&self) -> u64 {
        let steps = self.scale.patience.max(1024 * self.settings.thin.unwrap_or(1));
        steps.saturating_mul(MIN_UNITS.div_ceil(self.plan.chains) as u64)
    }

    pub fn first_state(&self) -> State {
        let thin = self.settings.thin.unwrap_or(1);
        let warmup = self.settings.warmup.or((self.plan.tuning.update == Update::Direct).then_some(0));
        let (stage, goal, binnings) = match warmup {
            Some(_) => (Stage::Sampling, self.settings.least_draws(), self.plan.binnings.clone()),
            None => (Stage::Observing, FIRST_WINDOW, self.no_binnings()),
        };
        State {
            stage,
            steps: 0,
            thin,
            windows: self.windows(binnings, goal, thin),
            swaps: Default::default(),
            log_z: Vec::new(),
            window_start: warmup.unwrap_or(0),
            goal,
            gave_up: false,
            may_restart: self.settings.warmup.is_none(),
            seconds: 0.0,
        }
    }

    /// Starts a new window at the present step.
    pub fn begin(&self, state: &mut State, stage: Stage, goal: u64, binnings: Vec<Vec<Binning>>) {
        (state.windows, state.swaps) = (self.windows(binnings, goal, state.thin), Default::default());
        (state.stage, state.goal, state.window_start) = (stage, goal, state.steps);
    }

    /// The plan's edges, or else edges around what warm-up has seen.
    pub fn binnings(&self, seen: &[Summary]) -> Vec<Vec<Binning>> {
        if !self.plan.binnings.is_empty() {
            return self.plan.binnings.clone();
        }
        let around =
            |(result, observables)| Summary::binnings(seen.get(result), observables, self.settings.bins);
        self.observables.iter().enumerate().map(around).collect()
    }

    /// Decides what follows a full window of warm-up.
    pub fn after_observing(&self, state: &mut State) {
        let summaries = self.summaries(state);
        // Fewer chains than units are cut into twice as many batches as are needed.
        let is_batched = self.plan.chains < MIN_UNITS && self.scale.samples.is_none();
        let settled_ess = if is_batched { SETTLED_ESS / 2.0 } else { SETTLED_ESS };
        let is_settled = summaries.iter().zip(&self.observables).all(|(summary, observables)| {
            summary.draws_per_unit >= settled_ess * summary.draws_per_ess
                && summary.disagreement(observables, 0.01 / summaries.len() as f64).is_none()
        });
        let (steps_per_ess, next_steps) =
            (slowest(&summaries) * state.thin as f64, 2 * state.goal * state.thin);
        if self.settings.thin.is_none() && self.settings.draws.is_none() {
            state.thin = ((steps_per_ess.min(THINNED_STEPS) / self.scale.draws_per_ess) as u64).max(1);
        }
        if !is_settled && state.steps + next_steps <= self.patience() / WARMUP_PATIENCE {
            return self.begin(state, Stage::Observing, next_steps / state.thin, self.no_binnings());
        }
        state.gave_up = !is_settled;
        let needed = if is_settled {
            self.draws_needed(steps_per_ess / state.thin as f64, state.thin)
        } else {
            LEAST_DRAWS
        };
        self.begin(state, Stage::Sampling, self.settings.draws.unwrap_or(needed), self.binnings(&summaries));
    }

    /// Decides what follows a full window of draws, given their summaries.
    pub fn after_sampling(&self, state: &mut State, summaries: &[Summary]) {
        let goal = state.goal;
        let longer =
            self.draws_needed(slowest(summaries), state.thin).clamp(goal + goal.div_ceil(2), 8 * goal);
        let patience_left = if state.gave_up { 0 } else { self.patience().saturating_sub(state.steps) };
        let problems: Vec<_> = (0..)
            .zip(summaries)
            .map(|(result, summary)| verdict::problem(self, state, result, summary))
            .collect();
        let any = |is_kind: fn(&Problem) -> bool| patience_left > 0 && problems.iter().flatten().any(is_kind);
        let lacks_ess = |(problem, summary): (&Option<Problem>, &Summary)| {
            problem.is_none() && summary.ess < self.settings.target_ess(&self.scale)
        };
        if state.may_restart && any(|problem| !matches!(problem, Problem::TooShort(_))) {
            // What was sampled so far becomes warm-up.
            self.begin(state, Stage::Sampling, self.settings.draws.unwrap_or(longer), state.binnings());
        } else if self.settings.draws.is_some() {
            state.stage = Stage::Finished;
        } else if any(|problem| !matches!(problem, Problem::WarmupTooShort(_))) {
            state.goal = longer.min(goal + patience_left.div_ceil(state.thin));
        } else if problems.iter().zip(summaries).any(lacks_ess) {
            state.goal = longer;
        } else {
            state.stage = Stage::Finished;
        }
    }

    /// The draws per chain at which a run with this autocorrelation should pass every test.
    fn draws_needed(&self, draws_per_ess: f64, thin: u64) -> u64 {
        let chains = self.plan.chains as f64;
        let for_batches = 2.0 * ESS_PER_BATCH * MIN_UNITS as f64 / chains;
        let ess = (1.2 * self.settings.target_ess(&self.scale) / chains).max(ESS_PER_CHAIN).max(for_batches);
        ((ess * draws_per_ess) as u64).clamp(LEAST_DRAWS, Settings::MAX_STEPS / thin)
    }

    /// One per temperature.
    pub fn summaries(&self, state: &State) -> Vec<Summary> {
        let (sample_chains, is_warm) = (self.sample_chains(), state.stage != Stage::Observing);
        let rare_draws = self.scale.rare_steps as f64 / state.thin as f64;
        let summary = |(result, (observables, window)): (usize, (&Observables, &Window))| {
            if let Some(chains) = sample_chains {
                return disorder::summary(observables, &window.sums, chains);
            }
            let census = Census::new(&self.plan.own, self.plan.chains, window.sums.draws(), self.pace(state));
            let rounding = observables.rounding.log_probability;
            let counted = observables
                .moments
                .as_ref()
                .map(|moments| Counted::new(moments, &window.tallies, &census, rounding));
            let summary = Summary::new(observables, &window.sums, counted, rare_draws);
            let summary = Summary { log_z: state.log_z.get(result).map(|log_z| log_z.value), ..summary };
            if is_warm { summary.with_ranks(&window.trace) } else { summary }
        };
        self.observables.par_iter().zip(&state.windows).enumerate().map(summary).collect()
    }
}

/// The most draws per effective draw at any temperature.
fn slowest(summaries: &[Summary]) -> f64 {
    summaries.iter().map(|summary| summary.draws_per_ess).fold(0.0, f64::max)
}

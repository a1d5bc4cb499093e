//! The stop rule: how long to warm up and how long to sample.
//!
//! Every decision is taken at a step that follows from the plan and the draws, never from the clock.

use super::settings::{ESS_PER_CHAIN, LEAST_DRAWS, Settings, block_steps};
use super::state::{Stage, State};
use super::summary::Summary;
use super::verdict::{self, ESS_PER_BATCH, Problem};
use super::window::Window;
use crate::chains::{Binning, Model, Observables, Plan, Scale, Update};
use crate::stats::MIN_UNITS;

/// The draws of the first window of an automatic warm-up. Each further one is twice as long.
const FIRST_WINDOW: u64 = 32;
/// Effective draws per unit in the window that ends warm-up, which is about half of all warm-up.
const SETTLED_ESS: f64 = 8.0;
/// The share of the model's patience that warm-up may use.
const WARMUP_PATIENCE: u64 = 8;

/// Measuring more often than this adds cost and no information.
const DRAWS_PER_ESS: f64 = 10.0;
/// Here measuring costs little, and rarer draws would only lose precision in the fast quantities.
const MAX_AUTOMATIC_THIN: u64 = 16;

/// What stays fixed through a run.
pub struct Rule<'a> {
    pub model: &'a dyn Model,
    pub observables: Observables,
    pub scale: Scale,
    pub settings: Settings,
    pub plan: Plan,
}

impl<'a> Rule<'a> {
    pub fn new(model: &'a dyn Model, settings: Settings, plan: Plan) -> Self {
        Self { model, observables: model.observables(), scale: model.scale(), settings, plan }
    }

    pub fn block_steps(&self) -> u64 {
        block_steps(&self.scale, self.plan.chains)
    }

    pub fn block_draws(&self, thin: u64) -> u64 {
        (self.block_steps() / thin).clamp(1, self.plan.block_draws)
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
            None => (Stage::Observing, FIRST_WINDOW, self.observables.no_binnings()),
        };
        State {
            stage,
            steps: 0,
            thin,
            window: Window::new(&self.plan, &self.observables, binnings, goal, self.block_draws(thin)),
            window_start: warmup.unwrap_or(0),
            goal,
            gave_up: false,
            may_restart: self.settings.warmup.is_none(),
            seconds: 0.0,
        }
    }

    /// Starts a new window at the present step.
    pub fn begin(&self, state: &mut State, stage: Stage, goal: u64, binnings: Vec<Binning>) {
        state.window =
            Window::new(&self.plan, &self.observables, binnings, goal, self.block_draws(state.thin));
        (state.stage, state.goal, state.window_start) = (stage, goal, state.steps);
    }

    /// The plan's edges, or else edges around what warm-up has seen.
    pub fn binnings(&self, seen: Option<&Summary>) -> Vec<Binning> {
        if self.plan.binnings.is_empty() {
            Summary::binnings(seen, &self.observables, self.settings.bins)
        } else {
            self.plan.binnings.clone()
        }
    }

    /// Decides what follows a full window of warm-up.
    pub fn after_observing(&self, state: &mut State) {
        let summary = Summary::new(&self.observables, &state.window.sums);
        let is_settled = summary.draws_per_unit >= SETTLED_ESS * summary.draws_per_ess
            && summary.disagreement(0.01).is_none();
        let (steps_per_ess, next_steps) =
            (summary.draws_per_ess * state.thin as f64, 2 * state.goal * state.thin);
        if self.settings.thin.is_none() && self.settings.draws.is_none() {
            state.thin = ((steps_per_ess / DRAWS_PER_ESS) as u64).clamp(1, MAX_AUTOMATIC_THIN);
        }
        if !is_settled && state.steps + next_steps <= self.patience() / WARMUP_PATIENCE {
            return self.begin(
                state,
                Stage::Observing,
                next_steps / state.thin,
                self.observables.no_binnings(),
            );
        }
        state.gave_up = !is_settled;
        let needed = if is_settled {
            self.draws_needed(steps_per_ess / state.thin as f64, state.thin)
        } else {
            LEAST_DRAWS
        };
        self.begin(
            state,
            Stage::Sampling,
            self.settings.draws.unwrap_or(needed),
            self.binnings(Some(&summary)),
        );
    }

    /// Decides what follows a full window of draws, given their summary.
    pub fn after_sampling(&self, state: &mut State, summary: &Summary) {
        let goal = state.goal;
        let longer =
            self.draws_needed(summary.draws_per_ess, state.thin).clamp(goal + goal.div_ceil(2), 8 * goal);
        let patience_left = if state.gave_up { 0 } else { self.patience().saturating_sub(state.steps) };
        match verdict::problem(self, state, summary) {
            Some(Problem::NotWarm(_) | Problem::WarmupTooShort(_))
                if state.may_restart && patience_left > 0 =>
            {
                // What was sampled so far becomes warm-up.
                self.begin(
                    state,
                    Stage::Sampling,
                    self.settings.draws.unwrap_or(longer),
                    state.window.binnings.clone(),
                );
            }
            _ if self.settings.draws.is_some() => state.stage = Stage::Finished,
            Some(Problem::TooShort(_) | Problem::NotWarm(_)) if patience_left > 0 => {
                state.goal = longer.min(goal + patience_left.div_ceil(state.thin));
            }
            None if summary.ess < self.settings.target_ess(&self.scale) => state.goal = longer,
            _ => state.stage = Stage::Finished,
        }
    }

    /// The draws per chain at which a run with this autocorrelation should pass every test.
    fn draws_needed(&self, draws_per_ess: f64, thin: u64) -> u64 {
        let chains = self.plan.chains as f64;
        let for_batches = 2.0 * ESS_PER_BATCH * MIN_UNITS as f64 / chains;
        let ess = (1.2 * self.settings.target_ess(&self.scale) / chains).max(ESS_PER_CHAIN).max(for_batches);
        ((ess * draws_per_ess) as u64).clamp(LEAST_DRAWS, Settings::MAX_STEPS / thin)
    }

    pub fn summary(&self, state: &State) -> Summary {
        Summary::new(&self.observables, &state.window.sums).with_ranks(&state.window.trace)
    }
}

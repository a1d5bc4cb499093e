//! Takes live chains through a run, one block at a time.

use super::result::{Ending, Run};
use super::rule::Rule;
use super::settings::{Extras, Settings};
use super::state::{Stage, State};
use super::summary::Summary;
use super::window::Window;
use crate::chains::{Chains, MAX_BLOCK_STEPS, Model, Snapshot};
use crate::{Device, Result};
use std::fmt;
use std::ops::ControlFlow;
use std::time::Instant;

/// The draws that a run stopped in warm-up takes, to have something to report.
const PROVISIONAL_DRAWS: u64 = 16;
/// So many draws of all chains, and one more block, fit in the 32-bit counts of their groups.
const MAX_UNCOLLECTED: u64 = 1 << 35;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Warmup,
    Sampling,
    /// The search for a lowest energy, or the runs that estimate log Z.
    Annealing,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(["warm-up", "sampling", "annealing"][*self as usize])
    }
}

/// Where a run stands. An automatic run moves its goal as it learns what it needs.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    pub phase: Phase,
    /// Steps made per chain, warm-up included.
    pub steps: u64,
    pub goal: u64,
}

pub type Monitor<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

/// A block of the run's draws.
pub struct Draws {
    pub count: usize,
    /// The values of one draw of one chain.
    pub width: usize,
    /// By kept chain, draw, quantity with a histogram, then temperature.
    pub values: Vec<f64>,
    /// The stored chains' spins, if the plan stores them. A block is then one draw.
    pub states: Vec<u8>,
}

/// A run, with what `check` compares at each temperature.
pub struct Finished {
    pub run: Run,
    pub summaries: Vec<Summary>,
    pub windows: Vec<Window>,
}

pub struct Driver<'a> {
    pub rule: Rule<'a>,
    pub state: State,
    chains: Box<dyn Chains>,
    pub device: Device,
    /// The draws whose counts the chains still hold.
    uncollected: u64,
    deadline: Option<Instant>,
    /// Why the run is to stop early, once it is.
    stop: Option<Ending>,
    /// Those of the present state, if they have been made.
    summaries: Option<Vec<Summary>>,
}

/// Reports progress, and returns why the run is to stop, if it is.
fn stop(monitor: Monitor, progress: Progress, deadline: Option<Instant>) -> Option<Ending> {
    if monitor(progress).is_break() {
        return Some(Ending::Interrupted);
    }
    deadline.filter(|&deadline| Instant::now() >= deadline).map(|_| Ending::TimeLimit)
}

impl<'a> Driver<'a> {
    pub fn new(model: &'a dyn Model, settings: &Settings, extras: &Extras, device: &Device) -> Result<Self> {
        let plan = settings.plan(model, extras)?;
        let mut rule = Rule::new(model, Settings { seed: Some(plan.seed), ..settings.clone() }, plan);
        rule.scale.patience = extras.patience.unwrap_or(rule.scale.patience);
        let state = rule.first_state();
        let mut driver = Self::resume(rule, state, None, device)?;
        // Only now, so that a run which the device cannot hold is refused first.
        if let Some(warmup) = settings.warmup.filter(|_| driver.rule.plan.binnings.is_empty()) {
            driver.rule.plan.binnings = super::pilot::binnings(&driver.rule, warmup, device)?;
            driver.state = driver.rule.first_state();
        }
        Ok(driver)
    }

    /// Goes on from a state. With no snapshot, the chains are at their starts.
    pub fn resume(
        rule: Rule<'a>,
        state: State,
        snapshot: Option<&Snapshot>,
        device: &Device,
    ) -> Result<Self> {
        let (chains, device) = device.start(|gpu| rule.model.start(&rule.plan, snapshot, gpu))?;
        let deadline =
            rule.settings.effective_time_limit().and_then(|limit| Instant::now().checked_add(limit));
        Ok(Self { rule, state, chains, device, uncollected: 0, deadline, stop: None, summaries: None })
    }

    pub fn is_running(&self) -> bool {
        self.state.stage != Stage::Finished && self.stop.is_none()
    }

    /// Runs one block, or takes one decision. Returns the draws that it adds to the run, if any.
    pub fn step(&mut self, monitor: Monitor) -> Result<Option<Draws>> {
        self.summaries = None;
        if self.state.window_draws() >= self.state.goal {
            return self.decide(monitor).map(|()| None);
        }
        let draws = self.block()?;
        let state = &self.state;
        let is_warm = state.stage == Stage::Sampling && state.steps > state.window_start;
        let phase = if is_warm { Phase::Sampling } else { Phase::Warmup };
        let goal = state.window_start + state.goal * state.thin;
        self.stop = stop(monitor, Progress { phase, steps: state.steps, goal }, self.deadline);
        // A run that ends in time is not called cut short.
        if self.stop.is_some()
            && self.rule.settings.draws == Some(self.state.draws())
            && !self.state.may_restart
        {
            self.decide(monitor)?;
        } else if self.stop == Some(Ending::TimeLimit) {
            self.estimate_log_z(monitor)?;
        }
        Ok(draws)
    }

    fn decide(&mut self, monitor: Monitor) -> Result<()> {
        self.collect_counts()?;
        if self.state.stage == Stage::Observing {
            self.rule.after_observing(&mut self.state);
            return Ok(());
        }
        let summaries = self.rule.summaries(&self.state);
        self.rule.after_sampling(&mut self.state, &summaries);
        if self.state.stage == Stage::Finished {
            self.summaries = Some(summaries);
            self.estimate_log_z(monitor)?;
        }
        Ok(())
    }

    /// If this is cut short the run is unfinished, and a resumed one does it again.
    fn estimate_log_z(&mut self, monitor: Monitor) -> Result<()> {
        let Rule { model, observables, settings, scale, plan } = &self.rule;
        if !observables[0].has_log_z {
            return Ok(());
        }
        let go_on = &mut |steps, goal| {
            self.stop = self
                .stop
                .or_else(|| stop(monitor, Progress { phase: Phase::Annealing, steps, goal }, self.deadline));
            self.stop.is_none()
        };
        self.state.log_z =
            model.log_z(plan.seed, settings.target_ess(scale), self.device.gpu.as_ref(), go_on)?;
        if self.stop.is_some() && self.state.stage == Stage::Finished {
            self.state.stage = Stage::Sampling;
        }
        self.summaries = None;
        Ok(())
    }

    /// They are bulky, so the chains keep them for as long as they can.
    fn collect_counts(&mut self) -> Result<()> {
        if std::mem::take(&mut self.uncollected) > 0 {
            let counts = self.chains.take_counts()?;
            self.state.windows.iter_mut().zip(counts).for_each(|(window, counts)| window.tallies.add(counts));
        }
        Ok(())
    }

    /// Advances towards the next draw, or measures as many draws as one block holds.
    fn block(&mut self) -> Result<Option<Draws>> {
        if self.uncollected * self.rule.plan.chains as u64 >= MAX_UNCOLLECTED {
            self.collect_counts()?;
        }
        let (state, rule) = (&mut self.state, &self.rule);
        let measured_steps = state.thin.min(rule.block_steps());
        let joined_blocks = self.device.gpu.as_ref().map_or(1, |gpu| gpu.joined_blocks);
        let most_steps = (joined_blocks * rule.block_steps()).min(MAX_BLOCK_STEPS);
        let made = state.window_draws();
        let unmeasured = state.window_start + (made + 1) * state.thin - measured_steps - state.steps;
        let (moves_idle, draws_at_pace) = rule.pace(state).after(made);
        self.chains.move_idle(moves_idle);
        let began = Instant::now();
        if unmeasured > 0 {
            let warmup_left = state.window_start.saturating_sub(state.steps);
            let steps = if warmup_left > 0 { warmup_left } else { unmeasured }.min(most_steps);
            self.chains.advance(steps)?;
            let swaps = self.chains.take_swaps();
            if warmup_left == 0 {
                state.swaps.add(&swaps);
            }
            state.steps += steps;
            state.seconds += began.elapsed().as_secs_f64();
            return Ok(None);
        }
        let is_stored = state.stage == Stage::Sampling;
        let has_spins = is_stored && rule.plan.stores_states;
        // Integer chains keep to the plan's blocks, so that their sums round alike on every device.
        let most = match has_spins || measured_steps < state.thin {
            true => 1,
            false if rule.scale.is_integer => rule.block_draws(state.thin),
            false => (most_steps / state.thin).min(rule.plan.block_draws),
        };
        let draws = (state.goal - made).min(state.windows[0].sums.room()).min(most).min(draws_at_pace);
        let blocks = self.chains.measure(draws, measured_steps, &state.binnings())?;
        state.swaps.add(&self.chains.take_swaps());
        state.steps += draws * measured_steps;
        self.uncollected += draws;
        state.seconds += began.elapsed().as_secs_f64();
        let add = |(window, block): (&mut Window, _)| window.add(draws, draws * measured_steps, block);
        let mut kept: Vec<Vec<f64>> = state.windows.iter_mut().zip(blocks).map(add).collect();
        if !is_stored || rule.plan.stored_chains == 0 {
            return Ok(None);
        }
        for (values, observables) in kept.iter_mut().zip(&rule.observables) {
            for (index, quantity) in observables.with_histograms().iter().enumerate() {
                let own = values.iter_mut().skip(index).step_by(observables.histograms);
                own.for_each(|value| *value = quantity.offset + quantity.scale * *value);
            }
        }
        let width = rule.observables[0].histograms * kept.len();
        let values = match &mut kept[..] {
            [only] => std::mem::take(only),
            all => {
                (0..all.len() * all[0].len()).map(|index| all[index % all.len()][index / all.len()]).collect()
            }
        };
        let states = if has_spins {
            self.chains.states(rule.plan.own_among(rule.plan.stored_chains))?
        } else {
            Vec::new()
        };
        Ok(Some(Draws { count: draws as usize, width, values, states }))
    }

    /// As [`Chains::states`].
    pub fn states(&self, chains: usize) -> Result<Vec<u8>> {
        self.chains.states(chains)
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        self.chains.snapshot()
    }

    /// The result so far, unless there are no draws yet.
    pub fn result(&mut self) -> Result<Option<Run>> {
        self.collect_counts()?;
        if self.state.draws() == 0 {
            return Ok(None);
        }
        let ending = if self.state.stage == Stage::Finished {
            Ending::Finished
        } else {
            self.stop.unwrap_or(Ending::Interrupted)
        };
        let summaries = self.summaries.get_or_insert_with(|| self.rule.summaries(&self.state));
        let mut run = Run::new(&self.rule, &self.state, summaries, ending, self.device.info());
        run.device_note = self.device.note.clone();
        run.details
            .iter_mut()
            .zip(self.chains.pictures()?)
            .for_each(|(detail, picture)| detail.picture = Some(picture));
        Ok(Some(run))
    }

    /// Runs to the end, or until told to stop.
    pub fn complete(&mut self, monitor: Monitor) -> Result<()> {
        while self.is_running() {
            self.step(monitor)?;
        }
        Ok(())
    }

    /// Reports the run. One that was stopped in warm-up first takes a few draws, which are not stored.
    pub fn finish(mut self) -> Result<Finished> {
        if self.state.draws() == 0 {
            self.collect_counts()?;
            self.state.thin = self.state.thin.min(self.rule.block_steps());
            self.rule.begin(&mut self.state, Stage::Sampling, PROVISIONAL_DRAWS, self.rule.binnings(&[]));
            self.block()?;
        }
        let (run, summaries) = self.result()?.zip(self.summaries).expect("there are draws");
        Ok(Finished { run, summaries, windows: self.state.windows })
    }
}

//! Warms the chains up, and samples until the stop rule is met.
//!
//! Every decision is taken at a step that follows from the plan and the draws. Only a time limit
//! or an interrupt makes a result depend on the clock.

use super::result::{self, Ending, Outcome, Run};
use super::settings::{ESS_PER_CHAIN, Extras, Settings, block_steps};
use super::summary::Summary;
use super::verdict::{ESS_PER_BATCH, Judge, Problem};
use super::window::Window;
use crate::chains::{Binning, Chains, Model, Observables, Plan, Quantity, Update};
use crate::device::{Device, cpu_info};
use crate::gpu::DeviceInfo;
use crate::stats::MIN_UNITS;
use crate::{Error, Result};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

/// The draws of the first window of an automatic warm-up. Each further one is twice as long.
const FIRST_WINDOW: u64 = 32;
/// Effective draws per unit in the window that ends warm-up, which is about half of all warm-up.
const SETTLED_ESS: f64 = 8.0;
/// The share of the model's patience that warm-up may use.
const WARMUP_PATIENCE: u64 = 8;
const LEAST_DRAWS: u64 = 128;
/// Measuring more often than this adds cost and no information.
const DRAWS_PER_ESS: f64 = 10.0;
/// Here measuring costs little, and rarer draws would only lose precision in the fast quantities.
const MAX_AUTOMATIC_THIN: u64 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Warmup,
    Sampling,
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

/// A run, with the detail that `check` compares.
pub struct Finished {
    pub run: Run,
    pub summary: Summary,
    pub window: Window,
    pub chains: Box<dyn Chains>,
}

pub fn drive(
    model: &dyn Model,
    settings: &Settings,
    extras: &Extras,
    device: &Device,
    monitor: Monitor,
) -> Result<Finished> {
    let observables = model.observables();
    let plan = settings.plan(model, &observables, extras)?;
    let (chains, device, device_note) = start(model, &plan, device)?;
    let scale = model.scale();
    let mut driver = Driver {
        judge: Judge { model, observables: &observables, update: plan.tuning.update },
        thin: settings.thin.unwrap_or(1),
        settings,
        plan: &plan,
        chains,
        block_steps: block_steps(&scale, plan.chains),
        patience: extras.patience.unwrap_or(scale.patience).max(1024 * settings.thin.unwrap_or(1)),
        target_ess: settings.target_ess(&scale),
        deadline: settings.effective_time_limit().and_then(|limit| Instant::now().checked_add(limit)),
        monitor,
        progress: Progress { phase: Phase::Warmup, steps: 0, goal: 0 },
        busy: Duration::ZERO,
        is_interrupted: false,
        ending: Ending::Finished,
    };
    let warm = driver.warm_up()?;
    let Sampled { window, summary, warmup, problem } = driver.sample(warm)?;

    let attempts = |steps: u64| steps * scale.updates_per_step * plan.chains as u64;
    let outcome = Outcome {
        beta: model.beta(),
        acceptance: window.accepted as f64 / attempts(window.counted_steps) as f64,
        converged: problem.is_none(),
        reason: driver.reason(problem.as_ref(), &summary),
        estimates: result::estimates(&observables, &summary),
        histograms: result::histograms(&observables, &window),
    };
    let run = Run {
        version: env!("CARGO_PKG_VERSION"),
        model: model.to_json(),
        device,
        device_note,
        seed: plan.seed,
        update: plan.tuning.update,
        step: plan.tuning.step,
        chains: plan.chains,
        warmup,
        draws: window.sums.draws(),
        thin: driver.thin,
        updates: attempts(driver.progress.steps),
        seconds: driver.busy.as_secs_f64(),
        converged: outcome.converged,
        ending: driver.ending,
        results: vec![outcome],
    };
    Ok(Finished { run, summary, window, chains: driver.chains })
}

fn start(
    model: &dyn Model,
    plan: &Plan,
    device: &Device,
) -> Result<(Box<dyn Chains>, DeviceInfo, Option<String>)> {
    match model.start(plan, device.gpu.as_ref()) {
        Err(Error::Unsupported(reason)) if device.falls_back => {
            Ok((model.start(plan, None)?, cpu_info(), Some(reason)))
        }
        started => Ok((started?, device.info(), device.note.clone())),
    }
}

struct Driver<'a, 'm> {
    judge: Judge<'a>,
    settings: &'a Settings,
    plan: &'a Plan,
    chains: Box<dyn Chains>,
    thin: u64,
    block_steps: u64,
    patience: u64,
    target_ess: f64,
    deadline: Option<Instant>,
    monitor: Monitor<'m>,
    progress: Progress,
    busy: Duration,
    is_interrupted: bool,
    ending: Ending,
}

/// What warm-up learnt.
struct Warm {
    last_window: Option<Summary>,
    steps_per_ess: Option<f64>,
    /// The chains still disagreed when patience ran out.
    gave_up: bool,
}

struct Sampled {
    window: Window,
    summary: Summary,
    warmup: u64,
    problem: Option<Problem>,
}

impl Driver<'_, '_> {
    fn observables(&self) -> &Observables {
        self.judge.observables
    }

    /// Asked only when there is more to do, so a run that ends in time is not called cut short.
    fn must_stop(&mut self) -> bool {
        if self.is_interrupted {
            self.ending = Ending::Interrupted;
        } else if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            self.ending = Ending::TimeLimit;
        }
        self.ending != Ending::Finished
    }

    /// Times one block of `steps` steps, and reports it.
    fn block<T>(&mut self, steps: u64, work: impl FnOnce(&mut dyn Chains) -> Result<T>) -> Result<T> {
        let began = Instant::now();
        let outcome = work(self.chains.as_mut())?;
        self.busy += began.elapsed();
        self.progress.steps += steps;
        self.is_interrupted |= (self.monitor)(self.progress).is_break();
        Ok(outcome)
    }

    fn advance(&mut self, steps: u64) -> Result<()> {
        let end = self.progress.steps + steps;
        while self.progress.steps < end && !self.must_stop() {
            let steps = (end - self.progress.steps).min(self.block_steps);
            self.block(steps, |chains| chains.advance(steps))?;
        }
        Ok(())
    }

    fn block_draws(&self, thin: u64) -> u64 {
        (self.block_steps / thin).clamp(1, self.plan.block_draws)
    }

    fn window(&self, binnings: Vec<Binning>, draws: u64, thin: u64) -> Window {
        Window::new(self.plan, self.observables(), binnings, draws, self.block_draws(thin))
    }

    /// Measures until the window holds `goal` draws. A stopped run still fills an empty window with one block.
    fn fill(&mut self, window: &mut Window, goal: u64, thin: u64) -> Result<()> {
        self.progress.goal = self.progress.steps + (goal - window.sums.draws()) * thin;
        let last_steps = thin.min(self.block_steps);
        while window.sums.draws() < goal {
            self.advance(thin - last_steps)?;
            if window.sums.draws() > 0 && self.must_stop() {
                break;
            }
            let draws = (goal - window.sums.draws()).min(window.sums.room()).min(self.block_draws(thin));
            let block =
                self.block(draws * last_steps, |chains| chains.measure(draws, last_steps, &window.binnings))?;
            window.add(draws, draws * last_steps, block);
        }
        Ok(())
    }

    /// Measures a stretch of warm-up, without histograms.
    fn observe(&mut self, draws: u64, thin: u64) -> Result<Summary> {
        let binnings = vec![Binning { low: 0.0, width: 1.0, bins: 1 }; self.observables().histograms];
        let mut window = self.window(binnings, draws, thin);
        self.fill(&mut window, draws, thin)?;
        Ok(Summary::new(self.observables(), &window.sums))
    }

    fn warm_up(&mut self) -> Result<Warm> {
        let independent = self.plan.tuning.update == Update::Direct;
        if let Some(steps) = self.settings.warmup.or(independent.then_some(0)) {
            return self.warm_up_for(steps);
        }
        let mut steps = FIRST_WINDOW * self.thin;
        loop {
            let summary = self.observe(steps / self.thin, self.thin)?;
            let is_settled = summary.draws_per_unit >= SETTLED_ESS * summary.draws_per_ess
                && summary.disagreement(0.01).is_none();
            let steps_per_ess = summary.draws_per_ess * self.thin as f64;
            if self.settings.thin.is_none() && self.settings.draws.is_none() {
                self.thin = ((steps_per_ess / DRAWS_PER_ESS) as u64).clamp(1, MAX_AUTOMATIC_THIN);
            }
            steps *= 2;
            if is_settled
                || self.must_stop()
                || self.progress.steps + steps > self.patience() / WARMUP_PATIENCE
            {
                return Ok(Warm {
                    last_window: Some(summary),
                    steps_per_ess: is_settled.then_some(steps_per_ess),
                    gave_up: !is_settled,
                });
            }
        }
    }

    /// Batches of few chains take as many more steps to fill as there are batches per chain.
    fn patience(&self) -> u64 {
        self.patience.saturating_mul(MIN_UNITS.div_ceil(self.plan.chains) as u64)
    }

    /// Where the histograms still lack edges, the second half of the steps is watched to choose them.
    fn warm_up_for(&mut self, steps: u64) -> Result<Warm> {
        let draws = if self.plan.binnings.is_empty() { (steps / 2).min(FIRST_WINDOW) } else { 0 };
        let thin = (steps / 2).checked_div(draws).unwrap_or(0);
        self.progress.goal = steps;
        self.advance(steps - draws * thin)?;
        let last_window =
            if draws > 0 && !self.must_stop() { Some(self.observe(draws, thin)?) } else { None };
        Ok(Warm { last_window, steps_per_ess: None, gave_up: false })
    }

    fn binnings(&self, warm: &Warm) -> Vec<Binning> {
        if !self.plan.binnings.is_empty() {
            return self.plan.binnings.clone();
        }
        let seen = warm.last_window.as_ref().filter(|summary| summary.units >= MIN_UNITS);
        let binning = |(index, quantity): (usize, &Quantity)| {
            let (mean, sd) = seen.map_or((0.0, f64::INFINITY), |summary| {
                (summary.quantities[index].mean.value, summary.quantities[index].sd)
            });
            Binning::around(quantity, mean, sd, self.settings.bins)
        };
        self.observables().with_histograms().iter().enumerate().map(binning).collect()
    }

    /// The draws per chain at which a run with this autocorrelation should pass every test.
    fn draws_needed(&self, draws_per_ess: f64) -> u64 {
        let chains = self.plan.chains as f64;
        let ess = (1.2 * self.target_ess / chains)
            .max(ESS_PER_CHAIN)
            .max(2.0 * ESS_PER_BATCH * MIN_UNITS as f64 / chains);
        ((ess * draws_per_ess) as u64).clamp(LEAST_DRAWS, Settings::MAX_STEPS / self.thin)
    }

    fn sample(&mut self, warm: Warm) -> Result<Sampled> {
        let (thin, given_draws, given_warmup) = (self.thin, self.settings.draws, self.settings.warmup);
        let binnings = self.binnings(&warm);
        let first_goal =
            warm.steps_per_ess.map_or(LEAST_DRAWS, |steps| self.draws_needed(steps / thin as f64));
        let mut goal = given_draws.unwrap_or(first_goal);
        self.progress.phase = Phase::Sampling;
        let mut warmup = self.progress.steps;
        let mut window = self.window(binnings.clone(), goal, thin);
        loop {
            self.fill(&mut window, goal, thin)?;
            let summary = Summary::new(self.observables(), &window.sums).with_ranks(&window.trace);
            let problem = self.judge.problem(&summary, warmup, thin);
            let longer = self.draws_needed(summary.draws_per_ess).clamp(goal + goal / 2, 8 * goal);
            let is_patient = !warm.gave_up && self.progress.steps < self.patience();
            match problem {
                _ if self.ending != Ending::Finished => {}
                Some(Problem::NotWarm(_) | Problem::WarmupTooShort(_))
                    if given_warmup.is_none() && is_patient =>
                {
                    // What was sampled so far becomes warm-up.
                    (warmup, goal) = (self.progress.steps, given_draws.unwrap_or(longer));
                    window = self.window(binnings.clone(), goal, thin);
                    continue;
                }
                _ if given_draws.is_some() => {}
                Some(Problem::TooShort(_) | Problem::NotWarm(_)) if is_patient => {
                    goal = longer.min(goal + (self.patience() - self.progress.steps).div_ceil(thin));
                    continue;
                }
                None if summary.ess < self.target_ess => {
                    goal = longer;
                    continue;
                }
                _ => {}
            }
            return Ok(Sampled { window, summary, warmup, problem });
        }
    }

    fn reason(&self, problem: Option<&Problem>, summary: &Summary) -> String {
        let Some(problem) = problem else {
            let is_short = self.settings.draws.is_none() && summary.ess < self.target_ess;
            let shortfall = if is_short {
                format!("; stopped at an ESS of {:.0}, short of {}", summary.ess, self.target_ess)
            } else {
                String::new()
            };
            return format!(
                "R-hat is under 1.01, and the kinds of start and the halves of the run agree{shortfall}"
            );
        };
        let mut remedy = match (self.ending, self.settings.draws) {
            (Ending::TimeLimit, _) => "a longer --time-limit",
            (_, Some(_)) => "more --draws (or leave it out)",
            _ => "more --warmup and --draws",
        }
        .to_owned();
        if let Some(better) = self.judge.model.better_update(self.plan.tuning.update) {
            remedy = format!("{remedy}, or --update {better}");
        }
        problem.explain(&remedy)
    }
}

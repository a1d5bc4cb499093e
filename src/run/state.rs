//! Where a run stands. With a snapshot of its chains, this is all that it needs to go on.

use super::window::Window;
use crate::Result;
use crate::chains::{Binning, LogZ, Swaps};
use crate::error::require;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// The window measures a stretch of an automatic warm-up.
    Observing,
    /// The window holds the run's draws. The steps before its start are warm-up.
    Sampling,
    Finished,
}

#[derive(Serialize, Deserialize)]
pub struct State {
    pub stage: Stage,
    /// Steps made per chain.
    pub steps: u64,
    pub thin: u64,
    /// One per temperature.
    pub windows: Vec<Window>,
    pub swaps: Swaps,
    /// One per temperature, once the draws are made, if the model asks for it.
    #[serde(default)]
    pub log_z: Vec<LogZ>,
    /// The step at which the window begins, which may lie ahead, and the draws that it is to hold.
    pub window_start: u64,
    pub goal: u64,
    /// The chains still disagreed when warm-up ran out of patience.
    pub gave_up: bool,
    /// The draws so far may still be declared warm-up.
    pub may_restart: bool,
    pub seconds: f64,
}

impl State {
    /// The draws of the run itself.
    pub fn draws(&self) -> u64 {
        if self.stage == Stage::Observing { 0 } else { self.window_draws() }
    }

    pub fn window_draws(&self) -> u64 {
        self.windows[0].sums.draws()
    }

    pub fn binnings(&self) -> Vec<Vec<Binning>> {
        self.windows.iter().map(|window| window.binnings.clone()).collect()
    }

    /// Sets a new total. The draws of a finished run stay, whatever more of them show.
    pub fn aim_for(&mut self, draws: u64) -> Result<()> {
        require!(draws >= self.draws(), "--draws is {draws}, but the run already has {}", self.draws());
        if self.stage == Stage::Sampling || (self.stage == Stage::Finished && draws > self.goal) {
            self.may_restart &= self.stage == Stage::Sampling;
            (self.stage, self.goal) = (Stage::Sampling, draws);
        }
        Ok(())
    }

    /// Adds the chains of the next shard, which must stand at the same step.
    pub fn append(&mut self, next: Self) {
        self.windows.iter_mut().zip(next.windows).for_each(|(window, next)| window.append(next));
        self.swaps.add(&next.swaps);
        self.seconds += next.seconds;
    }
}

//! Cuts a block of steps into dispatches, and submits them in slices short enough for any watchdog.

use super::kernel::MAX_DISPATCHES;
use super::{DeviceKind, Dispatch, Kernel};
use crate::Result;
use bytemuck::{Pod, Zeroable};
use std::time::{Duration, Instant};

/// The loop iterations that one invocation may make in a dispatch, nested loops included.
/// Mesa's lavapipe before version 26 silently ends all loops after 65,535.
pub const LOOP_BUDGET: usize = 60_000;

const SLICE_TIME: Duration = Duration::from_millis(50);
/// A software driver has no watchdog, and takes long to load and store its invocations.
const SOFTWARE_SLICE_TIME: Duration = Duration::from_secs(1);
const MAX_GROWTH: f64 = 8.0;

/// What one dispatch does; see `leg.wgsl`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Leg {
    pub first_draw: u32,
    pub draws: u32,
    pub steps: u32,
    pub measured: u32,
    pub phase: u32,
    pub first_workgroup: u32,
}

/// A block of work for a kernel.
#[derive(Debug, Clone, Copy)]
pub struct Schedule {
    pub steps: u64,
    /// A measurement follows every so many steps.
    pub thin: Option<u64>,
    /// The steps made before this block.
    pub first_step: u64,
    /// The most steps in one leg.
    pub steps_per_dispatch: u64,
    /// The steps of the kernel's cycle of moves.
    pub phases: u64,
    /// Legs also end at each multiple of this many steps of the whole run.
    pub period: Option<u64>,
    /// Whether a leg may hold several draws.
    pub joins_draws: bool,
}

impl Schedule {
    /// The leg that starts at `step` and ends by `end`.
    fn leg(&self, step: u64, end: u64) -> Leg {
        let (thin, period) = (self.thin.unwrap_or(u64::MAX), self.period.unwrap_or(u64::MAX));
        let room =
            (end - step).min(self.steps_per_dispatch.max(1)).min(period - (self.first_step + step) % period);
        let to_next_draw = thin - step % thin;
        let steps = to_next_draw.min(room);
        Leg {
            first_draw: (step / thin) as u32,
            draws: if steps == thin && self.joins_draws { room / thin } else { 1 } as u32,
            steps: steps as u32,
            measured: u32::from(steps == to_next_draw),
            phase: ((self.first_step + step) % self.phases) as u32,
            first_workgroup: 0,
        }
    }
}

impl Kernel {
    /// Runs a block to its end. One slice is always queued behind the one that is running.
    ///
    /// `push` appends the dispatches of a leg, given the steps of the whole run once it is done.
    pub fn run(&mut self, schedule: Schedule, push: impl Fn(Leg, u64, &mut Vec<Dispatch>)) -> Result<()> {
        let mut running = None;
        let mut since = Instant::now();
        let mut step = 0;
        while step < schedule.steps || running.is_some() {
            let start = step;
            let end =
                schedule.steps.min(start + self.gpu.options.slice_steps.unwrap_or(self.slice_steps).max(1));
            let mut legs = Vec::new();
            while step < end && legs.len() + 8 <= MAX_DISPATCHES {
                let leg = schedule.leg(step, end);
                step += u64::from(leg.draws * leg.steps);
                push(leg, schedule.first_step + step, &mut legs);
            }
            let queued = if step > start { Some((self.submit(&legs)?, step - start)) } else { None };
            if let Some((submission, steps)) = std::mem::replace(&mut running, queued) {
                self.gpu.wait(submission)?;
                self.resize_slices(steps, since.elapsed());
                since = Instant::now();
            }
        }
        Ok(())
    }

    fn resize_slices(&mut self, steps: u64, took: Duration) {
        let wanted =
            if self.gpu.info.kind == DeviceKind::Software { SOFTWARE_SLICE_TIME } else { SLICE_TIME };
        let fitting = (steps as f64 * wanted.div_duration_f64(took).min(MAX_GROWTH)) as u64;
        // A block's short last slice is mostly overhead, and no reason to shrink.
        self.slice_steps = if took > wanted { fitting } else { fitting.max(self.slice_steps) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn legs_make_every_step_and_draw_once_however_they_are_cut() {
        for (thin, steps_per_dispatch, slice) in (0..6 * 9 * 20).map(|i| (1 + i % 6, i / 6 % 9, 1 + i / 54)) {
            let period = Some(slice % 4 * 5).filter(|&period| period > 0);
            let schedule = Schedule {
                steps: 7 * thin,
                thin: Some(thin),
                first_step: 3,
                steps_per_dispatch,
                phases: 3,
                period,
                joins_draws: true,
            };
            let (mut made, mut draws) = (0, Vec::new());
            while made < schedule.steps {
                let (leg, before) =
                    (schedule.leg(made, schedule.steps.min((made / slice + 1) * slice)), 3 + made);
                assert!(u64::from(leg.draws * leg.steps) <= steps_per_dispatch.max(1));
                assert_eq!(u64::from(leg.phase), before % 3);
                for draw in leg.first_draw..leg.first_draw + leg.draws {
                    made += u64::from(leg.steps);
                    draws.extend((leg.measured == 1).then_some((u64::from(draw), made)));
                }
                assert!(period.is_none_or(|period| before / period == (3 + made - 1) / period));
            }
            assert_eq!(draws, (0..7).map(|draw| (draw, (draw + 1) * thin)).collect::<Vec<_>>());
        }
    }
}

//! Runs a driver into a sink, which writes one block while the device makes the next.

use super::files;
use crate::run::{Draws, Driver, Monitor, Stage};
use crate::{Error, Result};
use std::path::Path;
use std::{panic, thread};

/// A smaller block is written sooner than a thread starts.
const BACKGROUND_BYTES: u64 = 1 << 18;

pub trait Sink: Send {
    /// The run is to hold this many draws.
    fn reserve(&mut self, _draws: u64) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, draws: &Draws) -> Result<()>;

    /// The draws so far have been declared warm-up.
    fn forget(&mut self, driver: &mut Driver) -> Result<()>;

    fn wants_checkpoint(&self) -> bool {
        false
    }

    /// Puts all that was written in its place. A sink that never wants a checkpoint gets one call, at the end.
    fn commit(&mut self, driver: &mut Driver) -> Result<()>;
}

/// `size` is where on a disk the sink writes, and how many bytes per draw.
pub fn record(
    driver: &mut Driver,
    sink: &mut dyn Sink,
    size: (Option<&Path>, u64),
    monitor: Monitor,
) -> Result<()> {
    let (path, bytes_per_draw) = size;
    let flush =
        |sink: &mut dyn Sink, pending: Option<Draws>| pending.map_or(Ok(()), |draws| sink.write(&draws));
    let (mut pending, mut window) = (None, None);
    while driver.is_running() {
        let (start, goal) = (driver.state.window_start, driver.state.goal);
        // A window changes only at a decision, when no draws are pending.
        if driver.state.stage == Stage::Sampling && window != Some((start, goal)) {
            if window.replace((start, goal)).is_some_and(|(old_start, _)| old_start != start) {
                sink.forget(driver)?;
            }
            if let Some(Err(cause)) =
                path.map(|path| files::require_room(path, bytes_per_draw, goal - driver.state.draws()))
            {
                sink.commit(driver)?;
                return Err(Error::Storage(cause));
            }
            sink.reserve(goal)?;
        }
        if sink.wants_checkpoint() {
            flush(sink, pending.take())?;
            sink.commit(driver)?;
        }
        pending = match pending {
            Some(draws) if bytes_per_draw * draws.count as u64 >= BACKGROUND_BYTES => {
                thread::scope(|scope| {
                    let writer = scope.spawn(|| sink.write(&draws));
                    let next = driver.step(monitor);
                    writer.join().unwrap_or_else(|cause| panic::resume_unwind(cause)).and(next)
                })?
            }
            small => flush(sink, small).and_then(|()| driver.step(monitor))?,
        };
    }
    flush(sink, pending)?;
    sink.commit(driver)
}

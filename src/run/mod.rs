//! The one driver of every model on every device: warm-up, the stop rule and the result.

mod disorder;
mod driver;
mod moments;
mod outcome;
mod pilot;
mod result;
mod rule;
mod settings;
mod state;
mod summary;
mod verdict;
mod window;

pub use driver::{Phase, Progress};
pub use outcome::{Detail, Edges, Estimate, Histogram, Outcome};
pub use result::{Ending, Run, Tempering};
pub use settings::{Settings, Shard};

pub(crate) use driver::{Draws, Driver, Finished, Monitor};
pub(crate) use outcome::edge_labels;
pub(crate) use rule::Rule;
pub(crate) use settings::{Extras, default_chains};
pub(crate) use state::{Stage, State};
pub(crate) use summary::Summary;
pub(crate) use window::Window;

use crate::{Device, Model, Result};
use std::ops::ControlFlow;

/// Runs a model's chains and estimates its quantities.
///
/// A run that did not converge is still `Ok`: look at [`Run::converged`].
pub fn sample(model: &dyn Model, settings: &Settings, device: &Device) -> Result<Run> {
    sample_with_progress(model, settings, device, &mut |_| ControlFlow::Continue(()))
}

/// Like [`sample`], and calls `monitor` after each block. If it breaks, the run reports what it has.
pub fn sample_with_progress(
    model: &dyn Model,
    settings: &Settings,
    device: &Device,
    monitor: Monitor,
) -> Result<Run> {
    drive(model, settings, &Extras::default(), device, monitor).map(|finished| finished.run)
}

pub(crate) fn drive(
    model: &dyn Model,
    settings: &Settings,
    extras: &Extras,
    device: &Device,
    monitor: Monitor,
) -> Result<Finished> {
    let mut driver = Driver::new(model, settings, extras, device)?;
    driver.complete(monitor)?;
    driver.finish()
}

//! Runs on disk: written as they go, resumed, merged and opened again.

mod checkpoint;
mod chunk;
mod chunk_writer;
mod csv;
mod files;
mod folder;
mod memory;
mod merge;
mod npy;
mod publish;
mod record;
mod run_sink;
mod variables;
mod zarr;

pub use files::{require_writable, write_whole};
pub use memory::{Array, Keep, sample_with_draws, stored_draws};
pub use merge::merge;

use crate::error::require;
use crate::run::{Driver, Extras, Monitor, Rule, Stage};
use crate::{Device, Error, Model, Result, Run, Settings, model_from_json};
use checkpoint::Header;
use folder::Folder;
use record::{Sink, record};
use run_sink::RunSink;
use std::path::{Path, PathBuf};
use std::time::Duration;
use variables::Contents;

/// Where a run is written, and what of it.
#[derive(Debug, Clone, Default)]
pub struct Destination {
    /// A `.zarr` folder holds the whole run and can be resumed. A `.npy` or `.csv` file holds plain draws.
    pub path: PathBuf,
    pub existing: Existing,
    /// Store each draw's spins too.
    pub save_states: bool,
    /// Store the draws of only the first so many chains. Estimates always use every chain.
    pub keep_chains: Option<usize>,
    /// Store only these.
    pub variables: Option<Vec<String>>,
    /// By default a tenth of the time run so far, from a second to five minutes.
    pub checkpoint_every: Option<Duration>,
}

/// What to do if the path is taken.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Existing {
    #[default]
    Refuse,
    Replace,
    /// Continue the run, which must have the same model and settings.
    Resume,
}

impl Existing {
    pub fn new(resumes: bool, replaces: bool) -> Self {
        match (resumes, replaces) {
            (true, _) => Self::Resume,
            (_, true) => Self::Replace,
            _ => Self::Refuse,
        }
    }
}

/// What may change when a run is resumed.
#[derive(Debug, Clone, Copy, Default)]
pub struct Continuation {
    /// A new total of draws per chain.
    pub draws: Option<u64>,
    pub time_limit: Option<Duration>,
    /// As [`Destination::checkpoint_every`].
    pub checkpoint_every: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Zarr,
    Npy,
    Csv,
}

impl Format {
    fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("zarr") => Ok(Self::Zarr),
            Some("npy") => Ok(Self::Npy),
            Some("csv") => Ok(Self::Csv),
            _ => Err(Error::Input(format!("--out {} must end in .zarr, .npy or .csv", path.display()))),
        }
    }
}

pub fn is_whole_run(path: &Path) -> bool {
    Format::of(path) == Ok(Format::Zarr)
}

/// The draws that a stored run is to have, unless its length is automatic.
pub fn total_draws(path: &Path) -> Result<Option<u64>> {
    Ok(Header::read(path)?.total_draws)
}

/// Like [`crate::sample_with_progress`], and streams the run to disk.
///
/// ```
/// use metrogpu::{Destination, Device, SpinModel, Settings};
/// use std::ops::ControlFlow::Continue;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("run.zarr");
/// let to = Destination { path, ..Destination::default() };
/// let run = metrogpu::sample_to(&SpinModel::default(), &Settings::default(), &Device::cpu(), &to, &mut |_| Continue(()))?;
/// assert_eq!(metrogpu::open(&to.path)?.results, run.results);
/// # Ok::<(), metrogpu::Error>(())
/// ```
pub fn sample_to(
    model: &dyn Model,
    settings: &Settings,
    device: &Device,
    to: &Destination,
    monitor: Monitor,
) -> Result<Run> {
    settings.validate(model)?;
    let (format, contents) = (Format::of(&to.path)?, Contents::choose(model, settings, to)?);
    let mut folder = None;
    if format == Format::Zarr {
        folder = Folder::take(&to.path, to.existing)?;
    } else {
        require!(
            to.existing != Existing::Resume,
            "only a .zarr run can be resumed; {} holds plain draws",
            to.path.display()
        );
        for path in plain_paths(format, &to.path, &contents) {
            require_writable(&path, to.existing == Existing::Replace)?;
        }
    }
    if let Some(folder) = folder.take_if(|folder| to.existing == Existing::Resume && folder.has_run()) {
        let header = Header::read(folder.path())?;
        header.require_same(&to.path, &model.to_json(), settings, &contents)?;
        let draws = settings.draws.filter(|_| settings.draws != header.settings.draws);
        let how =
            Continuation { draws, time_limit: settings.time_limit, checkpoint_every: to.checkpoint_every };
        return continue_run(folder, &how, device, monitor);
    }
    let bytes_per_draw =
        if format == Format::Csv { csv::bytes_per_draw(&contents) } else { contents.bytes_per_draw() };
    files::require_room(&to.path, bytes_per_draw, settings.least_draws()).map_err(Error::Input)?;

    // Nothing is written or removed before the device has taken the run.
    let extras = Extras {
        stored_chains: contents.all_chains,
        stores_states: contents.has_states(),
        ..Extras::default()
    };
    let mut driver = Driver::new(model, settings, &extras, device)?;
    let mut sink: Box<dyn Sink> = match format {
        Format::Npy => Box::new(npy::NpySink::create(&to.path, &contents)?),
        Format::Csv => Box::new(csv::CsvSink::create(&to.path, &contents)?),
        Format::Zarr => {
            let folder = folder.map_or_else(|| Folder::create(&to.path), Ok)?;
            Box::new(RunSink::create(folder, &mut driver, contents, to.checkpoint_every)?)
        }
    };
    record(&mut driver, sink.as_mut(), (Some(&to.path), bytes_per_draw), monitor)?;
    Ok(driver.finish()?.run)
}

fn plain_paths(format: Format, path: &Path, contents: &Contents) -> Vec<PathBuf> {
    match format {
        Format::Npy => npy::arrays(path, contents).into_iter().map(|(path, _)| path).collect(),
        _ => vec![path.into()],
    }
}

/// Finishes a stored run, on any device.
pub fn resume(path: &Path, how: &Continuation, device: &Device, monitor: Monitor) -> Result<Run> {
    Header::require_at(path)?;
    continue_run(Folder::lock(path)?, how, device, monitor)
}

fn continue_run(folder: Folder, how: &Continuation, device: &Device, monitor: Monitor) -> Result<Run> {
    let path = folder.path().to_owned();
    let (mut header, mut body) = checkpoint::read(&path)?;
    let model = model_from_json(&header.model)?;
    header.total_draws = how.draws.or(header.total_draws);
    let settings =
        Settings { draws: header.total_draws, time_limit: how.time_limit, ..header.settings.clone() };
    settings.validate(model.as_ref())?;
    if let Some(draws) = how.draws {
        body.state.aim_for(draws)?;
    }
    zarr::verify(&path, &header)?;
    if body.state.stage == Stage::Finished {
        // The run may have been killed between its last checkpoint and this.
        publish::publish(&path, &header)?;
        return header.into_run(&path);
    }
    let bytes_per_draw = header.contents.bytes_per_draw();
    files::require_room(&path, bytes_per_draw, settings.draws.unwrap_or(0).saturating_sub(header.draws))
        .map_err(Error::Input)?;

    let rule = Rule::new(model.as_ref(), settings, header.plan.clone());
    let mut driver = Driver::resume(rule, body.state, body.snapshot.take().as_ref(), device)?;
    let mut sink = RunSink::reopen(folder, header, &mut driver, how.checkpoint_every)?;
    record(&mut driver, &mut sink, (Some(&path), bytes_per_draw), monitor)?;
    Ok(driver.finish()?.run)
}

/// The result of a stored run, as at its last checkpoint. The run may still be going.
pub fn open(path: &Path) -> Result<Run> {
    let header = Header::read(path)?;
    zarr::verify_sizes(path, &header)?;
    header.into_run(path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DeviceChoice, SpinModel, sample};
    use std::ops::ControlFlow::Continue;

    #[test]
    fn a_lost_device_leaves_a_checkpoint_that_another_device_finishes() {
        let folder = tempfile::tempdir().unwrap();
        let to = Destination {
            path: folder.path().join("run.zarr"),
            checkpoint_every: Some(Duration::ZERO),
            ..Destination::default()
        };
        let settings =
            Settings { seed: Some(1), warmup: Some(100), draws: Some(1000), ..Settings::default() };
        let (ising, device) =
            (SpinModel::ising([8, 8], 0.3).unwrap(), Device::open(&DeviceChoice::Gpu).unwrap());
        let lost = sample_to(&ising, &settings, &device, &to, &mut |progress| {
            if progress.steps > 400 {
                device.gpu.as_ref().unwrap().lose();
            }
            Continue(())
        });
        assert!(matches!(&lost, Err(Error::Device(message)) if message.contains("lost")), "{lost:?}");
        assert!((1..1000).contains(&open(&to.path).unwrap().draws));

        let finished =
            resume(&to.path, &Continuation::default(), &Device::cpu(), &mut |_| Continue(())).unwrap();
        assert_eq!(finished.results, sample(&ising, &settings, &Device::cpu()).unwrap().results);
    }
}

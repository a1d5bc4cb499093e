//! Files that appear whole or not at all, and the checks that come before writing.

use crate::error::require;
use crate::text::bytes;
use crate::{Error, Result};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub const PARTIAL: &str = ".partial";

pub fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::Storage(format!("cannot write {}: {error}", path.display()))
}

pub fn cannot_read(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::Input(format!("cannot read {}: {error}", path.display()))
}

/// Opens a file, and locks it until it is closed or the process ends. `name` is what the lock guards.
pub fn open_locked(path: &Path, name: &Path) -> Result<File> {
    fs::create_dir_all(parent(path)).map_err(cannot_write(name))?;
    let file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
        .map_err(cannot_write(name))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            Err(Error::Input(format!("another process is writing {}", name.display())))
        }
        Err(TryLockError::Error(error)) => {
            Err(Error::Storage(format!("cannot lock {}: {error}", name.display())))
        }
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file under a temporary name, which is removed unless it is finished.
pub struct Partial {
    pub file: File,
    pub target: PathBuf,
    temporary: Option<PathBuf>,
}

impl Partial {
    pub fn create(target: &Path) -> Result<Self> {
        let mut temporary = target.as_os_str().to_owned();
        temporary.push(PARTIAL);
        let file = open_locked(temporary.as_ref(), target)?;
        file.set_len(0).map_err(cannot_write(target))?;
        Ok(Self { file, target: target.into(), temporary: Some(temporary.into()) })
    }

    pub fn finish(&mut self) -> Result<()> {
        if let Some(temporary) = &self.temporary {
            fs::rename(temporary, &self.target).map_err(cannot_write(&self.target))?;
        }
        self.temporary = None;
        Ok(())
    }

    /// Like `finish`, and the file then survives a loss of power.
    pub fn finish_durably(&mut self) -> Result<()> {
        self.file.sync_all().map_err(cannot_write(&self.target))?;
        self.finish()?;
        sync_folder(parent(&self.target));
        Ok(())
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            _ = fs::remove_file(temporary);
        }
    }
}

/// Makes a folder's new entries durable, on the systems that can.
pub fn sync_folder(path: &Path) {
    _ = File::open(path).and_then(|folder| folder.sync_all());
}

/// Replaces a file in one step.
pub fn write_whole(path: &Path, contents: &[u8]) -> Result<()> {
    let mut partial = Partial::create(path)?;
    partial.file.write_all(contents).map_err(cannot_write(path))?;
    partial.finish()
}

/// Refuses a path at which a file cannot or may not be written.
pub fn require_writable(path: &Path, may_replace: bool) -> Result<()> {
    require!(!path.is_dir(), "{} is a folder", path.display());
    require!(may_replace || !path.exists(), "{} exists; add --force to replace it", path.display());
    let base = nearest_existing(parent(path));
    require!(base.is_dir(), "cannot write {}: {} is not a folder", path.display(), base.display());
    Ok(())
}

fn nearest_existing(path: &Path) -> &Path {
    path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(Path::new("."))
}

/// Says what to change if so many more draws would not fit. A disk that does not tell is tried.
pub fn require_room(path: &Path, bytes_per_draw: u64, draws: u64) -> std::result::Result<(), String> {
    let needed = bytes_per_draw as f64 * draws as f64;
    match fs4::available_space(nearest_existing(path)) {
        Ok(free) if needed > free as f64 => Err(format!(
            "{} needs {} for {draws} draws per chain, but its disk has {} free; store less with --keep-chains or \
             --variables, or take fewer --draws with a larger --thin",
            path.display(),
            bytes(needed),
            bytes(free as f64)
        )),
        _ => Ok(()),
    }
}

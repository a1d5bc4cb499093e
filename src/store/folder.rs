//! A run's folder, held by one process at a time.

use super::files::{PARTIAL, cannot_read, cannot_write, open_locked};
use super::{Existing, checkpoint};
use crate::Result;
use crate::error::require;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const LOCK: &str = "lock";

pub struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn lock(path: &Path) -> Result<Self> {
        Ok(Self { path: path.into(), _lock: open_locked(&path.join(LOCK), path)? })
    }

    /// Locks the folder if it is there and `existing` allows its use. Nothing in it is removed yet.
    pub fn take(path: &Path, existing: Existing) -> Result<Option<Self>> {
        let name = path.display();
        if !path.exists() {
            return super::require_writable(path, false).map(|()| None);
        }
        require!(
            path.is_dir(),
            "{name} is a file, but a .zarr run is a folder; remove it or choose another name"
        );
        let has_run = path.join(checkpoint::FILE).exists();
        let is_zarr = [".zgroup", ".zarray", "zarr.json"].iter().any(|marker| path.join(marker).exists());
        require!(
            has_run || is_zarr || is_unused(path)?,
            "{name} is a folder that holds no run; remove it or choose another name"
        );
        // Before the other refusals, whose advice is wrong while another process is at work.
        let folder = if path.join(LOCK).exists() || existing != Existing::Refuse || is_unused(path)? {
            Some(Self::lock(path)?)
        } else {
            None
        };
        if !is_unused(path)? {
            require!(
                existing != Existing::Refuse,
                "{name} exists; add --resume to continue it, or --force to replace it"
            );
            require!(
                has_run || existing == Existing::Replace,
                "{name} has no checkpoint to resume from; add --force to replace it"
            );
        }
        Ok(folder)
    }

    /// Makes a folder that [`Self::take`] found absent.
    pub fn create(path: &Path) -> Result<Self> {
        let folder = Self::lock(path)?;
        require!(is_unused(path)?, "another process has just written {}", path.display());
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn has_run(&self) -> bool {
        self.path.join(checkpoint::FILE).exists()
    }

    /// Removes all but the lock and one file.
    pub fn clear_except(&self, kept: &str) -> Result<()> {
        let clear = || {
            for entry in fs::read_dir(&self.path)? {
                let entry = entry?;
                if entry.file_type()?.is_dir() {
                    fs::remove_dir_all(entry.path())?;
                } else if entry.file_name() != LOCK && entry.file_name() != kept {
                    fs::remove_file(entry.path())?;
                }
            }
            Ok(())
        };
        clear().map_err(cannot_write(&self.path))
    }
}

/// Whether a folder holds no more than a run that was killed before its first checkpoint leaves.
fn is_unused(path: &Path) -> Result<bool> {
    let leftovers = [LOCK.to_owned(), format!("{}{PARTIAL}", checkpoint::FILE)];
    let mut entries = fs::read_dir(path).map_err(cannot_read(path))?;
    Ok(entries.all(|entry| {
        entry.is_ok_and(|entry| leftovers.iter().any(|name| entry.file_name() == name.as_str()))
    }))
}

//! Writes chunk files, and has the disk take them while the run goes on.

use super::checkpoint::Chunks;
use super::chunk::Chunk;
use super::files::{cannot_write, sync_folder};
use super::variables::Variable;
use super::zarr;
use crate::Result;
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write;
use std::panic;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

/// Files that may be on their way to the disk at once.
const MAX_SYNCING: usize = 32;

pub struct ChunkWriter {
    folder: PathBuf,
    syncing: VecDeque<JoinHandle<Result<()>>>,
}

impl ChunkWriter {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), syncing: VecDeque::new() }
    }

    /// Writes a chunk that holds anything, and notes its checksum.
    pub fn write(&mut self, chunk: &Chunk, stored: &mut Chunks) -> Result<()> {
        if chunk.filled == 0 || chunk.chains == 0 {
            return Ok(());
        }
        let index = (chunk.first_draw / chunk.length as u64) as usize;
        stored.checksums.truncate(index);
        stored.checksums.push(zarr::checksum(chunk));
        let path = zarr::chunk_path(&self.folder, &chunk.variable, index);
        let write = || {
            fs::create_dir_all(zarr::array_folder(&self.folder, &chunk.variable))?;
            let mut file = File::options().write(true).create(true).truncate(false).open(&path)?;
            file.write_all(&chunk.bytes).map(|()| file)
        };
        let file = write().map_err(cannot_write(&path))?;
        self.wait_until(MAX_SYNCING - 1)?;
        let syncing = thread::Builder::new().spawn(move || file.sync_data().map_err(cannot_write(&path)));
        self.syncing.push_back(syncing.map_err(cannot_write(&self.folder))?);
        Ok(())
    }

    /// Returns once all that was written would survive a loss of power.
    pub fn sync(&mut self, variables: &[Variable]) -> Result<()> {
        self.wait_until(0)?;
        for variable in variables {
            zarr::array_folder(&self.folder, variable).ancestors().take(2).for_each(sync_folder);
        }
        Ok(())
    }

    fn wait_until(&mut self, left: usize) -> Result<()> {
        let mut due = self.syncing.drain(..self.syncing.len().saturating_sub(left));
        due.try_for_each(|thread| thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    }
}

//! Writes a whole run: draws, then a checkpoint that counts them, then what readers see.
//!
//! A kill at any point leaves the last checkpoint and all that it counts. A chunk that it counts in
//! part is overwritten in place, with the same bytes where it counts them.

use super::checkpoint::{self, Body, Chunks, Header};
use super::chunk::Chunk;
use super::chunk_writer::ChunkWriter;
use super::folder::Folder;
use super::record::Sink;
use super::variables::{Contents, Variable};
use super::zarr;
use crate::Result;
use crate::run::{Draws, Driver};
use std::time::{Duration, Instant};

const LEAST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);
/// Sampling lasts at least this many times as long as the checkpoint before it.
const INTERVALS_PER_COST: u32 = 20;

pub struct RunSink {
    folder: Folder,
    header: Header,
    chunks: Vec<Chunk>,
    writer: ChunkWriter,
    began: Instant,
    every: Option<Duration>,
    /// When the last checkpoint ended, and how long after it the next is due.
    committed: Instant,
    interval: Duration,
}

impl RunSink {
    pub fn create(
        folder: Folder,
        driver: &mut Driver,
        contents: Contents,
        every: Option<Duration>,
    ) -> Result<Self> {
        let settings = driver.rule.settings.clone();
        let cut = |variable: &Variable| Chunks {
            length: zarr::chunk_length(variable, contents.all_chains, settings.draws),
            checksums: Vec::new(),
        };
        let header = Header {
            model: driver.rule.model.to_json(),
            total_draws: settings.draws,
            plan: driver.rule.plan.clone(),
            chunks: contents.variables.iter().map(cut).collect(),
            settings,
            contents,
            draws: 0,
            devices: vec![driver.device.info()],
            run: None,
            details: Vec::new(),
        };
        // First, so that the folder is at all times the old run or the new one.
        checkpoint::write(folder.path(), &header, &Body { state: &driver.state, snapshot: None })?;
        folder.clear_except(checkpoint::FILE)?;
        Self::open(folder, header, every)
    }

    pub fn reopen(
        folder: Folder,
        mut header: Header,
        driver: &mut Driver,
        every: Option<Duration>,
    ) -> Result<Self> {
        header.add_device(&driver.device.info());
        let mut sink = Self::open(folder, header, every)?;
        // A new total must outlive a kill.
        sink.commit(driver)?;
        Ok(sink)
    }

    fn open(folder: Folder, header: Header, every: Option<Duration>) -> Result<Self> {
        super::publish::publish(folder.path(), &header)?;
        let last_chunk = |(index, (variable, chunks)): (usize, (&Variable, &Chunks))| {
            let (chains, length) = (header.contents.chains.len(), chunks.length as u64);
            if header.draws.is_multiple_of(length) || chains == 0 {
                return Ok(Chunk { first_draw: header.draws, ..Chunk::new(variable, chains, chunks.length) });
            }
            zarr::read_chunk(folder.path(), &header, index, (header.draws / length) as usize)
        };
        let chunks = header
            .contents
            .variables
            .iter()
            .zip(&header.chunks)
            .enumerate()
            .map(last_chunk)
            .collect::<Result<_>>()?;
        let (writer, now) = (ChunkWriter::new(folder.path()), Instant::now());
        Ok(Self {
            folder,
            header,
            chunks,
            writer,
            began: now,
            every,
            committed: now,
            interval: every.unwrap_or(LEAST_INTERVAL),
        })
    }
}

impl Sink for RunSink {
    fn write(&mut self, draws: &Draws) -> Result<()> {
        for (chunk, stored) in self.chunks.iter_mut().zip(&mut self.header.chunks) {
            chunk.add(draws, |chunk| self.writer.write(chunk, stored))?;
        }
        Ok(())
    }

    fn forget(&mut self, driver: &mut Driver) -> Result<()> {
        self.chunks.iter_mut().for_each(Chunk::forget);
        self.header.chunks.iter_mut().for_each(|stored| stored.checksums.clear());
        // The old draws may be overwritten only once no checkpoint counts them.
        self.commit(driver)
    }

    fn wants_checkpoint(&self) -> bool {
        self.committed.elapsed() >= self.interval
    }

    fn commit(&mut self, driver: &mut Driver) -> Result<()> {
        let began = Instant::now();
        for (chunk, stored) in self.chunks.iter().zip(&mut self.header.chunks) {
            self.writer.write(chunk, stored)?;
        }
        self.header.set_run(driver.result()?);
        let body = Body { state: &driver.state, snapshot: Some(driver.snapshot()?) };
        self.writer.sync(&self.header.contents.variables)?;
        checkpoint::write(self.folder.path(), &self.header, &body)?;
        super::publish::publish(self.folder.path(), &self.header)?;

        let by_age = (self.began.elapsed() / 10).clamp(LEAST_INTERVAL, LONGEST_INTERVAL);
        self.interval = self.every.unwrap_or(by_age.max(INTERVALS_PER_COST * began.elapsed()));
        self.committed = Instant::now();
        Ok(())
    }
}

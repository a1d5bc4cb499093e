//! Gathers blocks of draws, whatever their length, into pieces that are worth writing.

use super::variables::Variable;
use crate::Result;
use crate::run::Draws;

/// Large enough that a cluster's file system is not flooded with files or small writes.
pub const CHUNK_BYTES: usize = 8 << 20;

/// Some consecutive draws of one variable.
pub struct Chunk {
    pub variable: Variable,
    pub chains: usize,
    /// The draws that it has room for, that come before it, and that it holds.
    pub length: usize,
    pub first_draw: u64,
    pub filled: usize,
    /// By chain, draw, then element; little-endian.
    pub bytes: Vec<u8>,
}

impl Chunk {
    pub fn new(variable: &Variable, chains: usize, length: usize) -> Self {
        let bytes = vec![0; chains * length * variable.bytes()];
        Self { variable: variable.clone(), chains, length, first_draw: 0, filled: 0, bytes }
    }

    /// The draws of so many chains that make up [`CHUNK_BYTES`].
    pub fn full_length(variable: &Variable, chains: usize) -> usize {
        (CHUNK_BYTES / (variable.bytes() * chains.max(1))).max(1)
    }

    pub fn forget(&mut self) {
        (self.first_draw, self.filled) = (0, 0);
    }

    /// Each chain's draws so far.
    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        let size = self.variable.bytes();
        self.bytes.chunks(self.length * size).map(move |row| &row[..self.filled * size])
    }

    /// Takes a block, and calls `write` each time that the chunk is full.
    pub fn add(&mut self, draws: &Draws, mut write: impl FnMut(&Self) -> Result<()>) -> Result<()> {
        let mut taken = 0;
        while taken < draws.count {
            let count = (draws.count - taken).min(self.length - self.filled);
            self.copy(draws, taken, count);
            taken += count;
            self.filled += count;
            if self.filled == self.length {
                write(self)?;
                (self.first_draw, self.filled) = (self.first_draw + self.length as u64, 0);
            }
        }
        Ok(())
    }

    fn copy(&mut self, draws: &Draws, first: usize, count: usize) {
        let (size, columns, width) = (self.variable.bytes(), &self.variable.columns[..], draws.width);
        for (chain, row) in self.bytes.chunks_mut(self.length * size).enumerate() {
            let (target, start) =
                (&mut row[self.filled * size..][..count * size], chain * draws.count + first);
            if columns.is_empty() {
                target.copy_from_slice(&draws.states[start * size..][..count * size]);
                continue;
            }
            let (target, values) =
                (target.as_chunks_mut().0, &draws.values[start * width..][..count * width]);
            for (element, column) in columns.iter().enumerate() {
                let store = |(bytes, value): (&mut [u8; 8], &f64)| *bytes = value.to_le_bytes();
                // Without strides the loop is vectorised.
                if width == 1 && columns.len() == 1 {
                    target.iter_mut().zip(values).for_each(store);
                } else {
                    target[element..]
                        .iter_mut()
                        .step_by(columns.len())
                        .zip(values[column.index..].iter().step_by(width))
                        .for_each(store);
                }
            }
        }
    }
}

//! Plain draws as NumPy arrays with the dimensions (chain, draw, ...).
//!
//! Draws arrive for all chains at once, so a file grows in several *regions*: one per chain in C order,
//! or one per element in Fortran order. Regions are moved if the number of draws changes.

use super::chunk::Chunk;
use super::files::{Partial, cannot_write};
use super::record::Sink;
use super::variables::{Contents, Variable};
use crate::Result;
use crate::run::{Draws, Driver};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// Room for the longest shape, in the multiple of 64 that NumPy asks for.
const HEADER_BYTES: usize = 192;
/// With more chains, C order would cut a chunk into writes that are too small.
const MAX_C_ORDER_CHAINS: usize = 256;
const TILE_CHAINS: usize = 64;
const MOVE_BYTES: u64 = 4 << 20;

/// The files to write. Spins have a type and shape of their own, and so a file of their own.
pub fn arrays(path: &Path, contents: &Contents) -> Vec<(PathBuf, Variable)> {
    let (quantities, state) = contents.as_table();
    [path.into(), path.with_extension("states.npy")]
        .into_iter()
        .zip(quantities.into_iter().chain(state))
        .collect()
}

pub struct NpySink(Vec<(Chunk, Array)>);

struct Array {
    partial: Partial,
    is_fortran: bool,
    regions: u64,
    /// What one draw adds to a region.
    draw_bytes: u64,
    /// The draws that a region has room for, and that it holds.
    capacity: u64,
    draws: u64,
    transposed: Vec<u8>,
}

impl NpySink {
    pub fn create(path: &Path, contents: &Contents) -> Result<Self> {
        let chains = contents.chains.len();
        let create = |(path, variable): (PathBuf, Variable)| {
            let is_fortran = chains > MAX_C_ORDER_CHAINS.max(variable.elements());
            let regions = if is_fortran { variable.elements() } else { chains.max(1) };
            let (regions, draw_bytes) = (regions as u64, (chains * variable.bytes() / regions) as u64);
            let array = Array {
                partial: Partial::create(&path)?,
                is_fortran,
                regions,
                draw_bytes,
                capacity: 0,
                draws: 0,
                transposed: Vec::new(),
            };
            Ok((Chunk::new(&variable, chains, Chunk::full_length(&variable, chains)), array))
        };
        arrays(path, contents).into_iter().map(create).collect::<Result<_>>().map(Self)
    }
}

impl Sink for NpySink {
    fn reserve(&mut self, draws: u64) -> Result<()> {
        self.0
            .iter_mut()
            .try_for_each(|(_, array)| array.resize(draws).map_err(cannot_write(&array.partial.target)))
    }

    fn write(&mut self, draws: &Draws) -> Result<()> {
        self.0.iter_mut().try_for_each(|(chunk, array)| {
            chunk.add(draws, |chunk| array.append(chunk).map_err(cannot_write(&array.partial.target)))
        })
    }

    fn forget(&mut self, _: &mut Driver) -> Result<()> {
        for (chunk, array) in &mut self.0 {
            chunk.forget();
            array.draws = 0;
        }
        Ok(())
    }

    fn commit(&mut self, _: &mut Driver) -> Result<()> {
        for (chunk, array) in &mut self.0 {
            array.close(chunk).map_err(cannot_write(&array.partial.target))?;
        }
        self.0.iter_mut().try_for_each(|(_, array)| array.partial.finish())
    }
}

fn write_at(mut file: &File, position: u64, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(position))?;
    file.write_all(bytes)
}

impl Array {
    fn position(&self, region: u64, capacity: u64) -> u64 {
        HEADER_BYTES as u64 + region * capacity * self.draw_bytes
    }

    fn append(&mut self, chunk: &Chunk) -> io::Result<()> {
        let length = chunk.filled * self.draw_bytes as usize;
        let pieces: Vec<&[u8]> = if self.is_fortran {
            self.transposed.resize(length * self.regions as usize, 0);
            match chunk.variable.element_bytes {
                1 => transpose::<1>(chunk, &mut self.transposed),
                4 => transpose::<4>(chunk, &mut self.transposed),
                _ => transpose::<8>(chunk, &mut self.transposed),
            }
            self.transposed.chunks(length.max(1)).collect()
        } else {
            chunk.rows().collect()
        };
        for (region, piece) in (0..).zip(pieces) {
            write_at(
                &self.partial.file,
                self.position(region, self.capacity) + self.draws * self.draw_bytes,
                piece,
            )?;
        }
        self.draws += chunk.filled as u64;
        Ok(())
    }

    /// Moves what is written in the order in which nothing unread is overwritten.
    fn resize(&mut self, capacity: u64) -> io::Result<()> {
        let (mut file, used) = (&self.partial.file, self.draws * self.draw_bytes);
        let pieces = if capacity == self.capacity { 0 } else { used.div_ceil(MOVE_BYTES) };
        let (moves, mut buffer) = ((self.regions - 1) * pieces, Vec::new());
        for step in 0..moves {
            let index = if capacity > self.capacity { moves - 1 - step } else { step };
            let (region, offset) = (1 + index / pieces, index % pieces * MOVE_BYTES);
            buffer.resize((used - offset).min(MOVE_BYTES) as usize, 0);
            file.seek(SeekFrom::Start(self.position(region, self.capacity) + offset))?;
            file.read_exact(&mut buffer)?;
            write_at(file, self.position(region, capacity) + offset, &buffer)?;
        }
        self.capacity = capacity;
        Ok(())
    }

    fn close(&mut self, last: &Chunk) -> io::Result<()> {
        self.append(last)?;
        self.resize(self.draws)?;
        let sizes = [last.chains, self.draws as usize].into_iter().chain(last.variable.shape.iter().copied());
        let shape: Vec<String> = sizes.map(|size| size.to_string()).collect();
        let (data_type, order) = (last.variable.data_type(), if self.is_fortran { "True" } else { "False" });
        let fields = format!(
            "{{'descr': '{data_type}', 'fortran_order': {order}, 'shape': ({}), }}",
            shape.join(", ")
        );
        let text = format!("{fields:<width$}\n", width = HEADER_BYTES - 11);
        write_at(
            &self.partial.file,
            0,
            &[b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat(),
        )?;
        self.partial.file.set_len(self.position(self.regions, self.draws))
    }
}

/// Reverses the order of a chunk's dimensions, for elements of `N` bytes.
fn transpose<const N: usize>(chunk: &Chunk, target: &mut [u8]) {
    let (source, target) = (chunk.bytes.as_chunks::<N>().0, target.as_chunks_mut::<N>().0);
    let (shape, elements) = (&chunk.variable.shape, chunk.variable.elements());
    let reversed = |element: usize| {
        shape
            .iter()
            .rev()
            .fold((element, 0), |(rest, index), size| (rest / size, index * size + rest % size))
            .1
    };
    let regions: Vec<usize> = (0..elements).map(reversed).collect();
    let row = chunk.length * elements;
    for (tile, rows) in source.chunks(TILE_CHAINS * row).enumerate() {
        for draw in 0..chunk.filled {
            for (element, region) in regions.iter().enumerate() {
                let line = &mut target[(region * chunk.filled + draw) * chunk.chains + tile * TILE_CHAINS..];
                line.iter_mut()
                    .zip(rows.chunks_exact(row))
                    .for_each(|(cell, row)| *cell = row[draw * elements + element]);
            }
        }
    }
}

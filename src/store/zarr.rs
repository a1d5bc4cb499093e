//! A run's draws as the chunks of Zarr v2 arrays, uncompressed.

use super::checkpoint::{Header, damaged};
use super::chunk::Chunk;
use super::files::write_whole;
use super::variables::Variable;
use crate::Result;
use rayon::prelude::*;
use std::fs;
use std::path::{Path, PathBuf};

pub const GROUP_FILE: &str = ".zgroup";
pub const POSTERIOR: &str = "posterior";
/// Chunks are stored whole, so a short run gets short ones, down to this size.
const LEAST_CHUNK_BYTES: usize = 16 << 10;
const TYPICAL_DRAWS: u64 = 1024;

/// Draws per chunk. It follows from the whole run, so that the chunks of shards can be joined.
pub fn chunk_length(variable: &Variable, all_chains: usize, draws: Option<u64>) -> usize {
    let least = LEAST_CHUNK_BYTES / (variable.bytes() * all_chains);
    let (wanted, most) =
        (draws.unwrap_or(TYPICAL_DRAWS).max(least as u64), Chunk::full_length(variable, all_chains));
    wanted.div_ceil(wanted.div_ceil(most as u64)) as usize
}

pub fn array_folder(folder: &Path, variable: &Variable) -> PathBuf {
    folder.join(POSTERIOR).join(&variable.name)
}

pub fn chunk_path(folder: &Path, variable: &Variable, index: usize) -> PathBuf {
    array_folder(folder, variable).join(format!("0.{index}{}", ".0".repeat(variable.shape.len())))
}

/// That of the draws which the chunk holds, since later ones may be written beside them.
pub fn checksum(chunk: &Chunk) -> u32 {
    let mut sum = crc32fast::Hasher::new();
    if chunk.filled == chunk.length {
        sum.update(&chunk.bytes);
    } else {
        chunk.rows().for_each(|row| sum.update(row));
    }
    sum.finalize()
}

/// Each stored chunk's variable and index.
fn stored_chunks(header: &Header) -> Vec<(usize, usize)> {
    let of_variable =
        |variable: usize| (0..header.chunks[variable].checksums.len()).map(move |index| (variable, index));
    (0..header.chunks.len()).flat_map(of_variable).collect()
}

fn damaged_chunk(folder: &Path, path: &Path, cause: impl std::fmt::Display) -> crate::Error {
    damaged(folder, format!("{}: {cause}", path.strip_prefix(folder).unwrap_or(path).display()))
}

pub fn read_chunk(folder: &Path, header: &Header, variable: usize, index: usize) -> Result<Chunk> {
    let (chunks, variable) = (&header.chunks[variable], &header.contents.variables[variable]);
    let (path, chains, length) =
        (chunk_path(folder, variable, index), header.contents.chains.len(), chunks.length);
    let bytes = fs::read(&path).map_err(|error| damaged_chunk(folder, &path, error))?;
    let first_draw = (index * length) as u64;
    let filled = (header.draws - first_draw).min(length as u64) as usize;
    let chunk = Chunk { variable: variable.clone(), chains, length, first_draw, filled, bytes };
    if chunk.bytes.len() != chains * length * variable.bytes() || checksum(&chunk) != chunks.checksums[index]
    {
        return Err(damaged_chunk(folder, &path, "it fails its checksum"));
    }
    Ok(chunk)
}

/// Finds the draws that a broken copy has lost, without reading them all.
pub fn verify_sizes(folder: &Path, header: &Header) -> Result<()> {
    stored_chunks(header).into_iter().try_for_each(|(variable, index)| {
        let (length, variable) = (header.chunks[variable].length, &header.contents.variables[variable]);
        let (path, expected) =
            (chunk_path(folder, variable, index), header.contents.chains.len() * length * variable.bytes());
        match fs::metadata(&path).map_err(|error| damaged_chunk(folder, &path, error))?.len() {
            size if size == expected as u64 => Ok(()),
            size => Err(damaged_chunk(folder, &path, format!("it has {size} of {expected} bytes"))),
        }
    })
}

pub fn verify(folder: &Path, header: &Header) -> Result<()> {
    verify_sizes(folder, header)?;
    stored_chunks(header)
        .into_par_iter()
        .try_for_each(|(variable, index)| read_chunk(folder, header, variable, index).map(drop))
}

pub fn mark_as_group(folder: &Path) -> Result<()> {
    write_whole(&folder.join(GROUP_FILE), br#"{"zarr_format":2}"#)
}

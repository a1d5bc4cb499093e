//! A run as Zarr v2 arrays, uncompressed, with the dimension names that xarray reads.
//!
//! The draws' chunks are data. All else follows from the checkpoint, and is written again after it.

use super::checkpoint::{FORMAT_VERSION, Header, damaged};
use super::chunk::Chunk;
use super::files::{cannot_write, write_whole};
use super::variables::Variable;
use crate::{Estimate, Outcome, Result};
use rayon::prelude::*;
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};
use std::{fs, io};

pub const GROUP_FILE: &str = ".zgroup";
const CONSOLIDATED: &str = ".zmetadata";
const POSTERIOR: &str = "posterior";
const ESTIMATES: &str = "estimates";
const HISTOGRAMS: &str = "histograms";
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

/// Writes all that readers need to see the run as the header has it.
pub fn publish(folder: &Path, header: &Header) -> Result<()> {
    if header.draws == 0 {
        remove_arrays(folder).map_err(cannot_write(folder))?;
    }
    let mut tree = Tree { folder, metadata: Map::new() };
    let library =
        json!({"inference_library": "metrogpu", "inference_library_version": env!("CARGO_PKG_VERSION")});
    tree.group("", attributes(header));
    tree.group(POSTERIOR, library);
    let chains = header.contents.chains.clone();
    let labels: Vec<u8> = chains.clone().flat_map(|chain| (chain as i64).to_le_bytes()).collect();
    tree.vector(&format!("{POSTERIOR}/chain"), ("chain", chains.len()), "<i8", &labels, json!({}))?;
    for (variable, chunks) in header.contents.variables.iter().zip(&header.chunks) {
        let sizes = |chains: usize, draws: usize| [&[chains, draws], &variable.shape[..]].concat();
        let own = (0..variable.shape.len()).map(|axis| format!("{}_dim_{axis}", variable.name));
        let dimensions: Vec<String> = ["chain".into(), "draw".into()].into_iter().chain(own).collect();
        let sizes = [sizes(chains.len(), header.draws as usize), sizes(chains.len().max(1), chunks.length)];
        tree.array(
            &format!("{POSTERIOR}/{}", variable.name),
            sizes,
            variable.data_type(),
            json!({"_ARRAY_DIMENSIONS": dimensions}),
        );
    }
    if let Some(run) = &header.run {
        tree.estimates(&run.results[0])?;
        tree.histograms(&run.results[0])?;
    }
    for (key, value) in &tree.metadata {
        write_whole(&folder.join(key), value.to_string().as_bytes())?;
    }
    let consolidated = json!({"zarr_consolidated_format": 1, "metadata": tree.metadata});
    write_whole(&folder.join(CONSOLIDATED), consolidated.to_string().as_bytes())
}

/// The index goes first, so that no reader looks for what is gone.
fn remove_arrays(folder: &Path) -> io::Result<()> {
    let unless_absent =
        |error: io::Error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) };
    fs::remove_file(folder.join(CONSOLIDATED)).or_else(unless_absent)?;
    [POSTERIOR, ESTIMATES, HISTOGRAMS]
        .iter()
        .try_for_each(|group| fs::remove_dir_all(folder.join(group)).or_else(unless_absent))
}

/// The run's JSON without its arrays, and what only a stored run has.
fn attributes(header: &Header) -> Value {
    let mut settings = json!(header.settings);
    settings["draws"] = json!(header.total_draws);
    settings["keep_chains"] = json!(header.contents.all_chains);
    settings["variables"] = header.contents.variables.iter().map(|variable| variable.name.as_str()).collect();
    let mut attributes = match &header.run {
        Some(run) => json!(run),
        None => json!({"model": header.model, "seed": header.plan.seed, "draws": 0, "converged": false}),
    };
    let outcomes = attributes.get_mut("results").and_then(Value::as_array_mut).into_iter().flatten();
    outcomes
        .filter_map(Value::as_object_mut)
        .for_each(|outcome| outcome.retain(|key, _| key != ESTIMATES && key != HISTOGRAMS));
    attributes["format_version"] = json!(FORMAT_VERSION);
    attributes["settings"] = settings;
    attributes["devices"] = json!(header.devices);
    attributes
}

/// The metadata files of a hierarchy, by their paths.
struct Tree<'a> {
    folder: &'a Path,
    metadata: Map<String, Value>,
}

impl Tree<'_> {
    fn group(&mut self, name: &str, attributes: Value) {
        let prefix = if name.is_empty() { String::new() } else { format!("{name}/") };
        self.metadata.insert(format!("{prefix}{GROUP_FILE}"), json!({"zarr_format": 2}));
        self.metadata.insert(format!("{prefix}.zattrs"), attributes);
    }

    /// With any other fill value, xarray would read that value as missing.
    fn array(&mut self, name: &str, [shape, chunks]: [Vec<usize>; 2], data_type: &str, attributes: Value) {
        let array = json!({
            "zarr_format": 2, "shape": shape, "chunks": chunks, "dtype": data_type, "order": "C",
            "fill_value": null, "compressor": null, "filters": null,
        });
        self.metadata.insert(format!("{name}/.zarray"), array);
        self.metadata.insert(format!("{name}/.zattrs"), attributes);
    }

    /// An array of one dimension, with its data.
    fn vector(
        &mut self,
        name: &str,
        (dimension, length): (&str, usize),
        data_type: &str,
        data: &[u8],
        mut attributes: Value,
    ) -> Result<()> {
        attributes["_ARRAY_DIMENSIONS"] = json!([dimension]);
        self.array(name, [vec![length], vec![length.max(1)]], data_type, attributes);
        if length == 0 { Ok(()) } else { write_whole(&self.folder.join(name).join("0"), data) }
    }

    fn reals(&mut self, name: &str, dimension: &str, values: &[f64]) -> Result<()> {
        let data: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.vector(name, (dimension, values.len()), "<f8", &data, json!({}))
    }

    fn estimates(&mut self, outcome: &Outcome) -> Result<()> {
        self.group(ESTIMATES, json!({}));
        let names = outcome.estimates.keys();
        let width = names.clone().map(|name| name.chars().count()).max().unwrap_or(1);
        let padded = names.flat_map(|name| name.chars().chain(std::iter::repeat('\0')).take(width));
        let data: Vec<u8> = padded.flat_map(|letter| u32::from(letter).to_le_bytes()).collect();
        self.vector(
            &format!("{ESTIMATES}/quantity"),
            ("quantity", outcome.estimates.len()),
            &format!("<U{width}"),
            &data,
            json!({}),
        )?;
        for (field, name) in Estimate::FIELDS.into_iter().enumerate() {
            let values: Vec<f64> = outcome
                .estimates
                .values()
                .map(|estimate| estimate.fields()[field].unwrap_or(f64::NAN))
                .collect();
            self.reals(&format!("{ESTIMATES}/{name}"), "quantity", &values)?;
        }
        Ok(())
    }

    fn histograms(&mut self, outcome: &Outcome) -> Result<()> {
        self.group(HISTOGRAMS, json!({}));
        for (name, histogram) in &outcome.histograms {
            let counts: Vec<u8> = histogram.counts.iter().flat_map(|count| count.to_le_bytes()).collect();
            let outside = json!({"below": histogram.below, "above": histogram.above});
            self.vector(
                &format!("{HISTOGRAMS}/{name}"),
                (&format!("{name}_bin"), histogram.counts.len()),
                "<u8",
                &counts,
                outside,
            )?;
            self.reals(&format!("{HISTOGRAMS}/{name}_edges"), &format!("{name}_edge"), &histogram.edges)?;
        }
        Ok(())
    }
}

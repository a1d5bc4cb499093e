//! All of a stored run but its draws, as Zarr v2 with the dimension names that xarray reads.
//!
//! It follows from the checkpoint, and is written again after it.

use super::checkpoint::{FORMAT_VERSION, Header};
use super::files::{cannot_write, write_whole};
use super::zarr::{GROUP_FILE, POSTERIOR};
use crate::{Outcome, Result, model_from_json};
use serde_json::{Map, Value, json};
use std::path::Path;
use std::{fs, io};

const CONSOLIDATED: &str = ".zmetadata";
const ESTIMATES: &str = "estimates";
const EDGES: &str = "edges";
const HISTOGRAMS: &str = "histograms";
const SAMPLES: &str = "samples";

/// Writes all that readers need to see the run as the header has it.
pub fn publish(folder: &Path, header: &Header) -> Result<()> {
    if header.draws == 0 {
        remove_arrays(folder).map_err(cannot_write(folder))?;
    }
    let mut tree = Tree { folder, metadata: Map::new(), betas: &header.contents.betas };
    let library =
        json!({"inference_library": "metrogpu", "inference_library_version": env!("CARGO_PKG_VERSION")});
    tree.group("", attributes(header));
    tree.scanned_group(POSTERIOR, library)?;
    let chains = header.contents.chains.clone();
    tree.labels(POSTERIOR, "chain", chains.clone())?;
    for (variable, chunks) in header.contents.variables.iter().zip(&header.chunks) {
        let sizes = |chains: usize, draws: usize| [&[chains, draws], &variable.shape[..]].concat();
        let scanned = header.contents.betas.first().map(|_| "beta".to_owned());
        let own = (0..variable.shape.len() - scanned.iter().len())
            .map(|axis| format!("{}_dim_{axis}", variable.name));
        let dimensions: Vec<String> =
            ["chain".into(), "draw".into()].into_iter().chain(own).chain(scanned).collect();
        if let Some(labels) = &variable.labels {
            tree.texts(&format!("{POSTERIOR}/{}", dimensions[2]), &dimensions[2], labels.iter())?;
        }
        let sizes = [sizes(chains.len(), header.draws as usize), sizes(chains.len().max(1), chunks.length)];
        tree.array(
            &format!("{POSTERIOR}/{}", variable.name),
            sizes,
            variable.data_type(),
            json!({"_ARRAY_DIMENSIONS": dimensions}),
        );
    }
    if let Some(run) = &header.run {
        tree.estimates(&run.results)?;
        tree.edges(&run.results)?;
        tree.histograms(&run.results)?;
        if let Some(samples) = run.samples {
            tree.samples(header, samples, run.chains)?;
        }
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
    [POSTERIOR, ESTIMATES, EDGES, HISTOGRAMS, SAMPLES]
        .iter()
        .try_for_each(|group| fs::remove_dir_all(folder.join(group)).or_else(unless_absent))
}

/// The run's JSON without its arrays, and what only a stored run has.
fn attributes(header: &Header) -> Value {
    let mut settings = json!(header.settings);
    settings["draws"] = json!(header.total_draws);
    settings["keep_chains"] = json!(header.contents.all_chains);
    settings["variables"] = header.contents.variables.iter().map(|variable| variable.name.as_str()).collect();
    // A graph's terms and a program's data can be large, and only resuming needs them.
    let fields = header
        .model
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| *name != "terms" && *name != "data");
    let model: Value = fields.map(|(name, value)| (name, value.clone())).collect();
    let mut attributes = match &header.run {
        Some(run) => json!(run.outline(model)),
        None => json!({"model": model, "seed": header.plan.seed, "draws": 0, "converged": false}),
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
    /// Those of a scan.
    betas: &'a [f64],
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

    /// An array of one chunk, with its data.
    fn whole(
        &mut self,
        name: &str,
        dimensions: &[(&str, usize)],
        data_type: &str,
        data: &[u8],
        mut attributes: Value,
    ) -> Result<()> {
        let (names, shape): (Vec<&str>, Vec<usize>) = dimensions.iter().copied().unzip();
        attributes["_ARRAY_DIMENSIONS"] = json!(names);
        let chunk = shape.iter().map(|&size| size.max(1)).collect();
        self.array(name, [shape, chunk], data_type, attributes);
        if data.is_empty() {
            Ok(())
        } else {
            write_whole(&self.folder.join(name).join(vec!["0"; names.len()].join(".")), data)
        }
    }

    fn labels(&mut self, group: &str, dimension: &str, labels: std::ops::Range<usize>) -> Result<()> {
        let data: Vec<u8> = labels.clone().flat_map(|label| (label as i64).to_le_bytes()).collect();
        self.whole(&format!("{group}/{dimension}"), &[(dimension, labels.len())], "<i8", &data, json!({}))
    }

    fn texts(
        &mut self,
        name: &str,
        dimension: &str,
        texts: impl Iterator<Item: AsRef<str>> + Clone,
    ) -> Result<()> {
        let width = texts.clone().map(|text| text.as_ref().chars().count()).fold(1, usize::max);
        let mut data = Vec::new();
        for text in texts {
            let padded = text.as_ref().chars().chain(std::iter::repeat('\0')).take(width);
            data.extend(padded.flat_map(|letter| u32::from(letter).to_le_bytes()));
        }
        self.whole(name, &[(dimension, data.len() / (4 * width))], &format!("<U{width}"), &data, json!({}))
    }

    /// A group that, in a scan, has the coordinate `beta`.
    fn scanned_group(&mut self, name: &str, attributes: Value) -> Result<()> {
        self.group(name, attributes);
        let data: Vec<u8> = self.betas.iter().flat_map(|beta| beta.to_le_bytes()).collect();
        if data.is_empty() {
            Ok(())
        } else {
            self.whole(&format!("{name}/beta"), &[("beta", self.betas.len())], "<f8", &data, json!({}))
        }
    }

    /// An array of 8-byte elements along one dimension and, in a scan, `beta`. `element` takes the temperature and the index.
    fn scanned(
        &mut self,
        name: &str,
        dimension: (&str, usize),
        data_type: &str,
        attributes: Value,
        element: impl Fn(usize, usize) -> [u8; 8],
    ) -> Result<()> {
        let results = self.betas.len().max(1);
        let data: Vec<u8> =
            (0..dimension.1 * results).flat_map(|index| element(index % results, index / results)).collect();
        self.whole(name, &[dimension, ("beta", results)][..results.min(2)], data_type, &data, attributes)
    }

    fn reals(
        &mut self,
        name: &str,
        dimension: (&str, usize),
        value: impl Fn(usize, usize) -> Option<f64>,
    ) -> Result<()> {
        self.scanned(name, dimension, "<f8", json!({}), |result, index| {
            value(result, index).unwrap_or(f64::NAN).to_le_bytes()
        })
    }

    fn estimates(&mut self, outcomes: &[Outcome]) -> Result<()> {
        self.scanned_group(ESTIMATES, json!({}))?;
        let dimension = ("quantity", outcomes[0].estimates.len());
        self.texts(&format!("{ESTIMATES}/quantity"), dimension.0, outcomes[0].estimates.keys())?;
        for (name, _) in outcomes[0].estimates[0].fields() {
            self.reals(&format!("{ESTIMATES}/{name}"), dimension, |result, index| {
                Some(outcomes[result].estimates[index].fields().find(|field| field.0 == name)?.1)
            })?;
        }
        Ok(())
    }

    fn edges(&mut self, outcomes: &[Outcome]) -> Result<()> {
        let all: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.edges.as_ref()).collect();
        let Some(labels) = all.first().map(|edges| &edges.labels) else { return Ok(()) };
        self.scanned_group(EDGES, json!({}))?;
        for (end, name) in ["first", "second"].into_iter().enumerate() {
            self.texts(&format!("{EDGES}/{name}"), "edge", labels.iter().map(|edge| &edge[end]))?;
        }
        self.reals(&format!("{EDGES}/mean"), ("edge", labels.len()), |result, edge| {
            Some(all[result].mean[edge])
        })?;
        self.reals(&format!("{EDGES}/mcse"), ("edge", labels.len()), |result, edge| {
            Some(all[result].mcse[edge])
        })
    }

    /// In a scan, a histogram with fewer bins than the others is padded with counts of 0 and edges of NaN.
    fn histograms(&mut self, outcomes: &[Outcome]) -> Result<()> {
        self.scanned_group(HISTOGRAMS, json!({}))?;
        for name in outcomes[0].histograms.keys() {
            let all: Vec<_> = outcomes.iter().map(|outcome| &outcome.histograms[name]).collect();
            let bins = all.iter().map(|histogram| histogram.counts.len()).max().unwrap_or(0);
            let (below, above): (Vec<u64>, Vec<u64>) =
                all.iter().map(|histogram| (histogram.below, histogram.above)).unzip();
            let outside = if all.len() > 1 {
                json!({"below": below, "above": above})
            } else {
                json!({"below": below[0], "above": above[0]})
            };
            let count = |result: usize, bin: usize| all[result].counts.get(bin).unwrap_or(&0).to_le_bytes();
            self.scanned(
                &format!("{HISTOGRAMS}/{name}"),
                (&format!("{name}_bin"), bins),
                "<u8",
                outside,
                count,
            )?;
            self.reals(
                &format!("{HISTOGRAMS}/{name}_edges"),
                (&format!("{name}_edge"), bins + 1),
                |result, edge| all[result].edges.get(edge).copied(),
            )?;
        }
        Ok(())
    }

    /// Each disorder sample's thermal means and bonds.
    fn samples(&mut self, header: &Header, count: usize, sample_chains: usize) -> Result<()> {
        let first = header.plan.own.start / sample_chains;
        self.scanned_group(SAMPLES, json!({}))?;
        self.labels(SAMPLES, "sample", first..first + count)?;
        for name in header.details[0].samples.keys() {
            self.reals(&format!("{SAMPLES}/{name}"), ("sample", count), |result, sample| {
                Some(header.details[result].samples[name][sample])
            })?;
        }
        let model = model_from_json(&header.model)?;
        let Some((shape, _)) = model.bonds(first) else { return Ok(()) };
        let names: Vec<String> = (1..shape.len()).map(|axis| format!("site_dim_{}", axis - 1)).collect();
        let names = ["sample", "axis"].into_iter().chain(names.iter().map(String::as_str));
        let dimensions: Vec<(&str, usize)> = names.zip([count].into_iter().chain(shape)).collect();
        // The bonds never change, so they are written once.
        let name = format!("{SAMPLES}/bonds");
        let missing = if self.folder.join(&name).join(".zarray").exists() { 0 } else { count };
        let data: Vec<i8> = (first..first + missing)
            .filter_map(|sample| model.bonds(sample))
            .flat_map(|(_, bonds)| bonds)
            .collect();
        self.whole(&name, &dimensions, "|i1", bytemuck::cast_slice(&data), json!({}))
    }
}

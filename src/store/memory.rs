//! Draws as arrays in memory: those of a run as it is made, or of a stored one.

use super::checkpoint::Header;
use super::record::{Sink, record};
use super::variables::{Contents, Variable};
use super::{Destination, zarr};
use crate::device::require_memory;
use crate::run::{Draws, Driver, Extras, Monitor};
use crate::{Device, Model, Result, Run, Settings};
use std::path::Path;

/// Which draws to keep.
#[derive(Debug, Clone, Default)]
pub struct Keep {
    /// As in a [`Destination`].
    pub keep_chains: Option<usize>,
    pub save_states: bool,
    pub variables: Option<Vec<String>>,
    /// Add `last_state`: every chain's spins at the end, as one draw.
    pub last_states: bool,
}

/// One variable's draws, by draw, then chain, then its own dimensions and a scan's temperatures.
#[derive(Debug, Clone, PartialEq)]
pub struct Array {
    pub name: String,
    pub shape: Vec<usize>,
    /// In NumPy's notation: `<f8`, `<f4` or `|i1`.
    pub data_type: &'static str,
    pub bytes: Vec<u8>,
}

impl Array {
    fn new(variable: &Variable, [draws, chains]: [usize; 2], bytes: Vec<u8>) -> Self {
        let shape = [&[draws, chains], &variable.shape[..]].concat();
        Self { name: variable.name.clone(), shape, data_type: variable.data_type(), bytes }
    }
}

struct MemorySink<'a> {
    contents: &'a Contents,
    arrays: Vec<Vec<u8>>,
    draws: usize,
}

impl Sink for MemorySink<'_> {
    fn reserve(&mut self, draws: u64) -> Result<()> {
        require_memory(
            "the kept draws",
            self.contents.bytes_per_draw().saturating_mul(draws) as usize,
            "keep fewer chains, or write them to a file",
        )
    }

    fn write(&mut self, draws: &Draws) -> Result<()> {
        for (variable, bytes) in self.contents.variables.iter().zip(&mut self.arrays) {
            if variable.is_state() {
                bytes.extend(&draws.states);
                continue;
            }
            bytes.reserve(draws.count * self.contents.chains.len() * variable.bytes());
            for draw in 0..draws.count {
                for values in draws.values.chunks(draws.count * draws.width).take(self.contents.chains.len())
                {
                    let values = &values[draw * draws.width..];
                    variable
                        .columns
                        .iter()
                        .for_each(|column| bytes.extend(values[column.index].to_le_bytes()));
                }
            }
        }
        self.draws += draws.count;
        Ok(())
    }

    fn forget(&mut self, _: &mut Driver) -> Result<()> {
        self.arrays.iter_mut().for_each(Vec::clear);
        self.draws = 0;
        Ok(())
    }

    fn commit(&mut self, _: &mut Driver) -> Result<()> {
        Ok(())
    }
}

/// Like [`crate::sample_with_progress`], and returns the draws too.
pub fn sample_with_draws(
    model: &dyn Model,
    settings: &Settings,
    device: &Device,
    keep: &Keep,
    monitor: Monitor,
) -> Result<(Run, Vec<Array>)> {
    settings.validate(model)?;
    let Keep { keep_chains, save_states, ref variables, last_states } = *keep;
    let choose = |to: Destination| Contents::choose(model, settings, &to);
    let contents = choose(Destination {
        keep_chains,
        save_states,
        variables: variables.clone(),
        ..Destination::default()
    })?;
    let last = last_states
        .then(|| choose(Destination { save_states: true, ..Destination::default() }))
        .transpose()?;
    let extras = Extras {
        stored_chains: contents.all_chains,
        stores_states: contents.has_states(),
        ..Extras::default()
    };
    let mut driver = Driver::new(model, settings, &extras, device)?;
    let mut sink =
        MemorySink { contents: &contents, arrays: vec![Vec::new(); contents.variables.len()], draws: 0 };
    record(&mut driver, &mut sink, (None, 0), monitor)?;

    let sizes = [sink.draws, contents.chains.len()];
    let mut arrays: Vec<Array> = contents
        .variables
        .iter()
        .zip(sink.arrays)
        .map(|(variable, bytes)| Array::new(variable, sizes, bytes))
        .collect();
    if let Some(state) = last.and_then(|last| last.as_table().1).filter(|_| sink.draws > 0) {
        let chains = driver.rule.plan.own.len();
        arrays.push(Array {
            name: "last_state".into(),
            ..Array::new(&state, [1, chains], driver.states(chains)?)
        });
    }
    Ok((driver.finish()?.run, arrays))
}

/// All draws of a stored run, as at its last checkpoint.
pub fn stored_draws(path: &Path) -> Result<Vec<Array>> {
    let header = Header::read(path)?;
    let sizes = [header.draws as usize, header.contents.chains.len()];
    require_memory(
        "the stored draws",
        header.contents.bytes_per_draw() as usize * sizes[0],
        "read the folder in parts, with xarray",
    )?;
    let array = |(index, variable): (usize, &Variable)| {
        let mut bytes = Vec::with_capacity(sizes[0] * sizes[1] * variable.bytes());
        for chunk in 0..header.chunks[index].checksums.len() {
            let chunk = zarr::read_chunk(path, &header, index, chunk)?;
            for draw in 0..chunk.filled {
                chunk
                    .rows()
                    .for_each(|row| bytes.extend(&row[draw * variable.bytes()..][..variable.bytes()]));
            }
        }
        Ok(Array::new(variable, sizes, bytes))
    };
    header.contents.variables.iter().enumerate().map(array).collect()
}

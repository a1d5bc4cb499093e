//! Plain draws as CSV: one row per draw, chain and temperature, in the order in which they are made.

use super::files::{Partial, cannot_write};
use super::record::Sink;
use super::variables::{Column, Contents};
use crate::Result;
use crate::run::{Draws, Driver};
use crate::text::spreadsheet_text;
use std::fs::File;
use std::io::{self, Seek};
use std::ops::Range;
use std::path::Path;

/// An estimate, for the check that a run will fit.
pub fn bytes_per_draw(contents: &Contents) -> u64 {
    let width = |variable: &super::variables::Variable| {
        variable.elements() * (5 * variable.element_bytes).div_ceil(2)
    };
    (contents.chains.len()
        * (12 + 30 * contents.betas.len() + contents.variables.iter().map(width).sum::<usize>())) as u64
}

pub struct CsvSink {
    writer: csv::Writer<File>,
    partial: Partial,
    titles: Vec<String>,
    columns: Vec<Column>,
    betas: Vec<f64>,
    /// Those of one state at one temperature, and the bytes of each.
    sites: usize,
    spin_bytes: usize,
    chains: Range<usize>,
    draws: u64,
}

impl CsvSink {
    pub fn create(path: &Path, contents: &Contents) -> Result<Self> {
        let (quantities, state) = contents.as_table();
        let (betas, results) = (contents.betas.clone(), contents.betas.len().max(1));
        let columns = quantities.map_or(Vec::new(), |table| table.columns);
        let (sites, spin_bytes) =
            state.as_ref().map_or((0, 1), |state| (state.elements() / results, state.element_bytes));
        let labels = state.as_ref().and_then(|state| state.labels.as_ref());
        let names = columns.iter().step_by(results).map(|column| spreadsheet_text(&column.name));
        let titles = ["chain".into(), "draw".into()]
            .into_iter()
            .chain(betas.first().map(|_| "beta".into()))
            .chain(names)
            .chain((0..sites).map(|site| {
                format!("state[{}]", labels.map_or((site + 1).to_string(), |labels| labels.get(site)))
            }))
            .collect();
        let partial = Partial::create(path)?;
        let file = partial.file.try_clone().map_err(cannot_write(path))?;
        let writer = csv::WriterBuilder::new().has_headers(false).buffer_capacity(1 << 20).from_writer(file);
        let mut sink = Self {
            writer,
            partial,
            titles,
            columns,
            betas,
            sites,
            spin_bytes,
            chains: contents.chains.clone(),
            draws: 0,
        };
        sink.begin().map_err(cannot_write(path))?;
        Ok(sink)
    }

    fn begin(&mut self) -> io::Result<()> {
        self.writer.flush()?;
        self.partial.file.set_len(0)?;
        self.partial.file.rewind()?;
        self.draws = 0;
        Ok(self.writer.write_record(&self.titles)?)
    }
}

impl Sink for CsvSink {
    fn write(&mut self, draws: &Draws) -> Result<()> {
        let (mut values, mut whole_spins, mut real_spins) = (Vec::new(), Vec::new(), Vec::new());
        let results = self.betas.len().max(1);
        let state_bytes = results * self.sites * self.spin_bytes;
        for draw in 0..draws.count {
            for (index, result) in (0..self.chains.len() * results).map(|row| (row / results, row % results))
            {
                let row = index * draws.count + draw;
                let columns = self.columns.iter().skip(result).step_by(results);
                let quantities = columns.map(|column| draws.values[row * draws.width + column.index]);
                values.splice(.., self.betas.get(result).copied().into_iter().chain(quantities));
                let state = &draws.states[row * state_bytes..][..state_bytes];
                if self.spin_bytes == 1 {
                    whole_spins
                        .splice(.., state.iter().skip(result).step_by(results).map(|&spin| spin as i8));
                } else {
                    real_spins.splice(
                        ..,
                        state
                            .as_chunks()
                            .0
                            .iter()
                            .skip(result)
                            .step_by(results)
                            .map(|&spin| f32::from_le_bytes(spin)),
                    );
                }
                let record = (self.chains.start + index, self.draws, &values, &whole_spins, &real_spins);
                self.writer
                    .serialize(record)
                    .map_err(|error| cannot_write(&self.partial.target)(error.into()))?;
            }
            self.draws += 1;
        }
        Ok(())
    }

    fn forget(&mut self, _: &mut Driver) -> Result<()> {
        self.begin().map_err(cannot_write(&self.partial.target))
    }

    fn commit(&mut self, _: &mut Driver) -> Result<()> {
        self.writer.flush().map_err(cannot_write(&self.partial.target))?;
        self.partial.finish()
    }
}

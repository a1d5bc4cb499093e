//! Plain draws as CSV: one row per draw of each chain, in the order in which they are made.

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
        variable.elements() * if variable.is_state() { 3 } else { 20 }
    };
    (contents.chains.len() * (12 + contents.variables.iter().map(width).sum::<usize>())) as u64
}

pub struct CsvSink {
    writer: csv::Writer<File>,
    partial: Partial,
    titles: Vec<String>,
    columns: Vec<Column>,
    sites: usize,
    chains: Range<usize>,
    draws: u64,
}

impl CsvSink {
    pub fn create(path: &Path, contents: &Contents) -> Result<Self> {
        let (quantities, state) = contents.as_table();
        let (columns, sites) =
            (quantities.map_or(Vec::new(), |table| table.columns), state.map_or(0, |state| state.elements()));
        let names = columns.iter().map(|column| spreadsheet_text(&column.name));
        let titles = ["chain".into(), "draw".into()]
            .into_iter()
            .chain(names)
            .chain((1..=sites).map(|site| format!("state[{site}]")))
            .collect();
        let partial = Partial::create(path)?;
        let file = partial.file.try_clone().map_err(cannot_write(path))?;
        let writer = csv::WriterBuilder::new().has_headers(false).buffer_capacity(1 << 20).from_writer(file);
        let mut sink =
            Self { writer, partial, titles, columns, sites, chains: contents.chains.clone(), draws: 0 };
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
        let mut values = Vec::new();
        for draw in 0..draws.count {
            for (index, chain) in self.chains.clone().enumerate() {
                let row = index * draws.count + draw;
                values.clear();
                values.extend(
                    self.columns
                        .iter()
                        .map(|column| column.value(draws.values[row * draws.quantities + column.index])),
                );
                let record = (chain, self.draws, &values, &draws.spins[row * self.sites..][..self.sites]);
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

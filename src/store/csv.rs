//! Plain draws as CSV: one row per draw, chain and temperature, in the order in which they are made.

use super::files::{Partial, cannot_write};
use super::record::Sink;
use super::variables::{Column, Contents};
use crate::Result;
use crate::run::{Draws, Driver};
use crate::text::spreadsheet_text;
use rayon::prelude::*;
use std::hint::select_unpredictable;
use std::io::{self, Seek, Write};
use std::ops::Range;
use std::path::Path;

/// The numbers that a thread formats at a time.
const TASK_CELLS: usize = 1 << 14;

/// An estimate, for the check that a run will fit.
pub fn bytes_per_draw(contents: &Contents) -> u64 {
    let width = |variable: &super::variables::Variable| {
        variable.elements() * (5 * variable.element_bytes).div_ceil(2)
    };
    (contents.chains.len()
        * (12 + 30 * contents.betas.len() + contents.variables.iter().map(width).sum::<usize>())) as u64
}

pub struct CsvSink {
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
        let mut sink = Self {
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
        self.partial.file.set_len(0)?;
        self.partial.file.rewind()?;
        self.draws = 0;
        let mut writer = csv::Writer::from_writer(&self.partial.file);
        writer.write_record(&self.titles)?;
        writer.flush()
    }

    /// Some of a block's rows. Numbers need no quotes, and serde would take several times as long.
    fn text(&self, draws: &Draws, rows: Range<usize>) -> Vec<u8> {
        let (results, mut text) = (self.betas.len().max(1), Vec::new());
        let (state_bytes, mut whole, mut real) =
            (results * self.sites * self.spin_bytes, itoa::Buffer::new(), zmij::Buffer::new());
        let add = |text: &mut Vec<u8>, number: &str| {
            text.push(b',');
            text.extend_from_slice(number.as_bytes());
        };
        for row in rows {
            let (draw, chain, result) =
                (row / results / self.chains.len(), row / results % self.chains.len(), row % results);
            text.extend_from_slice(whole.format(self.chains.start + chain).as_bytes());
            add(&mut text, whole.format(self.draws + draw as u64));
            let (at, columns) =
                (chain * draws.count + draw, self.columns.iter().skip(result).step_by(results));
            let quantities = columns.map(|column| &draws.values[at * draws.width + column.index]);
            self.betas
                .get(result)
                .into_iter()
                .chain(quantities)
                .for_each(|&value| add(&mut text, real.format(value)));
            let state = &draws.states[at * state_bytes..][..state_bytes];
            if self.spin_bytes == 1 {
                state.iter().skip(result).step_by(results).for_each(|&spin| add_spin(&mut text, spin as i8));
            } else {
                let angles = state.as_chunks().0.iter().skip(result).step_by(results);
                angles.for_each(|&angle| add(&mut text, real.format(f32::from_le_bytes(angle))));
            }
            text.push(b'\n');
        }
        text
    }
}

/// From −1 to 99, with no branch: spins cannot be guessed.
fn add_spin(text: &mut Vec<u8>, spin: i8) {
    let (size, is_short) = (spin.unsigned_abs(), (0..10).contains(&spin));
    let first = select_unpredictable(spin < 0, b'-', b'0' + select_unpredictable(is_short, size, size / 10));
    text.extend_from_slice(&[b',', first, b'0' + size % 10]);
    text.truncate(text.len() - usize::from(is_short));
}

impl Sink for CsvSink {
    fn write(&mut self, draws: &Draws) -> Result<()> {
        let rows = draws.count * self.chains.len() * self.betas.len().max(1);
        let task = TASK_CELLS.div_ceil(self.titles.len());
        let firsts = Vec::from_iter((0..rows).step_by(task));
        for firsts in firsts.chunks(2 * rayon::current_num_threads()) {
            let texts: Vec<_> =
                firsts.par_iter().map(|&first| self.text(draws, first..rows.min(first + task))).collect();
            for text in texts {
                self.partial.file.write_all(&text).map_err(cannot_write(&self.partial.target))?;
            }
        }
        self.draws += draws.count as u64;
        Ok(())
    }

    fn forget(&mut self, _: &mut Driver) -> Result<()> {
        self.begin().map_err(cannot_write(&self.partial.target))
    }

    fn commit(&mut self, _: &mut Driver) -> Result<()> {
        self.partial.finish()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spin_is_written_as_its_number() {
        for spin in -1..crate::SpinModel::MAX_Q as i8 {
            let mut text = b"0".to_vec();
            super::add_spin(&mut text, spin);
            assert_eq!(text, format!("0,{spin}").as_bytes());
        }
    }
}

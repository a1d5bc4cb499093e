//! A square matrix Q, for the energy xᵀQx.

use super::lines::{self, Line};
use super::settled;
use crate::boltzmann::{Quadratic, Vartype};
use crate::error::require;
use crate::text::number;
use crate::{Error, Result};
use npyz::{DType, NpyFile, TypeChar};

pub const NPY_MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit. The header's parser is slow on deep nesting, which no matrix needs.
const MAX_NPY_HEADER: usize = 10_000;

/// Only Qᵢⱼ + Qⱼᵢ matters, so the entries may be by row or by column.
fn model(entries: &[f64], side: usize, vartype: Vartype) -> Result<Quadratic> {
    let terms = entries.iter().enumerate().filter(|&(_, &entry)| entry != 0.0);
    let terms = terms.map(|(index, &entry)| ([index / side, index % side].map(|unit| unit as u32), entry));
    Quadratic::new(vartype, vec![0.0; side], terms, 0.0)
}

fn cells(line: Line<'_>) -> Vec<&str> {
    let cells: Vec<&str> = match [';', ',', '\t'].into_iter().find(|&mark| line.text.contains(mark)) {
        Some(mark) => line.text.split(mark).collect(),
        None => line.text.split_whitespace().collect(),
    };
    cells.into_iter().map(|cell| cell.trim().trim_matches('"')).collect()
}

/// Rows of numbers. A first row may hold labels, and a first column the same labels, as pandas saves them.
pub fn table(text: &str, vartype: Option<Vartype>) -> Result<Quadratic> {
    let vartype = settled(lines::stated_vartype(text)?, vartype)?;
    let mut rows: Vec<Line> = lines::content(text).collect();
    rows.retain(|row| !row.text.chars().all(|letter| matches!(letter, ',' | ';')));
    let Some(&top) = rows.first() else {
        return Err(Error::Input("the file is empty; expected a square matrix".into()));
    };
    let mut labels = cells(top);
    let is_counted = labels.iter().zip(0..).all(|(cell, column)| cell.parse() == Ok(column));
    // A first row holds labels if the last of them begins the last row, or if there is a row too many for a square.
    let has_index = rows.len() > 1 && {
        let last = cells(rows[rows.len() - 1]);
        last.len() == rows.len() && last.first() == labels.last() && number(labels[0]).is_none()
    };
    let is_extra = rows.len() == labels.len() + 1;
    let has_labels =
        has_index || (is_extra && (is_counted || labels.iter().any(|cell| number(cell).is_none())));
    let rows = &rows[usize::from(has_labels)..];
    if has_index && labels.len() > rows.len() {
        labels.remove(0);
    }
    let side = labels.len();
    let mut entries = Vec::new();
    for (index, &row) in rows.iter().enumerate() {
        let cells = cells(row);
        let (label, cells) = cells.split_at(usize::from(has_index));
        if cells.len() != side || index >= side {
            let (rows, found) = (rows.len(), cells.len());
            return Err(row.fault(format!(
                "expected {side} rows of {side} numbers, but there are {rows}, and this has {found}"
            )));
        }
        if label.first().is_some_and(|label| *label != labels[index]) {
            return Err(row.fault("the rows must have the columns' labels, in the same order"));
        }
        cells.iter().try_for_each(|cell| row.weight(cell).map(|entry| entries.push(entry)))?;
    }
    if rows.len() < side {
        let cause =
            format!("the matrix is truncated or not square: it ends after {} of {side} rows", rows.len());
        return Err(rows.last().unwrap_or(&top).fault(cause));
    }
    let model = model(&entries, side, vartype)?;
    if has_labels { model.with_labels(labels.into_iter().map(String::from).collect()) } else { Ok(model) }
}

pub fn npy(bytes: &[u8], vartype: Option<Vartype>) -> Result<Quadratic> {
    let vartype = settled(None, vartype)?;
    let unreadable = |error: std::io::Error| Error::Input(format!("the NPY file cannot be read: {error}"));
    let length = bytes.iter().skip(8).take(if bytes.get(6) == Some(&1) { 2 } else { 4 }).rev();
    let length = length.fold(0, |length, &byte| length << 8 | usize::from(byte));
    let header = bytes.iter().skip(10).take(length);
    require!(
        length <= MAX_NPY_HEADER && header.filter(|byte| b"([{".contains(byte)).count() <= 4,
        "the NPY file must hold one plain matrix of numbers"
    );
    let file = NpyFile::new(bytes).map_err(unreadable)?;
    let side = match *file.shape() {
        [rows, columns] if rows == columns => rows,
        ref shape => return Err(Error::Input(format!("the array's shape is {shape:?}, but must be square"))),
    };
    Quadratic::require_size(side, side.saturating_mul(side) / 2)?;
    let DType::Plain(kind) = file.dtype() else {
        return Err(Error::Input("the NPY file must hold one plain matrix of numbers".into()));
    };
    let size = kind.size_field();
    require!(
        (side * side).saturating_mul(size) <= bytes.len().saturating_sub(10 + length) as u64,
        "the NPY file is truncated: it is too short for {side}x{side} numbers"
    );
    macro_rules! reals {
        ($stored:ty) => {
            file.into_vec::<$stored>().map(|entries| entries.into_iter().map(|entry| entry as f64).collect())
        };
    }
    let entries: std::io::Result<Vec<f64>> = match (kind.type_char(), size) {
        (TypeChar::Float, 8) => file.into_vec(),
        (TypeChar::Float, 4) => reals!(f32),
        (TypeChar::Int, 8) => reals!(i64),
        (TypeChar::Int, 4) => reals!(i32),
        (TypeChar::Int, 2) => reals!(i16),
        (TypeChar::Int, 1) => reals!(i8),
        (TypeChar::Uint, 8) => reals!(u64),
        (TypeChar::Uint, 4) => reals!(u32),
        (TypeChar::Uint, 2) => reals!(u16),
        (TypeChar::Uint, 1) => reals!(u8),
        (TypeChar::Bool, _) => {
            file.into_vec::<bool>().map(|entries| entries.into_iter().map(f64::from).collect())
        }
        _ => {
            return Err(Error::Input(format!(
                "the dtype is {kind}, but must be float32, float64 or whole numbers"
            )));
        }
    };
    model(&entries.map_err(unreadable)?, side as usize, vartype)
}

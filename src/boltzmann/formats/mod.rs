//! Reads quadratic models from files.

mod bqm;
mod dense;
mod lines;
mod lists;

use super::{Quadratic, Vartype};
use crate::error::require;
use crate::{Error, Result, input};
use std::path::Path;

const MAX_FILE_MEBIBYTES: u64 = 4096;

/// How a file is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Max-cut: `n m`, then `i j w` from 1
    Gset,
    /// QUBO: `n m`, then `i j q` from 1, of a symmetric matrix
    Biqmac,
    /// QUBO: `p qubo ...`, then `i j w` from 0
    Qbsolv,
    /// dimod's `i j w` from 0
    Coo,
    /// dimod's to_serializable
    BqmJson,
    /// A square matrix, as CSV or NPY
    Dense,
}

impl Quadratic {
    /// Reads a file. The format and the variable type may be left out where the file states them.
    pub fn read(path: &Path, format: Option<Format>, vartype: Option<Vartype>) -> Result<Self> {
        let bytes = input::bytes(path, MAX_FILE_MEBIBYTES)?;
        Self::parse(&bytes, format, vartype)
            .map_err(|error| Error::Input(format!("{}: {error}", path.display())))
    }

    /// Like [`Self::read`], for a file's contents.
    pub fn parse(bytes: &[u8], format: Option<Format>, vartype: Option<Vartype>) -> Result<Self> {
        if bytes.starts_with(dense::NPY_MAGIC) {
            require!(format.is_none_or(|format| format == Format::Dense), "an NPY file needs --format dense");
            return dense::npy(bytes, vartype);
        }
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        match format.map_or_else(|| stated_format(&text), Ok)? {
            Format::Gset => lists::gset(&text, vartype),
            Format::Biqmac => lists::biqmac(&text, vartype),
            Format::Qbsolv => lists::qbsolv(&text, vartype),
            Format::Coo => lists::coo(&text, vartype),
            Format::BqmJson => bqm::read(&text, vartype),
            Format::Dense => dense::table(&text, vartype),
        }
    }
}

fn stated_format(text: &str) -> Result<Format> {
    match lines::content(text).next() {
        Some(line) if line.text.starts_with('{') => Ok(Format::BqmJson),
        Some(line) if line.text.split_whitespace().take(2).eq(["p", "qubo"]) => Ok(Format::Qbsolv),
        _ if lines::stated_vartype(text)?.is_some() => Ok(Format::Coo),
        _ => Err(Error::Input(
            "the file does not state its format; give --format gset (max-cut), biqmac (QUBO), coo or dense"
                .into(),
        )),
    }
}

/// The variable type that the file states or the user gives. They must agree.
fn settled(stated: Option<Vartype>, given: Option<Vartype>) -> Result<Vartype> {
    if let Some((stated, given)) = stated.zip(given) {
        require!(stated == given, "the file's variables are {stated}, but --vartype is {given}");
    }
    let missing = "the file does not state its variable type; give --vartype spin or --vartype binary";
    stated.or(given).ok_or_else(|| Error::Input(missing.into()))
}

//! Reads the files that users give.

use crate::error::require;
use crate::{Error, Result};
use std::io::Read;
use std::path::Path;

pub fn bytes(path: &Path, most_mebibytes: u64) -> Result<Vec<u8>> {
    let (unreadable, most) =
        (|error| Error::Input(format!("{}: {error}", path.display())), most_mebibytes << 20);
    let file = std::fs::File::open(path).map_err(unreadable)?;
    let (mut bytes, size) = (Vec::new(), file.metadata().map_or(0, |metadata| metadata.len()));
    // A pipe has no size until it is read.
    if size <= most {
        file.take(most + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    }
    require!(
        size.max(bytes.len() as u64) <= most,
        "{} is larger than the limit of {most_mebibytes} MiB",
        path.display()
    );
    Ok(bytes)
}

pub fn text(path: &Path, most_mebibytes: u64) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode(&bytes(path, most_mebibytes)?).0.into())
}

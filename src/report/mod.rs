//! Results for people and their plots: one self-contained HTML page, or one CSV table.

mod page;
mod picture;
mod plots;
mod scaling;

pub use page::{check_page, runs_page};
pub use scaling::csv_table;

use crate::Run;
use std::io::Read;
use std::path::Path;

/// A run, with the name under which it is shown.
pub type Named<'a> = (&'a str, &'a Run);

/// Whether a file is a page of ours, which a resumed run may write again.
pub(crate) fn is_page(path: &Path) -> bool {
    let mut start = String::new();
    _ = std::fs::File::open(path).and_then(|file| file.take(128).read_to_string(&mut start));
    start.contains(r#"name="generator" content="metrogpu""#)
}

//! Where results go: standard output, and the report.

use super::args::ReportArgs;
use crate::error::require;
use crate::store::{require_writable, write_whole};
use crate::{Error, Result, report};
use serde::Serialize;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

pub fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    let printed = stdout.write_all(bytes).and_then(|()| stdout.flush());
    printed.map_err(|error| Error::Storage(format!("cannot write to standard output: {error}")))
}

pub fn warn(message: &str) {
    _ = writeln!(io::stderr(), "{message}");
}

pub struct Output {
    pub json: bool,
    report: Option<PathBuf>,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, report: None }
    }

    /// Refuses a report that could not be written, before any work is done for it.
    pub fn with_report(self, args: &ReportArgs, is_resumed: bool) -> Result<Self> {
        if let Some(path) = &args.report {
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            require!(
                extension == "html" || extension == "htm",
                "--report {} must end in .html",
                path.display()
            );
            require_writable(path, args.force || (is_resumed && report::is_page(path)))?;
        }
        Ok(Self { report: args.report.clone(), ..self })
    }

    /// Text that JSON leaves out.
    pub fn text(&self, text: &str) -> Result<()> {
        if self.json { Ok(()) } else { print(text.as_bytes()) }
    }

    pub fn result<T: Serialize>(&self, value: &T, render: impl FnOnce() -> String) -> Result<()> {
        let json = || serde_json::to_string(value).expect("results have string keys") + "\n";
        print(if self.json { json() } else { render() }.as_bytes())
    }

    /// Like [`Self::result`], with the report. A failure of one does not cost the other.
    pub fn result_and_report<T: Serialize>(
        &self,
        value: &T,
        render: impl FnOnce() -> String,
        page: impl FnOnce() -> Result<String>,
    ) -> Result<()> {
        let printed = self.result(value, render);
        self.report.as_ref().map_or(Ok(()), |path| write_whole(path, page()?.as_bytes())).and(printed)
    }

    /// Says why the status is not 0, where no text on the terminal has said so.
    pub fn explain(&self, status: u8, verdict: &str) -> u8 {
        if status != super::TRUSTED && (self.json || !io::stdout().is_terminal()) {
            warn(verdict);
        }
        status
    }
}

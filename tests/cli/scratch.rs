//! A folder in which a test runs the command.

use crate::{assert_refused, command, finish};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub struct Scratch(tempfile::TempDir);

/// Every file below a folder, by its path from there.
pub fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            found.extend(files(&entry.path()).into_iter().map(|(path, bytes)| (name.join(path), bytes)));
        } else {
            found.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    found
}

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = command(line);
        command.current_dir(self.0.path());
        command
    }

    pub fn spawn(&self, line: &str) -> Child {
        self.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    #[track_caller]
    pub fn json(&self, line: &str, status: i32) -> Value {
        serde_json::from_str(&finish(self.command(line).arg("--json"), status).0).unwrap()
    }

    /// Requires status 2 with this cause, and that no file has changed.
    #[track_caller]
    pub fn refuses(&self, line: &str, cause: &str) {
        let before = files(self.0.path());
        assert_refused(&mut self.command(line), cause);
        assert!(files(self.0.path()) == before, "`{line}` changed a file");
    }

    /// Waits until a running process has stored some draws.
    pub fn await_draws(&self, run: &str) {
        let began = Instant::now();
        while metrogpu::open(&self.path(run)).is_err() {
            assert!(began.elapsed() < Duration::from_secs(120));
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// An array of a stored run, as bytes by chain and then draw.
    pub fn draws(&self, run: &str, variable: &str) -> Vec<Vec<u8>> {
        let folder = self.path(run).join("posterior").join(variable);
        let array: Value = serde_json::from_slice(&fs::read(folder.join(".zarray")).unwrap()).unwrap();
        let [shape, chunk]: [Vec<usize>; 2] =
            ["shape", "chunks"].map(|key| serde_json::from_value(array[key].clone()).unwrap());
        let draw_bytes = shape[2..].iter().product::<usize>()
            * array["dtype"].as_str().unwrap()[2..].parse::<usize>().unwrap();
        let mut chains = vec![Vec::new(); shape[0]];
        for index in 0..shape[1].div_ceil(chunk[1]) {
            let bytes = fs::read(folder.join(format!("0.{index}{}", ".0".repeat(shape.len() - 2)))).unwrap();
            chains
                .iter_mut()
                .zip(bytes.chunks(chunk[1] * draw_bytes))
                .for_each(|(chain, row)| chain.extend(row));
        }
        chains.iter_mut().for_each(|chain| chain.truncate(shape[1] * draw_bytes));
        chains
    }
}

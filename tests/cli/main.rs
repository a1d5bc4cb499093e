//! The command, as a user or a script sees it.

mod boltzmann;
mod faults;
mod reports;
mod sampling;
mod scratch;
mod stan;
mod storage;

use serde_json::Value;
use std::process::{Command, Output};

fn command(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_metrogpu"));
    command.args(line.split_whitespace());
    command
}

/// A back end that this system cannot have leaves no adapter.
fn without_gpu(line: &str) -> Command {
    let mut command = command(line);
    command.env("WGPU_BACKEND", if cfg!(windows) { "metal" } else { "dx12" });
    command
}

/// Standard output and standard error, after requiring the exit status.
#[track_caller]
fn finish(command: &mut Command, status: i32) -> (String, String) {
    let Output { status: found, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(found.code(), Some(status), "{command:?}\n{stdout}\n{stderr}");
    (stdout, stderr)
}

#[track_caller]
fn json_of(line: &str, status: i32) -> Value {
    serde_json::from_str(&finish(command(line).arg("--json"), status).0).unwrap()
}

#[track_caller]
fn assert_refused(command: &mut Command, cause: &str) {
    let (stdout, stderr) = finish(command, 2);
    assert!(stdout.is_empty() && stderr.contains(cause), "{command:?} said: {stderr}");
}

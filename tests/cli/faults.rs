//! Each fault ends with one message and its status, and leaves the last checkpoint whole.

use crate::finish;
use crate::scratch::Scratch;
use std::fs;

const ENDLESS: &str =
    "sample ising --device cpu --chains 32 --keep-chains 1 --warmup 0 --draws 1e6 --thin 1000 --out run.zarr";

#[test]
fn one_process_writes_a_run_and_its_lock_dies_with_it() {
    let scratch = Scratch::new();
    let mut writer = scratch.spawn(ENDLESS);
    scratch.await_draws("run.zarr");
    for line in [ENDLESS, &format!("{ENDLESS} --force"), &format!("{ENDLESS} --resume"), "resume run.zarr"] {
        crate::assert_refused(&mut scratch.command(line), "another process is writing run.zarr");
    }
    writer.kill().unwrap();
    writer.wait().unwrap();
    let stopped = scratch.json("resume run.zarr --time-limit 0.1s", 4);
    assert_eq!(stopped["ending"], "time_limit");
    assert_eq!(metrogpu::open(&scratch.path("run.zarr")).unwrap().draws, stopped["draws"]);
}

#[test]
fn a_damaged_run_is_refused_with_its_cause() {
    type Damage = fn(&mut Vec<u8>);
    let (flip, cut): (Damage, Damage) = (|bytes| bytes[100] ^= 1, |bytes| bytes.truncate(5));
    for (file, damage, verb, cause) in [
        ("checkpoint", flip, "show", "checkpoint fails its checksum"),
        ("checkpoint", cut, "resume", "checkpoint fails its checksum"),
        ("posterior/x/0.0", flip, "resume", "it fails its checksum"),
        ("posterior/x/0.0", cut, "show", "it has 5 of"),
    ] {
        let scratch = Scratch::new();
        scratch.json("sample mixture --device cpu --seed 1 --out run.zarr", 0);
        let path = scratch.path("run.zarr").join(file);
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        fs::write(path, bytes).unwrap();
        scratch.refuses(&format!("{verb} run.zarr"), cause);
    }
}

#[test]
fn a_closed_pipe_costs_neither_the_run_nor_the_report() {
    let (scratch, (reader, writer)) = (Scratch::new(), std::io::pipe().unwrap());
    drop(reader);
    let (_, message) =
        finish(scratch.command("sample ising --seed 1 --out run.zarr --report run.html").stdout(writer), 1);
    assert!(
        message.starts_with("error: cannot write to standard output") && message.lines().count() == 1,
        "{message}"
    );
    assert!(scratch.path("run.html").exists());
    scratch.json("show run.zarr", 0);
}

#[cfg(unix)]
mod unix {
    use super::*;
    use std::process::Command;

    #[test]
    fn a_signal_saves_and_prints_what_there_is() {
        for (signal, status) in [("-INT", 130), ("-TERM", 143)] {
            let scratch = Scratch::new();
            let child = scratch.spawn(&format!("{ENDLESS} --json"));
            scratch.await_draws("run.zarr");
            finish(Command::new("sh").arg("-c").arg(format!("kill {signal} {}", child.id())), 0);
            let output = child.wait_with_output().unwrap();
            assert_eq!(output.status.code(), Some(status));
            let printed: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
            assert_eq!(printed["ending"], "interrupted");
            assert_eq!(printed["draws"], scratch.draws("run.zarr", "energy")[0].len() / 8);
        }
    }

    /// The one line of a command that fails under a shell's `ulimit`.
    fn failure_under(limit: &str, scratch: &Scratch, line: &str) -> String {
        let mut shell = Command::new("sh");
        shell.current_dir(scratch.path("")).env("RAYON_NUM_THREADS", "2");
        shell
            .arg("-c")
            .arg(format!("ulimit {limit}; exec \"$0\" {line}"))
            .arg(env!("CARGO_BIN_EXE_metrogpu"));
        let (_, message) = finish(&mut shell, 1);
        assert_eq!(message.lines().count(), 1, "{message}");
        message
    }

    #[test]
    fn a_full_disk_leaves_the_last_checkpoint() {
        let (scratch, line) =
            (Scratch::new(), "sample mixture --device cpu --seed 1 --chains 64 --warmup 100");
        let first = scratch.json(&format!("{line} --draws 2000 --out run.zarr"), 0);
        let message = failure_under("-f 100", &scratch, "resume run.zarr --draws 5000 --device cpu");
        assert!(message.starts_with("error: cannot write run.zarr"), "{message}");
        assert_eq!(scratch.json("show run.zarr", 0), first);
        scratch.json("resume run.zarr --draws 5000 --device cpu", 0);
        scratch.json(&format!("{line} --draws 5000 --out straight.zarr"), 0);
        assert!(scratch.draws("run.zarr", "x") == scratch.draws("straight.zarr", "x"));

        for name in ["old.npy", "old.csv"] {
            fs::write(scratch.path(name), "old").unwrap();
            assert!(
                failure_under("-f 100", &scratch, &format!("{line} --out {name} --force")).contains(name)
            );
            assert_eq!(fs::read(scratch.path(name)).unwrap(), b"old");
            assert!(!scratch.path(&format!("{name}.partial")).exists());
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn running_out_of_memory_says_so() {
        let line = "sample ising --size 32768x32768 --chains 16 --device cpu";
        assert!(failure_under("-v 1000000", &Scratch::new(), line).starts_with("error: out of memory"));
    }
}

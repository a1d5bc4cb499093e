//! Stored runs: resumed, extended, split and merged.

use crate::scratch::{Scratch, files};
use approx::assert_relative_eq;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use std::path::Path;
use std::time::{Duration, Instant};

/// Equal, but for the rounding of sums that were added in another order.
#[track_caller]
fn assert_same_results(found: &Value, expected: &Value) {
    let [found, expected] = [found, expected].map(|run| run["results"].as_array().unwrap());
    for (found, expected) in found.iter().zip(expected) {
        for key in ["histograms", "acceptance", "converged"] {
            assert_eq!(found[key], expected[key]);
        }
        for (name, estimate) in expected["estimates"].as_object().unwrap() {
            for (field, value) in estimate.as_object().unwrap() {
                let found = found["estimates"][name][field].as_f64().unwrap();
                assert_relative_eq!(found, value.as_f64().unwrap(), max_relative = 1e-7, epsilon = 1e-12);
            }
        }
    }
}

#[test]
fn a_run_killed_twenty_times_ends_as_one_left_alone() {
    let mut rng = rand_pcg::Pcg32::seed_from_u64(1);
    for (options, variable) in [
        ("ising --size 24x24 --beta 0.44 --chains 40 --ess 100000 --keep-chains 9", "energy"),
        ("mixture --chains 200 --warmup 1e5 --draws 20000 --thin 100", "x"),
    ] {
        let (scratch, line) = (Scratch::new(), format!("sample {options} --seed 1 --device cpu --out"));
        let began = Instant::now();
        let alone = scratch.json(&format!("{line} alone.zarr"), 0);
        let mut longest_life = began.elapsed() / 15;
        let (line, mut kills) = (format!("{line} killed.zarr --resume --checkpoint-every 0.005s"), 0);
        let mut checkpoints = std::collections::HashSet::new();
        while kills < 20 || checkpoints.len() <= 3 {
            assert!(kills < 60, "the run makes no checkpoints");
            if kills >= 20 {
                // On a busy machine, the lives were too short to reach a checkpoint.
                longest_life = longest_life.mul_f64(1.2);
            }
            let mut child = scratch.spawn(&line);
            std::thread::sleep(Duration::from_millis(5) + longest_life.mul_f64(rng.random()));
            child.kill().unwrap();
            let output = child.wait_with_output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stderr), "");
            kills += 1;
            checkpoints.extend(std::fs::read(scratch.path("killed.zarr/checkpoint")).ok());
            if !output.stdout.is_empty() {
                // It finished between kills, so begin again with shorter lives.
                std::fs::remove_dir_all(scratch.path("killed.zarr")).unwrap();
                (kills, longest_life) = (0, longest_life / 2);
            }
        }
        let killed = scratch.json("resume killed.zarr --device cpu", 0);
        assert_eq!((&killed["results"], &killed["updates"]), (&alone["results"], &alone["updates"]));
        assert!(scratch.draws("killed.zarr", variable) == scratch.draws("alone.zarr", variable));
    }
}

#[test]
fn merged_shards_are_the_unsplit_run() {
    for (options, variables) in [
        ("mixture --chains 100 --warmup 100 --draws 1500 --device gpu", &["x"][..]),
        ("mixture --chains 9 --warmup 100 --draws 9000 --keep-chains 2 --device cpu", &["x"]),
        (
            "ising --size 12x8 --beta 0.3 --chains 45 --warmup 200 --draws 900 --thin 2 --save-states --device cpu",
            &["magnetization", "state"],
        ),
        (
            "ising --size 6x6 --beta 0.3 --chains 70 --warmup 200 --draws 1500 --device gpu",
            &["energy", "magnetization"],
        ),
        (
            "potts --size 5x3 --beta 0.5,1 --update cluster --chains 33 --warmup 100 --draws 900 --save-states --device gpu",
            &["order", "state"],
        ),
        ("xy --size 3x3 --beta 0.5 --chains 35 --warmup 100 --draws 900 --device cpu", &["energy"]),
        (
            "spin-glass --size 3x4 --beta 1 --disorder 9 --chains 3 --warmup 1000 --draws 2000 --thin 7 --device cpu",
            &["overlap"],
        ),
    ] {
        let (scratch, line) = (Scratch::new(), format!("sample {options} --seed 1"));
        let whole = scratch.json(&format!("{line} --out whole.zarr"), 0);
        for count in [1, 2, 7] {
            let mut merge = "merge --force --out merged.zarr".to_owned();
            for index in (0..count).rev() {
                scratch.json(&format!("{line} --shard {index}/{count} --out {index}-{count}.zarr"), 0);
                merge += &format!(" {index}-{count}.zarr");
            }
            let merged = scratch.json(&merge, 0);
            assert_same_results(&merged, &whole);
            assert_eq!(
                ["chains", "updates", "tempering"].map(|key| &merged[key]),
                ["chains", "updates", "tempering"].map(|key| &whole[key])
            );
            for variable in variables {
                assert!(scratch.draws("merged.zarr", variable) == scratch.draws("whole.zarr", variable));
            }
        }
        let device = if options.ends_with("gpu") { "gpu" } else { "cpu" };
        let [merged, whole] = ["merged", "whole"]
            .map(|run| scratch.json(&format!("resume {run}.zarr --draws 9100 --device {device}"), 0));
        assert_same_results(&merged, &whole);
    }
}

#[test]
fn merge_refuses_what_is_not_one_whole_run() {
    let (scratch, line) = (Scratch::new(), "sample mixture --device cpu --warmup 10 --draws 50");
    for options in [
        "1 --shard 0/4 --out a.zarr",
        "1 --shard 2/4 --out b.zarr",
        "2 --shard 1/4 --out c.zarr",
        "1 --shard 1/2 --out d.zarr",
    ] {
        scratch.json(&format!("{line} --seed {options}"), 0);
    }
    for (runs, cause) in [
        ("a.zarr b.zarr", "missing shards: 1/4, 3/4"),
        ("a.zarr b.zarr a.zarr", "shard 0/4 is given twice"),
        ("a.zarr c.zarr", "different runs (seed: 1 and 2)"),
        ("a.zarr d.zarr", "shards: 4 and 2"),
        ("a.zarr e.zarr", "there is no run at e.zarr"),
    ] {
        scratch.refuses(&format!("merge {runs} --out all.zarr"), cause);
    }
    scratch.refuses(&format!("{line} --shard 0/2 --out e.zarr"), "--seed");
    scratch.refuses(&format!("{line} --seed 1 --shard 2/2 --out e.zarr"), "counted from 0");
    scratch.refuses(&format!("{line} --seed 1 --shard 0/2"), "--out");
}

#[test]
fn a_lattice_begun_on_the_gpu_and_resumed_on_the_cpu_gives_the_same_bits() {
    for lattice in [
        "ising --size 10x22 --chains 37",
        "ising --size 260x130 --chains 3 --update cluster",
        "ising --size 7x9x5 --chains 2 --field 0.01",
        "spin-glass --size 6x5 --disorder 5 --beta 1,2",
        "potts --size 9x7 --chains 5 --beta 1.2 --update tempering",
    ] {
        let (scratch, line) =
            (Scratch::new(), format!("sample {lattice} --seed 1 --warmup 7 --thin 2 --save-states"));
        let straight = scratch.json(&format!("{line} --draws 30 --device cpu --out straight.zarr"), 3);
        scratch.json(&format!("{line} --draws 11 --device gpu --out moved.zarr"), 3);
        scratch.json("resume moved.zarr --draws 20 --device cpu", 3);
        let moved = scratch.json("resume moved.zarr --draws 30 --device gpu", 3);
        assert_eq!(moved["results"][0]["histograms"], straight["results"][0]["histograms"]);
        for variable in ["energy", "state"] {
            assert!(scratch.draws("moved.zarr", variable) == scratch.draws("straight.zarr", variable));
        }
        scratch.refuses("resume moved.zarr --draws 29", "already has 30");
    }
}

#[test]
fn a_requeued_command_continues_its_own_run_and_no_other() {
    let (scratch, line) =
        (Scratch::new(), "sample ising --size 8x8 --device cpu --out run.zarr --resume --report run.html");
    let first = scratch.json(line, 0);
    assert_eq!(scratch.json(line, 0), first);
    assert_eq!(scratch.json("show run.zarr", 0), first);
    scratch.refuses(&format!("{line} --beta 0.3"), "different runs (beta");
    scratch.refuses(&format!("{line} --thin 3"), "thin: not given and 3");
}

#[test]
fn nothing_is_overwritten_without_force() {
    let scratch = Scratch::new();
    for output in ["--out run.zarr", "--out run.npy", "--out run.csv", "--report run.html"] {
        let line = format!("sample mixture --seed 1 --device cpu --ess 5000 {output}");
        scratch.json(&line, 0);
        scratch.refuses(&line, "--force");
        scratch.json(&format!("{line} --force"), 0);
    }
    std::fs::create_dir(scratch.path("thesis.zarr")).unwrap();
    std::fs::write(scratch.path("thesis.zarr/notes.html"), "mine").unwrap();
    scratch.refuses("sample mixture --out thesis.zarr --force", "holds no run");
    scratch.refuses("resume run.zarr --report thesis.zarr/notes.html", "--force");
}

#[test]
fn what_cannot_be_stored_is_refused_before_it_starts() {
    for (options, cause) in [
        ("mixture --chains 1000 --draws 1e13 --out a.zarr", "needs 80.0 PB"),
        ("mixture --chains 1000 --draws 1e13 --out a.npy", "--keep-chains"),
        ("mixture --out a.txt", ".zarr, .npy or .csv"),
        ("mixture --out a.npy --resume", "only a .zarr run"),
        ("mixture --out a.zarr --save-states", "models of spins"),
        ("mixture --out a.zarr --variables y", "draws are x"),
        ("mixture --out a.zarr --keep-chains 0", "at least 1"),
        ("mixture --out a.zarr --update gibbs", "no --update gibbs"),
        ("mixture --out a.zarr --report a.zarr", ".html"),
        ("ising --save-states", "--out"),
    ] {
        let scratch = Scratch::new();
        scratch.refuses(&format!("sample {options}"), cause);
        assert!(!scratch.path("a.zarr").exists());
    }
}

/// `tests/fixtures/README.md` says how these were made. They are never made again.
#[test]
fn runs_stored_in_format_1_open_and_continue() {
    let (scratch, fixtures) =
        (Scratch::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1"));
    for (name, bytes) in files(&fixtures) {
        let path = scratch.path("").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    for (name, variable, exact) in
        [("ising", "energy", -1.565623787638), ("mixture", "x", 0.7), ("spin-glass", "overlap", 0.0)]
    {
        let printed: Value =
            serde_json::from_slice(&std::fs::read(scratch.path(&format!("{name}.json"))).unwrap()).unwrap();
        let run = format!("{name}.zarr");
        assert_eq!(scratch.json(&format!("show {run}"), 3), printed);
        let before = scratch.draws(&run, variable);
        let longer = scratch.json(&format!("resume {run} --draws 50000"), 0);
        assert!(
            scratch
                .draws(&run, variable)
                .iter()
                .zip(before)
                .all(|(after, before)| after.starts_with(&before))
        );
        let [mean, error] = ["mean", "mcse"]
            .map(|field| longer["results"][0]["estimates"][variable][field].as_f64().unwrap());
        assert!((mean - exact).abs() < 4.0 * error && error < 0.02, "{name}: {mean} ± {error}");
    }
}

//! Boltzmann machines from files.

use crate::finish;
use crate::scratch::Scratch;
use serde_json::{Value, json};
use std::fs;

const LATTICE: &str = include_str!("../../examples/binary-lattice.coo");

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    let files = [
        ("lattice.coo", LATTICE),
        ("cut.txt", "5 4\r\n1 2 1\r\n2 3 1\r\n1 3 5\r\n3 4 -2"),
        ("empty.coo", "# vartype=SPIN\n"),
        ("short.txt", "5 4\n1 2 1\n"),
        ("named.csv", "<b>,=a\n1,-2\n0,0.5\n"),
    ];
    files.into_iter().for_each(|(name, text)| fs::write(scratch.path(name), text).unwrap());
    scratch
}

#[test]
fn the_example_is_the_ising_lattice_in_other_terms() {
    let scratch = scratch();
    let line = "boltzmann lattice.coo --beta 1.762747174039086";
    let exact = scratch.json(&format!("exact {line}"), 0)["results"][0].take();
    // With x = (s + 1)/2, the energy is a quarter of Ising's, plus 8.
    let energy = exact["estimates"]["energy"]["mean"].as_f64().unwrap();
    assert!((energy - (8.0 - 4.0 * 1.565623787638)).abs() < 1e-10, "{energy}");
    let found = scratch.json(&format!("sample {line} --log-z --seed 1"), 0)["results"][0].take();
    for name in ["energy", "log_z", "x[15]"] {
        let [mean, error] = ["mean", "mcse"].map(|field| found["estimates"][name][field].as_f64().unwrap());
        assert!(
            (mean - exact["estimates"][name]["mean"].as_f64().unwrap()).abs() < 4.0 * error && error < 0.02,
            "{name}"
        );
    }
    assert_eq!(
        (&found["edges"]["labels"][0], &exact["edges"]["labels"][0]),
        (&json!(["0", "1"]), &json!(["0", "1"]))
    );
    assert_eq!(scratch.json(&format!("check {line} --seed 1"), 0)["passed"], true);
}

#[test]
fn anneal_reports_in_the_file_s_terms() {
    let (scratch, line) = (scratch(), "anneal boltzmann cut.txt --format gset --seed 1");
    let found = scratch.json(&format!("{line} --maximize --clamp 1=-1,5=1 --chains 3 --sweeps 50"), 0);
    let state = json!({"1": -1, "2": found["best"]["state"]["2"], "3": 1, "4": 1, "5": 1});
    assert_eq!(found["best"], json!({"energy": -7.0, "objective": 6.0, "state": state}));
    assert_eq!((&found["energies"], &found["updates"]), (&json!([-7.0, -7.0, -7.0]), &json!(450)));
    assert!(
        finish(&mut scratch.command(&format!("{line} --target 6 --beta 0:5")), 0).0.contains("Best cut: 6")
    );
    scratch.json(&format!("{line} --target 7 --time-limit 0.1"), 3);
    scratch.json(&format!("{line} --sweeps 1e12 --time-limit 0.1"), 4);
    let line = "anneal boltzmann named.csv --format dense --vartype binary --maximize";
    assert_eq!(
        scratch.json(line, 0)["best"],
        json!({"energy": -1.0, "objective": 1.0, "state": {"<b>": 1, "=a": 0}})
    );
}

#[test]
fn an_empty_model_works_with_every_verb() {
    let scratch = scratch();
    for verb in ["sample", "check", "exact"] {
        scratch.json(&format!("{verb} boltzmann empty.coo --log-z"), 0);
    }
    scratch.json("sample boltzmann empty.coo --out empty.zarr --save-states --report empty.html", 0);
    assert_eq!(scratch.json("anneal boltzmann empty.coo --device gpu", 0)["best"]["energy"], 0.0);
}

#[test]
fn the_transition_matrix_is_reported() {
    let found = scratch().json("exact boltzmann cut.txt --format gset --beta 0,0.3 --transition", 0);
    let number = |result: usize, name: &str| found["results"][result]["transition"][name].as_f64().unwrap();
    assert!((number(0, "spectral_gap") - 0.125).abs() < 1e-9 && number(1, "stationary_error") < 1e-6);
}

#[test]
fn bad_input_is_refused() {
    let scratch = scratch();
    for (line, cause) in [
        ("sample boltzmann cut.txt", "does not state its format"),
        (
            "sample boltzmann short.txt --format gset --out run.zarr",
            "short.txt: line 2: the file is truncated",
        ),
        ("sample boltzmann named.csv --format dense", "--vartype"),
        ("sample boltzmann lattice.coo --clamp 16=1", "no unit has that label"),
        ("sample boltzmann lattice.coo --clamp 1=-1", "is 0 or 1"),
        ("sample boltzmann lattice.coo --clamp 1=1 --clamp 1=0", "two values"),
        ("sample boltzmann lattice.coo --update cluster", "no --update cluster"),
        ("exact boltzmann lattice.coo --transition", "limit of 10 free units"),
        ("exact ising --transition", "for a boltzmann model"),
        ("anneal boltzmann lattice.coo --beta -1:2", "from 0 up"),
        ("anneal boltzmann missing.coo", "missing.coo"),
    ] {
        scratch.refuses(line, cause);
    }
}

#[test]
fn shards_and_resumed_runs_equal_the_whole_and_labels_stay_text() {
    let scratch = scratch();
    let line = "sample boltzmann lattice.coo --beta 1,2 --log-z --seed 1 --warmup 203 --thin 3 --save-states --keep-chains 50";
    for (device, chains) in [("cpu", 75), ("gpu", 20), ("cpu", 3)] {
        let line = format!("{line} --device {device} --chains {chains} --force");
        let ending = |line: String| -> Value {
            serde_json::from_slice(&scratch.command(&line).arg("--json").output().unwrap().stdout).unwrap()
        };
        let whole = ending(format!("{line} --draws 120 --out whole.zarr"));
        (0..3).for_each(|shard| {
            drop(scratch.json(&format!("{line} --draws 77 --shard {shard}/3 --out {shard}.zarr"), 0))
        });
        ending("merge 0.zarr 1.zarr 2.zarr --out merged.zarr --force".into());
        let merged = ending(format!("resume merged.zarr --draws 120 --device {device}"));
        for (result, part) in
            (0..2).flat_map(|result| ["histograms", "acceptance"].map(|part| (result, part)))
        {
            assert_eq!(whole["results"][result][part], merged["results"][result][part], "{part}");
        }
        let means = |run: &Value| {
            [&run["results"][1]["edges"]["mean"], &run["results"][1]["estimates"]["log_z"]].map(Value::clone)
        };
        assert_eq!((means(&whole), &whole["tempering"]), (means(&merged), &merged["tempering"]));
        assert!(scratch.draws("whole.zarr", "state") == scratch.draws("merged.zarr", "state"));
    }
    scratch.json("sample boltzmann named.csv --format dense --vartype spin --save-states --out draws.csv --report r.html", 0);
    assert!(
        fs::read_to_string(scratch.path("draws.csv"))
            .unwrap()
            .starts_with("chain,draw,energy,state[<b>],state[=a]\n")
    );
    assert!(fs::read_to_string(scratch.path("r.html")).unwrap().contains("x[&lt;b&gt;]"));
}

//! Stan programs from files.

use crate::finish;
use crate::scratch::Scratch;
use std::fs;

const SCHOOLS: &str = "stan schools.stan --data schools.json --seed 1";

fn scratch() -> Scratch {
    let (scratch, program) = (Scratch::new(), include_str!("../../examples/eight-schools.stan"));
    let predictive = "generated quantities { array[2, 1] real next = {{normal_rng(mu, tau)}, {1}}; }";
    let files = [
        ("schools.stan", format!("\u{feff}{program}{predictive}").replace('\n', "\r\n")),
        ("schools.json", include_str!("../../examples/eight-schools.json").into()),
        ("init.json", r#"{"tau": -1}"#.into()),
        ("wide.stan", "parameters { vector[31] x; } model { x ~ std_normal(); }".into()),
    ];
    files.into_iter().for_each(|(name, text)| fs::write(scratch.path(name), text).unwrap());
    scratch
}

#[test]
fn prints_the_summary_that_stan_users_expect() {
    let scratch = scratch();
    let text = finish(&mut scratch.command(&format!("sample {SCHOOLS} --report schools.html")), 0).0;
    assert!(
        text.lines().any(|line| line
            .split_whitespace()
            .eq(["mean", "mcse", "sd", "5%", "50%", "95%", "ess", "rhat"])),
        "{text}"
    );
    let found = scratch.json(&format!("check {SCHOOLS}"), 0);
    // The means of posteriordb's reference draws, which are good to 0.035.
    for (name, mean) in [("mu", 4.41), ("tau", 3.60)] {
        assert!(
            (found["gpu"]["results"][0]["estimates"][name]["mean"].as_f64().unwrap() - mean).abs() < 0.15
        );
    }
    assert!(finish(&mut scratch.command("sample stan wide.stan --seed 1"), 0).1.contains("31 parameters"));
}

#[test]
fn bad_input_is_refused() {
    let scratch = scratch();
    scratch.refuses(
        "sample stan schools.stan --out run.zarr",
        "schools.stan: line 3: `J` is data, but none are given",
    );
    scratch.refuses("sample stan schools.stan --data schools.stan", "not a JSON object");
    scratch.refuses(&format!("sample {SCHOOLS} --init init.json"), "`tau` is -1, but must be at least 0");
    scratch.refuses(&format!("sample {SCHOOLS} --update gibbs"), "no --update gibbs");
    scratch.refuses("exact stan wide.stan", "no exact answer");
}

#[test]
fn shards_and_resumed_runs_have_the_draws_of_the_whole() {
    let scratch = scratch();
    for device in ["cpu", "gpu"] {
        let line = format!(
            "sample {SCHOOLS} --device {device} --chains 77 --warmup 21 --thin 2 --force --variables next[1,1],theta"
        );
        let whole = scratch.json(&format!("{line} --draws 30 --out whole.zarr"), 3);
        (0..2).for_each(|shard| {
            drop(scratch.json(&format!("{line} --draws 17 --shard {shard}/2 --out {shard}.zarr"), 0))
        });
        scratch.json("merge 0.zarr 1.zarr --out merged.zarr --force", 3);
        let merged = scratch.json(&format!("resume merged.zarr --draws 30 --device {device}"), 3);
        assert_eq!(whole["results"][0]["histograms"], merged["results"][0]["histograms"]);
        for name in ["next[1,1]", "theta"] {
            assert!(
                scratch.draws("whole.zarr", name).len() == 64
                    && scratch.draws("whole.zarr", name) == scratch.draws("merged.zarr", name)
            );
        }
    }
}

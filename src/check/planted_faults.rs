//! Plants faults in the kernels, and requires that `check` catches them.

use super::{Check, check};
use crate::chains::{Chains, Exact, Observables, Plan, Scale, Snapshot, Tuning};
use crate::gpu::{Gpu, GpuOptions, testing};
use crate::{Error, Mixture, Model, Result, Settings, SpinModel, Update};
use std::fmt;

/// A lattice that both twins sample at a β other than the one it claims.
struct WrongBeta {
    claimed: SpinModel,
    sampled: SpinModel,
}

impl fmt::Display for WrongBeta {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.claimed.fmt(f)
    }
}

impl Model for WrongBeta {
    fn to_json(&self) -> serde_json::Value {
        self.claimed.to_json()
    }
    fn betas(&self) -> &[f64] {
        self.claimed.betas()
    }
    fn observables(&self, result: usize) -> Observables {
        self.claimed.observables(result)
    }
    fn scale(&self) -> Scale {
        self.claimed.scale()
    }
    fn checked_update(&self) -> Update {
        self.claimed.checked_update()
    }
    fn tune(&self, update: Update, seed: u64, chains: usize) -> Result<Tuning> {
        self.claimed.tune(update, seed, chains)
    }
    fn start(&self, plan: &Plan, snapshot: Option<&Snapshot>, gpu: Option<&Gpu>) -> Result<Box<dyn Chains>> {
        self.sampled.start(plan, snapshot, gpu)
    }
    fn exact(&self) -> Vec<Exact> {
        self.claimed.exact()
    }
}

fn critical(factor: f64) -> SpinModel {
    SpinModel::ising([16, 16], factor * SpinModel::CRITICAL_BETA).unwrap()
}

/// Requires that the test whose name holds `symptom` fails, on all but one seed in twenty.
fn assert_caught(model: &dyn Model, gpu: Gpu, symptom: &str, seeds: u64) {
    let device = gpu.into();
    let is_caught = |outcome: Result<Check>| match outcome {
        Ok(check) => {
            !check.passed && check.tests.iter().any(|test| !test.passed && test.name.contains(symptom))
        }
        Err(error) => matches!(error, Error::Device(message) if message.contains(symptom)),
    };
    let caught = (1..=seeds)
        .filter(|&seed| {
            is_caught(check(model, &Settings { seed: Some(seed), ..Settings::default() }, &device))
        })
        .count() as u64;
    println!("{model}: `{symptom}` caught the fault on {caught} of {seeds} seeds");
    assert!(caught >= seeds - seeds / 20);
}

fn gpu() -> Gpu {
    testing::gpu(GpuOptions::default())
}

fn wrong_beta(seeds: u64) {
    assert_caught(
        &WrongBeta { claimed: critical(1.0), sampled: critical(1.005) },
        gpu(),
        "histogram of energy: GPU vs exact",
        seeds,
    );
}

fn dropped_hastings_ratio(seeds: u64) {
    // Without q(x) / q(x') a jump is accepted as a symmetric step would be.
    let faulty = gpu().with_patch("hastings, jumps)", "hastings, false)");
    assert_caught(&Mixture::default(), faulty, "histogram of x: GPU vs CPU", seeds);
}

fn shared_streams(seeds: u64) {
    let (sound, symptom) = ("pcg = chains[chain].stream;", "independence of the chains: GPU");
    assert_caught(
        &Mixture::default(),
        gpu().with_patch(sound, "pcg = chains[chain & ~1u].stream;"),
        symptom,
        seeds,
    );
    // Odd packs take the streams of even ones.
    let faulty = gpu().with_patch("load_streams(strip.index)", "load_streams(strip.index & ~1u)");
    assert_caught(&critical(1.0), faulty, symptom, seeds);
}

fn kernel_cut_short(seeds: u64) {
    let cut = || {
        gpu().with_patch("var step = 0u; step < leg.steps;", "var step = 0u; step < leg.steps && draw < 20u;")
    };
    assert_caught(&Mixture::default(), cut(), "cut short", seeds);
    assert_caught(&critical(1.0), cut(), "cut short", seeds);
}

#[test]
fn catches_beta_off_by_half_a_percent_in_both_twins() {
    wrong_beta(2);
}

#[test]
fn catches_a_dropped_hastings_ratio() {
    dropped_hastings_ratio(2);
}

#[test]
fn catches_pairs_of_chains_that_share_a_stream() {
    shared_streams(2);
}

#[test]
fn catches_a_kernel_cut_short() {
    kernel_cut_short(2);
}

#[test]
#[ignore = "takes minutes: scripts/test.sh --statistics"]
fn catches_every_fault_on_19_of_20_seeds() {
    [wrong_beta, dropped_hastings_ratio, shared_streams, kernel_cut_short].iter().for_each(|fault| fault(20));
}

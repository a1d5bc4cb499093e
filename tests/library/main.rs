//! Tests of the public API, in one binary so that they link once and share the GPU.

mod boltzmann;
mod calibration;
mod determinism;
mod formats;
mod lattices;
mod mixtures;
mod small_lattices;
mod stan;
mod stan_language;
mod stopping;
mod training;

use metrogpu::{Device, DeviceChoice, Model, Run, Settings, sample};
use std::sync::LazyLock;

/// With no adapter every test that uses this fails: `scripts/test.sh` installs one.
static GPU: LazyLock<Device> = LazyLock::new(|| Device::open(&DeviceChoice::Gpu).unwrap());

fn both_devices() -> [Device; 2] {
    [Device::cpu(), GPU.clone()]
}

fn seeded(seed: u64) -> Settings {
    Settings { seed: Some(seed), ..Settings::default() }
}

fn fixed(chains: usize, warmup: u64, draws: u64, thin: u64) -> Settings {
    Settings { chains: Some(chains), warmup: Some(warmup), draws: Some(draws), thin: Some(thin), ..seeded(1) }
}

fn converged(model: &dyn Model, settings: &Settings, device: &Device) -> Run {
    let run = sample(model, settings, device).unwrap();
    assert!(run.converged, "{model} on {}: {}", run.device, run.results[0].reason);
    run
}

/// Requires an estimate within four of its error bars, and an error bar no larger than `max_error`.
#[track_caller]
fn assert_estimate(run: &Run, name: &str, expected: f64, max_error: f64) {
    let found = run.results[0].estimates[name];
    let context = format!(
        "{name} is {} ± {}, expected {expected}, for {} on {}",
        found.mean, found.mcse, run.model, run.device
    );
    assert!((found.mean - expected).abs() <= 4.0 * found.mcse, "{context}");
    assert!(found.mcse <= max_error, "{context}");
}

/// Requires every exactly known mean within `limit` error bars.
#[track_caller]
fn assert_exact(model: &dyn Model, run: &Run, limit: f64) {
    for (name, expected) in model.exact().remove(0).means.into_iter().filter(|(_, mean)| mean.is_finite()) {
        let found = run.results[0].estimates[&name];
        assert!(
            (found.mean - expected).abs() <= limit * found.mcse,
            "{model} on {}: {name} is {found:?}, not {expected}",
            run.device
        );
    }
}

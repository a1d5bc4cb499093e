//! Runs the GPU and the CPU reference, and tests them against each other and the exact answer.

mod comparisons;
#[cfg(test)]
mod planted_faults;

use crate::chains::{Model, Update};
use crate::error::require;
use crate::rng::{self, Purpose};
use crate::run::{Driver, Ending, Extras, Finished, Monitor, Run, Settings, default_chains, drive};
use crate::stats::MIN_UNITS;
use crate::text::brief;
use crate::{Device, Error, ExactOutcome, ExactReport, Result};
use comparisons::Side;
use serde::Serialize;
use std::ops::ControlFlow;

/// The false-alarm rate of the statistical tests together. Each run's convergence verdict adds at
/// most 1.01·10⁻⁴, which keeps the whole under 1 in 1,000.
const FALSE_ALARMS: f64 = 5e-4;
/// Groups of chains with histograms of their own, whose scatter gives the bins' errors.
const MAX_GROUPS: usize = 128;
const MAX_TRACED_CHAINS: usize = 1024;
/// The work of the run that compares bits, in spin flips.
const BIT_TEST_COST: u64 = 1 << 26;

/// The result of [`check`].
#[derive(Debug, Clone, Serialize)]
pub struct Check {
    pub passed: bool,
    /// A statistical test fails if its p-value is below this.
    pub p_limit: f64,
    pub tests: Vec<Test>,
    /// This run has the check's seed.
    pub gpu: Run,
    pub cpu: Run,
    pub exact: ExactReport,
}

#[derive(Debug, Clone, Serialize)]
pub struct Test {
    pub name: String,
    /// `None` for a test that involves no chance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p_value: Option<f64>,
    pub passed: bool,
}

/// Checks a GPU against the CPU reference, on independent streams, and both against the exact answer.
pub fn check(model: &dyn Model, settings: &Settings, device: &Device) -> Result<Check> {
    check_with_progress(model, settings, device, &mut |_| ControlFlow::Continue(()))
}

/// Like [`check`], and calls `monitor` after each block of each run.
pub fn check_with_progress(
    model: &dyn Model,
    settings: &Settings,
    device: &Device,
    monitor: Monitor,
) -> Result<Check> {
    settings.validate(model)?;
    let gpu = Device::from(device.gpu.clone().ok_or_else(|| {
        Error::Input("check compares a GPU with the CPU, so --device must name a GPU".into())
    })?);
    let scale = model.scale();
    let by_default = || {
        scale.samples.is_none().then(|| {
            default_chains(&scale, settings.target_ess(&scale), 1 << 18).max(MIN_UNITS.min(scale.max_chains))
        })
    };
    let settings = Settings { chains: settings.chains.or_else(by_default), ..settings.clone() };
    let chains = settings.chains_for(&scale);
    require!(chains >= MIN_UNITS, "check needs at least {MIN_UNITS} chains, and has {chains}");
    require!(settings.shard.is_none(), "a check cannot be split into shards");
    let seed = settings.seed_or_fresh();
    let update = if settings.update == Update::Auto { model.checked_update() } else { settings.update };
    let settings = Settings { seed: Some(seed), update, ..settings };

    // First, because it also finds at once a model that the GPU cannot hold.
    let same_bits = same_bits(model, &settings, &gpu)?;
    let mut extras = Extras {
        traced_chains: Some(MAX_TRACED_CHAINS),
        groups: Some(1 << chains.min(MAX_GROUPS).ilog2()),
        ..Extras::default()
    };
    let reference_seed = rng::hash(seed, Purpose::Reference, [0, 0]) >> 16;
    let on_cpu = drive(
        model,
        &Settings { seed: Some(reference_seed), ..settings.clone() },
        &extras,
        &Device::cpu(),
        monitor,
    )?;
    // A faulty kernel may never converge, so it gets only so much longer than the reference took.
    extras.patience = Some(scale.patience.min(16 * (on_cpu.run.warmup + on_cpu.run.draws * on_cpu.run.thin)));
    extras.binnings = Some(on_cpu.windows.iter().map(|window| window.binnings.clone()).collect());
    let on_gpu = drive(model, &settings, &extras, &gpu, monitor)?;
    Ok(judge(model, same_bits, on_gpu, on_cpu))
}

fn judge(model: &dyn Model, same_bits: Option<bool>, gpu: Finished, cpu: Finished) -> Check {
    let exact = ExactReport::beside(model, &gpu.run);
    let at_temperature = |(result, exact): (usize, &ExactOutcome)| {
        let place = exact
            .beta
            .filter(|_| model.results() > 1)
            .map_or(String::new(), |beta| format!(", at beta {}", brief(beta)));
        let tests = comparisons::p_values(exact, &Side::new(&gpu, result), &Side::new(&cpu, result));
        tests.into_iter().map(move |(name, p_value)| (name + &place, p_value))
    };
    let p_values: Vec<_> = exact.results.iter().enumerate().flat_map(at_temperature).collect();
    let p_limit = FALSE_ALARMS / p_values.len().max(1) as f64;
    let certain = |name: &str, passed: bool| Test { name: name.into(), p_value: None, passed };
    let is_sound = |run: &Run| run.converged && run.ending != Ending::Interrupted;
    let mut tests = vec![
        certain("convergence: GPU", is_sound(&gpu.run)),
        certain("convergence: CPU", is_sound(&cpu.run)),
    ];
    tests.extend(same_bits.map(|same| certain("same bits from one seed: GPU vs CPU", same)));
    tests.extend(p_values.into_iter().map(|(name, p)| Test { name, p_value: Some(p), passed: p >= p_limit }));
    Check { passed: tests.iter().all(|test| test.passed), p_limit, tests, gpu: gpu.run, cpu: cpu.run, exact }
}

/// Whether a short run from one seed ends in the same states and sums, for models that promise it.
fn same_bits(model: &dyn Model, settings: &Settings, gpu: &Device) -> Result<Option<bool>> {
    if !model.scale().is_integer {
        return Driver::new(model, &Settings { warmup: None, ..settings.clone() }, &Extras::default(), gpu)
            .map(|_| None);
    }
    let step_cost = model.scale().step_cost * settings.chains_for(&model.scale()) as u64;
    let draws = (BIT_TEST_COST / step_cost / 3).clamp(8, 32);
    let short = Settings {
        warmup: Some(draws),
        draws: Some(draws),
        thin: Some(2),
        time_limit: None,
        ..settings.clone()
    };
    let ending = |device: &Device| {
        let mut driver = Driver::new(model, &short, &Extras::default(), device)?;
        driver.complete(&mut |_| ControlFlow::Continue(()))?;
        // As text, in which an undefined value equals itself.
        Ok::<_, Error>((driver.snapshot()?, format!("{:?}", driver.finish()?.run.results)))
    };
    Ok(Some(ending(gpu)? == ending(&Device::cpu())?))
}

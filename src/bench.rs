//! Times each kernel on fixed workloads, and checks the answers that it times.

use crate::{
    Boltzmann, Device, DeviceKind, Estimate, Lattice, Mixture, MixtureSpec, Model, Quadratic, Result, Run,
    Settings, SpinModel, Spins, Update, Vartype, sample,
};
use serde::Serialize;

/// A timed answer may be this many error bars from the exact one.
const MAX_Z: f64 = 5.0;
const THIN: u64 = 10;
/// Each case runs for about this long after warm-up, unless its least draws take longer.
const SECONDS: f64 = 1.5;
/// A hardware GPU needs this many times the chains to fill it.
const HARDWARE_FACTOR: usize = 32;

/// One workload.
pub struct Case {
    pub name: &'static str,
    model: Box<dyn Model>,
    update: Update,
    chains: usize,
    warmup: u64,
    /// Enough for an honest error bar.
    least_draws: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Timing {
    pub name: &'static str,
    pub update: Update,
    pub chains: usize,
    pub updates_per_second: f64,
    /// The quantity that was checked, and its distance from the exact value in error bars.
    pub quantity: String,
    pub z: f64,
    pub passed: bool,
}

/// Correlated components that overlap, so that a random walk crosses between them.
fn correlated_mixture(dimensions: usize, components: usize) -> Result<Mixture> {
    let mean = |component: usize| {
        (0..dimensions).map(|i| 0.3 * ((component * dimensions + i) as f64).sin()).collect()
    };
    let covariance = |component: usize| {
        let correlation = 0.2 + 0.1 * component as f64 / components as f64;
        (0..dimensions)
            .map(|i| (0..dimensions).map(|j| correlation.powi(i.abs_diff(j) as i32)).collect())
            .collect()
    };
    Mixture::new(&MixtureSpec {
        means: (0..components).map(mean).collect(),
        covariances: Some((0..components).map(covariance).collect()),
        ..MixtureSpec::default()
    })
}

/// Every workload, in the order in which they run.
pub fn cases() -> Result<Vec<Case>> {
    let ising = |name, side: usize, update, chains: usize| -> Result<Case> {
        let least_draws = if chains == 1 { 320 } else { 16 };
        Ok(Case {
            name,
            model: Box::new(SpinModel::ising([side, side], 0.4)?),
            update,
            chains,
            warmup: 600,
            least_draws,
        })
    };
    let lattice = |name, size: &[usize], spins, beta, update, chains| -> Result<Case> {
        let model = Box::new(SpinModel::new(Lattice::periodic(size), spins, &[beta])?);
        Ok(Case {
            name,
            model,
            update,
            chains,
            warmup: if update == Update::Cluster { 50 } else { 300 },
            least_draws: 4,
        })
    };
    let (ferromagnet, potts) =
        (Spins::Ising { coupling: 1.0, field: 0.0 }, Spins::Potts { q: 3, coupling: 1.0 });
    let mixture = |name, model: Mixture, update, chains, warmup| Case {
        name,
        model: Box::new(model),
        update,
        chains,
        warmup,
        least_draws: 8,
    };
    let graph = |name, units: u32, weight: fn(f64) -> f64, update| -> Result<Case> {
        let pairs = (0..units).flat_map(|unit| (0..unit).map(move |other| [other, unit]));
        let couplings = pairs.zip(1..).map(|(pair, index)| (pair, weight(f64::from(index * index).sin())));
        let quadratic = Quadratic::new(Vartype::Spin, vec![0.0; units as usize], couplings, 0.0)?;
        Ok(Case {
            name,
            model: Box::new(Boltzmann::new(quadratic, &[0.2])?),
            update,
            chains: 16_384,
            warmup: 100,
            least_draws: 4,
        })
    };
    Ok(vec![
        ising("ising 2048x2048", 2048, Update::Metropolis, 1)?,
        ising("ising 2048x2048", 2048, Update::Gibbs, 1)?,
        ising("ising 32x32", 32, Update::Metropolis, 4096)?,
        ising("ising 32x32", 32, Update::Gibbs, 4096)?,
        lattice("ising 64x64", &[64, 64], ferromagnet, SpinModel::CRITICAL_BETA, Update::Cluster, 64)?,
        lattice(
            "spin-glass 4x4",
            &[4, 4],
            Spins::SpinGlass { disorder: 1024, disorder_seed: 1 },
            1.5,
            Update::Tempering,
            16,
        )?,
        lattice("potts 4x4", &[4, 4], potts, 0.9, Update::Metropolis, 16_384)?,
        lattice("potts 4x4", &[4, 4], potts, 0.9, Update::Cluster, 4096)?,
        lattice("xy ring of 256", &[256], Spins::Xy { coupling: 1.0 }, 1.0, Update::Metropolis, 1024)?,
        graph("graph 20, whole", 20, f64::signum, Update::Metropolis)?,
        graph("graph 20, real", 20, |weight| weight, Update::Gibbs)?,
        mixture("mixture 1D x 3", Mixture::default(), Update::Metropolis, 16_384, 500),
        mixture("mixture 1D x 3", Mixture::default(), Update::Jumps, 16_384, 100),
        mixture("mixture 1D x 3", Mixture::default(), Update::Direct, 16_384, 0),
        mixture("mixture 16D x 32", correlated_mixture(16, 32)?, Update::Jumps, 4096, 20),
    ])
}

impl Case {
    fn run(&self, device: &Device, warmup: u64, draws: u64) -> Result<Run> {
        let factor = if device.info().kind == DeviceKind::Gpu { HARDWARE_FACTOR } else { 1 };
        let (chains, update) = (Some(factor * self.chains), self.update);
        let settings = Settings {
            chains,
            warmup: Some(warmup),
            draws: Some(draws),
            thin: Some(THIN),
            update,
            seed: Some(1),
            ..Settings::default()
        };
        sample(self.model.as_ref(), &settings, device)
    }

    pub fn time(&self, device: &Device) -> Result<Timing> {
        let trial = self.run(device, 0, 4)?;
        let draws = ((SECONDS / trial.seconds * trial.draws as f64) as u64).max(self.least_draws);
        let run = self.run(device, self.warmup, draws)?;
        let (quantity, &Estimate { mean, mcse, thermal_mcse, .. }) =
            run.results[0].estimates.first().expect("every model has an estimate");
        let z = (mean - self.model.exact()[0].means[quantity]) / thermal_mcse.unwrap_or(mcse);
        Ok(Timing {
            name: self.name,
            update: self.update,
            chains: run.chains,
            updates_per_second: run.updates as f64 / run.seconds,
            quantity: quantity.clone(),
            z,
            passed: z.abs() <= MAX_Z,
        })
    }
}

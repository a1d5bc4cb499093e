//! The Ising model on a periodic square lattice.

mod chains;
mod cpu;
mod enumeration;
mod gpu;
mod jet;
mod kaufman;
mod layout;
mod records;
mod sites;
mod starts;
mod thresholds;

use crate::chains::{Chains, Exact, Model, Observables, Plan, Scale, Snapshot, Tuning, Update};
use crate::error::require;
use crate::gpu::Gpu;
use crate::text::brief;
use crate::{Error, Result};
use chains::{LatticeChains, Origin};
use serde_json::json;
use std::fmt;

/// The most spins in all chains together: 2 GiB of them.
const MAX_SPINS: u64 = 1 << 34;
/// Below this β the heat bath forgets a state faster than Metropolis, which flips almost every spin.
const HEAT_BATH_BELOW: f64 = 0.25;

/// The ferromagnet H = −Σ sᵢsⱼ on a torus with even sides.
///
/// ```
/// let ising = metrogpu::Ising::new([4, 4], 0.0)?;
/// assert_eq!(metrogpu::Model::exact(&ising).means["specific_heat"], 0.0);
/// # Ok::<(), metrogpu::Error>(())
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Ising {
    size: [usize; 2],
    beta: f64,
}

impl Ising {
    pub const MAX_SITES: u64 = 1 << 30;
    pub const MAX_BETA: f64 = 1000.0;
    /// ln(1 + √2) / 2.
    pub const CRITICAL_BETA: f64 = 0.440_686_793_509_771_5;

    pub fn new(size: [usize; 2], beta: f64) -> Result<Self> {
        let [width, height] = size;
        let sites = (width as u64).saturating_mul(height as u64);
        require!(
            sites <= Self::MAX_SITES,
            "the size {width}x{height} is past the limit of 2³⁰ sites (32768x32768)"
        );
        require!(
            sites > 0 && width % 2 == 0 && height % 2 == 0,
            "the size is {width}x{height}, but both sides must be even and positive"
        );
        require!(
            (0.0..=Self::MAX_BETA).contains(&beta),
            "beta is {beta}, but must be from 0 to {} (a temperature of at least 0.001)",
            Self::MAX_BETA
        );
        Ok(Self { size, beta: beta.abs() })
    }

    /// The longer side, which the kernels lay along x.
    fn width(&self) -> usize {
        self.size[0].max(self.size[1])
    }

    fn height(&self) -> usize {
        self.size[0].min(self.size[1])
    }

    fn sites(&self) -> usize {
        self.size[0] * self.size[1]
    }
}

impl Default for Ising {
    fn default() -> Self {
        Self { size: [32, 32], beta: 0.4 }
    }
}

impl fmt::Display for Ising {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [width, height] = self.size;
        write!(
            f,
            "Ising model: {width}x{height} periodic, J = 1, beta = {} (T = {})",
            brief(self.beta),
            brief(1.0 / self.beta)
        )
    }
}

impl Model for Ising {
    fn to_json(&self) -> serde_json::Value {
        json!({
            "name": "ising", "size": self.size, "beta": self.beta,
            "coupling": 1.0, "field": 0.0, "boundary": "periodic", "geometry": "square",
        })
    }

    fn beta(&self) -> Option<f64> {
        Some(self.beta)
    }

    fn observables(&self) -> Observables {
        records::observables(self)
    }

    fn scale(&self) -> Scale {
        let sites = self.sites() as u64;
        Scale {
            updates_per_step: sites,
            step_cost: sites + 32,
            max_chains: (MAX_SPINS / sites) as usize,
            bytes_per_draw: size_of::<records::Record>(),
            is_integer: true,
            default_ess: 2500.0,
            // At the critical point the autocorrelation time is about L² sweeps.
            patience: (self.width() as u64).pow(2).clamp(1 << 8, 1 << 40) << 10,
        }
    }

    fn checked_update(&self) -> Update {
        Update::Metropolis
    }

    fn tune(&self, update: Update, _seed: u64) -> Result<Tuning> {
        let update = match update {
            Update::Auto if self.beta < HEAT_BATH_BELOW => Update::Gibbs,
            Update::Auto => Update::Metropolis,
            Update::Metropolis | Update::Gibbs => update,
            Update::Jumps | Update::Direct => {
                return Err(Error::Input(format!(
                    "the Ising model has no --update {update}; use auto, metropolis or gibbs"
                )));
            }
        };
        Ok(Tuning { update, step: None })
    }

    fn start(&self, plan: &Plan, snapshot: Option<&Snapshot>, gpu: Option<&Gpu>) -> Result<Box<dyn Chains>> {
        Snapshot::require_version(snapshot, chains::STREAM_VERSION)?;
        let origin = Origin { ising: self, plan, snapshot };
        Ok(match gpu {
            Some(gpu) => Box::new(LatticeChains::new(origin, gpu::GpuSweeper::new(gpu, origin)?)),
            None => Box::new(LatticeChains::new(origin, cpu::CpuSweeper::new(origin))),
        })
    }

    fn exact(&self) -> Exact {
        if self.sites() <= enumeration::MAX_SITES { enumeration::solve(self) } else { kaufman::solve(self) }
    }
}

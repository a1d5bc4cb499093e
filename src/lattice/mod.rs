//! Spins on a lattice: the Ising, ±J, Potts and XY models.

mod bonds;
mod chains;
mod colouring;
mod cpu;
mod exact;
mod geometry;
mod gpu;
mod layout;
mod observables;
mod records;
mod reducer;
mod rules;
mod setup;
mod sites;
mod starts;
mod tuning;

pub use geometry::{Boundary, Geometry, Lattice};

use crate::Result;
use crate::chains::{Chains, Exact, Model, Observables, Plan, Scale, Snapshot, Tuning, Update, valid_betas};
use crate::device::{SMALLER_RUN, require_memory};
use crate::error::require;
use crate::gpu::{DeviceKind, Gpu};
use crate::text::{brief, temperatures};
use chains::LatticeChains;
use geometry::Grid;
use serde::{Deserialize, Serialize};
use serde_json::json;
use setup::Setup;
use std::fmt;

/// The most bits of spins in all chains together: 16 GiB of them, which is as far as a shader's indices reach.
const MAX_BITS: u64 = 1 << 37;

/// What sits on each site, and how neighbours interact.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "kebab-case")]
pub enum Spins {
    /// H = −J Σ sᵢsⱼ − h Σ sᵢ, with s = ±1.
    Ising { coupling: f64, field: f64 },
    /// H = −Σ Jᵢⱼsᵢsⱼ, for `disorder` samples of Jᵢⱼ = ±1. A chain is two replicas of one sample.
    SpinGlass { disorder: usize, disorder_seed: u64 },
    /// H = −J Σ δ(sᵢ, sⱼ), with s from 0 to q − 1.
    Potts { q: u32, coupling: f64 },
    /// H = −J Σ cos(θᵢ − θⱼ).
    Xy { coupling: f64 },
}

/// Spins on a lattice, at one temperature or several.
///
/// ```
/// use metrogpu::{Lattice, Model, SpinModel, Spins};
///
/// let potts = SpinModel::new(Lattice::periodic([3, 3]), Spins::Potts { q: 3, coupling: 1.0 }, &[0.5, 1.0])?;
/// assert!((potts.exact()[1].means["energy"] + 1.736258).abs() < 1e-6);
/// # Ok::<(), metrogpu::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct SpinModel {
    lattice: Lattice,
    grid: Grid,
    spins: Spins,
    betas: Vec<f64>,
}

impl SpinModel {
    pub const MAX_Q: u32 = 100;
    /// The limit on β|J| and β|h|.
    pub const MAX_STRENGTH: f64 = 1e4;
    /// That of the square Ising lattice: ln(1 + √2) / 2.
    pub const CRITICAL_BETA: f64 = 0.440_686_793_509_771_5;

    pub fn new(lattice: Lattice, spins: Spins, betas: &[f64]) -> Result<Self> {
        let is_ising = matches!(spins, Spins::Ising { .. });
        require!(
            is_ising || lattice.geometry == Geometry::Square,
            "only the Ising model has other geometries than square"
        );
        let grid = Grid::new(&lattice, if is_ising { MAX_BITS } else { 1 << 28 })?;
        let mut model = Self { lattice, grid, spins, betas: Vec::new() };
        for (name, value) in [("coupling", model.coupling()), ("field", model.field())] {
            require!(
                value == 0.0 || (1e-30..=1e30).contains(&value.abs()),
                "the {name} is {value}, but must be 0 or of a size from 1e-30 to 1e30"
            );
        }
        model.betas = valid_betas(betas, Self::MAX_STRENGTH / model.energy_unit())?;
        match spins {
            Spins::Potts { q, .. } => {
                require!(
                    (2..=Self::MAX_Q).contains(&q),
                    "q is {q}, but must be from 2 to the limit of {}",
                    Self::MAX_Q
                );
            }
            Spins::SpinGlass { disorder, .. } => {
                let most = model.scale().max_chains.min(crate::Settings::MAX_CHAINS / betas.len());
                require!(
                    (1..=most).contains(&disorder),
                    "--disorder is {disorder}, but must be from 1 to the limit of {most} for this lattice"
                );
                require!(grid.sites() > 1, "a spin glass needs at least two sites");
            }
            _ => {}
        }
        require!(
            model.scale().max_chains > 0,
            "{} temperatures of this lattice are past the limit of 16 GiB of spins",
            betas.len()
        );
        tuning::require_both_signs_within_reach(&model)?;
        Ok(model)
    }

    /// The ferromagnet with J = 1 and no field, on a periodic ring or a periodic square or cubic lattice.
    pub fn ising(size: impl Into<Vec<usize>>, beta: f64) -> Result<Self> {
        Self::new(Lattice::periodic(size), Spins::Ising { coupling: 1.0, field: 0.0 }, &[beta])
    }

    fn coupling(&self) -> f64 {
        match self.spins {
            Spins::Ising { coupling, .. } | Spins::Potts { coupling, .. } | Spins::Xy { coupling } => {
                coupling
            }
            Spins::SpinGlass { .. } => 1.0,
        }
    }

    fn field(&self) -> f64 {
        if let Spins::Ising { field, .. } = self.spins { field } else { 0.0 }
    }

    /// The larger of |J| and |h|, or 1 for free spins.
    fn energy_unit(&self) -> f64 {
        Some(self.coupling().abs().max(self.field().abs())).filter(|&unit| unit > 0.0).unwrap_or(1.0)
    }

    /// Whether a spin is one bit.
    fn is_packed(&self) -> bool {
        matches!(self.spins, Spins::Ising { .. } | Spins::SpinGlass { .. })
    }

    fn samples(&self) -> Option<usize> {
        if let Spins::SpinGlass { disorder, .. } = self.spins { Some(disorder) } else { None }
    }

    fn replicas(&self) -> usize {
        1 + usize::from(self.samples().is_some())
    }

    /// Whether this is an Ising antiferromagnet that can satisfy all its bonds.
    fn is_staggered(&self) -> bool {
        matches!(self.spins, Spins::Ising { coupling, .. } if coupling < 0.0) && self.grid.is_bipartite()
    }

    /// The scale of a run with so many temperatures, whose steps are so many sweeps and so much more work.
    fn scale_with(&self, rungs: usize, sweeps: u64, extra_sweeps: u64) -> Scale {
        let (sites, layers) = (self.grid.sites() as u64, (rungs * self.replicas()) as u64);
        let (bits, cost) = match self.spins {
            Spins::Potts { .. } => (32, 8),
            Spins::Xy { .. } => (32, 32),
            _ => (1, 1),
        };
        Scale {
            updates_per_step: sites * layers * sweeps,
            step_cost: (sites * (cost * sweeps + extra_sweeps) + 32) * layers,
            max_chains: (MAX_BITS / (sites * layers * bits)) as usize,
            // A word holds slabs of at least two rows, and chains in the rest of its bits.
            pack_chains: if self.is_packed() {
                32 >> (self.grid.sides[1] / 2).clamp(1, 32).ilog2()
            } else {
                1
            },
            draws_per_ess: 10.0,
            bytes_per_draw: self.betas.len()
                * self.replicas()
                * records::Format::new(self).words
                * size_of::<i64>(),
            is_integer: !matches!(self.spins, Spins::Xy { .. }),
            default_ess: 2500.0,
            // At the critical point the autocorrelation time is about L² sweeps.
            patience: (self.grid.sides[0] as u64).pow(2).clamp(1 << 8, 1 << 40) << 10,
            rare_steps: 1,
            rungs,
            samples: self.samples(),
        }
    }
}

impl Default for SpinModel {
    fn default() -> Self {
        Self::ising([32, 32], 0.4).expect("a valid model")
    }
}

impl fmt::Display for SpinModel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (lattice, coupling) = (&self.lattice, brief(self.coupling()));
        match self.spins {
            Spins::Ising { field: 0.0, .. } => write!(f, "Ising model: {lattice}, J = {coupling}"),
            Spins::Ising { field, .. } => {
                write!(f, "Ising model: {lattice}, J = {coupling}, h = {}", brief(field))
            }
            Spins::SpinGlass { disorder, disorder_seed } => {
                write!(f, "±J spin glass: {lattice}, disorder {disorder} from seed {disorder_seed}")
            }
            Spins::Potts { q, .. } => write!(f, "Potts model: {lattice}, q = {q}, J = {coupling}"),
            Spins::Xy { .. } => write!(f, "XY model: {lattice}, J = {coupling}"),
        }?;
        write!(f, ", {}", temperatures(&self.betas))
    }
}

impl Model for SpinModel {
    fn to_json(&self) -> serde_json::Value {
        let (Lattice { size, boundary, geometry }, spins) = (&self.lattice, json!(self.spins));
        let beta = if let [beta] = self.betas[..] { json!(beta) } else { json!(self.betas) };
        let mut model = json!({"name": spins["name"], "size": size, "beta": beta});
        spins.as_object().into_iter().flatten().for_each(|(name, value)| model[name] = value.clone());
        (model["boundary"], model["geometry"]) = (json!(boundary), json!(geometry));
        model
    }

    fn betas(&self) -> &[f64] {
        &self.betas
    }

    fn observables(&self, result: usize) -> Observables {
        observables::observables(self, self.betas[result])
    }

    fn scale(&self) -> Scale {
        self.scale_with(self.betas.len(), 1, 0)
    }

    fn tuned_scale(&self, tuning: &Tuning) -> Scale {
        tuning::scale(self, tuning)
    }

    fn bonds(&self, sample: usize) -> Option<(Vec<usize>, Vec<i8>)> {
        self.samples().map(|_| bonds::array(self, sample))
    }

    fn checked_update(&self) -> Update {
        tuning::checked_update(self)
    }

    fn tune(&self, update: Update, seed: u64, chains: usize) -> Result<Tuning> {
        tuning::tune(self, update, seed, chains)
    }

    fn better_update(&self, update: Update) -> Option<Update> {
        tuning::better_update(self, update)
    }

    fn start(&self, plan: &Plan, snapshot: Option<&Snapshot>, gpu: Option<&Gpu>) -> Result<Box<dyn Chains>> {
        Snapshot::require_version(snapshot, chains::STREAM_VERSION)?;
        let setup = Setup::new(self, plan);
        require_memory(
            "the spins",
            setup.host_bytes(gpu.is_some_and(|gpu| gpu.info().kind == DeviceKind::Software)),
            SMALLER_RUN,
        )?;
        Ok(match gpu {
            Some(gpu) => Box::new(LatticeChains::new(gpu::GpuSweeper::new(gpu, setup, snapshot)?, snapshot)),
            None => Box::new(LatticeChains::new(cpu::CpuSweeper::new(setup, snapshot), snapshot)),
        })
    }

    fn exact(&self) -> Vec<Exact> {
        exact::solve(self)
    }
}

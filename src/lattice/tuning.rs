//! Chooses the update that a model and its temperatures need, and tunes it.

use super::{Geometry, MAX_BITS, SpinModel, Spins};
use crate::chains::{Scale, Tuning, Update};
use crate::error::require;
use crate::exchange::{self, ladder};
use crate::{Error, Result};

/// Below this βJ × neighbours the heat bath forgets a state faster than Metropolis, which flips almost every spin.
const HEAT_BATH_BELOW: f64 = 1.0;
/// From this correlation length on, clusters repay their cost.
const CLUSTER_LENGTH: f64 = 8.0;
/// A cluster's work, in sweeps of Ising spins.
const CLUSTER_COST: u64 = 24;
/// Sites in all chains whose labels `auto` asks a device for: 1 GiB of them.
const AUTO_CLUSTER_SITES: usize = 1 << 28;
/// A ladder has about √sites rungs, and `auto` takes none for a larger lattice.
const AUTO_TEMPERING_SITES: usize = 1 << 15;
/// A larger lattice's energy could overflow the integers that decide a whole state's move.
pub const MAX_MIRRORED_SITES: usize = 1 << 28;

impl SpinModel {
    /// The β|J| at which the infinite lattice orders: exact where known, and else near enough to choose an update.
    pub(super) fn critical_coupling(&self) -> f64 {
        let is_cubic = self.grid.dimensions == 3;
        match (self.spins, self.grid.geometry) {
            _ if self.grid.dimensions == 1 => f64::INFINITY,
            (Spins::Potts { q, .. }, _) => {
                let planar = f64::from(q).sqrt().ln_1p();
                if is_cubic { 0.536 * planar.powf(1.5) } else { planar }
            }
            (Spins::Xy { .. }, _) if is_cubic => 0.454,
            (Spins::Xy { .. }, _) => 1.12,
            (_, Geometry::Triangular) => 3f64.ln() / 4.0,
            (_, Geometry::Honeycomb) => (2.0 + 3f64.sqrt()).ln() / 2.0,
            _ if is_cubic => 0.221_654_6,
            _ => Self::CRITICAL_BETA,
        }
    }

    /// Whether no state satisfies all bonds, or the ground states are many.
    pub(super) fn is_frustrated(&self) -> bool {
        match self.spins {
            Spins::SpinGlass { .. } => true,
            Spins::Potts { coupling, .. } => coupling < 0.0,
            _ => self.coupling() < 0.0 && !self.grid.is_bipartite(),
        }
    }

    /// Whether equilibrium has domain walls or windings across the longest side, as a long strip does however cold.
    pub(super) fn has_walls(&self, beta: f64) -> bool {
        let (length, coupling) = (self.grid.sides[0] as f64, beta * self.coupling().abs());
        let (section, excess) =
            (self.grid.sites() as f64 / length, (coupling - self.critical_coupling()).max(0.0));
        let cost = match self.spins {
            Spins::Xy { .. } => {
                10.0 * coupling * section / length * f64::from(excess > 0.0 || self.grid.dimensions == 1)
            }
            Spins::Potts { .. } => excess * section,
            _ => 2.0 * excess * section,
        };
        (length / section).max(1.0) * (-cost).exp() > 1e-3
    }

    /// Whether the lattice is cold, and so narrow that a run may just miss a domain wall that matters.
    pub(super) fn has_rare_walls(&self, beta: f64) -> bool {
        // A field makes an antiferromagnet's walls cheaper.
        let relief = if self.coupling() < 0.0 { self.field().abs() } else { 0.0 };
        let (length, coupling) = (self.grid.sides[0] as f64, beta * (self.coupling().abs() - relief));
        let excess = if self.grid.dimensions == 1 { coupling } else { coupling - self.critical_coupling() };
        let tension = coupling.min(2.0 * excess) * if self.is_packed() { 2.0 } else { 1.0 };
        let cost = tension * self.grid.sites() as f64 / length * if self.grid.wraps[0] { 2.0 } else { 1.0 };
        !matches!(self.spins, Spins::Xy { .. })
            && !self.is_frustrated()
            && tension > 1.0
            && length * (-cost).exp() > 1e-7
    }

    /// Whether the lattice is ordered, in a field so weak that a run may just miss its reversal.
    pub(super) fn has_rare_reversals(&self, beta: f64) -> bool {
        let cost = 2.0 * beta * self.field().abs() * self.grid.sites() as f64;
        beta * self.coupling() > self.critical_coupling().min(1.0) && cost > 0.0 && cost < 16.0
    }

    /// Whether local updates would stall, where clusters do not.
    fn needs_clusters(&self, beta: f64) -> bool {
        let (coupling, critical) = (beta * self.coupling().abs(), self.critical_coupling());
        let length = match self.spins {
            Spins::Potts { q, .. } if self.grid.dimensions == 1 => coupling.exp() / f64::from(q),
            Spins::Xy { .. } if self.grid.dimensions == 1 => return coupling > 1.5,
            // Spin waves keep the whole ordered phase slow.
            Spins::Xy { .. } => return coupling > 0.65 * critical && self.grid.sides[0] > 8,
            // The transition may be of first order, and only clusters can start from disorder below it.
            Spins::Potts { .. } => return coupling > 0.85 * critical,
            _ if self.grid.dimensions == 1 => (2.0 * coupling).exp() / 2.0,
            _ if coupling > critical && self.has_walls(beta) => f64::INFINITY,
            _ => {
                0.55 * (coupling / critical - 1.0).abs().powf(if self.grid.dimensions == 2 {
                    -1.0
                } else {
                    -0.63
                })
            }
        };
        let is_cold =
            coupling > 2.0 * critical.min(0.5) && (self.has_walls(beta) || self.has_rare_walls(beta));
        is_cold || length.min(self.grid.sides[0] as f64 / 4.0) >= CLUSTER_LENGTH
    }

    /// The β at which local updates still mix well, if there are barriers below it that need tempering.
    fn tempering_from(&self) -> f64 {
        let coupling = match self.spins {
            Spins::SpinGlass { .. } if self.grid.dimensions == 3 => 0.5,
            Spins::SpinGlass { .. } => 0.7,
            Spins::Ising { .. } => 0.8 * self.critical_coupling().min(1.0),
            _ => 0.8 * self.critical_coupling().min(2.0),
        };
        coupling / self.coupling().abs()
    }

    fn needs_tempering(&self, beta: f64) -> bool {
        let coupling = beta * self.coupling().abs();
        match self.spins {
            Spins::SpinGlass { .. } => beta > self.tempering_from(),
            Spins::Xy { .. } => coupling > 2.0 && (self.is_frustrated() || self.has_walls(beta)),
            Spins::Potts { .. } => coupling > 2.0 && self.is_frustrated(),
            Spins::Ising { coupling: sign, field } => {
                coupling > 1.0
                    && (self.is_frustrated() || (field != 0.0 && (sign < 0.0 || self.has_walls(beta))))
            }
        }
    }

    /// Why Swendsen-Wang would be wrong or is out of reach, if so.
    fn cluster_obstacle(&self) -> Option<&'static str> {
        match self.spins {
            _ if self.is_frustrated() => Some("needs a model without frustration"),
            _ if self.field() != 0.0 => Some("needs a model without a field"),
            _ if self.grid.sites() > if self.is_packed() { 1 << 26 } else { 1 << 24 } => {
                Some("has a limit of 2^26 Ising sites and 2^24 of other kinds")
            }
            _ => None,
        }
    }

    fn max_tempered_sites(&self) -> usize {
        if matches!(self.spins, Spins::Xy { .. }) { 1 << 16 } else { 1 << 20 }
    }
}

/// Without the jump to its mirror image, a lattice in a field must be sure of its sign.
pub fn require_both_signs_within_reach(model: &SpinModel) -> Result<()> {
    let is_sure =
        |beta: &f64| beta * model.field().abs() * model.grid.sites() as f64 > 1000.0 || *beta == 0.0;
    let is_fine =
        model.field() == 0.0 || model.grid.sites() <= MAX_MIRRORED_SITES || model.betas.iter().all(is_sure);
    require!(is_fine, "past 2^28 sites, a field must be 0 or have beta × |h| × sites above 1000");
    Ok(())
}

/// The local sweeps in one step. Those between clusters cost little, and relax the short waves that clusters are slow at.
/// A small lattice has relaxed after as many as its side.
pub fn sweeps_per_step(model: &SpinModel, update: Update) -> u64 {
    match update {
        Update::Cluster if model.is_packed() => model.grid.sides[0].clamp(4, 16) as u64,
        Update::Cluster => 2,
        _ => 1,
    }
}

pub fn scale(model: &SpinModel, tuning: &Tuning) -> Scale {
    let (rungs, is_cluster) =
        (model.betas.len() + tuning.extra_betas.len(), tuning.update == Update::Cluster);
    let scale = model.scale_with(
        rungs,
        sweeps_per_step(model, tuning.update),
        if is_cluster { CLUSTER_COST } else { 0 },
    );
    let patience = match tuning.update {
        // Clusters that are this slow have met a transition of first order.
        Update::Cluster => (1 << 16).max(1024 * model.grid.sides[0] as u64),
        Update::Tempering => scale.patience.max(1 << 24),
        _ => scale.patience,
    };
    let rare_steps = match tuning.update {
        Update::Cluster => 2,
        _ if tuning.update == Update::Tempering || model.field() != 0.0 => 2 * exchange::PERIOD,
        // A wall lasts until it has wandered to an end, or into another.
        _ if model.betas.iter().any(|&beta| model.has_rare_walls(beta)) => {
            (model.grid.sides[0] as u64).pow(2).min(64)
        }
        _ => 1,
    };
    Scale { patience, rare_steps, ..scale }
}

/// Without swaps a cold glass never equilibrates, and a sound GPU would fail its check.
pub fn checked_update(model: &SpinModel) -> Update {
    let is_cold_glass =
        model.samples().is_some() && model.betas.iter().any(|&beta| model.needs_tempering(beta));
    if is_cold_glass && model.grid.sites() <= AUTO_TEMPERING_SITES {
        Update::Tempering
    } else {
        Update::Metropolis
    }
}

pub fn better_update(model: &SpinModel, update: Update) -> Option<Update> {
    match update {
        Update::Tempering => None,
        // Nothing beats clusters for Ising spins. A Potts transition may be of first order.
        Update::Cluster if model.is_packed() => None,
        Update::Metropolis | Update::Gibbs if model.cluster_obstacle().is_none() => Some(Update::Cluster),
        _ => (model.grid.sites() <= model.max_tempered_sites()).then_some(Update::Tempering),
    }
}

pub fn tune(model: &SpinModel, update: Update, seed: u64, chains: usize) -> Result<Tuning> {
    let (sites, coldest) = (model.grid.sites(), model.betas.iter().copied().fold(0.0, f64::max));
    let labels = sites
        * model.betas.len()
        * if model.is_packed() {
            chains.next_multiple_of(32.min(64 / model.grid.sides[1]).max(1))
        } else {
            chains
        };
    match update {
        Update::Auto => {
            let any = |needs: fn(&SpinModel, f64) -> bool| model.betas.iter().any(|&beta| needs(model, beta));
            if model.cluster_obstacle().is_none()
                && labels <= AUTO_CLUSTER_SITES
                && any(SpinModel::needs_clusters)
            {
                return Ok(Update::Cluster.into());
            }
            let is_tempered = sites <= AUTO_TEMPERING_SITES && any(SpinModel::needs_tempering);
            let is_hot = coldest * model.coupling().abs() * (model.grid.neighbours as f64) < HEAT_BATH_BELOW;
            let local = if is_hot && model.is_packed() { Update::Gibbs } else { Update::Metropolis };
            Ok(is_tempered.then(|| tempering(model, seed, chains).ok()).flatten().unwrap_or(local.into()))
        }
        Update::Cluster => {
            model.cluster_obstacle().map_or(Ok(()), |obstacle| {
                Err(Error::Input(format!("--update cluster {obstacle}; try --update tempering")))
            })?;
            require!(
                labels <= 1 << 31,
                "--update cluster has a limit of 2^31 sites in all chains; use fewer --chains"
            );
            Ok(update.into())
        }
        Update::Tempering => tempering(model, seed, chains),
        Update::Gibbs if model.is_packed() => Ok(update.into()),
        Update::Metropolis => Ok(update.into()),
        _ => Err(Error::Input(format!("this model has no --update {update}; use auto or metropolis"))),
    }
}

fn tempering(model: &SpinModel, seed: u64, chains: usize) -> Result<Tuning> {
    let sites = model.grid.sites();
    require!(
        sites <= model.max_tempered_sites(),
        "--update tempering has a limit of {} sites for this model",
        model.max_tempered_sites()
    );
    let energies = |betas: &[f64]| {
        let per_site = ladder::pilot_energies(&SpinModel { betas: betas.into(), ..model.clone() }, seed)?;
        Ok(per_site.into_iter().map(|energy| energy * sites as f64).collect())
    };
    let tuning = Tuning {
        extra_betas: ladder::extra_rungs(&model.betas, model.tempering_from(), energies)?,
        ..Update::Tempering.into()
    };
    let Scale { max_chains, rungs, .. } = scale(model, &tuning);
    require!(
        chains <= max_chains,
        "{chains} chains at {rungs} temperatures are past the limit of {} GiB of spins",
        MAX_BITS >> 33
    );
    Ok(tuning)
}

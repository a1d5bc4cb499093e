//! Places the rungs of a tempering ladder, from what a pilot measures.

use crate::Result;
use crate::chains::{Model, Plan, Update};
use crate::error::require;
use crate::rng::{self, Purpose};

pub const MAX_RUNGS: usize = 1024;
/// Δβ × sd(E) between neighbours. Swaps then succeed at a rate of erfc(½ × this), about 0.4.
const SPACING: f64 = 1.2;
/// Where the energy hardly changes, neighbours still differ by at most this factor in β.
const MAX_RATIO: f64 = 2.0;
const PILOT_RUNGS: usize = 16;
const ROUNDS: usize = 2;
/// The work of one round of a pilot, in spin flips.
const PILOT_COST: u64 = 1 << 30;

/// The mean of a model's first quantity at each of its temperatures, from a short tempered run on the CPU.
pub fn pilot_energies(pilot: &dyn Model, seed: u64) -> Result<Vec<f64>> {
    let scale = pilot.scale();
    let chains =
        ((PILOT_COST / 400 / scale.step_cost).clamp(1, 64) as usize).next_multiple_of(scale.pack_chains);
    let steps = (PILOT_COST / (scale.step_cost * chains as u64)).clamp(64, 400);
    let plan = Plan::pilot(rng::hash(seed, Purpose::Pilot, [2, 0]), chains, Update::Tempering.into());
    let mut chains = pilot.start(&plan, None, None)?;
    chains.advance(steps / 2)?;
    let (draws, observables) = (steps / 8, pilot.observables(0));
    let blocks = chains.measure(draws, 4, &vec![observables.no_binnings(); pilot.results()])?;
    let energy = |sums: &[f64]| {
        sums.iter().step_by(observables.columns()).sum::<f64>() / (draws as f64 * plan.chains as f64)
    };
    Ok(blocks.iter().map(|block| energy(&block.sums)).collect())
}

/// The rungs to add to `wanted`, so that the ladder reaches `hottest` and every swap has a fair chance.
///
/// `energies` runs a pilot at some ascending βs, and returns the mean total energy at each.
pub fn extra_rungs(
    wanted: &[f64],
    hottest: f64,
    mut energies: impl FnMut(&[f64]) -> Result<Vec<f64>>,
) -> Result<Vec<f64>> {
    let mut fixed = wanted.to_vec();
    fixed.sort_by(f64::total_cmp);
    let coldest = fixed[fixed.len() - 1];
    // Even a hot model gets a second rung to swap with.
    let hottest = if fixed.len() == 1 { hottest.min(0.9 * coldest) } else { hottest }.min(fixed[0]);
    let mut extra = Vec::new();
    if hottest < fixed[0] || fixed.len() == 1 {
        fixed.insert(0, hottest);
        extra.push(hottest);
    }

    // The distance between two βs is ∫ sd(E) dβ, which is √(Δβ ΔE) for near ones. The second round
    // measures where the first found the energy to change.
    let floor = if hottest > 0.0 { hottest } else { fixed[1].min(coldest / 1000.0).max(f64::MIN_POSITIVE) };
    let by_ratio = |from: f64, to: f64| SPACING * (to.max(floor) / from.max(floor)).ln() / MAX_RATIO.ln();
    let mut path = Path { floor, betas: vec![hottest, coldest], distances: vec![0.0, 1.0] };
    for _ in 0..ROUNDS {
        let betas: Vec<f64> = [hottest]
            .into_iter()
            .chain(path.between(hottest, coldest, PILOT_RUNGS - 1))
            .chain([coldest])
            .collect();
        let (energies, mut distances) = (energies(&betas)?, vec![0.0]);
        for (beta, energy) in betas.windows(2).zip(energies.windows(2)) {
            let thermal = ((beta[1] - beta[0]) * (energy[0] - energy[1])).max(0.0).sqrt();
            distances.push(
                distances[distances.len() - 1]
                    + thermal.max(by_ratio(beta[0], beta[1]) * f64::from(beta[0] > 0.0)).max(1e-9),
            );
        }
        path = Path { floor, betas, distances };
    }
    for ends in fixed.windows(2) {
        let gaps = ((path.distance(ends[1]) - path.distance(ends[0])) / SPACING).ceil() as usize;
        extra.extend(path.between(ends[0], ends[1], gaps.min(MAX_RUNGS + 1)));
    }
    require!(
        wanted.len() + extra.len() <= MAX_RUNGS,
        "tempering would need more than the limit of {MAX_RUNGS} temperatures; use --update metropolis"
    );
    Ok(extra)
}

/// Ascending βs, and the distance to each from the first.
struct Path {
    /// Above this β, the distance between two points grows with the logarithm.
    floor: f64,
    betas: Vec<f64>,
    distances: Vec<f64>,
}

fn interpolate(from: &[f64], to: &[f64], at: f64) -> f64 {
    let next = from.partition_point(|&point| point < at).clamp(1, from.len() - 1);
    let share = (at - from[next - 1]) / (from[next] - from[next - 1]);
    to[next - 1] + (to[next] - to[next - 1]) * if share.is_finite() { share } else { 0.0 }
}

impl Path {
    fn distance(&self, beta: f64) -> f64 {
        interpolate(&self.stretched(), &self.distances, (beta / self.floor).asinh())
    }

    fn stretched(&self) -> Vec<f64> {
        self.betas.iter().map(|beta| (beta / self.floor).asinh()).collect()
    }

    /// The βs that cut a stretch into so many equal gaps.
    fn between(&self, from: f64, to: f64, gaps: usize) -> impl Iterator<Item = f64> {
        let (from, to) = (self.distance(from), self.distance(to));
        (1..gaps).map(move |gap| {
            self.floor
                * interpolate(
                    &self.distances,
                    &self.stretched(),
                    from + (to - from) * gap as f64 / gaps as f64,
                )
                .sinh()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With a constant heat capacity C, E = C/β and the ideal rungs have the ratio e^(SPACING/√C).
    #[test]
    fn a_constant_heat_capacity_gets_a_geometric_ladder() {
        let energies = |betas: &[f64]| Ok(betas.iter().map(|beta| 400.0 / beta).collect());
        let mut rungs = [vec![4.0], extra_rungs(&[4.0], 0.5, energies).unwrap()].concat();
        rungs.sort_by(f64::total_cmp);
        assert_eq!((rungs[0], rungs.len()), (0.5, 36));
        assert!(rungs.windows(2).all(|pair| (20.0 * (pair[1] / pair[0]).ln() / SPACING - 1.0).abs() < 0.1));
    }
}

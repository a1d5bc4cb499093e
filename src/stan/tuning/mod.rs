//! The pilot: finds the posterior, and then runs chains on it and fits their moves in turn.

pub mod proposal;
mod search;
mod tails;

use super::Stan;
use super::chains::{self, Posterior, Watch};
use crate::Result;
use crate::chains::{Fit, Model, Plan, Spread, Tuning, Update};
use crate::continuous::cpu::CpuWalk;
use crate::continuous::{Walk, snapshot};
use crate::rng::{self, Purpose};
use nalgebra::{DMatrix, DVector};
use proposal::Proposal;

const MAX_ROUNDS: usize = 24;
/// With this share of jumps accepted, a better proposal would not repay its cost.
const GOOD_ACCEPTANCE: f64 = 0.66;
const MAX_EXTRA_COMPONENTS: usize = 5;
/// The draws that fit each number of a component.
const DRAWS_PER_NUMBER: usize = 32;
/// A step that costs more, in spin flips, gets a smaller pilot.
const CHEAP_STEP: u64 = 1 << 18;

/// The pilot's chains, as they stand between rounds.
struct Pilot<'a> {
    model: &'a Stan,
    seed: u64,
    points: DMatrix<f64>,
    step: f64,
}

/// What a round has seen.
struct Round {
    acceptance: f64,
    draws: DMatrix<f64>,
    log_densities: Vec<f64>,
    log_ratios: Vec<f64>,
}

impl Pilot<'_> {
    fn round(&mut self, number: usize, fit: &Fit, draws: u64) -> Round {
        let (model, (dimensions, count), position) =
            (self.model, self.points.shape(), proposal::whitening(fit));
        let plan = Plan::pilot(
            rng::hash(self.seed, Purpose::Pilot, [5, number as u64]),
            count,
            Update::Jumps.into(),
        );
        let starts = snapshot::first(&plan, |chain| position(self.points.column(chain).as_slice()));
        let mut chains = CpuWalk::new(proposal::walk(fit, 0.0), &starts);
        let acceptance = |chains: &mut CpuWalk, period: u64, steps: u64| {
            chains.walk.period = period;
            chains.run((1, steps), |_| Posterior::new(model, fit, Watch::Nothing), drop).1 as f64
                / (steps as f64 * count as f64)
        };
        // A step of no length gives each chain its density.
        acceptance(&mut chains, 1, 1);
        let of_jumps = acceptance(&mut chains, u64::MAX, 4);
        chains.walk.step = self.step;
        for _ in 0..2 {
            let of_steps = acceptance(&mut chains, 1, 2);
            chains.walk.step = chains.walk.tuned_step(of_steps, 0);
        }
        self.step = chains.walk.step;

        chains.walk.period = period(of_jumps);
        let thin = ((0.8 / of_jumps) as u64).clamp(2, 4 + dimensions as u64 / 2);
        let watch = |own: std::ops::Range<usize>| {
            Posterior::new(model, fit, Watch::Positions { chains: own.len(), rows: Vec::new() })
        };
        let rows = |posterior: Posterior| {
            if let Watch::Positions { chains, rows } = posterior.watch {
                (chains, rows)
            } else {
                (0, Vec::new())
            }
        };
        let (teams, width) = (chains.run((draws, thin), watch, rows).0, dimensions + 2);
        let of_draw = |draw: usize| {
            teams.iter().flat_map(move |(chains, rows)| &rows[draw * chains * width..][..chains * width])
        };
        let rows = DMatrix::from_iterator(
            width,
            draws as usize * count,
            (0..draws as usize).flat_map(of_draw).copied(),
        );
        // A chain that has found no valid point yet is left out.
        let valid: Vec<usize> =
            (0..rows.ncols()).filter(|&draw| rows[(dimensions, draw)] > fit.reference - 1e28).collect();
        let rows = if valid.is_empty() { rows } else { rows.select_columns(&valid) };
        let (mut draws, centre) =
            (proposal::frame(fit) * rows.rows(0, dimensions), DVector::from(fit.centre.clone()));
        draws.column_iter_mut().for_each(|mut draw| draw += &centre);
        self.points = DMatrix::from_fn(dimensions, count, |row, chain| {
            draws[(row, draws.ncols() - 1 - chain % draws.ncols())]
        });
        let [log_densities, log_ratios] =
            [dimensions, dimensions + 1].map(|row| rows.row(row).iter().copied().collect());
        Round { acceptance: of_jumps, draws, log_densities, log_ratios }
    }
}

/// Jumps that succeed need few steps between them.
fn period(acceptance: f64) -> u64 {
    if acceptance > 0.2 { 6 } else { 2 }
}

pub fn tune(model: &Stan, update: Update, seed: u64) -> Result<Tuning> {
    let (modes, dimensions) = (search::modes(model, seed)?, model.dimensions());
    let (chains, least_draws) = if model.scale().step_cost < CHEAP_STEP { (256, 2048) } else { (64, 1024) };
    let numbers = dimensions * (dimensions + 3) / 2;
    let draws = (DRAWS_PER_NUMBER * numbers).clamp(least_draws, 1 << 16).div_ceil(chains);
    let most_components = (4 * draws * chains / (DRAWS_PER_NUMBER * numbers)).min(MAX_EXTRA_COMPONENTS);

    let points = DMatrix::from_fn(dimensions, chains, |row, chain| {
        modes[if chain % 2 == 0 { 0 } else { chain / 2 % modes.len() }].mean[row]
    });
    let at_centre = model.log_densities(&[modes[0].mean.as_slice().into()])[0];
    let (first, log_density) =
        (points.columns(0, 1).into(), if at_centre.is_finite() { at_centre } else { modes[0].log_mass });
    let mut proposal = Proposal::of_modes(modes);
    let mut fit = proposal.fit(&first, &[log_density]);
    let mut pilot = Pilot { model, seed, points, step: Walk::first_step(dimensions) };
    let (mut best, mut stalls) = (0.0, 0);
    for number in 0.. {
        let Round { acceptance, draws, log_densities, log_ratios } = pilot.round(number, &fit, draws as u64);
        stalls = if acceptance > 1.04 * best { 0 } else { stalls + 1 };
        best = acceptance.max(best);
        let is_last = (number > 0 && acceptance >= GOOD_ACCEPTANCE)
            || stalls >= if best > 0.2 { 2 } else { 5 }
            || number == MAX_ROUNDS;
        if number > 0 && !is_last && proposal.extra_components() < most_components {
            proposal = proposal.extended(&draws, &log_ratios);
        }
        for _ in 0..if proposal.extra_components() > 0 { 4 } else { 2 } {
            proposal = proposal.improved(&draws);
        }
        if is_last && acceptance < GOOD_ACCEPTANCE {
            let posterior = |points: &DMatrix<f64>| {
                model
                    .log_densities(&Vec::from_iter(points.as_slice().chunks(dimensions).map(Vec::from)))
                    .into()
            };
            let rng = &mut rng::scalar(rng::stream(seed, Purpose::Pilot, 7, 0));
            proposal = tails::covered(proposal, (&draws, &log_densities), posterior, rng);
        }
        fit = proposal.fit(&draws, &log_densities);
        if is_last {
            fit.period = period(acceptance);
            break;
        }
    }
    let mut tuning = Tuning { step: Some(pilot.step), fit: Some(fit.clone()), ..update.into() };
    fit.spreads = spreads(&pilot, &fit, &tuning)?;
    fit.period = if update == Update::Metropolis { 1 } else { fit.period };
    tuning.fit = Some(fit);
    Ok(tuning)
}

/// From a few more draws of the pilot's chains.
fn spreads(pilot: &Pilot, fit: &Fit, tuning: &Tuning) -> Result<Vec<Spread>> {
    const DRAWS: u64 = 4;
    let (count, position, observables) =
        (pilot.points.ncols(), proposal::whitening(fit), pilot.model.observables(0));
    let plan = Plan {
        traced_chains: count,
        ..Plan::pilot(rng::hash(pilot.seed, Purpose::Pilot, [6, 0]), count, tuning.clone())
    };
    let starts = snapshot::first(&plan, |chain| position(pilot.points.column(chain).as_slice()));
    let mut chains = chains::start(pilot.model, &plan, Some(&starts), None)?;
    chains.advance(4)?;
    let kept = chains.measure(DRAWS, 2, &[observables.no_binnings()])?.remove(0).kept_draws;
    let spread = |(index, quantity): (usize, &crate::chains::Quantity)| {
        let values = kept
            .iter()
            .skip(index)
            .step_by(observables.histograms)
            .map(|y| quantity.offset + quantity.scale * y);
        let mut values: Vec<f64> = values.filter(|value| value.abs() < 1e100).collect();
        values.sort_unstable_by(f64::total_cmp);
        let at = |share: f64| values.get((share * values.len() as f64) as usize).copied().unwrap_or(0.0);
        Spread { median: at(0.5), low: at(0.005), high: at(0.995) }
    };
    Ok(observables.quantities.iter().enumerate().map(spread).collect())
}

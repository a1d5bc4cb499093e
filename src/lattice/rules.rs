//! The acceptance rules at one temperature, as the numbers that the kernels compare random words with.

use super::{SpinModel, Spins};
use crate::chains::Update;
use std::f64::consts::{LOG2_E, PI};

/// The binary digits of a probability that all 32 spins of a word go through together. A spin still
/// undecided then draws a word against 32 more, so probabilities are exact to 2⁻³⁹.
pub const PLANES: usize = 7;

/// Textbook checkerboard Metropolis is not ergodic: moves that are always accepted lock into
/// cycles. Scaling every probability by this ceiling, and halving that of a flip that leaves the
/// energy unchanged, mends it and keeps detailed balance.
const CEILING: f64 = 15.0 / 16.0;
/// An XY step's half-width, in sds of a cold spin's angle. About half of such steps are accepted.
const STEP_SDS: f64 = 3.0;

/// A probability's first [`planes`] bits and its next 32.
pub type Threshold = [u32; 2];

pub struct Rules {
    /// By class. For XY spins the one entry holds the step's half-width in 2⁻¹⁶ turns, and the bits of βJ log₂e.
    pub sweep: Vec<Threshold>,
    /// That a satisfied bond joins a cluster. For XY spins, their one entry again.
    pub link: Threshold,
    pub coupling: f64,
}

/// The spins of a sparse word go straight to their own draws, which are exact to 2⁻³².
pub fn planes(is_sparse: bool) -> usize {
    if is_sparse { 0 } else { PLANES }
}

/// The *level* of an Ising spin is its number of opposed neighbours or, on a lattice with edges, twice
/// that plus its missing ones. In a field the classes are the levels of down spins, then of up spins.
pub fn levels(neighbours: usize, has_edges: bool) -> usize {
    neighbours * (1 + usize::from(has_edges)) + 1
}

/// The change of energy that a move of each class brings. A Potts move's class is the bonds that it
/// breaks, plus the number of neighbours.
fn energy_changes(model: &SpinModel) -> Vec<f64> {
    let (neighbours, coupling, field) = (model.grid.neighbours, model.coupling(), model.field());
    if !model.is_packed() {
        return (0..=2 * neighbours).map(|class| coupling * (class as f64 - neighbours as f64)).collect();
    }
    let levels = levels(neighbours, model.grid.has_edges());
    let alignment = |level: usize| neighbours as f64 - (2 * neighbours * level / (levels - 1)) as f64;
    let signs = if field == 0.0 { &[0.0][..] } else { &[-1.0, 1.0] };
    signs
        .iter()
        .flat_map(|sign| (0..levels).map(move |level| 2.0 * (coupling * alignment(level) + field * sign)))
        .collect()
}

impl Rules {
    pub fn new(model: &SpinModel, update: Update, beta: f64, is_sparse: bool) -> Self {
        let (coupling, one) = (beta * model.coupling(), 1u64 << (planes(is_sparse) + 32));
        let threshold = |probability: f64| {
            let bits = ((probability * one as f64).round() as u64).min(one - 1);
            [(bits >> 32) as u32, bits as u32]
        };
        let accept = |change: f64| match update {
            Update::Gibbs => 1.0 / (1.0 + (beta * change).exp()),
            _ if change == 0.0 => CEILING / 2.0,
            _ => CEILING * (-beta * change).exp().min(1.0),
        };
        let sweep = if let Spins::Xy { .. } = model.spins {
            let half_width = (STEP_SDS / (coupling.abs() * model.grid.neighbours as f64).sqrt()).min(PI);
            // Odd, so that the steps reach every angle.
            vec![[(half_width / PI * 32_767.0) as u32 | 1, ((coupling * LOG2_E) as f32).to_bits()]]
        } else {
            energy_changes(model).into_iter().map(|change| threshold(accept(change))).collect()
        };
        let broken_bond = coupling.abs() * if model.is_packed() { 2.0 } else { 1.0 };
        let is_xy = matches!(model.spins, Spins::Xy { .. });
        Self { link: if is_xy { sweep[0] } else { threshold(-(-broken_bond).exp_m1()) }, sweep, coupling }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Boundary, Lattice};

    #[test]
    fn thresholds_keep_detailed_balance_to_their_last_bit() {
        let open = Lattice { boundary: Boundary::Open, ..Lattice::periodic([4, 4, 4]) };
        for (lattice, spins) in [
            (Lattice::periodic([4, 4]), Spins::Ising { coupling: 1.0, field: 0.0 }),
            (open.clone(), Spins::Ising { coupling: -0.7, field: 0.3 }),
            (open, Spins::Potts { q: 5, coupling: 1.0 }),
        ] {
            let model = SpinModel::new(lattice, spins, &[1.0]).unwrap();
            for (update, is_sparse) in
                [(Update::Metropolis, false), (Update::Metropolis, true), (Update::Gibbs, false)]
            {
                for beta in [0.0, 0.1, 0.44, 2.0, 1000.0] {
                    let fixed = |&[leading, trailing]: &Threshold| {
                        f64::from(leading) * 2f64.powi(32) + f64::from(trailing)
                    };
                    let (rule, changes) =
                        (Rules::new(&model, update, beta, is_sparse).sweep, energy_changes(&model));
                    // The way back from each class is the class that mirrors it.
                    for ((forth, back), change) in
                        rule.iter().zip(rule.iter().rev()).zip(changes).filter(|&(_, change)| change >= 0.0)
                    {
                        assert!(
                            (fixed(forth) - fixed(back) * (-beta * change).exp()).abs() <= 1.0,
                            "{model}: {update} at {beta}"
                        );
                    }
                }
            }
        }
    }
}

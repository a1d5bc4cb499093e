//! Estimates and diagnostics of a window of draws.

use super::disorder::Disorder;
use super::moments::Counted;
use crate::chains::{Binning, Derived, Observables, Quantity};
use crate::stats::{MIN_UNITS, Mean, Sums, Trace, Units, rank_split_rhat, split_rhat};
use rayon::prelude::*;

/// An event that was never seen may still be expected up to three times (the rule of three).
pub(super) const UNSEEN_EVENTS: f64 = 3.0;

/// One quantity, in the user's units. Whatever is undefined is NaN.
pub struct Statistics {
    pub mean: Mean,
    pub sd: f64,
    pub ess: f64,
    pub rhat: f64,
    /// The smaller p-value of two tests: that both kinds of start agree, and both halves of the run.
    pub agreement: f64,
}

pub struct Summary {
    pub quantities: Vec<Statistics>,
    pub derived: Vec<Mean>,
    pub log_z: Option<Mean>,
    pub counted: Option<Counted>,
    /// The smallest effective sample size.
    pub ess: f64,
    /// Draws per effective draw of the slowest quantity: twice its integrated autocorrelation time.
    pub draws_per_ess: f64,
    pub units: usize,
    pub draws_per_unit: f64,
    pub disorder: Option<Disorder>,
}

impl Summary {
    /// A rare state lasts for `rare_draws` draws.
    pub fn new(
        observables: &Observables,
        sums: &Sums,
        mut counted: Option<Counted>,
        rare_draws: f64,
    ) -> Self {
        let units = sums.units();
        let moments = units.means();
        let spread = |(index, quantity): (usize, &Quantity)| {
            let mean = units.mean(2 * index);
            let variance = (moments[2 * index + 1] - mean.value.powi(2)).max(0.0);
            // What is left of a constant is rounding, the same in every chain.
            let is_constant = variance.sqrt() * quantity.scale <= 1e-6 * quantity.quantum
                || mean.error <= 1e-15 * mean.value.abs();
            let most = units.draws() * units.draws().log10().max(1.0);
            if is_constant {
                (mean, 0.0, f64::NAN)
            } else {
                (mean, variance.sqrt(), (variance / mean.error.powi(2)).clamp(0.0, most))
            }
        };
        let spreads: Vec<_> = observables.quantities.par_iter().enumerate().map(spread).collect();
        let slowest = counted.as_ref().and_then(Counted::slowest).map(|(_, ess)| ess);
        let ess = spreads.iter().map(|&(.., ess)| ess).chain(slowest).fold(units.draws(), f64::min);
        let unseen = |quantum: f64| UNSEEN_EVENTS * quantum / ess.min(units.draws() / rare_draws);
        counted.iter_mut().for_each(|counted| counted.floor = unseen(1.0));

        let (half_chains, comparisons) = (sums.half_chains(), [sums.units_by_start(), sums.units_by_half()]);
        let statistics =
            |(index, (quantity, (mean, sd, own_ess))): (usize, (&Quantity, (Mean, f64, f64)))| {
                let floor = unseen(quantity.quantum) / quantity.scale;
                let compare = |[a, b]: &[Units; 2]| {
                    a.mean(2 * index).widened(2.0 * floor).p_value(b.mean(2 * index).widened(2.0 * floor))
                };
                let halves = half_chains
                    .iter()
                    .flat_map(Units::iter)
                    .map(|(draws, sums)| [draws, sums[2 * index], sums[2 * index + 1]]);
                let rounding = (observables.rounding.log_probability * sd)
                    .hypot(observables.rounding.value / quantity.scale);
                let Mean { value, error, degrees_of_freedom } = mean.widened(floor).widened(rounding);
                Statistics {
                    mean: Mean {
                        value: quantity.offset + quantity.scale * value,
                        error: quantity.scale * error,
                        degrees_of_freedom,
                    },
                    sd: quantity.scale * sd,
                    ess: own_ess,
                    rhat: if sd > 0.0 { split_rhat(halves) } else { f64::NAN },
                    agreement: comparisons.iter().map(compare).fold(1.0, f64::min),
                }
            };
        Self {
            quantities: observables.quantities.par_iter().zip(spreads).enumerate().map(statistics).collect(),
            derived: observables
                .derived
                .iter()
                .map(|derived| estimate(derived, &units).widened(unseen((derived.quantum)(&moments))))
                .collect(),
            log_z: None,
            counted,
            ess,
            draws_per_ess: units.draws() / ess,
            units: units.len(),
            draws_per_unit: units.draws() / units.len() as f64,
            disorder: None,
        }
    }

    /// Those of the quantities, the derived ones, log Z, the units and the edges.
    pub fn means(&self) -> impl Iterator<Item = Mean> {
        let counted =
            self.counted.iter().flat_map(|counted| (0..counted.len()).map(|item| counted.mean(item)));
        self.quantities
            .iter()
            .map(|found| found.mean)
            .chain(self.derived.iter().copied())
            .chain(self.log_z)
            .chain(counted)
    }

    /// Raises each traced quantity's R-hat to its rank-normalised one, which sees trouble in the tails.
    pub fn with_ranks(mut self, trace: &Trace) -> Self {
        self.quantities.par_iter_mut().enumerate().for_each(|(index, statistics)| {
            if let Some(chains) = trace.chains(index) {
                statistics.rhat = statistics.rhat.max(rank_split_rhat(chains));
            }
        });
        self
    }

    /// Edges around the draws that were seen or, with too few of them, over all that a quantity can be.
    pub fn binnings(seen: Option<&Self>, observables: &Observables, bins: usize) -> Vec<Binning> {
        let seen = seen.filter(|summary| summary.units >= MIN_UNITS);
        let binning = |(index, quantity): (usize, &Quantity)| {
            let found = seen.map(|summary| &summary.quantities[index]);
            let (mean, sd) = found.map_or((0.0, f64::INFINITY), |found| (found.mean.value, found.sd));
            Binning::around(quantity, mean, sd, bins)
        };
        observables.with_histograms().iter().enumerate().map(binning).collect()
    }

    /// The name of something whose starts or halves disagree, by a test with this false-alarm rate in all.
    pub fn disagreement(&self, observables: &Observables, false_alarms: f64) -> Option<String> {
        let limit = false_alarms / (2 * self.quantities.len() + usize::from(self.counted.is_some())) as f64;
        let quantity = self.quantities.iter().position(|statistics| statistics.agreement < limit);
        quantity.map(|index| observables.quantities[index].name.clone()).or_else(|| {
            let counted = self.counted.as_ref()?;
            counted
                .least_agreement()
                .filter(|&(_, p_value)| p_value < limit)
                .map(|(item, _)| counted.moments.name(item))
        })
    }
}

pub(super) fn estimate(derived: &Derived, units: &Units) -> Mean {
    let mean = units.jackknife(&derived.formula);
    if !derived.is_squared || mean.value.is_nan() {
        return mean;
    }
    // The root's slope is infinite at zero. So the error reaches the upper end of the square's interval,
    // and four of them reach the lower end of four of the square's.
    let square = mean.value.max(0.0);
    let root = square.sqrt();
    let (above, below) =
        ((square + mean.error).sqrt() - root, (root - (square - 4.0 * mean.error).max(0.0).sqrt()) / 4.0);
    Mean { value: root, error: if below > above { below } else { above }, ..mean }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_is_no_further_from_zero_than_its_square_in_error_bars() {
        let mut units = Units::new(1);
        [2.75, 4.75].iter().for_each(|&value| units.push([(1, &[value][..])]));
        let derived = Derived {
            name: "",
            formula: Box::new(|means| means[0]),
            quantum: Box::new(|_| 0.0),
            is_squared: true,
        };
        let root = estimate(&derived, &units);
        assert_eq!([root.value, root.error], [3.75f64.sqrt(), 3.75f64.sqrt() / 4.0]);
    }
}

//! Estimates and diagnostics of a model with quenched disorder, whose samples each have their own answer.

use super::summary::{Statistics, Summary, UNSEEN_EVENTS, estimate};
use crate::chains::{Observables, Quantity};
use crate::stats::{Mean, Sums, Units, split_rhat};

/// The effective draws per chain at which a sample counts as equilibrated.
pub const LEAST_SAMPLE_ESS: f64 = 20.0;
/// The slowest sample may have this many times fewer effective draws than the run aims at.
const SLOWEST_SHARE: f64 = 4.0;

pub struct Disorder {
    /// By sample: the effective draws per chain.
    pub ess: Vec<f64>,
    /// By quantity, then sample.
    pub means: Vec<Vec<f64>>,
    /// By quantity, the derived ones included: the mean with the error that it has for these very samples.
    pub thermal: Vec<Mean>,
}

impl Disorder {
    pub fn unequilibrated(&self) -> impl Iterator<Item = usize> {
        (0..self.ess.len()).filter(|&sample| self.ess[sample] < LEAST_SAMPLE_ESS)
    }
}

/// The effective draws of a series whose mean is known to be 0. In a sample that is stuck, the
/// batches' means are as large as the draws, however quietly the series moves.
fn balanced_ess(batches: &Units, column: usize) -> f64 {
    let of_batches =
        batches.iter().map(|(draws, sums)| sums[column].powi(2) / draws).sum::<f64>() / batches.draws();
    let ess = batches.len() as f64 * (batches.means()[column + 1] / of_batches - 1.0);
    if ess.is_nan() { batches.draws() } else { ess.min(batches.draws()) }
}

pub fn summary(observables: &Observables, sums: &Sums, sample_chains: usize) -> Summary {
    let (samples, halves) = (sums.samples(sample_chains), sums.half_chains());
    let moments: Vec<Vec<f64>> = samples.iter().map(Units::means).collect();
    let mut whole = Units::new(observables.columns());
    samples.iter().for_each(|batches| whole.push(batches.iter().map(|(draws, sums)| (draws as u64, sums))));
    let (grand, draws) = (whole.means(), sums.draws() as f64);

    // With each sample moved to the common mean, the batches scatter by thermal noise alone.
    let mut thermal = Units::new(observables.columns());
    for (batches, own) in samples.iter().zip(&moments) {
        for (draws, sums) in batches.iter() {
            let moved: Vec<f64> = sums
                .iter()
                .zip(own)
                .zip(&grand)
                .map(|((sum, own), grand)| sum + draws * (grand - own))
                .collect();
            thermal.push([(draws as u64, &moved[..])]);
        }
    }
    let degrees_of_freedom = (thermal.len() - samples.len()) as f64;
    let unshrunk = |mean: Mean| Mean {
        error: mean.error * ((thermal.len() - 1) as f64 / degrees_of_freedom).sqrt(),
        degrees_of_freedom,
        ..mean
    };

    let sample_ess = |batches: &Units| {
        let least = observables
            .balanced_columns
            .iter()
            .map(|&column| balanced_ess(batches, column))
            .fold(batches.draws(), f64::min);
        (least / sample_chains as f64).max(0.5)
    };
    let each_ess: Vec<f64> = samples.iter().map(sample_ess).collect();
    let typical = each_ess.len() as f64 / each_ess.iter().map(|ess| ess.recip()).sum::<f64>();
    let chain_ess = each_ess.iter().map(|ess| SLOWEST_SHARE * ess).fold(typical, f64::min);
    let ess = typical * (samples.len() * sample_chains) as f64;

    let mut errors = Vec::new();
    let mut over_disorder = |thermal: Mean, scatter: Mean, quantum: f64, is_balanced: bool| {
        let thermal = unshrunk(thermal).widened(UNSEEN_EVENTS * quantum / ess);
        let total = if scatter.error > thermal.error { scatter } else { thermal };
        // Samples that share their true mean scatter by thermal noise alone, even if it is too slow for the batches.
        errors.push(if is_balanced { total } else { thermal });
        total
    };
    let halves: Vec<Vec<_>> = halves.iter().map(|half| half.iter().collect()).collect();
    let mut statistics = |(index, quantity): (usize, &Quantity)| {
        let (column, noise) = (2 * index, unshrunk(thermal.mean(2 * index)));
        let variance = |means: &Vec<f64>| (means[column + 1] - means[column].powi(2)).max(0.0);
        let within = moments.iter().map(variance).sum::<f64>() / samples.len() as f64;
        let rhat = |sample: usize| {
            let own =
                halves.iter().flat_map(|half| half.iter().skip(sample * sample_chains).take(sample_chains));
            split_rhat(own.map(|(draws, sums)| [*draws, sums[column], sums[column + 1]]))
        };
        let varies = |&sample: &usize| variance(&moments[sample]).sqrt() > 1e-6 * quantity.quantum;
        let squares: Vec<f64> =
            (0..samples.len()).filter(varies).map(|sample| rhat(sample).powi(2)).collect();
        let [first, second] = [0, 1].map(|half| {
            let (draws, sum) = halves[half]
                .iter()
                .fold((0.0, 0.0), |total, (draws, sums)| (total.0 + draws, total.1 + sums[column]));
            Mean { value: sum / draws, error: noise.error * (whole.draws() / draws).sqrt(), ..noise }
                .widened(2.0 * UNSEEN_EVENTS * quantity.quantum / ess)
        });
        Statistics {
            mean: over_disorder(
                thermal.mean(column),
                whole.mean(column),
                quantity.quantum,
                observables.balanced_columns.contains(&column),
            ),
            sd: variance(&grand).sqrt(),
            ess: if squares.is_empty() {
                f64::NAN
            } else {
                (within / noise.error.powi(2)).min(whole.draws())
            },
            rhat: (squares.iter().sum::<f64>() / squares.len() as f64).sqrt(),
            agreement: first.p_value(second).min(1.0),
        }
    };
    let quantities = observables.quantities.iter().enumerate().map(&mut statistics).collect();
    let derived = observables
        .derived
        .iter()
        .map(|derived| {
            over_disorder(
                estimate(derived, &thermal),
                estimate(derived, &whole),
                (derived.quantum)(&grand),
                false,
            )
        })
        .collect();
    let means = (0..observables.quantities.len())
        .map(|index| moments.iter().map(|means| means[2 * index]).collect())
        .collect();
    Summary {
        quantities,
        derived,
        log_z: None,
        counted: None,
        ess,
        draws_per_ess: draws / chain_ess,
        units: thermal.len(),
        draws_per_unit: draws,
        disorder: Some(Disorder { ess: each_ess, means, thermal: errors }),
    }
}

//! Small spin glasses, by visiting every state of the very samples that a run takes.

use super::{Ensemble, correlation_length, waves};
use crate::chains::Exact;
use crate::lattice::{SpinModel, bonds};
use rayon::prelude::*;

const MAX_SITES: usize = 20;
const MAX_WORK: usize = 1 << 28;

pub fn is_within_reach(model: &SpinModel, samples: usize) -> bool {
    model.grid.sites() <= MAX_SITES && (samples * model.betas.len()) << model.grid.sites() <= MAX_WORK
}

/// The Walsh-Hadamard transform, which turns the distribution of two states' difference into a square.
fn transform(values: &mut [f64]) {
    for half in (0..values.len().ilog2()).map(|level| 1 << level) {
        for (low, high) in values.chunks_mut(2 * half).map(|block| block.split_at_mut(half)) {
            low.iter_mut().zip(high).for_each(|(a, b)| (*a, *b) = (*a + *b, *a - *b));
        }
    }
}

/// Sums over samples at one temperature.
#[derive(Clone)]
struct Totals {
    /// By the number of unsatisfied bonds.
    probabilities: Vec<f64>,
    variance: f64,
    /// The squared transform of the states' probabilities.
    spectrum: Vec<f64>,
}

fn of_sample(model: &SpinModel, sample: usize, beta: f64) -> Totals {
    let (grid, bonds) = (&model.grid, model.grid.bonds().count());
    // A bond is a pair of bits, so the transform of the couplings is minus each state's energy.
    let mut alignments = vec![0.0; 1 << grid.sites()];
    for (a, b, direction) in grid.bonds() {
        alignments[1 << a | 1 << b] +=
            if bonds::is_negative(model, sample, grid.site(a), direction) == Some(true) { -1.0 } else { 1.0 };
    }
    transform(&mut alignments);
    let unsatisfied = |alignment: f64| ((bonds as f64 - alignment) / 2.0) as usize;
    let mut counts = vec![0.0; bonds + 1];
    alignments.iter().for_each(|&alignment| counts[unsatisfied(alignment)] += 1.0);
    let levels = Ensemble::new(
        counts.iter().enumerate().map(|(level, &states)| (states, 2.0 * level as f64, level)),
        beta,
    );
    let mut probabilities = vec![0.0; bonds + 1];
    levels.0.iter().for_each(|&(probability, level)| probabilities[level] = probability);
    let mut spectrum: Vec<f64> =
        alignments.into_iter().map(unsatisfied).map(|level| probabilities[level] / counts[level]).collect();
    transform(&mut spectrum);
    spectrum.iter_mut().for_each(|value| *value *= *value);
    Totals { probabilities, variance: levels.variance(|&level| 2.0 * level as f64), spectrum }
}

pub fn solve(model: &SpinModel, samples: usize) -> Vec<Exact> {
    let (bonds, waves): (Vec<_>, _) = (model.grid.bonds().collect(), waves(model));
    let (sites, links) = (model.grid.sites() as f64, bonds.len() as f64);
    // For each way in which two replicas can differ: the bonds that differ, and the wave's power.
    let difference = |bits: usize| {
        let wave = waves
            .iter()
            .enumerate()
            .filter(|(site, _)| bits >> site & 1 == 1)
            .fold((0.0, 0.0), |sum, (_, wave)| (sum.0 + wave.0, sum.1 + wave.1));
        (
            bonds.iter().filter(|(a, b, _)| (bits >> a ^ bits >> b) & 1 == 1).count(),
            4.0 * (wave.0 * wave.0 + wave.1 * wave.1) / (sites * sites),
        )
    };
    let differences: Vec<(usize, f64)> =
        (0..1 << model.grid.sites()).into_par_iter().map(difference).collect();
    let add = |mut sum: Totals, more: Totals| {
        sum.probabilities
            .iter_mut()
            .chain(&mut sum.spectrum)
            .zip(more.probabilities.iter().chain(&more.spectrum))
            .for_each(|(sum, more)| *sum += more);
        Totals { variance: sum.variance + more.variance, ..sum }
    };
    let at = |&beta: &f64| {
        let mut totals =
            (0..samples).map(|sample| of_sample(model, sample, beta)).reduce(add).expect("there is a sample");
        transform(&mut totals.spectrum);
        let (mut cells, mut wave_power) = (vec![0.0; (bonds.len() + 1) * (MAX_SITES + 1)], 0.0);
        for (bits, (weight, (differing, power))) in totals.spectrum.iter().zip(&differences).enumerate() {
            let probability = weight / (samples * differences.len()) as f64;
            cells[differing * (MAX_SITES + 1) + bits.count_ones() as usize] += probability;
            wave_power += probability * power;
        }
        let overlaps = |cell: usize| {
            [
                1.0 - 2.0 * (cell % (MAX_SITES + 1)) as f64 / sites,
                1.0 - 2.0 * (cell / (MAX_SITES + 1)) as f64 / links,
            ]
        };
        let pairs = Ensemble::new(
            cells.into_iter().enumerate().map(|(cell, probability)| (probability, 0.0, overlaps(cell))),
            0.0,
        );
        let energies = totals
            .probabilities
            .into_iter()
            .zip(0..)
            .map(|(probability, level)| (probability, 0.0, (2.0 * f64::from(level) - links) / sites));
        let mut exact = Exact::by("enumeration of these disorder samples");
        Ensemble::new(energies, 0.0).describe(&mut exact, "energy", |&energy| energy);
        pairs.describe(&mut exact, "overlap", |&[q, _]| q);
        pairs.describe(&mut exact, "link_overlap", |&[_, link]| link);
        let square = pairs.mean(|&[q, _]| q * q);
        exact.with_means([
            ("overlap", 0.0),
            ("overlap_squared", square),
            ("specific_heat", beta * beta * totals.variance / samples as f64 / sites),
            ("binder", pairs.binder(|&[q, _]| q)),
            ("correlation_length", correlation_length(model, square, wave_power)),
        ])
    };
    model.betas.par_iter().map(at).collect()
}

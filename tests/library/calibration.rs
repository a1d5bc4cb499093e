//! Error bars and p-values mean what they say, over many seeds.

use crate::{GPU, assert_exact, both_devices, converged, seeded};
use metrogpu::{
    Boltzmann, Device, Lattice, Mixture, Model, Quadratic, Settings, SpinModel, Spins, Update, Vartype,
    check, sample,
};
use std::collections::BTreeMap;

fn small_lattice() -> SpinModel {
    SpinModel::ising([4, 4], SpinModel::CRITICAL_BETA).unwrap()
}

fn assert_honest_error_bars(model: &dyn Model, chains: Option<usize>, device: &Device) {
    assert_honest_with(model, &Settings { chains, ..Settings::default() }, device);
}

fn assert_honest_with(model: &dyn Model, settings: &Settings, device: &Device) {
    const SEEDS: u64 = 1000;
    let runs: Vec<_> = (0..SEEDS)
        .map(|seed| sample(model, &Settings { seed: Some(seed), ..settings.clone() }, device).unwrap())
        .collect();
    assert!(runs.iter().all(|run| run.converged));
    for (name, expected) in model.exact().remove(0).means.into_iter().filter(|(name, _)| name != "log_z") {
        let scores = runs
            .iter()
            .map(|run| run.results[0].estimates[&name])
            .map(|found| (found.mean - expected) / found.mcse);
        let mean = scores.clone().sum::<f64>() / SEEDS as f64;
        let sd = (scores.map(|z| (z - mean).powi(2)).sum::<f64>() / (SEEDS - 1) as f64).sqrt();
        println!(
            "{model}, {} chains on {}: z of {name} has mean {mean:+.3} and sd {sd:.3}",
            runs[0].chains, runs[0].device
        );
        assert!(mean.abs() <= 0.15 && (0.9..=1.12).contains(&sd));
    }
}

#[test]
fn error_bars_of_a_mixture_are_honest() {
    assert_honest_error_bars(&Mixture::default(), None, &Device::cpu());
}

#[test]
fn error_bars_of_a_small_lattice_are_honest() {
    assert_honest_error_bars(&small_lattice(), None, &Device::cpu());
}

/// The errors of its units come from idle chains, which are shorter than it.
#[test]
fn error_bars_of_one_chain_on_a_graph_are_honest() {
    let links = (0..6).map(|unit| ([unit, (unit + 1) % 6], -0.7));
    let ring = Quadratic::new(Vartype::Spin, vec![0.3, 0.0, -0.2, 0.0, 0.1, 0.5], links, 0.0).unwrap();
    let settings = Settings { chains: Some(1), update: Update::Metropolis, ..Settings::default() };
    assert_honest_with(&Boltzmann::new(ring, &[1.0]).unwrap(), &settings, &Device::cpu());
}

#[test]
#[ignore = "takes minutes: scripts/test.sh --statistics"]
fn error_bars_are_honest_on_the_gpu_with_few_chains_and_for_slow_lattices() {
    assert_honest_error_bars(&Mixture::default(), None, &GPU);
    assert_honest_error_bars(&Mixture::default(), Some(1), &Device::cpu());
    assert_honest_error_bars(&small_lattice(), Some(1), &Device::cpu());
    assert_honest_error_bars(&small_lattice(), Some(32), &Device::cpu());
    assert_honest_error_bars(
        &SpinModel::ising([16, 16], SpinModel::CRITICAL_BETA).unwrap(),
        None,
        &Device::cpu(),
    );
}

/// The overlap's sign is the slowest thing in a glass, and its mean is 0 whatever the disorder.
#[test]
#[ignore = "takes minutes: scripts/test.sh --statistics"]
fn the_thermal_error_of_a_glass_s_overlap_is_honest() {
    const SEEDS: u64 = 600;
    let spins = Spins::SpinGlass { disorder: 128, disorder_seed: 1 };
    let glass = SpinModel::new(Lattice::periodic([4, 4, 4]), spins, &[0.8]).unwrap();
    let square = |seed| {
        let found = sample(&glass, &seeded(seed), &Device::cpu()).unwrap().results[0].estimates["overlap"];
        (found.mean / found.thermal_mcse.unwrap()).powi(2)
    };
    let sd = ((0..SEEDS).map(square).sum::<f64>() / SEEDS as f64).sqrt();
    println!("{glass}: z of the overlap has sd {sd:.3}");
    assert!((sd - 1.0).abs() < 3.0 / (2.0 * SEEDS as f64).sqrt());
}

fn many_chains(seed: u64) -> Settings {
    Settings { chains: Some(65_536), ..seeded(seed) }
}

#[test]
fn warm_up_bias_stays_inside_the_error_bar_of_many_chains() {
    for device in both_devices() {
        for model in [&Mixture::default() as &dyn Model, &small_lattice()] {
            assert_exact(model, &converged(model, &many_chains(1), &device), 4.0);
        }
    }
}

/// The mean z of 25 runs is the bias in error bars, to within 0.2.
#[test]
#[ignore = "takes minutes: scripts/test.sh --statistics"]
fn warm_up_bias_is_under_one_error_bar_of_many_chains() {
    for model in [
        &Mixture::default() as &dyn Model,
        &small_lattice(),
        &SpinModel::ising([8, 8], SpinModel::CRITICAL_BETA).unwrap(),
    ] {
        let runs: Vec<_> = (0..25).map(|seed| converged(model, &many_chains(seed), &Device::cpu())).collect();
        for (name, expected) in model.exact().remove(0).means {
            let bias = runs
                .iter()
                .map(|run| run.results[0].estimates[&name])
                .map(|found| (found.mean - expected) / found.mcse)
                .sum::<f64>()
                / 25.0;
            println!("{model}: {name} is biased by {bias:+.2} error bars");
            assert!(bias.abs() < 1.0);
        }
    }
}

fn assert_uniform_p_values(model: &dyn Model) {
    const SEEDS: u64 = 200;
    let mut p_values: BTreeMap<String, Vec<f64>> = BTreeMap::new();
    let mut alarms = 0;
    for seed in 0..SEEDS {
        let check = check(model, &seeded(seed), &GPU).unwrap();
        alarms += u32::from(!check.passed);
        for test in check.tests {
            p_values.entry(test.name).or_default().extend(test.p_value);
        }
    }
    p_values.retain(|_, values| !values.is_empty());
    // Kolmogorov's limit, at one false alarm in 1,000 for all of these tests together.
    let limit = ((2000.0 * p_values.len() as f64).ln() / (2 * SEEDS) as f64).sqrt();
    let mut worst = 0f64;
    for (name, values) in &mut p_values {
        assert_eq!(values.len() as u64, SEEDS, "{name}");
        values.sort_by(f64::total_cmp);
        let gap =
            |(rank, p): (usize, &f64)| (p - (rank as f64 + 0.5) / SEEDS as f64).abs() + 0.5 / SEEDS as f64;
        let distance = values.iter().enumerate().map(gap).fold(0.0, f64::max);
        assert!(distance < limit, "{model}: the p-values of `{name}` are {distance:.3} from uniform");
        worst = worst.max(distance);
    }
    println!(
        "{model}: {alarms} false alarms; {} tests, at most {worst:.3} from uniform (limit {limit:.3})",
        p_values.len()
    );
    assert!(alarms <= 2);
}

#[test]
#[ignore = "takes minutes: scripts/test.sh --statistics"]
fn p_values_of_check_are_uniform_for_a_mixture() {
    assert_uniform_p_values(&Mixture::default());
}

#[test]
#[ignore = "takes minutes: scripts/test.sh --statistics"]
fn p_values_of_check_are_uniform_for_a_lattice() {
    assert_uniform_p_values(&SpinModel::ising([8, 8], 0.4).unwrap());
}

//! Mixtures against their exact moments and distributions.

use crate::{GPU, assert_estimate, assert_exact, both_devices, converged, fixed, seeded};
use metrogpu::{Device, Error, Mixture, MixtureSpec, Model, Run, Settings, Update, check, sample};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

/// Unequal weights, far means and full, unrelated covariances.
pub fn random_mixture(dimensions: usize, components: usize) -> Mixture {
    let mut rng = Pcg32::seed_from_u64(1);
    let mut vector =
        |reach: f64| (0..dimensions).map(|_| rng.random_range(-reach..reach)).collect::<Vec<f64>>();
    let means = (0..components).map(|_| vector(5.0)).collect();
    let mut covariance = || {
        let rows: Vec<_> = (0..dimensions).map(|_| vector(1.0)).collect();
        let entry = |i: usize, j: usize| {
            rows[i].iter().zip(&rows[j]).map(|(a, b)| a * b).sum::<f64>() + f64::from(i == j) / 4.0
        };
        (0..dimensions).map(|i| (0..dimensions).map(|j| entry(i, j)).collect()).collect()
    };
    let covariances = Some((0..components).map(|_| covariance()).collect());
    let weights = Some((0..components).map(|component| 1.0 + (component % 4) as f64).collect());
    Mixture::new(&MixtureSpec { weights, means, covariances, sds: None }).unwrap()
}

/// Requires each bin within `limit` binomial errors at the run's effective sample size.
fn assert_histograms(model: &Mixture, run: &Run, limit: f64) {
    let exact = model.exact();
    for (name, histogram) in &run.results[0].histograms {
        let ess =
            run.results[0].estimates[name].ess.unwrap().min((run.chains as u64 * run.draws) as f64 / 2.0);
        let mut cdf = vec![0.0];
        cdf.extend(histogram.edges.iter().map(|&edge| (exact[0].marginals[name].cdf)(edge)).chain([1.0]));
        for (share, bounds) in histogram.cell_shares().into_iter().zip(cdf.windows(2)) {
            let expected = bounds[1] - bounds[0];
            assert!(
                (share - expected).abs() <= limit * ((expected + 4.0 / ess) / ess).sqrt(),
                "{name}: {share} for {expected}"
            );
        }
    }
}

#[test]
fn every_update_gives_the_three_component_mixture() {
    let model = Mixture::default();
    for device in both_devices() {
        for update in [Update::Auto, Update::Metropolis, Update::Direct] {
            let run = converged(&model, &Settings { update, ..seeded(1) }, &device);
            assert_estimate(&run, "x", 0.7, 0.012);
            assert_estimate(&run, "weight[2]", 0.5, 0.003);
            assert_histograms(&model, &run, 4.5);
            assert!(run.results[0].estimates.values().all(|estimate| estimate.ess.unwrap() >= 40_000.0));
        }
    }
}

#[test]
fn the_step_is_tuned_to_its_target_acceptance() {
    let spike = Mixture::univariate(&[9.0, 1.0], &[0.0, 0.0], &[0.01, 1.0]).unwrap();
    for (model, target) in [(Mixture::default(), 0.44), (spike, 0.44), (random_mixture(16, 1), 0.247)] {
        let run = sample(
            &model,
            &Settings { update: Update::Metropolis, ..fixed(256, 5000, 1000, 1) },
            &Device::cpu(),
        )
        .unwrap();
        assert!((run.results[0].acceptance - target).abs() < 0.06, "{model}: {}", run.results[0].acceptance);
    }
}

#[test]
fn far_modes_are_weighted_by_default_and_flagged_without_jumps() {
    let model = Mixture::univariate(&[0.1, 0.9], &[-100.0, 100.0], &[1.0, 1.0]).unwrap();
    for device in both_devices() {
        assert_estimate(&converged(&model, &seeded(1), &device), "weight[1]", 0.1, 0.002);
        // One chain has no other to disagree with.
        for settings in [seeded(1), fixed(1, 1000, 100_000, 1)] {
            let run = sample(&model, &Settings { update: Update::Metropolis, ..settings }, &device).unwrap();
            assert!(
                !run.converged && run.results[0].reason.contains("--update jumps"),
                "{}",
                run.results[0].reason
            );
        }
    }
}

#[test]
fn extreme_locations_and_scales_are_resolved() {
    for device in both_devices() {
        for (mean, sd) in [(1e8, 0.01), (-3e-30, 1e-40), (0.0, 1e45)] {
            let model = Mixture::univariate(&[1.0], &[mean], &[sd]).unwrap();
            let run = converged(&model, &seeded(1), &device);
            assert_estimate(&run, "x", mean, sd / 200.0);
            assert_histograms(&model, &run, 4.5);
        }
    }
}

#[test]
fn what_f32_cannot_resolve_is_refused_on_the_gpu_and_right_on_the_cpu() {
    let model = Mixture::univariate(&[1.0, 1.0], &[0.0, 1e8], &[1.0, 0.01]).unwrap();
    let narrow_bins = Settings { range: Some((1e8 - 0.05, 1e8 + 0.05)), ..seeded(1) };
    assert!(matches!(sample(&model, &seeded(1), &GPU), Err(Error::Unsupported(_))));
    assert_histograms(&model, &converged(&model, &narrow_bins, &Device::cpu()), 4.5);

    let narrow_bins = Settings { range: Some((4.0, 4.000_001)), ..seeded(1) };
    assert!(matches!(sample(&Mixture::default(), &narrow_bins, &GPU), Err(Error::Unsupported(_))));
}

#[test]
fn a_rare_component_that_moves_the_mean_is_waited_for() {
    let model = Mixture::univariate(&[1.0, 1e-5], &[0.0, 1e5], &[1.0, 1.0]).unwrap();
    assert_estimate(&converged(&model, &seeded(1), &Device::cpu()), "x", 0.99999, 0.11);
    assert!(!sample(&model, &fixed(32, 100, 1000, 1), &Device::cpu()).unwrap().converged);
}

#[test]
fn weights_of_zero_and_identical_components_are_harmless() {
    let model =
        Mixture::univariate(&[0.0, 3.0, 7.0, 0.0], &[50.0, 1.0, 1.0, -50.0], &[1.0, 2.0, 2.0, 1.0]).unwrap();
    for device in both_devices() {
        for update in [Update::Auto, Update::Direct] {
            assert_exact(&model, &converged(&model, &Settings { update, ..seeded(1) }, &device), 4.0);
        }
    }
}

#[test]
fn full_covariances_are_right_in_any_dimension() {
    for (dimensions, components) in [(2, 3), (3, 2), (4, 2), (5, 7), (16, 4)] {
        let model = random_mixture(dimensions, components);
        for device in both_devices() {
            let run = converged(&model, &seeded(1), &device);
            assert_exact(&model, &run, 4.5);
            assert_histograms(&model, &run, 5.0);
        }
    }
}

#[test]
fn sixteen_dimensions_and_256_components_converge() {
    let model = random_mixture(16, 256);
    assert_exact(&model, &converged(&model, &seeded(1), &Device::cpu()), 5.0);
}

/// The twins use their streams alike, so on one seed they differ only by rounding. The largest
/// model also needs nearly all the loop iterations that lavapipe allows.
#[test]
fn the_shader_follows_its_twin_up_to_the_largest_model() {
    for (dimensions, components) in [(1, 9), (16, 256), (Mixture::MAX_DIMENSIONS, Mixture::MAX_COMPONENTS)] {
        let model = random_mixture(dimensions, components);
        let [cpu, gpu] = both_devices().map(|device| sample(&model, &fixed(16, 2, 3, 2), &device).unwrap());
        for (name, expected) in &cpu.results[0].estimates {
            assert!((gpu.results[0].estimates[name].mean - expected.mean).abs() < 2e-3, "{model}: {name}");
        }
    }
}

#[test]
fn check_passes_in_several_dimensions() {
    let check = check(&random_mixture(3, 4), &seeded(1), &GPU).unwrap();
    assert!(check.passed, "{:?}", check.tests);
    assert!(check.tests.iter().any(|test| test.name == "histogram of x[3]: GPU vs exact"));
    assert_ne!(check.gpu.seed, check.cpu.seed);
}

//! Random small lattices of every kind, against enumeration and on both devices.

use crate::determinism::outcome;
use crate::{GPU, fixed, seeded};
use metrogpu::{
    Boundary, Device, DeviceChoice, Geometry, GpuOptions, Lattice, Model, Settings, SpinModel, Spins, Update,
    sample,
};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;
use statrs::distribution::{ContinuousCDF, StudentsT};

fn pick<T: Copy>(rng: &mut Pcg32, choices: &[T]) -> T {
    *choices.choose(rng).unwrap()
}

/// A model of at most so many sites, and an update that it has.
fn random_case(rng: &mut Pcg32, max_sites: usize, longest_side: usize) -> (SpinModel, Update) {
    loop {
        let coupling = pick(rng, &[1.0, 1.0, -1.0, 0.37, -2.5, 0.0]);
        let spins = match rng.random_range(0..8) {
            0 | 1 => Spins::Potts { q: pick(rng, &[2, 3, 4, 7, 16]), coupling },
            2 => Spins::SpinGlass { disorder: pick(rng, &[1, 3, 40]), disorder_seed: rng.random() },
            _ => Spins::Ising { coupling, field: pick(rng, &[0.0, 0.0, 0.0, 0.001, 0.5, -2.0]) },
        };
        let lattice = Lattice {
            size: (0..pick(rng, &[1, 2, 2, 2, 3])).map(|_| rng.random_range(1..=longest_side)).collect(),
            boundary: pick(rng, &[Boundary::Periodic, Boundary::Open]),
            geometry: pick(
                rng,
                &[Geometry::Square, Geometry::Square, Geometry::Triangular, Geometry::Honeycomb],
            ),
        };
        let betas: Vec<f64> =
            (0..pick(rng, &[1, 1, 3])).map(|_| pick(rng, &[0.0, 0.05, 0.2, 0.44, 0.7, 1.0, 3.0])).collect();
        let update = pick(
            rng,
            &[
                Update::Auto,
                Update::Metropolis,
                Update::Gibbs,
                Update::Cluster,
                Update::Cluster,
                Update::Tempering,
            ],
        );
        if lattice.shape().iter().product::<usize>() <= max_sites
            && let Ok(model) = SpinModel::new(lattice, spins, &betas)
            && model.tune(update, 1, 1).is_ok()
        {
            return (model, update);
        }
    }
}

fn assert_equal_to_enumeration(cases: u64) {
    let (mut rng, mut scores, mut unconverged) = (Pcg32::seed_from_u64(cases), Vec::new(), 0);
    for seed in 0..cases {
        let ((model, update), exact) = std::iter::repeat_with(|| random_case(&mut rng, 18, 7))
            .map(|case| (case.0.exact(), case))
            .find_map(|(exact, case)| (!exact[0].means.is_empty()).then_some((case, exact)))
            .unwrap();
        // Local updates alone may never mix a cold lattice. They then have to say so.
        let draws = (update != Update::Auto).then_some(4000);
        let run = sample(
            &model,
            &Settings { update, draws, warmup: draws, chains: Some(32), ..seeded(seed) },
            &Device::cpu(),
        )
        .unwrap();
        assert!(
            run.converged || update != Update::Auto,
            "{model}: {:?}",
            run.results.iter().map(|outcome| &outcome.reason).collect::<Vec<_>>()
        );
        for (outcome, exact) in run.results.iter().zip(exact) {
            unconverged += u64::from(!outcome.converged);
            for (name, expected) in
                exact.means.into_iter().filter(|(_, mean)| outcome.converged && mean.is_finite())
            {
                let found = outcome.estimates[&name];
                // In a frozen lattice these two can be 0/0, and are then reported as undefined.
                if found.mean.is_finite() && found.mcse.is_finite()
                    || !["correlation_length", "binder"].contains(&name.as_str())
                {
                    let z = (found.mean - expected) / (found.thermal_mcse.unwrap_or(found.mcse) + 1e-12);
                    scores.push((
                        z,
                        format!(
                            "{model}, {} at beta {:?}: {name} is {found:?}, not {expected}",
                            run.update, outcome.beta
                        ),
                    ));
                }
            }
        }
    }
    // One false alarm in 1,000 for all comparisons together.
    let limit = StudentsT::new(0.0, 1.0, 31.0).unwrap().inverse_cdf(1.0 - 5e-4 / scores.len() as f64);
    println!(
        "{} comparisons within {limit:.1} error bars; {unconverged} results not converged",
        scores.len()
    );
    let failures: Vec<_> = scores
        .iter()
        .filter(|(z, _)| z.is_nan() || z.abs() > limit)
        .map(|(z, case)| format!("z = {z:.1}: {case}"))
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(unconverged < cases / 4);
}

#[test]
fn random_lattices_equal_enumeration() {
    assert_equal_to_enumeration(200);
}

#[test]
#[ignore = "takes minutes: scripts/test.sh --statistics"]
fn many_random_lattices_equal_enumeration() {
    assert_equal_to_enumeration(1500);
}

fn assert_same_bits(cases: u64) {
    let mut rng = Pcg32::seed_from_u64(cases);
    // The second keeps its arrays in several buffers, as it does for very large lattices.
    let split = GpuOptions { portable: true, slice_steps: Some(7), binding_bytes: Some(1 << 20) };
    let devices = [GPU.clone(), Device::open_with(&DeviceChoice::Gpu, split).unwrap()];
    for case in 0..cases as usize {
        let (model, update) = random_case(&mut rng, 6000, [4, 13, 90][case % 3]);
        let settings =
            Settings { update, ..fixed(pick(&mut rng, &[1, 1, 2, 3, 5, 37]), 7, 9, rng.random_range(1..4)) };
        let on_gpu =
            if sample(&model, &fixed(settings.chains.unwrap(), 0, 1, 1), &Device::cpu()).unwrap().updates
                < 200_000
            {
                case % 2
            } else {
                0
            };
        assert!(
            outcome(&model, &settings, &devices[on_gpu]) == outcome(&model, &settings, &Device::cpu()),
            "case {case}: {model}, {settings:?}"
        );
    }
}

#[test]
fn random_lattices_give_the_same_bits_on_both_devices() {
    assert_same_bits(48);
}

#[test]
#[ignore = "takes minutes: scripts/test.sh --statistics"]
fn many_random_lattices_give_the_same_bits_on_both_devices() {
    assert_same_bits(400);
}

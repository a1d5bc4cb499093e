//! Boltzmann machines against enumeration, and one device against another.

use crate::{GPU, both_devices, converged, fixed, seeded};
use approx::assert_abs_diff_eq;
use metrogpu::{
    Boltzmann, Device, DeviceChoice, GpuOptions, Machine, MachineSettings, Model, Quadratic, Run, Settings,
    Update, Vartype, check, sample,
};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// `weight` draws each bias and coupling. Each pair is coupled with the probability `density`.
pub fn random_quadratic(
    rng: &mut Pcg32,
    units: u32,
    density: f64,
    weight: impl Fn(&mut Pcg32) -> f64,
) -> Quadratic {
    let vartype = if rng.random() { Vartype::Spin } else { Vartype::Binary };
    let has_biases = rng.random_bool(0.7);
    let biases = (0..units).map(|_| if has_biases { weight(rng) } else { 0.0 }).collect();
    let pairs = (0..units).flat_map(|second| (0..second).map(move |first| [second, first]));
    let mut couplings = Vec::new();
    for pair in pairs {
        if rng.random_bool(density) {
            couplings.push((pair, weight(rng)));
        }
    }
    Quadratic::new(vartype, biases, couplings, weight(rng)).unwrap()
}

pub fn uniform(rng: &mut Pcg32) -> f64 {
    rng.random_range(-1.5..1.5)
}

fn tied(rng: &mut Pcg32) -> f64 {
    rng.random_range(-1..=1).into()
}

fn low(quadratic: &Quadratic) -> i8 {
    -i8::from(quadratic.vartype() == Vartype::Spin)
}

/// A machine of up to 16 units, and whether its weights are of order 1.
fn random_machine(rng: &mut Pcg32) -> (Boltzmann, bool) {
    let (units, density, kind) =
        (rng.random_range(1..=16), rng.random_range(0.1..1.0), rng.random_range(0..4));
    let size = 10f64.powf(rng.random_range(-3.0..3.0));
    let quadratic = random_quadratic(rng, units, density, |rng| match kind {
        0 => uniform(rng),
        1 => tied(rng),
        2 => size * uniform(rng),
        _ => uniform(rng).signum() * 10f64.powf(rng.random_range(-3.0..3.0)),
    });
    let beta = if rng.random_bool(0.1) { 0.0 } else { rng.random_range(0.0..3.0) };
    let (share, low) = (if rng.random() { 0.0 } else { 0.25 }, low(&quadratic));
    let clamp =
        |unit: u32| rng.random_bool(share).then(|| (unit.to_string(), if rng.random() { 1 } else { low }));
    let clamps: Vec<_> = (0..units).filter_map(clamp).collect();
    (Boltzmann::new(quadratic, &[beta]).unwrap().clamped(clamps).unwrap().with_log_z(), kind < 2)
}

/// Each estimate's name, its distance from the exact value and its error.
fn deviations(model: &Boltzmann, run: &Run) -> Vec<(String, f64, f64)> {
    let mut all = Vec::new();
    for (exact, outcome) in model.exact().into_iter().zip(&run.results) {
        let edges = outcome.edges.as_ref().unwrap();
        let estimates = outcome
            .estimates
            .iter()
            .map(|(name, found)| (name.clone(), found.mean, found.mcse, exact.means[name]));
        let of_edge = |edge: usize| {
            (format!("{:?}", edges.labels[edge]), edges.mean[edge], edges.mcse[edge], exact.edges[edge])
        };
        let found = estimates.chain((0..exact.edges.len()).map(of_edge));
        all.extend(
            found.map(|(name, mean, mcse, exact)| {
                (name, mean - exact, mcse.hypot(1e-11 * exact.abs().max(1.0)))
            }),
        );
    }
    all
}

/// A sound sampler fails this once in 1,000 times.
fn assert_family(deviations: &[(String, f64, f64)]) {
    let limit = StudentsT::new(0.0, 1.0, 31.0).unwrap().inverse_cdf(1.0 - 0.5e-3 / deviations.len() as f64);
    let wrong: Vec<_> = deviations
        .iter()
        .filter(|(_, distance, error)| distance.is_nan() || distance.abs() > limit * error)
        .collect();
    assert!(wrong.is_empty(), "past {limit} errors: {wrong:?}");
}

fn machines_match_enumeration(device: &Device, seeds: std::ops::Range<u64>) {
    let (mut all, mut unconverged) = (Vec::new(), 0);
    for seed in seeds.clone() {
        let (model, is_mild) = random_machine(&mut Pcg32::seed_from_u64(seed));
        let run = sample(&model, &seeded(seed), device).unwrap();
        assert!(run.converged || !is_mild, "seed {seed}, {model}: {}", run.results[0].reason);
        unconverged += usize::from(!run.converged);
        for (name, distance, error) in deviations(&model, &run).into_iter().filter(|_| run.converged) {
            assert!(error < 0.03 || name == "energy", "seed {seed}, {model}: {name} has an error of {error}");
            all.push((format!("seed {seed}, {model}: {name}"), distance, error));
        }
    }
    println!(
        "{}: {} comparisons; {unconverged} of {} did not converge",
        device.info(),
        all.len(),
        seeds.count()
    );
    assert_family(&all);
}

#[test]
fn random_machines_match_enumeration_or_say_that_they_did_not_converge() {
    machines_match_enumeration(&Device::cpu(), 0..60);
    machines_match_enumeration(&GPU, 120..130);
}

#[test]
#[ignore = "takes minutes: scripts/test.sh --statistics"]
fn hundreds_of_random_machines_match_enumeration() {
    machines_match_enumeration(&Device::cpu(), 1000..1600);
    machines_match_enumeration(&GPU, 4000..4040);
}

#[test]
fn enumeration_equals_a_plain_sum_over_states() {
    let mut rng = Pcg32::seed_from_u64(1);
    for units in [0, 1, 5, 13, 15] {
        let (quadratic, beta) = (random_quadratic(&mut rng, units, 0.5, uniform), 0.7);
        let (low, clamp) = (low(&quadratic), (units > 4).then_some(("3", 1)));
        let states = (0..1 << units)
            .map(|bits| (0..units).map(|unit| if bits >> unit & 1 == 1 { 1 } else { low }).collect());
        let states: Vec<Vec<i8>> =
            states.filter(|state: &Vec<i8>| clamp.is_none() || state[3] == 1).collect();
        let energy = |x: &[i8]| quadratic.energy(x).unwrap();
        let weights: Vec<f64> = states.iter().map(|state| (-beta * energy(state)).exp()).collect();
        let z: f64 = weights.iter().sum();
        let mean = |of: &dyn Fn(&[i8]) -> f64| {
            states.iter().zip(&weights).map(|(x, weight)| of(x) * weight / z).sum::<f64>()
        };

        let exact =
            Boltzmann::new(quadratic.clone(), &[beta]).unwrap().clamped(clamp).unwrap().exact().remove(0);
        assert_abs_diff_eq!(exact.means["log_z"], z.ln(), epsilon = 1e-11);
        assert_abs_diff_eq!(exact.means["energy"], mean(&energy), epsilon = 1e-11);
        assert_abs_diff_eq!(
            (exact.marginals["energy"].cdf)(-0.5),
            mean(&|x| f64::from(energy(x) <= -0.5)),
            epsilon = 1e-11
        );
        for unit in 0..units as usize {
            assert_abs_diff_eq!(
                exact.means[&format!("x[{unit}]")],
                mean(&|x| x[unit].into()),
                epsilon = 1e-11
            );
        }
        for (&[first, second], found) in quadratic.edges().iter().zip(exact.edges) {
            assert_abs_diff_eq!(
                found,
                mean(&|x| (x[first as usize] * x[second as usize]).into()),
                epsilon = 1e-11
            );
        }
    }
}

fn ring(units: u32, coupling: f64) -> Quadratic {
    let bonds = (0..units).map(|unit| ([unit, (unit + 1) % units], coupling));
    Quadratic::new(Vartype::Spin, vec![0.0; units as usize], bonds, 0.0).unwrap()
}

#[test]
fn rings_have_their_closed_form_by_enumeration_and_by_sampling() {
    let log_z = |units: i32, k: f64| f64::from(units) * (2.0 * k.cosh()).ln() + k.tanh().powi(units).ln_1p();
    let exact = Boltzmann::new(ring(26, -1.0), &[0.8]).unwrap().exact().remove(0);
    assert_abs_diff_eq!(exact.means["log_z"], log_z(26, 0.8), epsilon = 1e-10);

    let model = Boltzmann::new(ring(501, -0.3), &[2.0]).unwrap().with_log_z();
    for device in both_devices() {
        let outcome = converged(&model, &seeded(1), &device).results.remove(0);
        let exact = |name: &str| match name {
            "energy" => -0.3 * 501.0 * 0.6f64.tanh(),
            "log_z" => log_z(501, 0.6),
            _ => 0.0,
        };
        let edges = outcome.edges.unwrap();
        let of_edges =
            edges.mean.iter().zip(edges.mcse).map(|(mean, mcse)| ("edge".into(), mean - 0.6f64.tanh(), mcse));
        let estimates = outcome
            .estimates
            .iter()
            .map(|(name, found)| (name.clone(), found.mean - exact(name), found.mcse));
        let deviations: Vec<_> = estimates.chain(of_edges).collect();
        assert_family(&deviations);
        // The errors are no larger than the scatter that they describe, but for the allowance for rare events.
        let squares = deviations.iter().map(|(_, distance, error)| (distance / error).powi(2)).sum::<f64>();
        assert!((0.7..1.3).contains(&(squares / deviations.len() as f64)), "{squares}");
    }
}

#[test]
fn every_update_and_any_number_of_chains_match_enumeration_in_a_scan() {
    let quadratic = random_quadratic(&mut Pcg32::seed_from_u64(5), 14, 0.4, uniform);
    let (model, mut all) = (Boltzmann::new(quadratic, &[0.9, 0.0, 0.4]).unwrap().with_log_z(), Vec::new());
    for (update, chains) in [(Update::Metropolis, 1), (Update::Gibbs, 45), (Update::Tempering, 7)] {
        for device in both_devices() {
            all.extend(deviations(
                &model,
                &converged(&model, &Settings { update, chains: Some(chains), ..seeded(1) }, &device),
            ));
        }
    }
    assert!(all.iter().all(|(_, _, error)| *error < 0.06));
    assert_family(&all);
    assert!(check(&model, &seeded(1), &GPU).unwrap().passed);
}

#[test]
fn a_magnet_in_a_weak_field_is_tempered_and_without_that_is_not_trusted() {
    let (units, beta, field) = (100, 1.6, 0.004);
    let pairs = (0..units).flat_map(|second| (0..second).map(move |first| ([first, second], -0.01)));
    let model =
        Boltzmann::new(Quadratic::new(Vartype::Spin, vec![-field; 100], pairs, 0.0).unwrap(), &[beta])
            .unwrap();
    let (mut ways, mut z, mut moment) = (1.0, 0.0, 0.0);
    for up in (0..=units).map(f64::from) {
        let total = 2.0 * up - 100.0;
        let weight = ways * (beta * (0.005 * total * total + field * total)).exp();
        (z, moment, ways) = (z + weight, moment + weight * total / 100.0, ways * (100.0 - up) / (up + 1.0));
    }
    let run = converged(&model, &seeded(1), &Device::cpu());
    assert_eq!(run.update, Update::Tempering);
    crate::assert_estimate(&run, "x[7]", moment / z, 0.02);
    for (chains, draws) in [(64, 5000), (1, 50_000)] {
        let settings = Settings { update: Update::Gibbs, ..fixed(chains, 2000, draws, 1) };
        assert!(!sample(&model, &settings, &Device::cpu()).unwrap().converged);
    }
}

#[test]
fn weights_that_rounding_would_falsify_are_not_trusted() {
    let couplings = [([0, 1], 1e9 * std::f64::consts::PI), ([2, 3], 0.3)];
    let model =
        Boltzmann::new(Quadratic::new(Vartype::Binary, vec![0.0; 4], couplings, 0.0).unwrap(), &[1.0])
            .unwrap();
    let run = sample(&model, &seeded(1), &Device::cpu()).unwrap();
    assert!(!run.converged && run.results[0].reason.contains("31 bits"), "{}", run.results[0].reason);
}

/// Sparse and dense graphs, hubs, and weights for each width of field.
fn shapes() -> Vec<(Quadratic, usize)> {
    let rng = &mut Pcg32::seed_from_u64(3);
    let hubs = (2..70_000).flat_map(|unit| [([0, unit], 0.001), ([1, unit % 3000 + 2], -0.01)]);
    vec![
        (random_quadratic(rng, 9, 0.5, tied), 2000),
        (random_quadratic(rng, 300, 0.03, tied), 300),
        (random_quadratic(rng, 130, 0.2, |rng| f64::from(rng.random_range(-99..99)) / 100.0), 33),
        (random_quadratic(rng, 300, 1.0, |rng| uniform(rng) / 8.0), 70),
        (random_quadratic(rng, 3000, 0.002, uniform), 32),
        (Quadratic::new(Vartype::Spin, vec![0.1; 70_000], hubs, 0.0).unwrap(), 32),
    ]
}

/// The CPU sweeps a few chains one by one or in half a pack, and many in a whole one.
#[test]
fn a_few_chains_are_the_first_of_many() {
    let others = [Quadratic::new(Vartype::Binary, vec![0.3], [], 0.0).unwrap(), ring(33, 1.0)];
    for (index, quadratic) in shapes().into_iter().map(|(quadratic, _)| quadratic).chain(others).enumerate() {
        for (few, beta, update) in [
            (1, 0.7, Update::Metropolis),
            (3, 4.0, Update::Gibbs),
            (13, 30.0, Update::Metropolis),
            (16, 0.1, Update::Gibbs),
        ] {
            let states = |chains: usize| {
                let settings = MachineSettings { chains, beta, update, seed: Some(1) };
                let mut machine = Machine::new(quadratic.clone(), &settings, &Device::cpu()).unwrap();
                machine.advance(9).and_then(|()| machine.clamp(&[0], &[1])).unwrap();
                machine.advance(9).and_then(|()| machine.advance(2)).unwrap();
                machine.states().unwrap()[..few * quadratic.units()].to_vec()
            };
            assert!(states(few) == states(32), "shape {index}, {few} chains");
        }
    }
}

#[test]
fn idle_chains_rest_alike_on_both_devices() {
    for (quadratic, _) in shapes().into_iter().take(4) {
        let model = Boltzmann::new(quadratic, &[0.5]).unwrap().clamped([("4", 1)]).unwrap();
        let [found, expected] = both_devices().map(|device| {
            sample(&model, &Settings { update: Update::Gibbs, ..fixed(2, 5, 1100, 1) }, &device)
                .unwrap()
                .results
                .remove(0)
        });
        assert_eq!(found.estimates["x[4]"].mean, 1.0);
        for (found, expected) in found.estimates.values().zip(expected.estimates.values()) {
            assert_abs_diff_eq!(found.mean, expected.mean, epsilon = 0.1 * expected.mcse);
            assert_abs_diff_eq!(found.mcse, expected.mcse, epsilon = 0.1 * expected.mcse);
        }
    }
}

/// The twins use the same random words, and their probabilities differ by 10⁻⁷. So a chain seldom parts from its twin.
#[test]
fn every_device_and_tiling_makes_nearly_the_same_chains() {
    let open = |options| Device::open_with(&DeviceChoice::Gpu, options).unwrap();
    let others = [
        GPU.clone(),
        open(GpuOptions { portable: true, slice_steps: Some(3), binding_bytes: None }),
        open(GpuOptions { binding_bytes: Some(8 << 20), ..Default::default() }),
    ];
    for (index, (quadratic, chains)) in shapes().into_iter().enumerate() {
        let states = |device: &Device| {
            let settings = MachineSettings { chains, beta: 0.7, seed: Some(1), ..Default::default() };
            let mut machine = Machine::new(quadratic.clone(), &settings, device).unwrap();
            machine.advance(4).and_then(|()| machine.states()).unwrap()
        };
        let model = Boltzmann::new(quadratic.clone(), &[0.7, 0.68]).unwrap().clamped([("4", 1)]).unwrap();
        let update = if quadratic.units() < 1000 { Update::Tempering } else { Update::Metropolis };
        let run =
            |device: &Device| sample(&model, &Settings { update, ..fixed(chains, 1, 4, 3) }, device).unwrap();
        let (expected_states, expected) = (states(&Device::cpu()), run(&Device::cpu()));
        for device in &others {
            let differing = states(device).iter().zip(&expected_states).filter(|(a, b)| a != b).count();
            assert!(differing * 1000 <= expected_states.len(), "shape {index}: {differing} units differ");
            for (found, expected) in run(device).results.iter().zip(&expected.results) {
                let means = |outcome: &metrogpu::Outcome| {
                    let edges = outcome.edges.as_ref().unwrap();
                    let estimates = outcome.estimates.values().map(|estimate| (estimate.mean, estimate.mcse));
                    estimates.chain(edges.mean.iter().copied().zip(edges.mcse.clone())).collect::<Vec<_>>()
                };
                let is_near = |(a, b): ((f64, f64), (f64, f64))| (a.0 - b.0).abs() <= 0.5 * b.1;
                assert!(means(found).into_iter().zip(means(expected)).all(is_near), "shape {index}");
                assert_abs_diff_eq!(found.acceptance, expected.acceptance, epsilon = 1e-3);
            }
        }
    }
}

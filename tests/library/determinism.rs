//! One seed gives one result, whatever the threads, slices or optional features.

use crate::boltzmann::{random_quadratic, uniform};
use crate::mixtures::random_mixture;
use crate::{GPU, assert_estimate, both_devices, fixed, seeded};
use metrogpu::{
    Boltzmann, Device, DeviceChoice, GpuOptions, Lattice, Mixture, Model, Settings, SpinModel, Spins, Update,
    sample,
};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

/// As text, in which an undefined value equals itself.
pub fn outcome(model: &dyn Model, settings: &Settings, device: &Device) -> String {
    let run = sample(model, settings, device).unwrap();
    format!("{:?}", (run.chains, run.warmup, run.draws, run.thin, run.results, run.tempering))
}

fn gpu_with(portable: bool, slice_steps: Option<u64>) -> Device {
    Device::open_with(&DeviceChoice::Gpu, GpuOptions { portable, slice_steps, binding_bytes: None }).unwrap()
}

fn cases() -> Vec<(Box<dyn Model>, Settings)> {
    let graph = |units, density| {
        let quadratic = random_quadratic(&mut Pcg32::seed_from_u64(1), units, density, uniform);
        Box::new(Boltzmann::new(quadratic, &[0.5]).unwrap())
    };
    vec![
        (Box::new(Mixture::default()), seeded(7)),
        (Box::new(random_mixture(5, 3)), fixed(77, 11, 40, 3)),
        (Box::new(SpinModel::ising([6, 4], 0.4).unwrap()), seeded(7)),
        (
            Box::new(SpinModel::ising([130, 67], 0.44).unwrap()),
            Settings { update: Update::Cluster, ..fixed(5, 3, 5, 2) },
        ),
        (
            Box::new(SpinModel::new(Lattice::periodic([9, 6]), Spins::Xy { coupling: 1.0 }, &[1.0]).unwrap()),
            Settings { update: Update::Tempering, ..fixed(9, 13, 15, 2) },
        ),
        (Box::new(SpinModel::ising([1030, 514], 0.4).unwrap()), fixed(3, 3, 5, 2)),
        (graph(20, 0.3), Settings { update: Update::Tempering, ..fixed(70, 13, 15, 2) }),
        (graph(3000, 0.005), Settings { update: Update::Gibbs, ..fixed(20, 3, 5, 2) }),
    ]
}

#[test]
fn thread_count_changes_nothing() {
    for (model, settings) in cases() {
        let [one, three, eight] = [1, 3, 8].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let model = model.as_ref();
            pool.install(|| outcome(model, &settings, &Device::cpu()))
        });
        assert!(one == three && one == eight, "{model}");
    }
}

#[test]
fn slice_length_and_optional_features_change_nothing() {
    let others = [gpu_with(false, Some(1)), gpu_with(false, Some(7)), gpu_with(true, None)];
    for (model, settings) in cases() {
        let expected = outcome(model.as_ref(), &settings, &GPU);
        for (index, device) in others.iter().enumerate() {
            assert!(outcome(model.as_ref(), &settings, device) == expected, "{model}, variant {index}");
        }
    }
}

#[test]
fn lattices_of_any_shape_give_the_same_bits_on_both_devices() {
    let mut rng = Pcg32::seed_from_u64(1);
    let mut shapes =
        vec![([2, 2], 1), ([2, 2], 1001), ([2, 700], 2), ([600, 600], 1), ([1002, 262], 3), ([32, 32], 4096)];
    shapes.extend((0..24).map(|_| ([(); 2].map(|()| 2 * rng.random_range(1..50)), rng.random_range(1..80))));
    let devices = [GPU.clone(), gpu_with(true, None)];
    for (index, (size, chains)) in shapes.into_iter().enumerate() {
        let model = SpinModel::ising(size, rng.random_range(0.0..0.8)).unwrap();
        let update = if rng.random() { Update::Metropolis } else { Update::Gibbs };
        let settings = Settings { update, ..fixed(chains, 5, 12, rng.random_range(1..4)) };
        let expected = outcome(&model, &settings, &Device::cpu());
        assert!(outcome(&model, &settings, &devices[index % 2]) == expected, "{model} with {chains} chains");
    }
}

/// The CPU labels only that chain's bits, of which a word has 1 to 32.
#[test]
fn a_lone_chain_s_clusters_give_the_same_bits_on_both_devices() {
    let shapes: [&[usize]; 9] =
        [&[40], &[3, 3], &[4, 4], &[9, 8], &[17, 16], &[32, 32], &[70, 64], &[5, 4, 3], &[8, 8, 8]];
    for shape in shapes {
        let model = SpinModel::ising(shape, 0.4).unwrap();
        let settings = Settings { update: Update::Cluster, ..fixed(1, 5, 12, 1) };
        assert!(outcome(&model, &settings, &GPU) == outcome(&model, &settings, &Device::cpu()), "{model}");
    }
}

/// More workgroups than one dimension of a dispatch holds, and the longest strips.
#[test]
fn very_many_lattices_give_the_same_bits_on_both_devices() {
    let (model, settings) = (SpinModel::ising([128, 64], 0.4).unwrap(), fixed(66_001, 0, 1, 1));
    assert!(outcome(&model, &settings, &GPU) == outcome(&model, &settings, &Device::cpu()));
}

#[test]
fn seeds_differ_and_a_fresh_seed_repeats_its_run() {
    let (model, cpu) = (Mixture::default(), Device::cpu());
    assert_ne!(outcome(&model, &seeded(1), &cpu), outcome(&model, &seeded(2), &cpu));
    let [first, second] = [(); 2].map(|()| sample(&model, &Settings::default(), &cpu).unwrap());
    assert_ne!(first.seed, second.seed);
    assert_eq!(sample(&model, &seeded(first.seed), &cpu).unwrap().results, first.results);
}

/// Old lavapipe ends an invocation's loops after 65,535 iterations.
#[test]
fn a_million_steps_per_chain_are_all_made() {
    for settings in [fixed(32, 0, 1_000_000, 1), fixed(32, 0, 4, 250_000)] {
        let (lattice, settings) = (SpinModel::ising([4, 4], 0.4).unwrap(), settings);
        assert!(outcome(&lattice, &settings, &GPU) == outcome(&lattice, &settings, &Device::cpu()));
    }
    let run = sample(&Mixture::default(), &fixed(64, 100, 1_000_000, 1), &GPU).unwrap();
    let histogram = &run.results[0].histograms["x"];
    assert_eq!(histogram.below + histogram.counts.iter().sum::<u64>() + histogram.above, 64_000_000);
    assert_estimate(&run, "x", 0.7, 5e-4);
}

/// Sums that pass 32 bits, and spins in several buffers.
#[test]
fn a_lattice_past_one_binding_gives_the_same_bits_on_both_devices() {
    let options = GpuOptions { binding_bytes: Some(1 << 20), ..GpuOptions::default() };
    let (model, settings) = (SpinModel::ising([4098, 4099], 0.4).unwrap(), fixed(2, 1, 2, 1));
    let split = Device::open_with(&DeviceChoice::Gpu, options).unwrap();
    assert!(outcome(&model, &settings, &split) == outcome(&model, &settings, &Device::cpu()));
}

#[test]
#[ignore = "takes minutes: scripts/test.sh --statistics"]
fn a_lattice_of_2_to_the_32_spins_gives_the_same_bits_and_counts_them_all() {
    let (warm, frozen) =
        (SpinModel::ising([65_536; 2], 0.4).unwrap(), SpinModel::ising([65_536; 2], 1000.0).unwrap());
    assert!(outcome(&warm, &fixed(1, 0, 2, 1), &GPU) == outcome(&warm, &fixed(1, 0, 2, 1), &Device::cpu()));
    for device in both_devices() {
        let estimates = sample(&frozen, &fixed(1, 0, 1, 1), &device).unwrap().results.remove(0).estimates;
        assert_eq!([estimates["abs_magnetization"].mean, estimates["energy"].mean], [1.0, -2.0]);
    }
}

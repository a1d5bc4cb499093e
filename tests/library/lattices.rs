//! The Ising model against published and exact values.

use crate::{assert_estimate, assert_exact, both_devices, converged, fixed, seeded};
use approx::assert_abs_diff_eq;
use metrogpu::{Device, Ising, Model, Settings, Update, sample};

const BETA_C: f64 = Ising::CRITICAL_BETA;

/// Side, β, energy and specific heat, computed independently of this crate.
const ROWS: [(usize, f64, f64, f64); 8] = [
    (2, BETA_C, -1.697056274848, 0.403946087946),
    (4, BETA_C, -1.565623787638, 0.783266825929),
    (4, 0.0, 0.0, 0.0),
    (16, BETA_C, -1.453064852813, 1.498704959400),
    (100, 0.5, -1.745564575313, 0.724871448602),
    (1024, 0.4, -1.106079203746, 0.861698356831),
    (64, BETA_C, -1.423938389833, 2.192211393141),
    (256, BETA_C, -1.416644954197, 2.879786255203),
];

fn square(side: usize, beta: f64) -> Ising {
    Ising::new([side, side], beta).unwrap()
}

#[test]
fn exact_gives_the_reference_values() {
    for (side, beta, energy, specific_heat) in ROWS {
        let exact = square(side, beta).exact().means;
        assert_abs_diff_eq!(exact["energy"], energy, epsilon = 1e-11);
        assert_abs_diff_eq!(exact["specific_heat"], specific_heat, epsilon = 1e-10);
    }
    let exact = square(4, BETA_C).exact().means;
    for (name, value) in [
        ("abs_magnetization", 0.843860444813),
        ("susceptibility", 0.347320832297),
        ("binder", 0.617199318412),
    ] {
        assert_abs_diff_eq!(exact[name], value, epsilon = 1e-11);
    }
    assert_abs_diff_eq!(square(4, 0.0).exact().means["abs_magnetization"], 0.196380615234, epsilon = 1e-11);
}

fn assert_defaults_meet(rows: &[(usize, f64, f64, f64)]) {
    for device in both_devices() {
        for &(side, beta, energy, specific_heat) in rows {
            let model = square(side, beta);
            let run = converged(&model, &seeded(1), &device);
            assert_estimate(&run, "energy", energy, 0.06 / side as f64);
            assert_estimate(&run, "specific_heat", specific_heat, 0.03);
            assert_exact(&model, &run, 4.0);
            if beta == 0.5 {
                assert_estimate(&run, "abs_magnetization", 0.911319377877, 3e-4);
            }
        }
    }
}

#[test]
fn defaults_meet_the_reference_values() {
    assert_defaults_meet(&ROWS[..5]);
}

#[test]
#[ignore = "takes minutes: scripts/test.sh --statistics"]
fn defaults_meet_the_reference_values_of_large_lattices() {
    assert_defaults_meet(&ROWS[5..7]);
}

/// Textbook checkerboard Metropolis is off by 8·10⁻⁴ at 4×4 and βc, and stuck at β = 0.
#[test]
fn both_updates_are_ergodic_from_hot_to_frozen() {
    for update in [Update::Metropolis, Update::Gibbs] {
        for (size, beta) in
            [([4, 4], 0.0), ([2, 2], 0.05), ([2, 8], 0.6), ([6, 4], 0.3), ([4, 4], 1.5), ([4, 4], 1000.0)]
        {
            let model = Ising::new(size, beta).unwrap();
            assert_exact(&model, &converged(&model, &Settings { update, ..seeded(2) }, &Device::cpu()), 4.5);
        }
        let run = converged(
            &square(4, BETA_C),
            &Settings { update, ..fixed(16_384, 200, 2000, 4) },
            &Device::cpu(),
        );
        assert_estimate(&run, "energy", -1.565623787638, 1.5e-4);
    }
}

/// Few chains cut a lattice into many slabs, of unequal heights for these sides.
#[test]
fn seams_between_slabs_keep_the_exact_energy() {
    for (size, chains) in [([70, 66], 1), ([34, 38], 2), ([10, 50], 3), ([22, 22], 5), ([130, 126], 33)] {
        let model = Ising::new(size, 0.35).unwrap();
        assert_exact(
            &model,
            &converged(&model, &Settings { chains: Some(chains), ..seeded(3) }, &Device::cpu()),
            4.5,
        );
    }
}

#[test]
fn a_cold_start_never_freezes_into_stripes() {
    let model = square(48, 1.0);
    let run = converged(&model, &Settings { chains: Some(1024), ..seeded(4) }, &Device::cpu());
    assert_estimate(&run, "abs_magnetization", (1.0 - 2f64.sinh().powi(-4)).powf(0.125), 1e-5);
    assert_estimate(&run, "magnetization", 0.0, 0.01);
}

#[test]
fn a_lattice_that_never_moves_has_an_error_bar_and_no_rhat() {
    let run = converged(&square(8, 5.0), &seeded(5), &Device::cpu());
    let energy = run.results[0].estimates["energy"];
    assert_eq!(energy.mean, -2.0);
    assert!(energy.mcse > 0.0 && energy.rhat.unwrap().is_nan());
}

/// At β = 0 the spins are independent, so ⟨m²⟩ equals the power of every wave. Large lattices
/// round their waves, and this is where that would show.
#[test]
fn a_large_hot_lattice_has_no_correlation_length() {
    let run = converged(&square(512, 0.0), &seeded(6), &Device::cpu());
    assert_estimate(&run, "correlation_length", 0.0, 15.0);
    assert_estimate(&run, "susceptibility", 0.0, 0.0);
}

#[test]
fn histograms_hold_whole_levels_and_every_draw() {
    let settings = Settings { range: Some((-1.5, -0.5)), bins: 100, ..fixed(33, 10, 50, 1) };
    let run = sample(&square(4, 0.3), &settings, &Device::cpu()).unwrap();
    let histogram = &run.results[0].histograms["energy"];
    assert_eq!(histogram.edges, [-1.625, -1.375, -1.125, -0.875, -0.625, -0.375]);
    assert!(histogram.below > 0 && histogram.above > 0);
    assert_eq!(histogram.below + histogram.counts.iter().sum::<u64>() + histogram.above, 33 * 50);
}

//! Lattices against published and exact values.

use crate::{assert_estimate, assert_exact, both_devices, converged, fixed, seeded};
use approx::assert_abs_diff_eq;
use metrogpu::{Boundary, Device, Lattice, Model, Settings, SpinModel, Spins, Update, sample};

const BETA_C: f64 = SpinModel::CRITICAL_BETA;

fn model(lattice: Lattice, spins: Spins, beta: f64) -> SpinModel {
    SpinModel::new(lattice, spins, &[beta]).unwrap()
}

/// A model with its energy and specific heat, computed independently of this crate. The large ones come last.
fn rows() -> Vec<(SpinModel, f64, Option<f64>)> {
    let ferromagnet = |size: &[usize], beta| SpinModel::ising(size, beta).unwrap();
    let ising = |size: [usize; 2], boundary, coupling, field, beta| {
        model(Lattice { boundary, ..Lattice::periodic(size) }, Spins::Ising { coupling, field }, beta)
    };
    vec![
        (square(2, BETA_C), -1.697056274848, Some(0.403946087946)),
        (square(4, BETA_C), -1.565623787638, Some(0.783266825929)),
        (square(4, 0.0), 0.0, Some(0.0)),
        (square(16, BETA_C), -1.453064852813, Some(1.498704959400)),
        (ferromagnet(&[5, 3], 0.4), -1.370360522779, Some(0.758622354458)),
        (ferromagnet(&[33, 17], 0.4), -1.115875825403, Some(0.955023406159)),
        (ferromagnet(&[16], 0.5), -0.462124518473, Some(0.196657210575)),
        (ferromagnet(&[3, 3, 2], 0.22), -1.479270770588, Some(0.622728963415)),
        (ising([4, 4], Boundary::Periodic, 1.0, 0.5, 0.3), -1.457218407485, Some(0.778699575029)),
        (ising([4, 4], Boundary::Open, 1.0, 0.0, 0.5), -0.932434696005, Some(0.557269607030)),
        (ising([3, 3], Boundary::Periodic, -1.0, 0.0, 0.8), -0.639812847910, Some(0.071722291929)),
        (
            model(Lattice::periodic([3, 3]), Spins::Potts { q: 3, coupling: 1.0 }, 1.0),
            -1.736257883125,
            Some(1.170997514518),
        ),
        (model(Lattice::periodic([16]), Spins::Xy { coupling: 1.0 }, 1.0), -0.446393912030, None),
        (square(100, 0.5), -1.745564575313, Some(0.724871448602)),
        (square(64, BETA_C), -1.423938389833, Some(2.192211393141)),
        (square(256, BETA_C), -1.416644954197, Some(2.879786255203)),
        (square(1024, 0.4), -1.106079203746, Some(0.861698356831)),
    ]
}
const SMALL_ROWS: usize = 14;

fn square(side: usize, beta: f64) -> SpinModel {
    SpinModel::ising([side, side], beta).unwrap()
}

#[test]
fn exact_gives_the_reference_values() {
    for (model, energy, specific_heat) in rows() {
        let exact = model.exact().remove(0).means;
        assert_abs_diff_eq!(exact["energy"], energy, epsilon = 1e-11);
        specific_heat
            .inspect(|&expected| assert_abs_diff_eq!(exact["specific_heat"], expected, epsilon = 1e-10));
    }
    let exact = square(4, BETA_C).exact().remove(0).means;
    for (name, value) in [
        ("abs_magnetization", 0.843860444813),
        ("susceptibility", 0.347320832297),
        ("binder", 0.617199318412),
    ] {
        assert_abs_diff_eq!(exact[name], value, epsilon = 1e-11);
    }
    assert_abs_diff_eq!(
        square(4, 0.0).exact().remove(0).means["abs_magnetization"],
        0.196380615234,
        epsilon = 1e-11
    );
}

fn assert_defaults_meet(rows: &[(SpinModel, f64, Option<f64>)]) {
    for device in both_devices() {
        for (model, energy, specific_heat) in rows {
            let run = converged(model, &seeded(1), &device);
            println!("{model} on {}: {} for {:.1} s", run.device, run.update, run.seconds);
            let sites = run.model["size"]
                .as_array()
                .unwrap()
                .iter()
                .map(|side| side.as_f64().unwrap())
                .product::<f64>();
            assert_estimate(&run, "energy", *energy, 0.06 / sites.sqrt());
            specific_heat.inspect(|&expected| {
                assert_estimate(&run, "specific_heat", expected, 0.02 * expected.max(1.5))
            });
            assert_exact(model, &run, 4.0);
            if sites == 1e4 {
                assert_estimate(&run, "abs_magnetization", 0.911319377877, 3e-4);
            }
        }
    }
}

#[test]
fn defaults_meet_the_reference_values() {
    assert_defaults_meet(&rows()[..SMALL_ROWS]);
}

#[test]
#[ignore = "takes minutes: scripts/test.sh --statistics"]
fn defaults_meet_the_reference_values_of_large_lattices() {
    assert_defaults_meet(&rows()[SMALL_ROWS..]);
}

/// Textbook checkerboard Metropolis is off by 8·10⁻⁴ at 4×4 and βc, and stuck at β = 0.
#[test]
fn both_updates_are_ergodic_from_hot_to_frozen() {
    for update in [Update::Metropolis, Update::Gibbs] {
        for (size, beta) in
            [([4, 4], 0.0), ([2, 2], 0.05), ([2, 8], 0.6), ([6, 4], 0.3), ([4, 4], 1.5), ([4, 4], 1000.0)]
        {
            let model = SpinModel::ising(size, beta).unwrap();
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
    for (size, chains) in [
        ([70, 66], 1),
        ([34, 38], 2),
        ([10, 50], 3),
        ([22, 22], 5),
        ([130, 126], 33),
        ([67, 69], 1),
        ([35, 38], 2),
        ([41, 19], 3),
    ] {
        let model = SpinModel::ising(size, 0.35).unwrap();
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

#[test]
fn long_rings_match_their_transfer_matrix_and_bessel_series() {
    for (spins, beta) in [
        (Spins::Ising { coupling: 1.0, field: 0.0 }, 2.5),
        (Spins::Ising { coupling: 1.0, field: -0.1 }, 0.7),
        (Spins::Ising { coupling: -1.0, field: 0.0 }, 0.5),
        (Spins::Xy { coupling: 1.0 }, 4.0),
    ] {
        let ring = model(Lattice::periodic([25]), spins, beta);
        assert_exact(&ring, &converged(&ring, &seeded(7), &Device::cpu()), 4.0);
    }
}

/// Cold rings wind, which local updates rarely undo. The square's values are Hasenbusch's.
#[test]
fn xy_clusters_meet_exact_and_published_values() {
    let settings = Settings { update: Update::Cluster, ..seeded(1) };
    for device in both_devices() {
        for (size, boundary, coupling, beta) in [
            (&[2, 2][..], Boundary::Periodic, 1.0, 0.7),
            (&[7], Boundary::Open, -2.0, 0.4),
            (&[12], Boundary::Periodic, -1.0, 3.0),
            (&[61], Boundary::Periodic, 1.0, 8.0),
        ] {
            let xy = model(Lattice { boundary, ..Lattice::periodic(size) }, Spins::Xy { coupling }, beta);
            assert_exact(&xy, &converged(&xy, &settings, &device), 4.0);
        }
        let square = model(Lattice::periodic([16, 16]), Spins::Xy { coupling: 1.0 }, 1.1199);
        let run = converged(&square, &seeded(1), &device);
        assert_eq!(run.update, Update::Cluster);
        assert_estimate(&run, "helicity", 0.72536 / 1.1199, 2e-3);
    }
}

/// Local updates never change the sign of m here. By symmetry, m = m₀ tanh(βhNm₀) in so weak a field.
#[test]
fn a_weak_field_weighs_both_signs_of_an_ordered_lattice() {
    let (beta, field, sites) = (0.8f64, 5e-4, 1024.0);
    let spontaneous = (1.0 - (2.0 * beta).sinh().powi(-4)).powf(0.125);
    for device in both_devices() {
        let run = converged(
            &model(Lattice::periodic([32, 32]), Spins::Ising { coupling: 1.0, field }, beta),
            &seeded(8),
            &device,
        );
        assert_estimate(
            &run,
            "magnetization",
            spontaneous * (beta * field * sites * spontaneous).tanh(),
            0.01,
        );
    }
}

#[test]
fn an_antiferromagnet_has_the_ferromagnets_order_on_its_sublattices() {
    let lattice = Lattice { boundary: Boundary::Open, ..Lattice::periodic([11, 9]) };
    let [parallel, staggered] = [1.0, -1.0].map(|coupling| {
        let settings = Settings { chains: Some(3), ..seeded(9) };
        converged(
            &model(lattice.clone(), Spins::Ising { coupling, field: 0.0 }, 0.5),
            &settings,
            &Device::cpu(),
        )
        .results
        .remove(0)
        .estimates
    });
    for (name, its_name) in [
        ("abs_magnetization", "staggered_magnetization"),
        ("correlation_length", "correlation_length"),
        ("energy", "energy"),
    ] {
        let (a, b) = (parallel[name], staggered[its_name]);
        assert!(
            (a.mean - b.mean).abs() < 4.0 * a.mcse.hypot(b.mcse) && b.mcse < 0.03 * b.mean.abs(),
            "{name}: {a:?} and {b:?}"
        );
    }
}

/// Just below a transition of first order, ordered and disordered starts each keep their phase.
#[test]
#[ignore = "takes minutes: scripts/test.sh --statistics"]
fn coexisting_potts_phases_are_not_called_converged() {
    let potts = model(Lattice::periodic([64, 64]), Spins::Potts { q: 16, coupling: 1.0 }, 5f64.ln() * 1.001);
    assert!(!sample(&potts, &seeded(1), &Device::cpu()).unwrap().converged);
}

#[test]
fn tempering_keeps_the_given_temperatures_and_swaps_at_every_rung() {
    let glass = SpinModel::new(
        Lattice::periodic([4, 4, 4]),
        Spins::SpinGlass { disorder: 32, disorder_seed: 1 },
        &[1.5, 0.9],
    )
    .unwrap();
    let run = converged(&glass, &seeded(1), &Device::cpu());
    let ladder = run.tempering.unwrap();
    assert!(ladder.betas.contains(&0.9) && ladder.betas.ends_with(&[1.5]) && ladder.betas[0] <= 0.5);
    assert!(ladder.swap_rates.iter().all(|&rate| rate > 0.25) && ladder.round_trips > 64 * 20, "{ladder:?}");
    let energy = run.results[0].estimates["energy"];
    assert!(
        energy.mcse > 10.0 * energy.thermal_mcse.unwrap()
            && run.results[0].unequilibrated == Some(Vec::new())
    );
    let overlaps = run.results.iter().map(|outcome| outcome.estimates["overlap"]);
    overlaps.for_each(|overlap| assert_eq!(overlap.thermal_mcse, Some(overlap.mcse)));
}

#[test]
fn stuck_disorder_samples_are_counted_and_kept() {
    let glass = model(Lattice::periodic([6, 6, 6]), Spins::SpinGlass { disorder: 32, disorder_seed: 1 }, 3.0);
    let run =
        sample(&glass, &Settings { update: Update::Metropolis, ..fixed(1, 1000, 1000, 1) }, &Device::cpu())
            .unwrap();
    let (outcome, energies) = (&run.results[0], &run.details[0].samples["energy"]);
    assert!(
        !run.converged && outcome.unequilibrated.as_ref().unwrap().len() > 16,
        "{:?}",
        outcome.unequilibrated
    );
    assert!(outcome.reason.contains("of 32 disorder samples did not equilibrate"));
    assert_abs_diff_eq!(
        energies.iter().sum::<f64>() / 32.0,
        outcome.estimates["energy"].mean,
        epsilon = 1e-12
    );
}

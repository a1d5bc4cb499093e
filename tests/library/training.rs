//! Persistent chains, and annealing.

use crate::boltzmann::{random_quadratic, uniform};
use crate::both_devices;
use metrogpu::{
    AnnealSettings, Boltzmann, Cooling, Device, Ending, Machine, MachineSettings, Model, Quadratic, Rbm,
    Vartype, anneal, anneal_with_progress,
};
use rand::SeedableRng;
use rand_pcg::Pcg32;
use std::ops::ControlFlow;
use std::time::Duration;

const CHAINS: usize = 20_001;

fn settings(chains: usize) -> MachineSettings {
    MachineSettings { chains, seed: Some(1), ..Default::default() }
}

/// Within 4.5 standard errors of so many independent values that span `span`.
#[track_caller]
fn assert_means(found: &[f64], expected: impl IntoIterator<Item = f64>, span: f64) {
    let expected: Vec<f64> = expected.into_iter().collect();
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() < 4.5 * span / 2.0 / (CHAINS as f64).sqrt();
    assert!(
        found.len() == expected.len() && found.iter().zip(&expected).all(is_near),
        "{found:?}\n{expected:?}"
    );
}

#[test]
fn an_rbm_has_the_exact_moments_before_and_after_a_change_of_weights() {
    let rng = &mut Pcg32::seed_from_u64(1);
    for (vartype, device) in
        [Vartype::Spin, Vartype::Binary].into_iter().flat_map(|v| both_devices().map(|d| (v, d)))
    {
        let mut rbm =
            Rbm::new(vartype, &[0.0; 15], &[0.0; 5], &[0.0; 3], &settings(CHAINS), &device).unwrap();
        for _ in 0..2 {
            let [w, a, b] =
                [15, 5, 3].map(|count| (0..count).map(|_| 0.4 * uniform(rng)).collect::<Vec<_>>());
            rbm.set_weights(&w, &a, &b).unwrap();
            let (found, span) = (rbm.advance(60).unwrap(), if vartype == Vartype::Spin { 2.0 } else { 1.0 });
            let exact = Boltzmann::new(Quadratic::rbm(vartype, &w, &a, &b).unwrap(), &[1.0])
                .unwrap()
                .exact()
                .remove(0);
            assert_means(&found.weights, exact.edges, span);
            assert_means(
                &[found.visible, found.hidden].concat(),
                exact.means.values().skip(2).copied(),
                span,
            );
        }
    }
}

#[test]
fn each_chain_can_be_clamped_to_its_own_data_and_freed_again() {
    let (w, b) = ([1.0, -2.0, 0.5, 3.0], [0.25, -1.0]);
    let batch: Vec<i8> =
        (0..CHAINS).flat_map(|chain| [i8::from(chain % 3 == 0), i8::from(chain % 3 == 1)]).collect();
    let hidden = |v: [f64; 2], j: usize| 1.0 / (1.0 + f64::exp(-b[j] - v[0] * w[j] - v[1] * w[2 + j]));
    for device in both_devices() {
        let mut rbm = Rbm::new(Vartype::Binary, &w, &[0.0; 2], &b, &settings(CHAINS), &device).unwrap();
        rbm.clamp_visible(Some(&batch)).unwrap();
        rbm.set_weights(&w, &[0.0; 2], &b).unwrap();
        let expected = [([1.0, 0.0], 0), ([1.0, 0.0], 1), ([0.0, 1.0], 0), ([0.0, 1.0], 1)]
            .map(|(v, j)| hidden(v, j) / 3.0);
        assert_means(&rbm.advance(1).unwrap().weights, expected, 1.0);
        let visible = |rbm: &mut Rbm| -> Vec<i8> {
            rbm.machine().states().unwrap().chunks(4).flat_map(|x| [x[0], x[1]]).collect()
        };
        assert!(visible(&mut rbm) == batch);
        rbm.clamp_visible(None).and_then(|()| rbm.advance(1)).unwrap();
        assert!(visible(&mut rbm) != batch);
        assert!(rbm.clamp_visible(Some(&[1, -1])).is_err() && rbm.clamp_visible(Some(&[1, 0, 1])).is_err());
    }
}

#[test]
fn chains_persist_however_their_sweeps_are_cut() {
    let quadratic = random_quadratic(&mut Pcg32::seed_from_u64(2), 40, 0.2, uniform);
    for device in both_devices() {
        let [mut whole, mut cut] =
            [(); 2].map(|()| Machine::new(quadratic.clone(), &settings(50), &device).unwrap());
        whole.advance(30).unwrap();
        for sweeps in [1, 0, 12, 17] {
            let states = cut.states().unwrap();
            cut.set_states(&states).and_then(|()| cut.advance(sweeps)).unwrap();
        }
        assert_eq!(whole.states(), cut.states());
    }
}

/// A glass with a planted state that satisfies every bond, and that state's energy.
fn planted(units: u32) -> (Boltzmann, f64) {
    let graph = random_quadratic(&mut Pcg32::seed_from_u64(3), units, 12.0 / f64::from(units), uniform);
    let sign = |unit: u32| if unit.count_ones().is_multiple_of(2) { 1.0 } else { -1.0 };
    let bonds = graph
        .edges()
        .iter()
        .zip(graph.weights())
        .map(|(&[a, b], weight)| ([a, b], -weight.abs() * sign(a) * sign(b)));
    let quadratic = Quadratic::new(Vartype::Spin, vec![0.0; units as usize], bonds, 0.0).unwrap();
    (
        Boltzmann::new(quadratic, &[1.0]).unwrap(),
        -graph.weights().iter().map(|weight| weight.abs()).sum::<f64>(),
    )
}

fn seeded() -> AnnealSettings {
    AnnealSettings { seed: Some(1), ..Default::default() }
}

#[test]
fn default_anneals_find_the_ground_state_at_any_scale_of_weights() {
    let rng = &mut Pcg32::seed_from_u64(4);
    for round in 0..24 {
        let size = 10f64.powi(round % 8 * 3 - 9);
        let quadratic = random_quadratic(rng, 18, 0.5, |rng| size * uniform(rng));
        let model = Boltzmann::new(quadratic, &[1e6 / size])
            .unwrap()
            .clamped((round % 3 == 0).then_some(("2", 1)))
            .unwrap();
        let found = anneal(&model, &seeded(), &both_devices()[usize::from(round % 6 == 0)]).unwrap();
        assert!((found.best.energy - model.exact()[0].means["energy"]).abs() < 1e-6 * size, "round {round}");
        let state: Vec<i8> = found.best.state.values().copied().collect();
        assert_eq!(model.quadratic().energy(&state), Ok(found.best.energy));
        assert!(round % 3 != 0 || state[2] == 1);
        let last = found.states(&model);
        assert!(last.chunks(18).map(|state| model.quadratic().energy(state).unwrap()).eq(found.energies));
    }
}

#[test]
fn a_target_ends_the_search_and_a_time_limit_is_spent_on_growing_anneals() {
    let (model, lowest) = planted(600);
    let found =
        anneal(&model, &AnnealSettings { target: Some(lowest + 1e-9), ..seeded() }, &Device::cpu()).unwrap();
    assert_eq!((found.reached_target, found.anneals.len()), (Some(true), 1));

    let time_limit = Some(Duration::from_secs(2));
    let found = anneal(
        &model,
        &AnnealSettings { target: Some(lowest - 1.0), time_limit, ..seeded() },
        &Device::cpu(),
    )
    .unwrap();
    assert_eq!((found.reached_target, found.ending), (Some(false), Ending::Finished));
    assert!(found.anneals[1] > found.anneals[0] && (found.best.energy - lowest).abs() < 1e-9);
}

#[test]
fn an_interrupted_anneal_is_quenched() {
    let (model, lowest) = planted(600);
    let settings =
        AnnealSettings { sweeps: Some(1 << 30), cooling: Cooling::Linear(Some((0.0, 1.0))), ..seeded() };
    let found =
        anneal_with_progress(&model, &settings, &Device::cpu(), &mut |_| ControlFlow::Break(())).unwrap();
    assert_eq!((found.ending, found.anneals.len()), (Ending::Interrupted, 0));
    assert!(found.best.energy < 0.6 * lowest, "{}", found.best.energy);
}

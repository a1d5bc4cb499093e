//! When a run stops, and what it then says.

use crate::{fixed, seeded};
use metrogpu::{Device, Ending, Mixture, Settings, SpinModel, Update, sample, sample_with_progress};
use std::ops::ControlFlow;
use std::time::Duration;

fn critical() -> SpinModel {
    SpinModel::ising([16, 16], SpinModel::CRITICAL_BETA).unwrap()
}

#[test]
fn given_lengths_are_kept_and_counted() {
    let run = sample(&critical(), &fixed(37, 11, 13, 3), &Device::cpu()).unwrap();
    assert_eq!((run.chains, run.warmup, run.draws, run.thin), (37, 11, 13, 3));
    assert_eq!(run.updates, 37 * (11 + 13 * 3) * 256);
}

#[test]
fn an_automatic_run_reaches_the_ess_asked_for() {
    for chains in [None, Some(1), Some(40)] {
        let run =
            sample(&Mixture::default(), &Settings { ess: Some(1e6), chains, ..seeded(1) }, &Device::cpu())
                .unwrap();
        let least = run.results[0]
            .estimates
            .values()
            .map(|estimate| estimate.ess.unwrap())
            .fold(f64::INFINITY, f64::min);
        assert!(run.converged && (1e6..5e6).contains(&least), "{chains:?} chains reached {least}");
    }
}

/// Many chains shrink the error bar and leave the bias, so these runs are precise and wrong.
#[test]
fn short_or_cold_runs_of_many_chains_are_not_called_converged() {
    for (settings, advice) in [
        (fixed(4096, 25, 25, 1), "--draws"),
        (fixed(1024, 5, 2000, 8), "--warmup"),
        (fixed(4096, 0, 1, 1), "--draws"),
    ] {
        let run = sample(&critical(), &settings, &Device::cpu()).unwrap();
        assert!(!run.converged && run.results[0].reason.contains(advice), "{}", run.results[0].reason);
    }
}

#[test]
fn a_time_limit_or_an_interrupt_reports_what_there_is() {
    let endless = fixed(64, 100, 1 << 40, 1);
    let limited = Settings { time_limit: Some(Duration::from_nanos(1)), ..endless.clone() };
    let run = sample(&Mixture::default(), &limited, &Device::cpu()).unwrap();
    assert!(run.ending == Ending::TimeLimit && run.draws > 0 && run.draws < 1 << 40);

    let mut stop_late = |progress: metrogpu::Progress| {
        if progress.steps > 20_000 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let run = sample_with_progress(&Mixture::default(), &endless, &Device::cpu(), &mut stop_late).unwrap();
    assert!(run.ending == Ending::Interrupted && run.converged && run.draws < 22_000);
    crate::assert_estimate(&run, "x", 0.7, 0.004);
}

/// An update that makes steps dearer must not change how many of the planned chains are run.
#[test]
fn the_default_number_of_chains_is_the_same_for_every_update() {
    let [local, cluster] = [Update::Metropolis, Update::Cluster].map(|update| {
        let settings = Settings { update, chains: None, ..fixed(1, 0, 1, 1) };
        sample(&SpinModel::ising([128, 128], 0.44).unwrap(), &settings, &Device::cpu()).unwrap().chains
    });
    assert_eq!([local, cluster], [32, 32]);
}

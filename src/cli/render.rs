//! Each verb's result as text.

use super::layout::{Series, histograms, table};
use crate::bench::Timing;
use crate::tables::{self, Table, device_fact, rate};
use crate::text::{brief, to_precision};
use crate::{Anneal, Boltzmann, Check, DeviceInfo, ExactOutcome, ExactReport, Objective, Run, Transition};

pub use crate::tables::{check_verdict, run_verdict};

/// More would push the table off the screen. The JSON has them all.
const HISTOGRAMS_SHOWN: usize = 2;
const MAX_UNITS_SHOWN: usize = 200;

pub fn run(run: &Run) -> String {
    let (outcome, is_scan) = (&run.results[0], run.results.len() > 1);
    let estimates = if is_scan { tables::scan(&run.results) } else { tables::estimates(outcome) };
    let mut text = format!("{}\n\n{}", tables::run_facts(run).join("\n"), table(estimates));
    for (name, histogram) in outcome.histograms.iter().take(if is_scan { 0 } else { HISTOGRAMS_SHOWN }) {
        text = text
            + "\n"
            + &histograms(
                name,
                &histogram.edges,
                &[Series { title: "share", shares: histogram.cell_shares(), bar_width: 44 }],
            );
    }
    format!("{text}\n{}\n", tables::run_verdict(run))
}

pub fn check(check: &Check) -> String {
    let (gpu, cpu, exact) = (&check.gpu.results[0], &check.cpu.results[0], &check.exact.results[0]);
    let mut text = tables::check_facts(check).join("\n") + "\n";
    if let Some((name, histogram)) = gpu.histograms.first().filter(|_| check.gpu.results.len() == 1) {
        let mut series = vec![
            Series { title: "GPU", shares: histogram.cell_shares(), bar_width: 16 },
            Series { title: "CPU", shares: cpu.histograms[name].cell_shares(), bar_width: 16 },
        ];
        series.extend(exact.distributions.get(name).map(|exact| Series {
            title: "exact",
            shares: exact.cell_shares(),
            bar_width: 0,
        }));
        text = text + "\n" + &histograms(name, &histogram.edges, &series);
    }
    for (result, outcome) in check.gpu.results.iter().enumerate() {
        text = text
            + "\n"
            + &heading(outcome.beta, check.gpu.results.len())
            + &table(tables::comparison(check, result));
    }
    let tests = tables::tests(check);
    if !tests.rows.is_empty() {
        text = text + "\n" + &table(tests);
    }
    format!("{text}\n{}\n", tables::check_verdict(check))
}

/// The line above one of several results.
fn heading(beta: Option<f64>, results: usize) -> String {
    if results > 1 { tables::temperature(beta) + "\n" } else { String::new() }
}

pub fn exact(report: &ExactReport) -> String {
    let results = report.results.iter().map(|outcome| {
        format!(
            "\n{}{}",
            heading(outcome.beta, report.results.len()),
            exact_outcome(outcome, report.results.len() == 1)
        )
    });
    format!("Method: {}\n{}", report.method, results.collect::<String>())
}

fn exact_outcome(outcome: &ExactOutcome, has_histograms: bool) -> String {
    let digits = |value: f64| {
        if value.abs() < 1e-14 { "0".into() } else { to_precision(value, value.abs().max(1e-4) * 1e-10) }
    };
    let row = |(name, exact): (&String, &crate::ExactMean)| {
        [name.clone(), digits(exact.mean)]
            .into_iter()
            .chain(outcome.distributions.get(name).map(|exact| digits(exact.sd)))
            .collect()
    };
    let rows =
        tables::rows_with_edges(outcome.estimates.iter().map(row), outcome.edges.as_ref(), |edges, edge| {
            vec![digits(edges.mean[edge])]
        });
    let mut text = table(Table::new(&["", "mean", "sd"], rows));
    for (name, distribution) in
        outcome.distributions.iter().take(if has_histograms { HISTOGRAMS_SHOWN } else { 0 })
    {
        text = text
            + "\n"
            + &histograms(
                name,
                &distribution.edges,
                &[Series { title: "share", shares: distribution.cell_shares(), bar_width: 44 }],
            );
    }
    text + &outcome.transition.as_ref().map_or(String::new(), transition)
}

fn transition(found: &Transition) -> String {
    let rows = [
        ("stationary vector against Boltzmann (total variation)", format!("{:.1e}", found.stationary_error)),
        (
            "detailed-balance residual of one unit's update",
            format!("{:.1e}", found.detailed_balance_residual),
        ),
        ("spectral gap of a sweep", to_precision(found.spectral_gap, found.spectral_gap / 1e4)),
    ];
    let heading = format!("transition matrix, {}", found.update);
    format!("\n{}", table(Table::new(&[&heading, ""], rows.map(|(name, value)| vec![name.into(), value]))))
}

/// Each device, after the value of `--device` that picks it.
pub fn devices(devices: &[(String, DeviceInfo)]) -> String {
    let line = |(choice, info): &(String, DeviceInfo)| {
        let details =
            [info.driver.clone(), info.pci_address.as_ref().map(|address| format!("PCI {address}"))];
        format!(
            "{choice:<4} {info}{}\n",
            details.into_iter().flatten().map(|detail| format!("; {detail}")).collect::<String>()
        )
    };
    devices.iter().map(line).collect()
}

pub const TIMING_HEADING: &str = "workload          update      chains  updates/s  answer\n";

pub fn timing(timing: &Timing) -> String {
    let Timing { name, chains, quantity, z, .. } = timing;
    let (update, rate, verdict) = (
        timing.update.to_string(),
        rate(timing.updates_per_second),
        if timing.passed { "ok" } else { "WRONG" },
    );
    format!(
        "{name:<17} {update:<11} {chains:>6} {rate:>10}  {verdict} ({quantity} is {z:+.1} error bars from exact)\n"
    )
}

pub fn anneal(model: &Boltzmann, found: &Anneal) -> String {
    let Anneal { chains, seed, best, energies, anneals, .. } = found;
    let lengths = match anneals[..] {
        [] => "no complete anneal".into(),
        [only] => format!("one anneal of {only} sweeps"),
        _ => format!("{} anneals of up to {} sweeps", anneals.len(), anneals.iter().max().unwrap_or(&0)),
    };
    let [from, to] = found.beta.map(|beta| brief(format!("{beta:.2e}").parse().unwrap_or(beta)));
    let objective = match model.quadratic().objective() {
        Objective::Minimum => String::new(),
        Objective::Maximum => format!("Best objective: {}\n", brief(best.objective)),
        Objective::Cut => format!("Best cut: {}\n", brief(best.objective)),
    };
    let at_best =
        energies.iter().filter(|&&energy| energy <= best.energy + 1e-12 * best.energy.abs()).count();
    let values = best
        .state
        .iter()
        .take(MAX_UNITS_SHOWN)
        .map(|(label, value)| format!(" {}={value}", label.escape_debug()));
    let rest = best.state.len().saturating_sub(MAX_UNITS_SHOWN);
    [
        model.title(),
        device_fact(&found.device, found.device_note.as_deref()),
        format!("Run: {chains} chains, {lengths}, beta {from} to {to}, seed {seed}"),
        format!(
            "Speed: {} updates/s for {:.2} s\n",
            rate(found.updates as f64 / found.seconds),
            found.seconds
        ),
        format!(
            "{objective}Best energy: {}, at which {at_best} of {chains} chains ended",
            brief(best.energy)
        ),
        format!(
            "State:{}{}\n",
            values.collect::<String>(),
            if rest > 0 { format!(" ({rest} more in --json)") } else { String::new() }
        ),
    ]
    .join("\n")
}

//! Each verb's result as text.

use super::layout::{Series, histograms, table};
use crate::bench::Timing;
use crate::text::to_precision;
use crate::{Check, DeviceInfo, Ending, Estimate, ExactReport, Run, Test};

/// More would push the table off the screen. The JSON has them all.
const HISTOGRAMS_SHOWN: usize = 2;
const MAX_TESTS_LISTED: usize = 30;

fn rate(per_second: f64) -> String {
    let (unit, prefix) = [(1e12, "T"), (1e9, "G"), (1e6, "M")]
        .into_iter()
        .find(|&(unit, _)| per_second >= unit)
        .unwrap_or((1e3, "k"));
    format!("{} {prefix}", to_precision(per_second / unit, per_second / unit / 10.0))
}

fn lengths(run: &Run) -> String {
    format!("{} chains, warm-up {}, {} draws, thin {}", run.chains, run.warmup, run.draws, run.thin)
}

fn with_error(estimate: &Estimate) -> [String; 2] {
    [estimate.mean, estimate.mcse].map(|value| to_precision(value, estimate.mcse))
}

pub fn run(run: &Run) -> String {
    let outcome = &run.results[0];
    let note = run.device_note.as_ref().map_or(String::new(), |note| format!(", because {note}"));
    let mut text = format!(
        "Device: {}{note}\nRun: {}; update {}, seed {}\n",
        run.device,
        lengths(run),
        run.update,
        run.seed
    );
    text += &format!(
        "Speed: {} updates/s for {:.2} s, acceptance {:.3}\n\n",
        rate(run.updates as f64 / run.seconds),
        run.seconds,
        outcome.acceptance
    );
    let row = |(name, estimate): (&String, &Estimate)| {
        let spread =
            [(estimate.sd, estimate.sd.unwrap_or(0.0) / 100.0), (estimate.ess, 10.0), (estimate.rhat, 0.01)];
        let spread =
            spread.into_iter().filter_map(|(value, precision)| Some(to_precision(value?, precision)));
        [name.clone()].into_iter().chain(with_error(estimate)).chain(spread).collect()
    };
    text += &table(&["", "mean", "mcse", "sd", "ess", "rhat"], outcome.estimates.iter().map(row));
    for (name, histogram) in outcome.histograms.iter().take(HISTOGRAMS_SHOWN) {
        text = text
            + "\n"
            + &histograms(
                name,
                &histogram.edges,
                &[Series { title: "share", shares: histogram.cell_shares(), bar_width: 44 }],
            );
    }
    format!("{text}\n{}\n", verdict(run))
}

pub fn verdict(run: &Run) -> String {
    let ending = match run.ending {
        Ending::Finished => String::new(),
        Ending::TimeLimit => format!("Stopped at the time limit, after {} draws. ", run.draws),
        Ending::Interrupted => format!("Interrupted after {} draws. ", run.draws),
    };
    format!(
        "{ending}{}: {}.",
        if run.converged { "Converged" } else { "NOT CONVERGED" },
        run.results[0].reason
    )
}

pub fn check(check: &Check) -> String {
    let (gpu, cpu, exact) = (&check.gpu.results[0], &check.cpu.results[0], &check.exact.results[0]);
    let mut text = format!("Update {}, seed {}\n", check.gpu.update, check.gpu.seed);
    for (side, run) in [("GPU", &check.gpu), ("CPU", &check.cpu)] {
        text += &format!("{side}: {}; {}\n", run.device.name, lengths(run));
    }
    if let Some((name, histogram)) = gpu.histograms.first() {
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
    let row = |(name, estimate): (&String, &Estimate)| {
        let exact =
            exact.estimates.get(name).map_or("-".into(), |exact| to_precision(exact.mean, estimate.mcse));
        vec![
            name.clone(),
            with_error(estimate).join(" ± "),
            with_error(&cpu.estimates[name]).join(" ± "),
            exact,
        ]
    };
    text = text + "\n" + &table(&["", "GPU", "CPU", "exact"], gpu.estimates.iter().map(row));

    // Means are in the table above, so only those that fail are listed.
    let is_listed = |test: &&Test| {
        !test.passed || (!test.name.starts_with("mean of") && check.tests.len() < 3 * MAX_TESTS_LISTED)
    };
    let row = |test: &Test| {
        let p_value = test
            .p_value
            .map_or(String::new(), |p| if p < 1e-3 { format!("{p:.1e}") } else { format!("{p:.3}") });
        vec![test.name.clone(), p_value, if test.passed { "ok" } else { "FAILED" }.into()]
    };
    let listed: Vec<_> = check.tests.iter().filter(is_listed).take(MAX_TESTS_LISTED).map(row).collect();
    if !listed.is_empty() {
        text = text + "\n" + &table(&["test", "p-value", ""], listed);
    }
    format!("{text}\n{}\n", check_verdict(check))
}

pub fn check_verdict(check: &Check) -> String {
    let (count, failed) = (check.tests.len(), check.tests.iter().filter(|test| !test.passed).count());
    if check.passed {
        return format!("PASSED: all {count} tests, with no p-value under {:.1e}.", check.p_limit);
    }
    let advice = match [("CPU", &check.cpu), ("GPU", &check.gpu)]
        .into_iter()
        .find(|(_, run)| !run.converged || run.ending == Ending::Interrupted)
    {
        Some((side, run)) => format!("The {side} run: {}", verdict(run)),
        None => "Chance does this once in 1,000 runs. If another --seed fails too, do not trust this device."
            .into(),
    };
    format!("FAILED: {failed} of {count} tests. {advice}")
}

pub fn exact(report: &ExactReport) -> String {
    let outcome = &report.results[0];
    let digits = |value: f64| {
        if value == 0.0 { "0".into() } else { to_precision(value, value.abs().max(1e-4) * 1e-10) }
    };
    let row = |(name, exact): (&String, &crate::ExactMean)| {
        [name.clone(), digits(exact.mean)]
            .into_iter()
            .chain(outcome.distributions.get(name).map(|exact| digits(exact.sd)))
            .collect()
    };
    let mut text = format!(
        "Method: {}\n\n{}",
        report.method,
        table(&["", "mean", "sd"], outcome.estimates.iter().map(row))
    );
    for (name, distribution) in outcome.distributions.iter().take(HISTOGRAMS_SHOWN) {
        text = text
            + "\n"
            + &histograms(
                name,
                &distribution.edges,
                &[Series { title: "share", shares: distribution.cell_shares(), bar_width: 44 }],
            );
    }
    text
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

//! Results as rows and sentences, which the terminal and the report both show.

use crate::text::{brief, temperatures, to_precision};
use crate::{Check, DeviceInfo, Edges, Ending, Estimate, Outcome, Run, Tempering, Test};

const MAX_TESTS_LISTED: usize = 30;
/// The JSON and a stored run have the rest.
const MAX_ROWS: usize = 40;
const MAX_EDGE_ROWS: usize = 12;
pub const MAX_SCANNED: usize = 8;

/// A row may be shorter than the heading.
pub struct Table {
    pub heading: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(heading: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        Self {
            heading: heading.iter().map(|&title| title.into()).collect(),
            rows: rows.into_iter().collect(),
        }
    }
}

/// The first so many of some rows, and a last one that counts the others.
fn first_rows(
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    most: usize,
) -> impl Iterator<Item = Vec<String>> {
    let rest = rows.len().saturating_sub(most);
    rows.take(most).chain((rest > 0).then(|| vec![format!("({rest} more in --json)")]))
}

/// Those of the estimates, then those of the edges. `cells` gives what follows an edge's name.
pub fn rows_with_edges(
    estimates: impl ExactSizeIterator<Item = Vec<String>>,
    edges: Option<&Edges>,
    cells: impl Fn(&Edges, usize) -> Vec<String>,
) -> Vec<Vec<String>> {
    let of_edges = edges.into_iter().flat_map(|edges| {
        let cells = &cells;
        first_rows(
            (0..edges.mean.len()).map(move |edge| [vec![edges.name(edge)], cells(edges, edge)].concat()),
            MAX_EDGE_ROWS,
        )
    });
    first_rows(estimates, MAX_ROWS).chain(of_edges).collect()
}

pub fn rate(per_second: f64) -> String {
    let (unit, prefix) = [(1e12, "T"), (1e9, "G"), (1e6, "M")]
        .into_iter()
        .find(|&(unit, _)| per_second >= unit)
        .unwrap_or((1e3, "k"));
    format!("{} {prefix}", to_precision(per_second / unit, per_second / unit / 10.0))
}

fn lengths(run: &Run) -> String {
    let shard = run.shard.map_or(String::new(), |shard| format!("shard {}/{}, ", shard.index, shard.count));
    let shard = shard + &run.samples.map_or(String::new(), |samples| format!("{samples} samples x "));
    format!("{shard}{} chains, warm-up {}, {} draws, thin {}", run.chains, run.warmup, run.draws, run.thin)
}

fn with_error(estimate: &Estimate) -> [String; 2] {
    [estimate.mean, estimate.mcse].map(|value| to_precision(value, estimate.mcse))
}

pub fn device_fact(device: &DeviceInfo, note: Option<&str>) -> String {
    format!("Device: {device}{}", note.map_or(String::new(), |note| format!(", because {note}")))
}

pub fn run_facts(run: &Run) -> Vec<String> {
    let acceptance = range(run.results.iter().map(|outcome| outcome.acceptance));
    let mut facts = vec![
        device_fact(&run.device, run.device_note.as_deref()),
        format!("Run: {}; update {}, seed {}", lengths(run), run.update, run.seed),
        format!(
            "Speed: {} updates/s for {:.2} s, acceptance {acceptance}",
            rate(run.updates as f64 / run.seconds),
            run.seconds
        ),
    ];
    facts.extend(run.tempering.as_ref().map(|Tempering { betas, swap_rates, round_trips }| {
        let (ends, rates) =
            (range([betas[0], betas[betas.len() - 1]].into_iter()), range(swap_rates.iter().copied()));
        format!(
            "Tempering: {} rungs at beta {ends}, swap rates {rates}, {round_trips} round trips",
            betas.len()
        )
    }));
    facts
}

fn range(values: impl Iterator<Item = f64> + Clone) -> String {
    let [low, high] =
        [f64::min, f64::max].map(|pick| to_precision(values.clone().fold(f64::NAN, pick), 0.01));
    if low == high { low } else { format!("{low} to {high}") }
}

/// Names a result of a scan.
pub fn temperature(beta: Option<f64>) -> String {
    beta.map_or(String::new(), |beta| temperatures(&[beta]))
}

/// One row per temperature, with each error in the last digits of its mean.
pub fn scan(outcomes: &[Outcome]) -> Table {
    let names = outcomes[0].estimates.keys().map(String::as_str).take(MAX_SCANNED);
    let heading: Vec<&str> = ["T", "beta"].into_iter().chain(names).chain([""]).collect();
    let cell = |estimate: &Estimate| match with_error(estimate) {
        [mean, error] if mean == "-" || error == "-" => mean,
        [mean, error] if error.starts_with("0.") => {
            format!("{mean}({})", error.trim_start_matches(['0', '.']))
        }
        [mean, error] => format!("{mean}({error})"),
    };
    let row = |outcome: &Outcome| {
        let place = [outcome.beta.map(f64::recip), outcome.beta]
            .map(|value| brief(format!("{:.6e}", value.unwrap_or_default()).parse().unwrap_or_default()));
        let doubt = if outcome.converged { "" } else { "NOT CONVERGED" };
        place
            .into_iter()
            .chain(outcome.estimates.values().take(MAX_SCANNED).map(cell))
            .chain([doubt.into()])
            .collect()
    };
    Table::new(&heading, outcomes.iter().map(row))
}

pub fn check_facts(check: &Check) -> Vec<String> {
    let side = |(side, run): (&str, &Run)| format!("{side}: {}; {}", run.device.name, lengths(run));
    let sides = [("GPU", &check.gpu), ("CPU", &check.cpu)].map(side);
    [format!("Update {}, seed {}", check.gpu.update, check.gpu.seed)].into_iter().chain(sides).collect()
}

pub fn estimates(outcome: &Outcome) -> Table {
    let row = |(name, estimate): (&String, &Estimate)| {
        let cell = |(field, value): (&str, f64)| {
            to_precision(
                value,
                match field {
                    "mean" => estimate.mcse,
                    "sd" => value / 100.0,
                    "q5" | "q50" | "q95" => estimate.sd.unwrap_or_default() / 10.0,
                    "ess" => 10.0,
                    "rhat" => 0.01,
                    _ => value,
                },
            )
        };
        [name.clone()].into_iter().chain(estimate.fields().map(cell)).collect()
    };
    let title = |(field, _)| match field {
        "q5" => "5%",
        "q50" => "50%",
        "q95" => "95%",
        other => other,
    };
    let heading: Vec<&str> = [""].into_iter().chain(outcome.estimates[0].fields().map(title)).collect();
    let of_edge = |edges: &Edges, edge: usize| {
        [edges.mean[edge], edges.mcse[edge]].map(|value| to_precision(value, edges.mcse[edge])).into()
    };
    Table::new(&heading, rows_with_edges(outcome.estimates.iter().map(row), outcome.edges.as_ref(), of_edge))
}

/// Both devices' estimates at one temperature, beside the exact ones.
pub fn comparison(check: &Check, result: usize) -> Table {
    let (gpu, cpu, exact) =
        (&check.gpu.results[result], &check.cpu.results[result], &check.exact.results[result]);
    // Both devices and the exact answer have the same disorder.
    let thermal = |found: &Estimate| Estimate { mcse: found.thermal_mcse.unwrap_or(found.mcse), ..*found };
    let row = |(name, estimate): (&String, &Estimate)| {
        let estimate = &thermal(estimate);
        let exact =
            exact.estimates.get(name).map_or("-".into(), |exact| to_precision(exact.mean, estimate.mcse));
        let [gpu, cpu] = [Some(estimate), cpu.estimates.get(name)]
            .map(|found| found.map_or("-".into(), |found| with_error(&thermal(found)).join(" ± ")));
        vec![name.clone(), gpu, cpu, exact]
    };
    Table::new(&["", "GPU", "CPU", "exact"], first_rows(gpu.estimates.iter().map(row), MAX_ROWS))
}

/// The means are in the [`comparison`], so only those that fail are listed.
pub fn tests(check: &Check) -> Table {
    let others = check.tests.iter().filter(|test| !test.name.starts_with("mean of")).count();
    let is_listed =
        |test: &&Test| !test.passed || (!test.name.starts_with("mean of") && others < 3 * MAX_TESTS_LISTED);
    let row = |test: &Test| {
        let p_value = test
            .p_value
            .map_or(String::new(), |p| if p < 1e-3 { format!("{p:.1e}") } else { format!("{p:.3}") });
        vec![test.name.clone(), p_value, if test.passed { "ok" } else { "FAILED" }.into()]
    };
    Table::new(&["test", "p-value", ""], check.tests.iter().filter(is_listed).take(MAX_TESTS_LISTED).map(row))
}

pub fn run_verdict(run: &Run) -> String {
    let ending = match run.ending {
        Ending::Finished => String::new(),
        Ending::TimeLimit => format!("Stopped at the time limit, after {} draws. ", run.draws),
        Ending::Interrupted => format!("Unfinished, after {} draws. ", run.draws),
    };
    let failed: Vec<&Outcome> = run.results.iter().filter(|outcome| !outcome.converged).collect();
    match (&failed[..], run.results.len()) {
        ([], _) => format!("{ending}Converged: {}.", run.results[0].reason),
        ([only], 1) => format!("{ending}NOT CONVERGED: {}.", only.reason),
        ([first, ..], all) => format!(
            "{ending}NOT CONVERGED at {} of {all} temperatures. At {}: {}.",
            failed.len(),
            temperature(first.beta),
            first.reason
        ),
    }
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
        Some((side, run)) => format!("The {side} run: {}", run_verdict(run)),
        None => "Chance does this once in 1,000 runs. If another --seed fails too, do not trust this device."
            .into(),
    };
    format!("FAILED: {failed} of {count} tests. {advice}")
}

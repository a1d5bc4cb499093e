//! The statistical tests of `check`. Each takes its errors from independent chains, so the
//! correlation of successive draws cannot raise a false alarm.

use crate::run::{Finished, Summary, Window};
use crate::stats::{Mean, hotelling_p_value};
use crate::{ExactOutcome, Outcome};
use nalgebra::{DMatrix, RowDVector};
use std::ops::Range;

/// Effective draws that a group of chains should expect in each pooled bin.
const DRAWS_PER_POOLED_BIN: f64 = 10.0;
/// Units per direction in which Hotelling's test looks.
const UNITS_PER_DIRECTION: usize = 3;
const MAX_TIMES_COMPARED: usize = 255;

/// One device's run at one temperature.
pub struct Side<'a> {
    outcome: &'a Outcome,
    summary: &'a Summary,
    window: &'a Window,
}

impl<'a> Side<'a> {
    pub fn new(finished: &'a Finished, result: usize) -> Self {
        Self {
            outcome: &finished.run.results[result],
            summary: &finished.summaries[result],
            window: &finished.windows[result],
        }
    }
}

/// Each test's name and p-value. A test that the draws cannot support is left out.
pub fn p_values(exact: &ExactOutcome, gpu: &Side, cpu: &Side) -> Vec<(String, f64)> {
    let mut tests = Vec::new();
    let mut add =
        |name: String, p_value: Option<f64>| tests.extend(p_value.filter(|p| !p.is_nan()).map(|p| (name, p)));

    for (index, name) in gpu.outcome.histograms.keys().enumerate() {
        let pools = pools(index, gpu, cpu);
        let [on_gpu, on_cpu] = [gpu, cpu].map(|run| pooled_shares(run, index, &pools));
        add(format!("histogram of {name}: GPU vs CPU"), hotelling_p_value(&(&on_gpu - &on_cpu)));
        if let Some(distribution) = exact.distributions.get(name) {
            let cells = distribution.cell_shares();
            let expected = RowDVector::from_iterator(
                pools.len(),
                pools.iter().map(|pool| cells[pool.clone()].iter().sum()),
            );
            for (device, mut shares) in [("GPU", on_gpu), ("CPU", on_cpu)] {
                shares.row_iter_mut().for_each(|mut row| row -= &expected);
                add(format!("histogram of {name}: {device} vs exact"), hotelling_p_value(&shares));
            }
        }
    }

    let edges =
        gpu.outcome.edges.iter().flat_map(|edges| (0..edges.mean.len()).map(|edge| (edges.name(edge), edge)));
    let edges = edges.map(|(name, edge)| (name, exact.edges.as_ref().map(|exact| exact.mean[edge])));
    let estimates = gpu
        .outcome
        .estimates
        .keys()
        .map(|name| (name.clone(), exact.estimates.get(name).map(|exact| exact.mean)));
    // A run that was cut short may lack an estimate, and is no pass anyway.
    let are_alike = gpu.outcome.estimates.len() == cpu.outcome.estimates.len();
    for ((name, exact), (on_gpu, on_cpu)) in
        estimates.chain(edges).zip(means(gpu).into_iter().zip(means(cpu))).filter(|_| are_alike)
    {
        add(format!("mean of {name}: GPU vs CPU"), Some(on_gpu.p_value(on_cpu)));
        for (device, mean) in [("GPU", on_gpu), ("CPU", on_cpu)] {
            // What cannot vary differs from the exact value only by that value's rounding.
            let p_value = |exact: f64| {
                mean.widened(1e-12 * exact.abs().max(mean.value.abs())).p_value(Mean::exact(exact))
            };
            add(format!("mean of {name}: {device} vs exact"), exact.map(p_value));
        }
    }

    for (device, run) in [("GPU", gpu), ("CPU", cpu)] {
        add(
            format!("independence of the chains: {device}"),
            run.window.trace.chains(0).and_then(independence),
        );
    }
    tests
}

/// Both devices and the exact answer have the same disorder, so only thermal noise parts them.
fn means(run: &Side) -> Vec<Mean> {
    run.summary
        .disorder
        .as_ref()
        .map_or_else(|| run.summary.means().collect(), |disorder| disorder.thermal.clone())
}

/// Runs of neighbouring cells, each with enough draws for its share to be nearly normal.
/// The last one is left out, because the shares sum to 1.
fn pools(histogram: usize, gpu: &Side, cpu: &Side) -> Vec<Range<usize>> {
    let groups = gpu.window.group_counts(histogram).count() as f64;
    let ess = gpu.summary.quantities[histogram].ess.min(cpu.summary.quantities[histogram].ess);
    let least_share = (DRAWS_PER_POOLED_BIN * groups / ess).max(UNITS_PER_DIRECTION as f64 / groups);
    let [on_gpu, on_cpu] = [gpu, cpu].map(|run| run.outcome.histograms[histogram].cell_shares());
    let (mut pools, mut start, mut share) = (Vec::new(), 0, 0.0);
    for (cell, (a, b)) in on_gpu.into_iter().zip(on_cpu).enumerate() {
        share += a.midpoint(b);
        if share >= least_share {
            pools.push(start..cell + 1);
            (start, share) = (cell + 1, 0.0);
        }
    }
    pools.pop();
    pools
}

/// Each group's share of draws in each pool.
fn pooled_shares(run: &Side, histogram: usize, pools: &[Range<usize>]) -> DMatrix<f64> {
    let groups: Vec<&[u64]> = run.window.group_counts(histogram).collect();
    let sum = |cells: &[u64]| cells.iter().sum::<u64>() as f64;
    DMatrix::from_fn(groups.len(), pools.len(), |group, pool| {
        sum(&groups[group][pools[pool].clone()]) / sum(groups[group])
    })
}

/// Chains that share random numbers move together, so their average moves too much from one
/// time to the next. Which chains they are does not matter, and nor does the true mean.
fn independence(chains: &[Vec<f64>]) -> Option<f64> {
    let intervals = chains[0].len() - 1;
    let changes = (chains.len() / UNITS_PER_DIRECTION).min(MAX_TIMES_COMPARED).min(intervals);
    let stride = intervals.checked_div(changes)?;
    hotelling_p_value(&DMatrix::from_fn(chains.len(), changes, |chain, time| {
        chains[chain][(time + 1) * stride] - chains[chain][time * stride]
    }))
}

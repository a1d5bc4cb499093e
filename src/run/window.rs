//! Everything measured at one temperature, over one stretch of a run.

use crate::chains::{Binning, Block, Observables, Plan};
use crate::stats::{Sums, Tallies, Trace};

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Window {
    pub sums: Sums,
    pub trace: Trace,
    #[serde(default)]
    pub tallies: Tallies,
    pub binnings: Vec<Binning>,
    /// By group, histogram, then cell.
    counts: Vec<u64>,
    cells: usize,
    pub accepted: u64,
    /// The steps per chain over which `accepted` was counted.
    pub counted_steps: u64,
}

impl Window {
    pub fn new(
        plan: &Plan,
        has_disorder: bool,
        observables: &Observables,
        binnings: Vec<Binning>,
        expected_draws: u64,
        block_draws: u64,
    ) -> Self {
        let cells = binnings.iter().map(Binning::cells).sum();
        Self {
            sums: Sums::new(
                plan.own.len(),
                Sums::capacity(plan.chains, has_disorder),
                observables.columns(),
                expected_draws,
                block_draws,
            ),
            trace: Trace::new(plan.own_among(plan.traced_chains), plan.traced_chains, observables.histograms),
            tallies: Tallies::default(),
            binnings,
            counts: vec![0; plan.groups * cells],
            cells,
            accepted: 0,
            counted_steps: 0,
        }
    }

    /// Takes a block, and hands back its kept draws.
    pub fn add(&mut self, draws: u64, steps: u64, block: Block) -> Vec<f64> {
        self.sums.add(draws, block.sums);
        self.trace.add(draws, &block.kept_draws);
        self.count(block.counts, block.accepted);
        self.counted_steps += steps;
        block.kept_draws
    }

    /// Adds the chains of the next shard.
    pub fn append(&mut self, next: Self) {
        self.sums.append(next.sums);
        self.trace.append(next.trace);
        self.tallies.append(next.tallies);
        self.count(next.counts, next.accepted);
    }

    fn count(&mut self, counts: Vec<u64>, accepted: u64) {
        self.counts.iter_mut().zip(counts).for_each(|(count, more)| *count += more);
        self.accepted += accepted;
    }

    /// Each group's cells of one histogram.
    pub fn group_counts(&self, histogram: usize) -> impl Iterator<Item = &[u64]> {
        let first: usize = self.binnings[..histogram].iter().map(Binning::cells).sum();
        self.counts.chunks(self.cells).map(move |group| &group[first..][..self.binnings[histogram].cells()])
    }

    pub fn total_counts(&self, histogram: usize) -> Vec<u64> {
        (0..self.binnings[histogram].cells())
            .map(|cell| self.group_counts(histogram).map(|group| group[cell]).sum())
            .collect()
    }
}

//! Everything measured over one stretch of a run.

use crate::chains::{Binning, Block, Observables, Plan};
use crate::stats::{Sums, Trace};

pub struct Window {
    pub sums: Sums,
    pub trace: Trace,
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
        observables: &Observables,
        binnings: Vec<Binning>,
        expected_draws: u64,
        block_draws: u64,
    ) -> Self {
        let cells = binnings.iter().map(Binning::cells).sum();
        Self {
            sums: Sums::new(plan.chains, observables.columns(), expected_draws, block_draws),
            trace: Trace::new(plan.kept_chains, observables.histograms),
            binnings,
            counts: vec![0; plan.groups * cells],
            cells,
            accepted: 0,
            counted_steps: 0,
        }
    }

    pub fn add(&mut self, draws: u64, steps: u64, block: Block) {
        self.sums.add(draws, block.sums);
        self.trace.add(draws, &block.kept_draws);
        self.counts.iter_mut().zip(block.counts).for_each(|(count, more)| *count += more);
        self.accepted += block.accepted;
        self.counted_steps += steps;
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

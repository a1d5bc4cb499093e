//! Sums, counts and keeps the draws of some consecutive chains.

use crate::chains::{Binning, Block, Counter, Plan};
use crate::simd::{LANES, Reals};
use fearless_simd::prelude::*;
use std::ops::Range;

pub struct Recorder {
    /// In the whole run.
    chains: Range<usize>,
    quantities: usize,
    draws: usize,
    /// By set of lanes and quantity: the sum, and the sum of squares.
    sums: Vec<[[f64; LANES]; 2]>,
    counter: Counter,
    kept_draws: Vec<f64>,
}

impl Recorder {
    /// For some of a plan's own chains. The first quantities have these histograms, in the units of their sums.
    pub fn new(plan: &Plan, own: Range<usize>, quantities: usize, binnings: &[Binning], draws: u64) -> Self {
        let kept = plan.kept_chains().clamp(own.start, own.end) - own.start;
        Self {
            chains: plan.own.start + own.start..plan.own.start + own.end,
            quantities,
            draws: draws as usize,
            sums: vec![[[0.0; LANES]; 2]; own.len().div_ceil(LANES) * quantities],
            counter: Counter::new(binnings, plan.groups),
            kept_draws: vec![0.0; kept * draws as usize * binnings.len()],
        }
    }

    pub fn chains(&self) -> Range<usize> {
        self.chains.clone()
    }

    /// Takes one quantity of one set of lanes.
    #[inline(always)]
    pub fn add<S: Simd>(&mut self, lanes: usize, draw: usize, quantity: usize, values: Reals<S>) {
        let [sums, squares] = &mut self.sums[lanes * self.quantities + quantity];
        *sums = (Reals::load_array(values.simd, *sums) + values).to_array();
        *squares = values.mul_add(values, Reals::load_array(values.simd, *squares)).to_array();
        let (histograms, first) = (self.counter.axes.len(), lanes * LANES);
        if quantity < histograms {
            let values = &values.as_slice()[..LANES.min(self.chains.len() - first)];
            self.counter.count(self.chains.start + first, quantity, values);
            let kept = self.kept_draws.get_mut(first * self.draws * histograms..).unwrap_or_default();
            for (kept, &value) in kept.chunks_mut(self.draws * histograms).zip(values) {
                kept[draw * histograms + quantity] = value;
            }
        }
    }

    /// The block of all chains, from their recorders in order.
    pub fn block(recorders: Vec<Self>, accepted: u64) -> Block {
        let mut block = Block {
            sums: Vec::new(),
            counts: vec![0; recorders[0].counter.counts.len()],
            kept_draws: Vec::new(),
            accepted,
        };
        for mut recorder in recorders {
            for chain in 0..recorder.chains.len() {
                let sums = &recorder.sums[chain / LANES * recorder.quantities..][..recorder.quantities];
                block.sums.extend(sums.as_flattened().iter().map(|lanes| lanes[chain % LANES]));
            }
            block.counts.iter_mut().zip(recorder.counter.counts).for_each(|(count, more)| *count += more);
            block.kept_draws.append(&mut recorder.kept_draws);
        }
        block
    }
}

//! Each chain's running sums, in a bounded number of consecutive segments.

use super::Units;
use serde::{Deserialize, Serialize};

/// Error bars come from the scatter of at least this many chains or, with fewer chains, batches.
pub const MIN_UNITS: usize = 32;

#[derive(Serialize, Deserialize)]
struct Segment {
    draws: u64,
    /// By chain, then column.
    sums: Vec<f64>,
}

/// When the segments are all full, neighbours merge and the length doubles, so memory stays fixed.
#[derive(Serialize, Deserialize)]
pub struct Sums {
    chains: usize,
    columns: usize,
    capacity: usize,
    segment_length: u64,
    segments: Vec<Segment>,
}

impl Sums {
    /// The segments that give a run of so many chains enough units. A disorder sample needs several by itself.
    pub fn capacity(all_chains: usize, has_disorder: bool) -> usize {
        (2 * MIN_UNITS.div_ceil(all_chains)).max(if has_disorder { 16 } else { 4 })
    }

    /// Sums whose segments come out equal after `expected_draws`, and start no longer than `longest_block`.
    pub fn new(
        chains: usize,
        capacity: usize,
        columns: usize,
        expected_draws: u64,
        longest_block: u64,
    ) -> Self {
        let mut segment_length = expected_draws.div_ceil(capacity as u64).max(1);
        while segment_length > longest_block {
            segment_length = segment_length.div_ceil(2);
        }
        Self { chains, columns, capacity, segment_length, segments: Vec::new() }
    }

    pub fn draws(&self) -> u64 {
        self.segments.iter().map(|segment| segment.draws).sum()
    }

    /// The most draws that the next block may hold.
    pub fn room(&self) -> u64 {
        self.segment_length - self.draws() % self.segment_length
    }

    pub fn add(&mut self, draws: u64, sums: Vec<f64>) {
        let block = Segment { draws, sums };
        match self.segments.last_mut() {
            Some(last) if last.draws < self.segment_length => last.absorb(&block),
            _ => {
                if self.segments.len() == self.capacity {
                    self.merge_neighbours();
                }
                self.segments.push(block);
            }
        }
    }

    /// Adds further chains, whose segments are cut alike.
    pub fn append(&mut self, next: Self) {
        self.chains += next.chains;
        self.segments
            .iter_mut()
            .zip(next.segments)
            .for_each(|(segment, more)| segment.sums.extend(more.sums));
    }

    fn merge_neighbours(&mut self) {
        let mut old = std::mem::take(&mut self.segments).into_iter();
        while let (Some(mut first), Some(second)) = (old.next(), old.next()) {
            first.absorb(&second);
            self.segments.push(first);
        }
        self.segment_length *= 2;
    }

    /// Whether the units are batches of chains rather than whole chains.
    pub fn is_batched(&self) -> bool {
        self.chains < MIN_UNITS
    }

    /// The independent units of the whole run.
    pub fn units(&self) -> Units {
        self.gather(&self.segments, self.is_batched(), 0..self.chains)
    }

    /// The units of even and of odd chains, which start in different ways.
    pub fn units_by_start(&self) -> [Units; 2] {
        [0, 1].map(|kind| self.gather(&self.segments, self.is_batched(), (kind..self.chains).step_by(2)))
    }

    /// The units of the first and of the second half of the run.
    pub fn units_by_half(&self) -> [Units; 2] {
        self.halves().map(|half| self.gather(half, self.is_batched(), 0..self.chains))
    }

    /// Each half of each chain.
    pub fn half_chains(&self) -> [Units; 2] {
        self.halves().map(|half| self.gather(half, false, 0..self.chains))
    }

    /// The batches of each sample of so many consecutive chains.
    pub fn samples(&self, chains: usize) -> Vec<Units> {
        (0..self.chains)
            .step_by(chains)
            .map(|first| self.gather(&self.segments, true, first..first + chains))
            .collect()
    }

    fn halves(&self) -> [&[Segment]; 2] {
        let nearest_middle = (self.draws() + self.segment_length) / (2 * self.segment_length);
        let (first, second) = self.segments.split_at(nearest_middle as usize);
        [first, second]
    }

    fn gather(
        &self,
        segments: &[Segment],
        batched: bool,
        chains: impl Iterator<Item = usize> + Clone,
    ) -> Units {
        let mut units = Units::new(self.columns);
        for batch in segments.chunks(if batched { 1 } else { self.capacity }) {
            for chain in chains.clone() {
                let columns = chain * self.columns..(chain + 1) * self.columns;
                units.push(batch.iter().map(|segment| (segment.draws, &segment.sums[columns.clone()])));
            }
        }
        units
    }
}

impl Segment {
    fn absorb(&mut self, other: &Self) {
        self.draws += other.draws;
        self.sums.iter_mut().zip(&other.sums).for_each(|(sum, more)| *sum += more);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_bounded_and_no_draw_is_lost() {
        for chains in [1, 5, 32] {
            let mut sums = Sums::new(chains, Sums::capacity(chains, false), 1, 100, 7);
            while sums.draws() < 100_000 {
                let draws = sums.room().min(7);
                sums.add(draws, vec![2.0 * draws as f64; chains]);
                assert!(sums.segments.len() <= sums.capacity);
            }
            assert!(sums.units().len() >= MIN_UNITS);
            assert_eq!(sums.units().draws(), (chains as u64 * sums.draws()) as f64);
            assert_eq!(sums.units().means(), [2.0]);
        }
    }
}

//! Means of very many bits, from counts by group of chains. Chain `c` is in group `c % GROUPS`.

use super::Mean;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::ops::Range;

pub const GROUPS: usize = 32;
const ROUND: u64 = 1 << 10;
/// Beside more chains than this, idle ones cost little more.
const MAX_PACED_CHAINS: usize = 8;

/// Counts by item and then group.
#[derive(Default, Serialize, Deserialize)]
pub struct Tallies {
    low: Vec<u32>,
    /// The upper halves, once any count has one.
    high: Vec<u32>,
}

/// How often a bit was set.
#[derive(Debug, Clone, Copy)]
pub struct Share {
    pub mean: f64,
    pub error: f64,
    /// The even chains' mean less the odd ones', and its error.
    gap: f32,
    gap_error: f32,
}

/// The draws in which idle chains move: the first so many of every [`ROUND`].
#[derive(Clone, Copy)]
pub struct Pace(u64);

/// Which chains were counted.
pub struct Census {
    /// By group. A chain that is k times as long as `draws` counts as k chains.
    chains: [f64; GROUPS],
    draws: f64,
    /// The groups of the run's own chains. Those of the others only tell how much chains scatter.
    used: usize,
}

impl Tallies {
    pub fn is_empty(&self) -> bool {
        self.low.is_empty()
    }

    pub fn add(&mut self, counts: Vec<u32>) {
        if self.low.is_empty() {
            self.low = counts;
            return;
        }
        for (index, more) in counts.into_iter().enumerate() {
            let carries;
            (self.low[index], carries) = self.low[index].overflowing_add(more);
            if carries {
                self.high.resize(self.low.len(), 0);
                self.high[index] += 1;
            }
        }
    }

    pub fn append(&mut self, next: Self) {
        self.high.resize(self.high.len().max(next.high.len()), 0);
        self.high.iter_mut().zip(next.high).for_each(|(high, more)| *high += more);
        self.add(next.low);
    }

    pub fn counts(&self, item: usize) -> [f64; GROUPS] {
        let mut counts = self.low.as_chunks::<GROUPS>().0[item].map(f64::from);
        for (count, &high) in counts.iter_mut().zip(self.high.get(item * GROUPS..).unwrap_or_default()) {
            *count += f64::from(high) * 2f64.powi(32);
        }
        counts
    }
}

impl Pace {
    pub const FULL: Self = Self(ROUND);

    /// Each idle chain is at least as long as a batch of the run's own, so the same test shows that it is long enough.
    pub fn beside(chains: usize) -> Self {
        if chains <= MAX_PACED_CHAINS { Self(ROUND * chains as u64 / GROUPS as u64) } else { Self::FULL }
    }

    /// Whether they move for the draw after so many, and for how many draws that holds.
    pub fn after(self, draws: u64) -> (bool, u64) {
        match draws % ROUND {
            _ if self.0 == ROUND => (true, u64::MAX),
            made if made < self.0 => (true, self.0 - made),
            made => (false, ROUND - made),
        }
    }

    fn idle_draws(self, draws: u64) -> u64 {
        draws / ROUND * self.0 + (draws % ROUND).min(self.0)
    }
}

impl Census {
    /// A run with fewer chains than groups counts the idle ones beside them, for its errors.
    pub fn counted(own: &Range<usize>, chains: usize) -> Range<usize> {
        own.start..if own.end == chains { chains.max(GROUPS) } else { own.end }
    }

    pub fn new(own: &Range<usize>, chains: usize, draws: u64, pace: Pace) -> Self {
        let (counted, idle_draws) = (Self::counted(own, chains), pace.idle_draws(draws));
        let before = |end: usize, group: usize| (end + GROUPS - 1 - group) / GROUPS;
        let length =
            |group| if group < chains && draws > idle_draws { draws as f64 / idle_draws as f64 } else { 1.0 };
        let of_group =
            |group| (before(counted.end, group) - before(counted.start, group)) as f64 * length(group);
        Self { chains: std::array::from_fn(of_group), draws: idle_draws as f64, used: chains.min(GROUPS) }
    }

    /// Those behind a mean.
    pub fn draws(&self) -> f64 {
        (self.draws * self.chains[..self.used].iter().sum::<f64>()).round()
    }

    pub fn degrees_of_freedom(&self) -> f64 {
        self.chains.iter().filter(|&&chains| chains > 0.0).count() as f64 - 1.0
    }

    pub fn shares(&self, items: usize, counts: impl Fn(usize) -> [f64; GROUPS] + Sync) -> Vec<Share> {
        let by_kind = |values: &[f64; GROUPS]| {
            values.as_chunks().0.iter().fold([0.0; 2], |sums, &[a, b]| [sums[0] + a, sums[1] + b])
        };
        let (kinds, freedom, draws) = (by_kind(&self.chains), self.degrees_of_freedom(), self.draws());
        let per_chain = self.chains.map(|chains| if chains > 0.0 { chains.recip() } else { 0.0 });
        let share = |item: usize| {
            let counts = counts(item);
            let totals = by_kind(&counts);
            // The variance of one chain's count, about the means of the even and the odd chains.
            let scatter = |means: [f64; 2], freedom: f64| {
                let square = |group: usize| {
                    (counts[group] - self.chains[group] * means[group % 2]).powi(2) * per_chain[group]
                };
                (0..GROUPS).map(square).sum::<f64>() / freedom
            };
            let [even, odd] = [totals[0] / kinds[0], totals[1] / kinds[1]];
            let pooled = (totals[0] + totals[1]) / (kinds[0] + kinds[1]);
            let gap_variance = scatter([even, odd], freedom - 1.0) * (kinds[0].recip() + kinds[1].recip());
            Share {
                mean: counts[..self.used].iter().sum::<f64>() / draws,
                error: (scatter([pooled; 2], freedom) / (draws * self.draws)).sqrt(),
                gap: ((even - odd) / self.draws) as f32,
                gap_error: (gap_variance.sqrt() / self.draws) as f32,
            }
        };
        (0..items).into_par_iter().with_min_len(1024).map(share).collect()
    }
}

impl Share {
    /// NaN for a bit that never changed.
    pub fn ess(&self) -> f64 {
        let variance = self.mean * (1.0 - self.mean);
        if variance > 0.0 { variance / self.error.powi(2) } else { f64::NAN }
    }

    /// What the even and the odd chains differ by, given the least error of the mean.
    pub fn gap(&self, floor: f64, degrees_of_freedom: f64) -> Mean {
        let gap = Mean {
            value: self.gap.into(),
            error: self.gap_error.into(),
            degrees_of_freedom: degrees_of_freedom - 1.0,
        };
        gap.widened(3.0 * floor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::assert_relative_eq;

    #[test]
    fn counts_carry_past_32_bits_and_errors_are_the_textbook_ones() {
        let (mut tallies, mut other) = (Tallies::default(), Tallies::default());
        let counts = || (0..GROUPS as u32).map(|group| (1 << 31) + (group << 20)).collect();
        (0..3).for_each(|_| [&mut tallies, &mut other].into_iter().for_each(|tallies| tallies.add(counts())));
        tallies.append(other);
        let share = Census::new(&(0..32), 32, 6 << 32, Pace::FULL).shares(1, |item| tallies.counts(item))[0];
        assert_relative_eq!(share.mean, 0.5 + 15.5 / 4096.0);
        assert_relative_eq!(share.error, (88.0f64 / 32.0).sqrt() / 4096.0, max_relative = 1e-12);

        let few = Census::new(&(0..2), 2, 6 << 32, Pace::FULL).shares(1, |item| tallies.counts(item))[0];
        assert_relative_eq!(few.mean, 0.5 + 0.5 / 4096.0);
        assert_relative_eq!(few.error, 4.0 * share.error, max_relative = 1e-12);
    }

    #[test]
    fn a_pace_counts_the_draws_in_which_idle_chains_moved() {
        for chains in 1..=GROUPS {
            let (pace, mut moved) = (Pace::beside(chains), 0);
            for draws in 0..3 * ROUND {
                assert_eq!(pace.idle_draws(draws), moved);
                assert!(moved * GROUPS as u64 >= draws * chains as u64);
                let (moves, holds) = pace.after(draws);
                assert_eq!(pace.after(draws + holds.min(ROUND) - 1).0, moves);
                moved += u64::from(moves);
            }
        }
    }
}

//! One round of decisions on the CPU. Twin of `exchange.wgsl`.

use super::{Exchange, FACTORS, FRACTION_BITS, Rung, Seat, factors};
use crate::rng;
use rand::Rng;
use std::sync::LazyLock;

/// min(1, 2^−cost) in units of 2⁻³², as a product over the bits of the cost.
fn threshold(rung: &Rung, changes: [i32; 2]) -> u32 {
    static TABLE: LazyLock<[u32; FACTORS]> = LazyLock::new(factors);
    let terms =
        rung.weights.into_iter().zip(changes).map(|(weight, change)| i64::from(weight) * i64::from(change));
    let (mut cost, mut threshold) = (terms.sum::<i64>().max(0), u32::MAX);
    while cost != 0 {
        let index = (cost.trailing_zeros() + FRACTION_BITS as u32).saturating_sub(rung.shift);
        threshold =
            ((u64::from(threshold) * u64::from(TABLE[(index as usize).min(FACTORS - 1)])) >> 32) as u32;
        cost &= cost - 1;
    }
    threshold
}

impl Exchange {
    /// Makes round number `round` in one group. `terms` are by sheet, pack and chain.
    pub fn run_group(&self, round: u64, words: &mut [u32], seats: &mut [Seat], terms: &[[i32; 2]]) {
        let sheets = &self.sheets;
        let sheet = |rung: usize, replica: usize| self.rungs[rung].slot as usize * sheets.replicas + replica;
        let (first, stride) = if self.mirror_total.is_some() { (0, 1) } else { (round as usize % 2, 2) };
        for replica in 0..sheets.replicas {
            for rung in (first..self.rungs.len() + 1 - stride).step_by(stride) {
                let pair = [sheet(rung, replica), sheet(rung + stride - 1, replica)];
                let decide = |pack| {
                    self.decide(rung, pair.map(|sheet| sheet * sheets.group_packs + pack), seats, terms)
                };
                let moving: Vec<u32> = (0..sheets.group_packs).map(decide).collect();
                self.apply(words, pair, &moving.repeat(sheets.line_words.div_ceil(moving.len())));
            }
        }
    }

    /// Returns the bits that move between two seats.
    fn decide(&self, rung: usize, [hot, cold]: [usize; 2], seats: &mut [Seat], terms: &[[i32; 2]]) -> u32 {
        let chains = self.sheets.pack_chains;
        let (mut rng, mut accepted, mut moving) = (rng::scalar(seats[hot].stream), 0, 0);
        for chain in 0..chains {
            let (own, other) = (terms[hot * chains + chain], terms[cold * chains + chain]);
            let threshold = match self.mirror_total {
                // Halved, or a weak field would mirror every state in every round.
                Some(total) => threshold(&self.rungs[rung], [0, total as i32 - 2 * own[1]]) / 2,
                None => threshold(&self.rungs[rung], [0, 1].map(|term| own[term].wrapping_sub(other[term]))),
            };
            if rng.next_u32() < threshold {
                accepted |= 1 << chain;
                moving |= self.sheets.first_chain << chain;
            }
        }
        let own_chains = seats[hot].own_chains;
        let [mut up, mut down] = [seats[hot].journeys, seats[cold].journeys];
        for (up, down) in up.iter_mut().zip(&mut down) {
            let differing = (*up ^ *down) & accepted;
            (*up, *down) = (*up ^ differing, *down ^ differing);
        }
        if rung == 0 {
            seats[hot].round_trips += (up[1] & own_chains).count_ones();
            up = [u32::MAX, 0];
        }
        if rung + 2 == self.rungs.len() {
            down = [0, down[0] | down[1]];
        }
        seats[cold].journeys = down;
        let seat = &mut seats[hot];
        (seat.stream, seat.journeys) = (rng::saved(&rng), up);
        seat.accepted += (accepted & own_chains).count_ones();
        seat.rounds += 1;
        moving
    }

    fn apply(&self, words: &mut [u32], pair: [usize; 2], moving: &[u32]) {
        let (line, [hot, cold]) = (
            self.sheets.line_words,
            pair.map(|sheet| sheet * self.sheets.sheet_words..(sheet + 1) * self.sheets.sheet_words),
        );
        let Ok([hot, cold]) = words.get_disjoint_mut([hot.clone(), cold]) else {
            return words[hot]
                .chunks_mut(line)
                .for_each(|line| line.iter_mut().zip(moving).for_each(|(word, moving)| *word ^= moving));
        };
        for (hot, cold) in hot.chunks_mut(line).zip(cold.chunks_mut(line)) {
            for ((hot, cold), moving) in hot.iter_mut().zip(cold).zip(moving) {
                let differing = (*hot ^ *cold) & moving;
                (*hot, *cold) = (*hot ^ differing, *cold ^ differing);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thresholds_are_the_metropolis_probabilities() {
        for weights in [[0.0, 0.0], [1e-12, 0.0], [3e-4, -1e-5], [0.3, 0.11], [-2.0, 7.0], [4e4, 1.0]] {
            for changes in [[0, 0], [1, 0], [-1, 3], [12, -9], [70_001, 5], [-5000, 1 << 20], [1 << 30, 0]] {
                let terms = [0, 1].map(|term| weights[term] * f64::from(changes[term]));
                let found = f64::from(threshold(&Rung::new(0, weights), changes)) / 2f64.powi(32);
                // The weights are rounded to 2⁻²⁹ of the larger one, and each factor to 2⁻³².
                let rounding = weights[0].abs().max(weights[1].abs())
                    * f64::from(changes[0].abs() + changes[1].abs())
                    * 4e-9;
                let expected = (-terms[0] - terms[1]).exp().min(1.0);
                assert!(
                    (found - expected).abs() <= expected * rounding + 2e-8,
                    "{weights:?} {changes:?}: {found}"
                );
            }
        }
    }
}

//! Evenly spaced draws of some chains, thinned as the run grows so that memory stays fixed.

/// Points kept per quantity over all chains, and the least that each chain may keep.
const POINTS: usize = 1 << 15;
const POINTS_PER_CHAIN: usize = 512;
/// Past this many quantities each keeps fewer, down to a quarter.
const MANY_QUANTITIES: usize = 128;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Trace {
    capacity: usize,
    stride: u64,
    seen: u64,
    /// By quantity, then chain, then draw.
    series: Vec<Vec<Vec<f64>>>,
}

impl Trace {
    /// A trace of `chains` out of `all_chains`, thinned as that of all would be.
    pub fn new(chains: usize, all_chains: usize, quantities: usize) -> Self {
        let capacity = (POINTS / all_chains.next_power_of_two()).max(POINTS_PER_CHAIN)
            / quantities.div_ceil(MANY_QUANTITIES).clamp(1, 4);
        Self { capacity, stride: 1, seen: 0, series: vec![vec![Vec::new(); chains]; quantities] }
    }

    /// Takes a block's values, ordered by chain, draw and quantity.
    pub fn add(&mut self, draws: u64, values: &[f64]) {
        while (self.seen + draws).div_ceil(self.stride) > self.capacity as u64 {
            for chain in self.series.iter_mut().flatten() {
                *chain = chain.iter().copied().step_by(2).collect();
            }
            self.stride *= 2;
        }
        let skipped = (self.seen.next_multiple_of(self.stride) - self.seen) as usize;
        let quantities = self.series.len();
        for (quantity, chains) in self.series.iter_mut().enumerate() {
            for (chain, block) in chains.iter_mut().zip(values.chunks(draws as usize * quantities)) {
                chain.extend(
                    block
                        .chunks(quantities)
                        .skip(skipped)
                        .step_by(self.stride as usize)
                        .map(|draw| draw[quantity]),
                );
            }
        }
        self.seen += draws;
    }

    pub fn append(&mut self, next: Self) {
        self.series.iter_mut().zip(next.series).for_each(|(chains, more)| chains.extend(more));
    }

    /// The draws from one point to the next.
    pub fn stride(&self) -> u64 {
        self.stride
    }

    /// The values under which these shares of a quantity's points lie, interpolated as R and NumPy do by default.
    pub fn quantiles<const N: usize>(&self, quantity: usize, shares: [f64; N]) -> Option<[f64; N]> {
        let mut points = self.chains(quantity)?.concat();
        let last = points.len().checked_sub(1)?;
        Some(shares.map(|share| {
            let place = share * last as f64;
            let (_, &mut below, above) = points.select_nth_unstable_by(place as usize, f64::total_cmp);
            below + place.fract() * (above.iter().copied().reduce(f64::min).unwrap_or(below) - below)
        }))
    }

    /// Each kept chain's draws of a quantity, if it is traced.
    pub fn chains(&self, quantity: usize) -> Option<&[Vec<f64>]> {
        self.series.get(quantity).map(Vec::as_slice).filter(|chains| !chains.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_bounded_and_evenly_spaced() {
        let mut trace = Trace::new(64, 64, 1);
        for block in 0..100 {
            let values: Vec<f64> = (0..64 * 77).map(|index| f64::from(77 * block + index % 77)).collect();
            trace.add(77, &values);
        }
        let expected: Vec<f64> = (0..7700).step_by(16).map(f64::from).collect();
        assert_eq!(trace.chains(0).unwrap()[63], expected);
    }
}

//! Histogram edges.

use super::Quantity;

/// Equal bins. A histogram has two more cells: the first counts draws below, the last draws above.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Binning {
    pub low: f64,
    pub width: f64,
    pub bins: usize,
}

impl Binning {
    /// Bins over a range. For a discrete quantity each holds the same number of whole levels,
    /// so there may be fewer than asked for.
    pub fn over(quantity: &Quantity, (from, to): (f64, f64), bins: usize) -> Self {
        let Some(levels) = quantity.levels else {
            return Self { low: from, width: (to - from) / bins as f64, bins };
        };
        let level = |value: f64| ((value - levels.lowest) / levels.spacing).round();
        let count = level(to) - level(from) + 1.0;
        let per_bin = (count / bins as f64).ceil();
        Self {
            low: levels.lowest + (level(from) - 0.5) * levels.spacing,
            width: per_bin * levels.spacing,
            bins: (count / per_bin).ceil() as usize,
        }
    }

    /// Bins over five standard deviations each way, as far as the quantity can go.
    pub fn around(quantity: &Quantity, mean: f64, sd: f64, bins: usize) -> Self {
        let range = match quantity.levels {
            None => (mean - 5.0 * sd, mean + 5.0 * sd),
            Some(levels) => {
                let reach = (5.0 * sd).max(8.0 * levels.spacing);
                ((mean - reach).max(levels.lowest), (mean + reach).min(levels.highest))
            }
        };
        Self::over(quantity, range, bins)
    }

    /// The same bins for (value − offset) / scale.
    pub fn rescaled(self, offset: f64, scale: f64) -> Self {
        Self { low: (self.low - offset) / scale, width: self.width / scale, ..self }
    }

    pub fn cells(&self) -> usize {
        self.bins + 2
    }

    pub fn edges(&self) -> Vec<f64> {
        (0..=self.bins).map(|edge| self.low + edge as f64 * self.width).collect()
    }
}

/// Counts draws into the histograms of each group of chains, laid out as [`super::Block::counts`].
#[derive(Clone)]
pub struct Counter {
    pub axes: Vec<Axis>,
    cells: usize,
    groups: usize,
    pub counts: Vec<u64>,
}

/// A value's cell is value · per_unit + shift, rounded down and clamped to `0..=last`.
#[derive(Clone, Copy)]
pub struct Axis {
    pub per_unit: f64,
    pub shift: f64,
    pub last: usize,
    pub first_cell: usize,
}

impl Counter {
    pub fn new(binnings: &[Binning], groups: usize) -> Self {
        let mut cells = 0;
        let axis = |binning: &Binning| {
            let (per_unit, shift) = (1.0 / binning.width, 1.0 - binning.low / binning.width);
            cells += binning.cells();
            Axis { per_unit, shift, last: binning.bins + 1, first_cell: cells - binning.cells() }
        };
        let axes = binnings.iter().map(axis).collect();
        Self { axes, cells, groups, counts: vec![0; groups * cells] }
    }

    /// Counts one value from each of some consecutive chains.
    #[inline(always)]
    pub fn count(&mut self, first_chain: usize, histogram: usize, values: &[f64]) {
        let axis = self.axes[histogram];
        for (chain, value) in (first_chain..).zip(values) {
            let cell = ((value * axis.per_unit + axis.shift) as u32 as usize).min(axis.last);
            self.counts[(chain & (self.groups - 1)) * self.cells + axis.first_cell + cell] += 1;
        }
    }

    pub fn merged(mut self, other: Self) -> Self {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chains::Levels;

    #[test]
    fn every_bin_holds_equally_many_levels_and_outliers_are_counted() {
        let levels = Some(Levels { lowest: -2.0, highest: 2.0, spacing: 0.04 });
        let quantity =
            Quantity { name: String::new(), offset: 0.0, scale: 1.0, quantum: 0.0, levels, range: None };
        let binning = Binning::over(&quantity, (-1.0, 0.16), 12);
        let mut counter = Counter::new(&[binning], 1);
        (0..=100).for_each(|level| counter.count(0, 0, &[-2.0 + 0.04 * f64::from(level)]));
        assert_eq!(counter.counts, [25, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 46]);
    }
}

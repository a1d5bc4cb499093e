//! Estimates and diagnostics of a model's units and edges.

use crate::chains::Moments;
use crate::stats::{Census, Mean, Share, Tallies};

/// Their shares, with what turns them into the user's terms.
pub struct Counted {
    pub moments: Moments,
    shares: Vec<Share>,
    draws: f64,
    degrees_of_freedom: f64,
    /// The least error of a share, for events that the run may have missed.
    pub floor: f64,
    /// What the rounding of the weights may have changed a mean by, in its standard deviations.
    rounding: f64,
}

impl Counted {
    pub fn new(moments: &Moments, tallies: &Tallies, census: &Census, rounding: f64) -> Self {
        let (shares, degrees_of_freedom) = (moments.shares(tallies, census), census.degrees_of_freedom());
        Self {
            moments: moments.clone(),
            shares,
            draws: census.draws(),
            degrees_of_freedom,
            floor: 0.0,
            rounding,
        }
    }

    pub fn len(&self) -> usize {
        self.shares.len()
    }

    pub fn mean(&self, item: usize) -> Mean {
        let ([offset, scale], share) = (self.moments.offset_and_scale(item), self.shares[item]);
        let error = share.error.hypot(self.floor) * scale.abs();
        let error =
            if self.moments.is_fixed(item) { 0.0 } else { error.hypot(self.rounding * self.sd(item)) };
        Mean { value: offset + scale * share.mean, error, degrees_of_freedom: self.degrees_of_freedom }
    }

    pub fn sd(&self, item: usize) -> f64 {
        let share = self.shares[item].mean;
        self.moments.offset_and_scale(item)[1].abs() * (share * (1.0 - share)).sqrt()
    }

    pub fn ess(&self, item: usize) -> f64 {
        self.shares[item].ess().clamp(0.0, self.draws * self.draws.log10().max(1.0))
    }

    /// The item with the fewest effective draws, and those.
    pub fn slowest(&self) -> Option<(usize, f64)> {
        let varying = (0..self.len()).map(|item| (item, self.ess(item))).filter(|(_, ess)| !ess.is_nan());
        varying.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The item in which the kinds of start differ most, and the chance of that among so many.
    pub fn least_agreement(&self) -> Option<(usize, f64)> {
        let gaps = self.shares.iter().map(|share| share.gap(self.floor, self.degrees_of_freedom)).enumerate();
        let size = |gap: &Mean| (gap.value / gap.error).abs();
        let (item, gap) =
            gaps.filter(|(_, gap)| !size(gap).is_nan()).max_by(|a, b| size(&a.1).total_cmp(&size(&b.1)))?;
        Some((item, gap.p_value(Mean::exact(0.0)) * self.len() as f64))
    }
}

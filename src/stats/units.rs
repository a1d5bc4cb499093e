//! Means and their errors from the scatter of independent units.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The sums of some columns over each of several independent stretches of draws.
pub struct Units {
    columns: usize,
    draws: Vec<f64>,
    sums: Vec<f64>,
    total_draws: f64,
    totals: Vec<f64>,
}

/// An estimate with its standard error, which is NaN where there are too few units for one.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Mean {
    pub value: f64,
    pub error: f64,
    pub degrees_of_freedom: f64,
}

impl Units {
    pub fn new(columns: usize) -> Self {
        Self { columns, draws: Vec::new(), sums: Vec::new(), total_draws: 0.0, totals: vec![0.0; columns] }
    }

    /// Adds one unit, given as the draws and sums of its parts.
    pub fn push<'a>(&mut self, parts: impl IntoIterator<Item = (u64, &'a [f64])>) {
        let start = self.sums.len();
        self.sums.resize(start + self.columns, 0.0);
        let unit = &mut self.sums[start..];
        let mut draws = 0.0;
        for (part_draws, sums) in parts {
            draws += part_draws as f64;
            unit.iter_mut().zip(sums).for_each(|(sum, more)| *sum += more);
        }
        self.totals.iter_mut().zip(unit).for_each(|(total, sum)| *total += *sum);
        self.total_draws += draws;
        self.draws.push(draws);
    }

    pub fn len(&self) -> usize {
        self.draws.len()
    }

    pub fn draws(&self) -> f64 {
        self.total_draws
    }

    /// Each unit's draws and sums.
    pub fn iter(&self) -> impl Iterator<Item = (f64, &[f64])> + Clone {
        self.draws.iter().copied().zip(self.sums.chunks_exact(self.columns))
    }

    pub fn means(&self) -> Vec<f64> {
        self.totals.iter().map(|total| total / self.total_draws).collect()
    }

    pub fn mean(&self, column: usize) -> Mean {
        let value = self.totals[column] / self.total_draws;
        self.with_scatter(
            value,
            self.iter().map(|(draws, sums)| (sums[column] - draws * value) / self.total_draws),
        )
    }

    /// A function of the pooled means, with its error from leaving out each unit in turn.
    pub fn jackknife(&self, function: impl Fn(&[f64]) -> f64) -> Mean {
        let mut means = self.means();
        let value = function(&means);
        let influences = self.iter().map(|(draws, sums)| {
            let rest = self.total_draws - draws;
            for ((mean, total), sum) in means.iter_mut().zip(&self.totals).zip(sums) {
                *mean = (total - sum) / rest;
            }
            (function(&means) - value) * rest / self.total_draws
        });
        self.with_scatter(value, influences)
    }

    fn with_scatter(&self, value: f64, influences: impl Iterator<Item = f64>) -> Mean {
        let count = self.len() as f64;
        let squares: f64 = influences.map(|influence| influence * influence).sum();
        let error = if self.len() < 2 { f64::NAN } else { (squares * count / (count - 1.0)).sqrt() };
        Mean { value, error, degrees_of_freedom: count - 1.0 }
    }
}

impl Mean {
    pub fn exact(value: f64) -> Self {
        Self { value, error: 0.0, degrees_of_freedom: f64::INFINITY }
    }

    /// Adds an independent error in quadrature.
    pub fn widened(self, extra: f64) -> Self {
        Self { error: self.error.hypot(extra), ..self }
    }

    /// The two-sided p-value of Welch's test that two independent estimates have one expectation.
    pub fn p_value(self, other: Self) -> f64 {
        if self.value == other.value {
            return 1.0;
        }
        let error = self.error.hypot(other.error);
        if error == 0.0 {
            return 0.0;
        }
        let share = |mean: Self| (mean.error / error).powi(4) / mean.degrees_of_freedom;
        let t = (self.value - other.value).abs() / error;
        match StudentsT::new(0.0, 1.0, 1.0 / (share(self) + share(other))) {
            Ok(student) if !t.is_nan() => 2.0 * student.sf(t),
            _ => f64::NAN,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::assert_relative_eq;

    fn singles(values: &[f64]) -> Units {
        let mut units = Units::new(1);
        values.chunks(1).for_each(|value| units.push([(1, value)]));
        units
    }

    #[test]
    fn error_of_a_mean_is_the_textbook_one() {
        let mean = singles(&[1.0, 2.0, 3.0, 6.0]).mean(0);
        assert_eq!(mean.value, 3.0);
        assert_relative_eq!(mean.error, (14.0f64 / 3.0 / 4.0).sqrt());
    }

    #[test]
    fn jackknife_of_a_mean_is_its_error_for_unequal_units_too() {
        let mut units = singles(&[1.0, 2.0, 7.0]);
        units.push([(5, &[4.0][..])]);
        assert_relative_eq!(
            units.jackknife(|means| means[0]).error,
            units.mean(0).error,
            max_relative = 1e-14
        );
    }

    #[test]
    fn p_values_match_scipy() {
        let (a, b) = (singles(&[1.0, 2.0, 3.0, 6.0]).mean(0), singles(&[7.0, 9.0, 8.5]).mean(0));
        assert_relative_eq!(a.p_value(b), 0.0108622922409, max_relative = 1e-9);
        assert_relative_eq!(a.p_value(Mean::exact(0.0)), 0.0691368692644, max_relative = 1e-9);
    }
}

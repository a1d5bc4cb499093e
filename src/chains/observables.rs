//! What a model measures.

use super::{Binning, Labels, Moments};

/// A quantity measured at every draw. Chains sum y = (value − offset) / scale and y².
pub struct Quantity {
    pub name: String,
    pub offset: f64,
    pub scale: f64,
    /// How far one rare event moves a draw. A run may have missed a few such events, and its
    /// error bar allows for them. Zero for a quantity that varies at every accepted step.
    pub quantum: f64,
    pub levels: Option<Levels>,
    /// The histogram's range, where the model knows a good one before sampling.
    pub range: Option<(f64, f64)>,
}

/// The evenly spaced values of a discrete quantity.
#[derive(Debug, Clone, Copy)]
pub struct Levels {
    pub lowest: f64,
    pub highest: f64,
    pub spacing: f64,
}

/// A function of the means of all columns.
pub type Formula = Box<dyn Fn(&[f64]) -> f64 + Send + Sync>;

/// A quantity such as the specific heat, which only a whole run has.
pub struct Derived {
    pub name: &'static str,
    pub formula: Formula,
    /// As [`Quantity::quantum`], given the means.
    pub quantum: Formula,
    /// The formula gives the square, which noise can make negative.
    pub is_squared: bool,
}

/// Quantity `i` has columns `2i` and `2i + 1`. The extra columns follow them.
#[derive(Default)]
pub struct Observables {
    pub quantities: Vec<Quantity>,
    /// The first this many quantities have histograms and traces.
    pub histograms: usize,
    pub extra_columns: usize,
    pub derived: Vec<Derived>,
    /// With disorder: columns whose mean is 0 in every sample that has equilibrated. Each is followed by its square.
    pub balanced_columns: Vec<usize>,
    /// What a state is stored as, for a model of spins.
    pub state: Option<StateShape>,
    pub moments: Option<Moments>,
    pub has_log_z: bool,
    pub has_quantiles: bool,
    pub rounding: Rounding,
}

/// What the kernels' rounding of a model's parameters may have changed. The error bars allow for it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Rounding {
    pub log_probability: f64,
    /// A draw of a quantity.
    pub value: f64,
}

#[derive(Debug, Clone)]
pub struct StateShape {
    pub shape: Vec<usize>,
    /// The spins are f32, and otherwise i8.
    pub is_real: bool,
    /// Those of a graph's units.
    pub labels: Option<Labels>,
}

impl Observables {
    pub fn columns(&self) -> usize {
        2 * self.quantities.len() + self.extra_columns
    }

    /// Edges for draws whose histograms nobody reads.
    pub fn no_binnings(&self) -> Vec<Binning> {
        vec![Binning { low: 0.0, width: 1.0, bins: 1 }; self.histograms]
    }

    pub fn with_histograms(&self) -> &[Quantity] {
        &self.quantities[..self.histograms]
    }
}

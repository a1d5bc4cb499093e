//! What a pilot has learnt about a posterior. Matrices are lower triangular, and stored by columns.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    /// A position z stands for the parameters `centre + frame · z`.
    pub centre: Vec<f64>,
    pub frame: Vec<f64>,
    /// The Student-t mixture from which jumps are drawn.
    pub components: Vec<FittedComponent>,
    pub freedom: u32,
    /// The steps from one random-walk step to the next.
    pub period: u64,
    /// The typical logarithm of the posterior over that mixture.
    pub reference: f64,
    /// Some draws of the parameters.
    pub typical: Vec<Vec<f64>>,
    /// One per quantity.
    pub spreads: Vec<Spread>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FittedComponent {
    pub weight: f64,
    pub mean: Vec<f64>,
    pub factor: Vec<f64>,
}

/// Where a quantity's draws lie.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

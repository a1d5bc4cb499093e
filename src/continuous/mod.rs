//! Metropolis-Hastings for densities of real numbers: a random walk, in turn with jumps to points of a mixture.
//!
//! Positions are whitened, so that one step size serves all directions and f32 holds them.

pub mod cpu;
pub mod gpu;
mod recorder;
pub mod snapshot;
mod walker;

pub use recorder::Recorder;
pub use walker::{Walker, log_term, product};

use nalgebra::{DMatrix, DVector};

/// How the chains move. All matrices are lower triangular.
#[derive(Debug, Clone)]
pub struct Walk {
    pub dimensions: usize,
    /// Turns a position into the model's own coordinates.
    pub unwhiten: DMatrix<f64>,
    /// The components from which jumps are drawn.
    pub terms: Vec<Term>,
    /// They are Student's t with this even number of degrees of freedom, or else Gaussian.
    pub freedom: Option<u32>,
    /// The half-width of a random-walk step.
    pub step: f64,
    /// Every step whose number this divides is a random walk, and the others are jumps.
    pub period: u64,
    /// Every step is a jump that is accepted.
    pub is_direct: bool,
}

/// One component.
#[derive(Debug, Clone)]
pub struct Term {
    pub weight: f64,
    /// With r = |whiten · (position − mean)|², log₂ of its share of the density is log_scale − r or,
    /// for Student's t, log_scale − (freedom + dimensions) / 2 · log₂(1 + r).
    pub log_scale: f64,
    /// Jumps pick a component in proportion to weight × boost, so that light ones can be tried more often.
    pub boost: f64,
    pub mean: DVector<f64>,
    /// Turns standard variates into offsets from the mean.
    pub colour: DMatrix<f64>,
    pub whiten: DMatrix<f64>,
}

impl Walk {
    /// A draw of 31 bits picks the last component whose threshold it reaches.
    fn thresholds(&self) -> Vec<u32> {
        let share = |term: &Term| if self.is_direct { term.weight } else { term.weight * term.boost };
        let total: f64 = self.terms.iter().map(share).sum();
        let mut before = 0.0;
        let threshold = |term| {
            let threshold = (before / total * (1u32 << 31) as f64).round() as u32;
            before += share(term);
            threshold
        };
        self.terms.iter().map(threshold).collect()
    }

    /// A uniform step of this half-width has the sd 2.38/√d, which is best for a Gaussian.
    pub fn first_step(dimensions: usize) -> f64 {
        2.38 * (3.0 / dimensions as f64).sqrt()
    }

    /// The step after a round of tuning, nearer to a Gaussian's best acceptance: 0.44 in one dimension, and 0.234 in many.
    pub fn tuned_step(&self, acceptance: f64, round: u32) -> f64 {
        let target = 0.234 + 0.206 / self.dimensions as f64;
        self.step * (3.0 * (acceptance - target) / (1.0 + f64::from(round) / 4.0)).exp()
    }
}

//! The integers that the kernels measure. Their sums are the same in any order.
//!
//! | Spins | One draw of one replica |
//! |---|---|
//! | Ising | A *survey*: opposed bonds, up spins, and the cosine and sine parts of the longest wave along x |
//! | Ising, staggered | The same, then a survey of the staggered spins |
//! | ±J | Unsatisfied bonds in a survey's place; for the first replica, then a survey of where the two differ |
//! | Potts | Unequal bonds, then the spins of each value |
//! | XY | In fixed point: Σ (1 − cos) over bonds, Σ cos and Σ sin over spins, and the same over bonds along x |

use super::geometry::Grid;
use super::layout::Layout;
use super::{SpinModel, Spins};
use std::f64::consts::TAU;

pub const SURVEY: usize = 4;
const WAVE_BITS: u32 = 15;

#[derive(Debug, Clone, Copy)]
pub struct Format {
    pub words: usize,
    /// Whether a sum can pass 32 bits.
    pub is_wide: bool,
    /// For bits, those rounded off each strip's share of a wave. For XY, those after the point.
    pub shift: u32,
    /// What one count of a wave, or of an XY sum, stands for.
    pub unit: f64,
    /// The energy is a constant, plus these times the first two words.
    pub energy_weights: [f64; 2],
}

impl Format {
    pub fn new(model: &SpinModel) -> Self {
        let (site_bits, coupling) = (model.grid.sites().next_power_of_two().ilog2(), model.coupling());
        match model.spins {
            Spins::Potts { q, .. } => Self {
                words: 1 + q as usize,
                is_wide: false,
                shift: 0,
                unit: 1.0,
                energy_weights: [coupling, 0.0],
            },
            Spins::Xy { .. } => {
                let shift = (28 - site_bits).clamp(13, 20);
                let unit = 0.5f64.powi(shift as i32);
                Self {
                    words: 5,
                    is_wide: site_bits > 15,
                    shift,
                    unit,
                    energy_weights: [coupling * unit, 0.0],
                }
            }
            _ => {
                let shift = (site_bits.min(24) + WAVE_BITS).saturating_sub(31);
                Self {
                    words: if model.is_staggered() || model.samples().is_some() {
                        2 * SURVEY
                    } else {
                        SURVEY
                    },
                    is_wide: site_bits > 24,
                    shift,
                    // A spin is 2 × its bit − 1.
                    unit: 2f64.powi(1 + shift as i32 - WAVE_BITS as i32),
                    energy_weights: [2.0 * coupling, -2.0 * model.field()],
                }
            }
        }
    }
}

/// The longest wave in fixed point: per column, the cosine and sine at its even x and at its odd x.
pub fn waves(grid: &Grid) -> Vec<[i32; 4]> {
    // Each rounding is carried to the next site, so that a uniform state has no wave.
    let mut carried = [0.0; 2];
    let mut at = |x: usize| {
        let (sin, cos) = (TAU * grid.turns(x)).sin_cos();
        let size = f64::from(u32::from(x < grid.sides[0] && grid.sides[0] > grid.basis()) << WAVE_BITS);
        let wanted = [cos * size + carried[0], sin * size + carried[1]];
        carried = wanted.map(|part| part - part.round());
        wanted.map(|part| part.round() as i32)
    };
    (0..grid.sides[0].div_ceil(2))
        .map(|column| bytemuck::cast([at(2 * column), at(2 * column + 1)]))
        .collect()
}

/// The bits that a strip's count of opposed bonds takes.
pub fn counter_planes(layout: &Layout) -> usize {
    (layout.grid.neighbours * layout.strip_rows).max(4).ilog2() as usize + 1
}

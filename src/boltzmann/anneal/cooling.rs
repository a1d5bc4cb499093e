//! The β of each sweep of an anneal.

use crate::Result;
use crate::boltzmann::Boltzmann;
use crate::error::require;

/// A glass freezes near β = 1 / its typical field, and little moves past this many times that.
const COLD: f64 = 8.0;
/// The share of a default anneal that follows, in which the weakest terms settle.
const TAIL: f64 = 0.05;

/// How an anneal cools.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Cooling {
    /// Slowly through the range that the weights suggest, and then quickly until nothing moves.
    #[default]
    Auto,
    /// By even ratios, from one β to another. With none, the range is that of [`Self::Auto`].
    Geometric(Option<(f64, f64)>),
    /// In even steps.
    Linear(Option<(f64, f64)>),
    /// These βs, each for an equal share of the sweeps.
    Custom(Vec<f64>),
}

impl Cooling {
    /// By even ratios, or in even steps if an end is 0.
    pub fn between(ends: Option<(f64, f64)>) -> Self {
        match ends {
            None => Self::Auto,
            Some((from, to)) if from.min(to) == 0.0 => Self::Linear(ends),
            Some(_) => Self::Geometric(ends),
        }
    }
}

/// A cooling, with the model's own βs.
pub struct Schedule<'a> {
    cooling: &'a Cooling,
    hot: f64,
    cold: f64,
    frozen: f64,
}

impl<'a> Schedule<'a> {
    pub fn new(model: &Boltzmann, cooling: &'a Cooling) -> Result<Self> {
        let given = match cooling {
            Cooling::Geometric(Some((from, to))) | Cooling::Linear(Some((from, to))) => &[*from, *to][..],
            Cooling::Custom(betas) => betas,
            _ => &[1.0],
        };
        require!(!given.is_empty(), "the schedule has no beta");
        require!(given.iter().all(|beta| *beta >= 0.0), "every beta must be a number from 0 up");
        if let Cooling::Geometric(Some((from, to))) = cooling {
            require!(
                from.min(*to) > 0.0 && from.max(*to).is_finite(),
                "a geometric schedule needs positive, finite betas"
            );
        }
        if let Cooling::Linear(Some((from, to))) = cooling {
            require!(from.max(*to).is_finite(), "a linear schedule needs finite betas");
        }
        let fields = model.typical_fields();
        let quantile =
            |share: f64| fields.get((share * fields.len() as f64) as usize).copied().unwrap_or(1.0);
        let (hot, cold, couplings) = (quantile(0.9).recip(), COLD / quantile(0.25), &model.prepared().1);
        // Here a flip that costs one level is rare in the whole model. Real weights have no level worth the wait.
        let level = couplings.level_spacing() as f64 * couplings.quantum;
        let frozen = ((100.0 * fields.len().max(1) as f64).ln() / level).clamp(cold, 100.0 * cold);
        Ok(Self { cooling, hot, cold, frozen })
    }

    /// Whether an anneal ends with sweeps that take only the ways down.
    pub fn quenches(&self) -> bool {
        !matches!(self.cooling, Cooling::Custom(_) | Cooling::Geometric(Some(_)) | Cooling::Linear(Some(_)))
    }

    pub fn beta(&self, sweep: u64, sweeps: u64) -> f64 {
        let share = if sweeps > 1 { sweep as f64 / (sweeps - 1) as f64 } else { 1.0 };
        let geometric = |(from, to): (f64, f64), share: f64| from * (to / from).powf(share);
        match self.cooling {
            Cooling::Auto if share < 1.0 - TAIL => geometric((self.hot, self.cold), share / (1.0 - TAIL)),
            Cooling::Auto => geometric((self.frozen, self.cold), (1.0 - share) / TAIL),
            Cooling::Geometric(range) => geometric(range.unwrap_or((self.hot, self.cold)), share),
            Cooling::Linear(range) => {
                let (from, to) = range.unwrap_or((self.hot, self.cold));
                from + (to - from) * share
            }
            Cooling::Custom(betas) => {
                betas[(u128::from(sweep) * betas.len() as u128 / u128::from(sweeps)) as usize]
            }
        }
    }
}

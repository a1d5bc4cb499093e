//! Gaussian mixtures.

mod cpu;
mod exact;
mod gpu;
mod spec;
mod whitened;

pub use spec::MixtureSpec;

use crate::chains::{Chains, Exact, Model, Observables, Plan, Quantity, Scale, Snapshot, Tuning, Update};
use crate::continuous::snapshot;
use crate::gpu::Gpu;
use crate::stats::Mean;
use crate::{Error, Result};
use nalgebra::{DMatrix, DVector};
use serde_json::json;
use statrs::distribution::{ContinuousCDF, Normal};
use std::borrow::Cow;
use std::fmt;
use whitened::Whitened;

/// The most sums, over all chains and quantities, that a run may keep.
const MAX_SUMS: usize = 1 << 25;
/// The share of draws that each component may leave on each side of a default histogram.
const HISTOGRAM_TAIL: f64 = 1e-5;

/// A validated mixture of Gaussians with full covariances.
///
/// ```
/// let mixture = metrogpu::Mixture::univariate(&[1.0, 3.0], &[-2.0, 2.0], &[1.0, 0.5])?;
/// assert_eq!(metrogpu::Model::exact(&mixture)[0].means["x"], 1.0);
/// # Ok::<(), metrogpu::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Mixture {
    spec: MixtureSpec,
    components: Vec<Component>,
    whitened: Whitened,
}

#[derive(Debug, Clone)]
struct Component {
    /// The weights sum to 1.
    weight: f64,
    mean: DVector<f64>,
    /// The covariance's lower Cholesky factor.
    factor: DMatrix<f64>,
}

impl Component {
    fn sd(&self, coordinate: usize) -> f64 {
        self.factor.row(coordinate).norm()
    }

    fn covariance(&self) -> DMatrix<f64> {
        &self.factor * self.factor.transpose()
    }
}

impl Mixture {
    pub const MAX_DIMENSIONS: usize = 32;
    pub const MAX_COMPONENTS: usize = 512;

    pub fn new(spec: &MixtureSpec) -> Result<Self> {
        let components = spec.components()?;
        Ok(Self { spec: spec.clone(), whitened: Whitened::new(&components)?, components })
    }

    /// A mixture in one dimension. The weights need not sum to 1.
    pub fn univariate(weights: &[f64], means: &[f64], sds: &[f64]) -> Result<Self> {
        let rows = |values: &[f64]| values.iter().map(|&value| vec![value]).collect();
        Self::new(&MixtureSpec {
            weights: Some(weights.to_vec()),
            means: rows(means),
            sds: Some(rows(sds)),
            covariances: None,
        })
    }

    pub fn dimensions(&self) -> usize {
        self.whitened.dimensions
    }

    fn coordinate_name(&self, coordinate: usize) -> String {
        if self.dimensions() == 1 { "x".into() } else { format!("x[{}]", coordinate + 1) }
    }

    fn histogram_range(&self, coordinate: usize) -> (f64, f64) {
        let visible = self.components.iter().filter(|component| component.weight > 10.0 * HISTOGRAM_TAIL);
        visible.fold((f64::INFINITY, f64::NEG_INFINITY), |(from, to), component| {
            let reach =
                -Normal::standard().inverse_cdf(HISTOGRAM_TAIL / component.weight) * component.sd(coordinate);
            (from.min(component.mean[coordinate] - reach), to.max(component.mean[coordinate] + reach))
        })
    }

    fn kurtosis(&self, coordinate: usize) -> f64 {
        let (centre, scale) = (self.whitened.centre[coordinate], self.whitened.sds[coordinate]);
        let share = |component: &Component| {
            let shift = ((component.mean[coordinate] - centre) / scale).powi(2);
            let variance = (component.sd(coordinate) / scale).powi(2);
            component.weight * (shift * shift + 6.0 * shift * variance + 3.0 * variance * variance)
        };
        self.components.iter().filter(|component| component.weight > 0.0).map(share).sum()
    }
}

fn weight_name(component: usize) -> String {
    format!("weight[{}]", component + 1)
}

impl Default for Mixture {
    fn default() -> Self {
        Self::univariate(&[0.3, 0.5, 0.2], &[-2.0, 1.0, 4.0], &[0.8, 0.5, 1.2]).expect("a valid mixture")
    }
}

impl fmt::Display for Mixture {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (count, dimensions) = (self.components.len(), self.dimensions());
        let plural = |count: usize| if count == 1 { "" } else { "s" };
        if dimensions > 1 || count > 6 {
            return write!(
                f,
                "Gaussian mixture of {count} component{} in {dimensions} dimension{}",
                plural(count),
                plural(dimensions)
            );
        }
        let list = |value: fn(&Component) -> f64| {
            self.components
                .iter()
                .map(|component| crate::text::brief(value(component)))
                .collect::<Vec<_>>()
                .join(", ")
        };
        write!(
            f,
            "Gaussian mixture: weights {}; means {}; sds {}",
            list(|c| c.weight),
            list(|c| c.mean[0]),
            list(|c| c.sd(0))
        )
    }
}

impl Model for Mixture {
    fn to_json(&self) -> serde_json::Value {
        // One dimension is written with bare numbers, as a user would.
        let rows =
            |rows: &Vec<Vec<f64>>| if self.dimensions() == 1 { json!(rows.concat()) } else { json!(rows) };
        let weights = self.spec.weights.clone().unwrap_or_else(|| vec![1.0; self.components.len()]);
        let mut model = json!({"name": "mixture", "weights": weights, "means": rows(&self.spec.means)});
        match &self.spec.sds {
            Some(sds) => model["sds"] = rows(sds),
            None => model["covariances"] = json!(self.spec.covariances),
        }
        model
    }

    fn observables(&self, _result: usize) -> Observables {
        let coordinates = (0..self.dimensions()).map(|coordinate| Quantity {
            name: self.coordinate_name(coordinate),
            offset: self.whitened.centre[coordinate],
            scale: self.whitened.sds[coordinate],
            quantum: 0.0,
            levels: None,
            range: Some(self.histogram_range(coordinate)),
        });
        let weights = self.components.iter().enumerate().map(|(index, component)| Quantity {
            name: weight_name(index),
            offset: component.weight,
            scale: 1.0,
            quantum: self.whitened.own_responsibility(index).max(component.weight).max(1e-12),
            levels: None,
            range: None,
        });
        let quantities = coordinates.chain(weights).collect();
        Observables { quantities, histograms: self.dimensions(), ..Observables::default() }
    }

    fn scale(&self) -> Scale {
        let (count, dimensions) = (self.components.len(), self.dimensions());
        let step_cost = (16 * dimensions + count * (8 + dimensions * dimensions / 3)) as u64;
        Scale {
            updates_per_step: 1,
            step_cost,
            max_chains: MAX_SUMS / (2 * (count + dimensions)),
            pack_chains: 1,
            draws_per_ess: 10.0,
            bytes_per_draw: 0,
            is_integer: false,
            default_ess: 40_000.0,
            patience: 1 << 20,
            rare_steps: 1,
            rungs: 1,
            samples: None,
        }
    }

    fn checked_update(&self) -> Update {
        Update::Auto
    }

    fn tune(&self, update: Update, seed: u64, _chains: usize) -> Result<Tuning> {
        let step = || Some(cpu::tune_step(&self.whitened, seed));
        match update {
            Update::Auto | Update::Jumps => Ok(Tuning { step: step(), ..Update::Jumps.into() }),
            Update::Metropolis => Ok(Tuning { step: step(), ..update.into() }),
            Update::Direct => Ok(update.into()),
            Update::Gibbs | Update::Cluster | Update::Tempering => Err(Error::Input(format!(
                "a mixture has no --update {update}; use auto, metropolis, jumps or direct"
            ))),
        }
    }

    fn better_update(&self, update: Update) -> Option<Update> {
        (update == Update::Metropolis).then_some(Update::Jumps)
    }

    fn start(&self, plan: &Plan, snapshot: Option<&Snapshot>, gpu: Option<&Gpu>) -> Result<Box<dyn Chains>> {
        Snapshot::require_version(snapshot, snapshot::STREAM_VERSION)?;
        let snapshot = snapshot.map_or_else(|| Cow::Owned(self.whitened.first_snapshot(plan)), Cow::Borrowed);
        Ok(match gpu {
            Some(gpu) => Box::new(gpu::GpuChains::new(gpu, &self.whitened, plan, &snapshot)?),
            None => Box::new(cpu::CpuChains::new(&self.whitened, plan, &snapshot)),
        })
    }

    /// Chains can agree with each other and still all miss a component, but its weight is known.
    fn doubt(&self, means: &[Mean], ess: f64) -> Option<String> {
        let weights = self.components.iter().zip(&means[self.dimensions()..]);
        let limit = 1e-6 / self.components.len() as f64;
        if let Some(index) =
            weights.clone().position(|(given, found)| found.p_value(Mean::exact(given.weight)) < limit)
        {
            return Some(format!(
                "the chains do not visit component {} in proportion to its weight",
                index + 1
            ));
        }
        // The variance, and so the error bar, has a relative error of √((kurtosis − 1) / ESS).
        let needed = |coordinate: usize| 100.0 * (self.kurtosis(coordinate) - 1.0);
        let coordinate = (0..self.dimensions()).find(|&coordinate| ess < needed(coordinate))?;
        Some(format!(
            "the tails of {} need an ESS of {:.0} for an honest error bar",
            self.coordinate_name(coordinate),
            needed(coordinate)
        ))
    }

    fn exact(&self) -> Vec<Exact> {
        vec![exact::solve(self)]
    }
}

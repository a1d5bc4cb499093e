//! The mixture as the kernels see it: centred, and scaled so that a typical component is round.
//!
//! That lets one step size serve all directions, and keeps positions small enough for f32.

use super::Component;
use crate::chains::{Binning, Plan, Snapshot, Tuning, Update};
use crate::continuous::{Term, Walk, snapshot};
use crate::error::require;
use crate::rng::{self, Purpose};
use crate::{Error, Result};
use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use std::f64::consts::LOG2_E;

/// The coarsest spacing of positions, in a component's own standard deviations, that a kernel may use.
const MAX_SPACING: f64 = 1e-3;

#[derive(Debug, Clone)]
pub struct Whitened {
    pub dimensions: usize,
    /// The mean and sd of each coordinate.
    pub centre: DVector<f64>,
    pub sds: DVector<f64>,
    /// Turns a position into (x − centre) / sds. All matrices here are lower triangular.
    pub unwhiten: DMatrix<f64>,
    pub terms: Vec<Term>,
    /// The largest ratio of a distance that a kernel must hold to a component's width.
    dynamic_range: f64,
}

impl Term {
    fn log_density(&self, position: &DVector<f64>) -> f64 {
        self.log_scale - (&self.whiten * (position - &self.mean)).norm_squared()
    }

    /// How large each coordinate gets within this component.
    fn reach(&self) -> DVector<f64> {
        self.mean.abs() + DVector::from_fn(self.mean.len(), |row, _| 4.0 * self.colour.row(row).norm())
    }
}

impl Whitened {
    pub fn new(components: &[Component]) -> Result<Self> {
        let dimensions = components[0].mean.len();
        let identity = DMatrix::identity(dimensions, dimensions);
        let unresolved = || {
            Error::Input("f64 cannot resolve this mixture: a component is over 10¹² times narrower than its distance from the others".into())
        };

        let centre: DVector<f64> = components.iter().map(|c| &c.mean * c.weight).sum();
        let within: DMatrix<f64> = components.iter().map(|c| c.covariance() * c.weight).sum();
        let between: DVector<f64> =
            components.iter().map(|c| (&c.mean - &centre).map(|d| c.weight * d * d)).sum();
        let sds = (within.diagonal() + between).map(f64::sqrt);
        let frame = within.cholesky().ok_or_else(unresolved)?.unpack();

        let term = |component: &Component| {
            let colour = frame.solve_lower_triangular(&component.factor)?;
            Some(Term {
                weight: component.weight,
                log_scale: component.weight.max(1e-300).log2() - colour.diagonal().map(f64::log2).sum(),
                boost: component.weight.max(1e-6).sqrt().recip(),
                mean: frame.solve_lower_triangular(&(&component.mean - &centre))?,
                whiten: colour.solve_lower_triangular(&identity)? * (LOG2_E / 2.0).sqrt(),
                colour,
            })
        };
        let terms: Vec<Term> = components.iter().map(term).collect::<Option<_>>().ok_or_else(unresolved)?;

        // Far from a component its density only has to stay finite, which takes far less precision.
        let farthest = terms.iter().map(|term| term.reach().max()).fold(0.0, f64::max);
        let range = |term: &Term| (term.whiten.abs() * term.reach().add_scalar(1e-8 * farthest)).max();
        let dynamic_range = terms.iter().map(range).fold(0.0, f64::max);
        let unwhiten = DMatrix::from_diagonal(&sds.map(f64::recip)) * frame;
        let whitened = Self { dimensions, centre, sds, unwhiten, terms, dynamic_range };
        if !whitened.is_resolved_by(f64::EPSILON) {
            return Err(unresolved());
        }
        let offset = whitened.centre.abs().component_div(&whitened.sds).max();
        require!(
            offset <= 1e12,
            "f64 cannot resolve this mixture: its mean is over 10¹² times its sd. Subtract a constant from the means"
        );
        Ok(whitened)
    }

    /// The coordinates and the weights.
    pub fn quantities(&self) -> usize {
        self.dimensions + self.terms.len()
    }

    /// Histograms of the coordinates, scaled as the kernels sum them.
    pub fn scaled(&self, binnings: &[Binning]) -> Vec<Binning> {
        binnings
            .iter()
            .enumerate()
            .map(|(i, binning)| binning.rescaled(self.centre[i], self.sds[i]))
            .collect()
    }

    pub fn walk(&self, tuning: &Tuning) -> Walk {
        Walk {
            dimensions: self.dimensions,
            unwhiten: self.unwhiten.clone(),
            terms: self.terms.clone(),
            freedom: None,
            step: tuning.step.unwrap_or_default(),
            period: if tuning.update == Update::Jumps { 2 } else { 1 },
            is_direct: tuning.update == Update::Direct,
        }
    }

    pub fn is_resolved_by(&self, epsilon: f64) -> bool {
        self.dynamic_range * epsilon / 2.0 <= MAX_SPACING
    }

    /// A component's responsibility at its own mean.
    pub fn own_responsibility(&self, index: usize) -> f64 {
        let own = &self.terms[index];
        self.terms
            .iter()
            .map(|term| (term.log_density(&own.mean) - own.log_scale).exp2())
            .sum::<f64>()
            .recip()
    }

    /// The chains are spread over the components, heaviest first and regardless of
    /// weight, so that chains which cannot cross disagree. Even chains start at a mean, odd ones far out.
    pub fn first_snapshot(&self, plan: &Plan) -> Snapshot {
        let mut homes: Vec<&Term> = self.terms.iter().filter(|term| term.weight > 0.0).collect();
        homes.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        snapshot::first(plan, |chain| {
            let home = homes[chain / 2 % homes.len()];
            let mut rng = rng::scalar(rng::stream(plan.seed, Purpose::Start, chain, 0));
            let spread = 3.0 * (chain % 2) as f64;
            &home.mean
                + &home.colour
                    * DVector::from_fn(self.dimensions, |_, _| spread * rng.random_range(-1.0..1.0))
        })
    }
}

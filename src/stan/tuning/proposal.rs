//! Fits the jumps' proposal, a mixture of Student-t components, to a pilot's draws by EM.

use super::search::Mode;
use crate::chains::{Fit, FittedComponent};
use crate::continuous::{Term, Walk};
use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::{ChiSquared, StandardNormal};
use rand_pcg::Pcg32;
use rayon::prelude::*;

/// The weight of one wide component, which covers tails that the pilot has missed.
const WIDE_WEIGHT: f64 = 0.04;
/// The modes that the search found keep this much weight between them, however little the pilot gives them.
const MODES_WEIGHT: f64 = 0.06;
const LEAST_WEIGHT: f64 = 0.005;
/// A new component starts on this share of the draws: those where the proposal falls shortest.
const NEW_SHARE: f64 = 0.1;

#[derive(Clone)]
pub struct Component {
    weight: f64,
    mean: DVector<f64>,
    factor: DMatrix<f64>,
}

#[derive(Clone)]
pub struct Proposal {
    /// Those of the modes come first.
    components: Vec<Component>,
    modes: usize,
    freedom: u32,
}

/// For one component: the standardised draws, their squared lengths, and the logarithms of its share of the density.
type Weighed = (DMatrix<f64>, DVector<f64>, DVector<f64>);

fn inverse(factor: &DMatrix<f64>) -> DMatrix<f64> {
    let identity = DMatrix::identity(factor.nrows(), factor.nrows());
    factor.solve_lower_triangular(&identity).unwrap_or(identity)
}

fn log_determinant(factor: &DMatrix<f64>) -> f64 {
    factor.diagonal().iter().map(|side| side.ln()).sum()
}

impl Component {
    /// The draws in this component's own standard coordinates.
    fn standardised(&self, draws: &DMatrix<f64>) -> DMatrix<f64> {
        let mut offsets = draws.clone();
        offsets.column_iter_mut().for_each(|mut offset| offset -= &self.mean);
        inverse(&self.factor) * offsets
    }

    pub fn log_volume(&self) -> f64 {
        log_determinant(&self.factor)
    }

    pub fn fitted_to(&self, draws: &DMatrix<f64>, weights: &DVector<f64>, weight: f64) -> Self {
        self.refitted(self.standardised(draws), weights, weight)
    }

    /// Fitted to weighted draws, and drawn towards itself as a few more draws would.
    fn refitted(&self, mut standard: DMatrix<f64>, weights: &DVector<f64>, weight: f64) -> Self {
        let (dimensions, total) = (standard.nrows(), weights.sum());
        let prior = 2.0 * dimensions as f64 + 8.0;
        let shift = &standard * weights / (total + prior);
        for (mut draw, weight) in standard.column_iter_mut().zip(weights) {
            draw -= &shift;
            draw *= weight.sqrt();
        }
        let scatter = (&standard * standard.transpose() + prior * DMatrix::identity(dimensions, dimensions))
            / (total + prior);
        let factor = scatter.cholesky().map_or(self.factor.clone(), |found| &self.factor * found.unpack());
        Self { weight, mean: &self.mean + &self.factor * shift, factor }
    }
}

impl Proposal {
    pub fn of_modes(modes: Vec<Mode>) -> Self {
        let (heaviest, count, dimensions) = (modes[0].log_mass, modes.len(), modes[0].mean.len());
        let component = |mode: Mode| Component {
            weight: (mode.log_mass - heaviest).exp(),
            mean: mode.mean,
            factor: mode.factor,
        };
        // Heavier tails would waste most jumps in many dimensions.
        let freedom = (dimensions as u32 + 4).next_multiple_of(2).clamp(8, 32);
        Self { components: modes.into_iter().map(component).collect(), modes: count, freedom }.tidied()
    }

    /// Those that EM has added to the modes'.
    pub fn extra_components(&self) -> usize {
        self.components.len() - self.modes
    }

    fn tidied(mut self) -> Self {
        let (total, modes) =
            (self.components.iter().map(|component| component.weight).sum::<f64>(), self.modes);
        for (index, component) in self.components.iter_mut().enumerate() {
            component.weight =
                (component.weight / total).max(if index < modes { MODES_WEIGHT / modes as f64 } else { 0.0 });
        }
        let mut index = 0..;
        self.components.retain(|component| index.next() < Some(modes) || component.weight >= LEAST_WEIGHT);
        self
    }

    pub fn heaviest(&self) -> &Component {
        self.components.iter().max_by(|a, b| a.weight.total_cmp(&b.weight)).expect("there is a mode")
    }

    fn weigh(&self, component: &Component, draws: &DMatrix<f64>) -> Weighed {
        let (standard, freedom) = (component.standardised(draws), f64::from(self.freedom));
        let lengths =
            DVector::from_iterator(draws.ncols(), standard.column_iter().map(|draw| draw.norm_squared()));
        let (log_scale, power) = (
            component.weight.ln() - log_determinant(&component.factor),
            (freedom + draws.nrows() as f64) / 2.0,
        );
        let log_shares = lengths.map(|length| log_scale - power * (1.0 + length / freedom).ln());
        (standard, lengths, log_shares)
    }

    /// The logarithms of a component's share of the density at some points, up to a constant.
    pub fn log_shares(&self, component: &Component, points: &DMatrix<f64>) -> DVector<f64> {
        self.weigh(component, points).2
    }

    /// Up to the same constant.
    pub fn log_densities(&self, points: &DMatrix<f64>) -> DVector<f64> {
        let shares: Vec<_> =
            self.components.par_iter().map(|component| self.log_shares(component, points)).collect();
        DVector::from_fn(points.ncols(), |point, _| {
            let peak = shares.iter().map(|shares| shares[point]).fold(f64::NEG_INFINITY, f64::max);
            peak + shares.iter().map(|shares| (shares[point] - peak).exp()).sum::<f64>().ln()
        })
    }

    /// Random points of one component.
    pub fn points_of(&self, component: &Component, count: usize, rng: &mut Pcg32) -> DMatrix<f64> {
        let freedom = f64::from(self.freedom);
        let chi_squared = ChiSquared::new(freedom).expect("the freedom is positive");
        let normals = DMatrix::from_fn(component.mean.len(), count, |_, _| rng.sample(StandardNormal));
        let mut points = &component.factor * normals;
        for mut point in points.column_iter_mut() {
            point.axpy(1.0, &component.mean, (freedom / rng.sample(chi_squared)).sqrt());
        }
        points
    }

    /// One round of EM.
    pub fn improved(self, draws: &DMatrix<f64>) -> Self {
        let mut weighed: Vec<_> =
            self.components.par_iter().map(|component| self.weigh(component, draws)).collect();
        for draw in 0..draws.ncols() {
            let peak =
                weighed.iter().map(|(_, _, log_shares)| log_shares[draw]).fold(f64::NEG_INFINITY, f64::max);
            weighed.iter_mut().for_each(|(_, _, shares)| shares[draw] = (shares[draw] - peak).exp());
            let total: f64 = weighed.iter().map(|(_, _, shares)| shares[draw]).sum();
            weighed.iter_mut().for_each(|(_, _, shares)| shares[draw] /= total);
        }
        let (freedom, dimensions) = (f64::from(self.freedom), draws.nrows() as f64);
        let refit = |(component, (standard, lengths, shares)): (&Component, Weighed)| {
            let weights =
                shares.zip_map(&lengths, |share, length| share * (freedom + dimensions) / (freedom + length));
            // Dividing by the weights' sum has the same fixed point as by the shares', and reaches it sooner.
            component.refitted(standard, &weights, shares.sum())
        };
        let components = self.components.par_iter().zip(weighed).map(refit).collect();
        Self { components, ..self }.tidied()
    }

    /// With a component where the posterior most exceeds this proposal (Hoogerheide, Opschoor and van Dijk 2012).
    pub fn extended(self, draws: &DMatrix<f64>, log_ratios: &[f64]) -> Self {
        let mut sorted = log_ratios.to_vec();
        let least = *sorted
            .select_nth_unstable_by(((1.0 - NEW_SHARE) * log_ratios.len() as f64) as usize, f64::total_cmp)
            .1;
        let (heaviest, weights) = (
            self.heaviest(),
            DVector::from_iterator(draws.ncols(), log_ratios.iter().map(|&ratio| f64::from(ratio >= least))),
        );
        let new = heaviest.fitted_to(draws, &weights, 2.0 * NEW_SHARE);
        self.with(new)
    }

    pub fn with(mut self, component: Component) -> Self {
        self.components.push(component);
        self.tidied()
    }

    /// With the wide component, and the frame in which a typical component is round. The draws have these log densities.
    pub fn fit(&self, draws: &DMatrix<f64>, log_densities: &[f64]) -> Fit {
        let (heaviest, dimensions) = (self.heaviest(), draws.nrows());
        let to_heaviest = inverse(&heaviest.factor);
        let covariance = |component: &Component| {
            let factor = &to_heaviest * &component.factor;
            component.weight * &factor * factor.transpose()
        };
        let within: DMatrix<f64> = self.components.iter().map(covariance).sum();
        let frame =
            within.cholesky().map_or(heaviest.factor.clone(), |found| &heaviest.factor * found.unpack());
        let mut wide = heaviest.fitted_to(draws, &DVector::repeat(draws.ncols(), 1.0), WIDE_WEIGHT);
        wide.factor *= 1.0 + 3.0 / (dimensions as f64).sqrt();
        let components: Vec<&Component> = self.components.iter().chain([&wide]).collect();

        let stride = draws.ncols().div_ceil(64);
        let typical = draws.select_columns(&Vec::from_iter((0..draws.ncols()).step_by(stride)));
        let log_shares =
            components.iter().map(|component| self.log_shares(component, &typical)).reduce(|a, b| a.sup(&b));
        let log_ratios = log_densities
            .iter()
            .step_by(stride)
            .zip(log_shares.iter().flatten())
            .map(|(density, share)| density - share);
        let mut log_ratios: Vec<f64> = log_ratios.collect();
        log_ratios.sort_unstable_by(f64::total_cmp);
        let fitted = |component: &Component| FittedComponent {
            weight: component.weight,
            mean: component.mean.as_slice().into(),
            factor: component.factor.as_slice().into(),
        };
        Fit {
            centre: heaviest.mean.as_slice().into(),
            reference: log_ratios[log_ratios.len() / 2] - log_determinant(&frame),
            frame: frame.as_slice().into(),
            components: components.into_iter().map(fitted).collect(),
            freedom: self.freedom,
            period: 2,
            typical: typical.column_iter().map(|draw| draw.as_slice().into()).collect(),
            spreads: Vec::new(),
        }
    }
}

pub fn frame(fit: &Fit) -> DMatrix<f64> {
    DMatrix::from_column_slice(fit.centre.len(), fit.centre.len(), &fit.frame)
}

/// The function that turns parameters into a position.
pub fn whitening(fit: &Fit) -> impl Fn(&[f64]) -> DVector<f64> + Sync + use<> {
    let (whiten, centre) = (inverse(&frame(fit)), DVector::from(fit.centre.clone()));
    move |point| &whiten * (DVector::from_column_slice(point) - &centre)
}

pub fn walk(fit: &Fit, step: f64) -> Walk {
    let (dimensions, unwhiten, position) = (fit.centre.len(), frame(fit), whitening(fit));
    let whiten = inverse(&unwhiten);
    let term = |component: &FittedComponent| {
        let colour = &whiten * DMatrix::from_column_slice(dimensions, dimensions, &component.factor);
        Term {
            weight: component.weight,
            log_scale: (component.weight.ln() - log_determinant(&colour)) * std::f64::consts::LOG2_E,
            boost: 1.0,
            mean: position(&component.mean),
            whiten: inverse(&colour) / f64::from(fit.freedom).sqrt(),
            colour,
        }
    };
    let terms = fit.components.iter().map(term).collect();
    Walk {
        dimensions,
        unwhiten,
        terms,
        freedom: Some(fit.freedom),
        step,
        period: fit.period,
        is_direct: false,
    }
}

//! Finds a posterior's modes, from Stan's usual starts and from far wider ones.
//!
//! Each *island* is a Gaussian that CMA-ES (Hansen 2016) moves and shapes. Its points are ranked by the
//! posterior over that Gaussian, and not by the posterior alone, so it settles on the bulk and not on a peak.

use crate::continuous::cpu::TEAM;
use crate::rng::{self, Purpose};
use crate::simd::LANES;
use crate::stan::Stan;
use crate::stan::graph::Op;
use crate::stan::syntax::Fault;
use crate::stan::tape::Register;
use crate::{Error, Model, Result};
use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::StandardNormal;
use rand_pcg::Pcg32;
use rayon::prelude::*;

/// How far out each pair of islands starts, on opposite sides. A logarithm or a logit goes less far.
const REACHES: [f64; 8] = [2.0, 30.0, 8.0, 2.0, 16.0, 100.0, 50.0, 1000.0];
const TRANSFORMED_REACH: f64 = 6.0;
const MAX_TRANSFORMED_SD: f64 = 50.0;
/// A step that costs more, in spin flips, gets only the first pairs.
const CHEAP_STEP: u64 = 1 << 18;
const START_TRIES: usize = 32;
/// An island with less than e^−this of the best one's mass is dropped.
const NEGLIGIBLE: f64 = 16.0;

/// A Gaussian, with the lower Cholesky factor of its covariance.
#[derive(Clone)]
pub struct Mode {
    pub mean: DVector<f64>,
    pub factor: DMatrix<f64>,
    /// Roughly, the logarithm of the posterior's mass there.
    pub log_mass: f64,
}

struct Island {
    mode: Mode,
    log_density: f64,
    generations: usize,
    /// The coordinate along which it has grown without bound.
    runaway: Option<usize>,
}

struct Explorer<'a> {
    model: &'a Stan,
    registers: Vec<Register>,
    rng: Pcg32,
    population: usize,
}

impl Explorer<'_> {
    /// One per column, and −∞ where it is not finite.
    fn log_densities(&mut self, points: &DMatrix<f64>) -> Vec<f64> {
        let values = self
            .model
            .0
            .density
            .first_output(&mut self.registers, points.as_slice().chunks(points.nrows()))
            .into_iter();
        values.map(|value| if value.is_finite() { value } else { f64::NEG_INFINITY }).collect()
    }

    /// The best of some points around a centre, of the first batch with a valid one.
    fn start(&mut self, centre: &DVector<f64>, reaches: &[f64]) -> Option<DVector<f64>> {
        (0..START_TRIES).find_map(|_| {
            let around = |row: usize, _| centre[row] + reaches[row] * self.rng.random_range(-1.0..1.0);
            let points = DMatrix::from_fn(centre.len(), self.population, around);
            let (best, value) = DVector::from(self.log_densities(&points)).argmax();
            value.is_finite().then(|| points.column(best).into())
        })
    }

    fn settle(&mut self, mut mean: DVector<f64>, mut scale: f64, most_generations: usize) -> Island {
        let (dimensions, population) = (mean.len(), self.population);
        let rates = Rates::new(dimensions, population);
        let (mut covariance, mut factor) =
            (DMatrix::identity(dimensions, dimensions), DMatrix::identity(dimensions, dimensions));
        let (mut scale_path, mut shape_path) = (DVector::zeros(dimensions), DVector::zeros(dimensions));
        let mode = Mode { mean: mean.clone(), factor: factor.clone(), log_mass: f64::NEG_INFINITY };
        let mut best = Island { mode, log_density: f64::NEG_INFINITY, generations: 0, runaway: None };
        let (window, mut masses, mut stalls, mut held) = (8 + dimensions, 0.0, 0, None);
        for generation in 1..=most_generations {
            let normals =
                DMatrix::from_fn(dimensions, population, |_, _| self.rng.sample::<f64, _>(StandardNormal));
            let steps = &factor * &normals;
            let values = self.log_densities(&DMatrix::from_fn(dimensions, population, |row, column| {
                mean[row] + scale * steps[(row, column)]
            }));
            let lengths: Vec<f64> = normals.column_iter().map(|normal| normal.norm_squared()).collect();
            let mut ranked: Vec<(f64, usize)> =
                (0..population).map(|index| (values[index] + lengths[index] / 2.0, index)).collect();
            ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
            let valid = ranked.partition_point(|(fitness, _)| fitness.is_finite());
            if valid < population / 4 {
                scale /= 2.0;
                masses += f64::NEG_INFINITY;
                continue;
            }
            let (mut pulls, mut weights) = (DVector::zeros(population), DVector::zeros(population));
            for (rank, (&(_, index), &weight)) in ranked.iter().zip(&rates.weights).enumerate() {
                pulls[index] = if rank < valid { weight.max(0.0) } else { 0.0 };
                // A negative weight is scaled so that the covariance stays positive definite.
                weights[index] =
                    if weight < 0.0 { weight * dimensions as f64 / lengths[index] } else { pulls[index] };
            }
            pulls /= pulls.sum();
            let shift = &steps * &pulls;
            mean += scale * &shift;
            scale_path = (1.0 - rates.scale) * scale_path
                + (rates.scale * (2.0 - rates.scale) * rates.selected).sqrt() * (&normals * &pulls);
            let excess = scale_path.norm_squared() / dimensions as f64 - 1.0;
            let is_steady = f64::from(excess < 1.0 + 4.0 / (dimensions + 1) as f64);
            shape_path = (1.0 - rates.path) * shape_path
                + is_steady * (rates.path * (2.0 - rates.path) * rates.selected).sqrt() * shift;
            let weighted =
                DMatrix::from_fn(population, dimensions, |index, row| weights[index] * steps[(row, index)]);
            covariance.gemm(
                rates.rank_many,
                &steps,
                &weighted,
                1.0 - rates.rank_one - rates.rank_many * rates.weights.iter().sum::<f64>(),
            );
            covariance.ger(rates.rank_one, &shape_path, &shape_path, 1.0);
            scale *= (rates.scale / rates.damping * excess / 2.0).min(1.0).exp();

            // While other coordinates are far from home, a logarithm may wander for a time. It is held within f64's range.
            for row in (0..dimensions).filter(|&row| self.model.0.trace.coordinates[row].is_transformed) {
                let shrinkage = MAX_TRANSFORMED_SD / (scale * covariance[(row, row)].sqrt());
                if shrinkage < 1.0 || mean[row].abs() > 4.0 * MAX_TRANSFORMED_SD {
                    covariance.row_mut(row).scale_mut(shrinkage.min(1.0));
                    covariance.column_mut(row).scale_mut(shrinkage.min(1.0));
                    shape_path[row] *= shrinkage.min(1.0);
                    mean[row] = mean[row].clamp(-4.0 * MAX_TRANSFORMED_SD, 4.0 * MAX_TRANSFORMED_SD);
                    held = Some((row, generation));
                }
            }
            let sds = covariance.diagonal().map(|variance| scale * variance.sqrt());
            let next = covariance.clone().cholesky().map(|found| found.unpack());
            let is_lost = |row: usize| {
                mean[row].abs() + sds[row] > 1e30
                    || next.as_ref().is_none_or(|next| scale * next[(row, row)] < 1e-7 * sds[row])
            };
            let log_density = values[ranked[valid / 2].1];
            if let Some(lost) = (0..dimensions).find(|&row| is_lost(row)) {
                return Island {
                    log_density,
                    generations: generation,
                    runaway: Some(if next.is_some() { lost } else { sds.imax() }),
                    ..best
                };
            }
            factor = next.expect("it would be lost without");
            masses += ranked[valid / 2].0
                + (valid as f64 / population as f64).ln()
                + factor.diagonal().iter().map(|side| (scale * side).ln()).sum::<f64>();
            if generation % window == 0 {
                let log_mass = std::mem::take(&mut masses) / window as f64;
                stalls =
                    if log_mass > best.mode.log_mass + 0.2 || !log_mass.is_finite() { 0 } else { stalls + 1 };
                if log_mass >= best.mode.log_mass {
                    (best.mode, best.log_density) =
                        (Mode { mean: mean.clone(), factor: scale * &factor, log_mass }, log_density);
                }
                // Ranks that hardly differ say that the Gaussian fits. Otherwise a stall may be a bend in a valley.
                let fits =
                    ranked[valid / 4].0 - ranked[3 * valid / 4].0 < 1.0 + (dimensions as f64).sqrt() / 2.0;
                if stalls >= if fits { 2 } else { 8 } {
                    let runaway =
                        held.filter(|&(_, when)| when + 2 * window > generation).map(|(row, _)| row);
                    return Island { generations: generation, runaway, ..best };
                }
            }
        }
        Island { generations: most_generations, ..best }
    }
}

/// CMA-ES's usual weights and learning rates.
struct Rates {
    weights: Vec<f64>,
    selected: f64,
    scale: f64,
    damping: f64,
    path: f64,
    rank_one: f64,
    rank_many: f64,
}

impl Rates {
    fn new(dimensions: usize, population: usize) -> Self {
        let raw: Vec<f64> =
            (1..=population).map(|rank| ((population + 1) as f64 / (2 * rank) as f64).ln()).collect();
        let [good, bad]: [f64; 2] =
            [&raw[..population / 2], &raw[population / 2..]].map(|half| half.iter().sum());
        let (n, selected) = (
            dimensions as f64,
            good * good / raw[..population / 2].iter().map(|weight| weight * weight).sum::<f64>(),
        );
        let rank_one = 2.0 / ((n + 1.3).powi(2) + selected);
        let rank_many =
            (2.0 * (selected - 1.75 + selected.recip()) / ((n + 2.0).powi(2) + selected)).min(0.25);
        let against = (1.0 + rank_one / rank_many).min((1.0 - rank_one - rank_many) / (n * rank_many));
        let scale = (selected + 2.0) / (n + selected + 5.0);
        Self {
            weights: raw
                .iter()
                .map(|&weight| if weight > 0.0 { weight / good } else { -against * weight / bad })
                .collect(),
            selected,
            scale,
            damping: 1.0 + scale + 2.0 * (((selected - 1.0) / (n + 1.0)).sqrt() - 1.0).max(0.0),
            path: (4.0 + selected / n) / (n + 4.0 + 2.0 * selected / n),
            rank_one,
            rank_many,
        }
    }
}

/// The distinct modes that hold mass worth counting, the heaviest first.
pub fn modes(model: &Stan, seed: u64) -> Result<Vec<Mode>> {
    let (coordinates, dimensions) = (&model.0.trace.coordinates, model.dimensions());
    let island = |index: usize, most_generations: usize| {
        let stream = |strip| rng::scalar(rng::stream(seed, Purpose::Pilot, index / 2, strip));
        let (mut of_pair, side, reach) =
            (stream(0), if index.is_multiple_of(2) { 1.0 } else { -1.0 }, REACHES[index / 2]);
        let centre_and_reach = |coordinate: &crate::stan::trace::Coordinate| {
            // Every other pair lies along the diagonal, where modes that differ by a shift do.
            let direction = if index / 2 % 2 == 1 || of_pair.random() { side } else { -side }
                * of_pair.random_range(0.8..1.0);
            match coordinate.initial {
                Some(initial) if index < 2 => (initial, 0.0),
                _ if reach <= 2.0 => (0.0, reach),
                _ if coordinate.is_transformed => {
                    (of_pair.random_range(-1.0..1.0) * reach.min(TRANSFORMED_REACH), 1.0)
                }
                _ => (direction * reach, 1.0),
            }
        };
        let (centre, reaches): (Vec<f64>, Vec<f64>) = coordinates.iter().map(centre_and_reach).unzip();
        let population = if dimensions > 12 { TEAM * LANES } else { TEAM * LANES / 2 };
        let mut explorer = Explorer {
            model,
            registers: model.0.density.registers(),
            rng: stream(1 + index % 2),
            population,
        };
        let start = explorer.start(&centre.into(), &reaches)?;
        Some(explorer.settle(start, 0.3, most_generations))
    };
    let most = 2000 + 100 * dimensions;
    let mut islands: Vec<Island> = (0..2).into_par_iter().filter_map(|index| island(index, most)).collect();
    let most = islands.iter().map(|island| 2 * island.generations + 100).max().unwrap_or(most).min(most);
    let count = if (model.scale().step_cost < CHEAP_STEP && dimensions <= 20) || islands.is_empty() {
        2 * REACHES.len()
    } else {
        4
    };
    islands.par_extend((2..count).into_par_iter().with_max_len(1).filter_map(|index| island(index, most)));

    let highest = islands.iter().map(|island| island.log_density).fold(f64::NEG_INFINITY, f64::max);
    let heaviest = islands.iter().map(|island| island.mode.log_mass).fold(f64::NEG_INFINITY, f64::max);
    let matters = |island: &&Island| {
        island.log_density > highest - NEGLIGIBLE - dimensions as f64 || island.mode.log_mass >= heaviest
    };
    if let Some(lost) = islands.iter().filter(matters).find_map(|island| island.runaway) {
        let name = &coordinates[lost].name;
        return Err(Error::Input(format!(
            "the posterior seems improper: nothing holds `{name}` in. Give it a proper prior"
        )));
    }
    islands.retain(|island| island.runaway.is_none() && island.mode.log_mass > heaviest - NEGLIGIBLE);
    islands.sort_by(|a, b| b.mode.log_mass.total_cmp(&a.mode.log_mass));
    let mut modes: Vec<Mode> = Vec::new();
    for Island { mode, .. } in islands {
        let covers = |known: &Mode| {
            let distance = known.factor.solve_lower_triangular(&(&mode.mean - &known.mean));
            distance.is_some_and(|distance| distance.norm_squared() < (12 + 2 * dimensions) as f64)
        };
        modes.extend((!modes.iter().any(covers)).then_some(mode));
    }
    if modes.is_empty() { Err(no_start(model)) } else { Ok(modes) }
}

/// Names the first thing that fails at one of Stan's usual starts.
fn no_start(model: &Stan) -> Error {
    let trace = &model.0.trace;
    let start = |(index, coordinate): (usize, &crate::stan::trace::Coordinate)| {
        coordinate.initial.unwrap_or((index as f64 + 0.5).sin())
    };
    let is_needed = trace.graph.needed_by(&[trace.target]);
    let values =
        trace.graph.values(&is_needed, &trace.coordinates.iter().enumerate().map(start).collect::<Vec<_>>());
    let is_constant = |id: u32| trace.graph[id].operands().next().is_none();
    let failed =
        (0..).zip(&values).filter(|&(id, value)| !value.is_finite() && !is_constant(id)).map(|(id, _)| id);
    let is_guard = |id: &u32| matches!(trace.graph[*id], crate::stan::graph::Node::Apply(Op::Guard, _));
    let cause = failed.clone().find(is_guard).or(failed.clone().next()).map(|id| {
        let inputs = trace.graph.needed_by(&[id]).into_iter().zip(0..).filter_map(|(is_needed, id)| {
            match trace.graph[id] {
                crate::stan::graph::Node::Input(index) if is_needed => {
                    Some(format!("`{}`", trace.coordinates[index as usize].name))
                }
                _ => None,
            }
        });
        let demand = trace
            .demands
            .get(&id)
            .filter(|demand| !demand.is_empty())
            .map_or("the density is 0 or not a number", String::as_str);
        let message = format!("{demand}. This depends on {}", inputs.take(6).collect::<Vec<_>>().join(", "));
        Fault { place: trace.graph.places[id as usize] as usize, message }.shown(&model.0.spec.program)
    });
    let cause = cause.unwrap_or_else(|| "the density is positive in too small a region".into());
    Error::Input(format!(
        "no valid start was found; constrain the parameters to their support, or give --init.\n{cause}"
    ))
}

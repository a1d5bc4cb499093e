//! A program's chains on either device, behind the driver's trait.

use super::Stan;
use super::gpu::GpuProgram;
use super::measuring::{Measurer, Measuring, load_parameters};
use super::tape::Register;
use super::tuning::proposal;
use crate::chains::{Binning, Block, Chains, Fit, Model, Plan, Snapshot};
use crate::continuous::cpu::{CpuWalk, TEAM, Target};
use crate::continuous::{Recorder, Walk, Walker, snapshot};
use crate::gpu::Gpu;
use crate::rng::{self, Purpose};
use crate::simd::{LANES, Reals};
use crate::{Error, Result};
use fearless_simd::{Level, dispatch, prelude::*};
use nalgebra::DVector;
use rand::RngExt;
use rayon::prelude::*;
use std::f64::consts::LN_2;

/// A team's share of the posterior, and what it does at each draw.
pub struct Posterior<'a> {
    model: &'a Stan,
    fit: &'a Fit,
    registers: Vec<Register>,
    pub watch: Watch<'a>,
}

pub enum Watch<'a> {
    Nothing,
    /// By draw and chain: the position, the log density, and the logarithm of its ratio to the jumps' proposal.
    Positions {
        chains: usize,
        rows: Vec<f64>,
    },
    Quantities(Measurer<'a>),
}

impl<'a> Posterior<'a> {
    pub fn new(model: &'a Stan, fit: &'a Fit, watch: Watch<'a>) -> Self {
        Self { model, fit, registers: model.0.density.registers(), watch }
    }
}

impl Target for Posterior<'_> {
    #[inline(always)]
    fn weigh<S: Simd, const N: usize>(&mut self, walk: &Walk, walkers: &mut [Walker<S, N>]) {
        let tape = &self.model.0.density;
        for (lanes, walker) in walkers.iter().enumerate() {
            load_parameters(walk, self.fit, &walker.proposal[..walk.dimensions], &mut self.registers, lanes);
        }
        tape.run(&mut self.registers, walkers.len(), &mut []);
        for (walker, lanes) in walkers.iter_mut().zip(self.registers[tape.outputs[0]]) {
            walker.replace_density(Reals::load_array(walker.accepted.simd, lanes.0) - self.fit.reference);
        }
    }

    #[inline(always)]
    fn measure<S: Simd, const N: usize>(&mut self, walk: &Walk, walkers: &mut [Walker<S, N>], draw: usize) {
        match &mut self.watch {
            Watch::Nothing => {}
            Watch::Positions { chains, rows } => {
                for (walker, lane) in (0..*chains).map(|chain| (&walkers[chain / LANES], chain % LANES)) {
                    rows.extend(walker.position[..walk.dimensions].iter().map(|lanes| lanes[lane]));
                    rows.extend([
                        self.fit.reference + LN_2 * walker.density.peak[lane],
                        -walker.density.jump_mass[lane].ln(),
                    ]);
                }
            }
            Watch::Quantities(measurer) => {
                for (lanes, walker) in walkers.iter().enumerate() {
                    measurer.load(
                        walk,
                        lanes,
                        draw,
                        &walker.position[..walk.dimensions],
                        walker.density.peak,
                    );
                }
                measurer.record(walkers[0].accepted.simd, draw);
            }
        }
    }
}

enum Engine {
    Cpu(CpuWalk),
    Gpu(Box<GpuProgram>),
}

struct StanChains {
    model: Stan,
    plan: Plan,
    fit: Fit,
    scales: Vec<[f64; 2]>,
    engine: Engine,
    steps_made: u64,
}

/// The chains are spread over the proposal's components. Even ones start at a mean, and odd ones far out.
fn first_snapshot(walk: &Walk, plan: &Plan) -> Snapshot {
    // The last component is only there for the tails.
    let homes = &walk.terms[..walk.terms.len() - 1];
    snapshot::first(plan, |chain| {
        let (home, mut rng) =
            (&homes[chain / 2 % homes.len()], rng::scalar(rng::stream(plan.seed, Purpose::Start, chain, 0)));
        let spread = (1.0 + 2.0 / (walk.dimensions as f64).sqrt()) * (chain % 2) as f64;
        &home.mean
            + &home.colour * DVector::from_fn(walk.dimensions, |_, _| spread * rng.random_range(-1.7..1.7))
    })
}

pub fn start(
    model: &Stan,
    plan: &Plan,
    from: Option<&Snapshot>,
    gpu: Option<&Gpu>,
) -> Result<Box<dyn Chains>> {
    let fit = plan
        .tuning
        .fit
        .clone()
        .ok_or_else(|| Error::Input("a Stan program's chains need its pilot's fit".into()))?;
    let walk = proposal::walk(&fit, plan.tuning.step.unwrap_or_default());
    let from = from.cloned().unwrap_or_else(|| first_snapshot(&walk, plan));
    let engine = match gpu {
        Some(gpu) => Engine::Gpu(GpuProgram::new(gpu, model, plan, &fit, walk, &from)?.into()),
        None => Engine::Cpu(CpuWalk::new(walk, &from)),
    };
    let scales = model
        .tuned_observables(0, &plan.tuning)
        .quantities
        .iter()
        .map(|found| [found.offset, found.scale.recip()])
        .collect();
    Ok(Box::new(StanChains {
        model: model.clone(),
        plan: plan.clone(),
        fit,
        scales,
        engine,
        steps_made: from.steps,
    }))
}

impl Chains for StanChains {
    fn advance(&mut self, steps: u64) -> Result<()> {
        self.steps_made += steps;
        match &mut self.engine {
            Engine::Cpu(chains) => {
                drop(chains.run((1, steps), |_| Posterior::new(&self.model, &self.fit, Watch::Nothing), drop))
            }
            Engine::Gpu(program) => _ = program.chains.run(steps, None)?,
        }
        Ok(())
    }

    fn measure(&mut self, draws: u64, thin: u64, binnings: &[Vec<Binning>]) -> Result<Vec<Block>> {
        let Self { model, plan, fit, scales, engine, .. } = self;
        let binnings = binnings[0]
            .iter()
            .zip(&*scales)
            .map(|(binning, [offset, per_scale])| binning.rescaled(*offset, per_scale.recip()));
        let shared = &Measuring {
            model,
            plan,
            fit,
            scales,
            binnings: binnings.collect(),
            first_step: self.steps_made,
            draws,
            thin,
        };
        self.steps_made += draws * thin;
        let (recorders, accepted) = match engine {
            Engine::Cpu(chains) => {
                let begin = |own| Posterior::new(model, fit, Watch::Quantities(Measurer::new(shared, own)));
                chains.run((draws, thin), begin, |posterior| match posterior.watch {
                    Watch::Quantities(measurer) => measurer.recorder,
                    _ => unreachable!("it was given a measurer"),
                })
            }
            Engine::Gpu(program) => {
                let (rows, accepted) = program.draw(draws, thin)?;
                (measure_rows(shared, &program.chains.walk, &rows), accepted)
            }
        };
        Ok(vec![Recorder::block(recorders, accepted)])
    }

    fn snapshot(&self) -> Result<Snapshot> {
        match &self.engine {
            Engine::Cpu(chains) => Ok(chains.snapshot()),
            Engine::Gpu(program) => program.chains.snapshot(),
        }
    }
}

/// `rows` are by draw, then coordinate and last the peak, then chain.
fn measure_rows(shared: &Measuring, walk: &Walk, rows: &[f32]) -> Vec<Recorder> {
    let (chains, dimensions) = (shared.plan.own.len(), walk.dimensions);
    let of_team = |first: usize| {
        let own = first..chains.min(first + TEAM * LANES);
        let mut measurer = Measurer::new(shared, own.clone());
        dispatch!(Level::new(), simd => {
            let mut values = vec![Reals::splat(simd, 0.0); dimensions + 1];
            for (draw, rows) in rows.chunks((dimensions + 1) * chains).enumerate() {
                for (lanes, first) in own.clone().step_by(LANES).enumerate() {
                    for (value, row) in values.iter_mut().zip(rows.chunks(chains)) {
                        *value = Reals::from_fn(simd, |lane| row[(first + lane).min(chains - 1)].into());
                    }
                    measurer.load(walk, lanes, draw, &values[..dimensions], values[dimensions]);
                }
                measurer.record(simd, draw);
            }
        });
        measurer.recorder
    };
    (0..chains).into_par_iter().step_by(TEAM * LANES).map(of_team).collect()
}

//! Runs a program's chains on a GPU, once its f32 has proved to agree with f64.

mod rows;
mod source;

pub use source::write;

use super::Stan;
use super::tuning::proposal;
use crate::chains::{Fit, Plan, Snapshot};
use crate::continuous::gpu::GpuWalk;
use crate::continuous::{Walk, snapshot};
use crate::gpu::{Binding, Gpu};
use crate::{Error, Result};
use std::f64::consts::LN_2;
use wgpu::Buffer;

/// The root mean square error in differences of the log density that f32 may make.
const MAX_ERROR: f64 = 0.05;
/// The draws by which it is judged which values stay near their references.
const CENTRING_DRAWS: usize = 8;

pub struct GpuProgram {
    pub chains: GpuWalk,
    count: usize,
    draws: Buffer,
}

impl GpuProgram {
    pub fn new(gpu: &Gpu, model: &Stan, plan: &Plan, fit: &Fit, walk: Walk, from: &Snapshot) -> Result<Self> {
        let (trace, count) = (&model.0.trace, plan.own.len());
        let typical: Vec<_> =
            fit.typical.iter().step_by(fit.typical.len().div_ceil(CENTRING_DRAWS)).cloned().collect();
        let (graph, target) = trace.graph.centred(trace.target, &fit.centre, &typical, fit.reference);
        let (extension, words) = write(&graph, target, walk.dimensions, plan.chains)?;
        let (rows, draws) = (
            gpu.table(extension.tables[0])?,
            gpu.zeroed("the draws", plan.block_draws as usize * count * (walk.dimensions + 1))?,
        );
        gpu.fill(&rows, words)?;
        let chains = GpuWalk::new(gpu, walk, from, &extension, &[Binding::Storage(&draws)], &[&rows])?;
        let mut program = Self { chains, count, draws };
        program.require_precision(model, plan, fit)?;
        program.chains.restore(from).map(|()| program)
    }

    /// Puts the chains on the pilot's draws, where a step of no length gives each its density.
    fn require_precision(&mut self, model: &Stan, plan: &Plan, fit: &Fit) -> Result<()> {
        let (step, position, mut errors) =
            (std::mem::take(&mut self.chains.walk.step), proposal::whitening(fit), Vec::new());
        for points in fit.typical.chunks(self.count) {
            self.chains.restore(&snapshot::first(plan, |chain| {
                position(&points[(chain - plan.own.start) % points.len()])
            }))?;
            self.chains.run(1, None)?;
            let found = self.chains.snapshot()?;
            for (chain, exact) in model.log_densities(points).into_iter().enumerate() {
                errors.push(LN_2 * snapshot::real(&found, chain, 0) + fit.reference - exact);
            }
        }
        self.chains.walk.step = step;
        let mean = errors.iter().sum::<f64>() / errors.len() as f64;
        let error =
            (errors.iter().map(|error| (error - mean).powi(2)).sum::<f64>() / errors.len() as f64).sqrt();
        // A common error changes no draw, but a large one means overflow.
        if error <= MAX_ERROR && mean.abs() < 10.0 {
            return Ok(());
        }
        let error = error.max(mean.abs());
        let cause = if error < 1e20 {
            format!("is off by {error:.2}")
        } else {
            "overflows or is not a number".into()
        };
        Err(Error::Unsupported(format!("a GPU's f32 cannot hold this model: its log density {cause}")))
    }

    /// Returns the rows that `stan.wgsl` writes, and the accepted proposals.
    pub fn draw(&mut self, draws: u64, thin: u64) -> Result<(Vec<f32>, u64)> {
        let accepted = self.chains.run(draws * thin, Some(thin))?;
        let words = self
            .chains
            .gpu()
            .read(&self.draws, 0..draws as usize * self.count * (self.chains.walk.dimensions + 1))?;
        Ok((bytemuck::cast_vec(words), accepted))
    }
}

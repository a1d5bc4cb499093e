//! Runs a mixture's chains on a GPU, with `mixture.wgsl`.

use super::whitened::Whitened;
use crate::chains::{Binning, Block, Chains, Counter, Plan, Snapshot};
use crate::continuous::gpu::{Extension, GpuWalk, real};
use crate::gpu::{Binding, Gpu};
use crate::{Error, Result};
use wgpu::Buffer;

/// Neighbouring chains count into different copies of the histograms, so their atomics do not collide.
const MIN_HISTOGRAM_COPIES: usize = 32;
const MAX_HELD_SUMS: usize = 16;

fn histogram_copies(plan: &Plan) -> usize {
    plan.groups.max(MIN_HISTOGRAM_COPIES)
}

fn extension(model: &Whitened, plan: &Plan) -> Extension {
    let held = if model.quantities() <= MAX_HELD_SUMS { model.quantities() } else { 0 };
    let constants = format!(
        "const KEPT = {}u;\nconst HISTOGRAM_COPIES = {}u;\nconst HELD = {held}u;\n",
        plan.kept_chains(),
        histogram_copies(plan)
    );
    Extension {
        source: constants + include_str!("../../shaders/mixture.wgsl"),
        tables: Vec::new(),
        parts: 1,
        step_iterations: 0,
        dispatch_iterations: 2 * held + 2,
    }
}

pub struct GpuChains {
    chains: GpuWalk,
    plan: Plan,
    model: Whitened,
    bins: Buffer,
    sums: Buffer,
    counts: Buffer,
    kept_draws: Buffer,
}

impl GpuChains {
    pub fn new(gpu: &Gpu, model: &Whitened, plan: &Plan, from: &Snapshot) -> Result<Self> {
        let unresolved = |cause: &str| Err(Error::Unsupported(format!("a GPU's f32 cannot resolve {cause}")));
        if !model.is_resolved_by(f32::EPSILON.into()) {
            return unresolved(
                "this mixture: a component is over 10⁴ times narrower than its distance from the centre",
            );
        }
        // Rounding may move an edge by a hundredth of a bin.
        let is_too_fine = |(coordinate, bins): (usize, &Binning)| {
            let reach = (bins.low - model.centre[coordinate]).abs() + bins.width * bins.bins as f64;
            reach * f64::from(f32::EPSILON) > 0.01 * bins.width || bins.width < 1e-30 * model.sds[coordinate]
        };
        if plan.binnings.iter().flatten().enumerate().any(is_too_fine) {
            return unresolved("histogram bins this narrow");
        }

        let dimensions = model.dimensions;
        let sums = gpu.zeroed("the chains' sums", 2 * model.quantities() * plan.own.len())?;
        let counts =
            gpu.zeroed("the histograms", histogram_copies(plan) * dimensions * (plan.max_bins + 2))?;
        let kept_draws =
            gpu.zeroed("the kept draws", plan.block_draws as usize * plan.kept_chains() * dimensions)?;
        let bins = gpu.zeroed("the bins", 4 * dimensions)?;
        let buffers = [
            Binding::Uniform(&bins),
            Binding::Storage(&sums),
            Binding::Storage(&counts),
            Binding::Storage(&kept_draws),
        ];
        let chains =
            GpuWalk::new(gpu, model.walk(&plan.tuning), from, &extension(model, plan), &buffers, &[])?;
        Ok(Self { chains, plan: plan.clone(), model: model.clone(), bins, sums, counts, kept_draws })
    }
}

impl Chains for GpuChains {
    fn advance(&mut self, steps: u64) -> Result<()> {
        self.chains.run(steps, None).map(drop)
    }

    fn measure(&mut self, draws: u64, thin: u64, binnings: &[Vec<Binning>]) -> Result<Vec<Block>> {
        let Counter { axes, mut counts, .. } =
            Counter::new(&self.model.scaled(&binnings[0]), self.plan.groups);
        let copies = histogram_copies(&self.plan);
        let bits = |value: f64| (value as f32).to_bits();
        let axes: Vec<[u32; 4]> = axes
            .iter()
            .map(|axis| {
                [bits(axis.per_unit), bits(axis.shift), bits(axis.last as f64), axis.first_cell as u32]
            })
            .collect();
        self.chains.gpu().write(&self.bins, &axes);
        let accepted = self.chains.run(draws * thin, Some(thin))?;

        let (gpu, plan, dimensions) = (self.chains.gpu(), &self.plan, self.model.dimensions);
        let cells = counts.len() / plan.groups;
        let [sums, copied_counts, kept] = gpu.drain([
            (&self.sums, 2 * self.model.quantities() * plan.own.len()),
            (&self.counts, copies * cells),
            (&self.kept_draws, draws as usize * plan.kept_chains() * dimensions),
        ])?;
        for groups in copied_counts.chunks(counts.len()) {
            counts.iter_mut().zip(groups).for_each(|(count, &more)| *count += u64::from(more));
        }
        let draws_of =
            |chain: usize| kept.chunks(dimensions).skip(chain).step_by(plan.kept_chains()).flatten();
        let sums_of =
            |chain: usize| sums.as_chunks::<2>().0[chain..].iter().step_by(plan.own.len()).flatten();
        Ok(vec![Block {
            accepted,
            sums: (0..plan.own.len()).flat_map(sums_of).map(real).collect(),
            counts,
            kept_draws: (0..plan.kept_chains()).flat_map(draws_of).map(real).collect(),
        }])
    }

    fn snapshot(&self) -> Result<Snapshot> {
        self.chains.snapshot()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chains::{Tuning, Update};
    use crate::gpu::testing::assert_portable;
    use crate::{Mixture, MixtureSpec};

    #[test]
    fn shader_translates_for_every_back_end_from_the_smallest_model_to_the_largest() {
        for (dimensions, components) in [(1, 1), (3, 5), (Mixture::MAX_DIMENSIONS, Mixture::MAX_COMPONENTS)] {
            let means = vec![vec![0.0; dimensions]; components];
            let mixture = Mixture::new(&MixtureSpec {
                means,
                sds: Some(vec![vec![1.0]; components]),
                ..Default::default()
            })
            .unwrap();
            for update in [Update::Metropolis, Update::Jumps, Update::Direct] {
                let plan = Plan::pilot(1, 100, Tuning { step: Some(1.0), ..update.into() });
                assert_portable(&extension(&mixture.whitened, &plan).shader(
                    &mixture.whitened.walk(&plan.tuning),
                    100,
                    true,
                ));
            }
        }
    }
}

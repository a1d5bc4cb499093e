//! Packs a mixture for `mixture.wgsl`, and runs it.

use super::snapshot;
use super::whitened::Whitened;
use crate::chains::{Binning, Block, Chains, Counter, Plan, Snapshot, Update};
use crate::gpu::{Binding, Element, Gpu, Kernel, LOOP_BUDGET, Leg, Schedule, Shader, Stage, TableShape};
use crate::{Error, Result};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use wgpu::Buffer;

const WORKGROUP_SIZE: usize = 64;
/// Neighbouring chains count into different copies of the histograms, so their atomics do not collide.
const MIN_HISTOGRAM_COPIES: usize = 32;

/// Four f32 or u32 words.
type Quad = [u32; 4];

fn real(bits: &u32) -> f64 {
    f32::from_bits(*bits).into()
}

fn quad(value: impl Fn(usize) -> f64) -> Quad {
    std::array::from_fn(|index| (value(index) as f32).to_bits())
}

fn vector_quads(vector: &DVector<f64>) -> impl Iterator<Item = Quad> {
    vector.as_slice().chunks(4).map(|block| quad(|index| block.get(index).copied().unwrap_or(0.0)))
}

/// The 4×4 tiles of the lower triangle, row by row, each as its four columns.
fn matrix_quads(matrix: &DMatrix<f64>) -> impl Iterator<Item = Quad> {
    (0..matrix.nrows().div_ceil(4)).flat_map(move |block| {
        (0..4 * (block + 1))
            .map(move |column| quad(|row| matrix.get((4 * block + row, column)).copied().unwrap_or(0.0)))
    })
}

fn pack(model: &Whitened, plan: &Plan) -> Vec<Quad> {
    let mut quads = vec![quad(|_| plan.tuning.step.unwrap_or_default())];
    quads.extend(matrix_quads(&model.unwhiten));
    for (term, threshold) in model.terms.iter().zip(model.thresholds(plan.tuning.update)) {
        let [log_scale, boost, weight] =
            [term.log_scale, term.boost, term.weight].map(|value| (value as f32).to_bits());
        quads.push([log_scale, boost, weight, threshold]);
        quads.extend(
            vector_quads(&term.mean).chain(matrix_quads(&term.whiten)).chain(matrix_quads(&term.colour)),
        );
    }
    quads
}

/// The sizes that the shader and its buffers share.
struct Shape {
    dimensions: usize,
    components: usize,
    blocks: usize,
    tiles: usize,
}

impl Shape {
    fn of(model: &Whitened) -> Self {
        let blocks = model.dimensions.div_ceil(4);
        Self {
            dimensions: model.dimensions,
            components: model.terms.len(),
            blocks,
            tiles: blocks * (blocks + 1) / 2,
        }
    }

    fn component_size(&self) -> usize {
        1 + self.blocks + 8 * self.tiles
    }

    fn table(&self) -> TableShape {
        let elements = 1 + 4 * self.tiles + self.components * self.component_size();
        TableShape { name: "parameters", elements, element: Element::Quad, is_written: false }
    }

    fn quantities(&self) -> usize {
        self.dimensions + self.components
    }

    /// A loop of n rounds counts n + 1 times.
    fn steps_per_dispatch(&self) -> u64 {
        let per_product = self.tiles + 2 * self.blocks + 3;
        let per_step_and_draw = 2 * (self.components + 3) * per_product + 16;
        ((LOOP_BUDGET - 2 * self.quantities() - 8) / per_step_and_draw).saturating_sub(1) as u64
    }

    fn shader(&self, plan: &Plan) -> Shader {
        Shader::new(&[include_str!("../../shaders/mixture.wgsl")], &[self.table()])
            .numbers([
                ("WORKGROUP_SIZE", WORKGROUP_SIZE),
                ("CHAINS", plan.own.len()),
                ("KEPT", plan.kept_chains()),
                ("HISTOGRAM_COPIES", histogram_copies(plan)),
                ("DIMENSIONS", self.dimensions),
                ("BLOCKS", self.blocks),
                ("COMPONENTS", self.components),
                ("SEARCH_LEVELS", self.components.next_power_of_two().ilog2().max(1) as usize),
                ("UNWHITEN", 1),
                ("FIRST_COMPONENT", 1 + 4 * self.tiles),
                ("COMPONENT_SIZE", self.component_size()),
                ("MEAN", 1),
                ("WHITEN", 1 + self.blocks),
                ("COLOUR", 1 + self.blocks + 4 * self.tiles),
            ])
            .flag("JUMPS", plan.tuning.update == Update::Jumps)
            .flag("DIRECT", plan.tuning.update == Update::Direct)
    }
}

fn histogram_copies(plan: &Plan) -> usize {
    plan.groups.max(MIN_HISTOGRAM_COPIES)
}

pub struct GpuChains {
    kernel: Kernel,
    walk: Stage,
    shape: Shape,
    plan: Plan,
    model: Whitened,
    steps_made: u64,
    chains: Buffer,
    bins: Buffer,
    tallies: Buffer,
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

        let shape = Shape::of(model);
        let tallies = gpu.zeroed("the tallies", 2 * plan.own.len())?;
        let sums = gpu.zeroed("the chains' sums", 2 * shape.quantities() * plan.own.len())?;
        let counts =
            gpu.zeroed("the histograms", histogram_copies(plan) * shape.dimensions * (plan.max_bins + 2))?;
        let kept_draws =
            gpu.zeroed("the kept draws", plan.block_draws as usize * plan.kept_chains() * shape.dimensions)?;
        let bins = gpu.zeroed("the bins", 4 * shape.dimensions)?;
        let parameters = gpu.table(shape.table())?;
        gpu.fill(&parameters, pack(model, plan).into_flattened())?;
        let chain = |chain: usize| {
            let position = DVector::from_fn(shape.dimensions, |coordinate, _| {
                snapshot::real(from, chain, 3 + coordinate)
            });
            let head = [from.streams[chain], quad(|index| snapshot::real(from, chain, index % 3))];
            head.into_iter().chain(vector_quads(&position)).collect::<Vec<_>>()
        };
        let chains = gpu.upload(
            "the chains",
            &(0..plan.own.len()).into_par_iter().flat_map_iter(chain).collect::<Vec<_>>(),
        )?;

        let storage = [&chains, &tallies, &sums, &counts, &kept_draws].map(Binding::Storage);
        let buffers = [&[Binding::Uniform(&bins)], &storage[..]].concat();
        let mut kernel = Kernel::new(gpu)?;
        let program = kernel.compile(&shape.shader(plan), &buffers, &[&parameters])?;
        let walk = kernel.stage(&program, "walk", plan.own.len().div_ceil(WORKGROUP_SIZE))?;

        Ok(Self {
            kernel,
            walk,
            shape,
            plan: plan.clone(),
            model: model.clone(),
            steps_made: from.steps,
            chains,
            bins,
            tallies,
            sums,
            counts,
            kept_draws,
        })
    }

    fn run(&mut self, steps: u64, thin: Option<u64>) -> Result<()> {
        let first_step = self.steps_made;
        self.steps_made += steps;
        let steps_per_dispatch = self.shape.steps_per_dispatch();
        let schedule = Schedule {
            steps,
            thin,
            first_step,
            steps_per_dispatch,
            phases: 2,
            period: None,
            joins_draws: true,
        };
        self.kernel.run(schedule, |leg, _, dispatches| {
            // The largest models have no room for a step and a measurement in one dispatch.
            let apart = [Leg { measured: 0, ..leg }, Leg { steps: 0, ..leg }];
            let legs = if steps_per_dispatch == 0 && leg.measured == 1 { &apart[..] } else { &[leg] };
            dispatches.extend(legs.iter().map(|&leg| (self.walk, leg)));
        })
    }
}

impl Chains for GpuChains {
    fn advance(&mut self, steps: u64) -> Result<()> {
        self.run(steps, None)?;
        let [tallies] = self.kernel.gpu().drain([(&self.tallies, 2 * self.plan.own.len())])?;
        self.kernel.gpu().accepted(&tallies, |_| steps).map(drop)
    }

    fn measure(&mut self, draws: u64, thin: u64, binnings: &[Vec<Binning>]) -> Result<Vec<Block>> {
        let binnings = &binnings[0];
        let Counter { axes, mut counts, .. } = self.model.counter(binnings, self.plan.groups);
        let copies = histogram_copies(&self.plan);
        let bits = |value: f64| (value as f32).to_bits();
        let axes: Vec<Quad> = axes
            .iter()
            .map(|axis| {
                [bits(axis.per_unit), bits(axis.shift), bits(axis.last as f64), axis.first_cell as u32]
            })
            .collect();
        self.kernel.gpu().write(&self.bins, &axes);
        self.run(draws * thin, Some(thin))?;

        let (gpu, plan, dimensions) = (self.kernel.gpu(), &self.plan, self.shape.dimensions);
        let cells = counts.len() / plan.groups;
        let [tallies, sums, copied_counts, kept] = gpu.drain([
            (&self.tallies, 2 * plan.own.len()),
            (&self.sums, 2 * self.shape.quantities() * plan.own.len()),
            (&self.counts, copies * cells),
            (&self.kept_draws, draws as usize * plan.kept_chains() * dimensions),
        ])?;
        for groups in copied_counts.chunks(counts.len()) {
            counts.iter_mut().zip(groups).for_each(|(count, &more)| *count += u64::from(more));
        }
        let draws_of =
            |chain: usize| kept.chunks(dimensions).skip(chain).step_by(plan.kept_chains()).flatten();
        Ok(vec![Block {
            accepted: gpu.accepted(&tallies, |_| draws * (thin + 1))?,
            sums: sums.iter().map(real).collect(),
            counts,
            kept_draws: (0..plan.kept_chains()).flat_map(draws_of).map(real).collect(),
        }])
    }

    fn snapshot(&self) -> Result<Snapshot> {
        let chain_words = 4 * (2 + self.shape.blocks);
        let words = self.kernel.gpu().read(&self.chains, 0..chain_words * self.plan.own.len())?;
        Ok(snapshot::gather(&self.plan, self.steps_made, |chain| {
            let words = &words[chain * chain_words..];
            (
                std::array::from_fn(|index| words[index]),
                words[4..7].iter().chain(&words[8..8 + self.shape.dimensions]).map(real),
            )
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chains::Tuning;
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
            let shape = Shape::of(&mixture.whitened);
            for update in [Update::Metropolis, Update::Jumps, Update::Direct] {
                let plan = Plan::pilot(1, 100, Tuning { step: Some(1.0), ..update.into() });
                assert_eq!(pack(&mixture.whitened, &plan).len(), shape.table().elements);
                assert_portable(&shape.shader(&plan));
            }
        }
    }
}

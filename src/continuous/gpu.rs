//! Packs a walk for `walk.wgsl`, and runs it.

use super::walker::{IMPOSSIBLE, MAX_MISMATCH};
use super::{Walk, snapshot};
use crate::Result;
use crate::chains::Snapshot;
use crate::gpu::{
    Binding, Element, Gpu, Kernel, LOOP_BUDGET, Leg, Schedule, Shader, Stage, Table, TableShape,
};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use std::ops::Range;
use wgpu::Buffer;

/// Four f32 or u32 words.
type Quad = [u32; 4];

/// Unrolled loops keep points in registers, and skip the zeros of a matrix. Past these sizes they compile too slowly.
const MAX_UNROLLED_BLOCKS: usize = 8;
const MAX_UNROLLED_QUADS: usize = 256;

pub fn real(bits: &u32) -> f64 {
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

fn pack(walk: &Walk) -> Vec<Quad> {
    let mut quads = vec![quad(|_| walk.step)];
    quads.extend(matrix_quads(&walk.unwhiten));
    for (term, threshold) in walk.terms.iter().zip(walk.thresholds()) {
        let [log_scale, boost, weight] =
            [term.log_scale, term.boost, term.weight].map(|value| (value as f32).to_bits());
        quads.push([log_scale, boost, weight, threshold]);
        quads.extend(
            vector_quads(&term.mean).chain(matrix_quads(&term.whiten)).chain(matrix_quads(&term.colour)),
        );
    }
    quads
}

/// A model's part of the shader: `begin`, `density_at`, `measure` and `end`. Its own buffers are bound from 3.
pub struct Extension {
    pub source: String,
    pub tables: Vec<TableShape>,
    /// The invocations that run each chain together: a power of two, up to 256.
    pub parts: usize,
    /// The loop iterations of a step and a measurement beyond the walk's own, and those of a dispatch.
    pub step_iterations: usize,
    pub dispatch_iterations: usize,
}

/// The sizes that the shader and its buffers share.
struct Shape {
    components: usize,
    blocks: usize,
    tiles: usize,
}

impl Shape {
    fn of(walk: &Walk) -> Self {
        let blocks = walk.dimensions.div_ceil(4);
        Self { components: walk.terms.len(), blocks, tiles: blocks * (blocks + 1) / 2 }
    }

    fn component_size(&self) -> usize {
        1 + self.blocks + 8 * self.tiles
    }

    fn table(&self) -> TableShape {
        let elements = 1 + 4 * self.tiles + self.components * self.component_size();
        TableShape { name: "parameters", elements, element: Element::Quad, is_written: false }
    }
}

impl Extension {
    fn workgroup_size(&self) -> usize {
        self.parts.max(64)
    }

    /// A loop of n rounds counts n + 1 times.
    fn steps_per_dispatch(&self, walk: &Walk) -> u64 {
        let shape = Shape::of(walk);
        let per_product =
            if shape.blocks <= MAX_UNROLLED_BLOCKS { 3 } else { shape.blocks * (shape.blocks + 2) + 3 };
        let per_step_and_draw = 2 * (shape.components + 3) * per_product + 36 + self.step_iterations;
        ((LOOP_BUDGET - self.dispatch_iterations - 8) / per_step_and_draw).saturating_sub(1) as u64
    }

    pub fn shader(&self, walk: &Walk, chains: usize, caches: bool) -> Shader {
        let shape = Shape::of(walk);
        let is_small = shape.table().elements <= MAX_UNROLLED_QUADS;
        let cached = if is_small && caches { shape.table().elements } else { 0 };
        Shader::new(
            &[include_str!("../../shaders/walk.wgsl"), &self.source],
            &[&[shape.table()], &self.tables[..]].concat(),
        )
        .numbers([
            ("WORKGROUP_SIZE", self.workgroup_size()),
            ("CACHED", cached),
            ("PARTS", self.parts),
            ("CHAINS", chains),
            ("DIMENSIONS", walk.dimensions),
            ("BLOCKS", shape.blocks),
            ("COMPONENTS", shape.components),
            ("SEARCH_LEVELS", shape.components.next_power_of_two().ilog2().max(1) as usize),
            ("FREEDOM", walk.freedom.unwrap_or(0) as usize),
            ("PERIOD", walk.period as usize),
            ("UNWHITEN", 1),
            ("FIRST_COMPONENT", 1 + 4 * shape.tiles),
            ("COMPONENT_SIZE", shape.component_size()),
            ("MEAN", 1),
            ("WHITEN", 1 + shape.blocks),
            ("COLOUR", 1 + shape.blocks + 4 * shape.tiles),
        ])
        .reals([("IMPOSSIBLE", IMPOSSIBLE), ("MAX_MISMATCH", MAX_MISMATCH)])
        .flag("DIRECT", walk.is_direct)
        .unrolled("BLOCKS", shape.blocks, shape.blocks <= MAX_UNROLLED_BLOCKS)
        .unrolled("COMPONENTS", shape.components, is_small)
        .unrolled("CACHED", cached, true)
    }
}

pub struct GpuWalk {
    kernel: Kernel,
    stage: Stage,
    steps_per_dispatch: u64,
    pub walk: Walk,
    own: Range<usize>,
    steps_made: u64,
    parameters: Table,
    chains: Buffer,
    tallies: Buffer,
}

impl GpuWalk {
    pub fn new(
        gpu: &Gpu,
        walk: Walk,
        from: &Snapshot,
        extension: &Extension,
        buffers: &[Binding],
        tables: &[&Table],
    ) -> Result<Self> {
        let (shape, count) = (Shape::of(&walk), from.units.len());
        let tallies = gpu.zeroed("the tallies", 2 * count)?;
        let (chains, parameters) =
            (gpu.zeroed("the chains", 4 * (2 + shape.blocks) * count)?, gpu.table(shape.table())?);
        let buffers = [&[Binding::Storage(&chains), Binding::Storage(&tallies)], buffers].concat();
        let mut kernel = Kernel::new(gpu)?;
        let program = kernel.compile(
            &extension.shader(&walk, count, gpu.is_tuned_for_lavapipe()),
            &buffers,
            &[&[&parameters], tables].concat(),
        )?;
        let stage =
            kernel.stage(&program, "walk", (count * extension.parts).div_ceil(extension.workgroup_size()))?;
        let steps_per_dispatch = extension.steps_per_dispatch(&walk);
        let mut chains = Self {
            kernel,
            stage,
            steps_per_dispatch,
            walk,
            own: from.units.clone(),
            steps_made: 0,
            parameters,
            chains,
            tallies,
        };
        chains.restore(from).map(|()| chains)
    }

    pub fn gpu(&self) -> &Gpu {
        self.kernel.gpu()
    }

    /// Uploads the walk as it now is, and these chains.
    pub fn restore(&mut self, from: &Snapshot) -> Result<()> {
        let dimensions = self.walk.dimensions;
        let chain = |chain: usize| {
            let position =
                DVector::from_fn(dimensions, |coordinate, _| snapshot::real(from, chain, 3 + coordinate));
            let head = [from.streams[chain], quad(|index| snapshot::real(from, chain, index % 3))];
            head.into_iter().chain(vector_quads(&position)).collect::<Vec<_>>()
        };
        self.gpu().write(
            &self.chains,
            &(0..self.own.len()).into_par_iter().flat_map_iter(chain).collect::<Vec<_>>(),
        );
        self.steps_made = from.steps;
        self.gpu().fill(&self.parameters, pack(&self.walk).into_flattened())
    }

    /// Makes so many steps, with a measurement after every `thin`. Returns the accepted proposals.
    pub fn run(&mut self, steps: u64, thin: Option<u64>) -> Result<u64> {
        let (first_step, steps_per_dispatch) = (self.steps_made, self.steps_per_dispatch);
        self.steps_made += steps;
        let schedule = Schedule {
            steps,
            thin,
            first_step,
            steps_per_dispatch,
            phases: self.walk.period,
            period: None,
            joins_draws: true,
        };
        self.kernel.run(schedule, |leg, _, dispatches| {
            // The largest models have no room for a step and a measurement in one dispatch.
            let apart = [Leg { measured: 0, ..leg }, Leg { steps: 0, ..leg }];
            let legs = if steps_per_dispatch == 0 && leg.measured == 1 { &apart[..] } else { &[leg] };
            dispatches.extend(legs.iter().map(|&leg| (self.stage, leg)));
        })?;
        let [tallies] = self.gpu().drain([(&self.tallies, 2 * self.own.len())])?;
        let work = steps + thin.map_or(0, |thin| steps / thin);
        let accepted =
            |tally: &[u32]| self.gpu().require_work(tally[1].into(), work).map(|()| u64::from(tally[0]));
        tallies.chunks(2).map(accepted).sum()
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        let (dimensions, chain_words) = (self.walk.dimensions, 4 * (2 + Shape::of(&self.walk).blocks));
        let words = self.gpu().read(&self.chains, 0..chain_words * self.own.len())?;
        Ok(snapshot::gather(self.own.clone(), self.steps_made, |chain| {
            let words = &words[chain * chain_words..];
            (
                std::array::from_fn(|index| words[index]),
                words[4..7].iter().chain(&words[8..8 + dimensions]).map(real),
            )
        }))
    }
}

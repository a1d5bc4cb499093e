//! How a graph's sweep is shared among invocations. No result depends on it.

use crate::boltzmann::acceptance::MAX_COST;
use crate::boltzmann::setup::{MIRROR, NODE_BITS, PACK, Setup, UNMIRRORED};
use crate::gpu::{Element, LOOP_BUDGET, Shader, TableShape};
use std::ops::Range;

/// A byte counts this many words.
pub const SPAN: usize = 255;
/// The most rounds of one block that has a schedule.
pub const MAX_SCHEDULE: usize = 1 << 12;
/// What a node costs the loop budget beside its pairs of links, and more if threads share it.
const NODE_ITERATIONS: usize = 24;
const SHARING_ITERATIONS: usize = 48;

/// What suits a kind of device.
#[derive(Clone, Copy)]
pub struct Appetite {
    workgroup_size: usize,
    /// The workgroups that keep it busy.
    workgroups: usize,
    /// The packs that share their reads, where there is work enough.
    group_packs: usize,
    /// A thread that shares a node gets at least this many links.
    part_links: usize,
    /// A sheet with a workgroup to itself has at most this many rounds in a typical pass.
    fused_rounds: usize,
}

impl Appetite {
    pub const HARDWARE: Self =
        Self { workgroup_size: 128, workgroups: 512, group_packs: 8, part_links: 32, fused_rounds: 2 };
    pub const LAVAPIPE: Self =
        Self { workgroup_size: 16, workgroups: 8, group_packs: 8, part_links: 2048, fused_rounds: 8 };
}

/// Some nodes of one colour.
pub struct Pass {
    pub nodes: Range<usize>,
    /// The threads that share each node: a power of two.
    pub parts: usize,
    pub tile_nodes: usize,
}

pub struct Tiling {
    pub setup: Setup,
    pub workgroup_size: usize,
    pub group_packs: usize,
    pub passes: Vec<Pass>,
    /// The passes in one dispatch, if each sheet has just one workgroup.
    pub fused_steps: Option<u64>,
}

impl Tiling {
    pub fn new(setup: Setup, appetite: Appetite) -> Self {
        let Appetite { workgroup_size, workgroups, .. } = appetite;
        let (graph, packs, slots) = (&setup.graph, setup.packs().len(), setup.betas.len());
        let useful_parts = |links: usize| 1 << (links / appetite.part_links).max(1).ilog2();
        let typical =
            (graph.nodes() / graph.colours.len()) * useful_parts(graph.neighbours.len() / graph.nodes());
        let to_fill = workgroup_size.div_ceil(typical).next_power_of_two();
        let affordable = (packs * slots * typical.div_ceil(workgroup_size) / workgroups).max(1);
        let wanted = to_fill.max(appetite.group_packs.min(1 << affordable.ilog2()));
        // A last group that is mostly padding would waste more than sharing gains.
        let fits = |size: &usize| 4 * packs.next_multiple_of(*size) <= 5 * packs;
        let for_hubs = graph.colours.iter().map(|colour| graph.row(colour.start).len()).max().unwrap_or(0);
        let most = (workgroup_size / (for_hubs / LOOP_BUDGET + 1).next_power_of_two()).max(1);
        let group_packs = (0..=wanted.min(most).ilog2()).map(|bits| 1 << bits).rfind(fits).unwrap_or(1);

        let (rows, sheets) = (workgroup_size / group_packs, packs.div_ceil(group_packs) * slots);
        let mut passes = Vec::new();
        for colour in &graph.colours {
            // Idle threads share a node's links, and a hub's always are.
            let spare = (workgroups * rows / (sheets * colour.len())).max(rows / colour.len());
            let parts_of = |node: usize| {
                let links = graph.row(node).len();
                useful_parts(links).min(1 << spare.max(links / 1024).clamp(1, rows).ilog2())
            };
            let mut first = colour.start;
            while first < colour.end {
                let parts = parts_of(first);
                let end = (first..colour.end)
                    .find(|&node| parts_of(node) * 4 <= parts || (parts > 1 && parts_of(node) == 1));
                passes.push(Pass { nodes: first..end.unwrap_or(colour.end), parts, tile_nodes: 0 });
                first = end.unwrap_or(colour.end);
            }
        }

        let rounds = |pass: &Pass| (pass.nodes.len() * pass.parts).div_ceil(rows);
        let is_split = passes.iter().any(|pass| pass.parts > 1);
        let round_iterations = |pass: &Pass| {
            NODE_ITERATIONS
                + usize::from(is_split) * SHARING_ITERATIONS
                + graph.row(pass.nodes.start).len().div_ceil(2 * pass.parts)
        };
        let is_small = passes.iter().map(rounds).sum::<usize>() <= appetite.fused_rounds * passes.len();
        let iterations = passes.iter().map(|pass| 2 + rounds(pass) * round_iterations(pass));
        let (longest, sweep) = (iterations.clone().max().unwrap_or(1), iterations.sum::<usize>());
        let steps = (LOOP_BUDGET / longest).max(LOOP_BUDGET / sweep * passes.len());
        let fused_steps = Some(steps as u64).filter(|&steps| steps > 0 && (is_small || sheets >= workgroups));
        for pass in &mut passes {
            let plenty = (rounds(pass) * sheets / (4 * workgroups)).min(LOOP_BUDGET / round_iterations(pass));
            let tile_rounds = if fused_steps.is_some() { rounds(pass) } else { plenty.clamp(1, 32) };
            pass.tile_nodes = tile_rounds * rows / pass.parts;
        }
        Self { setup, workgroup_size, group_packs, passes, fused_steps }
    }

    pub fn groups(&self) -> usize {
        self.setup.packs().len().div_ceil(self.group_packs)
    }

    /// The live ones, each of a whole group.
    pub fn sheets(&self) -> usize {
        self.groups() * self.setup.betas.len()
    }

    pub fn sheet_words(&self) -> usize {
        self.setup.graph.nodes() * self.group_packs
    }

    /// The packs and reported slots of one draw, padding included.
    pub fn draw_columns(&self) -> usize {
        self.groups() * self.group_packs * self.setup.reported
    }

    pub fn tables(&self) -> [TableShape; 9] {
        let Setup { graph, pairs, betas, reported, block_draws, .. } = &self.setup;
        let sheets = self.sheets() + block_draws * self.groups() * reported;
        let table = |name, elements: usize, element, is_written| TableShape {
            name,
            elements: elements.max(1),
            element,
            is_written,
        };
        [
            table("states", sheets * self.sheet_words(), Element::Word, true),
            table("counts", reported * pairs.len() * PACK, Element::Atomic, true),
            table("slopes", betas.len().max(MAX_SCHEDULE), Element::Word, false),
            table("nodes", graph.nodes(), Element::Quad, false),
            table("links", graph.neighbours.len() / 2, Element::Quad, false),
            table("passes", self.passes.len(), Element::Quad, false),
            table("columns", 3 * self.sheets() * self.group_packs, Element::Quad, false),
            table("strips", graph.strips.len(), Element::Word, false),
            table("pairs", 2 * pairs.len(), Element::Word, false),
        ]
    }

    pub fn shader(&self) -> Shader {
        // A part of a field may be larger than the whole.
        let (setup, is_split) = (&self.setup, self.passes.iter().any(|pass| pass.parts > 1));
        let files = [
            include_str!("../../../shaders/graph.wgsl"),
            include_str!("../../../shaders/graph_measure.wgsl"),
        ];
        Shader::new(&files, &self.tables())
            .numbers([
                ("WORKGROUP_SIZE", self.workgroup_size),
                ("NODES", setup.graph.nodes()),
                ("GROUPS", self.groups()),
                ("GROUP_PACKS", self.group_packs),
                ("SLOTS", setup.betas.len()),
                ("REPORTED", setup.reported),
                ("PASSES", self.passes.len()),
                ("STRIPS", setup.graph.strips.len() - 1),
                ("PAIRS", setup.pairs.len().max(1)),
                ("FIELD_BITS", if is_split { 32 } else { setup.field_bits }),
                ("SPAN", SPAN),
                ("NODE_BITS", NODE_BITS as usize),
                ("MIRROR", MIRROR as usize),
                ("UNMIRRORED", UNMIRRORED as usize),
                ("MAX_COST", MAX_COST as usize),
            ])
            .flag("FUSES", self.fused_steps.is_some())
            .flag("SPLITS", is_split)
    }
}

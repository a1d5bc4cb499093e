//! Runs `exchange.wgsl` on a model's states.

use super::{Exchange, FACTORS, FRACTION_BITS, Seat, factors};
use crate::Result;
use crate::gpu::{Binding, Dispatch, Gpu, Kernel, Leg, Shader, Stage, Table, TableShape};
use wgpu::Buffer;

const WORKGROUP_SIZE: usize = 64;
/// The words that one invocation moves.
const APPLIED_WORDS: usize = 16;

pub struct GpuExchange {
    stages: [Stage; 2],
    seats: Buffer,
}

impl Exchange {
    /// The pairs of rungs in a round, those with a rung past either end included.
    fn pairs(&self) -> usize {
        if self.mirror_total.is_some() { self.rungs.len() } else { self.rungs.len() / 2 + 1 }
    }

    pub fn shader(&self, states: TableShape) -> Shader {
        let sheets = &self.sheets;
        Shader::new(
            &[include_str!("../../shaders/exchange.wgsl")],
            &[TableShape { name: "states", ..states }],
        )
        .numbers([
            ("WORKGROUP_SIZE", WORKGROUP_SIZE),
            ("GROUPS", sheets.groups),
            ("REPLICAS", sheets.replicas),
            ("RUNGS", self.rungs.len()),
            ("PAIRS", self.pairs()),
            ("GROUP_PACKS", sheets.group_packs),
            ("SHEET_WORDS", sheets.sheet_words),
            ("PACK_CHAINS", sheets.pack_chains),
            ("FIRST_CHAIN", sheets.first_chain as usize),
            ("MIRROR_TOTAL", self.mirror_total.unwrap_or(0) as usize),
            ("FRACTION_BITS", FRACTION_BITS),
            ("FACTORS", FACTORS),
            ("APPLIED_WORDS", APPLIED_WORDS),
        ])
        .flag("MIRRORS", self.mirror_total.is_some())
    }
}

impl GpuExchange {
    /// The model adds each chain's terms to `terms`, which every round leaves zero.
    pub fn new(
        kernel: &mut Kernel,
        exchange: &Exchange,
        seats: &[Seat],
        states: &Table,
        terms: &Buffer,
    ) -> Result<Self> {
        let (gpu, sheets) = (kernel.gpu(), &exchange.sheets);
        let (rungs, factors) =
            (gpu.upload("the rungs", &exchange.rungs)?, gpu.upload("the factors", &factors())?);
        let seats = gpu.upload("the swaps", seats)?;
        let buffers = [&rungs, &factors, &seats, terms].map(Binding::Storage);
        let program = kernel.compile(&exchange.shader(states.shape), &buffers, &[states])?;
        let workgroups = |each: usize| {
            (sheets.groups * sheets.replicas * exchange.pairs() * each).div_ceil(WORKGROUP_SIZE)
        };
        let decide = kernel.stage(&program, "decide", workgroups(sheets.group_packs))?;
        let apply = kernel.stage(
            &program,
            "apply",
            workgroups(sheets.sheet_words.div_ceil(APPLIED_WORDS * sheets.group_packs) * sheets.group_packs),
        )?;
        Ok(Self { stages: [decide, apply], seats })
    }

    pub fn push_round(&self, round: u64, dispatches: &mut Vec<Dispatch>) {
        dispatches.extend(
            self.stages.map(|stage| (stage, Leg { draws: 1, phase: (round % 2) as u32, ..Leg::default() })),
        );
    }

    /// Reads the seats, lets `change` at them, and writes them back.
    pub fn with_seats(&self, gpu: &Gpu, change: impl FnOnce(&mut [Seat])) -> Result<Vec<Seat>> {
        let mut seats =
            bytemuck::cast_slice(&gpu.read(&self.seats, 0..self.seats.size() as usize / 4)?).to_vec();
        change(&mut seats);
        gpu.write(&self.seats, &seats);
        Ok(seats)
    }
}

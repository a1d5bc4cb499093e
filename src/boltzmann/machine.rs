//! Persistent chains, for training: the caller advances them, changes their weights and clamps their units.

use super::acceptance::Acceptance;
use super::couplings::Couplings;
use super::graph::Graph;
use super::quadratic::require_weights;
use super::setup::{PACK, Setup, Sweeper, Work};
use super::{Boltzmann, Quadratic, Vartype};
use crate::chains::{self, Update};
use crate::error::require;
use crate::gpu::DeviceInfo;
use crate::{Device, Model, Result, Settings};
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;
use std::sync::Arc;

/// The work of one call to a device, in spin flips.
const BLOCK_COST: u64 = 1 << 32;

#[derive(Debug, Clone, Copy)]
pub struct MachineSettings {
    pub chains: usize,
    pub beta: f64,
    /// [`Update::Gibbs`] or [`Update::Metropolis`].
    pub update: Update,
    /// By default a fresh one.
    pub seed: Option<u64>,
}

impl Default for MachineSettings {
    fn default() -> Self {
        Self { chains: 128, beta: 1.0, update: Update::Gibbs, seed: None }
    }
}

/// Means over the chains as they stand.
#[derive(Debug, Clone, PartialEq)]
pub struct Means {
    pub units: Vec<f64>,
    /// Of xᵢxⱼ, in the order of [`Quadratic::edges`].
    pub edges: Vec<f64>,
}

/// Live chains of a Boltzmann machine. They start at random, with no warm-up and no verdict.
///
/// ```
/// use metrogpu::{Device, Machine, MachineSettings, Quadratic, Vartype};
///
/// let pair = Quadratic::new(Vartype::Binary, vec![0.0, 20.0], [([0, 1], -40.0)], 0.0)?;
/// let settings = MachineSettings { chains: 2, ..Default::default() };
/// let mut machine = Machine::new(pair, &settings, &Device::cpu())?;
/// machine.clamp(&[0], &[0, 1])?;
/// machine.advance(1)?;
/// assert_eq!(machine.states()?, [0, 0, 1, 1]);
/// # Ok::<(), metrogpu::Error>(())
/// ```
pub struct Machine {
    quadratic: Quadratic,
    setup: Setup,
    sweeper: Box<dyn Sweeper>,
    device: DeviceInfo,
    clamped: Vec<usize>,
    block_sweeps: u64,
    sweeps_made: u64,
}

impl Machine {
    pub fn new(quadratic: Quadratic, settings: &MachineSettings, device: &Device) -> Result<Self> {
        let MachineSettings { chains, beta, update, seed } = *settings;
        require!(
            matches!(update, Update::Gibbs | Update::Metropolis),
            "persistent chains take the update gibbs or metropolis"
        );
        let (model, settings) = (
            Boltzmann::new(quadratic, &[beta])?,
            Settings { chains: Some(chains), seed, ..Default::default() },
        );
        settings.validate(&model)?;
        let setup = Setup {
            betas: vec![beta],
            field_bits: 32,
            ..model.plain_setup(Acceptance::of(update), settings.seed_or_fresh(), chains)
        };
        let (mut sweeper, device) = device.start(|gpu| setup.sweeper(gpu, &|_, _| None))?;
        sweeper.set_words(setup.random_words(0, |_, word| word))?;
        let block_sweeps =
            (BLOCK_COST / (model.scale().step_cost * chains.next_multiple_of(PACK) as u64)).max(1);
        let quadratic = Arc::unwrap_or_clone(model.quadratic);
        Ok(Self {
            quadratic,
            setup,
            sweeper,
            device: device.info(),
            clamped: Vec::new(),
            block_sweeps,
            sweeps_made: 0,
        })
    }

    /// With a model's weights and clamps, at the settings' β.
    pub fn of_model(model: &Boltzmann, settings: &MachineSettings, device: &Device) -> Result<Self> {
        require!(
            model.betas.len() == 1,
            "persistent chains are at one temperature, and this model has {}",
            model.betas.len()
        );
        let mut machine = Self::new(model.quadratic().clone(), settings, device)?;
        let values: Vec<i8> =
            model.clamps.values().map(|&is_set| model.quadratic.vartype.value(is_set)).collect();
        machine.clamp(&Vec::from_iter(model.clamps.keys().copied()), &values).map(|()| machine)
    }

    pub fn quadratic(&self) -> &Quadratic {
        &self.quadratic
    }

    pub fn chains(&self) -> usize {
        self.setup.own.len()
    }

    pub fn seed(&self) -> u64 {
        self.setup.seed
    }

    pub fn device(&self) -> &DeviceInfo {
        &self.device
    }

    /// The sweeps that take a fraction of a second.
    pub fn block_sweeps(&self) -> u64 {
        self.block_sweeps.min(chains::MAX_BLOCK_STEPS)
    }

    pub fn advance(&mut self, sweeps: u64) -> Result<()> {
        let end = self.sweeps_made.saturating_add(sweeps);
        while self.sweeps_made < end {
            let thin = self.block_sweeps().min(end - self.sweeps_made);
            self.sweeper.sweep(Work {
                sweeps_made: self.sweeps_made,
                draws: 1,
                thin,
                is_measured: false,
                moves_idle: false,
                schedule: None,
            })?;
            self.sweeps_made += thin;
        }
        Ok(())
    }

    /// New weights for the same graph: one per unit, and one per edge in the order of [`Quadratic::edges`].
    pub fn set_weights(&mut self, biases: &[f64], weights: &[f64]) -> Result<()> {
        self.set_signed_weights(1.0, biases, weights)
    }

    pub(super) fn set_signed_weights(&mut self, sign: f64, biases: &[f64], weights: &[f64]) -> Result<()> {
        let (units, edges) = (self.quadratic.units(), self.quadratic.edges.len());
        require!(biases.len() == units, "there are {} biases for {units} units", biases.len());
        require!(weights.len() == edges, "there are {} weights for {edges} edges", weights.len());
        require_weights(biases).and(require_weights(weights))?;
        for (old, new) in [(&mut self.quadratic.biases, biases), (&mut self.quadratic.weights, weights)] {
            old.iter_mut().zip(new).for_each(|(old, new)| *old = sign * new + 0.0);
        }
        self.upload(Couplings::new(&self.quadratic, &self.setup.graph, self.clamped.iter().copied()))
    }

    fn upload(&mut self, couplings: Couplings) -> Result<()> {
        self.setup.couplings = couplings.into();
        self.sweeper.set_couplings(self.setup.couplings.clone())
    }

    /// Holds these units, and frees all others. The values are by chain and then unit, or one row for all chains.
    pub fn clamp(&mut self, units: &[usize], values: &[i8]) -> Result<()> {
        self.write(units, values)?;
        if self.clamped == units {
            return Ok(());
        }
        self.clamped = units.into();
        let is_clamped = Couplings::clamped_nodes(&self.quadratic, &self.setup.graph, units.iter().copied());
        self.upload(Couplings { is_clamped, ..Couplings::clone(&self.setup.couplings) })
    }

    /// By chain and then unit, or one state for all chains. Clamped units are held at their new values.
    pub fn set_states(&mut self, states: &[i8]) -> Result<()> {
        self.write(&Vec::from_iter(0..self.quadratic.units()), states)
    }

    fn write(&mut self, units: &[usize], values: &[i8]) -> Result<()> {
        let mut words = self.sweeper.words()?;
        write_states(&self.quadratic, &self.setup, &mut words, units, values)?;
        self.sweeper.set_words(words)
    }

    /// By chain, then unit.
    pub fn states(&self) -> Result<Vec<i8>> {
        Ok(read_states(&self.quadratic, &self.setup.by_unit(&self.sweeper.words()?), self.chains()))
    }

    pub fn means(&self) -> Result<Means> {
        let (Graph { node_of, .. }, words) = (&*self.setup.graph, self.sweeper.words()?);
        // By unit: its bits in all chains.
        let length = self.chains().div_ceil(64);
        let mut rows = vec![0u64; self.quadratic.units() * length];
        for (pack, sheet) in words.chunks(node_of.len()).enumerate() {
            let own = self.setup.bits(&self.setup.own, pack);
            for (row, &node) in rows.chunks_mut(length).zip(node_of) {
                row[pack / 2] |= u64::from(sheet[node as usize] & own) << (pack % 2 * PACK);
            }
        }
        let (per_chain, is_spin) = ((self.chains() as f64).recip(), self.quadratic.vartype == Vartype::Spin);
        let share =
            |row: &[u64]| f64::from(row.iter().map(|bits| bits.count_ones()).sum::<u32>()) * per_chain;
        let shares: Vec<f64> = rows.chunks(length).map(share).collect();
        let mut edges = vec![0.0; self.quadratic.edges.len()];
        edges.par_chunks_mut(1 << 14).zip(self.quadratic.edges.par_chunks(1 << 14)).for_each(|(means, edges)| {
            dispatch!(Level::new(), _simd => for (mean, edge) in means.iter_mut().zip(edges) {
                let (first, second) = (edge[0] as usize, edge[1] as usize);
                let mut count = 0;
                for (a, b) in rows[first * length..][..length].iter().zip(&rows[second * length..][..length]) {
                    count += if is_spin { a ^ b } else { a & b }.count_ones();
                }
                *mean = if is_spin { 1.0 - 2.0 * f64::from(count) * per_chain } else { f64::from(count) * per_chain };
            })
        });
        Ok(Means {
            units: shares.into_iter().map(|share| if is_spin { 2.0 * share - 1.0 } else { share }).collect(),
            edges,
        })
    }
}

/// Sets some units in sheets that are by node, from values by chain and unit or from one row.
pub(super) fn write_states(
    model: &Quadratic,
    setup: &Setup,
    words: &mut [u32],
    units: &[usize],
    values: &[i8],
) -> Result<()> {
    let (chains, width) = (setup.own.len(), units.len());
    require!(
        values.len() == width || values.len() == chains * width,
        "there are {} values, but {chains} chains of {width} units need {} or {width}",
        values.len(),
        chains * width
    );
    require!(
        units.iter().all(|&unit| unit < model.units()),
        "the units are counted from 0, and there are only {}",
        model.units()
    );
    values.iter().try_for_each(|&value| model.vartype.is_set(value).map(drop))?;
    for (chain, row) in values.chunks(width.max(1)).cycle().take(chains).enumerate() {
        let sheet = &mut words[chain / PACK * setup.graph.nodes()..];
        for (&unit, &value) in units.iter().zip(row) {
            let word = &mut sheet[setup.graph.node_of[unit] as usize];
            *word = *word & !(1 << (chain % PACK)) | u32::from(value == 1) << (chain % PACK);
        }
    }
    Ok(())
}

/// By chain and unit, from sheets that are by unit.
pub(super) fn read_states(model: &Quadratic, words: &[u32], chains: usize) -> Vec<i8> {
    let mut states = Vec::with_capacity(chains * model.units());
    for chain in 0..chains {
        let sheet = &words[chain / PACK * model.units()..][..model.units()];
        states.extend(sheet.iter().map(|word| model.vartype.value(word >> (chain % PACK) & 1 == 1)));
    }
    states
}

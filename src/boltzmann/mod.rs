//! Boltzmann machines on any graph.

mod acceptance;
mod anneal;
mod chains;
mod couplings;
mod cpu;
mod exact;
mod formats;
mod gpu;
mod graph;
mod json;
mod log_z;
mod machine;
mod quadratic;
mod rbm;
mod scales;
mod setup;
mod transition;
mod tuning;

pub use anneal::{Anneal, AnnealSettings, Best, Cooling, anneal, anneal_with_progress};
pub use formats::Format;
pub use machine::{Machine, MachineSettings, Means};
pub use quadratic::{Objective, Quadratic, Vartype};
pub use rbm::{Rbm, RbmMoments};
pub use transition::Transition;

use crate::chains::{
    self as seam, Chains, Exact, Levels, LogZ, Model, Moments, Observables, Plan, Quantity, Rounding, Scale,
    Snapshot, StateShape, Tuning, Update,
};
use crate::error::require;
use crate::gpu::Gpu;
use crate::stats::Census;
use crate::text;
use crate::{Error, Result, exchange};
use acceptance::Acceptance;
use couplings::Couplings;
use graph::Graph;
use setup::{MIRROR, PACK, Setup, UNMIRRORED};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

/// The most bits of states in all chains together: 8 GiB of them.
const MAX_BITS: usize = 1 << 36;
/// An excitation that a run has missed costs about this many times the temperature.
const RARE_EXCITATION: f64 = 8.0;

/// p(x) ∝ exp(−βE(x)), at one temperature or several.
///
/// ```
/// use metrogpu::{Boltzmann, Model, Quadratic, Vartype};
///
/// let pair = Quadratic::new(Vartype::Spin, vec![0.0; 2], [([0, 1], -1.0)], 0.0)?;
/// let model = Boltzmann::new(pair, &[0.5])?.clamped([("0", 1)])?;
/// assert!((model.exact()[0].means["x[1]"] - 0.5f64.tanh()).abs() < 1e-12);
/// # Ok::<(), metrogpu::Error>(())
/// ```
#[derive(Clone)]
pub struct Boltzmann {
    quadratic: Arc<Quadratic>,
    betas: Vec<f64>,
    /// By unit: whether it is held set.
    clamps: BTreeMap<usize, bool>,
    has_log_z: bool,
    /// Made when first needed: showing a stored run needs neither.
    prepared: OnceLock<(Arc<Graph>, Arc<Couplings>)>,
    /// [`Couplings::rounding`] and [`Couplings::level_spacing`], which every temperature shares.
    grain: OnceLock<([f64; 2], u64)>,
}

impl Boltzmann {
    pub const MAX_BETA: f64 = 1e100;

    pub fn new(quadratic: Quadratic, betas: &[f64]) -> Result<Self> {
        let betas = seam::valid_betas(betas, Self::MAX_BETA)?;
        Ok(Self {
            quadratic: quadratic.into(),
            betas,
            clamps: BTreeMap::new(),
            has_log_z: false,
            prepared: OnceLock::new(),
            grain: OnceLock::new(),
        })
    }

    /// Holds the units with these labels at these values.
    pub fn clamped<L: AsRef<str>>(mut self, clamps: impl IntoIterator<Item = (L, i8)>) -> Result<Self> {
        let mut units = None;
        for (label, value) in clamps {
            let label = label.as_ref();
            let unit = units.get_or_insert_with(|| self.quadratic.labels.units()).get(label);
            let unit = *unit
                .ok_or_else(|| Error::Input(format!("cannot clamp {label:?}: no unit has that label")))?;
            let is_set = self.quadratic.vartype.is_set(value);
            let is_set = is_set.map_err(|error| Error::Input(format!("cannot clamp {label:?}: {error}")))?;
            require!(
                *self.clamps.entry(unit).or_insert(is_set) == is_set,
                "{label:?} is clamped to two values"
            );
        }
        Ok(Self { prepared: OnceLock::new(), ..self })
    }

    /// Makes a run estimate `log_z` too, by annealed importance sampling.
    pub fn with_log_z(self) -> Self {
        Self { has_log_z: true, ..self }
    }

    pub fn quadratic(&self) -> &Quadratic {
        &self.quadratic
    }

    fn prepared(&self) -> &(Arc<Graph>, Arc<Couplings>) {
        self.prepared.get_or_init(|| {
            let graph = Graph::new(self.quadratic.units(), &self.quadratic.edges);
            let couplings = Couplings::new(&self.quadratic, &graph, self.clamps.keys().copied());
            (graph.into(), couplings.into())
        })
    }

    fn free_units(&self) -> usize {
        self.quadratic.units() - self.clamps.len()
    }

    /// The word that a node starts with, unless it is clamped.
    fn held(&self, node: usize, word: u32) -> u32 {
        let clamp = self.clamps.get(&(self.prepared().0.unit_of[node] as usize));
        clamp.map_or(word, |&is_set| u32::from(is_set).wrapping_neg())
    }

    fn plain_setup(&self, acceptance: Acceptance, seed: u64, chains: usize) -> Setup {
        let (graph, couplings) = self.prepared().clone();
        Setup::plain(graph, couplings, acceptance, seed, chains)
    }

    fn setup(&self, plan: &Plan) -> Setup {
        let (graph, couplings) = self.prepared();
        let parts = couplings.mirrored_parts(graph);
        let of_unit = |&node: &u32| [node, parts[node as usize].map_or(UNMIRRORED, |part| part | MIRROR)];
        let units = graph.node_of[..self.quadratic.units()].iter().map(of_unit);
        let edges = self.quadratic.edges.iter().map(|edge| edge.map(|unit| graph.node_of[unit as usize]));
        Setup {
            own: plan.own.clone(),
            betas: [&self.betas[..], &plan.tuning.extra_betas].concat(),
            is_tempered: plan.tuning.update == Update::Tempering,
            reported: self.betas.len(),
            block_draws: plan.block_draws as usize,
            pairs: if plan.is_pilot() { Arc::new([]) } else { units.chain(edges).collect() },
            counted: Census::counted(&plan.own, plan.chains),
            ..self.plain_setup(Acceptance::of(plan.tuning.update), plan.seed, plan.chains)
        }
    }

    fn moments(&self) -> Moments {
        let Quadratic { labels, edges, vartype, .. } = &*self.quadratic;
        let clamped = self.clamps.keys().copied().collect();
        Moments {
            labels: labels.clone(),
            edges: edges.clone(),
            are_spins: *vartype == Vartype::Spin,
            clamped,
        }
    }

    fn scale_with(&self, rungs: usize) -> Scale {
        let (nodes, edges) = (self.quadratic.units().max(1), self.quadratic.edges.len());
        Scale {
            updates_per_step: (self.free_units() * rungs) as u64,
            step_cost: ((4 * nodes + edges / 3 + 8) * rungs) as u64,
            max_chains: MAX_BITS / (nodes * rungs) / PACK * PACK,
            pack_chains: PACK,
            draws_per_ess: 10.0,
            bytes_per_draw: self.betas.len() * (nodes.div_ceil(8) + 8),
            default_ess: 2500.0,
            is_integer: false,
            patience: 1 << 20,
            rare_steps: 1,
            rungs,
            samples: None,
        }
    }

    /// The model without its temperatures.
    pub(crate) fn title(&self) -> String {
        let clamped =
            if self.clamps.is_empty() { String::new() } else { format!(", {} clamped", self.clamps.len()) };
        format!("{}{clamped}", self.quadratic)
    }
}

impl fmt::Display for Boltzmann {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, {}", self.title(), text::temperatures(&self.betas))
    }
}

impl Model for Boltzmann {
    fn to_json(&self) -> serde_json::Value {
        json::write(self)
    }

    fn betas(&self) -> &[f64] {
        &self.betas
    }

    fn observables(&self, result: usize) -> Observables {
        let (couplings, beta) = (&self.prepared().1, self.betas[result]);
        let grain =
            self.grain.get_or_init(|| (couplings.rounding(&self.quadratic), couplings.level_spacing()));
        let ([flip_rounding, energy_rounding], spacing) = (grain.0, grain.1 as f64);
        let (reach, spacing) =
            ((couplings.reach / spacing).ceil() * spacing * couplings.quantum, spacing * couplings.quantum);
        let energy = Quantity {
            name: "energy".into(),
            offset: self.quadratic.offset,
            scale: 1.0,
            quantum: couplings.largest_flip.min(RARE_EXCITATION / beta).max(energy_rounding).max(1e-300),
            levels: Some(Levels { lowest: couplings.base - reach, highest: couplings.base + reach, spacing }),
            range: None,
        };
        let labels = Some(self.quadratic.labels.clone());
        Observables {
            quantities: vec![energy],
            histograms: 1,
            state: Some(StateShape { shape: vec![self.quadratic.units()], is_real: false, labels }),
            moments: Some(self.moments()),
            rounding: Rounding { log_probability: beta * flip_rounding, value: energy_rounding },
            has_log_z: self.has_log_z,
            ..Observables::default()
        }
    }

    fn scale(&self) -> Scale {
        self.scale_with(self.betas.len())
    }

    fn tuned_scale(&self, tuning: &Tuning) -> Scale {
        let scale = self.scale_with(self.betas.len() + tuning.extra_betas.len());
        if tuning.update == Update::Tempering {
            Scale { rare_steps: 2 * exchange::PERIOD, ..scale }
        } else {
            scale
        }
    }

    fn checked_update(&self) -> Update {
        Update::Auto
    }

    fn tune(&self, update: Update, seed: u64, chains: usize) -> Result<Tuning> {
        tuning::tune(self, update, seed, chains)
    }

    fn better_update(&self, update: Update) -> Option<Update> {
        (update != Update::Tempering).then_some(Update::Tempering)
    }

    fn start(&self, plan: &Plan, snapshot: Option<&Snapshot>, gpu: Option<&Gpu>) -> Result<Box<dyn Chains>> {
        Ok(Box::new(chains::GraphChains::new(self, self.setup(plan), plan, snapshot, gpu)?))
    }

    fn log_z(&self, seed: u64, ess: f64, gpu: Option<&Gpu>, go_on: seam::GoOn) -> Result<Vec<LogZ>> {
        log_z::estimate(self, seed, ess, gpu, go_on)
    }

    fn exact(&self) -> Vec<Exact> {
        exact::solve(self)
    }
}

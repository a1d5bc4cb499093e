//! Simulated annealing: the search for a model's lowest energy.

mod cooling;

pub use cooling::Cooling;

use super::Boltzmann;
use super::acceptance::Acceptance;
use super::gpu::MAX_SCHEDULE;
use super::machine::{read_states, write_states};
use super::setup::{PACK, Setup, Sweeper, Work};
use crate::error::require;
use crate::gpu::DeviceInfo;
use crate::run::Monitor;
use crate::{Device, Ending, Model, Phase, Progress, Result, Settings};
use cooling::Schedule;
use indexmap::IndexMap;
use rayon::prelude::*;
use serde::Serialize;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

/// The work of the last anneal of a default search, and of one block, in spin flips.
const DEFAULT_COST: u64 = 1 << 35;
const BLOCK_COST: u64 = 1 << 31;
/// The last anneal of a default search is at least this long, and the first about this.
const LEAST_DEFAULT_SWEEPS: u64 = 1 << 10;
const FIRST_SWEEPS: u64 = 64;
const GROWTH: u64 = 4;
/// A default search ends early once so many chains of two anneals in a row have ended at its best energy.
const CONVINCING_CHAINS: usize = 16;
const QUENCH_SWEEPS: u64 = 8;
const TARGET_TIME_LIMIT: Duration = Duration::from_secs(600);

/// How to anneal. With none of `sweeps`, `target` and `time_limit`, anneals grow to a fixed amount of work.
#[derive(Debug, Clone, Default)]
pub struct AnnealSettings {
    pub chains: Option<usize>,
    /// Make one anneal of this length.
    pub sweeps: Option<u64>,
    pub cooling: Cooling,
    /// Stop once the objective is this good.
    pub target: Option<f64>,
    /// Spend this long on anneals of growing length. With a `target` it is ten minutes by default.
    pub time_limit: Option<Duration>,
    pub seed: Option<u64>,
    /// By chain and then unit, for the first chains. The others start at random.
    pub initial_states: Vec<i8>,
}

/// The result of [`anneal`].
#[derive(Debug, Clone, Serialize)]
pub struct Anneal {
    pub version: &'static str,
    pub device: DeviceInfo,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_note: Option<String>,
    pub seed: u64,
    pub chains: usize,
    /// The sweeps of each anneal that was completed, and the first and last β of one.
    pub anneals: Vec<u64>,
    pub beta: [f64; 2],
    pub updates: u64,
    pub seconds: f64,
    pub ending: Ending,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reached_target: Option<bool>,
    /// Each chain's last, in f64 from the model's own weights.
    pub energies: Vec<f64>,
    pub best: Best,
    /// The last states, by pack and unit.
    #[serde(skip)]
    words: Vec<u32>,
}

/// The best state at the end of any anneal.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Best {
    pub energy: f64,
    /// In the model's own terms: see [`crate::Objective`].
    pub objective: f64,
    pub state: IndexMap<String, i8>,
}

impl Anneal {
    /// Each chain's last state, by chain and then unit.
    pub fn states(&self, model: &Boltzmann) -> Vec<i8> {
        read_states(&model.quadratic, &self.words, self.chains)
    }
}

/// Searches a model for its lowest energy. Its temperatures play no part.
///
/// ```
/// use metrogpu::{AnnealSettings, Boltzmann, Device, Format, Quadratic, anneal};
///
/// let triangle = Quadratic::parse(b"3 3\n1 2 1\n2 3 1\n1 3 5", Some(Format::Gset), None)?;
/// let found = anneal(&Boltzmann::new(triangle, &[1.0])?, &AnnealSettings::default(), &Device::cpu())?;
/// assert_eq!(found.best.objective, 6.0);
/// # Ok::<(), metrogpu::Error>(())
/// ```
pub fn anneal(model: &Boltzmann, settings: &AnnealSettings, device: &Device) -> Result<Anneal> {
    anneal_with_progress(model, settings, device, &mut |_| ControlFlow::Continue(()))
}

/// Like [`anneal`], and calls `monitor` after each block. If it breaks, the chains are quenched where they stand.
pub fn anneal_with_progress(
    model: &Boltzmann,
    settings: &AnnealSettings,
    device: &Device,
    monitor: Monitor,
) -> Result<Anneal> {
    let model = &Boltzmann { betas: vec![0.0], ..model.clone() };
    let (quadratic, step_cost) = (&*model.quadratic, model.scale().step_cost);
    let chains = settings
        .chains
        .unwrap_or(((1 << 18) / step_cost as usize).next_power_of_two().clamp(2 * PACK, 8 * PACK));
    let common = Settings { chains: Some(chains), seed: settings.seed, ..Settings::default() };
    common.validate(model)?;
    require!(settings.sweeps <= Some(1 << 40), "--sweeps is past the limit of 2^40");
    require!(settings.target.is_none_or(f64::is_finite), "--target must be a finite number");
    let given = settings.initial_states.len();
    require!(
        given.is_multiple_of(quadratic.units()) && given <= chains * quadratic.units(),
        "there are {given} initial values, which are not the states of up to {chains} chains"
    );
    let (schedule, setup) = (
        Schedule::new(model, &settings.cooling)?,
        model.plain_setup(Acceptance::DESCENDING, common.seed_or_fresh(), chains),
    );
    let (sweeper, device) = device.start(|gpu| setup.sweeper(gpu, &|_, _| None))?;

    let (began, sweep_cost) = (Instant::now(), step_cost * chains.next_multiple_of(PACK) as u64);
    let has_default_limit = settings.target.is_some() && settings.sweeps.is_none();
    let time_limit = settings.time_limit.or(has_default_limit.then_some(TARGET_TIME_LIMIT));
    let block_sweeps = (BLOCK_COST / sweep_cost).clamp(1, MAX_SCHEDULE as u64);
    let mut search =
        Search { model, settings, setup, sweeper, schedule, block_sweeps, began, time_limit, sweeps_made: 0 };
    let longest = (DEFAULT_COST / sweep_cost).clamp(LEAST_DEFAULT_SWEEPS, 1 << 20);
    let first = if time_limit.is_some() {
        FIRST_SWEEPS
    } else {
        longest / GROWTH.pow((longest / FIRST_SWEEPS).ilog(GROWTH))
    };

    let (mut sweeps, mut anneals, mut convinced) = (settings.sweeps.unwrap_or(first), Vec::new(), 0);
    let mut best: Option<(f64, Vec<i8>)> = None;
    let is_reached = |energy: f64, target: f64| {
        let (objective, slack) = (quadratic.objective_at(energy), 1e-12 * target.abs());
        if quadratic.objective == super::Objective::Minimum {
            objective <= target + slack
        } else {
            objective >= target - slack
        }
    };
    loop {
        let (started, stop) = (Instant::now(), search.run(anneals.len(), sweeps, monitor)?);
        anneals.extend(stop.is_none().then_some(sweeps));
        let words = search.setup.by_unit(&search.sweeper.words()?);
        let sheets = words.par_chunks(search.setup.graph.nodes());
        let mut energies: Vec<f64> = sheets.flat_map_iter(|sheet| quadratic.energies(sheet)).collect();
        energies.truncate(chains);
        let (chain, &lowest) =
            energies.iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1)).expect("there are chains");
        let (energy, state) = best.take().filter(|(energy, _)| *energy <= lowest).unwrap_or_else(|| {
            let sheet = &words[chain / PACK * quadratic.units()..][..quadratic.units()];
            convinced = 0;
            (
                lowest,
                sheet.iter().map(|word| quadratic.vartype.value(word >> (chain % PACK) & 1 == 1)).collect(),
            )
        });
        let at_best = energies.iter().filter(|&&found| found <= energy + 1e-12 * energy.abs()).count();
        convinced = if at_best >= CONVINCING_CHAINS { convinced + 1 } else { 0 };
        let reached_target = settings.target.map(|target| is_reached(energy, target));
        let next = match time_limit {
            _ if stop.is_some() || settings.sweeps.is_some() || reached_target == Some(true) => None,
            Some(limit) => next_length(
                sweeps,
                started.elapsed(),
                limit.saturating_sub(began.elapsed()),
                settings.target.is_some(),
            ),
            None => Some(GROWTH * sweeps)
                .filter(|&next| next <= longest && (convinced < 2 || sweeps < LEAST_DEFAULT_SWEEPS)),
        };
        let Some(next) = next else {
            let state = quadratic.labels.iter().zip(state).collect();
            return Ok(Anneal {
                version: env!("CARGO_PKG_VERSION"),
                device: device.info(),
                device_note: device.note,
                seed: search.setup.seed,
                chains,
                anneals,
                beta: [0, sweeps.max(1) - 1].map(|sweep| search.schedule.beta(sweep, sweeps.max(1))),
                updates: search.sweeps_made * (chains * model.free_units()) as u64,
                seconds: began.elapsed().as_secs_f64(),
                ending: stop.unwrap_or(Ending::Finished),
                reached_target,
                energies,
                best: Best { energy, objective: quadratic.objective_at(energy), state },
                words,
            });
        };
        (best, sweeps) = (Some((energy, state)), next);
    }
}

/// The next anneal is longer, and the last one fills the time that is left. A target may come soon, so they then grow slowly.
fn next_length(sweeps: u64, took: Duration, left: Duration, has_target: bool) -> Option<u64> {
    let fitting = 0.9 * sweeps as f64 * left.div_duration_f64(took);
    let grown = if has_target { sweeps + sweeps / 2 } else { GROWTH * sweeps };
    let next = if fitting < 2.5 * grown as f64 { fitting as u64 } else { grown };
    Some(next).filter(|&next| next >= (sweeps / 16).max(FIRST_SWEEPS))
}

struct Search<'a> {
    model: &'a Boltzmann,
    settings: &'a AnnealSettings,
    setup: Setup,
    sweeper: Box<dyn Sweeper>,
    schedule: Schedule<'a>,
    block_sweeps: u64,
    began: Instant,
    time_limit: Option<Duration>,
    sweeps_made: u64,
}

impl Search<'_> {
    fn sweep(&mut self, betas: &[f64]) -> Result<()> {
        let work = Work {
            sweeps_made: self.sweeps_made,
            draws: betas.len(),
            thin: 1,
            is_measured: false,
            moves_idle: false,
            schedule: Some(betas),
        };
        self.sweeps_made += betas.len() as u64;
        self.sweeper.sweep(work).map(drop)
    }

    fn first_words(&self, round: usize) -> Result<Vec<u32>> {
        let (quadratic, given) = (&*self.model.quadratic, &self.settings.initial_states);
        let mut words = self.setup.random_words(round, |_, word| word);
        let of_given = Setup { own: 0..given.len() / quadratic.units().max(1), ..self.setup.clone() };
        if !given.is_empty() {
            write_states(quadratic, &of_given, &mut words, &Vec::from_iter(0..quadratic.units()), given)?;
        }
        let nodes = (0..self.setup.graph.nodes()).cycle();
        Ok(nodes.zip(words).map(|(node, word)| self.model.held(node, word)).collect())
    }

    /// Makes one anneal from fresh starts, and returns why it was cut short, if it was.
    fn run(&mut self, round: usize, sweeps: u64, monitor: Monitor) -> Result<Option<Ending>> {
        self.sweeper.set_words(self.first_words(round)?)?;
        let quench = if self.schedule.quenches() { QUENCH_SWEEPS.min(sweeps.div_ceil(8)) } else { 0 };
        let (began, mut made) = (Instant::now(), 0);
        while made < sweeps {
            let block = made..sweeps.min(made + self.block_sweeps);
            let beta = |sweep: u64| {
                if sweep + quench < sweeps { self.schedule.beta(sweep, sweeps) } else { f64::INFINITY }
            };
            self.sweep(&block.clone().map(beta).collect::<Vec<_>>())?;
            made = block.end;
            let left = self.time_limit.map(|limit| limit.saturating_sub(self.began.elapsed()));
            let stop = if monitor(Progress { phase: Phase::Annealing, steps: made, goal: sweeps }).is_break()
            {
                Some(Ending::Interrupted)
            } else {
                left.filter(|left| left.is_zero() && made < sweeps && self.settings.sweeps.is_some())
                    .map(|_| Ending::TimeLimit)
            };
            if stop.is_some() {
                return self.sweep(&[f64::INFINITY; QUENCH_SWEEPS as usize]).map(|()| stop);
            }
            // An anneal that has fallen behind the clock skips ahead, so that it still ends cold.
            if let Some(left) = left.filter(|_| self.settings.sweeps.is_none()) {
                let fitting = (made as f64 * left.div_duration_f64(began.elapsed())) as u64;
                if fitting < self.block_sweeps && made + fitting.max(FIRST_SWEEPS) < sweeps {
                    let steps = fitting.max(FIRST_SWEEPS).min(MAX_SCHEDULE as u64 - QUENCH_SWEEPS);
                    let rest = (1..=steps)
                        .map(|step| self.schedule.beta(made + (sweeps - 1 - made) * step / steps, sweeps));
                    self.sweep(&rest.chain([f64::INFINITY; QUENCH_SWEEPS as usize]).collect::<Vec<_>>())?;
                    break;
                }
            }
        }
        Ok(None)
    }
}

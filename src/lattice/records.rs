//! Turns the integers that the kernels measure into the model's quantities.

use super::Ising;
use super::layout::Layout;
use crate::chains::{Binning, Block, Counter, Derived, Levels, Observables, Plan, Quantity};
use crate::rng::{self, Purpose};
use rayon::prelude::*;
use std::f64::consts::{PI, TAU};

/// One draw of one chain: opposed bonds, up spins, and the cosine and sine parts of the longest
/// wave along x. The first two are unsigned. Integer sums are the same in any order.
pub type Record = [i32; 4];

const HISTOGRAMS: usize = 3;
const COLUMNS: usize = 8;
const ENERGY: usize = 0;
const ENERGY_SQUARED: usize = 1;
const M_SQUARED: usize = 3;
const ABS_M: usize = 4;
const M_FOURTH: usize = 6;
const WAVE_POWER: usize = 7;

const WAVE_BITS: u32 = 15;

/// The longest wave in fixed point: per column, the cosine and sine at its even x and at its odd x.
pub fn waves(ising: &Ising) -> Vec<[i32; 4]> {
    let width = ising.width();
    let at = |x: usize| {
        // Mirrored exactly, so that a uniform state has no wave.
        let (x, sign) = if 2 * x < width { (x, 1) } else { (x - width / 2, -1) };
        let (sin, cos) = (TAU * x as f64 / width as f64).sin_cos();
        [cos, sin].map(|value| sign * (value * f64::from(1 << WAVE_BITS)).round() as i32)
    };
    (0..width / 2).map(|column| bytemuck::cast([at(2 * column), at(2 * column + 1)])).collect()
}

/// The bits rounded off each strip's share of the wave, so that the total fits in a record.
pub fn wave_shift(ising: &Ising) -> u32 {
    (ising.sites().next_power_of_two().ilog2() + WAVE_BITS).saturating_sub(31)
}

/// The bits that a strip's count of opposed bonds takes.
pub fn counter_planes(layout: &Layout) -> usize {
    (4 * layout.strip_rows).ilog2() as usize + 1
}

pub fn observables(ising: &Ising) -> Observables {
    let (sites, beta) = (ising.sites() as f64, ising.beta);
    let quantity = |name: &str, lowest: f64, highest: f64, spacing: f64, quantum: f64| Quantity {
        name: name.into(),
        offset: 0.0,
        scale: 1.0,
        quantum: quantum / sites,
        levels: Some(Levels { lowest, highest, spacing: spacing / sites }),
        range: None,
    };
    let wave_number = 2.0 * (PI / ising.width() as f64).sin();
    // Each quantum is the effect of flipping one spin of the ground state.
    let derived = vec![
        Derived {
            name: "specific_heat",
            formula: Box::new(move |means| {
                beta * beta * sites * (means[ENERGY_SQUARED] - means[ENERGY].powi(2))
            }),
            quantum: 64.0 * beta * beta / sites,
            is_squared: false,
        },
        Derived {
            name: "susceptibility",
            formula: Box::new(move |means| beta * sites * (means[M_SQUARED] - means[ABS_M].powi(2))),
            quantum: 4.0 * beta / sites,
            is_squared: false,
        },
        Derived {
            name: "binder",
            formula: Box::new(|means| 1.0 - means[M_FOURTH] / (3.0 * means[M_SQUARED].powi(2))),
            quantum: 16.0 / 3.0 / (sites * sites),
            is_squared: false,
        },
        Derived {
            name: "correlation_length",
            formula: Box::new(move |means| {
                (means[M_SQUARED] / means[WAVE_POWER] - 1.0) / wave_number.powi(2)
            }),
            quantum: 0.0,
            is_squared: true,
        },
    ];
    let quantities = vec![
        quantity("energy", -2.0, 2.0, 4.0, 8.0),
        quantity("magnetization", -1.0, 1.0, 2.0, 2.0),
        quantity("abs_magnetization", 0.0, 1.0, 2.0, 2.0),
    ];
    Observables {
        quantities,
        histograms: HISTOGRAMS,
        extra_columns: COLUMNS - 2 * HISTOGRAMS,
        derived,
        spin_shape: Some(ising.size),
    }
}

/// Sums the records of either device.
pub struct Reducer {
    ising: Ising,
    layout: Layout,
    plan: Plan,
    pub draws_made: u64,
}

impl Reducer {
    pub fn new(ising: &Ising, layout: &Layout, plan: &Plan, draws_made: u64) -> Self {
        Self { ising: *ising, layout: *layout, plan: plan.clone(), draws_made }
    }

    /// Without a field, flipping every spin is always accepted and commutes with the updates.
    /// Doing so at random before each draw comes to a random sign of m: a bit of this word, which
    /// 64 chains of the whole run share, makes it negative.
    fn signs(&self, chain: usize, draw: u64) -> u64 {
        rng::hash(self.plan.seed, Purpose::GlobalFlip, [chain as u64 / 64, draw])
    }

    fn in_whole_run(&self, chain: usize) -> usize {
        self.layout.first_pack * self.layout.pack_chains + chain
    }

    /// Whether the last draw of a chain, with so many spins up in its words, saw them all flipped.
    pub fn was_flipped(&self, chain: usize, ups: usize) -> bool {
        let chain = self.in_whole_run(chain);
        let is_negative = self.signs(chain, self.draws_made.wrapping_sub(1)) >> (chain % 64) & 1 == 1;
        is_negative != (2 * ups < self.ising.sites())
    }

    /// `records(group, draw)` are those of a group's chains.
    pub fn reduce<'a>(
        &mut self,
        draws: usize,
        binnings: &[Binning],
        accepted: u64,
        records: impl Fn(usize, usize) -> &'a [Record] + Sync,
    ) -> Block {
        let mut sums = vec![[0.0; COLUMNS]; self.plan.own.len()];
        let mut kept_draws = vec![[0.0; HISTOGRAMS]; self.plan.kept_chains() * draws];
        let (mut sums_left, mut kept_left) = (&mut sums[..], &mut kept_draws[..]);
        let ([first_own, end_own], group_chains) = (self.layout.own, self.layout.group_chains());
        let share = |group: usize| {
            let chains = first_own.max(group * group_chains)..end_own.min((group + 1) * group_chains);
            let sums = sums_left.split_off_mut(..chains.len()).expect("each own chain has sums");
            let kept = kept_left
                .split_off_mut(..kept_left.len().min(chains.len() * draws))
                .expect("no more than is left");
            (group, chains.start, sums, kept)
        };
        let shares: Vec<_> = (0..self.layout.groups()).map(share).collect();

        let empty = || Counter::new(binnings, self.plan.groups);
        let reduce = |mut counter, (group, first, sums, kept)| {
            let draws = (0..draws).map(|draw| &records(group, draw)[first % group_chains..]);
            self.reduce_group(self.in_whole_run(first), draws, sums, kept, &mut counter);
            counter
        };
        let counter = shares.into_par_iter().fold(empty, reduce).reduce(empty, Counter::merged);
        self.draws_made += draws as u64;
        Block {
            sums: sums.into_flattened(),
            counts: counter.counts,
            kept_draws: kept_draws.into_flattened(),
            accepted,
        }
    }

    fn reduce_group<'a>(
        &self,
        first_chain: usize,
        draws: impl ExactSizeIterator<Item = &'a [Record]>,
        sums: &mut [[f64; COLUMNS]],
        kept: &mut [[f64; HISTOGRAMS]],
        counter: &mut Counter,
    ) {
        let sites = self.ising.sites() as i32;
        let spacing = 2.0 / f64::from(sites);
        let wave_unit = spacing * 2f64.powi(wave_shift(&self.ising) as i32 - WAVE_BITS as i32);
        let count = draws.len();
        let mut values = [(); HISTOGRAMS].map(|()| vec![0.0; sums.len()]);
        for (draw, records) in draws.enumerate() {
            let mut signs = 0;
            for (index, (sums, &[opposed, ups, cos, sin])) in sums.iter_mut().zip(records).enumerate() {
                let chain = first_chain + index;
                if index == 0 || chain.is_multiple_of(64) {
                    signs = self.signs(chain, self.draws_made + draw as u64);
                }
                let energy = f64::from(opposed as u32) * spacing - 2.0;
                let abs_m = 1.0 - f64::from(ups.min(sites - ups)) * spacing;
                let m = abs_m * (1.0 - 2.0 * f64::from((signs >> (chain % 64)) as u32 & 1));
                let wave_power = (f64::from(cos).powi(2) + f64::from(sin).powi(2)) * wave_unit * wave_unit;
                let columns = [energy, energy * energy, m, m * m, abs_m, m * m, (m * m).powi(2), wave_power];
                sums.iter_mut().zip(columns).for_each(|(sum, value)| *sum += value);
                [values[0][index], values[1][index], values[2][index]] = [energy, m, abs_m];
                if let Some(kept) = kept.get_mut(index * count + draw) {
                    *kept = [energy, m, abs_m];
                }
            }
            values
                .iter()
                .enumerate()
                .for_each(|(histogram, values)| counter.count(first_chain, histogram, values));
        }
    }
}

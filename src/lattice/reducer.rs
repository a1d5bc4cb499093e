//! Sums the records of either device.

use super::Spins;
use super::observables::Scales;
use super::setup::Setup;
use crate::chains::{Binning, Block, Counter};
use crate::rng::{self, Purpose};
use rayon::prelude::*;

/// Fewer records are not worth a thread of their own.
const TASK_RECORDS: usize = 1 << 10;

/// A block's records, in the order in which a device leaves them.
pub enum Records {
    /// By draw, group, reported layer, then chain. A wide word is its low half and its high half.
    ByDraw(Vec<u32>),
    /// By group and reported layer; within that by draw, then chain.
    BySheet(Vec<Vec<i64>>),
}

impl Records {
    #[inline]
    fn read<'a>(&'a self, setup: &Setup, sheet: usize, draw: usize, scratch: &'a mut Vec<i64>) -> &'a [i64] {
        let words = match self {
            Self::BySheet(sheets) => {
                return &sheets[sheet][draw * setup.layout.recorded_chains() * setup.format.words..];
            }
            Self::ByDraw(words) => words,
        };
        let length = setup.layout.group_chains() * setup.format.words;
        let first = (draw * setup.layout.groups() * setup.reported_layers() + sheet) * length;
        scratch.clear();
        if setup.format.is_wide {
            scratch.extend(
                words.as_chunks().0[first..][..length]
                    .iter()
                    .map(|&[low, high]| i64::from(high) << 32 | i64::from(low)),
            );
        } else {
            scratch.extend(words[first..][..length].iter().map(|&word| i64::from(word as i32)));
        }
        scratch
    }
}

/// Without a field, turning every spin alike is always accepted and commutes with the updates. So
/// each draw is turned at random on its way out, by this function of its number. For Ising spins, 64 chains share its bits.
pub fn turn(setup: &Setup, result: usize, chain: usize) -> impl Fn(u64) -> u64 + use<> {
    let chain = (setup.layout.first_pack * setup.layout.pack_chains + chain) as u64;
    let (unit, shift, kept) = match setup.model.spins {
        Spins::Ising { field: 0.0, .. } => (chain / 64, chain % 64, u64::MAX),
        Spins::Potts { .. } | Spins::Xy { .. } => (chain, 0, u64::MAX),
        _ => (0, 0, 0),
    };
    let hash = rng::hasher(setup.plan.seed, Purpose::GlobalFlip, unit | (result as u64) << 32);
    move |draw| hash(draw) >> shift & kept
}

/// One temperature's share of a block.
pub struct Reduction<'a> {
    pub setup: &'a Setup,
    pub records: &'a Records,
    pub result: usize,
    pub first_draw: u64,
    pub draws: usize,
    pub binnings: &'a [Binning],
}

impl Reduction<'_> {
    pub fn block(&self, accepted: u64) -> Block {
        let (model, scales) = (&self.setup.model, Scales::new(&self.setup.model));
        match model.spins {
            Spins::Ising { .. } if model.is_staggered() => {
                self.sum(accepted, |record, _, sign| scales.staggered(record, sign))
            }
            Spins::Ising { .. } => self.sum(accepted, |record, _, sign| scales.ising(record, sign)),
            Spins::SpinGlass { .. } => self.sum(accepted, |record, partner, _| scales.glass(record, partner)),
            Spins::Potts { .. } => self.sum(accepted, |record, _, _| scales.potts(record)),
            Spins::Xy { .. } => self.sum(accepted, |record, _, _| scales.xy(record)),
        }
    }

    /// `columns` takes a chain's record, that of its last replica, and the sign of its turn.
    fn sum<const COLUMNS: usize>(
        &self,
        accepted: u64,
        columns: impl Fn(&[i64], &[i64], f64) -> [f64; COLUMNS] + Sync,
    ) -> Block {
        let Setup { layout, plan, format, model, .. } = self.setup;
        let (histograms, first_in_run) = (self.binnings.len(), layout.first_pack * layout.pack_chains);
        let mut sums = vec![[0.0; COLUMNS]; plan.own.len()];
        let mut kept_draws = vec![0.0; plan.kept_chains() * self.draws * histograms];
        let (mut sums_left, mut kept_left) = (&mut sums[..], &mut kept_draws[..]);
        let ([first_own, end_own], group_chains) = (layout.own, layout.group_chains());
        let share = |group: usize| {
            let chains = first_own.max(group * group_chains)..end_own.min((group + 1) * group_chains);
            let sums = sums_left.split_off_mut(..chains.len()).expect("each own chain has sums");
            let kept = kept_left.split_off_mut(..kept_left.len().min(chains.len() * self.draws * histograms));
            (group, chains.start, sums, kept.expect("no more than is left"))
        };
        let shares: Vec<_> = (0..layout.groups()).map(share).collect();

        let empty = || Counter::new(self.binnings, plan.groups);
        let reduce =
            |mut counter: Counter,
             (group, first, sums, kept): (usize, usize, &mut [[f64; COLUMNS]], &mut [f64])| {
                let sheet = group * self.setup.reported_layers() + self.result * model.replicas();
                let (count, mut scratch, mut partner_scratch) = (sums.len(), Vec::new(), Vec::new());
                let (mut values, skipped) = (vec![0.0; histograms * count], first % group_chains);
                let has_turn =
                    |index: &usize| *index == 0 || (first_in_run + first + index).is_multiple_of(64);
                let turns = Vec::from_iter(
                    (0..count).filter(has_turn).map(|index| turn(self.setup, self.result, first + index)),
                );
                for draw in 0..self.draws {
                    let own = self.records.read(self.setup, sheet, draw, &mut scratch);
                    let partners = if model.replicas() > 1 {
                        self.records.read(self.setup, sheet + 1, draw, &mut partner_scratch)
                    } else {
                        own
                    };
                    let (mut signs, mut turns) = (0, turns.iter());
                    for (index, sums) in sums.iter_mut().enumerate() {
                        let [record, partner] = [own, partners]
                            .map(|records| &records[(skipped + index) * format.words..][..format.words]);
                        signs >>= 1;
                        if has_turn(&index)
                            && let Some(turn) = turns.next()
                        {
                            signs = turn(self.first_draw + draw as u64);
                        }
                        let columns = columns(record, partner, 1.0 - 2.0 * f64::from(signs as u32 & 1));
                        sums.iter_mut().zip(columns).for_each(|(sum, value)| *sum += value);
                        (0..histograms.min(COLUMNS / 2))
                            .for_each(|histogram| values[histogram * count + index] = columns[2 * histogram]);
                        if let Some(kept) = kept.get_mut((index * self.draws + draw) * histograms..) {
                            kept.iter_mut()
                                .zip(columns.into_iter().step_by(2).take(histograms))
                                .for_each(|(kept, value)| *kept = value);
                        }
                    }
                    for histogram in 0..histograms {
                        counter.count(first_in_run + first, histogram, &values[histogram * count..][..count]);
                    }
                }
                counter
            };
        let shares = shares.into_par_iter().with_min_len(TASK_RECORDS.div_ceil(group_chains * self.draws));
        let counter = shares.fold(empty, reduce).reduce(empty, Counter::merged);
        Block { sums: sums.into_flattened(), counts: counter.counts, kept_draws, accepted }
    }
}

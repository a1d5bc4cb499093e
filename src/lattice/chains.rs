//! Lattices on either device, behind the driver's trait.

use super::Ising;
use super::layout::Layout;
use super::records::{Record, Reducer};
use super::{sites, starts};
use crate::Result;
use crate::chains::{Binning, Block, Chains, Plan, Snapshot};
use crate::rng::Stream;
use rayon::prelude::*;

/// What a device does for a set of lattices.
pub trait Sweeper {
    fn layout(&self) -> &Layout;

    /// Makes `draws` rounds of `thin` sweeps. Returns the accepted flips and, if `measured`, the
    /// records by draw and then chain.
    fn sweep(&mut self, draws: u64, thin: u64, measured: bool) -> Result<(u64, Records)>;

    fn words(&self) -> Result<Vec<u32>>;

    /// By group, band, then place.
    fn streams(&self) -> Result<Vec<Stream>>;
}

/// A block's records, in the order in which a device leaves them.
pub enum Records {
    ByDraw(Vec<u32>),
    ByGroup(Vec<Vec<Record>>),
}

/// Where lattices begin: afresh, or where a snapshot left them.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub ising: &'a Ising,
    pub plan: &'a Plan,
    pub snapshot: Option<&'a Snapshot>,
}

impl Origin<'_> {
    pub fn words(&self, layout: &Layout) -> Vec<u32> {
        match self.snapshot {
            Some(snapshot) => sites::from_site_order(layout, &snapshot.states),
            None => starts::first_words(self.ising, layout, self.plan.seed),
        }
    }

    /// By group, band, then place.
    pub fn streams(&self, layout: &Layout) -> Vec<Stream> {
        let stream = |index: usize| {
            let (pack, strip) = layout.strip_at(index);
            let saved =
                self.snapshot.and_then(|snapshot| snapshot.streams.get(pack * layout.pack_strips() + strip));
            saved.copied().unwrap_or_else(|| layout.first_stream(self.plan.seed, pack, strip))
        };
        (0..layout.strips()).into_par_iter().map(stream).collect()
    }
}

pub const STREAM_VERSION: u32 = 1;

pub struct LatticeChains<S> {
    ising: Ising,
    sweeper: S,
    reducer: Reducer,
}

impl<S: Sweeper> LatticeChains<S> {
    pub fn new(origin: Origin, sweeper: S) -> Self {
        let draws_made = origin.snapshot.map_or(0, |snapshot| snapshot.counter);
        let reducer = Reducer::new(origin.ising, sweeper.layout(), origin.plan, draws_made);
        Self { ising: *origin.ising, sweeper, reducer }
    }
}

impl<S: Sweeper> Chains for LatticeChains<S> {
    fn advance(&mut self, steps: u64) -> Result<()> {
        self.sweeper.sweep(1, steps, false).map(drop)
    }

    fn measure(&mut self, draws: u64, thin: u64, binnings: &[Binning]) -> Result<Block> {
        let (accepted, records) = self.sweeper.sweep(draws, thin, true)?;
        let (groups, chains) = (self.sweeper.layout().groups(), self.sweeper.layout().group_chains());
        Ok(self.reducer.reduce(draws as usize, binnings, accepted, |group, draw| match &records {
            Records::ByDraw(words) => {
                &bytemuck::cast_slice(words)[(draw * groups + group) * chains..][..chains]
            }
            Records::ByGroup(records) => &records[group][draw * chains..][..chains],
        }))
    }

    fn snapshot(&self) -> Result<Snapshot> {
        let layout = self.sweeper.layout();
        let mut streams = vec![Stream::default(); layout.packs * layout.pack_strips()];
        for (index, stream) in self.sweeper.streams()?.into_iter().enumerate() {
            let (pack, strip) = layout.strip_at(index);
            if pack < layout.packs {
                streams[pack * layout.pack_strips() + strip] = stream;
            }
        }
        Ok(Snapshot {
            stream_version: STREAM_VERSION,
            units: layout.first_pack..layout.first_pack + layout.packs,
            states: sites::to_site_order(layout, &self.sweeper.words()?),
            streams,
            counter: self.reducer.draws_made,
        })
    }

    fn spins(&self, chains: usize, shape: [usize; 2]) -> Result<Vec<i8>> {
        let (layout, words) = (self.sweeper.layout(), self.sweeper.words()?);
        let is_turned = self.ising.size[0] > self.ising.size[1];
        let (mut spins, reducer) = (vec![0; chains * shape[0] * shape[1]], &self.reducer);
        spins.par_chunks_mut(shape[0] * shape[1]).enumerate().for_each(|(index, lattice)| {
            let chain = layout.own[0] + index;
            let is_flipped = reducer.was_flipped(chain, layout.count_up(&words, chain));
            for y in 0..shape[usize::from(is_turned)] {
                let row = sites::Row::new(layout, &words, chain, y);
                for x in 0..shape[usize::from(!is_turned)] {
                    lattice[if is_turned { x * shape[1] + y } else { y * shape[1] + x }] =
                        if row.is_up(x) != is_flipped { 1 } else { -1 };
                }
            }
        });
        Ok(spins)
    }
}

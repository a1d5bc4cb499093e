//! Lattices on either device, behind the driver's trait.

use super::Spins;
use super::reducer::{self, Records, Reduction};
use super::setup::Setup;
use super::sites::{self, Row};
use crate::Result;
use crate::chains::{Binning, Block, Chains, Picture, Snapshot, Swaps};
use crate::exchange::Seat;
use crate::rng::Stream;
use rayon::prelude::*;
use std::borrow::Cow;
use std::f64::consts::TAU;

pub const STREAM_VERSION: u32 = 1;
/// Fewer spins are not worth a thread of their own.
const TASK_SPINS: usize = 1 << 14;
const PICTURE_SIDE: usize = 128;
const PICTURE_ANGLES: u8 = 16;

/// `draws` rounds of `thin` sweeps, after so many sweeps of the whole run.
#[derive(Clone, Copy)]
pub struct Work {
    pub sweeps_made: u64,
    pub draws: u64,
    pub thin: u64,
    pub is_measured: bool,
}

/// What a device does for a set of lattices.
pub trait Sweeper {
    fn setup(&self) -> &Setup;

    /// Returns each sheet's accepted flips and the records, and adds to `swaps`.
    fn sweep(&mut self, work: Work, swaps: &mut Swaps) -> Result<(Vec<u64>, Records)>;

    fn words(&self) -> Result<Cow<'_, [u32]>>;

    /// The strips' streams, by sheet, band and place; and the seats, by sheet and pack.
    fn streams(&self) -> Result<(Vec<Stream>, Vec<Seat>)>;
}

pub struct LatticeChains<S> {
    sweeper: S,
    steps_made: u64,
    draws_made: u64,
    swaps: Swaps,
}

impl<S: Sweeper> LatticeChains<S> {
    pub fn new(sweeper: S, snapshot: Option<&Snapshot>) -> Self {
        let (steps_made, draws_made) = snapshot.map_or((0, 0), |snapshot| (snapshot.steps, snapshot.draws));
        Self { sweeper, steps_made, draws_made, swaps: Swaps::default() }
    }

    fn run(&mut self, draws: u64, thin: u64, is_measured: bool) -> Result<(Vec<u64>, Records)> {
        let sweeps = self.sweeper.setup().sweeps_per_step;
        let work = Work { sweeps_made: self.steps_made * sweeps, draws, thin: thin * sweeps, is_measured };
        self.steps_made += draws * thin;
        self.sweeper.sweep(work, &mut self.swaps)
    }
}

/// A spin as the last draw saw it, after its [`reducer::turn`].
#[inline(always)]
fn turned(spins: Spins, spin: u32, turn: u64) -> u32 {
    match spins {
        Spins::Potts { q, .. } => (spin + (turn % u64::from(q)) as u32) % q,
        Spins::Xy { .. } => spin.wrapping_add(turn as u32),
        _ => spin ^ (turn as u32 & 1),
    }
}

impl<S: Sweeper> Chains for LatticeChains<S> {
    fn advance(&mut self, steps: u64) -> Result<()> {
        self.run(1, steps, false).map(drop)
    }

    fn measure(&mut self, draws: u64, thin: u64, binnings: &[Vec<Binning>]) -> Result<Vec<Block>> {
        let (accepted, records) = self.run(draws, thin, true)?;
        let (setup, first_draw) = (self.sweeper.setup(), self.draws_made);
        let block = |(result, binnings): (usize, &Vec<Binning>)| {
            let replicas = setup.model.replicas();
            let accepted = accepted
                .chunks(setup.layout.layers)
                .flat_map(|layers| &layers[result * replicas..][..replicas])
                .sum();
            Reduction { setup, records: &records, result, first_draw, draws: draws as usize, binnings }
                .block(accepted)
        };
        let blocks = binnings.par_iter().enumerate().map(block).collect();
        self.draws_made += draws;
        Ok(blocks)
    }

    fn take_swaps(&mut self) -> Swaps {
        std::mem::take(&mut self.swaps)
    }

    fn snapshot(&self) -> Result<Snapshot> {
        let (setup, (strips, seats)) = (self.sweeper.setup(), self.sweeper.streams()?);
        let layout = &setup.layout;
        let mut streams =
            vec![Stream::default(); layout.groups() * layout.group_packs * setup.pack_streams()];
        for (index, stream) in strips.into_iter().enumerate() {
            let (pack, strip) = layout.strip_at(index);
            streams[pack * setup.pack_streams() + strip] = stream;
        }
        for (index, Seat { stream, journeys: [rising, falling], .. }) in seats.into_iter().enumerate() {
            let sheet = index / layout.group_packs;
            let first = layout.pack_at(sheet, index) * setup.pack_streams()
                + layout.pack_strips()
                + 2 * (sheet % layout.layers);
            streams[first..][..2].copy_from_slice(&[stream, [rising, falling, 0, 0]]);
        }
        streams.truncate(layout.packs * setup.pack_streams());
        Ok(Snapshot {
            stream_version: STREAM_VERSION,
            units: layout.first_pack..layout.first_pack + layout.packs,
            states: sites::to_site_order(layout, &self.sweeper.words()?),
            streams,
            steps: self.steps_made,
            draws: self.draws_made,
        })
    }

    fn states(&self, chains: usize) -> Result<Vec<u8>> {
        let (setup, words, last_draw) =
            (self.sweeper.setup(), self.sweeper.words()?, self.draws_made.wrapping_sub(1));
        let Setup { model, layout, .. } = setup;
        let (grid, results, size) =
            (&model.grid, model.betas.len(), if matches!(model.spins, Spins::Xy { .. }) { 4 } else { 1 });
        let mut states = vec![0; chains * setup.reported_layers() * grid.sites() * size];
        let lattices = states.par_chunks_mut(results * grid.sites() * size).enumerate();
        let step = (grid.user_index([2, 0, 0]) - grid.user_index([0; 3])) * results;
        lattices.with_min_len(TASK_SPINS.div_ceil(results * grid.sites())).for_each(|(index, lattice)| {
            let (chain, replica) = (layout.own[0] + index / model.replicas(), index % model.replicas());
            for result in 0..results {
                let turn = reducer::turn(setup, result, chain)(last_draw);
                for [y, z] in (0..grid.sides[2]).flat_map(|z| (0..grid.sides[1]).map(move |y| [y, z])) {
                    let row = Row::new(layout, &words, chain, result * model.replicas() + replica, [y, z]);
                    for parity in 0..grid.sides[0].min(2) {
                        let first = grid.user_index([parity, y, z]) * results + result;
                        let spins = (parity..grid.sides[0])
                            .step_by(2)
                            .map(|x| row.spin(x))
                            .zip((first..).step_by(step));
                        match model.spins {
                            xy @ Spins::Xy { .. } => spins.for_each(|(spin, at)| {
                                let angle = f64::from(turned(xy, spin, turn) as i32) * TAU / 2f64.powi(32);
                                lattice[4 * at..][..4].copy_from_slice(&(angle as f32).to_le_bytes());
                            }),
                            potts @ Spins::Potts { .. } => {
                                spins.for_each(|(spin, at)| lattice[at] = turned(potts, spin, turn) as u8)
                            }
                            bits => spins.for_each(|(spin, at)| {
                                lattice[at] = (2 * turned(bits, spin, turn) as u8).wrapping_sub(1)
                            }),
                        }
                    }
                }
            }
        });
        Ok(states)
    }

    fn pictures(&self) -> Result<Vec<Picture>> {
        let (setup, words) = (self.sweeper.setup(), self.sweeper.words()?);
        let Setup { model, layout, .. } = setup;
        let (shape, chain) = ([1, 0].map(|axis| model.grid.sides[axis].min(PICTURE_SIDE)), layout.own[0]);
        let (levels, shift) = match model.spins {
            Spins::Potts { q, .. } => (q as u8, 0),
            Spins::Xy { .. } => (PICTURE_ANGLES, 32 - PICTURE_ANGLES.ilog2()),
            _ => (2, 0),
        };
        let picture = |result: usize| {
            let turn = reducer::turn(setup, result, chain)(self.draws_made.wrapping_sub(1));
            let rows =
                (0..shape[0]).map(|y| Row::new(layout, &words, chain, result * model.replicas(), [y, 0]));
            let spins = rows.flat_map(|row| {
                (0..shape[1]).map(move |x| (turned(model.spins, row.spin(x), turn) >> shift) as u8)
            });
            Picture { shape, spins: spins.collect(), levels }
        };
        Ok((0..model.betas.len()).map(picture).collect())
    }
}

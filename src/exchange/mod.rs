//! Moves of whole states, for any family of models: tempering's swaps, and the jump to a mirror image.
//!
//! States are words, in *sheets* of one temperature. A word belongs to a *pack* of chains, each on its
//! own bits, so a swap is a masked exchange of words. A model gives each chain's energy as two integers.
//! Decisions use integers alone, and are the same on every device.

pub mod cpu;
pub mod gpu;
pub mod ladder;

use crate::chains::Swaps;
use crate::rng::{self, Purpose, Stream};
use bytemuck::{Pod, Zeroable};
use std::f64::consts::LOG2_E;

/// Sweeps from one round of decisions to the next. A round costs about as much as one of them.
pub const PERIOD: u64 = 10;
/// Entry j of [`factors`] is 2^−2^(j − FRACTION_BITS).
const FRACTION_BITS: usize = 32;
const FACTORS: usize = FRACTION_BITS + 6;

/// Where the states lie. Sheets are by group of packs, slot, then replica. A slot is a temperature.
#[derive(Clone)]
pub struct Sheets {
    pub groups: usize,
    pub replicas: usize,
    /// A word at `place` in its line belongs to pack `place % group_packs` of its group.
    pub group_packs: usize,
    pub line_words: usize,
    pub sheet_words: usize,
    pub pack_chains: usize,
    /// The bits of a pack's first chain. Those of chain c are c places higher.
    pub first_chain: u32,
    /// The first pack's number in the whole run and, by pack, the chains whose swaps count, one bit each.
    pub first_pack: usize,
    pub own_chains: Vec<u32>,
}

/// What a jump from one rung costs: log₂ of its odds against is Σ weight × change of term / 2^shift.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Rung {
    slot: u32,
    shift: u32,
    weights: [i32; 2],
}

impl Rung {
    fn new(slot: usize, weights: [f64; 2]) -> Self {
        let weights = weights.map(|weight| weight * LOG2_E);
        let shift = (29.0 - weights[0].abs().max(weights[1].abs()).log2().ceil()).clamp(0.0, 62.0);
        Self {
            slot: slot as u32,
            shift: shift as u32,
            weights: weights.map(|weight| (weight * shift.exp2()).round() as i32),
        }
    }
}

/// The rungs, and what moves between them.
#[derive(Clone)]
pub struct Exchange {
    sheets: Sheets,
    /// From hot to cold.
    rungs: Vec<Rung>,
    /// If states jump to their mirror images: the sum of the second terms of a state and its image.
    mirror_total: Option<u32>,
}

/// What one sheet's pack keeps between rounds. Each mask has one bit per chain.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Seat {
    pub stream: Stream,
    /// The states that were last at the hottest rung, and those that have since been at the coldest.
    pub journeys: [u32; 2],
    own_chains: u32,
    /// The bits that move in this round.
    moving: u32,
    /// Swaps with the next colder rung, round trips ended here, and rounds, since they were last taken.
    accepted: u32,
    round_trips: u32,
    rounds: u32,
    _padding: u32,
}

impl Exchange {
    /// Swaps between the slots at these βs, for an energy that is Σ `energy` × term.
    pub fn tempering(sheets: Sheets, betas: &[f64], energy: [f64; 2]) -> Self {
        let mut slots: Vec<usize> = (0..betas.len()).collect();
        slots.sort_by(|&a, &b| betas[a].total_cmp(&betas[b]));
        let rung = |(index, &slot): (usize, &usize)| {
            let gap = slots.get(index + 1).map_or(0.0, |&colder| betas[colder] - betas[slot]);
            Rung::new(slot, energy.map(|weight| gap * weight))
        };
        Self { sheets, rungs: slots.iter().enumerate().map(rung).collect(), mirror_total: None }
    }

    /// Inverts all bits of a state, which turns its second term t into `total` − t.
    pub fn mirror(sheets: Sheets, betas: &[f64], energy: [f64; 2], total: u32) -> Self {
        let rung = |(slot, beta): (usize, &f64)| Rung::new(slot, [0.0, beta * energy[1]]);
        Self { sheets, rungs: betas.iter().enumerate().map(rung).collect(), mirror_total: Some(total) }
    }

    fn layers(&self) -> usize {
        self.rungs.len() * self.sheets.replicas
    }

    /// A seat's pack and layer, from its index by sheet and then pack.
    pub fn seat_at(&self, index: usize) -> (usize, usize) {
        let (sheet, packs) = (index / self.sheets.group_packs, self.sheets.group_packs);
        (sheet / self.layers() * packs + index % packs, sheet % self.layers())
    }

    /// `saved(pack, layer)` is a seat's stream and journeys, if the run is resumed.
    pub fn seats(&self, seed: u64, saved: impl Fn(usize, usize) -> Option<(Stream, [u32; 2])>) -> Vec<Seat> {
        let seat = |(pack, layer): (usize, usize)| {
            let fresh =
                || (rng::stream(seed, Purpose::Exchange, self.sheets.first_pack + pack, layer), [0; 2]);
            let (stream, journeys) = saved(pack, layer).unwrap_or_else(fresh);
            Seat {
                stream,
                journeys,
                own_chains: self.sheets.own_chains.get(pack).copied().unwrap_or(0),
                ..Seat::zeroed()
            }
        };
        (0..self.sheets.groups * self.layers() * self.sheets.group_packs)
            .map(|index| seat(self.seat_at(index)))
            .collect()
    }

    /// Adds the seats' counts to `swaps`, and clears them.
    pub fn take_swaps(&self, seats: &mut [Seat], swaps: &mut Swaps) {
        let mut by_slot = vec![[0; 2]; self.rungs.len()];
        let mut round_trips = 0;
        for (index, seat) in seats.iter_mut().enumerate() {
            let [attempted, accepted] = &mut by_slot[self.seat_at(index).1 / self.sheets.replicas];
            *attempted += u64::from(seat.rounds) * u64::from(seat.own_chains.count_ones());
            *accepted += u64::from(seat.accepted);
            round_trips += u64::from(seat.round_trips);
            (seat.rounds, seat.accepted, seat.round_trips) = (0, 0, 0);
        }
        let pairs = self.rungs[..self.rungs.len() - 1].iter().map(|rung| by_slot[rung.slot as usize].into());
        let (attempted, accepted) = pairs.unzip();
        swaps.add(&Swaps { attempted, accepted, round_trips });
    }
}

/// In units of 2⁻³². Square roots are exact on every machine, where powers are not.
fn factors() -> [u32; FACTORS] {
    let mut factor = 0.5f64.powi(32);
    let mut factors = [0; FACTORS];
    for entry in factors.iter_mut().rev().skip(1) {
        factor = factor.sqrt();
        *entry = (factor * 2f64.powi(32)).round() as u32;
    }
    factors
}

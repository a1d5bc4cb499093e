//! A walk's chains as a [`Snapshot`]: per chain, three numbers of its density and then its position.

use super::walker::IMPOSSIBLE;
use crate::chains::{Plan, Snapshot};
use crate::rng::{self, Purpose, Stream};
use nalgebra::DVector;
use rayon::prelude::*;
use std::ops::Range;

pub const STREAM_VERSION: u32 = 1;
/// Peak, mass and jump mass of a chain yet to move: so unlikely that its first proposal is accepted.
const START_DENSITY: [f64; 3] = [IMPOSSIBLE, 1.0, 1.0];

/// `chain(i)` gives the stream and the numbers of the `i`th of these chains.
pub fn gather<I: Iterator<Item = f64>>(
    own: Range<usize>,
    steps_made: u64,
    chain: impl Fn(usize) -> (Stream, I) + Sync,
) -> Snapshot {
    let words = |real: f64| [real.to_bits() as u32, (real.to_bits() >> 32) as u32];
    let chains = (0..own.len()).into_par_iter().map(|index| {
        let (stream, reals) = chain(index);
        (stream, reals.flat_map(words).collect::<Vec<u32>>())
    });
    let (streams, states): (Vec<_>, Vec<_>) = chains.unzip();
    Snapshot {
        stream_version: STREAM_VERSION,
        units: own,
        states: states.concat(),
        streams,
        steps: steps_made,
        draws: 0,
    }
}

/// Chains that are yet to move. `start` takes a chain's number in the whole run.
pub fn first(plan: &Plan, start: impl Fn(usize) -> DVector<f64> + Sync) -> Snapshot {
    gather(plan.own.clone(), 0, |index| {
        let chain = plan.own.start + index;
        (
            rng::stream(plan.seed, Purpose::Update, chain, 0),
            START_DENSITY.into_iter().chain(Vec::from(start(chain).data)),
        )
    })
}

/// Number `index` of a chain.
pub fn real(snapshot: &Snapshot, chain: usize, index: usize) -> f64 {
    let words = &snapshot.states[chain * (snapshot.states.len() / snapshot.units.len()) + 2 * index..];
    f64::from_bits(u64::from(words[1]) << 32 | u64::from(words[0]))
}

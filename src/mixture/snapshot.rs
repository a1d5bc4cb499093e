//! A mixture's chains as a [`Snapshot`]: per chain, three numbers of its density and then its position.

use super::whitened::Whitened;
use crate::chains::{Plan, Snapshot};
use crate::rng::{self, Purpose, Stream};
use rayon::prelude::*;

pub const STREAM_VERSION: u32 = 1;
/// Peak, mass and jump mass of a chain yet to move: so unlikely that its first proposal is accepted.
const START_DENSITY: [f64; 3] = [-1e30, 1.0, 1.0];

/// `chain(i)` gives the stream and the numbers of the plan's `i`th own chain.
pub fn gather<I: Iterator<Item = f64>>(
    plan: &Plan,
    steps_made: u64,
    chain: impl Fn(usize) -> (Stream, I) + Sync,
) -> Snapshot {
    let words = |real: f64| [real.to_bits() as u32, (real.to_bits() >> 32) as u32];
    let chains = (0..plan.own.len()).into_par_iter().map(|index| {
        let (stream, reals) = chain(index);
        (stream, reals.flat_map(words).collect::<Vec<u32>>())
    });
    let (streams, states): (Vec<_>, Vec<_>) = chains.unzip();
    Snapshot {
        stream_version: STREAM_VERSION,
        units: plan.own.clone(),
        states: states.concat(),
        streams,
        steps: steps_made,
        draws: 0,
    }
}

pub fn first(model: &Whitened, plan: &Plan) -> Snapshot {
    let start = model.starts(plan.seed);
    gather(plan, 0, |index| {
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

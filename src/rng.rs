//! PCG32 streams: how they are seeded, and the generator over SIMD lanes (twin of `pcg.wgsl`).

use crate::simd::{LANES, Words};
use fearless_simd::{mask32x8, prelude::*, u64x4};
use rand_pcg::Pcg32;

const MULTIPLIER: u64 = 6_364_136_223_846_793_005;

/// What a stream is for. Streams of different purposes are unrelated.
#[derive(Clone, Copy)]
pub enum Purpose {
    Update = 1,
    Start,
    GlobalFlip,
    Pilot,
    Reference,
    Exchange,
    Disorder,
}

/// SplitMix64's finaliser over each part in turn.
pub fn hash(seed: u64, purpose: Purpose, parts: [u64; 2]) -> u64 {
    [seed, purpose as u64, parts[0], parts[1]].into_iter().fold(0, |state, part| mix(state ^ part))
}

fn mix(value: u64) -> u64 {
    let z = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// A generator as the shaders store it: state low, state high, increment low, increment high.
pub type Stream = [u32; 4];

/// The stream of one chain (or pack of chains) and strip.
pub fn stream(seed: u64, purpose: Purpose, unit: usize, strip: usize) -> Stream {
    let state = hash(seed, purpose, [unit as u64, strip as u64]);
    let increment = mix(state ^ seed) | 1;
    [state as u32, (state >> 32) as u32, increment as u32, (increment >> 32) as u32]
}

/// The same stream as a scalar generator, for work on the host.
pub fn scalar(stream: Stream) -> Pcg32 {
    let join = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
    Pcg32::from_state(join(stream[0], stream[1]), join(stream[2], stream[3]) >> 1)
}

/// Where a scalar generator stands.
pub fn saved(rng: &Pcg32) -> Stream {
    let (state, increment) = (rng.state(), rng.stream() << 1 | 1);
    [state as u32, (state >> 32) as u32, increment as u32, (increment >> 32) as u32]
}

/// One stream per lane, stored word by word.
pub type LaneStreams = [[u32; LANES]; 4];

pub fn lane_streams(stream_of_lane: impl FnMut(usize) -> Stream) -> LaneStreams {
    let streams: [Stream; LANES] = std::array::from_fn(stream_of_lane);
    std::array::from_fn(|word| streams.map(|stream| stream[word]))
}

/// PCG32 (XSH-RR) in every lane.
#[derive(Clone, Copy)]
pub struct Pcg<S: Simd> {
    low: Words<S>,
    high: Words<S>,
    increment_low: Words<S>,
    increment_high: Words<S>,
}

impl<S: Simd> Pcg<S> {
    #[inline(always)]
    pub fn load(simd: S, streams: &LaneStreams) -> Self {
        Self {
            low: Words::load_array(simd, streams[0]),
            high: Words::load_array(simd, streams[1]),
            increment_low: Words::load_array(simd, streams[2]),
            increment_high: Words::load_array(simd, streams[3]),
        }
    }

    #[inline(always)]
    pub fn store(self, streams: &mut LaneStreams) {
        streams[0] = self.low.to_array();
        streams[1] = self.high.to_array();
    }

    /// Like [`Self::store`], for the chosen lanes only.
    #[inline(always)]
    pub fn store_where(self, chosen: mask32x8<S>, streams: &mut LaneStreams) {
        let before = Self::load(self.low.simd, streams);
        Self {
            low: chosen.select(self.low, before.low),
            high: chosen.select(self.high, before.high),
            ..self
        }
        .store(streams);
    }

    #[inline(always)]
    pub fn next(&mut self) -> Words<S> {
        const LOW_HALF: u64 = u32::MAX as u64;
        let (low, high) = (self.low, self.high);

        // Even and odd lanes take the 32×32→64 product in place, with no shuffle across the vector.
        let pairs: u64x4<S> = low.bitcast();
        let increments: u64x4<S> = self.increment_low.bitcast();
        let even = (pairs & LOW_HALF) * (MULTIPLIER & LOW_HALF) + (increments & LOW_HALF);
        let odd = (pairs >> 32) * (MULTIPLIER & LOW_HALF) + (increments >> 32);
        let carry: Words<S> = ((even >> 32) | (odd & !LOW_HALF)).bitcast();
        self.low = ((even & LOW_HALF) | (odd << 32)).bitcast();
        self.high = low * (MULTIPLIER >> 32) as u32 + high * MULTIPLIER as u32 + self.increment_high + carry;

        let shifted = (high >> 13) ^ (high << 5) ^ (low >> 27);
        let rotation = high >> 27;
        (shifted >> rotation) | (shifted << ((Words::splat(low.simd, 0) - rotation) & 31))
    }

    /// Like [`Self::next`], but only the chosen lanes advance, as under a branch in a shader.
    #[inline(always)]
    pub fn next_where(&mut self, chosen: mask32x8<S>) -> Words<S> {
        let before = *self;
        let word = self.next();
        self.low = chosen.select(self.low, before.low);
        self.high = chosen.select(self.high, before.high);
        word
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fearless_simd::{Level, dispatch};
    use rand::Rng;
    use std::collections::HashSet;

    #[test]
    fn lanes_equal_rand_pcg() {
        let of_lane = |lane| stream(7, Purpose::Update, lane, 0);
        for level in [Level::new(), Level::baseline()] {
            let mut references: [Pcg32; LANES] = std::array::from_fn(|lane| scalar(of_lane(lane)));
            dispatch!(level, simd => {
                let mut pcg = Pcg::load(simd, &lane_streams(of_lane));
                for _ in 0..10_000 {
                    assert_eq!(pcg.next().to_array(), references.each_mut().map(|rng| rng.next_u32()));
                }
            });
        }
    }

    #[test]
    fn neighbouring_seeds_chains_and_strips_get_distinct_streams() {
        let mut seen = HashSet::new();
        for index in 0..32 * 32 * 32 {
            for purpose in [Purpose::Update, Purpose::Start] {
                assert!(seen.insert(stream(index as u64 / 1024, purpose, index / 32 % 32, index % 32)));
            }
        }
    }
}

//! PCG32 streams: how they are seeded, and the generator over SIMD lanes (twin of `pcg.wgsl`).

use crate::simd::{LANES, Words};
use fearless_simd::{mask32x8, prelude::*, u32x16, u64x4, u64x8};
use rand_pcg::Pcg32;

const MULTIPLIER: u64 = 6_364_136_223_846_793_005;
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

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
    Generated,
}

/// SplitMix64's finaliser over each part in turn.
pub fn hash(seed: u64, purpose: Purpose, parts: [u64; 2]) -> u64 {
    hasher(seed, purpose, parts[0])(parts[1])
}

/// [`hash`] as a function of its last part.
#[inline(always)]
pub fn hasher(seed: u64, purpose: Purpose, first: u64) -> impl Fn(u64) -> u64 + Copy {
    let state = [seed, purpose as u64, first].into_iter().fold(0, |state, part| mix(state ^ part));
    move |last| mix(state ^ last)
}

#[inline(always)]
fn mix(value: u64) -> u64 {
    finalised(value.wrapping_add(GOLDEN))
}

#[inline(always)]
fn finalised(z: u64) -> u64 {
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

#[inline(always)]
fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// A fresh state for each counter, with the stream's own state as the key.
#[inline(always)]
pub fn keyed_state(stream: Stream, counter: u64) -> u64 {
    finalised(join(stream[0], stream[1]) ^ counter.wrapping_mul(GOLDEN))
}

/// The same stream as a scalar generator, for work on the host.
pub fn scalar(stream: Stream) -> Pcg32 {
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

/// The stream in one lane of several vectors.
#[inline(always)]
pub fn in_lane(vectors: &[LaneStreams], lane: usize) -> Stream {
    vectors[lane / LANES].each_ref().map(|words| words[lane % LANES])
}

#[inline(always)]
pub fn set_lane(vectors: &mut [LaneStreams], lane: usize, stream: Stream) {
    vectors[lane / LANES].iter_mut().zip(stream).for_each(|(words, word)| words[lane % LANES] = word);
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

        output(low, high)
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

/// 32 successive words of one stream at once. After k steps a state is an affine function of the first.
pub struct Run32<S: Simd> {
    factors: [u64x8<S>; 4],
    terms: [u64x8<S>; 4],
}

impl<S: Simd> Run32<S> {
    /// By step: the factors of the first state, and those of the increment.
    const JUMPS: [[[u64; 8]; 4]; 2] = {
        let (mut jumps, mut step, mut factor, mut sum) = ([[[0; 8]; 4]; 2], 0, 1u64, 0u64);
        while step < 32 {
            (jumps[0][step / 8][step % 8], jumps[1][step / 8][step % 8]) = (factor, sum);
            (step, factor, sum) = (step + 1, factor.wrapping_mul(MULTIPLIER), sum.wrapping_add(factor));
        }
        jumps
    };

    #[inline(always)]
    pub fn new(simd: S, stream: Stream) -> Self {
        let (mut factors, mut terms) = ([u64x8::splat(simd, 0); 4], [u64x8::splat(simd, 0); 4]);
        for eighth in 0..4 {
            factors[eighth] = u64x8::load_array(simd, Self::JUMPS[0][eighth]);
            terms[eighth] = u64x8::load_array(simd, Self::JUMPS[1][eighth]) * join(stream[2], stream[3]);
        }
        Self { factors, terms }
    }

    /// The first or the second half of the words that follow a state.
    #[inline(always)]
    pub fn sixteen(&self, state: u64, half: usize) -> u32x16<S> {
        let eighth = 2 * half;
        outputs(
            self.factors[eighth] * state + self.terms[eighth],
            self.factors[eighth + 1] * state + self.terms[eighth + 1],
        )
    }

    /// One of the words that follow each of 16 [`keyed_state`]s, from this counter on.
    #[inline(always)]
    pub fn across(&self, stream: Stream, counter: u64, word: usize) -> u32x16<S> {
        let (simd, mut states) = (self.factors[0].simd, [[0; 8]; 2]);
        for (lane, state) in states.as_flattened_mut().iter_mut().enumerate() {
            *state = keyed_state(stream, counter + lane as u64);
        }
        let (factor, term) = (self.factors[word / 8][word % 8], self.terms[word / 8][word % 8]);
        outputs(
            u64x8::load_array(simd, states[0]) * factor + term,
            u64x8::load_array(simd, states[1]) * factor + term,
        )
    }
}

#[inline(always)]
fn outputs<S: Simd>(first: u64x8<S>, second: u64x8<S>) -> u32x16<S> {
    let (first, second): (u32x16<S>, u32x16<S>) = (first.bitcast(), second.bitcast());
    output(first.unzip_low(second), first.unzip_high(second))
}

/// XSH-RR, from the halves of the states.
#[inline(always)]
fn output<S: Simd, W: SimdInt<S, Element = u32>>(low: W, high: W) -> W {
    let shifted = (high >> 13) ^ (high << 5) ^ (low >> 27);
    let rotation = high >> 27;
    (shifted >> rotation) | (shifted << ((W::splat(low.token(), 0) - rotation) & 31))
}

#[cfg(test)]
mod tests {
    use super::*;
    use fearless_simd::{Level, dispatch};
    use rand::Rng;
    use std::collections::HashSet;
    use std::io::Write;
    use std::process::{Command, Stdio};

    /// Those that dieharder rates as good, but for three that need options or very much input.
    const DIEHARDER_TESTS: [u8; 24] =
        [0, 1, 2, 3, 4, 8, 9, 10, 11, 12, 13, 15, 16, 100, 101, 102, 202, 203, 204, 205, 206, 207, 208, 209];

    fn keyed_scalar(stream: Stream, counter: u64) -> Pcg32 {
        let state = keyed_state(stream, counter);
        scalar([state as u32, (state >> 32) as u32, stream[2], stream[3]])
    }

    fn assert_passes_dieharder(mut words: impl Iterator<Item = u32>) {
        for test in DIEHARDER_TESTS {
            let mut dieharder = Command::new("dieharder")
                .args(["-g", "200", "-d", &test.to_string()])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .expect("dieharder is installed");
            let mut input = dieharder.stdin.take().unwrap();
            while input.write_all(bytemuck::cast_slice(&Vec::from_iter(words.by_ref().take(1 << 14)))).is_ok()
            {
            }
            let report = String::from_utf8(dieharder.wait_with_output().unwrap().stdout).unwrap();
            let verdicts = report.split("Assessment").nth(1).unwrap();
            print!("{verdicts}");
            assert!(
                !verdicts.contains("FAILED") && (verdicts.contains("PASSED") || verdicts.contains("WEAK"))
            );
        }
    }

    #[test]
    #[ignore = "takes minutes: scripts/test.sh --statistics"]
    fn interleaved_chains_pass_dieharder() {
        let mut chains: [Pcg32; 64] =
            std::array::from_fn(|chain| scalar(stream(1, Purpose::Update, chain, 0)));
        assert_passes_dieharder((0..).map(|index: usize| chains[index % 64].next_u32()));
    }

    #[test]
    #[ignore = "takes minutes: scripts/test.sh --statistics"]
    fn the_words_of_a_graphs_successive_nodes_pass_dieharder() {
        let stream = stream(1, Purpose::Update, 0, 0);
        assert_passes_dieharder((0..).flat_map(|node| {
            let mut rng = keyed_scalar(stream, node);
            [(); 32].map(|()| rng.next_u32())
        }));
    }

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
    fn a_run_of_32_words_equals_rand_pcg() {
        let stream = stream(7, Purpose::Update, 3, 1);
        for (level, counter) in [(Level::new(), 0), (Level::new(), u64::MAX), (Level::baseline(), 12_345)] {
            let mut reference = keyed_scalar(stream, counter);
            let words = dispatch!(level, simd => [0, 1].map(|half| Run32::new(simd, stream).sixteen(keyed_state(stream, counter), half).to_array()));
            assert_eq!(words.as_flattened(), [(); 32].map(|()| reference.next_u32()));

            let first = counter & !15;
            let across =
                dispatch!(level, simd => Run32::new(simd, stream).across(stream, first, 11).to_array());
            assert_eq!(across[counter as usize % 16], words[0][11]);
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

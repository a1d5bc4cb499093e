//! Decides the flips of 32 spins at once, in one word or in a vector of words.

use super::line::Lookup;
use crate::rng::Pcg;
use crate::simd::Words;
use fearless_simd::prelude::*;
use rand::Rng;
use rand_pcg::Pcg32;
use std::hint::select_unpredictable;
use std::ops::{BitAnd, BitOr, BitXor, Not};

/// One word for each strip that is being updated.
pub trait Bits:
    Copy + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Not<Output = Self>
{
    type Streams;

    fn filled(self, word: u32) -> Self;

    fn is_empty(self) -> bool;

    fn lowest(self) -> Self;

    /// For one bit: the sum of the values whose words have it.
    fn class(self, values: &[(Self, u32)]) -> Self;

    fn random(streams: &mut Self::Streams) -> Self;

    /// Each word that has a bit draws against the threshold of its class, and keeps the bit if it wins.
    fn kept(self, lookup: &Lookup, class: Self, classes: usize, streams: &mut Self::Streams) -> Self;
}

impl Bits for u32 {
    type Streams = Pcg32;

    #[inline(always)]
    fn filled(self, word: u32) -> Self {
        word
    }

    #[inline(always)]
    fn is_empty(self) -> bool {
        self == 0
    }

    #[inline(always)]
    fn lowest(self) -> Self {
        self & self.wrapping_neg()
    }

    #[inline(always)]
    fn class(self, values: &[(Self, u32)]) -> Self {
        let shifted: u64 =
            values.iter().map(|&(word, value)| u64::from(word & self) * u64::from(value)).sum();
        (shifted >> self.trailing_zeros()) as u32
    }

    #[inline(always)]
    fn random(streams: &mut Pcg32) -> Self {
        streams.next_u32()
    }

    #[inline(always)]
    fn kept(self, lookup: &Lookup, class: Self, _: usize, streams: &mut Pcg32) -> Self {
        if self == 0 {
            0
        } else {
            select_unpredictable(
                streams.next_u32() < lookup.words[class as usize % lookup.words.len()],
                self,
                0,
            )
        }
    }
}

impl<S: Simd> Bits for Words<S> {
    type Streams = Pcg<S>;

    #[inline(always)]
    fn filled(self, word: u32) -> Self {
        Self::splat(self.simd, word)
    }

    #[inline(always)]
    fn is_empty(self) -> bool {
        self.simd_eq(0).all_true()
    }

    #[inline(always)]
    fn lowest(self) -> Self {
        self & (self.filled(0) - self)
    }

    #[inline(always)]
    fn class(self, values: &[(Self, u32)]) -> Self {
        let (zero, mut class) = (self.filled(0), self.filled(0));
        for &(word, value) in values {
            class += (word & self).simd_eq(zero).select(zero, zero | value);
        }
        class
    }

    #[inline(always)]
    fn random(streams: &mut Pcg<S>) -> Self {
        streams.next()
    }

    #[inline(always)]
    fn kept(self, lookup: &Lookup, class: Self, classes: usize, streams: &mut Pcg<S>) -> Self {
        let zero = self.filled(0);
        streams.next_where(self.simd_ne(zero)).simd_lt(lookup.word(class, classes)).select(self, zero)
    }
}

/// Each spin tosses coins until one comes up heads, and flips if that binary digit of its class's
/// probability is 1. A random word tosses for all 32, and the few left over finish singly.
///
/// `classes` and `values` both say which class each spin is in.
#[inline(always)]
pub fn decide_flips<W: Bits, const TRIPLES: usize>(
    lookup: &Lookup,
    classes: &[[W; 3]; TRIPLES],
    values: &[(W, u32)],
    live: W,
    streams: &mut W::Streams,
) -> W {
    let zero = live.filled(0);
    let (mut flips, mut undecided) = (zero, live);
    if let Some(digit_sets) = &lookup.digit_sets {
        let mut unions = [[zero; 8]; TRIPLES];
        for (unions, &[a, b, c]) in unions.iter_mut().zip(classes) {
            *unions = [zero, a, b, a | b, c, a | c, b | c, a | b | c];
        }
        for set in digit_sets {
            let mut ones = zero;
            for (triple, unions) in unions.iter().enumerate() {
                ones = ones | unions[(set >> (3 * triple)) as usize % 8];
            }
            let decided = undecided & W::random(streams);
            (flips, undecided) = (flips | decided & ones, undecided ^ decided);
        }
    }
    loop {
        let lowest = undecided.lowest();
        (flips, undecided) =
            (flips | lowest.kept(lookup, lowest.class(values), 3 * TRIPLES, streams), undecided ^ lowest);
        if undecided.is_empty() {
            return flips;
        }
    }
}

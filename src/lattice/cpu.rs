//! Checkerboard updates on the CPU, one strip per SIMD lane. Twin of `ising.wgsl`.

use super::chains::{Origin, Records, Sweeper};
use super::layout::Layout;
use super::records::{self, Record};
use super::thresholds::{PLANES, Thresholds};
use crate::Result;
use crate::rng::{self, LaneStreams, Pcg, Stream};
use crate::simd::{LANES, Words};
use fearless_simd::{Level, dispatch, i32x8, prelude::*};
use rayon::prelude::*;

/// Lines this long repay the work of setting each one up.
const GOOD_LINE: usize = 128;
/// A group with this many words is worth sharing among threads at every step.
const SHARED_GROUP_WORDS: usize = 1 << 13;
const MAX_COUNTER_PLANES: usize = 8;

pub struct CpuSweeper {
    rule: Rule,
    words: Vec<u32>,
    /// By group, band, then place.
    streams: Vec<LaneStreams>,
}

/// What all groups share.
struct Rule {
    layout: Layout,
    thresholds: Thresholds,
    /// By binary digit: bit n is set if a spin with n opposed neighbours has a 1 there.
    digit_sets: [usize; PLANES],
    /// By place: the four parts of [`records::waves`].
    waves: [Vec<i32>; 4],
    wave_shift: u32,
    shares_groups: bool,
}

impl CpuSweeper {
    pub fn new(origin: Origin) -> Self {
        let Origin { ising, plan, .. } = origin;
        let single = Layout::new(ising, plan.chains, plan.own.clone());
        let threads = rayon::current_num_threads();
        let per_thread = (single.packs / (2 * threads)).max(LANES.div_ceil(single.columns));
        let layout = single.grouped(GOOD_LINE.div_ceil(single.columns).min(per_thread), LANES);

        let thresholds = Thresholds::new(plan.tuning.update, ising.beta);
        let digit = |plane: usize, opposed: usize| {
            (thresholds.leading[opposed] as usize >> (PLANES - 1 - plane) & 1) << opposed
        };
        let waves = records::waves(ising);
        let wave =
            |part: usize, place: usize| waves.get(place / layout.group_packs).map_or(0, |wave| wave[part]);
        let rule = Rule {
            layout,
            thresholds,
            digit_sets: std::array::from_fn(|plane| (0..5).map(|opposed| digit(plane, opposed)).sum()),
            waves: std::array::from_fn(|part| (0..layout.stride).map(|place| wave(part, place)).collect()),
            wave_shift: records::wave_shift(ising),
            shares_groups: layout.group_words() >= SHARED_GROUP_WORDS && layout.groups() < 4 * threads,
        };
        // Lanes that pad a line repeat its last strip, and have no live bits.
        let lanes = |strips: &[Stream]| rng::lane_streams(|lane| strips[lane.min(strips.len() - 1)]);
        let streams = origin
            .streams(&layout)
            .par_chunks(layout.line())
            .flat_map_iter(|line| line.chunks(LANES).map(lanes))
            .collect();
        Self { rule, words: origin.words(&layout), streams }
    }
}

impl Sweeper for CpuSweeper {
    fn layout(&self) -> &Layout {
        &self.rule.layout
    }

    fn sweep(&mut self, draws: u64, thin: u64, measured: bool) -> Result<(u64, Records)> {
        let (rule, layout) = (&self.rule, self.rule.layout);
        let group = |(index, (words, streams)): (usize, (&mut [u32], &mut [LaneStreams]))| {
            let (masks, mut scratch) = (Masks::new(&layout, index), Scratch::new(&layout));
            let (mut accepted, mut records) = (0, Vec::new());
            records.resize(usize::from(measured) * draws as usize * layout.group_chains(), Record::default());
            let mut by_draw = records.chunks_mut(layout.group_chains());
            for _ in 0..draws {
                for step in 0..2 * thin as usize {
                    accepted += rule.update_group(words, streams, &masks, step % 2, &mut scratch);
                }
                if let Some(records) = by_draw.next() {
                    rule.measure_group(words, &masks.live, records, &mut scratch);
                }
            }
            (accepted, records)
        };
        let groups = self
            .words
            .par_chunks_mut(layout.group_words())
            .zip(self.streams.par_chunks_mut(layout.bands() * layout.stride / LANES));
        // Inside the pool, so that threads which share a group hand over work without sleeping.
        let (accepted, records): (Vec<u64>, _) = rayon::scope(|_| groups.enumerate().map(group).unzip());
        Ok((accepted.iter().sum(), Records::ByGroup(records)))
    }

    fn words(&self) -> Result<Vec<u32>> {
        Ok(self.words.clone())
    }

    fn streams(&self) -> Result<Vec<Stream>> {
        let layout = self.rule.layout;
        let lines = self.streams.chunks(layout.stride / LANES);
        Ok(lines
            .flat_map(|line| {
                (0..layout.line()).map(|place| line[place / LANES].map(|lanes| lanes[place % LANES]))
            })
            .collect())
    }
}

/// By place in a group's lines: the bits that are updated, and those whose flips are counted.
struct Masks {
    live: Vec<u32>,
    own: Vec<u32>,
}

impl Masks {
    fn new(layout: &Layout, group: usize) -> Self {
        let by_place = |bits: fn(&Layout, usize) -> u32| {
            let packs: Vec<u32> =
                (0..layout.group_packs).map(|place| bits(layout, layout.pack_at(group, place))).collect();
            let mut places = packs.repeat(layout.columns);
            places.resize(layout.stride, 0);
            places
        };
        Self { live: by_place(Layout::live_bits), own: by_place(Layout::own_bits) }
    }
}

/// One thread's working space.
struct Scratch {
    /// Lines of neighbours that are not stored as such: above, below and across.
    lines: [Vec<u32>; 3],
    /// By place: bit-sliced counters of opposed bonds, up spins at even x, and up spins at odd x.
    counters: Vec<[[[u32; LANES]; MAX_COUNTER_PLANES]; 3]>,
}

impl Scratch {
    fn new(layout: &Layout) -> Self {
        Self { lines: std::array::from_fn(|_| vec![0; layout.stride]), counters: Vec::new() }
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, line: &[u32], vector: usize) -> Words<S> {
    Words::from_slice(simd, &line[vector * LANES..][..LANES])
}

/// The number of opposed neighbours of each spin, as bits of value 1, 2 and 4.
#[inline(always)]
fn count_opposed<S: Simd>(spin: Words<S>, neighbours: [&[u32]; 4], vector: usize) -> [Words<S>; 3] {
    let a = spin ^ load(spin.simd, neighbours[0], vector);
    let b = spin ^ load(spin.simd, neighbours[1], vector);
    let c = spin ^ load(spin.simd, neighbours[2], vector);
    let d = spin ^ load(spin.simd, neighbours[3], vector);
    [a ^ b ^ c ^ d, (a & b) ^ (c & d) ^ ((a ^ b) & (c ^ d)), a & b & c & d]
}

/// The union of each subset of the classes.
#[inline(always)]
fn unions<S: Simd, const SUBSETS: usize>(classes: &[Words<S>]) -> [Words<S>; SUBSETS] {
    let mut unions = [Words::splat(classes[0].simd, 0); SUBSETS];
    for subset in 1..SUBSETS {
        unions[subset] = unions[subset & (subset - 1)] | classes[subset.trailing_zeros() as usize];
    }
    unions
}

impl Rule {
    /// The lines beside, above, below and across from one row of `colour`, out of the other colour's words.
    #[inline(always)]
    fn neighbours<'a>(
        &self,
        other: &'a [u32],
        colour: usize,
        row: usize,
        lines: &'a mut [Vec<u32>; 3],
    ) -> [&'a [u32]; 4] {
        let Layout { rows, stride, long_slabs, group_packs, .. } = self.layout;
        let slab_bits = self.layout.pack_chains as u32;
        let line = |row: usize| &other[row * stride..][..stride];
        let [seam_above, seam_below, across] = lines;

        let above = if row > 0 {
            line(row - 1)
        } else {
            for ((word, long), short) in
                seam_above.iter_mut().zip(line(rows - 1)).zip(line(rows.saturating_sub(3)))
            {
                *word = (long & long_slabs | short & !long_slabs).rotate_left(slab_bits);
            }
            &seam_above[..]
        };
        let at_seam = if row + 1 == rows {
            u32::MAX
        } else if row + 3 == rows {
            !long_slabs
        } else {
            0
        };
        let below = if at_seam == 0 {
            line(row + 1)
        } else {
            for ((word, top), next) in seam_below.iter_mut().zip(line(0)).zip(line((row + 1) % rows)) {
                *word = top.rotate_right(slab_bits) & at_seam | next & !at_seam;
            }
            &seam_below[..]
        };
        let length = self.layout.line();
        let shift = if (row + colour) % 2 == 1 { group_packs } else { length - group_packs };
        across[..length - shift].copy_from_slice(&line(row)[shift..length]);
        across[length - shift..length].copy_from_slice(&line(row)[..shift]);
        [line(row), above, below, across]
    }

    /// Each spin tosses coins until one comes up heads, and flips if that binary digit of its
    /// probability is 1. A random word tosses for all 32, and the few left over finish singly.
    #[inline(always)]
    fn decide_flips<S: Simd>(
        &self,
        [ones, twos, fours]: [Words<S>; 3],
        live: Words<S>,
        pcg: &mut Pcg<S>,
    ) -> Words<S> {
        let zero = Words::splat(live.simd, 0);
        let classes = [!(ones | twos | fours), ones & !twos, !ones & twos, ones & twos, fours];
        let (lower, upper) = (unions::<_, 4>(&classes[..2]), unions::<_, 8>(&classes[2..]));
        let (mut flips, mut undecided) = (zero, live);
        for set in self.digit_sets {
            let decided = undecided & pcg.next();
            flips |= decided & (lower[set % 4] | upper[set / 4 % 8]);
            undecided ^= decided;
        }
        loop {
            let lowest = undecided & (zero - undecided);
            let mut threshold = zero;
            for (&class, &trailing) in classes.iter().zip(&self.thresholds.trailing) {
                threshold |= (class & lowest).simd_eq(zero).select(zero, zero | trailing);
            }
            flips |= pcg.next_where(undecided.simd_ne(zero)).simd_lt(threshold).select(lowest, zero);
            undecided ^= lowest;
            if undecided.simd_eq(zero).all_true() {
                return flips;
            }
        }
    }

    /// Updates one colour of a group, and returns the accepted flips.
    fn update_group(
        &self,
        words: &mut [u32],
        streams: &mut [LaneStreams],
        masks: &Masks,
        colour: usize,
        scratch: &mut Scratch,
    ) -> u64 {
        let (first, second) = words.split_at_mut(words.len() / 2);
        let (own, other) = if colour == 0 { (first, &*second) } else { (second, &*first) };
        let (band_words, band_streams) =
            (self.layout.strip_rows * self.layout.stride, self.layout.stride / LANES);
        let update =
            |scratch: &mut Scratch, (band, (own, streams)): (usize, (&mut [u32], &mut [LaneStreams]))| {
                dispatch!(Level::new(), simd => {
                    let mut accepted = 0;
                    for (row, line) in self.layout.band_rows(band).zip(own.chunks_mut(self.layout.stride)) {
                        let neighbours = self.neighbours(other, colour, row, &mut scratch.lines);
                        accepted += self.update_line(simd, line, neighbours, streams, masks, self.layout.row_bits(row));
                    }
                    accepted
                })
            };
        if self.shares_groups {
            own.par_chunks_mut(band_words)
                .zip(streams.par_chunks_mut(band_streams))
                .enumerate()
                .map_init(|| Scratch::new(&self.layout), update)
                .sum()
        } else {
            own.chunks_mut(band_words)
                .zip(streams.chunks_mut(band_streams))
                .enumerate()
                .map(|band| update(scratch, band))
                .sum()
        }
    }

    #[inline(always)]
    fn update_line<S: Simd>(
        &self,
        simd: S,
        line: &mut [u32],
        neighbours: [&[u32]; 4],
        streams: &mut [LaneStreams],
        masks: &Masks,
        row_bits: u32,
    ) -> u64 {
        let mut accepted = Words::splat(simd, 0);
        for (vector, (words, streams)) in line.as_chunks_mut::<LANES>().0.iter_mut().zip(streams).enumerate()
        {
            let spin = Words::load_array(simd, *words);
            let mut pcg = Pcg::load(simd, streams);
            let flips = self.decide_flips(
                count_opposed(spin, neighbours, vector),
                load(simd, &masks.live, vector) & row_bits,
                &mut pcg,
            );
            pcg.store(streams);
            *words = (spin ^ flips).to_array();
            accepted += (flips & load(simd, &masks.own, vector)).count_ones();
        }
        accepted.as_slice().iter().map(|&count| u64::from(count)).sum()
    }

    fn measure_group(&self, words: &[u32], live: &[u32], records: &mut [Record], scratch: &mut Scratch) {
        let measure = |band: usize, records: &mut [Record], scratch: &mut Scratch| {
            dispatch!(Level::new(), simd => {
                self.count_band(simd, words, live, band, scratch);
                self.add_counters(simd, scratch, records);
            });
        };
        if self.shares_groups {
            let shares = (0..self.layout.bands()).into_par_iter().map_init(
                || Scratch::new(&self.layout),
                |scratch, band| {
                    let mut share = vec![Record::default(); records.len()];
                    measure(band, &mut share, scratch);
                    share
                },
            );
            for share in shares.collect::<Vec<_>>() {
                records.iter_mut().zip(share).for_each(|(record, more)| add(record, more));
            }
        } else {
            (0..self.layout.bands()).for_each(|band| measure(band, records, scratch));
        }
    }

    /// Fills the counters of each strip of a band.
    #[inline(always)]
    fn count_band<S: Simd>(&self, simd: S, words: &[u32], live: &[u32], band: usize, scratch: &mut Scratch) {
        let (own, other) = words.split_at(words.len() / 2);
        let planes = records::counter_planes(&self.layout);
        scratch.counters.clear();
        scratch.counters.resize(self.layout.stride / LANES, Default::default());
        for row in self.layout.band_rows(band) {
            let neighbours = self.neighbours(other, 0, row, &mut scratch.lines);
            for (vector, [bonds, even, odd]) in scratch.counters.iter_mut().enumerate() {
                let live = load(simd, live, vector) & self.layout.row_bits(row);
                let spin = load(simd, &own[row * self.layout.stride..], vector);
                let [ones, twos, fours] = count_opposed(spin, neighbours, vector);
                let (own_ups, other_ups) = if row % 2 == 0 { (even, odd) } else { (odd, even) };
                add_sliced(&mut bonds[..planes], &[ones & live, twos & live, fours & live]);
                add_sliced(&mut own_ups[..planes - 2], &[spin & live]);
                add_sliced(&mut other_ups[..planes - 2], &[load(simd, neighbours[0], vector) & live]);
            }
        }
    }

    /// Adds each strip's share of each of its chains' records.
    #[inline(always)]
    fn add_counters<S: Simd>(&self, simd: S, scratch: &Scratch, records: &mut [Record]) {
        let Layout { pack_chains, group_packs, .. } = self.layout;
        let planes = records::counter_planes(&self.layout);
        let (half, shift) = ((1 << self.wave_shift) / 2, self.wave_shift);
        for (vector, [bonds, even, odd]) in scratch.counters.iter().enumerate() {
            let wave = |part: usize| i32x8::from_slice(simd, &self.waves[part][vector * LANES..][..LANES]);
            let packs: [usize; LANES] = std::array::from_fn(|lane| (vector * LANES + lane) % group_packs);
            for chain in 0..pack_chains {
                let bits = self.layout.first_chain() << chain;
                let opposed = total(simd, &bonds[..planes], bits);
                let (even, odd) =
                    (total(simd, &even[..planes - 2], bits), total(simd, &odd[..planes - 2], bits));
                let (ups, cos, sin) = (
                    even + odd,
                    (even * wave(0) + odd * wave(2) + half) >> shift,
                    (even * wave(1) + odd * wave(3) + half) >> shift,
                );
                for (lane, pack) in packs.into_iter().enumerate() {
                    add(
                        &mut records[pack * pack_chains + chain],
                        [opposed[lane], ups[lane], cos[lane], sin[lane]],
                    );
                }
            }
        }
    }
}

/// Adds a number to a counter, both with one word per binary digit.
#[inline(always)]
fn add_sliced<S: Simd>(counter: &mut [[u32; LANES]], addend: &[Words<S>]) {
    let zero = Words::splat(addend[0].simd, 0);
    let mut carry = zero;
    for (plane, digits) in counter.iter_mut().enumerate() {
        let (old, new) = (Words::load_array(zero.simd, *digits), addend.get(plane).copied().unwrap_or(zero));
        *digits = (old ^ new ^ carry).to_array();
        carry = (old & new) | ((old ^ new) & carry);
    }
}

/// The sum of a bit-sliced counter over the chosen bits.
#[inline(always)]
fn total<S: Simd>(simd: S, counter: &[[u32; LANES]], bits: u32) -> i32x8<S> {
    let mut sum = Words::splat(simd, 0);
    for &digits in counter.iter().rev() {
        sum = sum + sum + (Words::load_array(simd, digits) & bits).count_ones();
    }
    sum.bitcast()
}

#[inline(always)]
fn add(record: &mut Record, more: Record) {
    record.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.wrapping_add(more));
}

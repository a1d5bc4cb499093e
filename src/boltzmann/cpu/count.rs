//! Counts how often each pair differs. Twin of `count` in `graph_measure.wgsl`.

use super::node;
use crate::boltzmann::setup::{MIRROR, PACK, Setup};
use crate::rng::Stream;
use fearless_simd::{Level, dispatch, i32x16, prelude::*};
use rayon::prelude::*;

/// Fewer nodes or pairs are not worth a thread of their own.
const TASK: usize = 1 << 11;
const SERIES_DRAWS: usize = u32::BITS as usize;

/// One pack's words at one draw.
pub struct Draw<'a> {
    pub words: &'a [u32],
    pub counted: u32,
    /// As [`Setup::mirror`] takes them.
    pub stream: Stream,
    pub sweep: u64,
}

/// A value for each chain of a pack.
type Row = [[i32; 16]; 2];

/// The counts at one temperature.
#[derive(Default, Clone)]
pub struct Counts {
    /// By pair, then chain.
    counts: Vec<u32>,
    /// By node: its values in the draws that wait, a bit each. So one operation counts a word of draws.
    series: Vec<Row>,
    waiting: usize,
}

impl Counts {
    pub fn add(&mut self, setup: &Setup, mut draws: &[Draw]) {
        self.series.resize(setup.graph.nodes(), Row::default());
        while !draws.is_empty() {
            let (fitting, rest) = draws.split_at(draws.len().min(SERIES_DRAWS - self.waiting));
            self.series.par_chunks_mut(TASK).enumerate().for_each(|(task, series)| {
                dispatch!(Level::new(), simd => append(simd, setup, fitting, self.waiting, task * TASK, series))
            });
            (self.waiting, draws) = (self.waiting + fitting.len(), rest);
            if self.waiting == SERIES_DRAWS {
                self.count_waiting(setup);
            }
        }
    }

    pub fn take(&mut self, setup: &Setup) -> Vec<u32> {
        if self.waiting > 0 {
            self.count_waiting(setup);
        }
        std::mem::take(self).counts
    }

    fn count_waiting(&mut self, setup: &Setup) {
        self.counts.resize(setup.pairs.len() * PACK, 0);
        let (series, counts) = (&self.series, bytemuck::cast_slice_mut::<_, Row>(&mut self.counts));
        setup.pairs.par_chunks(TASK).zip(counts.par_chunks_mut(TASK)).for_each(|(pairs, counts)| {
            dispatch!(Level::new(), simd => for (&[first, second], counts) in pairs.iter().zip(counts) {
                let other = if second < MIRROR { &series[second as usize] } else { &[[0; 16]; 2] };
                for ((counts, own), other) in counts.iter_mut().zip(&series[first as usize]).zip(other) {
                    let differing = i32x16::load_array(simd, *own) ^ i32x16::load_array(simd, *other);
                    let more: i32x16<_> = differing.count_ones().bitcast();
                    *counts = (i32x16::load_array(simd, *counts) + more).to_array();
                }
            })
        });
        self.waiting = 0;
    }
}

/// Puts draws after those that wait. They are mirrored, which changes no edge: both of its ends are in one part.
#[inline(always)]
fn append<S: Simd>(simd: S, setup: &Setup, draws: &[Draw], waiting: usize, first: usize, series: &mut [Row]) {
    let (mut last_part, mut mirrors) = (0, [0; SERIES_DRAWS]);
    for (node, series) in (first..).zip(series) {
        let [_, part] = setup.pairs[setup.graph.unit_of[node] as usize];
        if std::mem::replace(&mut last_part, part) != part {
            for (mirror, draw) in mirrors.iter_mut().zip(draws) {
                *mirror = Setup::mirror(draw.stream, draw.sweep, part);
            }
        }
        let (mut bit, before) =
            (i32x16::splat(simd, 1 << waiting), if waiting > 0 { *series } else { Row::default() });
        let mut bits = [i32x16::load_array(simd, before[0]), i32x16::load_array(simd, before[1])];
        for (draw, mirror) in draws.iter().zip(&mirrors) {
            node::add_where(simd, &mut bits, (draw.words[node] ^ mirror) & draw.counted, [bit; 2]);
            bit += bit;
        }
        *series = [bits[0].to_array(), bits[1].to_array()];
    }
}

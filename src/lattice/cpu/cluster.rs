//! Swendsen-Wang. Twin of `cluster.wgsl`, which says what nodes and labels are.
//!
//! The shader merges trees in parallel. Here a pack is labelled in order, as Hoshen and Kopelman do,
//! which finds the same clusters and so the same coins.

use super::line::load;
use super::sheet::Sheet;
use super::view::Shared;
use super::{ising, potts, xy};
use crate::lattice::Spins;
use crate::rng::Pcg;
use crate::simd::{LANES, set_bits};
use fearless_simd::{Level, dispatch, prelude::*};
use std::cell::RefCell;
use std::hint::select_unpredictable;

/// Each line has the links in three directions, and then its coins.
const PARTS: usize = 4;
const COINS: usize = 3;

/// Nodes to unite: after each row, and those across seams and wraps once all have labels.
#[derive(Default)]
struct Pairs {
    soon: Vec<[u32; 2]>,
    last: Vec<[u32; 2]>,
}

thread_local! {
    /// Links and labels, kept so that their pages are not mapped anew at every step.
    static SPACE: RefCell<(Vec<u32>, Vec<u32>, Pairs)> = RefCell::default();
}

pub fn turn_clusters(sheet: &mut Sheet, words: &mut [u32]) {
    let shared = sheet.view.shared;
    let (layout, spins) = (&shared.setup.layout, shared.setup.model.spins);
    SPACE.with_borrow_mut(|(links, labels, pairs)| {
        links.resize(PARTS * words.len(), 0);
        labels.resize(layout.rows() * layout.grid.sides[0] * layout.word_spins(), 0);
        dispatch!(Level::new(), simd => {
            draw_links(simd, sheet, words, links);
            for pack in 0..layout.group_packs {
                let (links, words) = (&links[pack..], &mut words[pack..]);
                if layout.is_packed {
                    // A lone chain has one bit in each slab, and the others need no labels.
                    let flip = match if layout.chains == 1 { layout.slabs } else { 32 } {
                        ..=2 => flip_clusters::<2>,
                        4 => flip_clusters::<4>,
                        8 => flip_clusters::<8>,
                        16 => flip_clusters::<16>,
                        _ => flip_clusters::<32>,
                    };
                    flip(shared, labels, links, pairs, words);
                    continue;
                }
                let labelled = Labels::<1, 7> { shared, labels }.label(links, pairs);
                match spins {
                    Spins::Potts { q, .. } => labelled.turn(words, |spin, by| (spin + by).min((spin + by).wrapping_sub(q))),
                    _ => labelled.turn(words, xy::turned),
                }
            }
        });
    });
}

fn flip_clusters<const NODES: usize>(
    shared: &Shared,
    labels: &mut [u32],
    links: &[u32],
    pairs: &mut Pairs,
    words: &mut [u32],
) {
    dispatch!(Level::new(), _simd => Labels::<NODES, 1> { shared, labels }.label(links, pairs).turn(words, |spin, coins| spin ^ coins));
}

#[inline(always)]
fn draw_links<S: Simd>(simd: S, sheet: &mut Sheet, words: &[u32], links: &mut [u32]) {
    let (view, layout) = (sheet.view, &sheet.view.shared.setup.layout);
    let (streams, buffers) = sheet.streams_and_buffers();
    let (vectors, spins) = (layout.stride / LANES, view.shared.setup.model.spins);
    for (index, parts) in links.as_chunks_mut::<LANES>().0.chunks_mut(PARTS * vectors).enumerate() {
        let (own, line) = view.owned_bonds(words, index / 2, index % 2, buffers);
        let streams = &mut streams[index / 2 / layout.strip_rows * vectors..];
        for vector in line.vectors.clone() {
            let (spin, mut pcg) = (load(simd, own, vector), Pcg::load(simd, &streams[vector]));
            // A ring is labelled as a plane with no links in its second direction.
            parts[vectors + vector] = [0; LANES];
            for direction in 0..layout.grid.owned[0] {
                let (other, live) = (
                    line.neighbours(simd, direction, vector),
                    line.present(simd, direction, vector) & line.live(simd, vector),
                );
                let drawn = match spins {
                    Spins::Potts { .. } => potts::link(view.rule, spin, other, live, &mut pcg),
                    Spins::Xy { .. } => xy::link(view.rule, spin, other, live, &mut pcg),
                    _ => ising::link(view.rule, spin, other, live, &mut pcg),
                };
                parts[direction * vectors + vector] = drawn.to_array();
            }
            let coins = if let Spins::Potts { q, .. } = spins {
                potts::random_below(q, &mut pcg)
            } else {
                pcg.next()
            };
            parts[COINS * vectors + vector] = coins.to_array();
            line.store_stream(simd, vector, pcg, &mut streams[vector]);
        }
    }
}

/// The labels of one pack, whose words have `BITS` nodes, evenly spaced.
struct Labels<'a, const BITS: usize, const COIN_BITS: u32> {
    shared: &'a Shared,
    labels: &'a mut [u32],
}

impl<const BITS: usize, const COIN_BITS: u32> Labels<'_, BITS, COIN_BITS> {
    const COIN: u32 = (1 << COIN_BITS) - 1;
    const SPACING: usize = 32 / BITS;

    #[inline(always)]
    fn find(&self, mut node: u32) -> u32 {
        loop {
            // Two steps at a time, because most paths are no longer and a wrong guess costs more.
            let parent = self.labels[node as usize] >> COIN_BITS;
            let label = self.labels[parent as usize];
            if label >> COIN_BITS == parent {
                return label;
            }
            node = label >> COIN_BITS;
        }
    }

    #[inline(always)]
    fn unite_all(&mut self, pairs: &[[u32; 2]]) {
        for &[a, b] in pairs {
            let roots = [self.find(a), self.find(b)];
            let (earlier, later) = (roots[0].min(roots[1]), roots[0].max(roots[1]) >> COIN_BITS);
            for node in [later, a, b] {
                self.labels[node as usize] = earlier;
            }
        }
    }

    #[inline(always)]
    fn label(self, links: &[u32], pairs: &mut Pairs) -> Self {
        match self.shared.setup.layout.grid.owned[0] {
            3 => self.label_along::<3>(links, pairs),
            _ => self.label_along::<2>(links, pairs),
        }
    }

    #[inline(always)]
    fn label_along<const OWNED: usize>(mut self, links: &[u32], Pairs { soon, last }: &mut Pairs) -> Self {
        let (shared, layout) = (self.shared, &self.shared.setup.layout);
        let (grid, width, stride) = (&layout.grid, layout.grid.sides[0], layout.stride);
        soon.resize(OWNED * width * BITS + 1, [0; 2]);
        last.clear();
        for row in 0..layout.rows() {
            let (place, mut waiting) = (layout.place_of(row), 0);
            let mut ways = [[(shared.rows[0].1[0], 0, 0); OWNED]; 2];
            for (ways, offsets) in ways.iter_mut().zip(&grid.offsets) {
                for (way, &offset) in ways.iter_mut().zip(offsets) {
                    let reach = shared.reach(place, offset);
                    *way = (reach, offset[0], if reach.near.1 == 0 { !reach.far_bits } else { 0 });
                }
            }
            for x in 0..width {
                let word = row * width + x;
                let links = &links[(2 * row + x % 2) * PARTS * stride + x / 2 * layout.group_packs..]
                    [..=COINS * stride];
                let coins = links[COINS * stride];
                let mut own: [u32; BITS] = std::array::from_fn(|node| {
                    ((word * BITS + node) as u32) << COIN_BITS | coins >> (node * Self::SPACING) & Self::COIN
                });
                let mut taken = 0;
                for (direction, (reach, dx, unturned)) in ways[x % 2].iter().enumerate() {
                    let (linked, other_x) = (links[direction * stride], grid.moved(0, x, *dx).unwrap_or(x));
                    let other = reach.near.0 * width + other_x;
                    let plain = if other < word { linked & unturned } else { 0 };
                    for bit in set_bits(linked & !plain) {
                        let (other_row, turn) =
                            if reach.far_bits >> bit & 1 == 1 { reach.far } else { reach.near };
                        let other = 32 * (other_row * width + other_x) + (bit + 32 - turn as usize) % 32;
                        last.push([32 * word + bit, other].map(|bit| (bit / Self::SPACING) as u32));
                    }
                    let (others, mut differing) = (&self.labels.as_chunks::<BITS>().0[other], 0);
                    for node in 0..BITS {
                        let bit = node * Self::SPACING;
                        differing |= u32::from(own[node] != others[node]) << bit;
                        own[node] =
                            select_unpredictable((plain & !taken) >> bit & 1 == 1, others[node], own[node]);
                    }
                    let meeting = plain & taken & differing;
                    // A lone node is written and perhaps not counted, which is cheaper than a branch that cannot be guessed.
                    for bit in set_bits(if BITS == 1 { u32::from(direction > 0) } else { meeting }) {
                        soon[waiting] = [&own, others].map(|labels| labels[bit / Self::SPACING] >> COIN_BITS);
                        waiting += (meeting >> bit & 1) as usize;
                    }
                    taken |= plain;
                }
                self.labels.as_chunks_mut().0[word] = own;
            }
            self.unite_all(&soon[..waiting]);
        }
        self.unite_all(last);
        self
    }

    /// Every label leads to an earlier node, which by its turn has its root's.
    #[inline(always)]
    fn turn(self, words: &mut [u32], turned: impl Fn(u32, u32) -> u32) {
        let (layout, width) = (&self.shared.setup.layout, self.shared.setup.layout.grid.sides[0]);
        for row in 0..layout.rows() {
            for x in 0..width {
                let (first, mut coins) = ((row * width + x) * BITS, 0);
                for node in 0..BITS {
                    let root = self.labels[(self.labels[first + node] >> COIN_BITS) as usize];
                    self.labels[first + node] = root;
                    coins |= (root & Self::COIN) << (node * Self::SPACING);
                }
                let word = &mut words[(2 * row + x % 2) * layout.stride + x / 2 * layout.group_packs];
                *word = turned(*word, coins);
            }
        }
    }
}

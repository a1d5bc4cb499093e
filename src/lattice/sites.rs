//! Converts between the kernels' words and plain site order, in which snapshots hold spins.
//!
//! Site order is by chain, then y, then x, at one bit per spin with each row padded to whole words.

use super::layout::Layout;
use rayon::prelude::*;

/// One row of one chain's lattice, within the kernels' words.
pub struct Row<'a> {
    /// From the row's first word at even x, and at odd x.
    lines: [&'a [u32]; 2],
    group_packs: usize,
    bit: usize,
}

impl<'a> Row<'a> {
    pub fn new(layout: &Layout, words: &'a [u32], chain: usize, y: usize) -> Self {
        let long_rows = long_slabs(layout) * layout.rows;
        let (slab, row) = match y.checked_sub(long_rows) {
            None => (y / layout.rows, y % layout.rows),
            Some(rest) => (long_slabs(layout) + rest / (layout.rows - 2), rest % (layout.rows - 2)),
        };
        let first = layout.first_word(chain / layout.pack_chains);
        let lines = [0, 1].map(|x| &words[first + ((x + row) % 2 * layout.rows + row) * layout.stride..]);
        Self {
            lines,
            group_packs: layout.group_packs,
            bit: slab * layout.pack_chains + chain % layout.pack_chains,
        }
    }

    pub fn is_up(&self, x: usize) -> bool {
        self.lines[x % 2][x / 2 * self.group_packs] >> self.bit & 1 == 1
    }
}

fn long_slabs(layout: &Layout) -> usize {
    layout.long_slabs.count_ones() as usize / layout.pack_chains
}

/// The y of a slab's first row. One past the last slab, it is the lattice's height.
fn first_y(layout: &Layout, slab: usize) -> usize {
    slab * layout.rows - 2 * slab.saturating_sub(long_slabs(layout))
}

/// The lattice's height, and the words of a row in site order.
fn shape(layout: &Layout) -> (usize, usize) {
    (first_y(layout, 32 / layout.pack_chains), (2 * layout.columns).div_ceil(32))
}

/// The chains that only pad the last pack are left clear.
pub fn to_site_order(layout: &Layout, words: &[u32]) -> Vec<u32> {
    let (height, row_words) = shape(layout);
    let mut ordered = vec![0; layout.packs * layout.pack_chains * height * row_words];
    ordered[..layout.chains * height * row_words].par_chunks_mut(row_words).enumerate().for_each(
        |(index, bits)| {
            let row = Row::new(layout, words, index / height, index % height);
            for (word, first) in bits.iter_mut().zip((0..).step_by(32)) {
                *word = (first..(first + 32).min(2 * layout.columns))
                    .fold(0, |word, x| word | u32::from(row.is_up(x)) << (x % 32));
            }
        },
    );
    ordered
}

pub fn from_site_order(layout: &Layout, ordered: &[u32]) -> Vec<u32> {
    let (height, row_words) = shape(layout);
    let mut words = vec![0; layout.groups() * layout.group_words()];
    words.par_chunks_mut(layout.stride).enumerate().for_each(|(index, line)| {
        let (group, colour, row) = (index / (2 * layout.rows), index / layout.rows % 2, index % layout.rows);
        for place in 0..layout.group_packs {
            let pack = layout.pack_at(group, place);
            for bit in (0..32).filter(|bit| (layout.live_bits(pack) & layout.row_bits(row)) >> bit & 1 == 1) {
                let (chain, y) = (
                    pack * layout.pack_chains + bit % layout.pack_chains,
                    first_y(layout, bit / layout.pack_chains) + row,
                );
                let bits = &ordered[(chain * height + y) * row_words..][..row_words];
                for (word, x) in line[place..layout.line()]
                    .iter_mut()
                    .step_by(layout.group_packs)
                    .zip(((row + colour) % 2..).step_by(2))
                {
                    *word |= (bits[x / 32] >> (x % 32) & 1) << bit;
                }
            }
        }
    });
    words
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Ising;

    #[test]
    fn every_spin_has_exactly_one_bit_and_comes_back() {
        for height in (2..140).step_by(2) {
            for chains in [1, 2, 3, 31, 33] {
                let layout =
                    Layout::new(&Ising::new([140, height], 0.4).unwrap(), chains, 0..chains).grouped(3, 8);
                let length = layout.groups() * layout.group_words();
                let all_up = to_site_order(&layout, &vec![u32::MAX; length]);
                let bits: u32 = from_site_order(&layout, &all_up).iter().map(|word| word.count_ones()).sum();
                assert_eq!(bits as usize, 140 * height * chains);

                let mixed: Vec<u32> =
                    (0..length as u32).map(|index| index.wrapping_mul(0x9e37_79b9)).collect();
                let ordered = to_site_order(&layout, &mixed);
                assert!(to_site_order(&layout, &from_site_order(&layout, &ordered)) == ordered);
            }
        }
    }
}

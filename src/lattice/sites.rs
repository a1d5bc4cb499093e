//! Converts between the kernels' words and plain site order, in which snapshots hold spins.
//!
//! Site order is by chain, layer, z, y, then x. Ising spins take one bit, with each row padded to whole words.

use super::layout::Layout;
use rayon::prelude::*;

/// The spins at one y and z of one chain, within the kernels' words.
pub struct Row<'a> {
    /// From the row's first word at even x, and at odd x.
    lines: [&'a [u32]; 2],
    group_packs: usize,
    bit: usize,
    mask: u32,
}

impl<'a> Row<'a> {
    pub fn new(layout: &Layout, words: &'a [u32], chain: usize, layer: usize, [y, z]: [usize; 2]) -> Self {
        let ((row, slab), first) =
            (layout.row_of(y, z), layout.first_word(chain / layout.pack_chains, layer));
        Self {
            lines: [0, 1].map(|parity| &words[first + (2 * row + parity) * layout.stride..]),
            group_packs: layout.group_packs,
            bit: slab * layout.pack_chains + chain % layout.pack_chains,
            mask: if layout.is_packed { 1 } else { u32::MAX },
        }
    }

    #[inline(always)]
    pub fn spin(&self, x: usize) -> u32 {
        self.lines[x % 2][x / 2 * self.group_packs] >> self.bit & self.mask
    }
}

/// The spins of a word, the words of a row, and the rows of a lattice, in site order.
fn shape(layout: &Layout) -> (usize, usize, usize) {
    let ([width, height, depth], per_word) = (layout.grid.sides, layout.word_spins());
    (per_word, width.div_ceil(per_word), height * depth)
}

/// The chains that only pad the last pack are left clear.
pub fn to_site_order(layout: &Layout, words: &[u32]) -> Vec<u32> {
    let ((per_word, row_words, rows), [width, height, _]) = (shape(layout), layout.grid.sides);
    let chain_words = layout.layers * rows * row_words;
    let mut ordered = vec![0; layout.packs * layout.pack_chains * chain_words];
    ordered[..layout.chains * chain_words].par_chunks_mut(row_words).enumerate().for_each(
        |(index, target)| {
            let (lattice, row) = (index / rows, index % rows);
            let row = Row::new(
                layout,
                words,
                lattice / layout.layers,
                lattice % layout.layers,
                [row % height, row / height],
            );
            for (word, first) in target.iter_mut().zip((0..).step_by(per_word)) {
                *word =
                    (first..width.min(first + per_word)).fold(0, |word, x| word | row.spin(x) << (x - first));
            }
        },
    );
    ordered
}

pub fn from_site_order(layout: &Layout, ordered: &[u32]) -> Vec<u32> {
    let ((per_word, row_words, rows), [width, height, _]) = (shape(layout), layout.grid.sides);
    let mut words = vec![0; layout.sheets() * layout.sheet_words()];
    words.par_chunks_mut(layout.stride).enumerate().for_each(|(index, line)| {
        let (sheet, row, parity) = (index / (2 * layout.rows()), index / 2 % layout.rows(), index % 2);
        for place in 0..layout.group_packs {
            let pack = layout.pack_at(sheet, place);
            for bit in
                (0..per_word).filter(|bit| (layout.live_bits(pack) & layout.row_bits(row)) >> bit & 1 == 1)
            {
                let ([_, y, z], chain) =
                    (layout.site(0, row, bit), pack * layout.pack_chains + bit % layout.pack_chains);
                let source = &ordered
                    [((chain * layout.layers + sheet % layout.layers) * rows + z * height + y) * row_words..];
                for (word, x) in
                    line[place..].iter_mut().step_by(layout.group_packs).zip((parity..width).step_by(2))
                {
                    *word |=
                        if layout.is_packed { (source[x / 32] >> (x % 32) & 1) << bit } else { source[x] };
                }
            }
        }
    });
    words
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Lattice;
    use crate::lattice::geometry::Grid;

    #[test]
    fn every_spin_has_exactly_one_place_and_comes_back() {
        for (height, is_packed) in (1..140).map(|height| (height, height % 7 != 0)) {
            for chains in [1, 2, 3, 31, 33] {
                let grid = Grid::new(&Lattice::periodic([141, height, 1 + height % 3]), u64::MAX).unwrap();
                let layout = Layout::new(grid, is_packed, 2, chains, 0..chains, false).grouped(3, 8);
                let length = layout.sheets() * layout.sheet_words();
                let all_up = to_site_order(&layout, &vec![if is_packed { u32::MAX } else { 1 }; length]);
                let bits: u32 = from_site_order(&layout, &all_up).iter().map(|word| word.count_ones()).sum();
                assert_eq!(bits as usize, 2 * grid.sites() * chains);

                let mixed: Vec<u32> =
                    (0..length as u32).map(|index| index.wrapping_mul(0x9e37_79b9)).collect();
                let ordered = to_site_order(&layout, &mixed);
                assert!(to_site_order(&layout, &from_site_order(&layout, &ordered)) == ordered);
            }
        }
    }
}

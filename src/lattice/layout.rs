//! Where each spin's bit lives, and which random stream updates it.
//!
//! A lattice is cut into slabs of whole rows. A word holds the same site of every slab of a *pack*
//! of chains, at bit `slab × pack_chains + chain`. So a spin's neighbours are in whole words, rotated
//! at the seams between slabs, and one large lattice fills its words as well as many small ones do.
//! Slabs have an even number of rows; the short ones have two fewer than the long ones.
//!
//! Each colour is stored apart: column `j` of row `r` and colour `c` is x = 2j + (r + c) mod 2.
//! A *strip* is some rows of one column of one pack, and has its own stream. All this follows from
//! the lattice and the number of chains alone, which is why every device gives the same bits.
//!
//! A device interleaves a *group* of packs, so that neighbouring lanes read neighbouring words.
//! A *line* is one row of one colour of a group; a word's place in it is `column × group_packs + pack`.

use super::Ising;
use crate::rng::{self, Purpose, Stream};

#[derive(Debug, Clone, Copy)]
pub struct Layout {
    pub chains: usize,
    pub columns: usize,
    /// The rows of a long slab.
    pub rows: usize,
    pub pack_chains: usize,
    pub packs: usize,
    /// The bits of the long slabs.
    pub long_slabs: u32,
    pub strip_rows: usize,
    pub group_packs: usize,
    /// The words from one line to the next.
    pub stride: usize,
}

/// A mask of the lowest `count` bits.
fn low_bits(count: usize) -> u32 {
    ((1u64 << count) - 1) as u32
}

impl Layout {
    /// The cheapest layout, with each pack in a group of its own.
    pub fn new(ising: &Ising, chains: usize) -> Self {
        let (columns, row_pairs) = (ising.width() / 2, ising.height() / 2);
        let with_slabs = |slabs: usize| {
            let (pack_chains, pairs) = (32 / slabs, row_pairs.div_ceil(slabs));
            let packs = chains.div_ceil(pack_chains);
            // Longer strips spend less on their streams, once there are enough to fill a large GPU.
            let longest_strip = (packs * columns * 2 * pairs / (1 << 17)).next_power_of_two().clamp(8, 32);
            Self {
                chains,
                columns,
                rows: 2 * pairs,
                pack_chains,
                packs,
                long_slabs: low_bits((row_pairs - slabs * (pairs - 1)) * pack_chains),
                strip_rows: 2 * pairs.div_ceil((2 * pairs).div_ceil(longest_strip)),
                group_packs: 1,
                stride: columns,
            }
        };
        // In eighths of a word's update: a strip costs a word more, and each chain in it must be measured.
        let cost =
            |layout: &Self| layout.packs * (8 * layout.rows + layout.bands() * (8 + layout.pack_chains));
        let slab_counts = [1, 2, 4, 8, 16, 32].into_iter().filter(|&slabs| slabs <= row_pairs);
        slab_counts.map(with_slabs).min_by_key(cost).expect("one slab always fits")
    }

    /// Groups of up to `most_packs`, as equal as they can be, with lines padded to a multiple of `alignment`.
    pub fn grouped(self, most_packs: usize, alignment: usize) -> Self {
        let group_packs = self.packs.div_ceil(self.packs.div_ceil(most_packs.max(1)));
        Self { group_packs, stride: (self.columns * group_packs).next_multiple_of(alignment), ..self }
    }

    pub fn groups(&self) -> usize {
        self.packs.div_ceil(self.group_packs)
    }

    pub fn group_chains(&self) -> usize {
        self.group_packs * self.pack_chains
    }

    pub fn line(&self) -> usize {
        self.columns * self.group_packs
    }

    pub fn group_words(&self) -> usize {
        2 * self.rows * self.stride
    }

    /// The strips down one column.
    pub fn bands(&self) -> usize {
        self.rows.div_ceil(self.strip_rows)
    }

    pub fn band_rows(&self, band: usize) -> std::ops::Range<usize> {
        band * self.strip_rows..self.rows.min((band + 1) * self.strip_rows)
    }

    /// The bits of a pack's first chain.
    pub fn first_chain(&self) -> u32 {
        u32::MAX / low_bits(self.pack_chains)
    }

    /// The bits of a pack that belong to chains of the run.
    pub fn live_bits(&self, pack: usize) -> u32 {
        self.first_chain()
            * low_bits(self.chains.saturating_sub(pack * self.pack_chains).min(self.pack_chains))
    }

    /// The bits of the slabs that have this row.
    pub fn row_bits(&self, row: usize) -> u32 {
        if row + 2 >= self.rows { self.long_slabs } else { u32::MAX }
    }

    pub fn pack_at(&self, group: usize, place: usize) -> usize {
        group * self.group_packs + place % self.group_packs
    }

    pub fn stream(&self, seed: u64, group: usize, band: usize, place: usize) -> Stream {
        rng::stream(
            seed,
            Purpose::Update,
            self.pack_at(group, place),
            band * self.columns + place / self.group_packs,
        )
    }

    /// The live spins by pack, colour, row and column: an order that does not depend on the grouping.
    pub fn ungrouped(&self, words: &[u32]) -> Vec<u32> {
        let mut ordered = Vec::with_capacity(self.packs * 2 * self.rows * self.columns);
        for pack in 0..self.packs {
            let group = &words[pack / self.group_packs * self.group_words()..][..self.group_words()];
            for (index, line) in group.chunks(self.stride).enumerate() {
                let live = self.live_bits(pack) & self.row_bits(index % self.rows);
                ordered.extend(
                    line[pack % self.group_packs..self.line()]
                        .iter()
                        .step_by(self.group_packs)
                        .map(|word| word & live),
                );
            }
        }
        ordered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(size: [usize; 2], chains: usize) -> Layout {
        Layout::new(&Ising::new(size, 0.4).unwrap(), chains)
    }

    #[test]
    fn every_spin_has_exactly_one_bit() {
        for height in (2..140).step_by(2) {
            for chains in [1, 2, 3, 31, 33, 100] {
                let layout = layout([140, height], chains).grouped(3, 8);
                let all_up = vec![u32::MAX; layout.groups() * layout.group_words()];
                let bits: u32 = layout.ungrouped(&all_up).iter().map(|word| word.count_ones()).sum();
                assert_eq!(bits as usize, 140 * height * chains);
            }
        }
    }

    #[test]
    fn one_large_lattice_of_any_even_side_takes_about_a_bit_per_spin() {
        for side in [1000, 1002, 2048, 4094] {
            let bits = 32 * layout([side, side], 1).group_words();
            assert!(bits as f64 <= 1.03 * (side * side) as f64, "{side}");
        }
    }
}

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
use std::ops::Range;

#[derive(Debug, Clone, Copy)]
pub struct Layout {
    /// A shard runs whole packs. Packs and chains are counted from its first pack here.
    pub first_pack: usize,
    pub chains: usize,
    /// The first chain that the shard reports, and one past the last.
    pub own: [usize; 2],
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
    /// The cheapest layout for `chains`, cut to the packs that hold `own`, each in a group of its own.
    pub fn new(ising: &Ising, chains: usize, own: Range<usize>) -> Self {
        let (columns, row_pairs) = (ising.width() / 2, ising.height() / 2);
        let with_slabs = |slabs: usize| {
            let (pack_chains, pairs) = (32 / slabs, row_pairs.div_ceil(slabs));
            let packs = chains.div_ceil(pack_chains);
            // Longer strips spend less on their streams, once there are enough to fill a large GPU.
            let longest_strip = (packs * columns * 2 * pairs / (1 << 17)).next_power_of_two().clamp(8, 32);
            Self {
                first_pack: 0,
                chains,
                own: [0, chains],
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
        let whole = slab_counts.map(with_slabs).min_by_key(cost).expect("one slab always fits");
        let (first_pack, end_pack) = (own.start / whole.pack_chains, own.end.div_ceil(whole.pack_chains));
        let skipped = first_pack * whole.pack_chains;
        let chains = chains.min(end_pack * whole.pack_chains) - skipped;
        Self {
            first_pack,
            chains,
            own: [own.start - skipped, own.end - skipped],
            packs: end_pack - first_pack,
            ..whole
        }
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

    pub fn band_rows(&self, band: usize) -> Range<usize> {
        band * self.strip_rows..self.rows.min((band + 1) * self.strip_rows)
    }

    /// The bits of a pack's first chain.
    pub fn first_chain(&self) -> u32 {
        u32::MAX / low_bits(self.pack_chains)
    }

    fn bits_below(&self, pack: usize, chain: usize) -> u32 {
        self.first_chain() * low_bits(chain.saturating_sub(pack * self.pack_chains).min(self.pack_chains))
    }

    /// The bits of a pack that belong to chains of the run.
    pub fn live_bits(&self, pack: usize) -> u32 {
        self.bits_below(pack, self.chains)
    }

    /// The bits of a pack that belong to chains which this shard reports.
    pub fn own_bits(&self, pack: usize) -> u32 {
        self.bits_below(pack, self.own[1]) & !self.bits_below(pack, self.own[0])
    }

    /// The bits of the slabs that have this row.
    pub fn row_bits(&self, row: usize) -> u32 {
        if row + 2 >= self.rows { self.long_slabs } else { u32::MAX }
    }

    pub fn pack_at(&self, group: usize, place: usize) -> usize {
        group * self.group_packs + place % self.group_packs
    }

    pub fn first_word(&self, pack: usize) -> usize {
        pack / self.group_packs * self.group_words() + pack % self.group_packs
    }

    pub fn pack_strips(&self) -> usize {
        self.bands() * self.columns
    }

    pub fn strips(&self) -> usize {
        self.groups() * self.group_packs * self.pack_strips()
    }

    /// A strip's pack and its number there, from its index by group, band and place.
    pub fn strip_at(&self, index: usize) -> (usize, usize) {
        let (group, in_group) = (index / (self.bands() * self.line()), index % (self.bands() * self.line()));
        (self.pack_at(group, in_group), in_group / self.group_packs)
    }

    pub fn first_stream(&self, seed: u64, pack: usize, strip: usize) -> Stream {
        rng::stream(seed, Purpose::Update, self.first_pack + pack, strip)
    }

    pub fn count_up(&self, words: &[u32], chain: usize) -> usize {
        let in_line = |(index, line): (usize, &[u32])| {
            let bits = self.first_chain() << (chain % self.pack_chains) & self.row_bits(index % self.rows);
            line.iter()
                .step_by(self.group_packs)
                .take(self.columns)
                .map(|word| (word & bits).count_ones() as usize)
                .sum::<usize>()
        };
        words[self.first_word(chain / self.pack_chains)..]
            .chunks(self.stride)
            .take(2 * self.rows)
            .enumerate()
            .map(in_line)
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_large_lattice_of_any_even_side_takes_about_a_bit_per_spin() {
        for side in [1000, 1002, 2048, 4094] {
            let bits = 32 * Layout::new(&Ising::new([side, side], 0.4).unwrap(), 1, 0..1).group_words();
            assert!(bits as f64 <= 1.03 * (side * side) as f64, "{side}");
        }
    }
}

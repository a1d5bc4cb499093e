//! Where each spin lives, and which random stream updates it.
//!
//! An Ising spin is one bit. The lattice is cut along y into *slabs*, and a word holds the same site of
//! every slab of a *pack* of chains, at bit `slab × pack_chains + chain`. So a spin's neighbours are in
//! whole words, rotated at the seams between slabs, and one large lattice fills its words as well as
//! many small ones do. Any other spin takes a word, which is a pack of one chain with one slab.
//!
//! A *row* is one y of a slab at one z. Its even and odd x are stored apart, as two *lines*, in which
//! site x has the *column* x / 2. A *strip* is some rows of one column, and has its own stream. All
//! this follows from the model and the number of chains, which is why every device gives the same bits.
//!
//! A device interleaves a *group* of packs, so that neighbouring lanes read neighbouring words: a word's
//! *place* in its line is `column × group_packs + pack`. A *sheet* is a group's lines in one *layer*,
//! and there is a layer for each replica at each temperature.

use super::geometry::{Grid, Offset, Site};
use crate::simd::low_bits;
use std::ops::Range;

const SPARSE_SPINS: usize = 4;

#[derive(Debug, Clone, Copy)]
pub struct Layout {
    pub grid: Grid,
    pub is_packed: bool,
    /// Whether a word has so few spins that each had better draw a random word for itself.
    pub is_sparse: bool,
    pub layers: usize,
    /// A shard runs whole packs. Packs and chains are counted from its first pack here.
    pub first_pack: usize,
    pub chains: usize,
    /// The first chain that the shard reports, and one past the last.
    pub own: [usize; 2],
    pub pack_chains: usize,
    pub packs: usize,
    pub slabs: usize,
    /// The first slabs are long. The others are shorter by 2, or by 1 if the lattice's height is odd.
    long_slabs: usize,
    pub slab_height: usize,
    pub strip_rows: usize,
    pub group_packs: usize,
    /// The words from one line to the next.
    pub stride: usize,
}

/// Where a row finds its neighbours in one direction: in the `near` row, and for `far_bits` in the
/// `far` one. Each comes with the turn to the left that brings its bits into place.
#[derive(Debug, Clone, Copy)]
pub struct Reach {
    pub near: (usize, u32),
    pub far: (usize, u32),
    pub far_bits: u32,
    /// The bits that have such a neighbour.
    pub present: u32,
}

impl Reach {
    /// Whether the near row's words are the neighbours as they stand.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.near.1 == 0 && self.far_bits == 0
    }
}

/// A word of neighbours, from the near and the far one of a [`Reach`].
#[inline(always)]
pub fn gathered([near, far]: [u32; 2], turns: [u32; 2], far_bits: u32) -> u32 {
    near.rotate_left(turns[0]) & !far_bits | far.rotate_left(turns[1]) & far_bits
}

impl Layout {
    /// The cheapest layout for `chains`, cut to the packs that hold `own`, each in a group of its own.
    ///
    /// Small packs keep a cluster's labels in the cache, and share clusters among threads.
    pub fn new(
        grid: Grid,
        is_packed: bool,
        layers: usize,
        chains: usize,
        own: Range<usize>,
        likes_small_packs: bool,
    ) -> Self {
        let [width, height, depth] = grid.sides;
        let unit = 2 - height % 2;
        let with_slabs = |slabs: usize| {
            let (pack_chains, units) =
                (if is_packed { 32 / slabs } else { 1 }, (height / unit).div_ceil(slabs));
            let (packs, rows) = (chains.div_ceil(pack_chains), unit * units * depth);
            // Longer strips spend less on their streams, once there are enough to fill a large GPU.
            let longest_strip =
                (packs * layers * width.div_ceil(2) * rows / (1 << 17)).next_power_of_two().clamp(8, 32);
            Self {
                grid,
                is_packed,
                is_sparse: slabs * pack_chains.min(chains) <= SPARSE_SPINS,
                layers,
                first_pack: 0,
                chains,
                own: [0, chains],
                pack_chains,
                packs,
                slabs,
                long_slabs: height / unit - slabs * (units - 1),
                slab_height: unit * units,
                strip_rows: rows.div_ceil(rows.div_ceil(longest_strip)),
                group_packs: 1,
                stride: width.div_ceil(2),
            }
        };
        // In eighths of a word's update: a strip costs a word more, and each chain in it must be measured.
        let cost = |layout: &Self| {
            let crowding = if likes_small_packs && layout.slab_height > 32 { 2 } else { 1 };
            crowding * layout.packs * (8 * layout.rows() + layout.bands() * (8 + layout.pack_chains))
        };
        let slab_counts = [1, 2, 4, 8, 16, 32]
            .into_iter()
            .filter(|&slabs| slabs == 1 || (is_packed && 2 * slabs <= height));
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
        Self { group_packs, stride: (self.columns() * group_packs).next_multiple_of(alignment), ..self }
    }

    pub fn columns(&self) -> usize {
        self.grid.sides[0].div_ceil(2)
    }

    pub fn rows(&self) -> usize {
        self.slab_height * self.grid.sides[2]
    }

    pub fn groups(&self) -> usize {
        self.packs.div_ceil(self.group_packs)
    }

    /// They are by group, then layer.
    pub fn sheets(&self) -> usize {
        self.groups() * self.layers
    }

    pub fn group_chains(&self) -> usize {
        self.group_packs * self.pack_chains
    }

    /// Those of a group that the CPU keeps records for.
    pub fn recorded_chains(&self) -> usize {
        if self.packs == 1 { self.chains } else { self.group_chains() }
    }

    /// Those of the fullest pack.
    pub fn live_chains(&self) -> usize {
        self.pack_chains.min(self.chains)
    }

    /// The places of a line.
    pub fn line(&self) -> usize {
        self.columns() * self.group_packs
    }

    pub fn sheet_words(&self) -> usize {
        2 * self.rows() * self.stride
    }

    /// The strips down one column.
    pub fn bands(&self) -> usize {
        self.rows().div_ceil(self.strip_rows)
    }

    pub fn band_rows(&self, band: usize) -> Range<usize> {
        band * self.strip_rows..self.rows().min((band + 1) * self.strip_rows)
    }

    pub fn word_spins(&self) -> usize {
        if self.is_packed { 32 } else { 1 }
    }

    /// The bits of the coin that says how a cluster turns.
    pub fn coin_bits(&self) -> u32 {
        if self.is_packed { 1 } else { 7 }
    }

    /// The bits of a word that each slab takes.
    pub fn slab_bits(&self) -> usize {
        32 / self.slabs
    }

    /// The bits of a pack's first chain.
    pub fn first_chain(&self) -> u32 {
        [!0, 0x5555_5555, 0x1111_1111, 0x0101_0101, 0x0001_0001, 1]
            [self.pack_chains.trailing_zeros() as usize]
    }

    fn chains_below(&self, pack: usize, chain: usize) -> u32 {
        low_bits(chain.saturating_sub(pack * self.pack_chains).min(self.pack_chains))
    }

    /// The bits of a pack that belong to chains of the run.
    pub fn live_bits(&self, pack: usize) -> u32 {
        self.first_chain() * self.chains_below(pack, self.chains)
    }

    /// The chains of a pack that this shard reports, one bit each.
    pub fn own_chains(&self, pack: usize) -> u32 {
        self.chains_below(pack, self.own[1]) & !self.chains_below(pack, self.own[0])
    }

    pub fn own_bits(&self, pack: usize) -> u32 {
        self.first_chain() * self.own_chains(pack)
    }

    pub fn long_bits(&self) -> u32 {
        low_bits(self.long_slabs * self.slab_bits())
    }

    /// The height of the last slab.
    pub fn short_height(&self) -> usize {
        self.slab_height - if self.long_slabs == self.slabs { 0 } else { 2 - self.grid.sides[1] % 2 }
    }

    /// The bits of the slabs that have this row.
    pub fn row_bits(&self, row: usize) -> u32 {
        if row % self.slab_height < self.short_height() { u32::MAX } else { self.long_bits() }
    }

    /// The lattice's y at which a slab begins.
    pub fn first_y(&self, slab: usize) -> usize {
        slab * self.slab_height
            - slab.saturating_sub(self.long_slabs) * (self.slab_height - self.short_height())
    }

    /// The site that a bit of a row's word at x stands for.
    pub fn site(&self, x: usize, row: usize, bit: usize) -> Site {
        [x, self.first_y(bit / self.slab_bits()) + row % self.slab_height, row / self.slab_height]
    }

    /// The row and slab that hold a y and z of the lattice.
    pub fn row_of(&self, y: usize, z: usize) -> (usize, usize) {
        let slab = (1..self.slabs).take_while(|&slab| self.first_y(slab) <= y).count();
        (z * self.slab_height + y - self.first_y(slab), slab)
    }

    /// The bits of a line that lie on the second sublattice.
    pub fn staggered_bits(&self, row: usize, parity: usize) -> u32 {
        let of_slab = |slab: usize| {
            let first_bit = slab * self.slab_bits();
            self.grid.sublattice(self.site(parity, row, first_bit)) as u32
                * (low_bits(self.slab_bits()) << first_bit)
        };
        (0..self.slabs).map(of_slab).sum()
    }

    /// A row's y in its slab, and its z.
    #[inline(always)]
    pub fn place_of(&self, row: usize) -> [usize; 2] {
        [row % self.slab_height, row / self.slab_height]
    }

    /// Twin of `reach` in `lattice.wgsl`.
    pub fn reach(&self, row: usize, [_, dy, dz]: Offset) -> Reach {
        let [y, z] = self.place_of(row);
        self.reach_from_plane(&self.reach_in_plane(y, dy), z, dz)
    }

    /// As in the plane z = 0.
    pub fn reach_in_plane(&self, y: usize, dy: i32) -> Reach {
        let (long, short, turn) = (self.slab_height, self.short_height(), self.slab_bits() as u32 % 32);
        let (back_turn, first_slab) = ((32 - turn) % 32, low_bits(self.slab_bits()));
        let (near, far, far_bits, edge) = match dy {
            -1 if y == 0 => {
                ((long - 1, turn), (short - 1, turn), (!self.long_bits()).rotate_left(turn), first_slab)
            }
            1 => {
                let near = if y + 1 == long { (0, back_turn) } else { (y + 1, 0) };
                let at_end = if y + 1 == short { u32::MAX } else { 0 };
                (near, (0, back_turn), at_end & !self.long_bits(), at_end & first_slab.rotate_left(back_turn))
            }
            _ => ((y.wrapping_add_signed(dy as isize), 0), (0, 0), 0, 0),
        };
        Reach { near, far, far_bits, present: if self.grid.wraps[1] { u32::MAX } else { !edge } }
    }

    #[inline(always)]
    pub fn reach_from_plane(
        &self,
        &Reach { near, far, far_bits, present }: &Reach,
        z: usize,
        dz: i32,
    ) -> Reach {
        let plane = self.grid.moved(2, z, dz);
        let top = plane.unwrap_or(z) * self.slab_height;
        Reach {
            near: (top + near.0, near.1),
            far: (top + far.0, far.1),
            far_bits,
            present: plane.map_or(0, |_| present),
        }
    }

    pub fn pack_at(&self, sheet: usize, place: usize) -> usize {
        sheet / self.layers * self.group_packs + place % self.group_packs
    }

    pub fn first_word(&self, pack: usize, layer: usize) -> usize {
        (pack / self.group_packs * self.layers + layer) * self.sheet_words() + pack % self.group_packs
    }

    /// Those of all its layers.
    pub fn pack_strips(&self) -> usize {
        self.layers * self.bands() * self.columns()
    }

    pub fn sheet_strips(&self) -> usize {
        self.bands() * self.line()
    }

    /// A strip's pack and its number there, from its index by sheet, band and place.
    pub fn strip_at(&self, index: usize) -> (usize, usize) {
        let (sheet, in_group) = (index / self.sheet_strips(), index % (self.layers * self.sheet_strips()));
        (self.pack_at(sheet, in_group), in_group / self.group_packs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Lattice;

    #[test]
    fn one_large_lattice_of_any_side_takes_about_a_bit_per_spin() {
        for side in [999, 1000, 1002, 2048, 4095] {
            let grid = Grid::new(&Lattice::periodic([side, side]), u64::MAX).unwrap();
            let bits = 32 * Layout::new(grid, true, 1, 1, 0..1, false).sheet_words();
            assert!(bits as f64 <= 1.03 * (side * side) as f64, "{side}");
        }
    }
}

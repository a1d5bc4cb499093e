//! Sweeps Ising spins word by word, where lines are too short to repay setting them up.

use super::line::Rule;
use crate::lattice::geometry::MAX_NEIGHBOURS;
use crate::lattice::layout::gathered;
use crate::lattice::records;
use crate::lattice::setup::Setup;
use fearless_simd::{Level, dispatch};
use rand_pcg::Pcg32;

/// Updating so many words one by one takes as long as a short line does: full words, and sparse ones.
const LINE_WORDS: [usize; 2] = [6, 20];
/// Within this, a word's index fits in 16 bits and no wave is rounded.
const MAX_SITES: usize = 1 << 14;

/// A [`Reach`](crate::lattice::layout::Reach) from one word to others.
#[derive(Clone, Copy, Default)]
struct Way {
    words: [u16; 2],
    turns: [u8; 2],
    is_turned: bool,
    far_bits: u32,
    present: u32,
    /// The bonds with J = −1.
    negative: u32,
}

/// All that is fixed about one word of a group's sheets.
pub struct Cell {
    pub at: u16,
    /// Its stream, by band and then place.
    strip: u16,
    pub live: u32,
    own: u32,
    pub staggered_bits: u32,
    /// The cosine and sine of [`records::waves`].
    pub wave: [i32; 2],
    /// Whether all its neighbours are whole words.
    is_plain: bool,
    /// Half of a honeycomb's sites own one bond fewer.
    pub owns_most: bool,
    ways: [Way; MAX_NEIGHBOURS],
}

pub fn is_narrow(Setup { layout, colouring, .. }: &Setup) -> bool {
    let row_lines = 2 + usize::from(colouring.seams[0].is_some());
    let row_words = layout.grid.sides[0] * layout.group_packs;
    layout.is_packed
        && layout.grid.sites() <= MAX_SITES
        && row_words <= row_lines * LINE_WORDS[usize::from(layout.is_sparse)]
}

/// A group's words in the order of a sweep. `bonds` are the group's, or none.
pub fn cells(Setup { layout, colouring, .. }: &Setup, group: usize, bonds: &[u32]) -> Vec<Cell> {
    let (grid, stride, waves) = (&layout.grid, layout.stride, records::waves(&layout.grid));
    let short = |index: usize| u16::try_from(index).expect("a narrow sheet is small");
    let cell = |[row, x]: [usize; 2], pack: usize| {
        let (parity, place) = (x % 2, x / 2 * layout.group_packs + pack);
        let at = |row: usize, x: usize| short((2 * row + x % 2) * stride + x / 2 * layout.group_packs + pack);
        let way = |direction: usize| {
            let offset = *grid.offsets[parity][..grid.neighbours].get(direction)?;
            let (reach, other_x) = (layout.reach(row, offset), grid.moved(0, x, offset[0])?);
            let bond = ((2 * row + parity) * grid.neighbours + direction) * stride + place;
            Some(Way {
                words: [reach.near.0, reach.far.0].map(|row| at(row, other_x)),
                turns: [reach.near.1 as u8, reach.far.1 as u8],
                is_turned: !reach.is_plain(),
                far_bits: reach.far_bits,
                present: reach.present,
                negative: bonds.get(bond).copied().unwrap_or(0),
            })
        };
        let (ways, in_shard) = (
            std::array::from_fn(|direction| way(direction).unwrap_or_default()),
            group * layout.group_packs + pack,
        );
        Cell {
            at: at(row, x),
            strip: short(row / layout.strip_rows * layout.line() + place),
            live: layout.live_bits(in_shard) & layout.row_bits(row),
            own: layout.own_bits(in_shard),
            staggered_bits: layout.staggered_bits(row, parity),
            wave: waves[x / 2].as_chunks().0[parity],
            is_plain: ways.iter().all(|way| !way.is_turned),
            owns_most: grid.owned[parity] == grid.owned[0],
            ways,
        }
    };
    let mut sites =
        Vec::from_iter((0..layout.rows()).flat_map(|row| (0..grid.sides[0]).map(move |x| [row, x])));
    sites.sort_by_key(|&[row, x]| colouring.colour(row, colouring.x_class(x)));
    let of_packs = |site| (0..layout.group_packs).map(move |pack| cell(site, pack));
    sites.into_iter().flat_map(of_packs).collect()
}

impl Cell {
    /// For the first `Z` directions: the neighbours, and the bits that have one.
    #[inline(always)]
    pub fn around<const Z: usize>(&self, words: &[u32], has_bonds: bool) -> [[u32; 2]; Z] {
        let mut around = [[0; 2]; Z];
        for (around, way) in around.iter_mut().zip(&self.ways) {
            *around = [words[usize::from(way.words[0])], way.present];
        }
        if !self.is_plain {
            for ([spins, _], way) in around.iter_mut().zip(&self.ways) {
                if way.is_turned {
                    *spins = gathered(
                        [*spins, words[usize::from(way.words[1])]],
                        way.turns.map(u32::from),
                        way.far_bits,
                    );
                }
            }
        }
        if has_bonds {
            around.iter_mut().zip(&self.ways).for_each(|([spins, _], way)| *spins ^= way.negative);
        }
        around
    }
}

/// How the spins of one word move.
pub trait WordProposal<const Z: usize> {
    fn propose_word(rule: &Rule, spin: u32, around: &[[u32; 2]; Z], live: u32, stream: &mut Pcg32) -> u32;
}

/// Makes so many sweeps of a sheet's words with its strips' streams, and returns the accepted flips.
pub type SweepCells = fn(&Rule, &[Cell], &mut [u32], &mut [Pcg32], u64) -> u64;

pub fn sweep<P: WordProposal<Z>, const Z: usize>(
    rule: &Rule,
    cells: &[Cell],
    words: &mut [u32],
    streams: &mut [Pcg32],
    sweeps: u64,
) -> u64 {
    dispatch!(Level::new(), _simd => {
        let mut accepted = 0;
        for _ in 0..sweeps {
            for cell in cells {
                let (around, word) = (cell.around(words, true), &mut words[usize::from(cell.at)]);
                let moved = P::propose_word(rule, *word, &around, cell.live, &mut streams[usize::from(cell.strip)]);
                accepted += u64::from(((std::mem::replace(word, moved) ^ moved) & cell.own).count_ones());
            }
        }
        accepted
    })
}

//! What stays fixed while sheets are swept: for all of them, for a group, and for one.

use super::line::{Buffers, Line, Rule, Shift, UpdateLine};
use super::narrow::{self, Cell, SweepCells};
use super::{ising, potts, xy};
use crate::lattice::colouring::SEAM;
use crate::lattice::geometry::{MAX_NEIGHBOURS, Offset};
use crate::lattice::layout::Reach;
use crate::lattice::setup::Setup;
use crate::lattice::{Spins, bonds, records};
use crate::rng::LaneStreams;
use crate::simd::LANES;
use std::ops::Range;

/// A sheet with this much work, in words of Ising spins, is worth sharing among threads at every step.
const SHARED_SHEET_WORDS: usize = 1 << 13;
/// The even x of a line, the seam included. The classes of x come before it.
const WHOLE_EVEN: usize = 3;

/// What all sheets share.
pub struct Shared {
    pub setup: Setup,
    /// By slot.
    pub rules: Vec<Rule>,
    update_line: UpdateLine,
    pub sweep_cells: SweepCells,
    /// By group, if the sheets are narrow.
    cells: Vec<Vec<Cell>>,
    /// For each pass of a sweep, by row: the class of x that it updates there, if any. The seam has
    /// passes of its own, so that no line is written in a pass in which another row reads it.
    pub passes: Vec<Vec<Option<u8>>>,
    /// As [`bonds::words`].
    bonds: Vec<u32>,
    /// By place: the four parts of [`records::waves`].
    pub waves: [Vec<i32>; 4],
    /// By place, all bits or none: every place, all but the first column's, and all but the last column's.
    pub inner: [Vec<u32>; 3],
    /// By y in a slab: the bits that have it, and its reaches up, along and down.
    pub rows: Vec<(u32, [Reach; 3])>,
    /// By the parity of x, then direction.
    pub shifts: [[Shift; MAX_NEIGHBOURS]; 2],
    pub shares_sheets: bool,
}

impl Shared {
    pub fn new(setup: Setup) -> Self {
        let Setup { layout, colouring, model, .. } = &setup;
        let pass = |colour: usize, classes: &[usize]| {
            let class = |row: usize| {
                classes
                    .iter()
                    .find(|&&class| colouring.colour(row, class) == colour)
                    .map(|&class| class as u8)
            };
            (0..layout.rows()).map(class).collect()
        };
        let class_sets = &[&[0, 1][..], &[SEAM]][..1 + usize::from(colouring.seams[0].is_some())];
        let (waves, columns) =
            (records::waves(&layout.grid), (0..layout.stride).map(|place| place / layout.group_packs));
        let (ising_line, sweep_cells) = ising::kernels(&layout.grid, model.field() != 0.0);
        let (update_line, cost) = match model.spins {
            Spins::Potts { .. } => (potts::update_line(&layout.grid), 1),
            Spins::Xy { .. } => (xy::update_line(&layout.grid), 4),
            _ => (ising_line, 1),
        };
        let (bonds, narrow_groups) =
            (bonds::words(&setup), usize::from(narrow::is_narrow(&setup)) * layout.groups());
        Self {
            rules: setup.rules().iter().map(|rules| Rule::new(&setup, rules)).collect(),
            update_line,
            sweep_cells,
            cells: (0..narrow_groups)
                .map(|group| narrow::cells(&setup, group, bonds::of_group(&bonds, layout, group)))
                .collect(),
            passes: (0..colouring.count)
                .flat_map(|colour| class_sets.iter().map(move |classes| pass(colour, classes)))
                .collect(),
            bonds,
            waves: std::array::from_fn(|part| {
                columns.clone().map(|column| waves.get(column).map_or(0, |wave| wave[part])).collect()
            }),
            inner: [usize::MAX, 0, layout.columns() - 1].map(|edge| {
                columns.clone().map(|column| if column == edge { 0 } else { u32::MAX }).collect()
            }),
            rows: (0..layout.slab_height)
                .map(|y| (layout.row_bits(y), [-1, 0, 1].map(|dy| layout.reach_in_plane(y, dy))))
                .collect(),
            shifts: [0, 1]
                .map(|parity| layout.grid.offsets[parity].map(|[dx, ..]| Shift::new(layout, parity, dx))),
            shares_sheets: cost * layout.sheet_words() >= SHARED_SHEET_WORDS
                && layout.sheets() < 4 * rayon::current_num_threads(),
            setup,
        }
    }

    /// [`Layout::reach`](crate::lattice::layout::Layout::reach), for a row's place.
    #[inline(always)]
    pub fn reach(&self, [y, z]: [usize; 2], [_, dy, dz]: Offset) -> Reach {
        self.setup.layout.reach_from_plane(&self.rows[y].1[(dy + 1) as usize], z, dz)
    }
}

/// By place in a group's lines.
pub struct Masks {
    /// By class of x: the bits that are updated, and the vectors that hold any.
    live: [(Vec<u32>, Range<usize>); 4],
    /// The bits whose flips are counted.
    pub own: Vec<u32>,
}

impl Masks {
    pub fn new(setup: &Setup, sheet: usize) -> Self {
        let layout = &setup.layout;
        let by_place = |bits: &[u32], columns: Range<usize>| {
            let mut places = [vec![0; columns.start * bits.len()], bits.repeat(columns.len())].concat();
            places.resize(layout.stride, 0);
            (places, columns.start * bits.len() / LANES..(columns.end * bits.len()).div_ceil(LANES))
        };
        let packs = (0..layout.group_packs).map(|place| layout.pack_at(sheet, place));
        let (live, own): (Vec<u32>, Vec<u32>) =
            packs.map(|pack| (layout.live_bits(pack), layout.own_bits(pack))).unzip();
        let (all, plain) =
            (layout.columns(), layout.columns() - usize::from(setup.colouring.seams[0].is_some()));
        let live = [0..plain, 0..layout.grid.sides[0] / 2, plain..all, 0..all]
            .map(|columns| by_place(&live, columns));
        Self { live, own: by_place(&own, 0..all).0 }
    }

    pub fn of_class(&self, class: usize) -> &(Vec<u32>, Range<usize>) {
        &self.live[class]
    }
}

/// What does not change about one sheet.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub shared: &'a Shared,
    pub masks: &'a Masks,
    pub rule: &'a Rule,
    /// Those of its group, for a spin glass.
    pub bonds: &'a [u32],
    /// None, unless it is narrow.
    pub cells: &'a [Cell],
}

impl<'a> View<'a> {
    pub fn new(shared: &'a Shared, masks: &'a Masks, sheet: usize) -> Self {
        let Setup { layout, model, .. } = &shared.setup;
        let group = sheet / layout.layers;
        Self {
            shared,
            masks,
            rule: &shared.rules[sheet % layout.layers / model.replicas()],
            bonds: bonds::of_group(&shared.bonds, layout, group),
            cells: shared.cells.get(group).map_or(&[], Vec::as_slice),
        }
    }

    /// Updates the sites of one class of x in a row, as [`Line::new`] takes them.
    #[inline(always)]
    pub fn update<'b>(
        &'b self,
        lines: impl Fn(usize) -> &'b [u32],
        own: &mut [u32],
        row: usize,
        class: u8,
        buffers: &'b mut Buffers,
        streams: &mut [LaneStreams],
    ) -> u64 {
        let line =
            Line::new(self, lines, own, row, class.into(), self.shared.setup.layout.grid.neighbours, buffers);
        (self.shared.update_line)(self.rule, &line, own, streams)
    }

    /// A whole line of a sheet, with the neighbours along the bonds that it owns.
    #[inline(always)]
    pub fn owned_bonds<'b>(
        &'b self,
        words: &'b [u32],
        row: usize,
        parity: usize,
        buffers: &'b mut Buffers,
    ) -> (&'b [u32], Line<'b>) {
        let layout = &self.shared.setup.layout;
        let line = |index: usize| &words[index * layout.stride..][..layout.stride];
        let (own, class) = (line(2 * row + parity), if parity == 0 { WHOLE_EVEN } else { 1 });
        (own, Line::new(self, line, own, row, class, layout.grid.owned[parity], buffers))
    }
}

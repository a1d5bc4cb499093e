//! Deals strips to workgroups, and writes the constants and tables of `lattice.wgsl`.

use crate::gpu::{Element, LOOP_BUDGET, Shader, TableShape};
use crate::lattice::colouring::SEAM;
use crate::lattice::rules::{self, PLANES, Threshold};
use crate::lattice::setup::{Interlude, Setup};
use crate::lattice::{Geometry, Spins, records};
use crate::simd::low_bits;

/// The largest workgroup that every device has, and the smallest worth launching.
const MAX_WORKGROUP: usize = 256;
const MIN_WORKGROUP: usize = 64;
pub const LABEL_WORKGROUP: usize = 128;
/// A sheet's records take 8 KiB of workgroup memory at this many words.
const MAX_SHEET_RECORD: usize = 2048;
/// Rounds of finishing undecided spins that are budgeted per word. The mean is under 2.
const TIE_ROUNDS: usize = 6;

/// A *tile* is one workgroup's share of a sheet.
pub struct Tiling {
    pub setup: Setup,
    pub sheet_tiles: usize,
    workgroup_size: usize,
    classes: usize,
}

impl Tiling {
    pub fn new(mut setup: Setup) -> Self {
        let single = setup.layout;
        let most_packs = (MIN_WORKGROUP / single.sheet_strips())
            .min(MAX_SHEET_RECORD / (single.pack_chains * setup.format.words));
        setup.layout = single.grouped(most_packs, 1);
        let strips = setup.layout.sheet_strips();
        let sheet_tiles = strips.div_ceil(MAX_WORKGROUP);
        Self {
            classes: setup.rules()[0].sweep.len(),
            setup,
            sheet_tiles,
            workgroup_size: strips.div_ceil(sheet_tiles).next_multiple_of(8),
        }
    }

    /// Whether one dispatch both sweeps and measures, which needs a sheet that nothing outside its workgroup touches.
    pub fn fuses(&self) -> bool {
        self.sheet_tiles == 1 && self.setup.interlude.is_none() && self.setup.model.replicas() == 1
    }

    /// Whether every strip zigzags down one plane of a checkerboard.
    fn slides(&self) -> bool {
        let Setup { layout, colouring, .. } = &self.setup;
        let (grid, is_planar) = (
            &layout.grid,
            layout.grid.dimensions == 2 || layout.slab_height.is_multiple_of(layout.strip_rows),
        );
        grid.geometry == Geometry::Square
            && grid.dimensions > 1
            && colouring.count == 2
            && grid.sides[0].is_multiple_of(2)
            && is_planar
    }

    /// A step is one colour. A loop of n rounds counts n + 1 times, if it is not unrolled.
    pub fn steps_per_dispatch(&self) -> u64 {
        let layout = &self.setup.layout;
        let (neighbours, planes) = (layout.grid.neighbours + 1, records::counter_planes(layout) + 1);
        let rounds = if layout.is_packed { PLANES + TIE_ROUNDS + 2 } else { 1 };
        let per_step = layout.strip_rows * (rounds * (self.classes + 2) + 2 * neighbours) + 2;
        let flushes = (layout.group_chains() * self.setup.format.words).div_ceil(self.workgroup_size);
        let per_draw =
            2 * (layout.strip_rows + layout.pack_chains + 2) * (planes + 2 * neighbours) + flushes + 2;
        if self.sheet_tiles == 1 { (LOOP_BUDGET / (per_step + per_draw)) as u64 } else { 1 }
    }

    /// Constant thresholds save a tenth of a flip's work, which repays a shader for each β only in a large run.
    fn only_rule(&self) -> Option<Vec<Threshold>> {
        let Setup { layout, betas, .. } = &self.setup;
        let is_worth_it = betas.len() == 1 && layout.sheets() * layout.sheet_words() >= 1 << 16;
        (layout.is_packed && is_worth_it).then(|| self.setup.rules().remove(0).sweep)
    }

    pub fn bond_quads(&self) -> usize {
        self.setup.layout.grid.neighbours.div_ceil(4)
    }

    /// The words of all packs that clusters label.
    pub fn labelled_words(&self) -> usize {
        let layout = &self.setup.layout;
        layout.sheets() * layout.group_packs * layout.rows() * layout.grid.sides[0]
    }

    /// Spins, streams, rules, waves and bonds; and for clusters, links and labels.
    pub fn tables(&self) -> Vec<TableShape> {
        let Setup { layout, model, betas, interlude, .. } = &self.setup;
        let table = |name, elements, element, is_written| TableShape { name, elements, element, is_written };
        let bonds = if model.samples().is_some() {
            layout.groups() * layout.sheet_words() * self.bond_quads()
        } else {
            1
        };
        let mut tables = vec![
            table("spins", layout.sheets() * layout.sheet_words(), Element::Word, true),
            table("streams", layout.sheets() * layout.sheet_strips(), Element::Quad, true),
            table("rules", betas.len() * (self.classes + 1), Element::Quad, false),
            table("waves", layout.columns(), Element::Quad, false),
            table("bonds", bonds, Element::Quad, false),
        ];
        if *interlude == Some(Interlude::Cluster) {
            tables.push(table("links", self.labelled_words(), Element::Quad, true));
            tables.push(table("labels", self.labelled_words() * layout.word_spins(), Element::Atomic, true));
        }
        tables
    }

    pub fn shader(&self) -> Shader {
        let Setup { layout, model, colouring, format, interlude, .. } = &self.setup;
        let (grid, colour_bits) = (&layout.grid, if layout.grid.dimensions == 3 { 2 } else { 4 });
        let (spins, q) = match model.spins {
            Spins::Potts { q, .. } => (include_str!("../../../shaders/potts.wgsl"), q),
            Spins::Xy { .. } => (include_str!("../../../shaders/xy.wgsl"), 0),
            _ => (include_str!("../../../shaders/ising.wgsl"), 2),
        };
        let clusters = if *interlude == Some(Interlude::Cluster) {
            include_str!("../../../shaders/cluster.wgsl")
        } else {
            ""
        };
        // Two bits each, by the parity of x and then the direction.
        let steps = |axis: usize| {
            grid.offsets
                .iter()
                .flatten()
                .rev()
                .fold(0, |steps, offset| steps << 2 | (offset[axis] + 1) as usize)
        };
        let [seam_x, seam_y, seam_z] = colouring.seams.map(|seam| seam.unwrap_or(u32::MAX as usize));
        let only_rule = self.only_rule();
        Shader::new(&[include_str!("../../../shaders/lattice.wgsl"), spins, clusters], &self.tables())
            .numbers([
                ("WORKGROUP_SIZE", self.workgroup_size),
                ("LABEL_WORKGROUP_SIZE", LABEL_WORKGROUP),
                ("SHEET_TILES", self.sheet_tiles),
                ("SHEET_STRIPS", layout.sheet_strips()),
                ("GROUPS", layout.groups()),
                ("LAYERS", layout.layers),
                ("REPORTED_LAYERS", self.setup.reported_layers()),
                ("REPLICAS", model.replicas()),
                ("GROUP_PACKS", layout.group_packs),
                ("PACKS", layout.packs),
                ("PACK_CHAINS", layout.pack_chains),
                ("LIVE_CHAINS", layout.live_chains()),
                ("FIRST_CHAIN", layout.first_chain() as usize),
                ("LAST_PACK_BITS", layout.live_bits(layout.packs - 1) as usize),
                ("FIRST_OWN_BITS", layout.own_bits(0) as usize),
                ("LAST_OWN_BITS", layout.own_bits(layout.packs - 1) as usize),
                ("WIDTH", grid.sides[0]),
                ("DEPTH", grid.sides[2]),
                ("COLUMNS", layout.columns()),
                ("STRIP_ROWS", layout.strip_rows),
                ("SLAB_HEIGHT", layout.slab_height),
                ("SHORT_HEIGHT", layout.short_height()),
                ("SLAB_BITS", layout.slab_bits()),
                ("FIRST_SLAB", low_bits(layout.slab_bits()) as usize),
                ("LONG_BITS", layout.long_bits() as usize),
                ("ODD_SLABS", layout.staggered_bits(0, 0) as usize),
                ("NEIGHBOURS", grid.neighbours),
                ("OWNED", grid.owned[0]),
                ("STEPS_X", steps(0)),
                ("STEPS_Y", steps(1)),
                ("STEPS_Z", steps(2)),
                ("SEAM_X", seam_x),
                ("SEAM_Y", seam_y),
                ("SEAM_Z", seam_z),
                ("COLOURS", colouring.count),
                ("COLOUR_BITS", colour_bits),
                ("EVEN_COLOURS", colouring.packed(0, colour_bits)),
                ("ODD_COLOURS", colouring.packed(1, colour_bits)),
                ("SEAM_COLOURS", colouring.packed(SEAM, colour_bits)),
                ("Q", q as usize),
                ("CLASSES", self.classes),
                ("LEVELS", rules::levels(grid.neighbours, grid.has_edges())),
                ("PLANES", rules::planes(layout.is_sparse)),
                ("BOND_QUADS", self.bond_quads()),
                ("COUNTER_PLANES", records::counter_planes(layout)),
                ("RECORD", format.words),
                ("SHIFT", format.shift as usize),
                ("NODE_BITS", layout.word_spins()),
                ("COIN_BITS", layout.coin_bits() as usize),
            ])
            .pairs("ONLY_RULE", only_rule.as_deref().unwrap_or(&vec![[0; 2]; self.classes]))
            .flag("HAS_ONLY_RULE", only_rule.is_some())
            .flag("IS_PACKED", layout.is_packed)
            .flag("IS_HONEYCOMB", grid.geometry == Geometry::Honeycomb)
            .flag("IS_STAGGERED", model.is_staggered())
            .flag("IS_WIDE", format.is_wide)
            .flag("WRAPS_X", grid.wraps[0])
            .flag("WRAPS_Y", grid.wraps[1])
            .flag("WRAPS_Z", grid.wraps[2])
            .flag("HAS_EDGES", grid.has_edges())
            .flag("HAS_FIELD", model.field() != 0.0)
            .flag("FUSES", self.fuses())
            .flag("SLIDES", self.slides())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chains::{Plan, Update};
    use crate::gpu::testing::assert_portable;
    use crate::{Boundary, Lattice, SpinModel};

    #[test]
    fn shaders_translate_for_every_back_end_from_the_smallest_lattice_to_the_largest() {
        let ising = |coupling, field| Spins::Ising { coupling, field };
        let open =
            |size: &[usize], geometry| Lattice { size: size.into(), boundary: Boundary::Open, geometry };
        for (lattice, spins, update, chains) in [
            (Lattice::periodic([1]), ising(1.0, 0.0), Update::Gibbs, 1),
            (Lattice::periodic([2, 2]), ising(1.0, 0.0), Update::Cluster, 100_000),
            (Lattice::periodic([65_536, 65_536]), ising(1.0, 0.0), Update::Metropolis, 1),
            (open(&[33, 9], Geometry::Honeycomb), ising(-1.0, 0.0), Update::Cluster, 3),
            (open(&[9, 9, 9], Geometry::Square), ising(-1.0, 0.5), Update::Metropolis, 3),
            (
                Lattice::periodic([7, 6, 5]),
                Spins::SpinGlass { disorder: 64, disorder_seed: 1 },
                Update::Tempering,
                64,
            ),
            (
                Lattice::periodic([4, 4]),
                Spins::Potts { q: SpinModel::MAX_Q, coupling: 1.0 },
                Update::Cluster,
                1000,
            ),
            (Lattice::periodic([1000, 1000]), Spins::Xy { coupling: 1.0 }, Update::Tempering, 2),
        ] {
            let model = SpinModel::new(lattice, spins, &[0.3, 0.4]).unwrap();
            let tiling = Tiling::new(Setup::new(&model, &Plan::pilot(1, chains, update.into())));
            assert_portable(&tiling.shader());
            tiling.setup.exchange().inspect(|exchange| assert_portable(&exchange.shader(tiling.tables()[0])));
        }
    }
}

//! Colours the sites, so that no two of one colour are neighbours.
//!
//! Along each axis a site is even, odd or a *seam*: the even site that closes a ring of odd length. Sites
//! that agree along all three axes share a colour. An even square lattice gets the checkerboard.

use super::layout::Layout;

pub const SEAM: usize = 2;

pub struct Colouring {
    /// The seam's x, its y within a slab, and its z.
    pub seams: [Option<usize>; 3],
    /// By the class of z, of y, then of x.
    colours: [usize; 27],
    pub count: usize,
    slab_height: usize,
}

impl Colouring {
    pub fn new(layout: &Layout) -> Self {
        let ([width, _, depth], wraps) = (layout.grid.sides, layout.grid.wraps);
        let odd_ring = |length: usize, is_ring: bool| (is_ring && length % 2 == 1).then(|| length - 1);
        let is_y_ring = wraps[1] || layout.slabs > 1;
        let y_seam = odd_ring(layout.slab_height, is_y_ring).or(odd_ring(layout.short_height(), is_y_ring));
        let seams = [odd_ring(width, wraps[0]), y_seam, odd_ring(depth, wraps[2])];
        let mut colouring = Self { seams, colours: [0; 27], count: 0, slab_height: layout.slab_height };
        let conflicts = colouring.conflicts(layout);
        colouring.count =
            (2..).find(|&count| assign(&mut colouring.colours, &conflicts, 0, count)).expect("27 colours do");
        colouring
    }

    fn row_class(&self, row: usize) -> usize {
        let class = |axis: usize, at: usize| if self.seams[axis] == Some(at) { SEAM } else { at % 2 };
        3 * class(2, row / self.slab_height) + class(1, row % self.slab_height)
    }

    pub fn x_class(&self, x: usize) -> usize {
        if self.seams[0] == Some(x) { SEAM } else { x % 2 }
    }

    /// That of the sites of a row whose x is of this class.
    pub fn colour(&self, row: usize, x_class: usize) -> usize {
        self.colours[3 * self.row_class(row) + x_class]
    }

    /// Each row class's colour for an x class, in so many bits each.
    pub fn packed(&self, x_class: usize, bits: usize) -> usize {
        (0..(32 / bits).min(9))
            .map(|row_class| self.colours[3 * row_class + x_class] << (bits * row_class))
            .sum()
    }

    /// By class: the classes that it may neighbour, one bit each. The rows near the ends show them all.
    fn conflicts(&self, layout: &Layout) -> [u32; 27] {
        let near_ends = |length: usize| (0..length.min(4)).chain(length.saturating_sub(4)..length);
        let rows = near_ends(layout.grid.sides[2])
            .flat_map(|z| near_ends(self.slab_height).map(move |y| z * self.slab_height + y));
        let x_classes = if self.seams[0].is_some() { 3 } else { 2 };
        let mut conflicts = [0; 27];
        for (row, x_class) in rows.flat_map(|row| (0..x_classes).map(move |x_class| (row, x_class))) {
            for &offset in &layout.grid.offsets[x_class % 2][..layout.grid.neighbours] {
                let reach = layout.reach(row, offset);
                let around = (x_class + x_classes).wrapping_add_signed(offset[0] as isize) % x_classes;
                let x_neighbours =
                    [around, if offset[0] != 0 && x_class != SEAM { 1 - x_class } else { around }];
                let sources = [(reach.near.0, !reach.far_bits), (reach.far.0, reach.far_bits)];
                for (other_row, _) in
                    sources.into_iter().filter(|(_, bits)| bits & reach.present & layout.row_bits(row) != 0)
                {
                    for other in x_neighbours.map(|x_class| 3 * self.row_class(other_row) + x_class) {
                        let own = 3 * self.row_class(row) + x_class;
                        conflicts[own] |= 1 << other;
                        conflicts[other] |= 1 << own;
                    }
                }
            }
        }
        conflicts
    }
}

/// Colours the classes from `class` on, by backtracking.
fn assign(colours: &mut [usize; 27], conflicts: &[u32; 27], class: usize, count: usize) -> bool {
    let Some(&neighbours) = conflicts.get(class) else { return true };
    let unused = colours[..class].iter().max().map_or(0, |highest| highest + 1);
    (0..if neighbours == 0 { 1 } else { count.min(unused + 1) }).any(|colour| {
        colours[class] = colour;
        (0..class).all(|other| neighbours >> other & 1 == 0 || colours[other] != colour)
            && assign(colours, conflicts, class + 1, count)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lattice::geometry::{Grid, Site};
    use crate::{Boundary, Geometry, Lattice};

    #[test]
    fn neighbours_never_share_a_colour_and_bonds_are_counted() {
        let sides = [1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 21];
        let planar = sides.into_iter().flat_map(|a| sides.map(|b| vec![a, b]));
        let planar = planar.flat_map(|size| {
            [Geometry::Square, Geometry::Triangular, Geometry::Honeycomb]
                .map(|geometry| (size.clone(), geometry))
        });
        let cubic =
            (0..216).map(|index| (vec![2 + index % 6, 2 + index / 6 % 6, 2 + index / 36], Geometry::Square));
        for (size, geometry) in planar.chain(cubic) {
            for (boundary, chains) in [Boundary::Periodic, Boundary::Open]
                .into_iter()
                .flat_map(|boundary| [(boundary, 1), (boundary, 32)])
            {
                let lattice = Lattice { size: size.clone(), boundary, geometry };
                let grid = Grid::new(&lattice, u64::MAX).unwrap();
                let layout = Layout::new(grid, true, 1, chains, 0..chains, false);
                let colouring = Colouring::new(&layout);
                let colour = |[x, y, z]: Site| colouring.colour(layout.row_of(y, z).0, colouring.x_class(x));
                assert!(
                    grid.bonds().all(|(a, b, _)| colour(grid.site(a)) != colour(grid.site(b))),
                    "{lattice}"
                );
                assert_eq!(grid.bonds().count(), grid.bond_count(), "{lattice}");
                assert!(colouring.count <= if geometry == Geometry::Triangular { 9 } else { 3 }, "{lattice}");
            }
        }
    }
}

//! Sites and bonds.

use crate::Result;
use crate::error::require;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Boundary {
    #[default]
    Periodic,
    Open,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Geometry {
    /// A chain, or a square or cubic lattice
    #[default]
    Square,
    /// Site (i, j) also neighbours (i + 1, j + 1)
    Triangular,
    /// Two sites per cell: the second neighbours the first of (i, j), (i + 1, j) and (i, j + 1)
    Honeycomb,
}

/// A lattice of one to three dimensions. Each bond counts once. A periodic side of 2 has two bonds
/// between its sites, and a side of 1 has none.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lattice {
    pub size: Vec<usize>,
    pub boundary: Boundary,
    pub geometry: Geometry,
}

impl Lattice {
    /// A periodic ring, or a periodic square or cubic lattice.
    pub fn periodic(size: impl Into<Vec<usize>>) -> Self {
        Self { size: size.into(), boundary: Boundary::Periodic, geometry: Geometry::Square }
    }

    /// The shape of an array of its sites.
    pub fn shape(&self) -> Vec<usize> {
        self.size.iter().copied().chain((self.geometry == Geometry::Honeycomb).then_some(2)).collect()
    }

    fn sides(&self) -> String {
        self.size.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
    }
}

impl fmt::Display for Lattice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = match self.geometry {
            Geometry::Square if self.size.len() == 1 => " chain",
            Geometry::Square => "",
            Geometry::Triangular => " triangular",
            Geometry::Honeycomb => " honeycomb",
        };
        write!(
            f,
            "{} {}{kind}",
            self.sides(),
            if self.boundary == Boundary::Open { "open" } else { "periodic" }
        )
    }
}

pub type Site = [usize; 3];
pub type Offset = [i32; 3];
pub const MAX_NEIGHBOURS: usize = 6;

/// A lattice as the kernels see it: its longest side along x, and its shortest along z.
/// A honeycomb's cell is two neighbouring sites along x.
#[derive(Debug, Clone, Copy)]
pub struct Grid {
    pub sides: [usize; 3],
    pub wraps: [bool; 3],
    /// Which of the user's axes each is, and how far apart its cells are in an array of the user's shape.
    pub axes: [usize; 3],
    strides: [usize; 3],
    pub geometry: Geometry,
    /// The axes that have bonds, and at least 1.
    pub dimensions: usize,
    pub neighbours: usize,
    /// By the parity of x. A site *owns* its first `owned` bonds, which lead to earlier sites.
    pub offsets: [[Offset; MAX_NEIGHBOURS]; 2],
    pub owned: [usize; 2],
}

impl Grid {
    pub fn new(lattice: &Lattice, max_sites: u64) -> Result<Self> {
        let (size, name) = (&lattice.size, lattice.sides());
        require!((1..=3).contains(&size.len()), "the size is {name}, but a lattice has 1 to 3 sides");
        require!(!size.contains(&0), "the size is {name}, but every side must be positive");
        require!(
            lattice.geometry == Geometry::Square || size.len() == 2,
            "the size is {name}, but this geometry has two sides"
        );
        let sites = lattice.shape().into_iter().fold(1u64, |sites, side| sites.saturating_mul(side as u64));
        require!(
            sites <= max_sites,
            "the size {name} is past this model's limit of 2^{} sites",
            max_sites.ilog2()
        );
        require!(
            size.iter().all(|&side| side <= 1 << 26),
            "the size {name} is past the limit of 2^26 on a side"
        );

        let mut axes = [0, 1, 2];
        axes.sort_by_key(|&axis| std::cmp::Reverse(size.get(axis)));
        let mut sides = axes.map(|axis| size.get(axis).copied().unwrap_or(1));
        let wraps = sides.map(|side| side > 1 && lattice.boundary == Boundary::Periodic);
        let strides = axes.map(|axis| lattice.shape().iter().skip(axis + 1).product());
        let dimensions = sides.iter().filter(|&&side| side > 1).count().max(1);
        let geometry = if lattice.geometry == Geometry::Triangular && dimensions == 1 {
            Geometry::Square
        } else {
            lattice.geometry
        };
        let both_ways = |back: &[Offset]| {
            [back.to_vec(), back.iter().map(|offset| offset.map(|step| -step)).collect()].concat()
        };
        let (offsets, owned) = match geometry {
            Geometry::Square => (
                [(); 2].map(|()| both_ways(&[[-1, 0, 0], [0, -1, 0], [0, 0, -1]][..dimensions])),
                [dimensions; 2],
            ),
            Geometry::Triangular => {
                ([(); 2].map(|()| both_ways(&[[-1, 0, 0], [0, -1, 0], [-1, -1, 0]])), [3; 2])
            }
            Geometry::Honeycomb => {
                sides[0] *= 2;
                ([vec![[-1, 0, 0], [1, -1, 0], [1, 0, 0]], vec![[-1, 0, 0], [-1, 1, 0], [1, 0, 0]]], [2, 1])
            }
        };
        let neighbours = offsets[0].len();
        let offsets = offsets.map(|offsets| {
            std::array::from_fn(|direction| offsets.get(direction).copied().unwrap_or_default())
        });
        Ok(Self { sides, wraps, axes, strides, geometry, dimensions, neighbours, offsets, owned })
    }

    pub fn sites(&self) -> usize {
        self.sides.iter().product()
    }

    /// Sites are numbered along x, then y, then z.
    pub fn site(&self, number: usize) -> Site {
        let [width, height, _] = self.sides;
        [number % width, number / width % height, number / width / height]
    }

    pub fn number(&self, [x, y, z]: Site) -> usize {
        (z * self.sides[1] + y) * self.sides[0] + x
    }

    /// The sites of a cell.
    pub fn basis(&self) -> usize {
        1 + usize::from(self.geometry == Geometry::Honeycomb)
    }

    /// A site's place in an array of the user's shape.
    pub fn user_index(&self, [x, y, z]: Site) -> usize {
        x / self.basis() * self.strides[0] + x % self.basis() + y * self.strides[1] + z * self.strides[2]
    }

    /// One coordinate of a neighbour, unless that lies past an edge.
    #[inline(always)]
    pub fn moved(&self, axis: usize, from: usize, step: i32) -> Option<usize> {
        let (side, to) = (self.sides[axis], from.wrapping_add_signed(step as isize));
        if to < side { Some(to) } else { self.wraps[axis].then_some(if step < 0 { side - 1 } else { 0 }) }
    }

    pub fn neighbour(&self, site: Site, direction: usize) -> Option<Site> {
        let offset = self.offsets[site[0] % 2][direction];
        let [x, y, z] = [0, 1, 2].map(|axis| self.moved(axis, site[axis], offset[axis]));
        Some([x?, y?, z?])
    }

    /// Each bond's two sites by number, and the direction from the first.
    pub fn bonds(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        (0..self.sites()).flat_map(move |number| {
            let site = self.site(number);
            (0..self.owned[site[0] % 2]).filter_map(move |direction| {
                Some((number, self.number(self.neighbour(site, direction)?), direction))
            })
        })
    }

    pub fn bond_count(&self) -> usize {
        let count = |parity: usize, offset: Offset| {
            let along = |axis: usize| self.sides[axis] - usize::from(offset[axis] != 0 && !self.wraps[axis]);
            let edge = if offset[0] < 0 { 0 } else { self.sides[0] - 1 };
            let lost = usize::from(offset[0] != 0 && !self.wraps[0] && edge % 2 == parity);
            ((self.sides[0] + 1 - parity) / 2 - lost) * along(1) * along(2)
        };
        (0..2)
            .flat_map(|parity| {
                self.offsets[parity][..self.owned[parity]].iter().map(move |&offset| count(parity, offset))
            })
            .sum()
    }

    /// Whether some sites lack a neighbour.
    pub fn has_edges(&self) -> bool {
        self.bond_count() * 2 < self.sites() * self.neighbours
    }

    pub fn is_bipartite(&self) -> bool {
        let has_odd_ring = (0..3).any(|axis| self.wraps[axis] && self.sides[axis] % 2 == 1);
        self.geometry == Geometry::Honeycomb || (self.geometry == Geometry::Square && !has_odd_ring)
    }

    /// 0 or 1, on a bipartite lattice.
    pub fn sublattice(&self, [x, y, z]: Site) -> usize {
        if self.geometry == Geometry::Honeycomb { x % 2 } else { (x + y + z) % 2 }
    }

    /// Where a site lies along the longest side, in turns.
    pub fn turns(&self, x: usize) -> f64 {
        let cells = (self.sides[0] / self.basis()) as f64;
        ((x / self.basis()) as f64 + (x % self.basis()) as f64 / 3.0) / cells
    }

    /// The squared lattice wave number of one turn along the longest side, in units of a cell.
    pub fn wave_number_squared(&self) -> f64 {
        let skew = if self.geometry == Geometry::Square { 1.0 } else { 4.0 / 3.0 };
        skew * (2.0 * (std::f64::consts::PI * self.turns(self.basis())).sin()).powi(2)
    }
}

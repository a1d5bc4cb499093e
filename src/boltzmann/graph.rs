//! A model's graph in the order in which it is swept. It does not depend on the weights.
//!
//! A *node* is a unit's place in that order: by colour, and then by falling degree.

use std::cmp::Reverse;
use std::ops::Range;

/// A strip's nodes and links together, unless that would make more strips than [`MAX_STRIPS`].
const STRIP_WORK: usize = 1024;
/// With these limits, neither of an energy's two terms can overflow.
const MAX_STRIPS: usize = 1024;
const MAX_STRIP_NODES: usize = 1 << 12;
/// What a link that only pads a row has for its edge.
pub const PADDING: u32 = u32::MAX;

pub struct Graph {
    pub unit_of: Vec<u32>,
    pub node_of: Vec<u32>,
    /// Nodes of one colour share no edge.
    pub colours: Vec<Range<usize>>,
    /// Where each node's links begin, and the last ones end. Links come in pairs, and those to earlier nodes first.
    pub starts: Vec<u32>,
    /// How many of each node's links go to earlier nodes.
    pub earlier: Vec<u32>,
    /// By link: the node that it leads to, and its edge.
    pub neighbours: Vec<u32>,
    pub edges: Vec<u32>,
    /// By node: whether it has the neighbours of the node before it, in their order, as in a layer of an RBM.
    pub repeats: Vec<bool>,
    /// Where the runs of nodes begin whose energies are summed together, and the last one ends.
    pub strips: Vec<u32>,
}

/// Each unit's neighbours.
struct Adjacency {
    starts: Vec<u32>,
    neighbours: Vec<u32>,
}

fn running_totals(counts: impl Iterator<Item = u32>) -> Vec<u32> {
    let totals = counts.scan(0, |total, count| {
        *total += count;
        Some(*total)
    });
    [0].into_iter().chain(totals).collect()
}

impl Adjacency {
    fn new(degrees: &[u32], edges: &[[u32; 2]]) -> Self {
        let starts = running_totals(degrees.iter().copied());
        let (mut next, mut neighbours) = (starts.clone(), vec![0; 2 * edges.len()]);
        for [from, to] in edges.iter().flat_map(|&[first, second]| [[first, second], [second, first]]) {
            neighbours[next[from as usize] as usize] = to;
            next[from as usize] += 1;
        }
        Self { starts, neighbours }
    }

    fn of(&self, unit: u32) -> &[u32] {
        &self.neighbours[self.starts[unit as usize] as usize..self.starts[unit as usize + 1] as usize]
    }

    fn two_colouring(&self, order: &[u32]) -> Option<Vec<u32>> {
        let (mut colours, mut pending) = (vec![u32::MAX; order.len()], Vec::new());
        for &root in order {
            if colours[root as usize] == u32::MAX {
                colours[root as usize] = 0;
                pending.push(root);
            }
            while let Some(unit) = pending.pop() {
                let other = 1 - colours[unit as usize];
                for &neighbour in self.of(unit) {
                    match std::mem::replace(&mut colours[neighbour as usize], other) {
                        u32::MAX => pending.push(neighbour),
                        colour if colour != other => return None,
                        _ => {}
                    }
                }
            }
        }
        Some(colours)
    }

    /// Each unit in turn takes the lowest colour that no neighbour has.
    fn greedy_colouring(&self, order: &[u32]) -> Vec<u32> {
        let (mut colours, mut barred_for) = (vec![u32::MAX; order.len()], Vec::new());
        for &unit in order {
            for &neighbour in self.of(unit) {
                if let Some(barred) = barred_for.get_mut(colours[neighbour as usize] as usize) {
                    *barred = unit;
                }
            }
            let colour = barred_for.iter().position(|&barred| barred != unit).unwrap_or(barred_for.len());
            barred_for.resize(barred_for.len().max(colour + 1), unit);
            colours[unit as usize] = colour as u32;
        }
        colours
    }
}

impl Graph {
    /// An empty model gets one idle node, so that no array is empty.
    pub fn new(units: usize, edges: &[[u32; 2]]) -> Self {
        let mut degrees = vec![0; units.max(1)];
        edges.as_flattened().iter().for_each(|&unit| degrees[unit as usize] += 1);
        let mut unit_of: Vec<u32> = (0..degrees.len() as u32).collect();
        unit_of.sort_by_key(|&unit| Reverse(degrees[unit as usize]));
        let adjacency = Adjacency::new(&degrees, edges);
        let colour_of =
            adjacency.two_colouring(&unit_of).unwrap_or_else(|| adjacency.greedy_colouring(&unit_of));
        drop(adjacency);
        unit_of.sort_by_key(|&unit| colour_of[unit as usize]);
        let sizes = unit_of.chunk_by(|&a, &b| colour_of[a as usize] == colour_of[b as usize]);
        let ends = running_totals(sizes.map(|colour| colour.len() as u32));
        let colours = ends.windows(2).map(|ends| ends[0] as usize..ends[1] as usize).collect();
        let mut node_of = vec![0; unit_of.len()];
        unit_of.iter().zip(0..).for_each(|(&unit, node)| node_of[unit as usize] = node);

        let starts = running_totals(unit_of.iter().map(|&unit| degrees[unit as usize].next_multiple_of(2)));
        let padded = starts.windows(2).zip(0..).flat_map(|(row, node)| (row[0]..row[1]).map(move |_| node));
        let (mut neighbours, mut next): (Vec<u32>, _) = (padded.collect(), starts.clone());
        let mut link_edges = vec![PADDING; neighbours.len()];
        let mut link = |order: fn([u32; 2]) -> [u32; 2], next: &mut [u32]| {
            for (edge, index) in edges.iter().zip(0..) {
                let [from, to] = order(edge.map(|unit| node_of[unit as usize]));
                let link = next[from as usize] as usize;
                (neighbours[link], link_edges[link]) = (to, index);
                next[from as usize] += 1;
            }
        };
        link(|[a, b]| [a.max(b), a.min(b)], &mut next);
        let earlier: Vec<u32> =
            next.iter().zip(&starts).take(unit_of.len()).map(|(end, start)| end - start).collect();
        link(|[a, b]| [a.min(b), a.max(b)], &mut next);
        let strips = strips(&earlier, edges.len());
        let row = |node: usize| {
            let links = &neighbours[starts[node] as usize..starts[node + 1] as usize];
            links.iter().map(move |&neighbour| (neighbour as usize != node).then_some(neighbour))
        };
        let repeats = (0..unit_of.len()).map(|node| node > 0 && row(node).eq(row(node - 1))).collect();
        Self { unit_of, node_of, colours, starts, earlier, neighbours, edges: link_edges, repeats, strips }
    }

    pub fn nodes(&self) -> usize {
        self.unit_of.len()
    }

    pub fn row(&self, node: usize) -> Range<usize> {
        self.starts[node] as usize..self.starts[node + 1] as usize
    }
}

fn strips(earlier: &[u32], edges: usize) -> Vec<u32> {
    let most_work = (earlier.len() + edges).div_ceil(MAX_STRIPS).max(STRIP_WORK);
    let (mut strips, mut first, mut work) = (vec![0], 0, 0);
    for (end, &links) in (1..).zip(earlier) {
        work += 1 + links as usize;
        if work >= most_work || end - first == MAX_STRIP_NODES || end == earlier.len() {
            strips.push(end as u32);
            (first, work) = (end, 0);
        }
    }
    strips
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn no_edge_lies_within_a_colour_and_bipartite_graphs_get_two() {
        let mut rng = rand_pcg::Pcg32::seed_from_u64(1);
        for round in 0..200 {
            let (units, is_bipartite) = (rng.random_range(2..60), round % 2 == 0);
            let pairs = (0..units).flat_map(|second| (0..second).map(move |first| [first, second]));
            let share = rng.random::<f64>().powi(2);
            let edges: Vec<[u32; 2]> = pairs
                .filter(|[a, b]| (!is_bipartite || (a + b) % 2 == 1) && rng.random_bool(share))
                .collect();
            let graph = Graph::new(units as usize, &edges);
            assert!(!is_bipartite || graph.colours.len() <= 2);
            assert_eq!(graph.earlier.iter().sum::<u32>() as usize, edges.len());
            for colour in &graph.colours {
                let mut links = colour.clone().flat_map(|node| graph.row(node));
                assert!(links.all(|link| graph.edges[link] == PADDING
                    || !colour.contains(&(graph.neighbours[link] as usize))));
            }
        }
    }
}

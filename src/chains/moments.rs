//! The means of a model's units and edges, which are too many to be summed chain by chain.

use super::Labels;
use crate::stats::{Census, GROUPS, Share, Tallies};
use std::sync::Arc;

/// The chains count how often each unit is set, and then how often each edge's units differ.
#[derive(Clone)]
pub struct Moments {
    pub labels: Labels,
    pub edges: Arc<[[u32; 2]]>,
    /// A unit that is not set is −1, and otherwise 0.
    pub are_spins: bool,
    /// Those that cannot change, in ascending order.
    pub clamped: Vec<usize>,
}

impl Moments {
    /// The units, and then the edges.
    pub fn len(&self) -> usize {
        self.labels.len() + self.edges.len()
    }

    fn edge(&self, item: usize) -> Option<[usize; 2]> {
        Some(self.edges[item.checked_sub(self.labels.len())?].map(|unit| unit as usize))
    }

    pub fn name(&self, item: usize) -> String {
        match self.edge(item) {
            Some([first, second]) => format!("{}*{}", self.name(first), self.name(second)),
            None => format!("x[{}]", self.labels.get(item)),
        }
    }

    pub fn is_fixed(&self, item: usize) -> bool {
        self.edge(item).unwrap_or([item; 2]).iter().all(|unit| self.clamped.binary_search(unit).is_ok())
    }

    /// An item's mean is `offset + scale × share`.
    pub fn offset_and_scale(&self, item: usize) -> [f64; 2] {
        match (self.are_spins, item < self.labels.len()) {
            (true, true) => [-1.0, 2.0],
            (true, false) => [1.0, -2.0],
            (false, _) => [0.0, 1.0],
        }
    }

    pub fn shares(&self, tallies: &Tallies, census: &Census) -> Vec<Share> {
        let counts = |item: usize| match self.edge(item).filter(|_| !self.are_spins) {
            Some([first, second]) => {
                let [first, second, differing] = [first, second, item].map(|item| tallies.counts(item));
                std::array::from_fn::<_, GROUPS, _>(|group| {
                    (first[group] + second[group] - differing[group]) / 2.0
                })
            }
            None => tallies.counts(item),
        };
        census.shares(if tallies.is_empty() { 0 } else { self.len() }, counts)
    }
}

/// The logarithm of a partition function, from runs of its own.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct LogZ {
    pub value: crate::stats::Mean,
    /// The mean energy as those runs see it, which must be the chains'.
    pub energy: crate::stats::Mean,
    pub doubt: Option<String>,
}

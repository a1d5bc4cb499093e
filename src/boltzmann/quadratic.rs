//! An energy function of binary units or spins, as the user gives it.

use crate::Result;
use crate::chains::Labels;
use crate::error::require;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

/// The values that a unit takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Vartype {
    /// -1 or 1
    Spin,
    /// 0 or 1
    Binary,
}

impl Vartype {
    pub(super) fn value(self, is_set: bool) -> i8 {
        if is_set { 1 } else { -i8::from(self == Self::Spin) }
    }

    pub(super) fn is_set(self, value: i8) -> Result<bool> {
        let low = self.value(false);
        require!(value == 1 || value == low, "a {self} unit is {low} or 1, and cannot be {value}");
        Ok(value == 1)
    }
}

impl fmt::Display for Vartype {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Spin { "spin" } else { "binary" })
    }
}

/// What the user optimises. The energy is always minimised.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Objective {
    /// The energy itself.
    Minimum,
    /// Minus the energy.
    Maximum,
    /// The weight of the edges between unlike spins.
    Cut,
}

/// E(x) = offset + Σ hᵢxᵢ + Σ Jᵢⱼxᵢxⱼ, on any graph.
///
/// ```
/// use metrogpu::{Quadratic, Vartype};
///
/// let pair = Quadratic::new(Vartype::Spin, vec![0.5, 0.0], [([0, 1], -1.0)], 0.0)?;
/// assert_eq!(pair.energy(&[-1, -1])?, -1.5);
/// # Ok::<(), metrogpu::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Quadratic {
    pub(super) vartype: Vartype,
    pub(super) objective: Objective,
    pub(super) labels: Labels,
    pub(super) offset: f64,
    pub(super) biases: Vec<f64>,
    pub(super) edges: Arc<[[u32; 2]]>,
    pub(super) weights: Vec<f64>,
}

impl Quadratic {
    pub const MAX_UNITS: usize = 1 << 23;
    pub const MAX_EDGES: usize = 1 << 27;
    /// Sums and squares of weights up to this stay far inside f64.
    pub const MAX_WEIGHT: f64 = 1e100;

    /// One bias per unit, and couplings between units counted from 0. Repeated and reversed couplings add.
    /// A unit's coupling to itself is a bias if it is binary, and a constant if it is a spin.
    pub fn new(
        vartype: Vartype,
        mut biases: Vec<f64>,
        couplings: impl IntoIterator<Item = ([u32; 2], f64)>,
        mut offset: f64,
    ) -> Result<Self> {
        let units = biases.len();
        Self::require_size(units as u64, 0)?;
        let mut terms = Vec::new();
        for ([first, second], weight) in couplings {
            let last = first.max(second);
            require!((last as usize) < units, "a coupling names unit {last}, but there are only {units}");
            match vartype {
                _ if first != second => terms.push(([first.min(second), last], weight)),
                Vartype::Binary => biases[first as usize] += weight,
                Vartype::Spin => offset += weight,
            }
        }
        terms.sort_by_key(|&([first, second], _)| u64::from(first) << 32 | u64::from(second));
        terms.dedup_by(|repeat, kept| {
            kept.1 += if repeat.0 == kept.0 { repeat.1 } else { 0.0 };
            repeat.0 == kept.0
        });
        Self::require_size(0, terms.len() as u64)?;
        let (edges, weights) =
            (terms.iter().map(|term| term.0).collect(), terms.iter().map(|term| term.1).collect::<Vec<_>>());
        [&biases[..], &weights, &[offset]].into_iter().try_for_each(require_weights)?;
        let labels = Labels::Counted { first: 0, count: units };
        Ok(Self { vartype, objective: Objective::Minimum, labels, offset, biases, edges, weights })
    }

    pub(super) fn require_size(units: u64, edges: u64) -> Result<()> {
        for (count, most, name) in [(units, Self::MAX_UNITS, "units"), (edges, Self::MAX_EDGES, "edges")] {
            require!(count <= most as u64, "{count} {name} are past the limit of {most}");
        }
        Ok(())
    }

    /// Names the units, which are otherwise 0, 1, 2 and so on.
    pub fn with_labels(self, labels: Vec<String>) -> Result<Self> {
        require!(
            labels.len() == self.units(),
            "there are {} labels for {} units",
            labels.len(),
            self.units()
        );
        Ok(Self { labels: Labels::named(labels)?, ..self })
    }

    /// Takes the function as one to maximise, so that the energy is its negative. A cut already is.
    pub fn maximized(mut self) -> Self {
        if self.objective == Objective::Minimum {
            let terms = self.biases.iter_mut().chain(&mut self.weights).chain([&mut self.offset]);
            terms.for_each(|term| *term = 0.0 - *term);
            self.objective = Objective::Maximum;
        }
        self
    }

    pub fn vartype(&self) -> Vartype {
        self.vartype
    }

    pub fn objective(&self) -> Objective {
        self.objective
    }

    pub fn units(&self) -> usize {
        self.biases.len()
    }

    pub fn label(&self, unit: usize) -> String {
        self.labels.get(unit)
    }

    pub fn biases(&self) -> &[f64] {
        &self.biases
    }

    /// Each edge once, with its lower unit first, in ascending order.
    pub fn edges(&self) -> &[[u32; 2]] {
        &self.edges
    }

    /// One per edge.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    pub(super) fn couplings(&self) -> impl Iterator<Item = ([usize; 2], f64)> + Clone {
        self.edges.iter().map(|edge| edge.map(|unit| unit as usize)).zip(self.weights.iter().copied())
    }

    /// The coupling of two units when they are written as spins, per unit of weight.
    pub(super) fn spin_factor(&self) -> f64 {
        if self.vartype == Vartype::Spin { 1.0 } else { 0.25 }
    }

    pub fn energy(&self, state: &[i8]) -> Result<f64> {
        require!(state.len() == self.units(), "the state has {} of {} units", state.len(), self.units());
        let words = state.iter().map(|&value| self.vartype.is_set(value).map(u32::from));
        Ok(self.energies(&words.collect::<Result<Vec<_>>>()?)[0])
    }

    /// Those of the 32 states in the bits of one word per unit.
    pub(super) fn energies(&self, words: &[u32]) -> [f64; 32] {
        let (low, mut energies) = (f64::from(self.vartype.value(false)), [self.offset; 32]);
        // A row is the four values that a nibble stands for.
        let values: [[f64; 4]; 16] = std::array::from_fn(|nibble| {
            [0, 1, 2, 3].map(|bit| if nibble >> bit & 1 == 1 { 1.0 } else { low })
        });
        let mut add = |word: u32, weight: f64| {
            for (index, four) in energies.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                let values = values[(word >> (4 * index)) as usize & 15];
                four.iter_mut().zip(values).for_each(|(energy, value)| *energy += weight * value);
            }
        };
        words.iter().zip(&self.biases).for_each(|(&word, &bias)| add(word, bias));
        for ([first, second], weight) in self.couplings() {
            let (first, second) = (words[first], words[second]);
            add(if self.vartype == Vartype::Spin { !(first ^ second) } else { first & second }, weight);
        }
        energies
    }

    /// The objective of a state with this energy.
    pub fn objective_at(&self, energy: f64) -> f64 {
        match self.objective {
            Objective::Minimum => energy,
            Objective::Maximum => 0.0 - energy,
            Objective::Cut => (self.weights.iter().sum::<f64>() + self.offset - energy) / 2.0,
        }
    }
}

pub fn require_weights(weights: &[f64]) -> Result<()> {
    // Without an early exit this is vectorised.
    if weights.iter().fold(true, |are_fine, weight| are_fine & (weight.abs() <= Quadratic::MAX_WEIGHT)) {
        return Ok(());
    }
    let wrong = weights.iter().find(|weight| weight.is_nan() || weight.abs() > Quadratic::MAX_WEIGHT);
    require!(
        wrong.is_none(),
        "a weight is {:e}, but must be finite and at most 1e100 in size",
        wrong.unwrap_or(&0.0)
    );
    Ok(())
}

impl fmt::Display for Quadratic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let counted =
            |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let units = counted(self.units(), if self.vartype == Vartype::Spin { "spin" } else { "binary unit" });
        let objective = match self.objective {
            Objective::Minimum => "",
            Objective::Maximum => " (the energy is minus the objective)",
            Objective::Cut => " (max-cut)",
        };
        write!(f, "Boltzmann machine: {units}, {}{objective}", counted(self.edges.len(), "edge"))
    }
}

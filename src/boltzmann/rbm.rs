//! Restricted Boltzmann machines, in the terms of those who train them.

use super::{Machine, MachineSettings, Quadratic, Vartype};
use crate::error::require;
use crate::{Device, Result};

/// Persistent chains of p(v, h) ∝ exp(vᵀWh + a·v + b·h). W is by visible unit, then hidden one.
///
/// ```
/// use metrogpu::{Device, MachineSettings, Rbm, Vartype};
///
/// let (w, a, b) = ([0.0; 6], [30.0, -30.0, 30.0], [30.0, 30.0]);
/// let mut rbm = Rbm::new(Vartype::Binary, &w, &a, &b, &MachineSettings::default(), &Device::cpu())?;
/// assert_eq!(rbm.advance(1)?.weights, [1.0, 1.0, 0.0, 0.0, 1.0, 1.0]);
/// # Ok::<(), metrogpu::Error>(())
/// ```
pub struct Rbm {
    machine: Machine,
    visible: usize,
}

/// Means over the chains, shaped like W, a and b.
#[derive(Debug, Clone, PartialEq)]
pub struct RbmMoments {
    pub weights: Vec<f64>,
    pub visible: Vec<f64>,
    pub hidden: Vec<f64>,
}

fn negated<'a>(values: impl IntoIterator<Item = &'a f64>) -> Vec<f64> {
    values.into_iter().map(|value| 0.0 - value).collect()
}

impl Quadratic {
    /// The energy −vᵀWh − a·v − b·h. The visible units come first, and the edges are in the order of W.
    pub fn rbm(vartype: Vartype, w: &[f64], a: &[f64], b: &[f64]) -> Result<Self> {
        require!(
            w.len() == a.len() * b.len(),
            "W has {} entries, but a and b ask for {}x{}",
            w.len(),
            a.len(),
            b.len()
        );
        let edge = |index: usize| [index / b.len(), a.len() + index % b.len()].map(|unit| unit as u32);
        Self::new(vartype, negated(a.iter().chain(b)), (0..w.len()).map(edge).zip(negated(w)), 0.0)
    }
}

impl Rbm {
    pub fn new(
        vartype: Vartype,
        w: &[f64],
        a: &[f64],
        b: &[f64],
        settings: &MachineSettings,
        device: &Device,
    ) -> Result<Self> {
        Ok(Self {
            machine: Machine::new(Quadratic::rbm(vartype, w, a, b)?, settings, device)?,
            visible: a.len(),
        })
    }

    /// The visible units, and the hidden ones.
    pub fn shape(&self) -> [usize; 2] {
        [self.visible, self.machine.quadratic().units() - self.visible]
    }

    pub fn set_weights(&mut self, w: &[f64], a: &[f64], b: &[f64]) -> Result<()> {
        require!(
            [a.len(), b.len()] == self.shape(),
            "a and b have {} and {} entries, but the layers {:?}",
            a.len(),
            b.len(),
            self.shape()
        );
        self.machine.set_signed_weights(-1.0, &[a, b].concat(), w)
    }

    /// Holds the visible units at a batch of data, by chain and then unit. `None` frees them.
    pub fn clamp_visible(&mut self, batch: Option<&[i8]>) -> Result<()> {
        self.machine.clamp(&Vec::from_iter(0..batch.map_or(0, |_| self.visible)), batch.unwrap_or_default())
    }

    /// Makes so many sweeps of both layers.
    pub fn advance(&mut self, sweeps: u64) -> Result<RbmMoments> {
        self.machine.advance(sweeps)?;
        let mut means = self.machine.means()?;
        Ok(RbmMoments {
            weights: means.edges,
            hidden: means.units.split_off(self.visible),
            visible: means.units,
        })
    }

    /// For the states, whose visible units come first.
    pub fn machine(&mut self) -> &mut Machine {
        &mut self.machine
    }
}

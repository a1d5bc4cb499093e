//! Exact results for small lattices, by visiting every state.

use super::Ising;
use crate::chains::{Exact, Marginal};
use std::f64::consts::{PI, TAU};

pub const MAX_SITES: usize = 24;

/// The states with one energy and one total spin: how many, and their summed |Σ s·e^{ikx}|².
#[derive(Clone, Copy, Default)]
struct Cell {
    states: f64,
    wave_power: f64,
}

/// By the number of opposed bonds, then of down spins. A Gray code flips one spin per state.
fn density_of_states(ising: &Ising) -> Vec<Vec<Cell>> {
    let (width, height, sites) = (ising.width(), ising.height(), ising.sites());
    let neighbours = |site: usize| {
        let (x, y) = (site % width, site / width);
        [(x + 1, y), (x + width - 1, y), (x, y + 1), (x, y + height - 1)]
            .map(|(x, y)| y % height * width + x % width)
    };
    let table: Vec<_> = (0..sites)
        .map(|site| (neighbours(site), (TAU * (site % width) as f64 / width as f64).sin_cos()))
        .collect();
    let mut cells = vec![vec![Cell::default(); sites + 1]; 2 * sites + 1];
    let (mut down, mut opposed, mut wave) = (0u32, 0, (0.0, 0.0));
    cells[0][0].states = 1.0;
    for step in 1..1u32 << sites {
        let site = step.trailing_zeros() as usize;
        let (neighbours, (sin, cos)) = table[site];
        let was_opposed = neighbours.iter().filter(|&&other| (down >> other ^ down >> site) & 1 == 1).count();
        opposed = opposed + 4 - 2 * was_opposed;
        down ^= 1 << site;
        let change = if down >> site & 1 == 1 { -2.0 } else { 2.0 };
        wave = (wave.0 + change * cos, wave.1 + change * sin);
        let cell = &mut cells[opposed][down.count_ones() as usize];
        cell.states += 1.0;
        // Uniform states have no wave, whatever rounding has left.
        cell.wave_power += if opposed == 0 { 0.0 } else { wave.0 * wave.0 + wave.1 * wave.1 };
    }
    cells
}

#[derive(Clone, Copy)]
struct Level {
    probability: f64,
    energy: f64,
    m: f64,
    wave_power: f64,
}

pub fn solve(ising: &Ising) -> Exact {
    let (sites, beta) = (ising.sites() as f64, ising.beta);
    let mut levels = Vec::new();
    for (opposed, row) in density_of_states(ising).into_iter().enumerate() {
        for (down, cell) in row.into_iter().enumerate().filter(|(_, cell)| cell.states > 0.0) {
            levels.push(Level {
                probability: cell.states * (-2.0 * beta * opposed as f64).exp(),
                energy: 2.0 * opposed as f64 / sites - 2.0,
                m: 1.0 - 2.0 * down as f64 / sites,
                wave_power: cell.wave_power / cell.states / (sites * sites),
            });
        }
    }
    let partition: f64 = levels.iter().map(|level| level.probability).sum();
    levels.iter_mut().for_each(|level| level.probability /= partition);

    let mean = |value: &dyn Fn(&Level) -> f64| {
        levels.iter().map(|level| level.probability * value(level)).sum::<f64>()
    };
    let (energy, abs_m, m_squared) = (mean(&|l| l.energy), mean(&|l| l.m.abs()), mean(&|l| l.m * l.m));
    let length = (m_squared / mean(&|l| l.wave_power) - 1.0).max(0.0).sqrt()
        / (2.0 * (PI / ising.width() as f64).sin());
    let means = [
        ("energy", energy),
        ("magnetization", 0.0),
        ("abs_magnetization", abs_m),
        ("specific_heat", beta * beta * sites * mean(&|l| (l.energy - energy).powi(2))),
        ("susceptibility", beta * sites * mean(&|l| (l.m.abs() - abs_m).powi(2))),
        ("binder", 1.0 - mean(&|l| l.m.powi(4)) / (3.0 * m_squared * m_squared)),
        ("correlation_length", length),
    ];
    let marginal = |value: fn(&Level) -> f64| {
        let mut points: Vec<(f64, f64)> =
            levels.iter().map(|level| (value(level), level.probability)).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        Marginal::discrete(points)
    };
    let marginals = [
        ("energy", marginal(|l| l.energy)),
        ("magnetization", marginal(|l| l.m)),
        ("abs_magnetization", marginal(|l| l.m.abs())),
    ];
    Exact {
        method: "enumeration".into(),
        means: means.into_iter().map(|(name, mean)| (name.into(), mean)).collect(),
        marginals: marginals.into_iter().map(|(name, marginal)| (name.into(), marginal)).collect(),
    }
}

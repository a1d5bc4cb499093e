//! Small Ising lattices, by visiting every state.

use super::{Ensemble, correlation_length, waves};
use crate::chains::Exact;
use crate::lattice::SpinModel;

pub const MAX_SITES: usize = 24;

/// States with equal counts: how many, and their summed |Σ s·e^{ikx}|².
#[derive(Clone, Copy, Default)]
struct Cell {
    states: f64,
    wave_power: f64,
}

#[derive(Clone, Copy)]
struct Level {
    energy: f64,
    m: f64,
    /// The same as m, but for an antiferromagnet on two sublattices.
    order: f64,
    wave_power: f64,
}

/// Each level's number of states, and what they share. A Gray code flips one spin per state.
fn levels(model: &SpinModel) -> Vec<(f64, Level)> {
    let (grid, sites) = (&model.grid, model.grid.sites());
    let mut neighbours = vec![Vec::new(); sites];
    for (a, b, _) in grid.bonds() {
        neighbours[a].push(b);
        neighbours[b].push(a);
    }
    let reversed = (0..sites)
        .filter(|&site| model.is_staggered() && grid.sublattice(grid.site(site)) == 1)
        .map(|site| 1u32 << site)
        .sum::<u32>();
    let (waves, bonds, counts) = (waves(model), grid.bonds().count(), sites + 1);
    // The wave of the spins that differ from the ordered state, since a uniform state has none.
    let mut wave = (0..sites)
        .filter(|site| reversed >> site & 1 == 1)
        .fold((0.0, 0.0), |sum, site| (sum.0 + waves[site].0, sum.1 + waves[site].1));
    let mut cells = vec![Cell::default(); (bonds + 1) * counts * counts];
    let (mut down, mut opposed) = (0u32, 0);
    for step in 1..=1u32 << sites {
        let against = (down ^ reversed).count_ones() as usize;
        let cell = &mut cells[(opposed * counts + down.count_ones() as usize) * counts + against];
        cell.states += 1.0;
        cell.wave_power +=
            if against.is_multiple_of(sites) { 0.0 } else { 4.0 * (wave.0 * wave.0 + wave.1 * wave.1) };
        let site = step.trailing_zeros() as usize % sites;
        let was_opposed =
            neighbours[site].iter().filter(|&&other| (down >> other ^ down >> site) & 1 == 1).count();
        opposed = opposed + neighbours[site].len() - 2 * was_opposed;
        down ^= 1 << site;
        let change = if (down ^ reversed) >> site & 1 == 1 { 1.0 } else { -1.0 };
        wave = (wave.0 + change * waves[site].0, wave.1 + change * waves[site].1);
    }
    let mean_spin = |down: usize| 1.0 - 2.0 * down as f64 / sites as f64;
    let level = |(index, cell): (usize, Cell)| {
        let (opposed, m) = (index / counts / counts, mean_spin(index / counts % counts));
        let energy =
            model.coupling() * (2.0 * opposed as f64 - bonds as f64) / sites as f64 - model.field() * m;
        (
            cell.states,
            Level {
                energy,
                m,
                order: mean_spin(index % counts),
                wave_power: cell.wave_power / cell.states / (sites * sites) as f64,
            },
        )
    };
    cells.into_iter().enumerate().filter(|(_, cell)| cell.states > 0.0).map(level).collect()
}

pub fn solve(model: &SpinModel) -> Vec<Exact> {
    let (levels, sites) = (levels(model), model.grid.sites() as f64);
    let at = |&beta: &f64| {
        let states =
            Ensemble::new(levels.iter().map(|&(states, level)| (states, level.energy * sites, level)), beta);
        let mut exact = Exact::by("enumeration");
        states.describe(&mut exact, "energy", |level| level.energy);
        states.describe(&mut exact, "magnetization", |level| level.m);
        states.describe(&mut exact, "abs_magnetization", |level| level.m.abs());
        if model.field() == 0.0 {
            exact.means["magnetization"] = 0.0;
        }
        exact = exact.with_means([
            ("specific_heat", beta * beta * sites * states.variance(|level| level.energy)),
            ("susceptibility", beta * sites * states.variance(|level| level.m.abs())),
            ("binder", states.binder(|level| level.m)),
            (
                "correlation_length",
                correlation_length(
                    model,
                    states.mean(|level| level.order.powi(2)),
                    states.mean(|level| level.wave_power),
                ),
            ),
        ]);
        if !model.is_staggered() {
            return exact;
        }
        states.describe(&mut exact, "staggered_magnetization", |level| level.order.abs());
        exact.with_means([
            ("staggered_susceptibility", beta * sites * states.variance(|level| level.order.abs())),
            ("staggered_binder", states.binder(|level| level.order)),
        ])
    };
    model.betas.iter().map(at).collect()
}

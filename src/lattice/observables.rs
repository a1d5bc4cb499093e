//! Each model's quantities, and how a draw's record gives their columns.

use super::records::{Format, SURVEY};
use super::{Geometry, SpinModel, Spins};
use crate::chains::{Derived, Levels, Observables, Quantity, StateShape};

/// Quantity `i` has columns `2i` and `2i + 1`. The energy is the first.
const ENERGY: usize = 0;
/// The steps of a quantity that takes too many values for its histogram to show them.
const FINE_STEPS: f64 = (1u64 << 30) as f64;

/// Turns records into columns, per site.
#[derive(Clone, Copy)]
pub struct Scales {
    format: Format,
    sites: f64,
    bonds: f64,
    /// The energy of a record of zeros.
    ground: f64,
}

impl Scales {
    pub fn new(model: &SpinModel) -> Self {
        let (sites, bonds) = (model.grid.sites() as f64, model.grid.bond_count() as f64);
        Self {
            format: Format::new(model),
            sites,
            bonds,
            ground: model.field() * sites - model.coupling() * bonds,
        }
    }

    #[inline(always)]
    fn energy(&self, record: &[i64]) -> f64 {
        let [first, second] = self.format.energy_weights;
        (self.ground + first * record[0] as f64 + second * record[1] as f64) / self.sites
    }

    /// A survey's mean spin, and the power of its wave.
    #[inline(always)]
    fn order(&self, survey: &[i64]) -> (f64, f64) {
        let power = ((survey[2] as f64).powi(2) + (survey[3] as f64).powi(2))
            * (self.format.unit / self.sites).powi(2);
        ((2.0 * survey[1] as f64 - self.sites) / self.sites, power)
    }

    #[inline(always)]
    pub fn ising(&self, record: &[i64], sign: f64) -> [f64; 8] {
        let (energy, (m, power)) = (self.energy(record), self.order(record));
        [energy, energy * energy, sign * m + 0.0, m * m, m.abs(), m * m, m.powi(4), power]
    }

    #[inline(always)]
    pub fn staggered(&self, record: &[i64], sign: f64) -> [f64; 11] {
        let ([energy, energy_squared, m, m_squared, abs_m, _, m_fourth, _], (order, power)) =
            (self.ising(record, sign), self.order(&record[SURVEY..]));
        [
            energy,
            energy_squared,
            m,
            m_squared,
            abs_m,
            m_squared,
            order.abs(),
            order * order,
            m_fourth,
            order.powi(4),
            power,
        ]
    }

    #[inline(always)]
    pub fn glass(&self, record: &[i64], partner: &[i64]) -> [f64; 11] {
        let (energy, (differing, power)) = (self.energy(record), self.order(&record[SURVEY..]));
        let (q, link, gap) =
            (0.0 - differing, 1.0 - 2.0 * record[SURVEY] as f64 / self.bonds, energy - self.energy(partner));
        [energy, energy * energy, q, q * q, link, link * link, q * q, q.powi(4), power, gap, gap * gap]
    }

    #[inline(always)]
    pub fn potts(&self, record: &[i64]) -> [f64; 5] {
        let (energy, q, largest) = (
            self.energy(record),
            (record.len() - 1) as f64,
            record[1..].iter().max().map_or(0.0, |&count| count as f64),
        );
        let order = (q * largest / self.sites - 1.0) / (q - 1.0);
        [energy, energy * energy, order, order * order, order.powi(4)]
    }

    #[inline(always)]
    pub fn xy(&self, record: &[i64]) -> [f64; 7] {
        let (energy, [cos, sin, along, twist]) = (
            self.energy(record),
            [1, 2, 3, 4].map(|word| record[word] as f64 * self.format.unit / self.sites),
        );
        let m_squared = cos * cos + sin * sin;
        [energy, energy * energy, m_squared.sqrt(), m_squared, m_squared * m_squared, along, twist * twist]
    }
}

/// Builds the parts of one model's observables. Each quantum is the effect of moving one spin or, where
/// one may come and go unseen, of a domain wall.
struct Parts<'a> {
    model: &'a SpinModel,
    beta: f64,
    sites: f64,
    has_rare_walls: bool,
}

impl Parts<'_> {
    /// `spacing` and `quantum` are totals, not per site.
    fn quantity(
        &self,
        name: &str,
        [lowest, highest]: [f64; 2],
        spacing: Option<f64>,
        quantum: f64,
    ) -> Quantity {
        let spacing = spacing.map_or((highest - lowest) / FINE_STEPS, |spacing| spacing / self.sites);
        Quantity {
            name: name.into(),
            offset: 0.0,
            scale: 1.0,
            quantum: quantum / self.sites,
            levels: Some(Levels { lowest, highest, spacing }),
            range: None,
        }
    }

    fn energy_quantum(&self) -> f64 {
        let (model, per_bond) = (self.model, if self.model.is_packed() { 2.0 } else { 1.0 });
        let wall = if self.has_rare_walls { 2 * model.grid.sites() / model.grid.sides[0] } else { 0 };
        let bonds = model.grid.neighbours.max(wall) as f64;
        (per_bond * (bonds * model.coupling().abs() + model.field().abs())).max(model.energy_unit())
    }

    /// The total by which a rare event moves an order parameter.
    fn order_quantum(&self) -> f64 {
        if self.has_rare_walls { self.sites } else { 2.0 }
    }

    fn energy(&self) -> Quantity {
        let (model, grid) = (self.model, &self.model.grid);
        let (coupling, bonds) = (model.coupling(), grid.bond_count() as f64 / self.sites);
        let (reach, has_even_degrees) = (
            coupling.abs() * bonds + model.field().abs(),
            !grid.has_edges() && grid.geometry != Geometry::Honeycomb,
        );
        let (range, spacing) = match model.spins {
            _ if reach == 0.0 => ([0.0; 2], Some(1.0)),
            Spins::Potts { .. } => {
                ([(-coupling * bonds).min(0.0), (-coupling * bonds).max(0.0)], Some(coupling.abs()))
            }
            // Opposed bonds then come in pairs, counted from the uniform state.
            Spins::Ising { field: 0.0, .. } if has_even_degrees => {
                let span = 4.0 * coupling * (grid.bond_count() / 2) as f64 / self.sites;
                ([span.min(0.0), span.max(0.0)].map(|end| end - coupling * bonds), Some(4.0 * coupling.abs()))
            }
            Spins::Ising { field: 0.0, .. } | Spins::SpinGlass { .. } => {
                ([-reach, reach], Some(2.0 * coupling.abs()))
            }
            _ => ([-reach, reach], None),
        };
        self.quantity("energy", range, spacing, self.energy_quantum())
    }

    /// The size of a mean of Ising spins. An odd number of them cannot cancel.
    fn magnitude(&self, name: &str) -> Quantity {
        self.quantity(name, [self.sites % 2.0 / self.sites, 1.0], Some(2.0), self.order_quantum())
    }

    fn derived(
        name: &'static str,
        quantum: f64,
        formula: impl Fn(&[f64]) -> f64 + Send + Sync + 'static,
    ) -> Derived {
        Derived { name, formula: Box::new(formula), quantum: Box::new(move |_| quantum), is_squared: false }
    }

    /// `variance` is that of the energy per site.
    fn specific_heat(&self, variance: fn(&[f64]) -> f64) -> Derived {
        let factor = self.beta.powi(2) * self.sites;
        Self::derived(
            "specific_heat",
            (self.beta * self.energy_quantum()).powi(2) / self.sites,
            move |means| factor * variance(means),
        )
    }

    /// βN times the variance of the quantity in this column.
    fn susceptibility(&self, name: &'static str, column: usize) -> Derived {
        let (factor, flip, wall) =
            (self.beta * self.sites, (self.flip() / self.sites).powi(2), f64::from(self.has_rare_walls));
        let quantum = Box::new(move |means: &[f64]| factor * flip.max(wall * means[column + 1]));
        Derived {
            quantum,
            ..Self::derived(name, 0.0, move |means| factor * (means[column + 1] - means[column].powi(2)))
        }
    }

    fn binder(&self, name: &'static str, square: usize, fourth: usize) -> Derived {
        let (flip, wall) = (self.flip() / self.sites, f64::from(self.has_rare_walls));
        let quantum = Box::new(move |means: &[f64]| {
            ((1.0 + flip / means[square].sqrt()).powi(2) - 1.0).powi(2).max(wall) / 3.0
        });
        Derived {
            quantum,
            ..Self::derived(name, 0.0, move |means| 1.0 - means[fourth] / (3.0 * means[square].powi(2)))
        }
    }

    /// What one spin adds to an order parameter's total in a rare event. Angles change at every step, and have none.
    fn flip(&self) -> f64 {
        if matches!(self.model.spins, Spins::Xy { .. }) { 0.0 } else { 2.0 }
    }

    fn correlation_length(&self, square: usize, power: usize) -> Derived {
        let wave_number_squared = self.model.grid.wave_number_squared();
        let squared = move |means: &[f64]| (means[square] / means[power] - 1.0) / wave_number_squared;
        let (flip, wall) = ((self.flip() / self.sites).powi(2), f64::from(self.has_rare_walls));
        // Two walls put 4/π² of the order's square into the wave.
        let quantum = move |means: &[f64]| {
            squared(means).max(0.0).sqrt() / 2.0 * flip.max(0.4 * wall * means[square]) / means[power]
        };
        Derived {
            name: "correlation_length",
            formula: Box::new(squared),
            quantum: Box::new(quantum),
            is_squared: true,
        }
    }
}

/// The columns are those that [`Scales`] returns.
pub fn observables(model: &SpinModel, beta: f64) -> Observables {
    let parts =
        Parts { model, beta, sites: model.grid.sites() as f64, has_rare_walls: model.has_rare_walls(beta) };
    let (mut quantities, mut balanced_columns) = (vec![parts.energy()], Vec::new());
    let mut derived = vec![parts.specific_heat(|means| means[ENERGY + 1] - means[ENERGY].powi(2))];
    let reversal = if model.has_rare_reversals(beta) { 2.0 * parts.sites } else { parts.order_quantum() };
    let signed = |name: &str| parts.quantity(name, [-1.0, 1.0], Some(2.0), reversal);
    let extra_columns = match model.spins {
        Spins::Ising { .. } if model.is_staggered() => {
            quantities.extend([
                signed("magnetization"),
                parts.magnitude("abs_magnetization"),
                parts.magnitude("staggered_magnetization"),
            ]);
            derived.extend([
                parts.susceptibility("susceptibility", 4),
                parts.binder("binder", 3, 8),
                parts.correlation_length(7, 10),
            ]);
            derived.extend([
                parts.susceptibility("staggered_susceptibility", 6),
                parts.binder("staggered_binder", 7, 9),
            ]);
            3
        }
        Spins::Ising { .. } => {
            quantities.extend([signed("magnetization"), parts.magnitude("abs_magnetization")]);
            derived.extend([
                parts.susceptibility("susceptibility", 4),
                parts.binder("binder", 3, 6),
                parts.correlation_length(3, 7),
            ]);
            2
        }
        Spins::SpinGlass { .. } => {
            let per_bond = 2.0 * parts.sites / model.grid.bond_count() as f64;
            let link = parts.quantity(
                "link_overlap",
                [-1.0, 1.0],
                Some(per_bond * if model.grid.has_edges() { 1.0 } else { 2.0 }),
                per_bond * model.grid.neighbours as f64,
            );
            let link = Quantity {
                levels: link.levels.map(|levels| Levels {
                    lowest: 1.0 - (2.0 / levels.spacing + 1e-6).floor() * levels.spacing,
                    ..levels
                }),
                ..link
            };
            quantities.extend([
                signed("overlap"),
                link,
                parts.quantity("overlap_squared", [0.0, 1.0], None, 4.0),
            ]);
            // Half the squared gap between two replicas is each sample's own variance, without bias.
            derived = vec![
                parts.specific_heat(|means| means[10] / 2.0),
                parts.binder("binder", 6, 7),
                parts.correlation_length(6, 8),
            ];
            balanced_columns = vec![2, 9];
            3
        }
        Spins::Potts { q, .. } => {
            let (q, step) = (f64::from(q), f64::from(q) / f64::from(q - 1));
            let least = (q * (parts.sites / q).ceil() / parts.sites - 1.0) / (q - 1.0);
            quantities.push(parts.quantity("order", [least, 1.0], Some(step), parts.order_quantum()));
            derived.extend([parts.susceptibility("susceptibility", 2), parts.binder("binder", 3, 4)]);
            1
        }
        Spins::Xy { coupling } => {
            quantities[0].quantum *= 1e-9;
            derived[0].quantum = Box::new(|_| 0.0);
            quantities.push(parts.quantity("abs_magnetization", [0.0, 1.0], None, 1e-6));
            let stiffness = beta * coupling * coupling * parts.sites;
            derived.push(parts.susceptibility("susceptibility", 2));
            derived.push(parts.binder("binder", 3, 4));
            derived.push(Parts::derived("helicity", 0.0, move |means| {
                coupling * means[5] - stiffness * means[6]
            }));
            3
        }
    };
    let shape = [vec![2; model.replicas() - 1], model.lattice.shape()].concat();
    Observables {
        histograms: quantities.len() - usize::from(model.samples().is_some()),
        quantities,
        extra_columns,
        derived,
        balanced_columns,
        state: Some(StateShape { shape, is_real: matches!(model.spins, Spins::Xy { .. }), labels: None }),
        ..Observables::default()
    }
}

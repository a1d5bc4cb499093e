//! Small Potts lattices, by visiting every state whose first spin is 0.

use super::Ensemble;
use crate::chains::Exact;
use crate::lattice::SpinModel;

pub const MAX_STATES: f64 = (1 << 24) as f64;

struct Census {
    /// By site: its neighbours among the earlier sites.
    earlier: Vec<Vec<usize>>,
    spins: Vec<usize>,
    /// By value: the spins that have it.
    counts: Vec<usize>,
    /// By equal bonds, then the largest count.
    states: Vec<Vec<f64>>,
}

impl Census {
    fn visit(&mut self, site: usize, equal: usize, largest: usize) {
        if site == self.spins.len() {
            self.states[equal][largest] += 1.0;
            return;
        }
        for value in 0..if site == 0 { 1 } else { self.counts.len() } {
            let more = self.earlier[site].iter().filter(|&&other| self.spins[other] == value).count();
            self.spins[site] = value;
            self.counts[value] += 1;
            self.visit(site + 1, equal + more, largest.max(self.counts[value]));
            self.counts[value] -= 1;
        }
    }
}

pub fn solve(model: &SpinModel, q: u32) -> Vec<Exact> {
    let (grid, count) = (&model.grid, model.grid.sites());
    let mut earlier = vec![Vec::new(); count];
    grid.bonds().for_each(|(a, b, _)| earlier[a.max(b)].push(a.min(b)));
    let states = vec![vec![0.0; count + 1]; grid.bonds().count() + 1];
    let mut census = Census { earlier, spins: vec![0; count], counts: vec![0; q as usize], states };
    census.visit(0, 0, 0);

    let (sites, q) = (count as f64, f64::from(q));
    let at = |&beta: &f64| {
        let levels = census.states.iter().zip(0..).flat_map(|(row, equal)| {
            let energy = -model.coupling() * f64::from(equal);
            row.iter().zip(0..).map(move |(&states, largest)| {
                (states, energy, [energy / sites, (q * f64::from(largest) / sites - 1.0) / (q - 1.0)])
            })
        });
        let (states, mut exact) = (Ensemble::new(levels, beta), Exact::by("enumeration"));
        states.describe(&mut exact, "energy", |&[energy, _]| energy);
        states.describe(&mut exact, "order", |&[_, order]| order);
        exact.with_means([
            ("specific_heat", beta * beta * sites * states.variance(|&[energy, _]| energy)),
            ("susceptibility", beta * sites * states.variance(|&[_, order]| order)),
            ("binder", states.binder(|&[_, order]| order)),
        ])
    };
    model.betas.iter().map(at).collect()
}

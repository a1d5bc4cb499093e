//! The Ising ring of any length, by its transfer matrix.

use super::jet::Jet;
use crate::chains::Exact;
use crate::lattice::SpinModel;

/// Colder than this in units of the larger of |J| and |h|, the matrix's entries would overflow.
const FROZEN_STRENGTH: f64 = 100.0;

/// ln Z = N ln λ₊ + ln(1 + (λ₋/λ₊)^N), as a function of whatever βJ and βh depend on.
fn log_partition(sites: usize, coupling: Jet, field: Jet) -> Jet {
    let (up, down) = (field.exp(), (field * -1.0).exp());
    let (cosh, sinh) = ((up + down) * 0.5, (up - down) * 0.5);
    let root = (sinh * sinh + (coupling * -4.0).exp()).sqrt();
    let (large, small) = (cosh + root, cosh - root);
    (coupling + large.ln()) * sites as f64 + (Jet::constant(1.0) + (small / large).pow(sites)).ln()
}

pub fn solve(model: &SpinModel, beta: f64) -> Exact {
    let (sites, coupling, field) = (model.grid.sites(), model.coupling(), model.field());
    // An odd antiferromagnetic ring's two terms cancel as it freezes.
    let coldest = if coupling < 0.0 { 6.0 } else { FROZEN_STRENGTH } / model.energy_unit();
    if beta > coldest {
        return Exact::by("the ring is too cold for its transfer matrix in f64");
    }
    let variable = Jet::variable(beta.into());
    let Jet(_, slope, curvature) = log_partition(sites, variable * coupling, variable * field);
    let Jet(_, moment, _) =
        log_partition(sites, Jet::constant(beta * coupling), Jet::variable((beta * field).into()));
    let sites = sites as f64;
    Exact::by("the transfer matrix; |m| and what follows from it need at most 24 sites").with_means([
        ("energy", 0.0 - slope.re / sites),
        ("magnetization", moment.re / sites),
        ("specific_heat", beta * beta * curvature.re.max(0.0) / sites),
    ])
}

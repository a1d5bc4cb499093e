//! XY chains and rings, by their Bessel series. A periodic or open 2×2 lattice is a ring of four.

use crate::chains::Exact;
use crate::lattice::SpinModel;
use std::f64::consts::TAU;

const MAX_STRENGTH: f64 = 50.0;
/// Enough for the doubled bonds of a 2×2 torus at that strength.
const ORDERS: i32 = 120;
const ANGLES: u32 = 512;

/// Iₙ(K) e^−|K| and its first two derivatives by K, times the same factor, by the trapezoid rule.
fn bessel(order: i32, strength: f64) -> [f64; 3] {
    let angles = (0..ANGLES).map(|step| TAU * f64::from(step) / f64::from(ANGLES));
    let term = |angle: f64, power: i32| {
        (strength * angle.cos() - strength.abs()).exp()
            * (f64::from(order) * angle).cos()
            * angle.cos().powi(power)
    };
    [0, 1, 2].map(|power| angles.clone().map(|angle| term(angle, power)).sum::<f64>() / f64::from(ANGLES))
}

pub fn solve(model: &SpinModel) -> Option<Vec<Exact>> {
    let (grid, sites) = (&model.grid, model.grid.sites() as f64);
    let is_square = grid.sides == [2, 2, 1];
    let (is_ring, copies) = (is_square || grid.wraps[0], if is_square && grid.wraps[0] { 2.0 } else { 1.0 });
    let (coupling, links) = (copies * model.coupling(), if is_ring { sites } else { sites - 1.0 });
    let at = |&beta: &f64| {
        // Z = Σₙ Iₙ^links, of which an open chain keeps n = 0.
        let (largest, mut sums) = (bessel(0, beta * coupling)[0], [0.0; 4]);
        for order in if is_ring { -ORDERS..=ORDERS } else { 0..=0 } {
            let [value, slope, curvature] = bessel(order, beta * coupling).map(|part| part / largest);
            let power = |fewer: f64| if links < fewer { 0.0 } else { value.powf(links - fewer) };
            let second = links * ((links - 1.0) * power(2.0) * slope * slope + power(1.0) * curvature);
            let terms =
                [power(0.0), links * power(1.0) * slope, second, f64::from(order * order) * power(0.0)];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        let [_, first, second, winding] = sums.map(|sum| sum / sums[0]);
        let exact = Exact::by("the Bessel series; |m| is out of reach").with_means([
            ("energy", 0.0 - coupling * first / sites),
            ("specific_heat", (beta * coupling).powi(2) * (second - first * first) / sites),
        ]);
        // The helicity is the free energy's curvature under a twist of each bond.
        if is_square {
            exact
        } else {
            exact.with_means([("helicity", if beta > 0.0 { sites * winding / beta } else { 0.0 })])
        }
    };
    // An odd antiferromagnetic ring's terms cancel as it freezes.
    let coldest = if model.is_frustrated() { 8.0 } else { MAX_STRENGTH };
    let is_within_reach = (is_square || grid.dimensions == 1)
        && model.betas.iter().all(|beta| beta * model.coupling().abs() <= coldest);
    is_within_reach.then(|| model.betas.iter().map(at).collect())
}

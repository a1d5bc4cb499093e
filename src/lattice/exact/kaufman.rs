//! Kaufman's partition function of the torus (Phys. Rev. 76, 1232, 1949), and what follows from it.

use super::jet::{Jet, Number};
use crate::chains::{Exact, Marginal};
use rayon::prelude::*;
use std::f64::consts::{PI, TAU};

/// Up to this many sites the energy's whole distribution takes well under a second.
const MAX_DISTRIBUTION_SITES: usize = 256 * 256;
/// Colder than this, excited states weigh under 10⁻⁶⁹ and the formula's terms would overflow.
const FROZEN_BETA: f64 = 20.0;
/// Hotter than this, the bonds are independent to 10⁻¹¹.
const FREE_BETA: f64 = 1e-6;

/// ln Z up to a constant, as a function of a complex β.
///
/// Z is a sum of four products over wave numbers k, of λ₊^p ± λ₋^p with p half the width. In that
/// form no branch of a root matters, and nothing is singular at β = 0 or at the critical point.
/// An odd width takes a root, which is right for real β > 0 alone.
fn log_partition([width, sides]: [usize; 2], beta: Number) -> Jet {
    let (one, beta) = (Jet::constant(1.0), Jet::variable(beta));
    let (up, down) = ((beta * 2.0).exp(), (beta * -2.0).exp());
    let (sinh, cosh) = ((up - down) * 0.5, (up + down) * 0.5);
    let eigenvalues = |k: usize| match k {
        0 => ((cosh - one) * up, (cosh + one) * down),
        _ if k == sides => ((cosh + one) * up, (cosh - one) * down),
        _ => {
            let gap = (sinh - one).pow(2) + sinh * (2.0 * (PI * k as f64 / (2 * sides) as f64).sin().powi(2));
            let (middle, root) = (gap + sinh, (gap * (gap + sinh * 2.0)).sqrt());
            (middle + root, middle - root)
        }
    };
    // The products over even k and over odd k, each as a common logarithm and what remains.
    let [even, odd] = [0, 1].map(|parity| {
        let (mut logarithm, mut with_plus, mut with_minus) = (Jet::constant(0.0), one, one);
        for k in (parity..=sides).step_by(2) {
            let (plus, minus) = eigenvalues(k);
            let (large, small, sign) =
                if plus.magnitude() >= minus.magnitude() { (plus, minus, 1.0) } else { (minus, plus, -1.0) };
            // k and 2·sides − k give the same factor.
            let copies = if k == 0 || k == sides { 1 } else { 2 };
            let whole = (small / large).pow(width / 2);
            let ratio = if width % 2 == 0 || whole.magnitude() == 0.0 {
                whole
            } else {
                whole * (small / large).sqrt()
            };
            logarithm = logarithm + large.ln() * ((copies * width) as f64 / 2.0);
            with_plus = with_plus * (one + ratio).pow(copies);
            with_minus = with_minus * ((one - ratio) * sign).pow(copies);
            // Near β = iπ/4 the factors approach 2, and a long product would overflow.
            let size = with_plus.magnitude().max(with_minus.magnitude());
            if size > 1e50 {
                (logarithm, with_plus, with_minus) = (
                    logarithm + Jet::constant(size.ln()),
                    with_plus * size.recip(),
                    with_minus * size.recip(),
                );
            }
        }
        (logarithm, with_plus + with_minus)
    });
    let (larger, smaller) = if even.0.0.re > odd.0.0.re { (even, odd) } else { (odd, even) };
    larger.0 + (larger.1 + (smaller.0 - larger.0).exp() * smaller.1).ln()
}

/// The distribution of the energy per site: the inverse Fourier transform of Z(β + iθ) / Z(β),
/// over a window of levels outside which nothing is left.
fn energy_distribution(size: [usize; 2], coupling: f64, beta: f64, mean: f64, variance: f64) -> Marginal {
    let sites = (size[0] * size[1]) as f64;
    let (centre, reach) =
        ((mean + 2.0 * sites) / 4.0, 3.0 * variance.sqrt() + 32.0 + size[0].min(size[1]) as f64);
    let levels = (centre - reach).max(0.0) as usize..=(centre + reach).min(sites) as usize;
    let count = levels.clone().count() | 1;
    let at_beta = log_partition(size, beta.into()).0;
    let angle = |frequency: usize| TAU * frequency as f64 / count as f64;
    // Energies are −2N + 4·level, and the transform at −θ is the conjugate of that at θ.
    let transform: Vec<Number> = (1..=count / 2)
        .into_par_iter()
        .map(|frequency| (log_partition(size, Number::new(beta, angle(frequency) / 4.0)).0 - at_beta).exp())
        .collect();
    let point = |level: usize| {
        let quarter_energy = level as f64 - sites / 2.0;
        let waves: f64 = (1..)
            .zip(&transform)
            .map(|(frequency, value)| (value * Number::new(0.0, angle(frequency) * quarter_energy).exp()).re)
            .sum();
        (4.0 * coupling * quarter_energy / sites, (1.0 + 2.0 * waves) / count as f64)
    };
    Marginal {
        sd: coupling * variance.sqrt() / sites,
        ..Marginal::discrete(levels.into_par_iter().map(point).collect())
    }
}

/// For a positive coupling.
pub fn solve(mut size: [usize; 2], coupling: f64, beta: f64) -> Exact {
    size.sort_by_key(|&side| (side % 2, std::cmp::Reverse(side)));
    let (sites, beta, is_odd) =
        ((size[0] * size[1]) as f64, (beta * coupling).min(FROZEN_BETA), size[0] % 2 == 1);
    let Jet(_, slope, curvature) = log_partition(size, beta.into());
    let (energy, variance) = if is_odd && beta < FREE_BETA {
        (0.0 - 2.0 * sites * beta, 2.0 * sites)
    } else {
        (0.0 - slope.re, curvature.re.max(0.0))
    };
    let mut exact = Exact::by("Kaufman's formula; |m| and what follows from it need at most 24 sites")
        .with_means([
            ("energy", coupling * energy / sites),
            ("magnetization", 0.0),
            ("specific_heat", beta * beta * variance / sites),
        ]);
    if !is_odd && size[0] * size[1] <= MAX_DISTRIBUTION_SITES {
        exact.marginals.insert("energy".into(), energy_distribution(size, coupling, beta, energy, variance));
    }
    exact
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Model, SpinModel};
    use approx::assert_abs_diff_eq;

    #[test]
    fn agrees_with_enumeration_level_by_level() {
        for size in [[2, 2], [4, 2], [4, 4], [2, 10], [5, 4], [3, 6], [5, 3], [3, 3]] {
            for beta in [0.0, 1e-9, 1e-4, 0.1, SpinModel::CRITICAL_BETA, 0.7, 3.0, 1000.0] {
                let (formula, counted) =
                    (solve(size, 1.0, beta), SpinModel::ising(size, beta).unwrap().exact().remove(0));
                for (name, mean) in &formula.means {
                    assert_abs_diff_eq!(*mean, counted.means[name], epsilon = 1e-11);
                }
                for step in (0..=200).filter(|_| !formula.marginals.is_empty()) {
                    let energy = -2.011 + 0.02 * f64::from(step);
                    assert_abs_diff_eq!(
                        (formula.marginals["energy"].cdf)(energy),
                        (counted.marginals["energy"].cdf)(energy),
                        epsilon = 1e-11
                    );
                }
            }
        }
    }

    #[test]
    fn distribution_of_a_large_lattice_has_the_exact_mean_and_variance() {
        for (size, beta) in [
            ([32, 32], 0.0),
            ([32, 32], 0.4),
            ([128, 128], SpinModel::CRITICAL_BETA),
            ([100, 100], 0.5),
            ([512, 6], 1.0),
        ] {
            let exact = solve(size, 1.0, beta);
            let (sites, marginal) = (size[0] * size[1], &exact.marginals["energy"]);
            let level = |index: usize| 4.0 * index as f64 / sites as f64 - 2.0;
            let half = 2.0 / sites as f64;
            let probabilities: Vec<f64> = (0..=sites)
                .map(|index| (marginal.cdf)(level(index) + half) - (marginal.cdf)(level(index) - half))
                .collect();
            let moment = |power: i32| {
                (0..)
                    .zip(&probabilities)
                    .map(|(index, p)| p * ((level(index) - exact.means["energy"]) / marginal.sd).powi(power))
                    .sum::<f64>()
            };
            assert_abs_diff_eq!(moment(1), 0.0, epsilon = 1e-6);
            assert_abs_diff_eq!(moment(2), 1.0, epsilon = 1e-6);
        }
    }
}

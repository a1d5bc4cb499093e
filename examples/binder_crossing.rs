//! Finds the Ising model's critical point where the Binder cumulants of two sizes cross.
//!
//!     cargo run --release --example binder_crossing [square|triangular|honeycomb|cubic]

use metrogpu::{Device, DeviceChoice, Geometry, Lattice, Settings, SpinModel, Spins, Update, sample};
use std::error::Error;

/// Relative distances from the known critical β, near enough that the cumulants are straight.
const OFFSETS: [f64; 4] = [-0.004, -0.002, 0.002, 0.004];

fn main() -> Result<(), Box<dyn Error>> {
    let name = std::env::args().nth(1).unwrap_or("square".into());
    let (geometry, dimensions, sides, known, tolerance, ess) = match name.as_str() {
        "square" => (Geometry::Square, 2, [20, 40], SpinModel::CRITICAL_BETA, 1e-3, 2e5),
        "triangular" => (Geometry::Triangular, 2, [20, 40], 3f64.ln() / 4.0, 1e-3, 2e5),
        "honeycomb" => (Geometry::Honeycomb, 2, [20, 40], (2.0 + 3f64.sqrt()).ln() / 2.0, 1e-3, 2e5),
        // Ferrenberg, Xu and Landau, arXiv:1806.03558.
        "cubic" => (Geometry::Square, 3, [10, 20], 0.221_654_626, 2e-3, 3e4),
        _ => return Err("expected square, triangular, honeycomb or cubic".into()),
    };
    let (device, betas) = (Device::open(&DeviceChoice::Auto)?, OFFSETS.map(|offset| known * (1.0 + offset)));
    let mut cumulants = Vec::new();
    for side in sides {
        let lattice = Lattice { geometry, ..Lattice::periodic(vec![side; dimensions]) };
        let model = SpinModel::new(lattice, Spins::Ising { coupling: 1.0, field: 0.0 }, &betas)?;
        let run = sample(
            &model,
            &Settings { ess: Some(ess), update: Update::Cluster, ..Settings::default() },
            &device,
        )?;
        println!("{model}: seed {}, {:.0} s", run.seed, run.seconds);
        if !run.converged {
            return Err("the run did not converge".into());
        }
        cumulants.push(run.results.iter().map(|outcome| outcome.estimates["binder"]).collect::<Vec<_>>());
    }

    // The offsets sum to 0, so the fitted line passes through the mean gap there.
    let (small, large, count) = (&cumulants[0], &cumulants[1], OFFSETS.len() as f64);
    let gaps: Vec<f64> = small.iter().zip(large).map(|(small, large)| large.mean - small.mean).collect();
    let fit = |values: &[f64]| {
        let moment = OFFSETS.iter().zip(values).map(|(offset, value)| offset * value).sum::<f64>();
        (
            values.iter().sum::<f64>() / count,
            moment / OFFSETS.iter().map(|offset| offset * offset).sum::<f64>(),
        )
    };
    let ((gap, slope), (level, rise)) =
        (fit(&gaps), fit(&small.iter().map(|found| found.mean).collect::<Vec<_>>()));
    let error = small.iter().chain(large).map(|found| found.mcse.powi(2)).sum::<f64>().sqrt() / count / slope;
    let offset = -gap / slope;
    let critical = (known * (1.0 + offset)).recip();
    println!(
        "They cross at T = {critical:.5} ± {:.5}, with U = {:.4}.",
        critical * error,
        level + rise * offset
    );
    println!("The known Tc is {:.5}: {:+.3}% away.", known.recip(), -100.0 * offset);
    if offset.abs() <= tolerance { Ok(()) } else { Err("that is further than it should be".into()) }
}

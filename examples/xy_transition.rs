//! Measures the 16×16 XY model at the Kosterlitz-Thouless transition, beside Hasenbusch's values.
//!
//!     cargo run --release --example xy_transition

use metrogpu::{Device, DeviceChoice, Lattice, Settings, SpinModel, Spins, sample};
use std::error::Error;

const BETA: f64 = 1.1199;
const SITES: f64 = 256.0;

fn main() -> Result<(), Box<dyn Error>> {
    let model = SpinModel::new(Lattice::periodic([16, 16]), Spins::Xy { coupling: 1.0 }, &[BETA])?;
    let settings = Settings { ess: Some(1e5), ..Settings::default() };
    let run = sample(&model, &settings, &Device::open(&DeviceChoice::Auto)?)?;
    println!("{model}: seed {}, {:.0} s", run.seed, run.seconds);
    let [m, susceptibility, helicity] =
        ["abs_magnetization", "susceptibility", "helicity"].map(|name| run.results[0].estimates[name]);
    // N⟨m²⟩ = N⟨|m|⟩² + χ/β. The two terms' errors partly cancel, so the first one's is a safe bound.
    let square = (SITES * m.mean.powi(2) + susceptibility.mean / BETA, 2.0 * SITES * m.mean * m.mcse);
    let mut agrees = run.converged;
    for (name, (found, error), (published, its_error)) in [
        ("N<m²>", square, (133.011, 0.009)),
        ("beta × helicity", (BETA * helicity.mean, BETA * helicity.mcse), (0.72536, 0.00007)),
    ] {
        let z = (found - published) / error.hypot(its_error);
        println!(
            "{name} = {found:.5} ± {error:.5}; published {published} ± {its_error}: {z:+.1} error bars away"
        );
        agrees &= z.abs() <= 4.0;
    }
    if agrees { Ok(()) } else { Err("the run did not converge, or is further off than it should be".into()) }
}

//! Posteriors of Stan programs whose answers are known.

use crate::stan_language::{program, with_data};
use crate::{GPU, assert_estimate, both_devices, converged, fixed, seeded};
use metrogpu::{Device, DeviceKind, Error, Settings, Stan, StanSpec, check, sample};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg32;
use serde_json::json;

fn normals(count: usize) -> Vec<f64> {
    Pcg32::seed_from_u64(1).sample_iter(StandardNormal).take(count).collect()
}

#[test]
fn conjugate_models_match_their_posteriors() {
    let model = with_data(
        "data { array[6] int n; }
         parameters { real<lower=0, upper=1> p; real<lower=0> rate; simplex[3] shares; cholesky_factor_corr[3] L; }
         model {
           p ~ beta(2, 3); n ~ binomial(10, p);
           rate ~ gamma(2, 0.5); n ~ poisson(rate);
           shares ~ dirichlet([1, 2, 0.5]'); n ~ categorical(shares);
           L ~ lkj_corr_cholesky(2);
         }
         generated quantities { real r2 = square(tcrossprod(L)[3, 2]); int next = poisson_rng(rate); }",
        json!({"n": [1, 3, 3, 2, 3, 1]}),
    );
    for device in both_devices() {
        let run = converged(&model, &seeded(1), &device);
        for (name, mean) in [
            ("p", 15.0 / 65.0),
            ("rate", 15.0 / 6.5),
            ("next", 15.0 / 6.5),
            ("shares[3]", 3.5 / 9.5),
            ("r2", 1.0 / 6.0),
        ] {
            assert_estimate(&run, name, mean, 0.01);
        }
        let rate = run.results[0].estimates["rate"];
        assert!(
            (rate.sd.unwrap() * 6.5 / 15f64.sqrt() - 1.0).abs() < 0.02
                && (rate.q50.unwrap() - 2.2566).abs() < 0.03,
            "{rate:?}"
        );
    }
    assert!(check(&model, &seeded(1), &GPU).unwrap().passed);
}

#[test]
fn a_million_rows_are_right_on_the_gpu_near_0_and_near_100_000() {
    const ROWS: usize = 1_000_000;
    for centre in [0.0, 1e5] {
        let noise = normals(ROWS);
        let model = with_data(
            "data { int N; vector[N] y; } parameters { real mu; real<lower=0> v; } model { y ~ normal(mu, sqrt(v)); target += -log(v); }",
            json!({"N": ROWS, "y": noise.iter().map(|z| centre + z).collect::<Vec<_>>()}),
        );
        let (run, mean) = (converged(&model, &seeded(1), &GPU), noise.iter().sum::<f64>() / ROWS as f64);
        assert_estimate(&run, "mu", centre + mean, 1e-5);
        assert_estimate(
            &run,
            "v",
            noise.iter().map(|z| (z - mean).powi(2)).sum::<f64>() / (ROWS - 3) as f64,
            1e-5,
        );
    }
}

/// No term can be merged with another, so the shader must loop over them all.
#[test]
fn a_long_likelihood_is_split_over_invocations() {
    let (noise, rows) = (normals(70_001), 70_001);
    let groups: Vec<usize> = (0..rows).map(|row| 1 + row % 2).collect();
    let model = with_data(
        "data { int N; vector[N] y; array[N] int group; } parameters { vector[2] mu; } model { y ~ logistic(mu[group], 1); }",
        json!({"N": rows, "y": noise.iter().map(|z| 1e5 + z).collect::<Vec<_>>(), "group": groups}),
    );
    let grid: Vec<f64> = (-60..=60).map(|step| f64::from(step) / 1000.0).collect();
    let log_density =
        |mu: &f64| noise.iter().step_by(2).map(|z| -2.0 * ((z - mu) / 2.0).cosh().ln()).sum::<f64>();
    let weights: Vec<f64> = grid.iter().map(|mu| (log_density(mu) - log_density(&0.0)).exp()).collect();
    let mean =
        grid.iter().zip(&weights).map(|(mu, weight)| mu * weight).sum::<f64>() / weights.iter().sum::<f64>();
    assert_estimate(&sample(&model, &fixed(35, 10, 40, 1), &GPU).unwrap(), "mu[1]", 1e5 + mean, 4e-4);
}

#[test]
fn the_shader_s_special_functions_agree_with_f64() {
    // Each term is scaled up, so that the comparison with f64 at the start would refuse an error of 10⁻³.
    let model = program(
        "parameters { real<lower=0.5, upper=6> a; real<lower=-3, upper=3> x; }
         model {
           real cycle = lgamma(a + 1) - lgamma(a) - log(a) + square(sin(9 * x)) + square(cos(9 * x)) + atan(a) + atan(inv(a));
           real tails = gamma_p(a, x + 3) + gamma_q(a, x + 3) + inc_beta(a, 2, inv(a + 1)) + inc_beta(2, a, 1 - inv(a + 1));
           real known = gamma_p(1, a) + exp(-a) + inc_beta(a, 1, 0.3) - pow(0.3, a) + Phi(x) - gamma_p(0.5, x * x / 2) * (x < 0 ? -0.5 : 0.5);
           target += 50 * (cycle + tails + known + expm1(log1p(x / 4)) - x / 4 + pow(x, floor(a / 10) + 3) - x ^ 3);
         }",
    );
    assert_estimate(
        &converged(&model, &Settings { ess: Some(2000.0), chains: Some(32), ..seeded(1) }, &GPU),
        "a",
        3.25,
        0.05,
    );
}

#[test]
fn what_f32_cannot_hold_is_refused_by_the_gpu_and_runs_on_the_cpu() {
    let model = program(
        "parameters { real x; } model { x ~ std_normal(); target += 1e7 * (square(sin(x)) + square(cos(x))); }",
    );
    assert!(
        matches!(sample(&model, &seeded(1), &GPU), Err(Error::Unsupported(cause)) if cause.contains("f32"))
    );
    let run = converged(&model, &seeded(1), &Device::cpu());
    assert_eq!(run.device.kind, DeviceKind::Cpu);
}

#[test]
fn far_modes_get_their_weights() {
    for (seed, (light, heavy)) in [(-10, 10), (0, 30)].into_iter().cycle().take(8).enumerate() {
        let model = program(&format!(
            "parameters {{ real x; }} model {{ target += log_mix(0.2, normal_lpdf(x | {light}, 1), normal_lpdf(x | {heavy}, 1)); }}
             generated quantities {{ int is_heavy = 2 * x > {light} + {heavy}; }}"
        ));
        assert_estimate(
            &converged(&model, &seeded(seed as u64), &both_devices()[usize::from(seed < 2)]),
            "is_heavy",
            0.8,
            0.003,
        );
    }
}

#[test]
fn neal_s_funnel_is_right_or_says_that_it_has_not_converged() {
    let model =
        program("parameters { real v; vector[9] x; } model { v ~ normal(0, 3); x ~ normal(0, exp(v / 2)); }");
    for run in (1..=20)
        .map(|seed| sample(&model, &seeded(seed), &Device::cpu()).unwrap())
        .filter(|run| run.converged)
    {
        assert_estimate(&run, "v", 0.0, 0.02);
    }
}

#[test]
fn posteriors_are_found_far_away_at_any_scale_and_within_their_support() {
    let model = program(
        "parameters { real far; real<lower=0> tiny; real positive; real cut; }
         model {
           far ~ normal(1e9, 0.01); tiny ~ lognormal(-30, 0.1); positive ~ exponential(1);
           cut ~ normal(0, 1); if (cut > 0) reject(\"positive\");
         }",
    );
    for device in both_devices() {
        let run = converged(&model, &seeded(1), &device);
        assert_estimate(&run, "far", 1e9, 1e-4);
        assert_estimate(&run, "tiny", (-29.995f64).exp(), 1e-16);
        assert_estimate(&run, "positive", 1.0, 0.01);
        assert_estimate(&run, "cut", -(2.0 / std::f64::consts::PI).sqrt(), 0.01);
    }
}

#[test]
fn an_improper_posterior_or_no_valid_start_names_the_variable() {
    let narrow = "parameters { real a; real b; } model { a ~ std_normal(); b ~ uniform(5000, 5001); }";
    for (text, cause) in [
        ("parameters { real a; real b; } model { a ~ std_normal(); }", "improper: nothing holds `b`"),
        (
            "parameters { real c; vector[2] b; } model { c ~ std_normal(); 1 ~ normal(sum(b), 1); }",
            "improper: nothing holds `b[",
        ),
        (
            "parameters { real a; real<lower=0> s; } model { a ~ std_normal(); target += -log(s); }",
            "improper: nothing holds `s`",
        ),
        (
            "parameters { real a; real<lower=0> s; } model { a ~ std_normal(); }",
            "improper: nothing holds `s`",
        ),
        (
            "parameters { real b; } model { {0, 1} ~ bernoulli_logit(b * [-1, 1]); }",
            "improper: nothing holds `b`",
        ),
        (
            "parameters { real a; real s; } model { a ~ normal(0, -1 - s * s); }",
            "must be positive. This depends on `s`",
        ),
        (narrow, "This depends on `b`"),
    ] {
        let error = sample(&program(text), &seeded(1), &Device::cpu()).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
    let started =
        Stan::new(&StanSpec { program: narrow.into(), data: None, init: Some(r#"{"b": 5000.3}"#.into()) })
            .unwrap();
    assert_estimate(&converged(&started, &seeded(1), &Device::cpu()), "b", 5000.5, 0.002);
}

/// With data this precise, the tails of τ are thin, curved ridges. A run that misses them is about an error bar too low.
#[test]
fn a_hierarchical_scale_is_unbiased_over_many_seeds() {
    const SEEDS: u64 = 32;
    let y: Vec<f64> = (1..=12).map(|group| 0.55 * f64::from(group * group).sin()).collect();
    let model = with_data(
        "data { vector[12] y; } parameters { real mu; real<lower=0> tau; vector[12] z; }
         model { tau ~ exponential(1); z ~ std_normal(); y ~ normal(mu + tau * z, 0.22); }",
        json!({"y": y}),
    );
    let mean = y.iter().sum::<f64>() / 12.0;
    let scatter: f64 = y.iter().map(|y| (y - mean).powi(2)).sum();
    let moment = |power: i32| -> f64 {
        let term = |tau: f64| {
            let variance = tau * tau + 0.22 * 0.22;
            tau.powi(power) * (-tau - 5.5 * variance.ln() - scatter / (2.0 * variance)).exp()
        };
        (0..20_000).map(|cell| term((f64::from(cell) + 0.5) / 1000.0)).sum()
    };
    let exact = moment(1) / moment(0);
    let score = |seed| {
        let tau = converged(&model, &seeded(seed), &Device::cpu()).results[0].estimates["tau"];
        (tau.mean - exact) / tau.mcse
    };
    let combined = (0..SEEDS).map(score).sum::<f64>() / (SEEDS as f64).sqrt();
    assert!(combined.abs() < 3.5, "{combined}");
}

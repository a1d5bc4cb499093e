//! What Stan programs mean, and what is refused.

use approx::assert_relative_eq;
use metrogpu::{Stan, StanSpec};
use nalgebra::DMatrix;
use serde_json::{Value, json};

fn compiled(text: &str, data: Option<Value>) -> metrogpu::Result<Stan> {
    Stan::new(&StanSpec { program: text.into(), data: data.map(|data| data.to_string()), init: None })
}

pub fn program(text: &str) -> Stan {
    compiled(text, None).unwrap()
}

pub fn with_data(text: &str, data: Value) -> Stan {
    compiled(text, Some(data)).unwrap()
}

const FUNCTIONS: &str = "functions {
    real half(real x) { return x / 2; }
    int half(int x) { return x / 2; }
    real first_above(vector values, real least) { for (value in values) if (value > least) return value; return -1; }
    real shifted_lpdf(real y, real by) { return normal_lupdf(y | by, 1); }
    void favour_lp(real x) { target += x; }
}";

/// Each runs with x = 2 as a constant, and again as a parameter.
#[test]
fn expressions_and_statements_mean_what_they_mean_in_stan() {
    for (code, expected) in [
        ("r = -x ^ 2 + 2 ^ 3 ^ x * 2 ^ -1 - 7 % 4 * 2;", 246.0),
        ("r = 7 / 2 + -7 / 2 * 10 + -7 % 3 * 100 + 7 / x + 7 * 3 %/% 2;", -116.5),
        ("r = half(5) + half(x + 3) + (1 ? 1 : 2.0) / 2 + max(1, 2) / 4 + sum({1, 2}) / 2;", 6.0),
        ("r = (x > 1) + (x >= 3 || x != 2) * 10 + (!x) * 100 + (x == 2 && x <= 2) * 1000;", 1001.0),
        ("int k = x > 1 ? -7 : 3; r = k / 2 + k % 2 * 10;", -13.0),
        (
            "matrix[2, 3] m = [[1, x, 3], [4, 5, 6]]; r = m[1] * m'[:, 2] + (m * m')[2, 1] + m[2, {3, 1}][2] + to_vector(m)[3];",
            70.0,
        ),
        (
            "vector[4] v = [1, x, 3, 4]'; v[2:] = v[:3]; v[{1, 4}] *= 10; r = v' * [1, 1, 1, 1]' + size(v[3:2]);",
            43.0,
        ),
        (
            "array[2] vector[2] a = {[1, x]', [3, 4]'}; a[2][1] += 1; a[:, 2] = {7, 8}; r = sum(a[1] .* a[2]) + dims(a)[2];",
            62.0,
        ),
        ("r = 0; for (i in 1:9) { if (i == x) continue; if (i > 2 * x) break; r += i; }", 8.0),
        (
            "r = 0; if (x < 0) r = 1; else if (x < 3) { int n = 0; while (n < 3) n += 1; r = n; } else r = 2;",
            3.0,
        ),
        ("r = first_above([1, 3, 5]', x) + 10 * first_above([1]', x);", -7.0),
        ("array[3] real a = {4, 5, 6}; int k = 1 + (x > 1); a[k] = 9; r = a[k + 1] * 10 + a[2];", 69.0),
        ("r = x > 5 ? normal_lpdf(0 | 0, -x) : sum(append_row(softmax([x, x]'), x) ./ 2);", 1.5),
        (
            "r = quad_form(diag_pre_multiply([x, 3], rep_matrix(1, 2, 2)), [1, 2]') + mean({1, 2}) + tail(cumulative_sum([1, x]), 1)[1];",
            28.5,
        ),
    ] {
        for x in ["2.0", "u"] {
            let text = format!(
                "{FUNCTIONS} parameters {{ real u; }} generated quantities {{ real r; {{ real x = {x}; {code} }} }}"
            );
            assert_relative_eq!(
                program(&text).evaluate(&[2.0], 0).unwrap()["r"],
                expected,
                max_relative = 1e-9
            );
        }
    }
}

#[test]
fn the_log_density_has_the_terms_that_stan_s_has() {
    let half_log_tau = std::f64::consts::TAU.ln() / 2.0;
    for (code, expected) in [
        ("u ~ normal(1, 4);", -1.0 / 32.0),
        ("{1, 3} ~ normal(0, u);", -1.25 - 2.0 * 2f64.ln()),
        ("target += normal_lpdf(u | 0, 1) + normal_lupdf(u | 0, 1);", -4.0 - half_log_tau),
        ("u ~ shifted(1); target += shifted_lpdf(u | 1);", -1.0 - half_log_tau),
        ("favour_lp(u); target += [u, 1];", 5.0),
        ("{3, 4} ~ exponential(u) T[1, ];", 2.0 * 2f64.ln() - 10.0),
        ("0.5 ~ exponential(u) T[0, 1];", 2f64.ln() - 1.0 - (-(-2f64).exp()).ln_1p()),
        ("u ~ normal(0, 1) T[, 1];", f64::NEG_INFINITY),
        ("if (u > 1) reject(\"no\");", f64::NEG_INFINITY),
        ("if (u > 3) 1 ~ normal(0, -u); else target += 1;", 1.0),
        ("for (i in 1:500) (i % 7) ~ normal(u * (i % 3), u);", {
            (1..=500).map(|i| -(f64::from(i % 7) - 2.0 * f64::from(i % 3)).powi(2) / 8.0 - 2f64.ln()).sum()
        }),
    ] {
        let text = format!("{FUNCTIONS} parameters {{ real u; }} model {{ {code} }}");
        assert_relative_eq!(
            program(&text).evaluate(&[2.0], 0).unwrap()["lp__"],
            expected,
            max_relative = 1e-9
        );
    }
}

#[test]
fn each_constraint_adds_the_log_of_its_jacobian() {
    for (declarations, free) in [
        ("real<lower=2> a; real<upper=a> b; vector<lower=b, upper=a + 1>[2] c;", "a b c[1] c[2]"),
        (
            "real<lower=0> s; vector<offset=[1, 2]', multiplier=s>[2] a; real<lower=negative_infinity(), upper=1> b;",
            "s a[1] a[2] b",
        ),
        ("array[2] ordered[2] a; positive_ordered[2] b;", "a[1,1] a[1,2] a[2,1] a[2,2] b[1] b[2]"),
        ("simplex[4] a;", "a[1] a[2] a[3]"),
        ("cholesky_factor_corr[4] a;", "a[2,1] a[3,1] a[3,2] a[4,1] a[4,2] a[4,3]"),
    ] {
        let (model, free): (_, Vec<&str>) =
            (program(&format!("parameters {{ {declarations} }}")), free.split(' ').collect());
        let at = |moved: usize, by: f64| {
            let point: Vec<f64> = (0..free.len())
                .map(|index| (3.0 * index as f64 + 1.0).sin() + f64::from(index == moved) * by)
                .collect();
            model.evaluate(&point, 0).unwrap()
        };
        let slopes = DMatrix::from_fn(free.len(), free.len(), |row, column| {
            (at(column, 1e-4)[free[row]] - at(column, -1e-4)[free[row]]) / 2e-4
        });
        assert_relative_eq!(at(0, 0.0)["lp__"], slopes.determinant().abs().ln(), epsilon = 1e-5);
    }
}

#[test]
fn all_that_is_not_supported_is_refused_in_one_message() {
    let text = "functions { real f(real x) { return g(x); }\nreal g(real x) { return f(x); } }
        parameters { cov_matrix[2] S;\ncomplex z; tuple(real, int) t; }
        model { if (0) S ~ wishart(3, S);\nprint(z); target += integrate_1d(1); }";
    let error = compiled(text, None).err().unwrap().to_string();
    for cause in [
        "line 2: the recursion of `g`",
        "line 3: a parameter of type `cov_matrix`",
        "line 4: a parameter of type `complex`",
        "line 4: a parameter of type `tuple`",
        "line 5: the distribution `wishart`",
        "line 6: `print`",
        "line 6: the function `integrate_1d` is not supported\n    print(z);",
    ] {
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn faulty_programs_and_data_are_refused_with_their_cause() {
    let nested = |open: &str, close: &str| {
        format!("model {{ target += {}1{}; }}", open.repeat(50_000), close.repeat(50_000))
    };
    for (text, cause) in [
        ("parameters { real x\n real y; }", "line 1: expected `;`"),
        ("model { y ~ normal(0, 1); }", "`y` is not declared"),
        ("parameters { vector[2] x; } model { x ~ normal([1, 2, 3], 1); }", "sizes differ"),
        ("parameters { vector[2] x; } model { target += x[3]; }", "the index 3 is outside 1 to 2"),
        ("parameters { vector[2] x; } model { target += x * x; }", "cannot be multiplied"),
        ("parameters { real x; } model { x = 1; }", "cannot be assigned"),
        ("parameters { int k; }", "which a parameter cannot be"),
        ("parameters { real x; } model { int k = x; }", "a real cannot be assigned"),
        ("parameters { real x; } model { while (x > 0) {} }", "`while` loop whose end depends"),
        (
            "parameters { real x; } model { x ~ normal(normal_rng(0, 1), 1); }",
            "belongs in generated quantities",
        ),
        (
            "parameters { real x; } model { 2 ~ bernoulli_logit(x); }",
            "bernoulli_logit_lpmf: the outcome is out of range",
        ),
        (
            "parameters { real x; } model { 1.5 ~ poisson(x); }",
            "not supported for the arguments (real, real)",
        ),
        ("parameters { vector[2000000000] x; }", "past the limit"),
        ("parameters { matrix[100, 100] x; }", "past the limit of 200"),
        ("model { for (i in 1:2000000000) {} }", "past the limit"),
        ("data { real z; }", "the data have no variable `z`"),
        ("data { int<upper=1> n; }", "`n` is 2, but must be at most 1"),
        ("data { array[2] int v; }", "`v[2]` is 0.5, but must be an int"),
        ("data { vector[3] v; }", "declared as vector[3], but has the sizes [2]"),
        ("data { simplex[2] v; }", "`v`: a simplex must sum to 1"),
        ("data { matrix[2, 2] ragged; }", "not all of one size"),
        (&nested("(", ")"), "past the limit"),
        (&nested("-", ""), "past the limit"),
        (&nested("1 ? 1 : ", ""), "past the limit"),
    ] {
        let error = compiled(text, Some(json!({"n": 2, "v": [1, 0.5], "ragged": [[1, 2], [3]]})))
            .err()
            .expect(text)
            .to_string();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn data_are_read_as_stan_and_its_interfaces_write_them() {
    let model = with_data(
        "data { int n; vector[1] one; vector[0] none; array[2] row_vector[2] m; real top; real old[2]; }
         generated quantities { real r = n + one[1] + 10 * m[1, 2] + is_inf(top) + old[2]; }",
        json!({"n": [2.0], "one": 3, "m": [[1, 2], [3, 4]], "top": "Inf", "old": [false, true], "unused": {"a": null}}),
    );
    assert_eq!(model.evaluate(&[], 0).unwrap()["r"], 27.0);
}

"""Stan's distributions and functions against SciPy's, both as constants and as functions of a parameter."""

import json
import os
import subprocess
from pathlib import Path

import arviz
import numpy as np
import pytest
import xarray
from scipy import special, stats

BINARY = Path(os.environ["METROGPU"]).resolve()
EXAMPLES = Path(__file__).parents[2] / "examples"
REAL = [-1e5, -55.0, -9.0, -0.3, 0.5, 2.0, 14.0, 61.0, 1e5]
POSITIVE = [1e-12, 0.02, 0.9, 3.0, 40.0, 150.0]
UNIT = [1e-12, 0.1, 0.5, 0.93, 1 - 2.0**-30]

CONTINUOUS = [
    ("std_normal", [], stats.norm(), REAL),
    ("normal", [1.0, 1.5], stats.norm(1, 1.5), REAL),
    ("student_t", [3.5, 1.0, 1.5], stats.t(3.5, 1, 1.5), REAL),
    ("student_t", [400.0, 0.0, 1.0], stats.t(400), REAL[1:-1]),
    ("cauchy", [1.0, 1.5], stats.cauchy(1, 1.5), REAL),
    ("double_exponential", [1.0, 1.5], stats.laplace(1, 1.5), REAL[1:-1]),
    ("logistic", [1.0, 1.5], stats.logistic(1, 1.5), REAL),
    ("lognormal", [0.3, 0.7], stats.lognorm(0.7, scale=np.exp(0.3)), POSITIVE),
    ("exponential", [2.5], stats.expon(scale=0.4), POSITIVE),
    ("gamma", [0.3, 2.5], stats.gamma(0.3, scale=0.4), POSITIVE),
    ("gamma", [90.0, 2.5], stats.gamma(90, scale=0.4), POSITIVE[1:]),
    ("chi_square", [3.0], stats.chi2(3), POSITIVE),
    ("inv_gamma", [3.5, 2.0], stats.invgamma(3.5, scale=2), POSITIVE[1:]),
    ("weibull", [1.3, 2.0], stats.weibull_min(1.3, scale=2), POSITIVE),
    ("beta", [0.6, 7.0], stats.beta(0.6, 7), UNIT),
    ("uniform", [-1.0, 3.0], stats.uniform(-1, 4), UNIT),
]
DISCRETE = [
    ("bernoulli", [0.3], stats.bernoulli(0.3), [0, 1]),
    ("bernoulli_logit", [-1.0], stats.bernoulli(special.expit(-1)), [0, 1]),
    ("binomial", [50, 0.3], stats.binom(50, 0.3), [0, 11, 50]),
    ("binomial_logit", [50, 2.0], stats.binom(50, special.expit(2)), [0, 11, 50]),
    ("poisson", [4.5], stats.poisson(4.5), [0, 3, 5000]),
    ("poisson_log", [4.5], stats.poisson(np.exp(4.5)), [0, 80, 5000]),
    ("neg_binomial_2", [6.0, 2.5], stats.nbinom(2.5, 2.5 / 8.5), [0, 3, 5000]),
    ("neg_binomial_2_log", [1.0, 2e4], stats.nbinom(2e4, 2e4 / (2e4 + np.e)), [0, 3, 500]),
]


def stan(tmp_path, program, *options):
    (tmp_path / "model.stan").write_text(program)
    command = [BINARY, "sample", "stan", tmp_path / "model.stan", "--json", "--seed", "1", *options]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode in (0, 3), finished.stderr
    return json.loads(finished.stdout)["results"][0]["estimates"]


def generated(tmp_path, zero, expressions, *options):
    """`k` in an expression is 0: a constant, or a multiple of a parameter that is too small to matter."""
    lines = "".join(f"real v{index} = {text};\n" for index, text in enumerate(expressions))
    program = f"parameters {{ real u; }} model {{ u ~ std_normal(); }} generated quantities {{ real k = {zero}; {lines} }}"
    return list(stan(tmp_path, program, *options).values())[3:]


def written(value):
    return str(value) if isinstance(value, int) else f"({value!r} + k)"


def densities():
    for name, parameters, frozen, points in CONTINUOUS:
        for suffix, exact in [
            ("lpdf", frozen.logpdf),
            ("lcdf", frozen.logcdf),
            ("lccdf", frozen.logsf),
        ]:
            for y in points:
                yield (
                    f"{name}_{suffix}({written(y)} | {', '.join(map(written, parameters))})",
                    exact(y),
                )
    for name, parameters, frozen, points in DISCRETE:
        for n in points:
            yield f"{name}_lpmf({n} | {', '.join(map(written, parameters))})", frozen.logpmf(n)
    yield "bernoulli_logit_lpmf(1 | -800 + k) + bernoulli_logit_lpmf(0 | 30 + k)", -830
    yield "neg_binomial_2_lpmf(3 | 4, 1e15 + k)", stats.poisson(4).logpmf(3)
    yield (
        "dirichlet_lpdf([0.2, 0.7, 0.1]' + k | [0.5, 3, 1]' + k)",
        stats.dirichlet([0.5, 3, 1]).logpdf([0.2, 0.7, 0.1]),
    )
    yield "categorical_lpmf({2, 3} | [0.2, 0.7, 0.1]' + k)", np.log(0.07)
    yield "categorical_logit_lpmf(1 | [-900, 1, 2]' + k)", special.log_softmax([-900, 1, 2])[0]
    normal, covariance = (
        stats.multivariate_normal([1, 0], [[4, -1], [-1, 2]]),
        "[[4, -1], [-1, 2]] + k",
    )
    yield (
        f"multi_normal_lpdf({{[30, 1]', [0, 2]'}} | [1, 0]' + k, {covariance})",
        normal.logpdf([[30, 1], [0, 2]]).sum(),
    )
    yield (
        f"multi_normal_cholesky_lpdf([3, 1] | [1, 0], cholesky_decompose({covariance}))",
        normal.logpdf([3, 1]),
    )
    yield (
        "lkj_corr_cholesky_lpdf([[1, 0], [0.6, 0.8]] | 2.5 + k)",
        stats.beta(2.5, 2.5, -1, 2).logpdf(0.6),
    )
    # The volume of the 3×3 correlation matrices is π²/2.
    yield "lkj_corr_cholesky_lpdf(identity_matrix(3) | 1 + k)", -np.log(np.pi**2 / 2)
    glm, eta = "[[1, 2], [3, -1]], 0.5 + k, [0.2, -0.4]'", np.array([-0.1, 1.5])
    yield f"normal_id_glm_lpdf([1, 2]' | {glm}, 2)", stats.norm(eta, 2).logpdf([1, 2]).sum()
    yield (
        f"bernoulli_logit_glm_lpmf({{1, 0}} | {glm})",
        stats.bernoulli(special.expit(eta)).logpmf([1, 0]).sum(),
    )
    yield f"poisson_log_glm_lpmf({{1, 7}} | {glm})", stats.poisson(np.exp(eta)).logpmf([1, 7]).sum()
    yield (
        f"binomial_logit_glm_lpmf({{1, 7}} | 9, {glm})",
        stats.binom(9, special.expit(eta)).logpmf([1, 7]).sum(),
    )
    yield (
        f"neg_binomial_2_log_glm_lpmf({{1, 7}} | {glm}, 3)",
        stats.nbinom(3, 3 / (3 + np.exp(eta))).logpmf([1, 7]).sum(),
    )
    yield (
        "categorical_logit_glm_lpmf({2} | [[1, 2]], [0, k]', [[1, 0], [0, 1]])",
        special.log_softmax([1, 2])[1],
    )


def functions():
    everywhere = {
        **{
            name: getattr(np, name)
            for name in ["exp", "expm1", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
        },
        **{
            name: getattr(np, name)
            for name in ["floor", "ceil", "trunc", "cbrt", "exp2", "square", "abs"]
        },
        "atan": np.arctan,
        "asinh": np.arcsinh,
        "erf": special.erf,
        "erfc": special.erfc,
        "Phi": special.ndtr,
        "inv_logit": special.expit,
        "log_inv_logit": special.log_expit,
        "lgamma": special.gammaln,
        "tgamma": special.gamma,
        "log1p_exp": lambda x: np.logaddexp(0, x),
    }
    within_one = {
        **{name: getattr(np, name) for name in ["log", "log2", "log10", "log1p", "sqrt"]},
        "asin": np.arcsin,
        "acos": np.arccos,
        "atanh": np.arctanh,
        "logit": special.logit,
        "inv_Phi": special.ndtri,
    }
    for table, points in [(everywhere, [-20.5, -1.25, -1e-7, 0.3, 17.75]), (within_one, UNIT)]:
        yield from (
            (f"{name}({written(x)})", exact(x)) for name, exact in table.items() for x in points
        )
    yield from [
        ("atan2(1 + k, -2)", np.arctan2(1, -2)),
        ("pow(-2 + k, 3 + k)", -8),
        ("round(-2.5 + k)", -3),
    ]
    yield from [
        ("log_sum_exp([900, 901, 899] + k)", special.logsumexp([900, 901, 899])),
        ("choose(30, 12)", 86493225),
    ]
    yield "log_mix(0.25 + k, -1000, -1001)", special.logsumexp([-1000, -1001], b=[0.25, 0.75])
    yield "sum(inverse_spd([[4, -1], [-1, 2]] + k)) + sd({1.0, 2, 6} )", 8 / 7 + np.sqrt(7)


@pytest.mark.parametrize("zero", ["0", "1e-200 * u"])
@pytest.mark.parametrize("cases", [densities, functions])
def test_values_are_scipy_s(tmp_path, cases, zero):
    expressions, expected = zip(*cases(), strict=True)
    found = generated(tmp_path, zero, expressions, "--chains", "8", "--warmup", "8", "--draws", "1")
    tolerance = 1e-12 if cases is densities else 0
    wrong = [
        (text, estimate["mean"], exact)
        for text, estimate, exact in zip(expressions, found, expected, strict=True)
        if estimate["mean"] != pytest.approx(exact, rel=2e-9, abs=tolerance)
    ]
    assert not wrong


def test_random_numbers_have_their_distributions(tmp_path):
    cases = [
        (f"{name}_rng({', '.join(map(str, given))})", frozen)
        for name, given, frozen, _ in CONTINUOUS + DISCRETE
    ]
    cases = [case for case in cases if "binomial_logit" not in case[0]] + [
        ("dirichlet_rng([0.01, 3, 1]')[2]", stats.beta(3, 1.01)),
        ("multi_normal_rng([1, 2]', [[4, -1], [-1, 2]])[2]", stats.norm(2, np.sqrt(2))),
        ("tcrossprod(lkj_corr_cholesky_rng(4, 2))[4, 3]", stats.beta(3, 3, -1, 2)),
        ("categorical_logit_rng(log([0.25, 0.5, 0.25]'))", stats.binom(2, 0.5, loc=1)),
    ]
    below = [
        (text, frozen, frozen.ppf(share)) for text, frozen in cases for share in (0.02, 0.4, 0.9)
    ]
    found = generated(
        tmp_path, "0", [f"{text} <= {edge}" for text, _, edge in below], "--draws", "400"
    )
    for (text, frozen, edge), estimate in zip(below, found, strict=True):
        # Of 80 such tests, one fails in 2,000 runs.
        assert abs(estimate["mean"] - frozen.cdf(edge)) <= 4.6 * estimate["mcse"] < 0.01, text


def test_arviz_trusts_a_default_run(tmp_path):
    program = (
        EXAMPLES / "eight-schools.stan"
    ).read_text() + "generated quantities { matrix[2, 1] m = [[mu], [tau]]; }"
    estimates = stan(
        tmp_path, program, "--data", EXAMPLES / "eight-schools.json", "--out", tmp_path / "run.zarr"
    )
    posterior = xarray.open_zarr(tmp_path / "run.zarr", group="posterior").load()
    assert posterior["m"].shape == (64, posterior.sizes["draw"], 2, 1)
    assert all(
        rhat.max() < 1.01 for rhat in arviz.rhat(arviz.InferenceData(posterior=posterior)).values()
    )
    for share in (5, 50, 95):
        assert estimates["tau"][f"q{share}"] == pytest.approx(
            np.quantile(posterior["tau"].values, share / 100), rel=0.05
        )

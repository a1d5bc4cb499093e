//! The operations that everything else is made of, and their values in f64. Twin of `stan.wgsl`.

use std::f64::consts::{PI, SQRT_2};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Op {
    Square,
    Recip,
    Sqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Abs,
    Floor,
    Sin,
    Cos,
    Atan,
    Lgamma,
    LogErfc,
    InvPhi,
    /// 0 if its operand is true, and otherwise −∞.
    Guard,
    Mul,
    Max,
    Pow,
    Less,
    LessOrEqual,
    Equal,
    /// Logarithms of the regularised incomplete gamma functions of (a, x), and the beta function of (a, b, x).
    LogGammaP,
    LogGammaQ,
    LogBetaI,
    /// The second operand if the first is true, and otherwise the third.
    Select,
    /// Random numbers, from two operands. The third is a serial number, which keeps draws apart.
    Uniform,
    Normal,
    Gamma,
    Poisson,
    Binomial,
}

impl Op {
    /// Those that the library calls by name, and their operands.
    pub fn named(name: &str) -> Option<(Self, usize)> {
        let op = match name {
            "square" => Self::Square,
            "inv" => Self::Recip,
            "sqrt" => Self::Sqrt,
            "exp" => Self::Exp,
            "expm1" => Self::Expm1,
            "log" => Self::Log,
            "log1p" => Self::Log1p,
            "abs" | "fabs" => Self::Abs,
            "floor" => Self::Floor,
            "sin" => Self::Sin,
            "cos" => Self::Cos,
            "atan" => Self::Atan,
            "lgamma" => Self::Lgamma,
            "inv_Phi" | "std_normal_qf" => Self::InvPhi,
            "fmax" => Self::Max,
            "pow" => Self::Pow,
            "log_erfc__" => Self::LogErfc,
            "log_gamma_p__" => Self::LogGammaP,
            "log_gamma_q__" => Self::LogGammaQ,
            "log_inc_beta__" => Self::LogBetaI,
            "uniform__" => Self::Uniform,
            "normal__" => Self::Normal,
            "gamma__" => Self::Gamma,
            "poisson__" => Self::Poisson,
            "binomial__" => Self::Binomial,
            _ => return None,
        };
        Some((op, op.arity()))
    }

    pub fn arity(self) -> usize {
        match self {
            Self::LogBetaI | Self::Select => 3,
            _ if self as u8 >= Self::Mul as u8 => 2,
            _ => 1,
        }
    }

    pub fn is_random(self) -> bool {
        self as u8 >= Self::Uniform as u8
    }

    /// Roughly, in nanoseconds for 64 chains.
    pub fn cost(self) -> usize {
        match self {
            Self::Recip | Self::Sqrt | Self::Exp => 30,
            Self::Log | Self::Log1p | Self::Expm1 | Self::Sin | Self::Cos => 50,
            Self::Pow => 80,
            Self::Lgamma | Self::LogErfc => 150,
            Self::LogGammaP | Self::LogGammaQ | Self::LogBetaI => 20_000,
            Self::Atan | Self::InvPhi => 1500,
            _ if self.is_random() => 1500,
            _ => 6,
        }
    }

    /// NaN for a random number.
    pub fn value(self, [a, b, c]: [f64; 3]) -> f64 {
        match self {
            Self::Square => a * a,
            Self::Recip => a.recip(),
            Self::Sqrt => a.sqrt(),
            Self::Exp => a.exp(),
            Self::Expm1 => a.exp_m1(),
            Self::Log => a.ln(),
            Self::Log1p => a.ln_1p(),
            Self::Abs => a.abs(),
            Self::Floor => a.floor(),
            Self::Sin => a.sin(),
            Self::Cos => a.cos(),
            Self::Atan => a.atan(),
            Self::Lgamma => libm::lgamma(a),
            Self::LogErfc => log_erfc(a),
            Self::InvPhi if (0.0..=1.0).contains(&a) => -SQRT_2 * statrs::function::erf::erfc_inv(2.0 * a),
            Self::Guard if a != 0.0 => 0.0,
            Self::Guard => f64::NEG_INFINITY,
            Self::Mul => a * b,
            Self::Max => a.max(b),
            Self::Pow => a.powf(b),
            Self::Less => f64::from(a < b),
            Self::LessOrEqual => f64::from(a <= b),
            Self::Equal => f64::from(a == b),
            Self::LogGammaP => log_incomplete_gamma(a, b)[0],
            Self::LogGammaQ => log_incomplete_gamma(a, b)[1],
            Self::LogBetaI => log_incomplete_beta(a, b, c),
            Self::Select if a != 0.0 => b,
            Self::Select => c,
            _ => f64::NAN,
        }
    }
}

fn log_erfc(x: f64) -> f64 {
    if x < 0.5 {
        (-libm::erf(x)).ln_1p()
    } else if x < 25.0 {
        libm::erfc(x).ln()
    } else {
        let y = 0.5 / (x * x);
        -x * x - (x * PI.sqrt()).ln() + (-y * (1.0 - 3.0 * y * (1.0 - 5.0 * y * (1.0 - 7.0 * y)))).ln_1p()
    }
}

const MAX_TERMS: u32 = 100_000;

/// 1 / (b₀ + a₁ / (b₁ + ...)) by Lentz's method, given each (aₖ, bₖ). NaN if it does not settle.
fn continued_fraction(first: f64, term: impl Fn(f64) -> (f64, f64)) -> f64 {
    let nonzero = |value: f64| if value.abs() < 1e-300 { 1e-300 } else { value };
    let (mut value, mut above, mut below) = (nonzero(first), nonzero(first), 0.0);
    for (a, b) in (1..MAX_TERMS).map(|k| term(k.into())) {
        (above, below) = (nonzero(b + a / above), nonzero(b + a * below).recip());
        value *= above * below;
        if (above * below - 1.0).abs() < 1e-15 || value.is_nan() {
            return value.recip();
        }
    }
    f64::NAN
}

fn log_complement(log_probability: f64) -> f64 {
    if log_probability > -0.7 { (-log_probability.exp_m1()).ln() } else { (-log_probability.exp()).ln_1p() }
}

/// ln P and ln Q. Each side of the mean has a continued fraction for its own tail.
fn log_incomplete_gamma(a: f64, x: f64) -> [f64; 2] {
    let front = a * x.ln() - x - libm::lgamma(a);
    if x < a + 1.0 {
        let term = |k: f64| (if k % 2.0 == 1.0 { -(a + (k - 1.0) / 2.0) * x } else { k / 2.0 * x }, a + k);
        let lower = front + continued_fraction(a, term).ln();
        [lower, log_complement(lower)]
    } else if x == f64::INFINITY {
        [0.0, f64::NEG_INFINITY]
    } else {
        let upper = front + continued_fraction(x + 1.0 - a, |k| (k * (a - k), x + 1.0 - a + 2.0 * k)).ln();
        [log_complement(upper), upper]
    }
}

fn log_incomplete_beta(a: f64, b: f64, x: f64) -> f64 {
    let tail = |a: f64, b: f64, x: f64| {
        let term = |k: f64| {
            let m = (k / 2.0).floor();
            (
                x * if k % 2.0 == 1.0 { -(a + m) * (a + b + m) } else { m * (b - m) }
                    / ((a + k - 1.0) * (a + k)),
                1.0,
            )
        };
        let log_beta = libm::lgamma(a) + libm::lgamma(b) - libm::lgamma(a + b);
        a * x.ln() + b * (-x).ln_1p() - a.ln() - log_beta + continued_fraction(1.0, term).ln()
    };
    if x < (a + 1.0) / (a + b + 2.0) { tail(a, b, x) } else { log_complement(tail(b, a, 1.0 - x)) }
}

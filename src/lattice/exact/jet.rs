//! Complex numbers that carry their first two derivatives.

use nalgebra::{Complex, ComplexField};
use std::ops::{Add, Div, Mul, Sub};

pub type Number = Complex<f64>;

/// A function's value, first derivative and second derivative.
#[derive(Debug, Clone, Copy)]
pub struct Jet(pub Number, pub Number, pub Number);

impl Jet {
    pub fn constant(value: impl Into<Number>) -> Self {
        Self(value.into(), 0.0.into(), 0.0.into())
    }

    pub fn variable(value: Number) -> Self {
        Self(value, 1.0.into(), 0.0.into())
    }

    /// The chain rule, given an outer function and its two derivatives at this value.
    fn apply(self, value: Number, slope: Number, curvature: Number) -> Self {
        Self(value, slope * self.1, slope * self.2 + curvature * self.1 * self.1)
    }

    pub fn exp(self) -> Self {
        let value = self.0.exp();
        self.apply(value, value, value)
    }

    pub fn ln(self) -> Self {
        let inverse = self.0.inv();
        self.apply(self.0.ln(), inverse, -inverse * inverse)
    }

    pub fn sqrt(self) -> Self {
        let root = self.0.sqrt();
        self.apply(root, 0.5 / root, -0.25 / (root * self.0))
    }

    /// By squaring, which is also right at zero.
    pub fn pow(self, exponent: usize) -> Self {
        if exponent == 0 {
            return Self::constant(1.0);
        }
        let even = (self * self).pow(exponent / 2);
        if exponent % 2 == 1 { even * self } else { even }
    }

    pub fn magnitude(self) -> f64 {
        self.0.modulus()
    }
}

impl Add for Jet {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1, self.2 + other.2)
    }
}

impl Sub for Jet {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1, self.2 - other.2)
    }
}

impl Mul for Jet {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        Self(
            self.0 * other.0,
            self.1 * other.0 + self.0 * other.1,
            self.2 * other.0 + 2.0 * self.1 * other.1 + self.0 * other.2,
        )
    }
}

impl Mul<f64> for Jet {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        Self(self.0 * factor, self.1 * factor, self.2 * factor)
    }
}

impl Div for Jet {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        let value = self.0 / other.0;
        let slope = (self.1 - value * other.1) / other.0;
        Self(value, slope, (self.2 - 2.0 * slope * other.1 - value * other.2) / other.0)
    }
}

//! A mixture as the user gives it, in code or in a file, and its validation.

use super::{Component, Mixture};
use crate::error::require;
use crate::{Error, Result, input};
use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Deserializer};
use std::path::Path;

const MAX_FILE_MEBIBYTES: u64 = 64;
/// Squares and ratios of values within these bounds stay far inside f64.
const MAX_MAGNITUDE: f64 = 1e50;
const MIN_SD: f64 = 1e-50;
/// Covariances computed in f32 are symmetric only to rounding.
const ASYMMETRY_TOLERANCE: f64 = 1e-5;
/// A Cholesky pivot with less than this share of its variance is a zero that was rounded.
const SINGULAR_PIVOT: f64 = 1e-13;

/// A mixture's parameters, one entry per component. Give either `sds` or `covariances`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MixtureSpec {
    /// They need not sum to 1, and are equal if left out.
    pub weights: Option<Vec<f64>>,
    #[serde(deserialize_with = "vectors")]
    pub means: Vec<Vec<f64>>,
    /// One per coordinate, or one for all coordinates.
    #[serde(default, deserialize_with = "optional_vectors")]
    pub sds: Option<Vec<Vec<f64>>>,
    #[serde(default, deserialize_with = "optional_matrices")]
    pub covariances: Option<Vec<Vec<Vec<f64>>>>,
}

/// In a file, a bare number stands for a list of one.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number, or a list of the right depth, for each component")]
enum NumberOr<T> {
    Number(f64),
    List(Vec<T>),
}

fn lists<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
    wrap: fn(f64) -> T,
) -> std::result::Result<Vec<Vec<T>>, D::Error> {
    let expand = |entry| match entry {
        NumberOr::Number(number) => vec![wrap(number)],
        NumberOr::List(list) => list,
    };
    Ok(Vec::deserialize(input)?.into_iter().map(expand).collect())
}

type Rows = Vec<Vec<f64>>;

fn vectors<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<Rows, D::Error> {
    lists(input, |number| number)
}

fn optional_vectors<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<Option<Rows>, D::Error> {
    vectors(input).map(Some)
}

fn optional_matrices<'de, D: Deserializer<'de>>(
    input: D,
) -> std::result::Result<Option<Vec<Rows>>, D::Error> {
    lists(input, |number| vec![number]).map(Some)
}

impl MixtureSpec {
    /// Reads a TOML or JSON file.
    pub fn read(path: &Path) -> Result<Self> {
        let at_path = |cause: &dyn std::fmt::Display| {
            Error::Input(format!("{}: {}", path.display(), cause.to_string().trim_end()))
        };
        let text = input::text(path, MAX_FILE_MEBIBYTES)?;
        // No TOML document starts with a brace.
        if text.trim_start().starts_with('{')
            || path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"))
        {
            serde_json::from_str(&text).map_err(|error| {
                let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
                let near: String = line.chars().skip(error.column().saturating_sub(12)).take(24).collect();
                at_path(&format!("{error}, near `{}`", near.trim()))
            })
        } else {
            toml::from_str(&text).map_err(|error| at_path(&error))
        }
    }

    pub(super) fn components(&self) -> Result<Vec<Component>> {
        let count = self.means.len();
        require!(count > 0, "means is empty: a mixture needs at least one component");
        require!(
            count <= Mixture::MAX_COMPONENTS,
            "{count} components are past the limit of {}",
            Mixture::MAX_COMPONENTS
        );
        let dimensions = self.means[0].len();
        require!(dimensions > 0, "the mean of component 1 is empty");
        require!(
            dimensions <= Mixture::MAX_DIMENSIONS,
            "{dimensions} dimensions are past the limit of {}",
            Mixture::MAX_DIMENSIONS
        );

        let (spreads, factors) = match (&self.sds, &self.covariances) {
            (Some(sds), None) => ("sds", per_component(sds, |sds| diagonal_factor(sds, dimensions))?),
            (None, Some(covariances)) => {
                ("covariances", per_component(covariances, |rows| cholesky_factor(rows, dimensions))?)
            }
            _ => return Err(Error::Input("give either sds or covariances".into())),
        };
        let means = per_component(&self.means, |mean| mean_vector(mean, dimensions))?;
        let weights = normalised(self.weights.as_deref().unwrap_or(&vec![1.0; count]))?;
        for (name, length) in [("weights", weights.len()), (spreads, factors.len())] {
            require!(
                length == count,
                "the lists have unequal lengths: {name} has {length} and means has {count}"
            );
        }
        Ok(weights
            .into_iter()
            .zip(means)
            .zip(factors)
            .map(|((weight, mean), factor)| Component { weight, mean, factor })
            .collect())
    }
}

/// Converts each entry, and names the component in any error.
fn per_component<T, U>(entries: &[T], convert: impl Fn(&T) -> Result<U>) -> Result<Vec<U>> {
    let placed =
        |(index, entry)| convert(entry).map_err(|error| Error::Input(format!("component {index}: {error}")));
    (1..).zip(entries).map(placed).collect()
}

fn normalised(weights: &[f64]) -> Result<Vec<f64>> {
    per_component(weights, |&weight| {
        require!(
            weight.is_finite() && weight >= 0.0,
            "the weight is {weight}, but weights must be finite and not negative"
        );
        Ok(())
    })?;
    // Scaled by a power of two, so that the sum cannot overflow and nothing is rounded.
    let shrink = if weights.iter().any(|&weight| weight > 1e300) { 0.5f64.powi(64) } else { 1.0 };
    let total: f64 = weights.iter().map(|weight| weight * shrink).sum();
    require!(total > 0.0, "at least one of the weights must be positive");
    Ok(weights.iter().map(|weight| weight * shrink / total).collect())
}

fn mean_vector(mean: &[f64], dimensions: usize) -> Result<DVector<f64>> {
    require!(
        mean.len() == dimensions,
        "the mean has length {}, but the first of the means has length {dimensions}",
        mean.len()
    );
    for value in mean {
        require!(
            value.abs() <= MAX_MAGNITUDE,
            "the mean is {value:?}, but means must be finite and within ±{MAX_MAGNITUDE:e}"
        );
    }
    Ok(DVector::from_column_slice(mean))
}

fn diagonal_factor(sds: &[f64], dimensions: usize) -> Result<DMatrix<f64>> {
    require!(
        sds.len() == 1 || sds.len() == dimensions,
        "sds has length {}, but the means have length {dimensions}",
        sds.len()
    );
    for &sd in sds {
        require!(sd.is_finite() && sd > 0.0, "the sd is {sd}, but sds must be finite and positive");
        require!(
            (MIN_SD..=MAX_MAGNITUDE).contains(&sd),
            "the sd is {sd:e}, outside the limits of {MIN_SD:e} to {MAX_MAGNITUDE:e}"
        );
    }
    Ok(DMatrix::from_diagonal(&DVector::from_fn(dimensions, |coordinate, _| sds[coordinate % sds.len()])))
}

fn cholesky_factor(rows: &[Vec<f64>], dimensions: usize) -> Result<DMatrix<f64>> {
    let is_square = rows.len() == dimensions && rows.iter().all(|row| row.len() == dimensions);
    require!(is_square, "the covariance must be a {dimensions}×{dimensions} matrix, to match the means");
    let matrix = DMatrix::from_fn(dimensions, dimensions, |row, column| rows[row][column]);
    for value in &matrix {
        require!(value.is_finite(), "the covariance holds {value}, but must be finite");
    }
    let factor = ((&matrix + matrix.transpose()) / 2.0).cholesky().map(|cholesky| cholesky.unpack());
    let factor = factor
        .filter(|factor| (0..dimensions).all(|i| factor[(i, i)].powi(2) > SINGULAR_PIVOT * matrix[(i, i)]))
        .ok_or_else(|| Error::Input("the covariance is not positive definite".into()))?;
    let sds = diagonal_factor(matrix.diagonal().map(f64::sqrt).as_slice(), dimensions)?.diagonal();
    for (row, column) in (0..dimensions).flat_map(|row| (0..row).map(move |column| (row, column))) {
        let gap = (matrix[(row, column)] - matrix[(column, row)]).abs();
        require!(
            gap <= ASYMMETRY_TOLERANCE * sds[row] * sds[column],
            "the covariance is not symmetric at row {}, column {}",
            row + 1,
            column + 1
        );
    }
    Ok(factor)
}

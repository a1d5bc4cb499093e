//! Hotelling's T² test, which allows for any correlation between the things compared.

use nalgebra::DMatrix;
use statrs::distribution::{ContinuousCDF, FisherSnedecor};

/// The p-value that independent rows have mean zero in every column.
///
/// Directions in which no row differs from zero are left out. There is no answer if none is left,
/// or if there are no more rows than directions.
pub fn hotelling_p_value(rows: &DMatrix<f64>) -> Option<f64> {
    if rows.is_empty() {
        return None;
    }
    // The test equals the F-test of regressing a column of ones on the rows, which needs no
    // inverse of a covariance that may be singular.
    let count = rows.nrows() as f64;
    let gram = (rows.transpose() * rows).symmetric_eigen();
    let projections = rows.row_sum() * &gram.eigenvectors;
    let negligible = 1e-12 * gram.eigenvalues.max();
    let (mut explained, mut rank) = (0.0, 0.0);
    for (projection, &eigenvalue) in projections.iter().zip(&gram.eigenvalues) {
        if eigenvalue > negligible {
            explained += projection * projection / eigenvalue;
            rank += 1.0;
        }
    }
    let distribution = FisherSnedecor::new(rank, count - rank).ok()?;
    Some(distribution.sf(explained / (count - explained).max(1e-12) * (count - rank) / rank))
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::assert_relative_eq;

    #[test]
    fn one_column_gives_students_test_and_a_repeated_column_adds_nothing() {
        let column = [1.0, 2.0, 3.0, 6.0];
        for columns in [1, 2] {
            let rows = DMatrix::from_fn(4, columns, |row, _| column[row]);
            assert_relative_eq!(hotelling_p_value(&rows).unwrap(), 0.0691368692644, max_relative = 1e-9);
        }
        assert_eq!(hotelling_p_value(&DMatrix::zeros(4, 2)), None);
    }
}

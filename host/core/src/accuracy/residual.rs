//! Residuals on the host, and the componentwise backward error. `RowResidual` has the arithmetic and its sources.

use hotloop_device::refinement::{RowResidual, SolutionNorms};

use crate::matrix::{LinearMap, Scalar, norm_inf, norm_inf_of};

/// The precision of a residual's products. Its sums are always compensated.
#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    Working,
    Doubled,
}

/// `b - A x`, a row at a time.
pub fn rows_of_residual<T: Scalar>(
    a: &impl LinearMap<T>,
    x: &[T],
    b: &[T],
    precision: Precision,
) -> Vec<RowResidual<T>> {
    let start = |i: usize| RowResidual::new(b[i]);
    match precision {
        Precision::Working => a.fold_rows(start, |row, j, value| row.subtract(value, x[j], false)),
        Precision::Doubled => a.fold_rows(start, |row, j, value| row.subtract(value, x[j], true)),
    }
}

/// The largest `|b - A x|_i / (|A| |x| + |b|)_i`: by how much each entry of `A` and `b` would have to change, as a
/// share of itself, for `x` to be exact. Infinite if `x` is not finite.
///
/// A row whose terms are all round-off, `b` too, has the size of its entries times that of `x` added to its divisor.
pub fn componentwise_error<T: Scalar>(a: &impl LinearMap<T>, x: &[T], b: &[T]) -> f64 {
    let rows = rows_of_residual(a, x, b, Precision::Working);
    largest_row_error(&rows, &a.row_sums(), b, [norm_inf(x), norm_inf(b)])
}

/// [`componentwise_error`] over some rows, from the sums of their entries' sizes and the norms of all `x` and `b`.
pub fn largest_row_error<T: Scalar>(
    rows: &[RowResidual<T>],
    sums: &[f64],
    b: &[T],
    [of_x, of_b]: [f64; 2],
) -> f64 {
    let norms = SolutionNorms { x: of_x, scaled_x: of_x, b: of_b };
    let error = |i: usize| rows[i].backward_error(norms.norm_product([sums[i]; 2], b[i].abs()));
    norm_inf_of(rows.len(), error).min(f64::INFINITY)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::{Dense, backward_error};

    #[test]
    fn a_penalty_row_hides_no_other() {
        let (a, b) = (Dense::new(2, 2, vec![1e20, 0.0, 0.0, 1.0]).unwrap(), [1e20, 3.0]);
        assert!(backward_error(&a, &[1.0, 1.0], &b) < 1e-19);
        assert_eq!(componentwise_error(&a, &[1.0, 1.0], &b), 0.5);
        assert_eq!(componentwise_error(&a, &[1.0, 3.0], &b), 0.0);
        assert_eq!(componentwise_error(&a, &[1.0, f64::NAN], &b), f64::INFINITY);
    }

    #[test]
    fn a_penalty_row_is_not_forgiven_its_load() {
        let a = Dense::new(2, 2, vec![1e20, 0.0, 0.0, 1.0]).unwrap();
        assert_eq!(componentwise_error(&a, &[0.0, 1.0], &[1.0, 1.0]), 1.0);
    }

    #[test]
    fn round_off_in_place_of_a_zero_is_forgiven() {
        let (a, b) = (Dense::new(2, 2, vec![1.0, 0.0, 0.0, 1.0]).unwrap(), [1.0, 0.0]);
        assert_eq!(componentwise_error(&a, &[1.0, 1e-17], &b), 1e-17);
        assert_eq!(componentwise_error(&a, &[1.0, 1e-10], &b), 1.0);
    }
}

//! `--rhs FILE|ones`, as every solving command takes it.

use std::path::Path;

use crate::report::Report;
use hotloop_core::matrix::{LinearMap, Scalar};

pub const NO_RHS: &str = "no right-hand side was given, so b = A times ones";

/// The file that was `asked` for, if any.
pub fn file(asked: Option<&Path>) -> Option<&Path> {
    asked.filter(|&path| path != Path::new("ones"))
}

/// The right-hand side where there is no [`file`]: ones if they were `asked` for, or else the matrix file's `own`, or
/// else the square `matrix` times ones.
pub fn without_file<T: Scalar>(
    asked: Option<&Path>,
    own: Option<Vec<T>>,
    matrix: &impl LinearMap<T>,
    order: usize,
    report: &mut Report,
) -> Vec<T> {
    match (asked, own) {
        (Some(_), _) => vec![T::ONE; order],
        (None, Some(own)) => own,
        (None, None) => {
            report.note(NO_RHS);
            matrix.multiply(&vec![T::ONE; order])
        }
    }
}

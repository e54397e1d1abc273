//! `--symmetric` and `--hermitian`, for a file that holds one triangle without saying so.

use std::path::Path;

use hotloop_core::formats::{load_any_system, load_triangle};
use hotloop_core::matrix::{AnySystem, Csr, CsrMap, CsrPattern, Scalar, Storage};
use hotloop_core::{Error, Result};

/// The imaginary part that a Hermitian diagonal may have, as in a file that declares itself so.
const ROUND_OFF: f64 = 1e-12;

#[derive(clap::Args)]
pub struct Triangle {
    /// The file holds one triangle of a symmetric matrix, without saying so
    #[arg(long, conflicts_with = "hermitian")]
    symmetric: bool,
    /// The file holds one triangle of a Hermitian matrix, without saying so
    #[arg(long)]
    hermitian: bool,
}

impl Triangle {
    pub fn load(&self, path: &Path) -> Result<AnySystem> {
        if self.symmetric || self.hermitian { load_triangle(path) } else { load_any_system(path) }
    }

    /// The whole of the square matrix `a`, which was read from `path`.
    pub fn complete<T: Scalar>(&self, a: Csr<T>, path: &Path) -> Result<Csr<T>> {
        let (option, storage) = match (self.symmetric, self.hermitian) {
            (true, _) => ("--symmetric", Storage::Symmetric),
            (_, true) => ("--hermitian", Storage::Hermitian),
            _ => return Ok(a),
        };
        if let Some([below, above]) = on_both_sides(a.offsets(), a.columns()) {
            let cause = format!(
                "{option} is for one triangle, but the matrix has entry {below:?} below the diagonal and {above:?} \
                 above it; leave it out for a whole matrix, or for a file that states its symmetry"
            );
            return Err(Error::in_file(path, cause));
        }
        let is_complex = |entry: &T| entry.imaginary().abs() > ROUND_OFF * entry.real().abs();
        if self.hermitian
            && let Some(i) = a.diagonal().iter().position(is_complex)
        {
            let cause = format!("entry ({0}, {0}) is not real, but --hermitian needs a real diagonal", i + 1);
            return Err(Error::in_file(path, cause));
        }
        let (rows, offsets, columns) = (a.rows(), a.offsets(), a.columns());
        CsrMap::new(&CsrPattern { rows, offsets, columns, first_index: 0, storage })?.matrix(a.values())
    }
}

/// The first entry below the diagonal and the first above it, counted from 1, if there are both.
fn on_both_sides(offsets: &[u32], columns: &[u32]) -> Option<[(u32, u32); 2]> {
    let row = |(i, span): (u32, &[u32])| {
        columns[span[0] as usize..span[1] as usize].iter().map(move |&j| (i, j + 1))
    };
    let mut entries = (1..).zip(offsets.windows(2)).flat_map(row);
    Some([entries.clone().find(|(i, j)| i > j)?, entries.find(|(i, j)| i < j)?])
}

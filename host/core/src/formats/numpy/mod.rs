//! NumPy's `.npy` arrays, and the `.npz` archives in which SciPy saves sparse matrices.

mod archive;
mod array;
mod sparse;
mod write;

use std::io::Read;
use std::path::Path;

use self::archive::Archive;
use self::array::Array;
pub use self::array::MAGIC;
pub use self::write::{write_npy, write_npz};
use super::entries::check_shape;
use super::needs::Needs;
use crate::matrix::{AnySystem, Complex, Dense, Matrix, Scalar};
use crate::{Error, Result};

/// Reads an array of one or two dimensions. One of one is a column.
pub fn read_npy(reader: impl Read, path: &Path, needs: Needs) -> Result<AnySystem> {
    read_dense(Array::open(reader, path, "the array")?, needs)
}

/// Reads a sparse matrix, or an archive's only array.
pub fn read_npz(mut reader: impl Read, path: &Path, needs: Needs) -> Result<AnySystem> {
    crate::memory::ensure(path.metadata().map_or(0, |file| 2 * file.len() as usize), "the archive")?;
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).map_err(|cause| Error::in_file(path, cause))?;
    let mut archive = Archive::new(&bytes, path)?;
    match &archive.names()[..] {
        [name] => read_dense(archive.array(name)?, needs),
        _ if archive.has("format") => sparse::read(archive, needs),
        names => Err(Error::in_file(
            path,
            format!(
                "the archive holds {} arrays, such as {:?}, and not one array or what scipy.sparse.save_npz writes",
                names.len(),
                &names[..names.len().min(3)]
            ),
        )),
    }
}

/// Reads an array of whole numbers with one row or column.
pub fn read_list(reader: impl Read, path: &Path) -> Result<Vec<i64>> {
    let array = Array::open(reader, path, "the array")?;
    if array.shape.iter().filter(|&&length| length != 1).count() > 1 {
        return Err(
            array.error(format!("has the shape {:?}, and a list has one row or one column", array.shape))
        );
    }
    array.integers()
}

fn read_dense(array: Array<impl Read>, needs: Needs) -> Result<AnySystem> {
    let (rows, cols) = match array.shape[..] {
        [rows] => (rows, 1),
        [rows, cols] => (rows, cols),
        _ => return Err(array.error(format!("has {} dimensions, not one or two", array.shape.len()))),
    };
    let checks = check_shape(rows, cols, rows * cols).and(needs.check_kind(array.is_complex()));
    checks.and(needs.check_shape(rows, cols)).map_err(|cause| Error::in_file(array.path, cause))?;
    fn read<T: Scalar>(array: Array<impl Read>, rows: usize, cols: usize) -> Result<Matrix<T>> {
        let build = if array.is_by_columns { Dense::new } else { Dense::from_row_major };
        build(rows, cols, array.scalars()?).map(Matrix::Dense)
    }
    Ok(if array.is_complex() {
        read::<Complex>(array, rows, cols)?.into()
    } else {
        read::<f64>(array, rows, cols)?.into()
    })
}

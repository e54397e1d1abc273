//! The matrices that CalculiX writes with `SOLVER=MATRIXSTORAGE`: stiffness (`.sti`), mass (`.mas`), stress stiffness
//! (`.str`), conductivity (`.con`) and heat capacity (`.sph`).

use std::io::BufRead;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::entries::{Extent, Symmetry, check_shape, index, into_matrix};
use super::file;
use super::records::{self, Syntax};
use super::text::{Lines, whole};
use crate::matrix::Csr;
use crate::process::with_threads;
use crate::{Error, Result};

/// A title may stand above the entries, down to this line.
const LAST_TITLE_LINE: u64 = 50;

/// Whether a file name's ending, in lower case, stands for this format.
pub(super) fn is_ending(ending: &str) -> bool {
    matches!(ending, "sti" | "mas" | "str" | "con" | "sph")
}

/// Reads one triangle of a symmetric matrix, listed as `row column value` with no header.
///
/// The order is the largest index. A `.dof` file beside `path` must agree with it. Under cyclic symmetry the matrix has
/// twice the order of that list: the real parts of the unknowns, then the imaginary ones.
pub fn read(reader: impl BufRead, path: &Path) -> Result<Csr> {
    let lines = &mut Lines::new(reader, path);
    while lines.advance_to_text()? && is_title(lines) {}
    lines.retreat();
    let syntax = Syntax::spaced("\"row column value\", with spaces between");
    let entries = records::read(lines, syntax, |[row, column], value: f64| {
        Ok((index(row, "row", Csr::LIMIT)?, index(column, "column", Csr::LIMIT)?, value))
    })?;
    lines.check_last_exponent()?;
    let (order, has_corner) = with_threads(|| {
        let [i, j] = Extent::of(&entries).greatest;
        let has_corner =
            entries.parts().rev().any(|part| part.iter().any(|entry| entry.0.min(entry.1) == i.max(j)));
        Ok((if entries.len() == 0 { 0 } else { i.max(j) as usize + 1 }, has_corner))
    })?;
    check_shape(order, order, entries.len()).map_err(|cause| lines.error(cause))?;
    if !has_corner {
        return Err(lines.error(format!("the file ends without entry ({order}, {order}); it was cut short")));
    }
    let a = into_matrix(entries, (order, order), Symmetry::Symmetric, path, "remove one triangle")?;
    check_freedoms(path, &a).map(|()| a)
}

fn is_title(lines: &Lines) -> bool {
    lines.number() <= LAST_TITLE_LINE
        && lines.line().trim_ascii_start().first().is_some_and(|byte| !byte.is_ascii_digit())
        && lines.words().nth(1).is_none_or(|word| whole(word).is_err())
}

/// Where the `.dof` file of a matrix would lie.
pub(super) fn list_of_freedoms(path: &Path) -> PathBuf {
    if file::is_gzipped(path) { path.with_extension("") } else { path.to_owned() }.with_extension("dof")
}

/// The lines of the `.dof` file, if there is one.
pub(super) fn read_freedoms(path: &Path) -> Result<Option<Vec<String>>> {
    let list = list_of_freedoms(path);
    if !list.is_file() {
        return Ok(None);
    }
    let (mut lines, mut freedoms) = (Lines::new(file::open(&list)?, &list), Vec::new());
    while lines.advance_to_text()? {
        freedoms.push(String::from_utf8_lossy(lines.line().trim_ascii()).into_owned());
    }
    Ok(Some(freedoms))
}

/// Only the list of freedoms can show that a file lacks whole columns at its end.
fn check_freedoms(path: &Path, a: &Csr) -> Result<()> {
    let order = a.rows();
    let listed = read_freedoms(path)?.map_or(order, |freedoms| freedoms.len());
    // Cyclic symmetry gives [R -I; I R], whose diagonal repeats.
    let repeats = |i| (a.get(i, i) - a.get(listed + i, listed + i)).abs() <= 1e-9 * a.get(i, i).abs();
    if listed == order || 2 * listed == order && (0..listed).all(repeats) {
        return Ok(());
    }
    let cause = format!(
        "there are {order} rows, but {} lists {listed}; one file was cut short, or they are of different jobs",
        list_of_freedoms(path).display()
    );
    Err(Error::in_file(path, cause))
}

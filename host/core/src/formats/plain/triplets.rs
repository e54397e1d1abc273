//! Lines of `row column value`, as MATLAB's `spconvert` reads them and Abaqus writes them with `FORMAT=COORDINATE`.
//!
//! Such a file states nothing about itself. Where its entries leave two readings open, it is refused.

use super::layout::{ADD_A_BANNER, Layout, is_bare};
use crate::formats::entries::{Extent, Symmetry, check_shape, into_matrix};
use crate::formats::listing::Listing;
use crate::formats::market::NO_BANNER;
use crate::formats::records;
use crate::formats::text::Lines;
use crate::matrix::{Csr, Entry, Matrix, Scalar};
use crate::{Error, Result};

pub fn read<T: Scalar>(lines: &mut Lines, layout: &Layout, is_triangle: bool) -> Result<Matrix<T>> {
    let form = if T::IS_COMPLEX { "\"row column real imaginary\"" } else { "\"row column value\"" };
    let row_field = layout.row_name().unwrap_or(0);
    let entries = records::read(lines, layout.syntax(form), |indices: [i64; 2], value: T| {
        Ok((as_given(indices[row_field])?, as_given(indices[1 - row_field])?, value))
    })?;
    let refuse = |cause| layout.error(lines.path(), cause);
    check_shape(entries.len(), entries.len(), entries.len()).map_err(refuse)?;
    let extent = Extent::of(&entries);
    check_first_line(&entries, &extent, layout).map_err(refuse)?;
    let first_index = match extent.least {
        [0, 0] => 0,
        [row, column] if row.min(column) > 0 => 1,
        _ => {
            let at = entries.iter().position(|&(i, j, _)| i.min(j) == 0).unwrap_or(0);
            let cause = format!(
                "there is an index 0, but not among both the rows and the columns, so they may count from 0 or from 1; \
                 mend this line, or {ADD_A_BANNER}"
            );
            return Err(Error::at_line(lines.path(), entries.line_of(at), cause));
        }
    };
    if !is_triangle && (extent.lower == 0) != (extent.upper == 0) {
        return Err(refuse(format!(
            "no entry lies {} the diagonal, so this may be half of a symmetric matrix, or a triangular one; \
             list both triangles, or {ADD_A_BANNER}",
            if extent.lower == 0 { "below" } else { "above" }
        )));
    }
    let [rows, cols] = extent.greatest.map(|greatest| (greatest - first_index) as usize + 1);
    // A triangle with zeros at the end of its diagonal does not reach its last row, or its last column.
    let [rows, cols] = if is_triangle { [rows.max(cols); 2] } else { [rows, cols] };
    check_shape(rows, cols, entries.len()).map_err(|cause| lines.error(cause))?;
    let entries = entries.map(|(i, j, value)| (i - first_index, j - first_index, value));
    into_matrix(entries, (rows, cols), Symmetry::General, lines.path(), "").map(Matrix::Sparse)
}

#[inline]
fn as_given(index: i64) -> Result<u32, String> {
    let is_inside = (0..=Csr::LIMIT as i64).contains(&index);
    is_inside.then_some(index as u32).ok_or_else(|| format!("index {index} lies outside 0 to {}", Csr::LIMIT))
}

/// Refuses numbers that may be a header, or a column that may only count the lines. The error is the cause to show.
fn check_first_line<T: Scalar>(
    entries: &Listing<Entry<T>>,
    extent: &Extent,
    layout: &Layout,
) -> Result<(), String> {
    let (first_fields, has_names) = (&layout.sample[0], !layout.names.is_empty());
    let Some(&(i, j, value)) = entries.iter().next() else { return Ok(()) };
    let others = entries.len() - 1;
    let counts_others = value.real() == others as f64;
    let comes_again = || entries.iter().skip(1).any(|entry| (entry.0, entry.1) == (i, j));
    if others > 0
        && [i, j] == extent.greatest
        && first_fields.iter().all(|field| is_bare(field))
        && (counts_others || value.real() > 0.0 && comes_again())
    {
        return Err(format!("this line may give the matrix's size, or be an entry; there is {NO_BANNER}"));
    }
    if layout.separator != b' '
        && !has_names
        && first_fields.iter().zip(0..).all(|(field, k)| *field == k.to_string())
    {
        return Err(
            "this line may number the columns, or be an entry; remove it, or put a line of names above it"
                .into(),
        );
    }
    if T::IS_COMPLEX
        && others > 0
        && layout.row_name().is_none()
        && entries.iter().zip(i..).all(|(entry, k)| entry.0 == k)
    {
        return Err(format!(
            "the first of the four columns may only count the lines, or be the row of a complex entry; \
             remove it, or {ADD_A_BANNER}"
        ));
    }
    Ok(())
}

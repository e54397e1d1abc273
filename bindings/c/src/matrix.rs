//! Matrices as C holds them.

use hotloop::Result;
use hotloop::matrix::{Csr, LduPattern, LduValues};

use hotloop::memory;

use crate::boundary::{copied, input};

/// A square matrix by rows, with both triangles. Columns ascend within a row, and none repeats.
#[repr(C)]
pub struct hotloop_csr {
    pub rows: usize,
    /// `rows + 1` of them. Row `i` has the entries from `offsets[i]` up to `offsets[i + 1]`.
    pub offsets: *const u32,
    pub columns: *const u32,
    pub values: *const f64,
}

impl hotloop_csr {
    /// With `may_be_blank`, null values are zeros.
    ///
    /// # Safety
    /// The arrays have the stated lengths.
    pub(crate) unsafe fn copy(&self, may_be_blank: bool) -> Result<Csr> {
        // SAFETY: the caller's duty.
        unsafe { self.copy_rows(self.rows, may_be_blank) }
    }

    /// The same for some rows of a matrix with up to `cols` columns.
    ///
    /// # Safety
    /// The arrays have the stated lengths.
    pub(crate) unsafe fn copy_rows(&self, cols: usize, may_be_blank: bool) -> Result<Csr> {
        // SAFETY: the caller's duty.
        unsafe {
            let offsets = input(self.offsets, self.rows.saturating_add(1), "offsets")?;
            let entries = offsets[self.rows] as usize;
            let columns = copied(input(self.columns, entries, "columns")?)?;
            let values = if may_be_blank && self.values.is_null() {
                memory::ensure(8 * entries, "the matrix").map(|()| vec![0.0; entries])
            } else {
                copied(input(self.values, entries, "values")?)
            }?;
            Csr::new(cols, copied(offsets)?, columns, values)
        }
    }
}

/// The addresses of a matrix in OpenFOAM's storage. Positions that are given twice are summed.
#[repr(C)]
pub struct hotloop_ldu_pattern {
    pub cells: usize,
    pub faces: usize,
    /// Face `f` puts `upper[f]` in row `lower_addr[f]` and column `upper_addr[f]`, and `lower[f]` opposite.
    pub lower_addr: *const u32,
    pub upper_addr: *const u32,
    /// The faces of coupled patches, each side counted.
    pub interface_faces: usize,
    /// The cell behind each of those faces.
    pub interface_rows: *const u32,
    /// The cell on its other side.
    pub interface_columns: *const u32,
}

impl hotloop_ldu_pattern {
    /// # Safety
    /// The arrays have the stated lengths.
    pub(crate) unsafe fn view(&self) -> Result<LduPattern<'_>> {
        // SAFETY: the caller's duty.
        unsafe {
            Ok(LduPattern {
                cells: self.cells,
                lower_addr: input(self.lower_addr, self.faces, "lower_addr")?,
                upper_addr: input(self.upper_addr, self.faces, "upper_addr")?,
                interface_rows: input(self.interface_rows, self.interface_faces, "interface_rows")?,
                interface_columns: input(self.interface_columns, self.interface_faces, "interface_columns")?,
            })
        }
    }
}

/// The coefficients for a `hotloop_ldu_pattern`.
#[repr(C)]
pub struct hotloop_ldu_values {
    pub diag: *const f64,
    pub upper: *const f64,
    /// NULL for a symmetric matrix.
    pub lower: *const f64,
    /// OpenFOAM's `interfaceBouCoeffs`: the matrix holds their negatives.
    pub interface_coefficients: *const f64,
}

impl hotloop_ldu_values {
    /// # Safety
    /// The arrays have these lengths.
    pub(crate) unsafe fn view(
        &self,
        cells: usize,
        faces: usize,
        interface_faces: usize,
    ) -> Result<LduValues<'_>> {
        // SAFETY: the caller's duty.
        unsafe {
            Ok(LduValues {
                diag: input(self.diag, cells, "diag")?,
                upper: input(self.upper, faces, "upper")?,
                lower: (!self.lower.is_null()).then(|| input(self.lower, faces, "lower")).transpose()?,
                interface: input(self.interface_coefficients, interface_faces, "interface_coefficients")?,
            })
        }
    }
}

//! Sparse matrices in the caller's own layout, and lists of their unknowns.

use std::ffi::c_void;

use hotloop::matrix::{Csr, CsrMap, CsrPattern, Scalar, Storage};
use hotloop::{Error, Result, memory};

use crate::boundary::{chosen, input};

pub type hotloop_scalar = u32;
/// A value is a `double`.
pub const HOTLOOP_SCALAR_REAL: hotloop_scalar = 0;
/// A value is two of them, the real part first, as in `double complex` and `std::complex<double>`.
pub const HOTLOOP_SCALAR_COMPLEX: hotloop_scalar = 1;

pub type hotloop_index = u32;
/// `int32_t`, or `uint32_t`.
pub const HOTLOOP_INDEX_32: hotloop_index = 0;
/// `int64_t`, or `uint64_t`.
pub const HOTLOOP_INDEX_64: hotloop_index = 1;

pub type hotloop_storage = u32;
pub const HOTLOOP_STORAGE_WHOLE: hotloop_storage = 0;
/// Either triangle, with the diagonal. The other is its mirror image.
pub const HOTLOOP_STORAGE_SYMMETRIC: hotloop_storage = 1;
/// Either triangle, with the diagonal. The other holds the conjugates.
pub const HOTLOOP_STORAGE_HERMITIAN: hotloop_storage = 2;

/// A square matrix by rows, for the direct solver. Columns may be in any order, and the values of repeats are summed.
///
/// Fields that are left zero give real values, and the whole matrix with 32-bit indices from 0.
#[repr(C)]
pub struct hotloop_sparse {
    pub rows: usize,
    /// `rows + 1` of them: where each row starts, and the last one ends.
    pub offsets: *const c_void,
    pub columns: *const c_void,
    pub values: *const f64,
    pub scalar: hotloop_scalar,
    pub offset_type: hotloop_index,
    pub column_type: hotloop_index,
    /// 0 or 1: what the offsets, the columns and any list of unknowns count from.
    pub first_index: u32,
    pub storage: hotloop_storage,
}

fn is_wide(index: hotloop_index, name: &str) -> Result<bool> {
    chosen(index, name, &[(HOTLOOP_INDEX_32, false), (HOTLOOP_INDEX_64, true)])
}

/// # Safety
/// As for [`input`], with elements of 64 bits if `is_wide`, and else of 32.
unsafe fn widened(start: *const c_void, length: usize, is_wide: bool, name: &str) -> Result<Vec<i64>> {
    // SAFETY: the caller's duty.
    let (wide, narrow): (&[i64], &[i32]) = unsafe {
        if is_wide {
            (input(start.cast(), length, name)?, &[])
        } else {
            (&[], input(start.cast(), length, name)?)
        }
    };
    memory::ensure(length.saturating_mul(12), name)?;
    Ok(wide.iter().copied().chain(narrow.iter().map(|&index| index.into())).collect())
}

impl hotloop_sparse {
    pub(crate) fn is_complex(&self) -> Result<bool> {
        chosen(self.scalar, "the scalar", &[(HOTLOOP_SCALAR_REAL, false), (HOTLOOP_SCALAR_COMPLEX, true)])
    }

    /// # Safety
    /// The offsets and the columns have the stated types and lengths.
    pub(crate) unsafe fn map(&self) -> Result<CsrMap> {
        let storages = [
            (HOTLOOP_STORAGE_WHOLE, Storage::Whole),
            (HOTLOOP_STORAGE_SYMMETRIC, Storage::Symmetric),
            (HOTLOOP_STORAGE_HERMITIAN, Storage::Hermitian),
        ];
        let storage = chosen(self.storage, "the storage", &storages)?;
        let (rows, first) = (self.rows, i64::from(self.first_index));
        let has_wide_offsets = is_wide(self.offset_type, "offset_type")?;
        // SAFETY: the caller's duty.
        let offsets = unsafe { widened(self.offsets, rows.saturating_add(1), has_wide_offsets, "offsets") }?;
        // A wrong `first_index` or type shows here, before it leads past the end of the columns.
        if offsets[0] != first {
            return Err(Error::Input(format!(
                "the offsets start at {}, but first_index is {first}",
                offsets[0]
            )));
        }
        let out_of_range = |offset: i64| {
            Error::Input(format!(
                "there is an offset {offset}, but they must lie from {first} to {}",
                i32::MAX
            ))
        };
        let narrow = |&offset: &i64| {
            i32::try_from(offset).ok().filter(|_| offset >= first).ok_or_else(|| out_of_range(offset))
        };
        let narrowed = offsets.iter().map(narrow).collect::<Result<Vec<_>>>()?;
        let (entries, first_index) = ((offsets[rows] - first) as usize, first as usize);
        if is_wide(self.column_type, "column_type")? {
            // SAFETY: the caller's duty.
            let columns = unsafe { input(self.columns.cast(), entries, "columns") }?;
            CsrMap::new(&CsrPattern { rows, offsets: &offsets, columns, first_index, storage })
        } else {
            // SAFETY: the caller's duty.
            let columns = unsafe { input(self.columns.cast(), entries, "columns") }?;
            CsrMap::new(&CsrPattern { rows, offsets: &narrowed, columns, first_index, storage })
        }
    }

    /// With `may_be_blank`, null values are zeros.
    ///
    /// # Safety
    /// `map` is this matrix's, and there is a `T` for each of its columns.
    pub(crate) unsafe fn copy<T: Scalar>(&self, map: &CsrMap, may_be_blank: bool) -> Result<Csr<T>> {
        if may_be_blank && self.values.is_null() {
            memory::ensure(size_of::<T>() * map.len(), "the matrix")?;
            return map.matrix(&vec![T::ZERO; map.len()]);
        }
        // SAFETY: the caller's duty.
        map.matrix(unsafe { input(self.values.cast(), map.len(), "values") }?)
    }

    /// Distinct unknowns, counted from 0. Errors give them as the caller did.
    ///
    /// # Safety
    /// `list` has `length` elements of the columns' type.
    pub(crate) unsafe fn unknowns(&self, list: *const c_void, length: usize, name: &str) -> Result<Vec<u32>> {
        // SAFETY: the caller's duty.
        let given = unsafe { widened(list, length, is_wide(self.column_type, "column_type")?, name) }?;
        let (rows, first) = (self.rows, self.first_index);
        let mut is_listed = vec![false; rows];
        let convert = |index: i64| {
            let unknown = usize::try_from(index.saturating_sub(first.into())).unwrap_or(usize::MAX);
            match is_listed.get_mut(unknown).map(|is_listed| std::mem::replace(is_listed, true)) {
                Some(false) => Ok(unknown as u32),
                Some(true) => Err(Error::Input(format!("{name} has unknown {index} twice"))),
                None => Err(Error::Input(format!(
                    "{name} has unknown {index}, but the {rows} unknowns count from {first}"
                ))),
            }
        };
        given.into_iter().map(convert).collect()
    }
}

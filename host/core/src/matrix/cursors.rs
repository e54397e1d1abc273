//! Looking up mirrored entries.

use super::{Csr, Scalar};

const CURSORS: usize = 1024;

/// Where the last search ended in some rows. A column's entries are looked up in turn, so the next is often just after.
pub(crate) struct Cursors([u32; CURSORS]);

impl Cursors {
    pub fn new() -> Self {
        Self([0; _])
    }

    #[inline]
    pub fn get<T: Scalar>(&mut self, matrix: &Csr<T>, i: usize, j: usize) -> Option<T> {
        let ((columns, values), cursor) = (matrix.row(i), &mut self.0[i % CURSORS]);
        let at = match columns.get(*cursor as usize) {
            Some(&column) if column as usize == j => *cursor as usize,
            _ => columns.binary_search(&(j as u32)).ok()?,
        };
        *cursor = at as u32 + 1;
        Some(values[at])
    }
}

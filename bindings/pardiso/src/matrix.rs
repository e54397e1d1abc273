//! The caller's matrix, and its type.

use hotloop::matrix::Storage;
use rayon::prelude::*;

use crate::failure::{Failure, Result};

const CHUNK: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq)]
pub struct MatrixType {
    pub is_complex: bool,
    pub storage: Storage,
    pub is_positive_definite: bool,
}

impl MatrixType {
    pub fn of(mtype: i64) -> Result<Self> {
        let (is_complex, storage) = match mtype {
            1 | 11 => (false, Storage::Whole),
            2 | -2 => (false, Storage::Symmetric),
            3 | 13 => (true, Storage::Whole),
            4 | -4 => (true, Storage::Hermitian),
            6 => (true, Storage::Symmetric),
            _ => {
                return Err(Failure::input(format!("mtype is {mtype}, not 1, 2, -2, 3, 4, -4, 6, 11 or 13")));
            }
        };
        Ok(Self { is_complex, storage, is_positive_definite: matches!(mtype, 2 | 4) })
    }

    /// The doubles in a value.
    pub fn width(self) -> usize {
        1 + usize::from(self.is_complex)
    }
}

/// The arrays `ia` and `ja`.
#[derive(Clone, Copy)]
pub struct Pattern<'a, I> {
    pub offsets: &'a [I],
    pub columns: &'a [I],
    pub first_index: usize,
}

/// Whether they have the same bits.
pub fn are_same<T: bytemuck::Pod + Sync>(kept: &[u8], given: &[T]) -> bool {
    let given: &[u8] = bytemuck::cast_slice(given);
    kept.len() == given.len() && kept.par_chunks(CHUNK).zip(given.par_chunks(CHUNK)).all(|(a, b)| a == b)
}

/// Makes `kept` the bits of `given`.
pub fn keep<T: bytemuck::Pod + Sync>(kept: &mut Vec<u8>, given: &[T]) -> Result<()> {
    let given: &[u8] = bytemuck::cast_slice(given);
    if kept.len() != given.len() {
        hotloop::memory::ensure(given.len(), "a copy of the matrix")?;
        *kept = vec![0; given.len()];
    }
    kept.par_chunks_mut(CHUNK).zip(given.par_chunks(CHUNK)).for_each(|(to, from)| to.copy_from_slice(from));
    Ok(())
}

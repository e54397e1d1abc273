//! What a caller needs of a file, so that a reader can refuse it by its header.

use std::path::Path;

use crate::matrix::{AnySystem, System};
use crate::{Error, Result};

const COMPLEX: &str = "the values are complex, and only real ones can be used here";

/// The errors of its checks are causes to show.
#[derive(Clone, Copy)]
pub struct Needs {
    pub is_real: bool,
    /// Whether the user has said that the file holds one triangle.
    pub is_triangle: bool,
    /// `None` for a matrix.
    pub vectors: Option<Vectors>,
}

#[derive(Clone, Copy)]
pub struct Vectors {
    pub length: usize,
    pub form: Form,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    One,
    Several,
    /// A row for each node, and so fewer than `length`.
    ByNodes,
}

impl Needs {
    pub const ANY: Self = Self { is_real: false, is_triangle: false, vectors: None };
    pub const REAL: Self = Self { is_real: true, ..Self::ANY };

    pub fn check_kind(self, is_complex: bool) -> Result<(), String> {
        if self.is_real && is_complex { Err(COMPLEX.into()) } else { Ok(()) }
    }

    /// A single row counts as a vector.
    pub fn check_shape(self, rows: usize, cols: usize) -> Result<(), String> {
        let Some(Vectors { length, form }) = self.vectors else { return Ok(()) };
        match (rows, cols) {
            _ if form == Form::ByNodes && rows <= length && cols <= length => Ok(()),
            (1, _) if cols == length => Ok(()),
            (1, 2..) if length != 1 => {
                Err(format!("there are {cols} values where the matrix needs {length}"))
            }
            _ if rows != length => Err(format!("there are {rows} rows where the matrix needs {length}")),
            (_, 2..) if form == Form::One => {
                Err(format!("there are {cols} columns where one vector is needed"))
            }
            _ => Ok(()),
        }
    }
}

pub fn into_real(system: AnySystem, path: &Path) -> Result<System> {
    match system {
        AnySystem::Real(system) => Ok(system),
        AnySystem::Complex(_) => Err(Error::in_file(path, COMPLEX)),
    }
}

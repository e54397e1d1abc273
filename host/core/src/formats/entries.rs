//! From the entries that a file lists to a sparse matrix.

use std::path::Path;

use rayon::prelude::*;

use super::listing::Listing;
use crate::matrix::{Csr, Entry, Scalar};
use crate::process::with_threads;
use crate::{Error, Result, memory};

/// Memory goes with the order as well as the entries, so the order may exceed what the entries can fill
/// only by this much.
const MOST_EMPTY_ROWS: usize = 1 << 20;

/// Refuses a matrix with nothing in it, or with far more rows than entries. The error is the cause to show.
pub fn check_shape(rows: usize, cols: usize, entries: usize) -> Result<(), String> {
    if rows.min(cols) == 0 {
        return Err(format!("a {rows} x {cols} matrix holds nothing"));
    }
    if rows.max(cols) > 2 * entries + MOST_EMPTY_ROWS {
        return Err(format!(
            "{entries} entries leave over {MOST_EMPTY_ROWS} of {rows} x {cols} rows or columns empty"
        ));
    }
    Ok(())
}

/// An index from 1 to `size`, made to count from 0. The error is the cause to show.
#[inline]
pub fn index(index: i64, name: &str, size: usize) -> Result<u32, String> {
    if (1..=size as i64).contains(&index) { Ok((index - 1) as u32) } else { Err(outside(index, name, size)) }
}

#[cold]
fn outside(index: i64, name: &str, size: usize) -> String {
    format!("{name} {index} lies outside 1 to {size}")
}

/// How the entries that a file leaves out follow from those that it lists.
#[derive(Clone, Copy, PartialEq)]
pub enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

impl Symmetry {
    #[inline]
    pub fn mirror<T: Scalar>(self, value: T) -> T {
        if self == Self::Skew { -value } else { value.mirror(self == Self::Hermitian) }
    }

    /// The entry, if such a matrix can have it. The error is the cause to show.
    #[inline]
    pub fn entry<T: Scalar>(self, i: u32, j: u32, value: T) -> Result<Entry<T>, String> {
        /// Assembly may leave this much of an imaginary part.
        const ROUND_OFF: f64 = 1e-12;
        match self {
            Self::Skew if i == j && value != T::ZERO => {
                Err("a skew-symmetric matrix has zeros on its diagonal".into())
            }
            Self::Hermitian if i == j && value.imaginary().abs() > ROUND_OFF * value.real().abs() => {
                Err("a Hermitian matrix has real numbers on its diagonal".into())
            }
            _ => Ok((i, j, value)),
        }
    }
}

/// Where a file's entries lie.
#[derive(Clone, Copy)]
pub struct Extent {
    /// Of the rows, then of the columns.
    pub least: [u32; 2],
    pub greatest: [u32; 2],
    /// How many lie below the diagonal, and above it.
    pub lower: usize,
    pub upper: usize,
}

impl Extent {
    const EMPTY: Self = Self { least: [u32::MAX; 2], greatest: [0; 2], lower: 0, upper: 0 };

    pub fn of<T: Scalar>(entries: &Listing<Entry<T>>) -> Self {
        let of_one = |&(i, j, _): &Entry<T>| Self {
            least: [i, j],
            greatest: [i, j],
            lower: usize::from(i > j),
            upper: usize::from(i < j),
        };
        let of_part = |part: &[Entry<T>]| part.iter().map(of_one).fold(Self::EMPTY, Self::join);
        entries.parts().map(of_part).reduce(|| Self::EMPTY, Self::join)
    }

    #[inline]
    fn join(self, other: Self) -> Self {
        Self {
            least: [self.least[0].min(other.least[0]), self.least[1].min(other.least[1])],
            greatest: [self.greatest[0].max(other.greatest[0]), self.greatest[1].max(other.greatest[1])],
            lower: self.lower + other.lower,
            upper: self.upper + other.upper,
        }
    }
}

/// Adds mirror images and sums repeats. `remedy` says how to mend a file that has both triangles.
pub fn into_matrix<T: Scalar>(
    entries: Listing<Entry<T>>,
    (rows, cols): (usize, usize),
    symmetry: Symmetry,
    path: &Path,
    remedy: &str,
) -> Result<Csr<T>> {
    with_threads(|| {
        let mirror = (symmetry != Symmetry::General).then_some(move |value| symmetry.mirror(value));
        let Extent { lower, upper, .. } = if mirror.is_some() { Extent::of(&entries) } else { Extent::EMPTY };
        if lower.min(upper) > 0
            && let Some((i, j)) = mirrored_pair(&entries)?
        {
            let first = |is_upper| entries.iter().position(|&(i, j, _)| i != j && (i < j) == is_upper);
            let cause = format!(
                "the file should hold one triangle, but a second starts here, and both ({i}, {j}) and \
                 ({j}, {i}) are given; {remedy}"
            );
            return Err(Error::at_line(
                path,
                entries.line_of(first(false).max(first(true)).unwrap_or(0)),
                cause,
            ));
        }
        let count = entries.len() + lower + upper;
        checked(Csr::from_mirrored_parts(rows, cols, count, entries.into_parts(), mirror), count, path)
    })
}

/// Blames the file for what is wrong with a matrix that was built from `count` of its entries.
pub fn checked<T: Scalar>(built: Result<Csr<T>>, count: usize, path: &Path) -> Result<Csr<T>> {
    match built {
        Ok(a) if a.nnz() < count && !a.values().par_iter().all(|&value| is_finite(value)) => {
            Err(Error::in_file(path, "repeated entries add up to more than a double can hold"))
        }
        Err(Error::Input(cause)) => Err(Error::in_file(path, cause)),
        other => other,
    }
}

pub fn is_finite<T: Scalar>(value: T) -> bool {
    value.real().is_finite() && value.imaginary().is_finite()
}

/// The first position, counted from 1, that is given together with its mirror image.
pub fn mirrored_pair<T: Scalar>(entries: &Listing<Entry<T>>) -> Result<Option<(u32, u32)>> {
    memory::ensure(16 * entries.len(), "comparing the triangles")?;
    let positions = || entries.parts().flat_map_iter(|part| part.iter().map(|&(i, j, _)| (i, j)));
    let mut upper: Vec<_> = positions().filter(|(i, j)| i < j).collect();
    upper.par_sort_unstable();
    let pair = positions().find_first(|&(i, j)| i > j && upper.binary_search(&(j, i)).is_ok());
    Ok(pair.map(|(i, j)| (i + 1, j + 1)))
}

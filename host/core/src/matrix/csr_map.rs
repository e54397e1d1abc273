//! Callers' arrays of compressed rows, and their way into a [`Csr`].

use std::borrow::Cow;
use std::fmt::Display;

use rayon::prelude::*;

use super::sort::{PART_ENTRIES, Rows, parts_of_rows};
use super::{Csr, Scalar, check_limit};
use crate::process::with_threads;
use crate::{Error, Result, memory};

/// Marks a term that is the mirror image of the caller's value. Positions need only the bits below it.
const MIRRORED: u32 = 1 << 31;

/// Which entries of a matrix are given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    #[default]
    Whole,
    /// Either triangle, with the diagonal.
    Symmetric,
    /// Either triangle, with the diagonal. The other holds the conjugates.
    Hermitian,
}

/// Where the values of a square matrix lie, by rows. Columns may be unsorted, and the values of repeats are summed.
///
/// `I` is any integer type.
#[derive(Clone, Copy, Debug)]
pub struct CsrPattern<'a, I> {
    pub rows: usize,
    /// Where each row starts, and the last one ends.
    pub offsets: &'a [I],
    pub columns: &'a [I],
    /// 0 or 1: what the offsets and the columns count from. So do errors.
    pub first_index: usize,
    pub storage: Storage,
}

/// Which of a caller's values go to each entry of the [`Csr`], worked out once for a pattern.
///
/// ```
/// use hotloop::matrix::{CsrMap, CsrPattern, Storage};
///
/// let (offsets, columns) = (&[1, 3, 4], &[2, 1, 2]);
/// let map = CsrMap::new(&CsrPattern { rows: 2, offsets, columns, first_index: 1, storage: Storage::Symmetric })?;
/// assert_eq!(map.matrix(&[-1.0, 4.0, 5.0])?.values(), [4.0, -1.0, -1.0, 5.0]);
/// # Ok::<(), hotloop::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CsrMap {
    given: usize,
    is_hermitian: bool,
    offsets: Vec<u32>,
    columns: Vec<u32>,
    /// Positions among the caller's values, entry after entry. `None` for the identity.
    terms: Option<Vec<u32>>,
    /// Where each entry's terms start, and the last end. `None` if each has one.
    sums: Option<Vec<u32>>,
}

impl CsrMap {
    /// Checks the pattern, and keeps nothing borrowed from it.
    pub fn new<I: Copy + Sync + Display + TryInto<usize>>(pattern: &CsrPattern<I>) -> Result<Self> {
        with_threads(|| Self::build(pattern))
    }

    fn build<I: Copy + Sync + Display + TryInto<usize>>(pattern: &CsrPattern<I>) -> Result<Self> {
        let (rows, given) = (pattern.rows, pattern.columns.len());
        let (offsets, columns) = pattern.counted_from_zero()?;
        let row = |i: usize| &columns[offsets[i] as usize..offsets[i + 1] as usize];
        let mirrored = pattern.count_triangle(row)?;
        let is_hermitian = pattern.storage == Storage::Hermitian;
        if mirrored == 0 && each(rows).all(|i| row(i).is_sorted_by(|a, b| a < b)) {
            return Ok(Self { given, is_hermitian, offsets, columns, terms: None, sums: None });
        }

        check_limit(given + mirrored)?;
        memory::ensure(Rows::<u32>::bytes(rows, given + mirrored), "the matrix's pattern")?;
        let parts = parts_of_rows(&offsets, |i, k| (i, columns[k], k as u32));
        let sorted = Rows::sort(rows, given + mirrored, parts, (mirrored > 0).then_some(|k| k | MIRRORED));
        let Rows { offsets, columns, values: terms, has_repeats } = sorted;
        let mut map = Self { given, is_hermitian, offsets, columns, terms: Some(terms), sums: None };
        if has_repeats {
            map.merge_repeats()?;
        }
        Ok(map)
    }

    fn merge_repeats(&mut self) -> Result<()> {
        let (offsets, columns) = (&self.offsets, &self.columns);
        memory::ensure(12 * columns.len() + 4 * offsets.len(), "the matrix's pattern")?;
        let firsts = |i: usize| {
            let start = offsets[i];
            (start..offsets[i + 1])
                .filter(move |&k| k == start || columns[k as usize - 1] != columns[k as usize])
        };
        let mut sums: Vec<u32> = each(offsets.len() - 1).flat_map_iter(firsts).collect();
        let mut merged: Vec<u32> = each(offsets.len() - 1).map(|i| firsts(i).count() as u32).collect();
        let count = merged.iter_mut().fold(0, |start, length| start + std::mem::replace(length, start));
        merged.push(count);
        let distinct = each(sums.len()).map(|entry| columns[sums[entry] as usize]).collect();
        sums.push(columns.len() as u32);
        (self.offsets, self.columns, self.sums) = (merged, distinct, Some(sums));
        Ok(())
    }

    /// The number of the caller's values.
    pub fn len(&self) -> usize {
        self.given
    }

    pub fn is_empty(&self) -> bool {
        self.given == 0
    }

    /// Whether the caller's values are the [`Csr`]'s as they stand.
    pub fn is_identity(&self) -> bool {
        self.terms.is_none()
    }

    /// The whole matrix with these values.
    pub fn matrix<T: Scalar>(&self, values: &[T]) -> Result<Csr<T>> {
        let values = self.values(values)?;
        let copied = if self.is_identity() { size_of_val(&values[..]) } else { 0 };
        memory::ensure(4 * (self.offsets.len() + self.columns.len()) + copied, "the matrix")?;
        with_threads(|| {
            let values = match values {
                Cow::Borrowed(values) => copy(values),
                Cow::Owned(values) => values,
            };
            Ok(Csr::from_sorted(self.offsets.len() - 1, copy(&self.offsets), copy(&self.columns), values))
        })
    }

    /// The values of [`CsrMap::matrix`] alone. They are borrowed if the map is the identity.
    pub fn values<'a, T: Scalar>(&self, given: &'a [T]) -> Result<Cow<'a, [T]>> {
        if given.len() != self.given {
            let (found, needed) = (given.len(), self.given);
            return Err(Error::Input(format!("there are {found} values where the pattern has {needed}")));
        }
        let Some(terms) = &self.terms else { return Ok(Cow::Borrowed(given)) };
        memory::ensure(size_of::<T>() * self.columns.len(), "the matrix's values")?;
        let term = |k: usize| {
            given[(terms[k] & !MIRRORED) as usize].mirror(self.is_hermitian && terms[k] & MIRRORED != 0)
        };
        let entry = |at: usize| match &self.sums {
            None => term(at),
            Some(sums) => {
                let first = sums[at] as usize;
                (first + 1..sums[at + 1] as usize).fold(term(first), |sum, k| sum + term(k))
            }
        };
        with_threads(|| Ok(Cow::Owned(each(self.columns.len()).map(entry).collect())))
    }
}

impl<I: Copy + Sync + Display + TryInto<usize>> CsrPattern<'_, I> {
    /// The offsets and the columns, checked.
    fn counted_from_zero(&self) -> Result<(Vec<u32>, Vec<u32>)> {
        let (rows, given, first) = (self.rows, self.columns.len(), self.first_index);
        if first > 1 {
            return Err(Error::Input(format!("indices count from 0 or 1, not from {first}")));
        }
        check_limit(rows.max(given))?;
        if self.offsets.len() != rows + 1 {
            let (needed, found) = (rows + 1, self.offsets.len());
            return Err(Error::Input(format!("{rows} rows need {needed} offsets, not {found}")));
        }
        memory::ensure(4 * (rows + given), "the matrix's pattern")?;
        let narrow = |indices: &[I]| -> Vec<u32> {
            let narrow = |index: I| u32::try_from(index.try_into().ok()?.checked_sub(first)?).ok();
            each(indices.len()).map(|k| narrow(indices[k]).unwrap_or(u32::MAX)).collect()
        };
        let (offsets, columns) = (narrow(self.offsets), narrow(self.columns));
        let is_misplaced = |&i: &usize| {
            let offset = offsets[i] as usize;
            let is_in_order = if i == 0 { offset == 0 } else { offsets[i - 1] <= offsets[i] };
            !is_in_order || offset > given || i == rows && offset != given
        };
        if let Some(i) = each(rows + 1).find_first(is_misplaced) {
            return Err(Error::Input(format!(
                "row offset {} is {}, but they must ascend from {first} to {}",
                i + first,
                self.offsets[i],
                given + first
            )));
        }
        if let Some(k) = each(given).find_first(|&k| columns[k] as usize >= rows) {
            return Err(Error::Input(format!(
                "row {} has column {}, outside a matrix of order {rows} that counts from {first}",
                offsets.partition_point(|&start| start as usize <= k) - 1 + first,
                self.columns[k]
            )));
        }
        Ok((offsets, columns))
    }

    /// The number of entries whose mirror images are left out.
    fn count_triangle<'a>(&self, row: impl Fn(usize) -> &'a [u32] + Sync) -> Result<usize> {
        if self.storage == Storage::Whole {
            return Ok(0);
        }
        let on_side = |i: usize, is_upper: bool| {
            row(i).iter().map(|&j| j as usize).filter(move |&j| if is_upper { j > i } else { j < i })
        };
        let [lower, upper] = [false, true]
            .map(|is_upper| each(self.rows).map(|i| on_side(i, is_upper).count()).sum::<usize>());
        if lower.min(upper) == 0 {
            return Ok(lower + upper);
        }
        let [below, above] = [false, true].map(|is_upper| {
            let first = self.first_index;
            let position = |i| on_side(i, is_upper).next().map(|j| format!("({}, {})", i + first, j + first));
            (0..self.rows).find_map(position).unwrap_or_default()
        });
        Err(Error::Input(format!(
            "one triangle should be given, but entry {below} lies below the diagonal and {above} above it"
        )))
    }
}

/// The numbers below `count`, in tasks that repay a thread.
fn each(count: usize) -> impl IndexedParallelIterator<Item = usize> {
    (0..count).into_par_iter().with_min_len(PART_ENTRIES / 4)
}

/// `to_vec` on all threads, since touching fresh memory is most of its cost.
fn copy<T: Copy + Send + Sync>(items: &[T]) -> Vec<T> {
    items.par_iter().with_min_len(PART_ENTRIES).copied().collect()
}

//! The arrays that `scipy.sparse.save_npz` writes for each of its formats.

use rayon::prelude::*;

use super::archive::Archive;
use crate::formats::entries::{check_shape, checked};
use crate::formats::needs::Needs;
use crate::matrix::{AnySystem, Complex, Csr, Matrix, PART_ENTRIES, Scalar, parts_of_rows};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Csr,
    Csc,
    Coo,
    Bsr,
    Dia,
}

/// A saved matrix, of which only the headers have been read.
struct Saved<'a> {
    archive: Archive<'a>,
    format: Format,
    rows: usize,
    cols: usize,
    data_shape: Vec<usize>,
    data_strides: Vec<usize>,
}

/// A sparse array of one dimension is a row.
pub fn read(mut archive: Archive, needs: Needs) -> Result<AnySystem> {
    let path = archive.path;
    let refuse = |cause| Error::in_file(path, cause);
    let (format, dimensions) = match archive.array("format")?.word()?.as_str() {
        "csr" => (Format::Csr, 1),
        "csc" => (Format::Csc, 1),
        "coo" => (Format::Coo, 1),
        "bsr" => (Format::Bsr, 3),
        "dia" => (Format::Dia, 2),
        other => return Err(refuse(format!("the format is {other:?}, not csr, csc, coo, bsr or dia"))),
    };
    let shape = archive.array("shape")?;
    if !matches!(shape.count(), 1 | 2) {
        return Err(refuse(format!("the sparse array has {} dimensions, not one or two", shape.count())));
    }
    let shape = shape.indices(Csr::LIMIT + 1)?;
    let (rows, cols) =
        (if shape.len() == 2 { shape[0] as usize } else { 1 }, shape[shape.len() - 1] as usize);

    let data = archive.array("data")?;
    if data.shape.len() != dimensions || data.count() > Csr::LIMIT {
        return Err(data.error(format!(
            "has the shape {:?}, which suits neither its format nor the limits",
            data.shape
        )));
    }
    let (is_complex, data_shape, data_strides) = (data.is_complex(), data.shape.clone(), data.strides());
    check_shape(rows, cols, data.count())
        .and(needs.check_kind(is_complex))
        .and(needs.check_shape(rows, cols))
        .map_err(refuse)?;
    drop(data);
    let saved = Saved { archive, format, rows, cols, data_shape, data_strides };
    Ok(if is_complex {
        Matrix::Sparse(saved.read::<Complex>()?).into()
    } else {
        Matrix::Sparse(saved.read::<f64>()?).into()
    })
}

impl Saved<'_> {
    fn read<T: Scalar>(&self) -> Result<Csr<T>> {
        match self.format {
            Format::Csr | Format::Csc | Format::Bsr => self.read_compressed(),
            Format::Coo => self.read_coordinates(),
            Format::Dia => self.read_diagonals(),
        }
    }

    /// Unpacks the values beside whatever `positions` reads.
    fn with_values<T: Scalar, P: Send>(
        &self,
        positions: impl FnOnce() -> Result<P> + Send,
    ) -> Result<(P, Vec<T>)> {
        let (positions, values) = rayon::join(positions, || self.archive.clone().array("data")?.scalars());
        Ok((positions?, values?))
    }

    /// An array of `count` indices below `end`.
    fn indices(&self, name: &str, count: usize, end: usize) -> Result<Vec<u32>> {
        let mut archive = self.archive.clone();
        let array = archive.array(name)?;
        if array.count() != count {
            return Err(array.error(format!("has {} items where the others need {count}", array.count())));
        }
        array.indices(end)
    }

    /// By rows or columns, of single entries or of blocks.
    fn read_compressed<T: Scalar>(&self) -> Result<Csr<T>> {
        let (path, stored) = (self.archive.path, self.data_shape[0]);
        let (height, width, strides) = match (&self.data_shape[..], &self.data_strides[..]) {
            (&[_, height, width], &[block, row, column]) => (height, width, [block, row, column]),
            _ => (1, 1, [1, 0, 0]),
        };
        if !self.rows.is_multiple_of(height) || !self.cols.is_multiple_of(width) {
            let cause =
                format!("blocks of {height} x {width} do not tile a {} x {} matrix", self.rows, self.cols);
            return Err(Error::in_file(path, cause));
        }
        let is_by_columns = self.format == Format::Csc;
        let (major, minor) =
            if is_by_columns { (self.cols, self.rows) } else { (self.rows / height, self.cols / width) };
        let positions =
            || Ok((self.indices("indptr", major + 1, stored + 1)?, self.indices("indices", stored, minor)?));
        let ((mut offsets, indices), values) = self.with_values::<T, _>(positions)?;
        if offsets[0] != 0 || !offsets.is_sorted() {
            return Err(Error::in_file(path, "the array \"indptr\" must ascend from 0"));
        }
        let size = height * width;
        offsets.iter_mut().for_each(|offset| *offset *= size as u32);
        let entry = |outer: u32, k: usize| {
            if size == 1 {
                return if is_by_columns {
                    (indices[k], outer, values[k])
                } else {
                    (outer, indices[k], values[k])
                };
            }
            let (block, i, j) = (k / size, k % size / width, k % width);
            let value = values[block * strides[0] + i * strides[1] + j * strides[2]];
            (outer * height as u32 + i as u32, indices[block] * width as u32 + j as u32, value)
        };
        let count = offsets[major] as usize;
        checked(Csr::from_parts(self.rows, self.cols, count, parts_of_rows(&offsets, entry)), count, path)
    }

    fn read_coordinates<T: Scalar>(&self) -> Result<Csr<T>> {
        let count = self.data_shape[0];
        let positions = || match self.archive.has("coords") {
            true => self.read_coords(count),
            false => Ok((self.indices("row", count, self.rows)?, self.indices("col", count, self.cols)?)),
        };
        let ((rows, columns), values) = self.with_values::<T, _>(positions)?;
        let entries = (0..count).into_par_iter().map(|k| (rows[k], columns[k], values[k]));
        checked(
            Csr::from_parts(self.rows, self.cols, count, entries.chunks(PART_ENTRIES)),
            count,
            self.archive.path,
        )
    }

    /// The rows and the columns, from one array with a row for each dimension.
    fn read_coords(&self, count: usize) -> Result<(Vec<u32>, Vec<u32>)> {
        let mut archive = self.archive.clone();
        let array = archive.array("coords")?;
        if array.shape == [1, count] {
            return array.indices(self.cols).map(|columns| (vec![0; count], columns));
        }
        if array.shape != [2, count] {
            return Err(
                array.error(format!("has the shape {:?} where there are {count} values", array.shape))
            );
        }
        let (strides, both) = (array.strides(), array.indices(Csr::LIMIT)?);
        let along = |dimension: usize, end: usize| {
            let indices = Vec::from_iter((0..count).map(|k| both[dimension * strides[0] + k * strides[1]]));
            match indices.iter().find(|&&index| index as usize >= end) {
                Some(index) => Err(Error::in_file(
                    self.archive.path,
                    format!("the coordinate {index} is not below {end}"),
                )),
                None => Ok(indices),
            }
        };
        Ok((along(0, self.rows)?, along(1, self.cols)?))
    }

    /// Column `j` of the data lies in column `j` of the matrix. Zeros are padding.
    fn read_diagonals<T: Scalar>(&self) -> Result<Csr<T>> {
        let (diagonals, length) = (self.data_shape[0], self.data_shape[1]);
        let positions = || {
            let mut archive = self.archive.clone();
            let array = archive.array("offsets")?;
            if array.count() != diagonals {
                return Err(array.error(format!("has {} items for {diagonals} diagonals", array.count())));
            }
            array.integers()
        };
        let (offsets, values) = self.with_values::<T, _>(positions)?;
        let entry = |k: usize| {
            let (diagonal, j) = (k / length, k % length);
            let value = values[diagonal * self.data_strides[0] + j * self.data_strides[1]];
            let i = usize::try_from((j as i64).checked_sub(offsets[diagonal])?).ok()?;
            (i < self.rows && j < self.cols && value != T::ZERO).then_some((i as u32, j as u32, value))
        };
        let part = |number: usize| {
            (number * PART_ENTRIES..values.len().min((number + 1) * PART_ENTRIES)).filter_map(entry)
        };
        let parts = (0..values.len().div_ceil(PART_ENTRIES)).into_par_iter().map(part);
        let count = parts.clone().map(Iterator::count).sum();
        checked(
            Csr::from_parts(self.rows, self.cols, count, parts.map(Vec::from_iter)),
            count,
            self.archive.path,
        )
    }
}

//! OpenFOAM's storage by faces, and its way into CSR.

use std::ops::Range;

use rayon::prelude::*;

use super::sort::{PART_ENTRIES, Rows};
use super::{Csr, check_limit};
use crate::{Error, Result, memory};

/// Where the coefficients of an LDU matrix lie. Indices start at 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct LduPattern<'a> {
    pub cells: usize,
    /// Face `f` puts `upper[f]` at `(lower_addr[f], upper_addr[f])`, and `lower[f]` at its mirror image.
    pub lower_addr: &'a [u32],
    pub upper_addr: &'a [u32],
    /// The cell behind each face of the coupled patches, patch after patch.
    pub interface_rows: &'a [u32],
    /// The cell on the other side of each of those faces.
    pub interface_columns: &'a [u32],
}

/// The coefficients of an LDU matrix.
#[derive(Clone, Copy, Debug, Default)]
pub struct LduValues<'a> {
    pub diag: &'a [f64],
    pub upper: &'a [f64],
    /// `None` for a symmetric matrix.
    pub lower: Option<&'a [f64]>,
    /// OpenFOAM's `interfaceBouCoeffs`, patch after patch. The matrix holds their negatives.
    pub interface: &'a [f64],
}

/// Which coefficient goes to each entry of the CSR form, worked out once for a mesh.
///
/// Entries draw on the sequence `diag, sums, upper, lower`. `sums` has the few entries that are more than a
/// copy: those of interfaces, and positions given twice. So a device can place all others by a plain gather.
#[derive(Clone, Debug)]
pub struct LduMap {
    cells: usize,
    faces: usize,
    interface_faces: usize,
    sources: Vec<u32>,
    /// For each sum, its stretch of `terms`.
    sums: Vec<Range<usize>>,
    /// Positions in the sequence `diag, upper, lower, interface`.
    terms: Vec<u32>,
}

impl LduMap {
    /// The map, and the CSR form filled with zeros.
    pub fn new(pattern: &LduPattern) -> Result<(Self, Csr)> {
        Self::of_part(pattern, 0, pattern.cells)
    }

    /// The same for the rows from `first` on of a matrix with `cols` columns, in whose numbers the `interface_columns` are.
    pub(crate) fn of_part(pattern: &LduPattern, first: usize, cols: usize) -> Result<(Self, Csr)> {
        let &LduPattern { cells, lower_addr, upper_addr, interface_rows, interface_columns } = pattern;
        let (faces, interface_faces) = (lower_addr.len(), interface_rows.len());
        check_length("upperAddr", upper_addr.len(), faces)?;
        check_length("the interfaces' columns", interface_columns.len(), interface_faces)?;
        let copies = cells.saturating_add(2 * faces);
        let count = copies.saturating_add(interface_faces);
        check_limit(count)?;
        memory::ensure(
            Rows::<u32>::bytes(cells, count) + 16 * (count + interface_faces),
            "the mesh's pattern",
        )?;
        for (rows, columns, limit) in
            [(lower_addr, upper_addr, cells), (interface_rows, interface_columns, cols)]
        {
            if let Some((i, j)) =
                rows.iter().zip(columns).find(|&(&i, &j)| i as usize >= cells || j as usize >= limit)
            {
                return Err(Error::Input(format!(
                    "a face joins cells {i} and {j}, but there are only {cells} cells"
                )));
            }
        }

        let first = first as u32;
        let entry = |term: usize| {
            let (i, j) = match term.checked_sub(cells) {
                None => (term as u32, first + term as u32),
                Some(face) if face < faces => (lower_addr[face], first + upper_addr[face]),
                Some(face) if face < 2 * faces => {
                    (upper_addr[face - faces], first + lower_addr[face - faces])
                }
                Some(_) => (interface_rows[term - copies], interface_columns[term - copies]),
            };
            (i, j, term as u32)
        };
        let part = |start: usize| (start..count.min(start + PART_ENTRIES)).map(entry).collect();
        let parts = (0..count).into_par_iter().step_by(PART_ENTRIES).map(part);
        let Rows { mut offsets, mut columns, values: mut sources, .. } =
            Rows::sort(cells, count, parts, None::<fn(u32) -> u32>);

        // Each position keeps one entry, in place. Until the sums are counted, theirs stand as `SUM`.
        const SUM: u32 = u32::MAX;
        let (mut sums, mut terms, mut at, mut kept) = (Vec::new(), Vec::new(), 0, 0);
        for end in &mut offsets[1..] {
            while at < *end as usize {
                let repeats = columns[at..*end as usize].iter().take_while(|&&j| j == columns[at]).count();
                let is_copy = repeats == 1 && (sources[at] as usize) < copies;
                if !is_copy {
                    sums.push(terms.len()..terms.len() + repeats);
                    terms.extend(&sources[at..at + repeats]);
                }
                (columns[kept], sources[kept]) = (columns[at], if is_copy { sources[at] } else { SUM });
                (at, kept) = (at + repeats, kept + 1);
            }
            *end = kept as u32;
        }
        columns.truncate(kept);
        sources.truncate(kept);
        let mut places = cells as u32..;
        for source in sources.iter_mut().filter(|source| **source as usize >= cells) {
            *source = if *source == SUM { places.next().unwrap_or(SUM) } else { *source + sums.len() as u32 };
        }
        let map = Self { cells, faces, interface_faces, sources, sums, terms };
        Ok((map, Csr::from_sorted(cols, offsets, columns, vec![0.0; kept])))
    }

    /// For each CSR entry, its position in `diag, sums, upper, lower`.
    pub fn sources(&self) -> &[u32] {
        &self.sources
    }

    /// The entries that are more than a copy. Fails if an array of `values` has the wrong length.
    pub fn sums(&self, values: &LduValues) -> Result<Vec<f64>> {
        let lower = values.lower.unwrap_or(values.upper);
        check_length("diag", values.diag.len(), self.cells)?;
        check_length("upper", values.upper.len(), self.faces)?;
        check_length("lower", lower.len(), self.faces)?;
        check_length("bouCoeffs", values.interface.len(), self.interface_faces)?;
        let term = |&at: &u32| {
            let value = pick([values.diag, values.upper, lower, values.interface], at);
            if (at as usize) < self.cells + 2 * self.faces { value } else { -value }
        };
        Ok(self.sums.iter().map(|terms| self.terms[terms.clone()].iter().map(term).sum()).collect())
    }

    /// Puts `values` into the CSR form that came with this map.
    pub fn fill(&self, values: &LduValues, matrix: &mut Csr) -> Result<()> {
        self.place(values, matrix.values_mut())
    }

    pub(crate) fn place(&self, values: &LduValues, entries: &mut [f64]) -> Result<()> {
        check_length("the CSR values", entries.len(), self.sources.len())?;
        let parts = [values.diag, &self.sums(values)?, values.upper, values.lower.unwrap_or(values.upper)];
        let entries = entries.par_iter_mut().zip(&self.sources);
        entries.with_min_len(1 << 16).for_each(|(entry, &source)| *entry = pick(parts, source));
        Ok(())
    }
}

/// Item `at` of the parts laid end to end.
fn pick(parts: [&[f64]; 4], at: u32) -> f64 {
    let mut at = at as usize;
    for part in &parts[..3] {
        if at < part.len() {
            return part[at];
        }
        at -= part.len();
    }
    parts[3][at]
}

fn check_length(name: &str, given: usize, needed: usize) -> Result<()> {
    if given != needed {
        return Err(Error::Input(format!("{name} has {given} items where the mesh needs {needed}")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::Matrix;

    /// Three cells in a row; one cyclic pair joins the ends, another repeats the first face.
    const RING: LduPattern = LduPattern {
        cells: 3,
        lower_addr: &[0, 1],
        upper_addr: &[1, 2],
        interface_rows: &[0, 2, 0, 1],
        interface_columns: &[2, 0, 1, 0],
    };

    #[test]
    fn one_map_serves_symmetric_and_asymmetric_values() {
        let (map, mut a) = LduMap::new(&RING).unwrap();
        let mut values = LduValues {
            diag: &[1.0, 2.0, 3.0],
            upper: &[4.0, 5.0],
            lower: None,
            interface: &[6.0, 7.0, 0.5, 0.25],
        };
        let by_rows = |a: &Csr| Matrix::Sparse(a.transpose()).into_dense().unwrap().into_values();
        map.fill(&values, &mut a).unwrap();
        assert_eq!(by_rows(&a), [1.0, 3.5, -6.0, 3.75, 2.0, 5.0, -7.0, 5.0, 3.0]);
        values.lower = Some(&[8.0, 9.0]);
        map.fill(&values, &mut a).unwrap();
        assert_eq!(by_rows(&a), [1.0, 3.5, -6.0, 7.75, 2.0, 5.0, -7.0, 9.0, 3.0]);
    }

    #[test]
    fn wrong_addresses_and_lengths_are_refused() {
        assert!(LduMap::new(&LduPattern { upper_addr: &[1, 3], ..RING }).is_err());
        assert!(LduMap::new(&LduPattern { upper_addr: &[1], ..RING }).is_err());
        let (map, mut a) = LduMap::new(&RING).unwrap();
        assert!(map.fill(&LduValues::default(), &mut a).is_err());
    }
}

//! A rank's rows as its leader is to have them: by rows, and numbered group after group.

use super::partition::Partition;
use super::team::in_order;
use crate::iterative::solver::check_values;
use crate::matrix::{Csr, LduMap, LduPattern, LduValues};
use crate::{Error, Result};

/// From the caller's numbers, which go rank after rank, to the leaders'.
pub struct Renumbering {
    /// In the caller's numbers.
    given: Partition,
    /// Each rank's first row in the leaders' numbers.
    firsts: Vec<usize>,
    rank: usize,
}

impl Renumbering {
    /// `sizes` starts with each rank's rows.
    pub fn new(sizes: &[[usize; 2]], leader_of: &[usize], rank: usize) -> Self {
        let given = Partition::of_lengths(sizes.iter().map(|size| size[0]));
        let (mut firsts, mut before) = (vec![0; sizes.len()], 0);
        for rank in in_order(leader_of) {
            firsts[rank] = before;
            before += given.of(rank).len();
        }
        Self { given, firsts, rank }
    }

    fn rows(&self) -> usize {
        self.given.total()
    }

    fn columns(&self, given: &[u32]) -> Result<Vec<u32>> {
        if let Some(j) = given.iter().find(|&&j| j as usize >= self.rows()) {
            return Err(Error::Input(format!(
                "there is no column {j}: the ranks have {} rows in all",
                self.rows()
            )));
        }
        let renumbered = |&j: &u32| {
            let owner = self.given.owner(j as usize);
            (self.firsts[owner] + j as usize - self.given.of(owner).start) as u32
        };
        Ok(given.iter().map(renumbered).collect())
    }
}

/// The way from the caller's values to those rows.
pub enum OwnRows {
    /// The caller's entry for each, unless their order is the same.
    Csr(Option<Vec<u32>>),
    Mesh(LduMap),
}

impl OwnRows {
    /// Also gives the pattern.
    pub fn of_csr(a: &Csr, numbers: &Renumbering) -> Result<(Self, Csr)> {
        let columns = numbers.columns(a.columns())?;
        let mut sources = Vec::from_iter(0..a.nnz() as u32);
        (0..a.rows()).for_each(|i| sources[a.span(i)].sort_unstable_by_key(|&k| columns[k as usize]));
        let columns = sources.iter().map(|&k| columns[k as usize]).collect();
        let pattern = Csr::new(numbers.rows(), a.offsets().to_vec(), columns, vec![0.0; a.nnz()])?;
        Ok((Self::Csr(Some(sources).filter(|sources| !sources.is_sorted())), pattern))
    }

    pub fn of_mesh(mesh: &LduPattern, numbers: &Renumbering) -> Result<(Self, Csr)> {
        let mesh = LduPattern { interface_columns: &numbers.columns(mesh.interface_columns)?, ..*mesh };
        let (map, pattern) = LduMap::of_part(&mesh, numbers.firsts[numbers.rank], numbers.rows())?;
        Ok((Self::Mesh(map), pattern))
    }

    pub fn is_mesh(&self) -> bool {
        matches!(self, Self::Mesh(_))
    }

    pub fn fill(&self, values: &[f64], to: &mut [f64]) -> Result<()> {
        let Self::Csr(sources) = self else {
            return Err(Error::Input("this solver was made for LDU values".into()));
        };
        check_values(values.len(), to.len())?;
        match sources {
            None => to.copy_from_slice(values),
            Some(sources) => to.iter_mut().zip(sources).for_each(|(to, &k)| *to = values[k as usize]),
        }
        Ok(())
    }

    pub fn fill_from_mesh(&self, values: &LduValues, to: &mut [f64]) -> Result<()> {
        let Self::Mesh(map) = self else {
            return Err(Error::Input("this solver was made for CSR values".into()));
        };
        map.place(values, to)
    }
}

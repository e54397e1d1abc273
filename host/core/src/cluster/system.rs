//! Getting a matrix and its vectors onto the ranks, and a solution back.

use super::Ranks;
use super::partition::{Partition, check_shares, order, renumbered};
use super::rows::{Asymmetry, RowBlock, asymmetry};
use crate::iterative::Method;
use crate::iterative::SYMMETRY_TOLERANCE;
use crate::iterative::solver::{check_matrix, not_square, not_symmetric};
use crate::matrix::{Csr, Generator, LinearMap, check_limit};
use crate::{Error, Result};

/// A rank's rows of a square matrix, and the method that is to solve it.
pub struct System {
    pub(super) a: RowBlock,
    pub(super) method: Method,
    nnz: usize,
}

/// Which elements of a whole vector each rank holds.
pub struct Numbering {
    ranks: Ranks,
    partition: Partition,
    /// On rank 0, the rows in the order of the partition, unless that is their own.
    order: Option<Vec<u32>>,
}

impl System {
    /// The rows that each rank already holds. Rank 0 has the first ones, rank 1 the next, and so on; a rank may have none.
    /// Columns are numbered as in the whole matrix. A vector has an element for each of the rank's rows.
    ///
    /// PCG refuses a matrix that is not symmetric. A refusal reaches every rank.
    pub fn from_rows(ranks: &Ranks, own: Csr, method: Method) -> Result<Self> {
        let Self { a, nnz, .. } = Self::unchecked(ranks, own, method)?;
        if method.needs_symmetric_definite() {
            let (pattern, values) = ranks.together(a.to_local(ranks))?;
            let refusal =
                |Asymmetry { position, entry_and_mirror }| Err(not_symmetric(position, entry_and_mirror));
            ranks
                .together(asymmetry(ranks, &pattern, &values, SYMMETRY_TOLERANCE)?.map_or(Ok(()), refusal))?;
        }
        Ok(Self { a, method, nnz })
    }

    /// The same, with no test of symmetry.
    pub(super) fn unchecked(ranks: &Ranks, own: Csr, method: Method) -> Result<Self> {
        let (rows, nnz) = (Partition::of_lengths(ranks.all(own.rows())?), ranks.total(own.nnz())?);
        ranks.together(if own.cols() == rows.total() {
            Ok(())
        } else {
            Err(not_square(rows.total(), own.cols()))
        })?;
        Ok(Self { a: RowBlock { rows, own }, method, nnz })
    }

    /// Partitions a matrix by `shares` of its work. Rank 0 alone gives it, and keeps only its own rows.
    pub fn scatter(
        ranks: &Ranks,
        whole: Option<Csr>,
        method: Method,
        shares: &[f64],
    ) -> Result<(Self, Numbering)> {
        check_shares(shares, ranks.size())?;
        ranks.together(match (&whole, ranks.rank()) {
            (Some(a), 0) => check_matrix(a, method),
            (None, 1..) => Ok(()),
            _ => Err(Error::Input("rank 0, and no other, must give the matrix".into())),
        })?;
        let (mut whole, mut size, mut new_order) = (whole, [0; 2], None);
        if let Some(a) = &mut whole {
            (size, new_order) = ([a.rows(), a.nnz()], order(a, shares));
            if let Some(order) = &new_order {
                *a = renumbered(a, order)?;
            }
        }
        let [rows, nnz] = ranks.all(size)?[0];
        let own = whole.map_or_else(|| Csr::from_entries(0, rows, Vec::new()), Ok)?;
        let partition = Partition::by_weight(ranks, &own, shares)?;
        let mut a = RowBlock { rows: Partition::all_to(0, ranks.size(), rows), own };
        a.move_to(ranks, &partition)?;
        let numbering = Numbering { ranks: ranks.clone(), partition, order: new_order };
        Ok((Self { a, method, nnz }, numbering))
    }

    /// Each rank builds its own rows, a slab of the grid.
    pub fn generate(
        ranks: &Ranks,
        generator: Generator,
        method: Method,
        shares: &[f64],
    ) -> Result<(Self, Numbering)> {
        if let Generator::Dense(_) = generator {
            return Self::scatter(
                ranks,
                (ranks.rank() == 0).then(|| generator.sparse()).transpose()?,
                method,
                shares,
            );
        }
        check_shares(shares, ranks.size())?;
        check_limit(generator.order())?;
        let partition = Partition::by_shares(generator.order(), shares);
        let rows = partition.of(ranks.rank());
        check_limit(rows.len().saturating_mul(generator.nnz() / generator.order().max(1)))?;
        let own = Csr::from_rows(rows.len(), partition.total(), |i, entries| {
            generator.row(rows.start + i, entries)
        })?;
        let system = Self { a: RowBlock { rows: partition.clone(), own }, method, nnz: generator.nnz() };
        Ok((system, Numbering { ranks: ranks.clone(), partition, order: None }))
    }

    /// Of the whole matrix.
    pub fn rows(&self) -> usize {
        self.a.rows.total()
    }

    /// Of the whole matrix.
    pub fn nnz(&self) -> usize {
        self.nnz
    }

    /// This rank's rows. After [`System::scatter`], rows and columns stand in the order that it chose.
    pub fn own_rows(&self) -> &Csr {
        &self.a.own
    }

    /// This rank's elements of the matrix times ones.
    pub fn row_sums(&self) -> Vec<f64> {
        self.a.own.fold_rows(|_| 0.0, |sum, _, value| sum + value)
    }
}

impl Numbering {
    /// How many elements this rank holds.
    pub fn own_rows(&self) -> usize {
        self.partition.of(self.ranks.rank()).len()
    }

    fn on_first(&self) -> Partition {
        Partition::all_to(0, self.ranks.size(), self.partition.total())
    }

    /// This rank's elements of a vector that rank 0 gives. The others give an empty one.
    pub fn scatter(&self, whole: &[f64]) -> Result<Vec<f64>> {
        self.ranks.together(check_length(whole, self.on_first().of(self.ranks.rank()).len()))?;
        let ordered =
            self.order.as_ref().map(|order| Vec::from_iter(order.iter().map(|&i| whole[i as usize])));
        self.on_first().shift(&self.ranks, &self.partition, ordered.as_deref().unwrap_or(whole))
    }

    /// The whole vector on rank 0, and an empty one on the others.
    pub fn gather(&self, own: &[f64]) -> Result<Vec<f64>> {
        self.ranks.together(check_length(own, self.own_rows()))?;
        let ordered = self.partition.shift(&self.ranks, &self.on_first(), own)?;
        let Some(order) = &self.order else { return Ok(ordered) };
        let mut whole = vec![0.0; order.len()];
        order.iter().zip(ordered).for_each(|(&i, value)| whole[i as usize] = value);
        Ok(whole)
    }
}

fn check_length(vector: &[f64], rows: usize) -> Result<()> {
    if vector.len() != rows {
        return Err(Error::Input(format!(
            "a vector has {} elements where this rank needs {rows}",
            vector.len()
        )));
    }
    Ok(())
}

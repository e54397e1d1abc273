//! Who owns which rows. All rows stand in one order that keeps neighbours close, and each rank owns a stretch of
//! it, so that shifting a cut moves rows between ranks that already share a border.

use std::ops::Range;

use bytemuck::Pod;

use super::Ranks;
use crate::matrix::{Csr, Dense, transpose_pattern, zeroed};
use crate::{Error, Result};

/// An iteration's passes over the vectors cost a row as much as this many entries.
const ROW_WEIGHT: usize = 8;

/// The work in so many rows and entries.
pub fn weight(rows: usize, entries: usize) -> usize {
    entries + ROW_WEIGHT * rows
}

/// The work in the first `rows` rows.
pub fn weight_before(a: &Csr, rows: usize) -> usize {
    weight(rows, a.offsets()[rows] as usize)
}

/// Refuses shares that cannot split rows among `ranks`.
pub fn check_shares(shares: &[f64], ranks: usize) -> Result<()> {
    if shares.len() != ranks {
        return Err(Error::Input(format!(
            "there are {} shares for {ranks} ranks; give one each",
            shares.len()
        )));
    }
    let sum: f64 = shares.iter().sum();
    if shares.iter().any(|&share| share < 0.0) || !sum.is_normal() {
        return Err(Error::Input("shares must be numbers from 0 up, and not all 0".into()));
    }
    Ok(())
}

/// Where each rank's rows start, and where the last one's end.
#[derive(Clone, Debug, PartialEq)]
pub struct Partition(Vec<usize>);

impl Partition {
    pub fn of_lengths(lengths: impl IntoIterator<Item = usize>) -> Self {
        let mut cuts = vec![0];
        lengths.into_iter().for_each(|length| cuts.push(cuts[cuts.len() - 1] + length));
        Self(cuts)
    }

    pub fn all_to(owner: usize, ranks: usize, rows: usize) -> Self {
        Self::of_lengths((0..ranks).map(|rank| if rank == owner { rows } else { 0 }))
    }

    /// Splits `total` equal items. A share of 0 gets none.
    pub fn by_shares(total: usize, shares: &[f64]) -> Self {
        let before = |rank: usize| shares[..rank].iter().sum::<f64>();
        let cut = |rank| (total as f64 * (before(rank) / before(shares.len()))).round() as usize;
        Self((0..=shares.len()).map(cut).collect())
    }

    /// Splits the work in a matrix, of which this rank has the rows `own`.
    pub fn by_weight(ranks: &Ranks, own: &Csr, shares: &[f64]) -> Result<Self> {
        let weights = Self::of_lengths(ranks.all(weight_before(own, own.rows()))?);
        let (start, mut row) = (weights.of(ranks.rank()).start, 0);
        let rows_before = |&goal: &usize| {
            while row < own.rows() && start + weight_before(own, row) < goal {
                row += 1;
            }
            row
        };
        let counts: Vec<_> = Self::by_shares(weights.total(), shares).0.iter().map(rows_before).collect();
        let (all, _) = ranks.deal(&vec![&counts[..]; ranks.size()])?;
        Ok(Self((0..counts.len()).map(|cut| all[cut..].iter().step_by(counts.len()).sum()).collect()))
    }

    pub fn of(&self, rank: usize) -> Range<usize> {
        self.0[rank]..self.0[rank + 1]
    }

    pub fn owner(&self, row: usize) -> usize {
        self.0.partition_point(|&cut| cut <= row) - 1
    }

    pub fn total(&self) -> usize {
        self.0[self.0.len() - 1]
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.windows(2).map(|pair| pair[0]..pair[1])
    }

    /// The rank with the most rows.
    pub fn largest(&self) -> usize {
        self.ranges().enumerate().max_by_key(|(rank, rows)| (rows.len(), !rank)).map_or(0, |(rank, _)| rank)
    }

    /// How many of `rows` each rank owns.
    pub fn overlaps(&self, rows: Range<usize>) -> Vec<usize> {
        self.ranges().map(|own| (own.start.max(rows.start)..own.end.min(rows.end)).len()).collect()
    }

    /// How many of these ascending rows each rank owns.
    pub fn counts(&self, rows: &[u32]) -> Vec<usize> {
        let before = |cut: usize| rows.partition_point(|&row| (row as usize) < cut);
        self.ranges().map(|own| before(own.end) - before(own.start)).collect()
    }

    /// [`Partition::shift`] for several vectors.
    pub fn shift_columns(&self, ranks: &Ranks, to: &Self, own: &Dense) -> Result<Dense> {
        let columns =
            (0..own.cols()).map(|c| self.shift(ranks, to, own.column(c))).collect::<Result<Vec<_>>>()?;
        Dense::new(to.of(ranks.rank()).len(), own.cols(), columns.concat())
    }

    /// This rank's elements of a vector under the partition `to`, from those under this one.
    pub fn shift<T: Pod>(&self, ranks: &Ranks, to: &Self, own: &[T]) -> Result<Vec<T>> {
        let (old, new) = (self.of(ranks.rank()), to.of(ranks.rank()));
        let mut moved = zeroed(new.len())?;
        let parts = crate::ranks::pieces(own, &to.overlaps(old));
        ranks.exchange(&parts, (&mut moved, &self.overlaps(new)), &mut || ())?;
        Ok(moved)
    }
}

/// An order of the rows of a square matrix in which the cuts for `shares` sever few couplings, unless the given
/// order severs no more.
///
/// It is recursive graph bisection by weight (Simon, *Comput. Syst. Eng.* 2, 1991). Each part is laid out breadth first
/// from one of its far ends.
pub fn order(a: &Csr, shares: &[f64]) -> Option<Vec<u32>> {
    let shares: Vec<f64> = shares.iter().copied().filter(|&share| share > 0.0).collect();
    if shares.len() < 2 {
        return None;
    }
    let [offsets, columns, _] = transpose_pattern(a.cols(), a.offsets(), a.columns());
    let mut graph = Graph { a, offsets, columns, is_open: vec![false; a.rows()] };
    let given: Vec<u32> = (0..a.rows() as u32).collect();
    let mut order = given.clone();
    graph.bisect(&mut order, &shares);
    (graph.severed(&order, &shares) < graph.severed(&given, &shares)).then_some(order)
}

struct Graph<'a> {
    a: &'a Csr,
    /// Of the transpose.
    offsets: Vec<u32>,
    columns: Vec<u32>,
    /// The rows that the search under way has yet to reach.
    is_open: Vec<bool>,
}

impl Graph<'_> {
    fn weight(&self, row: u32) -> usize {
        self.a.span(row as usize).len() + ROW_WEIGHT
    }

    /// How many of `rows` make up the first `count` shares.
    fn cut(&self, rows: &[u32], shares: &[f64], count: usize) -> usize {
        let goal = Partition::by_shares(rows.iter().map(|&row| self.weight(row)).sum(), shares).0[count];
        let mut weight = 0;
        let is_past = |&row: &u32| {
            weight += self.weight(row);
            weight > goal
        };
        rows.iter().position(is_past).unwrap_or(rows.len())
    }

    fn bisect(&mut self, rows: &mut [u32], shares: &[f64]) {
        // Each search starts where the last one ended.
        for _ in 0..2 {
            self.search(rows);
        }
        if shares.len() > 1 {
            let (first, second) = rows.split_at_mut(self.cut(rows, shares, shares.len() / 2));
            self.bisect(first, &shares[..shares.len() / 2]);
            self.bisect(second, &shares[shares.len() / 2..]);
        }
    }

    /// Reorders `rows` breadth first from the last of them, a connected piece at a time.
    fn search(&mut self, rows: &mut [u32]) {
        rows.iter().for_each(|&row| self.is_open[row as usize] = true);
        let (mut queue, mut visited) = (Vec::with_capacity(rows.len()), 0);
        for start in rows.iter().rev() {
            queue.extend(std::mem::take(&mut self.is_open[*start as usize]).then_some(*start));
            while let Some(row) = queue.get(visited).map(|&row| row as usize) {
                let mirrored = &self.columns[self.offsets[row] as usize..self.offsets[row + 1] as usize];
                let neighbours = self.a.row(row).0.iter().chain(mirrored);
                queue.extend(neighbours.filter(|&&j| std::mem::take(&mut self.is_open[j as usize])));
                visited += 1;
            }
        }
        rows.copy_from_slice(&queue);
    }

    /// The entries that couple two ranks.
    fn severed(&self, order: &[u32], shares: &[f64]) -> usize {
        let goals = Partition::by_shares(weight_before(self.a, order.len()), shares).0;
        let (mut owners, mut weight) = (vec![0; order.len()], 0);
        for &row in order {
            owners[row as usize] = goals.partition_point(|&goal| goal <= weight);
            weight += self.weight(row);
        }
        let of_row = |i: usize| self.a.entries(i).filter(|&(j, _)| owners[j] != owners[i]).count();
        (0..order.len()).map(of_row).sum()
    }
}

/// The matrix whose row and column `k` are row and column `order[k]` of `a`.
pub fn renumbered(a: &Csr, order: &[u32]) -> Result<Csr> {
    let mut places = vec![0; order.len()];
    order.iter().zip(0..).for_each(|(&row, place)| places[row as usize] = place);
    Csr::from_rows(a.rows(), a.cols(), |k, entries| {
        entries.extend(a.entries(order[k] as usize).map(|(j, value)| (places[j], value)));
        entries.sort_unstable_by_key(|entry| entry.0);
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::Generator;

    #[test]
    fn shares_of_zero_get_nothing() {
        assert_eq!(Partition::by_shares(10, &[0.0, 0.1, 0.0, 0.3, 0.0]).0, [0, 0, 3, 3, 10, 10]);
        for bad in [[0.0, 0.0], [-1.0, 2.0], [f64::NAN, 1.0], [f64::INFINITY, 1.0]] {
            assert!(check_shares(&bad, 2).is_err());
        }
    }

    #[test]
    fn a_shuffled_grid_is_cut_about_as_well_as_by_planes() {
        let mut shuffle: Vec<u32> = (0..8000).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut shuffle);
        let a = renumbered(&Generator::Poisson(20).sparse().unwrap(), &shuffle).unwrap();
        let shares = [1.0, 2.0, 0.0, 1.0, 4.0];
        let ordered = renumbered(&a, &order(&a, &shares).unwrap()).unwrap();
        let ghosts = |own: Range<usize>| {
            let columns = own.clone().flat_map(|i| ordered.entries(i)).map(|(j, _)| j);
            columns.filter(|j| !own.contains(j)).collect::<std::collections::HashSet<_>>().len()
        };
        // Three planes of 400 cells, each seen from both sides.
        assert!(Partition::by_shares(8000, &shares).ranges().map(ghosts).sum::<usize>() <= 2400);
    }
}

//! The matching of rows to columns with the largest product, by shortest augmenting paths (Duff and Koster).

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rayon::prelude::*;

use super::scaling::equilibrate;
use crate::matrix::Csr;
use crate::{Error, Result};

const UNMATCHED: u32 = u32::MAX;

/// A column for each row, and scales that make those entries 1 in size and no other entry larger.
#[derive(Clone, Debug, PartialEq)]
pub struct Matching {
    pub column_of_row: Vec<u32>,
    pub row_scale: Vec<f64>,
    pub column_scale: Vec<f64>,
}

/// Finds the entries, one in each row and column, whose product is largest in size. Stored zeros are ignored.
///
/// Where the scales would pass the range of doubles, those of [`equilibrate`] take their place.
pub fn match_rows(matrix: &Csr) -> Result<Matching> {
    let n = matrix.rows();
    assert_eq!(n, matrix.cols(), "the matrix must be square");
    let mut assignment = Assignment::start(matrix);
    let mut search = Search::new(n);
    let unmatched = (0..n).filter(|&i| assignment.column_of_row[i] == UNMATCHED).collect::<Vec<_>>();
    let missing = unmatched.into_iter().filter(|&i| !search.augment(&mut assignment, i)).count();
    if missing > 0 {
        return Err(Error::Singular(format!(
            "its structural rank is {}, of {n} rows, so no values in this pattern give an inverse",
            n - missing
        )));
    }
    let Assignment { column_of_row, row_duals, column_duals, .. } = assignment;
    // Rows may gain any factor that columns lose. This one leaves both furthest from overflow.
    let exponents = || row_duals.iter().copied().chain(column_duals.iter().map(|dual| -dual));
    let (least, most) =
        exponents().fold((f64::MAX, f64::MIN), |(least, most), x| (least.min(x), most.max(x)));
    let shift = least.midpoint(most);
    let row_scale: Vec<f64> = row_duals.iter().map(|dual| (dual - shift).exp()).collect();
    let column_scale: Vec<f64> = column_duals.iter().map(|dual| (dual + shift).exp()).collect();
    let is_in_range = row_scale.iter().chain(&column_scale).all(|scale| scale.is_normal());
    let (row_scale, column_scale) = if is_in_range { (row_scale, column_scale) } else { equilibrate(matrix) };
    Ok(Matching { column_of_row, row_scale, column_scale })
}

/// A partial matching, with duals under which no entry has negative slack and matched entries have none.
struct Assignment<'a> {
    matrix: &'a Csr,
    /// Minus the logarithm of each entry's size; infinite for a zero.
    costs: Vec<f64>,
    row_duals: Vec<f64>,
    column_duals: Vec<f64>,
    column_of_row: Vec<u32>,
    row_of_column: Vec<u32>,
}

impl<'a> Assignment<'a> {
    /// Matches greedily among the entries without slack, the diagonal first.
    fn start(matrix: &'a Csr) -> Self {
        let n = matrix.rows();
        let costs: Vec<f64> = matrix.values().par_iter().map(|value| -value.abs().ln()).collect();
        let least = |i: usize| costs[matrix.span(i)].iter().fold(f64::MAX, |least, &cost| least.min(cost));
        let row_duals: Vec<f64> = (0..n).into_par_iter().map(least).collect();
        let mut column_duals = vec![f64::MAX; n];
        for (i, row_dual) in row_duals.iter().enumerate() {
            for (&j, cost) in matrix.row(i).0.iter().zip(&costs[matrix.span(i)]) {
                column_duals[j as usize] = column_duals[j as usize].min(cost - row_dual);
            }
        }
        let (column_of_row, row_of_column) = (vec![UNMATCHED; n], vec![UNMATCHED; n]);
        let mut this = Self { matrix, costs, row_duals, column_duals, column_of_row, row_of_column };
        for diagonal_only in [true, false] {
            for i in 0..n {
                if this.column_of_row[i] != UNMATCHED {
                    continue;
                }
                let is_open = |j: usize| (j == i || !diagonal_only) && this.row_of_column[j] == UNMATCHED;
                let tight = this.slacks(i).find(|&(j, slack)| slack == 0.0 && is_open(j));
                if let Some((j, _)) = tight {
                    (this.column_of_row[i], this.row_of_column[j]) = (j as u32, i as u32);
                }
            }
        }
        this
    }

    /// The columns of the nonzeros of row `i`, each with its slack.
    fn slacks(&self, i: usize) -> impl Iterator<Item = (usize, f64)> {
        let entries = self.matrix.row(i).0.iter().zip(&self.costs[self.matrix.span(i)]);
        entries.filter(|(_, cost)| cost.is_finite()).map(move |(&j, cost)| {
            (j as usize, (cost - self.row_duals[i] - self.column_duals[j as usize]).max(0.0))
        })
    }
}

/// Dijkstra's search over columns, with arrays that are reused from row to row.
struct Search {
    distances: Vec<f64>,
    reached_from: Vec<u32>,
    reached: Vec<u32>,
    /// The bits of a distance, the order of arrival (so that ties go breadth first), and the column.
    queue: BinaryHeap<Reverse<(u64, u32, u32)>>,
}

impl Search {
    fn new(n: usize) -> Self {
        Self {
            distances: vec![f64::INFINITY; n],
            reached_from: vec![0; n],
            reached: Vec::new(),
            queue: BinaryHeap::new(),
        }
    }

    /// Matches row `root` along the cheapest path to a free column, if there is one.
    fn augment(&mut self, assignment: &mut Assignment, root: usize) -> bool {
        self.reached.clear();
        self.queue.clear();
        let Some((mut j, length)) = self.shortest_path(assignment, root) else {
            // No later path can lead through these columns either.
            self.reached.iter().for_each(|&j| self.distances[j as usize] = f64::NEG_INFINITY);
            return false;
        };
        assignment.row_duals[root] += length;
        for &j in &self.reached {
            let lead = length - std::mem::replace(&mut self.distances[j as usize], f64::INFINITY);
            if lead > 0.0 {
                assignment.column_duals[j as usize] -= lead;
                assignment.row_duals[assignment.row_of_column[j as usize] as usize] += lead;
            }
        }
        while j != UNMATCHED {
            let i = self.reached_from[j as usize];
            assignment.row_of_column[j as usize] = i;
            j = std::mem::replace(&mut assignment.column_of_row[i as usize], j);
        }
        true
    }

    /// The nearest free column and its distance.
    fn shortest_path(&mut self, assignment: &Assignment, root: usize) -> Option<(u32, f64)> {
        let (mut end, mut length) = (None, f64::INFINITY);
        let (mut i, mut so_far) = (root, 0.0);
        loop {
            for (j, slack) in assignment.slacks(i) {
                let distance = so_far + slack;
                if distance < length && distance < self.distances[j] {
                    (self.distances[j], self.reached_from[j]) = (distance, i as u32);
                    self.reached.push(j as u32);
                    if assignment.row_of_column[j] == UNMATCHED {
                        (end, length) = (Some(j as u32), distance);
                    } else {
                        self.queue.push(Reverse((distance.to_bits(), self.reached.len() as u32, j as u32)));
                    }
                }
            }
            let mut nearest = std::iter::from_fn(|| self.queue.pop())
                .map(|Reverse((bits, _, j))| (f64::from_bits(bits), j as usize));
            match nearest.find(|&(distance, j)| distance == self.distances[j]) {
                Some((distance, j)) if distance < length => {
                    (i, so_far) = (assignment.row_of_column[j] as usize, distance);
                }
                _ => return end.map(|j| (j, length)),
            }
        }
    }
}

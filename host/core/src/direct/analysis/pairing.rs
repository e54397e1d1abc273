//! Candidates for 2x2 pivots of a symmetric matrix, from the cycles of a matching.
//!
//! Duff and Pralet (2005), "Strategies for scaling and pivoting for sparse symmetric indefinite problems", SIAM J.
//! Matrix Anal. Appl. 27.

use rayon::prelude::*;

use super::matching::{Matching, match_part};
use crate::matrix::{Csr, Scalar};

/// A scaled diagonal entry of this size is a good pivot alone.
const GOOD_PIVOT: f64 = 0.05;

/// Pairs of rows, and a symmetric scale that makes the entry of each pair 1/2 to 2 in size and no entry above 2.
#[derive(Clone, Debug, PartialEq)]
pub struct Pairing {
    /// Each row's partner, or the row itself.
    pub partners: Vec<u32>,
    pub scale: Vec<f64>,
    /// As [`Matching::unmatched`].
    pub unmatched: Vec<usize>,
}

/// Pairs the rows of a symmetric matrix, given with both triangles, along its largest entries.
///
/// Pairs cost fill, so two rows that are both good pivots stay single.
pub fn match_symmetric<T: Scalar>(matrix: &Csr<T>) -> Pairing {
    let Matching { column_of_row, row_scale, column_scale, unmatched } = match_part(matrix, true, &|_| ());
    let scale: Vec<f64> = row_scale.iter().zip(&column_scale).map(|(r, c)| r.sqrt() * c.sqrt()).collect();
    let rows = (0..matrix.rows()).into_par_iter().with_min_len(4096);
    let diagonal: Vec<f64> = rows.map(|i| matrix.get(i, i).abs() * scale[i] * scale[i]).collect();
    let is_pair = |&&[i, j]: &&[usize; 2]| {
        diagonal[i].min(diagonal[j]) < GOOD_PIVOT && (unmatched.is_empty() || matrix.get(i, j) != T::ZERO)
    };
    let mut partners: Vec<u32> = (0..matrix.rows() as u32).collect();
    let mut is_seen = vec![false; matrix.rows()];
    let mut cycle = Vec::new();
    for start in 0..matrix.rows() {
        cycle.clear();
        let mut i = start;
        while !std::mem::replace(&mut is_seen[i], true) {
            cycle.push(i);
            i = column_of_row[i] as usize;
        }
        if cycle.len() % 2 == 1 {
            // One row of an odd cycle stays single: the one that makes the best pivot alone.
            let best = (0..cycle.len()).max_by(|&a, &b| diagonal[cycle[a]].total_cmp(&diagonal[cycle[b]]));
            cycle.rotate_left(best.map_or(0, |k| k + 1));
        }
        for &[i, j] in cycle.as_chunks().0.iter().filter(is_pair) {
            (partners[i], partners[j]) = (j as u32, i as u32);
        }
    }
    Pairing { partners, scale, unmatched }
}

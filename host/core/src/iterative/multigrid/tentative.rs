//! The tentative prolongator of a level with nodes: the near-null space, cut along the aggregates and made orthonormal in each.
//!
//! Vaněk, Brezina and Mandel, *Numer. Math.* 88, 2001.

use hotloop_device::sparse::aggregation::ALONE;
use hotloop_device::sparse::scalars::quotient;
use rayon::prelude::*;

use crate::iterative::near_null_space::{NearNullSpace, Nodes};
use crate::matrix::{Csr, Dense, transpose_pattern};
use crate::{Result, memory};

/// A vector that keeps less of its length in an aggregate depends on the earlier ones there.
const DEPENDENT: f64 = 1e-10;

/// A row whose smoother's weight is this near its inverse diagonal is held, as by a penalty. Smoothing alone settles it.
const HELD: f64 = 0.9;

/// `T` and the coarse vectors `R`, where `T R` gives the fine vectors in every row that has an aggregate and is not held.
///
/// Lengths are weighted by the diagonal, so the units of the unknowns do not matter. A dependent vector leaves a column of zeros.
pub fn factor(
    NearNullSpace { nodes, vectors }: &NearNullSpace,
    [inverse_diagonal, weights]: [&[f64]; 2],
    (of_node, count): (&[u32], usize),
) -> Result<(Csr, Dense)> {
    let (rows, k) = (vectors.rows(), vectors.cols());
    memory::ensure((20 * k + 32) * rows + 16 * count * k * k, "multigrid")?;
    let of_row = Vec::from_iter(nodes.of_rows().into_iter().map(|node| of_node[node as usize]));
    let mut offsets = vec![0];
    of_row.iter().for_each(|&own| offsets.push(offsets[offsets.len() - 1] + u32::from(own != ALONE)));
    let joined = Vec::from_iter(of_row.iter().copied().filter(|&own| own != ALONE));
    let [starts, members, _] = transpose_pattern(count, &offsets, &joined);
    let members = |aggregate: usize| &members[starts[aggregate] as usize..starts[aggregate + 1] as usize];

    let root_of_diagonal = |i: usize| {
        let inverse = inverse_diagonal[i].abs();
        if weights[i].abs() < HELD * inverse { 1.0 / inverse.sqrt() } else { 0.0 }
    };
    let factors: Vec<_> =
        (0..count).into_par_iter().map(|own| qr(vectors, &root_of_diagonal, members(own))).collect();
    let t = Csr::from_rows(rows, count * k, |i, entries| {
        if let Some((q, _)) = factors.get(of_row[i] as usize) {
            let place = members(of_row[i] as usize).partition_point(|&other| (other as usize) < i);
            entries.extend((0..k).map(|c| (of_row[i] * k as u32 + c as u32, q[(place, c)])));
        }
    })?;
    Ok((t, Dense::from_fn(count * k, k, |i, c| factors[i / k].1[(i % k, c)])))
}

/// The space of the level below, whose nodes are the aggregates.
pub fn coarse_space(vectors: Dense) -> NearNullSpace {
    NearNullSpace { nodes: Nodes::regular(0..vectors.rows(), vectors.cols()), vectors }
}

/// Gram and Schmidt's method, twice over, on these rows.
fn qr(vectors: &Dense, weight: &impl Fn(usize) -> f64, rows: &[u32]) -> (Dense, Dense) {
    let over = |a: f64, b: f64| quotient(a, b).unwrap_or(0.0);
    let largest = |values: &[f64]| values.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut weights = Vec::from_iter(rows.iter().map(|&i| weight(i as usize)));
    let heaviest = largest(&weights);
    weights.iter_mut().for_each(|weight| *weight = over(*weight, heaviest));

    let k = vectors.cols();
    let (mut q, mut r) = (Dense::zeros(rows.len(), k), Dense::zeros(k, k));
    for c in 0..k {
        let mut v =
            Vec::from_iter(rows.iter().zip(&weights).map(|(&i, weight)| weight * vectors[(i as usize, c)]));
        let unit = largest(&v);
        v.iter_mut().for_each(|v| *v = over(*v, unit));
        for earlier in (0..c).chain(0..c) {
            let share = dot(q.column(earlier), &v);
            v.iter_mut().zip(q.column(earlier)).for_each(|(v, q)| *v -= share * q);
            r[(earlier, c)] += share * unit;
        }
        let length = dot(&v, &v).sqrt();
        if length > DEPENDENT {
            q.column_mut(c).iter_mut().zip(v).for_each(|(q, v)| *q = v / length);
            r[(c, c)] = length * unit;
        }
    }
    (Dense::from_fn(rows.len(), k, |i, c| over(q[(i, c)], weights[i])), r)
}

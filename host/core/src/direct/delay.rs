//! What both backends do about pivots that fail: the limits, null pivots, and what a root has left over.
//!
//! - Duff and Reid (1983), "The multifrontal solution of indefinite sparse symmetric linear equations", ACM Trans.
//!   Math. Softw. 9. It has threshold pivoting and delayed pivots too.
//! - Duff and Reid (1984), "The multifrontal solution of unsymmetric sets of linear equations", SIAM J. Sci. Stat.
//!   Comput. 5.

use hotloop_device::Scalar as _;
use hotloop_device::direct::{Pivot, PivotLimits, Side};
use serde::{Deserialize, Serialize};

use super::Kind;
use super::front::{Front, Slot};
use super::problem::Problem;
use crate::matrix::FactorScalar;
use crate::{Error, Result};

/// How large the entries of the factors may be before a pivot is delayed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Threshold {
    /// For factors that are trusted only once refinement has proved to converge with them.
    Loose,
    Usual,
    /// For a second try, when the usual factors prove too inexact.
    Strict,
}

/// What a factorisation asks of its pivots.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Pivoting {
    pub threshold: Threshold,
    /// The least pivot, in the scaled matrix: a power of two.
    pub negligible: f64,
}

impl Pivoting {
    /// For a front so many `extra_roots` above the tree's own.
    ///
    /// A delayed row meets pivots that it was not tested against, so a front can fail again. Unless it is strict, the limit
    /// gives way from the third attempt on, and leaves the rest to refinement.
    ///
    /// Small multipliers alone still let `U` double with every pivot, as in Wilkinson's matrix. The strict limit on it
    /// gives way above a root, where there is no later front to wait for. So does any limit on rows that are kept.
    pub fn limits<F: FactorScalar>(
        self,
        problem: &Problem<F::Double>,
        attempt: usize,
        extra_roots: usize,
    ) -> PivotLimits {
        let tenfold = |times: usize| if times == 0 { 1.0 } else { 10f64.powi(times as i32) };
        let (multiplier, growth) = match self.threshold {
            Threshold::Loose => {
                (if F::IS_SINGLE { 1e3 } else { 1e7 } * tenfold(attempt.saturating_sub(1)), f64::MAX)
            }
            Threshold::Usual => (100.0 * tenfold(attempt.saturating_sub(1)), f64::MAX),
            Threshold::Strict => (4.0, 1e4 * tenfold(extra_roots)),
        };
        let multiplier = multiplier * if problem.kept() > 0 { tenfold(extra_roots) } else { 1.0 };
        PivotLimits { negligible: self.negligible, multiplier: multiplier.min(f64::MAX), growth }
    }
}

/// The leading columns of a front's update matrix, or all of them.
#[derive(Clone, Copy)]
pub(super) struct Update<'a, F: FactorScalar> {
    pub problem: &'a Problem<F::Double>,
    pub values: &'a [F],
    pub order: usize,
}

impl<F: FactorScalar> Update<'_, F> {
    pub fn get(&self, i: usize, j: usize) -> F {
        match self.problem.kind == Kind::Lu || i >= j {
            true => Pivot::diagonal(self.values[i + j * self.order], i == j && self.problem.is_hermitian()),
            false => self.values[j + i * self.order].mirror(self.problem.is_hermitian()),
        }
    }

    /// For each delayed row, or column, whether nothing but `negligible` entries are left in it. Only LU's rows need more
    /// than the delayed columns.
    pub fn null_lines(&self, front: &Front, side: Side, negligible: f64) -> Vec<bool> {
        let border = &self.problem.tree.borders[front.border.clone()];
        let len = front.delayed().len() + border.partition_point(|&v| (v as usize) < self.problem.order());
        null_lines(front.delayed().len(), len, side, negligible, |i, j| self.get(i, j))
    }

    pub fn extra_root(&self, root: &Front) -> Result<Front> {
        extra_root(root, self.problem.kind, |i, j| self.get(i, j))
    }
}

/// For each of the `delayed` rows, or columns, of an update matrix, whether its first `len` entries are all `negligible`.
pub(super) fn null_lines<F: FactorScalar>(
    delayed: usize,
    len: usize,
    side: Side,
    negligible: f64,
    get: impl Fn(usize, usize) -> F,
) -> Vec<bool> {
    let entry = |line: usize, k: usize| if side == Side::Row { get(line, k) } else { get(k, line) };
    (0..delayed).map(|line| (0..len).all(|k| entry(line, k).size_bits() < negligible.size_bits())).collect()
}

/// An *extra root*: a new parent for a root that hands pivots on. Its slots bring large entries into the same
/// windows, the largest of all into the first, so it eliminates something.
pub(super) fn extra_root<F: FactorScalar>(
    root: &Front,
    kind: Kind,
    get: impl Fn(usize, usize) -> F,
) -> Result<Front> {
    let (delayed, is_lu) = (root.delayed(), kind == Kind::Lu);
    let [mut rows, mut columns] = [0, 1].map(|side| {
        let place = |slot: &Slot| delayed.partition_point(|other| other[side] < slot[side]);
        Vec::from_iter(root.handed_on().iter().map(place))
    });
    // Entries start at about one. Close to overflow, a root would eliminate only a pivot or two.
    const HOPELESS: f64 = (1u128 << 100) as f64;
    let overflows = |entry: F| !(..HOPELESS).contains(&entry.to_double().abs());
    if columns.iter().any(|&j| (0..root.passed()).any(|i| overflows(get(i, j)))) {
        return Err(Error::Numerical("the factors grow until they overflow".into()));
    }
    let size = |i: usize, j: usize| get(i, j).size_bits();
    columns.sort_by_cached_key(|&j| std::cmp::Reverse(rows.iter().map(|&i| size(i, j)).max()));

    let mut slots = Vec::new();
    for j in columns {
        if !is_lu && !rows.contains(&j) {
            continue;
        }
        let i = rows.iter().copied().max_by_key(|&i| size(i, j)).unwrap_or(j);
        rows.retain(|&row| row != i && (is_lu || row != j));
        if is_lu {
            slots.push([delayed[i][0], delayed[j][1]]);
        } else {
            slots.push(delayed[j]);
            slots.extend((i != j).then_some(delayed[i]));
        }
    }
    let mut parent = Front::new(0..0, root.border.clone());
    parent.inherit(slots);
    Ok(parent)
}

//! Which couplings are strong. The CPU backend calls the same formulas.
//!
//! Couplings are compared after scaling the diagonal to one, so a face between water and air is weak from the water's side
//! too. Only those of the sign opposite to the diagonal count.

use super::hierarchy::bound_term;
use super::rows::{Rows, Structure, row_of};
use super::scalars::quotient;
use crate::intrinsics::math::sqrt;
use crate::intrinsics::thread::index_1d;
use crate::{In, Out};

/// Below this share of the diagonal a coupling is never strong: smoothing alone settles such a row.
pub const FAINTEST: f64 = 1e-4;
/// Strengths from here on are of couplings that are strong for the column's row too.
pub const MUTUAL: u8 = 128;

/// A longer row is a *hub*, which joins no aggregate: products with it would take quadratic time.
pub fn longest_joining_row(rows: usize, entries: usize) -> usize {
    (16 * entries / rows.max(1)).max(512)
}

/// The sign of a diagonal entry, over the root of its size. A hub's diagonal is given as zero.
#[inline(always)]
pub fn signed_root(diagonal: f64) -> f64 {
    quotient(diagonal.signum(), sqrt(diagonal.abs())).unwrap_or(0.0)
}

/// The size of an entry's coupling, from the [`signed_root`]s of its row and its column.
#[inline(always)]
pub fn coupling(value: f64, [row, column]: [f64; 2]) -> f64 {
    (-value * row * column.abs()).max(0.0)
}

/// 0 unless a coupling reaches `threshold` of the `strongest` of its row. Else its share of that in 127ths, at least one,
/// plus [`MUTUAL`] if it does the same in its column's row.
#[inline(always)]
pub fn strength(coupling: f64, strongest: [f64; 2], threshold: f64) -> u8 {
    let [is_strong, is_mutual] = strongest.map(|strongest| coupling > FAINTEST.max(threshold * strongest));
    if !is_strong {
        return 0;
    }
    ((127.0 * (coupling / strongest[0])) as u8).max(1) + MUTUAL * u8::from(is_mutual)
}

/// Thread `i` writes the [`signed_root`] of row `i`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SignedRoots<'a> {
    pub a: Rows<'a>,
    pub roots: Out<'a, f64>,
    pub longest: usize,
}
kernel!(signed_roots(SignedRoots<'_>), threads = 256);

impl SignedRoots<'_> {
    fn run(self) {
        let i = index_1d();
        if i < self.roots.len() {
            let is_hub = self.a.pattern.span(i).len() > self.longest;
            self.roots.set(i, signed_root(if is_hub { 0.0 } else { self.a.get(i, i as u32) }));
        }
    }
}

/// Thread `i` writes the strongest [`coupling`] of row `i`, or [`FAINTEST`].
#[repr(C)]
#[derive(Clone, Copy)]
pub struct StrongestCouplings<'a> {
    pub a: Rows<'a>,
    pub roots: In<'a, f64>,
    pub strongest: Out<'a, f64>,
}
kernel!(strongest_couplings(StrongestCouplings<'_>), threads = 256);

impl StrongestCouplings<'_> {
    fn run(self) {
        let i = index_1d();
        if i < self.roots.len() {
            let root = self.roots.get(i);
            let entries = if root == 0.0 { 0..0 } else { self.a.pattern.span(i) };
            let couplings =
                entries.map(|k| self.a.entry(k)).map(|(j, value)| coupling(value, [root, self.roots.get(j)]));
            self.strongest.set(i, couplings.fold(FAINTEST, f64::max));
        }
    }
}

/// Thread `i` writes the [`strength`] of each entry in row `i`. `strengths` starts at zero.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Strengths<'a> {
    pub a: Rows<'a>,
    pub roots: In<'a, f64>,
    pub strongest: In<'a, f64>,
    pub strengths: Out<'a, u8>,
    pub threshold: f64,
}
kernel!(strengths(Strengths<'_>), threads = 256);

impl Strengths<'_> {
    fn run(self) {
        let i = index_1d();
        if i < self.roots.len() && self.roots.get(i) != 0.0 {
            for k in self.a.pattern.span(i) {
                let (j, value) = self.a.entry(k);
                let coupling = coupling(value, [i, j].map(|row| self.roots.get(row)));
                let strongest = [i, j].map(|row| self.strongest.get(row));
                self.strengths.set(k, strength(coupling, strongest, self.threshold));
            }
        }
    }
}

/// What an entry adds to the square of its block's Frobenius norm, given the inverse diagonals of its row and its column.
#[inline(always)]
pub fn block_term(value: f64, [row, column]: [f64; 2]) -> f64 {
    let scaled = bound_term(bound_term(value, row), column).min(1e100);
    scaled * scaled
}

/// An entry of the matrix of nodes, from the sum of its [`block_term`]s. Its sign makes every coupling count.
#[inline(always)]
pub fn node_entry(squares: f64, is_diagonal: bool) -> f64 {
    if is_diagonal { sqrt(squares) } else { -sqrt(squares) }
}

/// Thread `k` writes the [`node_entry`] `k`. Node `n` has the rows and columns `starts[n]..starts[n + 1]` of `a`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Condense<'a> {
    pub a: Rows<'a>,
    pub inverses: In<'a, f64>,
    pub starts: In<'a, u32>,
    pub nodes: Structure<'a>,
    pub values: Out<'a, f64>,
}
kernel!(condense(Condense<'_>), threads = 256);

impl Condense<'_> {
    fn run(self) {
        let k = index_1d();
        if k >= self.values.len() {
            return;
        }
        let (node, other) = (row_of(self.nodes.offsets, k), self.nodes.columns.get(k) as usize);
        let rows_of = |node: usize| self.starts.get(node) as usize..self.starts.get(node + 1) as usize;
        let (columns, mut squares) = (rows_of(other), 0.0);
        for i in rows_of(node) {
            let entries = self.a.pattern.seek(i, columns.start as u32)..self.a.pattern.span(i).end;
            for (j, value) in entries.map(|at| self.a.entry(at)).take_while(|entry| entry.0 < columns.end) {
                if j >= columns.start {
                    squares += block_term(value, [i, j].map(|row| self.inverses.get(row)));
                }
            }
        }
        self.values.set(k, node_entry(squares, node == other));
    }
}

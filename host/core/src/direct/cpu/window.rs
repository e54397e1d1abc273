//! The choice of pivots within a window, and its factorisation by Gauss-Jordan sweeps, as on the GPU.

use faer::{MatMut, MatRef};
use hotloop_device::direct::{Pivot, WINDOW, WindowPivots};
use hotloop_device::{RealScalar, Scalar as _};

use crate::direct::Kind;
use crate::matrix::FactorScalar;

type Line<F> = [F; WINDOW];

pub(super) struct Window<F> {
    kind: Kind,
    width: usize,
    columns: [Line<F>; WINDOW],
    open_rows: [bool; WINDOW],
    open_columns: [bool; WINDOW],
    pub outcome: WindowPivots,
    /// `D^-1`: each pivot's diagonal entry, and the one below.
    pub inverses: Vec<[F; 2]>,
}

impl<F: FactorScalar> Window<F> {
    pub fn factor(entries: MatRef<F>, kind: Kind, negligible: f64) -> Self {
        let width = entries.nrows();
        let mut window = Self {
            kind,
            width,
            columns: [[F::ZERO; WINDOW]; WINDOW],
            open_rows: [true; WINDOW],
            open_columns: [true; WINDOW],
            outcome: WindowPivots { passed: 0, taken: 0, pairs: 0, places: [[0; 2]; WINDOW], negative: 0 },
            inverses: Vec::with_capacity(width),
        };
        for (j, column) in window.columns.iter_mut().enumerate().take(width) {
            (0..width).for_each(|i| {
                column[i] = if kind == Kind::Lu || i >= j { entries[(i, j)] } else { entries[(j, i)] }
            });
        }
        while let Some((row, column)) = window.choose(negligible) {
            let down = window.columns[column];
            if kind == Kind::Ldlt && row != column {
                let lines = [down, window.columns[row]];
                let [a, c, b] = Pivot::invert_pair(down[column], down[row], lines[1][row]);
                window.sweep(([column, row], [column, row]), (lines, lines), [[a, b], [b, c]]);
                window.outcome.pairs |= 1 << window.inverses.len();
                window.record(column, column, [a, b], true);
                window.record(row, row, [c, F::ZERO], false);
            } else {
                let across =
                    if kind != Kind::Ldlt { std::array::from_fn(|j| window.columns[j][row]) } else { down };
                window.sweep(([row], [column]), ([down], [across]), [[down[row].reciprocal()]]);
                window.record(
                    row,
                    column,
                    [down[row].reciprocal(), F::ZERO],
                    down[row].real().to_double() < 0.0,
                );
            }
        }
        window.inverses.resize(width, [F::ZERO; 2]);
        window
    }

    fn choose(&self, negligible: f64) -> Option<(usize, usize)> {
        let next = self.inverses.len();
        if self.kind == Kind::Cholesky {
            return (next < self.width && self.columns[next][next].real().to_double() > 0.0)
                .then_some((next, next));
        }
        let best_of = |j: usize| {
            let top = if self.kind == Kind::Lu { 0 } else { j };
            let offer = |i: usize| {
                if self.open_rows[i] {
                    Pivot::offer(self.columns[j][i], i, j, self.kind)
                } else {
                    Pivot::default()
                }
            };
            (top..self.width).map(offer).fold(Pivot::default(), Pivot::max)
        };
        (0..self.width).filter(|&j| self.open_columns[j]).map(best_of).max()?.place(negligible)
    }

    fn sweep<const N: usize>(
        &mut self,
        (rows, columns): ([usize; N], [usize; N]),
        (mut down, mut across): ([Line<F>; N], [Line<F>; N]),
        inverse: [[F; N]; N],
    ) {
        for k in 0..N {
            (self.open_rows[rows[k]], self.open_columns[columns[k]]) = (false, false);
            for m in 0..N {
                (down[k][rows[m]], across[k][columns[m]]) = (F::one_if(k == m), F::one_if(k == m));
            }
        }
        let multiplier = |k: usize, i: usize| (0..N).map(|m| down[m][i] * inverse[m][k]).sum::<F>();
        let all: [Line<F>; N] = std::array::from_fn(|k| std::array::from_fn(|i| multiplier(k, i)));
        let open = all.map(|line| std::array::from_fn(|i| if self.open_rows[i] { line[i] } else { F::ZERO }));
        // Cholesky's finished rows are the leading ones, and it has no use for what they would collect.
        let top = if self.kind == Kind::Cholesky { rows[0] } else { 0 };
        for (j, column) in self.columns.iter_mut().enumerate().take(self.width) {
            if self.open_columns[j] {
                rows.iter().for_each(|&row| column[row] = F::ZERO);
            } else if columns.contains(&j) {
                column
                    .iter_mut()
                    .zip(self.open_rows)
                    .for_each(|(entry, open)| *entry = if open { F::ZERO } else { *entry });
            }
            for (line, across) in if self.open_columns[j] { &all } else { &open }.iter().zip(&across) {
                let factor = across[j];
                column[top..self.width]
                    .iter_mut()
                    .zip(&line[top..])
                    .for_each(|(entry, &l)| *entry -= l * factor);
            }
        }
    }

    fn record(&mut self, row: usize, column: usize, inverse: [F; 2], negative: bool) {
        self.outcome.places[self.inverses.len()] = [row as u8, column as u8];
        self.outcome.negative |= u64::from(negative) << self.inverses.len();
        self.inverses.push(inverse);
        self.outcome.taken += 1;
        self.outcome.passed += 1;
    }

    /// Entry `(k, m)` of an inverted unit triangle, in the order of the pivots.
    fn triangle(&self, k: usize, m: usize, transposed: bool) -> F {
        if m >= k || (m + 1 == k && self.outcome.pairs >> m & 1 == 1) {
            return F::one_if(m == k);
        }
        let (i, j) = if transposed { (m, k) } else { (k, m) };
        self.columns[usize::from(self.outcome.places[j][1])][usize::from(self.outcome.places[i][0])]
    }

    fn store(&self, mut to: MatMut<F>, side: usize, entry: impl Fn(usize, usize) -> F) {
        to.fill(F::ZERO);
        let taken = self.outcome.taken as usize;
        for (m, place) in self.outcome.places[..taken].iter().enumerate() {
            (m.saturating_sub(1)..taken).for_each(|k| to[(k, usize::from(place[side]))] = entry(k, m));
        }
    }

    /// Writes `T`.
    pub fn store_left(&self, to: MatMut<F>) {
        let scale = |inverse: &[F; 2]| {
            if self.kind == Kind::Cholesky { F::from_real(inverse[0].real().square_root()) } else { F::ONE }
        };
        let scales: Vec<F> = self.inverses.iter().map(scale).collect();
        self.store(to, 0, |k, m| scales[k] * self.triangle(k, m, false));
    }

    /// Writes `V^T`, for LDLt and LU.
    pub fn store_right(&self, to: MatMut<F>) {
        self.store(to, 1, |k, m| {
            times_inverse(&self.inverses, k, |k| self.triangle(k, m, self.kind == Kind::Lu))
        });
    }
}

/// Element `k` of `D^-1 x`.
pub(super) fn times_inverse<F: FactorScalar>(inverses: &[[F; 2]], k: usize, x: impl Fn(usize) -> F) -> F {
    let ([diagonal, below], above) = (inverses[k], k.checked_sub(1).map_or(F::ZERO, |k| inverses[k][1]));
    let coupled = |coupling: F, k: usize| if coupling == F::ZERO { F::ZERO } else { coupling * x(k) };
    diagonal * x(k) + coupled(below, k + 1) + coupled(above, k.wrapping_sub(1))
}

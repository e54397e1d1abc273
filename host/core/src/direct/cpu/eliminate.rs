//! One front's panels, window by window, and its update matrix.
//!
//! The panels are shaped as on the GPU. But a window's place holds the triangles of [`Window::finish`], not their inverses.

use std::array::from_fn;

use faer::reborrow::{IntoConst, ReborrowMut};
use faer::{MatMut, MatRef};
use hotloop_device::direct::{FrontLayout, PivotLimits, Side, UpdateRange, WINDOW, WindowPivots};

use super::product::{Subtract, view, view_mut};
use super::window::{Window, inverse_row};
use crate::direct::Kind;
use crate::matrix::{FactorScalar, with_fma, with_widest_vectors};
use crate::{Result, interruption};

/// The most rows that go through a window's triangle together, and those in one thread's task.
const STRIP: usize = 64;
const BAND: usize = 256;
/// Up to this many products, an update matrix does not repay a call of the library.
const TINY_UPDATE: usize = 4096;

pub(super) struct Panels<'a, F> {
    pub shape: FrontLayout,
    pub kind: Kind,
    pub is_hermitian: bool,
    pub lower: &'a mut [F],
    /// Empty for Cholesky.
    pub upper: &'a mut [F],
    pub inverses: &'a mut [[F; 2]],
}

/// A factored window, as the rows below it need it.
#[derive(Clone, Copy)]
struct Factored<'a, F> {
    kind: Kind,
    is_hermitian: bool,
    /// Of the lower panel, and of the upper one.
    triangles: [MatRef<'a, F>; 2],
    inverses: &'a [[F; 2]],
    outcome: &'a WindowPivots,
    limits: PivotLimits,
}

#[inline(always)]
fn column<'a, F: FactorScalar>(matrix: &'a mut MatMut<F>, j: usize) -> &'a mut [F] {
    matrix.rb_mut().col_mut(j).try_as_col_major_mut().expect("panels are stored by columns").as_slice_mut()
}

impl<F: FactorScalar> Factored<'_, F> {
    /// Replaces the columns below the window by those of its pivots, and gives the first pivot that fails the limits.
    fn solve_below(self, lower: MatMut<F>, upper: MatMut<F>, scratch: &mut Vec<F>) -> usize {
        if lower.nrows() > BAND {
            let half = (lower.nrows() / 2).next_multiple_of(STRIP);
            let ((lower_top, lower), (upper_top, upper)) =
                (lower.split_at_row_mut(half), upper.split_at_row_mut(half));
            let failed = rayon::join(
                || self.solve_below(lower_top, upper_top, scratch),
                || self.solve_below(lower, upper, &mut Vec::new()),
            );
            return failed.0.min(failed.1);
        }
        scratch.resize(STRIP * WINDOW, F::ZERO);
        let (rows, mut panels) = (lower.nrows(), [lower, upper]);
        with_widest_vectors(
            #[inline(always)]
            |are_wide| {
                // A strip takes about as long whatever its height, up to eight vectors.
                let (mut top, mut failed, most) =
                    (0, usize::MAX, if are_wide { 512 } else { 256 } / size_of::<F>());
                while top < rows {
                    let (count, found) = match most.min(rows - top) {
                        STRIP.. => (STRIP, self.solve_strip::<STRIP>(&mut panels, top, scratch)),
                        32.. => (32, self.solve_strip::<32>(&mut panels, top, scratch)),
                        16.. => (16, self.solve_strip::<16>(&mut panels, top, scratch)),
                        8.. => (8, self.solve_strip::<8>(&mut panels, top, scratch)),
                        4.. => (4, self.solve_strip::<4>(&mut panels, top, scratch)),
                        _ => (2, self.solve_strip::<2>(&mut panels, top, scratch)),
                    };
                    (top, failed) = (top + count, failed.min(found));
                }
                failed
            },
        )
    }

    /// Takes `N` rows of a panel through the triangle of this side.
    #[inline(always)]
    fn substitute<const N: usize>(self, from: &mut MatMut<F>, top: usize, side: Side, solved: &mut [[F; N]]) {
        let triangle = self.triangles[side as usize];
        for j in 0..solved.len() {
            let given = &column(from, self.outcome.places[j][side as usize].into())[top..][..N];
            let mut sums: [F; N] = from_fn(|i| given[i]);
            for (earlier, entry) in solved[..j].iter().zip(triangle.row(j).iter()) {
                let factor = -entry.mirror(self.is_hermitian);
                for i in 0..N {
                    sums[i] = F::fma(earlier[i], factor, sums[i]);
                }
            }
            let diagonal = triangle[(j, j)];
            solved[j] =
                if j < self.outcome.taken as usize { from_fn(|i| sums[i] * diagonal) } else { [F::ZERO; N] };
        }
    }

    #[inline(always)]
    fn solve_strip<const N: usize>(
        self,
        [lower, upper]: &mut [MatMut<F>; 2],
        top: usize,
        scratch: &mut [F],
    ) -> usize {
        let (solved, mut failed) = (&mut scratch.as_chunks_mut::<N>().0[..self.inverses.len()], usize::MAX);
        let mut store = |to: &mut MatMut<F>, j: usize, values: [F; N], limit: f64| {
            column(to, j)[top..][..N].copy_from_slice(&values);
            let is_tested = limit < f64::MAX && self.kind != Kind::Cholesky;
            if is_tested
                && values.iter().fold(0, |size: u32, value| size.max(value.size_bits()))
                    > hotloop_device::Scalar::size_bits(limit)
            {
                failed = failed.min(j);
            }
        };
        let PivotLimits { multiplier, growth, .. } = self.limits;
        if self.kind != Kind::Cholesky {
            self.substitute(if self.kind == Kind::Lu { upper } else { lower }, top, Side::Row, solved);
            (0..solved.len()).for_each(|j| store(upper, j, solved[j], growth));
        }
        if self.kind != Kind::Ldlt {
            self.substitute(lower, top, if self.kind == Kind::Lu { Side::Column } else { Side::Row }, solved);
        }
        for j in 0..solved.len() {
            let multipliers = match (self.kind, inverse_row(self.inverses, j, self.is_hermitian)) {
                (Kind::Ldlt, (diagonal, None)) => from_fn(|i| solved[j][i] * diagonal),
                (Kind::Ldlt, (diagonal, Some((other, coupling)))) => from_fn(|i| {
                    F::fma(solved[j][i], diagonal, solved[other][i] * coupling.mirror(self.is_hermitian))
                }),
                _ => solved[j],
            };
            store(lower, j, multipliers, multiplier.min(f64::MAX / 2.0));
        }
        failed
    }
}

impl<F: FactorScalar> Panels<'_, F> {
    /// Gives an outcome for each window.
    pub fn eliminate(
        &mut self,
        limits: PivotLimits,
        scratch: &mut Vec<F>,
        outcomes: &mut Vec<WindowPivots>,
    ) -> Result<()> {
        outcomes.clear();
        for step in 0..self.shape.windows() {
            interruption::check()?;
            outcomes.push(self.factor_window(step as usize * WINDOW, limits, scratch));
            self.update_panels(UpdateRange::after(self.shape, step));
        }
        Ok(())
    }

    fn factor_window(&mut self, start: usize, limits: PivotLimits, scratch: &mut Vec<F>) -> WindowPivots {
        let Self { shape, kind, is_hermitian, .. } = *self;
        let (height, width) = (shape.height() as usize, WINDOW.min(shape.pivots as usize - start));
        let (corner, inverses) = (start + start * height, &mut self.inverses[start..start + width]);
        let mut window =
            Window { values: &mut self.lower[corner..], stride: height, width, kind, is_hermitian, inverses };
        let upper = self.upper.get_mut(corner..).unwrap_or_default();
        let mut outcome = with_fma(
            #[inline(always)]
            || {
                let outcome = window.factor(limits.negligible);
                window.finish(outcome.taken as usize, upper);
                outcome
            },
        );

        let below = height - start - width;
        let split = |panel| -> (MatMut<F>, MatMut<F>) {
            MatMut::from_column_major_slice_with_stride_mut(panel, width + below, width, height)
                .split_at_row_mut(width)
        };
        let (left, mut lower) = split(&mut self.lower[corner..]);
        let left = left.into_const();
        let (right, upper) = match kind {
            Kind::Cholesky => (left, MatMut::from_column_major_slice_mut(&mut [], below, 0)),
            _ => {
                let (right, upper) = split(&mut self.upper[corner..]);
                (right.into_const(), upper)
            }
        };
        let factored =
            Factored { kind, is_hermitian, triangles: [left, right], inverses, outcome: &outcome, limits };
        let failed = factored.solve_below(lower.rb_mut(), upper, scratch);
        if failed < outcome.taken as usize {
            // The rest of the front goes on as if these pivots were absent.
            outcome.passed = failed as u32;
            lower.get_mut(.., outcome.standing().len()..).fill(F::ZERO);
        }
        outcome
    }

    fn update_panels(&mut self, range: UpdateRange) {
        let (height, done, width) =
            (self.shape.height() as usize, (range.first + range.depth) as usize, range.columns as usize);
        if width == 0 {
            return;
        }
        // The range's finished columns, and the ones that it updates.
        let split = |panel| -> (MatRef<F>, MatMut<F>) {
            let (finished, rest) =
                view_mut(panel, height).get_mut(done.., ..done + width).split_at_col_mut(done);
            (finished.into_const().get(.., range.first as usize..), rest)
        };
        let (subtract, is_lu) = (Subtract::FROM_C.conjugating_b(self.is_hermitian), self.kind == Kind::Lu);
        let (lower, lower_rest) = split(self.lower);
        if self.kind == Kind::Cholesky {
            return subtract.lower(lower_rest, lower, lower.subrows(0, width).transpose(), false);
        }
        let (upper, upper_rest) = split(self.upper);
        subtract.lower(lower_rest, lower, upper.subrows(0, width).transpose(), is_lu);
        if is_lu {
            subtract.lower(upper_rest, upper, lower.subrows(0, width).transpose(), false);
        }
    }

    /// Takes the pivots' part from the update matrix, which counts as zero unless it `is_filled`.
    pub fn subtract_from(&self, update: &mut [F], is_filled: bool) {
        let (height, pivots, order) =
            (self.shape.height() as usize, self.shape.pivots as usize, self.shape.update_order() as usize);
        let upper = if self.kind == Kind::Cholesky { &*self.lower } else { &*self.upper };
        if order * order * pivots <= TINY_UPDATE {
            return with_fma(
                #[inline(always)]
                || self.subtract_from_tiny(upper, update, is_filled),
            );
        }
        let [a, b] = [&*self.lower, upper].map(|panel| view(panel, height).get(pivots.., ..));
        let subtract = if is_filled { Subtract::FROM_C } else { Subtract::FROM_ZERO };
        let (subtract, c) = (subtract.conjugating_b(self.is_hermitian), view_mut(update, order));
        if self.kind == Kind::Lu {
            subtract.whole(c, a, b.transpose())
        } else {
            subtract.lower(c, a, b.transpose(), false)
        }
    }

    /// In squares of 2 x 2.
    #[inline(always)]
    fn subtract_from_tiny(&self, upper: &[F], update: &mut [F], is_filled: bool) {
        let (height, pivots) = (self.shape.height() as usize / 2, self.shape.pivots as usize / 2);
        let ([lower, upper], update) =
            ([&*self.lower, upper].map(|panel| panel.as_chunks::<2>().0), update.as_chunks_mut::<2>().0);
        let order = height - pivots;
        for j in 0..order {
            for i in if self.kind == Kind::Lu { 0 } else { j }..order {
                let places = [i + 2 * j * order, i + (2 * j + 1) * order];
                let mut sums =
                    if is_filled { [update[places[0]], update[places[1]]] } else { [[F::ZERO; 2]; 2] };
                for k in 0..2 * pivots {
                    let (a, b) = (lower[pivots + i + k * height], upper[pivots + j + k * height]);
                    sums =
                        from_fn(|c| from_fn(|r| F::fma(a[r], -b[c].mirror(self.is_hermitian), sums[c][r])));
                }
                [update[places[0]], update[places[1]]] = sums;
            }
        }
    }
}

//! The choice of pivots within a window, by the GPU's rule, and its factorisation with exchanges.

use hotloop_device::RealScalar;
use hotloop_device::direct::{Pivot, WINDOW, WindowPivots};

use crate::direct::Kind;
use crate::matrix::FactorScalar;

/// A square of a panel, factored where it lies. A symmetric kind has only its lower triangle.
pub(super) struct Window<'a, F> {
    /// From the square's first entry on.
    pub values: &'a mut [F],
    pub stride: usize,
    pub width: usize,
    pub kind: Kind,
    pub is_hermitian: bool,
    /// `D^-1`: each pivot's diagonal entry, and the one below.
    pub inverses: &'a mut [[F; 2]],
}

impl<F: FactorScalar> Window<'_, F> {
    #[inline(always)]
    fn at(&self, i: usize, j: usize) -> usize {
        i + j * self.stride
    }

    #[inline(always)]
    fn get(&self, i: usize, j: usize) -> F {
        self.values[self.at(i, j)]
    }

    /// Leaves `L` below the diagonal, and for LU `U` above it, in the order of the pivots. The outcome's places go on
    /// with the rows and columns that gave none.
    #[inline(always)]
    pub fn factor(&mut self, negligible: f64) -> WindowPivots {
        let places = std::array::from_fn(|k| [k as u8; 2]);
        let mut outcome = WindowPivots {
            passed: 0,
            taken: 0,
            pairs: 0,
            mantissa: [0.0; 2],
            exponent: 0,
            negative: 0,
            places,
        };
        let mut k = 0;
        while k < self.width {
            let Some((row, column)) = self.choose(k, negligible) else { break };
            if self.kind == Kind::Lu {
                self.exchange_lines(k, (row, column), &mut outcome.places);
            } else {
                self.exchange_variables(k, column, &mut outcome.places);
            }
            if self.kind == Kind::Ldlt && row != column {
                self.exchange_variables(k + 1, row, &mut outcome.places);
                self.eliminate_pair(k);
                (outcome.pairs, outcome.negative, k) = (outcome.pairs | 1 << k, outcome.negative + 1, k + 2);
            } else {
                outcome.negative +=
                    u64::from(self.kind == Kind::Ldlt && self.get(k, k).real() < F::ZERO.real());
                self.eliminate(k);
                k += 1;
            }
        }
        self.inverses[k..].fill([F::ZERO; 2]);
        (outcome.passed, outcome.taken) = (k as u32, k as u32);
        outcome
    }

    #[inline(always)]
    fn choose(&self, k: usize, negligible: f64) -> Option<(usize, usize)> {
        if self.kind == Kind::Cholesky {
            return (self.get(k, k).real() > F::ZERO.real()).then_some((k, k));
        }
        let top = |j: usize| if self.kind == Kind::Lu { k } else { j + 1 };
        let column = |j: usize| &self.values[self.at(top(j), j)..self.at(self.width, j)];
        let (mut best, mut peak) = (Pivot::default(), (0, k));
        for j in k..self.width {
            let size = column(j).iter().fold(0, |size: u32, entry| size.max(entry.size_bits()));
            peak = if size > peak.0 { (size, j) } else { peak };
            if self.kind == Kind::Ldlt {
                best = best.max(Pivot::offer(Pivot::diagonal(self.get(j, j), self.is_hermitian), j, j, true));
            }
        }
        let (size, j) = peak;
        if let Some(i) = column(j).iter().position(|entry| entry.size_bits() == size) {
            best = best.max(Pivot::offer(column(j)[i], top(j) + i, j, false));
        }
        best.place(negligible)
    }

    #[inline(always)]
    fn exchange_lines(&mut self, k: usize, (row, column): (usize, usize), places: &mut [[u8; 2]; WINDOW]) {
        let stride = self.stride;
        if row != k {
            (0..self.width).for_each(|j| self.values.swap(k + j * stride, row + j * stride));
            (places[k][0], places[row][0]) = (places[row][0], places[k][0]);
        }
        if column != k {
            (0..self.width).for_each(|i| self.values.swap(i + k * stride, i + column * stride));
            (places[k][1], places[column][1]) = (places[column][1], places[k][1]);
        }
    }

    /// Both the rows and the columns `a` and `b`, where `a <= b`.
    #[inline(always)]
    fn exchange_variables(&mut self, a: usize, b: usize, places: &mut [[u8; 2]; WINDOW]) {
        if a == b {
            return;
        }
        let (stride, is_hermitian) = (self.stride, self.is_hermitian);
        let at = |i: usize, j: usize| i + j * stride;
        places.swap(a, b);
        (0..a).for_each(|j| self.values.swap(at(a, j), at(b, j)));
        self.values.swap(at(a, a), at(b, b));
        for i in a + 1..b {
            (self.values[at(i, a)], self.values[at(b, i)]) =
                (self.get(b, i).mirror(is_hermitian), self.get(i, a).mirror(is_hermitian));
        }
        self.values[at(b, a)] = self.get(b, a).mirror(is_hermitian);
        (b + 1..self.width).for_each(|i| self.values.swap(at(i, a), at(i, b)));
    }

    #[inline(always)]
    fn eliminate(&mut self, k: usize) {
        let Self { stride, width, kind, is_hermitian, .. } = *self;
        let mut inverse = Pivot::diagonal(self.get(k, k), is_hermitian).reciprocal();
        self.inverses[k] = [inverse, F::ZERO];
        for j in k + 1..width {
            let (across, top) = if kind == Kind::Lu {
                (self.get(k, j), k + 1)
            } else {
                (self.get(j, k).mirror(is_hermitian), j)
            };
            let ((before, column), factor) = (self.values.split_at_mut(j * stride), -(across * inverse));
            for (entry, &down) in column[top..width].iter_mut().zip(&before[k * stride..][top..width]) {
                *entry = F::fma(down, factor, *entry);
            }
        }
        if kind == Kind::Cholesky {
            inverse = F::from_real(inverse.real().square_root());
        }
        self.values[k * stride..][k + 1..width].iter_mut().for_each(|entry| *entry *= inverse);
    }

    #[inline(always)]
    fn eliminate_pair(&mut self, k: usize) {
        let Self { stride, width, is_hermitian, .. } = *self;
        let [a, c, b] =
            Pivot::invert_pair([self.get(k, k), self.get(k + 1, k + 1), self.get(k + 1, k)], is_hermitian);
        (self.inverses[k], self.inverses[k + 1]) = ([a, b], [c, F::ZERO]);
        let multipliers = |x: F, y: F| [F::fma(x, a, y * b), F::fma(x, b.mirror(is_hermitian), y * c)];
        for j in k + 2..width {
            let own = multipliers(self.get(j, k), self.get(j, k + 1));
            let ((before, column), [x, y]) =
                (self.values.split_at_mut(j * stride), own.map(|l| -l.mirror(is_hermitian)));
            let (first, second) = (&before[k * stride..][j..width], &before[(k + 1) * stride..][j..width]);
            for ((entry, &first), &second) in column[j..width].iter_mut().zip(first).zip(second) {
                *entry = F::fma(first, x, F::fma(second, y, *entry));
            }
            [before[j + k * stride], before[j + (k + 1) * stride]] = own;
        }
        self.values[k + 1 + k * stride] = F::ZERO;
    }

    /// Makes each side's square a lower triangle that holds the reciprocals of its diagonal, and zeros past the pivots
    /// `taken`. LU's `upper` square gets `U` transposed.
    #[inline(always)]
    pub fn finish(&mut self, taken: usize, upper: &mut [F]) {
        for k in 0..self.width {
            let inverse = self.inverses[k][0];
            if self.kind == Kind::Lu {
                (k + 1..self.width)
                    .for_each(|j| upper[self.at(j, k)] = if j < taken { self.get(k, j) } else { F::ZERO });
                upper[self.at(k, k)] = inverse;
            }
            let column = &mut self.values[k * self.stride..][..self.width];
            column[taken.max(k)..].fill(F::ZERO);
            column[k] = if self.kind == Kind::Cholesky {
                F::from_real(inverse.real().square_root())
            } else {
                F::one_if(k < taken)
            };
        }
    }
}

/// Pivot `k`'s row of `D^-1`: the diagonal entry and, in a pair, the other pivot with its entry.
#[inline(always)]
pub(super) fn inverse_row<F: FactorScalar>(
    inverses: &[[F; 2]],
    k: usize,
    is_hermitian: bool,
) -> (F, Option<(usize, F)>) {
    let ([diagonal, below], above) = (inverses[k], k.checked_sub(1).map_or(F::ZERO, |k| inverses[k][1]));
    let (partner, coupling) =
        if above != F::ZERO { (k - 1, above) } else { (k + 1, below.mirror(is_hermitian)) };
    (diagonal, (coupling != F::ZERO).then_some((partner, coupling)))
}

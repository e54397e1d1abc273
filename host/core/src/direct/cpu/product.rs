//! Dense products, split among threads in the same way whatever their number.

use faer::linalg::matmul::matmul_with_conj;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, Conj, MatMut, MatRef, Par};
use hotloop_device::direct::WINDOW;

use crate::matrix::FactorScalar;

/// The rows and columns of one thread's product, and the multiplications below which it is not split.
const PIECE: usize = 256;
const PIECE_FLOPS: usize = 1 << 22;
/// For a product with a few vectors: the entries below which it is not split, and the fewest in a row of memory.
const PIECE_ENTRIES: usize = 1 << 16;
const SHORTEST_LINE: usize = 128;

pub(super) fn view<F: FactorScalar>(values: &[F], height: usize) -> MatRef<'_, F> {
    MatRef::from_column_major_slice(values, height, values.len() / height.max(1))
}

pub(super) fn view_mut<F: FactorScalar>(values: &mut [F], height: usize) -> MatMut<'_, F> {
    let width = values.len() / height.max(1);
    MatMut::from_column_major_slice_mut(values, height, width)
}

/// `c -= a b`, or `c = -a b`.
#[derive(Clone, Copy)]
pub(super) struct Subtract {
    mode: Accum,
    of_b: Conj,
}

impl Subtract {
    pub const FROM_C: Self = Self { mode: Accum::Add, of_b: Conj::No };
    pub const FROM_ZERO: Self = Self { mode: Accum::Replace, of_b: Conj::No };

    pub fn conjugating_b(self, does: bool) -> Self {
        Self { of_b: if does { Conj::Yes } else { Conj::No }, ..self }
    }

    pub fn whole<F: FactorScalar>(self, c: MatMut<F>, a: MatRef<F>, b: MatRef<F>) {
        let (rows, columns) = c.shape();
        if rows.max(columns) <= PIECE || rows * columns * a.ncols() < PIECE_FLOPS {
            matmul_with_conj(c, self.mode, a, Conj::No, b, self.of_b, -F::ONE, Par::Seq);
        } else if rows > columns {
            let half = (rows / 2).next_multiple_of(32);
            let ((c0, c1), (a0, a1)) = (c.split_at_row_mut(half), a.split_at_row(half));
            rayon::join(|| self.whole(c0, a0, b), || self.whole(c1, a1, b));
        } else {
            let half = (columns / 2).next_multiple_of(12);
            let ((c0, c1), (b0, b1)) = (c.split_at_col_mut(half), b.split_at_col(half));
            rayon::join(|| self.whole(c0, a, b0), || self.whole(c1, a, b1));
        }
    }

    /// Where `b` has few columns, so that reading `a` takes the time.
    pub fn on_vectors<F: FactorScalar>(self, c: MatMut<F>, a: MatRef<F>, b: MatRef<F>) {
        let (rows, fewest) = (a.nrows(), if a.row_stride() == 1 { SHORTEST_LINE } else { 16 });
        if rows < 2 * fewest || rows * a.ncols() < PIECE_ENTRIES {
            return matmul_with_conj(c, self.mode, a, Conj::No, b, self.of_b, -F::ONE, Par::Seq);
        }
        let half = (rows / 2).next_multiple_of(16);
        let ((c0, c1), (a0, a1)) = (c.split_at_row_mut(half), a.split_at_row(half));
        rayon::join(|| self.on_vectors(c0, a0, b), || self.on_vectors(c1, a1, b));
    }

    /// On and below the diagonal. With `whole_windows`, also above it within each window.
    pub fn lower<F: FactorScalar>(self, c: MatMut<F>, a: MatRef<F>, b: MatRef<F>, whole_windows: bool) {
        let (rows, columns) = c.shape();
        if columns <= WINDOW && (whole_windows || rows > columns) {
            return self.whole(c, a, b);
        } else if (columns <= PIECE || columns * columns * a.ncols() < PIECE_FLOPS)
            && rows == columns
            && !whole_windows
        {
            let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
            return triangular::matmul_with_conj(
                c,
                lower,
                self.mode,
                a,
                full,
                Conj::No,
                b,
                full,
                self.of_b,
                -F::ONE,
                Par::Seq,
            );
        }
        let split = if rows > columns { columns } else { (columns / 2).next_multiple_of(WINDOW) };
        let (corner, _, below, rest) = c.split_at_mut(split, split);
        let ((top, bottom), (left, right)) = (a.split_at_row(split), b.split_at_col(split));
        let rest = || (rest.ncols() > 0).then(|| self.lower(rest, bottom, right, whole_windows));
        rayon::join(
            || rayon::join(|| self.lower(corner, top, left, whole_windows), rest),
            || self.whole(below, bottom, left),
        );
    }
}

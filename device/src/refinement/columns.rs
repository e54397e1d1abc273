//! Several vectors, interleaved: element `i` of column `c` is at `i width + c`. Neighbouring lanes take neighbouring columns.

use super::THREADS;
use crate::intrinsics::thread::{block_idx_x, grid_dim_x, index_1d, thread_idx_x};
use crate::intrinsics::warp::WARP_SIZE;
use crate::{DoubleScalar, In, Out};

/// The columns that a kernel works on.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Columns {
    chosen: [u64; 2],
    pub width: usize,
}

impl Columns {
    pub const MOST: usize = u128::BITS as usize;
    pub const ONE: Self = Self { chosen: [1, 0], width: 1 };

    /// `chosen` has a bit for each column, and `width` is from [`Columns::width_for`].
    pub fn new(chosen: u128, width: usize) -> Self {
        Self { chosen: [chosen as u64, (chosen >> u64::BITS) as u64], width }
    }

    /// The least width that holds so many.
    pub fn width_for(count: usize) -> usize {
        if count <= WARP_SIZE { count.next_power_of_two() } else { count.next_multiple_of(WARP_SIZE) }
    }

    /// A block takes two to this power of the columns.
    #[inline(always)]
    pub fn span_log2(self) -> u32 {
        self.width.min(WARP_SIZE).trailing_zeros()
    }

    /// So many blocks take the same rows. A launch has a multiple of it.
    #[inline(always)]
    pub fn tiles(self) -> usize {
        self.width >> self.span_log2()
    }

    /// This thread's column.
    #[inline(always)]
    pub(super) fn column(self) -> usize {
        (block_idx_x() as u32 % self.tiles() as u32) as usize * WARP_SIZE
            + (thread_idx_x() & ((1 << self.span_log2()) - 1))
    }

    #[inline(always)]
    pub(super) fn is_chosen(self) -> bool {
        let word = if self.column() < u64::BITS as usize { self.chosen[0] } else { self.chosen[1] };
        word >> (self.column() % u64::BITS as usize) & 1 == 1
    }

    /// This block's number among those of its columns, and their count.
    #[inline(always)]
    pub(super) fn block(self) -> (usize, usize) {
        (
            (block_idx_x() as u32 / self.tiles() as u32) as usize,
            (grid_dim_x() as u32 / self.tiles() as u32) as usize,
        )
    }

    /// Shows `visit` every so many rows of this thread's column, if that is chosen, each with the element's place.
    #[inline(always)]
    pub(super) fn each_element(self, order: usize, mut visit: impl FnMut(usize, usize)) {
        let (block, blocks) = self.block();
        let mut i =
            if self.is_chosen() { (block * THREADS + thread_idx_x()) >> self.span_log2() } else { order };
        while i < order {
            visit(i, i * self.width + self.column());
            i += (blocks * THREADS) >> self.span_log2();
        }
    }
}

/// `to = from` in the chosen columns.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CopyColumns<'a, T> {
    pub columns: Columns,
    pub order: usize,
    pub from: In<'a, T>,
    pub to: Out<'a, T>,
}
kernel!(for<T: DoubleScalar> copy_columns(CopyColumns<'_, T>), threads = THREADS);

impl<T: DoubleScalar> CopyColumns<'_, T> {
    #[inline(always)]
    fn run(self) {
        self.columns.each_element(self.order, |_, at| self.to.set(at, self.from.get(at)));
    }
}

/// Between vectors that lie one after another and interleaved ones. A thread owns an element, and a warp reaches both in
/// whole sectors.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Interleaving {
    pub order: usize,
    pub width: usize,
    /// Not 0 to conjugate.
    pub conjugates: u32,
}

impl Interleaving {
    const STRIPE: usize = 8;

    pub fn threads(self) -> usize {
        self.order * self.width
    }

    /// This thread's element, among the vectors one after another and among the interleaved ones.
    #[inline(always)]
    fn places(self) -> (usize, usize) {
        let stripe = self.width.min(Self::STRIPE);
        let line = index_1d() >> stripe.trailing_zeros();
        let (i, first) =
            if line < self.order { (line, 0) } else { (line % self.order, line / self.order * stripe) };
        let column = first + (index_1d() & (stripe - 1));
        (i + column * self.order, i * self.width + column)
    }
}

/// Starts a refinement: `b` and `residual` are the `given` columns and then zeros, and `x` is zero.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Interleave<'a, T> {
    pub interleaving: Interleaving,
    pub given: In<'a, T>,
    pub b: Out<'a, T>,
    pub residual: Out<'a, T>,
    pub x: Out<'a, T>,
}
kernel!(for<T: DoubleScalar> interleave(Interleave<'_, T>), threads = THREADS);

impl<T: DoubleScalar> Interleave<'_, T> {
    #[inline(always)]
    fn run(self) {
        let (from, to) = self.interleaving.places();
        if from < self.interleaving.order * self.interleaving.width {
            let value = if from < self.given.len() { self.given.get(from) } else { T::ZERO };
            let value = value.mirror(self.interleaving.conjugates != 0);
            self.b.set(to, value);
            self.residual.set(to, value);
            self.x.set(to, T::ZERO);
        }
    }
}

/// Fills `columns` from the interleaved `x`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Separate<'a, T> {
    pub interleaving: Interleaving,
    pub x: In<'a, T>,
    pub columns: Out<'a, T>,
}
kernel!(for<T: DoubleScalar> separate(Separate<'_, T>), threads = THREADS);

impl<T: DoubleScalar> Separate<'_, T> {
    #[inline(always)]
    fn run(self) {
        let (to, from) = self.interleaving.places();
        if to < self.columns.len() {
            self.columns.set(to, self.x.get(from).mirror(self.interleaving.conjugates != 0));
        }
    }
}

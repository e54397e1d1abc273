//! What follows a window: its columns below, the threshold test, and the Schur updates.
//!
//! Pivots are tested after they have been applied: Duff, Hogg and Lopez (2020), "A new sparse LDL^T solver using a
//! posteriori threshold pivoting", SIAM J. Sci. Comput. 42.

use super::{BatchLayout, FrontLayout, Kind, Panels, PivotLimits, WINDOW, WindowPivots};
use crate::intrinsics::thread::thread_idx_x;
use crate::intrinsics::warp::{lane_id, warp_max};
use crate::product::{Product, TileProduct, Tiling};
use crate::{Out, Scalar};

/// The deepest update within a panel, in windows. Deeper ones would leave too few tiles to share out.
const DEEPEST: u32 = 16;

/// The first column and the width of window `step`.
#[inline(always)]
fn window(front: FrontLayout, step: u32) -> (u32, u32) {
    let start = step * WINDOW as u32;
    (start, (front.pivots - start).min(WINDOW as u32))
}

/// Below window `step`: `L = A21 V`, and `U^T = A12^T T^T` (for LDLt, `L D = A21 T^T`), in place.
///
/// A block owns 64 rows. A pivot that fails the `limits` lowers the window's `passed` to its
/// number. 128 operations an entry.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PanelSolve<'a, T: Scalar> {
    pub batch: BatchLayout<'a>,
    pub panels: Panels<'a, T>,
    pub window_pivots: Out<'a, WindowPivots>,
    pub limits: PivotLimits,
    pub step: u32,
}
kernel!(
    for<T: Scalar> panel_solve(PanelSolve<'_, T>),
    threads = <T as Scalar>::Tile::<true>::THREADS,
    shared = <T as Scalar>::Tile::<true>::SHARED_BYTES,
    resident = if T::IS_COMPLEX { 2 } else { 3 }
);

impl<'a, T: Scalar> PanelSolve<'a, T> {
    pub fn blocks(front: FrontLayout, step: u32) -> u32 {
        let (start, width) = window(front, step);
        (front.height() - start - width).div_ceil(WINDOW as u32)
    }

    fn run(self) {
        let Some((front, tile)) = self.batch.task() else { return };
        let ((start, width), (lower, upper)) = (window(front, self.step), self.panels.of(front));
        let (below, stride) = (front.at(start + width, start), front.height() as usize);
        let product = |from: Out<'a, T>, by: Out<'a, T>, to: Out<'a, T>| Product {
            a: from.skip(below).as_input(),
            a_stride: stride,
            b: by.skip(front.at(start, start)).as_input(),
            b_stride: stride,
            c: to.skip(below),
            c_stride: stride,
            rows: front.height() - start - width,
            columns: width,
            depth: width,
            conjugates_b: self.batch.table.is_hermitian(),
        };
        let mut failed = u32::MAX;
        let mut test = |column: u32, is_within: bool| {
            if !is_within {
                failed = failed.min(column);
            }
        };
        let is_cholesky = self.batch.table.kind == Kind::Cholesky;
        if !is_cholesky {
            let from = if self.batch.table.kind == Kind::Lu { upper } else { lower };
            T::Tile::<true>::assign(product(from, lower, upper), (tile, 0), |column, value| {
                test(column, self.limits.allows_growth(value))
            });
        }
        T::Tile::<true>::assign(product(lower, upper, lower), (tile, 0), |column, value| {
            test(column, is_cholesky | self.limits.allows_multiplier(value))
        });
        let failed = !warp_max(!failed);
        if failed != u32::MAX && lane_id() == 0 {
            self.window_pivots.skip(front.first_window + self.step as usize).cast().atomic_min(0, failed);
            self.batch.report_failure();
        }
    }
}

/// Clears the columns of `L` whose pivots did not stand, so that the rest of the front goes on as if they
/// were absent. Launched as [`PanelSolve`] is; a thread owns a row.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ClearFailed<'a, T: Scalar> {
    pub batch: BatchLayout<'a>,
    pub panels: Panels<'a, T>,
    pub window_pivots: Out<'a, WindowPivots>,
    pub step: u32,
}
kernel!(for<T: Scalar> clear_failed(ClearFailed<'_, T>), threads = WINDOW);

impl<T: Scalar> ClearFailed<'_, T> {
    fn run(self) {
        let Some((front, tile)) = self.batch.task() else { return };
        let (start, width) = window(front, self.step);
        let WindowPivots { passed, taken, pairs, .. } =
            self.window_pivots.get(front.first_window + self.step as usize);
        let row = start + width + tile * WINDOW as u32 + thread_idx_x() as u32;
        if row < front.height() {
            for k in WindowPivots::accepted(passed, pairs)..taken {
                self.panels.of(front).0.set(front.at(row, start + k), T::ZERO);
            }
        }
    }
}

/// A Schur update within a front: the slots from `first + depth` on, in `columns` columns, lose the
/// product of pivots `first..first + depth`.
#[derive(Clone, Copy)]
pub struct UpdateRange {
    pub first: u32,
    pub depth: u32,
    pub columns: u32,
}

impl UpdateRange {
    /// Stands for a step in asking for the update matrix's range.
    pub const LAST: u32 = u32::MAX;

    /// The update that follows window `step`. As in a recursive factorisation, each run of 2^k windows
    /// updates the next run, so most of the work is in deep products.
    #[inline(always)]
    pub fn after(front: FrontLayout, step: u32) -> Self {
        if step == Self::LAST {
            return Self { first: 0, depth: front.pivots, columns: front.update_order() };
        }
        let run = 1 << ((step + 1) | DEEPEST).trailing_zeros();
        let (done, depth) = ((step + 1) * WINDOW as u32, run * WINDOW as u32);
        let rest = front.pivots.saturating_sub(done);
        Self { first: done - depth, depth, columns: if run == DEEPEST { rest } else { rest.min(depth) } }
    }
}

/// The update [`UpdateRange::after`] `step`, of the panels or of the update matrix. Only LU's update matrix is
/// computed above the diagonal. A block owns a tile of 64 x 64; `2 depth` operations an entry.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SchurUpdate<'a, T: Scalar> {
    pub batch: BatchLayout<'a>,
    pub panels: Panels<'a, T>,
    pub step: u32,
    pub multiprocessors: u32,
}
kernel!(
    for<T: Scalar> schur_update(SchurUpdate<'_, T>),
    threads = <T as Scalar>::Tile::<true>::THREADS,
    shared = <T as Scalar>::Tile::<true>::SHARED_BYTES,
    resident = <T as Scalar>::Tile::<true>::RESIDENT
);

impl<T: Scalar> SchurUpdate<'_, T> {
    #[inline(always)]
    fn tiling(front: FrontLayout, kind: Kind, step: u32) -> Tiling {
        let range = UpdateRange::after(front, step);
        let rows = front.height().saturating_sub(range.first + range.depth);
        Tiling::new(rows, range.columns, WINDOW, kind != Kind::Lu || step != UpdateRange::LAST)
    }

    pub fn blocks(front: FrontLayout, kind: Kind, step: u32) -> u32 {
        Self::tiling(front, kind, step).count()
            * if kind == Kind::Lu && step != UpdateRange::LAST { 2 } else { 1 }
    }

    fn run(self) {
        let Some((front, index)) = self.batch.task() else { return };
        let (range, tiling) =
            (UpdateRange::after(front, self.step), Self::tiling(front, self.batch.table.kind, self.step));
        let ((lower, upper), tiles) = (self.panels.of(front), tiling.count());
        let (index, left, right) =
            if index < tiles { (index, lower, upper) } else { (index - tiles, upper, lower) };
        let (done, stride) = (range.first + range.depth, front.height() as usize);
        let (c, c_stride) = if self.step == UpdateRange::LAST {
            (self.panels.updates.skip(front.update), front.update_order() as usize)
        } else {
            (left.skip(front.at(done, done)), stride)
        };
        let product = Product {
            a: left.skip(front.at(done, range.first)).as_input(),
            a_stride: stride,
            b: right.skip(front.at(done, range.first)).as_input(),
            b_stride: stride,
            c,
            c_stride,
            rows: front.height() - done,
            columns: range.columns,
            depth: range.depth,
            conjugates_b: self.batch.table.is_hermitian(),
        };
        T::Tile::<true>::subtract(product, tiling, index, self.multiprocessors);
    }
}

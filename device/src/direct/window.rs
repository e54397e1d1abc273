//! One window of a large front.

use core::array::from_fn;

use super::sweep::{SHARE, Sweeps, shared_bytes};
use super::{BatchLayout, Kind, Panels, WINDOW, WindowPivots};
use crate::{Out, Scalar, SharedMemory};

const SIDE: usize = WINDOW / SHARE;

/// Chooses the pivots of window `step` of each front, one block a front, and leaves `T` and `V^T` in its place.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FactorWindow<'a, T, const KIND: u32> {
    pub batch: BatchLayout<'a>,
    pub panels: Panels<'a, T>,
    pub window_pivots: Out<'a, WindowPivots>,
    /// As in [`super::PivotLimits`].
    pub negligible: f64,
    pub step: u32,
}

macro_rules! entries {
    ($($entry:ident: $kind:ident),*) => {$(
        kernel!(
            for<T: Scalar> $entry(FactorWindow<'_, T, { Kind::$kind as u32 }>),
            threads = SIDE * SIDE,
            shared = shared_bytes::<T>(SIDE),
            resident = if size_of::<T>() > 8 { 1 } else { 2 }
        );
    )*};
}
entries!(window_cholesky: Cholesky, window_ldlt: Ldlt, window_lu: Lu);

impl<T: Scalar, const KIND: u32> FactorWindow<'_, T, KIND> {
    #[inline(always)]
    fn run(self) {
        let Some((front, _)) = self.batch.task() else { return };
        let (start, is_hermitian) = (self.step * WINDOW as u32, self.batch.table.is_hermitian());
        let width = (front.pivots - start).min(WINDOW as u32);
        let window = self.panels.of(front).0.skip(front.at(start, start));
        let entry = |a: usize, b: usize| {
            let (i, j) = (Sweeps::<T, KIND, SIDE>::row(a) as u32, Sweeps::<T, KIND, SIDE>::column(b) as u32);
            let swaps = KIND != Kind::Lu as u32 && i < j;
            let at = if swaps { front.at(j, i) } else { front.at(i, j) };
            if i.max(j) < width { window.get(at).mirror(swaps && is_hermitian) } else { T::ZERO }
        };
        let mut sweeps = Sweeps::<T, KIND, SIDE>::new(&mut SharedMemory::of_block(), WINDOW, is_hermitian);
        sweeps.entries = from_fn(|a| from_fn(|b| entry(a, b)));
        let variables = Sweeps::<T, KIND, SIDE>::variables(self.batch, front, start);
        sweeps.eliminate(width as usize, self.negligible);
        let taken = sweeps.store(front, self.panels, start, None);
        sweeps.report(
            self.batch,
            self.window_pivots.skip(front.first_window + self.step as usize),
            taken,
            variables,
        );
    }
}

//! Whole subtrees of small fronts, in one launch.

use core::array::from_fn;

use super::sweep::{SHARE, Sweeps, packed, shared_bytes};
use super::{
    BatchLayout, Entries, FrontLayout, Kind, MOST_CHILDREN, Panels, PivotLimits, Side, WindowPivots,
};
use crate::grid::ticket;
use crate::intrinsics::thread::{device_fence, spin, sync_threads, thread_idx_x};
use crate::{Out, Scalar, Shared, SharedMemory};

/// What is left of `NO_VARIABLE` in a byte.
const ABSENT: u8 = u8::MAX;
/// The lanes that share a variable's entries.
const LANES: usize = 4;

/// Assembles and factors fronts of at most `4 SIDE` slots, and leaves their panels and update matrices.
///
/// A block owns a front, which never leaves its registers in between. Children come before their parents in the launch, or
/// were done by an earlier one. Blocks take fronts in the order of their tickets, and wait for the children's flags. An
/// entry is the matrix's own, plus the children's in their order.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FactorSmall<'a, T: Scalar, const KIND: u32, const SIDE: usize> {
    pub batch: BatchLayout<'a>,
    pub panels: Panels<'a, T>,
    pub entries: Entries<'a, T>,
    pub window_pivots: Out<'a, WindowPivots>,
    /// For each front of the launch. Zero at first.
    pub done: Out<'a, u32>,
    pub tickets: Out<'a, u32>,
    pub limits: PivotLimits,
}

macro_rules! entries {
    ($($entry:ident: $kind:ident $side:literal),*) => {$(
        kernel!(
            for<T: Scalar> $entry(FactorSmall<'_, T, { Kind::$kind as u32 }, $side>),
            threads = $side * $side,
            shared = shared_bytes::<T>($side) + (2 * SHARE * $side + 8) * MOST_CHILDREN + 16,
            resident = if size_of::<T>() > 8 { 256 } else { 512 } / ($side * $side)
        );
    )*};
}
entries!(cholesky_32: Cholesky 8, ldlt_32: Ldlt 8, lu_32: Lu 8, cholesky_64: Cholesky 16, ldlt_64: Ldlt 16, lu_64: Lu 16);

impl<T: Scalar, const KIND: u32, const SIDE: usize> FactorSmall<'_, T, KIND, SIDE> {
    const ORDER: usize = SHARE * SIDE;
    const IS_LU: bool = KIND == Kind::Lu as u32;

    #[inline(always)]
    fn run(self) {
        if self.batch.is_in_vain() {
            return;
        }
        let (table, t, mut memory) = (self.batch.table, thread_idx_x(), SharedMemory::of_block());
        let number = ticket(self.tickets, memory.take(1));
        let front = table.fronts.get((self.batch.first + number) as usize);
        let (places, updates) =
            (memory.take::<u8>(2 * Self::ORDER * MOST_CHILDREN), memory.take::<usize>(MOST_CHILDREN));
        let mut sweeps =
            Sweeps::<T, KIND, SIDE>::new(&mut memory, front.pivots as usize, table.is_hermitian());

        for at in (t..2 * Self::ORDER * front.children as usize).step_by(SIDE * SIDE) {
            let side = if (at / Self::ORDER).is_multiple_of(2) { Side::Row } else { Side::Column };
            places.set(
                at,
                table.place(front, (at / Self::ORDER / 2) as u32, (at % Self::ORDER) as u32, side) as u8,
            );
        }
        let mut awaited = usize::MAX;
        if t < front.children as usize {
            let (number, child) = (table.child_number(front, t as u32), table.child(front, t as u32));
            updates.set(t, child.update << 8 | child.update_order() as usize);
            awaited = number.wrapping_sub(self.batch.first) as usize;
        }
        let variables = Sweeps::<T, KIND, SIDE>::variables(self.batch, front, 0);
        self.take_entries(front, &mut sweeps);
        if awaited < self.done.len() {
            while self.done.observe(awaited) == 0 {
                spin();
            }
            device_fence();
        }
        sync_threads();
        for c in 0..front.children as usize {
            self.add_child(places.skip(2 * Self::ORDER * c), updates.get(c), &mut sweeps.entries);
        }

        sweeps.eliminate(front.pivots as usize, self.limits.negligible);
        let (update, order) = (self.panels.updates.skip(front.update), front.update_order() as usize);
        for a in 0..SHARE {
            for b in 0..SHARE {
                let i = Sweeps::<T, KIND, SIDE>::row(a).wrapping_sub(front.pivots as usize);
                let j = Sweeps::<T, KIND, SIDE>::column(b).wrapping_sub(front.pivots as usize);
                if i.max(j) < order && (Self::IS_LU || i >= j) {
                    update.set(i + j * order, sweeps.entries[a][b]);
                }
            }
        }
        // The parent needs no more, so it starts while the panels are written.
        sync_threads();
        if t == 0 {
            device_fence();
            self.done.publish(number as usize, 1);
        }
        let passed = sweeps.store(front, self.panels, 0, Some(self.limits));
        sweeps.report(self.batch, self.window_pivots.skip(front.first_window), passed, variables);
    }

    /// The matrix's entries reach their threads through shared memory, a triangle at a time.
    #[inline(always)]
    fn take_entries(self, front: FrontLayout, sweeps: &mut Sweeps<T, KIND, SIDE>) {
        let (t, triangle, slots) = (thread_idx_x(), sweeps.triangle, front.slots as usize);
        for half in 0..1 + usize::from(Self::IS_LU) {
            let is_in_half = |i: usize, j: usize| !Self::IS_LU || (i < j) == (half == 1);
            if half == 1 {
                sync_threads();
            }
            (t..packed(slots, 0)).step_by(SIDE * SIDE).for_each(|at| triangle.set(at, T::ZERO));
            sync_threads();
            for own in (t / LANES..front.own as usize).step_by(SIDE * SIDE / LANES) {
                self.entries.visit(self.batch.table, front, own as u32, LANES, |i, j, value| {
                    if is_in_half(i as usize, j as usize) {
                        triangle.set(packed(i.max(j) as usize, i.min(j) as usize), value);
                    }
                });
            }
            sync_threads();
            for a in 0..SHARE {
                for b in 0..SHARE {
                    let (i, j) = (Sweeps::<T, KIND, SIDE>::row(a), Sweeps::<T, KIND, SIDE>::column(b));
                    if i.max(j) < slots && is_in_half(i, j) {
                        let value = triangle.get(packed(i.max(j), i.min(j)));
                        sweeps.entries[a][b] = value.mirror(i < j && self.batch.table.is_hermitian());
                    }
                }
            }
        }
    }

    /// `update` has where the child's update matrix starts, above a byte with its order.
    #[inline(always)]
    fn add_child(self, places: Shared<u8>, update: usize, entries: &mut [[T; SHARE]; SHARE]) {
        let (source, order) = (self.panels.updates.skip(update >> 8), update as u32 & 0xff);
        let rows: [u8; SHARE] = from_fn(|a| places.get(Sweeps::<T, KIND, SIDE>::row(a)));
        let columns: [u8; SHARE] = from_fn(|b| places.get(Self::ORDER + Sweeps::<T, KIND, SIDE>::column(b)));
        let value = |i: u8, j: u8| {
            let swaps = !Self::IS_LU && i < j;
            let (i, j) = if swaps { (j, i) } else { (i, j) };
            let at = (u32::from(i) + u32::from(j) * order) as usize;
            if i.max(j) == ABSENT {
                T::ZERO
            } else {
                source.get(at).mirror(swaps && self.batch.table.is_hermitian())
            }
        };
        let values: [[T; SHARE]; SHARE] = from_fn(|a| from_fn(|b| value(rows[a], columns[b])));
        for a in 0..SHARE {
            (0..SHARE).for_each(|b| entries[a][b] += values[a][b]);
        }
    }
}

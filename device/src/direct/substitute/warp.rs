//! Substitution through a small front by one warp, which copies its panel to shared memory while it waits.

use core::array::from_fn;

use super::narrow::{Block, PANEL_BYTES, WARPS};
use crate::direct::{FrontLayout, NO_VARIABLE, Side, WINDOW};
use crate::intrinsics::pipeline::{commit_copies, wait_for_copies};
use crate::intrinsics::warp::{WARP_SIZE, lane_id, sync_warp, warp_id};
use crate::{Scalar, Shared};

/// The sum of `line[k stride] vector[k]` for `k` from `first` up to `end`, both even.
#[inline(always)]
fn dot<T: Scalar, const R: usize>(
    line: Shared<T>,
    stride: u32,
    vector: Shared<[T; R]>,
    (first, end): (u32, u32),
) -> [T; R] {
    let mut sums = [[T::ZERO; R]; 2];
    for pair in first / 2..end / 2 {
        for half in 0..2 {
            let k = 2 * pair + half as u32;
            let (entry, x) = (line.get((k * stride) as usize), vector.get(k as usize));
            sums[half] = from_fn(|r| T::fma(entry, x[r], sums[half][r]));
        }
    }
    from_fn(|r| sums[0][r] + sums[1][r])
}

impl<T: Scalar, const R: usize> Block<'_, T, R> {
    /// This warp's copy of the panel, once its copies end, and its room for a vector.
    #[inline(always)]
    fn start_front(self, front: FrontLayout, side: Side) -> (Shared<T>, Shared<[T; R]>) {
        let (from, to) = (
            self.arrays.panel(front, side),
            self.panel.skip(warp_id() * (PANEL_BYTES / WARPS / size_of::<T>())),
        );
        (2 * lane_id()..front.at(0, front.pivots))
            .step_by(2 * WARP_SIZE)
            .for_each(|at| to.fetch_pair(at, from, at, true));
        commit_copies();
        (to, self.parts.skip(warp_id() * WINDOW))
    }

    /// A lane owns a slot, or two. The front has no more pivots than lanes.
    #[inline(always)]
    pub fn forward_front(self, front: FrontLayout) {
        let ((panel, vector), lane) = (self.start_front(front, self.arrays.side), lane_id() as u32);
        for first in (0..front.height()).step_by(WARP_SIZE) {
            vector.set((first + lane) as usize, self.gather(front, first + lane));
        }
        wait_for_copies::<0>();
        sync_warp();
        let row_times_vector =
            |slot: u32| dot(panel.skip(slot as usize), front.height(), vector, (0, front.pivots));
        let y = (lane < front.pivots).then(|| row_times_vector(lane));
        sync_warp();
        if let Some(y) = y {
            vector.set(lane as usize, y);
            self.publish_reduced(front, lane, y);
        }
        sync_warp();
        for slot in (front.pivots + lane..front.slots).step_by(WARP_SIZE) {
            let (given, taken) = (vector.get(slot as usize), row_times_vector(slot));
            self.publish_reduced(front, slot, from_fn(|r| given[r] - taken[r]));
        }
    }

    /// A lane owns a pivot.
    #[inline(always)]
    pub fn backward_front(self, front: FrontLayout) {
        let (table, side, lane) = (self.arrays.table, self.arrays.side.other(), lane_id() as u32);
        let (panel, vector) = self.start_front(front, side);
        let has_pivot = lane < front.pivots;
        let own = if has_pivot { table.variable(front, lane, side) } else { NO_VARIABLE };
        let passed: [u32; 2] = from_fn(|half| front.pivots + lane + (half * WARP_SIZE) as u32);
        let variables = passed.map(|slot| table.variable(front, slot, side));
        let z = if has_pivot { self.divided(front, lane) } else { [T::ZERO; R] };
        let solutions = self.wait_for_solutions(variables);
        for half in 0..2 {
            if passed[half] < front.height() {
                vector.set(passed[half] as usize, solutions[half]);
            }
        }
        wait_for_copies::<0>();
        sync_warp();
        let column_times_vector = |slots| dot(panel.skip(front.at(0, lane)), 1, vector, slots);
        if has_pivot {
            let taken = column_times_vector((front.pivots, front.height()));
            vector.set(lane as usize, from_fn(|r| z[r] - taken[r]));
        }
        sync_warp();
        if has_pivot {
            self.publish_solution(own, column_times_vector((0, front.pivots)));
        }
    }
}

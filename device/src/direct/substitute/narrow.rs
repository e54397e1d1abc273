//! Substitution for a few right-hand sides, at the speed of memory.

use core::array::from_fn;

use super::{Action, SolveArrays, publish, wait_for};
use crate::direct::{FrontLayout, NO_VARIABLE, WINDOW};
use crate::grid::ticket;
use crate::intrinsics::thread::thread_idx_x;
use crate::intrinsics::warp::{WARP_SIZE, lane_id, warp_ballot, warp_id, warp_shuffle_idx};
use crate::{Out, Scalar, Shared, SharedMemory, warp};

pub(super) const WARPS: usize = 8;
pub(super) const THREADS: usize = WARPS * WARP_SIZE;
/// Room for a window of doubles, or for each warp's whole panel.
pub(super) const PANEL_BYTES: usize = 8 * WINDOW * WINDOW;
/// The children whose values a thread waits for at once.
const AT_ONCE: usize = 4;

const fn shared_bytes<T>(count: usize) -> usize {
    PANEL_BYTES + size_of::<T>() * (WARPS + 1) * WINDOW * count + 16
}

/// Runs the tasks, each once for every `R` columns of the width. `reduced` is all pending at first.
///
/// A slot's right-hand side is its load, less its couplings, plus its children's values in their order. One read and
/// `2 R` operations for each entry of a panel.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Substitute<'a, T: Scalar, const R: usize> {
    pub arrays: SolveArrays<'a, T>,
}
kernel!(
    for<T: Scalar> substitute_1(Substitute<'_, T, 1>),
    threads = THREADS,
    shared = shared_bytes::<T>(1),
    resident = if size_of::<T>() > 8 { 2 } else { 3 }
);
kernel!(
    for<T: Scalar> substitute_2(Substitute<'_, T, 2>),
    threads = THREADS,
    shared = shared_bytes::<T>(2),
    resident = if size_of::<T>() > 8 { 1 } else { 2 }
);

impl<T: Scalar, const R: usize> Substitute<'_, T, R> {
    /// The most fronts, and unknowns to hold, in a task.
    pub const FRONTS: usize = WARPS;
    pub const HELD: usize = THREADS;

    /// Whether a warp can take the whole front.
    pub fn fits_a_warp(front: FrontLayout) -> bool {
        front.height() as usize <= WINDOW && front.at(0, front.pivots) * size_of::<T>() <= PANEL_BYTES / WARPS
    }

    #[inline(always)]
    fn run(self) {
        let (arrays, mut memory) = (self.arrays, SharedMemory::of_block());
        let (drawn, groups) = (ticket(arrays.tickets, memory.take(1)), arrays.width / R as u32);
        let (task, group) = if groups == 1 { (drawn, 0) } else { (drawn / groups, drawn % groups) };
        let task = arrays.tasks.get(task as usize);
        let block = Block::<T, R> {
            arrays,
            groups: groups as usize,
            group: group as usize,
            panel: memory.take(PANEL_BYTES / size_of::<T>()),
            parts: memory.take(WARPS * WINDOW),
            remainder: memory.take(WINDOW),
        };
        let front = |number: u32| arrays.table.fronts.get(number as usize);
        match task.action {
            Action::FORWARD => block.forward_tile(front(task.subject), task.first),
            Action::BACKWARD => block.backward_window(front(task.subject), task.first),
            Action::HOLD if thread_idx_x() < task.count as usize => {
                block.publish_solution(arrays.held(task, thread_idx_x()) as u32, [T::ZERO; R])
            }
            Action::FORWARD_SMALL | Action::BACKWARD_SMALL if warp_id() < task.count as usize => {
                let front = front(arrays.members.get(task.subject as usize + warp_id()));
                if task.action == Action::FORWARD_SMALL {
                    block.forward_front(front)
                } else {
                    block.backward_front(front)
                }
            }
            _ => {}
        }
    }
}

/// A block at work on one group of columns.
#[derive(Clone, Copy)]
pub(super) struct Block<'a, T: Scalar, const R: usize> {
    pub arrays: SolveArrays<'a, T>,
    groups: usize,
    group: usize,
    pub panel: Shared<T>,
    /// A window's worth for each warp.
    pub parts: Shared<[T; R]>,
    pub remainder: Shared<[T; R]>,
}

impl<'a, T: Scalar, const R: usize> Block<'a, T, R> {
    #[inline(always)]
    fn at(self, index: usize) -> usize {
        index * self.groups + self.group
    }

    #[inline(always)]
    fn reduced(self) -> Out<'a, [T; R]> {
        self.arrays.reduced.cast()
    }

    #[inline(always)]
    pub fn publish_reduced(self, front: FrontLayout, slot: u32, values: [T; R]) {
        publish(self.reduced(), self.at(front.first_slot + slot as usize), values);
    }

    #[inline(always)]
    pub fn wait_for_reduced<const N: usize>(
        self,
        front: FrontLayout,
        slots: [Option<u32>; N],
    ) -> [[T; R]; N] {
        wait_for(self.reduced(), slots.map(|slot| slot.map(|slot| self.at(front.first_slot + slot as usize))))
    }

    #[inline(always)]
    pub fn publish_solution(self, variable: u32, values: [T; R]) {
        if variable != NO_VARIABLE {
            publish(self.arrays.solved.cast(), self.at(variable as usize), values);
        }
    }

    #[inline(always)]
    pub fn wait_for_solutions<const N: usize>(self, variables: [u32; N]) -> [[T; R]; N] {
        wait_for(
            self.arrays.solved.cast(),
            variables.map(|v| (v != NO_VARIABLE).then(|| self.at(v as usize))),
        )
    }

    /// The right-hand side of each lane's slot, which may lie past the front's. The whole warp takes part.
    #[inline(always)]
    pub fn gather(self, front: FrontLayout, slot: u32) -> [T; R] {
        let SolveArrays { table, side, loads, .. } = self.arrays;
        let (variable, lane) = (table.variable(front, slot, side), lane_id() as u32);
        let first_passed = |child: FrontLayout| child.first_slot + child.pivots as usize;
        let of_lane = if lane < front.children { first_passed(table.child(front, lane)) } else { 0 };
        let mut sum =
            if front.owns(variable) { loads.cast().get(self.at(variable as usize)) } else { [T::ZERO; R] };
        if !self.arrays.couplings.starts.is_empty() {
            let coupled = self.couplings(front.owns(variable).then_some(variable));
            sum = from_fn(|r| sum[r] - coupled[r]);
        }
        for first in (0..front.children).step_by(AT_ONCE) {
            let places: [u32; AT_ONCE] = from_fn(|k| table.place(front, first + k as u32, slot, side));
            let sources: [_; AT_ONCE] = from_fn(|k| {
                let passed = warp_shuffle_idx(of_lane, first as usize + k);
                (places[k] != NO_VARIABLE).then(|| self.at(passed + places[k] as usize))
            });
            let values = wait_for(self.reduced(), sources);
            (0..AT_ONCE).for_each(|k| sum = from_fn(|r| sum[r] + values[k][r]));
        }
        sum
    }

    /// What earlier blocks' unknowns add to each lane's equation. The warp takes one equation at a time.
    #[inline(always)]
    fn couplings(self, variable: Option<u32>) -> [T; R] {
        let couplings = self.arrays.couplings;
        let own = variable
            .map_or([0; 3], |v| [v, couplings.starts.get(v as usize), couplings.starts.get(v as usize + 1)]);
        let (mut result, mut lanes) = ([T::ZERO; R], warp_ballot(own[1] < own[2]));
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            let [variable, start, end] = warp_shuffle_idx(own, lane);
            let sum = self.arrays.sum_couplings::<R, AT_ONCE>(
                variable,
                (start + lane_id() as u32, end, WARP_SIZE as u32),
                |other| self.at(other),
            );
            let sum = warp::reduce(sum, |a, b| from_fn(|r| a[r] + b[r]));
            result = if lane == lane_id() { sum } else { result };
            lanes &= lanes - 1;
        }
        result
    }

    /// A pivot's element of `D^-1 y`, with which the way down starts.
    #[inline(always)]
    pub fn divided(self, front: FrontLayout, slot: u32) -> [T; R] {
        let (diagonal, pair) = self.arrays.inverse_row(front, slot);
        let [y, other] = self.wait_for_reduced(front, [Some(slot), pair.map(|pair| pair.0)]);
        let coupling = pair.map_or(T::ZERO, |pair| pair.1);
        from_fn(|r| T::fma(diagonal, y[r], coupling * other[r]).mirror(self.arrays.table.is_hermitian()))
    }
}

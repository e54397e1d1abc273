//! Assembly of one front: its children's update matrices, and the matrix's own entries.

use std::borrow::Cow;

use hotloop_device::direct::{NO_VARIABLE, Side, WINDOW};
use rayon::prelude::*;

use super::Sources;
use super::slots::Slots;
use crate::direct::Kind;
use crate::direct::delay::Update;
use crate::direct::front::Front;
use crate::matrix::FactorScalar;

/// The columns in one thread's task, and the entries below which there is only one task.
const STRIPE: usize = WINDOW;
const SERIAL: usize = 1 << 16;
/// The matrix's values lie in another order, so each is asked for this many entries early.
const LOOKAHEAD: usize = 24;
/// A child's rows are added as runs of neighbouring slots, if there are enough of them and the runs are this long.
const FEWEST_ROWS: usize = 32;
const SHORTEST_RUN: usize = 5;

#[inline(always)]
fn prefetch<T>(_place: *const T) {
    // SAFETY: a prefetch reads nothing, and every x86-64 processor has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch(_place.cast(), std::arch::x86_64::_MM_HINT_T0)
    };
}

/// Where each run of consecutive `slots` ends. Empty if they are too short to repay their loops.
fn run_ends(slots: &[u32]) -> Vec<usize> {
    let ends = || (1..=slots.len()).filter(|&end| slots.get(end) != Some(&(slots[end - 1] + 1)));
    if slots.len() < FEWEST_ROWS || ends().count() * SHORTEST_RUN > slots.len() {
        Vec::new()
    } else {
        ends().collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Lower,
    /// LU's second panel.
    Upper,
    Update,
}

/// A finished front, with its update matrix.
pub(super) struct Child<F> {
    pub front: Front,
    pub update: Vec<F>,
}

pub(super) struct Assembly<'a, F: FactorScalar> {
    sources: Sources<'a, F>,
    front: &'a Front,
    children: &'a [Child<F>],
    rows: Slots<'a>,
    columns: Slots<'a>,
}

impl<'a, F: FactorScalar> Assembly<'a, F> {
    pub fn new(sources: Sources<'a, F>, front: &'a Front, children: &'a [Child<F>]) -> Self {
        let [rows, columns] =
            [Side::Row, Side::Column].map(|side| Slots::new(front, &sources.problem.tree, side));
        Self { sources, front, children, rows, columns }
    }

    /// The part of the front that holds entry `(i, j)`, and its row and column there, as slots.
    #[inline(always)]
    fn place(&self, i: usize, j: usize) -> (Target, usize, usize) {
        match i.min(j) < self.front.pivots {
            false => (Target::Update, i, j),
            true if j < self.front.pivots && i / WINDOW >= j / WINDOW => (Target::Lower, i, j),
            true => (Target::Upper, j, i),
        }
    }

    /// Sets the panels. `upper` is empty but for LU.
    pub fn fill_panels(&self, lower: &mut [F], upper: &mut [F]) {
        self.extend_add(Target::Lower, lower);
        self.extend_add(Target::Upper, upper);
        let height = self.front.height();
        self.each_entry(|target, i, j, value| match target {
            Target::Lower => lower[i + j * height] += value,
            Target::Upper => upper[i + j * height] += value,
            Target::Update => {}
        });
    }

    /// Sets the update matrix, or for a symmetric kind its lower triangle. Leaves it alone, and says so, if it would be zero.
    pub fn fill_update(&self, update: &mut [F]) -> bool {
        if self.children.is_empty() && self.front.delayed().is_empty() {
            return false;
        }
        self.extend_add(Target::Update, update);
        let (pivots, order) = (self.front.pivots, self.front.update_order());
        if !self.front.delayed().is_empty() {
            self.each_entry(|target, i, j, value| {
                if target == Target::Update {
                    update[i - pivots + (j - pivots) * order] += value;
                }
            });
        }
        true
    }

    #[inline(always)]
    fn each_entry(&self, mut visit: impl FnMut(Target, usize, usize, F)) {
        let (Sources { problem, values, scales, listed, .. }, front) = (self.sources, self.front);
        let (border, is_lu) = (&problem.tree.borders[front.border.clone()], problem.kind == Kind::Lu);
        for (own, v) in front.own.clone().enumerate() {
            for at in listed.in_fronts.span(v) {
                if let Some(later) = listed.in_fronts.entries.get(at + LOOKAHEAD) {
                    prefetch(values.as_ptr().wrapping_add(later.source as usize));
                }
                let entry = listed.in_fronts.entries[at];
                let other = entry.other() as usize;
                let w = other
                    .checked_sub(front.own.len())
                    .map_or(front.own.start + entry.other(), |beyond| border[beyond]);
                let ((i, row), (j, column)) =
                    if entry.side() == Side::Row { ((own, v), (other, w)) } else { ((other, w), (own, v)) };
                let value = F::from_double(
                    values[entry.source as usize] * scales[row as usize][0] * scales[column as usize][1],
                );
                let (i, j) = (self.rows.of_index(i), self.columns.of_index(j));
                let (target, row, column) =
                    if is_lu { self.place(i, j) } else { self.place(i.max(j), i.min(j)) };
                visit(target, row, column, value.mirror(i < j && problem.is_hermitian()));
            }
        }
    }

    /// Sets a part of the front to the sum of the children.
    fn extend_add(&self, target: Target, values: &mut [F]) {
        let (first, height) = if target == Target::Update {
            (self.front.pivots, self.front.update_order())
        } else {
            (0, self.front.height())
        };
        let stripe = |(s, columns): (usize, &mut [F])| {
            if target == Target::Update && s > 0 && self.sources.problem.kind != Kind::Lu {
                columns.chunks_mut(height).for_each(|column| column[s * STRIPE..].fill(F::ZERO));
            } else {
                columns.fill(F::ZERO);
            }
            let mut stripe = Stripe { target, left: first + s * STRIPE, first, height, columns };
            for child in self.children {
                match self.rows.of_child(&child.front, self.sources.border_slots) {
                    Cow::Borrowed(slots) => self.add_in_order(&mut stripe, child, slots),
                    Cow::Owned(rows) => self.add_amended(&mut stripe, child, &rows),
                }
            }
        };
        match values.len() {
            0 => {}
            1..SERIAL => values.chunks_mut(STRIPE * height).enumerate().for_each(stripe),
            _ => values.par_chunks_mut(STRIPE * height).with_max_len(1).enumerate().for_each(stripe),
        }
    }

    /// The first slot that a stripe holds of column `j`.
    #[inline(always)]
    fn top(&self, stripe: &Stripe<F>, j: usize) -> usize {
        match (self.sources.problem.kind, stripe.target) {
            (Kind::Lu, Target::Upper) => self.front.pivots.min(stripe.left + STRIPE),
            (Kind::Lu, Target::Lower) => stripe.left,
            (Kind::Lu, Target::Update) => stripe.first,
            _ => j,
        }
    }

    /// The child's rows and columns have the same `slots`, which ascend.
    fn add_in_order(&self, stripe: &mut Stripe<F>, child: &Child<F>, slots: &[u32]) {
        let (order, is_lu) = (child.front.update_order(), self.sources.problem.kind == Kind::Lu);
        let from = |start: usize| slots.partition_point(|&slot| (slot as usize) < start);
        let lu_top = if is_lu { from(self.top(stripe, 0)) } else { 0 };
        let columns = from(stripe.left)..from(stripe.right());
        let ends =
            if stripe.target == Target::Upper || columns.len() < 2 { Vec::new() } else { run_ends(slots) };
        for there in columns {
            let (top, first, target) = (if is_lu { lu_top } else { there }, stripe.first, stripe.target);
            let column = stripe.column(slots[there] as usize);
            if target == Target::Upper {
                (top..slots.len())
                    .for_each(|here| column[slots[here] as usize] += child.update[there + here * order]);
            } else if !ends.is_empty() {
                let (values, mut start) = (&child.update[there * order..], top);
                for &end in &ends[ends.partition_point(|&end| end <= top)..] {
                    let run = &mut column[slots[start] as usize - first..][..end - start];
                    run.iter_mut().zip(&values[start..end]).for_each(|(sum, &value)| *sum += value);
                    start = end;
                }
            } else {
                for (&slot, &value) in slots[top..].iter().zip(&child.update[top + there * order..]) {
                    column[slot as usize - first] += value;
                }
            }
        }
    }

    fn add_amended(&self, stripe: &mut Stripe<F>, child: &Child<F>, rows: &[u32]) {
        let columns = self.columns.of_child(&child.front, self.sources.border_slots);
        let update = Update {
            problem: self.sources.problem,
            values: &child.update,
            order: child.front.update_order(),
        };
        let (is_upper, first) = (stripe.target == Target::Upper, stripe.first);
        let (down, across) = if is_upper { (&columns[..], rows) } else { (rows, &columns[..]) };
        for (there, &j) in across.iter().enumerate() {
            if (stripe.left..stripe.right()).contains(&(j as usize)) {
                let (top, column) = (self.top(stripe, j as usize), stripe.column(j as usize));
                for (here, &i) in
                    down.iter().enumerate().filter(|&(_, &i)| i != NO_VARIABLE && i as usize >= top)
                {
                    column[i as usize - first] +=
                        if is_upper { update.get(there, here) } else { update.get(here, there) };
                }
            }
        }
    }
}

/// Some columns of a panel or an update matrix, whose first row is slot `first`.
struct Stripe<'a, F> {
    target: Target,
    left: usize,
    first: usize,
    height: usize,
    columns: &'a mut [F],
}

impl<F> Stripe<'_, F> {
    fn right(&self) -> usize {
        self.left + self.columns.len() / self.height
    }

    fn column(&mut self, slot: usize) -> &mut [F] {
        &mut self.columns[(slot - self.left) * self.height..][..self.height]
    }
}

//! Forward and backward substitution, by the jobs that factored.
//!
//! For a Hermitian matrix the way down works on conjugates, as on the GPU.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;

use hotloop_device::direct::{NO_VARIABLE, Side, WINDOW};

use super::part::{Held, Part};
use super::product::{Subtract, view, view_mut};
use super::slots::Slots;
use super::window::inverse_row;
use super::{CpuFactoriser, Sources, locked};
use crate::Result;
use crate::direct::Kind;
use crate::direct::permute::Permutation;
use crate::matrix::{Dense, FactorScalar, with_fma, zeroed};

/// From this many products on, a window's rows below go to the library.
const LARGE: usize = 1 << 12;

/// The solutions by variable, with neighbouring columns. Jobs on several threads write it.
struct Solved<'a, F> {
    start: *mut F,
    len: usize,
    borrow: PhantomData<&'a mut [F]>,
}

// SAFETY: the methods say which thread may touch which element.
unsafe impl<F: Send> Sync for Solved<'_, F> {}

impl<F: Copy> Solved<'_, F> {
    /// # Safety
    /// No other thread may be writing the element.
    #[inline(always)]
    unsafe fn get(&self, at: usize) -> F {
        assert!(at < self.len);
        // SAFETY: in bounds, and the caller's duty.
        unsafe { self.start.add(at).read() }
    }

    /// # Safety
    /// No other thread may be using the element.
    #[inline(always)]
    unsafe fn set(&self, at: usize, value: F) {
        assert!(at < self.len);
        // SAFETY: in bounds, and the caller's duty.
        unsafe { self.start.add(at).write(value) }
    }
}

pub(super) struct Solve<'a, F: FactorScalar> {
    factoriser: &'a CpuFactoriser<F>,
    sources: Sources<'a, F>,
    side: Side,
    columns: usize,
    /// As `solved`.
    loads: &'a [F],
    solved: Solved<'a, F>,
}

/// Scales `block` and brings it into the order of the variables, substitutes, and brings the result back.
pub(super) fn solve<F: FactorScalar>(
    factoriser: &CpuFactoriser<F>,
    sources: Sources<F>,
    block: &mut Dense<F::Double>,
    transposed: bool,
) -> Result<()> {
    let (problem, columns) = (sources.problem, block.cols());
    if block.values().is_empty() {
        return Ok(());
    }
    let permutation = Permutation::new(problem, transposed, block.values(), columns);
    let (loads, mut solved) =
        (permutation.loads(block.values())?, zeroed(problem.tree.order.len() * columns)?);
    let (jobs, side) = (&factoriser.jobs, if transposed { Side::Column } else { Side::Row });
    let (solve, counts) =
        (Solve::new(factoriser, sources, (side, columns), &loads, &mut solved), jobs.counts());
    for stage in (0..jobs.stages()).map(|stage| if transposed { jobs.stages() - 1 - stage } else { stage }) {
        solve.upward(stage, &counts);
        solve.downward(stage);
    }
    permutation.store(&solved, block.values_mut());
    Ok(())
}

/// One side of a front's factors.
pub(super) struct Panel<'a, F> {
    pub values: &'a [F],
    pub height: usize,
    pub places: &'a [[u8; 2]],
    pub side: usize,
}

impl<F: FactorScalar> Panel<'_, F> {
    /// Each window's first slot, and its last one plus one.
    fn windows(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> + use<F> {
        let pivots = self.places.len();
        (0..pivots).step_by(WINDOW).map(move |start| (start, pivots.min(start + WINDOW)))
    }

    /// Whether the plain loops end with each window, and the library takes the rows below.
    fn is_large(&self, vectors: &[F]) -> bool {
        let width = self.places.len().min(WINDOW);
        (self.height - width) * width * (vectors.len() / self.height) >= LARGE
    }

    /// The columns and the rows of the product that follows the window that ends here. As in a recursive substitution, each
    /// run of 2^k windows reaches the next run, and all reach the rows past the pivots: large products are shared by threads.
    fn block_after(&self, end: usize) -> [Range<usize>; 2] {
        let pivots = self.places.len();
        if end == pivots {
            return [0..pivots, pivots..self.height];
        }
        let run = WINDOW << (end / WINDOW).trailing_zeros();
        [end - run..end, end..pivots.min(end + run)]
    }

    /// Subtracts that product from the rows, or its transpose from the columns.
    fn subtract_block(&self, end: usize, vectors: &mut [F], is_transposed: bool) {
        let [columns, rows] = self.block_after(end);
        let (own, below) = view_mut(vectors, self.height)
            .get_mut(columns.start..rows.end, ..)
            .split_at_row_mut(columns.len());
        let block = view(self.values, self.height).get(rows, columns);
        if is_transposed {
            Subtract::FROM_C.on_vectors(own, block.transpose(), below.as_ref());
        } else {
            Subtract::FROM_C.on_vectors(below, block, own.as_ref());
        }
    }

    /// The pivots' values end in the order of the pivots.
    #[inline(always)]
    pub fn forward(&self, vectors: &mut [F], given: &mut [F; WINDOW]) {
        for (start, end) in self.windows() {
            let bottom = if self.is_large(vectors) { end } else { self.height };
            for vector in vectors.chunks_exact_mut(self.height) {
                given[..end - start].copy_from_slice(&vector[start..end]);
                (start..end).for_each(|k| vector[k] = given[usize::from(self.places[k][self.side])]);
                for k in start..end {
                    let column = &self.values[k * self.height..][k..bottom];
                    let y = vector[k] * column[0];
                    vector[k] = y;
                    vector[k + 1..bottom]
                        .iter_mut()
                        .zip(&column[1..])
                        .for_each(|(x, &entry)| *x = F::fma(-entry, y, *x));
                }
            }
            if bottom < self.height {
                self.subtract_block(end, vectors, false);
            }
        }
    }

    /// They end in the order of the slots.
    #[inline(always)]
    pub fn backward(&self, vectors: &mut [F], solved: &mut [F; WINDOW]) {
        for (start, end) in self.windows().rev() {
            let bottom = if self.is_large(vectors) { end } else { self.height };
            if bottom < self.height {
                self.subtract_block(end, vectors, true);
            }
            for vector in vectors.chunks_exact_mut(self.height) {
                for k in (start..end).rev() {
                    let column = &self.values[k * self.height..][k..bottom];
                    vector[k] = (vector[k] - dot(&column[1..], &vector[k + 1..bottom])) * column[0];
                }
                solved[..end - start].copy_from_slice(&vector[start..end]);
                (start..end)
                    .for_each(|k| vector[start + usize::from(self.places[k][self.side])] = solved[k - start]);
            }
        }
    }
}

#[inline(always)]
fn dot<F: FactorScalar>(a: &[F], b: &[F]) -> F {
    let ((a_first, a), (b_first, b), mut sums) = (a.as_rchunks::<4>(), b.as_rchunks::<4>(), [F::ZERO; 4]);
    a.iter().zip(b).for_each(|(a, b)| sums = std::array::from_fn(|k| F::fma(a[k], b[k], sums[k])));
    a_first
        .iter()
        .zip(b_first)
        .fold((sums[0] + sums[1]) + (sums[2] + sums[3]), |sum, (&a, &b)| F::fma(a, b, sum))
}

impl<'a, F: FactorScalar> Solve<'a, F> {
    pub fn new(
        factoriser: &'a CpuFactoriser<F>,
        sources: Sources<'a, F>,
        (side, columns): (Side, usize),
        loads: &'a [F],
        solved: &'a mut [F],
    ) -> Self {
        let solved = Solved { start: solved.as_mut_ptr(), len: solved.len(), borrow: PhantomData };
        Self { factoriser, sources, side, columns, loads, solved }
    }

    pub fn upward(&self, stage: usize, counts: &[AtomicUsize]) {
        let Ok(()) = self.factoriser.jobs.upward(stage..stage + 1, counts, |job| {
            self.forward(job);
            Ok::<(), Infallible>(())
        });
    }

    pub fn downward(&self, stage: usize) {
        self.factoriser.jobs.downward(stage, |job| self.backward(job));
    }

    /// What a front has passed on, by slot, with neighbouring columns.
    pub fn passed(&self, f: u32) -> Vec<F> {
        let [job, place] = self.factoriser.jobs.homes[f as usize].map(|k| k as usize);
        let held = &locked(&self.factoriser.parts[job]).held[place];
        transposed(&locked(&self.factoriser.vectors[job])[self.span(held)], held.front.height())
            .split_off(held.front.pivots * self.columns)
    }

    fn panel<'b>(&self, part: &'b Part<F>, held: &Held<F>, side: Side) -> Panel<'b, F> {
        let (len, is_upper) =
            (held.front.panel_len(), self.sources.problem.kind == Kind::Lu && side == Side::Column);
        let values = &part.factors[held.first_factor + if is_upper { len } else { 0 }..][..len];
        Panel {
            values,
            height: held.front.height(),
            places: &part.places[held.first_pivot..][..held.front.pivots],
            side: side as usize,
        }
    }

    /// A front's part of its job's vectors: a column for each right-hand side.
    fn span(&self, held: &Held<F>) -> Range<usize> {
        held.first_slot * self.columns..(held.first_slot + held.front.height()) * self.columns
    }

    fn forward(&self, job: usize) {
        let CpuFactoriser { parts, vectors, jobs, family, .. } = self.factoriser;
        let (part, mut own, mut given) = (locked(&parts[job]), locked(&vectors[job]), [F::ZERO; WINDOW]);
        own.clear();
        own.resize(part.slots * self.columns, F::ZERO);
        with_fma(
            #[inline(always)]
            || {
                for (place, held) in part.held.iter().enumerate() {
                    let (earlier, rest) = own.split_at_mut(self.span(held).start);
                    let (vector, slots) = (
                        &mut rest[..self.span(held).len()],
                        Slots::new(&held.front, &self.sources.problem.tree, self.side),
                    );
                    self.take_loads(held, &slots, vector);
                    let mut add = |child: &Held<F>, of_job: &[F]| {
                        self.add_child(child, &of_job[self.span(child)], &slots, vector)
                    };
                    match held.below {
                        Some(below) => add(&part.held[below], earlier),
                        None => {
                            family.children(jobs.jobs[job].fronts[place]).iter().for_each(|&c| {
                                match jobs.homes[c as usize].map(|k| k as usize) {
                                    [home, place] if home == job => add(&part.held[place], earlier),
                                    [home, place] => {
                                        add(&locked(&parts[home]).held[place], &locked(&vectors[home]))
                                    }
                                }
                            })
                        }
                    }
                    self.panel(&part, held, self.side).forward(vector, &mut given);
                }
            },
        )
    }

    #[inline(always)]
    fn take_loads(&self, held: &Held<F>, slots: &Slots, vector: &mut [F]) {
        let (Sources { listed, values, scales, .. }, side) = (self.sources, self.side as usize);
        let (couplings, height) = (&listed.couplings[side], held.front.height());
        for (index, v) in held.front.own.clone().enumerate() {
            let slot = slots.of_index(index);
            (0..self.columns)
                .for_each(|c| vector[slot + c * height] = self.loads[v as usize * self.columns + c]);
            for entry in if couplings.starts.is_empty() { &[] } else { &couplings.entries[couplings.span(v)] }
            {
                let w = entry.other() as usize;
                let value = F::from_double(
                    values[entry.source as usize] * scales[v as usize][side] * scales[w][1 - side],
                );
                for c in 0..self.columns {
                    // SAFETY: `w` belongs to a stage that has ended.
                    vector[slot + c * height] -= value * unsafe { self.solved.get(w * self.columns + c) };
                }
            }
        }
    }

    #[inline(always)]
    fn add_child(&self, child: &Held<F>, passed: &[F], slots: &Slots, vector: &mut [F]) {
        let slots = slots.of_child(&child.front, self.sources.border_slots);
        for (to, from) in vector
            .chunks_exact_mut(vector.len() / self.columns)
            .zip(passed.chunks_exact(child.front.height()))
        {
            for (&slot, &value) in
                slots.iter().zip(&from[child.front.pivots..]).filter(|(slot, _)| **slot != NO_VARIABLE)
            {
                to[slot as usize] += value;
            }
        }
    }

    fn backward(&self, job: usize) {
        let (part, mut own) = (locked(&self.factoriser.parts[job]), locked(&self.factoriser.vectors[job]));
        let (problem, side, mut room) = (self.sources.problem, self.side.other(), [F::ZERO; WINDOW]);
        with_fma(
            #[inline(always)]
            || {
                for held in part.held.iter().rev() {
                    let (front, vectors) = (&held.front, &mut own[self.span(held)]);
                    for (c, vector) in vectors.chunks_exact_mut(front.height()).enumerate() {
                        let (pivots, passed) = vector.split_at_mut(front.pivots);
                        divide(
                            (problem.kind, problem.is_hermitian()),
                            &part.inverses[held.first_pivot..][..front.pivots],
                            pivots,
                        );
                        for (slot, v) in front.passed_variables(&problem.tree, side).enumerate() {
                            // SAFETY: an ancestor solves for `v`, if any front does, and has ended.
                            passed[slot] = unsafe { self.solved.get(v as usize * self.columns + c) };
                        }
                    }
                    self.panel(&part, held, side).backward(vectors, &mut room);
                    for (c, vector) in vectors.chunks_exact(front.height()).enumerate() {
                        for (slot, &x) in vector[..front.pivots].iter().enumerate() {
                            let v = front.slot(slot)[side as usize];
                            if v != NO_VARIABLE {
                                // SAFETY: no other front solves for `v`, and those that read it have not begun.
                                unsafe { self.solved.set(v as usize * self.columns + c, x) };
                            }
                        }
                    }
                }
            },
        )
    }
}

/// `y` becomes `D^-1 y`, conjugated for a Hermitian matrix.
#[inline(always)]
pub(super) fn divide<F: FactorScalar>((kind, is_hermitian): (Kind, bool), inverses: &[[F; 2]], y: &mut [F]) {
    let mut before = F::ZERO;
    for k in 0..y.len() {
        let quotient = match (kind, inverse_row(inverses, k, is_hermitian)) {
            (Kind::Ldlt, (diagonal, None)) => diagonal * y[k],
            (Kind::Ldlt, (diagonal, Some((other, coupling)))) => {
                F::fma(diagonal, y[k], coupling * if other < k { before } else { y[other] })
            }
            _ => y[k],
        };
        before = std::mem::replace(&mut y[k], quotient.mirror(is_hermitian));
    }
}

/// The transpose of a matrix whose columns have this `height`.
pub(super) fn transposed<F: Copy>(values: &[F], height: usize) -> Vec<F> {
    (0..height).flat_map(|i| values[i..].iter().step_by(height).copied()).collect()
}

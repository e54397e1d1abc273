//! Extend-add across ranks.
//!
//! A child's slots mostly come in the same order in its parent, so whole columns travel. The entries of delayed pivots, which
//! do not, travel one by one, as the matrix's own do.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use hotloop_device::direct::{NO_VARIABLE, Pivot, WINDOW};
use rayon::prelude::*;

use super::mapping::Block;
use crate::direct::Kind;
use crate::direct::front::{Front, Slot};
use crate::matrix::{FactorScalar, zeroed};
use crate::process::in_pool;
use crate::ranks::Ranks;
use crate::{Result, memory};

/// The columns in one thread's task.
const STRIPE: usize = 16;
/// Those in a piece of a subtree's update matrix.
pub(super) const PIECE: usize = 256;

/// An update matrix, in blocks. Only entries on and below the diagonal count, and of LU's upper panel only those below.
#[derive(Default)]
pub(super) struct Passed<F> {
    /// Of its slots, of which the first are `delayed`.
    pub variables: Vec<Slot>,
    pub delayed: usize,
    pub handed_on: Vec<Slot>,
    /// Values are empty where the rank does not have them.
    pub pieces: Vec<(Block, Vec<F>)>,
}

impl<F: FactorScalar> Passed<F> {
    /// Cuts its `slots` into pieces that one rank has. That rank gives the `square` matrix.
    pub fn cut(&mut self, slots: usize, owner: usize, square: Option<&[F]>, kind: Kind) -> Result<()> {
        let order = slots.next_multiple_of(2);
        let piece = |start: usize| {
            let block = Block { slots: start..order.min(start + PIECE), height: order - start, owner };
            let Some(square) = square else { return Ok((block, Vec::new())) };
            let mut values = zeroed(block.shape().len(kind))?;
            let (lower, upper) = values.split_at_mut(block.shape().panel_len());
            for (j, column) in block.slots.clone().zip(lower.chunks_mut(block.height)) {
                column[j - start..].copy_from_slice(&square[j * order..][j..order]);
            }
            for i in (start..order).filter(|_| kind == Kind::Lu) {
                block
                    .slots
                    .clone()
                    .for_each(|j| upper[i - start + (j - start) * block.height] = square[j + i * order]);
            }
            Ok((block, values))
        };
        self.pieces = in_pool(|| (0..order).into_par_iter().step_by(PIECE).map(piece).collect())?;
        Ok(())
    }

    /// The rank must have the piece with the lesser of `i` and `j`.
    pub fn get(&self, (kind, is_hermitian): (Kind, bool), i: usize, j: usize) -> F {
        let (block, values) =
            &self.pieces[self.pieces.partition_point(|piece| piece.0.slots.end <= i.min(j))];
        let at = i.max(j) - block.slots.start + (i.min(j) - block.slots.start) * block.height;
        if i < j && kind == Kind::Lu {
            return values[block.shape().panel_len() + at];
        }
        Pivot::diagonal(values[at].mirror(i < j && is_hermitian), i == j && is_hermitian)
    }
}

/// On all threads, which take the pages too.
fn zeroed_arrays<F: FactorScalar>(lengths: Vec<usize>) -> Result<Vec<Vec<F>>> {
    memory::ensure(size_of::<F>() * lengths.iter().sum::<usize>(), "the factorisation")?;
    let array = |len: usize| rayon::iter::repeat_n(F::ZERO, len).with_min_len(1 << 16).collect();
    in_pool(|| Ok(lengths.into_par_iter().map(array).collect()))
}

/// The variables of all of a front's slots.
pub(super) fn variables_of(front: &Front, borders: &[u32]) -> Vec<Slot> {
    front.head().chain(borders[front.border.clone()].iter().map(|&v| [v; 2])).collect()
}

/// Neighbouring columns of one piece of a child, which go to one block.
struct Run<'a, F> {
    piece: &'a (Block, Vec<F>),
    columns: Range<usize>,
    block: usize,
}

impl<F> Run<'_, F> {
    fn len(&self) -> usize {
        self.columns.len() * self.piece.0.height
    }

    /// In the lower panel, 0, or the upper one.
    fn values(&self, panel: usize) -> &[F] {
        let (piece, values) = self.piece;
        &values[panel * piece.shape().panel_len() + (self.columns.start - piece.slots.start) * piece.height..]
            [..self.len()]
    }
}

pub(super) struct Assembly<'a, F> {
    ranks: &'a Ranks,
    form: (Kind, bool),
    front: &'a Front,
    blocks: &'a [Block],
    children: &'a [Passed<F>],
    /// For each side, the variables in ascending order, with their slots.
    slots: [Vec<(u32, u32)>; 2],
    /// For each child's slots: those here, if they are among the ones that keep their order, and else [`NO_VARIABLE`].
    in_order: Vec<Vec<u32>>,
}

impl<'a, F: FactorScalar> Assembly<'a, F> {
    pub fn new(
        (ranks, form): (&'a Ranks, (Kind, bool)),
        (front, borders): (&'a Front, &[u32]),
        blocks: &'a [Block],
        children: &'a [Passed<F>],
    ) -> Self {
        let variables = variables_of(front, borders);
        let slots = [0, 1].map(|side| {
            let mut slots = Vec::from_iter(variables.iter().map(|slot| slot[side]).zip(0..));
            slots.sort_unstable();
            slots
        });
        let mut assembly = Self { ranks, form, front, blocks, children, slots, in_order: Vec::new() };
        let delayed = front.pivots..front.pivots + front.delayed().len();
        let of_child = |child: &Passed<F>| {
            let slot = |(k, &variables): (usize, &Slot)| match assembly.place(variables) {
                [row, column]
                    if k >= child.delayed && row == column && !delayed.contains(&(row as usize)) =>
                {
                    row
                }
                _ => NO_VARIABLE,
            };
            child.variables.iter().enumerate().map(slot).collect()
        };
        assembly.in_order = children.iter().map(of_child).collect();
        assembly
    }

    /// [`NO_VARIABLE`] for one that a child has set aside.
    fn place(&self, variables: Slot) -> Slot {
        [0, 1].map(|side| {
            let found = self.slots[side].binary_search_by_key(&variables[side], |slot| slot.0);
            found.map_or(NO_VARIABLE, |at| self.slots[side][at].1)
        })
    }

    fn block_of(&self, slot: u32) -> usize {
        self.blocks.partition_point(|block| block.slots.end <= slot as usize)
    }

    /// The values of each block that this rank owns, and nothing for the others. One rank gives the matrix's `entries`.
    pub fn assemble(&self, entries: &[(Slot, F)]) -> Result<Vec<Vec<F>>> {
        let (kind, me) = (self.form.0, self.ranks.rank());
        let len = |block: &Block| if block.owner == me { block.shape().len(kind) } else { 0 };
        let mut values = zeroed_arrays(self.blocks.iter().map(len).collect())?;
        for child in 0..self.children.len() {
            self.add_columns(child, &mut values)?;
        }
        self.add_singly(entries, &mut values)?;
        // LU chooses its pivots in whole windows of the lower panel.
        let is_open =
            |block: &Block| kind == Kind::Lu && block.owner == me && block.slots.start < self.front.pivots;
        for (block, values) in self.blocks.iter().zip(&mut values).filter(|(block, _)| is_open(block)) {
            let (lower, upper) = values.split_at_mut(block.shape().panel_len());
            for j in 0..block.slots.len() {
                (j / WINDOW * WINDOW..j)
                    .for_each(|i| lower[i + j * block.height] = upper[j + i * block.height]);
            }
        }
        Ok(values)
    }

    fn runs(&self, child: usize) -> Vec<Run<'a, F>> {
        let mut runs = Vec::<Run<F>>::new();
        for piece in &self.children[child].pieces {
            let slots =
                self.in_order[child].iter().enumerate().take(piece.0.slots.end).skip(piece.0.slots.start);
            for (j, &slot) in slots.filter(|(_, slot)| **slot != NO_VARIABLE) {
                let block = self.block_of(slot);
                match runs.last_mut() {
                    Some(run) if j > piece.0.slots.start && (run.columns.end, run.block) == (j, block) => {
                        run.columns.end += 1
                    }
                    _ => runs.push(Run { piece, columns: j..j + 1, block }),
                }
            }
        }
        runs
    }

    fn add_columns(&self, child: usize, values: &mut [Vec<F>]) -> Result<()> {
        let (me, panels) = (self.ranks.rank(), 1 + usize::from(self.form.0 == Kind::Lu));
        let runs = self.runs(child);
        let (own, others): (Vec<_>, Vec<_>) = runs.iter().partition(|run| self.blocks[run.block].owner == me);
        let leaving = others.into_iter().filter(|run| run.piece.0.owner == me);
        let sends = leaving.flat_map(|run| {
            (0..panels).map(|panel| (self.blocks[run.block].owner, cast_slice(run.values(panel))))
        });
        let len = |run: &&Run<F>| if run.piece.0.owner == me { 0 } else { panels * run.len() };
        let mut arrived = zeroed_arrays::<F>(own.iter().map(len).collect())?;
        let receives = own.iter().zip(&mut arrived).flat_map(|(run, room)| {
            room.chunks_mut(run.len()).map(|panel| (run.piece.0.owner, cast_slice_mut(panel)))
        });
        self.ranks.trade(sends.collect(), receives.collect())?;

        let add_stripe = |number: usize, panel: usize, left: usize, stripe: &mut [F]| {
            let (block, right) = (&self.blocks[number], left + STRIPE);
            for (run, arrived) in own.iter().zip(&arrived).filter(|(run, _)| run.block == number) {
                let (piece, slots) = (&run.piece.0, &self.in_order[child]);
                let from = if piece.owner == me { run.values(panel) } else { &arrived[panel * run.len()..] };
                for j in run.columns.clone().filter(|&j| (left..right).contains(&(slots[j] as usize))) {
                    let to = &mut stripe[(slots[j] as usize - left) * block.height..][..block.height];
                    let from =
                        &from[(j - run.columns.start) * piece.height + j + panel - piece.slots.start..];
                    for (&slot, &value) in
                        slots[j + panel..].iter().zip(from).filter(|(slot, _)| **slot != NO_VARIABLE)
                    {
                        to[slot as usize - block.slots.start] += value;
                    }
                }
            }
        };
        in_pool(|| {
            values.par_iter_mut().zip(self.blocks).enumerate().for_each(|(number, (values, block))| {
                values.par_chunks_mut(block.shape().panel_len()).enumerate().for_each(|(panel, values)| {
                    let stripes = values.par_chunks_mut(STRIPE * block.height).enumerate();
                    stripes.for_each(|(s, stripe)| {
                        add_stripe(number, panel, block.slots.start + s * STRIPE, stripe)
                    })
                })
            });
            Ok(())
        })
    }

    fn add_singly(&self, entries: &[(Slot, F)], values: &mut [Vec<F>]) -> Result<()> {
        let ((kind, is_hermitian), size) = (self.form, self.ranks.size());
        let (mut places, mut terms) = (vec![Vec::<Slot>::new(); size], vec![Vec::new(); size]);
        let mut send = |[i, j]: Slot, value: F| {
            if i != NO_VARIABLE && j != NO_VARIABLE {
                let (owner, swaps) = (self.blocks[self.block_of(i.min(j))].owner, kind != Kind::Lu && i < j);
                places[owner].push(if swaps { [j, i] } else { [i, j] });
                terms[owner].push(value.mirror(swaps && is_hermitian));
            }
        };
        for (child, in_order) in self.children.iter().zip(&self.in_order) {
            let slots = Vec::from_iter(child.variables.iter().map(|&variables| self.place(variables)));
            let strays = Vec::from_iter((0..slots.len()).filter(|&k| in_order[k] == NO_VARIABLE));
            let own = child.pieces.iter().filter(|piece| piece.0.owner == self.ranks.rank());
            for j in own.flat_map(|piece| piece.0.slots.start..piece.0.slots.end.min(slots.len())) {
                let mut pair = |i: usize| {
                    send([slots[i][0], slots[j][1]], child.get(self.form, i, j));
                    if kind == Kind::Lu && i > j {
                        send([slots[j][0], slots[i][1]], child.get(self.form, j, i));
                    }
                };
                if in_order[j] == NO_VARIABLE {
                    (j..slots.len()).for_each(&mut pair);
                } else {
                    strays[strays.partition_point(|&i| i < j)..].iter().for_each(|&i| pair(i));
                }
            }
        }
        entries.iter().for_each(|&(variables, value)| send(self.place(variables), value));

        let places = self.ranks.deal(&Vec::from_iter(places.iter().map(Vec::as_slice)))?.0;
        let terms = self.ranks.deal(&Vec::from_iter(terms.iter().map(Vec::as_slice)))?.0;
        for ([i, j], value) in places.into_iter().zip(terms) {
            let number = self.block_of(i.min(j));
            let (block, [row, column]) =
                (&self.blocks[number], [i.max(j), i.min(j)].map(|slot| slot as usize));
            let panel = if i < j { block.shape().panel_len() } else { 0 };
            values[number][panel + row - block.slots.start + (column - block.slots.start) * block.height] +=
                value;
        }
        Ok(())
    }
}

//! Factoring the split fronts, one after another, on all ranks together.
//!
//! A block of pivots is eliminated by its owner, who sends its multipliers to the owners of the later blocks. Meanwhile all
//! update their blocks with the multipliers before. Pivots fail and are delayed as in any front.

use std::ops::Range;
use std::time::Instant;

use bytemuck::{cast_slice, cast_slice_mut};
use hotloop_device::direct::{PivotLimits, Side, WindowPivots};

use super::Halt;
use super::assemble::{Assembly, Passed, variables_of};
use super::backend::{Blocks, Multipliers};
use super::mapping::{Block, SplitFront, Top};
use crate::Result;
use crate::direct::Kind;
use crate::direct::delay::{Pivoting, extra_root, null_lines};
use crate::direct::factoriser::Factors;
use crate::direct::front::{Front, Slot};
use crate::direct::problem::Problem;
use crate::matrix::{FactorScalar, zeroed};
use crate::ranks::Ranks;

/// A split front that has been factored.
pub(super) struct Finished {
    pub front: Front,
    /// Its distance from its root, and how far above that it is.
    pub level: usize,
    pub extra_roots: usize,
    /// Those of its pivots, and the backend's number for the first that this rank owns.
    pub blocks: Vec<Block>,
    pub first_own: usize,
    pub outcomes: Vec<WindowPivots>,
}

pub(super) struct Splitting<'a, F: FactorScalar> {
    pub ranks: &'a Ranks,
    /// Any with the right kind and symmetry.
    pub problem: &'a Problem<F::Double>,
    pub top: &'a Top,
    pub pivoting: Pivoting,
    pub blocks: &'a mut dyn Blocks<F>,
    /// The last block's, and the next one's.
    pub multipliers: [Multipliers<F>; 2],
    pub finished: Vec<Finished>,
    pub factors: Factors,
}

type Words = [u64; size_of::<WindowPivots>() / 8];

impl<F: FactorScalar> Splitting<'_, F> {
    fn form(&self) -> (Kind, bool) {
        (self.problem.kind, self.problem.is_hermitian())
    }

    /// With any extra roots that it needs. `None` if Cholesky fails.
    pub fn factor(
        &mut self,
        split: &SplitFront,
        mut children: Vec<Passed<F>>,
        mut entries: &[(Slot, F)],
    ) -> Result<Option<Passed<F>>, Halt> {
        let (start, mut front, mut extra_roots) = (Instant::now(), split.front(), 0);
        front.inherit(children.iter().flat_map(|child| &child.handed_on).copied().collect());
        loop {
            let Some(mut passed) = self.factor_front(&mut front, (split, extra_roots), &children, entries)?
            else {
                return Ok(None);
            };
            self.factors.census.count(split.level, self.problem.kind, [&front].into_iter());
            self.factors.null.extend(front.null());
            let is_last = !split.border.is_empty() || passed.handed_on.is_empty();
            if !is_last {
                let entry = |i, j| passed.get(self.form(), i, j);
                front = extra_root(&front, self.problem.kind, entry).map_err(Halt::Together)?;
            }
            passed
                .pieces
                .iter_mut()
                .filter(|piece| piece.0.owner != self.ranks.rank())
                .for_each(|piece| piece.1 = vec![]);
            if is_last {
                self.factors.census.level(split.level).seconds += start.elapsed().as_secs_f64();
                return Ok(Some(passed));
            }
            (children, entries, extra_roots) = (vec![passed], &[], extra_roots + 1);
        }
    }

    /// Again for as long as pivots fail. All ranks get the pieces with the delayed slots.
    fn factor_front(
        &mut self,
        front: &mut Front,
        (split, extra_roots): (&SplitFront, usize),
        children: &[Passed<F>],
        entries: &[(Slot, F)],
    ) -> Result<Option<Passed<F>>> {
        let (me, first_own, mut attempt) = (self.ranks.rank(), self.blocks.len(), 0);
        let (mut blocks, outcomes) = loop {
            let blocks = self.top.cut(front, split.first_turn);
            let assembly =
                Assembly::new((self.ranks, self.form()), (front, &self.top.borders), &blocks, children);
            for (block, values) in
                blocks.iter().zip(assembly.assemble(entries)?).filter(|(block, _)| block.owner == me)
            {
                self.blocks.push(block.shape(), values)?;
            }
            let limits = self.pivoting.limits::<F>(self.problem, attempt, extra_roots);
            let outcomes = self.eliminate(&blocks, front.pivots, first_own, limits)?;
            if !front.delay_failures(&outcomes) {
                break (blocks, outcomes);
            } else if self.problem.kind == Kind::Cholesky {
                return Ok(None);
            }
            self.blocks.truncate(first_own);
            attempt += 1;
        };

        let rest = blocks.split_off(blocks.partition_point(|block| block.slots.start < front.pivots));
        let first_passed = first_own + blocks.iter().filter(|block| block.owner == me).count();
        let (mut numbers, delayed) = (first_passed.., front.delayed().len());
        let mut piece = |Block { slots, height, owner }: Block| {
            let block = Block { slots: slots.start - front.pivots..slots.end - front.pivots, height, owner };
            let mut values = Vec::new();
            if owner == me {
                values = self.blocks.take(numbers.next().expect("it has no end"))?;
            }
            if block.slots.start < delayed {
                values = if owner == me { values } else { zeroed(block.shape().len(self.problem.kind))? };
                broadcast(self.ranks, owner, 0..self.ranks.size(), &mut values)?;
            }
            Ok((block, values))
        };
        let pieces = rest.into_iter().map(&mut piece).collect::<Result<_>>()?;
        self.blocks.truncate(first_passed);
        let variables = variables_of(front, &self.top.borders).split_off(front.pivots);
        let mut passed = Passed { variables, delayed, handed_on: Vec::new(), pieces };
        let (entry, negligible) = (|i, j| passed.get(self.form(), i, j), self.pivoting.negligible);
        front.set_aside(
            &[Side::Row, Side::Column]
                .map(|side| null_lines(delayed, front.passed(), side, negligible, entry)),
        );
        passed.handed_on = front.handed_on().to_vec();
        self.factors.negative += outcomes.iter().map(|outcome| outcome.negative as usize).sum::<usize>();
        self.finished.push(Finished {
            front: front.clone(),
            level: split.level,
            extra_roots,
            blocks,
            first_own,
            outcomes,
        });
        Ok(Some(passed))
    }

    /// Gives all ranks the outcome of every window. This rank's blocks are the backend's from `next_own` on.
    fn eliminate(
        &mut self,
        blocks: &[Block],
        pivots: usize,
        mut next_own: usize,
        limits: PivotLimits,
    ) -> Result<Vec<WindowPivots>> {
        let (ranks, backend, [last, next]) = (self.ranks, &mut *self.blocks, &mut self.multipliers);
        let (me, count) = (ranks.rank(), blocks.partition_point(|block| block.slots.start < pivots));
        let update = |backend: &mut dyn Blocks<F>, last: &Multipliers<F>, step: usize, own: Range<usize>| {
            if step == 0 || own.is_empty() { Ok(()) } else { backend.update(last, own) }
        };
        let mut own = Vec::new();
        for (step, block) in blocks[..count].iter().enumerate() {
            // A rank with no block from here on has no use for these multipliers.
            if next_own < backend.len() {
                next.reshape(block.shape(), self.problem.kind);
            }
            if block.owner == me {
                update(backend, last, step, next_own..next_own + 1)?;
                own.extend(backend.eliminate(next_own, limits, next)?);
                next_own += 1;
            }
            let wanting =
                (0..ranks.size()).filter(|&rank| blocks[step + 1..].iter().any(|later| later.owner == rank));
            let (mut updated, rest) = (Ok(()), next_own..backend.len());
            // Messages go from the caller's thread, and only while that attends to them.
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| updated = update(backend, last, step, rest));
                broadcast(ranks, block.owner, wanting, &mut next.values)
            })?;
            updated?;
            std::mem::swap(last, next);
        }
        let rest = next_own..backend.len();
        update(backend, last, count, rest)?;

        // SAFETY: both are plain numbers of one size, with no padding.
        let own: Vec<Words> = own
            .into_iter()
            .map(|outcome| unsafe { std::mem::transmute::<WindowPivots, Words>(outcome) })
            .collect();
        let (all, lengths) = ranks.deal(&vec![&own[..]; ranks.size()])?;
        let mut of_ranks = crate::ranks::pieces(&all, &lengths);
        let of_block = |block: &Block| {
            of_ranks[block.owner]
                .split_off(..block.shape().front().windows())
                .expect("its owner has sent them")
        };
        let all = blocks[..count].iter().flat_map(of_block);
        // SAFETY: as above.
        Ok(all.map(|&words| unsafe { std::mem::transmute::<Words, WindowPivots>(words) }).collect())
    }
}

/// Those who wait for the values leave their cores to the threads that work.
fn broadcast<F: FactorScalar>(
    ranks: &Ranks,
    owner: usize,
    mut wanting: impl Iterator<Item = usize>,
    values: &mut [F],
) -> Result<()> {
    if owner == ranks.rank() {
        ranks.trade(
            wanting.filter(|&rank| rank != owner).map(|rank| (rank, cast_slice(values))).collect(),
            Vec::new(),
        )
    } else if wanting.any(|rank| rank == ranks.rank()) {
        ranks.receive_asleep(owner, cast_slice_mut(values))
    } else {
        Ok(())
    }
}

//! One rank's part in one factorisation. All ranks, the leader too, call the same methods together.

use std::time::Instant;

use bytemuck::cast_slice_mut;
use hotloop_device::direct::Side;
use hotloop_device::refinement::Symmetry;
use serde::{Deserialize, Serialize};

use super::assemble::Passed;
use super::backend::{Blocks, Pass, Subtrees};
use super::mapping::{Root, Top};
use super::needs::{Plan, RankNeeds, check_hosts};
use super::portion::{Lists, Portion};
use super::shares::card_bytes;
use super::split::{Finished, Splitting};
use super::substitute::{Numbering, pair, substitute};
use super::{Halt, LEADER, Seat};
use crate::direct::Kind;
use crate::direct::cpu::{CpuBlocks, CpuFactoriser};
use crate::direct::delay::Pivoting;
use crate::direct::determinant::PivotProduct;
use crate::direct::factoriser::{Factors, Run};
use crate::direct::front::Slot;
use crate::direct::gpu::{GpuBlocks, GpuFactoriser};
use crate::gpu::Stream;
use crate::matrix::{FactorScalar, zeroed};
use crate::process::in_pool;
use crate::{Backend, Result};

const KINDS: [Kind; 3] = [Kind::Cholesky, Kind::Ldlt, Kind::Lu];
const SYMMETRIES: [Symmetry; 3] = [Symmetry::None, Symmetry::Symmetric, Symmetry::Hermitian];

/// What all ranks are told of a new factorisation.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Outline {
    pub is_complex: bool,
    pub is_single: bool,
    /// By their numbers.
    pub kind: usize,
    pub symmetry: usize,
    pub top: Top,
    pub shares: Vec<f64>,
    pub card_cap: Option<usize>,
}

/// What the leader has the others do.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Task {
    Allocate,
    Factor { pivoting: Pivoting, keeps_delays: bool },
    FindWidest(usize),
    Solve { transposed: bool, width: usize },
    MultiplyPivots,
}

/// What a rank's subtrees gave, in the whole problem's variables.
#[derive(Serialize, Deserialize)]
struct Outcome {
    factors: Factors,
    /// The delayed slots of each root, and those that it hands on.
    roots: Vec<[Vec<Slot>; 2]>,
}

pub(super) struct Worker<F: FactorScalar> {
    pub seat: Seat,
    pub portion: Portion<F::Double>,
    top: Top,
    plan: Plan,
    pub needs: Vec<RankNeeds>,
    /// Absent until they are allocated. A rank may have no subtrees.
    subtrees: Option<Box<dyn Subtrees<F>>>,
    blocks: Option<Box<dyn Blocks<F>>>,
    finished: Vec<Finished>,
    pub numbering: Numbering,
    pub streamed_bytes: usize,
}

pub(super) fn pass(transposed: bool, width: usize) -> Pass {
    Pass { side: if transposed { Side::Column } else { Side::Row }, width }
}

impl<F: FactorScalar> Worker<F> {
    pub fn new(seat: &Seat, outline: Outline, lists: Lists) -> Result<Self, Halt> {
        let (Outline { kind, symmetry, top, shares, card_cap, .. }, rank) = (outline, seat.ranks.rank());
        let portion = seat.together(Portion::new(lists, KINDS[kind], SYMMETRIES[symmetry]))?;
        let on_card = card_bytes(&seat.members, rank, card_cap);
        let plan = Plan::new::<F>(&portion, &top, (rank, &seat.members[rank], shares[rank]), on_card);
        Ok(Self {
            needs: seat.ranks.all_records(&plan.needs)?,
            seat: seat.clone(),
            portion,
            top,
            plan,
            subtrees: None,
            blocks: None,
            finished: Vec::new(),
            numbering: Numbering::default(),
            streamed_bytes: 0,
        })
    }

    pub fn is_allocated(&self) -> bool {
        self.blocks.is_some()
    }

    pub fn allocate(&mut self) -> Result<(), Halt> {
        self.seat.together(self.plan.shortage.take().map_or(Ok(()), Err))?;
        check_hosts(&self.needs, &self.seat.members).map_err(Halt::Together)?;
        let (input, [for_subtrees, for_blocks]) = (self.portion.input(), self.plan.caps);
        let (kind, is_hermitian, has_subtrees) =
            (input.problem.kind, input.problem.is_hermitian(), self.portion.own() > 0);
        let backend = &self.seat.backend;
        let blocks = || -> Result<Box<dyn Blocks<F>>> {
            Ok(match backend {
                Backend::Cpu => Box::new(CpuBlocks::new(kind, is_hermitian)?),
                Backend::Gpu(gpu) => {
                    Box::new(GpuBlocks::new(Stream::of(gpu), kind, is_hermitian, for_blocks)?)
                }
            })
        };
        let subtrees = || -> Result<Box<dyn Subtrees<F>>> {
            Ok(match backend {
                Backend::Cpu => Box::new(CpuFactoriser::new(input)?),
                Backend::Gpu(gpu) => {
                    Box::new(GpuFactoriser::new(Stream::of(gpu), input, Some(for_subtrees))?)
                }
            })
        };
        let made = in_pool(|| Ok((has_subtrees.then(subtrees).transpose()?, Some(blocks()?))));
        (self.subtrees, self.blocks) = self.seat.together(made)?;
        Ok(())
    }

    /// With their numbers.
    fn own_roots(top: &Top, rank: usize) -> impl Iterator<Item = (usize, &Root)> {
        top.roots.iter().enumerate().filter(move |(_, root)| root.rank == rank)
    }

    /// Fills in the update matrices of this rank's roots. `None` if Cholesky fails.
    fn factor_subtrees(
        &mut self,
        run: (Pivoting, bool),
        passed: &mut [Passed<F>],
    ) -> Result<Option<Outcome>> {
        let (start, portion, rank) = (Instant::now(), &self.portion, self.seat.ranks.rank());
        let Some(subtrees) = &mut self.subtrees else {
            return Ok(Some(Outcome { factors: Factors::default(), roots: Vec::new() }));
        };
        let factors = in_pool(|| {
            subtrees.load(portion.input())?;
            subtrees
                .factor(portion.input(), Run { pivoting: run.0, keeps_delays: run.1, meanwhile: &mut || () })
        });
        let Some(Factors { census, negative, null }) = factors? else { return Ok(None) };
        let mut roots = Vec::new();
        for (number, root) in Self::own_roots(&self.top, rank) {
            let front = subtrees.front(root.front);
            let update = subtrees.take_update(root.front)?;
            passed[number].cut(front.passed(), rank, Some(&update), portion.problem.kind)?;
            roots.push([front.delayed(), front.handed_on()].map(|slots| portion.in_whole(slots)));
        }
        let level = self.top.fronts.iter().map(|front| front.level + 1).max().unwrap_or(0);
        let census = census.as_one_level(level, start.elapsed().as_secs_f64());
        Ok(Some(Outcome { factors: Factors { census, negative, null: portion.in_whole(&null) }, roots }))
    }

    /// The portion has its values and scales. The leader gives the `entries` of each split front.
    pub fn factor(
        &mut self,
        run: (Pivoting, bool),
        entries: &dyn Fn(usize) -> Vec<(Slot, F)>,
    ) -> Result<Option<Factors>, Halt> {
        self.finished.clear();
        self.blocks.as_mut().expect("they are allocated").truncate(0);
        let mut passed = Vec::from_iter(self.top.roots.iter().map(|_| Passed::default()));
        let own = self.factor_subtrees(run, &mut passed);
        let (own, ranks, problem) = (self.seat.together(own)?, &self.seat.ranks, &self.portion.problem);
        let Some(all) = ranks.all_records(&own)?.into_iter().collect::<Option<Vec<Outcome>>>() else {
            return Ok(None);
        };

        let mut factors = Factors::default();
        for (rank, outcome) in all.into_iter().enumerate() {
            factors.census.add_alongside(&outcome.factors.census);
            factors.negative += outcome.factors.negative;
            factors.null.extend(outcome.factors.null);
            for ((number, root), [delayed, handed_on]) in Self::own_roots(&self.top, rank).zip(outcome.roots)
            {
                let (border, to) =
                    (self.top.borders[root.border.clone()].iter().map(|&v| [v; 2]), &mut passed[number]);
                (to.delayed, to.handed_on) = (delayed.len(), handed_on);
                to.variables = delayed.into_iter().chain(border).collect();
                if rank != ranks.rank() {
                    to.cut(to.variables.len(), rank, None, problem.kind)?;
                }
            }
        }

        let of_roots = passed.iter().map(|root| root.variables.clone()).collect();
        let (top, blocks) = (&self.top, self.blocks.as_deref_mut().expect("they are allocated"));
        let multipliers = Default::default();
        let mut splitting = Splitting {
            ranks,
            problem,
            top,
            pivoting: run.0,
            blocks,
            multipliers,
            finished: vec![],
            factors,
        };
        for (number, split) in top.fronts.iter().enumerate() {
            let children = split.children.iter().map(|&child| std::mem::take(&mut passed[child])).collect();
            let Some(update) = splitting.factor(split, children, &entries(number))? else { return Ok(None) };
            passed.push(update);
        }
        let Splitting { finished, factors, blocks, .. } = splitting;
        let streamed =
            blocks.streamed_bytes() + self.subtrees.as_ref().map_or(0, |subtrees| subtrees.streamed_bytes());
        self.streamed_bytes = ranks.total(streamed)?;
        (self.numbering, self.finished) = (Numbering::new(of_roots, &finished, &top.borders), finished);
        Ok(Some(factors))
    }

    /// The widest pass, up to `width`, that all ranks can make.
    pub fn widest(&mut self, width: usize) -> Result<usize, Halt> {
        let own =
            self.subtrees.as_mut().map_or(Ok(width), |subtrees| subtrees.widest(self.portion.input(), width));
        Ok(self.seat.ranks.all(self.seat.together(own)?)?.into_iter().fold(width, usize::min))
    }

    /// Of all the `loads`, those that no rank's subtrees take.
    pub fn top_loads(&self, loads: &[F], width: usize) -> Vec<F> {
        let mut sums = vec![F::ZERO; self.numbering.variables.len() * width];
        for own in self.top.fronts.iter().map(|front| front.own.start as usize..front.own.end as usize) {
            let first = self.numbering.variables.partition_point(|&v| (v as usize) < own.start);
            sums[first * width..][..own.len() * width]
                .copy_from_slice(&loads[own.start * width..own.end * width]);
        }
        sums
    }

    /// Takes the right-hand sides of the portion's own variables, and what this rank adds to those of the top. Gives the
    /// solutions of both.
    pub fn solve(&mut self, pass: Pass, mut vector: Vec<F>, mut sums: Vec<F>) -> Result<[Vec<F>; 2]> {
        let (Pass { side, width }, input, ranks) = (pass, self.portion.input(), &self.seat.ranks);
        let (numbers, roots): (Vec<usize>, Vec<u32>) =
            Self::own_roots(&self.top, ranks.rank()).map(|(number, root)| (number, root.front)).unzip();
        vector.resize(self.portion.variables.len() * width, F::ZERO);
        sums.resize(self.numbering.variables.len() * width, F::ZERO);
        if let Some(subtrees) = &mut self.subtrees {
            for (&number, mut gains) in
                numbers.iter().zip(in_pool(|| subtrees.forward(input, pass, &vector, &roots))?)
            {
                pair(&self.numbering.roots[number], (side, width), &mut gains, &mut sums, |gain, sum| {
                    *sum += *gain
                });
            }
        }
        let blocks = self.blocks.as_deref_mut().expect("they are allocated");
        let solved = substitute((ranks, blocks), (&self.finished, &self.numbering), pass, sums)?;
        if let Some(subtrees) = &mut self.subtrees {
            vector.fill(F::ZERO);
            for (&number, &root) in numbers.iter().zip(&roots) {
                let (front, side) = (subtrees.front(root), side.other());
                for (v, slot) in
                    front.passed_variables(&input.problem.tree, side).zip(&self.numbering.roots[number])
                {
                    let solution = &solved[slot[side as usize] as usize * width..][..width];
                    vector[v as usize * width..][..width].copy_from_slice(solution);
                }
            }
            in_pool(|| subtrees.backward(input, pass, &mut vector, &roots))?;
        }
        vector.truncate(self.portion.own() * width);
        Ok([vector, solved])
    }

    /// That of this rank's subtrees and, on the leader, of the split fronts.
    pub fn pivot_product(&self) -> Result<PivotProduct> {
        let of_subtrees =
            self.subtrees.as_ref().map(|subtrees| subtrees.pivot_product(&self.portion.problem));
        let mut product = of_subtrees.transpose()?.unwrap_or(PivotProduct::ONE);
        product.places = self.portion.in_whole(&product.places);
        for Finished { front, outcomes, .. } in
            self.finished.iter().filter(|_| self.seat.ranks.rank() == LEADER)
        {
            outcomes
                .iter()
                .enumerate()
                .for_each(|(window, outcome)| product.include_window(front, window, outcome));
        }
        Ok(product)
    }
}

/// A worker of any scalar, on a rank other than the leader.
pub(super) trait Follower: Send {
    fn follow(&mut self, task: Task) -> Result<(), Halt>;
}

impl<F: FactorScalar> Follower for Worker<F> {
    fn follow(&mut self, task: Task) -> Result<(), Halt> {
        let ranks = self.seat.ranks.clone();
        match task {
            Task::Allocate => self.allocate(),
            Task::Factor { pivoting, keeps_delays } => {
                let Portion { problem, matrix, .. } = &mut self.portion;
                let (values, scaling) = (cast_slice_mut(matrix.values_mut()), &mut problem.scaling);
                let rooms = [values, cast_slice_mut(&mut scaling.rows), cast_slice_mut(&mut scaling.columns)];
                ranks.trade(Vec::new(), rooms.map(|room| (LEADER, room)).into())?;
                self.factor((pivoting, keeps_delays), &|_| Vec::new()).map(drop)
            }
            Task::FindWidest(width) => self.widest(width).map(drop),
            Task::Solve { transposed, width } => {
                let mut loads = zeroed(self.portion.own() * width)?;
                ranks.trade(Vec::new(), vec![(LEADER, cast_slice_mut(&mut loads))])?;
                let [own, _] = self.solve(pass(transposed, width), loads, Vec::new())?;
                Ok(ranks.send(LEADER, &own)?)
            }
            Task::MultiplyPivots => {
                let product = self.pivot_product()?;
                let (mantissa, exponent) = product.parts();
                ranks.send(LEADER, &mantissa)?;
                ranks.send(LEADER, &[exponent])?;
                Ok(ranks.send(LEADER, &product.places)?)
            }
        }
    }
}

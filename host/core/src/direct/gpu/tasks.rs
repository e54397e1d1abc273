//! The order in which a solve's blocks take the fronts.

use std::ops::Range;

use hotloop_device::direct::{Action, FrontLayout, NO_VARIABLE, Substitute, SubstituteWide, Task};

use super::forest::Forest;
use super::memory::FactorStore;
use super::tables::Tables;
use crate::Result;
use crate::direct::front::Front;
use crate::direct::problem::Problem;
use crate::gpu::{Buffer, Stream};
use crate::matrix::FactorScalar;

/// Stage by stage, up the tree and down again.
pub(super) struct Tasks {
    pub tasks: Buffer<Task>,
    pub members: Buffer<u32>,
    /// The tasks of each launch, and the segment of their factors.
    pub launches: Vec<(usize, Range<usize>)>,
    /// For a portion of the tree, the first launch of the way down.
    pub turn: usize,
}

#[derive(Default)]
struct List {
    tasks: Vec<Task>,
    members: Vec<u32>,
    launches: Vec<(usize, Range<usize>)>,
}

impl List {
    fn push(&mut self, segment: usize, task: Task) {
        self.tasks.push(task);
        match self.launches.last_mut() {
            Some((last, tasks)) if *last == segment => tasks.end += 1,
            _ => self.launches.push((segment, self.tasks.len() - 1..self.tasks.len())),
        }
    }

    /// Starts a new launch, and gives its number.
    fn turn(&mut self, segment: usize) -> usize {
        self.launches.push((segment, self.tasks.len()..self.tasks.len()));
        self.launches.len() - 1
    }

    fn upload(self, gpu: &Stream, turn: usize) -> Result<Tasks> {
        Ok(Tasks {
            tasks: gpu.upload(&self.tasks)?,
            members: gpu.upload(&self.members)?,
            launches: self.launches,
            turn,
        })
    }

    /// Adds a subject's `words` to the last task, if that is alike and has fewer than `most`.
    fn join(&mut self, segment: usize, action: Action, words: &[u32], most: usize) {
        let is_same_launch = self.launches.last().is_some_and(|last| last.0 == segment);
        match self.tasks.last_mut() {
            Some(last) if is_same_launch && last.action == action && (last.count as usize) < most => {
                last.count += 1
            }
            _ => self.push(segment, Task { action, subject: self.members.len() as u32, first: 0, count: 1 }),
        }
        self.members.extend(words);
    }

    fn add_front<F: FactorScalar>(
        &mut self,
        segment: usize,
        (subject, front): (u32, FrontLayout),
        is_forward: bool,
        is_wide: bool,
    ) {
        if if is_wide { SubstituteWide::<F>::is_small(front) } else { Substitute::<F, 1>::fits_a_warp(front) }
        {
            let action = if is_forward { Action::FORWARD_SMALL } else { Action::BACKWARD_SMALL };
            return self.join(
                segment,
                action,
                &[subject],
                if is_wide { SubstituteWide::<F>::GROUPS } else { Substitute::<F, 1>::FRONTS },
            );
        }
        let action = if is_forward { Action::FORWARD } else { Action::BACKWARD };
        let steps = if is_forward || is_wide { front.row_tiles() } else { front.windows() };
        // The second of two steps would only wait for the first.
        let count = if is_wide && steps == 2 { 2 } else { 1 };
        (0..steps / count).for_each(|first| self.push(segment, Task { action, subject, first, count }));
    }
}

impl Tasks {
    /// A launch for the way up through the first front of a table, and one for the way down.
    pub fn of_front<F: FactorScalar>(gpu: &Stream, front: FrontLayout) -> Result<Self> {
        let mut list = List::default();
        list.add_front::<F>(0, (0, front), true, false);
        let turn = list.turn(0);
        list.add_front::<F>(0, (0, front), false, false);
        list.upload(gpu, turn)
    }

    pub fn new<F: FactorScalar>(
        gpu: &Stream,
        problem: &Problem<F::Double>,
        (forest, tables, store): (&Forest, &Tables, &FactorStore<F>),
        transposed: bool,
        is_wide: bool,
    ) -> Result<Self> {
        let stage = |front: &Front| match problem.stages {
            Some(_) => front
                .head()
                .find(|slot| slot[0] != NO_VARIABLE)
                .map_or(0, |slot| problem.stage(slot[0], transposed)),
            None => 0,
        };
        let in_batches = tables
            .batches
            .iter()
            .flat_map(|batch| batch.fronts.clone().map(|at| (at, store.segment_of(batch.number))));
        let mut fronts = Vec::from_iter(
            in_batches.map(|(at, segment)| (stage(forest.front(tables.members[at])), at, segment)),
        );
        fronts.sort_by_key(|front| front.0);

        let mut list = List::default();
        let kept = (problem.order()..problem.order() + problem.kept()).map(|v| [v as u32; 2]);
        for slot in forest.fronts().flat_map(Front::null).copied().chain(kept) {
            list.join(fronts[0].2, Action::HOLD, &slot, Substitute::<F, 1>::HELD);
        }
        let mut turn = 0;
        for stage in fronts.chunk_by(|a, b| a.0 == b.0) {
            for &(_, at, segment) in stage {
                list.add_front::<F>(segment, (at as u32, tables.layouts[at]), true, is_wide);
            }
            if problem.is_portion {
                turn = list.turn(stage[stage.len() - 1].2);
            }
            for &(_, at, segment) in stage.iter().rev() {
                list.add_front::<F>(segment, (at as u32, tables.layouts[at]), false, is_wide);
            }
        }
        list.upload(gpu, turn)
    }
}

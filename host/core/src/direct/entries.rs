//! The matrix's entries, listed by variable: those that fronts assemble, and those between diagonal blocks.

use std::ops::Range;

use hotloop_device::direct::{Entry, Side};
use rayon::prelude::*;

use super::Kind;
use super::analysis::pieces;
use super::problem::Problem;
use crate::matrix::{Csr, Scalar, transpose_pattern, zeroed};
use crate::{Result, memory};

/// The variables in one thread's task.
const BAND: usize = 2048;

#[derive(Default)]
pub(super) struct EntryLists {
    pub starts: Vec<u32>,
    pub entries: Vec<Entry>,
}

impl EntryLists {
    #[inline]
    pub fn span(&self, variable: u32) -> Range<usize> {
        self.starts[variable as usize] as usize..self.starts[variable as usize + 1] as usize
    }

    /// `fill` is called in ascending order within a band, with that band's own `state`, and writes `count` entries.
    fn build<S: Default>(
        order: usize,
        count: impl Fn(u32) -> usize + Sync,
        fill: impl Fn(&mut S, u32, &mut [Entry]) + Sync,
    ) -> Result<Self> {
        let mut starts: Vec<u32> = zeroed(order + 1)?;
        starts[1..]
            .par_iter_mut()
            .with_min_len(BAND)
            .enumerate()
            .for_each(|(v, len)| *len = count(v as u32) as u32);
        (0..order).for_each(|v| starts[v + 1] += starts[v]);
        memory::ensure(size_of::<Entry>() * starts[order] as usize, "the factorisation")?;
        let mut entries = Vec::new();
        entries.par_extend(
            rayon::iter::repeat_n(Entry::default(), starts[order] as usize).with_min_len(1 << 16),
        );
        let lengths =
            (0..order).step_by(BAND).map(|first| (starts[order.min(first + BAND)] - starts[first]) as usize);
        (0..order).into_par_iter().step_by(BAND).zip(pieces(&mut entries, lengths)).for_each(
            |(first, room)| {
                let (mut state, place) = (S::default(), |v: usize| (starts[v] - starts[first]) as usize);
                (first..order.min(first + BAND))
                    .for_each(|v| fill(&mut state, v as u32, &mut room[place(v)..place(v + 1)]));
            },
        );
        Ok(Self { starts, entries })
    }
}

/// All the entries of a problem.
pub(super) struct Listed {
    /// Each belongs to the earlier of its variables, and has its other index in that one's front.
    pub in_fronts: EntryLists,
    /// Those outside the diagonal blocks, by their rows and by their columns. Empty if there are no blocks.
    pub couplings: [EntryLists; 2],
}

/// A matrix by the rows and by the columns of its variables.
struct Lines<'a, T> {
    problem: &'a Problem<T>,
    matrix: &'a Csr<T>,
    /// Absent where a symmetric pattern serves for it.
    transpose: Option<[Vec<u32>; 3]>,
}

impl<T: Scalar> Lines<'_, T> {
    /// Shows `visit` the other variable of each entry in a variable's row or column, and a way to find its source.
    #[inline(always)]
    fn visit(&self, v: u32, side: Side, mut visit: impl FnMut(u32, &dyn Fn() -> u32)) {
        let Self { problem, matrix, .. } = self;
        let variable =
            |variables: &[u32], index: u32| variables.get(index as usize).copied().unwrap_or(index);
        if side == Side::Row {
            for at in matrix.span(problem.variable_rows[v as usize] as usize) {
                visit(variable(&problem.column_variables, matrix.columns()[at]), &|| at as u32);
            }
            return;
        }
        let j = problem.tree.order[v as usize];
        if let Some([starts, rows, sources]) = &self.transpose {
            for at in starts[j as usize] as usize..starts[j as usize + 1] as usize {
                visit(variable(&problem.row_variables, rows[at]), &|| sources[at]);
            }
        } else {
            for &i in matrix.row(j as usize).0 {
                let source = || {
                    matrix.offsets()[i as usize] + matrix.row(i as usize).0.partition_point(|&k| k < j) as u32
                };
                visit(variable(&problem.row_variables, i), &source);
            }
        }
    }

    /// The entries on these sides that are `wanted`, with `index` for their other variable.
    fn list<S: Default>(
        &self,
        sides: &[Side],
        wanted: impl Fn(u32, u32, Side) -> bool + Sync,
        index: impl Fn(&mut S, u32, u32) -> u32 + Sync,
    ) -> Result<EntryLists> {
        let count = |v: u32| {
            let mut count = 0;
            sides
                .iter()
                .for_each(|&side| self.visit(v, side, |w, _| count += usize::from(wanted(v, w, side))));
            count
        };
        EntryLists::build(self.problem.order(), count, |state, v, room| {
            let mut filled = 0;
            for &side in sides {
                self.visit(v, side, |w, source| {
                    if wanted(v, w, side) {
                        room[filled] = Entry::new(source(), index(state, v, w), side);
                        filled += 1;
                    }
                });
            }
        })
    }
}

/// The front of the last variable, and where the last search of its border ended.
#[derive(Default)]
struct Cursor {
    front: usize,
    next: usize,
}

impl Listed {
    pub fn of<T: Scalar>(problem: &Problem<T>, matrix: &Csr<T>) -> Result<Self> {
        let (matrix, tree, is_lu) = (problem.assembled(matrix), &problem.tree, problem.kind == Kind::Lu);
        let needs_transpose = is_lu && (!problem.has_symmetric_pattern || problem.kept() > 0);
        memory::ensure(if needs_transpose { 16 * matrix.nnz() } else { 0 }, "the factorisation")?;
        let transpose =
            needs_transpose.then(|| transpose_pattern(matrix.cols(), matrix.offsets(), matrix.columns()));
        let lines = Lines { problem, matrix, transpose };

        let is_apart = |v: u32, w: u32| {
            problem
                .stages
                .as_ref()
                .is_some_and(|stages| stages.of_variable[v as usize] != stages.of_variable[w as usize])
        };
        let index = |cursor: &mut Cursor, v: u32, w: u32| {
            if v >= tree.first[cursor.front + 1] {
                cursor.front += tree.first[cursor.front + 1..].partition_point(|&first| first <= v);
            }
            let (first, end) = (tree.first[cursor.front], tree.first[cursor.front + 1]);
            if w < end {
                return w - first;
            }
            let border =
                &tree.borders[tree.border_offsets[cursor.front]..tree.border_offsets[cursor.front + 1]];
            let at = if border.get(cursor.next) == Some(&w) {
                cursor.next
            } else {
                border.partition_point(|&u| u < w)
            };
            cursor.next = at + 1;
            end - first + at as u32
        };
        let is_own = |v: u32, w: u32, side: Side| (w > v || w == v && side == Side::Row) && !is_apart(v, w);
        let in_fronts = lines.list(&[Side::Row, Side::Column][..1 + usize::from(is_lu)], is_own, index)?;
        let couplings = |side: Side| match problem.stages {
            Some(_) => lines.list(&[side], |v, w, _| is_apart(v, w), |(): &mut (), _, w| w),
            None => Ok(EntryLists::default()),
        };
        Ok(Self { in_fronts, couplings: [couplings(Side::Row)?, couplings(Side::Column)?] })
    }

    /// About what they take, before they are made.
    pub fn bytes<T: Scalar>(problem: &Problem<T>, matrix: &Csr<T>) -> usize {
        let (nnz, order) = (problem.assembled(matrix).nnz(), problem.order());
        let lists = if problem.stages.is_some() {
            2 * nnz
        } else if problem.kind == Kind::Lu {
            nnz
        } else {
            (nnz + order) / 2
        };
        size_of::<Entry>() * lists + 12 * order
    }
}

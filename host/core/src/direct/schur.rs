//! The Schur complement on chosen unknowns.

use std::sync::Arc;

use hotloop_device::refinement::random_element;
use rayon::prelude::*;

use super::attempt::Effort;
use super::delay::Update;
use super::front::Front;
use super::problem::Structure;
use super::properties::Properties;
use super::solver::{Options, Solver, check_distinct};
use super::summary::Summary;
use crate::accuracy::{self, MOST_COLUMNS};
use crate::matrix::{Csr, Dense, FactorScalar, LinearMap, Scalar};
use crate::process::in_pool;
use crate::{Backend, Error, Result, memory};

/// The random vectors that a complement is tried on, and how far a row of the result may be off, as a share of its terms.
const PROBES: usize = 2;
const TOLERANCE: f64 = 1e-12;

/// A matrix, analysed for eliminating all but some of its unknowns.
///
/// With the kept unknowns and their equations last, it is `[A B; C D]`, and the complement is `D - C A^-1 B`.
///
/// ```
/// use hotloop::Backend;
/// use hotloop::direct::{Options, Schur};
/// use hotloop::matrix::Csr;
///
/// let springs = vec![(0, 0, 2.0), (0, 1, -1.0), (1, 0, -1.0), (1, 1, 1.0)];
/// let a = Csr::from_entries(2, 2, springs)?;
/// let complement = Schur::analyse(&Backend::Cpu, &a, &[1], Options::default())?.complement()?;
/// assert!((complement.matrix[(0, 0)] - 0.5f64).abs() < 1e-15);
/// # Ok::<(), hotloop::Error>(())
/// ```
pub struct Schur<T = f64> {
    /// Of `A`.
    solver: Solver<T>,
    whole: Arc<Csr<T>>,
    /// The caller's number for each unknown of `A`.
    eliminated: Vec<u32>,
}

/// A Schur complement that has been checked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Complement<T = f64> {
    /// Its rows and columns are in the order in which the kept unknowns were given.
    pub matrix: Dense<T>,
    /// How far its products with random vectors are from those that verified solves give, in the worst row, as a share of
    /// that row's terms. It is at most 1e-12 unless the matrix was computed from such solves.
    pub error: f64,
    /// An estimate of the error in its worst row, as a share of that row, and at most one. It is far above `error` where the
    /// terms cancel, as they do entirely for a motion that costs nothing.
    pub forward_error: f64,
    /// Whether the matrix came from solves, since the factorisation alone was not exact enough.
    pub is_solved_by_columns: bool,
    /// Of the block that was eliminated.
    pub summary: Summary,
}

/// Adds what a root leaves for the kept variables to their `sum`.
pub(super) fn add_root<F: FactorScalar>(sum: &mut Dense<F::Double>, root: &Front, update: Update<F>) {
    let (first, order) = (root.delayed().len(), update.problem.order());
    let kept =
        || update.problem.tree.borders[root.border.clone()].iter().map(|&v| v as usize - order).zip(first..);
    for (j, there) in kept() {
        kept().for_each(|(i, here)| sum[(i, j)] += update.get(here, there).to_double());
    }
}

impl<T: Scalar> Schur<T> {
    /// `kept` are distinct unknowns, counted from 0, and the equations of the same numbers are kept too.
    pub fn analyse(backend: &Backend, matrix: &Csr<T>, kept: &[u32], options: Options) -> Result<Self> {
        in_pool(|| {
            accuracy::check_square(matrix.rows(), matrix.cols())?;
            accuracy::check_finite(matrix.values(), "the matrix")?;
            let (n, is_kept) =
                (matrix.rows(), check_distinct(kept, matrix.rows(), "the list of unknowns to keep")?);
            if kept.is_empty() {
                return Err(Error::Input("the list of unknowns to keep is empty".into()));
            }
            memory::ensure(size_of::<T>().saturating_mul(kept.len().pow(2)), "the Schur complement")?;
            let eliminated = Vec::from_iter((0..n as u32).filter(|&i| !is_kept[i as usize]));
            let (order, mut places) = ([&eliminated, kept].concat(), vec![0; n]);
            order.iter().zip(0..).for_each(|(&i, place)| places[i as usize] = place);
            let whole = Arc::new(Csr::from_rows(n, n, |i, row| {
                row.extend(matrix.entries(order[i] as usize).map(|(j, value)| (places[j], value)));
                row.sort_by_key(|entry| entry.0);
            })?);
            let m = eliminated.len();
            let block = Csr::from_rows(m, m, |i, row| {
                row.extend(
                    whole.entries(i).take_while(|entry| entry.0 < m).map(|(j, value)| (j as u32, value)),
                )
            })?;
            let properties = Properties::of(matrix)?.of_block(&block);
            let structure = Structure { whole: (m > 0).then(|| whole.clone()), ..Structure::default() };
            Ok(Self {
                solver: Solver::with_structure(backend, block, properties, options, structure)?,
                whole,
                eliminated,
            })
        })
    }

    /// As [`Solver::repays_gpu`].
    pub fn repays_gpu(&self) -> bool {
        self.solver.repays_gpu()
    }

    /// Keeps the analysis, and does all further work on `backend`.
    pub fn move_to(&mut self, backend: &Backend) {
        self.solver.move_to(backend);
    }

    /// Fails with [`Error::Singular`] if the block to be eliminated has no inverse. Its free unknowns have the caller's numbers.
    pub fn complement(&mut self) -> Result<Complement<T>> {
        in_pool(|| self.compute()).map_err(|error| match error {
            Error::Singular(mut singularity) => {
                singularity
                    .free_unknowns
                    .iter_mut()
                    .for_each(|unknown| *unknown = self.eliminated[*unknown] as usize);
                Error::Singular(singularity)
            }
            other => other,
        })
    }

    fn kept(&self) -> usize {
        self.whole.rows() - self.eliminated.len()
    }

    fn compute(&mut self) -> Result<Complement<T>> {
        let mut next = Some(Effort::Loose);
        while let Some(effort) = next {
            self.solver.factor_from(effort)?;
            next = self
                .solver
                .factored
                .as_ref()
                .filter(|found| found.effort < Effort::Usual)
                .map(|_| Effort::Usual);
            let matrix = self.by_elimination()?;
            let [error, forward_error] = self.errors_of(&matrix)?;
            if error <= TOLERANCE {
                return Ok(Complement {
                    matrix,
                    error,
                    forward_error,
                    is_solved_by_columns: false,
                    summary: self.solver.summary()?.clone(),
                });
            }
        }
        let (kept, mut values) = (self.kept(), Vec::new());
        for first in (0..kept).step_by(MOST_COLUMNS) {
            let units =
                Dense::from_fn(kept, MOST_COLUMNS.min(kept - first), |i, c| T::one_if(i == first + c));
            values.extend(self.times(&units)?.into_iter().map(|(product, _)| product));
        }
        let matrix = Dense::new(kept, kept, values)?;
        let [error, forward_error] = self.errors_of(&matrix)?;
        Ok(Complement {
            error,
            forward_error,
            matrix,
            is_solved_by_columns: true,
            summary: self.solver.summary()?.clone(),
        })
    }

    /// From what the factorisation has left.
    fn by_elimination(&mut self) -> Result<Dense<T>> {
        let (m, kept, scales) = (self.eliminated.len(), self.kept(), self.solver.problem.kept_scales());
        let mut sum = self
            .solver
            .held()
            .0
            .take_complement()
            .map_or_else(|| Dense::try_filled_with_zeros(kept, kept), Ok)?;
        sum.values_mut().par_chunks_mut(kept).zip(&scales).for_each(|(column, own)| {
            column.iter_mut().zip(&scales).for_each(|(entry, other)| *entry = *entry / other[0] / own[1]);
        });
        (0..kept).for_each(|i| {
            self.whole
                .entries(m + i)
                .filter(|entry| entry.0 >= m)
                .for_each(|(j, value)| sum[(i, j - m)] += value)
        });
        Ok(sum)
    }

    /// Each element of the complement times these vectors, by verified solves, with the sum of the sizes of its terms.
    fn times(&mut self, vectors: &Dense<T>) -> Result<Vec<(T, f64)>> {
        let (whole, m) = (&*self.whole, self.eliminated.len());
        let load = |at: usize| {
            let kept = whole.entries(at % m).filter(|entry| entry.0 >= m);
            kept.fold(T::ZERO, |sum, (j, value)| sum - value * vectors[(j - m, at / m)])
        };
        let x = self
            .solver
            .solve(&Dense::new(
                m,
                vectors.cols(),
                (0..m * vectors.cols()).into_par_iter().map(load).collect(),
            )?)?
            .x;
        let element = |at: usize| {
            let (i, c) = (at % vectors.rows(), at / vectors.rows());
            let terms = whole
                .entries(m + i)
                .map(|(j, value)| value * if j < m { x[(j, c)] } else { vectors[(j - m, c)] });
            terms.fold((T::ZERO, 0.0), |(sum, size), term| (sum + term, size + term.abs()))
        };
        Ok((0..vectors.values().len()).into_par_iter().map(element).collect())
    }

    fn errors_of(&mut self, complement: &Dense<T>) -> Result<[f64; 2]> {
        let (kept, scales) = (self.kept(), self.solver.problem.kept_scales());
        let element = |i: usize, c: usize| {
            T::from_real(random_element(i + c * kept) * scales.get(i).map_or(1.0, |scales| scales[1]))
        };
        let probes = Dense::from_fn(kept, PROBES, element);
        let (mut worst, expected) = (vec![[0.0f64; 3]; kept], self.times(&probes)?);
        for (c, expected) in expected.chunks(kept).enumerate() {
            let add = |(sum, size): (T, f64), j: usize, value: T| {
                (sum + value * probes[(j, c)], size + (value * probes[(j, c)]).abs())
            };
            for ((worst, found), expected) in
                worst.iter_mut().zip(complement.fold_rows(|_| (T::ZERO, 0.0), add)).zip(expected)
            {
                *worst = [
                    worst[0] + (found.0 - expected.0).abs(),
                    worst[1] + found.1 + expected.1,
                    worst[2] + found.1,
                ];
            }
        }
        let share = |gap: f64, of: f64| if gap == 0.0 { 0.0 } else { (gap / of).min(f64::INFINITY) };
        let errors = |&[gap, terms, own]: &[f64; 3]| {
            [share(gap, terms), share(gap + f64::EPSILON * terms, own).min(1.0)]
        };
        Ok(worst.iter().map(errors).fold([0.0; 2], |most, row| [most[0].max(row[0]), most[1].max(row[1])]))
    }
}

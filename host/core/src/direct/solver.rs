//! The solver, its analysis, and its first factorisation.

use super::Kind;
use super::attempt::{Effort, Factorisation};
use super::distributed::Workers;
use super::factoriser::{FactorInput, Factoriser};
use super::needs::Precision;
use super::problem::{Problem, Structure};
use super::properties::Properties;
use super::summary::Summary;
use crate::accuracy;
use crate::matrix::{Csr, Dense, Scalar};
use crate::process::{in_pool, with_threads};
use crate::{Backend, Error, Remedy, Result, Singularity, memory};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// By default the cheapest kind that suits the values, moving on from Cholesky to LDLt if need be.
    pub kind: Option<Kind>,
    /// The most bytes to take on the card; by default, what is free. Factors beyond it are kept on the host.
    pub gpu_memory: Option<usize>,
}

/// What [`Solver::factor`] does with a singular matrix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnSingular {
    /// Fails with [`Error::Singular`].
    #[default]
    Refuse,
    /// Sets the null pivots aside. A solve holds their unknowns at zero, and fails if the system has no solution.
    Allow,
    /// Keeps every pivot that is not zero, however small, as a Newton or interior-point step may want. A solve has a
    /// small normwise backward error, and may have no correct digit: see its `forward_error`.
    Proceed,
    /// As `Allow`, but the [`Summary::dependent_rows`] are dropped, as if the free unknowns had supports. So every system
    /// has a solution. The residuals of those rows are the supports' reactions, which are for the caller to judge.
    Support,
}

/// A sparse matrix with its analysis and, after [`Solver::factor`], its factors. `T` is the type of its entries.
///
/// ```
/// use hotloop::Backend;
/// use hotloop::direct::{Options, Solver};
/// use hotloop::matrix::{Csr, Dense};
///
/// let a = Csr::from_entries(2, 2, vec![(0, 1, 2.0), (1, 0, 2.0), (1, 1, 1.0)])?;
/// let mut solver = Solver::analyse(&Backend::Cpu, a, Options::default())?;
/// assert_eq!(solver.factor()?.inertia.map(|inertia| inertia.negative), Some(1));
/// let b = Dense::from_column(vec![4.0, 4.0]);
/// assert_eq!(solver.solve(&b)?.x.values(), [1.0, 2.0]);
///
/// // New values on the same pattern keep the analysis.
/// solver.refactor(&[4.0, 4.0, 2.0])?;
/// assert_eq!(solver.solve(&b)?.x.values(), [0.5, 1.0]);
/// # Ok::<(), hotloop::Error>(())
/// ```
pub struct Solver<T = f64> {
    pub(super) backend: Backend,
    /// If there are any, they factor, and the backend is the CPU.
    pub(super) workers: Option<Workers>,
    pub(super) options: Options,
    pub(super) on_singular: OnSingular,
    pub(super) precision: Precision,
    pub(super) matrix: Csr<T>,
    /// Made for the first transposed solve on the host.
    pub(super) transpose: Option<Csr<T>>,
    pub(super) properties: Properties,
    pub(super) problem: Problem<T>,
    /// Whether `properties` and `problem` are those of earlier values.
    pub(super) is_stale: bool,
    pub(super) has_values_on_card_only: bool,
    /// Absent until first needed, and after a change of kind.
    pub(super) factoriser: Option<Box<dyn Factoriser<T>>>,
    pub(super) factored: Option<Factorisation>,
    /// What the last estimates of the condition on the host ended with, for the matrix and for its transpose.
    pub(super) signs: [Vec<T>; 2],
    /// That of the last values for which scales were made afresh.
    pub(super) condition_when_scaled: f64,
    pub(super) substitutions: usize,
}

impl<T: Scalar> Solver<T> {
    /// Matches, scales and orders the matrix, given with both its triangles. Uses the CPU only.
    ///
    /// Stored zeros belong to the pattern. Values that are not known yet may all be zero.
    pub fn analyse(backend: &Backend, matrix: Csr<T>, options: Options) -> Result<Self> {
        Self::analyse_with(backend, matrix, options, None)
    }

    /// As [`Solver::analyse`], with the caller's `ordering`: every unknown, from 0, in the order of elimination. It is
    /// rearranged only in ways that keep its fill, apart from the zeros inside fronts.
    pub fn analyse_in_order(
        backend: &Backend,
        matrix: Csr<T>,
        options: Options,
        ordering: &[u32],
    ) -> Result<Self> {
        if ordering.len() != matrix.rows() {
            return Err(Error::Input(format!(
                "the ordering has {} unknowns, and the matrix {}",
                ordering.len(),
                matrix.rows()
            )));
        }
        check_distinct(ordering, matrix.rows(), "the ordering")?;
        Self::analyse_with(backend, matrix, options, Some(ordering.to_vec()))
    }

    fn analyse_with(
        backend: &Backend,
        matrix: Csr<T>,
        options: Options,
        ordering: Option<Vec<u32>>,
    ) -> Result<Self> {
        in_pool(|| {
            accuracy::check_square(matrix.rows(), matrix.cols())?;
            accuracy::check_finite(matrix.values(), "the matrix")?;
            let properties = Properties::of(&matrix)?;
            Self::with_structure(
                backend,
                matrix,
                properties,
                options,
                Structure { ordering, ..Structure::default() },
            )
        })
    }

    pub(super) fn with_structure(
        backend: &Backend,
        matrix: Csr<T>,
        properties: Properties,
        options: Options,
        structure: Structure<T>,
    ) -> Result<Self> {
        // Values that are yet to come may suit the kind.
        let is_blank = structure.whole.is_none() && matrix.values().iter().all(|&value| value == T::ZERO);
        let kind = if is_blank {
            options.kind.unwrap_or(Kind::Ldlt)
        } else {
            choose_kind(&properties, options.kind)?
        };
        Ok(Self {
            backend: backend.clone(),
            workers: None,
            options,
            on_singular: OnSingular::default(),
            precision: Precision::default(),
            problem: Problem::new(&matrix, &properties, kind, structure)?,
            matrix,
            transpose: None,
            properties,
            is_stale: false,
            has_values_on_card_only: false,
            factoriser: None,
            factored: None,
            signs: Default::default(),
            condition_when_scaled: 0.0,
            substitutions: 0,
        })
    }

    /// Says what the next factorisations do with a singular matrix, and drops any factors.
    pub fn on_singular(&mut self, choice: OnSingular) {
        (self.on_singular, self.factored) = (choice, None);
    }

    /// Keeps the analysis, drops any factors, and does all further work on `backend`.
    pub fn move_to(&mut self, backend: &Backend) {
        // The next factorisation says so if this fails.
        let _ = with_threads(|| self.fetch_values());
        (self.backend, self.factoriser, self.factored) = (backend.clone(), None, None);
        self.workers = None;
    }

    /// Drops any factors, and has the `workers` make and keep all further ones. This is for rank 0, which may then factor
    /// and solve only within [`Workers::lead`].
    ///
    /// A matrix that was split into a block triangular form is analysed again, whole.
    pub fn move_to_workers(&mut self, workers: &Workers) -> Result<()> {
        self.move_to(&Backend::Cpu);
        self.problem.structure.may_split = false;
        if self.problem.stages.is_some() {
            in_pool(|| self.analyse_again(self.problem.kind, false))?;
        }
        self.workers = Some(workers.clone());
        Ok(())
    }

    /// Plans and takes the backend's memory, and sends it the matrix. Says what is needed if it does not
    /// fit. [`Solver::factor`] does this if it has not been done.
    pub fn prepare(&mut self) -> Result<()> {
        if self.factored.is_some() {
            Ok(())
        } else {
            self.threads(true)(|| self.prepare_for(self.first_effort()))
        }
    }

    /// Factors the matrix, and finds its rank, its inertia and its condition. By default it fails with
    /// [`Error::Singular`] if the matrix has no inverse to the digits that it has; see [`Solver::on_singular`].
    pub fn factor(&mut self) -> Result<&Summary> {
        self.threads(true)(|| self.factor_from(self.first_effort()))?;
        self.summary()
    }

    /// How to run a call that has many parallel steps on the CPU. On a card it may be over in microseconds, unless it `is_long`.
    /// Messages to other ranks go from the caller's thread.
    pub(super) fn threads<R: Send, W: FnOnce() -> Result<R> + Send>(
        &self,
        is_long: bool,
    ) -> fn(W) -> Result<R> {
        let has_many_steps = is_long || matches!(self.backend, Backend::Cpu);
        if has_many_steps && self.workers.is_none() { in_pool } else { with_threads }
    }

    pub(super) fn first_effort(&self) -> Effort {
        if self.wants_single() { Effort::Single } else { Effort::Loose }
    }

    /// Replaces factors in single precision by double ones.
    pub(super) fn leave_single(&mut self) -> Result<()> {
        let is_single = self.factored.as_ref().is_some_and(|factored| factored.effort == Effort::Single);
        if is_single { self.factor_from(Effort::Loose) } else { Ok(()) }
    }

    /// Finds the properties and the scales of new values.
    pub(super) fn follow_values(&mut self) -> Result<()> {
        self.fetch_values()?;
        accuracy::check_finite(self.matrix.values(), "the matrix")?;
        self.properties = Properties::of(&self.matrix)?;
        let (kind, before) = (choose_kind(&self.properties, self.options.kind)?, self.problem.kind);
        let factoriser = self.factoriser.take();
        // A kind that has been needed once is kept: it serves the cheaper kinds' matrices too.
        let is_free = self.problem.is_provisional || self.options.kind.is_some();
        let kind = if is_free || kind as u32 > before as u32 { kind } else { before };
        if self.problem.needs_analysis(&self.properties, kind) {
            drop(factoriser);
            self.problem =
                Problem::new(&self.matrix, &self.properties, kind, self.problem.structure.clone())?;
        } else {
            let symmetry = self.problem.symmetry;
            self.problem.renew(&self.matrix, &self.properties, kind)?;
            if let Some(mut factoriser) =
                factoriser.filter(|_| kind == before && self.problem.symmetry == symmetry)
            {
                factoriser.load(FactorInput { problem: &self.problem, matrix: &self.matrix })?;
                self.factoriser = Some(factoriser);
            }
        }
        self.is_stale = false;
        Ok(())
    }

    pub(super) fn factor_from(&mut self, effort: Effort) -> Result<()> {
        self.factored = None;
        if self.is_stale {
            self.follow_values()?;
        }
        let order = self.matrix.rows();
        let singularity = |free_unknowns: Vec<usize>, digits| {
            Error::Singular(Singularity { order, rank: order - free_unknowns.len(), free_unknowns, digits })
        };
        if self.on_singular == OnSingular::Refuse && !self.problem.unmatched.is_empty() {
            return Err(singularity(self.problem.unmatched.clone(), None));
        }
        let factored = self.reveal_rank(effort)?;
        self.condition_when_scaled = factored.conditioning.condition();
        let Summary { rank, free_unknowns, digits, .. } = &factored.summary;
        self.factored = Some(match self.on_singular {
            OnSingular::Refuse if *rank < order => return Err(singularity(free_unknowns.clone(), *digits)),
            OnSingular::Proceed if *rank < order => self.restore_pivots(factored)?,
            _ => factored,
        });
        Ok(())
    }

    /// A basis of the null space: for each free unknown, the vector that moves it by one, and no other of them.
    /// It needs factors made under [`OnSingular::Allow`].
    pub fn null_space(&mut self) -> Result<Dense<T>> {
        let factored = self.factored.take().ok_or_else(not_factored)?;
        let basis = with_threads(|| {
            if self.on_singular == OnSingular::Proceed && !factored.summary.free_unknowns.is_empty() {
                return Err(Error::Input(
                    "a null space needs factors whose null pivots were set aside".into(),
                ));
            }
            memory::ensure(self.problem.solve_bytes(accuracy::VECTORS_AT_ONCE), "the null space")?;
            self.with_factors(&factored, |system| system.null_space())
        });
        self.factored = Some(factored);
        basis
    }

    /// After [`Solver::refactor_on_device`], its values may still be the earlier ones.
    pub fn matrix(&self) -> &Csr<T> {
        &self.matrix
    }

    /// Every unknown, in the order of elimination, apart from pivoting.
    pub fn ordering(&self) -> &[u32] {
        &self.problem.tree.order
    }

    /// How many solves with the factors have been made, for condition estimates and refinement too.
    pub fn substitutions(&self) -> usize {
        self.substitutions
    }

    /// The description of the current factors.
    pub fn summary(&self) -> Result<&Summary> {
        self.factored.as_ref().map(|factored| &factored.summary).ok_or_else(not_factored)
    }
}

/// Refuses a list of unknowns with a repeat, or with one past the `order`. Gives whether each is in it.
pub(super) fn check_distinct(unknowns: &[u32], order: usize, what: &str) -> Result<Vec<bool>> {
    let mut is_listed = vec![false; order];
    for &unknown in unknowns {
        match is_listed.get_mut(unknown as usize) {
            Some(listed) if !*listed => *listed = true,
            Some(_) => return Err(Error::Input(format!("{what} has index {unknown} twice"))),
            None => {
                return Err(Error::Input(format!(
                    "{what} has index {unknown}, but the {order} unknowns count from 0"
                )));
            }
        }
    }
    Ok(is_listed)
}

fn choose_kind(properties: &Properties, asked: Option<Kind>) -> Result<Kind> {
    match (asked, properties.asymmetry, properties.definite_sign) {
        (Some(Kind::Lu), ..) | (None, Some(_), _) => Ok(Kind::Lu),
        (Some(_), Some((i, j)), _) => {
            let cause = format!(
                "the matrix is not symmetric: entries ({0}, {1}) and ({1}, {0}) differ",
                i + 1,
                j + 1
            );
            Err(Error::Numerical(Remedy::advise(cause, &[Remedy::Lu])))
        }
        (Some(Kind::Ldlt), ..) | (None, None, None) => Ok(Kind::Ldlt),
        (_, None, Some(_)) => Ok(Kind::Cholesky),
        (Some(Kind::Cholesky), None, None) => Err(not_definite()),
    }
}

pub(super) fn not_definite() -> Error {
    Error::Numerical(Remedy::advise(
        "the matrix is not definite, so it has no Cholesky factors",
        &[Remedy::Ldlt],
    ))
}

pub(super) fn not_factored() -> Error {
    Error::Input("the matrix has no factors: factor it first".into())
}

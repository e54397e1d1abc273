//! Verified solves, with vectors on the host or on the card.

use hotloop_device::refinement::Symmetry;

use super::attempt::{Effort, Factorisation};
use super::solver::{OnSingular, Solver, not_factored};
use super::summary::Summary;
use crate::accuracy::{self, Accuracy, Conditioning, Operands, Proof, Solution};
use crate::gpu::{CallerStream, DeviceSlice, DeviceSliceMut, Stream, not_on_a_card};
use crate::matrix::{Dense, Scalar};
use crate::process::with_threads;
use crate::{Backend, Error, Result, memory};

/// Which matrix a solve is with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transpose {
    /// `A x = b`.
    #[default]
    No,
    /// `A^T x = b`.
    Yes,
    /// `A^H x = b`. For a real matrix that is the same.
    Conjugate,
}

/// What is left to do for a [`Transpose`], given the matrix's symmetry.
#[derive(Clone, Copy)]
struct Request<T> {
    transposes: bool,
    conjugates: bool,
    /// The value of the free unknowns.
    held: T,
}

impl<T: Scalar> Solver<T> {
    /// Solves for each column of `b`, and refines. Fails unless every row of every column is satisfied to
    /// [`accuracy::BACKWARD_ERROR_LIMIT`], and some digit of `x` is right.
    pub fn solve(&mut self, b: &Dense<T>) -> Result<Solution<T>> {
        self.solve_holding(b, Transpose::No, T::ZERO)
    }

    /// As [`Solver::solve`], with the same factors, for the transpose of the matrix or its conjugate transpose. The first
    /// such solve also estimates the condition of that.
    pub fn solve_transposed(&mut self, b: &Dense<T>, transpose: Transpose) -> Result<Solution<T>> {
        self.solve_holding(b, transpose, T::ZERO)
    }

    /// As [`Solver::solve_transposed`], but the free unknowns of a singular matrix are held at `value`, and not at zero.
    /// Those of a transpose are the [`Summary::dependent_rows`].
    pub fn solve_holding(&mut self, b: &Dense<T>, transpose: Transpose, value: T) -> Result<Solution<T>> {
        self.threads(false)(|| {
            accuracy::check_rows(b, self.matrix.rows())?;
            accuracy::check_finite(&[value], "the value of the free unknowns")?;
            let mut x = Dense::filled(0, 0, T::ZERO);
            self.solve_until_verified(&mut Operands::Host { b, x: &mut x }, transpose, value)
                .map(|accuracy| accuracy.of(x))
        })
    }

    /// As [`Solver::solve`], to the bit, for arrays on the solver's card. `b` holds one or more right-hand sides, one after
    /// another, and `x` is as long.
    ///
    /// The work starts after all that is queued on `stream`, and `x` is complete on return. After an error it may hold
    /// anything. Only a few norms cross the bus, unless the matrix is singular or has to be factored again.
    ///
    /// ```
    /// use hotloop::direct::{Options, Solver};
    /// use hotloop::gpu::{CallerStream, DeviceArray};
    /// use hotloop::matrix::Generator;
    /// use hotloop::{Backend, Gpu};
    ///
    /// # let gpu = Gpu::emulated(hotloop::gpu::Arch::Sm90);
    /// let a = Generator::Poisson(4).sparse()?;
    /// let b = DeviceArray::from_slice(&gpu, &vec![1.0; a.rows()])?;
    /// let mut x = DeviceArray::zeroed(&gpu, a.rows())?;
    ///
    /// let mut solver = Solver::analyse(&Backend::Gpu(gpu), a, Options::default())?;
    /// solver.factor()?;
    /// let accuracy = solver.solve_on_device(b.as_slice(), x.as_mut_slice(), CallerStream::NONE)?;
    /// assert!(accuracy.componentwise_error <= 1e-14);
    /// # Ok::<(), hotloop::Error>(())
    /// ```
    pub fn solve_on_device(
        &mut self,
        b: DeviceSlice<T>,
        x: DeviceSliceMut<T>,
        stream: CallerStream,
    ) -> Result<Accuracy> {
        self.solve_transposed_on_device(b, x, Transpose::No, stream)
    }

    /// As [`Solver::solve_transposed`], for arrays as [`Solver::solve_on_device`] takes them.
    pub fn solve_transposed_on_device(
        &mut self,
        b: DeviceSlice<T>,
        x: DeviceSliceMut<T>,
        transpose: Transpose,
        stream: CallerStream,
    ) -> Result<Accuracy> {
        let Backend::Gpu(gpu) = &self.backend else { return Err(not_on_a_card()) };
        let (gpu, order) = (&Stream::of(gpu).clone(), self.matrix.rows());
        if !b.len().is_multiple_of(order) || x.len() != b.len() {
            return Err(Error::Input(format!(
                "b has {} elements and x has {}, but both must have the same multiple of the {order} rows",
                b.len(),
                x.len()
            )));
        }
        gpu.follow(stream)?;
        let solved = with_threads(|| {
            self.solve_until_verified(
                &mut Operands::Card { gpu, b: gpu.view(b)?, x: gpu.view_mut(x)? },
                transpose,
                T::ZERO,
            )
        });
        // The borrows end here, so after an error too nothing that uses the arrays may stay queued.
        solved.inspect_err(|_| drop(gpu.synchronize()))
    }

    fn request(&self, transpose: Transpose, held: T) -> Request<T> {
        let (transposes, conjugates) =
            (transpose != Transpose::No, T::IS_COMPLEX && transpose == Transpose::Conjugate);
        match self.problem.symmetry {
            Symmetry::Symmetric if self.properties.is_exactly_symmetric => {
                Request { transposes: false, conjugates, held }
            }
            Symmetry::Hermitian if self.properties.is_exactly_symmetric => {
                Request { transposes: false, conjugates: conjugates != transposes, held }
            }
            _ => Request { transposes, conjugates, held },
        }
    }

    /// Factors again, with more effort, for as long as refinement fails.
    fn solve_until_verified(
        &mut self,
        operands: &mut Operands<T>,
        transpose: Transpose,
        held: T,
    ) -> Result<Accuracy> {
        loop {
            let mut factored = self.factored.take().ok_or_else(not_factored)?;
            let solved = self.solve_with(&mut factored, operands, self.request(transpose, held));
            // Quick factors must leave nothing for better ones to gain.
            let is_improvable = factored.effort < Effort::Usual
                && matches!(solved, Ok(None | Some(Accuracy { is_converged: false, .. })));
            let Factorisation { next_effort, summary: Summary { rank, condition, .. }, .. } =
                *self.factored.insert(factored);
            let accuracy = match (solved, next_effort) {
                (solved, Some(effort)) if is_improvable || matches!(solved, Err(Error::Numerical(_))) => {
                    self.factor_from(effort)?;
                    continue;
                }
                (solved, _) => solved?.ok_or_else(|| inconsistent(rank, self.matrix.rows()))?,
            };
            return if self.on_singular == OnSingular::Proceed {
                Ok(accuracy)
            } else {
                accuracy.usable(condition)
            };
        }
    }

    /// `None` if the system has no solution.
    fn solve_with(
        &mut self,
        found: &mut Factorisation,
        operands: &mut Operands<T>,
        request: Request<T>,
    ) -> Result<Option<Accuracy>> {
        if request.transposes && found.transposed.is_none() {
            let sizes = self.survey(Symmetry::None, true)?.sizes;
            let estimate = self.estimate(None, Proof::None, true)?;
            let swapped = self.problem.swaps_scales(true).then(|| self.problem.scaling.transposed());
            let scaling = swapped.as_ref().unwrap_or(&self.problem.scaling);
            found.transposed = Some(Conditioning::of(sizes, scaling, estimate, found.conditioning.rounding));
        }
        let by_rows = self.on_singular != OnSingular::Proceed || found.summary.free_unknowns.is_empty();
        let (factoriser, count) = (
            self.factoriser.as_deref_mut().expect("it holds the factors"),
            operands.len() / self.matrix.rows().max(1),
        );
        if found.null_pivots.rows.is_empty()
            && let Some(mut vectors) = factoriser.vectors_on_card(&self.problem, request.transposes, count)?
        {
            let refined =
                vectors.refine(found.conditioning_of(request.transposes), operands, request.conjugates);
            self.substitutions += vectors.solves;
            return refined?.verified(by_rows).map(Some);
        }
        match operands {
            Operands::Host { b, x } => self.solve_on_host(found, (b, x), request, by_rows),
            Operands::Card { gpu, b, x } => {
                let order = self.matrix.rows();
                memory::ensure(size_of::<T>() * b.len(), "the solve")?;
                let b = Dense::new(order, b.len() / order.max(1), gpu.download(*b)?)?;
                let mut on_host = Dense::filled(0, 0, T::ZERO);
                let accuracy = self.solve_on_host(found, (&b, &mut on_host), request, by_rows)?;
                gpu.write(*x, on_host.values()).map(|()| accuracy)
            }
        }
    }

    fn solve_on_host(
        &mut self,
        found: &Factorisation,
        (b, x): (&Dense<T>, &mut Dense<T>),
        Request { transposes, conjugates, held }: Request<T>,
        by_rows: bool,
    ) -> Result<Option<Accuracy>> {
        memory::ensure(self.problem.solve_bytes(b.cols()), "the solve")?;
        let conjugated = conjugates.then(|| Dense::from_fn(b.rows(), b.cols(), |i, c| b[(i, c)].conj()));
        let b = conjugated.as_ref().unwrap_or(b);
        let is_supported = self.on_singular == OnSingular::Support;
        let accuracy = self.with_oriented_factors(found, transposes, |system| {
            let free = &system.null_pivots.columns;
            let start = (held != T::ZERO && !free.is_empty()).then(|| {
                let mut start = Dense::filled(b.rows(), b.cols(), T::ZERO);
                (0..b.cols())
                    .for_each(|c| free.iter().for_each(|&j| start[(j, c)] = held.mirror(conjugates)));
                start
            });
            let accuracy;
            (*x, accuracy) = system.refine(b, start)?;
            let accuracy = accuracy.verified(by_rows)?;
            if is_supported { Ok(Some(accuracy)) } else { system.complete(x, b, accuracy) }
        })?;
        if conjugates {
            x.values_mut().iter_mut().for_each(|x| *x = x.conj());
        }
        Ok(accuracy)
    }
}

fn inconsistent(rank: usize, order: usize) -> Error {
    Error::Numerical(format!(
        "the system is inconsistent, and has no solution: the matrix is singular, of rank {rank} and order {order}, and \
         the right-hand side is outside its range, as when the loads on a free structure do not balance"
    ))
}

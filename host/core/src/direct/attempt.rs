//! One factorisation, and the estimate of its condition.

use hotloop_device::refinement::{RowSurvey, Symmetry};

use super::Kind;
use super::cpu::CpuFactoriser;
use super::delay::{Pivoting, Threshold};
use super::distributed::{Leader, Workers};
use super::factoriser::{FactorInput, Factoriser, Factors, Run};
use super::gpu::GpuFactoriser;
use super::problem::ScalingMethod;
use super::solver::Solver;
use super::summary::Summary;
use crate::accuracy::{
    self, Conditioning, Estimate, Factored, HostProbes, Inverse, NullPivots, Proof, Rounding, Sizes,
};
use crate::gpu::Stream;
use crate::matrix::{Csr, Dense, FactorScalar, Scalar};
use crate::{Backend, Result, memory};

/// After scaling, entries start at about one. No pivot below the first of these is ever taken. The second is for
/// matrices with so many pivots at round-off that a search for each would be slow, or would overflow.
pub(super) const NEGLIGIBLE: f64 = 1.0 / (1u128 << 100) as f64;
pub(super) const ROUND_OFF: f64 = 64.0 * f64::EPSILON;

/// What is spent on a factorisation. Each is tried when the one before has proved too inexact.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Effort {
    /// Factors in single precision.
    Single,
    /// Hardly any pivot is delayed. Like single ones, these factors count only with a [`Proof`].
    Loose,
    /// Loose, with [`ScalingMethod::Symmetrised`].
    Symmetrised,
    Usual,
    /// Smaller entries in the factors, and for LU [`ScalingMethod::CurtisReid`].
    Strict,
    /// Strict, with [`ScalingMethod::Ruiz`].
    Equilibrated,
    /// LU, for a matrix that was taken for symmetric but is not quite.
    Unsymmetric,
}

impl Effort {
    /// With the least pivot that it takes at first.
    pub fn pivoting(self) -> Pivoting {
        match self {
            Self::Single | Self::Loose | Self::Symmetrised => {
                Pivoting { threshold: Threshold::Loose, negligible: ROUND_OFF }
            }
            Self::Usual => Pivoting { threshold: Threshold::Usual, negligible: NEGLIGIBLE },
            _ => Pivoting { threshold: Threshold::Strict, negligible: NEGLIGIBLE },
        }
    }

    pub fn proof(self, kind: Kind) -> Proof {
        match self {
            Self::Single => Proof::Thorough,
            Self::Loose | Self::Symmetrised if kind != Kind::Cholesky => Proof::Usual,
            _ => Proof::None,
        }
    }
}

/// Finished factors, whose values the factoriser holds, and what is known of them.
pub(super) struct Factorisation {
    pub null_pivots: NullPivots,
    pub conditioning: Conditioning,
    /// That of the transpose, once a solve has needed it.
    pub transposed: Option<Conditioning>,
    pub effort: Effort,
    /// Whether refinement converged with the first factors, so that only the rounding of the values made pivots null.
    pub is_resolved: bool,
    /// What to try if a solve cannot be refined.
    pub next_effort: Option<Effort>,
    pub summary: Summary,
}

/// What a pass over the matrix's present values has found.
pub(super) struct Surveyed {
    pub sizes: Sizes,
    /// On a card, a sample of the values. On the host, each row's findings.
    pub sample: Option<Vec<f64>>,
    pub rows: Vec<RowSurvey>,
}

fn new_factoriser<F: FactorScalar>(
    (backend, workers): (&Backend, Option<&Workers>),
    input: FactorInput<F::Double>,
    cap: Option<usize>,
) -> Result<Box<dyn Factoriser<F::Double>>> {
    Ok(match (backend, workers) {
        _ if input.matrix.rows() == 0 => Box::new(CpuFactoriser::<F>::new(input)?),
        (_, Some(workers)) => Box::new(Leader::<F>::new(workers, input, cap)?),
        (Backend::Gpu(gpu), _) => Box::new(GpuFactoriser::<F>::new(Stream::of(gpu), input, cap)?),
        _ => Box::new(CpuFactoriser::<F>::new(input)?),
    })
}

impl<T: Scalar> Solver<T> {
    pub(super) fn new_factoriser(&self, is_single: bool) -> Result<Box<dyn Factoriser<T>>> {
        self.problem.ensure_bookkeeping()?;
        let new = if is_single { new_factoriser::<T::Single> } else { new_factoriser::<T> };
        let input = FactorInput { problem: &self.problem, matrix: &self.matrix };
        new((&self.backend, self.workers.as_ref()), input, self.options.gpu_memory)
    }

    /// Has a factoriser hold the matrix's values, with scales that are made for them.
    pub(super) fn prepare_for(&mut self, effort: Effort) -> Result<()> {
        if self.is_stale {
            self.follow_values()?;
        }
        let is_single = effort == Effort::Single;
        self.factoriser.take_if(|factoriser| factoriser.is_single() != is_single);
        if self.factoriser.is_none() {
            let mut factoriser = self.new_factoriser(is_single)?;
            factoriser.load(FactorInput { problem: &self.problem, matrix: &self.matrix })?;
            self.factoriser = Some(factoriser);
        }
        Ok(())
    }

    /// The factoriser, which there must be, with what it reads.
    pub(super) fn held(&mut self) -> (&mut dyn Factoriser<T>, FactorInput<'_, T>) {
        let factoriser = self.factoriser.as_deref_mut().expect("it has been prepared");
        (factoriser, FactorInput { problem: &self.problem, matrix: &self.matrix })
    }

    /// Factors the matrix without the `removed` unknowns. `None` if Cholesky fails.
    pub(super) fn attempt(
        &mut self,
        removed: &[usize],
        effort: Effort,
        negligible: f64,
    ) -> Result<Option<Factorisation>> {
        self.prepare_for(effort)?;
        let scaling_method = match effort {
            Effort::Symmetrised => ScalingMethod::Symmetrised,
            Effort::Equilibrated => ScalingMethod::Ruiz,
            Effort::Strict if self.problem.kind == Kind::Lu => ScalingMethod::CurtisReid,
            _ => ScalingMethod::FromAnalysis,
        };
        if self.problem.removed != removed || self.problem.scaling_method != scaling_method {
            self.problem.rescale(&self.matrix, &self.properties, scaling_method)?;
            self.problem.removed = removed.to_vec();
            let (factoriser, input) = self.held();
            factoriser.load(input)?;
        }
        let (sizes, (factoriser, input)) = (self.survey(Symmetry::None, false)?.sizes, self.held());
        let mut rounding = None;
        let find_rounding = || Rounding::of_scalars(input.matrix.values());
        let run = Run {
            pivoting: Pivoting { negligible, ..effort.pivoting() },
            keeps_delays: false,
            meanwhile: &mut || rounding = Some(find_rounding()),
        };
        let Some(factors) = factoriser.factor(input, run)? else { return Ok(None) };
        let rounding = rounding.unwrap_or_else(find_rounding);
        let estimate = self.estimate(None, effort.proof(self.problem.kind), false)?;
        Ok(Some(self.describe(
            &factors,
            effort,
            Conditioning::of(sizes, &self.problem.scaling, estimate, rounding),
        )))
    }

    pub(super) fn describe(
        &self,
        factors: &Factors,
        effort: Effort,
        conditioning: Conditioning,
    ) -> Factorisation {
        let (null_pivots, factoriser) =
            (self.problem.null_pivots(&factors.null), self.factoriser.as_deref().expect("it has factored"));
        let summary = Summary::new(&self.problem, factoriser, factors, &null_pivots, &conditioning);
        Factorisation {
            null_pivots,
            conditioning,
            transposed: None,
            effort,
            is_resolved: false,
            next_effort: None,
            summary,
        }
    }

    /// Of the matrix or of its transpose, where the factoriser is.
    pub(super) fn survey(&mut self, symmetry: Symmetry, transposed: bool) -> Result<Surveyed> {
        let (factoriser, input) = self.held();
        if let Some(on_card) = factoriser.matrix_on_card() {
            let (sizes, sample) = on_card.survey(input, symmetry, transposed)?;
            return Ok(Surveyed { sizes, sample: Some(sample), rows: Vec::new() });
        }
        memory::ensure(self.problem.solve_bytes(1), "the condition estimate")?;
        let is_symmetric = self.problem.has_symmetric_pattern;
        let was_exact = symmetry != Symmetry::None && self.properties.is_exactly_symmetric;
        let (sizes, rows) = self.on_host(transposed, |a, scaling, _| {
            let quick = was_exact.then(|| accuracy::survey_if_exact(a, scaling, symmetry)).flatten();
            Ok(quick.unwrap_or_else(|| accuracy::survey(a, scaling, symmetry, is_symmetric)))
        })?;
        Ok(Surveyed { sizes, sample: None, rows })
    }

    /// For the factors just made, of the matrix or of its transpose, which has been surveyed.
    pub(super) fn estimate(
        &mut self,
        earlier: Option<Estimate>,
        proof: Proof,
        transposed: bool,
    ) -> Result<Estimate> {
        let factoriser = self.factoriser.as_deref_mut().expect("it has factored");
        if let Some(mut vectors) = factoriser.vectors_on_card(&self.problem, transposed, 2)? {
            let estimate = Estimate::of(&mut vectors, earlier, proof);
            self.substitutions += vectors.solves;
            return estimate;
        }
        let mut signs = std::mem::take(&mut self.signs[usize::from(transposed)]);
        let estimate = self.on_host(transposed, |a, scaling, inverse| {
            Estimate::of(
                &mut HostProbes { a, scaling, inverse, signs: &mut signs, rest: Vec::new() },
                earlier,
                proof,
            )
        });
        self.signs[usize::from(transposed)] = signs;
        estimate
    }

    /// Lends the matrix or its transpose, on the host, with its scales and its factors.
    fn on_host<R>(
        &mut self,
        transposed: bool,
        work: impl FnOnce(&Csr<T>, &accuracy::Scaling, &mut dyn Inverse<T>) -> Result<R>,
    ) -> Result<R> {
        self.fetch_values()?;
        if transposed && self.transpose.is_none() {
            memory::ensure((size_of::<T>() + 16) * self.matrix.nnz(), "the transpose")?;
            self.transpose = Some(self.matrix.transpose());
        }
        let (problem, factoriser) =
            (&self.problem, self.factoriser.as_deref_mut().expect("it has been prepared"));
        let swapped = problem.swaps_scales(transposed).then(|| problem.scaling.transposed());
        let input = FactorInput { problem, matrix: &self.matrix };
        let inverse = &mut CountedSolves { factoriser, input, transposed, count: &mut self.substitutions };
        work(
            self.transpose.as_ref().filter(|_| transposed).unwrap_or(&self.matrix),
            swapped.as_ref().unwrap_or(&problem.scaling),
            inverse,
        )
    }

    pub(super) fn with_factors<R>(
        &mut self,
        found: &Factorisation,
        work: impl FnOnce(&mut Factored<T, Csr<T>>) -> Result<R>,
    ) -> Result<R> {
        self.with_oriented_factors(found, false, work)
    }

    pub(super) fn with_oriented_factors<R>(
        &mut self,
        found: &Factorisation,
        transposed: bool,
        work: impl FnOnce(&mut Factored<T, Csr<T>>) -> Result<R>,
    ) -> Result<R> {
        let NullPivots { rows, columns } = &found.null_pivots;
        let swapped = transposed.then(|| NullPivots { rows: columns.clone(), columns: rows.clone() });
        let (conditioning, null_pivots) =
            (found.conditioning_of(transposed), swapped.as_ref().unwrap_or(&found.null_pivots));
        self.on_host(transposed, |a, scaling, inverse| {
            work(&mut Factored { a, scaling, conditioning, null_pivots, inverse })
        })
    }
}

impl Factorisation {
    /// That of the transpose must have been found.
    pub fn conditioning_of(&self, transposed: bool) -> &Conditioning {
        if transposed {
            self.transposed.as_ref().expect("it was estimated first")
        } else {
            &self.conditioning
        }
    }
}

struct CountedSolves<'a, T> {
    factoriser: &'a mut dyn Factoriser<T>,
    input: FactorInput<'a, T>,
    transposed: bool,
    count: &'a mut usize,
}

impl<T: Scalar> Inverse<T> for CountedSolves<'_, T> {
    fn apply(&mut self, block: &mut Dense<T>, transposed: bool) -> Result<()> {
        *self.count += 1;
        self.factoriser.solve(self.input, block, transposed != self.transposed)
    }
}

//! New values on the same pattern.
//!
//! They are first factored as the last were, with the same scales and the same delayed pivots. That needs no matching, and on
//! a card no work on the host. The factors are kept only if they pass the same verdict; otherwise all is done afresh.

use hotloop_device::refinement::{Symmetry, rescaling};
use rayon::prelude::*;

use super::Kind;
use super::attempt::{Effort, Factorisation, Surveyed};
use super::factoriser::Run;
use super::problem::ScalingMethod;
use super::rank::DOUBTFUL_CONDITION;
use super::solver::{OnSingular, Solver};
use super::summary::Summary;
use crate::accuracy::{
    self, BACKWARD_ERROR_LIMIT, Conditioning, Proof, Rounding, SUSPECT, Scaling, Sizes, Verdict,
};
use crate::gpu::{CallerStream, DeviceSlice, Stream, not_on_a_card};
use crate::matrix::Scalar;
use crate::process::with_threads;
use crate::{Backend, Error, Result};

/// Each halves the exponents by which rows have drifted.
const MOST_SWEEPS: usize = 8;
/// A condition that has grown this much since the scales were made may be their doing.
const GROWTH: f64 = 1e3;

impl<T: Scalar> Solver<T> {
    /// Factors new values, in the order of the matrix's own. The analysis is redone only if the matrix has
    /// stopped being symmetric, or if it was made before the values that it depends on were known.
    pub fn refactor(&mut self, values: &[T]) -> Result<&Summary> {
        self.check_count(values.len())?;
        self.threads(false)(|| {
            accuracy::check_finite(values, "the matrix")?;
            let chunks = self.matrix.values_mut().par_chunks_mut(1 << 14).zip(values.par_chunks(1 << 14));
            chunks.for_each(|(to, from)| to.copy_from_slice(from));
            self.has_values_on_card_only = false;
            let earlier = self.outdate();
            if let Some(on_card) = earlier.as_ref().and_then(|_| self.held().0.matrix_on_card()) {
                on_card.send_values(values)?;
            }
            self.factor_after(earlier)
        })?;
        self.summary()
    }

    /// As [`Solver::refactor`], for values on the solver's card. They cross the bus only if they have to be factored afresh.
    ///
    /// The work starts after all that is queued on `stream`, and `values` are free again on return. After an error there are
    /// no factors.
    pub fn refactor_on_device(&mut self, values: DeviceSlice<T>, stream: CallerStream) -> Result<&Summary> {
        let Backend::Gpu(gpu) = &self.backend else { return Err(not_on_a_card()) };
        let gpu = &Stream::of(gpu).clone();
        self.check_count(values.len())?;
        gpu.follow(stream)?;
        let factored = with_threads(|| {
            let (values, earlier) = (gpu.view(values)?, self.outdate());
            self.has_values_on_card_only = false;
            match earlier.as_ref().and_then(|_| self.held().0.matrix_on_card()) {
                Some(on_card) => on_card.copy_values(values).map(|()| self.has_values_on_card_only = true),
                None => gpu.read(self.matrix.values_mut(), values),
            }?;
            self.factor_after(earlier)
        });
        // The borrow ends here, so after an error too nothing that uses the array may stay queued.
        factored.inspect_err(|_| drop(gpu.synchronize()))?;
        self.summary()
    }

    fn check_count(&self, given: usize) -> Result<()> {
        if given != self.matrix.nnz() {
            return Err(Error::Input(format!("{given} values were given for {} entries", self.matrix.nnz())));
        }
        Ok(())
    }

    /// Drops what was known of the old values. Gives their factorisation, if the new ones may go the same way.
    fn outdate(&mut self) -> Option<Factorisation> {
        (self.is_stale, self.transpose) = (true, None);
        let is_plain = |earlier: &Factorisation| {
            earlier.effort <= Effort::Usual && earlier.summary.free_unknowns.is_empty()
        };
        self.factored.take().filter(|earlier| is_plain(earlier) && self.matrix.rows() > 0)
    }

    /// Brings the host's copy of the values up to date.
    pub(super) fn fetch_values(&mut self) -> Result<()> {
        if let Some(on_card) = self
            .factoriser
            .as_deref_mut()
            .filter(|_| self.has_values_on_card_only)
            .and_then(|held| held.matrix_on_card())
        {
            on_card.fetch_values(self.matrix.values_mut())?;
            self.has_values_on_card_only = false;
        }
        if self.has_values_on_card_only {
            return Err(Error::Input("the matrix's values were lost with the card: factor new ones".into()));
        }
        Ok(())
    }

    fn factor_after(&mut self, earlier: Option<Factorisation>) -> Result<()> {
        match earlier.map(|earlier| self.factor_as(&earlier)) {
            Some(Ok(Some(found))) => {
                self.factored = Some(found);
                Ok(())
            }
            None | Some(Ok(None) | Err(Error::Numerical(_))) => self.factor_from(self.first_effort()),
            Some(Err(error)) => Err(error),
        }
    }

    /// `None` unless the factors are good, and the matrix is regular.
    fn factor_as(&mut self, earlier: &Factorisation) -> Result<Option<Factorisation>> {
        let (effort, kind) = (earlier.effort, self.problem.kind);
        let mut surveyed = self.survey(self.problem.symmetry, false)?;
        if !surveyed.sizes.is_as_expected() {
            return Ok(None);
        }
        self.properties.is_exactly_symmetric = kind != Kind::Lu && surveyed.sizes.is_exactly_symmetric();
        let sample = surveyed.sample.take();
        let sizes = if surveyed.sizes.is_equilibrated() { surveyed.sizes } else { self.rescale(surveyed)? };

        let (mut rounding, (factoriser, input)) = (None, self.held());
        let find_rounding =
            || sample.as_deref().map_or_else(|| Rounding::of_scalars(input.matrix.values()), Rounding::of);
        let run = Run {
            pivoting: effort.pivoting(),
            keeps_delays: true,
            meanwhile: &mut || rounding = Some(find_rounding()),
        };
        let Some(factors) = factoriser.factor(input, run)?.filter(|factors| factors.null.is_empty()) else {
            return Ok(None);
        };
        let rounding = rounding.unwrap_or_else(find_rounding);
        let proof = match effort.proof(kind) {
            Proof::None if earlier.conditioning.condition() > SUSPECT => Proof::Usual,
            proof => proof,
        };
        let estimate = self.estimate(Some(earlier.conditioning.estimate), proof, false)?;
        let found = self.describe(
            &factors,
            effort,
            Conditioning::of(sizes, &self.problem.scaling, estimate, rounding),
        );

        let condition = found.summary.condition;
        let may_have_grown = kind != Kind::Cholesky && condition > DOUBTFUL_CONDITION && !estimate.is_proven;
        let is_trusted = (estimate.is_proven || effort.proof(kind) == Proof::None)
            && condition <= DOUBTFUL_CONDITION.max(GROWTH * self.condition_when_scaled)
            && self.is_regular(&found)?
            && !(may_have_grown && self.with_factors(&found, |system| system.has_grown())?);
        let found = Factorisation { is_resolved: true, next_effort: self.effort_after(effort), ..found };
        match is_trusted {
            // From about here on, the condition can refuse a solution.
            true if 10.0 * condition * BACKWARD_ERROR_LIMIT > 1.0
                && self.on_singular != OnSingular::Proceed =>
            {
                self.with_best_condition(found).map(Some)
            }
            _ => Ok(is_trusted.then_some(found)),
        }
    }

    /// The values stay where they are unless the condition leaves a doubt.
    pub(super) fn is_regular(&mut self, found: &Factorisation) -> Result<bool> {
        Ok(found.conditioning.is_plainly_regular()
            || matches!(self.with_factors(found, |system| system.judge())?, Verdict::Regular))
    }

    /// Makes the scales follow the values, by Ruiz's iteration from where they are.
    fn rescale(&mut self, mut surveyed: Surveyed) -> Result<Sizes> {
        let symmetry = self.problem.symmetry;
        self.problem.scaling_method = ScalingMethod::Inherited;
        for _ in 0..MOST_SWEEPS {
            if let Some(on_card) = self.held().0.matrix_on_card() {
                on_card.rescale(symmetry)?;
            } else {
                let Scaling { rows, columns, .. } = &self.problem.scaling;
                let scales = |i: usize| {
                    let [row, column] = rescaling(surveyed.rows[i].peak * rows[i], symmetry);
                    (rows[i] * row, columns[i] * column)
                };
                let (rows, columns) =
                    (0..rows.len()).into_par_iter().with_min_len(1 << 14).map(scales).unzip();
                self.problem.scaling = Scaling::new(rows, columns);
            }
            surveyed = self.survey(Symmetry::None, false)?;
            if surveyed.sizes.is_equilibrated() {
                break;
            }
        }
        let (factoriser, input) = self.held();
        match factoriser.matrix_on_card() {
            Some(on_card) => self.problem.scaling = on_card.adopt_scales()?,
            None => factoriser.load(input)?,
        }
        Ok(surveyed.sizes)
    }
}

//! Factoring until the factors can be trusted: with more care where they are poor, and without the unknowns that
//! are free to move.

use super::Kind;
use super::analysis::{equilibrate, symmetrise};
use super::attempt::{Effort, Factorisation, NEGLIGIBLE, ROUND_OFF};
use super::problem::{Problem, Structure};
use super::solver::{OnSingular, Solver, not_definite};
use super::summary::Summary;
use crate::accuracy::{BACKWARD_ERROR_LIMIT, Scaling, Verdict, WIDEST_SEARCH};
use crate::matrix::Scalar;
use crate::{Error, Result};

/// From here on, the condition may be that of a poor scaling, so a second one is tried.
pub(super) const DOUBTFUL_CONDITION: f64 = 1e9;

/// A refusal names free unknowns, but need not find the last of them.
const ROUNDS_FOR_A_REFUSAL: u32 = 4;

impl<T: Scalar> Solver<T> {
    pub(super) fn effort_after(&self, effort: Effort) -> Option<Effort> {
        let Self { problem, properties, options, .. } = self;
        match effort {
            Effort::Single => Some(Effort::Loose),
            Effort::Loose | Effort::Symmetrised => Some(Effort::Usual),
            Effort::Usual if problem.kind != Kind::Cholesky => Some(Effort::Strict),
            Effort::Strict => Some(Effort::Equilibrated),
            _ if problem.kind == Kind::Lu || properties.is_exactly_symmetric || options.kind.is_some() => {
                None
            }
            _ => Some(Effort::Unsymmetric),
        }
    }

    /// Factors the largest part of the matrix that has an inverse, with `first` or more effort.
    pub(super) fn reveal_rank(&mut self, first: Effort) -> Result<Factorisation> {
        let (mut next, mut unproven) = (Some(first), None);
        while let Some(mut effort) = next {
            let mut first = None;
            if effort < Effort::Usual {
                next = self.effort_after(effort);
                let found = self.try_quickly(effort)?;
                let is_doubtful =
                    found.as_ref().is_none_or(|Factorisation { summary, conditioning, .. }| {
                        !conditioning.estimate.is_proven || summary.condition * BACKWARD_ERROR_LIMIT > 1.0
                    });
                if effort == Effort::Loose
                    && self.problem.kind == Kind::Lu
                    && is_doubtful
                    && symmetrise(&self.matrix).is_some()
                {
                    next = Some(Effort::Symmetrised);
                    continue;
                }
                match found {
                    // Cholesky delays nothing, so these are its usual factors.
                    Some(found) if effort == Effort::Loose && found.summary.kind == Kind::Cholesky => {
                        (effort, first) =
                            (Effort::Usual, Some(Factorisation { effort: Effort::Usual, ..found }));
                    }
                    Some(found) if self.is_good_enough(&found)? => {
                        return self.with_best_condition(Factorisation { next_effort: next, ..found });
                    }
                    _ => continue,
                }
            }
            let found = self.set_null_pivots_aside(effort, NEGLIGIBLE, first);
            next = self.effort_after(effort);
            let found = match found {
                Ok(Some(found)) => found,
                Ok(None) => continue,
                Err(Error::Numerical(_)) if next.is_some() => continue,
                Err(error) => return Err(error),
            };
            // Uneven units can hide a part of the rank.
            let is_uneven = self.problem.kind == Kind::Lu && self.problem.scaling.is_uneven();
            if effort == Effort::Usual && is_uneven && !found.null_pivots.rows.is_empty() {
                continue;
            }
            // Poor factors can pass for singularity, so that has to show in the matrix itself.
            if found.is_resolved || self.with_factors(&found, |system| system.has_null_vector())? {
                let next_effort = next.filter(|_| found.null_pivots.rows.is_empty());
                let found = self.with_best_condition(Factorisation { next_effort, ..found })?;
                // Growth in the factors can pass for a poor condition, too.
                let is_doubtful =
                    found.summary.condition > DOUBTFUL_CONDITION && next_effort == Some(Effort::Strict);
                if is_doubtful && self.with_factors(&found, |system| system.has_grown())? {
                    continue;
                }
                return Ok(found);
            }
            unproven = unproven.or(Some(effort));
        }
        // No factors resolve these directions, which makes the matrix singular in double precision.
        if let Some(effort) = unproven
            && let Some(found) = self.set_null_pivots_aside(effort, NEGLIGIBLE, None)?
        {
            return self.with_best_condition(found);
        }
        // Several pivots at round-off can spoil each other's null vectors, whatever the effort.
        match self.set_null_pivots_aside(Effort::Usual, ROUND_OFF, None)? {
            Some(found) if self.with_factors(&found, |system| system.has_null_vector())? => {
                self.with_best_condition(found)
            }
            _ => {
                Err(Error::Numerical("the factors, or solves with them, grow too large to be of use".into()))
            }
        }
    }

    /// `None` if such factors cannot be had.
    fn try_quickly(&mut self, effort: Effort) -> Result<Option<Factorisation>> {
        match self.attempt(&[], effort, effort.pivoting().negligible) {
            Ok(None) if effort == Effort::Loose => {
                self.give_up_cholesky().and_then(|()| self.try_quickly(effort))
            }
            Err(Error::Numerical(_)) => Ok(None),
            found => found,
        }
    }

    /// Whether single or loose factors settle the rank. Of a singular matrix they do only if it has very many null pivots.
    fn is_good_enough(&mut self, found: &Factorisation) -> Result<bool> {
        if found.null_pivots.rows.is_empty() {
            return Ok(found.conditioning.estimate.is_proven && self.is_regular(found)?);
        }
        let may_hide_rank = self.problem.stages.is_some()
            || self.problem.kind == Kind::Lu && self.problem.scaling.is_uneven();
        Ok(found.effort == Effort::Loose
            && found.null_pivots.rows.len() >= WIDEST_SEARCH
            && !may_hide_rank
            && self.is_regular(found)?
            && self.with_factors(found, |system| Ok(!system.has_grown()? && system.has_null_vector()?))?)
    }

    pub(super) fn with_best_condition(&mut self, mut found: Factorisation) -> Result<Factorisation> {
        if found.summary.condition > DOUBTFUL_CONDITION {
            let (rows, columns) = equilibrate(&self.matrix);
            let other = self.with_factors(&found, |system| {
                Scaling::new(rows, columns).condition(system.a, system.inverse)
            })?;
            found.summary.condition = found.summary.condition.min(other);
        }
        Ok(found)
    }

    pub(super) fn analyse_again(&mut self, kind: Kind, may_split: bool) -> Result<()> {
        self.factoriser = None;
        let structure = Structure { may_split, ..self.problem.structure.clone() };
        Problem::new(&self.matrix, &self.properties, kind, structure).map(|problem| self.problem = problem)
    }

    /// `None` if the factors are too poor to tell a null pivot. The `first` of them may have been made.
    fn set_null_pivots_aside(
        &mut self,
        effort: Effort,
        mut negligible: f64,
        mut first: Option<Factorisation>,
    ) -> Result<Option<Factorisation>> {
        if effort == Effort::Unsymmetric && self.problem.kind != Kind::Lu {
            self.analyse_again(Kind::Lu, self.problem.structure.may_split)?;
        }
        let (mut removed, mut is_resolved, mut rounds) = (Vec::new(), true, 0);
        loop {
            let found = first.take().map_or_else(|| self.factor_without(&removed, effort, negligible), Ok)?;
            let verdict = self.with_factors(&found, |system| system.judge())?;
            if self.problem.stages.is_some()
                && !(found.null_pivots.rows.is_empty() && matches!(verdict, Verdict::Regular))
            {
                self.analyse_again(Kind::Lu, false)?;
                continue;
            }
            is_resolved &= found.null_pivots.columns.len() == removed.len()
                && matches!(verdict, Verdict::Regular | Verdict::Singular { sample: 1.. });
            rounds += 1;
            let is_enough =
                is_resolved && rounds == ROUNDS_FOR_A_REFUSAL && self.on_singular == OnSingular::Refuse;
            let free = match if is_enough { Verdict::Regular } else { verdict } {
                Verdict::Regular => return Ok(Some(Factorisation { is_resolved, ..found })),
                Verdict::Singular { sample } => {
                    Some(self.with_factors(&found, |system| system.free_unknowns(sample))?)
                }
                Verdict::Overflow if negligible < ROUND_OFF => None,
                Verdict::Overflow | Verdict::Inexact => return Ok(None),
            };
            match free.filter(|free| free.len() < WIDEST_SEARCH || negligible == ROUND_OFF) {
                Some(free) if removed.contains(&free[0]) => return Ok(None),
                Some(free) => removed.extend(free),
                None => negligible = ROUND_OFF,
            }
            // Cholesky cannot pass a pivot by.
            self.leave_cholesky()?;
        }
    }

    /// Factors again with every pivot that is not zero, and keeps what `found` has shown of the matrix.
    pub(super) fn restore_pivots(&mut self, found: Factorisation) -> Result<Factorisation> {
        let mut whole = self.factor_without(
            &[],
            if found.effort < Effort::Usual { Effort::Usual } else { found.effort },
            NEGLIGIBLE,
        )?;
        let Summary { rank, inertia, free_unknowns, dependent_rows, condition, .. } = found.summary;
        whole.summary = Summary { rank, inertia, free_unknowns, dependent_rows, condition, ..whole.summary };
        Ok(whole)
    }

    fn leave_cholesky(&mut self) -> Result<()> {
        if self.problem.kind == Kind::Cholesky {
            self.factoriser = None;
            self.problem.renew(&self.matrix, &self.properties, Kind::Ldlt)?;
        }
        Ok(())
    }

    /// After a pivot that is not positive.
    fn give_up_cholesky(&mut self) -> Result<()> {
        if self.options.kind.is_some() { Err(not_definite()) } else { self.leave_cholesky() }
    }

    fn factor_without(
        &mut self,
        removed: &[usize],
        effort: Effort,
        negligible: f64,
    ) -> Result<Factorisation> {
        match self.attempt(removed, effort, negligible)? {
            Some(found) => Ok(found),
            None => self.give_up_cholesky().and_then(|()| self.factor_without(removed, effort, negligible)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::accuracy::tests::{assert_inverts, backends, lopsided};
    use crate::direct::Options;
    use crate::matrix::Csr;

    fn solves_with_the_transpose(backend: &crate::Backend) {
        // Matching moves the rows of the second, and some of its pivots are delayed.
        for a in [lopsided(150, 0), lopsided(150, 37)] {
            let mut solver = Solver::analyse(backend, a.clone(), Options::default()).unwrap();
            let found = solver.reveal_rank(Effort::Usual).unwrap();
            solver.with_factors(&found, |system| assert_inverts(&a, system.inverse)).unwrap();
        }
    }

    /// No finite matrix is known to reach this, so the value is planted past the check of the input.
    fn nan_fails_the_pivot_test(backend: &crate::Backend) {
        let entry = |i: usize, j: u32| (j, if i == j as usize { 200.0 } else { 1.0 });
        let a = Csr::from_rows(100, 100, |i, row| row.extend((0..100).map(|j| entry(i, j)))).unwrap();
        let options = Options { kind: Some(Kind::Lu), ..Options::default() };
        let mut solver = Solver::analyse(backend, a, options).unwrap();
        let [first, last] = [0, 99].map(|v| solver.problem.tree.order[v] as usize);
        solver.matrix.values_mut()[100 * last + first] = f64::NAN;
        let refusal = solver.attempt(&[], Effort::Usual, NEGLIGIBLE).err();
        assert!(matches!(refusal, Some(Error::Numerical(cause)) if cause.contains("overflow")));
    }

    backends!(solves_with_the_transpose, nan_fails_the_pivot_test);
}

//! Iterative refinement and the errors of its result, written once over [`Vectors`].
//!
//! - Skeel (1980), "Iterative refinement implies numerical stability for Gaussian elimination", Math. Comp. 35.
//! - Demmel, Hida, Kahan, Li, Mukherjee and Riedy (2006), "Error bounds from extra-precise iterative refinement", ACM
//!   Trans. Math. Softw. 32.
//! - The effect of rounding is sampled, after Kenney, Laub and Reese (1998), "Statistical condition estimation for linear
//!   systems", SIAM J. Sci. Comput. 19.

use hotloop_device::refinement::{SAMPLES, SolutionNorms};

use super::vectors::{CpuVectors, MOST_COLUMNS, Norms, Trial, Vectors, members};
use super::{Accuracy, BACKWARD_ERROR_LIMIT, Conditioning, Factored, not_finite};
use crate::matrix::{Dense, LinearMap, Scalar, backward_error_of};
use crate::{Error, Result};

/// Below these, a further step gains nothing that is worth a solve.
const SETTLED_NORMWISE: f64 = 4.0 * f64::EPSILON;
/// Componentwise: for a first solve, and once refinement has proved necessary.
const SETTLED_COMPONENTWISE: [f64; 2] = [BACKWARD_ERROR_LIMIT / 4.0, 2.0 * f64::EPSILON];
const SETTLED_STEP: f64 = 1e-12;
/// A step is taken to gain this much less than the last one did.
const MARGIN: f64 = 1e3;
/// A bound on the forward error up to this is taken as it is. A larger one is worth the solves of an estimate.
const CHEAP_BOUND: f64 = 1e-9;
/// An unknown below this share of the largest may be what refinement has left of a zero.
const NEGLIGIBLE: f64 = 1e-26;
const MOST_POLISHES: usize = 3;
const MOST_STEPS: usize = 40;

/// The backward errors of one column.
#[derive(Clone, Copy)]
pub(super) struct Errors {
    pub normwise: f64,
    pub componentwise: f64,
    /// What refinement lowers: the componentwise error, with far less lenience for tiny rows.
    merit: f64,
    /// Forgives no row.
    strict: f64,
    /// On the forward error, from the condition.
    bound: f64,
    /// Of `x`, and of it with the unknowns scaled.
    size: [f64; 2],
}

impl Errors {
    const UNKNOWN: Self = Self {
        normwise: f64::INFINITY,
        componentwise: f64::INFINITY,
        merit: f64::INFINITY,
        strict: f64::INFINITY,
        bound: f64::INFINITY,
        size: [0.0; 2],
    };

    pub fn new(norms: &Norms, conditioning: &Conditioning) -> Self {
        let SolutionNorms { x, scaled_x, b } = norms.solution;
        let [residual, componentwise, merit, strict, residual_bound] =
            norms.rows.map(|error| error.min(f64::INFINITY));
        Self {
            normwise: backward_error_of(residual, conditioning.norm, x, b),
            componentwise,
            merit,
            strict,
            bound: ratio(conditioning.estimate.norm * residual_bound * conditioning.largest_column_scale, x),
            size: [x, scaled_x],
        }
    }
}

/// How far one column has come.
#[derive(Clone, Copy)]
struct ColumnState {
    errors: Errors,
    /// The last step over the size of `x`, and the same with the unknowns scaled.
    step: [f64; 2],
    /// About what the next would be.
    left: [f64; 2],
    is_open: bool,
}

impl<T: Scalar, A: LinearMap<T> + Sync> Factored<'_, T, A> {
    /// [`refine`] on the host, from `start` or from zero. The equations of null pivots are not looked at.
    pub fn refine(&mut self, b: &Dense<T>, start: Option<Dense<T>>) -> Result<(Dense<T>, Accuracy)> {
        let (conditioning, mut accuracy) = (self.conditioning, Accuracy::EXACT);
        let (is_started, group) = (start.is_some(), MOST_COLUMNS * b.rows().max(1));
        let mut x = start.map_or_else(|| Dense::try_filled_with_zeros(b.rows(), b.cols()), Ok)?;
        for (b, x) in b.values().chunks(group).zip(x.values_mut().chunks_mut(group)) {
            accuracy = accuracy.worse(refine(&mut CpuVectors::new(self, b, x, is_started)?, conditioning)?);
        }
        Ok((x, accuracy))
    }
}

/// A bit for each column that passes the test.
fn chosen(columns: &[ColumnState], test: impl Fn(&ColumnState) -> bool) -> u128 {
    columns.iter().enumerate().map(|(column, state)| u128::from(test(state)) << column).sum()
}

/// Solves for each column, and refines it while that gains. The result is yet to be [`Accuracy::verified`].
pub(super) fn refine(vectors: &mut dyn Vectors, conditioning: &Conditioning) -> Result<Accuracy> {
    let start = ColumnState {
        errors: Errors::UNKNOWN,
        step: [f64::INFINITY; 2],
        left: [f64::INFINITY; 2],
        is_open: true,
    };
    let mut columns = vec![start; vectors.columns()];
    let mut refinement = Refinement { vectors, conditioning, solves: 0 };
    while refinement.solves <= MOST_STEPS && columns.iter().any(|state| state.is_open) {
        refinement.step(&mut columns)?;
    }
    refinement.polish(&mut columns)?;
    refinement.accuracy(&columns)
}

struct Refinement<'a> {
    vectors: &'a mut dyn Vectors,
    conditioning: &'a Conditioning,
    solves: usize,
}

impl Refinement<'_> {
    /// `x += A^-1 (b - A x)` for the open columns, whose slots hold their residuals before and after.
    fn step(&mut self, columns: &mut [ColumnState]) -> Result<()> {
        let open = chosen(columns, |state| state.is_open);
        self.vectors.solve(open)?;
        self.solves += 1;
        let mut gained = 0;
        for (column, norms) in
            members(open).zip(self.vectors.evaluate(Trial { has_step: true, ..Trial::of(open) })?)
        {
            // A caller's array on a card is first seen here.
            if !norms.solution.b.is_finite() {
                return Err(not_finite("the right-hand side"));
            }
            gained |= u128::from(self.advance(&mut columns[column], &norms)) << column;
        }
        self.vectors.accept(gained)
    }

    /// Says whether the step gains, and decides whether another is wanted.
    fn advance(&self, state: &mut ColumnState, norms: &Norms) -> bool {
        let (before, errors) = (*state, Errors::new(norms, self.conditioning));
        let step = [0, 1].map(|k| ratio(norms.step[k], errors.size[k]));
        let size_of = |step: [f64; 2]| step[0].max(step[1]);
        let rate = if self.solves > 1 {
            (MARGIN * ratio(size_of(step), size_of(before.step))).min(1.0)
        } else {
            1.0
        };
        let left = step.map(|step| rate * step);
        let error_of = |errors: Errors| errors.merit.max(errors.normwise);
        let is_closing_in = size_of(step) < 0.6 * size_of(before.step);
        let gains = is_closing_in || error_of(errors) < error_of(before.errors);
        let is_settled = errors.normwise <= SETTLED_NORMWISE
            && errors.strict <= SETTLED_COMPONENTWISE[usize::from(self.solves > 1)]
            && (errors.bound <= CHEAP_BOUND || size_of(left) <= SETTLED_STEP);
        // Below that, steps only shrink what is left of zeros, until it underflows.
        let matters = size_of(step) > NEGLIGIBLE;
        let is_open =
            !is_settled && (is_closing_in && matters || error_of(errors) < error_of(before.errors) / 2.0);
        *state = ColumnState { errors: if gains { errors } else { before.errors }, step, left, is_open };
        gains
    }

    /// Refinement leaves every unknown an error of about the square of the precision, from the round-off of the largest
    /// rows. For rows that are smaller still, this tries zeros in place of negligible unknowns, and then steps that
    /// answer only those rows.
    fn polish(&mut self, columns: &mut [ColumnState]) -> Result<()> {
        for round in 0..=MOST_POLISHES {
            let rough = chosen(columns, |ColumnState { errors, .. }| {
                errors.strict > BACKWARD_ERROR_LIMIT && errors.normwise <= BACKWARD_ERROR_LIMIT
            });
            if rough == 0 {
                break;
            }
            let negligible = Vec::from_iter(columns.iter().map(|state| NEGLIGIBLE * state.errors.size[1]));
            let trial = if round == 0 {
                Trial { negligible: &negligible, ..Trial::of(rough) }
            } else {
                self.vectors.evaluate(Trial { only_unmet: true, ..Trial::of(rough) })?;
                self.vectors.solve(rough)?;
                Trial { has_step: true, ..Trial::of(rough) }
            };
            let mut gained = 0;
            for (column, norms) in members(rough).zip(self.vectors.evaluate(trial)?) {
                let (errors, found) = (&mut columns[column].errors, Errors::new(&norms, self.conditioning));
                if found.strict <= BACKWARD_ERROR_LIMIT
                    || round > 0 && found.merit <= errors.merit.max(SETTLED_COMPONENTWISE[1])
                {
                    (*errors, gained) = (found, gained | 1 << column);
                }
            }
            self.vectors.accept(gained)?;
        }
        Ok(())
    }

    fn accuracy(&mut self, columns: &[ColumnState]) -> Result<Accuracy> {
        let worst = |of: fn(&ColumnState) -> f64| columns.iter().map(of).fold(0.0, f64::max);
        let backward_error = worst(|state| state.errors.normwise);
        if !backward_error.is_finite() {
            return Err(Error::Numerical("the solution overflows double precision".into()));
        }
        let mut forward_error = worst(|state| state.errors.bound);
        if forward_error > CHEAP_BOUND {
            let left = worst(|state| state.left[0].min(state.errors.bound));
            forward_error =
                forward_error.min(2.0 * (left + self.effect_of_rounding(columns)?) + f64::EPSILON);
        }
        Ok(Accuracy {
            backward_error,
            componentwise_error: worst(|state| state.errors.componentwise),
            forward_error,
            refinement_steps: self.solves.saturating_sub(1),
            is_converged: columns.iter().all(|ColumnState { errors, left, .. }| {
                errors.merit <= BACKWARD_ERROR_LIMIT
                    && (errors.bound <= CHEAP_BOUND || left[0].min(left[1]) <= CHEAP_BOUND)
            }),
        })
    }

    /// How far `x` moves, over its size, when `A` and `b` change by samples of their rounding errors. All columns
    /// share each sample, with random signs.
    fn effect_of_rounding(&mut self, columns: &[ColumnState]) -> Result<f64> {
        let mut random = fastrand::Rng::with_seed(4);
        let weights = |state: &ColumnState| {
            let weight = 1.0 / state.errors.size[0].max(f64::MIN_POSITIVE);
            [(); SAMPLES].map(|()| if random.bool() { weight } else { -weight })
        };
        Ok(self.vectors.effect_of_rounding(&Vec::from_iter(columns.iter().map(weights)))?.min(f64::INFINITY))
    }
}

/// `a / b`, where nothing over nothing is nothing, and NaN is infinite.
fn ratio(a: f64, b: f64) -> f64 {
    if a == 0.0 { 0.0 } else { (a / b).min(f64::INFINITY) }
}

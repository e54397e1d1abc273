//! Smoothed-aggregation multigrid: Vaněk, Mandel and Brezina, *Computing* 56, 1996.
//!
//! A setup chooses the aggregates, and so every pattern. A refresh recomputes every value,
//! the prolongators' too, so a hierarchy follows coefficients that move. Both are written once, over [`Coarsening`],
//! for one process and for many ranks.

pub mod aggregation;
mod coarsening;
mod inspect;
mod level;
mod on_cpu;
mod on_gpu;
mod rebuild;
mod rounding;
pub mod tentative;
#[cfg(all(test, feature = "emulator"))]
mod tests;
mod transfer;

pub use self::coarsening::{Coarsening, Groups, Slots};
pub use self::inspect::{GalerkinStep, galerkin_step};
use self::level::{MultigridLevel, Recipe};
use self::rebuild::RebuildRule;
use super::controls::Preconditioner;
use super::kernels::Vector;
use super::operator::Assembled;
use super::preconditioner::{Pace, Precondition};
use crate::report::{Phase, Phases};
use crate::{Error, Remedy, Result};

/// Up to this asymmetry, a matrix is treated as one of diffusion.
const NEARLY_SYMMETRIC: f64 = 0.02;

/// A run has a tenth of its iterations, and at least so many, before its pace can end it.
const PATIENCE: u32 = 500;

/// A setup fails for lack of memory, if at all.
fn in_setup(error: Error) -> Error {
    let advised = |cause: String| Remedy::advise(cause, &[Remedy::OtherPreconditioner]);
    match error {
        Error::Cuda { operation, cause } => {
            Error::Cuda { operation: operation + " for multigrid", cause: advised(cause) }
        }
        Error::Machine(cause) => Error::Machine(advised(cause)),
        other => other,
    }
}

/// One V-cycle as a preconditioner.
pub struct Multigrid<K: Coarsening> {
    /// Absent until the first update.
    finest: Option<MultigridLevel<K>>,
    is_known_symmetric: bool,
    recipe: Recipe,
    is_rounded: bool,
    rule: RebuildRule,
}

impl<K: Coarsening> Multigrid<K> {
    pub fn new(is_known_symmetric: bool) -> Self {
        Self {
            finest: None,
            is_known_symmetric,
            recipe: Recipe::finest(true, false),
            is_rounded: false,
            rule: RebuildRule::default(),
        }
    }

    /// Whether its setup took the matrix for one of diffusion.
    pub fn is_symmetric(&self) -> bool {
        self.recipe.is_symmetric
    }

    fn set_up(&mut self, k: &mut K, a: &Assembled<K>) -> Result<()> {
        let is_symmetric = self.is_known_symmetric || k.is_symmetric(a, NEARLY_SYMMETRIC)?;
        self.recipe = Recipe::finest(is_symmetric, a.near_null_space.is_some());
        let mut finest = MultigridLevel::new(k, a, self.recipe, &mut |k, a, recipe| recipe.choose(k, a))?;
        self.is_rounded = rounding::try_rounding(k, a, &mut finest)?;
        (self.finest, self.rule) = (Some(finest), RebuildRule::default());
        Ok(())
    }

    fn refresh(&mut self, k: &mut K, a: &Assembled<K>) -> Result<()> {
        let Some(finest) = &mut self.finest else { return Ok(()) };
        finest.refresh(k, a)?;
        finest.round(k, self.is_rounded.then_some(&a.matrix))
    }
}

impl<K: Coarsening> Precondition<K, Assembled<K>> for Multigrid<K> {
    fn apply(&mut self, k: &mut K, a: &Assembled<K>, r: &Vector<K>, z: &mut Vector<K>) -> Result<()> {
        self.finest.as_mut().expect("an update comes first").cycle(k, &a.matrix, r, z)
    }

    fn kind(&self) -> Preconditioner {
        Preconditioner::Amg
    }

    fn update(
        &mut self,
        k: &mut K,
        a: &Assembled<K>,
        was_failing: bool,
        seconds: &mut Phases,
    ) -> Result<bool> {
        self.rule.is_fresh = false;
        let sets_up = was_failing || !self.would_refresh(k);
        if sets_up {
            // The old levels go first, to make room.
            self.finest = None;
            seconds
                .time(Phase::Setup, || k.measured("setup", &mut |k| self.set_up(k, a)))
                .map_err(in_setup)?;
        } else {
            seconds.time(Phase::Refresh, || k.measured("refresh", &mut |k| self.refresh(k, a)))?;
        }
        Ok(sets_up)
    }

    fn would_refresh(&self, k: &K) -> bool {
        self.finest.is_some() && !self.rule.is_due(k.setup_iterations())
    }

    fn is_failing(&self, Pace { iterations, decades, max_iterations, .. }: Pace) -> bool {
        // Past what round-off allows, a slow pace says nothing about the hierarchy.
        decades < 10.0 && self.rule.is_failing(iterations, decades, max_iterations)
    }

    /// On thin shells and the like, no hierarchy helps.
    fn is_hopeless(&mut self, Pace { iterations, decades, decades_left, max_iterations }: Pace) -> bool {
        iterations >= PATIENCE.max(max_iterations / 10)
            && decades < 10.0
            && decades * f64::from(max_iterations)
                < (decades + decades_left.min(10.0)) * f64::from(iterations)
    }

    fn note(&mut self, pace: Pace) {
        self.rule.note(pace.iterations, pace.decades);
    }

    /// The same aggregates give the same levels, whoever holds their rows.
    fn follow_rows(&mut self, k: &mut K, a: &Assembled<K>) -> Result<()> {
        let mut earlier = self.finest.take().map(MultigridLevel::into_groups).unwrap_or_default().into_iter();
        self.finest = Some(MultigridLevel::new(k, a, self.recipe, &mut |k, (a, _), _| {
            earlier.next().map(|groups| Ok((k.carry_over(groups, &a.pattern)?, None))).transpose()
        })?);
        Ok(())
    }

    fn coarse_sizes(&self) -> Vec<[usize; 2]> {
        self.finest.as_ref().map(MultigridLevel::coarse_sizes).unwrap_or_default()
    }
}

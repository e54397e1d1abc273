//! The levels of a hierarchy, and the V-cycle through them.
//!
//! The smoother is a polynomial in weighted Jacobi: Adams, Brezina, Hu and Tuminaro, *J. Comput. Phys.* 188, 2003. Its
//! weights bound the spectrum row by row, like the l1 smoothers of Baker, Falgout, Kolev and Yang, *SIAM J. Sci.
//! Comput.* 33, 2011.

use std::mem::swap;

use hotloop_device::sparse::hierarchy::DENSE_ORDER;

use super::aggregation::{Criteria, Pass};
use super::coarsening::{Coarsening, Groups};
use super::transfer::Transfer;
use crate::Result;
use crate::iterative::kernels::{Purpose, Relaxation, RoundedValues, Vector};
use crate::iterative::near_null_space::NearNullSpace;
use crate::iterative::operator::Assembled;

/// How a level is coarsened and smoothed.
#[derive(Clone, Copy)]
pub struct Recipe {
    criteria: Criteria,
    /// The factors of the smoothing steps before a coarse correction; those after it run in reverse. The
    /// weighted matrix has eigenvalues up to 1.
    steps: &'static [f64],
    pub is_symmetric: bool,
}

/// Chebyshev's two steps for 0.15 to 1.
const CHEBYSHEV: &[f64] = &[1.142, 3.643];

/// Large aggregates keep the first coarse level cheap.
const FINE: Recipe = Recipe {
    criteria: Criteria { threshold: 0.4, gaps: Pass::SPARSE_GAPS },
    steps: &[1.65],
    is_symmetric: true,
};
const COARSE: Recipe =
    Recipe { criteria: Criteria { threshold: 0.25, gaps: Pass::GAPS }, steps: CHEBYSHEV, is_symmetric: true };
/// A first coarse level of so many rows gets one step. A second would cost a tenth of the cycle, and save less.
const LARGE_LEVEL_ROWS: usize = 100_000;
const LARGE: Recipe = Recipe { steps: &[1.9], ..COARSE };
/// Where convection matters the eigenvalues fill a disc, on which only short steps are safe. The prolongator
/// is then left unsmoothed, which keeps the coarse matrices diagonally dominant.
const ASYMMETRIC: Recipe = Recipe { steps: &[1.5, 1.5], is_symmetric: false, ..COARSE };
/// An aggregate of nodes becomes several coarse rows, so it has to be large.
const OF_NODES: Criteria = Criteria { threshold: 0.1, gaps: Pass::SPARSE_GAPS };

impl Recipe {
    pub fn finest(is_symmetric: bool, has_nodes: bool) -> Self {
        match (is_symmetric, has_nodes) {
            (true, false) => FINE,
            (true, true) => COARSE,
            (false, _) => ASYMMETRIC,
        }
    }

    /// For the next level, which has so many rows.
    fn below(self, rows: usize) -> Self {
        match self.is_symmetric {
            true if self.steps == FINE.steps && rows >= LARGE_LEVEL_ROWS => LARGE,
            true => COARSE,
            false => ASYMMETRIC,
        }
    }

    /// Groups the rows of `a`, or its nodes if it has any.
    pub fn choose<K: Coarsening>(
        self,
        k: &mut K,
        (a, weights): (&Assembled<K>, &Vector<K>),
    ) -> Result<Choice<K>> {
        Ok(match &a.near_null_space {
            Some(space) => k
                .aggregate_nodes((a, weights), space, OF_NODES)?
                .map(|(t, space)| (Groups::Nodes(t), Some(space))),
            None => k.aggregate(a, self.criteria)?.map(|aggregates| (Groups::Rows(aggregates), None)),
        })
    }
}

/// A level's groups with the near-null space below them, or none where it is to be the last.
pub type Choice<K> = Option<(Groups<K>, Option<NearNullSpace>)>;
/// Chooses for each level in turn, given its matrix and its smoother's weights.
pub type Aggregator<'a, K> = dyn FnMut(&mut K, (&Assembled<K>, &Vector<K>), Recipe) -> Result<Choice<K>> + 'a;

/// One level and all below it. Its matrix belongs to the level above, or to the solver.
pub enum MultigridLevel<K: Coarsening> {
    Inverse(K::Matrix),
    Smoothed {
        steps: &'static [f64],
        weights: Vector<K>,
        scratch: Vector<K>,
        rounded: RoundedValues<K>,
        coarse: Option<Box<Coarse<K>>>,
    },
}

pub struct Coarse<K: Coarsening> {
    transfer: Transfer<K>,
    rounded_p: RoundedValues<K>,
    rounded_r: RoundedValues<K>,
    a: Assembled<K>,
    /// Those of `a` on all ranks.
    entries: usize,
    b: Vector<K>,
    x: Vector<K>,
    level: MultigridLevel<K>,
}

impl<K: Coarsening> MultigridLevel<K> {
    /// Sets up the levels for the present values of `fine`.
    pub fn new(
        k: &mut K,
        fine: &Assembled<K>,
        recipe: Recipe,
        aggregator: &mut Aggregator<K>,
    ) -> Result<Self> {
        crate::interruption::check()?;
        if fine.order() <= DENSE_ORDER {
            let full = k.full_pattern(&fine.pattern)?;
            let mut inverse = k.matrix(&full, Purpose::Vectors)?;
            return k.invert(&fine.matrix, &mut inverse).map(|()| Self::Inverse(inverse));
        }
        let (mut weights, mut coarse) = (k.zeros(fine.rows())?, None);
        k.weigh(&fine.matrix, &fine.inverse_diagonal, &mut weights)?;
        if let Some((groups, near_null_space)) = aggregator(k, (fine, &weights), recipe)? {
            let (mut transfer, pattern) = Transfer::new(k, &fine.pattern, groups, recipe.is_symmetric)?;
            let mut a = Assembled { near_null_space, ..Assembled::new(k, pattern)? };
            transfer.project(k, (fine, &weights), &mut a)?;
            let level = Self::new(k, &a, recipe.below(a.order()), aggregator)?;
            coarse = Some(Box::new(Coarse {
                transfer,
                rounded_p: None,
                rounded_r: None,
                entries: k.all_entries(&a.pattern)?,
                b: k.zeros(a.rows())?,
                x: k.zeros(a.rows())?,
                a,
                level,
            }));
        }
        Ok(Self::Smoothed {
            steps: recipe.steps,
            weights,
            scratch: k.zeros(fine.rows())?,
            rounded: None,
            coarse,
        })
    }

    /// Those of this level and of each below it.
    pub fn into_groups(mut self) -> Vec<Groups<K>> {
        let mut all = Vec::new();
        while let Self::Smoothed { coarse: Some(coarse), .. } = self {
            all.push(coarse.transfer.groups);
            self = coarse.level;
        }
        all
    }

    /// The rows and the entries of each level below this one.
    pub fn coarse_sizes(&self) -> Vec<[usize; 2]> {
        match self {
            Self::Smoothed { coarse: Some(coarse), .. } => {
                [vec![[coarse.a.order(), coarse.entries]], coarse.level.coarse_sizes()].concat()
            }
            _ => Vec::new(),
        }
    }

    /// Recomputes every value from those of `a`.
    pub fn refresh(&mut self, k: &mut K, a: &Assembled<K>) -> Result<()> {
        match self {
            Self::Inverse(inverse) => k.invert(&a.matrix, inverse),
            Self::Smoothed { weights, coarse, .. } => {
                k.weigh(&a.matrix, &a.inverse_diagonal, weights)?;
                let Some(coarse) = coarse.as_deref_mut() else { return Ok(()) };
                coarse.transfer.project(k, (a, weights), &mut coarse.a)?;
                coarse.level.refresh(k, &coarse.a)
            }
        }
    }

    /// Has later cycles read the present values in 32 bits, or with no matrix, the exact ones again.
    pub fn round(&mut self, k: &mut K, a: Option<&K::Matrix>) -> Result<()> {
        let Self::Smoothed { rounded, coarse, .. } = self else { return Ok(()) };
        let mut round = |matrix: Option<&K::Matrix>, rounded: &mut RoundedValues<K>| match matrix {
            Some(matrix) => k.round(matrix, rounded),
            None => {
                *rounded = None;
                Ok(())
            }
        };
        round(a, rounded)?;
        let Some(coarse) = coarse.as_deref_mut() else { return Ok(()) };
        round(a.and(Some(&coarse.transfer.p)), &mut coarse.rounded_p)?;
        round(a.and(Some(&coarse.transfer.r)), &mut coarse.rounded_r)?;
        coarse.level.round(k, a.and(Some(&coarse.a.matrix)))
    }

    /// One V-cycle for `A x = b`, from zero.
    pub fn cycle(&mut self, k: &mut K, a: &K::Matrix, b: &Vector<K>, x: &mut Vector<K>) -> Result<()> {
        let (steps, weights, scratch, rounded, coarse) = match self {
            Self::Inverse(inverse) => return k.relax(Relaxation::product(inverse, b), x),
            Self::Smoothed { steps, weights, scratch, rounded, coarse } => {
                (*steps, Some(&*weights), scratch, &*rounded, coarse)
            }
        };
        let smooth = |k: &mut K, factor, now: &Vector<K>, next: &mut Vector<K>| {
            let residual = Relaxation::residual(a, now, b).with(rounded);
            k.relax(Relaxation { weights, base: Some(now), factor, ..residual }, next)
        };
        // Each step writes the other vector, and the last must write `x`.
        let (mut now, mut next) = if coarse.is_some() { (x, scratch) } else { (scratch, x) };
        k.relax(Relaxation::scaled(steps[0], weights, b), now)?;
        for &factor in &steps[1..] {
            smooth(k, factor, now, next)?;
            swap(&mut now, &mut next);
        }
        if let Some(coarse) = coarse.as_deref_mut() {
            k.relax(Relaxation::residual(a, now, b).with(rounded), next)?;
            k.relax(Relaxation::product(&coarse.transfer.r, next).with(&coarse.rounded_r), &mut coarse.b)?;
            coarse.level.cycle(k, &coarse.a.matrix, &coarse.b, &mut coarse.x)?;
            let correction = Relaxation::product(&coarse.transfer.p, &coarse.x).with(&coarse.rounded_p);
            k.relax(Relaxation { base: Some(now), ..correction }, next)?;
            swap(&mut now, &mut next);
        }
        for &factor in steps.iter().rev() {
            smooth(k, factor, now, next)?;
            swap(&mut now, &mut next);
        }
        Ok(())
    }
}

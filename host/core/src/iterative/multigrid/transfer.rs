//! The way from a level to the next: the prolongator `P`, the restriction `R = P^T`, and the Galerkin product `R A P`.

use super::aggregation::Smoothing;
use super::coarsening::{Coarsening, Groups, Slots};
use crate::Result;
use crate::iterative::kernels::{Purpose, Vector};
use crate::iterative::operator::Assembled;

/// The size of the Jacobi step that smooths a prolongator, over a bound of the spectrum. The bound is looser for nodes.
const DAMPING: f64 = 1.5;
const DAMPING_OF_NODES: f64 = 1.8;

/// Smoothing is cut back where `A P` would have this many times the entries of `A`, or `R A P` this many. That happens on
/// stretched cells, where aggregates that have grown large border on thousands of small ones.
const MOST_GROWTH: usize = 5;
const MOST_COARSE_GROWTH: f64 = 1.5;

/// How the values of `P` follow those of `A`.
pub enum Prolongation<K: Coarsening> {
    ByRows {
        slots: Slots<K>,
        damping: f64,
    },
    /// `P = S T`, where `S` is a Jacobi step and `T` the tentative prolongator.
    ByNodes {
        s: K::Matrix,
        t: K::Matrix,
        plan: K::ProductPlan,
        damping: f64,
    },
    Constant,
}

impl<K: Coarsening> Prolongation<K> {
    /// With the pattern of `P`, and its matrix.
    fn new(
        k: &mut K,
        a: &K::Pattern,
        groups: &Groups<K>,
        smoothing: Smoothing,
    ) -> Result<(Self, K::Pattern, K::Matrix)> {
        let (this, pattern) = match groups {
            Groups::Rows(aggregates) => {
                let (pattern, slots) = k.prolongator(a, aggregates, smoothing)?;
                (
                    Self::ByRows { slots, damping: if smoothing == Smoothing::None { 0.0 } else { DAMPING } },
                    pattern,
                )
            }
            Groups::Nodes(tentative) if smoothing == Smoothing::None => {
                return k
                    .tentative_matrix(tentative, Purpose::Vectors)
                    .map(|(pattern, t)| (Self::Constant, pattern, t));
            }
            Groups::Nodes(tentative) => {
                let (of_t, t) = k.tentative_matrix(tentative, Purpose::Matrices)?;
                let (pattern, plan) = k.symbolic_product([a, &of_t], None)?;
                (
                    Self::ByNodes { s: k.matrix(a, Purpose::Matrices)?, t, plan, damping: DAMPING_OF_NODES },
                    pattern,
                )
            }
        };
        k.matrix(&pattern, Purpose::Vectors).map(|p| (this, pattern, p))
    }
}

pub struct Transfer<K: Coarsening> {
    pub groups: Groups<K>,
    pub prolongation: Prolongation<K>,
    pub p: K::Matrix,
    pub r: K::Matrix,
    ap: K::Matrix,
    plan_of_r: K::TransposePlan,
    plan_of_ap: K::ProductPlan,
    plan_of_rap: K::ProductPlan,
}

impl<K: Coarsening> Transfer<K> {
    /// The transfer with no values yet, and the pattern of `R A P`.
    pub fn new(
        k: &mut K,
        a: &K::Pattern,
        groups: Groups<K>,
        is_smoothed: bool,
    ) -> Result<(Self, K::Pattern)> {
        let (entries, has_nodes) = (k.all_entries(a)?, matches!(groups, Groups::Nodes(_)));
        let mut smoothing = if is_smoothed { Smoothing::Strong } else { Smoothing::None };
        loop {
            let may_be_mutual = smoothing == Smoothing::Strong && !has_nodes;
            let (prolongation, of_p, p) = Prolongation::new(k, a, &groups, smoothing)?;
            // `R` reads only those rows of `A P` that `P` has.
            let (ap, plan_of_ap) = k.symbolic_product([a, &of_p], Some(&of_p))?;
            if smoothing == Smoothing::None || k.all_entries(&ap)? <= MOST_GROWTH * entries {
                let (r, plan_of_r) = k.symbolic_transpose(&of_p)?;
                let (rap, plan_of_rap) = k.symbolic_product([&r, &ap], None)?;
                if !may_be_mutual || k.all_entries(&rap)? as f64 <= MOST_COARSE_GROWTH * entries as f64 {
                    let (r, ap) = (k.matrix(&r, Purpose::Vectors)?, k.matrix(&ap, Purpose::Matrices)?);
                    return Ok((
                        Self { groups, prolongation, p, r, ap, plan_of_r, plan_of_ap, plan_of_rap },
                        rap,
                    ));
                }
            }
            smoothing = if may_be_mutual { Smoothing::Mutual } else { Smoothing::None };
        }
    }

    /// Recomputes `P` and `R` from `fine` and its smoother's `weights`, then `coarse = R A P` and its inverse diagonal.
    pub fn project(
        &mut self,
        k: &mut K,
        (fine, weights): (&Assembled<K>, &Vector<K>),
        coarse: &mut Assembled<K>,
    ) -> Result<()> {
        match &mut self.prolongation {
            Prolongation::ByRows { slots, damping } => {
                k.interpolate(&fine.matrix, &fine.inverse_diagonal, (slots, *damping), &mut self.p)?
            }
            Prolongation::ByNodes { s, t, plan, damping } => {
                k.jacobi_matrix(&fine.matrix, weights, *damping, s)?;
                k.numeric_product(plan, [s, t], &mut self.p)?
            }
            Prolongation::Constant => {}
        }
        k.numeric_transpose(&mut self.plan_of_r, &self.p, &mut self.r)?;
        k.numeric_product(&mut self.plan_of_ap, [&fine.matrix, &self.p], &mut self.ap)?;
        k.numeric_product(&mut self.plan_of_rap, [&self.r, &self.ap], &mut coarse.matrix)?;
        coarse.invert_diagonal(k)
    }
}

//! The steps of a setup in which rows meet other rows.

use super::aggregation::{Criteria, Smoothing};
use crate::Result;
use crate::iterative::kernels::{Interpolation, Kernels, Purpose, Vector};
use crate::iterative::near_null_space::NearNullSpace;
use crate::iterative::operator::Assembled;

/// A backend that can set up multigrid. A symbolic step gives a pattern, and a plan by which the numeric step of the
/// same name fills in its values as often as needed.
pub trait Coarsening: Kernels {
    type Aggregates: Send;
    /// A tentative prolongator, in host memory.
    type Tentative: Send;
    type TransposePlan: Send;
    type ProductPlan: Send;

    /// Whether it can go on after a step has failed. Ranks cannot, since the others do not know.
    const SURVIVES_FAILURE: bool = true;

    /// About how many iterations take as long as a setup. It is the same on all ranks.
    fn setup_iterations(&self) -> f64;
    /// The entries on all ranks.
    fn all_entries(&self, pattern: &Self::Pattern) -> Result<usize>;
    fn is_symmetric(&mut self, a: &Assembled<Self>, tolerance: f64) -> Result<bool>;

    /// `None` if no coupling is strong.
    fn aggregate(&mut self, a: &Assembled<Self>, criteria: Criteria) -> Result<Option<Self::Aggregates>>;
    /// The same by nodes, with the near-null space of the coarse matrix. The weights are the smoother's.
    fn aggregate_nodes(
        &mut self,
        a_and_weights: (&Assembled<Self>, &Vector<Self>),
        space: &NearNullSpace,
        criteria: Criteria,
    ) -> Result<Option<(Self::Tentative, NearNullSpace)>>;

    /// The same groups, for a matrix whose rows may have moved between ranks.
    fn carry_over(&mut self, groups: Groups<Self>, _a: &Self::Pattern) -> Result<Groups<Self>> {
        Ok(groups)
    }

    fn prolongator(
        &mut self,
        a: &Self::Pattern,
        aggregates: &Self::Aggregates,
        smoothing: Smoothing,
    ) -> Result<(Self::Pattern, Slots<Self>)>;
    fn tentative_matrix(
        &mut self,
        t: &Self::Tentative,
        purpose: Purpose,
    ) -> Result<(Self::Pattern, Self::Matrix)>;
    /// Every position of a square matrix.
    fn full_pattern(&mut self, a: &Self::Pattern) -> Result<Self::Pattern>;

    fn symbolic_transpose(&mut self, p: &Self::Pattern) -> Result<(Self::Pattern, Self::TransposePlan)>;
    fn numeric_transpose(
        &mut self,
        plan: &mut Self::TransposePlan,
        p: &Self::Matrix,
        r: &mut Self::Matrix,
    ) -> Result<()>;

    /// The rows that are empty in `wanted` are left empty.
    fn symbolic_product(
        &mut self,
        factors: [&Self::Pattern; 2],
        wanted: Option<&Self::Pattern>,
    ) -> Result<(Self::Pattern, Self::ProductPlan)>;
    fn numeric_product(
        &mut self,
        plan: &mut Self::ProductPlan,
        factors: [&Self::Matrix; 2],
        product: &mut Self::Matrix,
    ) -> Result<()>;
}

pub type Slots<K> = Interpolation<<K as Kernels>::Array<u8>>;

/// What a setup has chosen for one level. All else follows from it.
pub enum Groups<K: Coarsening> {
    Rows(K::Aggregates),
    Nodes(K::Tentative),
}

//! A setup on the host's threads.

use std::sync::Arc;

use super::aggregation::{Aggregates, Criteria, Smoothing};
use super::coarsening::{Coarsening, Slots};
use super::tentative;
use crate::Result;
use crate::iterative::cpu::CpuKernels;
use crate::iterative::kernels::{Local, Purpose, Sparse};
use crate::iterative::near_null_space::NearNullSpace;
use crate::iterative::operator::Assembled;
use crate::iterative::pattern::Pattern;
use crate::matrix::Csr;

impl Coarsening for CpuKernels {
    type Aggregates = Aggregates;
    type Tentative = Csr;
    /// Where each entry of the transpose lies in the original.
    type TransposePlan = Vec<u32>;
    type ProductPlan = ();

    fn setup_iterations(&self) -> f64 {
        Self::HOST_SETUP_ITERATIONS
    }

    fn all_entries(&self, pattern: &Arc<Pattern>) -> Result<usize> {
        Ok(pattern.nnz())
    }

    fn is_symmetric(&mut self, a: &Assembled<Self>, tolerance: f64) -> Result<bool> {
        Ok(self.fetch_matrix(&a.matrix)?.is_symmetric(tolerance))
    }

    fn aggregate(&mut self, a: &Assembled<Self>, criteria: Criteria) -> Result<Option<Aggregates>> {
        Ok(Some(Aggregates::new(&a.pattern, &a.matrix.values, &[], criteria)?)
            .filter(|found| found.count > 0))
    }

    fn aggregate_nodes(
        &mut self,
        (a, weights): (&Assembled<Self>, &Vec<f64>),
        space: &NearNullSpace,
        criteria: Criteria,
    ) -> Result<Option<(Csr, NearNullSpace)>> {
        let Aggregates { of_column, count, .. } = Aggregates::of_nodes(
            &a.pattern,
            [&a.matrix.values, &a.inverse_diagonal],
            &space.nodes,
            criteria,
        )?;
        let (t, vectors) = tentative::factor(space, [&a.inverse_diagonal, weights], (&of_column, count))?;
        Ok((count > 0).then(|| (t, tentative::coarse_space(vectors))))
    }

    fn prolongator(
        &mut self,
        a: &Arc<Pattern>,
        aggregates: &Aggregates,
        smoothing: Smoothing,
    ) -> Result<(Arc<Pattern>, Slots<Self>)> {
        aggregates.prolongator(a, smoothing).map(|(pattern, slots)| (Arc::new(pattern), slots))
    }

    fn tentative_matrix(&mut self, t: &Csr, purpose: Purpose) -> Result<(Arc<Pattern>, Sparse<Self>)> {
        self.place_matrix(t, purpose)
    }

    fn full_pattern(&mut self, a: &Arc<Pattern>) -> Result<Arc<Pattern>> {
        Pattern::full(a.rows(), a.cols).map(Arc::new)
    }

    fn symbolic_transpose(&mut self, p: &Arc<Pattern>) -> Result<(Arc<Pattern>, Vec<u32>)> {
        let (r, sources) = p.transpose();
        Ok((Arc::new(r), sources))
    }

    fn numeric_transpose(
        &mut self,
        sources: &mut Vec<u32>,
        p: &Sparse<Self>,
        r: &mut Sparse<Self>,
    ) -> Result<()> {
        self.gather(sources, &p.values, (p.values.len(), 0), &mut r.values)
    }

    fn symbolic_product(
        &mut self,
        [a, b]: [&Arc<Pattern>; 2],
        wanted: Option<&Arc<Pattern>>,
    ) -> Result<(Arc<Pattern>, ())> {
        Ok((Arc::new(a.times(b, wanted.map(Arc::as_ref))?), ()))
    }

    fn numeric_product(
        &mut self,
        (): &mut (),
        [a, b]: [&Sparse<Self>; 2],
        c: &mut Sparse<Self>,
    ) -> Result<()> {
        self.multiply_matrices(a, b, c)
    }
}

//! What each of multigrid's kernels makes of a matrix, brought to the host to be checked.

use hotloop_device::sparse::hierarchy::{DENSE_ORDER, LUMPED};

use super::aggregation::Smoothing;
use super::coarsening::{Coarsening, Groups};
use super::level::Recipe;
use super::transfer::{Prolongation, Transfer};
use crate::gpu::Stream;
use crate::iterative::cpu::CpuKernels;
use crate::iterative::gpu::GpuKernels;
use crate::iterative::kernels::{Local, Purpose};
use crate::iterative::near_null_space::NearNullSpace;
use crate::iterative::operator::Assembled;
use crate::matrix::Csr;
use crate::{Backend, Error, Result};

/// One coarsening of a matrix `A`.
pub struct GalerkinStep {
    /// The prolongator before it is smoothed.
    pub tentative: Csr,
    /// Without nodes: for each entry of `A`, whether it takes part in smoothing that.
    pub is_smoothing: Option<Vec<bool>>,
    pub damping: f64,
    /// The smoother's.
    pub weights: Vec<f64>,
    pub p: Csr,
    /// `P^T A P`.
    pub coarse: Csr,
    /// Its inverse, if it is small enough to be the last level.
    pub inverse: Option<Csr>,
}

/// With `by_nodes`, it looks for them in the pattern.
pub fn galerkin_step(backend: &Backend, a: &Csr, by_nodes: bool) -> Result<GalerkinStep> {
    let space = if by_nodes { NearNullSpace::of_pattern(a)? } else { None };
    match backend {
        Backend::Cpu => step(&mut CpuKernels::default(), a, space),
        Backend::Gpu(gpu) => step(&mut GpuKernels::new(Stream::of(gpu))?, a, space),
    }
}

fn step<K: Local + Coarsening>(
    k: &mut K,
    a: &Csr,
    near_null_space: Option<NearNullSpace>,
) -> Result<GalerkinStep> {
    let (pattern, matrix) = k.place_matrix(a, Purpose::Vectors)?;
    let mut fine = Assembled { pattern, matrix, inverse_diagonal: k.zeros(a.rows())?, near_null_space };
    fine.invert_diagonal(k)?;
    let (mut weights, is_symmetric) = (k.zeros(a.rows())?, k.is_symmetric(&fine, 0.0)?);
    k.weigh(&fine.matrix, &fine.inverse_diagonal, &mut weights)?;

    let choice = Recipe::finest(is_symmetric, fine.near_null_space.is_some()).choose(k, (&fine, &weights))?;
    let (groups, _) = choice.ok_or_else(|| Error::Input("the matrix has no strong coupling".into()))?;
    let tentative = match &groups {
        Groups::Nodes(t) => k.tentative_matrix(t, Purpose::Matrices)?.1,
        Groups::Rows(aggregates) => {
            let (pattern, _) = k.prolongator(&fine.pattern, aggregates, Smoothing::None)?;
            let mut t = k.matrix(&pattern, Purpose::Matrices)?;
            k.fill(&mut t.values, 1.0).map(|()| t)?
        }
    };
    let (mut transfer, pattern) = Transfer::new(k, &fine.pattern, groups, is_symmetric)?;
    let mut coarse = Assembled::new(k, pattern)?;
    transfer.project(k, (&fine, &weights), &mut coarse)?;

    let mut inverse = None;
    if coarse.rows() <= DENSE_ORDER {
        let full = k.full_pattern(&coarse.pattern)?;
        let mut matrix = k.matrix(&full, Purpose::Vectors)?;
        k.invert(&coarse.matrix, &mut matrix)?;
        inverse = Some(k.fetch_matrix(&matrix)?);
    }
    let (is_smoothing, damping) = match &transfer.prolongation {
        Prolongation::ByRows { slots, damping } => {
            (Some(k.fetch(&slots.slots)?.into_iter().map(|slot| slot != LUMPED).collect()), *damping)
        }
        Prolongation::ByNodes { damping, .. } => (None, *damping),
        Prolongation::Constant => (None, 0.0),
    };
    Ok(GalerkinStep {
        tentative: k.fetch_matrix(&tentative)?,
        is_smoothing,
        damping,
        weights: k.fetch(&weights)?,
        p: k.fetch_matrix(&transfer.p)?,
        coarse: k.fetch_matrix(&coarse.matrix)?,
        inverse,
    })
}

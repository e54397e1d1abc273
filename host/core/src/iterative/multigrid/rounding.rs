//! Decides whether a cycle may read its matrices in 32 bits.
//!
//! The levels are still computed from exact values, and the cycle stays symmetric and definite. But rounding adds noise in
//! proportion to a correction's size, which outweighs the correction's energy where the condition number is very large.

use super::coarsening::Coarsening;
use super::level::MultigridLevel;
use crate::Result;
use crate::iterative::kernels::{Recurrence, Register, Relaxation, Scalars, Vector};
use crate::iterative::operator::Assembled;

/// The noise may have this share of a correction's energy. At 4e-5 it has cost a third more iterations.
const MOST_NOISE: f64 = 1e-6;

/// Rounds the hierarchy of `a` if that gains time and costs no iterations, and tells whether it did.
pub fn try_rounding<K: Coarsening>(
    k: &mut K,
    a: &Assembled<K>,
    finest: &mut MultigridLevel<K>,
) -> Result<bool> {
    // Without room for the trial or the copies, the exact values serve.
    let is_rounded = k.gains_by_rounding(&a.matrix) && is_harmless(k, a, finest).unwrap_or(false);
    if is_rounded { Ok(true) } else { finest.round(k, None).map(|()| false) }
}

/// Compares a cycle before and after rounding, on a right-hand side of ones, which stirs the smoothest errors.
fn is_harmless<K: Coarsening>(k: &mut K, a: &Assembled<K>, finest: &mut MultigridLevel<K>) -> Result<bool> {
    let (mut ones, mut exact, mut noisy) = (k.zeros(a.rows())?, k.zeros(a.rows())?, k.zeros(a.rows())?);
    k.fill(&mut ones, 1.0)?;
    finest.cycle(k, &a.matrix, &ones, &mut exact)?;
    finest.round(k, Some(&a.matrix))?;
    finest.cycle(k, &a.matrix, &ones, &mut noisy)?;
    let (energy, mut noise) = (dot(k, &ones, &exact)?, ones);
    k.relax(Relaxation { base: Some(&noisy), ..Relaxation::scaled(-1.0, None, &exact) }, &mut noise)?;
    // Noise is rough, so the diagonal stands for the inverse in its energy. That holds for an asymmetric matrix too.
    let (mut residual, mut scaled) = (exact, noisy);
    k.relax(Relaxation::product(&a.matrix, &noise), &mut residual)?;
    k.relax(Relaxation::scaled(1.0, Some(&a.inverse_diagonal), &residual), &mut scaled)?;
    let noise = dot(k, &residual, &scaled)?;
    Ok(energy.is_finite() && noise.abs() <= MOST_NOISE * energy.abs())
}

fn dot<K: Coarsening>(k: &mut K, u: &Vector<K>, v: &Vector<K>) -> Result<f64> {
    let mut scalars = Scalars::default();
    scalars[Register::SCALE] = 1.0;
    k.set_scalars(scalars)?;
    k.dot(u, v, Recurrence::EMPTY)?;
    Ok(k.scalars()?[Register::DOT])
}

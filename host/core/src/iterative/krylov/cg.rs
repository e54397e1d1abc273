//! Preconditioned conjugate gradients: Hestenes and Stiefel, *J. Res. NBS* 49, 1952, in the form of Barrett et al.,
//! *Templates for the Solution of Linear Systems*, 1994.
//!
//! With Jacobi an iteration is three launches: one pass over the matrix, and 12 over vectors.

use super::{KrylovMethod, LinearSystem};
use crate::Result;
use crate::iterative::kernels::{
    DirectionUpdate, Kernels, Recurrence, Register, ResidualUpdate, Scalars, Vector,
};
use crate::iterative::operator::Operator;

const ALPHA: Register = Register::own(0);
const BETA: Register = Register::own(1);
const RHO: Register = Register::own(2);

const R_DOT_Z: Register = Register::DOT;
const P_DOT_Q: Register = Register::DOT;

/// `beta = (r, z) / rho`, and `rho = (r, z)`.
const NEW_BETA: Recurrence = Recurrence::EMPTY
    .require_definite(R_DOT_Z)
    .divide(BETA, R_DOT_Z, RHO)
    .copy(RHO, R_DOT_Z)
    .require_nonzero(RHO);

/// `alpha = rho / (p, q)`. If that fails it is 0, and `x` takes no step.
const NEW_ALPHA: Recurrence =
    Recurrence::EMPTY.copy(ALPHA, Register::ZERO).require_definite(P_DOT_Q).divide(ALPHA, RHO, P_DOT_Q);

const STOPPING_TEST: Recurrence = Recurrence::EMPTY.end_iteration();

pub struct Cg<K: Kernels> {
    p: Vector<K>,
    q: Vector<K>,
    z: Vector<K>,
}

impl<K: Kernels> Cg<K> {
    pub fn new(k: &K, n: usize) -> Result<Self> {
        Ok(Self { p: k.zeros(n)?, q: k.zeros(n)?, z: k.zeros(n)? })
    }
}

impl<K: Kernels, A: Operator<K>> KrylovMethod<K, A> for Cg<K> {
    fn start(
        &mut self,
        k: &mut K,
        LinearSystem { a, m, r, .. }: &mut LinearSystem<K, A>,
        mut scalars: Scalars,
        _: u32,
    ) -> Result<()> {
        // So the first beta is 0.
        scalars[RHO] = f64::INFINITY;
        k.set_scalars(scalars)?;
        k.fill(&mut self.p, 0.0)?;
        if m.is_diagonal() {
            m.apply(k, a, r, &mut self.z)?;
            k.dot(r, &self.z, NEW_BETA)?;
        }
        Ok(())
    }

    fn iterate(&mut self, k: &mut K, LinearSystem { a, m, x, r }: &mut LinearSystem<K, A>) -> Result<()> {
        let (Self { p, q, z }, inverse_diagonal) = (self, a.inverse_diagonal());

        // z = M^-1 r. A diagonal is applied where z is used, and its beta came with the last residual.
        let (weights, z, after_residual) = if m.is_diagonal() {
            (Some(inverse_diagonal), &**r, STOPPING_TEST.then(NEW_BETA))
        } else {
            m.apply(k, a, r, z)?;
            k.dot(r, z, NEW_BETA)?;
            (None, &*z, STOPPING_TEST)
        };

        // p = z + beta p. The last iteration's x += alpha p goes first, since this pass reads p anyway.
        let x_and_alpha = Some((&mut **x, ALPHA));
        k.update_direction(DirectionUpdate { x_and_alpha, p, weights, z, beta: BETA, omega_and_v: None })?;

        // q = A p
        a.apply(k, p, q, p, NEW_ALPHA)?;

        // r -= alpha q
        let step =
            ResidualUpdate { r: &mut **r, step: ALPHA, v: q, x_and_d: None, inverse_diagonal, other: None };
        k.update_residual(step, after_residual)
    }

    /// The last x += alpha p.
    fn finish(&mut self, k: &mut K, LinearSystem { x, r, .. }: &mut LinearSystem<K, A>) -> Result<()> {
        let (x_and_alpha, p) = (Some((&mut **x, ALPHA)), &mut self.p);
        k.update_direction(DirectionUpdate {
            x_and_alpha,
            p,
            weights: None,
            z: r,
            beta: Register::ZERO,
            omega_and_v: None,
        })
    }

    fn pending_step(&self, scalars: &Scalars) -> Option<(f64, &Vector<K>)> {
        Some((scalars[ALPHA], &self.p))
    }

    fn vectors(&mut self) -> Vec<&mut Vector<K>> {
        vec![&mut self.p, &mut self.q, &mut self.z]
    }
}

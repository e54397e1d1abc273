//! Krylov methods, a file each.
//!
//! A method's scalars are [`Register`](super::kernels::Register)s on the backend. Its formulas for them are
//! [`Recurrence`](super::kernels::Recurrence)s, each handed to the vector step whose sums it needs. Every inner
//! product carries the solve's scale `s`, which cancels in their quotients.

mod bicgstab;
mod cg;

use super::controls::Method;
use super::kernels::{Kernels, Scalars, Vector};
use super::operator::Operator;
use super::preconditioner::Precondition;
use crate::Result;

/// What a method works on.
pub struct LinearSystem<'a, K: Kernels, A> {
    pub a: &'a A,
    pub m: &'a mut dyn Precondition<K, A>,
    pub x: &'a mut Vector<K>,
    /// `b - A x`.
    pub r: &'a mut Vector<K>,
}

pub trait KrylovMethod<K: Kernels, A>: Send {
    /// Starts afresh from `x` and `r`, and gives the backend these scalars. `failures` counts the starts in a row that
    /// have broken down with nothing gained.
    fn start(
        &mut self,
        k: &mut K,
        system: &mut LinearSystem<K, A>,
        scalars: Scalars,
        failures: u32,
    ) -> Result<()>;

    /// One iteration. It may be recorded and replayed, so it must not wait for the backend.
    fn iterate(&mut self, k: &mut K, system: &mut LinearSystem<K, A>) -> Result<()>;

    /// Brings `x` up to date, once the iterations have ended.
    fn finish(&mut self, _k: &mut K, _problem: &mut LinearSystem<K, A>) -> Result<()> {
        Ok(())
    }

    /// The multiple of a vector that `x` lacks between iterations, given the scalars.
    fn pending_step(&self, _scalars: &Scalars) -> Option<(f64, &Vector<K>)> {
        None
    }

    /// The method's own vectors, at least two. Between runs they hold nothing that it needs.
    fn vectors(&mut self) -> Vec<&mut Vector<K>>;
}

/// The method, with vectors of `n` elements.
pub fn new<K: Kernels, A: Operator<K>>(
    method: Method,
    k: &K,
    n: usize,
) -> Result<Box<dyn KrylovMethod<K, A>>> {
    Ok(match method {
        Method::Pcg => Box::new(cg::Cg::new(k, n)?),
        Method::BiCgStab => Box::new(bicgstab::BiCgStab::new(k, n)?),
    })
}

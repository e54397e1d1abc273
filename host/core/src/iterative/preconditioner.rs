//! What a preconditioner does, and the simplest one.

use super::controls::Preconditioner;
use super::kernels::{Kernels, Relaxation, Vector};
use super::operator::Operator;
use crate::Result;
use crate::report::Phases;

/// How far a run of iterations has come.
#[derive(Clone, Copy)]
pub struct Pace {
    pub iterations: u32,
    /// The powers of ten by which the residual has fallen.
    pub decades: f64,
    /// Those by which it has yet to fall.
    pub decades_left: f64,
    pub max_iterations: u32,
}

/// A preconditioner `M` for operators of the type `A`. One that keeps nothing needs only the first two methods.
pub trait Precondition<K: Kernels, A>: Send {
    /// `z = M^-1 r`. It may be recorded and replayed, so it must not wait for the backend or allocate.
    fn apply(&mut self, k: &mut K, a: &A, r: &Vector<K>, z: &mut Vector<K>) -> Result<()>;

    /// What `M` is now, which is never [`Preconditioner::Auto`].
    fn kind(&self) -> Preconditioner;

    /// Whether `M` is the diagonal of `A`. A method can then fold it into its vector steps.
    fn is_diagonal(&self) -> bool {
        self.kind() == Preconditioner::Jacobi
    }

    /// Fits `M` to new values of `a`, or to the same after [`Precondition::is_failing`]. Says whether it was set up
    /// anew, in other arrays.
    fn update(&mut self, _k: &mut K, _a: &A, _was_failing: bool, _seconds: &mut Phases) -> Result<bool> {
        Ok(false)
    }

    /// Whether the next update is a refresh that takes a while, and no setup.
    fn would_refresh(&self, _k: &K) -> bool {
        false
    }

    /// Whether a run goes so badly that it should stop for an update.
    fn is_failing(&self, _pace: Pace) -> bool {
        false
    }

    /// Whether it goes so badly that no update would help.
    fn is_hopeless(&mut self, _pace: Pace) -> bool {
        false
    }

    /// Whether it may yet be exchanged for another.
    fn is_on_trial(&self) -> bool {
        false
    }

    /// After a failed run on trial, makes way for the next choice, which then needs an update.
    fn give_way(&mut self) {}

    /// Learns of a run that has ended.
    fn note(&mut self, _pace: Pace) {}

    /// The rows of `a` have moved between ranks. `M` must stay the same map, since the method goes on.
    fn follow_rows(&mut self, _k: &mut K, _a: &A) -> Result<()> {
        Ok(())
    }

    /// The rows and the entries of each coarser matrix that it holds.
    fn coarse_sizes(&self) -> Vec<[usize; 2]> {
        Vec::new()
    }
}

/// `M = D`, the diagonal. Saad, *Iterative Methods for Sparse Linear Systems*, 2003.
pub struct Jacobi;

impl<K: Kernels, A: Operator<K>> Precondition<K, A> for Jacobi {
    fn apply(&mut self, k: &mut K, a: &A, r: &Vector<K>, z: &mut Vector<K>) -> Result<()> {
        k.relax(Relaxation::scaled(1.0, Some(a.inverse_diagonal()), r), z)
    }

    fn kind(&self) -> Preconditioner {
        Preconditioner::Jacobi
    }
}

//! The multifrontal factorisation and solve, on a batch of independent fronts at a time.
//!
//! Duff and Reid (1983), "The multifrontal solution of indefinite sparse symmetric linear equations", ACM Trans. Math.
//! Softw. 9.
//!
//! A front's rows and columns are *slots*: first the pivots, an even number, then the variables that it
//! passes to its parent. It is stored as a `lower` panel (all slots x pivots), an `upper` panel of the same
//! shape that holds `U` transposed, and a square `update` matrix. Symmetric kinds keep only lower halves;
//! for Cholesky the two panels are one, and for LDLt `upper` is scratch that holds `L D`.
//!
//! Pivots are taken in windows of [`WINDOW`] slots and never leave their window, so no rows are exchanged.
//! A window `S` yields `T` and `V` with `T S V = I` (for LDLt, `T S T^T = D`). Its place in `lower` then
//! holds `T`, and in `upper` `V^T`, and its columns below are in the order that the pivots were taken.
//!
//! The reference for all of these is the CPU backend, and both are judged by recomputed backward errors.

mod assemble;
mod eliminate;
mod front;
mod permute;
mod substitute;
mod window;

pub use assemble::{AddEntries, Assemble};
pub use eliminate::{ClearFailed, PanelSolve, PivotLimits, SchurUpdate, UpdateRange};
pub use front::{BatchLayout, FrontLayout, Kind, NO_VARIABLE, Panels, Side};
pub use permute::{Permutation, PermuteIn, PermuteOut};
pub use substitute::{Backward, Forward, SolveArrays};
pub use window::{FactorWindow, Pivot, WindowPivots};

/// The slots among which one block chooses pivots.
pub const WINDOW: usize = 64;

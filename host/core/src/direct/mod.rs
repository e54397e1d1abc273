//! The multifrontal sparse direct solver: Cholesky, LDLt and LU.
//!
//! For the method and its terms, see Liu (1992), "The multifrontal method for sparse matrix solution: theory and
//! practice", SIAM Review 34.

pub mod analysis;
mod attempt;
mod cpu;
mod delay;
mod determinant;
mod distributed;
mod entries;
mod factoriser;
mod front;
mod gpu;
mod needs;
mod permute;
mod problem;
mod properties;
mod rank;
mod refactor;
mod schur;
mod solve;
mod solver;
mod summary;

pub use determinant::LogDeterminant;
pub use distributed::{Offer, RankNeeds, Workers};
pub use hotloop_device::direct::Kind;
pub use needs::{Needs, Precision};
pub use schur::{Complement, Schur};
pub use solve::Transpose;
pub use solver::{OnSingular, Options, Solver};
pub use summary::{Inertia, Level, Summary};

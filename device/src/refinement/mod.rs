//! The vector work of iterative refinement, in the user's numbering and units.
//!
//! The CPU backend shares the arithmetic of one element or row. The reference, in the host's `check`, shares none.

mod kernels;
mod maxima;
mod rounding;
mod row;
mod rows;

pub use kernels::{CompensatedResidual, Perturb, Propose};
pub use maxima::MAXIMA;
pub use rounding::{SAMPLES, bits_used, double_bound, draw, rounding_errors};
pub use row::{BACKWARD_ERROR_LIMIT, RowResidual, SolutionNorms, trial_element, trial_sizes};
pub use rows::CsrRows;

const THREADS: usize = 256;

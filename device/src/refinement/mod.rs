//! The vector work of iterative refinement and of the verdict on a factorisation, in the user's numbering and units.
//!
//! The CPU backend shares the arithmetic of one element or row. The reference, in the host's `check`, shares none.

mod columns;
mod kernels;
mod maxima;
mod probe;
mod rounding;
mod row;
mod rows;
mod survey;

pub use columns::{Columns, CopyColumns, Interleave, Interleaving, Separate};
pub use kernels::{CompensatedResidual, MixColumns, Perturb, Propose};
pub use maxima::MAXIMA;
pub use probe::{ProbeLoads, ProbePeaks, TakeSigns, UnitLoad, blurred, random_element, sign};
pub use rounding::{SAMPLES, bits_used, double_bound, draw, rounding_errors};
pub use row::{BACKWARD_ERROR_LIMIT, RowResidual, SolutionNorms, trial_element, trial_sizes};
pub use rows::CsrRows;
pub use survey::{OrderScales, Rescale, RowSurvey, SampleValues, Survey, Symmetry, rescaling};

const THREADS: usize = 256;

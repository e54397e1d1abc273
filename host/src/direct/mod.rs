//! The sparse direct solver.

pub mod analysis;

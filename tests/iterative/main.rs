//! Matrix files, sparse products and the iterative solvers.

mod files;

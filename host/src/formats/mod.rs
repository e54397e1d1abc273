//! The files that users bring and take away.

pub mod file;

//! Compiles `device` to PTX.

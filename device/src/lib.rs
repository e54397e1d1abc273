//! hotloop's kernels.
//!
//! This crate is compiled twice: to PTX, one module for each folder that declares a kernel, and for the
//! host, which shares its argument structs, its constants and its scalar arithmetic.
#![no_std]
#![allow(clippy::needless_range_loop, reason = "counted loops unroll where iterator adaptors may not")]
#![cfg_attr(
    target_arch = "nvptx64",
    allow(internal_features, improper_ctypes, dead_code, unused_features),
    feature(abi_ptx, abi_unadjusted, asm_experimental_arch, link_llvm_intrinsics, stdarch_nvptx)
)]

#[cfg(not(target_arch = "nvptx64"))]
extern crate std;

#[macro_use]
mod kernel;

pub mod block;
#[cfg(feature = "emulator")]
pub mod emulator;
pub mod flagged;
pub mod grid;
pub mod intrinsics;
pub mod product;
mod scalar;
mod shared;
mod view;
pub mod warp;

#[cfg(any(not(target_arch = "nvptx64"), module = "dense"))]
pub mod dense;

#[cfg(any(not(target_arch = "nvptx64"), module = "designs"))]
pub mod designs;

#[cfg(any(not(target_arch = "nvptx64"), module = "direct"))]
pub mod direct;

#[cfg(any(not(target_arch = "nvptx64"), module = "halo"))]
pub mod halo;

#[cfg(any(not(target_arch = "nvptx64"), module = "probe"))]
pub mod probe;

#[cfg(any(not(target_arch = "nvptx64"), module = "quantiles"))]
pub mod quantiles;

#[cfg(any(not(target_arch = "nvptx64"), module = "refinement"))]
pub mod refinement;

#[cfg(any(not(target_arch = "nvptx64"), module = "stats", module = "designs"))]
pub mod stats;

#[cfg(any(not(target_arch = "nvptx64"), module = "sparse"))]
pub mod sparse;

pub use kernel::{Arch, Kernel};
pub use scalar::{Complex, DoubleScalar, RealScalar, Scalar};
pub use shared::{Shared, SharedMemory};
pub use view::{In, Out, Plain};

//! The C interface. Names and comments here become `include/hotloop.h`, whose head states what callers must keep to.

#![allow(non_camel_case_types, reason = "the names are those of the header")]
#![allow(clippy::missing_safety_doc, reason = "the header states one contract for all functions")]

mod boundary;
mod direct;
mod iterative;
mod matrix;
mod placement;
mod ranks;
mod sparse;
mod stats;

#[global_allocator]
static ALLOCATOR: hotloop::memory::HugePages = hotloop::memory::HugePages;

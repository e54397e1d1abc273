//! The files that users bring and take away.

mod argument;
pub mod calculix;
mod content;
mod entries;
pub mod file;
pub mod harwell;
pub mod ldu;
mod listing;
pub mod market;
mod needs;
mod numpy;
pub mod output;
mod plain;
mod records;
pub mod table;
pub mod text;
mod unknowns;

pub use argument::{
    files_of, freedoms_of, load_any_system, load_system, load_triangle, read_any_block, read_block,
    read_coordinates, read_vector, stage_block, write_block,
};
pub use unknowns::read_unknowns;

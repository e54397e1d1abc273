//! Text with no banner: triplets, Abaqus's matrices, and columns of numbers.

mod abaqus;
mod columns;
mod layout;
mod triplets;

use std::io::BufRead;
use std::path::Path;

pub use self::layout::Layout;
use self::layout::Shape;
use super::needs::Needs;
use crate::Result;
use crate::matrix::{AnySystem, Complex};

pub fn read(reader: impl BufRead, path: &Path, layout: &Layout, needs: Needs) -> Result<AnySystem> {
    let length = needs.vectors.map_or(0, |vectors| vectors.length);
    let lines = &mut layout.skip_titles(reader, path, length)?;
    if needs.vectors.is_some() {
        return columns::read(lines, layout, needs);
    }
    match layout.shape().map_err(|cause| layout.error(path, cause))? {
        Shape::Triplets => triplets::read::<f64>(lines, layout, needs.is_triangle).map(AnySystem::from),
        Shape::ComplexTriplets => {
            needs
                .check_kind(true)
                .map_err(|cause| layout.error(path, format!("with four columns, {cause}")))?;
            triplets::read::<Complex>(lines, layout, needs.is_triangle).map(AnySystem::from)
        }
        Shape::ByNodes => abaqus::read(lines, layout).map(AnySystem::from),
        Shape::Square => columns::read(lines, layout, needs),
    }
}

/// Each unknown's `node.direction`, if the file is an Abaqus matrix that has them.
pub fn read_freedoms(reader: impl BufRead, path: &Path, layout: &Layout) -> Result<Option<Vec<String>>> {
    let read = || abaqus::read_freedoms(&mut layout.skip_titles(reader, path, 0)?, layout);
    (layout.shape() == Ok(Shape::ByNodes)).then(read).transpose()
}

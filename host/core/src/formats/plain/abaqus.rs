//! What Abaqus writes with `*MATRIX OUTPUT, FORMAT=MATRIX INPUT`: lines of `node, dof, node, dof, value`.
//!
//! The unknowns are the pairs that occur, by ascending node and then degree of freedom. Internal nodes are negative.

use rayon::prelude::*;

use super::layout::Layout;
use crate::Result;
use crate::formats::entries::{Extent, Symmetry, check_shape, index, into_matrix, mirrored_pair};
use crate::formats::listing::Listing;
use crate::formats::records;
use crate::formats::text::Lines;
use crate::matrix::Matrix;

/// A node, and one of its degrees of freedom, counted from 0.
type Freedom = (i32, u32);

const MOST_DIRECTIONS: usize = 255;

pub fn read(lines: &mut Lines, layout: &Layout) -> Result<Matrix> {
    let entries = read_entries(lines, layout)?;
    let freedoms = freedoms_of(&entries);
    let order = freedoms.len();
    check_shape(order, order, entries.len()).map_err(|cause| lines.error(cause))?;
    let unknown = |freedom| freedoms.partition_point(|&other| other < freedom) as u32;
    let entries = entries.map(|(row, column, value)| (unknown(row), unknown(column), value));
    // Abaqus writes half of a symmetric matrix, but by its own order of the nodes, which need not be this one.
    let Extent { lower, upper, .. } = Extent::of(&entries);
    let is_whole = lower.min(upper) > 0 && mirrored_pair(&entries)?.is_some();
    let symmetry = if is_whole { Symmetry::General } else { Symmetry::Symmetric };
    into_matrix(entries, (order, order), symmetry, lines.path(), "").map(Matrix::Sparse)
}

pub fn read_freedoms(lines: &mut Lines, layout: &Layout) -> Result<Vec<String>> {
    let freedoms = freedoms_of(&read_entries(lines, layout)?);
    Ok(freedoms.iter().map(|(node, direction)| format!("{node}.{}", direction + 1)).collect())
}

fn read_entries(lines: &mut Lines, layout: &Layout) -> Result<Listing<(Freedom, Freedom, f64)>> {
    let freedom = |node: i64, direction| -> Result<Freedom, String> {
        let label = i32::try_from(node).ok().filter(|&node| node != 0);
        let label = label
            .ok_or_else(|| format!("five columns mean an Abaqus matrix, but {node} is no node's number"))?;
        Ok((label, index(direction, "degree of freedom", MOST_DIRECTIONS)?))
    };
    let syntax = layout.syntax("Abaqus's \"node, dof, node, dof, value\"");
    records::read(lines, syntax, |[row_node, row_direction, node, direction], value| {
        Ok((freedom(row_node, row_direction)?, freedom(node, direction)?, value))
    })
}

/// Ascending, and each once.
fn freedoms_of(entries: &Listing<(Freedom, Freedom, f64)>) -> Vec<Freedom> {
    let of_part = |part: &[(Freedom, Freedom, f64)]| {
        let mut freedoms = Vec::from_iter(part.iter().flat_map(|&(row, column, _)| [row, column]));
        freedoms.sort_unstable();
        freedoms.dedup();
        freedoms
    };
    let mut freedoms: Vec<_> = entries.parts().flat_map_iter(of_part).collect();
    freedoms.par_sort_unstable();
    freedoms.dedup();
    freedoms
}

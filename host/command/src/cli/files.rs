//! What every command on a matrix asks of its files.

use std::path::Path;

use hotloop_core::formats::output::refuse_overlap;
use hotloop_core::formats::{files_of, freedoms_of};
use hotloop_core::{Error, Result, Singularity};

/// Refuses, before any work, an output that is one of the matrix's files or of the other `inputs`.
pub fn protect(matrix: &Path, inputs: &[Option<&Path>], outputs: &[Option<&Path>]) -> Result<()> {
    let of_matrix = files_of(matrix);
    let inputs = of_matrix.iter().map(AsRef::as_ref).chain(inputs.iter().flatten().copied());
    refuse_overlap(outputs.iter().flatten().copied(), inputs)
}

/// The order of a matrix that is to be solved.
pub fn order(matrix: &Path, (rows, columns): (usize, usize)) -> Result<usize> {
    if rows != columns {
        let cause = format!("the matrix is {rows} x {columns}, and only a square one can be solved");
        return Err(Error::in_file(matrix, cause));
    }
    Ok(rows)
}

/// Says which unknowns are free, with their nodes and directions if the matrix has a list of those.
pub fn describe(matrix: &Path, singularity: &Singularity) -> String {
    let freedoms = freedoms_of(matrix).ok().flatten().unwrap_or_default();
    singularity.describe(|unknown| match freedoms.get(unknown).and_then(|freedom| freedom.split_once('.')) {
        Some((node, direction)) => format!("{} (node {node}, direction {direction})", unknown + 1),
        None => (unknown + 1).to_string(),
    })
}

/// Puts a verdict that `subject` is singular in the user's terms.
pub fn explain(error: Error, matrix: &Path, subject: &str, advice: &str) -> Error {
    match error {
        Error::Singular(singularity) => {
            Error::Numerical(format!("{subject} is singular: {}; {advice}", describe(matrix, &singularity)))
        }
        other => other,
    }
}

/// Adds, to a reader's refusal of complex values, the command that takes them.
pub fn point_to_solve(mut error: Error) -> Error {
    if let Error::File { cause, .. } = &mut error
        && cause.contains("values are complex")
    {
        *cause += "; `hotloop solve` takes complex systems";
    }
    error
}

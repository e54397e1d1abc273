//! The arrays of an OpenFOAM `lduMatrix`, written as an ASCII dictionary.

mod dictionary;
mod part;

use std::io::BufRead;
use std::path::{Path, PathBuf};

use part::{Interface, Part, Partner};

use super::file;
use crate::matrix::{LduMap, LduPattern, LduValues, Matrix, System};
use crate::{Error, Result};

/// Reads a system with its cyclic interfaces.
///
/// A file with processor interfaces must be named like `p.rank0.ldu`. It brings in the other ranks' files
/// from beside `path`, and cells are numbered rank after rank.
pub fn read(reader: impl BufRead, path: &Path) -> Result<System> {
    let parts = all_ranks(Part::read(Box::new(reader), path)?)?;
    let mut starts = vec![0];
    for part in &parts {
        starts.push(starts[starts.len() - 1] + part.diag.len());
    }
    let shifted = |rank: usize, cells: &[u32]| {
        Vec::from_iter(cells.iter().map(|&cell| (starts[rank] + cell as usize) as u32))
    };

    let [mut lower_addr, mut upper_addr, mut rows, mut columns] = [const { Vec::new() }; 4];
    let [mut diag, mut upper, mut lower, mut interface] = [const { Vec::new() }; 4];
    for (rank, part) in parts.iter().enumerate() {
        lower_addr.extend(shifted(rank, &part.lower_addr));
        upper_addr.extend(shifted(rank, &part.upper_addr));
        diag.extend(&part.diag);
        upper.extend(&part.upper);
        lower.extend(part.lower.as_ref().unwrap_or(&part.upper));
        for (at, patch) in part.interfaces.iter().enumerate() {
            let (other_rank, across) = partner(&parts, rank, at)?;
            rows.extend(shifted(rank, &patch.cells));
            columns.extend(shifted(other_rank, across));
            interface.extend(&patch.coefficients);
        }
    }
    let pattern = LduPattern {
        cells: diag.len(),
        lower_addr: &lower_addr,
        upper_addr: &upper_addr,
        interface_rows: &rows,
        interface_columns: &columns,
    };
    let (map, mut matrix) = LduMap::new(&pattern).map_err(|cause| Error::in_file(path, cause))?;
    map.fill(
        &LduValues { diag: &diag, upper: &upper, lower: Some(&lower), interface: &interface },
        &mut matrix,
    )?;
    let joined = |field: fn(&Part) -> Option<&[f64]>| {
        Some(parts.iter().map(field).collect::<Option<Vec<_>>>()?.concat())
    };
    Ok(System {
        matrix: Matrix::Sparse(matrix),
        rhs: joined(|part| part.source.as_deref()),
        x0: joined(|part| part.psi.as_deref()),
    })
}

/// This rank and the neighbour's, for each processor interface. A part that knows the number of ranks has the last for a neighbour.
fn ranks(part: &Part) -> impl Iterator<Item = (usize, usize)> {
    let of_patches = part.interfaces.iter().filter_map(|patch| match patch.partner {
        Partner::Rank { own, other } => Some((own, other)),
        _ => None,
    });
    part.rank_of
        .filter(|&(_, ranks)| ranks > 1)
        .map(|(own, ranks)| (own, ranks - 1))
        .into_iter()
        .chain(of_patches)
}

/// The file of `rank` beside one that is named like `p.rank0.ldu`, and the rank in that name.
fn sibling(path: &Path, rank: usize) -> Option<(PathBuf, usize)> {
    let name = path.file_name()?.to_string_lossy();
    name.rmatch_indices("rank").find_map(|(at, _)| {
        let (own, after) = name[at + "rank".len()..].split_once('.')?;
        Some((path.with_file_name(format!("{}rank{rank}.{after}", &name[..at])), own.parse().ok()?))
    })
}

/// The files of all ranks that lie beside `path`.
pub(super) fn other_ranks(path: &Path) -> Vec<PathBuf> {
    (0..).map_while(|rank| sibling(path, rank).map(|(file, _)| file).filter(|file| file.exists())).collect()
}

fn all_ranks(given: Part) -> Result<Vec<Part>> {
    let Some((own, _)) = ranks(&given).next() else { return Ok(vec![given]) };
    let path = given.path.clone();
    let file_of = |rank| {
        sibling(&path, rank).filter(|&(_, named)| named == own).map(|(file, _)| file).ok_or_else(|| {
            let cause = format!(
                "this is rank {own}'s share of a system; name the files NAME.rank0.ldu, NAME.rank1.ldu and so on"
            );
            Error::in_file(&path, cause)
        })
    };
    let (mut given, mut parts, mut last) = (Some(given), Vec::new(), own);
    while parts.len() <= last {
        let rank = parts.len();
        let sibling = file_of(rank)?;
        let part = match given.take_if(|_| rank == own) {
            Some(part) => part,
            None if !sibling.exists() => {
                return Err(Error::in_file(
                    &path,
                    format!("its processor interfaces need {}, which is missing", sibling.display()),
                ));
            }
            None => Part::read(file::open(&sibling)?, &sibling)?,
        };
        if let Some((stated, _)) = ranks(&part).find(|&(stated, _)| stated != rank) {
            return Err(Error::in_file(
                &sibling,
                format!("myProcNo is {stated}, but the file's name says {rank}"),
            ));
        }
        last = ranks(&part).fold(last, |last, (_, other)| last.max(other));
        parts.push(part);
    }
    Ok(parts)
}

/// The cells across interface `at` of `rank`, and the rank that they are counted from. Patches between two ranks pair off in order.
fn partner(parts: &[Part], rank: usize, at: usize) -> Result<(usize, &[u32])> {
    let patches = &parts[rank].interfaces;
    let patch = &patches[at];
    let faces =
        |patch: &Interface, rank| matches!(patch.partner, Partner::Rank { other, .. } if other == rank);
    let (other_rank, found) = match &patch.partner {
        Partner::Cells(across) => return Ok((0, across)),
        Partner::Patch(name) => (rank, patches.iter().find(|other| other.name == *name)),
        &Partner::Rank { other, .. } => {
            let earlier = patches[..at].iter().filter(|patch| faces(patch, other)).count();
            (other, parts[other].interfaces.iter().filter(|patch| faces(patch, rank)).nth(earlier))
        }
    };
    found
        .filter(|other| other.cells.len() == patch.cells.len())
        .map(|other| (other_rank, &other.cells[..]))
        .ok_or_else(|| {
            let cause = format!(
                "interface {:?} has no partner with the same {} faces",
                patch.name,
                patch.cells.len()
            );
            Error::at_line(&parts[rank].path, patch.line, cause)
        })
}

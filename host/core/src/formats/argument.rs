//! The matrices and vectors that commands name.

use std::io::Write;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::content::{self, Content};
use super::needs::{Form, Needs, Vectors, into_real};
use super::output::Staged;
use super::{calculix, file, harwell, ldu, market, numpy, plain};
use crate::Result;
use crate::matrix::{AnyBlock, AnySystem, Dense, Generator, Matrix, Scalar, System};
use crate::process::with_threads;

/// Loads a real MATRIX argument: a generator such as `poisson:160`, or a file, plain or gzipped.
///
/// Harwell-Boeing, CalculiX and LDU files are known by the ending of their names, and the others by their content.
pub fn load_system(argument: &Path) -> Result<System> {
    into_real(with_threads(|| load(argument, Needs::REAL))?, argument)
}

/// As [`load_system`], for a real or a complex matrix.
pub fn load_any_system(argument: &Path) -> Result<AnySystem> {
    with_threads(|| load(argument, Needs::ANY))
}

/// As [`load_any_system`], for a file that is known to hold one triangle. It is not mirrored.
pub fn load_triangle(argument: &Path) -> Result<AnySystem> {
    with_threads(|| load(argument, Needs { is_triangle: true, ..Needs::ANY }))
}

enum Source {
    Generator(Result<Generator>),
    Ldu,
    Calculix,
    Harwell,
    KnownByContent,
}

impl Source {
    fn of(argument: &Path) -> Self {
        if let Some(generator) = argument.to_str().and_then(Generator::parse) {
            return Self::Generator(generator);
        }
        match format_ending(argument).as_str() {
            "ldu" => Self::Ldu,
            ending if calculix::is_ending(ending) => Self::Calculix,
            ending if harwell::is_ending(ending) => Self::Harwell,
            _ => Self::KnownByContent,
        }
    }
}

fn load(argument: &Path, needs: Needs) -> Result<AnySystem> {
    match Source::of(argument) {
        Source::Generator(generator) => generator?.build().map(AnySystem::from),
        Source::Ldu => ldu::read(file::open(argument)?, argument).map(AnySystem::Real),
        Source::Calculix => {
            Ok(Matrix::Sparse(calculix::read(file::open_for_threads(argument)?, argument)?).into())
        }
        Source::Harwell => harwell::read_for(file::open(argument)?, argument, needs),
        Source::KnownByContent => read_by_content(argument, needs),
    }
}

fn read_by_content(path: &Path, needs: Needs) -> Result<AnySystem> {
    match content::open(path)? {
        (Content::Npy, reader) => numpy::read_npy(reader, path, needs),
        (Content::Npz, reader) => numpy::read_npz(reader, path, needs),
        (Content::Market, reader) => market::read_for(reader, path, needs),
        (Content::Plain(start), reader) => plain::read(reader, path, &start.layout(path)?, needs),
    }
}

/// The files that [`load_system`] may read for this argument.
pub fn files_of(argument: &Path) -> Vec<PathBuf> {
    let beside = match Source::of(argument) {
        Source::Generator(_) => return Vec::new(),
        Source::Ldu => ldu::other_ranks(argument),
        Source::Calculix => vec![calculix::list_of_freedoms(argument)],
        Source::Harwell | Source::KnownByContent => Vec::new(),
    };
    [vec![argument.to_owned()], beside].concat()
}

/// Each unknown's `node.direction`: from a `.dof` file beside the matrix, or by reading an Abaqus matrix again.
///
/// Under CalculiX's cyclic symmetry, the list covers the first half of the unknowns.
pub fn freedoms_of(argument: &Path) -> Result<Option<Vec<String>>> {
    // A pipe cannot be read twice.
    if matches!(Source::of(argument), Source::KnownByContent) && argument.is_file() {
        let own = with_threads(|| match content::open(argument)? {
            (Content::Plain(start), reader) => {
                plain::read_freedoms(reader, argument, &start.layout(argument)?)
            }
            _ => Ok(None),
        })?;
        if own.is_some() {
            return Ok(own);
        }
    }
    calculix::read_freedoms(argument)
}

/// The extension before any `.gz`, in lower case.
fn format_ending(path: &Path) -> String {
    let plain = if file::is_gzipped(path) { path.with_extension("") } else { path.to_owned() };
    plain.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// Reads one or more real vectors of length `rows`, from a Matrix Market, NumPy or plain text file. A single row counts
/// as a vector.
pub fn read_block(path: &Path, rows: usize) -> Result<Dense> {
    read_real_vectors(path, Vectors { length: rows, form: Form::Several })
}

/// As [`read_block`], for one vector.
pub fn read_vector(path: &Path, rows: usize) -> Result<Vec<f64>> {
    read_real_vectors(path, Vectors { length: rows, form: Form::One }).map(Dense::into_values)
}

/// As [`read_block`], for real or complex vectors.
pub fn read_any_block(path: &Path, rows: usize) -> Result<AnyBlock> {
    let needs = Needs { vectors: Some(Vectors { length: rows, form: Form::Several }), ..Needs::ANY };
    match with_threads(|| read_by_content(path, needs))? {
        AnySystem::Real(system) => into_columns(system.matrix, rows).map(AnyBlock::Real),
        AnySystem::Complex(system) => into_columns(system.matrix, rows).map(AnyBlock::Complex),
    }
}

/// Reads the coordinates of the nodes of a matrix with so many `rows`, as a row for each node. The file may have a column for each.
pub fn read_coordinates(path: &Path, rows: usize) -> Result<Dense> {
    let needs = Needs { vectors: Some(Vectors { length: rows, form: Form::ByNodes }), ..Needs::REAL };
    let table = into_real(with_threads(|| read_by_content(path, needs))?, path)?.matrix.into_dense()?;
    let is_by_columns = table.rows() <= 3 && table.cols() > 3;
    Ok(if is_by_columns { Dense::from_fn(table.cols(), table.rows(), |i, j| table[(j, i)]) } else { table })
}

fn read_real_vectors(path: &Path, vectors: Vectors) -> Result<Dense> {
    let system = with_threads(|| read_by_content(path, Needs { vectors: Some(vectors), ..Needs::REAL }))?;
    into_columns(into_real(system, path)?.matrix, vectors.length)
}

fn into_columns<T: Scalar>(matrix: Matrix<T>, rows: usize) -> Result<Dense<T>> {
    let block = matrix.into_dense()?;
    Ok(if block.rows() == rows { block } else { Dense::from_column(block.into_values()) })
}

/// Replaces `path` with a NumPy array if its name ends in `.npy`, a SciPy sparse matrix if in `.npz`, and else a Matrix
/// Market array. A further `.gz` has it gzipped.
pub fn write_block<T: Scalar>(path: &Path, block: &Dense<T>) -> Result<()> {
    stage_block(path, block)?.commit()
}

/// As [`write_block`], for one of several outputs.
pub fn stage_block<T: Scalar>(path: &Path, block: &Dense<T>) -> Result<Staged> {
    let encode = match format_ending(path).as_str() {
        "npy" => numpy::write_npy,
        "npz" => numpy::write_npz,
        _ => market::write_array,
    };
    let write = |out: &mut dyn Write| {
        if !file::is_gzipped(path) {
            return encode(out, block);
        }
        let mut packed = std::io::BufWriter::new(GzEncoder::new(out, Compression::fast()));
        encode(&mut packed, block)?;
        packed.into_inner()?.finish().map(drop)
    };
    Staged::write(path, write)
}

//! Matrix Market files.

use std::io::{self, BufRead, Write};
use std::path::Path;

use super::entries::{Symmetry, check_shape, index, into_matrix};
use super::listing::Listing;
use super::needs::{Needs, into_real};
use super::records::{self, Syntax};
use super::text::{Lines, fields, quoted, whole};
use crate::matrix::{AnySystem, Complex, Csr, Dense, Matrix, Scalar};
use crate::process::with_threads;
use crate::{Error, Result};

/// The banner may follow a title, but not lie deeper than this.
const LAST_BANNER_LINE: usize = 50;

pub(super) const NO_BANNER: &str =
    "no Matrix Market banner, such as \"%%MatrixMarket matrix coordinate real general\"";

struct Header {
    is_array: bool,
    has_values: bool,
    is_complex: bool,
    symmetry: Symmetry,
    rows: usize,
    cols: usize,
    /// The number of data lines.
    entries: usize,
}

/// Reads a real coordinate file as sparse and an array as dense. `path` names the source in errors.
pub fn read(reader: impl BufRead, path: &Path) -> Result<Matrix> {
    Ok(into_real(read_for(reader, path, Needs::REAL)?, path)?.matrix)
}

/// As [`read`], for a real or a complex matrix.
pub fn read_any(reader: impl BufRead, path: &Path) -> Result<AnySystem> {
    read_for(reader, path, Needs::ANY)
}

pub(super) fn read_for(reader: impl BufRead, path: &Path, needs: Needs) -> Result<AnySystem> {
    let lines = &mut Lines::new(reader, path);
    let header = read_header(lines, needs)?;
    Ok(match (header.is_array, header.is_complex) {
        (true, false) => read_array::<f64>(lines, &header)?.into(),
        (true, true) => read_array::<Complex>(lines, &header)?.into(),
        (false, false) => read_coordinates::<f64>(lines, &header)?.into(),
        (false, true) => read_coordinates::<Complex>(lines, &header)?.into(),
    })
}

/// Reads the header of a real array of one row or column, and returns its length.
pub(super) fn read_list_header(lines: &mut Lines) -> Result<usize> {
    let header = read_header(lines, Needs::REAL)?;
    if !header.is_array || header.rows.min(header.cols) != 1 {
        return Err(lines.error("a list must be an array of one row or one column"));
    }
    Ok(header.entries)
}

/// Writes an array with the fewest digits that read back as the same bits.
pub fn write_array<T: Scalar>(out: &mut dyn Write, block: &Dense<T>) -> io::Result<()> {
    let field = if T::IS_COMPLEX { "complex" } else { "real" };
    writeln!(out, "%%MatrixMarket matrix array {field} general\n{} {}", block.rows(), block.cols())?;
    block.values().iter().try_for_each(|value| {
        if T::IS_COMPLEX {
            writeln!(out, "{:e} {:e}", value.real(), value.imaginary())
        } else {
            writeln!(out, "{:e}", value.real())
        }
    })
}

/// Whether the start of a file has the banner.
pub(super) fn has_banner(start: &[u8]) -> bool {
    start.split(|&byte| byte == b'\n').take(LAST_BANNER_LINE).any(|line| banner_words(line).is_some())
}

/// What follows `%%MatrixMarket`, in lower case.
fn banner_words(line: &[u8]) -> Option<String> {
    let line = String::from_utf8_lossy(line).to_ascii_lowercase();
    let line = line.trim_start_matches('\u{feff}').trim().trim_start_matches(['%', ' ']);
    line.strip_prefix("matrixmarket").map(str::to_owned)
}

fn read_header(lines: &mut Lines, needs: Needs) -> Result<Header> {
    let banner = loop {
        if !lines.advance()? || lines.number() > LAST_BANNER_LINE as u64 {
            return Err(Error::at_line(lines.path(), 1, NO_BANNER));
        }
        if let Some(words) = banner_words(lines.line()) {
            break words;
        }
    };
    if banner.contains('\r') {
        return Err(lines.error("lines end in a bare carriage return; save the file with LF or CRLF"));
    }
    let words: Vec<_> = banner.split_whitespace().collect();
    let ["matrix", layout, field, symmetry, ..] = words[..] else {
        return Err(lines.error("the banner needs four words, as in \"matrix coordinate real general\""));
    };
    let unknown =
        |word: &str, known| lines.error(format!("the banner says {}, not {known}", quoted(word.as_bytes())));
    let is_array = match layout {
        "array" => true,
        "coordinate" => false,
        _ => return Err(unknown(layout, "coordinate or array")),
    };
    let has_values = match field {
        "real" | "double" | "float" | "integer" | "unsigned-integer" | "complex" => true,
        "pattern" if !is_array => false,
        _ => return Err(unknown(field, "real, complex, integer or (for coordinates) pattern")),
    };
    let is_complex = field == "complex";
    needs.check_kind(is_complex).map_err(|cause| lines.error(cause))?;
    let symmetry = match symmetry {
        "general" => Symmetry::General,
        "symmetric" => Symmetry::Symmetric,
        "hermitian" => Symmetry::Hermitian,
        "skew-symmetric" => Symmetry::Skew,
        _ => return Err(unknown(symmetry, "general, symmetric, skew-symmetric or hermitian")),
    };
    while lines.advance()? {
        if fields(lines.line(), b' ').next().is_some() {
            let header = Header { is_array, has_values, is_complex, symmetry, rows: 0, cols: 0, entries: 0 };
            return read_sizes(lines, header, needs).map_err(|cause| lines.error(cause));
        }
    }
    Err(lines.error("the file ends before its size line"))
}

fn read_sizes(lines: &Lines, header: Header, needs: Needs) -> Result<Header, String> {
    let sizes = fields(lines.line(), b' ').map(whole).collect::<Result<Vec<_>, _>>()?;
    let (rows, cols, listed) = match (header.is_array, &sizes[..]) {
        (true, &[rows, cols]) => (rows, cols, 0),
        (false, &[rows, cols, entries]) => (rows, cols, entries),
        (true, _) => return Err("an array's size line is \"rows columns\"".into()),
        (false, _) => return Err("a coordinate file's size line is \"rows columns entries\"".into()),
    };
    if rows.max(cols).max(listed) > Csr::LIMIT || header.is_array && rows * cols > Dense::LIMIT {
        return Err(format!(
            "the sizes are past the limits: {} rows, columns or sparse entries, {} dense entries",
            Csr::LIMIT,
            Dense::LIMIT
        ));
    }
    if header.symmetry != Symmetry::General && rows != cols {
        return Err(format!("a {rows} x {cols} matrix cannot have the symmetry that the banner states"));
    }
    let entries = match header.symmetry {
        _ if !header.is_array => listed,
        Symmetry::General => rows * cols,
        Symmetry::Symmetric | Symmetry::Hermitian => rows * (rows + 1) / 2,
        Symmetry::Skew => rows * rows.saturating_sub(1) / 2,
    };
    check_shape(rows, cols, entries)?;
    needs.check_shape(rows, cols)?;
    Ok(Header { rows, cols, entries, ..header })
}

/// Reads the data lines, and holds the file to its header.
fn read_entries<const INDICES: usize, T: Scalar, E: Send>(
    lines: &mut Lines,
    header: &Header,
    make: impl Fn([i64; INDICES], T) -> Result<E, String> + Sync,
) -> Result<Listing<E>> {
    let form = match header {
        Header { is_array: true, is_complex: false, .. } => "one value",
        Header { is_array: true, .. } => "\"real imaginary\"",
        Header { has_values: false, .. } => "\"row column\"",
        Header { is_complex: false, .. } => "\"row column value\", with spaces between",
        _ => "\"row column real imaginary\", with spaces between",
    };
    let syntax =
        Syntax { has_values: header.has_values, promised: Some(header.entries), ..Syntax::spaced(form) };
    records::read(lines, syntax, make)
}

fn read_array<T: Scalar>(lines: &mut Lines, header: &Header) -> Result<Matrix<T>> {
    let listing = read_entries(lines, header, |[], value: T| Ok(value))?;
    let &Header { rows, cols, symmetry, .. } = header;
    if symmetry == Symmetry::General {
        return Dense::new(rows, cols, with_threads(|| listing.concat())?).map(Matrix::Dense);
    }
    let gap = usize::from(symmetry == Symmetry::Skew);
    let positions = (0..rows).flat_map(|j| (j + gap..rows).map(move |i| (i, j)));
    let mut a = Dense::try_filled_with_zeros(rows, rows)?;
    for (at, ((i, j), &value)) in positions.zip(listing.iter()).enumerate() {
        let on_its_line = |cause| Error::at_line(lines.path(), listing.line_of(at), cause);
        symmetry.entry(i as u32, j as u32, value).map_err(on_its_line)?;
        a[(j, i)] = symmetry.mirror(value);
        a[(i, j)] = value;
    }
    Ok(Matrix::Dense(a))
}

fn read_coordinates<T: Scalar>(lines: &mut Lines, header: &Header) -> Result<Matrix<T>> {
    let &Header { rows, cols, symmetry, .. } = header;
    let entries = read_entries(lines, header, move |[row, column], value| {
        symmetry.entry(index(row, "row", rows)?, index(column, "column", cols)?, value)
    })?;
    let remedy = "write \"general\" in the banner, or remove one triangle";
    into_matrix(entries, (rows, cols), symmetry, lines.path(), remedy).map(Matrix::Sparse)
}

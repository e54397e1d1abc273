//! Harwell-Boeing and Rutherford-Boeing files.

mod fortran;

use std::io::BufRead;
use std::path::Path;

use self::fortran::Format;
use super::entries::{Symmetry, check_shape, index, into_matrix};
use super::listing::Listing;
use super::needs::{Needs, into_real};
use super::text::{Lines, integer, quoted, whole};
use crate::matrix::{AnySystem, Csr, Entry, Matrix, Scalar, System};
use crate::{Error, Result};

/// The line with the matrix's type is the third, or a little deeper under a longer title.
const LAST_TYPE_LINE: u64 = 50;

/// Whether a file name's ending, in lower case, stands for these formats: `hb`, `rb`, or a type such as `rsa`.
pub(super) fn is_ending(ending: &str) -> bool {
    matches!(ending, "hb" | "rb") || is_type(ending.as_bytes())
}

fn is_type(word: &[u8]) -> bool {
    matches!(word, [b'r' | b'i' | b'p' | b'q' | b'c', b's' | b'u' | b'h' | b'z' | b'r', b'a' | b'e'])
}

struct Header {
    rows: usize,
    cols: usize,
    entries: usize,
    is_complex: bool,
    symmetry: Symmetry,
    pointers: Format,
    indices: Format,
    /// None for a pattern.
    values: Option<Format>,
    sides: Option<Sides>,
}

/// The right-hand sides that follow the matrix.
struct Sides {
    format: Format,
    count: usize,
    /// The number of entries, if they are stored as a sparse matrix.
    sparse_entries: Option<usize>,
    has_guesses: bool,
}

/// Reads an assembled real matrix, with its first right-hand side if it has any. `path` names the source in errors.
pub fn read(reader: impl BufRead, path: &Path) -> Result<System> {
    into_real(read_for(reader, path, Needs::REAL)?, path)
}

/// As [`read`], for a real or a complex matrix.
pub fn read_any(reader: impl BufRead, path: &Path) -> Result<AnySystem> {
    read_for(reader, path, Needs::ANY)
}

pub(super) fn read_for(reader: impl BufRead, path: &Path, needs: Needs) -> Result<AnySystem> {
    let lines = &mut Lines::new(reader, path);
    let header = read_header(lines, needs)?;
    if header.is_complex {
        read_system(lines, &header).map(AnySystem::Complex)
    } else {
        read_system(lines, &header).map(AnySystem::Real)
    }
}

fn read_system<T: Scalar>(lines: &mut Lines, header: &Header) -> Result<System<T>> {
    let entries = read_columns(lines, header, header.cols, header.entries, header.values, header.symmetry)?;
    let remedy = "write U as the second letter of the type, or remove one triangle";
    let matrix = into_matrix(entries, (header.rows, header.cols), header.symmetry, lines.path(), remedy)?;
    let mut system = System::from(Matrix::Sparse(matrix));
    if let Some(sides) = &header.sides {
        system.rhs = Some(read_first_side(lines, header, sides)?);
        // With several sides, writers disagree on where the first guess lies.
        if sides.has_guesses && sides.count == 1 {
            system.x0 = Some(read_values(lines, sides.format, header.cols, "starting values")?);
        }
    } else if lines.advance_to_text()?
        && header.values.is_some_and(|format| lines.words().all(|word| format.real(word).is_ok()))
    {
        return Err(
            lines.error(format!("there are more values than the {} that the header gives", header.entries))
        );
    }
    // A damaged gzip stream shows only at its end.
    while lines.advance()? {}
    Ok(system)
}

fn read_header(lines: &mut Lines, needs: Needs) -> Result<Header> {
    let mut has_sides = false;
    let (kind, sizes) = loop {
        if !lines.advance_to_text()? || lines.number() > LAST_TYPE_LINE {
            let cause = "no Harwell-Boeing header, whose third line is such as \"RUA rows columns entries\"";
            return Err(Error::at_line(lines.path(), 1, cause));
        }
        match letters_and_sizes(lines) {
            (kind, Ok(sizes)) if is_type(&kind) && sizes.len() >= 3 => break (kind, sizes),
            _ => {
                has_sides =
                    lines.words().nth(4).is_some_and(|cards| whole(cards).is_ok_and(|cards| cards > 0))
            }
        }
    };
    let (rows, cols, entries) = (sizes[0], sizes[1], sizes[2]);
    let is_complex = kind[0] == b'c';
    needs.check_kind(is_complex).map_err(|cause| lines.error(cause))?;
    let symmetry = check_type(&kind, rows, cols, entries).map_err(|cause| lines.error(cause))?;

    advance_in_header(lines)?;
    let formats = Format::parse_all(lines.line()).map_err(|cause| lines.error(cause))?;
    let format = |k: usize, what: &str| {
        formats.get(k).copied().ok_or_else(|| lines.error(format!("the format of the {what} is missing")))
    };
    let (pointers, indices) = (format(0, "column pointers")?, format(1, "row indices")?);
    let values = (kind[0] != b'p').then(|| format(2, "values")).transpose()?;
    let side_format = has_sides.then(|| format(3, "right-hand sides")).transpose()?;
    let sides = side_format.map(|format| read_sides_line(lines, format)).transpose()?;
    Ok(Header { rows, cols, entries, is_complex, symmetry, pointers, indices, values, sides })
}

fn advance_in_header(lines: &mut Lines) -> Result<()> {
    if lines.advance_to_text()? {
        Ok(())
    } else {
        Err(lines.error("the file ends in its header; it was cut short"))
    }
}

/// The letters that start the line, in lower case, and the whole numbers after them.
fn letters_and_sizes(lines: &Lines) -> (Vec<u8>, Result<Vec<usize>, String>) {
    let is_letters = |word: &&[u8]| word.iter().all(u8::is_ascii_alphabetic);
    let letters = lines.words().take_while(is_letters).flatten().map(u8::to_ascii_lowercase).collect();
    (letters, lines.words().skip_while(is_letters).map(whole).collect())
}

fn check_type(kind: &[u8], rows: usize, cols: usize, entries: usize) -> Result<Symmetry, String> {
    let symmetry = match kind {
        [.., b'e'] => return Err("the matrix is given by elements; export it assembled".into()),
        [b'q', ..] => return Err("the values are in another file; export pattern and values as one".into()),
        [_, b's', _] => Symmetry::Symmetric,
        [_, b'h', _] => Symmetry::Hermitian,
        [_, b'z', _] => Symmetry::Skew,
        _ => Symmetry::General,
    };
    if rows.max(cols).max(entries) > Csr::LIMIT {
        return Err(format!("the sizes are past the limit of {} rows, columns or entries", Csr::LIMIT));
    }
    if symmetry != Symmetry::General && rows != cols {
        return Err(format!("a {rows} x {cols} matrix cannot have the symmetry that its type states"));
    }
    check_shape(rows, cols, entries).map(|()| symmetry)
}

fn read_sides_line(lines: &mut Lines, format: Format) -> Result<Sides> {
    advance_in_header(lines)?;
    let (kind, sizes) = letters_and_sizes(lines);
    let (count, sparse_entries) = match (&kind[..], sizes.as_deref()) {
        ([b'f', ..], Ok(&[count @ 1..=Csr::LIMIT, ..])) => (count, None),
        ([b'm', ..], Ok(&[count @ 1..=Csr::LIMIT, entries @ ..=Csr::LIMIT])) => (count, Some(entries)),
        _ => {
            let found = quoted(lines.line());
            return Err(lines.error(format!(
                "expected the kind and number of right-hand sides, as in \"F 1\", found {found}"
            )));
        }
    };
    Ok(Sides { format, count, sparse_entries, has_guesses: kind.get(1) == Some(&b'g') })
}

/// Reads the pointers, indices and values of a matrix stored by columns.
fn read_columns<T: Scalar>(
    lines: &mut Lines,
    header: &Header,
    cols: usize,
    count: usize,
    values: Option<Format>,
    symmetry: Symmetry,
) -> Result<Listing<Entry<T>>> {
    let mut starts: Vec<u32> = Vec::new();
    header.pointers.read(lines, cols + 1, "column pointers", |field, _| {
        let start = index(integer(field)?, "pointer", count + 1)?;
        let is_in_order = starts.last().map_or(start == 0, |&last| last <= start);
        if !is_in_order || starts.len() == cols && start as usize != count {
            return Err(format!("{} is out of place; they must ascend from 1 to {}", start + 1, count + 1));
        }
        starts.push(start);
        Ok(())
    })?;
    let columns = starts.windows(2).zip(0..).flat_map(|(ends, j)| (ends[0]..ends[1]).map(move |_| j));
    let mut rows = Vec::new();
    header.indices.read(lines, count, "row indices", |field, _| {
        index(integer(field)?, "row", header.rows).map(|i| rows.push(i))
    })?;
    let (mut positions, mut entries) = (rows.into_iter().zip(columns), Listing::default());
    let mut push = |value, line| {
        let (i, j) = positions.next().expect("the pointers span every entry");
        symmetry.entry(i, j, value).map(|entry| entries.push(entry, line))
    };
    match values {
        Some(format) => format.read_scalars(lines, count, "values", push)?,
        None => {
            (0..count).try_for_each(|_| push(T::ONE, lines.number())).map_err(|cause| lines.error(cause))?
        }
    }
    Ok(entries)
}

fn read_first_side<T: Scalar>(lines: &mut Lines, header: &Header, sides: &Sides) -> Result<Vec<T>> {
    let Some(count) = sides.sparse_entries else {
        let mut all =
            read_values(lines, sides.format, header.rows * sides.count, "right-hand side's values")?;
        all.truncate(header.rows);
        return Ok(all);
    };
    let entries = read_columns(lines, header, sides.count, count, Some(sides.format), Symmetry::General)?;
    let all = into_matrix(entries, (header.rows, sides.count), Symmetry::General, lines.path(), "")?;
    Ok((0..header.rows).map(|i| all.get(i, 0)).collect())
}

fn read_values<T: Scalar>(lines: &mut Lines, format: Format, count: usize, what: &str) -> Result<Vec<T>> {
    let mut values = Vec::new();
    format.read_scalars(lines, count, what, |value, _| {
        values.push(value);
        Ok(())
    })?;
    Ok(values)
}

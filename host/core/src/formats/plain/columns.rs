//! A line for each row, as `numpy.savetxt` and spreadsheets write vectors and dense matrices.

use super::layout::Layout;
use crate::formats::market::NO_BANNER;
use crate::formats::needs::Needs;
use crate::formats::text::{CUT_IN_A_NUMBER, Lines, fields, quoted, real, seems_cut, unsigned_length};
use crate::matrix::{AnySystem, Complex, Dense, Matrix, Scalar};
use crate::{Result, memory};

pub fn read(lines: &mut Lines, layout: &Layout, needs: Needs) -> Result<AnySystem> {
    let is_complex = layout.sample.iter().flatten().any(|field| imaginary_suffix(field.as_bytes()).is_some());
    if layout.named_parts().is_some() {
        let cause = "by the header, the parts of complex numbers have a column each; write them as 1.5+2j";
        return Err(layout.error(lines.path(), cause));
    }
    needs.check_kind(is_complex).map_err(|cause| layout.error(lines.path(), cause))?;
    Ok(if is_complex {
        read_rows(lines, layout, needs, complex)?.into()
    } else {
        read_rows(lines, layout, needs, real)?.into()
    })
}

fn read_rows<T: Scalar>(
    lines: &mut Lines,
    layout: &Layout,
    needs: Needs,
    parse: impl Fn(&[u8]) -> Result<T, String>,
) -> Result<Matrix<T>> {
    let (mut values, mut rows, mut cols) = (Vec::new(), 0, 0);
    let (mut doubts, mut shortest) = (Doubts::new(layout), usize::MAX);
    let hint = if layout.separator == b',' {
        "; here a comma parts two columns, so write a point before decimals"
    } else {
        ""
    };
    while lines.advance()? {
        let row: Vec<_> = fields(lines.line(), layout.separator).collect();
        let Some(row) = row.get(usize::from(layout.has_counter)..).filter(|_| !row.is_empty()) else {
            continue;
        };
        if rows == 0 {
            cols = row.len();
        }
        if values.capacity() < values.len() + row.len() {
            let more = values.len().max(row.len());
            memory::ensure(2 * more * size_of::<T>(), "the file's values")?;
            values.reserve_exact(more);
        }
        for (field, left) in row.iter().zip((0..row.len()).rev()) {
            if left == 0 && !lines.is_finished() && seems_cut(unsigned_length(field), values.len(), shortest)
            {
                return Err(lines.error(CUT_IN_A_NUMBER));
            }
            shortest = shortest.min(unsigned_length(field));
            values.push(parse(field).map_err(|cause| {
                lines.error(cause + if field.iter().any(u8::is_ascii_whitespace) { hint } else { "" })
            })?);
        }
        if row.len() != cols || cols == 0 {
            let (found, first) = (row.len(), layout.first_line);
            return Err(
                lines.error(format!("there are {found} numbers here, and {cols} on line {first}{hint}"))
            );
        }
        doubts.see(lines.line(), row, rows);
        rows += 1;
        let length = needs.vectors.map_or(cols, |vectors| vectors.length);
        if rows > length {
            return Err(lines.error(match needs.vectors {
                Some(_) => format!("there are more rows than the {length} that the matrix needs"),
                None => neither(format!("more than {cols}"), cols),
            }));
        }
    }
    let refuse = |cause| layout.error(lines.path(), cause);
    doubts.check(rows, cols).map_err(refuse)?;
    if needs.vectors.is_none() && rows != cols {
        return Err(refuse(neither(rows.to_string(), cols)));
    }
    needs.check_shape(rows, cols).map_err(|cause| lines.error(cause))?;
    Dense::from_row_major(rows, cols, values).map(Matrix::Dense)
}

fn neither(rows: String, cols: usize) -> String {
    format!(
        "{rows} lines of {cols} numbers are neither a square matrix nor entries as \"row column value\", and there is {NO_BANNER}"
    )
}

/// The other readings that every line so far would allow.
struct Doubts {
    may_have_decimal_commas: bool,
    may_count_lines: bool,
    first_count: Option<usize>,
    /// Whether the header gives the first column a name that labels have.
    has_labels: bool,
}

impl Doubts {
    fn new(layout: &Layout) -> Self {
        let may_have_decimal_commas = layout.separator == b',' && layout.names.is_empty();
        const LABELS: [&str; 8] = ["node", "dof", "row", "index", "id", "cell", "unknown", "equation"];
        let has_labels = layout.names.first().is_some_and(|name| LABELS.contains(&&**name));
        Self { may_have_decimal_commas, may_count_lines: !layout.has_counter, first_count: None, has_labels }
    }

    fn see(&mut self, line: &[u8], row: &[&[u8]], number: usize) {
        self.may_have_decimal_commas = self.may_have_decimal_commas
            && row.len() == 2
            && !row.iter().any(|field| field.contains(&b'.'))
            && line.windows(3).any(|mark| matches!(mark, [b'0'..=b'9', b',', b'0'..=b'9']));
        if self.may_count_lines {
            let count = str::from_utf8(row[0]).ok().and_then(|text| text.parse::<usize>().ok());
            if number == 0 {
                self.first_count = count.filter(|&first| first <= 1);
            }
            self.may_count_lines = self.first_count.is_some_and(|first| count == Some(first + number));
        }
    }

    /// The error is the cause to show.
    fn check(&self, rows: usize, cols: usize) -> Result<(), String> {
        if self.may_have_decimal_commas {
            return Err(
                "the commas may set off decimals, or two columns; write the numbers with a point".into()
            );
        }
        if (self.may_count_lines || self.has_labels) && cols > 1 && rows > 1 {
            return Err(if self.has_labels {
                "by the header, the first column only labels the lines; remove it"
            } else {
                "the first column may only count the lines; remove it, or write its numbers with a point"
            }
            .into());
        }
        Ok(())
    }
}

/// A number such as NumPy's `(1+2j)` or MATLAB's `1+2i`, up to its letter.
fn imaginary_suffix(field: &[u8]) -> Option<&[u8]> {
    match field {
        [b'(', number @ .., b'j' | b'i', b')'] | [number @ .., b'j' | b'i'] => Some(number),
        _ => None,
    }
}

/// The error is the cause to show.
fn complex(field: &[u8]) -> Result<Complex, String> {
    let Some(number) = imaginary_suffix(field) else { return real(field).map(Complex::from) };
    let starts_part = |pair: &[u8]| matches!(pair, [b'0'..=b'9' | b'.', b'+' | b'-']);
    let parts = match number.windows(2).position(starts_part) {
        Some(at) => real(&number[..=at]).and_then(|re| Ok(Complex::new(re, real(&number[at + 1..])?))),
        None => real(number).map(|im| Complex::new(0.0, im)),
    };
    parts.map_err(|_| format!("{} is not a finite complex number, such as 1.5+2j", quoted(field)))
}

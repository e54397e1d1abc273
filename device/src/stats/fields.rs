//! The fast path through a table's rows, for any span of their text.
//!
//! It takes only plain rows: the expected label, then unquoted numbers or blanks. It declines anything else,
//! and the caller reads that file with the csv crate.

use core::ops::Range;

use super::decimal::{self, byte};

/// A place in a table, or the distance that some text moves it. Field 0 is the label.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    pub row: u32,
    pub field: u32,
}

impl Position {
    /// Where text that spans `distance` ends, if it starts here. Associative, so it can be scanned.
    #[inline(always)]
    pub fn then(self, distance: Self) -> Self {
        let field = if distance.row == 0 { self.field } else { 0 };
        Self { row: self.row.saturating_add(distance.row), field: field.saturating_add(distance.field) }
    }

    #[inline(always)]
    pub fn after(self, byte: u8, separator: u8) -> Self {
        self.then(Self { row: u32::from(byte == b'\n'), field: u32::from(byte == separator) })
    }
}

/// How one file spells its rows.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub separator: u8,
    /// Unset where a blank in the first value column may mean that the writer shifted the row.
    pub first_may_be_blank: bool,
}

/// The place of a field whose number is not wanted.
pub const UNUSED: u32 = u32::MAX - 1;
/// The place of a field that is no number, such as a second time.
pub const TEXT: u32 = u32::MAX;

/// What the rows must hold.
#[derive(Clone, Copy)]
pub struct Shape<'a> {
    /// Value columns.
    pub columns: u32,
    /// Every row's label, end to end. None is empty or holds a separator, a quote or a line end.
    pub labels: &'a [u8],
    /// Where each label starts, and where the last ends.
    pub label_bounds: &'a [u32],
}

impl Shape<'_> {
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.label_bounds.len() - 1
    }

    /// The index after the row's label, if the text has it at `at`.
    #[inline(always)]
    fn match_label(&self, row: usize, text: &[u8], at: usize) -> Option<usize> {
        let bounds = *self.label_bounds.get(row)? as usize..*self.label_bounds.get(row + 1)? as usize;
        let label = self.labels.get(bounds)?;
        label.iter().zip(at..).all(|(&expected, at)| byte(text, at) == expected).then_some(at + label.len())
    }
}

#[inline(always)]
fn skip_padding(text: &[u8], mut at: usize) -> usize {
    while matches!(byte(text, at), b' ' | b'\r') {
        at += 1;
    }
    at
}

/// Parses the fields that start in `span`, and hands each number to `store` with its row-major cell index.
///
/// `text` starts with a field and ends with a separator or a line end. `position` is that of the span's first byte.
/// `places` has an element for each field after the label: its column in the shape, [`UNUSED`] or [`TEXT`].
/// Returns the position after the last field, or `None` to decline the file.
#[inline(always)]
pub fn parse_span(
    text: &[u8],
    span: Range<usize>,
    mut position: Position,
    (dialect, shape, places): (Dialect, Shape, &[u32]),
    powers: &[u64],
    mut store: impl FnMut(usize, f64),
) -> Option<Position> {
    let ends_field = |at| byte(text, at) == dialect.separator || byte(text, at) == b'\n';
    let mut at = span.start;
    while at > 0 && at < span.end && !ends_field(at - 1) {
        position = position.after(byte(text, at), dialect.separator);
        at += 1;
    }
    while at < span.end {
        let (row, field) = (position.row as usize, position.field as usize);
        if field == 0 {
            at = shape.match_label(row, text, at)?;
        } else {
            at = skip_padding(text, at);
            if !ends_field(at) {
                let place = *places.get(field - 1).filter(|_| row < shape.rows())?;
                if place == TEXT {
                    while !ends_field(at) {
                        at = (!matches!(byte(text, at), b'"' | 0)).then_some(at + 1)?;
                    }
                } else {
                    let value;
                    (value, at) = decimal::parse(text, at, powers)?;
                    if place != UNUSED {
                        store(row * shape.columns as usize + place as usize, value);
                    }
                }
            } else if field == 1 && !dialect.first_may_be_blank {
                return None;
            }
        }
        if byte(text, at) != dialect.separator {
            at = skip_padding(text, at);
        }
        position = match byte(text, at) {
            end if end == dialect.separator => Position { field: position.field.checked_add(1)?, ..position },
            b'\n' => Position { row: position.row.checked_add(1)?, field: 0 },
            _ => return None,
        };
        at += 1;
    }
    Some(position)
}

//! The reference reader.

use std::path::Path;

use super::energyplus::{self, LoneValue};
use super::head::{Head, is_blank, is_label_name, is_padded};
use super::layout::{Layout, same_text};
use super::numbers::{Content, Numbers, is_number, is_words};
use super::quoted;
use crate::{Error, Result};

/// One run's table.
#[derive(Clone, Debug)]
pub struct Table {
    pub layout: Layout,
    /// What the reader had to interpret or leave out.
    pub notes: Vec<String>,
    /// Whether the last line has no line end, as when the file is cut short there.
    pub is_unterminated: bool,
    /// The rows end to end, each up to its last filled cell.
    cells: Vec<f64>,
    row_ends: Vec<usize>,
}

impl Table {
    /// The row's cells up to the last that is filled. NaN stands for an absent value.
    pub fn row(&self, row: usize) -> &[f64] {
        &self.cells[row.checked_sub(1).map_or(0, |above| self.row_ends[above])..self.row_ends[row]]
    }

    /// Every cell, row by row, of the given columns. NaN stands for an absent value.
    pub fn values(&self, columns: &[usize]) -> Vec<f64> {
        let mut values = Vec::with_capacity(self.layout.rows() * columns.len());
        for row in (0..self.layout.rows()).map(|row| self.row(row)) {
            values.extend(columns.iter().map(|&column| row.get(column).copied().unwrap_or(f64::NAN)));
        }
        values
    }
}

/// What a field of each record is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Label,
    Value(usize),
    /// A column of words, such as remarks.
    Remark,
    Unnamed,
}

/// The role of each of the header's fields, and the layout that they start.
pub(super) fn roles(head: &Head, label_name: Option<&[u8]>) -> (Vec<Role>, Layout) {
    let header = &head.header;
    let by_name = || header.iter().position(|field| label_name.is_some_and(|name| same_text(field, name)));
    let label = header.iter().position(|field| is_label_name(field)).or_else(by_name).unwrap_or(0);
    let mut names = Vec::new();
    let mut role = |(place, name): (usize, &Vec<u8>)| {
        if place == label {
            Role::Label
        } else if is_blank(name) {
            Role::Unnamed
        } else if head.first_row.as_ref().and_then(|row| row.get(place)).is_some_and(is_words) {
            Role::Remark
        } else {
            names.push(name.trim_ascii().to_vec());
            Role::Value(names.len() - 1)
        }
    };
    let roles = header.iter().enumerate().map(&mut role).collect();
    (roles, Layout::new(header[label].trim_ascii().to_vec(), names))
}

/// Reads a table, plain or gzipped. `label_name` finds the labels in a file whose columns are in another order.
pub fn read(path: &Path, label_name: Option<&[u8]>) -> Result<Table> {
    let mut head = Head::read(path)?;
    if head.separator == b' ' {
        let cause = "no commas, semicolons or tabs separate the columns, and spaces cannot show which cells are \
                     blank; write the table as .csv or .tab";
        return Err(Error::at_line(path, head.header_line, cause));
    }
    let mut notes = Vec::new();
    if head.has_title {
        notes.push(format!("the text above the header on line {} was passed over", head.header_line));
    }
    if let Some(joined) = energyplus::rejoined(&head.header).filter(|_| head.separator == b',') {
        let mut widest = 0;
        Head::read(path)?.for_each_record(path, |record, _| {
            widest = widest.max(record.len());
            Ok(())
        })?;
        if widest <= joined.len() {
            notes.push("names with unquoted commas were put together again".into());
            head.header = joined;
        }
    }
    let (roles, layout) = roles(&head, label_name);
    if layout.columns() == 0 {
        let cause =
            "no column of numbers follows this header; a table has one header line, then labels and numbers";
        return Err(Error::at_line(path, head.header_line, cause));
    }
    if layout.names().iter().all(|name| is_number(name)) {
        notes.push(format!("line {} was taken as the header, though it holds numbers", head.header_line));
    }
    for (_, name) in roles.iter().zip(&head.header).filter(|(role, _)| **role == Role::Remark) {
        notes.push(format!("the column {} holds words and was passed over", quoted(name)));
    }

    let mut rows = Rows {
        lone_value: LoneValue::under(layout.names(), head.is_padded),
        table: Table { layout, notes, is_unterminated: false, cells: Vec::new(), row_ends: Vec::new() },
        roles,
        header: head.header.clone(),
        numbers: Numbers::new(head.separator),
        shifted: 0,
        not_finite: None,
        line: 0,
        last_width: 0,
        widest: 0,
    };
    let pads_rows = head.first_row.as_ref().is_some_and(is_padded);
    let unterminated = head.for_each_record(path, |record, line| rows.push(record, line))?;
    if let Some(last_byte) = unterminated
        && (rows.last_width < rows.widest || (pads_rows && last_byte != b' '))
    {
        return Err(Error::at_line(path, rows.line, "the file is cut short in the middle of this line"));
    }
    rows.finish(path, unterminated.is_some())
}

/// A table while its records are read.
struct Rows {
    table: Table,
    roles: Vec<Role>,
    header: Vec<Vec<u8>>,
    numbers: Numbers,
    lone_value: LoneValue,
    shifted: usize,
    /// How many cells are not finite, and where the first is.
    not_finite: Option<(usize, String)>,
    line: u64,
    last_width: usize,
    widest: usize,
}

impl Rows {
    fn push(&mut self, record: &csv::ByteRecord, line: u64) -> Result<(), String> {
        (self.line, self.last_width, self.widest) = (line, record.len(), self.widest.max(record.len()));
        let is_shifted = self.is_shifted(record)?;
        self.shifted += usize::from(is_shifted);
        let start = self.table.cells.len();
        let mut label: &[u8] = &[];
        for (place, field) in record.iter().enumerate() {
            let place = if is_shifted && place == 2 { 1 } else { place };
            let name = || quoted(&self.header[place]);
            match self.roles.get(place) {
                Some(Role::Label) => label = field,
                _ if is_blank(field) => {}
                Some(&Role::Value(column)) => {
                    match self
                        .numbers
                        .read(field, line)
                        .map_err(|cause| format!("under {}, {cause}", name()))?
                    {
                        Content::Number(value) => {
                            self.table.cells.resize(start + column, f64::NAN);
                            self.table.cells.push(value);
                        }
                        _ => {
                            let first = || (0, format!("{} on line {line} under {}", quoted(field), name()));
                            self.not_finite.get_or_insert_with(first).0 += 1;
                        }
                    }
                }
                Some(Role::Remark) if is_number(field) => {
                    return Err(format!(
                        "the column {} has a number here, but words in its first row; make them numbers or blanks",
                        name()
                    ));
                }
                Some(Role::Remark) => {}
                Some(Role::Unnamed) | None => {
                    return Err(format!(
                        "field {} holds {}, but has no name in the header",
                        place + 1,
                        quoted(field)
                    ));
                }
            }
        }
        self.table.row_ends.push(self.table.cells.len());
        self.table.layout.push_row(label)
    }

    /// Whether the record is `label,,value`, with a value that belongs in the first column.
    fn is_shifted(&self, record: &csv::ByteRecord) -> Result<bool, String> {
        let is_lone = self.lone_value != LoneValue::InSecondColumn
            && self.roles.starts_with(&[Role::Label, Role::Value(0)])
            && record.len() > 2
            && record.iter().enumerate().skip(1).all(|(place, field)| is_blank(field) != (place == 2));
        if is_lone && self.lone_value == LoneValue::Ambiguous {
            return Err(format!(
                "this value may belong to {} or to {}, since EnergyPlus's native writer spells both alike; \
                 write the table with ReadVarsESO (energyplus -r)",
                quoted(&self.header[1]),
                quoted(&self.header[2])
            ));
        }
        Ok(is_lone)
    }

    fn finish(self, path: &Path, is_unterminated: bool) -> Result<Table> {
        let mut table = Table { is_unterminated, ..self.table };
        if let Some((line, cause)) = self.numbers.doubt() {
            return Err(Error::at_line(path, line, cause));
        }
        if table.layout.rows() == 0 {
            return Err(Error::in_file(path, "there are no rows below the header"));
        }
        if self.shifted > 0 {
            table.notes.push(format!(
                "in {} rows, a value that EnergyPlus's native writer shifted was put back under {}",
                self.shifted,
                quoted(&table.layout.names()[0])
            ));
        }
        if let Some((count, first)) = self.not_finite {
            table
                .notes
                .push(format!("{count} cells are NaN or infinite and count as absent; the first is {first}"));
        }
        if is_unterminated {
            table
                .notes
                .push(format!("line {} has no line end; check that its last number is whole", self.line));
        }
        Ok(table)
    }
}

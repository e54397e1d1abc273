//! The table of each run's parameters.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::head::{Head, is_blank};
use super::numbers::{Content, Numbers, is_number, is_quantity};
use super::quoted;
use crate::{Error, Result};

/// Headings that mark the column of run names even when those are numbers. pandas leaves its index unnamed.
const KEY_NAMES: [&str; 12] =
    ["run", "runid", "runname", "id", "case", "name", "folder", "file", "sample", "simulation", "index", ""];

/// A row for each run.
#[derive(Clone, Debug)]
pub struct ParameterTable {
    pub path: PathBuf,
    /// The parameters; `x1`, `x2` and so on if the file has no header.
    pub names: Vec<String>,
    /// The run that each row names, if a column does.
    pub keys: Option<Vec<String>>,
    pub rows: Vec<Vec<f64>>,
    /// What the reader left out.
    pub notes: Vec<String>,
}

fn text(field: &[u8]) -> String {
    String::from_utf8_lossy(field.trim_ascii()).into_owned()
}

impl ParameterTable {
    /// The most parameters that a table may have.
    pub const MAX_PARAMETERS: usize = 1000;

    /// Reads a CSV file, or the bare numbers that `numpy.savetxt` writes.
    pub fn read(path: &Path) -> Result<Self> {
        let mut head = Head::read(path)?;
        let is_spaced = head.separator == b' ';
        let fields = |record: &mut dyn Iterator<Item = &[u8]>| -> Vec<Vec<u8>> {
            record.filter(|field| !(is_spaced && is_blank(field))).map(<[u8]>::to_vec).collect()
        };
        let mut header = fields(&mut head.header.iter().map(Vec::as_slice));
        if is_spaced && header[0] == b"#" {
            header.remove(0);
        }
        let header_line = head.header_line;
        if header.len() > Self::MAX_PARAMETERS + 1 {
            return Err(Error::at_line(
                path,
                header_line,
                format!("more than {} parameters", Self::MAX_PARAMETERS),
            ));
        }
        let mut records = Vec::new();
        if header.iter().all(|field| is_number(field)) {
            let names = (1..=header.len()).map(|column| format!("x{column}").into_bytes()).collect();
            records.push((header_line, std::mem::replace(&mut header, names)));
        }
        head.for_each_record(path, |record, line| {
            let mut record = fields(&mut record.iter());
            if record.iter().skip(header.len()).any(|field| !is_blank(field)) {
                return Err(format!("this row has more fields than the {} of the header", header.len()));
            }
            record.resize(header.len(), Vec::new());
            records.push((line, record));
            Ok(())
        })?;
        if records.is_empty() {
            return Err(Error::in_file(path, "there are no rows below the header; give one for each run"));
        }

        let cells = |column: usize| records.iter().map(move |(_, record)| record[column].as_slice());
        let has_numbers = |&column: &usize| cells(column).any(is_quantity);
        let is_key_name = |&column: &usize| {
            let name = text(&header[column]).to_lowercase().replace([' ', '_', '-'], "");
            KEY_NAMES.contains(&name.as_str()) && cells(column).any(|cell| !is_blank(cell))
        };
        let is_distinct = |&column: &usize| cells(column).collect::<HashSet<_>>().len() == records.len();
        let columns = || 0..header.len();
        let key = (columns().filter(is_key_name).min_by_key(has_numbers))
            .or_else(|| columns().find(|column| !has_numbers(column) && is_distinct(column)));

        let mut table = Self {
            path: path.to_owned(),
            names: Vec::new(),
            keys: None,
            rows: Vec::new(),
            notes: Vec::new(),
        };
        let mut parameters = Vec::new();
        for column in columns().filter(|&column| Some(column) != key) {
            let name = text(&header[column]);
            if has_numbers(&column) && !is_key_name(&column) {
                if table.names.contains(&name) {
                    return Err(Error::at_line(path, header_line, format!("two columns are named `{name}`")));
                }
                table.names.push(name);
                parameters.push(column);
            } else if cells(column).any(|cell| !is_blank(cell)) {
                table.notes.push(format!(
                    "the column {} is no numeric parameter and was passed over",
                    quoted(&header[column])
                ));
            }
        }
        if parameters.is_empty() {
            return Err(Error::at_line(path, header_line, "no column below this header holds plain numbers"));
        }

        let mut numbers = Numbers::new(head.separator);
        for (line, record) in &records {
            let value = |&column: &usize| {
                let cause = match numbers.read(&record[column], *line) {
                    Ok(Content::Number(value)) => return Ok(value),
                    Ok(_) => "the value is missing or not finite; every run needs a number for it".to_owned(),
                    Err(cause) => cause,
                };
                Err(Error::at_line(path, *line, format!("under {}, {cause}", quoted(&header[column]))))
            };
            table.rows.push(parameters.iter().map(value).collect::<Result<_>>()?);
        }
        if let Some((line, cause)) = numbers.doubt() {
            return Err(Error::at_line(path, line, cause));
        }
        if let Some(key) = key {
            let mut seen = HashSet::new();
            let mut repeats = records.iter().filter(|(_, record)| !seen.insert(record[key].trim_ascii()));
            if let Some((line, record)) = repeats.next() {
                return Err(Error::at_line(
                    path,
                    *line,
                    format!("a second row for the run {}", quoted(&record[key])),
                ));
            }
            table.keys = Some(cells(key).map(text).collect());
        }
        Ok(table)
    }
}

//! A table without its numbers, and how two of them may differ.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use hotloop_device::stats::fields::Shape;
use serde::{Deserialize, Serialize};

use super::quoted;

/// The most rows times columns that a table may have.
pub const MAX_CELLS: usize = u32::MAX as usize;

/// The header and the labels of a table. Both are kept as the bytes that the file had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    label_name: Vec<u8>,
    names: Vec<Vec<u8>>,
    labels: Vec<u8>,
    label_bounds: Vec<u32>,
}

/// A spreadsheet may change letter case and spacing; neither makes another name or label.
fn comparable(text: &[u8]) -> impl Iterator<Item = u8> {
    let words = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.flat_map(|word| word.iter().map(u8::to_ascii_lowercase).chain(*b" "))
}

pub(super) fn same_text(a: &[u8], b: &[u8]) -> bool {
    a == b || comparable(a).eq(comparable(b))
}

impl Layout {
    /// A header with no rows yet.
    pub fn new(label_name: Vec<u8>, names: Vec<Vec<u8>>) -> Self {
        Self { label_name, names, labels: Vec::new(), label_bounds: vec![0] }
    }

    /// Adds a row, or says which limit it would pass.
    pub fn push_row(&mut self, label: &[u8]) -> Result<(), String> {
        if (self.rows() + 1) * self.columns() > MAX_CELLS {
            return Err(format!("the table has more than {MAX_CELLS} cells; split it into several files"));
        }
        self.labels.extend_from_slice(label.trim_ascii_end());
        let end = u32::try_from(self.labels.len()).map_err(|_| "the labels take more than 4 GiB")?;
        self.label_bounds.push(end);
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.label_bounds.len() - 1
    }

    /// Value columns, which leaves out the labels'.
    pub fn columns(&self) -> usize {
        self.names.len()
    }

    pub fn cells(&self) -> usize {
        self.rows() * self.columns()
    }

    /// The heading of the labels' column.
    pub fn label_name(&self) -> &[u8] {
        &self.label_name
    }

    pub fn names(&self) -> &[Vec<u8>] {
        &self.names
    }

    pub fn label(&self, row: usize) -> &[u8] {
        &self.labels[self.label_bounds[row] as usize..self.label_bounds[row + 1] as usize]
    }

    /// What the fast path holds a file to.
    pub fn shape(&self) -> Shape<'_> {
        Shape { columns: self.columns() as u32, labels: &self.labels, label_bounds: &self.label_bounds }
    }

    /// Whether a deserialised layout can be indexed.
    pub(crate) fn is_sound(&self) -> bool {
        let bounds = &self.label_bounds;
        bounds.len() > 1
            && bounds.is_sorted()
            && bounds[self.rows()] as usize == self.labels.len()
            && (1..=MAX_CELLS).contains(&self.cells())
    }

    /// Whether every label can stand unquoted in a file with this separator, and tells its row from an empty one.
    pub(super) fn has_plain_labels(&self, separator: u8) -> bool {
        memchr::memchr3(separator, b'"', b'\n', &self.labels).is_none()
            && self.label_bounds.windows(2).all(|bounds| bounds[0] < bounds[1])
    }

    /// Equal for layouts that [`Layout::columns_in`] accepts for each other.
    pub fn signature(&self) -> u64 {
        let mut names: Vec<Vec<u8>> = self.names.iter().map(|name| comparable(name).collect()).collect();
        names.sort();
        let mut text: Vec<u8> = comparable(&self.label_name).collect();
        (0..self.rows()).for_each(|row| text.extend(comparable(self.label(row)).chain(*b"\n")));
        let mut hasher = DefaultHasher::new();
        (names, text).hash(&mut hasher);
        hasher.finish()
    }

    /// For each column of `self`, its place in `other`; or how `other` differs, where `self` is from `source`.
    pub fn columns_in(&self, other: &Self, source: &str) -> Result<Vec<usize>, String> {
        if !same_text(&self.label_name, &other.label_name) {
            let (found, expected) = (quoted(&other.label_name), quoted(&self.label_name));
            return Err(format!("its header starts with {found}, where {source} has {expected}"));
        }
        let mut places: HashMap<Vec<u8>, Vec<usize>> = HashMap::new();
        for (place, name) in other.names.iter().enumerate().rev() {
            places.entry(comparable(name).collect()).or_default().push(place);
        }
        let find = |name: &Vec<u8>| {
            let place = places.get_mut(&comparable(name).collect::<Vec<_>>()).and_then(Vec::pop);
            place.ok_or_else(|| format!("its header lacks the column {}, which {source} has", quoted(name)))
        };
        let order = self.names.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        if let Some(&extra) = places.values().flatten().min() {
            return Err(format!(
                "its header has the column {}, which {source} lacks",
                quoted(&other.names[extra])
            ));
        }

        let (rows, expected_rows) = (other.rows(), self.rows());
        let first_difference =
            (0..rows.min(expected_rows)).find(|&row| !same_text(self.label(row), other.label(row)));
        let difference = match first_difference {
            Some(row) => {
                let (found, expected) = (quoted(other.label(row)), quoted(self.label(row)));
                format!("row {} of its {rows} has the label {found}, where {source} has {expected}", row + 1)
            }
            None if rows < expected_rows => {
                format!("it is cut short: it has {rows} rows, where {source} has {expected_rows}")
            }
            None if rows > expected_rows => format!("it has {rows} rows, where {source} has {expected_rows}"),
            None => return Ok(order),
        };
        Err(if self.names.iter().any(|name| super::energyplus::is_each_call(name)) {
            format!(
                "{difference}; `Each Call` rows follow each run's own time steps, so report at `TimeStep` instead"
            )
        } else {
            difference
        })
    }
}

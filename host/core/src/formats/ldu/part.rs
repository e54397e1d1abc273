//! The entries of one LDU file, checked against each other.

use std::collections::HashMap;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use super::dictionary::{List, Tokens};
use crate::formats::text::{quoted, real, whole};
use crate::{Error, Result};

/// How many items a list like `1000{0}` may claim beyond those that the file writes out.
const MOST_IMPLIED_ITEMS: usize = 1 << 20;

/// What lies across a coupled patch.
pub enum Partner {
    Patch(String),
    Rank {
        own: usize,
        other: usize,
    },
    /// A cell for each coefficient, numbered as in the whole system.
    Cells(Vec<u32>),
}

pub struct Interface {
    pub name: String,
    pub line: u64,
    pub partner: Partner,
    pub cells: Vec<u32>,
    pub coefficients: Vec<f64>,
}

/// A whole system, or one rank's share of it.
pub struct Part {
    pub path: PathBuf,
    /// Its rank and the number of all, if it says.
    pub rank_of: Option<(usize, usize)>,
    pub lower_addr: Vec<u32>,
    pub upper_addr: Vec<u32>,
    pub diag: Vec<f64>,
    pub upper: Vec<f64>,
    pub lower: Option<Vec<f64>>,
    pub source: Option<Vec<f64>>,
    pub psi: Option<Vec<f64>>,
    pub interfaces: Vec<Interface>,
}

/// The known entries of the top level, or of one interface.
#[derive(Default)]
struct Entries {
    line: u64,
    words: HashMap<String, String>,
    counts: HashMap<String, usize>,
    labels: HashMap<String, List<usize>>,
    scalars: HashMap<String, List<f64>>,
}

impl Entries {
    fn read(&mut self, tokens: &mut Tokens, key: &str) -> Result<()> {
        let word = |word: &[u8]| Ok(String::from_utf8_lossy(word).into_owned());
        let is_repeat = match key {
            "type" | "neighbourPatch" => self.words.insert(key.into(), tokens.single(word)?).is_some(),
            "nCells" | "myProcNo" | "neighbProcNo" | "nProcs" => {
                self.counts.insert(key.into(), tokens.single(whole)?).is_some()
            }
            "lowerAddr" | "upperAddr" | "faceCells" | "neighbourCells" => {
                self.labels.insert(key.into(), tokens.list(whole)?).is_some()
            }
            "diag" | "upper" | "lower" | "source" | "psi" | "bouCoeffs" => {
                self.scalars.insert(key.into(), tokens.list(real)?).is_some()
            }
            "FoamFile" | "field" => return tokens.skip_value(),
            // A misspelt `lower` or `interfaces`, if skipped, would give another matrix.
            _ => return Err(tokens.error(format!("{} is not a key of an LDU file", quoted(key.as_bytes())))),
        };
        if is_repeat { Err(tokens.error(format!("{key} is given twice"))) } else { Ok(()) }
    }

    fn missing(&self, path: &Path, key: &str) -> Error {
        Error::at_line(path, self.line, format!("the entry {key} is missing"))
    }

    fn count(&self, path: &Path, key: &str) -> Result<usize> {
        self.counts.get(key).copied().ok_or_else(|| self.missing(path, key))
    }

    fn word(&self, path: &Path, key: &str) -> Result<&str> {
        self.words.get(key).map(String::as_str).ok_or_else(|| self.missing(path, key))
    }

    fn cells(&mut self, path: &Path, key: &str, cells: usize) -> Result<Vec<u32>> {
        let list = self.labels.remove(key).ok_or_else(|| self.missing(path, key))?;
        let line = list.line;
        if !list.is_explicit() && list.length > MOST_IMPLIED_ITEMS {
            return Err(Error::at_line(path, line, format!("{key} names one cell {} times", list.length)));
        }
        let check = |(at, cell)| match u32::try_from(cell) {
            Ok(label) if cell < cells => Ok(label),
            _ => Err(Error::at_line(
                path,
                line,
                format!("item {at} of {key} is cell {cell}, but nCells is {cells}"),
            )),
        };
        list.into_vec().into_iter().enumerate().map(check).collect()
    }

    fn optional_scalars(&mut self, path: &Path, key: &str, length: usize) -> Result<Option<Vec<f64>>> {
        match self.scalars.remove(key) {
            Some(list) if list.length != length => Err(Error::at_line(
                path,
                list.line,
                format!("{key} has {} items where {length} are needed", list.length),
            )),
            list => Ok(list.map(List::into_vec)),
        }
    }

    fn scalars(&mut self, path: &Path, key: &str, length: usize) -> Result<Vec<f64>> {
        self.optional_scalars(path, key, length)?.ok_or_else(|| self.missing(path, key))
    }

    fn into_interface(mut self, path: &Path, name: String, cells: usize) -> Result<Interface> {
        let partner = match self.word(path, "type")? {
            "cyclic" => Partner::Patch(self.word(path, "neighbourPatch")?.to_owned()),
            "processor" => {
                Partner::Rank { own: self.count(path, "myProcNo")?, other: self.count(path, "neighbProcNo")? }
            }
            "cells" => Partner::Cells(self.cells(path, "neighbourCells", usize::MAX)?),
            other => {
                let cause = format!(
                    "interfaces must be cyclic or processor or cells, not {}",
                    quoted(other.as_bytes())
                );
                return Err(Error::at_line(path, self.line, cause));
            }
        };
        let cells = self.cells(path, "faceCells", cells)?;
        let coefficients = self.scalars(path, "bouCoeffs", cells.len())?;
        if matches!(&partner, Partner::Cells(across) if across.len() != cells.len()) {
            return Err(Error::at_line(path, self.line, "neighbourCells and faceCells differ in length"));
        }
        Ok(Interface { name, line: self.line, partner, cells, coefficients })
    }
}

impl Part {
    pub fn read(reader: Box<dyn BufRead + '_>, path: &Path) -> Result<Self> {
        let mut tokens = Tokens::new(reader, path);
        let (mut top, mut patches) = (Entries::default(), None);
        tokens.each_entry(|tokens, key| match key {
            "interfaces" => {
                let patches = patches.get_or_insert_with(Vec::new);
                tokens.each_inner_entry(|tokens, name| {
                    let mut patch = Entries { line: tokens.line(), ..Entries::default() };
                    tokens.each_inner_entry(|tokens, key| patch.read(tokens, key))?;
                    patches.push((name.to_owned(), patch));
                    Ok(())
                })
            }
            _ => top.read(tokens, key),
        })?;
        top.line = tokens.line();
        // It comes last, so a file without it may have been cut between two entries.
        let patches = patches.ok_or_else(|| {
            tokens.error("interfaces is missing; if there are none, write \"interfaces {}\"")
        })?;

        let cells = top.count(path, "nCells")?;
        let lower_addr = top.cells(path, "lowerAddr", cells)?;
        let upper_addr = top.cells(path, "upperAddr", cells)?;
        let faces = lower_addr.len();
        if upper_addr.len() != faces {
            return Err(
                tokens.error(format!("lowerAddr has {faces} items and upperAddr {}", upper_addr.len()))
            );
        }
        let is_backed =
            top.scalars.get("diag").is_some_and(List::is_explicit) || cells <= 2 * faces + MOST_IMPLIED_ITEMS;
        if (cells == 0 && top.counts.get("nProcs").is_none_or(|&ranks| ranks < 2)) || !is_backed {
            return Err(tokens.error(format!("nCells is {cells}, which does not fit {faces} faces")));
        }
        let rank_of =
            top.counts.get("nProcs").map(|&ranks| Ok((top.count(path, "myProcNo")?, ranks))).transpose()?;
        if let Some((rank, ranks)) = rank_of.filter(|(rank, ranks)| rank >= ranks) {
            return Err(tokens.error(format!("myProcNo is {rank}, but nProcs is {ranks}")));
        }
        Ok(Self {
            path: path.to_owned(),
            rank_of,
            lower_addr,
            upper_addr,
            diag: top.scalars(path, "diag", cells)?,
            upper: top.scalars(path, "upper", faces)?,
            lower: top.optional_scalars(path, "lower", faces)?,
            source: top.optional_scalars(path, "source", cells)?,
            psi: top.optional_scalars(path, "psi", cells)?,
            interfaces: patches
                .into_iter()
                .map(|(name, patch)| patch.into_interface(path, name, cells))
                .collect::<Result<_>>()?,
        })
    }
}

//! Lists of unknowns, as users type or save them.

use std::io::BufRead;
use std::path::Path;

use super::content::{self, Content};
use super::entries::index;
use super::text::{Lines, before_comment, integer};
use super::{market, numpy};
use crate::matrix::{check_limit, zeroed};
use crate::process::with_threads;
use crate::{Error, Result};

/// Reads distinct unknowns of a matrix of this `order`. The file counts them from 1, and the result from 0.
///
/// The file is plain text, a Matrix Market array or a `.npy` array. Its order is kept.
pub fn read_unknowns(path: &Path, order: usize) -> Result<Vec<u32>> {
    check_limit(order)?;
    let mut list = List { unknowns: Vec::new(), is_listed: zeroed(order)? };
    with_threads(|| match content::open(path)? {
        (Content::Npy, reader) => {
            (1..).zip(numpy::read_list(reader, path)?).try_for_each(|(item, unknown)| {
                list.push(unknown).map_err(|cause| Error::in_file(path, format!("in item {item}, {cause}")))
            })
        }
        (Content::Npz, _) => {
            Err(Error::in_file(path, "this is a zip archive; save the list with numpy.save"))
        }
        (content, reader) => read_text(reader, path, matches!(content, Content::Market), &mut list),
    })?;
    if list.unknowns.is_empty() {
        return Err(Error::in_file(path, "the file lists no unknown"));
    }
    Ok(list.unknowns)
}

struct List {
    unknowns: Vec<u32>,
    is_listed: Vec<bool>,
}

impl List {
    /// The error is the cause to show.
    fn push(&mut self, number: i64) -> Result<(), String> {
        if number == 0 {
            return Err("there is an unknown 0, but they count from 1".into());
        }
        let unknown = index(number, "unknown", self.is_listed.len())?;
        if std::mem::replace(&mut self.is_listed[unknown as usize], true) {
            return Err(format!("unknown {number} is listed a second time"));
        }
        self.unknowns.push(unknown);
        Ok(())
    }
}

/// Whether a word may be part of a title. One that holds a number, or stands for a missing one, may be part of the list.
fn is_name(word: &[u8]) -> bool {
    let word = String::from_utf8_lossy(word).to_lowercase();
    let is_missing_mark = ["nan", "inf", "-inf", "na", "n/a"].contains(&&*word);
    !is_missing_mark
        && !word
            .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
            .any(|piece| piece.starts_with(char::is_numeric))
}

/// R starts each line that it prints with the position of its first element, as in `[1] 5 2 3`.
fn without_position(line: &[u8]) -> &[u8] {
    let inside = line.trim_ascii_start().strip_prefix(b"[").unwrap_or_default();
    match inside.split_at(inside.iter().take_while(|byte| byte.is_ascii_digit()).count()) {
        ([_, ..], [b']', rest @ ..]) if rest.trim_ascii_start().first().is_some_and(u8::is_ascii_digit) => {
            rest
        }
        _ => line,
    }
}

fn read_text(reader: impl BufRead, path: &Path, has_banner: bool, list: &mut List) -> Result<()> {
    let lines = &mut Lines::new(reader, path).allowing(list.is_listed.len());
    let promised = has_banner.then(|| market::read_list_header(lines)).transpose()?;
    while lines.advance()? {
        let is_gap = |byte: &u8| byte.is_ascii_whitespace() || b",;[]\"".contains(byte);
        let words =
            without_position(before_comment(lines.line())).split(is_gap).filter(|word| !word.is_empty());
        let is_first = list.unknowns.is_empty() && !has_banner;
        if is_first && words.clone().all(is_name) {
            continue;
        }
        for word in words {
            let hint = if is_first { "; if this line is a title, start it with #" } else { "" };
            let number = integer(word).map_err(|cause| lines.error(cause + hint))?;
            list.push(number).map_err(|cause| lines.error(cause))?;
        }
    }
    match (list.unknowns.len(), promised) {
        (found, Some(promised)) if found != promised => {
            Err(lines.error(format!("there are {found} unknowns where the header gives {promised}")))
        }
        _ => Ok(()),
    }
}

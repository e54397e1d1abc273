//! Numbered lines and numbers, for the matrix formats.

use std::fmt::Display;
use std::io::{self, BufRead, Cursor, Read};
use std::path::Path;

use crate::{Error, Result};

/// A longer line is refused, so that a file of the wrong kind cannot fill memory.
pub(super) const LONGEST_LINE: usize = 1 << 20;
pub(super) const TOO_LONG: &str = "the line is longer than 1 MB, so this is no matrix in a text format";
pub(super) const CUT_IN_A_NUMBER: &str =
    "the file seems cut short in a number; if it is whole, end it with a line break";

/// A text file's lines, one at a time, and errors that point at the current one.
pub(crate) struct Lines<'a> {
    reader: Box<dyn BufRead + 'a>,
    path: &'a Path,
    bytes: Vec<u8>,
    number: u64,
    longest: usize,
}

impl<'a> Lines<'a> {
    /// `path` names the source in errors.
    pub fn new(reader: impl BufRead + 'a, path: &'a Path) -> Self {
        Self { reader: Box::new(reader), path, bytes: Vec::new(), number: 0, longest: LONGEST_LINE }
    }

    /// Makes room for `count` numbers on one line.
    pub fn allowing(self, count: usize) -> Self {
        Self { longest: LONGEST_LINE.saturating_add(count.saturating_mul(64)), ..self }
    }

    /// Moves to the next line, or returns `false` at the end.
    pub fn advance(&mut self) -> Result<bool> {
        self.bytes.clear();
        let length = (&mut self.reader).take(self.longest as u64).read_until(b'\n', &mut self.bytes);
        let length = length.map_err(|cause| self.unreadable(cause))?;
        self.number += u64::from(length > 0);
        if self.number == 1 && matches!(self.bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            return Err(self.error("the text is in UTF-16; save the file as UTF-8"));
        }
        if self.number == 1 && self.line().contains(&b'\r') {
            return Err(self
                .error("the lines end in a bare carriage return; save the file with LF or CRLF line ends"));
        }
        if length == self.longest {
            return Err(self.error(TOO_LONG));
        }
        Ok(length > 0)
    }

    /// Steps back, so that the current line is read again.
    pub fn retreat(&mut self) {
        let line = std::mem::take(&mut self.bytes);
        self.number -= u64::from(!line.is_empty());
        self.put_back(line);
    }

    /// Makes `text` the next to be read.
    pub fn put_back(&mut self, text: Vec<u8>) {
        let rest = std::mem::replace(&mut self.reader, Box::new(io::empty()));
        self.reader = Box::new(Cursor::new(text).chain(rest));
    }

    /// The text after the current line, for a caller that will [`Lines::pass`] the lines that it takes.
    pub fn rest(&mut self) -> &mut dyn Read {
        &mut self.reader
    }

    pub fn pass(&mut self, lines: u64) {
        self.number += lines;
    }

    /// The current line, without a byte-order mark or trailing white space.
    pub fn line(&self) -> &[u8] {
        trimmed(&self.bytes)
    }

    /// The current line's words.
    pub fn words(&self) -> impl Iterator<Item = &[u8]> {
        self.line().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
    }

    /// Moves to the next line that is not blank, or returns `false` at the end.
    pub fn advance_to_text(&mut self) -> Result<bool> {
        while self.advance()? {
            if !self.line().is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For formats whose numbers end in an exponent: refuses a last line that stops short of one.
    pub fn check_last_exponent(&self) -> Result<()> {
        let digits = self.bytes.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        match self.bytes[..self.bytes.len() - digits].last() {
            None if digits == 0 => Ok(()),
            Some(byte) if digits == 0 && byte.is_ascii_whitespace() => Ok(()),
            Some(b'+' | b'-') if digits >= 2 => Ok(()),
            _ => Err(self.error(CUT_IN_A_NUMBER)),
        }
    }

    /// Whether the current line has its line end.
    pub fn is_finished(&self) -> bool {
        self.bytes.ends_with(b"\n")
    }

    /// The current line's number, from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn path(&self) -> &Path {
        self.path
    }

    pub fn error(&self, cause: impl Display) -> Error {
        Error::at_line(self.path, self.number.max(1), cause)
    }

    /// A failure to read the next line.
    pub fn unreadable(&self, cause: io::Error) -> Error {
        Error::at_line(self.path, self.number + 1, format!("cannot read on: {cause}"))
    }
}

/// A line without a byte-order mark or trailing white space.
pub(super) fn trimmed(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_end()
}

/// A line up to the first word that starts with `%` or `#`. Inside a word they start no comment: `1.#INF` is not 1.
pub(super) fn before_comment(line: &[u8]) -> &[u8] {
    let starts_word = |&at: &usize| at == 0 || line[at - 1].is_ascii_whitespace();
    &line[..memchr::memchr2_iter(b'%', b'#', line).find(starts_word).unwrap_or(line.len())]
}

/// A line's fields before any comment, without padding or quotes, and without empty ones at its end. A space as the
/// `separator` stands for any white space.
pub(super) fn fields(line: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let is_spaced = separator == b' ';
    let mut line = before_comment(line).trim_ascii();
    while let Some(shorter) = line.strip_suffix(&[separator]) {
        line = shorter.trim_ascii_end();
    }
    line.split(move |byte| if is_spaced { byte.is_ascii_whitespace() } else { *byte == separator })
        .filter(move |field| !(line.is_empty() || is_spaced && field.is_empty()))
        .map(|field| match field.trim_ascii() {
            [b'"', inside @ .., b'"'] => inside.trim_ascii(),
            bare => bare,
        })
}

/// The characters of a number, without its sign.
#[inline(always)]
pub(super) fn unsigned_length(number: &[u8]) -> usize {
    number.len() - usize::from(number.first() == Some(&b'-'))
}

/// Whether a file that has no line end after a number of `length` characters was cut there. A program that writes many
/// long numbers leaves a shorter one at the very end only if it was stopped.
pub(super) fn seems_cut(length: usize, count_before: usize, shortest_before: usize) -> bool {
    const MANY: usize = 8;
    count_before.min(shortest_before) >= MANY && length < shortest_before
}

/// The start of `text` in quotes, fit for a message.
pub(crate) fn quoted(text: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&text[..text.len().min(40)]))
}

/// A count or an index. The error is the cause to show.
pub(crate) fn whole(word: &[u8]) -> Result<usize, String> {
    let parsed = str::from_utf8(word).ok().and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| format!("{} is not a whole number from 0 up", quoted(word)))
}

/// A whole number, also where it is written as `1.0e+00`. The error is the cause to show.
pub(super) fn integer(word: &[u8]) -> Result<i64, String> {
    let parsed = str::from_utf8(word).ok().and_then(|text| text.parse().ok());
    parsed
        .or_else(|| as_integer(real(word).ok()?))
        .ok_or_else(|| format!("{} is not a whole number", quoted(word)))
}

pub(super) fn as_integer(value: f64) -> Option<i64> {
    Some(value as i64).filter(|&whole| whole as f64 == value)
}

/// A finite number, as C or Fortran writes it. The error is the cause to show.
pub fn real(word: &[u8]) -> Result<f64, String> {
    let text = str::from_utf8(word).unwrap_or_default();
    match text.parse().ok().or_else(|| fortran_real(text)) {
        Some(value) if f64::is_finite(value) => Ok(value),
        Some(_) => Err(format!("{} is not finite; check the program that wrote the file", quoted(word))),
        None if text.contains(',') => Err(format!(
            "{} is not a number; write a point before the decimals, and spaces between numbers",
            quoted(word)
        )),
        None => Err(format!("{} is not a number", quoted(word))),
    }
}

/// Fortran writes `1.5D+03`, and drops the letter from an exponent of three digits: `1.5-103`.
fn fortran_real(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['D', 'd']).or_else(|| {
        let (mantissa, exponent) = text.split_at(text.rfind(['+', '-'])?);
        (mantissa.contains('.') && exponent.len() == 4).then_some((mantissa, exponent))
    })?;
    format!("{mantissa}e{exponent}").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_as_c_and_fortran_write_them() {
        for (text, value) in [("+.5", 0.5), ("1.5D+03", 1500.0), ("-2d-2", -0.02), ("-1.5-103", -1.5e-103)] {
            assert_eq!(real(text.as_bytes()), Ok(value));
        }
        for text in ["", "-", "nan", "1e999", "1,5", "1-2", "1.5D", "0x10"] {
            assert!(real(text.as_bytes()).is_err(), "{text}");
        }
    }
}

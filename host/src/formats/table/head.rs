//! Finding a file's separator and header, and reading the records below them.

use std::io::{self, BufRead, Cursor, Read};
use std::path::Path;

use csv::ByteRecord;

use super::energyplus::LABEL_NAME;
use super::numbers::is_number;
use crate::formats::file;
use crate::{Error, Result};

/// The longest line that is read.
pub(super) const MAX_LINE_BYTES: u64 = 32 << 20;
/// The most separators of one kind in a line of the head, whose fields are all held at once.
const MAX_SEPARATORS: usize = 1_000_000;
/// The header must be among this many lines.
const HEAD_LINES: usize = 24;
/// Of wide tables, fewer lines are looked at.
const HEAD_BYTES: usize = 1 << 16;
const TOO_LONG: &str = "the line is longer than 32 MiB, or a quote is not closed";

/// The start of a file.
pub(super) struct Head {
    pub separator: u8,
    pub terminator: u8,
    /// The header's fields, untrimmed, up to the last that is not blank.
    pub header: Vec<Vec<u8>>,
    pub header_line: u64,
    /// Whether the header ends with a space, as every line from ReadVarsESO does.
    pub is_padded: bool,
    /// Whether there is text above the header.
    pub has_title: bool,
    pub first_row: Option<ByteRecord>,
    /// Everything below the header.
    pub rows: Box<dyn BufRead + Send>,
}

pub(super) fn is_blank(field: &[u8]) -> bool {
    field.trim_ascii().is_empty()
}

pub(super) fn is_label_name(field: &[u8]) -> bool {
    field.trim_ascii().eq_ignore_ascii_case(LABEL_NAME)
}

pub(super) fn is_padded(record: &ByteRecord) -> bool {
    record.as_slice().iter().rfind(|&&byte| byte != b'\r') == Some(&b' ')
}

fn filled(record: &ByteRecord) -> usize {
    record.iter().filter(|field| !is_blank(field)).count()
}

/// Whether the record is empty, or the fence around a table that was copied from Markdown.
fn is_filler(record: &ByteRecord) -> bool {
    record.iter().all(is_blank) || (record.len() == 1 && record[0].starts_with(b"```"))
}

fn csv_reader<R: Read>(text: R, separator: u8, terminator: u8) -> csv::Reader<R> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .terminator(csv::Terminator::Any(terminator));
    builder.buffer_capacity(1 << 16).from_reader(text)
}

/// The first records under one separator, each with the offset of its end.
fn first_records(text: &[u8], separator: u8, terminator: u8) -> Vec<(ByteRecord, usize)> {
    let mut reader = csv_reader(text, separator, terminator);
    let next = || {
        let mut record = ByteRecord::new();
        reader.read_byte_record(&mut record).ok()?.then(|| (record, reader.position().byte() as usize))
    };
    std::iter::from_fn(next).filter(|(record, _)| !is_filler(record)).take(HEAD_LINES).collect()
}

/// How well a separator fits: whether it sets off `Date/Time`, how many numbers it sets off, how many lines it splits.
fn fit(records: &[(ByteRecord, usize)]) -> (bool, usize, usize) {
    let split = || records.iter().map(|(record, _)| record).filter(|record| record.len() > 1);
    let numbers = split().flatten().filter(|field| is_number(field)).count();
    (split().flatten().any(is_label_name), numbers, if numbers == 0 { split().count() } else { 0 })
}

/// The header is the record with `Date/Time`; else the first that has no numbers and is wider than all above it.
fn find_header(records: &[(ByteRecord, usize)]) -> usize {
    let records = || records.iter().map(|(record, _)| record);
    let widest = records().map(filled).max().unwrap_or(0);
    let by_name = records().position(|record| record.len() > 1 && record.iter().any(is_label_name));
    let by_width = || {
        // An unnamed label column, as pandas writes it, leaves the header one short.
        let width = |record: &ByteRecord| filled(record) + usize::from(is_blank(&record[0]));
        let (index, record) = records().enumerate().find(|(_, record)| width(record) >= widest)?;
        (!record.iter().any(is_number)).then_some(index)
    };
    by_name.or_else(by_width).or_else(|| records().position(|record| filled(record) > 1)).unwrap_or(0)
}

impl Head {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let mut rest = file::open(path)?;
        let mut text = Vec::new();
        for line in 1..=HEAD_LINES as u64 {
            let read = rest.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut text);
            let length = read.map_err(|cause| unreadable(path, line, &cause))?;
            if length as u64 == MAX_LINE_BYTES {
                return Err(Error::at_line(path, line, TOO_LONG));
            }
            let count =
                |separator: &u8| memchr::memchr_iter(*separator, &text[text.len() - length..]).count();
            let most =
                b",;\t".iter().map(count).max().filter(|&most| most > 0).unwrap_or_else(|| count(&b' '));
            if most > MAX_SEPARATORS {
                return Err(Error::at_line(
                    path,
                    line,
                    format!("the line has more than {MAX_SEPARATORS} columns"),
                ));
            }
            if length == 0 || (line >= 3 && text.len() > HEAD_BYTES) {
                break;
            }
        }
        if text.iter().take(4).any(|&byte| byte == 0) || text.starts_with(b"\x1f\x8b") {
            let cause =
                "this is not plain text; save it as CSV in UTF-8, or end its name in .gz if it is gzipped";
            return Err(Error::at_line(path, 1, cause));
        }

        let terminator =
            if text.contains(&b'\r') && !text.trim_ascii_end().contains(&b'\n') { b'\r' } else { b'\n' };
        let candidates = b",;\t".iter().filter(|&&separator| text.contains(&separator));
        let splits = candidates.map(|&separator| (separator, first_records(&text, separator, terminator)));
        let (separator, records) = splits
            .max_by_key(|(_, records)| fit(records))
            .unwrap_or_else(|| (b' ', first_records(&text, b' ', terminator)));
        let index = find_header(&records);
        let Some((header, end)) = records.get(index) else {
            return Err(Error::in_file(path, "the file is empty"));
        };

        let header_line = 1 + text[..end - 1].iter().filter(|&&byte| byte == terminator).count() as u64;
        let is_padded = is_padded(header);
        let mut header: Vec<_> = header.iter().map(<[u8]>::to_vec).collect();
        while header.pop_if(|field| is_blank(field)).is_some() {}
        Ok(Self {
            separator,
            terminator,
            header,
            header_line,
            is_padded,
            has_title: index > 0,
            first_row: records.get(index + 1).map(|(record, _)| record.clone()),
            rows: Box::new(Cursor::new(text.split_off(*end)).chain(rest)),
        })
    }

    /// Hands `visit` each record below the header that is not empty, with its line.
    /// Returns the last byte of a file that does not end with a line end.
    pub(super) fn for_each_record(
        &mut self,
        path: &Path,
        mut visit: impl FnMut(&ByteRecord, u64) -> Result<(), String>,
    ) -> Result<Option<u8>> {
        let rows = LastByte { text: self.rows.by_ref().take(0), last: self.terminator };
        let mut reader = csv_reader(rows, self.separator, self.terminator);
        let mut record = ByteRecord::new();
        let mut line = self.header_line;
        loop {
            reader.get_mut().text.set_limit(MAX_LINE_BYTES);
            let found =
                reader.read_byte_record(&mut record).map_err(|cause| unreadable(path, line + 1, &cause))?;
            if reader.get_ref().text.limit() == 0 {
                return Err(Error::at_line(path, line + 1, TOO_LONG));
            }
            if !found {
                return Ok(Some(reader.get_ref().last).filter(|last| !b"\r\n`".contains(last)));
            }
            line = (line + 1).max(self.header_line + reader.position().line() - 1);
            if !is_filler(&record) {
                visit(&record, line).map_err(|cause| Error::at_line(path, line, cause))?;
            }
        }
    }
}

fn unreadable(path: &Path, line: u64, cause: &dyn std::error::Error) -> Error {
    if file::is_gzipped(path) {
        Error::at_line(path, line, format!("the gzip data is cut short or damaged ({cause})"))
    } else {
        Error::in_file(path, cause)
    }
}

struct LastByte<R> {
    text: R,
    last: u8,
}

impl<R: Read> Read for LastByte<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        self.last = buffer[..length].last().copied().unwrap_or(self.last);
        Ok(length)
    }
}

/// Whether the file's header has EnergyPlus's `Date/Time`.
pub fn is_time_series(path: &Path) -> Result<bool> {
    Ok(Head::read(path)?.header.iter().any(|field| is_label_name(field)))
}

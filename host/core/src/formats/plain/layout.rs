//! What the first lines of a plain text file say about the rest.

use std::io::BufRead;
use std::path::Path;

use crate::formats::market::NO_BANNER;
use crate::formats::records::Syntax;
use crate::formats::text::{Lines, before_comment, fields, integer, quoted};
use crate::{Error, Result};

const MOST_TITLES: usize = 50;
/// One more than the fields of the widest list of entries.
const SAMPLE_ROWS: usize = 6;

/// How to mend a file that leaves its meaning open.
pub(super) const ADD_A_BANNER: &str = "give the file a Matrix Market banner and size line";

pub struct Layout {
    /// A space stands for any white space.
    pub(super) separator: u8,
    /// The first line of numbers.
    pub(super) first_line: u64,
    /// The columns' names, in lower case, if a header has one for each.
    pub(super) names: Vec<String>,
    /// Whether the first column numbers the lines under no name, as pandas and R write it. The other fields leave it out.
    pub(super) has_counter: bool,
    /// The first few lines of numbers.
    pub(super) sample: Vec<Vec<String>>,
    is_sample_whole: bool,
}

/// How a plain file gives a matrix.
#[derive(Debug, PartialEq)]
pub(super) enum Shape {
    Triplets,
    ComplexTriplets,
    ByNodes,
    /// A line for each row.
    Square,
}

impl Layout {
    pub fn of(start: &[u8], is_whole_file: bool, path: &Path) -> Result<Self> {
        let mut lines = Lines::new(start, path);
        let (mut header, mut titles) = (Vec::new(), 0);
        let separator = loop {
            if !lines.advance()? || titles > MOST_TITLES {
                let cause = format!(
                    "{NO_BANNER}, and no line of numbers near the top; the formats of Harwell-Boeing, CalculiX and \
                     OpenFOAM are known by the ending of the file's name"
                );
                return Err(Error::at_line(path, 1, cause));
            }
            let data = before_comment(lines.line());
            let separator = [b';', b','].into_iter().find(|mark| data.contains(mark)).unwrap_or(b' ');
            let row = texts(lines.line(), separator);
            if matches!(data, [b'*', letter, ..] if letter.is_ascii_alphabetic()) {
                let keyword = quoted(data);
                return Err(lines.error(format!(
                    "{keyword} is an Abaqus keyword; of its exports, only assembled matrices are read"
                )));
            } else if is_data(&row, separator) {
                break separator;
            } else if !row.is_empty() {
                (header, titles) = (lines.line().to_vec(), titles + 1);
            } else if let Some(comment) = lines.line().strip_prefix(b"# ") {
                // numpy.savetxt writes its header as a comment.
                header = comment.to_vec();
            }
        };
        let (first_line, mut sample) = (lines.number(), vec![texts(lines.line(), separator)]);
        while sample.len() < SAMPLE_ROWS && lines.advance()? {
            sample.extend(Some(texts(lines.line(), separator)).filter(|row| !row.is_empty()));
        }
        let mut names = texts(&header.to_ascii_lowercase(), separator);
        if names.len() != sample[0].len() {
            names.clear();
        }
        let has_counter = names.first().is_some_and(String::is_empty);
        if has_counter {
            sample.iter_mut().chain([&mut names]).for_each(|row| drop(row.remove(0)));
        }
        let is_sample_whole = is_whole_file && sample.len() < SAMPLE_ROWS;
        Ok(Self { separator, first_line, names, has_counter, sample, is_sample_whole })
    }

    /// The error is the cause to show.
    pub(super) fn shape(&self) -> Result<Shape, String> {
        let (width, rows) = (self.sample[0].len(), &self.sample);
        let (listed, indices) = match width {
            3 => (Shape::Triplets, 2),
            4 => (Shape::ComplexTriplets, 2),
            5 => (Shape::ByNodes, 4),
            _ => return Ok(Shape::Square),
        };
        if indices == 2 && self.named_indices().is_some() && self.row_name().is_none() {
            return Err(
                "by the header, the row and the column are not the first two numbers; put them first".into(),
            );
        }
        if width == 4 && self.named_parts().is_some_and(|parts| parts != (2, 3)) {
            return Err(
                "by the header, the last two numbers are not the real and then the imaginary part".into()
            );
        }
        if !self.is_sample_whole || rows.len() != width || rows.iter().any(|row| row.len() != width) {
            return Ok(listed);
        }
        let index_fields = || rows.iter().flat_map(|row| &row[..indices]);
        let is_index = |field: &String| integer(field.as_bytes()).is_ok_and(|index| index >= 0 || width == 5);
        if !index_fields().all(is_index) {
            return Ok(Shape::Square);
        }
        let has_bare_indices = index_fields().all(|field| is_bare(field));
        if self.row_name().is_some() || has_bare_indices && !rows.iter().any(|row| is_bare(&row[width - 1])) {
            return Ok(listed);
        }
        Err(format!(
            "these {width} lines may be a list of entries, or the rows of a {width} x {width} matrix; {ADD_A_BANNER}"
        ))
    }

    /// Which of the first two columns the header calls the row.
    pub(super) fn row_name(&self) -> Option<usize> {
        let (row, column) = self.named_indices()?;
        (row + column == 1).then_some(row)
    }

    /// The columns that the header calls the row and the column.
    fn named_indices(&self) -> Option<(usize, usize)> {
        let find = |letter, word| self.names.iter().position(|name| name == letter || name.starts_with(word));
        find("i", "row").zip(find("j", "col"))
    }

    /// The columns that the header calls the real and the imaginary part.
    pub(super) fn named_parts(&self) -> Option<(usize, usize)> {
        let find = |short, word| {
            let is_it = |piece: &str| piece == short || piece.starts_with(word);
            self.names.iter().position(|name| name.split(|letter: char| !letter.is_alphabetic()).any(is_it))
        };
        find("re", "real").zip(find("im", "imag"))
    }

    /// The file's lines, on the last one above the numbers. One may hold `count` numbers.
    pub(super) fn skip_titles<'a>(
        &self,
        reader: impl BufRead + 'a,
        path: &'a Path,
        count: usize,
    ) -> Result<Lines<'a>> {
        let mut lines = Lines::new(reader, path).allowing(count);
        while lines.number() + 1 < self.first_line && lines.advance()? {}
        Ok(lines)
    }

    pub(super) fn syntax<'a>(&self, form: &'a str) -> Syntax<'a> {
        Syntax { separator: self.separator, has_counter: self.has_counter, ..Syntax::spaced(form) }
    }

    /// A fault of the first line of numbers.
    pub(super) fn error(&self, path: &Path, cause: impl std::fmt::Display) -> Error {
        Error::at_line(path, self.first_line, cause)
    }
}

/// Whether a number is written as an integer.
pub(super) fn is_bare(field: &str) -> bool {
    field.parse::<i64>().is_ok()
}

fn texts(line: &[u8], separator: u8) -> Vec<String> {
    fields(line, separator).map(|field| String::from_utf8_lossy(field).into_owned()).collect()
}

/// Tells numbers from a title. A line of numbers with a fault must count as data, or it would be passed over.
fn is_data(row: &[String], separator: u8) -> bool {
    let is_number = |field: &String| {
        let field = field.trim_start_matches(['(', '[', '-', '+']);
        let is_numeral = |letter: char| !letter.is_alphabetic() || "eEdDij".contains(letter);
        field.parse::<f64>().is_ok()
            || field.trim_start_matches('.').starts_with(char::is_numeric) && field.chars().all(is_numeral)
    };
    match row {
        [] => false,
        // The columns that pandas names by number.
        [first, rest @ ..]
            if first.is_empty() && rest.iter().zip(0..).all(|(name, k)| *name == k.to_string()) =>
        {
            false
        }
        [first, rest @ ..] => {
            let starts_with_number =
                first.split_whitespace().next().is_some_and(|word| is_number(&word.to_owned()));
            starts_with_number && (rest.is_empty() || rest.iter().any(is_number))
                || rest.len() > usize::from(separator == b' ') && rest.iter().all(is_number)
        }
    }
}

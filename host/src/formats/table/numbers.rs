//! A cell's text as a number.

use super::quoted;

/// What a cell holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Content {
    Blank,
    Number(f64),
    /// NaN, an infinity, or a spreadsheet's mark for a missing value.
    NotFinite,
}

fn parse(text: &[u8]) -> Option<f64> {
    std::str::from_utf8(text).ok()?.parse().ok()
}

fn parse_with_comma(text: &[u8]) -> Option<f64> {
    let comma = memchr::memchr(b',', text)?;
    parse(&[&text[..comma], b".", &text[comma + 1..]].concat())
}

/// Whether the text is a number with either decimal mark.
pub(super) fn is_number(text: &[u8]) -> bool {
    let text = text.trim_ascii();
    parse(text).or_else(|| parse_with_comma(text)).is_some()
}

fn is_missing_mark(text: &[u8]) -> bool {
    ["NA", "N/A", "#N/A"].iter().any(|mark| mark.as_bytes().eq_ignore_ascii_case(text))
}

/// Whether the text is words, which no spelling of a number or of a missing one is.
pub(super) fn is_words(text: &[u8]) -> bool {
    let text = text.trim_ascii();
    text.first().is_some_and(|first| first.is_ascii_alphabetic() || !first.is_ascii())
        && !text.iter().any(u8::is_ascii_digit)
        && !is_number(text)
        && !is_missing_mark(text)
}

/// Whether the comma could as well set off thousands, as in `1,234`.
fn may_group_thousands(text: &[u8]) -> bool {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    matches!(digits, [b'1'..=b'9', ..])
        && (5..=7).contains(&digits.len())
        && digits[digits.len() - 4] == b','
        && digits.iter().all(|byte| byte.is_ascii_digit() || *byte == b',')
}

/// Reads the cells of one file, and holds them to one decimal mark.
pub(super) struct Numbers {
    first_point: Option<u64>,
    first_comma: Option<(u64, String)>,
    comma_is_decimal: bool,
}

impl Numbers {
    /// Spreadsheets separate with semicolons just where the comma is the decimal mark.
    pub(super) fn new(separator: u8) -> Self {
        Self { first_point: None, first_comma: None, comma_is_decimal: separator == b';' }
    }

    pub(super) fn read(&mut self, text: &[u8], line: u64) -> Result<Content, String> {
        let text = text.trim_ascii();
        let value = if text.is_empty() {
            return Ok(Content::Blank);
        } else if let Some(value) = parse(text) {
            if self.first_point.is_none() && text.contains(&b'.') {
                self.first_point = Some(line);
            }
            value
        } else if let Some(value) = parse_with_comma(text) {
            self.first_comma.get_or_insert_with(|| (line, quoted(text)));
            self.comma_is_decimal |= !may_group_thousands(text);
            value
        } else if is_missing_mark(text) {
            f64::NAN
        } else {
            return Err(format!(
                "{} is not a number; write plain numbers such as -1234.5, with no unit or thousands separator",
                quoted(text)
            ));
        };
        Ok(if value.is_finite() { Content::Number(value) } else { Content::NotFinite })
    }

    /// The line and the cause, if the file's commas cannot safely be read as decimal marks.
    pub(super) fn doubt(self) -> Option<(u64, String)> {
        let (line, number) = self.first_comma?;
        let cause = match self.first_point {
            Some(other) => format!("{number} has a comma, but a number on line {other} has a point"),
            None if self.comma_is_decimal => return None,
            None => format!("the comma in {number} may mark decimals or thousands"),
        };
        Some((line, format!("{cause}; save the file with decimal points and no thousands separators")))
    }
}

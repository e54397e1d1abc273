//! Blocks of numbers laid out by a Fortran format such as `(16I5)` or `(1P,4D20.12)`.

use crate::Result;
use crate::formats::text::{Lines, quoted, real};
use crate::matrix::Scalar;

/// One edit descriptor, repeated along a line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    per_line: usize,
    letter: char,
    width: usize,
    has_decimals: bool,
    has_scale: bool,
}

impl Format {
    /// Every format on a header line. The error is the cause to show.
    pub fn parse_all(line: &[u8]) -> Result<Vec<Self>, String> {
        let mut text = String::from_utf8_lossy(line).to_ascii_uppercase();
        text.retain(|letter| !letter.is_whitespace());
        let parse = |one: &str| {
            Self::parse(one).ok_or_else(|| {
                format!("{} is not a Fortran format such as (16I5) or (1P,4E20.12)", quoted(one.as_bytes()))
            })
        };
        text.split(")(").map(|one| parse(&one.replace(['(', ')'], ""))).collect()
    }

    fn parse(text: &str) -> Option<Self> {
        let (scale, rest) = text.split_once('P').unwrap_or(("0", text));
        let rest = rest.trim_start_matches(',');
        let (repeats, rest) = rest.split_at(rest.find(['I', 'E', 'D', 'F', 'G'])?);
        let letter = rest.chars().next()?;
        let mut sizes = rest[1..].trim_start_matches(['S', 'N']).split(['.', 'E']).map(str::parse::<u8>);
        Some(Self {
            per_line: if repeats.is_empty() { 1 } else { repeats.parse::<u16>().ok()?.into() },
            letter,
            width: sizes.next()?.ok().filter(|&width| width > 0)?.into(),
            has_decimals: sizes.next().transpose().ok()?.is_some_and(|digits| digits > 0) && letter != 'I',
            has_scale: scale.parse::<i8>().ok()? != 0,
        })
    }

    /// Hands `count` fields to `take`, each with its line's number. `what` names them in errors.
    pub fn read(
        self,
        lines: &mut Lines,
        count: usize,
        what: &str,
        mut take: impl FnMut(&[u8], u64) -> Result<(), String>,
    ) -> Result<()> {
        let mut left = count;
        while left > 0 {
            if !lines.advance_to_text()? {
                let found = count - left;
                return Err(lines
                    .error(format!("the file ends after {found} of its {count} {what}; it was cut short")));
            }
            if matches!(self.letter, 'E' | 'D') {
                lines.check_last_exponent()?;
            }
            let fields = self.fields(lines, left);
            left = left.checked_sub(fields.len()).ok_or_else(|| {
                lines.error(format!("there are more {what} than the {count} that the header gives"))
            })?;
            for field in fields {
                take(field, lines.number())
                    .map_err(|cause| lines.error(format!("in the {what}, {cause}")))?;
            }
        }
        Ok(())
    }

    /// As [`Format::read`], for `count` values. A complex one takes two fields.
    pub fn read_scalars<T: Scalar>(
        self,
        lines: &mut Lines,
        count: usize,
        what: &str,
        mut take: impl FnMut(T, u64) -> Result<(), String>,
    ) -> Result<()> {
        if !T::IS_COMPLEX {
            return self.read(lines, count, what, |field, line| take(T::from_real(self.real(field)?), line));
        }
        let mut real_part = None;
        self.read(lines, 2 * count, &format!("parts of the {what}"), |field, line| match real_part.take() {
            Some(real) => take(T::from_parts(real, self.real(field)?), line),
            None => self.real(field).map(|real| real_part = Some(real)),
        })
    }

    /// Many writers keep to their format only roughly, so columns are counted only where numbers touch.
    fn fields<'a>(self, lines: &'a Lines, left: usize) -> Vec<&'a [u8]> {
        let words: Vec<_> = lines.words().collect();
        let is_cut = |word: &&[u8]| matches!(word.last(), Some(b'E' | b'D' | b'e' | b'd'));
        let are_apart =
            words.len() == self.per_line.min(left) || words.iter().all(|word| word.len() <= self.width);
        if are_apart && !words.iter().any(is_cut) {
            return words;
        }
        lines.line().chunks(self.width).map(<[u8]>::trim_ascii).collect()
    }

    /// The value of a field. The error is the cause to show.
    pub fn real(self, field: &[u8]) -> Result<f64, String> {
        // Old compilers wrote a blank for an exponent's plus sign.
        let value = match field.windows(2).position(|pair| matches!(pair, [b'E' | b'D' | b'e' | b'd', b' ']))
        {
            Some(at) => real(&[&field[..=at], &field[at + 2..]].concat())?,
            None => real(field)?,
        };
        let has_exponent = || field[1..].iter().any(|byte| b"EeDd+-".contains(byte));
        if value != 0.0 && (self.has_decimals && !field.contains(&b'.') || self.has_scale && !has_exponent())
        {
            return Err(format!(
                "Fortran would scale {} by a power of ten under this format, and other programs would not; \
                 write it with a point and an exponent",
                quoted(field)
            ));
        }
        Ok(value)
    }
}

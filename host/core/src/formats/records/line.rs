//! One line's numbers. A tidy line is read in one pass; any other is split into fields, and gives the same or a cause.

use hotloop_device::stats::decimal;

use crate::formats::text::{
    LONGEST_LINE, TOO_LONG, as_integer, fields, integer, quoted, real, trimmed, unsigned_length,
};
use crate::matrix::Scalar;

static POWERS: &[u64] = &decimal::powers_of_ten();

/// What the lines of a file look like.
#[derive(Clone, Copy)]
pub struct Syntax<'a> {
    /// A space stands for any white space.
    pub separator: u8,
    /// Whether the first field only numbers the line.
    pub has_counter: bool,
    /// Without them, every value is one.
    pub has_values: bool,
    /// The number of lines with data, if a header gives it.
    pub promised: Option<usize>,
    /// For errors, what is expected.
    pub form: &'a str,
}

pub(super) struct Record<const INDICES: usize, T> {
    pub indices: [i64; INDICES],
    pub value: T,
    /// The characters in the last number, without its sign.
    pub last_length: usize,
}

impl<'a> Syntax<'a> {
    pub fn spaced(form: &'a str) -> Self {
        Self { separator: b' ', has_counter: false, has_values: true, promised: None, form }
    }

    /// Reads the line at `*at` and moves past it, or declines. `text` ends in a line end.
    #[inline(always)]
    pub(super) fn read_tidy<const INDICES: usize, T: Scalar>(
        self,
        text: &[u8],
        at: &mut usize,
    ) -> Option<Record<INDICES, T>> {
        let mut line = Scanner { text, at: *at, start: 0, separator: self.separator };
        line.skip_blanks();
        if self.has_counter {
            line.integer()?;
            line.gap()?;
        }
        let (mut indices, mut parts) = ([0; INDICES], [1.0, 0.0]);
        for (k, index) in indices.iter_mut().enumerate() {
            if k > 0 {
                line.gap()?;
            }
            *index = line.integer()?;
        }
        if self.has_values {
            if INDICES > 0 {
                line.gap()?;
            }
            parts[0] = line.real()?;
            if T::IS_COMPLEX {
                line.gap()?;
                parts[1] = line.real()?;
            }
        }
        let last_length = unsigned_length(&text[line.start..line.at]);
        line.skip_blanks();
        if line.byte() != b'\n' || line.at - *at >= LONGEST_LINE {
            return None;
        }
        *at = line.at + 1;
        Some(Record { indices, value: T::from_parts(parts[0], parts[1]), last_length })
    }

    /// Reads the line at `*at` and moves past it. `None` is a line with no data; the error is the cause to show.
    #[cold]
    pub(super) fn read_untidy<const INDICES: usize, T: Scalar>(
        self,
        text: &[u8],
        at: &mut usize,
    ) -> Result<Option<Record<INDICES, T>>, String> {
        let rest = &text[*at..];
        let length = memchr::memchr(b'\n', rest).unwrap_or(rest.len());
        if length >= LONGEST_LINE {
            return Err(TOO_LONG.into());
        }
        *at += length + 1;
        let line = trimmed(&rest[..length]);
        let words: Vec<_> = fields(line, self.separator).collect();
        let Some(last) = words.last() else { return Ok(None) };
        let (skipped, values) = (usize::from(self.has_counter), usize::from(self.has_values));
        if words.len() != skipped + INDICES + values * (1 + usize::from(T::IS_COMPLEX)) {
            return Err(format!("expected {}, found {}", self.form, quoted(line)));
        }
        let (mut indices, mut parts) = ([0; INDICES], [1.0, 0.0]);
        for (index, word) in indices.iter_mut().zip(&words[skipped..]) {
            *index = integer(word)?;
        }
        for (part, word) in parts.iter_mut().zip(&words[skipped + INDICES..]) {
            *part = real(word)?;
        }
        Ok(Some(Record {
            indices,
            value: T::from_parts(parts[0], parts[1]),
            last_length: unsigned_length(last),
        }))
    }
}

struct Scanner<'a> {
    text: &'a [u8],
    at: usize,
    /// Where the last number started.
    start: usize,
    separator: u8,
}

impl Scanner<'_> {
    #[inline(always)]
    fn byte(&self) -> u8 {
        self.text.get(self.at).copied().unwrap_or(b'\n')
    }

    #[inline(always)]
    fn skip_blanks(&mut self) {
        while matches!(self.byte(), b' ' | b'\t' | b'\r') {
            self.at += 1;
        }
    }

    /// Moves from the end of a number to the start of the next.
    #[inline(always)]
    fn gap(&mut self) -> Option<()> {
        if self.byte() != self.separator && !(self.separator == b' ' && self.byte() == b'\t') {
            return None;
        }
        self.at += 1;
        self.skip_blanks();
        Some(())
    }

    #[inline(always)]
    fn integer(&mut self) -> Option<i64> {
        self.start = self.at;
        let mut value = 0_i64;
        while let digit @ 0..=9 = self.byte().wrapping_sub(b'0') {
            value = value.wrapping_mul(10).wrapping_add(digit.into());
            self.at += 1;
        }
        if (1..16).contains(&(self.at - self.start)) && self.byte() != b'.' {
            return Some(value);
        }
        (value, self.at) = written_as_real(self.text, self.start)?;
        Some(value)
    }

    #[inline(always)]
    fn real(&mut self) -> Option<f64> {
        self.start = self.at;
        let (value, end) =
            decimal::parse(self.text, self.at, POWERS).or_else(|| unusual_real(self.text, self.at))?;
        self.at = end;
        Some(value)
    }
}

/// An index such as `-3` or `1.000e+00`, and its end.
#[inline(never)]
fn written_as_real(text: &[u8], at: usize) -> Option<(i64, usize)> {
    let (value, end) = decimal::parse(text, at, POWERS)?;
    Some((as_integer(value).filter(|whole| whole.unsigned_abs() < 1 << 53)?, end))
}

/// A number such as `-.5` or `+1`, and its end. It is read from a copy in the usual form.
#[inline(never)]
fn unusual_real(text: &[u8], at: usize) -> Option<(f64, usize)> {
    const LONGEST: usize = 32;
    let sign = *text.get(at)?;
    let start = at + usize::from(matches!(sign, b'+' | b'-'));
    let digits @ ([b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) = text[start..].first_chunk::<LONGEST>()?
    else {
        return None;
    };
    let mut copy = [b'0'; 1 + LONGEST];
    copy[1..].copy_from_slice(digits);
    let (value, end) = decimal::parse(&copy, 0, POWERS).filter(|&(_, end)| end < copy.len())?;
    Some((if sign == b'-' { -value } else { value }, start + end - 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_passes_as_tidy_reads_the_same_the_other_way() {
        let pieces =
            ["", "", "0", "7", "12", "-", "+", ".", "e", "E-", "D", " ", "\t", ",", "#", "9007199254740993"];
        let (mut random, mut tidy) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..100_000 {
            let separator = random.choice([' ', ',']).unwrap();
            let mut word = || String::from_iter((0..3).map(|_| pieces[random.usize(..pieces.len())]));
            let text = format!("{}{separator}{}\n{:40}\n", word(), word(), "");
            let syntax = Syntax { separator: separator as u8, ..Syntax::spaced("") };
            if let Some(quick) = syntax.read_tidy::<1, f64>(text.as_bytes(), &mut 0) {
                let slow = syntax.read_untidy::<1, f64>(text.as_bytes(), &mut 0).expect(&text).expect(&text);
                let all =
                    |record: Record<1, f64>| (record.indices, record.value.to_bits(), record.last_length);
                assert_eq!(all(quick), all(slow), "{text}");
                tidy += 1;
            }
        }
        assert!(tidy > 1000);
    }
}
